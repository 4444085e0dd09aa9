//! Changes on their way out: held while their transaction could still be undone, then released.

use canal_model::search::{Found, Opening};

use crate::{Alteration, Batch, Body, Change, Checkpoint, Error, Mark, Origin, Result, SchemaVersion};

/// Canal lets a transaction with nothing in it through this often, as a sign of life.
const SIGN_OF_LIFE_SECONDS: u32 = 5;
const SIGN_OF_LIFE_COUNT: u32 = 8192;

/// After events of this many bytes, it is checked how much of them was kept. It is the size of the largest
/// buffer that a dump is read into.
const SPAN_BYTES: usize = 512 << 10;

/// The events since the last check, and the changes that were made of them.
#[derive(Default)]
struct Span {
    event_bytes: usize,
    changes: usize,
    change_bytes: usize,
}

/// How much of a transaction has been released. Rows are counted, not events, since a replica
/// groups the same rows into other events.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Released {
    /// The GTIDs as of the transaction, when following by them.
    pub(crate) gtids: Option<String>,
    begun: bool,
    pub(crate) rows: u64,
    statements: u64,
}

#[derive(Default)]
struct Throttle {
    timestamp: u32,
    count: u32,
}

impl Throttle {
    fn is_due(&mut self, timestamp: u32) -> bool {
        self.count = self.count.saturating_add(1);
        self.count > SIGN_OF_LIFE_COUNT || timestamp.abs_diff(self.timestamp) > SIGN_OF_LIFE_SECONDS
    }

    /// As `is_due`, and starts over if so.
    fn lets_through(&mut self, timestamp: u32) -> bool {
        let is_due = self.is_due(timestamp);
        if is_due {
            *self = Self { timestamp, count: 0 };
        }
        is_due
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    batch: Batch,
    batch_bytes: usize,
    /// How many of the batch's changes are released. The rest are the open transaction's, and are held.
    ready: usize,
    held_bytes: usize,
    /// What this connection has made of the open transaction, once that is released in parts.
    released: Option<Released>,
    /// What an earlier connection released of the transaction that comes first.
    resumed: Option<Released>,
    /// That of the open group, if a search wants it.
    opening: Option<Opening>,
    /// The batch has that opening.
    is_announced: bool,
    span: Span,
    thin_markers: bool,
    /// Nobody will go on from a checkpoint inside a batch, so each replaces the one before.
    pub(super) keeps_last_mark: bool,
    markers: Throttle,
    empty_transactions: Throttle,
}

impl Outbox {
    pub(super) fn new(resumed: Option<Released>, thin_markers: bool) -> Self {
        Self { resumed, thin_markers, ..Self::default() }
    }

    pub(super) fn hold(&mut self, change: Change) {
        self.hold_made(|| change);
    }

    #[inline(always)]
    pub(super) fn hold_made(&mut self, make: impl FnOnce() -> Change) {
        let mut size = 0;
        push_made(&mut self.batch.changes, || {
            let change = make();
            size = change.body.size();
            change
        });
        self.held_bytes += size;
        self.span.changes += 1;
        self.span.change_bytes += size;
    }

    /// Rows share the buffer that they were read into. Where most of the events are filtered out, they
    /// would keep far more memory alive than they count, so they get a copy of their own.
    #[inline]
    pub(super) fn count_event(&mut self, len: usize) {
        self.span.event_bytes += len;
        if self.span.event_bytes >= SPAN_BYTES {
            self.end_span(len);
        }
    }

    #[cold]
    fn end_span(&mut self, next_len: usize) {
        // The event that was counted last is not decoded yet, so it belongs to the next span.
        let span = std::mem::replace(&mut self.span, Span { event_bytes: next_len, ..Span::default() });
        if span.change_bytes < (span.event_bytes - next_len) / 4 || span.change_bytes < SPAN_BYTES / 4 {
            self.batch.changes.iter_mut().rev().take(span.changes).for_each(detach);
        }
    }

    #[inline]
    fn held(&self) -> &[Change] {
        &self.batch.changes[self.ready..]
    }

