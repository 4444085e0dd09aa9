//! Rows events, and their rows as text.

mod images;
mod logged;
mod raw;
mod shape;

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;

pub use self::logged::{LoggedCell, LoggedRows, Span, Spans};
pub use self::raw::Raw;
pub use self::shape::Mask;
use crate::compression::inflate;
use crate::cursor::bit;
use crate::event::code;
use crate::layout::ColumnReader;
use crate::value::Render;
use crate::{Cursor, Event, HEADER_LEN, Layout, LongText, Malformed, Result, TableMap, json, recycled};

const NO_COLUMNS: Malformed = Malformed("a row has no columns");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

impl Operation {
    /// What an event of kind `Rows` does.
    #[inline]
    pub fn of(event: &Event<'_>) -> Self {
        match event.header.code {
            23 | 30 | 166 | 169 => Self::Insert,
            25 | 32 | 168 | 171 => Self::Delete,
            _ => Self::Update,
        }
    }
}

/// The undecoded rows of one event.
#[derive(Clone, Debug)]
pub struct Rows {
    pub table_id: u64,
    pub operation: Operation,
    /// What the bytes are laid out as. A logged update can be sent as a delete or an insert.
    logged: Operation,
    first_number: u32,
    /// Which columns each image holds, as one bitmap or two, and then the rows.
    bytes: Bytes,
    first_row: usize,
    /// Narrow, so that a change can be moved without a call.
    column_count: u32,
    partial_json: bool,
    is_verbatim: bool,
    flags: u16,
}

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Null,
    Value,
    /// An unsigned integer that does not fit the signed type of its size.
    LargeUnsigned,
    /// The SQL expression of a partial JSON update whose old document was not logged.
    JsonExpression,
}

/// One column of one image.
#[derive(Clone, Debug)]
pub struct Cell<'a> {
    /// The column's place in the table.
    pub column: usize,
    pub state: State,
    /// In an after image: the before image lacks this column, or has another value.
    pub updated: bool,
    /// Where its text is in the row: among the long ones, or else in the buffer.
    long: Option<u16>,
    text: Range<usize>,
    /// Empty for a masked cell.
    pub(crate) raw: &'a [u8],
}

/// A decoded row. Reuse it from row to row, and decoding allocates nothing.
#[derive(Debug, Default)]
pub struct Row<'a> {
    pub before: Vec<Cell<'a>>,
    pub after: Vec<Cell<'a>>,
    texts: Texts<'a>,
    is_deleted: bool,
}

/// The text of a row's cells.
#[derive(Debug, Default)]
struct Texts<'a> {
    buffer: Vec<u8>,
    /// Each with its converted form, which is made only for a reader that wants it in one piece.
    long: Vec<(LongText<'a>, OnceLock<Vec<u8>>)>,
}

impl<'a> Texts<'a> {
    #[inline(always)]
    fn of(&self, cell: &Cell<'_>) -> &[u8] {
        match cell.long {
            None => &self.buffer[cell.text.clone()],
            Some(index) => self.whole(index),
        }
    }

    #[cold]
    fn whole(&self, index: u16) -> &[u8] {
        let (text, converted) = &self.long[usize::from(index)];
        text.verbatim().unwrap_or_else(|| converted.get_or_init(|| text.to_vec()))
    }

    #[inline(always)]
    fn long_of(&self, cell: &Cell<'_>) -> Option<LongText<'a>> {
        cell.long.map(|index| self.long[usize::from(index)].0)
    }

    #[inline(always)]
    fn are_equal(&self, a: &Cell<'_>, b: &Cell<'_>) -> bool {
        match (self.long_of(a), self.long_of(b)) {
            (Some(a), Some(b)) => a.equals(&b),
            // Text has at least a byte for every four that are stored, which spares converting a long one.
            (Some(long), None) if b.text.len() < long.stored().len() / 4 => false,
            (None, Some(long)) if a.text.len() < long.stored().len() / 4 => false,
            _ => self.of(a) == self.of(b),
        }
    }

    #[inline(always)]
    fn add<const MAY_BE_LONG: bool>(
        &mut self,
        column: usize,
        reader: &ColumnReader,
        render: &Render,
        raw: Option<&'a [u8]>,
    ) -> Result<Cell<'a>> {
        let (start, mut long) = (self.buffer.len(), None);
        let state = match raw {
            Some(raw) => {
                if MAY_BE_LONG && raw.len() >= LongText::MIN_LEN && reader.mask.is_none() {
                    long = self.add_long(render, raw);
                }
                if long.is_some() { State::Value } else { render.write(raw, &mut self.buffer)? }
            }
            None => State::Null,
        };
        Ok(Cell {
            column,
            state,
            updated: false,
            long,
            text: start..self.buffer.len(),
            raw: raw.unwrap_or_default(),
        })
    }

