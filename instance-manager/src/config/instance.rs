//! Assembles the settings of one instance.

use std::time::Duration;

use canal_server::{
    BatchMode, ColumnFilter, DeliverySettings, FilterSettings, InstanceSettings, Secret, SnapshotSettings,
    SourceSettings, Storage, TableFilter, Zone,
};

use super::druid::PublicKey;
use super::node::{start, tls};
use super::role::Role;
use super::table::{self, Scope};
use super::view::View;
use super::{Result, cluster, legacy, pool};

/// The most members of a group.
const MAX_SOURCES: usize = 1024;

pub(super) fn assemble(view: &View) -> Result<InstanceSettings> {
    legacy::refuse(view, Scope::Instance)?;
    legacy::refuse(view, Scope::Node)?;

    let place = match view.get::<String>(table::STORAGE)?.as_str() {
        "memory" => Storage::Memory,
        "zookeeper" => Storage::ZooKeeper(cluster::ensemble(view)?),
        "mysql" => Storage::MySql(cluster::database(view)?),
        _ => Storage::Files(view.get(table::DATA_DIR)?),
    };
    let sources = sources(view)?;
    let mut settings = InstanceSettings::new(sources[0].clone(), place);
    settings.sources = sources;
    settings.filter = filter(view)?;
    settings.values.time_zone = view.get::<Option<Zone>>(table::TIME_ZONE)?.unwrap_or_default();
    settings.values.enum_labels = view.get(table::ENUM_LABELS)?;
    settings.delivery = delivery(view)?;
    settings.snapshot = snapshot(view)?;
    settings.sinks = super::sinks::assemble(view)?;
    settings.inherited_rules = super::rule_origins::inherited(view, &settings.sinks);
    super::rule_origins::warn_of_idle_masks(view, &settings.sinks);

    let storage = &mut settings.storage;
    storage.other_places = other_places(view, &storage.place)?;
    storage.flush_period = view.get(table::FLUSH_PERIOD)?;
    storage.history_prune_period = view.get(table::HISTORY_PRUNING)?;
    storage.history_retention = view.get(table::HISTORY_RETENTION)?;
    if !view.get(table::KEEP_HISTORY)? {
        storage.history_retention = Duration::ZERO;
    } else if matches!(storage.place, Storage::Files(_)) {
        legacy::refuse_shared_history(view)?;
    }
    if !storage.place.is_shared() {
        cluster::warn_of_local_cursors(view)?;
    }
    Ok(settings)
}

/// Where cursors would be if `storage.kind` or `storage.dir` had been otherwise.
fn other_places(view: &View, place: &Storage) -> Result<Vec<Storage>> {
    let mut places =
        vec![Storage::Files(view.get(table::DATA_DIR)?), Storage::Files(view.get(table::CONF_DIR)?)];
    if view.value(table::ZOOKEEPER)?.is_set() {
        places.push(Storage::ZooKeeper(cluster::ensemble(view)?));
    }
    if view.value(table::CLUSTER_URL)?.is_set() {
        places.push(Storage::MySql(cluster::database(view)?));
    }
    places.dedup();
    places.retain(|other| other != place);
    Ok(places)
}

/// At least one.
fn sources(view: &View) -> Result<Vec<SourceSettings>> {
    let mut members = view.members();
    if members.is_empty() && legacy::demands_group(view)? {
        members.insert(1);
    }
    if members.is_empty() {
        return Ok(vec![source(view)?]);
    }
    if members.len() > MAX_SOURCES {
        return Err(view
            .home
            .place
            .error(format!("a group may have {MAX_SOURCES} sources at most; split it")));
    }
    for setting in table::ALL.iter().filter(|setting| setting.scope == Scope::Node) {
        let value = view.value(setting)?;
        if value.is_set() {
            view.warn(&value.place, "this has no effect in a group; set it for each member");
        }
    }
    let mut sources = Vec::<SourceSettings>::new();
    for view in members.into_iter().map(|member| view.of_member(member)) {
        legacy::refuse(&view, Scope::Node)?;
        let source = source(&view)?;
        let overlaps = |other: &SourceSettings| match (&other.pool.list, &source.pool.list) {
            (Some(theirs), Some(ours)) => (&theirs.home, &theirs.prefix) == (&ours.home, &ours.prefix),
            _ => other.addresses().iter().any(|address| source.addresses().contains(address)),
        };
        if sources.iter().any(overlaps) {
            let message = "another member has this address, so each change would arrive twice; remove one";
            return Err(view.value(table::ADDRESS)?.place.error(message));
        }
        sources.push(source);
    }
    Ok(sources)
}

