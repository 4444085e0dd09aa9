//! How a subscription's snapshots stand in one source.

use canal_model::Checkpoint;
use canal_model::snapshot::progress::Job;
use canal_source::SnapshotFigures;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SnapshotState {
    Copying,
    Paused,
    /// It waits for an operator, while the stream goes on.
    Failed,
    /// The consumer has confirmed its end.
    Done,
}

#[derive(Serialize)]
pub(crate) struct SnapshotSubject {
    /// As it was ordered. Empty stands for all that pass the filter and `only`.
    tables: String,
    r#where: String,
    only: Option<Only>,
}

/// The tables of a snapshot that canal has begun by itself.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Only {
    /// Those that a change of the filter has added.
    Added,
    /// Those that a statement has changed in a way that a target cannot follow.
    Altered,
}

/// Rows and tables count once the consumer has confirmed them.
#[derive(Serialize)]
pub(crate) struct SnapshotStatus {
    pub(crate) client_id: i16,
    pub(crate) sink: Option<String>,
    /// From 1.
    pub(crate) source: usize,
    pub(crate) state: SnapshotState,
    #[serde(flatten)]
    subject: SnapshotSubject,
    pub(crate) error: Option<String>,
    pub(crate) rows: u64,
    pub(crate) tables_done: u64,
    pub(crate) tables_left: Option<u64>,
    /// How many snapshots wait behind this one, and which.
    queued: usize,
    queue: Vec<SnapshotSubject>,
    /// The table that is being copied. The rest is about it alone.
    table: Option<String>,
    pub(crate) table_rows: u64,
    /// It has no key, so after a pause it is copied from its first row again.
    starts_over: bool,
    /// The server's estimate.
    pub(crate) estimated_rows: Option<u64>,
    rows_per_second: Option<u64>,
    pub(crate) seconds_left: Option<u64>,
}

/// What a subscription knows of its snapshots in one source.
pub(crate) struct SnapshotStanding<'a> {
    pub(crate) cursor: Option<&'a Checkpoint>,
    pub(crate) head: Option<&'a Checkpoint>,
    pub(crate) finished: Option<&'a Job>,
    pub(crate) figures: SnapshotFigures,
    pub(crate) paused_figures: &'a SnapshotFigures,
}

fn jobs(checkpoint: Option<&Checkpoint>) -> &[Job] {
    checkpoint.and_then(|it| it.snapshot.as_ref()).map_or(&[], |progress| &progress.jobs)
}

impl SnapshotStanding<'_> {
    /// `None` unless a snapshot is unfinished, or one has ended since the stream began.
    pub(crate) fn status(
        self,
        client_id: i16,
        sink: Option<String>,
        source: usize,
    ) -> Option<SnapshotStatus> {
        let Self { cursor, head, finished, mut figures, paused_figures } = self;
        let job = jobs(cursor).first().or(finished)?;
        let state = match cursor.and_then(|it| it.snapshot.as_ref()) {
            None => SnapshotState::Done,
            Some(_) if figures.has_failed => SnapshotState::Failed,
            Some(progress) if progress.paused => SnapshotState::Paused,
            Some(_) => SnapshotState::Copying,
        };
        // Reading may have gone on to another snapshot, or another table.
        let is_same_job = jobs(head).len() == jobs(cursor).len();
        let table = job.current.as_ref().map(|current| &current.table);
        if state == SnapshotState::Paused && table.is_some() && table == paused_figures.table.as_ref() {
            figures.clone_from(paused_figures);
        }
        let is_same_table = is_same_job && table.is_some() && table == figures.table.as_ref();
        let table_rows = job.current.as_ref().map_or(0, |current| current.rows);
        let estimated_rows = figures.estimated_rows.filter(|_| is_same_table).map(|it| it.max(table_rows));
        let rows_per_second =
            figures.rows_per_second.filter(|_| is_same_table && state == SnapshotState::Copying);
        let queue: Vec<_> = jobs(cursor).iter().skip(1).map(SnapshotSubject::from).collect();
        Some(SnapshotStatus {
            client_id,
            sink,
            source: source + 1,
            state,
            subject: job.into(),
            error: figures.error,
            rows: job.rows,
            tables_done: job.tables_done,
            tables_left: figures
                .tables
                .filter(|_| is_same_job)
                .map(|all| all.saturating_sub(job.tables_done)),
            queued: queue.len(),
            queue,
            table: table.map(ToString::to_string),
            table_rows,
            starts_over: [cursor, head]
                .into_iter()
                .any(|it| it.and_then(|it| it.snapshot.as_ref()).is_some_and(|it| it.would_start_over())),
            estimated_rows,
            rows_per_second,
            seconds_left: estimated_rows
                .zip(rows_per_second)
                .and_then(|(all, rate)| (all - table_rows).checked_div(rate)),
        })
    }
}

impl From<&Job> for SnapshotSubject {
    fn from(job: &Job) -> Self {
        let is_of_added = job.is_first_copy() && !job.is_initial;
        let only = is_of_added.then_some(Only::Added).or(job.is_recopy.then_some(Only::Altered));
        Self { tables: job.request.tables.clone(), r#where: job.request.condition.clone(), only }
    }
}
