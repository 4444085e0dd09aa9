//! A buffer that takes short pieces and protobuf fields faster than a `Vec` does.

use canal_binlog::{Malformed, Out, ROOM, Room, ShortValue, copy};

use crate::gaps::MAX_KEPT;
use crate::protobuf::{Fields, field_len, head_len, nested_key};

const BLOCK: usize = 48;
/// The longest text that is sure to fit a [`Room`] with all that is around it.
const MAX_SHORT_TEXT: usize = ROOM - 4 * BLOCK;
/// The room that is added beyond the need of the moment.
const SPARE: usize = 4 << 10;

/// Bytes that are encoded once and written often.
pub(crate) enum Snippet {
    Short { block: [u8; BLOCK], len: u8 },
    Long(Box<[u8]>),
}

impl Snippet {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        let mut block = [0; BLOCK];
        let Some(start) = block.get_mut(..bytes.len()) else { return Self::Long(bytes.into()) };
        start.copy_from_slice(bytes);
        Self::Short { block, len: bytes.len() as u8 }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Short { block, len } => &block[..usize::from(*len)],
            Self::Long(bytes) => bytes,
        }
    }
}

#[derive(Default)]
pub(crate) struct Writer {
    /// What is written, and then room.
    buffer: Vec<u8>,
    len: usize,
}

impl Writer {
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
            buffer.resize(len + SPARE, 0);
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

