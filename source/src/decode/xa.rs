//! XA: a prepared transaction is an ordinary one at its commit, and nothing at its rollback.

use std::sync::Arc;

use canal_binlog::XaPrepare;
use canal_protocol::Position;

use super::{Decoder, Group, Need, Outbox, detach};
use crate::{Change, Error, Origin, Prepared, Result};

/// The memory for the changes of all prepared transactions together.
const WAITING_LIMIT: usize = 8 << 20;
/// Each is a line of every checkpoint.
const MAX_PREPARED: usize = 65_536;

fn size(changes: &[Change]) -> usize {
    changes.iter().map(|change| change.body.size()).sum()
}

impl Decoder {
    pub(super) fn prepare(
        &mut self,
        origin: Origin,
        XaPrepare { one_phase, xid }: XaPrepare,
    ) -> Result<Option<Need>> {
        if self.is_recall {
            return self.finish(&origin, None).map(|()| None);
        }
        let start = self.group_start();
        if one_phase && self.group.overflowed {
            self.group = Default::default();
            return Ok(Some(Need::Recall { xid, start: Some(start), commit: origin }));
        }
        if one_phase {
            return self.commit(origin, 0).map(|()| None);
        }
        if self.now.context.prepared.len() >= MAX_PREPARED {
            return Err(Error::definite(format_args!(
                "more than {MAX_PREPARED} XA transactions are undecided at {start}; decide them (see XA RECOVER), \
                 then move past this position with `canal position set`"
            )));
        }
        self.forget_waiting(&xid);
        let mut changes = self.outbox.take_held();
        let is_whole = !self.group.overflowed && !self.group.is_unwanted;
        if is_whole && self.waiting_bytes + size(&changes) <= WAITING_LIMIT {
            changes.iter_mut().for_each(detach);
            self.waiting_bytes += size(&changes);
            self.waiting.insert(xid.clone(), changes);
        }
        let context = self.now.context_mut();
        context.prepared.insert(xid, Prepared { server_id: context.server.id, start });
        self.finish(&origin, None).map(|()| None)
    }

    fn forget_waiting(&mut self, xid: &str) -> Option<Vec<Change>> {
        self.waiting.remove(xid).inspect(|changes| self.waiting_bytes -= size(changes))
    }

    pub(super) fn decide(&mut self, origin: Origin, xid: String, commit: bool) -> Result<Option<Need>> {
        let context = self.now.context_mut();
        let prepared =
            context.prepared.remove(&xid).filter(|prepared| prepared.server_id == context.server.id);
        self.outbox.drop_held();
        match (commit && !self.group.is_unwanted, self.forget_waiting(&xid)) {
            (false, _) => self.finish(&origin, None)?,
            (true, Some(changes)) => {
                self.absorb(changes)?;
                self.end_recall(origin)?;
            }
            (true, None) => {
                return Ok(Some(Need::Recall { xid, start: prepared.map(|it| it.start), commit: origin }));
            }
        }
        Ok(None)
    }

    /// A decoder that yields the changes of the XA transaction at `start`, and is then done.
    pub(crate) fn recaller(&self, start: &Position) -> Result<Self> {
        // A prepared transaction locks its tables, so they are still as it knew them.
        let mut from = self.now.clone();
        (from.context_mut().file, from.offset, from.gtids) = (start.file.clone(), start.offset, None);
        let decoder = Self::new(Arc::clone(&self.rules), from, None)?;
        Ok(Self { is_recall: true, outbox: Outbox::new(None, false), ..decoder })
    }

    /// Takes changes of the prepared transaction that is being committed.
    pub(crate) fn absorb(&mut self, changes: Vec<Change>) -> Result<()> {
        // They are past any rollback, so adding them needs nothing.
        self.group = Group { is_transaction: true, ..Group::default() };
        changes.into_iter().try_for_each(|change| self.add(change.origin, change.body).map(drop))
    }

    pub(crate) fn end_recall(&mut self, commit: Origin) -> Result<()> {
        self.commit(commit, 0)
    }
}
