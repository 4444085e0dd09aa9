//! The `data` and `old` of a flat message: one JSON object for each row.

use std::ops::Range;

use canal_binlog::{
    Cell, Layout, LoggedRows, LongText, Malformed, Operation, Out, ROOM, Room, Row, Rows, Shortcut, Span,
    Spans, State, escape_json, is_plain_ascii, write_json_utf8,
};

use crate::gaps::{Filling, Gaps, recycle};
use crate::snippet::{MAX_SHORT_TEXT, Snippet};
use crate::writer::Writer;

pub(super) struct ColumnConstants {
    /// What comes before a value: a comma, the column's name, a colon and the value's opening quote.
    lead: Snippet,
    /// `None` if the column is left out.
    shortcut: Option<Shortcut>,
}

impl ColumnConstants {
    pub(super) fn new(quoted_name: &[u8], shortcut: Option<Shortcut>) -> Self {
        Self { lead: Snippet::new(&[b",", quoted_name, b"\""].concat()), shortcut }
    }

    /// `None` for a value that needs [`Logged::write_slowly`], as each does whose state is not [`State::Value`].
    #[inline(always)]
    fn write_quickly(&self, span: Span, body: &[u8], room: &mut Room<'_>) -> Option<()> {
        let Some(shortcut) = &self.shortcut else { return Some(()) };
        let (len, lead) = self.lead.short().filter(|_| !span.is_null())?;
        room.put_first(len, lead);
        if shortcut.charset().is_some() {
            let text = span.of(body)?;
            (text.len() <= MAX_SHORT_TEXT && is_plain_ascii(text)).then_some(())?;
            room.put(text);
        } else {
            shortcut.write(span, body, room).then_some(())?;
        }
        room.put_byte(b'"');
        Some(())
    }
}

/// What the columns of logged rows are written from.
struct Logged<'a, 'w> {
    rows: LoggedRows<'a>,
    columns: &'w [ColumnConstants],
    scratch: &'w mut Vec<u8>,
}

impl Logged<'_, '_> {
    /// Writes the keys and values of the columns in `range`, and notes in `states` those that it writes slowly.
    #[inline(never)]
    fn write(
        &mut self,
        range: Range<usize>,
        spans: &[Span],
        states: &mut [Option<State>],
        out: &mut Writer,
    ) -> Result<(), Malformed> {
        let (columns, body) = (self.columns, self.rows.body());
        out.append_each(
            columns[range.clone()].iter().zip(&spans[range]),
            #[inline(always)]
            |(column, span), _, room| column.write_quickly(**span, body, room),
            |(column, span), out| self.write_slowly(column, *span, states, out),
        )
    }

    #[inline(never)]
    fn write_slowly(
        &mut self,
        column: &ColumnConstants,
        span: Span,
        states: &mut [Option<State>],
        out: &mut Writer,
    ) -> Result<(), Malformed> {
        let place = self.columns.element_offset(column).expect("it is one of them");
        let Some(cell) = self.rows.cell(place, span) else { return Ok(()) };
        let (state, text) = cell.text(self.scratch)?;
        states.get_mut(place).into_iter().for_each(|noted| *noted = Some(state));
        column.lead.write(out);
        if state == State::Null {
            put_null(out);
            return Ok(());
        }
        // No escape is longer than six bytes.
        for piece in text.chunks(ROOM / 8) {
            out.in_room(
                #[inline(always)]
                |room| escape_json(piece, room),
            );
        }
        out.put_byte(b'"');
        Ok(())
    }
}

/// Follows a lead.
#[inline(always)]
fn put_null(out: &mut Writer) {
    out.truncate(out.len() - 1);
    out.put(b"null");
}

/// Objects end to end. Each has a comma before it, so that neighbours are one copy.
#[derive(Default)]
pub(super) struct Objects<'a> {
    bytes: Writer,
    gaps: Gaps<'a>,
    ends: Vec<usize>,
}

impl<'a> Objects<'a> {
    /// Returns where the object begins, for [`Objects::close`].
    #[inline(always)]
    fn open(&mut self) -> usize {
        self.bytes.put_byte(b',');
        self.bytes.len()
    }

    #[inline(always)]
    fn close(&mut self, start: usize) {
        if self.bytes.len() == start {
            self.bytes.put_byte(b'{');
        } else {
            // In place of the comma before the first key.
            self.bytes.overwrite(start, b'{');
        }
        self.bytes.put_byte(b'}');
        self.ends.push(self.bytes.len());
    }

