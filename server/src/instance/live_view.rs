//! A look at an instance's changes as they happen. It has streams of its own, from the binlog's end, so it
//! moves no cursor.

use std::sync::Arc;
use std::time::Duration;

use canal_binlog::{Cell, Operation, Row, State};
use canal_model::{Batch, Body, Change, TablePlan};
use canal_schema::{Kind, SchemaChange, TableName};
use canal_source::{Bookmark, Start, Stream, StreamSettings, Target};
use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use super::state::Instance;
use crate::status::InstanceState;
use crate::{InstanceSettings, Result};

const LINES_A_SECOND: usize = 50;
const MAX_VALUE_BYTES: usize = 1 << 10;
/// The values of a wide row share this.
const MAX_ROW_BYTES: usize = 64 << 10;
const MAX_SQL_BYTES: usize = 4 << 10;
/// Ends a view that was forgotten.
const LIFETIME: Duration = Duration::from_mins(15);

pub(crate) struct LiveView {
    instance: Arc<Instance>,
    settings: Arc<InstanceSettings>,
    batches: SelectAll<BoxStream<'static, Result<Batch, String>>>,
    /// In lower case: what the name of a table must contain.
    table: String,
}

/// Passes on as many lines as the rate and the viewer allow, and counts the rest.
struct Outlet {
    lines: mpsc::Sender<Value>,
    allowance: usize,
    skipped: u64,
}

impl LiveView {
    /// Whatever is committed after this returns is seen.
    pub(crate) async fn open(instance: Arc<Instance>, table: &str) -> Result<Self> {
        let (settings, mut batches) = (instance.settings(), SelectAll::new());
        for source in instance.pools.in_use() {
            let from = source.place(Some(Target::Start(&Start::End)), None, |_| Vec::new()).await?.checkpoint;
            let (filter, values, snapshot) =
                (settings.filter.clone(), settings.values.clone(), settings.snapshot.clone());
            let stream = Stream::new(
                StreamSettings { source, filter, values, snapshot, dumps: instance.resources.dumps.clone() },
                from,
                Bookmark::default(),
            );
            let next = |mut stream: Stream| async move { Some((next_batch(&mut stream).await, stream)) };
            batches.push(futures::stream::unfold(stream, next).boxed());
        }
        Ok(Self { instance, settings, batches, table: table.trim().to_lowercase() })
    }

    pub(crate) fn span(&self) -> tracing::Span {
        tracing::error_span!(parent: &self.instance.ledger.span, "live view")
    }

    /// Sends each change as JSON, a count of those left out each second, and at last why it has ended.
    pub(crate) async fn run(mut self, lines: mpsc::Sender<Value>) {
        let mut outlet = Outlet { lines, allowance: LINES_A_SECOND, skipped: 0 };
        let expiry = Instant::now() + canal_web::lifetime(LIFETIME, "CANAL_TEST_VIEW_SECONDS");
        let mut seconds = tokio::time::interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let error = loop {
            let batch = tokio::select! {
                biased;
                _ = seconds.tick() => None,
                Some(batch) = self.batches.next() => Some(batch),
            };
            // New settings may hide what the old ones show.
            let is_outdated = !Arc::ptr_eq(&self.settings, &self.instance.settings());
            if is_outdated || self.instance.state() == InstanceState::Stopped || Instant::now() > expiry {
                break None;
            }
            let Some(batch) = batch else {
                outlet.begin_second();
                continue;
            };
            let shown =
                batch.and_then(|it| it.changes.into_iter().try_for_each(|it| self.show(it, &mut outlet)));
            if let Err(error) = shown {
                break Some(error);
            }
        };
        let _ = outlet.lines.try_send(json!({ "type": "end", "error": error }));
    }

    fn show(&self, mut change: Change, outlet: &mut Outlet) -> Result<(), String> {
        let is_wanted =
            |name: &&_| self.table.is_empty() || format!("{name}").to_lowercase().contains(&self.table);
        let schema_changes = match &change.body {
            Body::Statement(statement) => &statement.changes[..],
            _ => &[],
        };
        let name =
            change.body.table().into_iter().chain(schema_changes.iter().flat_map(tables_of)).find(is_wanted);
        let Some(name) = name.cloned() else { return Ok(()) };
        let origin = &change.origin;
        let line = |kind: &str, field: &str, detail: Value| {
            json!({
                "type": kind,
                "time": u64::from(origin.timestamp) * 1000,
                "position": origin.position().to_string(),
                "database": name.database,
                "table": name.table,
                field: detail,
            })
        };
        // Other statements may hold an account's password, or values that no filter has seen.
        let is_table_ddl = canal_format::is_table_ddl(&change.body)
            || schema_changes.iter().any(|it| matches!(it, SchemaChange::DropDatabase { .. }));
        let read = match &mut change.body {
            Body::Rows(plan, rows) if !outlet.has_room() => {
                rows.skip(&plan.layout, 0).map(|count| outlet.skipped += count)
            }
            Body::Rows(plan, rows) => {
                let kind = match rows.operation {
                    Operation::Insert => "insert",
                    Operation::Update => "update",
                    Operation::Delete => "delete",
                };
                let visit = |row: &Row<'_>| outlet.offer(|| line(kind, "columns", columns(plan, row)));
                rows.decode(&plan.layout, &mut Row::default(), visit).map(drop)
            }
            Body::Statement(statement) if is_table_ddl => {
                outlet.offer(|| line("ddl", "sql", cut(statement.sql.as_bytes(), MAX_SQL_BYTES).into()));
                Ok(())
            }
            _ => Ok(()),
        };
        read.map_err(|cause| canal_model::Error::damaged(&origin.position(), cause).to_string())
    }
}

