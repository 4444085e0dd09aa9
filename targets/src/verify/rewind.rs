//! Takes the source's rows back to the position of the target, by the changes between the two. No I/O.
//!
//! A row with a key was then as its first change has found it, however often it has changed since. Rows with no
//! key are counted, so each change that the read has seen is taken back.

use std::sync::Arc;

use canal_binlog::{Operation, Rows};
use canal_model::{Batch, Body, Result, TablePlan};
use canal_protocol::Position;
use foldhash::HashSet;

use super::part::Role;
use super::tally::{Focus, Lens, Tally};
use crate::cells::{Cell, Row};
use crate::row_batch::RowBatch;

/// Past this, the round is begun again once the sink has these changes.
const MAX_KEYS: usize = 400_000;

/// The places in one member's binlog, in this order.
pub(super) struct Places {
    pub(super) target: Position,
    /// The read sees what is before this.
    pub(super) low: Position,
    /// And nothing after this, in a table that has transactions.
    pub(super) high: Position,
}

/// What the stream cannot tell about a round.
#[derive(Default)]
pub(super) struct Doubts {
    /// The keys whose rows at the target's position are not known.
    pub(super) keys: HashSet<u64>,
    /// Any row may have changed unseen between the two sides.
    pub(super) all: bool,
    /// The suspected keys that have changed since the round before.
    pub(super) touched: HashSet<u64>,
    /// Since then, any row may have changed unseen and changed back. A cascade of deletes cannot do that.
    pub(super) may_return: bool,
}

/// The source's side of a round.
pub(super) struct Rewound {
    pub(super) tally: Tally,
    pub(super) doubts: Doubts,
    /// The rows of the read that do not count, each by its key and shard.
    superseded: HashSet<u64>,
    /// The read is over, so a change that comes now can no longer be made up for.
    pub(super) is_read: bool,
}

impl Rewound {
    pub(super) fn new(lens: Arc<Lens>) -> Self {
        Self {
            tally: Tally::new(lens),
            doubts: Doubts::default(),
            superseded: HashSet::default(),
            is_read: false,
        }
    }

    pub(super) fn has_overflowed(&self) -> bool {
        self.superseded.len() + self.doubts.keys.len() > MAX_KEYS
    }

    /// Adds rows that were selected from the shard with this number.
    pub(super) fn add_read(&mut self, number: usize, plan: &TablePlan, events: &[Rows]) -> Result<()> {
        let lens = self.tally.lens.clone();
        for change in RowBatch::of_events(&lens.part.shards[number].mapping.followed, plan, events)?.changes()
        {
            self.add_row(number, &lens, change.after.cells());
        }
        Ok(())
    }

    #[inline]
    pub(super) fn add_row<'a>(
        &mut self,
        number: usize,
        lens: &Lens,
        cells: impl Iterator<Item = Cell<'a>> + Clone,
    ) {
        let digests = lens.digests(number, cells.clone());
        if self.superseded.is_empty() || !self.superseded.contains(&digests.key.wrapping_add(number as u64)) {
            self.tally.add(1, digests, number, cells);
        }
    }

    /// Takes note of a batch of `member`, which begins at `start`.
    pub(super) fn follow(
        &mut self,
        member: usize,
        mut start: Position,
        batch: &Batch,
        places: &Places,
    ) -> Result<()> {
        let (lens, mut marks) = (self.tally.lens.clone(), batch.marks.iter().peekable());
        for (index, change) in batch.changes.iter().enumerate() {
            while let Some(mark) = marks.next_if(|mark| mark.after <= index) {
                start = mark.checkpoint.position();
            }
            let Body::Rows(plan, rows) = &change.body else { continue };
            // The rows of an XA transaction were logged before its turn.
            let at = change.origin.position().max(start.clone());
            let is_in_target = at < places.target;
            if is_in_target && !matches!(lens.focus, Focus::Keys(_)) {
                continue;
            }
            for (number, shard) in lens.part.shards_of(member) {
                if let Some(operation) = shard.ancestors.cascade_of(change) {
                    self.doubts.all |= !is_in_target;
                    self.doubts.may_return |= operation == Operation::Update;
                }
                if plan.name != *shard.mapping.source() || self.has_overflowed() {
                    continue;
                }
                for change in
                    RowBatch::of_events(&shard.mapping.followed, plan, std::slice::from_ref(rows))?.changes()
                {
                    for (sign, row) in [(1, change.before), (-1, change.after)] {
                        self.take_back(&lens, number, (sign, row), &at, places);
                    }
                }
            }
        }
        Ok(())
    }

    /// `sign` is 1 for a row as a change has found it, and -1 for one as it has left it.
    fn take_back(
        &mut self,
        lens: &Lens,
        number: usize,
        (sign, row): (i64, Row<'_>),
        at: &Position,
        places: &Places,
    ) {
        let (part, shard) = (&lens.part, &lens.part.shards[number]);
        let leading = part
            .ranged
            .as_ref()
            .and_then(|places| str::from_utf8(row.cell(places[number])?).ok()?.parse().ok());
        if row.0.is_empty() || leading.is_some_and(|leading| !lens.range.has(leading)) {
            return;
        }
        let is_identified = |(cell, role): (Option<_>, &Option<Role>)| {
            cell.is_some() || role.is_none_or(|role| !role.identifies)
        };
        if !row.logged().zip(&part.roles[number]).all(is_identified) {
            self.doubts.all |= *at >= places.target;
            self.doubts.may_return = true;
            return;
        }
        let digests = lens.digests(number, row.cells());
        if !lens.has(digests.key) {
            return;
        }
        self.doubts.touched.extend((!matches!(lens.focus, Focus::All)).then_some(digests.key));
        let is_whole = row.is_whole();
        let (counts, is_known) = match () {
            () if *at < places.target => return,
            () if !part.has_key() && *at >= places.high && shard.has_transactions => return,
            () if !part.has_key() => (true, is_whole && *at < places.low),
            () if !self.superseded.insert(digests.key.wrapping_add(number as u64)) => return,
            () => (sign > 0, !self.is_read && (is_whole || sign < 0)),
        };
        if counts {
            self.tally.add(sign, digests, number, row.cells());
        }
        self.doubts.keys.extend((!is_known).then_some(digests.key));
    }
}
