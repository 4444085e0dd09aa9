//! One batch on its way from the reader into the window.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use canal_connector::sink::{Encoder, Parcel};
use canal_model::snapshot::progress::Job;
use canal_model::{Change, Checkpoint, Mark};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use tokio_util::task::AbortOnDropHandle;

use super::fault::internal_fault;
use crate::budget::Share;
use crate::subscription::{Addition, Boundary, Continuation, InnerMarks};
use crate::{Error, Result};

/// A smaller batch is encoded on the spot, since handing it to another core takes longer.
const SPAWN_BYTES: usize = 32 << 10;
/// A row can grow a hundredfold when it is encoded, so a batch is encoded only this far at a time.
const MAX_ENCODED_BYTES: usize = 4 << 20;
/// What a batch counts as in the budget until it is encoded, in times its size.
const USUAL_GROWTH: usize = 4;

/// The changes of a batch, while some are left to encode.
pub(super) struct Unencoded {
    changes: Arc<Vec<Change>>,
    encoder: Box<dyn Encoder>,
    size: usize,
    done: usize,
}

impl Unencoded {
    pub(super) fn new(changes: Arc<Vec<Change>>, encoder: Box<dyn Encoder>) -> Self {
        Self { size: changes.iter().map(|change| change.body.size()).sum(), changes, encoder, done: 0 }
    }
}

enum Rest {
    Changes(Unencoded),
    /// The next change cannot be encoded.
    Failure(Error),
    Nothing,
}

pub(super) struct Encoding {
    pub(super) source: usize,
    /// Each with the time of its first change.
    parcels: VecDeque<(Parcel, u32)>,
    rest: Rest,
    marks: VecDeque<Mark>,
    /// How many changes have gone into the window.
    pushed: usize,
    pub(super) continuation: Continuation,
    finished: Option<Box<Job>>,
    share: Share,
}

/// What an [`Encoding`] has for the window.
pub(super) enum Next {
    Part(Addition),
    Last(Addition),
}

impl Encoding {
    pub(super) fn new(
        source: usize,
        changes: Option<Unencoded>,
        marks: Vec<Mark>,
        (continuation, finished): (Continuation, Option<Job>),
        share: Share,
    ) -> Self {
        let (rest, finished) = (changes.map_or(Rest::Nothing, Rest::Changes), finished.map(Box::new));
        Self {
            source,
            parcels: VecDeque::new(),
            rest,
            marks: marks.into(),
            pushed: 0,
            continuation,
            finished,
            share,
        }
    }

    fn unencoded_size(&self) -> usize {
        if let Rest::Changes(changes) = &self.rest { changes.size } else { 0 }
    }

    pub(super) fn is_worth_a_task(&self) -> bool {
        self.unencoded_size() >= SPAWN_BYTES
    }

