//! Rows read where they lie, for a reader that needs no [`Row`](super::Row) in between.

use canal_schema::Column;

use super::{Rows, State};
use crate::cursor::{SHORT, bit, little_endian};
use crate::layout::{ColumnReader, Extent};
use crate::value::Render;
use crate::{Cursor, Layout, LongText, Result, Value};

/// Where a value lies in the body of its event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    /// Past any body for NULL, which ends where the value before it does.
    start: u32,
    end: u32,
}

impl Span {
    const NULL: u32 = u32::MAX;

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.start == Self::NULL
    }

    /// `None` for NULL.
    #[inline(always)]
    pub fn of(self, body: &[u8]) -> Option<&[u8]> {
        body.get(self.start as usize..self.end as usize)
    }

    /// The eight bytes from `offset` bytes into a value on, of which those past its end mean nothing.
    #[inline(always)]
    pub(crate) fn word(self, offset: u8, body: &[u8]) -> [u8; 8] {
        let start = self.start as usize + usize::from(offset);
        match body.get(start..start + 8) {
            Some(word) => word.try_into().expect("it has eight bytes"),
            None => {
                std::hint::cold_path();
                little_endian(body.get(start..).unwrap_or_default()).to_le_bytes()
            }
        }
    }

    /// That of a column whose stored bytes begin `at`. One of fixed size may end past the body.
    #[inline(always)]
    fn at(at: u32, extent: Extent, is_null: bool, body: &[u8]) -> Result<Self> {
        let prefixed = |width: u8| {
            let value = Cursor(body.get(at as usize..).ok_or(SHORT)?).prefixed(width.into())?;
            let start = at + u32::from(width);
            Ok(Self { start, end: start + value.len() as u32 })
        };
        match extent {
            _ if is_null => Ok(Self { start: Self::NULL, end: at }),
            Extent::Fixed(len) => Ok(Self { start: at, end: at + u32::from(len) }),
            Extent::Prefixed(1) => prefixed(1),
            Extent::Prefixed(2) => prefixed(2),
            Extent::Prefixed(width) => prefixed(width),
        }
    }
}

#[cfg(test)]
impl Span {
    pub(crate) fn first(len: usize) -> Self {
        Self { start: 0, end: len as u32 }
    }
}

/// One row as a span for each column. It is used again from row to row.
#[derive(Debug, Default)]
pub struct Spans {
    /// The row's only image, or the one before an update.
    pub first: Vec<Span>,
    /// The image after an update, and the columns in which that has other bytes.
    pub second: Vec<Span>,
    pub differing: Vec<usize>,
}

/// One column of one image, not yet decoded.
#[derive(Clone, Copy)]
pub struct LoggedCell<'a> {
    reader: &'a ColumnReader,
    render: &'a Render,
    raw: Option<&'a [u8]>,
}

impl<'a> LoggedCell<'a> {
    /// The value as UTF-8; empty for NULL. It is made in `scratch`, unless it was logged just so.
    #[inline(always)]
    pub fn text<'s>(&self, scratch: &'s mut Vec<u8>) -> Result<(State, &'s [u8])>
    where
        'a: 's,
    {
        let Some(raw) = self.raw else { return Ok((State::Null, &[])) };
        scratch.clear();
        let state = match (self.render, &self.reader.mask) {
            (Render::Text(charset), None) if charset.is_verbatim(raw) => return Ok((State::Value, raw)),
            (Render::Text(charset), None) => {
                charset.convert(raw, scratch);
                State::Value
            }
            (render, None) => render.write(raw, scratch)?,
            (render, Some(mask)) => {
                if mask.needs_value() {
                    render.write(raw, scratch)?;
                }
                let end = scratch.len();
                return Ok((mask.append(scratch, 0..end), &scratch[end..]));
            }
        };
        Ok((state, scratch))
    }

    /// As [`Layout::value`]. Only a value that is text is written out, in `scratch`.
    #[inline(always)]
    pub fn value<'s>(&self, column: &'s Column, scratch: &'s mut Vec<u8>) -> Result<Value<'s>>
    where
        'a: 's,
    {
        let Some(raw) = self.raw else { return Ok(Value::Null) };
        let needs_text = self.reader.mask.is_some() || self.render.needs_text_for_value();
        let (state, text) = if needs_text { self.text(scratch)? } else { (State::Value, &[][..]) };
        self.reader.value(column, state, raw, || text)
    }

    /// As [`Layout::logged_bytes`], and `None` for NULL too.
    #[inline(always)]
    pub fn logged_bytes(&self) -> Option<&'a [u8]> {
        self.raw.filter(|_| self.reader.shows_logged_bytes())
    }
}