    #[cold]
    fn add_long(&mut self, render: &Render, raw: &'a [u8]) -> Option<u16> {
        let Render::Text(charset) = render else { return None };
        let index = self.long.len().try_into().ok()?;
        self.long.push((LongText::new(raw, *charset)?, OnceLock::new()));
        Some(index)
    }
}

impl<'a> Row<'a> {
    /// The after image, or the before image of a deleted row.
    #[inline]
    pub fn current(&self) -> &[Cell<'a>] {
        if self.is_deleted { &self.before } else { &self.after }
    }

    /// A cell's value as UTF-8; empty for NULL.
    #[inline]
    pub fn text(&self, cell: &Cell<'_>) -> &[u8] {
        self.texts.of(cell)
    }

    #[inline]
    pub fn has_long_text(&self) -> bool {
        !self.texts.long.is_empty()
    }

    /// The cell's text if it was left in the event's block. [`Row::text`] gives it too, but may need a copy.
    #[inline]
    pub fn long_text(&self, cell: &Cell<'_>) -> Option<LongText<'a>> {
        self.texts.long_of(cell)
    }

    #[inline(always)]
    fn clear(&mut self, is_deleted: bool) {
        self.is_deleted = is_deleted;
        self.before.clear();
        self.after.clear();
        self.texts.buffer.clear();
        if self.has_long_text() {
            self.texts.long.clear();
        }
    }

    /// Empties the row and frees its memory, if a large value has made it grow.
    #[inline]
    pub fn release_if_large(&mut self) {
        if self.texts.buffer.capacity() >= LongText::MIN_LEN || self.has_long_text() {
            *self = Self::default();
        }
    }

    /// An empty row with this one's memory, for rows of another lifetime.
    #[inline]
    pub fn recycled<'b>(mut self) -> Row<'b> {
        self.release_if_large();
        let texts = Texts { buffer: self.texts.buffer, long: Vec::new() };
        Row { before: recycled(self.before), after: recycled(self.after), texts, is_deleted: false }
    }
}

impl Rows {
    const ENDS_STATEMENT: u16 = 1;
    const NO_FOREIGN_KEY_CHECKS: u16 = 1 << 1;
    /// From MySQL 9.6 on.
    const CASCADES_ARE_LOGGED: u16 = 1 << 4;

    /// Reads an event of kind `Rows` whose body lies within `block`, which it then shares.
    #[inline(always)]
    pub fn parse(event: &Event<'_>, block: &Bytes) -> Result<Self> {
        let (code, operation) = (event.header.code, Operation::of(event));
        let mut data = Cursor(event.body);
        let flags = (data.u64()? >> 48) as u16;
        if !matches!(code, 23..=25 | 166..=168) {
            let extra_len =
                data.u16()?.checked_sub(2).ok_or(Malformed("a rows event's header is impossible"))?;
            data.take(extra_len.into())?;
        }
        let column_count = data.packed()? as u32;
        let body = data.0;
        let bitmaps = data
            .take(column_count.div_ceil(8) as usize * if operation == Operation::Update { 2 } else { 1 })?;
        let is_compressed = code >= 166;
        Ok(Self {
            table_id: TableMap::id(event.body)?,
            operation,
            logged: operation,
            first_number: 0,
            bytes: if is_compressed {
                [bitmaps, &inflate(data.0)?].concat().into()
            } else {
                block.slice_ref(body)
            },
            first_row: bitmaps.len(),
            column_count,
            partial_json: code == code::PARTIAL_UPDATE_ROWS,
            is_verbatim: !is_compressed && event.header.length as usize > HEADER_LEN + event.body.len(),
            flags,
        })
    }

