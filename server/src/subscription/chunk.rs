//! A batch of changes, encoded as a reply will carry it.

use std::iter::Peekable;

use bytes::Bytes;
use canal_format::EntryEncoder;
use canal_source::{Change, Checkpoint, Mark};

use super::pump::{Encode, Encoded};

/// A row can grow a hundredfold when it is encoded, so one batch may make several chunks.
const MAX_CHUNK_BYTES: usize = 4 << 20;
/// The usual growth, and the usual header of an entry.
const GROWTH: usize = 4;

/// Entries end to end, each with the key and length that a `Messages` gives it.
#[derive(Default)]
pub(crate) struct Chunk {
    pub(super) bytes: Bytes,
    pub(super) entries: Vec<Extent>,
    /// How many leading entries a cursor must wait for. The rest only tell of filtered traffic.
    pub(super) essential: usize,
    /// Each checkpoint, with the value of `essential` at its place.
    pub(super) marks: Vec<(usize, Checkpoint)>,
}

pub(super) struct Extent {
    pub(super) end: u32,
    /// The entry's own length.
    pub(super) len: u32,
    pub(super) is_ddl: bool,
}

/// What is left to encode of a batch.
pub(crate) struct Unencoded {
    changes: Vec<Change>,
    done: usize,
    marks: Peekable<std::vec::IntoIter<Mark>>,
    size: usize,
}

impl Unencoded {
    pub(super) fn new(changes: Vec<Change>, marks: Vec<Mark>) -> Self {
        let size = changes.iter().map(|change| change.body.size()).sum();
        Self { changes, done: 0, marks: marks.into_iter().peekable(), size }
    }
}

impl Encode for Unencoded {
    type Chunk = Chunk;

    fn size(&self) -> usize {
        self.size
    }

    fn encode(mut self) -> Encoded<Self> {
        let (mut chunk, mut encoder) = (Chunk::default(), EntryEncoder::default());
        let mut out = Vec::with_capacity((self.size * GROWTH).min(MAX_CHUNK_BYTES));
        chunk.entries.reserve_exact(self.changes.len() - self.done);
        chunk.marks.reserve_exact(self.marks.len());
        let has_more = loop {
            while let Some(mark) = self.marks.next_if(|mark| mark.after <= self.done) {
                chunk.marks.push((chunk.essential, mark.checkpoint));
            }
            let Some(change) = self.changes.get(self.done) else { break Ok(false) };
            if out.len() >= MAX_CHUNK_BYTES {
                break Ok(true);
            }
            let len = match encoder.encode(change, &mut out) {
                Ok(len) => len as u32,
                Err(error) => break Err(error),
            };
            chunk.entries.push(Extent {
                end: out.len() as u32,
                len,
                is_ddl: canal_format::is_table_ddl(&change.body),
            });
            self.done += 1;
            if !self.marks.peek().is_some_and(|mark| mark.after_filler) {
                chunk.essential = chunk.entries.len();
            }
        };
        chunk.bytes = out.into_boxed_slice().into();
        (chunk, has_more.map(|has_more| has_more.then_some(self)))
    }
}
