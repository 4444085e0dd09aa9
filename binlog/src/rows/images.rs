//! The new rows of an update as they were logged, for a consumer that will decode only a few of them.

use super::{Operation, Rows};
use crate::{Layout, Result};

impl Rows {
    /// Shows `visit` each updated row's stored values of the columns `key`, and its after image. Stops and returns
    /// false unless those two tell the whole change, as they do not if the key changes or an image is partial.
    #[inline]
    pub fn after_images<'a>(
        &'a self,
        layout: &Layout,
        key: &[usize],
        mut visit: impl FnMut(&[&'a [u8]], &'a [u8]),
    ) -> Result<bool> {
        let mut walk = self.walk(layout)?;
        let (Some(before), Some(after)) = (walk.before, walk.after) else { return Ok(false) };
        let is_whole = before.count.min(after.count) == self.columns() && self.columns() > 0;
        if !is_whole || self.partial_json || self.is_shaped(layout) {
            return Ok(false);
        }
        let mut keys = Vec::with_capacity(2 * key.len());
        while !walk.data.is_empty() {
            let mut start = walk.data.0;
            keys.clear();
            for image in [before, after] {
                start = walk.data.0;
                walk.image(image, |column, _, _, raw| {
                    keys.extend(raw.filter(|_| key.contains(&column)));
                    Ok(())
                })?;
            }
            if keys.len() != 2 * key.len() || keys[..key.len()] != keys[key.len()..] {
                return Ok(false);
            }
            visit(&keys[..key.len()], &start[..start.len() - walk.data.0.len()]);
        }
        Ok(true)
    }

    /// The insert of rows that [`Self::after_images`] has shown.
    pub fn of_images<'a>(layout: &Layout, images: impl Iterator<Item = &'a [u8]>) -> Self {
        let column_count = layout.columns.len();
        let mut bytes = vec![0xff; column_count.div_ceil(8)];
        let first_row = bytes.len();
        images.for_each(|image| bytes.extend_from_slice(image));
        Self {
            table_id: 0,
            operation: Operation::Insert,
            logged: Operation::Insert,
            first_number: 0,
            bytes: bytes.into(),
            first_row,
            column_count: column_count as u32,
            partial_json: false,
            flags: 0,
            is_verbatim: false,
        }
    }
}
