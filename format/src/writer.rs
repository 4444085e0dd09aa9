//! A buffer that takes short pieces and protobuf fields faster than a `Vec` does.

use std::ops::Range;

use canal_binlog::{Out, ROOM, Room, copy};

use crate::gaps::MAX_KEPT;
use crate::protobuf::{Fields, head_len, nested_key};

/// The room that is added beyond the need of the moment.
const SPARE: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct Writer {
    /// What is written, and then room.
    buffer: Vec<u8>,
    len: usize,
}

impl Writer {
    /// An empty one that writes over the content of `buffer`, which spares clearing it.
    pub(crate) fn over(buffer: Vec<u8>) -> Self {
        Self { buffer, len: 0 }
    }

    /// One that goes on behind `bytes`.
    pub(crate) fn after(bytes: Vec<u8>) -> Self {
        Self { len: bytes.len(), buffer: bytes }
    }

    pub(crate) fn into_bytes(mut self) -> Vec<u8> {
        self.buffer.truncate(self.len);
        self.buffer
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    /// As `clear`, and frees the buffer if a large value has made it grow.
    #[inline(always)]
    pub(crate) fn recycle(&mut self) {
        if self.buffer.len() > MAX_KEPT { *self = Self::default() } else { self.clear() }
    }

    /// The next `len` bytes, which do not count as written yet.
    #[inline(always)]
    fn room(&mut self, len: usize) -> &mut [u8] {
        // By value, so that the compiler may keep the fields in registers.
        #[cold]
        #[inline(never)]
        fn grown(mut buffer: Vec<u8>, len: usize) -> Vec<u8> {
            let most = if len <= buffer.capacity() { buffer.capacity() } else { usize::MAX };
            buffer.resize(most.min(len + SPARE), 0);
            buffer
        }
        let end = self.len + len;
        if end > self.buffer.len() {
            self.buffer = grown(std::mem::take(&mut self.buffer), end);
        }
        &mut self.buffer[self.len..end]
    }

    /// Lets `write` append a few short pieces.
    #[inline(always)]
    pub(crate) fn in_room<T>(&mut self, write: impl FnOnce(&mut Room<'_>) -> T) -> T {
        let mut room = Room { bytes: self.room(ROOM).try_into().expect("it is that long"), len: 0 };
        let outcome = write(&mut room);
        self.len += room.len;
        outcome
    }

    /// Appends something for each item: what `quickly` writes into an empty room, or what `slowly` writes if that
    /// gives `None`. The first is told where the item begins, which stays in a register from one to the next.
    #[inline(always)]
    pub(crate) fn append_each<T, E>(
        &mut self,
        items: impl Iterator<Item = T>,
        mut quickly: impl FnMut(&mut T, usize, &mut Room<'_>) -> Option<()>,
        mut slowly: impl FnMut(T, &mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut buffer, mut len) = (&mut self.buffer[..], self.len);
        for mut item in items {
            if let Some(bytes) = buffer.get_mut(len..).and_then(<[u8]>::first_chunk_mut) {
                let mut room = Room { bytes, len: 0 };
                if quickly(&mut item, len, &mut room).is_some() {
                    len += room.len;
                    continue;
                }
            }
            self.len = len;
            slowly(item, self)?;
            (buffer, len) = (&mut self.buffer, self.len);
        }
        self.len = len;
        Ok(())
    }

    /// Leaves `len` bytes, to be written through [`Writer::resize_part`].
    #[inline(always)]
    pub(crate) fn skip(&mut self, len: usize) {
        self.room(len);
        self.len += len;
    }

    /// Gives `range` the length `len`, and hands it out to be written. What follows is moved if it must be.
    #[inline(always)]
    pub(crate) fn resize_part(&mut self, range: Range<usize>, len: usize) -> Part<'_> {
        if range.len() != len {
            self.room(len);
            self.buffer.copy_within(range.end..self.len, range.start + len);
            self.len = self.len - range.len() + len;
        }
        Part(&mut self.buffer[range.start..][..len])
    }

    /// Takes back all that follows the first `len` bytes.
    #[inline(always)]
    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = len;
    }

    #[inline(always)]
    pub(crate) fn overwrite(&mut self, at: usize, byte: u8) {
        self.buffer[at] = byte;
    }

    /// Writes earlier nested messages again, as `field`. They lie end to end, and `bounds` has where each begins
    /// and where the last ends. One may be missing, and then has no length.
    #[inline(always)]
    pub(crate) fn repeat(&mut self, field: u8, bounds: &[usize]) {
        let [first, .., end] = *bounds else { return };
        let (at, earlier) = (self.len, first..end);
        self.room(earlier.len() + 1);
        self.len += earlier.len();
        self.buffer.copy_within(earlier, at);
        let (buffer, distance) = (&mut self.buffer[..], at - first);
        for start in &bounds[..bounds.len() - 1] {
            buffer[start + distance] = nested_key(field);
        }
    }

    /// A nested message whose length shows only once `write` has written it. If its key and length take more or less
    /// than `usual_head` bytes, its content is moved.
    #[inline(always)]
    pub(crate) fn nested<T>(
        &mut self,
        field: u8,
        usual_head: usize,
        write: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let start = self.len;
        self.skip(usual_head);
        let outcome = write(self);
        let len = self.len - start - usual_head;
        self.resize_part(start..start + usual_head, head_len(len)).open(field, len);
        outcome
    }
}

/// What is left to write of some bytes ahead of others, which the excess of a block must not reach.
pub(crate) struct Part<'a>(&'a mut [u8]);

impl Out for Part<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        copy(bytes, self.0.split_off_mut(..bytes.len()).expect("it was measured"));
    }

    #[inline(always)]
    fn put_first<const N: usize>(&mut self, len: usize, block: &[u8; N]) {
        self.put(&block[..len]);
    }
}

impl Out for Writer {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        copy(bytes, self.room(bytes.len()));
        self.len += bytes.len();
    }

    #[inline(always)]
    fn put_first<const N: usize>(&mut self, len: usize, block: &[u8; N]) {
        self.room(N).copy_from_slice(block);
        self.len += len;
    }
}

#[cfg(test)]
mod tests {
    use prost::encoding;

    use super::*;
    use crate::protobuf::field_len;

    #[test]
    fn every_way_to_write_a_field_agrees_with_prost() {
        let source: Vec<_> = (0..=250).cycle().take(1 << 21).collect();
        let (mut out, mut expected) = (Writer::default(), Vec::new());
        let edges = [SPARE, 1 << 14].into_iter().flat_map(|edge| edge - 4..edge + 4);
        for len in (0..200).chain(edges).chain([(1 << 21) - 1, 1 << 21]) {
            let (text, start) = (source[..len].to_vec(), out.len());
            out.nested(1, 2 + len % 3, |out| out.put(&text));
            out.repeat(2, &[start, out.len()]);
            let start = out.len();
            out.text(3, &text);
            assert_eq!(out.len() - start, field_len(len));
            let number = u64::MAX >> (len % 64);
            out.number(6, number);
            let mut plain = Vec::new();
            plain.number(7, number);
            out.put(&plain);
            out.digits(8, number);

            (1..=if len == 0 { 2 } else { 3 })
                .for_each(|field| encoding::bytes::encode(field, &text, &mut expected));
            (6..=7).for_each(|field| encoding::uint64::encode(field, &number, &mut expected));
            encoding::string::encode(8, &number.to_string(), &mut expected);
            assert!(out.bytes() == expected, "at a length of {len}");
        }
    }
}
