//! A change as a protobuf `Entry`, with the fields that Canal writes and in its order.
//!
//! An entry is its head, which ends with the length of its value, and then that value. The head also tells how many
//! rows there are, so their value is written first.

mod frame;
mod header;
mod rows;

use std::ops::Range;

use canal_binlog::{Malformed, Out, ROOM, Row, Rows};
use canal_model::{Body, Change, Error, Statement, TablePlan};
use canal_protocol::entry::{EntryType, EventType};

use self::header::{Headers, Subject, name_fields};
use self::rows::{ColumnConstants, Workspace, write_long_row, write_row};
use crate::gaps::{Gaps, reserve_for};
use crate::protobuf::{Fields, field_len, head_len};
use crate::snippet::Snippet;
use crate::types::{event_type, is_ddl};
use crate::writer::Writer;
use crate::{Slot, constants};

/// Protobuf's own limit, less room for the packet around the entry.
const MAX_ENTRY_LEN: usize = i32::MAX as usize - 1024;
/// The numbers of the fields that hold an entry, and an entry's header, type and value.
const ENTRY: u8 = 2;
const HEADER: u8 = 1;
const TYPE: u8 = 2;
const VALUE: u8 = 3;

struct TableConstants {
    name: Snippet,
    columns: Vec<ColumnConstants>,
}

impl TableConstants {
    fn of(plan: &TablePlan) -> Self {
        Self { name: name_fields(&plan.name), columns: ColumnConstants::of_table(plan) }
    }
}

/// The parts of one entry, and the buffers that encoding reuses. `'a` is the life of the changes.
#[derive(Default)]
pub(crate) struct Parts<'a> {
    row: Row<'a>,
    workspace: Workspace,
    headers: Headers<'a>,
    header: Writer,
    entry_type: EntryType,
    /// It ends with the entry's `storeValue`.
    value: Writer,
    gaps: Gaps<'a>,
    /// Where in `value` each row begins. It ends where the next begins, and the last with `value`.
    row_starts: Vec<usize>,
}

impl<'a> Parts<'a> {
    #[inline]
    pub(crate) fn row_count(&self) -> usize {
        self.row_starts.len()
    }

    #[inline]
    pub(crate) fn whole(&self) -> Range<usize> {
        0..self.value.len()
    }

    /// The ranges of the value that make an entry of just these rows.
    #[inline]
    pub(crate) fn ranges(&self, rows: &[usize]) -> impl Iterator<Item = Range<usize>> + Clone {
        let start = |row: usize| self.row_starts.get(row).copied().unwrap_or(self.value.len());
        std::iter::once(0..start(0)).chain(rows.iter().map(move |&row| self.row_starts[row]..start(row + 1)))
    }

    /// The lengths of the entry whose value is these ranges, and of that value.
    #[inline]
    pub(crate) fn lengths(&self, ranges: impl Iterator<Item = Range<usize>>) -> (usize, usize) {
        let value_len = ranges.map(|range| self.gaps.filled_len(&range)).sum();
        (field_len(self.header.len()) + 2 + field_len(value_len), value_len)
    }

    /// Appends the entry whose value is these ranges, as one more of a `Messages`' entries.
    #[inline]
    pub(crate) fn write(&self, ranges: impl Iterator<Item = Range<usize>> + Clone, out: &mut Vec<u8>) {
        let (len, value_len) = self.lengths(ranges.clone());
        reserve_for(len, out);
        out.open(ENTRY, len);
        out.text(HEADER, self.header.bytes());
        end_head(self.entry_type, value_len, out);
        ranges.for_each(|range| self.gaps.copy(self.value.bytes(), range, out));
    }

