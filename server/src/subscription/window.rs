//! A subscription's one queue: the messages that are encoded and not yet confirmed, and the checkpoints
//! between them. No I/O and no waiting.
//!
//! Messages are numbered from 0, and `confirmed <= taken <= end`.

use std::collections::VecDeque;
use std::sync::Arc;

use canal_connector::sink::{Parcel, Tally};
use canal_meta::Cursor;
use canal_model::snapshot::progress::Job;
use canal_model::{Checkpoint, SnapshotOrder, SnapshotProgress};

use super::boundary::{Boundary, Continuation};
use super::inner_marks::{InnerMarks, MarkQueue};
use crate::budget::Share;

/// What is added to a window at once. Its numbers count from the parcel's first message.
#[derive(Default)]
pub(crate) struct Addition {
    pub(crate) source: usize,
    pub(crate) parcel: Option<Parcel>,
    /// That of the first change, in seconds since the epoch.
    pub(crate) time: u32,
    /// How many leading messages a cursor must wait for.
    pub(crate) essential: u64,
    /// They lie ahead of the boundaries.
    pub(crate) inner_marks: InnerMarks,
    pub(crate) boundaries: Vec<Boundary>,
}

impl Addition {
    pub(crate) fn checkpoints_mut(&mut self) -> impl Iterator<Item = &mut Checkpoint> {
        self.inner_marks
            .checkpoints_mut()
            .chain(self.boundaries.iter_mut().filter_map(|it| it.checkpoint.as_mut()))
    }
}

/// Where a window is cut, so that what follows is read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cut {
    /// At the first boundary past the next parcel, so that the consumer finds something when it returns.
    AfterNextParcel,
    /// At the first boundary that the consumer has not taken messages past. Nothing repeats.
    AfterTransaction,
    /// Right behind what the consumer has taken. A transaction that it has taken part of repeats whole.
    AtOnce,
}

struct Held {
    source: usize,
    first: u64,
    /// A cut can leave fewer messages than the parcel has.
    end: u64,
    time: u32,
    parcel: Arc<Parcel>,
}

impl Held {
    fn size(&self) -> usize {
        size_of::<Self>() + size_of::<Parcel>() + self.parcel.size
    }

    /// The bytes of its messages from number `start` on.
    fn bytes_from(&self, start: u64) -> u64 {
        let range = start.saturating_sub(self.first) as usize..(self.end - self.first) as usize;
        match self.parcel.extents.get(range) {
            Some(extents) => extents.iter().map(|extent| u64::from(extent.len)).sum(),
            None => self.parcel.tally.bytes,
        }
    }
}

/// How far one source's messages are confirmed.
#[derive(Clone, Default)]
pub(super) struct Passed {
    pub(super) cursor: Cursor,
    continuation: Continuation,
    /// The last snapshot whose end was confirmed.
    pub(super) finished: Option<Box<Job>>,
}

pub(super) struct Window {
    pub(super) limit: usize,
    pub(super) sources: Vec<Passed>,
    held: VecDeque<Held>,
    held_size: usize,
    share: Share,
    /// Those that are not passed yet. Each source's last is among them, while earlier ones may be in `inner_marks`.
    boundaries: VecDeque<Boundary>,
    inner_marks: MarkQueue,
    /// Where the last one that was passed lies, if a stream can go on exactly from there.
    passed_at: Option<u64>,
    /// How many messages the last checkpoint that was passed has waited for.
    pub(super) cursors_at: u64,
    confirmed: u64,
    taken: u64,
    end: u64,
    /// The end of the last message that a cursor must wait for.
    essential: u64,
    unconfirmed_bytes: u64,
    untaken_bytes: u64,
}

impl Window {
    pub(super) fn new(limit: usize, cursors: Vec<Cursor>, share: Share) -> Self {
        Self {
            limit,
            sources: cursors.into_iter().map(|cursor| Passed { cursor, ..Passed::default() }).collect(),
            held: VecDeque::new(),
            held_size: 0,
            share,
            boundaries: VecDeque::new(),
            inner_marks: MarkQueue::default(),
            passed_at: Some(0),
            cursors_at: 0,
            confirmed: 0,
            taken: 0,
            end: 0,
            essential: 0,
            unconfirmed_bytes: 0,
            untaken_bytes: 0,
        }
    }

