//! A change as a protobuf `Entry`, with the fields that Canal writes and in its order.

use std::ops::Range;

use canal_binlog::{Cell, LoggedCell, LoggedRows, Malformed, Noted, Operation, Out, Row, Rows, State};
use canal_model::{Body, Change, Error, GtidStamp, TablePlan};
use canal_protocol::entry::{EntryType, EventType};

use crate::gaps::{Filling, Gaps, recycle, reserve_for};
use crate::protobuf::{Fields, field_len, head_len};
use crate::types::{column_sql_type, event_type, is_ddl};
use crate::writer::{Snippet, Writer};
use crate::{Slot, constants};

/// Protobuf's own limit, less room for the packet around the entry.
const MAX_ENTRY_LEN: usize = i32::MAX as usize - 1024;
/// The numbers of the fields that hold an entry, a row, a row's two images, and a column's value.
const ENTRY: u8 = 2;
const ROW: u8 = 12;
const BEFORE: u8 = 1;
const AFTER: u8 = 2;
const VALUE: u8 = 8;
const STATES: [State; 4] = [State::Null, State::Value, State::LargeUnsigned, State::JsonExpression];

/// The fields of a `Column` on each side of its value.
struct ColumnConstants {
    /// By state, then by `updated`.
    heads: [[Snippet; 2]; STATES.len()],
    tail: Snippet,
}

impl ColumnConstants {
    fn of_table(plan: &TablePlan) -> Vec<Self> {
        let mut out = Writer::default();
        let column = |(index, column): (usize, &canal_schema::Column)| {
            let mut head = |state: State, updated: bool| {
                out.clear();
                out.plain_number(1, index as u64);
                out.plain_number(2, i64::from(column_sql_type(plan, index, state)).cast_unsigned());
                out.text(3, column.name.as_bytes());
                out.plain_number(4, plan.key().is_in_primary(index).into());
                out.plain_number(5, updated.into());
                out.number(6, (state == State::Null).into());
                if state == State::JsonExpression {
                    out.pair(7, "partialJson", "true");
                }
                Snippet::new(out.bytes())
            };
            let heads = STATES.map(|state| [false, true].map(|updated| head(state, updated)));
            out.clear();
            out.text(10, column.column_type.as_bytes());
            Self { heads, tail: Snippet::new(out.bytes()) }
        };
        plan.table.columns.iter().enumerate().map(column).collect()
    }

    #[inline(always)]
    fn write(&self, field: u8, row: &Row<'_>, cell: &Cell<'_>, out: &mut Writer) {
        out.framed_text(field, self.head(cell), (VALUE, row.text(cell)), &self.tail);
    }

    #[inline(always)]
    fn write_logged(
        &self,
        (field, updated): (u8, bool),
        cell: LoggedCell<'_>,
        scratch: &mut Vec<u8>,
        out: &mut Writer,
    ) -> Result<(), Malformed> {
        let head = |state: State| &self.heads[state as usize][usize::from(updated)];
        if let Some(value) = cell.as_short()
            && out.framed_value(field, head(value.state()), (VALUE, value), &self.tail)?
        {
            return Ok(());
        }
        let (state, text) = cell.text(scratch)?;
        out.framed_text(field, head(state), (VALUE, text), &self.tail);
        Ok(())
    }

    #[inline(always)]
    fn head(&self, cell: &Cell<'_>) -> &Snippet {
        &self.heads[cell.state as usize][usize::from(cell.updated)]
    }
}

/// Writes the columns of the next of `rows`, which is inserted or else deleted.
#[inline(never)]
fn write_logged_image(
    columns: &[ColumnConstants],
    rows: &mut LoggedRows<'_, '_>,
    is_insert: bool,
    scratch: &mut Vec<u8>,
    out: &mut Writer,
) -> Result<(), Malformed> {
    let field = if is_insert { AFTER } else { BEFORE };
    rows.read::<false>(
        #[inline(always)]
        |cell| columns[cell.column].write_logged((field, is_insert), cell, scratch, out),
    )
}

/// The same for an update. `bounds` is for noting where the columns of the first image went.
#[inline(never)]
fn write_logged_update(
    columns: &[ColumnConstants],
    rows: &mut LoggedRows<'_, '_>,
    bounds: &mut [usize],
    scratch: &mut Vec<u8>,
    out: &mut Writer,
) -> Result<(), Malformed> {
    let mut count = 0;
    rows.read::<true>(
        #[inline(always)]
        |cell| {
            bounds[count] = out.len();
            count += 1;
            columns[cell.column].write_logged((BEFORE, false), cell, scratch, out)
        },
    )?;
    bounds[count] = out.len();
    // These columns are unchanged, and not yet written again.
    let mut unchanged = 0..0;
    rows.read_after(
        #[inline(always)]
        |cell, old| {
            if let Some(old) = old
                && cell.is_update_of(&old, scratch)?
            {
                out.repeat(AFTER, &bounds[unchanged.start..=unchanged.end]);
                columns[cell.column].write_logged((AFTER, true), cell, scratch, out)?;
                unchanged.start = unchanged.end + 1;
            }
            unchanged.end += 1;
            Ok(())
        },
    )?;
    out.repeat(AFTER, &bounds[unchanged.start..=unchanged.end]);
    Ok(())
}