/// A statement is about each of these, though it has only one subject.
fn tables_of(change: &SchemaChange) -> Vec<&TableName> {
    match change {
        SchemaChange::RenameTable { from, to, .. } => vec![from, to],
        SchemaChange::DropTable { name } => vec![name],
        SchemaChange::DropDatabase { tables, .. } => tables.iter().collect(),
        _ => Vec::new(),
    }
}

/// Fails also where the stream would try again, since a quiet view must mean a quiet database.
async fn next_batch(stream: &mut Stream) -> Result<Batch, String> {
    let (report, mut outages) = mpsc::channel(1);
    tokio::select! {
        batch = stream.next(|error| _ = error.map(|it| report.try_send(it.to_string()))) => {
            batch.map_err(|error| error.to_string())
        }
        Some(outage) = outages.recv() => Err(outage),
    }
}

impl Outlet {
    /// The last place in the queue is kept for the line that ends the view.
    fn has_room(&self) -> bool {
        self.allowance > 0 && self.lines.capacity() > 1
    }

    fn offer(&mut self, line: impl FnOnce() -> Value) {
        if self.has_room() && self.lines.try_send(line()).is_ok() {
            self.allowance -= 1;
        } else {
            self.skipped += 1;
        }
    }

    /// The count is sent also when it is zero, which keeps proxies from closing a quiet view.
    fn begin_second(&mut self) {
        self.allowance = LINES_A_SECOND;
        if self.has_room() {
            let _ =
                self.lines.try_send(json!({ "type": "skipped", "count": std::mem::take(&mut self.skipped) }));
        }
    }
}

/// Each column that is in either image. `before` or `after` is left out where its image lacks it.
fn columns(plan: &TablePlan, row: &Row<'_>) -> Value {
    let limit = MAX_VALUE_BYTES.min(MAX_ROW_BYTES / (row.before.len() + row.after.len()).max(1));
    let value = |cell: &Cell<'_>| (cell.state != State::Null).then(|| cut(row.text(cell), limit));
    let mut columns = std::collections::BTreeMap::new();
    for (image, cells) in [("before", &row.before), ("after", &row.after)] {
        for (cell, column) in
            cells.iter().filter_map(|cell| Some((cell, plan.table.columns.get(cell.column)?)))
        {
            let shown = columns
                .entry(cell.column)
                .or_insert_with(|| json!({ "name": column.name, "key": column.primary_key }));
            if is_binary(&column.kind) {
                shown["binary"] = true.into();
            }
            shown[image] = value(cell).into();
            shown["changed"] = (cell.updated && !row.before.is_empty()).into();
        }
    }
    columns.into_values().collect()
}

/// The text of such a value has one character of ISO 8859-1 for each byte.
fn is_binary(kind: &Kind) -> bool {
    matches!(
        kind,
        Kind::Binary { .. }
            | Kind::VarBinary { .. }
            | Kind::Blob { .. }
            | Kind::Geometry
            | Kind::Vector { .. }
    )
}

/// At most `limit` bytes of `text` in whole characters, and an ellipsis if there is more.
fn cut(text: &[u8], limit: usize) -> String {
    if text.len() <= limit {
        return String::from_utf8_lossy(text).into_owned();
    }
    let is_continuation = |at: &usize| text[*at] & 0xc0 == 0x80;
    let end = (0..=limit).rev().find(|at| !is_continuation(at)).unwrap_or_default();
    String::from_utf8_lossy(&text[..end]).into_owned() + "…"
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_cut_between_characters() {
        assert_eq!(
            [0, 1, 3, 4, 6, 7].map(|limit| super::cut("a汉字".as_bytes(), limit)),
            ["…", "a…", "a…", "a汉…", "a汉…", "a汉字"]
        );
    }
}
