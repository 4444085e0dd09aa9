//! Ways to get entries: from an instance, from one that was down, and from files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use canal_format::{EntryEncoder, FlatEncoder, SplittableEntry};
use canal_harness::{Database, Feed, embed, instance_settings};
use canal_model::{Change, Checkpoint};
use canal_protocol::entry::{Entry, EventType};
use canal_protocol::packet::Messages;
use canal_server::{FilterSettings, InstanceSettings, Storage, TableFilter, ValueSettings};
use canal_source::{Bookmark, Dumps, MergedStream, Pool, Replay, Start, StreamSettings, Target, place};
use prost::Message;
use tempfile::TempDir;

use crate::rebuild::header;

/// A statement that changes nothing, and tells readers that they have seen all.
pub(crate) const FENCE: &str = "DROP DATABASE IF EXISTS fence";

/// The entries up to the first for which `is_last` holds, or up to an error.
pub(crate) async fn read_until(
    feed: &mut impl Feed,
    is_last: impl Fn(&Entry) -> bool,
) -> (Vec<Entry>, Result<(), String>) {
    let mut entries = Vec::new();
    loop {
        match feed.take(Duration::from_secs(120)).await {
            Ok(batch) if batch.is_empty() => panic!("nothing follows {:?}", entries.last().map(header)),
            Ok(batch) => {
                let is_done = batch.iter().any(&is_last);
                entries.extend(batch);
                if is_done {
                    return (entries, Ok(()));
                }
            }
            Err(error) => return (entries, Err(error)),
        }
    }
}

pub(crate) fn is_fence(entry: &Entry) -> bool {
    header(entry).schema_name == "fence"
}

pub(crate) async fn read_to_fence(feed: &mut impl Feed) -> Vec<Entry> {
    let (entries, outcome) = read_until(feed, is_fence).await;
    outcome.map(|()| entries).unwrap_or_else(|error| panic!("the stream stopped: {error}"))
}

/// An instance that has saved its start and been stopped.
pub(crate) struct Absent {
    settings: InstanceSettings,
    _folder: TempDir,
}

impl Absent {
    pub(crate) async fn new(mut settings: InstanceSettings) -> Self {
        let folder = tempfile::tempdir().expect("cannot make a folder");
        settings.storage.place = Storage::Files(folder.path().into());
        embed(settings.clone()).await.0.shutdown().await.expect("the instance stops");
        Self { settings, _folder: folder }
    }

    /// An instance that follows `database` from now on, under settings that `adjust` changes.
    pub(crate) async fn of(database: &Database, adjust: impl FnOnce(&mut InstanceSettings)) -> Self {
        let mut settings = instance_settings(database.port());
        adjust(&mut settings);
        Self::new(settings).await
    }

    /// Runs the instance up to an entry or an error, and stops it again.
    pub(crate) async fn run_until(
        &self,
        is_last: impl Fn(&Entry) -> bool,
    ) -> (Vec<Entry>, Result<(), String>) {
        let (server, mut consumer) = embed(self.settings.clone()).await;
        let read = read_until(&mut consumer, is_last).await;
        server.shutdown().await.expect("the instance stops");
        read
    }

    pub(crate) async fn catch_up(&self) -> Vec<Entry> {
        let (entries, outcome) = self.run_until(is_fence).await;
        outcome.map(|()| entries).unwrap_or_else(|error| panic!("the stream stopped: {error}"))
    }
}

/// A table filter that the fence passes too.
pub(crate) fn only(tables: &str) -> TableFilter {
    format!(r"{tables},fence\.").parse().expect("a valid filter")
}

pub(crate) fn utc() -> ValueSettings {
    instance_settings(0).values
}

/// The server's binlog files, from the one named `first`.
pub(crate) async fn binlogs(database: &Database, first: &str) -> Vec<PathBuf> {
    let names =
        database.session().await.rows("SHOW BINARY LOGS").await.into_iter().flat_map(|row| row[0].clone());
    names.filter(|name| name.as_str() >= first).map(|name| database.data_dir().join(name)).collect()
}

pub(crate) async fn replay_changes(
    paths: &[PathBuf],
    filter: FilterSettings,
    values: ValueSettings,
) -> Result<Vec<Change>, canal_model::Error> {
    let mut replay = Replay::open(paths, "", filter, values, false).await?;
    let mut changes = Vec::new();
    while let Some(batch) = replay.next().await? {
        changes.extend(batch.changes);
    }
    Ok(changes)
}

/// The checkpoint that the first start of an instance has.
pub(crate) async fn start_at(settings: &InstanceSettings, start: &Start) -> Checkpoint {
    let source = Arc::new(settings.sources[0].clone());
    place(&source, Target::Start(start), |_| Vec::new()).await.expect("the start is found").checkpoint
}