    pub(super) fn cursors(&self) -> Vec<Cursor> {
        self.sources.iter().map(|source| source.cursor.clone()).collect()
    }

    /// The memory that it holds.
    pub(super) fn size(&self) -> usize {
        self.share.bytes()
    }

    pub(super) fn is_full(&self) -> bool {
        self.held_size >= self.limit
    }

    /// Returns whether a cursor has moved.
    pub(super) fn push(&mut self, addition: Addition) -> bool {
        let Addition { source, parcel, time, essential, inner_marks, boundaries } = addition;
        let (first, before) = (self.end, self.essential);
        let absolute = |needs: u64| if needs == 0 { before } else { first + needs };
        self.inner_marks.push(source, first, inner_marks);
        for boundary in boundaries {
            self.add_boundary(Boundary {
                at: first + boundary.at,
                needs: absolute(boundary.needs),
                ..boundary
            });
        }
        self.essential = absolute(essential);
        if let Some(parcel) = parcel.filter(|parcel| parcel.tally.messages > 0) {
            self.end += parcel.tally.messages;
            self.unconfirmed_bytes += parcel.tally.bytes;
            self.untaken_bytes += parcel.tally.bytes;
            let held = Held { source, first, end: self.end, time, parcel: Arc::new(parcel) };
            self.held_size += held.size();
            self.held.push_back(held);
        }
        self.release()
    }

    /// Boundaries that are passed together become one, so filtered traffic takes no memory.
    fn add_boundary(&mut self, mut boundary: Boundary) {
        let mut alike = self.boundaries.iter().rev().take_while(|it| it.needs == boundary.needs);
        if let Some(from_back) = alike.position(|it| it.source == boundary.source)
            && let Some(earlier) = self.boundaries.remove(self.boundaries.len() - 1 - from_back)
        {
            boundary.checkpoint = boundary.checkpoint.or(earlier.checkpoint);
            boundary.finished = boundary.finished.or(earlier.finished);
        }
        self.boundaries.push_back(boundary);
    }

    /// Each parcel that has messages left to take, and the range of those within it.
    pub(super) fn untaken(&self) -> impl Iterator<Item = (&Arc<Parcel>, std::ops::Range<usize>)> {
        let rest = self.held.range(self.held.partition_point(|held| held.end <= self.taken)..);
        rest.map(|it| {
            (&it.parcel, self.taken.saturating_sub(it.first) as usize..(it.end - it.first) as usize)
        })
    }

    pub(super) fn untaken_tally(&self) -> Tally {
        Tally { messages: self.end - self.taken, bytes: self.untaken_bytes, rows: 0 }
    }

    /// Notes that the next messages have gone to the consumer. Returns the number of the one after them.
    pub(super) fn take(&mut self, tally: Tally) -> u64 {
        self.taken += tally.messages;
        self.untaken_bytes -= tally.bytes;
        self.taken
    }

    /// The cursors once all that is taken is confirmed; `None` if that ends inside a transaction.
    pub(super) fn cursors_of_taken(&self) -> Option<Vec<Cursor>> {
        debug_assert_eq!(
            self.inner_marks.size(),
            0,
            "only a target asks, and its parcels are confirmed whole"
        );
        let due = self.boundaries.range(..self.boundaries.partition_point(|it| it.needs <= self.taken));
        let due = due.rev().filter_map(|it| Some((it, it.checkpoint.as_ref()?)));
        let cursor = |(source, passed): (usize, &Passed)| {
            let last = due.clone().find(|(it, _)| it.source == source);
            last.map_or_else(|| passed.cursor.clone(), |(_, checkpoint)| Cursor::Exact(checkpoint.clone()))
        };
        let at = due.clone().next().map_or(self.cursors_at, |(it, _)| it.needs);
        (at == self.taken).then(|| self.sources.iter().enumerate().map(cursor).collect())
    }

