//! The statements for rows of one form: one table, one operation, and the same columns logged.

use std::sync::Arc;

use canal_binlog::{Layout, Malformed, Operation, Purpose, Raw, Rows};
use canal_model::sql::quote_name;
use canal_model::target::constant_default;
use canal_model::{RowKey, TablePlan};
use canal_schema::{Column, ColumnDefault, Kind, Table, TableName};

use super::field::{Field, Oddities, is_generated, may_tick};
use super::quote_table;

/// An INSERT takes no more rows once it is this long.
const MAX_INSERT_BYTES: usize = 512 << 10;
const AND: &[u8] = b" AND ";
const INEXACT: &[u8] = b" /* Warning: a value in a JSON document changes its type. */;\n";

/// The table that statements are for, which may have changed since the rows were logged.
pub(crate) struct Fit {
    pub(crate) name: TableName,
    pub(crate) table: Arc<Table>,
    /// For each logged column, its place in the table.
    pub(crate) places: Vec<Option<usize>>,
}

impl Fit {
    pub(crate) fn unchanged(plan: &TablePlan) -> Self {
        let places = plan.table.columns.iter().enumerate().map(|(place, it)| (!it.internal).then_some(place));
        Self { name: plan.name.clone(), table: plan.table.clone(), places: places.collect() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    /// Rows are found by their keys. Those of a snapshot are `copied`.
    Redo { copied: bool },
    /// Rows must be as the change left them, unless they are to be `overwritten`.
    Undo { overwritten: bool },
}

/// Is told of each statement, and may add a check of it.
pub(crate) trait Overseer {
    /// Follows a statement that should change so many rows.
    fn after(&mut self, _rows: usize, _out: &mut Vec<u8>) {}
    /// Follows the check for rows that refer to one which is about to be deleted, or to get another key.
    fn after_guard(&mut self) {}
    /// Follows a statement that runs outside strict mode. `rows`, the part of a SELECT after its FROM, must have some.
    fn expects(&mut self, _rows: &[u8], _out: &mut Vec<u8>) {}
    /// A statement runs with foreign keys off, since it changes one of their columns.
    fn unlinks(&mut self) {}
    /// A statement stores a JSON document that only prints as it did.
    fn approximates(&mut self) {}
}

impl Overseer for () {}

pub(crate) struct Writer {
    /// What the statements do.
    pub(crate) operation: Operation,
    is_undo: bool,
    width: usize,
    /// The fields that a statement stores, and those that it finds the row by.
    stored: Vec<Field>,
    tested: Vec<Field>,
    /// What comes between the verb and the first value, and what follows the last value.
    head: Vec<u8>,
    tail: Vec<u8>,
    /// What follows the rows of an INSERT, or the conditions.
    end: Vec<u8>,
    table: String,
    /// What comes before and after a statement's conditions, in a check that runs before it.
    pub(crate) guard: Option<[String; 2]>,
    /// The logged columns that an UPDATE changes only after that check.
    pub(crate) guarded: Vec<usize>,
    /// The columns that a DELETE cannot compare with anything.
    pub(crate) uncompared: Vec<String>,
    /// The logged columns that an UPDATE changes only with foreign keys off.
    pub(crate) linked: Vec<usize>,
    pub(crate) checks_foreign_keys: bool,
}

impl Writer {
    /// The error is a column that the statements need, and that `rows` were logged without.
    pub(crate) fn new(
        plan: &TablePlan,
        rows: &Rows,
        fit: &Fit,
        direction: Direction,
    ) -> Result<Self, String> {
        let (table, is_undo) = (&*fit.table, matches!(direction, Direction::Undo { .. }));
        let operation = match rows.operation {
            Operation::Insert if is_undo => Operation::Delete,
            Operation::Delete if is_undo => Operation::Insert,
            same => same,
        };
        // The logged columns that the table still has, with their places in it.
        let kept = || fit.places.iter().enumerate().filter_map(|(column, place)| Some((column, (*place)?)));
        let plain = || kept().filter(|(_, place)| !is_generated(&table.columns[*place]));
        let field = |(column, place): (usize, usize)| {
            let is_copied = direction == Direction::Redo { copied: true };
            Field::new(column, &plan.table.columns[column], (table, &table.columns[place]), is_copied)
        };
        let is_known =
            |&(column, _): &(usize, usize)| rows.has_before(column) || is_undo && rows.has_after(column);
        let is_stored = |&(column, _): &(usize, usize)| {
            rows.has_after(column) || operation == Operation::Insert && is_undo
        };

        let stored: Vec<_> = plain().filter(|it| operation != Operation::Delete && is_stored(it)).collect();
        let key = RowKey::of(table);
        let key: Option<Vec<_>> =
            key.columns().iter().map(|&it| kept().find(|(_, place)| *place == it).filter(is_known)).collect();
        let key = key.unwrap_or_default();
        let lacking = match rows.operation {
            _ if !is_undo => None,
            // A before image always has what tells the row from all others.
            Operation::Insert => plain().find(|it| key.is_empty() && !is_known(it)),
            _ => stored.iter().copied().find(|(column, _)| !rows.has_before(*column)),
        };
        if let Some((column, _)) = lacking {
            return Err(plan.table.columns[column].name.clone());
        }
        let is_exact = key.is_empty() || direction == Direction::Undo { overwritten: false };
        let others = plain().filter(|it| is_exact && is_known(it) && !key.contains(it));
        let mut tested: Vec<_> = key.iter().copied().chain(others).map(field).collect();
        tested.iter_mut().filter(|_| !is_exact).for_each(|field| field.tests.truncate(1));

        // A column that an insert has not logged, or that was added since, began with its default.
        let is_unlogged = |place: usize| !plain().any(|it| it.1 == place && is_known(&it));
        let unlogged = table.columns.iter().enumerate().filter(|(place, column)| {
            is_undo
                && is_exact
                && operation == Operation::Delete
                && !column.internal
                && !is_generated(column)
                && is_unlogged(*place)
        });
        let (empty, uncompared): (Vec<_>, Vec<_>) =
            unlogged.map(|(_, it)| it).partition(|it| constant_default(it) == Some(None));
        let null_tests: String =
            empty.iter().map(|it| format!(" AND {} IS NULL", quote_name(&it.name))).collect();

        // The columns that get no logged value.
        let rest =
            table.columns.iter().enumerate().filter(|(place, _)| !stored.iter().any(|it| it.1 == *place));
        let (rest, stored) =
            (rest.map(|(_, it)| it).collect::<Vec<_>>(), Vec::from_iter(stored.iter().copied().map(field)));
        let (name, limit) = (quote_table(&fit.name), if key.is_empty() { " LIMIT 1" } else { "" });
        let [head, tail, end] = match operation {
            Operation::Insert => {
                let added = rest
                    .iter()
                    .filter(|_| is_undo)
                    .filter_map(|it| Some((quote_name(&it.name), implicit_default(it)?)));
                let (added, defaults): (Vec<_>, Vec<_>) = added.unzip();
                let names: Vec<_> = stored.iter().map(|it| it.name.clone()).chain(added).collect();
                let updates: Vec<_> =
                    stored.iter().map(|Field { name, .. }| format!("{name}=VALUES({name})")).collect();
                let end = match direction == (Direction::Undo { overwritten: true }) {
                    true => format!("\nON DUPLICATE KEY UPDATE {}", updates.join(",")),
                    false => String::new(),
                };
                [
                    format!(" INTO {name} ({}) VALUES", names.join(",")),
                    defaults.iter().map(|it| format!(",{it}")).collect(),
                    end,
                ]
            }
            Operation::Update => {
                let ticking = rest.iter().filter(|it| may_tick(it)).map(|it| quote_name(&it.name));
                [
                    format!(" {name} SET"),
                    ticking.map(|name| format!(",{name}={name}")).collect(),
                    limit.to_owned(),
                ]
            }
            Operation::Delete => [format!(" FROM {name}"), String::new(), null_tests + limit],
        }
        .map(String::into_bytes);
        let (width, checks_foreign_keys) = (plan.logged.0.column_count(), rows.checks_foreign_keys());
        Ok(Self {
            operation,
            is_undo,
            width,
            stored,
            tested,
            head,
            tail,
            end,
            table: name,
            guard: None,
            guarded: Vec::new(),
            uncompared: uncompared.iter().map(|it| it.name.clone()).collect(),
            linked: Vec::new(),
            checks_foreign_keys,
        })
    }

    /// Appends the statements for `cells`, as [`Rows::split`] gives them.
    pub(crate) fn write(
        &self,
        layout: &Layout,
        cells: &[Raw<'_>],
        overseer: &mut impl Overseer,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let row_len = self.width << usize::from(self.operation == Operation::Update);
        let mut all = cells.chunks_exact(row_len);
        let mut rows = std::iter::from_fn(|| if self.is_undo { all.next_back() } else { all.next() });
        with_checks(self.checks_foreign_keys, out, |out| match self.operation {
            Operation::Insert => self.insert(layout, rows, overseer, out),
            Operation::Update => {
                rows.try_for_each(|row| self.update(layout, row.split_at(self.width), overseer, out))
            }
            Operation::Delete => rows.try_for_each(|row| self.delete(layout, row, overseer, out)),
        })
    }

    fn insert<'c>(
        &self,
        layout: &Layout,
        rows: impl Iterator<Item = &'c [Raw<'c>]>,
        overseer: &mut impl Overseer,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let mut rows = rows.peekable();
        while rows.peek().is_some() {
            let (start, mut count, mut oddities) = (self.begin(b"INSERT", out), 0, Oddities::default());
            let mut last = &[][..];
            while let Some(row) =
                rows.peek().filter(|_| !oddities.is_refused && out.len() - start < MAX_INSERT_BYTES)
            {
                let (unwritten, earlier) = (out.len(), oddities);
                out.extend_from_slice(if count == 0 { b"\n(" } else { b",\n(" });
                for field in &self.stored {
                    field.store(layout, row[field.column], Raw::Absent, &mut oddities, out)?;
                    out.push(b',');
                }
                // Strict mode is off only for the one row that needs that.
                if oddities.is_refused && count > 0 {
                    out.truncate(unwritten);
                    oddities = earlier;
                    break;
                }
                out.pop_if(|last| *last == b',');
                out.extend_from_slice(&self.tail);
                out.push(b')');
                last = rows.next().unwrap_or_default();
                count += 1;
            }
            self.end(start, oddities, overseer, out);
            overseer.after(count, out);
            self.confirm(layout, (&self.stored, last), oddities, overseer, out)?;
        }
        Ok(())
    }

    #[inline]
    fn update(
        &self,
        layout: &Layout,
        (before, after): (&[Raw<'_>], &[Raw<'_>]),
        overseer: &mut impl Overseer,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let is_changed =
            |column: usize| ![before[column], Raw::Absent, Raw::Diff(&[])].contains(&after[column]);
        let is_unlinked = self.linked.iter().any(|column| is_changed(*column));
        if is_unlinked {
            overseer.unlinks();
        }
        if self.guarded.iter().any(|column| is_changed(*column)) {
            self.write_guard(layout, (after, before), overseer, out)?;
        }
        with_checks(!is_unlinked, out, |out| {
            let (unwritten, start) = (out.len(), self.begin(b"UPDATE", out));
            let (first, mut has_change, mut oddities) = (out.len(), false, Oddities::default());
            for field in &self.stored {
                let column = field.column;
                if is_changed(column) {
                    out.extend_from_slice(&field.assignment);
                    let value = if self.is_undo { before[column] } else { after[column] };
                    field.store(layout, value, before[column], &mut oddities, out)?;
                    has_change = true;
                } else if field.may_tick {
                    out.extend_from_slice(&field.assignment);
                    out.extend_from_slice(field.name.as_bytes());
                }
            }
            // Only generated columns have changed, or ones that are gone.
            if !has_change {
                out.truncate(unwritten);
                return Ok(());
            }
            out[first] = b' ';
            out.extend_from_slice(&self.tail);
            conditions(layout, &self.tested, (if self.is_undo { after } else { before }, before), out)?;
            self.end(start, oddities, overseer, out);
            overseer.after(1, out);
            self.confirm(layout, (&self.tested, before), oddities, overseer, out)
        })
    }

    #[inline]
    fn delete(
        &self,
        layout: &Layout,
        row: &[Raw<'_>],
        overseer: &mut impl Overseer,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        self.write_guard(layout, (row, row), overseer, out)?;
        let start = self.begin(b"DELETE", out);
        conditions(layout, &self.tested, (row, row), out)?;
        self.end(start, Oddities::default(), overseer, out);
        overseer.after(1, out);
        Ok(())
    }

    #[inline(always)]
    fn write_guard(
        &self,
        layout: &Layout,
        images: (&[Raw<'_>], &[Raw<'_>]),
        overseer: &mut impl Overseer,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        if let Some([open, close]) = &self.guard {
            out.extend_from_slice(open.as_bytes());
            conditions(layout, &self.tested, images, out)?;
            out.extend_from_slice(close.as_bytes());
            overseer.after_guard();
        }
        Ok(())
    }

    /// Outside strict mode the server would also cut or round the row's other values, so those are looked up.
    #[inline(always)]
    fn confirm(
        &self,
        layout: &Layout,
        (fields, row): (&[Field], &[Raw<'_>]),
        oddities: Oddities,
        overseer: &mut impl Overseer,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        if oddities.is_refused && self.is_undo && !oddities.is_inexact {
            let mut rows = self.table.clone().into_bytes();
            conditions(layout, fields, (row, row), &mut rows)?;
            overseer.expects(&rows, out);
        }
        Ok(())
    }

    /// Returns where the verb ends.
    #[inline(always)]
    fn begin(&self, verb: &[u8; 6], out: &mut Vec<u8>) -> usize {
        out.extend_from_slice(verb);
        let start = out.len();
        out.extend_from_slice(&self.head);
        start
    }

    #[inline(always)]
    fn end(&self, start: usize, oddities: Oddities, overseer: &mut impl Overseer, out: &mut Vec<u8>) {
        if oddities.is_inexact {
            overseer.approximates();
        }
        if oddities.is_refused {
            out.splice(start..start, *b" IGNORE");
        }
        out.extend_from_slice(&self.end);
        out.extend_from_slice(if oddities.is_inexact { INEXACT } else { b";\n" });
    }
}

/// Appends a WHERE for `row`. What that lacks is as in `old`.
#[inline(always)]
fn conditions(
    layout: &Layout,
    fields: &[Field],
    (row, old): (&[Raw<'_>], &[Raw<'_>]),
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    // The first ` AND ` becomes the rest of the word.
    out.extend_from_slice(b" W");
    let first = out.len();
    for field in fields {
        let old = old[field.column];
        match Some(row[field.column]).filter(|cell| *cell != Raw::Absent).unwrap_or(old) {
            Raw::Null => out.extend_from_slice(&field.null_test),
            cell => {
                for test in &field.tests {
                    out.extend_from_slice(test);
                    field.write(layout, cell, old, Purpose::Compare, out)?;
                }
            }
        }
    }
    match out.get_mut(first..first + AND.len()) {
        Some(word) => word.copy_from_slice(b"HERE "),
        None => out.extend_from_slice(b"HERE TRUE"),
    }
    Ok(())
}

/// Runs what `write` appends with foreign keys on or off.
#[inline(always)]
fn with_checks<T>(are_on: bool, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    if !are_on {
        out.extend_from_slice(b"SET foreign_key_checks = 0;\n");
    }
    let outcome = write(out);
    if !are_on {
        out.extend_from_slice(b"SET foreign_key_checks = 1;\n");
    }
    outcome
}

/// What the rows got when `column` was added, if it has no default that an INSERT could rely on.
fn implicit_default(column: &Column) -> Option<&'static str> {
    use Kind::*;
    match column.kind {
        _ if column.nullable || column.default != ColumnDefault::None || is_generated(column) => None,
        Enum { .. } | Geometry | Vector { .. } | Uuid | Inet4 | Inet6 => None,
        Char { .. } | VarChar { .. } | Text { .. } | Binary { .. } | VarBinary { .. } | Blob { .. } => {
            Some("''")
        }
        Json => Some("'null'"),
        _ => Some("0"),
    }
}