/// The changes of a stream from `from`, up to the first batch with one for which `is_last` holds.
pub(crate) async fn stream_changes(
    settings: &InstanceSettings,
    from: Checkpoint,
    is_last: impl Fn(&Change) -> bool,
) -> Vec<Change> {
    let InstanceSettings { sources, filter, values, snapshot, .. } = settings.clone();
    let settings = StreamSettings {
        source: Pool::new(sources[0].clone()),
        filter,
        values,
        snapshot,
        dumps: Dumps::default(),
    };
    let (mut stream, mut changes) =
        (MergedStream::new(settings, from, Bookmark::default(), |_| {}), Vec::new());
    while !changes.iter().any(&is_last) {
        let batch = tokio::time::timeout(Duration::from_secs(120), stream.next()).await;
        changes.extend(batch.expect("the stream goes on").expect("the stream is sound").batch.changes);
    }
    changes
}

/// The entries, which must not depend on whether someone looks at the rows while they are made.
pub(crate) fn encode(changes: &[Change]) -> Result<Vec<Vec<u8>>, canal_model::Error> {
    // What the buffer held before must not show.
    let (mut encoder, mut visited) = (EntryEncoder::over(vec![0xff; 1 << 16]), Vec::new());
    for change in changes {
        let mut other = SplittableEntry::default();
        let (written, decoded) = (encoder.encode(change), other.load_visiting(change, |_| {}));
        assert_eq!(written.is_ok(), decoded.is_ok(), "{written:?} or {decoded:?}");
        assert!(written.is_ok() || encoder.written() == visited.len(), "a part of a failed entry is left");
        other.write(&Vec::from_iter(0..decoded?), &mut visited);
        assert_eq!(encoder.written(), visited.len(), "at {}", change.origin.position());
    }
    let bytes = encoder.finish();
    assert!(bytes == visited, "the entries depend on their encoder");
    Ok(Messages::decode(&*bytes).expect("entries are framed").messages.into_iter().map(Into::into).collect())
}

/// The flat message, which must not depend on whether someone looks at the rows while it is made.
pub(crate) fn flat(change: &Change) -> Result<Vec<u8>, canal_model::Error> {
    let (mut direct, mut visited, mut encoder) = (Vec::new(), Vec::new(), FlatEncoder::default());
    let written = canal_format::write_flat(change, 1, 2, &mut direct);
    let mut rows = Vec::new();
    let decoded = encoder.load(change, 1, 2, Some(|_: &_| rows.push(rows.len())));
    assert_eq!(written.is_ok(), decoded.is_ok(), "{:?} or {decoded:?}", written.as_ref().err());
    if decoded?.is_some() {
        encoder.write(&rows, &mut visited);
    }
    assert_eq!(str::from_utf8(&direct), str::from_utf8(&visited));
    Ok(direct)
}

pub(crate) async fn replay(
    paths: &[PathBuf],
    values: ValueSettings,
) -> Result<Vec<Entry>, canal_model::Error> {
    let changes = replay_changes(paths, FilterSettings::default(), values).await?;
    // One encoder for all, as in a sink, keeps what it can from one message to the next.
    let mut encoder = FlatEncoder::default();
    for change in &changes {
        let (alone, mut in_turn) = (flat(change)?, Vec::new());
        if let Some(count) = encoder.load(change, 1, 2, None::<fn(&canal_binlog::Row<'_>)>)? {
            encoder.write(&Vec::from_iter(0..count), &mut in_turn);
        }
        assert!(alone == in_turn, "the message at {} depends on those before it", change.origin.position());
    }
    let entries = encode(&changes)?;
    Ok(entries.iter().map(|bytes| Entry::decode(&**bytes).expect("an entry is valid protobuf")).collect())
}

/// Each statement as a line such as `CREATE d.t`.
pub(crate) fn statement_lines(entries: &[Entry]) -> Vec<String> {
    let headers = entries.iter().filter(|entry| !is_fence(entry)).map(header);
    let statements =
        headers.filter(|header| header.event_type.is_some() && header.prop("rowsCount").is_none());
    statements
        .map(|it| format!("{} {}.{}", it.event_type().as_str_name(), it.schema_name, it.table_name))
        .collect()
}

/// Each row as a line such as `UPDATE t id=1 v=a -> id=1 v=b`.
pub(crate) fn row_lines(entries: &[Entry]) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in entries {
        let Some(change) = entry.row_change().expect("the rows are valid protobuf") else { continue };
        for row in &change.row_datas {
            let [before, after] = [&row.before_columns, &row.after_columns].map(|image| {
                image
                    .iter()
                    .map(|it| format!(" {}={}", it.name, it.text().unwrap_or("NULL")))
                    .collect::<String>()
            });
            let arrow = if change.event_type() == EventType::Update { " ->" } else { "" };
            let (kind, table) = (change.event_type().as_str_name(), &header(entry).table_name);
            lines.push(format!("{kind} {table}{before}{arrow}{after}"));
        }
    }
    lines
}
