//! Rows on their way into the open group, through their table's rules.

use std::sync::Arc;

use canal_binlog::Rows;

use super::holding::HOLD_LIMIT;
use super::{Decoder, Need};
use crate::{Body, Origin, Result, TablePlan};

impl Decoder {
    /// The rules come before the outbox, so a transaction that is resumed counts the rows that were sent.
    #[inline]
    pub(super) fn add_rows(
        &mut self,
        origin: Origin,
        plan: Arc<TablePlan>,
        rows: Rows,
    ) -> Result<Option<Need>> {
        let Some(sieve) = &plan.sieve else { return self.add(origin, Body::Rows(plan, rows)) };
        if self.group.overflowed || self.group.savepoints.is_void() {
            return Ok(None);
        }
        let mut parts = sieve.sift(&plan, rows, || origin.position())?;
        parts.retain(|part| !self.rules.filter.skips(part.operation));
        self.group.lost_rows |= parts.is_empty();
        for part in parts {
            self.outbox.hold(self.change(origin.clone(), Body::Rows(plan.clone(), part)));
        }
        if self.outbox.held_bytes() > HOLD_LIMIT { self.relieve() } else { Ok(None) }
    }
}