    pub(super) fn held_count(&self) -> usize {
        self.held().len()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Keeps the first `count` held changes, and the begin in any case.
    pub(super) fn keep(&mut self, count: usize) {
        let begin = usize::from(matches!(self.held().first(), Some(Change { body: Body::Begin { .. }, .. })));
        let kept = count.max(begin).min(self.held_count());
        let dropped = self.batch.changes.drain(self.ready + kept..);
        self.held_bytes -= dropped.map(|change| change.body.size()).sum::<usize>();
    }

    pub(super) fn drop_held(&mut self) {
        self.held_bytes = 0;
        self.batch.changes.truncate(self.ready);
    }

    pub(super) fn take_held(&mut self) -> Vec<Change> {
        self.held_bytes = 0;
        self.batch.changes.drain(self.ready..).collect()
    }

    pub(super) fn add_version(&mut self, version: SchemaVersion) {
        self.batch.versions.push(version);
    }

    pub(super) fn add_doubt(&mut self, doubt: String) {
        self.batch.doubts.push(doubt);
    }

    pub(super) fn add_alteration(&mut self, alteration: Alteration) {
        self.batch.alterations.push(alteration);
    }

    #[inline]
    pub(super) fn found(&mut self) -> &mut Found {
        &mut self.batch.found
    }

    #[inline]
    pub(super) fn open(&mut self, opening: Option<Opening>) {
        self.opening = opening;
        self.is_announced = false;
    }

    #[inline]
    pub(super) fn opening(&mut self) -> Option<&mut Opening> {
        self.opening.as_mut()
    }

    /// Says whose the changes are that come next.
    #[inline]
    fn announce(&mut self, opening: Option<Opening>) {
        if let Some(opening) = opening.filter(|_| !self.is_announced) {
            self.batch.found.openings.push(Opening { after: self.ready, ..opening });
            self.is_announced = true;
        }
    }

    /// Part of the open transaction has left, over this connection or an earlier one.
    #[inline]
    pub(super) fn is_streaming(&self) -> bool {
        self.released.is_some() || self.resumed.is_some()
    }

    /// How much consumers have been given of a transaction that is not over.
    pub(super) fn progress(&self) -> Option<Released> {
        match (&self.released, &self.resumed) {
            (Some(now), Some(earlier)) => Some(Released {
                rows: now.rows.max(earlier.rows),
                statements: now.statements.max(earlier.statements),
                ..earlier.clone()
            }),
            (now, earlier) => now.as_ref().or(earlier.as_ref()).cloned(),
        }
    }

    /// Releases the held changes ahead of their transaction's end, less what was released before.
    pub(super) fn release_part(&mut self, gtids: Option<&str>) -> Result<()> {
        let mut now = self
            .released
            .take()
            .unwrap_or_else(|| Released { gtids: gtids.map(Into::into), ..Released::default() });
        let earlier = self
            .resumed
            .clone()
            .unwrap_or_else(|| Released { gtids: now.gtids.clone(), ..Released::default() });
        if earlier.gtids != now.gtids {
            return Err(Error::definite(
                "the link broke in the middle of a transaction, and the server now sends another one first; \
                 restart the instance, which repeats the unfinished transaction",
            ));
        }
        self.announce(self.opening.clone());
        for mut change in self.take_held() {
            let is_new = match &mut change.body {
                Body::Begin { .. } => {
                    now.begun = true;
                    !earlier.begun && !self.thin_markers
                }
                Body::Rows(plan, rows) => {
                    let count = rows.skip(&plan.layout, earlier.rows.saturating_sub(now.rows));
                    now.rows += count.map_err(|cause| Error::damaged(&change.origin.position(), cause))?;
                    now.rows > earlier.rows
                }
                Body::Statement(_) | Body::End { .. } => {
                    now.statements += 1;
                    now.statements > earlier.statements || now.rows > earlier.rows
                }
            };
            if is_new {
                self.batch_bytes += change.body.size();
                self.batch.changes.push(change);
                self.ready += 1;
            }
        }
        self.released = Some(now);
        Ok(())
    }

    /// Ends the open group: releases what is held, then the `end` with its id, and marks `checkpoint` behind them.
    #[inline(always)]
    pub(super) fn finish(
        &mut self,
        end: Option<(&Origin, u64)>,
        checkpoint: &Checkpoint,
        lost_rows: bool,
    ) -> Result<()> {
        let in_parts = self.is_streaming();
        if in_parts {
            self.release_part(checkpoint.gtids.as_ref().map(|stamp| stamp.executed()))?;
            (self.released, self.resumed) = (None, None);
        }
        let is_marker = |change: &Change| matches!(change.body, Body::Begin { .. });
        let is_remark = |change: &Change| {
            lost_rows && matches!(&change.body, Body::Statement(text) if text.kind.is_none())
        };
        let is_filler = !in_parts && self.held().iter().all(|change| is_marker(change) || is_remark(change));
        let is_empty = is_filler && self.held().iter().all(is_marker);
        let opening = self.opening.take();
        self.batch.found.count += u64::from(opening.is_some());
        if is_empty
            && (self.held().is_empty()
                || end.is_none()
                || !self.empty_transactions.lets_through(checkpoint.timestamp))
        {
            self.batch.changes.truncate(self.ready);
        } else {
            if self.thin_markers
                && self.held().first().is_some_and(is_marker)
                && !self.markers.is_due(checkpoint.timestamp)
            {
                self.batch.changes.remove(self.ready);
            }
            self.announce(opening);
            self.batch.transactions += u64::from(end.is_some());
            if let Some((origin, xid)) = end
                && (!self.thin_markers || self.markers.lets_through(checkpoint.timestamp))
            {
                let end = || Change {
                    origin: origin.clone(),
                    gtids: checkpoint.gtids.clone(),
                    body: Body::End { xid },
                };
                push_made(&mut self.batch.changes, end);
            }
            self.ready = self.batch.changes.len();
            // Each transaction holds its own text of the set, which can be kilobytes long.
            self.batch_bytes += checkpoint.gtids.as_ref().map_or(0, |stamp| stamp.executed().len());
            self.batch_bytes += self.held_bytes;
        }
        self.held_bytes = 0;
        self.mark(checkpoint, is_filler);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn mark(&mut self, checkpoint: &Checkpoint, after_filler: bool) {
        let after = self.ready;
        let mark = || Mark { after, after_filler, checkpoint: checkpoint.clone() };
        match self.batch.marks.last_mut() {
            Some(last) if last.after == after => last.checkpoint = checkpoint.clone(),
            Some(last) if self.keeps_last_mark => *last = mark(),
            _ => push_made(&mut self.batch.marks, mark),
        }
    }

    /// The size of what `take` would give.
    #[inline]
    pub(super) fn ready_bytes(&self) -> usize {
        self.batch_bytes
    }

    pub(super) fn take(&mut self) -> Option<Batch> {
        if self.ready == 0 && self.batch.marks.is_empty() {
            return None;
        }
        self.batch_bytes = 0;
        self.is_announced = false;
        self.batch.is_open = self.is_streaming();
        let mut changes = a_little_longer(&self.batch.changes);
        changes.extend(self.batch.changes.drain(std::mem::take(&mut self.ready)..));
        let marks = a_little_longer(&self.batch.marks);
        let found = Found { openings: a_little_longer(&self.batch.found.openings), ..Found::default() };
        Some(std::mem::replace(&mut self.batch, Batch { changes, marks, found, ..Batch::default() }))
    }
}

/// As `push`, but the room is found first, so that the item is made in its place and not copied there.
#[inline(always)]
fn push_made<T>(list: &mut Vec<T>, make: impl FnOnce() -> T) {
    list.extend(std::iter::once_with(make));
}

/// An empty list that is unlikely to be moved while it grows about as long as `last`.
fn a_little_longer<T>(last: &[T]) -> Vec<T> {
    Vec::with_capacity(last.len() + last.len() / 8)
}

/// Gives the rows of `change` a buffer of their own.
pub(crate) fn detach(change: &mut Change) {
    if let Body::Rows(_, rows) = &mut change.body {
        rows.detach();
    }
}
