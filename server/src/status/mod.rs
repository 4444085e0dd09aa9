//! What the HTTP port says about an instance. Fields that are skipped in JSON are for the metrics.

mod exposition;
mod lag;
mod metrics;
mod requests;
mod snapshot;
mod surveys;
mod traffic;

use std::time::{Duration, UNIX_EPOCH};

use canal_meta::Cursor;
use canal_model::{Checkpoint, ForeignCursor};
use serde::Serialize;

pub(crate) use lag::{Lag, Standing};
pub(crate) use metrics::metrics;
pub(crate) use requests::{Outcome, Requests};
pub(crate) use snapshot::{SnapshotStanding, SnapshotState, SnapshotStatus};
pub(crate) use surveys::{Site, Surveys};
pub(crate) use traffic::{Stopwatch, Traffic};

/// The time since the epoch.
pub(crate) fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// How a subscription is getting on with a source, or with its target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Health {
    #[default]
    Starting,
    Up,
    Down(String),
}

impl Health {
    pub(crate) fn error(&self) -> Option<&String> {
        if let Self::Down(error) = self { Some(error) } else { None }
    }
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
    /// It delivers, or stands ready to.
    pub(crate) ready: bool,
    /// In a cluster, the address of the server that runs it.
    pub(crate) owner: Option<String>,
    /// What is wrong with its configuration, its storage or its first start.
    pub(crate) errors: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// For each source, the address of the node in use.
    pub(crate) sources: Vec<String>,
    pub(crate) nodes: Vec<crate::pools::PoolNode>,
    /// Where the first subscription will begin, while there is none.
    pub(crate) start: Vec<SourceStatus>,
    /// Whether that place is still sought or given up, if the search has failed.
    pub(crate) start_state: Option<SubscriptionState>,
    pub(crate) subscriptions: Vec<SubscriptionStatus>,
    pub(crate) snapshots: Vec<SnapshotStatus>,
    /// In the answer to a snapshot order: the subscriptions that it was not given to, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) omitted: Vec<String>,
    #[serde(skip)]
    pub(crate) delivery: Option<crate::DeliverySettings>,
    #[serde(skip)]
    pub(crate) requests: Requests,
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
    /// It stays when the trouble is over.
    pub(crate) last_error: Option<Incident>,
    pub(crate) warnings: Vec<String>,
    /// The greatest of its sources', and their sum. `None` if one is not known.
    pub(crate) lag_seconds: Option<u64>,
    pub(crate) lag_bytes: Option<u64>,
    /// These count what is acknowledged.
    pub(crate) rows: u64,
    pub(crate) rows_per_second: f64,
    pub(crate) bytes_per_second: f64,
    pub(crate) sink: Option<SinkStatus>,
    /// Entries in the window, or a sink's unconfirmed messages.
    pub(crate) unacknowledged: u64,
    pub(crate) unacknowledged_bytes: u64,
    pub(crate) sources: Vec<SourceStatus>,
    #[serde(skip)]
    pub(crate) reader_cpu: Duration,
    #[serde(skip)]
    pub(crate) unsent_seconds: u64,
    #[serde(skip)]
    pub(crate) error_count: u64,
    #[serde(skip)]
    pub(crate) traffic: Traffic,
}

impl SubscriptionStatus {
    /// A window that is full of a snapshot is no sign of a slow consumer, while that acknowledges.
    pub(crate) fn is_moving(&self) -> bool {
        self.state == SubscriptionState::Streaming
            || self.state == SubscriptionState::WaitingForConsumer && self.rows_per_second > 0.0
    }
}

#[derive(Clone, Serialize)]
pub(crate) struct Incident {
    pub(crate) message: String,
    /// Milliseconds since the epoch.
    pub(crate) time: u64,
}

#[derive(Clone, Serialize)]
pub(crate) struct SinkStatus {
    pub(crate) name: String,
    pub(crate) broker: &'static str,
    /// Messages that the broker has confirmed since the instance started, and the dead letters among them.
    pub(crate) published: u64,
    pub(crate) dead_letters: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SubscriptionState {
    Stopped,
    Starting,
    Snapshotting,
    Streaming,
    WaitingForConsumer,
    Reconnecting,
    Failed,
}

impl SubscriptionState {
    /// One that is starting has had no error yet, and each new subscription begins so.
    pub(crate) fn is_sound(self) -> bool {
        !matches!(self, Self::Reconnecting | Self::Failed)
    }
}

#[derive(Serialize)]
pub(crate) struct SourceStatus {
    /// The address of the server that is read, or was last.
    pub(crate) node: Option<String>,
    /// Where delivery would resume.
    pub(crate) cursor: Option<Place>,
    /// How far the binlog has been read.
    pub(crate) read: Option<Place>,
    /// The number of the dump that is followed. Subscriptions that share one have the same, also across instances.
    pub(crate) dump: Option<u64>,
    #[serde(flatten)]
    pub(crate) lag: Lag,
    #[serde(skip)]
    pub(crate) received: u64,
    #[serde(skip)]
    pub(crate) paused: Duration,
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
    pub(crate) fn new(cursor: &Cursor, head: Option<&Checkpoint>, lag: Lag) -> Self {
        let (cursor, read) = (Place::of(cursor), head.map(Place::from));
        let node = read.as_ref().or(cursor.as_ref()).and_then(|place| place.server.clone());
        Self { node, cursor, read, dump: None, lag, received: 0, paused: Duration::ZERO }
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let when = match self.lag.expires_in.filter(|_| self.lag.is_at_risk == Some(true))? {
            ..120 => "at any moment".to_owned(),
            seconds @ ..7200 => format!("in {} minutes", seconds / 60),
            seconds => format!("in {} hours", seconds / 3600),
        };
        Some(format!(
            "{} may purge changes that are not delivered yet {when}; let the consumer catch up, or raise \
             binlog_expire_logs_seconds (expire_logs_days in MySQL 5.7)",
            self.node.as_ref()?
        ))
    }
}

impl Place {
    pub(crate) fn of(cursor: &Cursor) -> Option<Self> {
        match cursor {
            Cursor::Unset => None,
            Cursor::Foreign { cursor, .. } => Some(cursor.into()),
            Cursor::Exact(checkpoint) => Some(checkpoint.into()),
        }
    }
}

impl From<&Checkpoint> for Place {
    fn from(checkpoint: &Checkpoint) -> Self {
        Self {
            server: Some(checkpoint.context.server.address().to_string()),
            file: Some(checkpoint.context.file.to_string()),
            offset: Some(checkpoint.offset),
            time: u64::from(checkpoint.timestamp) * 1000,
            gtid: checkpoint.gtids.as_ref().map(|stamp| stamp.executed().to_owned()),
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
