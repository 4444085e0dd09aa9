//! What becomes of a held transaction that grows too large, or is rolled back.

use canal_protocol::Position;

use super::{Decoder, Need, Savepoints, Undone};
use crate::{Error, ErrorKind, Result};

pub(super) const HOLD_LIMIT: usize = 1 << 20;

impl Decoder {
    /// Frees the memory of a transaction that is too large to hold.
    pub(super) fn relieve(&mut self) -> Result<Option<Need>> {
        if self.group.is_xa {
            self.group.overflowed = true;
            self.outbox.drop_held();
        } else if self.group.is_transaction && self.group.savepoints.is_undecided() {
            return Ok(Some(Need::Rollbacks(self.group_start())));
        } else {
            self.outbox.release_part(self.now.gtids.as_ref().map(|stamp| stamp.executed()))?;
        }
        Ok(None)
    }

    /// Those of the open transaction, for a look ahead to go on from.
    pub(crate) fn savepoints(&self) -> Savepoints {
        self.group.savepoints.clone()
    }

    /// Answers [`Need::Rollbacks`].
    pub(crate) fn apply_rollbacks(&mut self, undone: Undone) -> Result<Option<Need>> {
        if let Some(kept) = self.group.savepoints.apply_rollbacks(undone) {
            self.outbox.keep(kept);
        }
        if self.outbox.held_bytes() > HOLD_LIMIT { self.relieve() } else { Ok(None) }
    }

    pub(super) fn roll_back_to(&mut self, savepoint: &str, at: &Position) -> Result<()> {
        if !self.group.savepoints.knows(savepoint) {
            return Err(Error::definite(format_args!(
                "at {at} a transaction is rolled back to `{savepoint}`, but set no savepoint of that spelling. Reload \
                 the tables that it touched, then move past it with `canal position set`"
            )));
        }
        if let Some(kept) = self.group.savepoints.roll_back(savepoint) {
            self.outbox.keep(kept);
        }
        Ok(())
    }

    /// Takes back the changes of the open transaction.
    pub(super) fn undo(&mut self, at: &Position) -> Result<()> {
        if self.outbox.is_streaming() {
            return Err(Error::new(
                ErrorKind::OtherHistory,
                format_args!(
                    "the transaction at {} was rolled back at {at}, after its first rows had been delivered. Reload the \
                 tables that it touched, then move past it with `canal position set`",
                    self.group_start()
                ),
            ));
        }
        self.outbox.keep(0);
        Ok(())
    }
}
