//! Internal to canal: everything that talks to the database.
//!
//! [`place`] turns a start setting into a [`Checkpoint`]: a place between two transactions, with the
//! table definitions that hold there. A [`Stream`] follows the binlog from a checkpoint and yields
//! [`Batch`]es of [`Change`]s, with a new checkpoint after each transaction.
//!
//! After a transient [`Error`] the stream connects again, and neither skips nor repeats a change.
//! A definite one is a fact about the data, which no retry will change.

mod change;
mod checkpoint;
mod decode;
mod error;
mod filter;
mod link;
mod log;
mod pool;
pub mod preflight;
mod reader;
mod replay;
mod row_rules;
mod settings;
mod snapshot;
mod start;
mod stream;
mod survey;

pub use change::{Batch, Body, Change, Mark, Origin, Statement, TablePlan};
pub use checkpoint::{
    Checkpoint, Context, GtidStamp, Prepared, Schema, SchemaVersion, ServerIdentity, VersionId,
};
pub use error::{Error, ErrorKind};
pub use filter::{ColumnFilter, FilterError, FilterSettings, TableFilter};
pub use link::tls_config;
pub use log::DumpMeter;
pub use pool::{
    CheckSettings, ListHome, ListedNode, MAX_NODES, NodeList, NodePath, NodeStatus, Pool, PoolSettings,
    Selector,
};
pub use replay::Replay;
pub use row_rules::{Conditions, Masks, RowRules, Watches};
pub use settings::{
    Address, Node, Secret, SourceSettings, SslMode, Start, TlsSettings, TlsVersion, ValueSettings, Zone,
};
pub use snapshot::{
    Alteration, Lookout, MergedStream, SelectMeter, SnapshotCommand, SnapshotControl, SnapshotPart,
    SnapshotProgress, SnapshotRequest, SnapshotSettings, SnapshotState, SnapshotStatus,
};
pub use start::{ForeignCursor, KnownSchema, Placed, Target, Whereabouts, place};
pub use stream::{Backoff, Stream, StreamSettings};
pub use survey::{Survey, Surveyor};

type Result<T> = std::result::Result<T, Error>;