    /// Confirms the oldest messages that were taken. Returns whether a cursor has moved.
    pub(super) fn confirm(&mut self, tally: Tally) -> bool {
        self.confirmed += tally.messages;
        self.unconfirmed_bytes -= tally.bytes;
        self.release()
    }

    /// Makes all that is not confirmed come again.
    pub(super) fn take_back(&mut self) {
        self.taken = self.confirmed;
        self.untaken_bytes = self.unconfirmed_bytes;
    }

    /// Drops signs of life that nobody has taken, so that they never stop a cursor.
    pub(super) fn drop_filler(&mut self) {
        if !self.owes() && self.taken == self.confirmed {
            let filler = self.untaken_tally();
            self.take(filler);
            self.confirm(filler);
        }
    }

    fn release(&mut self) -> bool {
        while let Some(held) = self.held.pop_front_if(|held| held.end <= self.confirmed) {
            self.held_size -= held.size();
        }
        while let Some(boundary) = self.inner_marks.pass(self.confirmed) {
            self.boundaries.insert(self.boundaries.partition_point(|it| it.needs < boundary.needs), boundary);
        }
        let mut has_moved = false;
        while let Some(boundary) = self.boundaries.pop_front_if(|it| it.needs <= self.confirmed) {
            let passed = &mut self.sources[boundary.source];
            self.passed_at = boundary.continuation.is_some().then_some(boundary.at);
            passed.continuation = boundary.continuation.unwrap_or_default();
            passed.finished = boundary.finished.or(passed.finished.take());
            if let Some(checkpoint) = boundary.checkpoint {
                passed.cursor = Cursor::Exact(checkpoint);
                self.cursors_at = boundary.needs;
                has_moved = true;
            }
        }
        self.count_memory();
        has_moved
    }

    fn count_memory(&mut self) {
        self.share
            .set(self.held_size + self.inner_marks.size() + self.boundaries.len() * size_of::<Boundary>());
    }

    /// Makes a boundary of every inner mark, for an edit that may touch any of them.
    fn unpack_marks(&mut self) {
        if self.inner_marks.size() > 0 {
            let marks = std::mem::take(&mut self.inner_marks);
            let mut all = Vec::from_iter(marks.into_boundaries().chain(self.boundaries.drain(..)));
            all.sort_by_key(|it| it.needs);
            self.boundaries = all.into();
            self.count_memory();
        }
    }

    /// Drops messages that are not taken, as `cut` says. Returns false, and drops none, if it finds no place.
    pub(super) fn cut(&mut self, cut: Cut) -> bool {
        self.unpack_marks();
        let earliest = match cut {
            Cut::AfterNextParcel => {
                self.untaken().next().map_or(0, |(_, range)| range.len() as u64) + self.taken
            }
            Cut::AfterTransaction | Cut::AtOnce => self.taken,
        };
        let exact = self.boundaries.iter().filter(|it| it.continuation.is_some()).map(|it| it.at);
        let first_exact = self.passed_at.into_iter().chain(exact).find(|at| *at >= earliest);
        let Some(end) = (if cut == Cut::AtOnce { Some(earliest) } else { first_exact }) else { return false };

        while let Some(last) = self.held.back_mut().filter(|last| last.end > end) {
            let bytes = last.bytes_from(end);
            self.unconfirmed_bytes -= bytes;
            self.untaken_bytes -= bytes;
            last.end = end;
            if let Some(dropped) = self.held.pop_back_if(|last| last.first >= end) {
                self.held_size -= dropped.size();
            }
        }
        self.end = end;
        self.essential = self.essential.min(end);
        self.boundaries.retain(|it| it.needs <= end);
        self.boundaries.iter_mut().for_each(|it| it.at = it.at.min(end));
        self.passed_at = self.passed_at.map(|at| at.min(end));
        if cut == Cut::AtOnce {
            self.go_back_to_checkpoints();
        }
        self.release();
        true
    }

    /// The stream goes on from each source's last checkpoint, whatever was taken past that.
    fn go_back_to_checkpoints(&mut self) {
        for source in 0..self.sources.len() {
            let mut continuation = self.resume_point(source).1;
            continuation.bookmark.rewind();
            continuation.last_event = None;
            let (at, needs, continuation) = (self.end, self.essential, Some(continuation));
            self.add_boundary(Boundary { source, at, needs, checkpoint: None, continuation, finished: None });
        }
    }

