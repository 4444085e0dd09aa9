use std::collections::{BTreeMap, HashMap, HashSet};

use canal_harness::{Feed, Session, instance_settings};
use canal_protocol::entry::{Column, Entry, EventType, RowData};
use canal_server::InstanceSettings;

/// An instance that begins with a copy of `tables`, in small chunks.
pub(crate) fn copying(port: u16, tables: &str) -> InstanceSettings {
    let mut settings = instance_settings(port);
    settings.filter.tables = tables.parse().expect("a filter");
    (settings.snapshot.initial, settings.snapshot.chunk_bytes) = (true, 1024);
    settings
}

/// An entry's `snapshot` prop.
pub(crate) fn part(entry: &Entry) -> Option<&str> {
    entry.header.as_ref()?.prop("snapshot")
}

pub(crate) fn table_of(entry: &Entry) -> &str {
    &entry.header.as_ref().expect("a header").table_name
}

pub(crate) fn rows_of(entry: &Entry) -> Vec<RowData> {
    entry.row_change().expect("an entry decodes").map(|change| change.row_datas).unwrap_or_default()
}

/// The tables that `entries` tell the `wanted` part of, in order.
pub(crate) fn tables_with<'a>(wanted: &str, entries: &'a [Entry]) -> Vec<&'a str> {
    entries.iter().filter(|entry| part(entry) == Some(wanted)).map(table_of).collect()
}

/// The copied rows of `table`.
pub(crate) fn copied(table: &str, entries: &[Entry]) -> Vec<Vec<Column>> {
    let own = entries.iter().filter(|entry| part(entry).is_some() && table_of(entry) == table);
    own.flat_map(rows_of).map(|row| row.after_columns).collect()
}

pub(crate) async fn until_end_of(table: &str, feed: &mut impl Feed) -> Vec<Entry> {
    feed.take_until(|entries| tables_with("end", entries).contains(&table)).await
}

/// Creates `d.NAME (id, bucket, v)` with ids 0, 2, 4 and so on, and a version `v` of 0.
pub(crate) async fn create(session: &mut Session, name: &str, rows: u32) {
    let values: Vec<_> = (0..rows).map(|n| format!("({}, {}, 0)", 2 * n, n * 7 % 13)).collect();
    let columns = "id INT PRIMARY KEY, bucket INT NOT NULL, v BIGINT NOT NULL";
    session.run(&format!("CREATE DATABASE IF NOT EXISTS d; CREATE TABLE d.{name} ({columns})")).await;
    session.run(&format!("INSERT INTO d.{name} VALUES {}", values.join(", "))).await;
}

/// A consumer's copy of a table made by [`create`], whose writers only ever raise `v`.
#[derive(Default)]
pub(crate) struct Mirror {
    rows: BTreeMap<i64, i64>,
    /// For each id, the least version that may still come.
    floors: HashMap<i64, i64>,
    pub(crate) copied: usize,
    copied_ids: HashSet<i64>,
    pub(crate) copied_again: usize,
    pub(crate) begins: usize,
    pub(crate) is_complete: bool,
}

fn id_and_version(columns: &[Column]) -> Option<(i64, i64)> {
    let number = |name| columns.iter().find(|column| column.name == name)?.value.parse().ok();
    number("id").zip(number("v"))
}

impl Mirror {
    /// After a crash, entries repeat.
    pub(crate) fn expect_repeats(&mut self) {
        self.floors.clear();
    }

    pub(crate) fn apply(&mut self, table: &str, entries: &[Entry]) {
        for entry in entries.iter().filter(|entry| table_of(entry) == table) {
            if part(entry) == Some("begin") {
                // What follows a start must be enough by itself.
                self.rows.clear();
                self.begins += 1;
            }
            self.is_complete = part(entry).map_or(self.is_complete, |part| part == "end");
            if entry
                .row_change()
                .expect("it decodes")
                .is_some_and(|it| it.event_type() == EventType::Truncate)
            {
                self.floors.extend(std::mem::take(&mut self.rows).into_iter().map(|(id, v)| (id, v + 1)));
            }
            for row in rows_of(entry) {
                self.copied += usize::from(part(entry).is_some());
                if let Some((id, v)) = id_and_version(&row.before_columns) {
                    self.rows.remove(&id);
                    self.floors.insert(id, v + 1);
                }
                if let Some((id, v)) = id_and_version(&row.after_columns) {
                    self.copied_again += usize::from(part(entry).is_some() && !self.copied_ids.insert(id));
                    let floor = self.floors.insert(id, v).unwrap_or(0);
                    assert!(
                        v >= floor,
                        "row {id} went back from {floor} to {v}, in snapshot part {:?}",
                        part(entry)
                    );
                    self.rows.insert(id, v);
                }
            }
        }
    }

    /// Reads to the end of the copy and of all that is written, and compares.
    pub(crate) async fn assert_equals(&mut self, table: &str, feed: &mut impl Feed, session: &mut Session) {
        while !self.is_complete {
            self.apply(table, &feed.take_until(|entries| !entries.is_empty()).await);
        }
        session.run(&format!("REPLACE INTO d.{table} (id, bucket, v) VALUES (-1, 0, 1 << 40)")).await;
        while !self.rows.contains_key(&-1) {
            self.apply(table, &feed.take_until(|entries| !entries.is_empty()).await);
        }
        let number = |cell: &Option<String>| {
            cell.as_ref().and_then(|text| text.parse::<i64>().ok()).expect("a number")
        };
        let selected = session.rows(&format!("SELECT id, v FROM d.{table}")).await;
        let selected: BTreeMap<_, _> =
            selected.iter().map(|row| (number(&row[0]), number(&row[1]))).collect();
        let versions = |id| (id, selected.get(id), self.rows.get(id));
        let ids = selected.keys().chain(self.rows.keys());
        let wrong: Vec<_> = ids.map(versions).filter(|(_, theirs, ours)| theirs != ours).take(20).collect();
        assert!(wrong.is_empty(), "ids of {table} with their versions in SELECT and here: {wrong:?}");
    }
}
