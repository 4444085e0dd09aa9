//! The `RowData` of an entry: from a row as it was logged, or with the same bytes from a decoded one.

use std::ops::Range;

use canal_binlog::{Cell, LoggedRows, Malformed, Operation, Out, Room, Row, Shortcut, Span, Spans, State};
use canal_model::TablePlan;

use super::frame::{VALUE, frame_any_text, frame_text, frame_value};
use crate::gaps::{Filling, Gaps, recycle};
use crate::protobuf::{Fields, field_len, head_len};
use crate::snippet::Snippet;
use crate::types::column_sql_type;
use crate::writer::Writer;

/// The numbers of the fields that hold a row, and a row's two images.
const ROW: u8 = 12;
const BEFORE: u8 = 1;
const AFTER: u8 = 2;
/// Most rows need a key and two bytes of length.
const ROW_HEAD: usize = 3;
const STATES: [State; 4] = [State::Null, State::Value, State::LargeUnsigned, State::JsonExpression];

/// The fields of a `Column` on each side of its value.
pub(super) struct ColumnConstants {
    /// By state, then by `updated`.
    heads: [[Snippet; 2]; STATES.len()],
    tail: Snippet,
    /// `None` if the column is left out.
    shortcut: Option<Shortcut>,
}

impl ColumnConstants {
    pub(super) fn of_table(plan: &TablePlan) -> Vec<Self> {
        let mut out = Writer::default();
        let column = |(index, (column, shortcut)): (usize, (&canal_schema::Column, _))| {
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
            Self { heads, tail: Snippet::new(out.bytes()), shortcut }
        };
        plan.table.columns.iter().zip(plan.layout.shortcuts()).enumerate().map(column).collect()
    }

    #[inline(always)]
    fn write(&self, field: u8, row: &Row<'_>, cell: &Cell<'_>, out: &mut Writer) {
        frame_any_text(field, self.head(cell), row.text(cell), &self.tail, out);
    }

    #[inline(always)]
    fn head(&self, cell: &Cell<'_>) -> &Snippet {
        &self.heads[cell.state as usize][usize::from(cell.updated)]
    }

    /// The field and the head of a value that is new, or else old.
    #[inline(always)]
    fn opening(&self, state: State, is_new: bool) -> (u8, &Snippet) {
        (if is_new { AFTER } else { BEFORE }, &self.heads[state as usize][usize::from(is_new)])
    }

    /// `None` for a value that needs [`write_slowly`].
    #[inline(always)]
    fn write_quickly(&self, is_new: bool, span: Span, body: &[u8], room: &mut Room<'_>) -> Option<()> {
        let Some(shortcut) = &self.shortcut else { return Some(()) };
        if span.is_null() {
            let (field, head) = self.opening(State::Null, is_new);
            return frame_text(field, head, &[], &self.tail, room);
        }
        let (field, head) = self.opening(State::Value, is_new);
        if let Some(charset) = shortcut.charset() {
            let text = span.of(body)?;
            charset.is_verbatim(text).then_some(())?;
            return frame_text(field, head, text, &self.tail, room);
        }
        frame_value(field, head, (shortcut, span, body), &self.tail, room)
    }
}

/// The buffers that writing logged rows reuses.
#[derive(Default)]
pub(super) struct Workspace {
    spans: Spans,
    /// Where each column of an image was written, and where the last ends.
    bounds: Vec<usize>,
    scratch: Vec<u8>,
}

impl Workspace {
    /// Writes all `rows`, and notes in `starts` where each begins.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        (rows, operation): (LoggedRows<'_>, Operation),
        columns: &[ColumnConstants],
        starts: &mut Vec<usize>,
        out: &mut Writer,
    ) -> Result<(), Malformed> {
        let Self { spans, bounds, scratch } = self;
        if bounds.len() != columns.len() + 1 {
            bounds.resize(columns.len() + 1, 0);
        }
        let mut logged = Logged { rows, columns, bounds, scratch };
        while !logged.rows.is_empty() {
            starts.push(out.len());
            out.nested(ROW, ROW_HEAD, |out| {
                if operation == Operation::Update {
                    return logged.write_update(spans, out);
                }
                logged.rows.read(spans)?;
                logged.write(0..columns.len(), &spans.first, operation == Operation::Insert, out)
            })?;
        }
        recycle(scratch);
        Ok(())
    }
}

