//! The entries between the reader and the consumer's acknowledgements. No I/O and no waiting.
//!
//! Entries are numbered from 0: `acked <= read <= end`.

use std::collections::VecDeque;

use bytes::Bytes;
use canal_meta::Cursor;
use canal_source::Checkpoint;

use super::chunk::{Chunk, Extent};
use crate::status::Tally;
use crate::{Batch, BatchMode, DeliverySettings};

/// The entries' bytes in one reply, which as a whole must stay below protobuf's 2 GiB.
const MAX_BATCH_BYTES: usize = 1 << 30;

struct Held {
    source: usize,
    first: u64,
    bytes: Bytes,
    unused: usize,
    entries: Vec<Extent>,
}

impl Held {
    fn end(&self) -> u64 {
        self.first + self.entries.len() as u64
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + self.unused + size_of_val(&*self.entries)
    }
}

/// A checkpoint that becomes its source's cursor once `needs` entries are acknowledged.
struct Pending {
    needs: u64,
    source: usize,
    checkpoint: Checkpoint,
}

struct Outstanding {
    id: i64,
    end: u64,
    tally: Tally,
}

/// Why a batch cannot be acknowledged or rolled back.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum WrongBatch {
    Unknown,
    Oldest(i64),
}

#[derive(Default)]
pub(super) struct Window {
    pub(super) settings: DeliverySettings,
    pub(super) cursors: Vec<Cursor>,
    held: VecDeque<Held>,
    held_size: usize,
    pending: VecDeque<Pending>,
    acked: u64,
    read: u64,
    end: u64,
    /// The end of the last entry that a cursor must wait for.
    essential: u64,
    unread_bytes: usize,
    outstanding: VecDeque<Outstanding>,
    last_id: i64,
    /// Batches up to this id were taken back by the server, which their consumer cannot know.
    voided_id: i64,
}

impl Window {
    /// Drops every entry, to be filled again from `cursors`.
    pub(super) fn reset(&mut self, cursors: Vec<Cursor>) {
        let (settings, last_id) = (self.settings.clone(), self.last_id);
        *self = Self { settings, cursors, last_id, voided_id: last_id, ..Self::default() };
    }

