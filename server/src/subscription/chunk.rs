//! A batch of changes, encoded as a reply will carry it.

use std::iter::Peekable;

use bytes::Bytes;
use canal_format::EntryEncoder;
use canal_source::{Change, Checkpoint, Mark};

use super::page::Page;
use super::pump::{Encode, Encoded};
use crate::status::Tally;

/// A row can grow a hundredfold when it is encoded, so a batch is encoded only this far at a time.
const MAX_ENCODED_BYTES: usize = 2 << 20;
/// Past this, an entry is too large to keep room for.
const MAX_RESERVE: usize = 192 << 10;

/// Entries end to end, each with the key and length that a `Messages` gives it.
#[derive(Default)]
pub(crate) struct Chunk {
    pub(super) bytes: Bytes,
    /// Memory that `bytes` holds beyond its length.
    pub(super) unused: usize,
    pub(super) entries: Vec<Extent>,
    pub(super) tally: Tally,
    /// How many leading entries a cursor must wait for. The rest only tell of filtered traffic.
    pub(super) essential: usize,
    /// Each checkpoint, with the value of `essential` at its place.
    pub(super) marks: Vec<(usize, Checkpoint)>,
}

pub(super) struct Extent {
    pub(super) end: u32,
    /// The entry's own length.
    pub(super) len: u32,
    pub(super) rows: u32,
    /// Seconds since the epoch.
    pub(super) time: u32,
    pub(super) is_ddl: bool,
}

impl Extent {
    pub(super) fn tally(&self) -> Tally {
        Tally { entries: 1, bytes: self.len.into(), rows: self.rows.into() }
    }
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
    type Chunk = Vec<Chunk>;

    fn size(&self) -> usize {
        self.size
    }

    fn encode(mut self) -> Encoded<Self> {
        let (mut chunks, mut encoder) = (Vec::new(), EntryEncoder::default());
        let (mut chunk, mut page) = (Chunk::default(), Page::new());
        // Entries come in like sizes, so a page is left before one like the largest could overflow it.
        let (mut total, mut reserve) = (0, 0);
        let has_more = loop {
            while let Some(mark) = self.marks.next_if(|mark| mark.after <= self.done) {
                chunk.marks.push((chunk.essential, mark.checkpoint));
            }
            let Some(change) = self.changes.get(self.done) else { break Ok(false) };
            if total >= MAX_ENCODED_BYTES {
                break Ok(true);
            }
            if page.room() < reserve {
                let full = std::mem::take(&mut chunk);
                chunks.push(full.with(std::mem::replace(&mut page, Page::new())));
            }
            let len = match encoder.encode(change, &mut page.0) {
                Ok(len) => len,
                Err(error) => break Err(error),
            };
            (total, reserve) = (total + len, reserve.max(len + len / 4).min(MAX_RESERVE));
            chunk.entries.push(Extent {
                end: page.0.len() as u32,
                len: len as u32,
                rows: encoder.row_count() as u32,
                time: change.origin.timestamp,
                is_ddl: canal_format::is_table_ddl(&change.body),
            });
            self.done += 1;
            if !self.marks.peek().is_some_and(|mark| mark.after_filler) {
                chunk.essential = chunk.entries.len();
            }
        };
        chunks.push(chunk.with(page));
        (chunks, has_more.map(|has_more| has_more.then_some(self)))
    }
}

impl Chunk {
    fn with(mut self, page: Page) -> Self {
        (self.bytes, self.unused) = page.seal();
        self.entries.shrink_to_fit();
        self.entries.iter().for_each(|entry| self.tally += entry.tally());
        self
    }
}
