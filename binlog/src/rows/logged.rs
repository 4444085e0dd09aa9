//! Rows read where they lie, for an encoder that needs no [`Row`](super::Row) in between.

use super::{Rows, State};
use crate::value::Render;
use crate::{Cursor, Layout, LongText, Mask, Out, Result, json};

/// One column of one image, not yet decoded.
#[derive(Clone, Copy)]
pub struct LoggedCell<'a> {
    /// The column's place in the table.
    pub column: usize,
    render: &'a Render,
    mask: Option<&'a dyn Mask>,
    raw: Option<&'a [u8]>,
}

/// A number or a time. Its text is never empty, needs no escape, and fits well within [`ROOM`](crate::ROOM) bytes.
#[derive(Clone, Copy)]
pub struct ShortValue<'a> {
    render: &'a Render,
    raw: &'a [u8],
}

impl ShortValue<'_> {
    #[inline(always)]
    pub fn state(self) -> State {
        self.render.state(self.raw)
    }

    #[inline(always)]
    pub fn write(self, out: &mut impl Out) -> Result<()> {
        self.render.write_short(self.raw, out)
    }
}

impl<'a> LoggedCell<'a> {
    #[inline(always)]
    pub fn as_short(&self) -> Option<ShortValue<'a>> {
        (self.render.is_short() && self.mask.is_none())
            .then_some(ShortValue { render: self.render, raw: self.raw? })
    }

    /// The text, if it is ASCII that a JSON string can hold as it is.
    #[inline(always)]
    pub fn as_plain_text(&self) -> Option<&'a [u8]> {
        match (self.raw, self.render, self.mask) {
            (Some(raw), Render::Text(charset), None)
                if charset.keeps_ascii() && json::is_plain_ascii(raw) =>
            {
                Some(raw)
            }
            _ => None,
        }
    }

    /// Any value as UTF-8; empty for NULL. It is made in `scratch`, unless it was logged just so.
    #[inline(always)]
    pub fn text<'s>(&self, scratch: &'s mut Vec<u8>) -> Result<(State, &'s [u8])>
    where
        'a: 's,
    {
        match (self.raw, self.render, self.mask) {
            (None, ..) => Ok((State::Null, &[])),
            (Some(raw), Render::Text(charset), None) if charset.is_verbatim(raw) => Ok((State::Value, raw)),
            (Some(raw), Render::Text(charset), None) => {
                scratch.clear();
                charset.convert(raw, scratch);
                Ok((State::Value, scratch))
            }
            (Some(raw), render, mask) => convert(raw, render, mask, scratch),
        }
    }

    /// Whether the consumer is told that this has changed from `old`, which has other bytes. Masks play no part.
    #[inline(always)]
    pub fn is_update_of(&self, old: &Self, scratch: &mut Vec<u8>) -> Result<bool> {
        let Some((old, new)) = old.raw.zip(self.raw) else { return Ok(true) };
        if !self.render.may_look_alike(old, new) {
            return Ok(true);
        }
        scratch.clear();
        self.render.write(old, scratch)?;
        let middle = scratch.len();
        self.render.write(new, scratch)?;
        Ok(scratch[..middle] != scratch[middle..])
    }
}

fn convert<'s>(
    raw: &[u8],
    render: &Render,
    mask: Option<&dyn Mask>,
    scratch: &'s mut Vec<u8>,
) -> Result<(State, &'s [u8])> {
    scratch.clear();
    let state = render.write(raw, scratch)?;
    let Some(mask) = mask else { return Ok((state, scratch)) };
    let end = scratch.len();
    let state = mask.append(scratch, 0..end);
    Ok((state, &scratch[end..]))
}

/// What is noted of a column, to compare an update's second image with.
#[derive(Clone, Copy, Default)]
pub struct Noted<'a> {
    raw: Option<&'a [u8]>,
    /// The bytes that it takes in the image, with its length.
    stored_len: usize,
}

/// The rows of an event that are still to be read.
pub struct LoggedRows<'a, 'n> {
    layout: &'a Layout,
    data: Cursor<'a>,
    /// The values of the image that was read last, and one note for each of its columns.
    values: &'a [u8],
    notes: &'n mut [Noted<'a>],
}

