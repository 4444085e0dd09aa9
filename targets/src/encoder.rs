//! Changes as parcels for a target. A parcel ends between two transactions wherever it can.

use std::sync::Arc;

use canal_binlog::Operation;
use canal_connector::sink::{BatchView, Encoder, Parcel, Tally};
use canal_model::target::{Revision, Shape, references_from};
use canal_model::{Body, Change, Checkpoint, Context, Error, Mark, SnapshotProgress, Statement, TablePlan};

use crate::Job;
use crate::followed::Followed;
use crate::row_batch::{RowBatch, Traits};
use crate::stable_id::stable_id;

/// A parcel of this size ends with its transaction. A transaction of this size gets parcels of its own.
const PARCEL_BYTES: usize = 512 << 10;

/// A parcel's payload.
pub(crate) struct Work {
    pub(crate) member: usize,
    /// The source's server and catalog ahead of it.
    pub(crate) context: Arc<Context>,
    /// What is left to copy, as of then or a little earlier.
    pub(crate) snapshot: Option<Arc<SnapshotProgress>>,
    pub(crate) content: Content,
}

/// What must be the same for two changes to be written together.
fn phase<'a>(context: &'a Context, snapshot: Option<&SnapshotProgress>) -> impl PartialEq + use<'a> {
    (&context.schema.id, &context.server, snapshot.map(|it| it.recopied().next().is_some()))
}

impl Work {
    pub(crate) fn rows(&self) -> Option<&RowBatch> {
        if let Content::Rows { rows, .. } = &self.content { Some(rows) } else { None }
    }

    pub(crate) fn goes_with(&self, other: &Self) -> bool {
        self.member == other.member
            && phase(&self.context, self.snapshot.as_deref())
                == phase(&other.context, other.snapshot.as_deref())
    }
}

pub(crate) enum Content {
    Rows { rows: RowBatch, transactions: usize },
    Statement(Ddl),
}

/// A statement, or the start of a table's snapshot.
pub(crate) struct Ddl {
    /// The same whenever the statement is read, also from another server.
    pub(crate) id: String,
    pub(crate) subject: String,
    pub(crate) is_snapshot: bool,
    pub(crate) revisions: Vec<Revision>,
}

/// A table, and whether foreign keys can cascade from it.
type Known = (Arc<TablePlan>, Arc<Followed>, bool);

/// The tables that a sink's encoders have met, by their source and name. Each holds for one version of the catalog.
pub(crate) type Memo =
    std::sync::Mutex<foldhash::HashMap<(usize, canal_schema::TableName), (Arc<Context>, Known)>>;

pub(crate) struct TargetEncoder {
    job: Arc<Job>,
    memo: Arc<Memo>,
    member: usize,
    /// The first checkpoint of each phase, and from how many changes on that holds.
    phases: Vec<(usize, Checkpoint)>,
    /// After how many changes each transaction ends.
    ends: Vec<usize>,
    ends_at_each: bool,
}

fn revises(change: &Change) -> Option<&Statement> {
    if let Body::Statement(statement) = &change.body {
        Some(&**statement).filter(|it| !it.revisions.is_empty())
    } else {
        None
    }
}

impl TargetEncoder {
    pub(crate) fn new(job: &Arc<Job>, memo: &Arc<Memo>, batch: BatchView<'_>, ends_at_each: bool) -> Self {
        let mut phases = vec![(0, batch.start.clone())];
        for Mark { after, checkpoint, .. } in batch.marks {
            let last = &phases[phases.len() - 1].1;
            if phase(&last.context, last.snapshot.as_deref())
                != phase(&checkpoint.context, checkpoint.snapshot.as_deref())
            {
                phases.push((*after, checkpoint.clone()));
            }
        }
        let mut ends: Vec<_> = batch.marks.iter().map(|mark| mark.after).collect();
        ends.dedup();
        Self { job: job.clone(), memo: memo.clone(), member: batch.source, phases, ends, ends_at_each }
    }

    fn phase_at(&self, change: usize) -> &(usize, Checkpoint) {
        &self.phases[self.phases.partition_point(|(from, _)| *from <= change) - 1]
    }

    fn known(&self, plan: &Arc<TablePlan>, context: &Arc<Context>) -> Result<Known, Error> {
        let (mut memo, name) = (canal_common::lock(&self.memo), (self.member, plan.name.clone()));
        let is_current = |(at, (known, ..)): &&(Arc<Context>, Known)| {
            at.schema.id == context.schema.id && known.logged.1 == plan.logged.1
        };
        if let Some((_, (_, table, is_parent))) = memo.get(&name).filter(is_current) {
            return Ok((plan.clone(), table.clone(), *is_parent));
        }
        let shape = Shape::new(&plan.name, &plan.logged.1, &self.job.filter).map_err(Error::definite)?;
        let is_parent = self.job.is_sql() && !references_from(&context.schema.catalog, &plan.name).is_empty();
        let known = (plan.clone(), Followed::new(&self.job, self.member, shape.into()), is_parent);
        memo.insert(name, (context.clone(), known.clone()));
        Ok(known)
    }