    /// Encodes the first parcels, beside those of other batches if that is worth it.
    pub(super) fn begin(mut self) -> BoxFuture<'static, Result<Self>> {
        if !self.is_worth_a_task() {
            self.encode_more();
            return ready(Ok(self)).boxed();
        }
        self.share.set(self.unencoded_size() * USUAL_GROWTH);
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            self.encode_more();
            self
        }));
        task.map(|encoded| encoded.map_err(|_| internal_fault())).boxed()
    }

    fn encode_more(&mut self) {
        let mut bytes = 0;
        while bytes < MAX_ENCODED_BYTES
            && let Rest::Changes(Unencoded { changes, encoder, done, .. }) = &mut self.rest
        {
            let time = changes[*done].origin.timestamp;
            let Ok((parcel, outcome)) = catch_unwind(AssertUnwindSafe(|| encoder.encode(changes, *done)))
            else {
                self.rest = Rest::Failure(internal_fault());
                break;
            };
            *done += parcel.changes;
            bytes += parcel.size;
            self.parcels.push_back((parcel, time));
            match outcome {
                Err(error) => self.rest = Rest::Failure(error.into()),
                Ok(()) if *done == changes.len() => self.rest = Rest::Nothing,
                Ok(()) => {}
            }
        }
        self.count_memory();
    }

    fn count_memory(&mut self) {
        self.share
            .set(self.unencoded_size() + self.parcels.iter().map(|(parcel, _)| parcel.size).sum::<usize>());
    }

    pub(super) fn checkpoints_mut(&mut self) -> impl Iterator<Item = &mut Checkpoint> {
        self.marks.iter_mut().map(|mark| &mut mark.checkpoint)
    }

    pub(super) fn last_checkpoint(&self) -> Option<&Checkpoint> {
        self.marks.back().map(|mark| &mark.checkpoint)
    }

    /// The next parcel with its boundaries. After [`Next::Last`] or an error it has nothing more.
    pub(super) fn next(&mut self) -> Result<Next> {
        if self.parcels.is_empty() {
            self.encode_more();
        }
        let (parcel, time) = self.parcels.pop_front().unzip();
        if let (None, Rest::Failure(error)) = (&parcel, &self.rest) {
            return Err(error.clone());
        }
        self.count_memory();
        let mut addition = Addition { source: self.source, time: time.unwrap_or(0), ..Addition::default() };
        let (changes, messages) = parcel.as_ref().map_or((0, 0), |it| (it.changes, it.tally.messages));
        let is_divisible = parcel.as_ref().is_none_or(|parcel| parcel.extents.len() == changes);
        addition.parcel = parcel;
        if is_divisible {
            self.place_each_mark(&mut addition, changes);
        } else {
            self.place_last_mark(&mut addition, changes, messages);
        }
        self.pushed += changes;
        if !self.parcels.is_empty() || !matches!(self.rest, Rest::Nothing) {
            return Ok(Next::Part(addition));
        }
        let continuation = Some(self.continuation.clone());
        let end = Boundary::exact(self.source, messages, addition.essential, None);
        addition.boundaries.push(Boundary { continuation, finished: self.finished.take(), ..end });
        Ok(Next::Last(addition))
    }

    /// For a parcel whose messages are its changes.
    fn place_each_mark(&mut self, addition: &mut Addition, changes: usize) {
        let mut count = self.marks.partition_point(|mark| mark.after <= self.pushed + changes);
        if count > 1 && self.marks.range(..count).all(|mark| mark.after > self.pushed && !mark.after_filler) {
            addition.inner_marks =
                InnerMarks { earlier_changes: self.pushed, marks: self.marks.drain(..count - 1).collect() };
            count = 1;
        }
        addition.boundaries.reserve(count + 1);
        addition.boundaries.extend(self.marks.drain(..count).map(|mark| {
            let at = (mark.after - self.pushed) as u64;
            if !mark.after_filler {
                addition.essential = at;
            }
            Boundary::exact(self.source, at, addition.essential, Some(mark.checkpoint))
        }));
        let tail = addition.boundaries.last().map_or(0, |last| last.at)..changes as u64;
        if !tail.is_empty() && !self.marks.front().is_some_and(|mark| mark.after_filler) {
            addition.essential = tail.end;
        }
    }

    /// For a parcel that is confirmed whole.
    fn place_last_mark(&mut self, addition: &mut Addition, changes: usize, messages: u64) {
        let end = self.pushed + changes;
        addition.essential = messages;
        // A checkpoint that lies ahead of the parcel must not seem to end it.
        let ahead =
            self.marks.drain(..self.marks.partition_point(|mark| mark.after <= self.pushed)).next_back();
        addition
            .boundaries
            .extend(ahead.map(|mark| Boundary::exact(self.source, 0, 0, Some(mark.checkpoint))));
        let last = self.marks.drain(..self.marks.partition_point(|mark| mark.after <= end)).next_back();
        if let Some(mark) = last {
            let mut boundary = Boundary::exact(self.source, messages, messages, Some(mark.checkpoint));
            boundary.continuation.take_if(|_| mark.after < end);
            addition.boundaries.push(boundary);
        }
    }
}
