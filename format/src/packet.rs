//! The protobuf payload of a queue message: a `Packet` of entries, each with any choice of its rows.

use canal_binlog::Row;
use canal_model::{Change, Error};

use crate::entry::Parts;
use crate::gaps::reserve_for;
use crate::protobuf::{Fields, head_len, number_len};

/// The most that [`write_packet`] adds to its entries.
pub const PACKET_OVERHEAD: usize = 24;

/// Encodes one change at a time as an `Entry`. `'a` is the life of the changes.
#[derive(Default)]
pub struct SplittableEntry<'a>(Parts<'a>);

impl<'a> SplittableEntry<'a> {
    /// Takes up `change`, and returns how many rows it has.
    #[inline]
    pub fn load(&mut self, change: &'a Change) -> Result<usize, Error> {
        self.0.load(change, None::<fn(&Row<'a>)>)?;
        Ok(self.0.row_count())
    }

    /// As [`SplittableEntry::load`], and shows `visit` each row.
    #[inline]
    pub fn load_visiting(&mut self, change: &'a Change, visit: impl FnMut(&Row<'a>)) -> Result<usize, Error> {
        self.0.load(change, Some(visit))?;
        Ok(self.0.row_count())
    }

    /// How many bytes [`SplittableEntry::write`] appends for these rows.
    #[inline]
    pub fn len_of(&self, rows: &[usize]) -> usize {
        let (len, _) = self.0.lengths(self.0.ranges(rows));
        head_len(len) + len
    }

    /// Appends the entry with these rows, as one more of a `Messages`' entries. As in Canal, the header
    /// stays that of the whole.
    #[inline]
    pub fn write(&self, rows: &[usize], out: &mut Vec<u8>) {
        if rows.len() == self.0.row_count() {
            self.0.write(std::iter::once(self.0.whole()), out);
        } else {
            self.0.write(self.0.ranges(rows), out);
        }
    }
}

/// Appends a packet of type MESSAGES. Canal's has either a batch id or a version.
pub fn write_packet(batch_id: Option<i64>, entries: &[u8], out: &mut Vec<u8>) {
    write_packet_head(batch_id, entries.len(), out);
    out.extend_from_slice(entries);
}

/// Appends all of that packet but its entries, so that they can be written in place behind it.
pub fn write_packet_head(batch_id: Option<i64>, entries_len: usize, out: &mut Vec<u8>) {
    const MESSAGES: u64 = 7;
    let id = batch_id.map(i64::cast_unsigned);
    reserve_for(PACKET_OVERHEAD + entries_len, out);
    if id.is_none() {
        out.number(2, 1);
    }
    out.number(3, MESSAGES);
    out.open(5, id.map_or(0, number_len) + entries_len);
    if let Some(id) = id {
        out.number(1, id);
    }
}
