//! Long values, which an encoder leaves out of its scratch buffer and writes straight to the output.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use canal_binlog::{LongText, escape_json};

/// The largest scratch buffer that is kept for the next change.
pub(crate) const MAX_KEPT: usize = 2 * LongText::MIN_LEN;
/// Room for what a caller appends to a long message. Without it, a few more bytes would double the buffer.
const SLACK: usize = 64 << 10;

/// What belongs in a gap.
#[derive(Clone, Copy)]
pub(crate) enum Filling<'a> {
    Text(LongText<'a>),
    /// The inside of a JSON string.
    Escaped(LongText<'a>),
    Base64(&'a [u8]),
}

impl Filling<'_> {
    pub(crate) fn len(self) -> usize {
        let mut len = 0;
        match self {
            Self::Text(text) => text.for_each_piece(|piece| len += piece.len()),
            Self::Escaped(text) => for_each_escaped(text, |piece| len += piece.len()),
            Self::Base64(bytes) => len = base64_len(bytes),
        }
        len
    }

    fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => text.for_each_piece(|piece| out.extend_from_slice(piece)),
            Self::Escaped(text) => text.for_each_piece(|piece| escape_json(piece, out)),
            Self::Base64(bytes) => write_base64(bytes, out),
        }
    }
}

fn for_each_escaped(text: LongText<'_>, mut visit: impl FnMut(&[u8])) {
    let mut escaped = Vec::new();
    text.for_each_piece(|piece| {
        escaped.clear();
        escape_json(piece, &mut escaped);
        visit(&escaped);
    });
}

fn base64_len(bytes: &[u8]) -> usize {
    bytes.len().div_ceil(3) * 4
}

#[inline]
pub(crate) fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + base64_len(bytes), 0);
    BASE64_STANDARD.encode_slice(bytes, &mut out[start..]).expect("there is room");
}

struct Gap<'a> {
    /// How many bytes of the buffer come before it.
    at: usize,
    len: usize,
    filling: Filling<'a>,
}

/// The gaps of one buffer, in order. A gap belongs to a range that holds the byte before it.
#[derive(Default)]
pub(crate) struct Gaps<'a>(Vec<Gap<'a>>);

impl<'a> Gaps<'a> {
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `len` is that of `filling`.
    pub(crate) fn add(&mut self, at: usize, len: usize, filling: Filling<'a>) {
        self.0.push(Gap { at, len, filling });
    }

    /// Appends a JSON string to `buffer` whose inside is a gap.
    #[cold]
    pub(crate) fn add_quoted(&mut self, filling: Filling<'a>, buffer: &mut Vec<u8>) {
        buffer.push(b'"');
        self.add(buffer.len(), filling.len(), filling);
        buffer.push(b'"');
    }

    fn within(&self, range: &Range<usize>) -> &[Gap<'a>] {
        let [first, end] = [range.start, range.end].map(|at| self.0.partition_point(|gap| gap.at <= at));
        &self.0[first..end]
    }

    /// The length of `range` once its gaps are filled.
    #[inline]
    pub(crate) fn filled_len(&self, range: &Range<usize>) -> usize {
        range.len() + if self.0.is_empty() { 0 } else { self.within(range).iter().map(|gap| gap.len).sum() }
    }

    /// Appends `buffer[range]` with its gaps filled.
    #[inline]
    pub(crate) fn copy(&self, buffer: &[u8], range: Range<usize>, out: &mut Vec<u8>) {
        if self.0.is_empty() { out.extend_from_slice(&buffer[range]) } else { self.fill(buffer, range, out) }
    }

    #[cold]
    fn fill(&self, buffer: &[u8], range: Range<usize>, out: &mut Vec<u8>) {
        let mut done = range.start;
        for gap in self.within(&range) {
            out.extend_from_slice(&buffer[done..gap.at]);
            gap.filling.write(out);
            done = gap.at;
        }
        out.extend_from_slice(&buffer[done..range.end]);
    }
}

/// Makes room for a message of `len` bytes in one step if it is long, so that `out` is not moved when full.
#[inline]
pub(crate) fn reserve_for(len: usize, out: &mut Vec<u8>) {
    if len >= LongText::MIN_LEN {
        out.reserve(len + SLACK);
    }
}

/// Empties a scratch buffer, and frees it if a large value has made it grow.
#[inline]
pub(crate) fn recycle(buffer: &mut Vec<u8>) {
    if buffer.capacity() > MAX_KEPT { *buffer = Vec::new() } else { buffer.clear() }
}
