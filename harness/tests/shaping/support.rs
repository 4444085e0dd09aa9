//! Reading a server's binlog under rules, and rebuilding a table from what comes out.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use canal_format::EntryEncoder;
use canal_harness::{Database, Flavor, Session};
use canal_model::Change;
use canal_protocol::entry::{Column, Entry, EventType};
use canal_protocol::packet::Messages;
use canal_server::{FilterSettings, RowRules, ValueSettings};
use canal_source::Replay;
use prost::Message;

pub(crate) const SECRET: &str = "sixteen bytes or more";
/// The zone of sessions and of streams.
const ZONE: &str = "+08:00";

/// A server, and a session in its database `d`.
pub(crate) struct Stage {
    pub(crate) database: Database,
    pub(crate) session: Session,
}

impl Stage {
    pub(crate) async fn start(flavor: Flavor) -> Self {
        let database = Database::start(flavor, &[]).await;
        let mut session = database.session().await;
        session.run(&format!("SET time_zone = '{ZONE}'")).await;
        Self { database, session }
    }

    /// Runs `sql` in a new database `d`, and in a binlog file of its own.
    pub(crate) async fn play(&mut self, sql: &str) -> Log {
        let start =
            "DROP DATABASE IF EXISTS d; FLUSH BINARY LOGS; CREATE DATABASE d COLLATE utf8mb4_bin; USE d";
        self.session.run(start).await;
        let log = Log(self.database.data_dir().join(self.session.binlog_end().await.0));
        self.session.run(sql).await;
        log
    }
}

pub(crate) fn filter(adjust: impl FnOnce(&mut RowRules)) -> FilterSettings {
    let mut filter = FilterSettings::default();
    filter.rows.secret = SECRET.into();
    adjust(&mut filter.rows);
    filter
}

pub(crate) fn watching(rules: &str) -> FilterSettings {
    filter(|it| it.watches = rules.parse().unwrap())
}

pub(crate) fn keeping(rules: &str) -> FilterSettings {
    filter(|it| it.conditions = rules.parse().unwrap())
}

pub(crate) fn masking(rules: &str) -> FilterSettings {
    filter(|it| it.masks = rules.parse().unwrap())
}

pub(crate) fn splitting() -> FilterSettings {
    filter(|it| it.split_key_changes = true)
}

pub(crate) struct Log(pub(crate) PathBuf);

impl Log {
    pub(crate) async fn changes(&self, filter: FilterSettings) -> Result<Vec<Change>, canal_model::Error> {
        let (mut values, mut changes) = (ValueSettings::default(), Vec::new());
        values.time_zone = ZONE.parse().unwrap();
        let mut replay = Replay::open(std::slice::from_ref(&self.0), "", filter, values, false).await?;
        while let Some(batch) = replay.next().await? {
            changes.extend(batch.changes);
        }
        Ok(changes)
    }

    pub(crate) async fn entries(&self, filter: FilterSettings) -> Vec<Entry> {
        let changes = self.changes(filter).await.unwrap();
        let mut encoder = EntryEncoder::default();
        changes.iter().try_for_each(|change| encoder.encode(change).map(drop)).unwrap();
        let bytes = encoder.finish();
        Messages::decode(&*bytes).unwrap().messages.iter().map(|it| Entry::decode(&**it).unwrap()).collect()
    }

    pub(crate) async fn lines(&self, filter: FilterSettings) -> Vec<String> {
        events(&self.entries(filter).await).iter().map(ToString::to_string).collect()
    }

    /// Checks that the stream stops for good, with an error that holds `text`.
    pub(crate) async fn assert_refused(&self, filter: FilterSettings, text: &str) {
        let error = self.changes(filter).await.map(drop).expect_err(text);
        assert!(!error.is_transient() && error.to_string().contains(text), "`{text}` is not in: {error}");
    }
}

pub(crate) type Values = Vec<Option<String>>;

/// What happened to one row.
#[derive(Debug, PartialEq)]
pub(crate) struct Event {
    kind: EventType,
    before: Values,
    after: Values,
}

/// As in `UPDATE 1 a -> 1 NULL`.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = [&self.before, &self.after].map(|image| {
            image.iter().map(|it| format!(" {}", it.as_deref().unwrap_or("NULL"))).collect::<String>()
        });
        let arrow = if self.kind == EventType::Update { " ->" } else { "" };
        write!(f, "{}{before}{arrow}{after}", self.kind.as_str_name())
    }
}

pub(crate) fn events(entries: &[Entry]) -> Vec<Event> {
    let values = |image: &[Column]| image.iter().map(|column| column.text().map(str::to_owned)).collect();
    let mut events = Vec::new();
    for change in entries.iter().filter_map(|entry| entry.row_change().unwrap()) {
        for row in &change.row_datas {
            let kind = change.event_type();
            assert!(kind != EventType::Insert || row.after_columns.iter().all(|column| column.updated));
            events.push(Event {
                kind,
                before: values(&row.before_columns),
                after: values(&row.after_columns),
            });
        }
    }
    events
}

/// The table, by the number in its first column. Each event must find its row just as it describes it.
pub(crate) fn rebuild(events: &[Event]) -> BTreeMap<u32, Values> {
    let id = |image: &Values| image[0].as_ref().unwrap().parse::<u32>().unwrap();
    let mut table = BTreeMap::new();
    for event in events {
        assert_eq!(event.before.is_empty(), event.kind == EventType::Insert, "{event}");
        assert_eq!(event.after.is_empty(), event.kind == EventType::Delete, "{event}");
        if !event.before.is_empty() {
            assert_eq!(table.remove(&id(&event.before)).as_ref(), Some(&event.before), "{event}");
        }
        if !event.after.is_empty() {
            assert_eq!(table.insert(id(&event.after), event.after.clone()), None, "{event}");
        }
    }
    table
}