    /// Whether these rows set off the actions of foreign keys, and the binlog leaves out what those did.
    pub fn hides_cascades(&self) -> bool {
        self.checks_foreign_keys()
            && !self.logs_cascades()
            && self.operation == self.logged
            && self.operation != Operation::Insert
    }

    /// Whether the session had `foreign_key_checks` on.
    pub fn checks_foreign_keys(&self) -> bool {
        self.flags & Self::NO_FOREIGN_KEY_CHECKS == 0
    }

    /// Whether the rows that a foreign key changed because of these are logged too.
    pub fn logs_cascades(&self) -> bool {
        self.flags & Self::CASCADES_ARE_LOGGED != 0
    }

    #[inline(always)]
    fn columns(&self) -> usize {
        self.column_count as usize
    }

    /// The memory that the rows take.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Stops sharing the block that the event was read in, so that keeping the rows keeps only them.
    pub fn detach(&mut self) {
        self.bytes = Bytes::copy_from_slice(&self.bytes);
    }

    /// Decodes each row in turn into `row` and shows it to `visit`. Returns how many there were.
    #[inline]
    pub fn decode<'a>(
        &'a self,
        layout: &Layout,
        row: &mut Row<'a>,
        mut visit: impl FnMut(&Row<'a>),
    ) -> Result<u64> {
        let mut walk = self.walk(layout)?;
        if walk.is_row_of_defaults() {
            *row = Row::default();
            visit(row);
            return Ok(1);
        }
        let (mut count, is_shaped) = (0, self.is_shaped(layout));
        while !walk.data.is_empty() {
            walk.decode_row(row)?;
            if is_shaped {
                self.shape(layout, row);
            }
            visit(row);
            count += 1;
        }
        Ok(count)
    }

    /// Drops up to `skip` leading rows. Returns how many rows there were in all.
    pub fn skip(&mut self, layout: &Layout, skip: u64) -> Result<u64> {
        let mut walk = self.walk(layout)?;
        let (mut count, mut kept) = (walk.is_row_of_defaults().into(), walk.data.0.len());
        while !walk.data.is_empty() {
            walk.raw_row(|_| {})?;
            count += 1;
            if count <= skip {
                kept = walk.data.0.len();
            }
        }
        self.first_row = self.bytes.len() - kept;
        self.first_number = self.first_number.saturating_add(skip.min(count) as u32);
        Ok(count)
    }

    #[inline]
    fn walk<'a, 'l>(&'a self, layout: &'l Layout) -> Result<Walk<'a, 'l>> {
        if self.columns() != layout.columns.len() {
            return Err(Malformed("a rows event and its table map differ in their column count"));
        }
        let bitmap_len = self.columns().div_ceil(8);
        let image =
            |index: usize| Image::new(&self.bytes[index * bitmap_len..][..bitmap_len], self.columns());
        let (before, after) = match self.logged {
            Operation::Insert => (None, Some(image(0))),
            Operation::Delete => (Some(image(0)), None),
            Operation::Update => (Some(image(0)), Some(image(1))),
        };
        Ok(Walk {
            layout,
            before,
            after,
            partial_json: self.partial_json,
            data: Cursor(&self.bytes[self.first_row..]),
        })
    }
}

/// Which columns an image holds.
#[derive(Clone, Copy)]
struct Image<'a> {
    present: &'a [u8],
    count: usize,
}

impl<'a> Image<'a> {
    #[inline]
    fn new(present: &'a [u8], columns: usize) -> Self {
        // The bits past the last column hold anything.
        let whole: u32 = present[..columns / 8].iter().map(|byte| byte.count_ones()).sum();
        let rest =
            present.get(columns / 8).map_or(0, |byte| (byte & ((1 << (columns % 8)) - 1)).count_ones());
        Self { present, count: (whole + rest) as usize }
    }
}

struct Walk<'a, 'l> {
    layout: &'l Layout,
    before: Option<Image<'a>>,
    after: Option<Image<'a>>,
    partial_json: bool,
    data: Cursor<'a>,
}

impl<'a, 'l> Walk<'a, 'l> {
    /// With minimal images, MySQL logs `INSERT INTO t VALUES ()` as one row of no bytes.
    #[inline]
    fn is_row_of_defaults(&self) -> bool {
        self.data.is_empty() && self.before.is_none() && self.after.is_some_and(|image| image.count == 0)
    }

