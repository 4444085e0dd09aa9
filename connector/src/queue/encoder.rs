//! A batch of changes, encoded as the records of one send or more.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use canal_model::{Body, Change, Error};

use super::oversize::Limits;
use super::packer::Packer;
use super::placement::Placement;
use super::settings::SinkSettings;
use super::topics::{Counts, Topics};
use crate::Record;
use crate::sink::{Encoder, Parcel, Tally};

/// A row can grow a hundredfold when it is encoded, so one batch may make several parcels.
const MAX_PARCEL_BYTES: usize = 2 << 20;

/// A parcel's payload.
pub(super) struct Records {
    pub(super) records: Vec<Record>,
    /// The topics that have a partition count.
    pub(super) partitioned: Vec<(Arc<str>, u32)>,
}

pub(super) struct QueueEncoder {
    pub(super) settings: Arc<SinkSettings>,
    pub(super) topics: Arc<Topics>,
    pub(super) counts: Counts,
    pub(super) limits: Limits,
    pub(super) source: usize,
    pub(super) batch_id: i64,
    /// For each change, how many before it came from the same event. Empty unless ids are wanted.
    pub(super) ordinals: Vec<u64>,
}

impl Encoder for QueueEncoder {
    fn encode(&mut self, changes: &[Change], first: usize) -> (Parcel, Result<(), Error>) {
        let is_fixed = self.topics.is_fixed();
        let mut packer = Packer::new(&self.settings, is_fixed, self.limits, self.source, self.batch_id);
        // By the address of the table's plan.
        let mut placements = HashMap::<_, _, foldhash::fast::RandomState>::default();
        let (mut partitioned, mut marker_placement, mut next) = (Vec::new(), None, first);
        let mut place = |change: &Change, plan| {
            let placement =
                Placement::new(self.topics.route(change, &self.counts)?, plan, self.settings.format);
            partitioned
                .extend(placement.route.partitions.map(|count| (placement.route.topic.clone(), count)));
            Ok::<_, Error>(placement)
        };
        let mut pack = || {
            while let Some(change) = changes.get(next).filter(|_| packer.size() < MAX_PARCEL_BYTES) {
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
                packer.add(change, self.ordinals.get(next).copied(), placement)?;
                next += 1;
            }
            Ok(())
        };
        let outcome = pack();
        let packed = packer.finish();
        let bytes = packed.records.iter().flat_map(|it| &it.payload).map(|it| it.len() as u64).sum();
        let parcel = Parcel {
            changes: next - first,
            tally: Tally { messages: packed.records.len() as u64, bytes, rows: packed.rows },
            size: packed.size,
            dead_letters: packed.dead_letters,
            extents: Vec::new(),
            payload: Box::new(Records { records: packed.records, partitioned }),
        };
        (parcel, outcome)
    }
}
