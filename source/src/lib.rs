//! Internal to canal: everything that talks to the database.
//!
//! [`place`] turns a start setting into a [`Checkpoint`]: a place between two transactions, with the
//! table definitions that hold there. A [`Stream`] follows the binlog from a checkpoint and yields
//! [`Batch`]es of [`Change`]s, with a new checkpoint after each transaction.
//!
//! After a transient [`Error`] the stream connects again, and neither skips nor repeats a change.
//! A definite one is a fact about the data, which no retry will change.

mod decode;
mod link;
mod log;
mod logging;
mod pool;
mod position_watch;
pub mod preflight;
mod reader;
mod replay;
mod settings;
mod snapshot;
mod start;
mod stream;
mod survey;

use canal_common::lock;
use canal_model::{
    Address, Alteration, Batch, Body, Change, Checkpoint, Context, Error, ErrorKind, FilterSettings,
    ForeignCursor, GtidStamp, KnownSchema, Mark, Origin, Prepared, Result, Schema, SchemaVersion, Secret,
    ServerIdentity, SnapshotRequest, Statement, TablePlan, ValueSettings, Whereabouts,
};
use canal_tls::{SslMode, TlsSettings};
pub use log::{DumpMeter, Dumps};
pub use logging::{Logging, is_the_servers_own};
pub use pool::{
    CheckSettings, ListHome, ListedNode, MAX_NODES, NodeList, NodePath, NodeStatus, Pool, PoolSettings,
    Selector,
};
pub use position_watch::PositionWatch;
pub use replay::Replay;
pub use settings::{Node, SourceSettings, Start};
pub use snapshot::{
    Lookup, MergedBatch, MergedStream, ResultColumn, Scan, SelectMeter, SnapshotFigures, SnapshotSettings,
    SnapshotWatch, check_request,
};
pub use start::{Hints, Placed, Recorded, Target, Today, place};
pub use stream::{Bookmark, Stream, StreamSettings};
pub use survey::{Survey, Surveyor};