    /// Encodes `change` in place of the last one, and shows `visit` each of its rows.
    #[inline]
    pub(crate) fn load(
        &mut self,
        change: &'a Change,
        visit: Option<impl FnMut(&Row<'a>)>,
    ) -> Result<(), Error> {
        self.value.recycle();
        self.append(change, visit).map(drop)
    }

    /// The same behind what `value` has. Returns the [lengths](Self::lengths).
    #[inline(always)]
    fn append(
        &mut self,
        change: &'a Change,
        visit: Option<impl FnMut(&Row<'a>)>,
    ) -> Result<(usize, usize), Error> {
        self.gaps.clear();
        self.row_starts.clear();
        self.header.clear();
        let start = self.value.len();
        match &change.body {
            Body::Begin { .. } | Body::End { .. } => {
                self.entry_type = marker_type(&change.body);
                write_marker_value(&change.body, &mut self.value);
                self.headers.write(change, Subject::default(), &mut self.header);
            }
            Body::Rows(plan, rows) => {
                self.entry_type = EntryType::Rowdata;
                let (table, event_type) =
                    (constants(plan, Slot::Entry, TableConstants::of), event_type(&change.body));
                self.write_rows((plan, table), rows, event_type.unwrap_or_default(), visit)
                    .map_err(|cause| Error::damaged(&change.origin.position(), cause))?;
                let subject =
                    Subject { name: Some(&table.name), event_type, row_count: Some(self.row_count() as u64) };
                self.headers.write(change, subject, &mut self.header);
            }
            Body::Statement(statement) => self.write_statement(change, statement),
        }
        match self.lengths(std::iter::once(start..self.value.len())) {
            (len, _) if len > MAX_ENTRY_LEN => Err(Error::definite(format_args!(
                "the change at {} takes {len} bytes, more than the 2 GiB of a protobuf message; filter its largest \
                 column out",
                change.origin.position()
            ))),
            lengths => Ok(lengths),
        }
    }

    #[inline(never)]
    fn write_statement(&mut self, change: &'a Change, statement: &Statement) {
        let (name, event_type) = (name_fields(&statement.subject), event_type(&change.body));
        self.entry_type = EntryType::Rowdata;
        self.value.number(2, event_type.unwrap_or_default() as u64);
        if let Some(is_ddl) = is_ddl(statement.kind) {
            self.value.number(10, is_ddl.into());
        }
        self.value.text(11, statement.sql.as_bytes());
        self.value.text(14, statement.default_database.as_bytes());
        self.headers.write(
            change,
            Subject { name: Some(&name), event_type, row_count: None },
            &mut self.header,
        );
    }

    #[inline(never)]
    fn write_rows(
        &mut self,
        (plan, TableConstants { columns, .. }): (&'a TablePlan, &TableConstants),
        rows: &'a Rows,
        event_type: EventType,
        mut visit: Option<impl FnMut(&Row<'a>)>,
    ) -> Result<(), Malformed> {
        let out = &mut self.value;
        out.in_room(
            #[inline(always)]
            |room| {
                room.plain_number(1, rows.table_id);
                room.number(2, event_type as u64);
                room.number(10, false.into());
            },
        );
        if let Some(logged) = rows.as_logged(&plan.layout).filter(|_| visit.is_none()) {
            return self.workspace.write((logged, rows.operation), columns, &mut self.row_starts, out);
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
        decoded.map(drop)
    }
}

/// Writes whole entries end to end, each as one more of a `Messages`' entries, so that a reply is a run of these
/// bytes. `'a` is the life of the changes.
#[derive(Default)]
pub struct EntryEncoder<'a> {
    /// Its `value` has all entries.
    parts: Parts<'a>,
    /// The length of the last head of rows or a statement. A value is written behind as much room, so that it seldom
    /// has to be moved.
    head_len: usize,
}

impl<'a> EntryEncoder<'a> {
    /// The room that it needs past the end of what it writes.
    pub const SLACK: usize = ROOM;

    /// The entries take the place of what `buffer` holds.
    pub fn over(buffer: Vec<u8>) -> Self {
        Self { parts: Parts { value: Writer::over(buffer), ..Parts::default() }, head_len: 0 }
    }

    /// The bytes of all entries.
    #[inline]
    pub fn written(&self) -> usize {
        self.parts.value.len()
    }

    pub fn finish(self) -> Vec<u8> {
        self.parts.value.into_bytes()
    }

    /// The rows of the last entry.
    #[inline]
    pub fn row_count(&self) -> u64 {
        self.parts.row_count() as u64
    }

    /// Returns the entry's own length. After an error, nothing of it is left.
    #[inline]
    pub fn encode(&mut self, change: &'a Change) -> Result<usize, Error> {
        match change.body {
            Body::Begin { .. } | Body::End { .. } => Ok(self.encode_marker(change)),
            Body::Rows(..) | Body::Statement(_) => self.encode_value_first(change),
        }
    }

    /// The head of a transaction's begin or end does not depend on its value, so all is written in order.
    fn encode_marker(&mut self, change: &'a Change) -> usize {
        let Parts { headers, value: out, row_starts, .. } = &mut self.parts;
        // With GTIDs, a length needs a second byte.
        let usual_head = 2 + usize::from(change.gtids.is_some());
        row_starts.clear();
        out.nested(ENTRY, usual_head, |out| {
            let start = out.len();
            out.nested(HEADER, usual_head, |out| headers.write(change, Subject::default(), out));
            out.number(TYPE, marker_type(&change.body) as u64);
            // Its value would be empty, and so is left out.
            if !matches!(change.body, Body::Begin { thread_id: 0 }) {
                out.nested(VALUE, 2, |out| write_marker_value(&change.body, out));
            }
            out.len() - start
        })
    }

    fn encode_value_first(&mut self, change: &'a Change) -> Result<usize, Error> {
        let (start, parts) = (self.written(), &mut self.parts);
        let left = start..start + self.head_len;
        parts.value.skip(left.len());
        let (len, value_len) = match parts.append(change, None::<fn(&Row<'a>)>) {
            Ok(lengths) => lengths,
            Err(error) => {
                parts.value.truncate(start);
                return Err(error);
            }
        };
        if !parts.gaps.is_empty() {
            self.fill_gaps(left);
            return Ok(len);
        }
        self.head_len = head_len(len) + len - value_len;
        let (header, entry_type) = (parts.header.bytes(), parts.entry_type);
        let mut head = parts.value.resize_part(left, self.head_len);
        head.open(ENTRY, len);
        head.text(HEADER, header);
        end_head(entry_type, value_len, &mut head);
        Ok(len)
    }

    /// Moves all to a buffer that has room for the long values of the last entry, whose value follows `left`.
    #[cold]
    fn fill_gaps(&mut self, left: Range<usize>) {
        let mut all = self.parts.value.bytes()[..left.start].to_vec();
        self.parts.write(std::iter::once(left.end..self.written()), &mut all);
        self.parts.value = Writer::after(all);
    }
}

#[inline(always)]
fn marker_type(marker: &Body) -> EntryType {
    if let Body::Begin { .. } = marker { EntryType::Transactionbegin } else { EntryType::Transactionend }
}

#[inline(always)]
fn write_marker_value(marker: &Body, out: &mut Writer) {
    out.in_room(
        #[inline(always)]
        |room| match marker {
            Body::Begin { thread_id } => room.plain_number(4, (*thread_id).into()),
            Body::End { xid } => room.digits(2, *xid),
            Body::Rows(..) | Body::Statement(_) => {}
        },
    );
}

/// What follows the header.
#[inline(always)]
fn end_head(entry_type: EntryType, value_len: usize, out: &mut impl Out) {
    out.number(TYPE, entry_type as u64);
    if value_len > 0 {
        out.open(VALUE, value_len);
    }
}