/// Writes a `RowData` with the same bytes for a decoded row.
#[inline(never)]
fn write_row(columns: &[ColumnConstants], row: &Row<'_>, out: &mut Writer) {
    out.nested(ROW, |out| {
        for (field, image) in [(BEFORE, &row.before), (AFTER, &row.after)] {
            for cell in image {
                columns[cell.column].write(field, row, cell, out);
            }
        }
    });
}

/// As `write_row`, with a gap for each long value. No length can be read off `out`, so all are added up first.
#[cold]
fn write_long_row<'a>(columns: &[ColumnConstants], row: &Row<'a>, gaps: &mut Gaps<'a>, out: &mut Writer) {
    let cells =
        row.before.iter().map(|cell| (BEFORE, cell)).chain(row.after.iter().map(|cell| (AFTER, cell)));
    let lengths = |(_, cell): (u8, &Cell<'_>)| {
        let column = &columns[cell.column];
        let text_len = row.long_text(cell).map_or_else(|| row.text(cell).len(), |it| Filling::Text(it).len());
        (text_len, column.head(cell).bytes().len() + field_len(text_len) + column.tail.bytes().len())
    };
    let lengths: Vec<_> = cells.clone().map(lengths).collect();
    out.open(ROW, lengths.iter().map(|&(_, len)| head_len(len) + len).sum());
    for ((field, cell), (text_len, len)) in cells.zip(lengths) {
        let column = &columns[cell.column];
        out.open(field, len);
        out.put(column.head(cell).bytes());
        match row.long_text(cell) {
            Some(text) => {
                out.open(VALUE, text_len);
                gaps.add(out.len(), text_len, Filling::Text(text));
            }
            None => out.text(VALUE, row.text(cell)),
        }
        out.put(column.tail.bytes());
    }
}

/// Holds the buffers that encoding reuses. `'a` is the life of the changes.
#[derive(Default)]
pub struct EntryEncoder<'a> {
    row: Row<'a>,
    notes: Vec<Noted<'a>>,
    bounds: Vec<usize>,
    scratch: Vec<u8>,
    header: Writer,
    /// The fields of the header that stay the same for a second, with the server id and the time that they tell.
    origin_fields: Option<((u32, u32), Snippet)>,
    /// The same for a transaction.
    gtid_fields: Writer,
    told_gtids: Option<&'a GtidStamp>,
    entry_type: EntryType,
    /// The entry's `storeValue`.
    value: Writer,
    gaps: Gaps<'a>,
    /// Where in `value` each row begins. It ends where the next begins, and the last with `value`.
    row_starts: Vec<usize>,
}

