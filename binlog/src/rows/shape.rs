//! Rows as a consumer is to see them: some left out, updates recast, and values masked.

use std::fmt::Debug;
use std::ops::Range;

use super::{Cell, Operation, Row, Rows, State};
use crate::cursor::bit;
use crate::{Layout, Result};

/// Gives the text that stands in for a value.
pub trait Mask: Debug + Send + Sync {
    /// Appends the stand-in for `text[value]` to `text`.
    fn append(&self, text: &mut Vec<u8>, value: Range<usize>) -> State;

    /// False if all values have the same stand-in.
    fn needs_value(&self) -> bool;
}

impl Rows {
    /// Whether the before image, as it was logged, holds `column`.
    pub fn has_before(&self, column: usize) -> bool {
        self.logged != Operation::Insert && bit(&self.bytes, column)
    }

    /// Whether the after image, as it was logged, holds `column`.
    pub fn has_after(&self, column: usize) -> bool {
        match self.logged {
            Operation::Insert => bit(&self.bytes, column),
            Operation::Update => bit(&self.bytes[self.columns().div_ceil(8)..], column),
            Operation::Delete => false,
        }
    }

    /// Whether the whole new value of `column` can be known. What an after image lacks has not changed.
    pub fn tells_new_value(&self, layout: &Layout, column: usize) -> bool {
        let may_be_diff = self.partial_json && layout.columns[column].json.is_some();
        self.has_before(column) || self.has_after(column) && !may_be_diff
    }

    /// Whether these rows have the columns of `layout`. The three methods above ask for that.
    pub fn fits(&self, layout: &Layout) -> bool {
        self.columns() == layout.columns.len()
    }

    /// How many rows of the event come before these.
    pub fn first_number(&self) -> u64 {
        self.first_number.into()
    }

    /// Sends each row on as the operations that `judge` names: its own, or for an update a delete of the old
    /// row and an insert of the new one. Neighbours of one operation stay together. The parts are copies, so
    /// that a few rows do not keep the blocks of many.
    pub fn sift<'a>(
        &'a self,
        layout: &Layout,
        judge: impl FnMut(&Row<'a>) -> &'static [Operation],
    ) -> Result<Vec<Self>> {
        Ok(self.sift_in(layout, &mut Row::default(), judge)?.unwrap_or_else(|| {
            let mut whole = self.clone();
            whole.detach();
            vec![whole]
        }))
    }

    /// As [`Rows::sift`], with `row` as room to work in. `None` if all rows go on as they are.
    #[inline]
    pub fn sift_in<'a>(
        &'a self,
        layout: &Layout,
        row: &mut Row<'a>,
        mut judge: impl FnMut(&Row<'a>) -> &'static [Operation],
    ) -> Result<Option<Vec<Self>>> {
        let (mut walk, bitmaps) = (self.walk(layout)?, self.bitmaps());
        let mut runs = Vec::<(Operation, u32, Vec<u8>)>::new();
        let (mut number, mut is_untouched) = (self.first_number, !walk.data.is_empty());
        while !walk.data.is_empty() {
            let rest = walk.data.0;
            walk.decode_row(row)?;
            let mut operations = judge(row);
            if is_untouched && matches!(operations, [only] if *only == self.operation) {
                operations = &[];
            } else if std::mem::take(&mut is_untouched) && number > self.first_number {
                let passed = &self.bytes[self.first_row..self.bytes.len() - rest.len()];
                runs.push((self.operation, self.first_number, [bitmaps, passed].concat()));
            }
            let bytes = &rest[..rest.len() - walk.data.0.len()];
            for &operation in operations {
                match runs.last_mut() {
                    Some((last, _, run)) if *last == operation => run.extend_from_slice(bytes),
                    _ => runs.push((operation, number, [bitmaps, bytes].concat())),
                }
            }
            number = number.saturating_add(1);
        }
        let part = |(operation, first_number, bytes): (_, _, Vec<u8>)| Self {
            operation,
            first_number,
            bytes: bytes.into_boxed_slice().into(),
            first_row: bitmaps.len(),
            is_verbatim: false,
            ..*self
        };
        Ok((!is_untouched).then(|| runs.into_iter().map(part).collect()))
    }

    #[inline]
    pub(super) fn is_shaped(&self, layout: &Layout) -> bool {
        self.operation != self.logged || !layout.masked.is_empty()
    }

    /// Turns a row as it was logged into what the consumer gets.
    #[inline(never)]
    pub(super) fn shape(&self, layout: &Layout, row: &mut Row<'_>) {
        match (self.logged, self.operation) {
            (Operation::Update, Operation::Delete) => {
                row.after.clear();
                row.is_deleted = true;
            }
            (Operation::Update, Operation::Insert) => {
                for old in row.before.drain(..) {
                    if let Err(place) = place_of(old.column, &row.after) {
                        row.after.insert(place, old);
                    }
                }
                row.after.iter_mut().for_each(|cell| cell.updated = true);
            }
            _ => {}
        }
        for column in &layout.masked {
            let Some(mask) = &layout.columns[*column].mask else { continue };
            let mut last: Option<&Cell<'_>> = None;
            for image in [&mut row.before, &mut row.after] {
                let Ok(place) = place_of(*column, image) else { continue };
                let (cell, start) = (&mut image[place], row.texts.buffer.len());
                match last {
                    Some(old) if !cell.updated => *cell = old.clone(),
                    _ if cell.state == State::Null => {}
                    _ => {
                        cell.state = mask.append(&mut row.texts.buffer, cell.text.clone());
                        cell.text = start..row.texts.buffer.len();
                        cell.raw = &[];
                    }
                }
                last = Some(cell);
            }
        }
    }
}

fn place_of(column: usize, image: &[Cell<'_>]) -> std::result::Result<usize, usize> {
    image.binary_search_by_key(&column, |cell| cell.column)
}

impl<'a> Row<'a> {
    /// The cell of `column` before the change.
    #[inline]
    pub fn old(&self, column: usize) -> Option<&Cell<'a>> {
        place_of(column, &self.before).ok().map(|place| &self.before[place])
    }

    /// The cell of `column` after the change, or as it was if the after image lacks it.
    #[inline]
    pub fn latest(&self, column: usize) -> Option<&Cell<'a>> {
        place_of(column, &self.after).ok().map(|place| &self.after[place]).or_else(|| self.old(column))
    }
}

impl Layout {
    /// Has every decoded value of `column` replaced.
    pub fn mask(&mut self, column: usize, mask: Box<dyn Mask>) {
        if self.columns[column].mask.replace(mask).is_none() {
            self.masked.push(column);
        }
    }

    /// The columns that become cells.
    pub fn wanted(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().enumerate().filter_map(|(index, reader)| reader.render.as_ref().map(|_| index))
    }
}
