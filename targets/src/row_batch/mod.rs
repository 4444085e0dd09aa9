//! Changed rows as cells, with the keys by which they are sorted and folded. No I/O.

mod undecoded;

use std::sync::Arc;

use canal_binlog::{LoggedRows, Malformed, Operation, Rows, Span, Spans};
use canal_model::target::integer_range;
use canal_model::{TablePlan, Value};

pub(crate) use self::undecoded::{Updates, decoded};
use crate::cells::{self, Row};
use crate::followed::Followed;

/// Where a change comes from, and what that means for the target.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traits {
    /// It is a row of a snapshot.
    pub(crate) is_copied: bool,
    /// It may have set off the actions of foreign keys, which the binlog does not show.
    pub(crate) may_cascade: bool,
    /// The old row is kept also where its key would do.
    pub(crate) keeps_before: bool,
}

/// One changed row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowChange<'a> {
    /// Its place in [`RowBatch::tables`].
    pub(crate) table: usize,
    pub(crate) operation: Operation,
    pub(crate) traits: Traits,
    /// Some column of a row was not logged.
    pub(crate) is_partial: bool,
    /// Such a column has changed all the same: the binlog has only a patch of its document.
    pub(crate) has_patch: bool,
    /// Empty for an insert, and as a rule for an update that keeps the key.
    pub(crate) before: Row<'a>,
    pub(crate) after: Row<'a>,
    /// Equal keys have equal bytes, and most keys sort as their bytes do. With no key, these are the whole rows.
    pub(crate) old_key: &'a [u8],
    pub(crate) new_key: &'a [u8],
}

impl<'a> RowChange<'a> {
    /// The row by which messages name it.
    pub(crate) fn subject(&self) -> Row<'a> {
        if self.operation == Operation::Delete { self.before } else { self.after }
    }
}

#[derive(Clone, Copy)]
struct Entry {
    table: u32,
    operation: Operation,
    traits: Traits,
    is_partial: bool,
    has_patch: bool,
    /// Of the new row and its key, and of the old row and its key, which follow each other in this order.
    lengths: [u32; 4],
    /// For an update whose new row and key are still as they were logged, its place in [`RowBatch::plans`].
    plan: Option<u16>,
}

impl Entry {
    fn new(table: u32, operation: Operation, traits: Traits) -> Self {
        Self { table, operation, traits, is_partial: false, has_patch: false, lengths: [0; 4], plan: None }
    }
}

#[derive(Clone, Default)]
pub(crate) struct RowBatch {
    pub(crate) tables: Vec<Arc<Followed>>,
    plans: Vec<Arc<TablePlan>>,
    entries: Vec<Entry>,
    bytes: Vec<u8>,
}

/// Adds `item` if it is not there.
fn place_among<T>(list: &mut Vec<Arc<T>>, item: &Arc<T>) -> usize {
    list.iter().rposition(|it| Arc::ptr_eq(it, item)).unwrap_or_else(|| {
        list.push(item.clone());
        list.len() - 1
    })
}

impl RowBatch {
    /// With the old rows of all updates.
    pub(crate) fn of_events(
        table: &Arc<Followed>,
        plan: &TablePlan,
        events: &[Rows],
    ) -> canal_model::Result<Self> {
        let (mut batch, traits) = (Self::default(), Traits { keeps_before: true, ..Traits::default() });
        for rows in events {
            batch.push(table, plan, rows, traits).map_err(|cause| {
                canal_model::Error::definite(format_args!("a row of {} cannot be read: {cause}", plan.name))
            })?;
        }
        Ok(batch)
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The memory that it takes by the time that it is folded.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + self.entries.len() * (size_of::<Entry>() + size_of::<RowChange<'_>>())
    }

    pub(crate) fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
        self.entries.shrink_to_fit();
    }