struct Logged<'a, 'w> {
    rows: LoggedRows<'a>,
    columns: &'w [ColumnConstants],
    bounds: &'w mut [usize],
    scratch: &'w mut Vec<u8>,
}

impl Logged<'_, '_> {
    /// The columns that stay the same are copied from the first image.
    #[inline(always)]
    fn write_update(&mut self, spans: &mut Spans, out: &mut Writer) -> Result<(), Malformed> {
        let count = self.columns.len();
        self.rows.read_update(spans)?;
        self.write(0..count, &spans.first, false, out)?;
        self.bounds[count] = out.len();
        // The columns before these are written, and these are found to have changed.
        let mut changed = 0..0;
        for &column in &spans.differing {
            if !self.rows.is_updated(column, spans, self.scratch)? {
                continue;
            }
            if column > changed.end {
                self.write(changed.clone(), &spans.second, true, out)?;
                out.repeat(AFTER, &self.bounds[changed.end..=column]);
                changed.start = column;
            }
            changed.end = column + 1;
        }
        self.write(changed.clone(), &spans.second, true, out)?;
        out.repeat(AFTER, &self.bounds[changed.end..]);
        Ok(())
    }

    #[inline(always)]
    fn write(
        &mut self,
        range: Range<usize>,
        spans: &[Span],
        is_new: bool,
        out: &mut Writer,
    ) -> Result<(), Malformed> {
        match is_new {
            _ if range.is_empty() => Ok(()),
            true => self.write_as::<true>(range, spans, out),
            false => self.write_as::<false>(range, spans, out),
        }
    }

    /// Writes the columns in `range`, and notes the bounds of old values.
    #[inline(never)]
    fn write_as<const IS_NEW: bool>(
        &mut self,
        range: Range<usize>,
        spans: &[Span],
        out: &mut Writer,
    ) -> Result<(), Malformed> {
        let Self { rows, columns, bounds, scratch } = self;
        let (body, spans, bounds) = (rows.body(), &spans[range.clone()], &mut bounds[range.clone()]);
        out.append_each(
            columns[range].iter().zip(spans).zip(bounds),
            #[inline(always)]
            |((column, span), bound), start, room| {
                if !IS_NEW {
                    **bound = start;
                }
                column.write_quickly(IS_NEW, **span, body, room)
            },
            |((column, span), bound), out| {
                if !IS_NEW {
                    *bound = out.len();
                }
                write_slowly(rows, (columns, column), (IS_NEW, *span), scratch, out)
            },
        )
    }
}

#[inline(never)]
fn write_slowly(
    rows: &LoggedRows<'_>,
    (columns, column): (&[ColumnConstants], &ColumnConstants),
    (is_new, span): (bool, Span),
    scratch: &mut Vec<u8>,
    out: &mut Writer,
) -> Result<(), Malformed> {
    let place = columns.element_offset(column).expect("it is one of them");
    let Some(cell) = rows.cell(place, span) else { return Ok(()) };
    let (state, text) = cell.text(scratch)?;
    let (field, head) = column.opening(state, is_new);
    frame_any_text(field, head, text, &column.tail, out);
    Ok(())
}

/// Writes a decoded row.
#[inline(never)]
pub(super) fn write_row(columns: &[ColumnConstants], row: &Row<'_>, out: &mut Writer) {
    out.nested(ROW, ROW_HEAD, |out| {
        for (field, image) in [(BEFORE, &row.before), (AFTER, &row.after)] {
            for cell in image {
                columns[cell.column].write(field, row, cell, out);
            }
        }
    });
}

/// As `write_row`, with a gap for each long value. No length can be read off `out`, so all are added up first.
#[cold]
pub(super) fn write_long_row<'a>(
    columns: &[ColumnConstants],
    row: &Row<'a>,
    gaps: &mut Gaps<'a>,
    out: &mut Writer,
) {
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