    /// Keeps clear of the ids that an earlier run of the instance gave out, whose acks may yet come.
    pub(super) fn pass_id(&mut self, id: i64) {
        if id > self.last_id {
            (self.last_id, self.voided_id) = (id, id);
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.held_size >= self.settings.window_bytes
    }

    /// Whether a chunk may be added. Unread signs of life give way, so they never stop a cursor.
    pub(super) fn make_room(&mut self) -> bool {
        if self.is_full() && !self.owes() && self.outstanding.is_empty() {
            (self.acked, self.read, self.unread_bytes) = (self.end, self.end, 0);
            self.release();
        }
        !self.is_full()
    }

    /// Returns whether a cursor has moved.
    pub(super) fn push(&mut self, source: usize, chunk: Chunk) -> bool {
        let (first, before) = (self.end, self.essential);
        let needs = |essential: usize| if essential == 0 { before } else { first + essential as u64 };
        for (essential, checkpoint) in chunk.marks {
            let needs = needs(essential);
            let mut alike = self.pending.iter_mut().rev().take_while(|pending| pending.needs == needs);
            match alike.find(|pending| pending.source == source) {
                Some(pending) => pending.checkpoint = checkpoint,
                None => self.pending.push_back(Pending { needs, source, checkpoint }),
            }
        }
        self.essential = needs(chunk.essential);
        if !chunk.entries.is_empty() {
            self.unread_bytes += chunk.tally.bytes as usize;
            let held =
                Held { source, first, bytes: chunk.bytes, unused: chunk.unused, entries: chunk.entries };
            (self.end, self.held_size) = (held.end(), self.held_size + held.size());
            self.held.push_back(held);
        }
        self.release()
    }

    /// Counts entries that are held elsewhere and are out already. Returns whether a cursor has moved.
    pub(super) fn expect(&mut self, source: usize, count: u64, checkpoint: Option<Checkpoint>) -> bool {
        self.end += count;
        (self.read, self.essential) = (self.end, self.end);
        self.push(
            source,
            Chunk { marks: checkpoint.map(|it| (0, it)).into_iter().collect(), ..Chunk::default() },
        )
    }

    /// Acknowledges the oldest of the entries that are held elsewhere. Returns whether a cursor has moved.
    pub(super) fn confirm(&mut self, count: u64) -> bool {
        self.acked += count;
        self.read = self.end;
        self.release()
    }

    /// The furthest checkpoint that has been read from `source`.
    pub(super) fn head(&self, source: usize) -> Option<&Checkpoint> {
        let newest = self.pending.iter().rev().find(|pending| pending.source == source);
        newest.map(|pending| &pending.checkpoint).or_else(|| self.cursors.get(source)?.anchor())
    }

    pub(super) fn unacknowledged(&self) -> u64 {
        self.end - self.acked
    }

    pub(super) fn unacknowledged_bytes(&self) -> u64 {
        self.unread_bytes as u64 + self.outstanding.iter().map(|batch| batch.tally.bytes).sum::<u64>()
    }

    pub(super) fn oldest_outstanding(&self) -> Tally {
        self.outstanding.front().map(|batch| batch.tally).unwrap_or_default()
    }

    /// Whether a cursor waits for the consumer.
    pub(super) fn owes(&self) -> bool {
        self.essential > self.acked
    }

    /// The source and time of the first entry from `start` in each chunk that a cursor waits for.
    fn times_from(&self, start: u64) -> impl Iterator<Item = (usize, u32)> {
        let held = self.held.iter().take_while(move |held| held.first.max(start) < self.essential);
        held.filter_map(move |held| {
            Some((held.source, held.entries.get(start.saturating_sub(held.first) as usize)?.time))
        })
    }

    pub(super) fn owed_since(&self, source: usize) -> Option<u32> {
        self.times_from(self.acked).find(|(it, _)| *it == source).map(|(_, time)| time)
    }

    pub(super) fn unsent_since(&self) -> Option<(usize, u32)> {
        self.times_from(self.read).next()
    }

    /// The most entries and the bytes that a get of `size` asks for.
    fn budget(&self, size: u32) -> (usize, usize) {
        match self.settings.batch_mode {
            BatchMode::Bytes(unit) => (usize::MAX, unit.saturating_mul(size as usize)),
            BatchMode::Entries => (size as usize, usize::MAX),
        }
    }

    /// Whether a waiting get of `size` has waited enough.
    pub(super) fn satisfies(&self, size: u32) -> bool {
        let (unread, (entries, bytes)) = ((self.end - self.read) as usize, self.budget(size));
        let is_enough = unread >= entries || self.unread_bytes >= bytes || self.is_full();
        unread > 0 && (is_enough || !self.settings.wait_for_full_batch)
    }

    /// The next batch. As in Canal, the entry that crosses a budget of bytes is included.
    pub(super) fn take(&mut self, size: u32) -> Option<Batch> {
        let (max_entries, max_bytes) = self.budget(size);
        let (mut parts, mut count, mut bytes, mut rows, mut is_closed) = (Vec::new(), 0, 0, 0, false);
        for held in self.held.range(self.held.partition_point(|held| held.end() <= self.read)..) {
            let skipped = self.read.saturating_sub(held.first) as usize;
            let start = skipped.checked_sub(1).map_or(0, |last| held.entries[last].end);
            let mut end = start;
            for entry in &held.entries[skipped..] {
                let is_alone = entry.is_ddl && self.settings.isolate_ddl;
                is_closed |= count > 0 && (is_alone || bytes + entry.len as usize > MAX_BATCH_BYTES);
                if is_closed {
                    break;
                }
                (end, count, bytes) = (entry.end, count + 1, bytes + entry.len as usize);
                rows += u64::from(entry.rows);
                is_closed = is_alone || count >= max_entries || bytes > max_bytes;
            }
            parts.extend((end > start).then(|| held.bytes.slice(start as usize..end as usize)));
            if is_closed {
                break;
            }
        }
        if count == 0 {
            return None;
        }
        self.read += count as u64;
        self.unread_bytes -= bytes;
        self.last_id += 1;
        let tally = Tally { entries: count as u64, bytes: bytes as u64, rows };
        self.outstanding.push_back(Outstanding { id: self.last_id, end: self.read, tally });
        Some(Batch { id: self.last_id, parts, tally })
    }

    /// Whether `id` is the oldest outstanding batch, and not one that was voided.
    pub(super) fn is_next(&self, id: i64) -> Result<bool, WrongBatch> {
        match self.outstanding.front() {
            _ if (1..=self.voided_id).contains(&id) => Ok(false),
            Some(oldest) if oldest.id == id => Ok(true),
            Some(oldest) if (oldest.id..=self.last_id).contains(&id) => Err(WrongBatch::Oldest(oldest.id)),
            _ => Err(WrongBatch::Unknown),
        }
    }

    /// Acknowledges the oldest outstanding batch. Returns whether a cursor has moved.
    pub(super) fn ack(&mut self) -> bool {
        self.acked = self.outstanding.pop_front().map_or(self.acked, |batch| batch.end);
        self.release()
    }

    pub(super) fn rollback(&mut self) {
        self.unread_bytes +=
            self.outstanding.drain(..).map(|batch| batch.tally.bytes as usize).sum::<usize>();
        self.read = self.acked;
    }

    fn release(&mut self) -> bool {
        while let Some(held) = self.held.pop_front_if(|held| held.end() <= self.acked) {
            self.held_size -= held.size();
        }
        let due = self.pending.partition_point(|pending| pending.needs <= self.acked);
        for pending in self.pending.drain(..due) {
            self.cursors[pending.source] = Cursor::Exact(pending.checkpoint);
        }
        due > 0
    }
}

#[cfg(test)]
#[path = "window_tests.rs"]
mod tests;