    /// Of a batch that is [`decoded`].
    pub(crate) fn changes(&self) -> impl Iterator<Item = RowChange<'_>> {
        let mut rest = &*self.bytes;
        self.entries.iter().map(move |entry| {
            let [after, new_key, before, old_key] =
                entry.lengths.map(|length| rest.split_off(..length as usize).unwrap_or_default());
            let [old_key, new_key] = match (self.tables[entry.table as usize].shape.key.is_empty(), before) {
                (true, _) => [before, after],
                (false, []) => [new_key, new_key],
                (false, _) => [old_key, new_key],
            };
            let Entry { operation, traits, is_partial, has_patch, .. } = *entry;
            let (table, before, after) = (entry.table as usize, Row(before), Row(after));
            RowChange { table, operation, traits, is_partial, has_patch, before, after, old_key, new_key }
        })
    }

    /// Adds `rows`, which `plan` decodes and which are of `table`.
    pub(crate) fn push(
        &mut self,
        table: &Arc<Followed>,
        plan: &TablePlan,
        rows: &Rows,
        traits: Traits,
    ) -> Result<(), Malformed> {
        let (number, images) = (place_among(&mut self.tables, table) as u32, Images::new(table, plan));
        let is_plain = rows.operation != Operation::Update && images.row_end.is_none();
        if let Some(logged) = rows.as_logged(&plan.layout).filter(|_| is_plain) {
            return self.push_logged(Entry::new(number, rows.operation, traits), &images, logged);
        }
        let mut outcome = Ok(());
        rows.decode(&plan.layout, &mut canal_binlog::Row::default(), |row| {
            if outcome.is_ok() {
                outcome = self.push_row(number, &images, row, rows.operation, traits);
            }
        })?;
        outcome
    }

    /// Adds inserted or deleted rows, each as an entry like `model`, without decoding them first.
    fn push_logged(
        &mut self,
        model: Entry,
        images: &Images<'_>,
        mut rows: LoggedRows<'_>,
    ) -> Result<(), Malformed> {
        let (mut spans, mut scratch) = (Spans::default(), Vec::new());
        while !rows.is_empty() {
            rows.read(&mut spans)?;
            let mut entry = model;
            let [row, key] =
                images.push_logged((&rows, &spans.first), &mut scratch, &mut entry, &mut self.bytes)?;
            entry.lengths =
                if entry.operation == Operation::Insert { [row, key, 0, 0] } else { [0, 0, row, key] };
            self.entries.push(entry);
        }
        Ok(())
    }

    #[inline]
    fn push_row(
        &mut self,
        table: u32,
        images: &Images<'_>,
        row: &canal_binlog::Row<'_>,
        logged: Operation,
        traits: Traits,
    ) -> Result<(), Malformed> {
        let has_before = logged != Operation::Insert && images.is_current(row, &row.before);
        let has_after = logged != Operation::Delete && images.is_current(row, &row.after);
        let operation = match (has_before, has_after) {
            (true, true) => Operation::Update,
            (true, false) => Operation::Delete,
            (false, true) => Operation::Insert,
            (false, false) => return Ok(()),
        };
        let mut entry = Entry::new(table, operation, traits);
        if has_after {
            let is_whole = row.after.len() >= images.logged;
            let cell = |column| row.latest(column);
            let direct = |column: usize| row.after.get(column).filter(|it| is_whole && it.column == column);
            [entry.lengths[0], entry.lengths[1]] = images.push(
                row,
                |column| direct(column).or_else(|| cell(column)),
                &mut entry,
                &mut self.bytes,
            )?;
        }
        let needs_before = || {
            let changes_key =
                |cell: &canal_binlog::Cell<'_>| cell.updated && images.key_columns.contains(&cell.column);
            traits.keeps_before
                || entry.is_partial
                || images.key_columns.is_empty()
                || row.after.iter().any(changes_key)
        };
        if has_before && (!has_after || needs_before()) {
            [entry.lengths[2], entry.lengths[3]] =
                images.push(row, |column| row.old(column), &mut entry, &mut self.bytes)?;
        }
        self.entries.push(entry);
        Ok(())
    }
}

/// Turns the decoded images of one table into rows of its shape.
struct Images<'a> {
    table: &'a Followed,
    plan: &'a TablePlan,
    /// The source's column behind each of the shape's, but for the source column.
    columns: Vec<usize>,
    logged: usize,
    key_columns: Vec<usize>,
    /// The key's places in the shape, and whether they hold integers.
    key: Vec<(usize, bool)>,
    /// In a system-versioned table, the column that tells when a row was superseded.
    row_end: Option<usize>,
}

