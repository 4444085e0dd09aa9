//! A batch of changes, encoded as the records of one send.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::iter::Peekable;
use std::sync::Arc;

use canal_connector::Record;
use canal_source::{Body, Change, Checkpoint, Error, Mark};

use super::outbox::Outbox;
use super::oversize::Limits;
use super::packer::Packer;
use super::placement::Placement;
use crate::subscription::Encode;

/// A row can grow a hundredfold when it is encoded, so one batch may make several parcels.
const MAX_PARCEL_BYTES: usize = 2 << 20;

pub(super) struct Parcel {
    pub(super) records: Vec<Record>,
    /// The memory that the records take, here and in a broker's client.
    pub(super) size: usize,
    pub(super) rows: u64,
    pub(super) dead_letters: u64,
    /// That of the first change, in seconds since the epoch.
    pub(super) time: u32,
    /// The topics that have a configured partition count.
    pub(super) topics: Vec<(Arc<str>, u32)>,
    /// Where the cursor goes once these records, and all before them, are confirmed.
    pub(super) checkpoint: Option<Checkpoint>,
}

/// What is left to encode of a batch.
pub(super) struct Unpacked {
    pub(super) outbox: Arc<Outbox>,
    pub(super) limits: Limits,
    pub(super) source: usize,
    pub(super) batch_id: i64,
    pub(super) changes: Vec<Change>,
    /// For each change, how many before it came from the same event. Empty unless ids are wanted.
    pub(super) ordinals: Vec<u64>,
    pub(super) marks: Peekable<std::vec::IntoIter<Mark>>,
    pub(super) done: usize,
}

impl Encode for Unpacked {
    type Chunk = Parcel;

    fn size(&self) -> usize {
        self.changes[self.done..].iter().map(|change| change.body.size()).sum()
    }

    fn encode(mut self) -> (Parcel, Result<Option<Self>, Error>) {
        let mut packer = Packer::new(&self.outbox.sink, self.limits, self.source, self.batch_id);
        // By the address of the table's plan.
        let (mut placements, mut checkpoint) =
            (HashMap::<_, _, foldhash::fast::RandomState>::default(), None);
        let mut topics = Vec::new();
        let mut place = |change: &Change, plan| {
            let placement =
                Placement::new(self.outbox.route(change)?, plan, self.outbox.sink.settings.format);
            topics.extend(placement.route.partitions.map(|count| (placement.route.topic.clone(), count)));
            Ok::<_, Error>(placement)
        };
        let time = self.changes.get(self.done).map_or(0, |change| change.origin.timestamp);
        let mut marker_placement = None;
        let mut pack = || loop {
            while let Some(mark) = self.marks.next_if(|mark| mark.after <= self.done) {
                checkpoint = Some(mark.checkpoint);
            }
            let Some(change) = self.changes.get(self.done) else { break Ok(false) };
            if packer.size() >= MAX_PARCEL_BYTES {
                break Ok(true);
            }
            let of_statement;
            let placement = match &change.body {
                Body::Rows(plan, _) => match placements.entry(Arc::as_ptr(plan)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(slot) => slot.insert(place(change, Some(plan))?),
                },
                Body::Statement(_) => {
                    of_statement = place(change, None)?;
                    &of_statement
                }
                _ => match &mut marker_placement {
                    Some(known) => known,
                    slot => slot.insert(place(change, None)?),
                },
            };
            packer.add(change, self.ordinals.get(self.done).copied(), placement)?;
            self.done += 1;
        };
        let has_more = pack();
        let parcel = Parcel { topics, checkpoint, time, ..packer.finish() };
        (parcel, has_more.map(|has_more| has_more.then_some(self)))
    }
}