    #[inline]
    fn push<'c>(
        &mut self,
        row: &Row<'a>,
        cells: impl Iterator<Item = &'c Cell<'c>>,
        columns: &[ColumnConstants],
    ) {
        let start = self.open();
        for cell in cells {
            columns[cell.column].lead.write(&mut self.bytes);
            match (cell.state, row.long_text(cell)) {
                (State::Null, _) => put_null(&mut self.bytes),
                (_, Some(text)) => {
                    let filling = Filling::Escaped(text);
                    self.gaps.add(self.bytes.len(), filling.len(), filling);
                    self.bytes.put_byte(b'"');
                }
                (_, None) => {
                    self.bytes.truncate(self.bytes.len() - 1);
                    write_json_utf8(row.text(cell), &mut self.bytes);
                }
            }
        }
        self.close(start);
    }

    /// Where the objects with these numbers are, with neighbours in one range.
    #[inline]
    fn runs(&self, rows: &[usize]) -> impl Iterator<Item = Range<usize>> {
        rows.chunk_by(|row, next| row + 1 == *next).map(|run| {
            let start = run[0].checked_sub(1).map_or(0, |last| self.ends[last]);
            start..self.ends[run[run.len() - 1]]
        })
    }

    /// The bytes that these objects take.
    pub(super) fn len_of(&self, rows: &[usize]) -> usize {
        if self.ends.is_empty() { 0 } else { self.runs(rows).map(|run| self.gaps.filled_len(&run)).sum() }
    }

    /// Appends an array of the objects with these numbers, or `null` if there are none.
    #[inline]
    pub(super) fn write(&self, rows: &[usize], out: &mut Vec<u8>) {
        if self.ends.is_empty() || rows.is_empty() {
            return out.extend_from_slice(b"null");
        }
        let opening = out.len();
        self.runs(rows).for_each(|run| self.gaps.copy(self.bytes.bytes(), run, out));
        out[opening] = b'[';
        out.push(b']');
    }
}

/// The rows of one change. `'a` is its life.
#[derive(Default)]
pub(super) struct FlatRows<'a> {
    pub(super) data: Objects<'a>,
    pub(super) old: Objects<'a>,
    /// A message may be long enough to be worth measuring before it is written.
    pub(super) is_large: bool,
    /// What each column of the last row holds, if the row has it.
    pub(super) last: Vec<Option<State>>,
    /// As in Canal, a column that one row changes is in `old` for all later rows too. They are in order.
    changed: Vec<usize>,
    row: Row<'a>,
    spans: Spans,
    scratch: Vec<u8>,
}

impl<'a> FlatRows<'a> {
    pub(super) fn clear(&mut self) {
        for objects in [&mut self.data, &mut self.old] {
            objects.bytes.recycle();
            objects.gaps.clear();
            objects.ends.clear();
        }
        self.is_large = false;
        self.last.clear();
        self.changed.clear();
    }

    pub(super) fn count(&self) -> usize {
        self.data.ends.len()
    }

    #[inline]
    pub(super) fn load(
        &mut self,
        rows: &'a Rows,
        layout: &'a Layout,
        columns: &[ColumnConstants],
        mut visit: Option<impl FnMut(&Row<'a>)>,
    ) -> Result<(), Malformed> {
        let is_update = rows.operation == Operation::Update;
        self.is_large = rows.size() >= LongText::MIN_LEN;
        if let Some(logged) = rows.as_logged(layout).filter(|_| visit.is_none()) {
            return self.load_logged(logged, is_update, columns);
        }
        let Self { data, old, last, changed, .. } = self;
        rows.decode(layout, &mut self.row, |row| {
            data.push(row, row.current().iter(), columns);
            if is_update {
                for cell in row.after.iter().filter(|cell| cell.updated) {
                    if let Err(place) = changed.binary_search(&cell.column) {
                        changed.insert(place, cell.column);
                    }
                }
                old.push(
                    row,
                    row.before.iter().filter(|it| changed.binary_search(&it.column).is_ok()),
                    columns,
                );
            }
            visit.iter_mut().for_each(|visit| visit(row));
        })?;
        last.resize(columns.len(), None);
        if !data.ends.is_empty() {
            self.row.current().iter().for_each(|cell| last[cell.column] = Some(cell.state));
        }
        self.row.release_if_large();
        Ok(())
    }

    /// Gives the same objects as decoding does, and writes each value only where it stays.
    fn load_logged(
        &mut self,
        rows: LoggedRows<'a>,
        is_update: bool,
        columns: &[ColumnConstants],
    ) -> Result<(), Malformed> {
        let Self { data, old, last, changed, spans, scratch, .. } = self;
        let mut logged = Logged { rows, columns, scratch };
        while !logged.rows.is_empty() {
            if is_update { logged.rows.read_update(spans) } else { logged.rows.read(spans) }?;
            if logged.rows.is_empty() {
                last.extend(columns.iter().map(|column| column.shortcut.as_ref().map(|_| State::Value)));
            }
            let (start, current) = (data.open(), if is_update { &spans.second } else { &spans.first });
            logged.write(0..columns.len(), current, last, &mut data.bytes)?;
            data.close(start);
            if !is_update {
                continue;
            }
            // As a rule, all rows of an event change the same columns.
            if !changed.iter().eq(&spans.differing) {
                for &column in &spans.differing {
                    if let Err(place) = changed.binary_search(&column)
                        && logged.rows.is_updated(column, spans, logged.scratch)?
                    {
                        changed.insert(place, column);
                    }
                }
            }
            let start = old.open();
            for run in changed.chunk_by(|column, next| column + 1 == *next) {
                logged.write(run[0]..run[0] + run.len(), &spans.first, &mut [], &mut old.bytes)?;
            }
            old.close(start);
        }
        recycle(scratch);
        Ok(())
    }
}