fn source(view: &View) -> Result<SourceSettings> {
    let mut source = match pool::list(view)? {
        Some(list) => SourceSettings::listed(list, view.get::<String>(table::USER)?, password(view)?),
        None => {
            let address = view.require(table::ADDRESS, "the database's host:port")?;
            let user: String = view.require(table::USER, "an account that may replicate")?;
            SourceSettings::new(address, user, password(view)?)
        }
    };
    source.database = view.get(table::DATABASE)?;
    source.gtid = view.get(table::GTID)?;
    source.replica_id = view.get(table::REPLICA_ID)?;
    source.timeout = view.get(table::TIMEOUT)?;
    source.binlog_formats = view.words(table::BINLOG_FORMATS, &["ROW", "STATEMENT", "MIXED"])?;
    source.row_images = view.words(table::ROW_IMAGES, &["FULL", "MINIMAL", "NOBLOB", "FULL_NODUP"])?;
    source.skip_purged = view.get(table::SKIP_PURGED)?;
    source.fallback_interval = view.get(table::FALLBACK)?;
    source.node.tls = tls(view, Role::Master)?;
    source.node.start = start(view, Role::Master, source.gtid)?;
    source.pool = pool::assemble(view, &source)?;
    Ok(source)
}

fn password(view: &View) -> Result<Secret> {
    let is_encrypted: bool = view.get(table::DRUID)?;
    let Some(value) = view.one_of(&[table::PASSWORD, table::PASSWORD_FILE])? else {
        return Ok(Secret::default());
    };
    let password = view.secret_of(&value)?;
    if !is_encrypted {
        return Ok(password);
    }
    let key: String = view.require(table::DRUID_KEY, "the public key that Druid's ConfigTools printed")?;
    let Some(key) = PublicKey::parse(&key) else {
        let message = "expected the Base64 of an RSA public key, as Druid's ConfigTools prints it";
        return Err(view.value(table::DRUID_KEY)?.place.error(message));
    };
    key.decrypt(password.expose()).map(Secret::from).ok_or_else(|| {
        let (key, switch) = (view.spelled(table::DRUID_KEY), view.spelled(table::DRUID));
        value
            .place
            .error(format!("{key} does not decrypt this; use the matching key, or set {switch} to false"))
    })
}

fn filter(view: &View) -> Result<FilterSettings> {
    let skip_rows: bool = view.get(table::SKIP_ROWS)?;
    let mut filter = FilterSettings::default();
    filter.tables = view.filter(table::TABLES, TableFilter::warnings)?;
    filter.exclude_tables = view.filter(table::EXCLUDE_TABLES, TableFilter::warnings)?;
    filter.columns = view.filter(table::COLUMNS, ColumnFilter::warnings)?;
    filter.exclude_columns = view.filter(table::EXCLUDE_COLUMNS, ColumnFilter::warnings)?;
    filter.rows = super::row_rules::of_instance(view)?;
    filter.skip_inserts = view.get(table::SKIP_INSERTS)? || skip_rows;
    filter.skip_updates = view.get(table::SKIP_UPDATES)? || skip_rows;
    filter.skip_deletes = view.get(table::SKIP_DELETES)? || skip_rows;
    filter.skip_ddl = view.get(table::SKIP_DDL)?;
    filter.skip_dml_statements = view.get(table::SKIP_DML)?;
    filter.skip_dcl = view.get(table::SKIP_DCL)?;
    filter.skip_transaction_entries = view.get(table::SKIP_TRANSACTIONS)?;
    filter.skip_unknown_tables = view.get(table::SKIP_UNKNOWN)?;
    Ok(filter)
}

fn snapshot(view: &View) -> Result<SnapshotSettings> {
    let mut snapshot = SnapshotSettings::default();
    snapshot.initial = view.get::<String>(table::SNAPSHOT)? == "initial";
    snapshot.added_tables = view.get(table::SNAPSHOT_ADDED)?;
    snapshot.readers = view.get(table::SNAPSHOT_READERS)?;
    snapshot.chunk_bytes = view.get(table::SNAPSHOT_CHUNK)?;
    snapshot.rows_per_second = view.get(table::SNAPSHOT_RATE)?;
    if !SnapshotSettings::CHUNK_BYTES.contains(&snapshot.chunk_bytes) {
        return Err(view.value(table::SNAPSHOT_CHUNK)?.place.error("expected a size from 1KiB to 64MiB"));
    }
    Ok(snapshot)
}

fn delivery(view: &View) -> Result<DeliverySettings> {
    let mut delivery = DeliverySettings::default();
    delivery.window_bytes = view.get(table::WINDOW)?;
    delivery.batch_mode = match view.get::<String>(table::BATCH_MODE)?.as_str() {
        "entries" => BatchMode::Entries,
        _ => BatchMode::Bytes(view.get(table::BATCH_UNIT)?),
    };
    delivery.isolate_ddl = view.get(table::ISOLATE_DDL)?;
    delivery.wait_for_full_batch = view.get(table::FULL_BATCH)?;
    delivery.max_subscriptions = view.get(table::MAX_SUBSCRIPTIONS)?;
    Ok(delivery)
}
