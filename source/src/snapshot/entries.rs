//! A chunk as changes.

use std::sync::Arc;

use canal_binlog::Rows;
use canal_model::target::Revision;

use super::SnapshotPart;
use crate::{Body, Change, Checkpoint, FilterSettings, GtidStamp, Origin, Statement, TablePlan};

/// One transaction at the place of `at`, with a remark before a table's first rows and after its last. `start` is
/// present for the first, with what a target must do then.
pub(super) fn changes_of(
    plan: &Arc<TablePlan>,
    events: Vec<Rows>,
    (start, ends_table): (Option<Vec<Revision>>, bool),
    at: &Checkpoint,
    filter: &FilterSettings,
) -> Vec<Change> {
    let timestamp = jiff::Timestamp::now().as_second() as u32;
    let gtids = at.gtids.as_ref().map(|stamp| GtidStamp::of(stamp.executed()));
    let change = |part: SnapshotPart, body: Body| {
        let (file, server_id) = (at.context.file.clone(), at.context.server.id);
        let origin = Origin {
            file: (*file).into(),
            offset: at.offset,
            length: 0,
            server_id,
            timestamp,
            snapshot: Some(part),
        };
        Change { origin, gtids: gtids.clone(), body }
    };
    let remark = |part: SnapshotPart, revisions| {
        let sql = format!("/* snapshot {} */", part.name());
        change(
            part,
            Body::Statement(Box::new(Statement { revisions, ..Statement::remark(plan.name.clone(), sql) })),
        )
    };
    let is_framed = !events.is_empty() && !filter.skip_transaction_entries;
    let rows = events.into_iter().map(|rows| Body::Rows(plan.clone(), rows));
    let bodies = is_framed
        .then_some(Body::Begin { thread_id: 0 })
        .into_iter()
        .chain(rows)
        .chain(is_framed.then_some(Body::End { xid: 0 }));
    let first = start.map(|revisions| remark(SnapshotPart::Begin, revisions));
    let last = ends_table.then(|| remark(SnapshotPart::End, Vec::new()));
    first.into_iter().chain(bodies.map(|body| change(SnapshotPart::Rows, body))).chain(last).collect()
}
