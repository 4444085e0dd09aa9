//! Rows as the bytes of their values, for a reader that converts few of them or none.

use bytes::Bytes;

use super::{Image, NO_COLUMNS, Operation, Rows, Walk};
use crate::cursor::bit;
use crate::{Cursor, Layout, Result};

/// One column of one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Raw<'a> {
    /// The image lacks the column.
    Absent,
    Null,
    Value(&'a [u8]),
    /// A partial update of a JSON document.
    Diff(&'a [u8]),
}

impl Rows {
    /// The rows, without what says how they are laid out.
    #[inline]
    pub fn body(&self) -> &[u8] {
        &self.bytes[self.first_row..]
    }

    /// Whether [`Rows::body`] is the end of an event that lies in its file as it is, with a checksum.
    pub fn is_verbatim(&self) -> bool {
        self.is_verbatim
    }

    /// These rows without their body, and without the block that they were read in.
    #[must_use]
    pub fn form(&self) -> Self {
        Self { bytes: Bytes::copy_from_slice(self.bitmaps()), first_row: self.bitmaps().len(), ..*self }
    }

    /// Whether these rows can read the body of `other`, and were logged under the same settings.
    #[inline]
    pub fn has_form_of(&self, other: &Self) -> bool {
        let form = |it: &Self| (it.operation, it.logged, it.partial_json, it.flags & !Self::ENDS_STATEMENT);
        form(self) == form(other) && self.bitmaps() == other.bitmaps()
    }

    #[inline]
    pub(super) fn bitmaps(&self) -> &[u8] {
        &self.bytes[..self.columns().div_ceil(8) << usize::from(self.logged == Operation::Update)]
    }

    /// How many rows there are. No value is looked at.
    #[inline]
    pub fn count(&self, layout: &Layout) -> Result<u64> {
        let mut walk = self.walk(layout)?;
        let mut count = walk.is_row_of_defaults().into();
        while !walk.data.is_empty() {
            walk.raw_row(|_| {})?;
            count += 1;
        }
        Ok(count)
    }

    /// Fills `cells` from `body`, which is that of rows [of this form](Rows::has_form_of). Each image gets a cell
    /// for every column, and an update has the one before and then the one after.
    #[inline]
    pub fn split<'a>(&'a self, body: &'a [u8], layout: &Layout, cells: &mut Vec<Raw<'a>>) -> Result<()> {
        let mut walk = Walk { data: Cursor(body), ..self.walk(layout)? };
        cells.clear();
        if walk.is_row_of_defaults() {
            cells.resize(self.columns(), Raw::Absent);
        }
        while !walk.data.is_empty() {
            walk.raw_row(|cell| cells.push(cell))?;
        }
        Ok(())
    }
}

impl<'a> Walk<'a, '_> {
    #[inline(always)]
    pub(super) fn raw_row(&mut self, mut visit: impl FnMut(Raw<'a>)) -> Result<()> {
        let start = self.data.0.len();
        if let Some(image) = self.before {
            self.raw_image(image, &[], &mut visit)?;
        }
        if let Some(image) = self.after {
            let has_diffs = self.partial_json && self.data.packed()? & 1 == 1;
            let diffs = self.data.take(if has_diffs { self.layout.json_columns.div_ceil(8) } else { 0 })?;
            self.raw_image(image, diffs, &mut visit)?;
        }
        if self.data.0.len() == start { Err(NO_COLUMNS) } else { Ok(()) }
    }

    #[inline(always)]
    fn raw_image(&mut self, image: Image<'a>, diffs: &[u8], visit: &mut impl FnMut(Raw<'a>)) -> Result<()> {
        // A copy, which the compiler can keep in registers.
        let mut data = self.data;
        let nulls = data.take(image.count.div_ceil(8))?;
        let (is_full, mut place) = (image.count == self.layout.columns.len(), 0);
        for (column, reader) in self.layout.columns.iter().enumerate() {
            if !is_full && !bit(image.present, column) {
                visit(Raw::Absent);
                continue;
            }
            let is_diff = !diffs.is_empty() && reader.json.as_ref().is_some_and(|json| bit(diffs, json.0));
            visit(match bit(nulls, place) {
                true => Raw::Null,
                false if is_diff => Raw::Diff(reader.take(&mut data)?),
                false => Raw::Value(reader.take(&mut data)?),
            });
            place += 1;
        }
        self.data = data;
        Ok(())
    }
}
