//! Which transactions a search wants. That is known at their first event.

use canal_binlog::GroupStart;
use canal_model::search::Opening;
use canal_protocol::Position;

use super::Decoder;
use crate::log::Located;
use crate::{Context, Whereabouts};

impl Decoder {
    /// Call it with the first event of a group. MySQL 5.6 may log no `start`.
    #[inline]
    pub(super) fn judge_group(&mut self, located: &Located<'_>, start: Option<&GroupStart>) {
        let Some(search) = self.rules.filter.search.as_deref().filter(|_| !self.is_recall) else { return };
        let committed = start.and_then(|start| start.committed);
        let opening = Opening {
            after: 0,
            position: located.position(),
            gtid: start.and_then(|start| start.gtid.clone()),
            time: committed.map_or(u64::from(located.event.header.timestamp) * 1_000_000, |time| time.here),
            thread_id: start.map_or(0, |start| start.thread_id),
            sql_mode: 0,
        };
        self.is_done |= search.end.as_ref().is_some_and(|end| opening.position >= *end);
        self.group.is_unwanted = !search.wants(&opening);
        self.outbox.found().is_over |= search.ends_before(&opening, committed.is_some());
        self.outbox.open(Some(opening).filter(|_| !self.group.is_unwanted));
    }

    /// `position` is in the file that is being read.
    pub(crate) fn whereabouts(&self, position: Position) -> Whereabouts {
        let Context { server, file_created, .. } = &*self.now.context;
        Whereabouts {
            server_id: server.id,
            server_uid: server.uid.clone(),
            position,
            file_created: *file_created,
        }
    }

    /// Call it with each event that tells the group's session, and that may be its first.
    #[inline]
    pub(super) fn note_session(&mut self, located: &Located<'_>, thread_id: u32, sql_mode: u64) {
        if self.group_offset.is_none() {
            self.judge_group(located, None);
        }
        if let Some(opening) = self.outbox.opening() {
            opening.thread_id = thread_id;
            opening.sql_mode = sql_mode;
        }
    }
}
