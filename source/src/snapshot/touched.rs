//! The keys that the stream has delivered while chunks were under way.

use std::collections::HashMap;
use std::sync::Arc;

use canal_binlog::{Cell, Layout, Operation, Row, Rows, TableMap, TextOptions};
use canal_schema::{Dialect, TableName};
use jiff::tz::TimeZone;

use super::query::Query;
use super::transcribe;
use crate::{Body, Change, Error, Result, TablePlan};

/// Past this, the chunks are read again.
const MAX_BYTES: usize = 8 << 20;
const BYTES_PER_KEY: usize = 48;

/// In UTC, no two instants have the same text.
const OPTIONS: TextOptions =
    TextOptions { time_zone: TimeZone::UTC, enum_labels: false, bare_json_doubles: false };

pub(super) struct Touched {
    /// For each key, the newest chunk that had been begun when it came.
    keys: HashMap<Box<[u8]>, u64, foldhash::fast::RandomState>,
    bytes: usize,
    names: Vec<String>,
    /// These decode just the key, with no filter or mask.
    selected: Layout,
    logged: Option<(Arc<TablePlan>, Layout)>,
}

fn spell(row: &Row<'_>, cells: &[Cell<'_>], key: &mut Vec<u8>) {
    key.clear();
    for cell in cells {
        key.extend_from_slice(row.text(cell));
        // No UTF-8 has this byte.
        key.push(0xff);
    }
}

pub(super) fn partial_change() -> Error {
    Error::definite(
        "a change was logged without its whole row, so it cannot replace a copied one; let every session that \
         writes the table have binlog_format=ROW and binlog_row_image=FULL",
    )
}

/// Whether `rows` may have moved a row to another key, without telling all of it.
pub(super) fn is_partial_update(plan: &TablePlan, rows: &Rows) -> bool {
    let mut columns = plan.logged.1.columns.iter().enumerate();
    rows.operation == Operation::Update && columns.any(|(place, it)| !it.internal && !rows.has_after(place))
}

/// The rows of the table `name` among `changes`.
pub(super) fn rows_of<'a>(
    name: &'a TableName,
    dialect: Dialect,
    changes: &'a [Change],
) -> impl Iterator<Item = (&'a Arc<TablePlan>, &'a Rows)> {
    let is_same = move |logged: &str, listed: &str| {
        logged == listed || dialect.fold_names && dialect.fold(logged) == listed
    };
    changes.iter().filter_map(move |change| {
        let Body::Rows(plan, rows) = &change.body else { return None };
        (is_same(&plan.name.table, &name.table) && is_same(&plan.name.database, &name.database))
            .then_some((plan, rows))
    })
}

impl Touched {
    pub(super) fn new(query: &Query, map: &TableMap) -> Result<Self> {
        let names: Vec<_> = query.key.iter().map(|&place| query.table.columns[place].name.clone()).collect();
        let selected =
            transcribe::layout(map, &query.table, &OPTIONS, &|column| names.contains(&column.name));
        Ok(Self {
            keys: HashMap::default(),
            bytes: 0,
            selected: selected.map_err(Error::definite)?,
            names,
            logged: None,
        })
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub(super) fn note(&mut self, plan: &Arc<TablePlan>, rows: &Rows, chunk: u64) -> Result<()> {
        let (map, table) = &plan.logged;
        let layout = match self.logged.take().filter(|(known, _)| Arc::ptr_eq(known, plan)) {
            Some((_, layout)) => layout,
            None => Layout::new(map, table, &OPTIONS, |column| self.names.contains(&column.name))
                .map_err(Error::definite)?,
        };
        let layout = &self.logged.insert((plan.clone(), layout)).1;
        let is_whole = |(place, column): (usize, &canal_schema::Column)| match rows.operation {
            _ if column.internal => true,
            Operation::Insert => rows.tells_new_value(layout, place),
            Operation::Update => rows.has_before(place) && rows.has_after(place),
            Operation::Delete => rows.has_before(place) || !self.names.contains(&column.name),
        };
        if !rows.fits(layout) || !table.columns.iter().enumerate().all(is_whole) {
            return Err(partial_change());
        }
        let mut key = Vec::new();
        let noted = rows.decode(layout, &mut Row::default(), |row| {
            for cells in [&row.before, &row.after].into_iter().filter(|cells| !cells.is_empty()) {
                spell(row, cells, &mut key);
                if self.keys.insert(key.as_slice().into(), chunk).is_none() {
                    self.bytes += key.len() + BYTES_PER_KEY;
                }
            }
        });
        noted.map(drop).map_err(Error::definite)
    }

    /// The oldest chunk's `events` without the rows that have come since it was begun.
    pub(super) fn overrule(&mut self, events: Vec<Rows>, chunk: u64) -> Result<Vec<Rows>> {
        if self.keys.is_empty() {
            return Ok(events);
        }
        let (mut kept, mut key) = (Vec::new(), Vec::new());
        for rows in &events {
            let parts = rows.sift(&self.selected, |row| {
                spell(row, &row.after, &mut key);
                if self.keys.contains_key(&*key) { &[] } else { &[Operation::Insert] }
            });
            kept.extend(parts.map_err(Error::definite)?);
        }
        self.keys.retain(|_, newest| *newest > chunk);
        self.bytes = self.keys.keys().map(|key| key.len() + BYTES_PER_KEY).sum();
        Ok(kept)
    }
}
