//! Rows on their way into the open group, through their table's rules.

use std::sync::Arc;

use canal_binlog::Rows;

use super::holding::HOLD_LIMIT;
use super::{Decoder, Need};
use crate::{Body, Change, Origin, Result, TablePlan};

impl Decoder {
    /// The rules come before the outbox, so a transaction that is resumed counts the rows that were sent.
    #[inline(always)]
    pub(super) fn add_rows(
        &mut self,
        origin: impl Fn() -> Origin,
        plan: Arc<TablePlan>,
        rows: Rows,
    ) -> Result<Option<Need>> {
        if plan.sieve.is_some() {
            return self.add_sifted(origin(), plan, rows);
        }
        self.add_made(|gtids| Change { origin: origin(), gtids, body: Body::Rows(plan, rows) })
    }

    #[inline(never)]
    fn add_sifted(&mut self, origin: Origin, plan: Arc<TablePlan>, rows: Rows) -> Result<Option<Need>> {
        let Some(sieve) = plan.sieve.as_ref().filter(|_| !self.group.is_void()) else { return Ok(None) };
        let mut row = std::mem::take(&mut self.spare_row).recycled();
        let parts = sieve.sift_in(&plan, &rows, &mut row, || origin.position())?;
        self.spare_row = row.recycled();
        let Some(mut parts) = parts else { return self.add(origin, Body::Rows(plan, rows)) };
        parts.retain(|part| !self.rules.filter.skips(part.operation));
        self.group.lost_rows |= parts.is_empty();
        for part in parts {
            self.outbox.hold(self.change(origin.clone(), Body::Rows(plan.clone(), part)));
        }
        if self.outbox.held_bytes() > HOLD_LIMIT { self.relieve() } else { Ok(None) }
    }
}