/// The rows of an event that are still to be read.
pub struct LoggedRows<'a> {
    layout: &'a Layout,
    body: &'a [u8],
    at: u32,
}

impl Rows {
    /// `None` for rows that need [`Rows::decode`]: partial images, updates that are sent as something else, and
    /// events that may hold a value too long to copy.
    #[inline(always)]
    pub fn as_logged<'a>(&'a self, layout: &'a Layout) -> Option<LoggedRows<'a>> {
        let is_usual = !layout.columns.is_empty() && self.fits(layout) && self.operation == self.logged;
        (is_usual && !self.partial_json && self.bytes.len() < LongText::MIN_LEN && self.has_full_images())
            .then(|| LoggedRows { layout, body: self.body(), at: 0 })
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

impl<'a> LoggedRows<'a> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.at as usize == self.body.len()
    }

    /// What the spans point into.
    #[inline(always)]
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// `None` for a column that is stepped over.
    #[inline(always)]
    pub fn cell(&self, column: usize, span: Span) -> Option<LoggedCell<'a>> {
        let reader = &self.layout.columns[column];
        Some(LoggedCell { reader, render: reader.render.as_ref()?, raw: span.of(self.body) })
    }

    /// Whether the consumer is told that a column among [`Spans::differing`] has changed. Masks play no part.
    #[inline(always)]
    pub fn is_updated(&self, column: usize, spans: &Spans, scratch: &mut Vec<u8>) -> Result<bool> {
        let Some(render) = &self.layout.columns[column].render else { return Ok(false) };
        match (spans.first[column].of(self.body), spans.second[column].of(self.body)) {
            (Some(old), Some(new)) if render.may_look_alike(old, new) => {
                look_different(render, [old, new], scratch)
            }
            _ => Ok(true),
        }
    }

    /// The bits that say which columns of the next image are NULL.
    #[inline(always)]
    fn take_nulls(&mut self) -> Result<&'a [u8]> {
        let len = self.layout.extents.len().div_ceil(8);
        let nulls = self.body[self.at as usize..].get(..len).ok_or(SHORT)?;
        self.at += len as u32;
        Ok(nulls)
    }

    #[inline(always)]
    fn move_to(&mut self, at: u32) -> Result<()> {
        self.at = Some(at).filter(|at| *at as usize <= self.body.len()).ok_or(SHORT)?;
        Ok(())
    }

    /// Reads the next row of an insert or a delete into [`Spans::first`].
    #[inline]
    pub fn read(&mut self, spans: &mut Spans) -> Result<()> {
        let nulls = self.take_nulls()?;
        self.read_values(nulls, &mut spans.first)
    }

    #[inline(always)]
    fn read_values(&mut self, nulls: &[u8], spans: &mut Vec<Span>) -> Result<()> {
        let (extents, body, mut at) = (&*self.layout.extents, self.body, self.at);
        if spans.len() != extents.len() {
            spans.resize(extents.len(), Span::default());
        }
        for ((spans, extents), nulls) in spans.chunks_mut(64).zip(extents.chunks(64)).zip(nulls.chunks(8)) {
            let mut nulls = little_endian(nulls);
            for (span, extent) in spans.iter_mut().zip(extents) {
                *span = Span::at(at, *extent, nulls & 1 == 1, body)?;
                at = span.end;
                nulls >>= 1;
            }
        }
        self.move_to(at)
    }

    /// Reads the next row of an update. Most columns keep their bytes, and those keep their spans too, so the
    /// images are only compared from one difference to the next.
    #[inline]
    pub fn read_update(&mut self, Spans { first, second, differing }: &mut Spans) -> Result<()> {
        let old_nulls = self.take_nulls()?;
        // How far the first image has been passed, and where it ends.
        let mut passed = self.at;
        self.read_values(old_nulls, first)?;
        let old_end = self.at;
        let nulls = self.take_nulls()?;
        second.clone_from(first);
        differing.clear();
        let has_same_nulls = old_nulls.iter().zip(nulls).all(|(old, new)| old == new);
        let mut column = 0;
        loop {
            // A little past the image is compared too, which spares a last piece of less than a word.
            let old = &self.body[passed as usize..self.body.len().min(old_end as usize + 8)];
            let equal_end = passed + common_prefix(old, &self.body[self.at as usize..]) as u32;
            let from = passed;
            while let Some(span) = first.get(column).filter(|span| span.end <= equal_end)
                && (has_same_nulls || span.is_null() == bit(nulls, column))
            {
                passed = span.end;
                column += 1;
            }
            self.at += passed - from;
            let Some(old) = first.get(column) else { return Ok(()) };
            let new = Span::at(self.at, self.layout.extents[column], bit(nulls, column), self.body)?;
            self.move_to(new.end)?;
            second[column] = new;
            differing.push(column);
            passed = old.end;
            column += 1;
            if column == first.len() {
                return Ok(());
            }
        }
    }
}

