//! Assembles the settings of one instance.

use std::time::Duration;

use canal_protocol::Position;
use canal_server::{
    BatchMode, ColumnFilter, DeliverySettings, FilterSettings, InstanceSettings, Secret, SnapshotSettings,
    SourceSettings, SslMode, Start, Storage, TableFilter, TlsSettings, TlsVersion, Zone,
};

use super::druid::PublicKey;
use super::pool::{self, Role};
use super::table::{self, Scope, Setting};
use super::value::Read;
use super::view::View;
use super::{Result, cluster, legacy};

/// The most members of a group.
const MAX_SOURCES: usize = 1024;
/// A start time below this, in 1973, was most likely written in seconds.
const EARLIEST_LIKELY_MILLIS: u64 = 100_000_000_000;

pub(super) fn assemble(view: &View) -> Result<InstanceSettings> {
    legacy::refuse(view, Scope::Instance)?;
    legacy::refuse(view, Scope::Node)?;

    let place = match view.get::<String>(table::STORAGE)?.as_str() {
        "memory" => Storage::Memory,
        "zookeeper" => Storage::ZooKeeper(cluster::ensemble(view)?),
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

    let storage = &mut settings.storage;
    storage.flush_period = view.get(table::FLUSH_PERIOD)?;
    storage.history_prune_period = view.get(table::HISTORY_PRUNING)?;
    storage.history_retention = view.get(table::HISTORY_RETENTION)?;
    if !view.get(table::KEEP_HISTORY)? {
        storage.history_retention = Duration::ZERO;
    } else if matches!(storage.place, Storage::Files(_)) {
        legacy::refuse_shared_history(view)?;
    }
    if !matches!(storage.place, Storage::ZooKeeper(_)) {
        cluster::warn_of_local_cursors(view)?;
    }
    Ok(settings)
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
    source.binlog_formats = words(view, table::BINLOG_FORMATS, &["ROW", "STATEMENT", "MIXED"])?;
    source.row_images = words(view, table::ROW_IMAGES, &["FULL", "MINIMAL", "NOBLOB", "FULL_NODUP"])?;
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
    let password =
        if value.setting == table::PASSWORD_FILE { view.password_in(&value)? } else { value.read()? };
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

/// A list of which each item is one of `known`, in any case.
fn words(view: &View, setting: &'static Setting, known: &[&str]) -> Result<Vec<String>> {
    let value = view.value(setting)?;
    let find =
        |word: &String| known.iter().find(|known| known.eq_ignore_ascii_case(word)).map(|&w| w.to_owned());
    let words = value.read::<Vec<String>>()?.iter().map(find).collect::<Option<_>>();
    words.ok_or_else(|| value.place.error(format!("expected a list of some of {}", known.join(", "))))
}

pub(super) fn tls(view: &View, role: Role) -> Result<TlsSettings> {
    let key = |setting| role.own_or_masters(view, setting);
    let mut tls = TlsSettings::default();
    tls.mode = view.get(key(table::TLS_MODE)?)?;
    tls.ca = view.get(key(table::TLS_CA)?)?;
    tls.certificate = view.get(key(table::TLS_CERTIFICATE)?)?;
    // The master's key does not fit a certificate of the standby's own.
    let has_own_certificate = key(table::TLS_CERTIFICATE)? != table::TLS_CERTIFICATE;
    tls.key = view.get(if has_own_certificate { role.own(table::TLS_KEY) } else { key(table::TLS_KEY)? })?;
    if tls.key.is_some() && tls.certificate.is_none() {
        view.require::<String>(key(table::TLS_CERTIFICATE)?, "the certificate that belongs to the key")?;
    }
    if tls.mode == SslMode::Disabled && (tls.ca.is_some() || tls.certificate.is_some()) {
        let message = "TLS is off, so the certificates have no effect; set this to verify_identity";
        view.warn(&view.value(key(table::TLS_MODE)?)?.place, message);
    }

    let names = words(view, key(table::TLS_VERSIONS)?, &["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"])?;
    for (name, version) in [("TLSv1.2", TlsVersion::V1_2), ("TLSv1.3", TlsVersion::V1_3)] {
        tls.versions.extend(names.iter().any(|given| given == name).then_some(version));
    }
    if tls.mode != SslMode::Disabled && tls.versions.is_empty() && !names.is_empty() {
        let message = "TLS before 1.2 is not supported; add TLSv1.2 or TLSv1.3";
        return Err(view.value(key(table::TLS_VERSIONS)?)?.place.error(message));
    }
    Ok(tls)
}

/// Canal's order: a GTID set, a file and offset, a file and time, a file, a time.
pub(super) fn start(view: &View, role: Role, by_gtid: bool) -> Result<Start> {
    let (gtids, offset, time) = (
        view.value(role.own(table::START_GTID))?,
        view.value(role.own(table::START_OFFSET))?,
        view.value(role.own(table::START_TIME))?,
    );
    if by_gtid && gtids.is_set() {
        return Ok(Start::After(gtids.read()?));
    }
    let (at, millis) = (offset.read::<Option<u64>>()?, time.read::<Option<u64>>()?);
    let start = match (view.get::<Option<String>>(role.own(table::START_FILE))?, at, millis) {
        (Some(_), Some(..Position::FIRST_OFFSET), _) => {
            return Err(offset.place.error("a file's first event is at offset 4; write 4 or more"));
        }
        (Some(file), Some(at), _) => Start::At(Position::new(file, at)),
        (Some(file), None, Some(millis)) => Start::TimeInFile(millis, file),
        (Some(file), None, None) => Start::At(Position::new(file, Position::FIRST_OFFSET)),
        (None, _, Some(millis)) => Start::Time(millis),
        (None, _, None) => Start::End,
    };
    if let Start::Time(..EARLIEST_LIKELY_MILLIS) | Start::TimeInFile(..EARLIEST_LIKELY_MILLIS, _) = start {
        view.warn(
            &time.place,
            "this counts milliseconds and lies before 1974; if it is in seconds, append 000",
        );
    }

    let unused = if gtids.is_set() {
        Some((gtids, format!("a GTID set is used only when {} is true", view.spelled(table::GTID))))
    } else if at.is_some() && !matches!(start, Start::At(_)) {
        Some((offset, format!("an offset is used only with {}", view.spelled(role.own(table::START_FILE)))))
    } else {
        None
    };
    if let Some((value, cause)) = unused {
        let message = format!("{cause}; set that, or remove this");
        // Starting at the end instead would skip the changes that were asked for.
        if start == Start::End {
            return Err(value.place.error(message));
        }
        view.warn(&value.place, message);
    }
    Ok(start)
}

fn filter(view: &View) -> Result<FilterSettings> {
    let skip_rows: bool = view.get(table::SKIP_ROWS)?;
    let mut filter = FilterSettings::default();
    filter.tables = with_warnings(view, table::TABLES, TableFilter::warnings)?;
    filter.exclude_tables = with_warnings(view, table::EXCLUDE_TABLES, TableFilter::warnings)?;
    filter.columns = with_warnings(view, table::COLUMNS, ColumnFilter::warnings)?;
    filter.exclude_columns = with_warnings(view, table::EXCLUDE_COLUMNS, ColumnFilter::warnings)?;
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

pub(super) fn with_warnings<T: Read>(
    view: &View,
    setting: &'static Setting,
    warnings: fn(&T) -> Vec<String>,
) -> Result<T> {
    /// A filter can have a slip in each of a thousand items.
    const SHOWN: usize = 20;

    let value = view.value(setting)?;
    let filter = value.read()?;
    warnings(&filter).iter().take(SHOWN).for_each(|message| view.warn(&value.place, message));
    if value.text.contains(['，', '：']) {
        view.warn(&value.place, "a full-width sign counts as part of a name; type `,` or `:` to separate");
    }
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
