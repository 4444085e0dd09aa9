//! What the HTTP API says about an instance.

use canal_meta::Cursor;
use canal_source::{Checkpoint, ForeignCursor};
use serde::Serialize;

/// How a pump is getting on with its database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Starting,
    Up,
    Down(String),
}

#[derive(Serialize)]
pub(crate) struct ServerStatus {
    pub(crate) version: &'static str,
    /// The runtime's live tasks.
    pub(crate) tasks: usize,
    /// What is wrong with the main file or a manager.
    pub(crate) errors: Vec<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct InstanceStatus {
    pub(crate) name: String,
    pub(crate) state: InstanceState,
    /// In a cluster, the address of the server that runs it.
    pub(crate) owner: Option<String>,
    /// What is wrong with its configuration, its storage or its first start.
    pub(crate) errors: Vec<String>,
    /// For each source, the address of the node in use.
    pub(crate) sources: Vec<String>,
    pub(crate) nodes: Vec<PoolNode>,
    /// Where the first subscription will begin, while there is none.
    pub(crate) start: Vec<SourceStatus>,
    pub(crate) subscriptions: Vec<SubscriptionStatus>,
    pub(crate) snapshots: Vec<crate::instance::snapshots::SnapshotReport>,
}

#[derive(Serialize)]
pub(crate) struct PoolNode {
    /// Its source, from 1.
    pub(crate) source: usize,
    #[serde(flatten)]
    pub(crate) node: canal_source::NodeStatus,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InstanceState {
    /// It starts at the next subscription.
    Lazy,
    Running,
    /// Another server of the cluster runs it, or none does yet.
    Standby,
    #[default]
    Stopped,
}

#[derive(Serialize)]
pub(crate) struct SubscriptionStatus {
    pub(crate) client_id: i16,
    pub(crate) filter: String,
    pub(crate) state: SubscriptionState,
    pub(crate) error: Option<String>,
    pub(crate) sink: Option<SinkStatus>,
    /// Entries in the window, or a sink's unconfirmed messages.
    pub(crate) unacknowledged: u64,
    pub(crate) sources: Vec<SourceStatus>,
}

#[derive(Clone, Serialize)]
pub(crate) struct SinkStatus {
    pub(crate) name: String,
    pub(crate) broker: &'static str,
    /// Messages that the broker has confirmed since the instance started, and the dead letters among them.
    pub(crate) published: u64,
    pub(crate) dead_letters: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SubscriptionState {
    Stopped,
    Starting,
    Streaming,
    WaitingForConsumer,
    Reconnecting,
    Failed,
}

#[derive(Serialize)]
pub(crate) struct SourceStatus {
    /// Where delivery would resume.
    cursor: Option<Place>,
    /// How far the binlog has been read.
    read: Option<Place>,
}

#[derive(Serialize)]
pub(crate) struct Place {
    /// The address of the server whose file this is.
    server: Option<String>,
    file: Option<String>,
    offset: Option<u64>,
    /// Milliseconds since the epoch.
    time: u64,
    gtid: Option<String>,
}

impl SourceStatus {
    pub(crate) fn new(cursor: &Cursor, head: Option<&Checkpoint>) -> Self {
        let cursor = match cursor {
            Cursor::Unset => None,
            Cursor::Foreign { cursor, .. } => Some(cursor.into()),
            Cursor::Exact(checkpoint) => Some(checkpoint.into()),
        };
        Self { cursor, read: head.map(Place::from) }
    }
}

impl From<&Checkpoint> for Place {
    fn from(checkpoint: &Checkpoint) -> Self {
        Self {
            server: Some(checkpoint.context.server.address().to_string()),
            file: Some(checkpoint.context.file.to_string()),
            offset: Some(checkpoint.offset),
            time: u64::from(checkpoint.timestamp) * 1000,
            gtid: checkpoint.gtids.as_ref().map(|stamp| stamp.executed.clone()),
        }
    }
}

impl From<&ForeignCursor> for Place {
    fn from(cursor: &ForeignCursor) -> Self {
        Self {
            server: cursor.address.as_ref().map(ToString::to_string),
            file: cursor.position.as_ref().map(|position| position.file.to_string()),
            offset: cursor.position.as_ref().map(|position| position.offset),
            time: cursor.timestamp,
            gtid: Some(cursor.gtids.clone()).filter(|gtids| !gtids.is_empty()),
        }
    }
}