fn look_different(render: &Render, [old, new]: [&[u8]; 2], scratch: &mut Vec<u8>) -> Result<bool> {
    scratch.clear();
    render.write(old, scratch)?;
    let middle = scratch.len();
    render.write(new, scratch)?;
    Ok(scratch[..middle] != scratch[middle..])
}

#[inline(always)]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.as_chunks::<32>().0.iter().zip(b.as_chunks().0);
    let mut len = 32 * blocks.take_while(|(a, b)| a == b).count();
    for (a, b) in a[len..].as_chunks().0.iter().zip(b[len..].as_chunks().0) {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        if difference != 0 {
            return len + difference.trailing_zeros() as usize / 8;
        }
        len += 8;
    }
    len + a[len..].iter().zip(&b[len..]).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    type Image = Vec<Option<Vec<u8>>>;

    /// The bytes come from so few that neighbours often look alike.
    fn value(extent: Extent, rng: &mut fastrand::Rng) -> Option<Vec<u8>> {
        let len = if let Extent::Fixed(len) = extent { len } else { rng.u8(..50) >> rng.u8(..6) };
        (rng.u8(..5) > 0).then(|| (0..len).map(|_| rng.u8(..2)).collect())
    }

    fn log(image: &Image, extents: &[Extent], out: &mut Vec<u8>) {
        let nulls =
            |byte: &[Option<_>]| byte.iter().rfold(0xff, |bits, it| bits << 1 | u8::from(it.is_none()));
        out.extend(image.chunks(8).map(nulls));
        for (value, extent) in image.iter().zip(extents) {
            if let (Some(value), Extent::Prefixed(width)) = (value, extent) {
                out.extend(&value.len().to_le_bytes()[..usize::from(*width)]);
            }
            out.extend(value.iter().flatten());
        }
    }

    #[test]
    fn the_spans_of_updates_are_their_values_and_damage_is_no_panic() {
        let (mut rng, mut spans) = (fastrand::Rng::with_seed(4), Spans::default());
        for _ in 0..2_000 {
            let count = 1 + (rng.usize(..150) >> rng.u8(..6));
            let extent =
                |_| if rng.bool() { Extent::Fixed(rng.u8(1..12)) } else { Extent::Prefixed(rng.u8(1..=4)) };
            let layout = Layout::of_extents((0..count).map(extent).collect());
            let (mut updates, mut body) = (Vec::new(), Vec::new());
            for _ in 0..rng.usize(1..4) {
                let old: Image = layout.extents.iter().map(|it| value(*it, &mut rng)).collect();
                let mut new = old.clone();
                for _ in 0..rng.usize(..5) {
                    let column = rng.usize(..count);
                    new[column] = value(layout.extents[column], &mut rng);
                }
                log(&old, &layout.extents, &mut body);
                log(&new, &layout.extents, &mut body);
                updates.push((old, new));
            }
            let mut rows = LoggedRows { layout: &layout, body: &body, at: 0 };
            for (old, new) in updates {
                rows.read_update(&mut spans).unwrap();
                let image =
                    |spans: &[Span]| Image::from_iter(spans.iter().map(|it| it.of(&body).map(Vec::from)));
                assert_eq!(spans.differing, Vec::from_iter((0..count).filter(|it| old[*it] != new[*it])));
                assert_eq!((image(&spans.first), image(&spans.second)), (old, new));
            }
            assert!(rows.is_empty());

            let at = rng.usize(..body.len());
            body[at] = rng.u8(..);
            let mut rows = LoggedRows { layout: &layout, body: &body[..rng.usize(at..=body.len())], at: 0 };
            while !rows.is_empty() && rows.read_update(&mut spans).is_ok() {
                let mut all = spans.first.iter().chain(&spans.second);
                assert!(all.all(|span| span.is_null() || span.of(rows.body).is_some()));
            }
        }
    }
}
