//! Which transactions a search wants. That is known at their first event.

use canal_binlog::GroupStart;
use canal_model::search::{Bound, Opening};
use canal_protocol::Position;

use super::Decoder;
use crate::log::Located;
use crate::{Context, Error, Origin, Result, Whereabouts};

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

    /// Call it with the last event of a group. Only that shows whether a position of the search lies inside it.
    #[inline]
    pub(super) fn check_positions(&mut self, last: &Origin) -> Result<()> {
        let search = self.rules.filter.search.as_deref().filter(|_| !self.is_recall);
        let Some((search, start)) = search.zip(self.group_offset) else { return Ok(()) };
        let (file, offsets) = (&self.now.context.file, start + 1..last.offset + u64::from(last.length));
        let is_inside = |it: &Position| offsets.contains(&it.offset) && it.file == *file;
        let refuse = |option: &str, position: &Position| {
            Err(Error::definite(format_args!(
                "{option}: {position} is inside a transaction, and only whole ones can be selected. That one \
                 begins at {file}:{start}, and what follows it at {file}:{}",
                offsets.end
            )))
        };
        if let Some(Bound::At(since)) = &search.since
            && is_inside(since)
        {
            return refuse("--since", since);
        }
        if let Some(only) = search.only.as_ref().filter(|only| !only.positions.is_empty()) {
            let start = self.group_start();
            let next = only.positions.get(only.positions.partition_point(|it| *it <= start));
            if let Some(named) = next.filter(|it| is_inside(it)) {
                return refuse("--transactions", named);
            }
        }
        if let Some(Bound::At(until)) = &search.until
            && is_inside(until)
            && !self.group.is_unwanted
        {
            self.outbox.add_doubt(format!(
                "--until: {until} is inside a transaction, which is selected whole. To leave it out, give {file}:{start}"
            ));
        }
        Ok(())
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