impl<'a> EntryEncoder<'a> {
    /// Appends `change` as one more of a `Messages`' entries, so that a reply is a run of such bytes.
    /// Returns the entry's own length.
    #[inline]
    pub fn encode(&mut self, change: &'a Change, out: &mut Vec<u8>) -> Result<usize, Error> {
        self.load(change, None::<fn(&Row<'a>)>)?;
        let len = self.write(std::iter::once(self.whole()), out);
        self.value.recycle();
        Ok(len)
    }

    /// The rows of the last entry.
    #[inline]
    pub fn row_count(&self) -> u64 {
        self.row_starts.len() as u64
    }

    #[inline]
    pub(crate) fn whole(&self) -> Range<usize> {
        0..self.value.len()
    }

    /// The parts of the value that make an entry of just these rows.
    #[inline]
    pub(crate) fn parts(&self, rows: &[usize]) -> impl Iterator<Item = Range<usize>> + Clone {
        let start = |row: usize| self.row_starts.get(row).copied().unwrap_or(self.value.len());
        std::iter::once(0..start(0)).chain(rows.iter().map(move |&row| self.row_starts[row]..start(row + 1)))
    }

    /// The lengths of the entry whose value is these parts, and of that value.
    #[inline]
    pub(crate) fn lengths(&self, parts: impl Iterator<Item = Range<usize>>) -> (usize, usize) {
        let value_len = parts.map(|part| self.gaps.filled_len(&part)).sum();
        (field_len(self.header.len()) + 2 + field_len(value_len), value_len)
    }

    /// Appends the entry whose value is these parts, and returns its own length.
    #[inline]
    pub(crate) fn write(
        &self,
        parts: impl Iterator<Item = Range<usize>> + Clone,
        out: &mut Vec<u8>,
    ) -> usize {
        let (len, value_len) = self.lengths(parts.clone());
        reserve_for(len, out);
        out.open(ENTRY, len);
        out.text(1, self.header.bytes());
        out.number(2, self.entry_type as u64);
        if value_len > 0 {
            out.open(3, value_len);
        }
        parts.for_each(|part| self.gaps.copy(self.value.bytes(), part, out));
        len
    }

    /// Encodes `change` into the buffers, and shows `visit` each of its rows.
    #[inline]
    pub(crate) fn load(
        &mut self,
        change: &'a Change,
        visit: Option<impl FnMut(&Row<'a>)>,
    ) -> Result<(), Error> {
        self.value.recycle();
        self.gaps.clear();
        self.row_starts.clear();
        let event_type = event_type(&change.body);
        let mut row_count = None;
        self.entry_type = match &change.body {
            Body::Begin { thread_id } => {
                self.value.plain_number(4, (*thread_id).into());
                EntryType::Transactionbegin
            }
            Body::End { xid } => {
                self.value.digits(2, *xid);
                EntryType::Transactionend
            }
            Body::Rows(plan, rows) => {
                let written = self.write_rows(plan, rows, event_type.unwrap_or_default(), visit);
                row_count = Some(written.map_err(|cause| Error::damaged(&change.origin.position(), cause))?);
                EntryType::Rowdata
            }
            Body::Statement(statement) => {
                self.value.number(2, event_type.unwrap_or_default() as u64);
                if let Some(is_ddl) = is_ddl(statement.kind) {
                    self.value.number(10, is_ddl.into());
                }
                self.value.text(11, statement.sql.as_bytes());
                self.value.text(14, statement.default_database.as_bytes());
                EntryType::Rowdata
            }
        };
        self.write_header(change, event_type, row_count);
        let (len, _) = self.lengths(std::iter::once(self.whole()));
        if len > MAX_ENTRY_LEN {
            return Err(Error::definite(format_args!(
                "the change at {} takes {len} bytes, more than the 2 GiB of a protobuf message; filter its largest \
                 column out",
                change.origin.position()
            )));
        }
        Ok(())
    }

    #[inline]
    fn write_rows(
        &mut self,
        plan: &'a TablePlan,
        rows: &'a Rows,
        event_type: EventType,
        mut visit: Option<impl FnMut(&Row<'a>)>,
    ) -> Result<u64, Malformed> {
        let (columns, out) = (constants(plan, Slot::Entry, ColumnConstants::of_table), &mut self.value);
        out.plain_number(1, rows.table_id);
        out.number(2, event_type as u64);
        out.number(10, false.into());
        if visit.is_none()
            && let Some(mut logged) = rows.as_logged(&plan.layout, &mut self.notes)
        {
            self.bounds.resize(columns.len() + 1, 0);
            while !logged.is_empty() {
                self.row_starts.push(out.len());
                let (bounds, scratch) = (&mut self.bounds, &mut self.scratch);
                out.nested(ROW, |out| match rows.operation {
                    Operation::Update => write_logged_update(columns, &mut logged, bounds, scratch, out),
                    other => {
                        write_logged_image(columns, &mut logged, other == Operation::Insert, scratch, out)
                    }
                })?;
            }
            recycle(&mut self.scratch);
            return Ok(self.row_starts.len() as u64);
        }
        let decoded = rows.decode(&plan.layout, &mut self.row, |row| {
            self.row_starts.push(out.len());
            if row.has_long_text() {
                write_long_row(columns, row, &mut self.gaps, out);
            } else {
                write_row(columns, row, out);
            }
            visit.iter_mut().for_each(|visit| visit(row));
        });
        self.row.release_if_large();
        decoded
    }

    #[inline]
    fn write_header(&mut self, change: &'a Change, event_type: Option<EventType>, row_count: Option<u64>) {
        const MYSQL: u64 = 2;
        let (out, origin) = (&mut self.header, &change.origin);
        out.clear();
        out.number(1, 1);
        out.text(2, origin.file.as_bytes());
        out.plain_number(3, origin.offset);
        match &self.origin_fields {
            Some((told, fields)) if *told == (origin.server_id, origin.timestamp) => out.snippet(fields),
            _ => {
                let start = out.len();
                out.plain_number(4, origin.server_id.into());
                out.text(5, b"UTF-8");
                out.plain_number(6, u64::from(origin.timestamp) * 1000);
                out.number(7, MYSQL);
                self.origin_fields =
                    Some(((origin.server_id, origin.timestamp), Snippet::new(&out.bytes()[start..])));
            }
        }
        if let Some(name) = change.body.table() {
            out.text(8, name.database.as_bytes());
            out.text(9, name.table.as_bytes());
        }
        out.plain_number(10, origin.length.into());
        if let Some(event_type) = event_type {
            out.number(11, event_type as u64);
        }
        if let Some(stamp) = change.gtids.as_deref() {
            let fields = &mut self.gtid_fields;
            if !self.told_gtids.replace(stamp).is_some_and(|told| std::ptr::eq(told, stamp)) {
                fields.clear();
                if let Some((gtid, sequence, last_committed)) = stamp.current() {
                    fields.pair(12, "curtGtid", gtid);
                    fields.numbered_pair(12, "curtGtidSn", sequence);
                    fields.numbered_pair(12, "curtGtidLct", last_committed);
                }
            }
            out.put(fields.bytes());
        }
        if let Some(part) = origin.snapshot {
            out.pair(12, "snapshot", part.name());
        }
        if let Some(row_count) = row_count {
            out.numbered_pair(12, "rowsCount", row_count);
        }
        if let Some(stamp) = &change.gtids {
            out.text(13, stamp.executed.as_bytes());
        }
    }
}