impl<'a> Images<'a> {
    fn new(table: &'a Followed, plan: &'a TablePlan) -> Self {
        let shape = &*table.shape;
        let columns: Vec<_> =
            (0..shape.places.len()).filter(|column| shape.places[*column].is_some()).collect();
        let key = shape.key.iter().filter(|place| **place < columns.len());
        let stored = &plan.logged.1.columns;
        Self {
            table,
            plan,
            logged: stored.len(),
            key_columns: key.clone().map(|place| columns[*place]).collect(),
            key: key.map(|&place| (place, integer_range(&shape.table.columns[place]).is_some())).collect(),
            row_end: stored.iter().rposition(|column| column.ends_row_life()),
            columns,
        }
    }

    /// False for a past version of a row, which no plain SELECT shows.
    #[inline]
    fn is_current(&self, row: &canal_binlog::Row<'_>, image: &[canal_binlog::Cell<'_>]) -> bool {
        let end = self.row_end.and_then(|column| image.iter().find(|cell| cell.column == column));
        match end.map(|cell| self.plan.value(row, cell)) {
            Some(Ok(Value::Timestamp(end))) => end.seconds >= i32::MAX.cast_unsigned(),
            Some(Ok(Value::UInt(end))) => end == u64::MAX,
            _ => true,
        }
    }

    /// Appends a row and its key, and returns their lengths.
    #[inline]
    fn push<'r, 'b: 'r>(
        &self,
        row: &'r canal_binlog::Row<'b>,
        cell_of: impl Fn(usize) -> Option<&'r canal_binlog::Cell<'b>>,
        entry: &mut Entry,
        out: &mut Vec<u8>,
    ) -> Result<[u32; 2], Malformed> {
        let start = out.len();
        for (&column, charset) in self.columns.iter().zip(&self.table.charsets) {
            let Some(cell) = cell_of(column) else {
                entry.is_partial = true;
                cells::push_absent(out);
                continue;
            };
            let is_raw = charset.is_some() && cell.state != canal_binlog::State::Null;
            match self.plan.layout.logged_bytes(cell).filter(|_| is_raw) {
                Some(bytes) => cells::push(Some(bytes), out),
                None => {
                    let kind = &self.plan.table.columns[column].kind;
                    entry.has_patch |= !cells::push_value(&self.plan.value(row, cell)?, kind, out);
                    entry.is_partial |= entry.has_patch;
                }
            }
        }
        self.finish(start, out)
    }

    /// The same for a row as it was logged.
    #[inline]
    fn push_logged(
        &self,
        (rows, spans): (&LoggedRows<'_>, &[Span]),
        scratch: &mut Vec<u8>,
        entry: &mut Entry,
        out: &mut Vec<u8>,
    ) -> Result<[u32; 2], Malformed> {
        let start = out.len();
        for (&place, charset) in self.columns.iter().zip(&self.table.charsets) {
            let Some((cell, column)) = spans
                .get(place)
                .and_then(|span| rows.cell(place, *span))
                .zip(self.plan.table.columns.get(place))
            else {
                entry.is_partial = true;
                cells::push_absent(out);
                continue;
            };
            match cell.logged_bytes().filter(|_| charset.is_some()) {
                Some(bytes) => cells::push(Some(bytes), out),
                None => _ = cells::push_value(&cell.value(column, scratch)?, &column.kind, out),
            }
        }
        self.finish(start, out)
    }

    /// Ends the row that begins at `start`, and appends its key.
    #[inline(always)]
    fn finish(&self, start: usize, out: &mut Vec<u8>) -> Result<[u32; 2], Malformed> {
        if self.table.shape.placement.source_column.is_some() {
            cells::push(Some(self.table.label.as_bytes()), out);
        }
        let end = out.len();
        for (index, &(place, is_integer)) in self.key.iter().enumerate() {
            let cell = Row(&out[start..end]).cell(place).unwrap_or_default();
            let from = cell.first().and_then(|first| out.element_offset(first)).unwrap_or(0);
            let (range, is_negative) = (from..from + cell.len(), cell.first() == Some(&b'-'));
            // Of two numbers without a sign, the longer is the greater.
            if is_integer {
                out.push(if is_negative { 32 - range.len().min(31) } else { 32 + range.len().min(31) } as u8);
            } else if index + 1 < self.key.len() {
                out.extend_from_slice(&(range.len() as u32).to_be_bytes());
            }
            out.extend_from_within(range);
        }
        let length =
            |bytes: usize| u32::try_from(bytes).map_err(|_| Malformed("a row takes more than 4 GiB"));
        Ok([length(end - start)?, length(out.len() - end)?])
    }
}
