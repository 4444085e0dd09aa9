//! Internal to canal: what flows from a source to a consumer. Nothing here does I/O.
//!
//! A stream yields [`Batch`]es of [`Change`]s, with a [`Checkpoint`] after each transaction.
//! [`FilterSettings`] and [`RowRules`] say which changes a consumer gets, and with which values hidden.

mod address;
mod alteration;
mod audit;
mod change;
mod checkpoint;
mod condition;
mod cursor;
mod error;
mod filter;
pub mod finding;
mod fingerprint;
mod key;
mod pattern;
mod row_rules;
mod scanner;
pub mod search;
mod secret;
pub mod snapshot;
pub mod sql;
pub mod target;
pub mod value;
mod value_settings;

pub use address::Address;
pub use alteration::Alteration;
pub use audit::{Audit, RuleKind};
pub use change::{Batch, Body, Change, FileName, Mark, Origin, Statement, TablePlan};
pub use checkpoint::{
    Checkpoint, Context, Departure, GtidStamp, Prepared, Schema, SchemaVersion, ServerIdentity, VersionId,
};
pub use condition::{Condition, Finder};
pub use cursor::{ForeignCursor, KnownSchema, Whereabouts};
pub use error::{Error, ErrorKind};
pub use filter::{CLUSTER_MARK, ColumnFilter, FilterError, FilterSettings, TableFilter, is_cluster_table};
pub use fingerprint::{Fingerprint, Likeness, StatementsSeen};
pub use key::RowKey;
pub use pattern::{Pattern, PatternCompiler, escape_inner_separators};
pub use row_rules::{Conditions, Masks, RowRules, Sieve, Watches};
pub use secret::Secret;
pub use snapshot::SnapshotPart;
pub use snapshot::order::SnapshotOrder;
pub use snapshot::progress::{SnapshotProgress, SnapshotRequest};
pub use value::Value;
pub use value_settings::{ValueSettings, Zone};

pub type Result<T> = std::result::Result<T, Error>;
