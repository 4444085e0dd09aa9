//! Updates are kept as they were logged until their turn, since folding drops most of those of a busy row.

use std::borrow::Cow;
use std::sync::Arc;

use canal_binlog::{Malformed, Operation, Rows};
use canal_model::TablePlan;

use super::{Entry, RowBatch, Traits, place_among};
use crate::followed::Followed;
use crate::{Failure, Result};

/// A larger event would be held in both forms at once.
const MAX_EVENT_BYTES: usize = 64 << 10;

/// Which updates to decode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Updates {
    All,
    /// Those that no later one of the same row replaces.
    Last,
}

impl RowBatch {
    /// Adds an update without decoding it, if its new rows tell all. Otherwise it adds nothing, and returns false.
    #[inline]
    pub(crate) fn push_undecoded(
        &mut self,
        table: &Arc<Followed>,
        plan: &Arc<TablePlan>,
        rows: &Rows,
    ) -> Result<bool, Malformed> {
        let Some(key) = table.logged_key.as_ref().filter(|_| rows.size() <= MAX_EVENT_BYTES) else {
            return Ok(false);
        };
        let Ok(plan_place) = u16::try_from(place_among(&mut self.plans, plan)) else { return Ok(false) };
        let table = place_among(&mut self.tables, table) as u32;
        let model =
            Entry { plan: Some(plan_place), ..Entry::new(table, Operation::Update, Traits::default()) };
        let Self { entries, bytes, .. } = self;
        let before = (entries.len(), bytes.len());
        let is_added = rows.after_images(&plan.layout, key, |values, image| {
            bytes.extend_from_slice(image);
            let start = bytes.len();
            for value in values {
                bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
                bytes.extend_from_slice(value);
            }
            entries
                .push(Entry { lengths: [image.len() as u32, (bytes.len() - start) as u32, 0, 0], ..model });
        })?;
        if !is_added {
            entries.truncate(before.0);
            bytes.truncate(before.1);
        }
        Ok(is_added)
    }

    fn with_bytes(&self) -> impl Iterator<Item = (&Entry, &[u8])> {
        let mut rest = &*self.bytes;
        self.entries.iter().map(move |entry| {
            let length = entry.lengths.iter().map(|length| *length as usize).sum();
            (entry, rest.split_off(..length).unwrap_or_default())
        })
    }

    /// Its entries for which `is_kept` gives true, with the updates decoded.
    fn decode(&self, is_kept: &mut impl Iterator<Item = bool>) -> Result<Self> {
        let kept: Vec<_> = self.with_bytes().filter(|_| is_kept.next() != Some(false)).collect();
        let mut batch = Self { tables: self.tables.clone(), ..Self::default() };
        for run in kept.chunk_by(|(a, _), (b, _)| (a.table, a.plan) == (b.table, b.plan)) {
            let (first, start) = (run[0].0, batch.entries.len());
            let Some(plan) = first.plan.map(|place| &self.plans[usize::from(place)]) else {
                batch.entries.extend(run.iter().map(|(entry, _)| **entry));
                run.iter().for_each(|(_, bytes)| batch.bytes.extend_from_slice(bytes));
                continue;
            };
            let images = run.iter().map(|(entry, bytes)| &bytes[..entry.lengths[0] as usize]);
            let (table, rows) = (&self.tables[first.table as usize], Rows::of_images(&plan.layout, images));
            batch.push(table, plan, &rows, first.traits).map_err(|cause| {
                Failure::Definite(format!("an updated row of {} cannot be read: {cause}", table.label))
            })?;
            batch.entries[start..].iter_mut().for_each(|entry| entry.operation = Operation::Update);
        }
        Ok(batch)
    }
}

/// For each entry of `batches`, whether it is anything but an update that a later one replaces.
fn survivors(batches: &[&RowBatch]) -> Vec<bool> {
    let (mut is_kept, mut latest) = (Vec::new(), foldhash::HashMap::default());
    for batch in batches {
        for (entry, bytes) in batch.with_bytes() {
            let row = (Arc::as_ptr(&batch.tables[entry.table as usize]), &bytes[entry.lengths[0] as usize..]);
            if let Some(earlier) = entry.plan.and_then(|_| latest.insert(row, is_kept.len())) {
                is_kept[earlier] = false;
            }
            is_kept.push(true);
        }
    }
    is_kept
}

/// Consecutive batches with all their rows as cells.
pub(crate) fn decoded<'a>(batches: &[&'a RowBatch], updates: Updates) -> Result<Vec<Cow<'a, RowBatch>>> {
    if batches.iter().all(|batch| batch.plans.is_empty()) {
        return Ok(batches.iter().map(|batch| Cow::Borrowed(*batch)).collect());
    }
    // These work on what the target has at their turn.
    let needs_all = |entry: &Entry| entry.is_partial || entry.traits.may_cascade;
    let drops = updates == Updates::Last && !batches.iter().flat_map(|batch| &batch.entries).any(needs_all);
    let mut is_kept = if drops { survivors(batches) } else { Vec::new() }.into_iter();
    batches.iter().map(|batch| batch.decode(&mut is_kept).map(Cow::Owned)).collect()
}