    /// Where reading `source` goes on, provided that the window ends at a boundary.
    pub(super) fn resume_point(&self, source: usize) -> (Cursor, Continuation) {
        let last = self.boundaries.iter().rfind(|it| it.source == source);
        let passed = &self.sources[source];
        let continuation = last.map_or(Some(&passed.continuation), |it| it.continuation.as_ref());
        let cursor = self
            .last_checkpoint(source)
            .map_or_else(|| passed.cursor.clone(), |it| Cursor::Exact(it.clone()));
        (cursor, continuation.cloned().unwrap_or_default())
    }

    fn last_checkpoint(&self, source: usize) -> Option<&Checkpoint> {
        self.boundaries.iter().rev().filter(|it| it.source == source).find_map(|it| it.checkpoint.as_ref())
    }

    /// The furthest checkpoint that has been read from `source`.
    pub(super) fn head(&self, source: usize) -> Option<&Checkpoint> {
        self.last_checkpoint(source).or_else(|| self.sources.get(source)?.cursor.anchor())
    }

    /// Makes `order` part of the cursor and of every checkpoint that may become the cursor.
    pub(super) fn apply(&mut self, source: usize, order: &SnapshotOrder) {
        self.unpack_marks();
        let Passed { cursor: Cursor::Exact(cursor), finished, .. } = &mut self.sources[source] else {
            return;
        };
        let boundaries = self.boundaries.iter_mut().filter(|it| it.source == source);
        let is_cancel = matches!(order, SnapshotOrder::Cancel);
        finished.take_if(|_| is_cancel);
        let later = boundaries.filter_map(|it| {
            it.finished.take_if(|_| is_cancel);
            it.checkpoint.as_mut()
        });
        apply_to_all(order, [cursor].into_iter().chain(later));
    }

    /// The numbers of the first unconfirmed message, and of the first that is not taken.
    pub(super) fn progress(&self) -> (u64, u64) {
        (self.confirmed, self.taken)
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn unconfirmed(&self) -> Tally {
        Tally { messages: self.end - self.confirmed, bytes: self.unconfirmed_bytes, rows: 0 }
    }

    /// Whether a cursor waits for the consumer.
    pub(super) fn owes(&self) -> bool {
        self.essential > self.confirmed
    }

    /// Whether reading on is of no use to the consumer yet: it has more to take, or must confirm to make room.
    pub(super) fn awaits_consumer(&self) -> bool {
        self.essential > self.taken || self.is_full() && self.owes()
    }

    /// The source and time of the first message from `start` in each parcel that a cursor waits for.
    fn times_from(&self, start: u64) -> impl Iterator<Item = (usize, u32)> {
        let held = self.held.iter().take_while(move |held| held.first.max(start) < self.essential);
        held.filter(move |held| held.end > start).map(move |held| {
            let extent = held.parcel.extents.get(start.saturating_sub(held.first) as usize);
            (held.source, extent.map_or(held.time, |extent| extent.time))
        })
    }

    pub(super) fn owed_since(&self, source: usize) -> Option<u32> {
        self.times_from(self.confirmed).find(|(it, _)| *it == source).map(|(_, time)| time)
    }

    pub(super) fn untaken_since(&self) -> Option<(usize, u32)> {
        self.times_from(self.taken).next()
    }
}

/// Checkpoints that shared their progress go on sharing it.
pub(crate) fn apply_to_all<'a>(order: &SnapshotOrder, checkpoints: impl Iterator<Item = &'a mut Checkpoint>) {
    let mut last: Option<[Option<Arc<SnapshotProgress>>; 2]> = None;
    for checkpoint in checkpoints {
        let before = checkpoint.snapshot.take();
        last.take_if(|[earlier, _]| *earlier != before);
        let [_, after] = last.get_or_insert_with(|| [before.clone(), order.apply(before.as_deref())]);
        checkpoint.snapshot.clone_from(after);
    }
}