impl Rows {
    /// `None` for rows that need [`Rows::decode`]: partial images, updates that are sent as something else, and
    /// events that may hold a value too long to copy. `notes` is room to work in.
    #[inline(always)]
    pub fn as_logged<'a, 'n>(
        &'a self,
        layout: &'a Layout,
        notes: &'n mut Vec<Noted<'a>>,
    ) -> Option<LoggedRows<'a, 'n>> {
        let columns = layout.columns.len();
        let is_usual =
            columns > 0 && self.fits(layout) && self.operation == self.logged && !self.partial_json;
        if !is_usual || !self.has_full_images() || self.bytes.len() >= LongText::MIN_LEN {
            return None;
        }
        notes.resize(columns, Noted::default());
        Some(LoggedRows { layout, data: Cursor(self.body()), values: &[], notes })
    }

    #[inline(always)]
    fn has_full_images(&self) -> bool {
        let (len, last_bits) = (self.columns().div_ceil(8), (self.columns() + 7) % 8 + 1);
        let (before, after) = (&self.bytes[..len], &self.bitmaps()[self.bitmaps().len() - len..]);
        // The bits past the last column hold anything.
        (before[len - 1] & after[len - 1]).trailing_ones() as usize >= last_bits
            && (0..len - 1).all(|at| before[at] & after[at] == 0xff)
    }
}

impl<'a> LoggedRows<'a, '_> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// Shows `visit` the cells of the next row's first image, which is its only one unless it `IS_UPDATE`.
    #[inline(always)]
    pub fn read<const IS_UPDATE: bool>(
        &mut self,
        mut visit: impl FnMut(LoggedCell<'a>) -> Result<()>,
    ) -> Result<()> {
        // A copy, which the compiler can keep in registers.
        let mut data = self.data;
        let mut nulls = Nulls::take(&mut data, self.notes.len())?;
        let values = data.0;
        for (column, (reader, note)) in self.layout.columns.iter().zip(&mut *self.notes).enumerate() {
            let left = data.0.len();
            let raw = if nulls.next() { None } else { Some(reader.take(&mut data)?) };
            if IS_UPDATE {
                *note = Noted { raw, stored_len: left - data.0.len() };
            }
            if let Some(render) = &reader.render {
                visit(LoggedCell { column, render, mask: reader.mask.as_deref(), raw })?;
            }
        }
        self.values = &values[..values.len() - data.0.len()];
        self.data = data;
        Ok(())
    }

    /// Shows `visit` the cells of an update's second image, each with the cell that it replaces if that has
    /// other bytes.
    #[inline(always)]
    pub fn read_after(
        &mut self,
        mut visit: impl FnMut(LoggedCell<'a>, Option<LoggedCell<'a>>) -> Result<()>,
    ) -> Result<()> {
        let (mut before, mut data) = (self.values, self.data);
        let mut nulls = Nulls::take(&mut data, self.notes.len())?;
        // Most columns keep their bytes, so the images are compared from one change to the next.
        let (mut passed, mut equal) = (0, common_prefix(before, data.0));
        for (column, (reader, old)) in self.layout.columns.iter().zip(&*self.notes).enumerate() {
            let is_null = nulls.next();
            let is_same = is_null == old.raw.is_none() && passed + old.stored_len <= equal;
            let raw = if is_same {
                passed += old.stored_len;
                old.raw
            } else {
                data.take(passed)?;
                let raw = if is_null { None } else { Some(reader.take(&mut data)?) };
                before = &before[passed + old.stored_len..];
                passed = 0;
                equal = common_prefix(before, data.0);
                raw
            };
            if let Some(render) = &reader.render {
                let cell = LoggedCell { column, render, mask: reader.mask.as_deref(), raw };
                visit(cell, (!is_same).then_some(LoggedCell { raw: old.raw, ..cell }))?;
            }
        }
        data.take(passed)?;
        self.data = data;
        Ok(())
    }
}

/// An image's bits that say which columns are NULL, one after the other.
struct Nulls<'a> {
    /// The bits of the present byte that are left, below a bit that marks their end.
    bits: u32,
    later: std::slice::Iter<'a, u8>,
}

impl<'a> Nulls<'a> {
    #[inline(always)]
    fn take(data: &mut Cursor<'a>, columns: usize) -> Result<Self> {
        Ok(Self { bits: 1, later: data.take(columns.div_ceil(8))?.iter() })
    }

    #[inline(always)]
    fn next(&mut self) -> bool {
        if self.bits == 1 {
            self.bits = 1 << 8 | self.later.next().map_or(0, |byte| u32::from(*byte));
        }
        let is_null = self.bits & 1 == 1;
        self.bits >>= 1;
        is_null
    }
}

#[inline(always)]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut len = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        if difference != 0 {
            return len + difference.trailing_zeros() as usize / 8;
        }
        len += 8;
    }
    len + a[len..].iter().zip(&b[len..]).take_while(|(a, b)| a == b).count()
}
