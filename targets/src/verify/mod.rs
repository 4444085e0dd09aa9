//! Proves that a target equals its source, while both are being written. `store` does that for a store.
//!
//! For a database, a round reads both sides as of one position of the stream:
//!
//! 1. a transaction fixes the target's state, whose position is in the sink's checkpoint there;
//! 2. a later one fixes the source's, and the binlog between the two takes its rows back (`rewind`);
//! 3. both are read at once, into sums of digests (`tally`).
//!
//! The first round of a range finds the buckets that differ, and the next lists their keys. What the binlog does
//! not tell, such as a cascade, leaves a key in doubt for a further round (`finding`).

mod finding;
mod listing;
mod part;
mod repair;
mod report;
mod rewind;
mod sides;
mod sources;
mod store;
mod table;
mod tally;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use canal_common::{Backoff, lock};
use canal_schema::TableName;
use tokio::sync::mpsc;

pub use self::report::{Line, Progress, TableReport, Verdict};
use self::sides::Sides;
use self::sources::Sources;
pub use self::sources::{Standing, Subject};
use self::table::Comparison;
use crate::connection::Connection;
use crate::inventory::{FedBy, Source, placed};
use crate::kinds::with_contents;
use crate::store::Contents;
use crate::{Failure, Job, Result};

/// How often a table is begun, if DDL or a lost connection ends its comparison.
const ATTEMPTS: u32 = 5;

/// A connection to the target, with the way in which that is compared. After an error it is of no more use.
trait Comparer: Send + Sized {
    const FED_BY: FedBy;

    fn open(job: &Arc<Job>) -> impl Future<Output = Result<Self>> + Send;

    /// Compares the target's table of that name with the tables that feed it.
    fn compare(
        &mut self,
        sources: &mut Sources<'_>,
        table: (&TableName, Vec<Source>),
        report: &mut TableReport,
        repairs: bool,
    ) -> impl Future<Output = Result> + Send;

    fn close(self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

impl Comparer for Connection {
    const FED_BY: FedBy = placed;

    async fn open(job: &Arc<Job>) -> Result<Self> {
        Self::open(job).await
    }

    async fn compare(
        &mut self,
        sources: &mut Sources<'_>,
        (name, tables): (&TableName, Vec<Source>),
        report: &mut TableReport,
        repairs: bool,
    ) -> Result {
        Comparison::new(Sides::new(sources, self), report, repairs).run(name, tables).await
    }

    async fn close(self) {
        Self::close(self).await;
    }
}

impl<C: Contents> Comparer for store::Comparison<C> {
    const FED_BY: FedBy = C::fed_by;

    async fn open(job: &Arc<Job>) -> Result<Self> {
        Self::open(job).await
    }

    async fn compare(
        &mut self,
        sources: &mut Sources<'_>,
        (name, tables): (&TableName, Vec<Source>),
        report: &mut TableReport,
        repairs: bool,
    ) -> Result {
        self.run(sources, (name, &tables), report, repairs).await
    }
}

#[derive(Clone, Copy)]
struct Task<'a> {
    subject: &'a Subject,
    repairs: bool,
    progress: &'a Arc<Mutex<Progress>>,
    lines: &'a mpsc::Sender<Line>,
}

struct Verification<'a, C> {
    task: Task<'a>,
    /// `None` after an error.
    sides: Option<(C, Sources<'a>)>,
    verdict: Verdict,
}

/// Sends the progress each second, a report on each table, and at last the verdict.
pub async fn run(subject: Subject, repairs: bool, lines: mpsc::Sender<Line>) {
    let task = Task { subject: &subject, repairs, progress: &Arc::default(), lines: &lines };
    let tell_progress = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let _ = lines.try_send(Line::Progress(Progress::clone(&lock(task.progress))));
        }
    };
    let compare = async {
        match subject.job.is_sql() {
            true => compare_by::<Connection>(task).await,
            false => with_contents!(subject.job.target, compare_store(task))
                .unwrap_or_else(|it| (Verdict::Equal, Some(it))),
        }
    };
    let (verdict, error) = tokio::select! {
        outcome = compare => outcome,
        never = tell_progress => never,
    };
    let verdict = verdict.max(if error.is_some() { Verdict::Unknown } else { Verdict::Equal });
    let _ = lines.send(Line::End { verdict, error: error.map(|it| it.to_string()) }).await;
}

async fn compare_store<C: Contents>(task: Task<'_>) -> (Verdict, Option<Failure>) {
    Box::pin(compare_by::<store::Comparison<C>>(task)).await
}

/// The verdict on the tables that were compared, and why the others were not.
async fn compare_by<C: Comparer>(task: Task<'_>) -> (Verdict, Option<Failure>) {
    let mut verification = Verification::<C> { task, sides: None, verdict: Verdict::Equal };
    let error = verification.compare_all().await.err();
    verification.close().await;
    (verification.verdict, error)
}

impl<'a, C: Comparer> Verification<'a, C> {
    async fn sides(&mut self) -> Result<&mut (C, Sources<'a>)> {
        let Task { subject, progress, .. } = self.task;
        let sides = match self.sides.take() {
            Some(sides) => sides,
            None => (C::open(&subject.job).await?, Sources::open(subject, progress, C::FED_BY).await?),
        };
        Ok(self.sides.insert(sides))
    }

    async fn close(&mut self) {
        if let Some((target, sources)) = self.sides.take() {
            target.close().await;
            sources.close().await;
        }
    }

    async fn compare_all(&mut self) -> Result {
        let (mut seen, Task { progress, lines, .. }) = (BTreeSet::new(), self.task);
        // The second sweep is for the tables that were made or renamed during the first.
        for _ in 0..2 {
            let tables = self.sides().await?.1.inventory.tables.keys();
            let names: Vec<_> = tables.filter(|name| seen.insert((*name).clone())).cloned().collect();
            lock(progress).tables = seen.len();
            for name in &names {
                if let Some(report) = self.compare(name).await? {
                    self.verdict = self.verdict.max(report.verdict);
                    let _ = lines.send(Line::Table(report)).await;
                }
                lock(progress).tables_done += 1;
            }
        }
        if seen.is_empty() {
            return Err(Failure::Definite(
                "the sink follows no table that the source has; see `canal check`".into(),
            ));
        }
        Ok(())
    }

    /// `None` if no table goes to `name` any more.
    async fn compare(&mut self, name: &TableName) -> Result<Option<TableReport>> {
        // An index is in no database.
        let shown = if name.database.is_empty() { name.table.clone() } else { name.to_string() };
        lock(self.task.progress).table.clone_from(&shown);
        let (mut report, mut backoff, repairs) =
            (TableReport::new(shown), Backoff::default(), self.task.repairs);
        for attempt in 1.. {
            let (target, sources) = self.sides().await?;
            let tables = sources.turn_to(name);
            if tables.is_empty() {
                return Ok(None);
            }
            let compared = match sources.unfinished().await {
                Ok(None) => target.compare(sources, (name, tables), &mut report, repairs).await,
                Ok(Some(reason)) => {
                    report.note(Verdict::Unknown, reason);
                    break;
                }
                Err(failure) => Err(failure),
            };
            let Err(failure) = compared else { break };
            self.close().await;
            if attempt == ATTEMPTS || matches!(failure, Failure::Definite(_)) {
                report.note(Verdict::Unknown, failure.to_string());
                break;
            }
            report.start_over();
            tokio::time::sleep(backoff.next_pause()).await;
        }
        Ok(Some(report.finish()))
    }
}
