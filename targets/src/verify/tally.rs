//! One side's rows as sums of their digests, in which their order does not count. No I/O.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::part::Part;
use crate::cells::{self, Cell};
use crate::digest::Digester;
use crate::range::Range;

/// What one side's samples may take.
const SAMPLE_BYTES: usize = 8 << 20;
/// A row counts for this many bytes beyond its values, so that a range of small ones is soon listed.
const ROW_WEIGHT: u64 = 200;

/// The rows that a round looks at.
pub(super) enum Focus {
    /// It only learns which buckets differ.
    All,
    Buckets(HashSet<usize>),
    Keys(HashSet<u64>),
}

/// What both sides of a round share.
pub(super) struct Lens {
    pub(super) part: Arc<Part>,
    pub(super) range: Range,
    pub(super) focus: Focus,
    pub(super) digester: Digester,
    /// The round is to mend rows, so it holds the sink and its samples are whole.
    pub(super) mends: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Digests {
    /// With no key, that of all that a target can be given of the row.
    pub(super) key: u64,
    row: u64,
    bytes: u64,
}

impl Lens {
    /// A range is small enough for so few that they stay in the CPU's cache.
    #[inline]
    fn buckets(&self) -> usize {
        if self.part.ranged.is_some() { 1 << 10 } else { 1 << 16 }
    }

    #[inline]
    pub(super) fn bucket(&self, key: u64) -> usize {
        key as usize & (self.buckets() - 1)
    }

    pub(super) fn has(&self, key: u64) -> bool {
        match &self.focus {
            Focus::All => true,
            Focus::Buckets(buckets) => buckets.contains(&self.bucket(key)),
            Focus::Keys(keys) => keys.contains(&key),
        }
    }

    /// Of a row of the shard with this number.
    #[inline]
    pub(super) fn digests(
        &self,
        shard: usize,
        cells: impl Iterator<Item = Option<impl AsRef<[u8]>>>,
    ) -> Digests {
        let (mut key, mut row, mut bytes) = (0u64, 0u64, 0);
        let columns = self.part.shards[shard].mapping.fields.iter().zip(&self.part.roles[shard]);
        for ((field, role), cell) in columns.zip(cells) {
            let (Some(role), cell) = (role, cell.as_ref().map(AsRef::as_ref)) else { continue };
            let digest = self.digester.extended(role.number as u64, self.digester.value(field, cell));
            key = key.wrapping_add(if role.identifies { digest } else { 0 });
            row = row.wrapping_add(digest);
            bytes += cell.map_or(0, <[u8]>::len) as u64;
        }
        // Or else two rows could trade a value, and keep their sum.
        Digests { key, row: self.digester.extended(key, row), bytes }
    }

    fn sample(&self, shard: usize, order: i64, cells: &[Cell<'_>]) -> Sample {
        let (mapping, mut values) =
            (&self.part.shards[shard].mapping, vec![0; self.part.model().fields.len()]);
        for ((field, role), cell) in mapping.fields.iter().zip(&self.part.roles[shard]).zip(cells) {
            if let Some(role) = role {
                values[role.number] = self.digester.value(field, *cell);
            }
        }
        let row = if self.mends { cells::row_of(cells.iter().copied()) } else { Vec::new() };
        Sample { shard, order, key: mapping.shown_key(cells), values, row }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Sum {
    pub(super) rows: i64,
    digest: u64,
}

impl Sum {
    #[inline]
    fn add(&mut self, sign: i64, digest: u64) {
        self.rows += sign;
        self.digest = self.digest.wrapping_add(digest.wrapping_mul(sign.cast_unsigned()));
    }
}

/// What it takes to tell of a row, and to mend it.
pub(super) struct Sample {
    pub(super) shard: usize,
    /// How many rows were read before it.
    pub(super) order: i64,
    pub(super) key: String,
    /// The digest of each column, by its number.
    pub(super) values: Vec<u64>,
    pub(super) row: Vec<u8>,
}

/// The rows of one key.
#[derive(Default)]
pub(super) struct Entry {
    pub(super) sum: Sum,
    /// `None` if there was no room.
    pub(super) sample: Option<Box<Sample>>,
}

pub(super) struct Tally {
    pub(super) lens: Arc<Lens>,
    /// Filled if the focus is on all rows, and `entries` otherwise.
    pub(super) buckets: Vec<Sum>,
    pub(super) entries: HashMap<u64, Entry>,
    pub(super) rows: i64,
    pub(super) weight: u64,
    sample_bytes: usize,
}

impl Tally {
    /// Far more than a focus is chosen to have, so the table has grown since.
    const MAX_ENTRIES: usize = 200_000;

    pub(super) fn new(lens: Arc<Lens>) -> Self {
        let buckets = vec![Sum::default(); if matches!(lens.focus, Focus::All) { lens.buckets() } else { 0 }];
        Self { lens, buckets, entries: HashMap::default(), rows: 0, weight: 0, sample_bytes: 0 }
    }

    pub(super) fn has_overflowed(&self) -> bool {
        self.entries.len() >= Self::MAX_ENTRIES
    }

    /// Adds a row, or with a `sign` of -1 takes it away.
    #[inline]
    pub(super) fn add(
        &mut self,
        sign: i64,
        digests: Digests,
        shard: usize,
        cells: impl Iterator<Item = Option<impl AsRef<[u8]>>>,
    ) {
        self.rows += sign;
        self.weight += digests.bytes + ROW_WEIGHT;
        if let Some(sum) = self.buckets.get_mut(self.lens.bucket(digests.key)) {
            return sum.add(sign, digests.row);
        }
        if !self.lens.has(digests.key) || self.has_overflowed() {
            return;
        }
        let entry = self.entries.entry(digests.key).or_default();
        entry.sum.add(sign, digests.row);
        if entry.sample.is_none() && self.sample_bytes < SAMPLE_BYTES {
            let owned: Vec<_> = cells.collect();
            let cells: Vec<_> = owned.iter().map(|cell| cell.as_ref().map(AsRef::as_ref)).collect();
            let sample = self.lens.sample(shard, self.rows, &cells);
            self.sample_bytes +=
                2 * size_of::<Sample>() + sample.key.len() + 8 * sample.values.len() + sample.row.len();
            entry.sample = Some(Box::new(sample));
        }
    }
}