    #[inline(always)]
    pub(crate) fn snippet(&mut self, snippet: &Snippet) {
        match snippet {
            Snippet::Short { block, len } => self.put_first(usize::from(*len), block),
            Snippet::Long(bytes) => self.put(bytes),
        }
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

    /// A nested message of `head`, `text` as the field `text_field`, and `tail`.
    #[inline(always)]
    pub(crate) fn framed_text(
        &mut self,
        field: u8,
        head: &Snippet,
        (text_field, text): (u8, &[u8]),
        tail: &Snippet,
    ) {
        let (
            Snippet::Short { block: head, len: head_len },
            Snippet::Short { block: tail, len: tail_len },
            ..=MAX_SHORT_TEXT,
        ) = (head, tail, text.len())
        else {
            return self.framed_text_of_any_size(field, head.bytes(), (text_field, text), tail.bytes());
        };
        let (head_len, tail_len) = (usize::from(*head_len), usize::from(*tail_len));
        self.in_room(
            #[inline(always)]
            |room| {
                let opening = |field, len: usize| {
                    [nested_key(field), len as u8 | u8::from(len >= 0x80) << 7, (len >> 7) as u8, 0]
                };
                let opening_len = |len: usize| 2 + usize::from(len >= 0x80);
                let text_opening = if text.is_empty() { 0 } else { opening_len(text.len()) };
                let whole = head_len + text_opening + text.len() + tail_len;
                room.put_first(opening_len(whole), &opening(field, whole));
                room.put_first(head_len, head);
                room.put_first(text_opening, &opening(text_field, text.len()));
                room.put(text);
                room.put_first(tail_len, tail);
            },
        );
    }

    /// As [`Writer::framed_text`], with the text of `value`. False, and nothing is written, if the message is
    /// too long for a length of one byte.
    #[inline(always)]
    pub(crate) fn framed_value(
        &mut self,
        field: u8,
        head: &Snippet,
        (text_field, value): (u8, ShortValue<'_>),
        tail: &Snippet,
    ) -> Result<bool, Malformed> {
        let (Snippet::Short { block: head, len: head_len }, Snippet::Short { block: tail, len: tail_len }) =
            (head, tail)
        else {
            return Ok(false);
        };
        self.in_room(
            #[inline(always)]
            |room| {
                room.put_first(2, &[nested_key(field), 0]);
                room.put_first(usize::from(*head_len), head);
                room.put_first(2, &[nested_key(text_field), 0]);
                let start = room.len;
                value.write(room)?;
                room.bytes[start - 1] = (room.len - start) as u8;
                room.put_first(usize::from(*tail_len), tail);
                let whole = room.len - 2;
                room.bytes[1] = whole as u8;
                if whole >= 0x80 {
                    room.len = 0;
                }
                Ok(whole < 0x80)
            },
        )
    }

    #[inline(never)]
    fn framed_text_of_any_size(
        &mut self,
        field: u8,
        head: &[u8],
        (text_field, text): (u8, &[u8]),
        tail: &[u8],
    ) {
        self.open(field, head.len() + field_len(text.len()) + tail.len());
        self.put(head);
        self.text(text_field, text);
        self.put(tail);
    }

    /// Writes earlier nested messages again, as `field`. They lie end to end, and `bounds` has where each begins
    /// and where the last ends.
    #[inline(always)]
    pub(crate) fn repeat(&mut self, field: u8, bounds: &[usize]) {
        let [first, .., end] = *bounds else { return };
        let (at, earlier) = (self.len, first..end);
        self.room(earlier.len());
        self.len += earlier.len();
        self.buffer.copy_within(earlier, at);
        for start in &bounds[..bounds.len() - 1] {
            self.buffer[at + start - first] = nested_key(field);
        }
    }

    /// A nested message whose length shows only once `write` has written it.
    #[inline(always)]
    pub(crate) fn nested<T>(&mut self, field: u8, write: impl FnOnce(&mut Self) -> T) -> T {
        // Most rows need a key and two bytes of length. If this one needs more or less, its content is moved.
        const USUAL_HEAD: usize = 3;
        let start = self.len;
        self.put(&[0; USUAL_HEAD]);
        let outcome = write(self);
        let content = start + USUAL_HEAD..self.len;
        let (len, head) = (content.len(), head_len(content.len()));
        if head == USUAL_HEAD {
            self.buffer[start..][..head].copy_from_slice(&[
                nested_key(field),
                len as u8 | 0x80,
                (len >> 7) as u8,
            ]);
            return outcome;
        }
        self.room(head);
        self.buffer.copy_within(content, start + head);
        // Apart, since the excess of a block must not reach the content.
        let mut opening = Room { bytes: &mut [0; 32], len: 0 };
        opening.open(field, len);
        copy(&opening.bytes[..head], &mut self.buffer[start..][..head]);
        self.len = start + head + len;
        outcome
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

    #[test]
    fn every_way_to_write_a_field_agrees_with_prost() {
        let source: Vec<_> = (0..=250).cycle().take(1 << 21).collect();
        let (mut out, mut expected) = (Writer::default(), Vec::new());
        let edges = [SPARE, 1 << 14].into_iter().flat_map(|edge| edge - 4..edge + 4);
        for len in (0..200).chain(edges).chain([(1 << 21) - 1, 1 << 21]) {
            let (text, start) = (source[..len].to_vec(), out.len());
            out.nested(1, |out| out.put(&text));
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

    #[test]
    fn framed_text_of_any_sizes_agrees_with_prost() {
        let source: Vec<_> = (1..=255).cycle().take(2 * ROOM).collect();
        let (mut out, mut expected) = (Writer::default(), Vec::new());
        let sides = [1, 30, BLOCK, BLOCK + 1].map(|len| &source[100..][..len]);
        for (head, tail) in sides.into_iter().flat_map(|head| sides.map(|tail| (head, tail))) {
            for len in (0..140).chain(MAX_SHORT_TEXT - 2..MAX_SHORT_TEXT + 2) {
                out.framed_text(1, &Snippet::new(head), (8, &source[..len]), &Snippet::new(tail));
                let mut text = Vec::new();
                if len > 0 {
                    encoding::bytes::encode(8, &source[..len].to_vec(), &mut text);
                }
                encoding::bytes::encode(1, &[head, &text, tail].concat(), &mut expected);
            }
        }
        assert!(out.bytes() == expected);
    }
}