    /// Decodes the next row into `row`. Nearly all events are too small for long text, and inserts have no
    /// image to compare with, so those get loops that leave out the checks.
    #[inline]
    fn decode_row(&mut self, row: &mut Row<'a>) -> Result<()> {
        match (self.before, self.after) {
            _ if self.data.0.len() >= LongText::MIN_LEN => self.row::<true>(row),
            (None, Some(image)) => self.inserted_row(image, row),
            _ => self.row::<false>(row),
        }
    }

    #[inline(never)]
    fn inserted_row(&mut self, image: Image<'a>, row: &mut Row<'a>) -> Result<()> {
        row.clear(false);
        let start = self.data.0.len();
        self.image(image, |column, reader, render, raw| {
            row.after.push(Cell { updated: true, ..row.texts.add::<false>(column, reader, render, raw)? });
            Ok(())
        })?;
        if self.data.0.len() == start { Err(NO_COLUMNS) } else { Ok(()) }
    }

    #[inline(never)]
    fn row<const MAY_BE_LONG: bool>(&mut self, row: &mut Row<'a>) -> Result<()> {
        row.clear(self.after.is_none());
        let Row { before, after, texts, .. } = row;
        let start = self.data.0.len();
        if let Some(image) = self.before {
            self.image(image, |column, reader, render, raw| {
                before.push(texts.add::<MAY_BE_LONG>(column, reader, render, raw)?);
                Ok(())
            })?;
        }
        if let Some(image) = self.after {
            let diffs = if self.partial_json && self.data.packed()? & 1 == 1 {
                self.data.take(self.layout.json_columns.div_ceil(8))?
            } else {
                &[]
            };
            let mut old_cells = before.iter().peekable();
            self.image(image, |column, reader, render, raw| {
                while old_cells.next_if(|old| old.column < column).is_some() {}
                let old = old_cells.next_if(|old| old.column == column);
                let old_raw = old.filter(|old| old.state != State::Null).map(|old| old.raw);
                let mut new = match (raw, &reader.json, old) {
                    (Some(raw), Some(json), _) if bit(diffs, json.0) => {
                        patched(column, &json.1, old_raw, raw, &mut texts.buffer)?
                    }
                    // Most columns of an update keep their bytes, and so their text.
                    (_, _, Some(old)) if old_raw == raw => {
                        after.push(old.clone());
                        return Ok(());
                    }
                    _ => texts.add::<MAY_BE_LONG>(column, reader, render, raw)?,
                };
                new.updated = old.is_none_or(|old| {
                    old.state != new.state
                        || !render.may_look_alike(old.raw, new.raw)
                        || !texts.are_equal(old, &new)
                });
                after.push(new);
                Ok(())
            })?;
        }
        if self.data.0.len() == start { Err(NO_COLUMNS) } else { Ok(()) }
    }

    #[inline(always)]
    fn image(
        &mut self,
        image: Image<'a>,
        mut visit: impl FnMut(usize, &ColumnReader, &'l Render, Option<&'a [u8]>) -> Result<()>,
    ) -> Result<()> {
        let nulls = self.data.take(image.count.div_ceil(8))?;
        let is_full = image.count == self.layout.columns.len();
        let present =
            self.layout.columns.iter().enumerate().filter(|(index, _)| is_full || bit(image.present, *index));
        for (place, (column, reader)) in present.enumerate() {
            let raw = if bit(nulls, place) { None } else { Some(reader.take(&mut self.data)?) };
            if let Some(render) = &reader.render {
                visit(column, reader, render, raw)?;
            }
        }
        Ok(())
    }
}

#[cold]
fn patched<'a>(
    column: usize,
    name: &str,
    old: Option<&[u8]>,
    diff: &'a [u8],
    text: &mut Vec<u8>,
) -> Result<Cell<'a>> {
    let start = text.len();
    let state = match old {
        Some(old) => json::write_patched(old, diff, text).map(|()| State::Value),
        None => json::write_expression(name, diff, text).map(|()| State::JsonExpression),
    }?;
    Ok(Cell { column, state, updated: false, long: None, text: start..text.len(), raw: diff })
}