    fn ddl(&self, change: &Change, statement: &Statement) -> Ddl {
        let (member, time) = (self.member.to_string(), change.origin.timestamp.to_string());
        let parts =
            [&member, &statement.default_database, &statement.subject.to_string(), &statement.sql, &time];
        let is_snapshot = change.origin.snapshot.is_some();
        Ddl {
            // The time of a snapshot's start is that of each attempt.
            id: stable_id(&parts.map(String::as_bytes)[..parts.len() - usize::from(is_snapshot)]),
            subject: self.job.label(self.member, &statement.subject),
            is_snapshot,
            revisions: statement.revisions.clone(),
        }
    }

    /// Adds rows from change number `first` on, and counts the changes in `done`. Once a transaction has ended among
    /// them, they end with one.
    fn fill(
        &self,
        changes: &[Change],
        first: usize,
        rows: &mut RowBatch,
        done: &mut usize,
    ) -> Result<(), Error> {
        let ((since, Checkpoint { context, .. }), mut recent) = (self.phase_at(first), Vec::<Known>::new());
        let ends = self.ends[self.ends.partition_point(|end| *end <= first)..].iter().copied();
        let mut ends = ends.take_while(|end| *end <= changes.len());
        for change in &changes[first..ends.next().unwrap_or(changes.len())] {
            if revises(change).is_some() || rows.size() >= 4 * PARCEL_BYTES {
                return Ok(());
            }
            self.add(change, context, &mut recent, rows)?;
            *done += 1;
        }
        for end in ends {
            let (next, is_alike) = (&changes[first + *done..end], self.phase_at(first + *done).0 == *since);
            let is_plain = next.iter().all(|it| revises(it).is_none())
                && next.iter().map(|it| it.body.size()).sum::<usize>() < PARCEL_BYTES;
            if self.ends_at_each || rows.size() >= PARCEL_BYTES || !is_alike || !is_plain {
                break;
            }
            next.iter().try_for_each(|change| self.add(change, context, &mut recent, rows))?;
            *done += next.len();
        }
        Ok(())
    }

    #[inline]
    fn add(
        &self,
        change: &Change,
        context: &Arc<Context>,
        recent: &mut Vec<Known>,
        rows: &mut RowBatch,
    ) -> Result<(), Error> {
        let Body::Rows(plan, logged) = &change.body else { return Ok(()) };
        let place = recent.iter().rposition(|(it, ..)| Arc::ptr_eq(it, plan));
        if place.is_none() {
            recent.push(self.known(plan, context)?);
        }
        let (_, table, is_parent) = &recent[place.unwrap_or(recent.len() - 1)];
        let may_cascade = *is_parent && logged.hides_cascades();
        let keeps_before = may_cascade || self.job.target.needs_old_rows();
        let traits = Traits { is_copied: change.origin.snapshot.is_some(), may_cascade, keeps_before };
        let damaged = |cause| Error::damaged(&change.origin.position(), cause);
        let may_wait = logged.operation == Operation::Update && !keeps_before;
        if may_wait && rows.push_undecoded(table, plan, logged).map_err(damaged)? {
            return Ok(());
        }
        rows.push(table, plan, logged, traits).map_err(damaged)
    }

    fn parcel(&self, first: usize, changes: usize, tally: Tally, size: usize, content: Content) -> Parcel {
        let Checkpoint { context, snapshot, .. } = self.phase_at(first).1.clone();
        let work = Work { member: self.member, context, snapshot, content };
        Parcel {
            payload: Box::new(Arc::new(work)),
            changes,
            tally,
            size,
            dead_letters: 0,
            extents: Vec::new(),
        }
    }
}

impl Encoder for TargetEncoder {
    fn encode(&mut self, changes: &[Change], first: usize) -> (Parcel, Result<(), Error>) {
        if let Some(statement) = revises(&changes[first]) {
            let (tally, size) = (Tally { messages: 1, ..Tally::default() }, changes[first].body.size());
            return (
                self.parcel(first, 1, tally, size, Content::Statement(self.ddl(&changes[first], statement))),
                Ok(()),
            );
        }
        let (mut rows, mut done) = (RowBatch::default(), 0);
        let outcome = self.fill(changes, first, &mut rows, &mut done);
        if outcome.is_err() {
            // Some rows of the failed change may be among them, so they are made anew without it.
            rows = RowBatch::default();
            let _ = self.fill(&changes[..first + done], first, &mut rows, &mut 0);
        }
        rows.shrink();
        let taken = &changes[first..first + done];
        // The end of a transaction whose rows have gone ahead must reach the target too.
        let closes = matches!(taken.first(), Some(Change { body: Body::End { .. }, .. }));
        let count = rows.len() as u64;
        let tally = Tally { messages: count.max(closes.into()), bytes: rows.bytes() as u64, rows: count };
        let transactions = self.ends.iter().filter(|end| (first + 1..=first + done).contains(end)).count();
        (self.parcel(first, done, tally, rows.size(), Content::Rows { rows, transactions }), outcome)
    }
}
