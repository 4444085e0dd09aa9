//! Typed settings of an instance and of the listeners.

use std::path::PathBuf;
use std::time::Duration;

use canal_cluster::Ensemble;
use canal_cluster_mysql::ClusterDatabase;
use canal_connector::TargetKind;
use canal_connector::{PayloadFormat, TargetSettings};
use canal_model::target::TargetRules;
use canal_model::{FilterSettings, ValueSettings};
use canal_source::{SnapshotSettings, SourceSettings};
use canal_web::Login;

use crate::{Error, SinkSettings};

/// Leaves room for the endings of log files within the 255 bytes of a file name.
const MAX_NAME_BYTES: usize = 200;

/// Everything that defines one destination.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InstanceSettings {
    /// The databases to follow. More than one makes a group, merged by whole transactions.
    pub sources: Vec<SourceSettings>,
    /// What the stream carries.
    pub filter: FilterSettings,
    /// How values are written.
    pub values: ValueSettings,
    /// When and how existing rows are copied.
    pub snapshot: SnapshotSettings,
    /// How entries reach consumers.
    pub delivery: DeliverySettings,
    /// The message brokers to publish to. An instance that has any is never lazy.
    pub sinks: Vec<SinkSettings>,
    /// Where checkpoints and schema history are kept.
    pub storage: StorageSettings,
    /// The rules that it shares with other instances, whose tables it may lack.
    #[doc(hidden)]
    pub inherited_rules: Vec<canal_model::finding::Concern>,
}

impl InstanceSettings {
    /// An instance that delivers every change of `source` and keeps its checkpoints in `storage`.
    pub fn new(source: SourceSettings, storage: Storage) -> Self {
        Self {
            sources: vec![source],
            filter: FilterSettings::default(),
            values: ValueSettings::default(),
            snapshot: SnapshotSettings::default(),
            delivery: DeliverySettings::default(),
            sinks: Vec::new(),
            inherited_rules: Vec::new(),
            storage: StorageSettings {
                place: storage,
                flush_period: Duration::from_secs(1),
                history_retention: Duration::from_hours(360),
                history_prune_period: Duration::from_hours(24),
                other_places: Vec::new(),
            },
        }
    }

    pub(crate) fn sink(&self, client_id: i16) -> Option<&SinkSettings> {
        self.sinks.iter().find(|sink| sink.client_id == client_id)
    }

    /// The instance's filter, with all that `sink` has of its own.
    pub(crate) fn filter_of(&self, sink: &SinkSettings) -> FilterSettings {
        let mut filter = self.filter.clone();
        if !sink.tables.is_empty() {
            filter.tables = sink.tables.clone();
        }
        filter.rows = filter.rows.with(&sink.rows);
        filter.rows.split_key_changes |= sink.format == PayloadFormat::Debezium;
        // JSON has no message for a transaction's begin or end, so most of those can be dropped early.
        filter.skip_transaction_entries |= sink.format != PayloadFormat::Protobuf;
        if let Some(target) = sink.broker.target().cloned() {
            let TargetSettings { kind, routes, state_database, elasticsearch, .. } = target;
            let (documents, tables) = canal_targets::documents::followed(&elasticsearch.documents);
            if !documents.is_empty() {
                filter.tables = tables;
            }
            let (is_group, is_store) = (self.sources.len() > 1, !kind.is_sql());
            let recopies_altered = is_store && kind != TargetKind::ClickHouse && documents.is_empty();
            filter.target = Some(
                TargetRules { routes, is_group, state_database, is_store, recopies_altered, documents }
                    .into(),
            );
            // These are for messages. A copy needs every change, and each as it was made.
            filter.skip_inserts = false;
            filter.skip_updates = false;
            filter.skip_deletes = false;
            filter.skip_transaction_entries = false;
            filter.rows.watches = Default::default();
            filter.rows.split_key_changes = false;
        }
        filter
    }

    /// The client at whose cursor this sink begins when it has none.
    pub(crate) fn start_at_client(&self, client_id: i16) -> Option<i16> {
        self.sink(client_id)?.start_at_client
    }

    /// Whether this consumer, or any that has no mode of its own, begins with a snapshot when it has no cursor.
    pub(crate) fn begins_with_snapshot(&self, client_id: Option<i16>) -> bool {
        client_id.and_then(|id| self.sink(id)?.initial_snapshot).unwrap_or(self.snapshot.initial)
    }
}

/// How entries reach consumers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeliverySettings {
    /// The unacknowledged bytes that each subscription may hold.
    pub window_bytes: usize,
    /// What a get's size counts.
    pub batch_mode: BatchMode,
    /// Each DDL entry travels in a batch of its own.
    pub isolate_ddl: bool,
    /// A get with a timeout waits for a full batch, not just for some data.
    pub wait_for_full_batch: bool,
    /// The most client ids that may be subscribed at once.
    pub max_subscriptions: usize,
}

impl Default for DeliverySettings {
    fn default() -> Self {
        Self {
            window_bytes: 16 << 20,
            batch_mode: BatchMode::Bytes(1024),
            isolate_ddl: false,
            wait_for_full_batch: false,
            max_subscriptions: 64,
        }
    }
}

/// What the size of a get counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BatchMode {
    /// Units of this many bytes.
    Bytes(usize),
    /// Entries.
    Entries,
}

/// How checkpoints and schema history are kept.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StorageSettings {
    /// Where they are kept.
    pub place: Storage,
    /// How often cursors that have moved are saved.
    pub flush_period: Duration,
    /// How long superseded table definitions are kept, so that a rewind finds them.
    pub history_retention: Duration,
    /// How often expired definitions are dropped.
    pub history_prune_period: Duration,
    /// Where they would be under other settings. They are taken from there if `place` has none.
    #[doc(hidden)]
    pub other_places: Vec<Storage>,
}

/// Where checkpoints and schema history are kept.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Storage {
    /// Nowhere: each start begins at the configured position.
    Memory,
    /// In this folder, under a subfolder named after the destination.
    Files(PathBuf),
    /// In Canal's tree, where every server of a cluster finds them.
    ZooKeeper(Ensemble),
    /// In the tables of a cluster that meets in this database.
    MySql(ClusterDatabase),
}

/// The port that Canal clients connect to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClientPortSettings {
    /// What clients log in with.
    pub login: Login,
    /// The most open connections.
    pub max_connections: usize,
    /// The largest request, in bytes.
    pub max_frame_bytes: usize,
    /// How long a new connection has to log in.
    pub login_timeout: Duration,
}

impl Default for ClientPortSettings {
    fn default() -> Self {
        Self {
            login: Login::default(),
            max_connections: 1024,
            max_frame_bytes: 2 << 20,
            login_timeout: Duration::from_secs(10),
        }
    }
}

/// Refuses a name that could not be a folder of its own, and so could reach outside a parent folder.
pub fn check_destination(name: &str) -> Result<(), Error> {
    let is_one_folder = (1..=MAX_NAME_BYTES).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|c: char| matches!(c, '/' | '\\' | ',') || c.is_control());
    is_one_folder.then_some(()).ok_or_else(|| {
        Error::invalid(format_args!(
            "a destination's name must be that of one folder, with no slash, comma or leading dot, and at most \
             {MAX_NAME_BYTES} bytes long"
        ))
    })
}
