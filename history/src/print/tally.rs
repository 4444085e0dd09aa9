//! Counts rows by transaction and by table.

use canal_binlog::Operation;
use canal_model::{Body, Result};
use canal_schema::TableName;
use foldhash::HashMap;

use crate::chunk::{Part, damage_of};
use crate::text::{harmless, write_one_line};

/// Of a transaction's statements, only so many are shown, and only so much of each.
const SHOWN_STATEMENTS: u64 = 3;
const SHOWN_CHARS: usize = 200;

pub(super) struct TableTally {
    name: TableName,
    pub(super) shown: String,
    /// By [`Operation`].
    pub(super) rows: [u64; 3],
    pub(super) bytes: u64,
}

/// All tables so far, and the transaction that was added last. Its memory is used again for the next.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) tables: Vec<TableTally>,
    places: HashMap<TableName, usize>,
    last_place: usize,
    /// The rows by table and operation.
    pub(super) counts: Vec<(usize, Operation, u64)>,
    pub(super) rows: u64,
    /// The second in which its first statement began.
    pub(super) began: u32,
    pub(super) thread_id: u32,
    /// The first statements, each in a line.
    pub(super) texts: Vec<u8>,
    pub(super) unshown_texts: u64,
    shown_texts: u64,
    /// A statement is a change by itself, and not just the text of some rows.
    pub(super) has_statement: bool,
}

impl Tally {
    #[inline]
    pub(super) fn add(&mut self, part: &Part<'_>) -> Result<()> {
        if part.begins {
            self.counts.clear();
            self.texts.clear();
            self.rows = 0;
            self.began = u32::MAX;
            self.thread_id = part.opening.thread_id;
            self.unshown_texts = 0;
            self.shown_texts = 0;
            self.has_statement = false;
        }
        for change in part.changes {
            self.began = self.began.min(change.origin.timestamp);
            match &change.body {
                Body::Rows(plan, rows) => {
                    let count = rows.count(&plan.layout).map_err(damage_of(change))?;
                    self.add_rows(&plan.name, rows.operation, count, rows.size());
                }
                Body::Statement(statement) => {
                    self.has_statement |= statement.kind.is_some();
                    self.add_text(&statement.sql);
                }
                // The commit of an XA transaction does not tell whose it was.
                Body::Begin { thread_id } if self.thread_id == 0 => self.thread_id = *thread_id,
                Body::Begin { .. } | Body::End { .. } => {}
            }
        }
        Ok(())
    }

    #[inline]
    fn add_rows(&mut self, name: &TableName, operation: Operation, count: u64, bytes: usize) {
        let place = self.place_of(name);
        self.tables[place].rows[operation as usize] += count;
        self.tables[place].bytes += bytes as u64;
        self.rows += count;
        match self.counts.iter_mut().rfind(|it| (it.0, it.1) == (place, operation)) {
            Some((.., rows)) => *rows += count,
            None => self.counts.push((place, operation, count)),
        }
    }

    #[inline]
    fn place_of(&mut self, name: &TableName) -> usize {
        if self.tables.get(self.last_place).is_none_or(|table| table.name != *name) {
            self.last_place = self.places.get(name).copied().unwrap_or_else(|| {
                let shown = harmless(&name.to_string());
                self.places.insert(name.clone(), self.tables.len());
                self.tables.push(TableTally { name: name.clone(), shown, rows: [0; 3], bytes: 0 });
                self.tables.len() - 1
            });
        }
        self.last_place
    }

    fn add_text(&mut self, sql: &str) {
        if self.shown_texts == SHOWN_STATEMENTS {
            self.unshown_texts += 1;
            return;
        }
        self.shown_texts += 1;
        write_one_line(sql, SHOWN_CHARS, &mut self.texts);
        self.texts.push(b'\n');
    }
}
