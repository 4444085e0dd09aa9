//! How an operator steers and watches the snapshots of one stream.

use std::sync::{Arc, Mutex};

use serde::Serialize;
use tokio::sync::Notify;

use super::progress::Job;
use super::{SnapshotProgress, SnapshotRequest, lock};
use crate::{Error, Result};

const MAX_JOBS: usize = 16;
const MAX_COMMANDS: usize = 256;

#[derive(Clone, Debug)]
pub enum SnapshotCommand {
    /// Queues a snapshot behind any that is under way.
    Start(SnapshotRequest),
    Pause,
    /// Also tries again after a failure.
    Resume,
    /// Drops the queue too.
    Cancel,
}

impl SnapshotCommand {
    pub(super) fn apply(&self, progress: &mut SnapshotProgress) {
        match self {
            Self::Start(request) => progress.jobs.push(Job { request: request.clone(), ..Job::default() }),
            Self::Pause => progress.paused = !progress.jobs.is_empty(),
            Self::Resume => progress.paused = false,
            Self::Cancel => *progress = SnapshotProgress::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SnapshotState {
    Copying,
    Paused,
    /// It waits for an operator, while the stream goes on.
    Failed,
    Done,
}

/// Rows count as copied once they are read, which is before a consumer acknowledges them.
#[derive(Clone, Debug, Serialize)]
pub struct SnapshotStatus {
    pub state: SnapshotState,
    pub error: Option<String>,
    pub rows: u64,
    pub tables_done: u64,
    pub tables_left: Option<u64>,
    /// Snapshots that wait behind this one.
    pub queued: usize,
    /// The table that is being copied. The rest is about it alone.
    pub table: Option<String>,
    pub table_rows: u64,
    /// The server's estimate.
    pub estimated_rows: Option<u64>,
    pub rows_per_second: Option<u64>,
    pub seconds_left: Option<u64>,
}

/// What a stream knows beyond its progress.
#[derive(Clone, Default)]
pub(super) struct Figures {
    pub(super) error: Option<String>,
    pub(super) has_failed: bool,
    pub(super) tables_left: Option<u64>,
    pub(super) estimated_rows: Option<u64>,
    pub(super) rows_per_second: Option<u64>,
    pub(super) last_finished: Option<Job>,
}

#[derive(Default)]
struct Board {
    /// A stream whose window is full takes no commands, so they wait here.
    commands: Vec<SnapshotCommand>,
    progress: SnapshotProgress,
    figures: Figures,
}

impl Board {
    /// How things stand once the waiting commands are carried out.
    fn intended(&self) -> SnapshotProgress {
        let mut progress = self.progress.clone();
        self.commands.iter().for_each(|command| command.apply(&mut progress));
        progress
    }
}

/// A handle. It outlives the streams that serve it.
#[derive(Clone, Default)]
pub struct SnapshotControl(Arc<(Mutex<Board>, Notify)>);

impl SnapshotControl {
    pub fn submit(&self, command: SnapshotCommand) -> Result<()> {
        let mut board = lock(&self.0.0);
        match command {
            SnapshotCommand::Cancel => board.commands.clear(),
            SnapshotCommand::Start(_) if board.intended().jobs.len() >= MAX_JOBS => {
                return Err(Error::definite(format_args!(
                    "{MAX_JOBS} snapshots are queued, which is the limit; wait for them, or cancel them"
                )));
            }
            _ if board.commands.len() >= MAX_COMMANDS => {
                return Err(Error::definite(
                    "too many commands wait for the consumer to read; cancel the snapshot",
                ));
            }
            _ => {}
        }
        board.commands.push(command);
        self.0.1.notify_one();
        Ok(())
    }

    /// `None` unless a snapshot is unfinished, or one has ended since the stream began.
    pub fn status(&self) -> Option<SnapshotStatus> {
        let board = lock(&self.0.0);
        let (progress, mut figures) = (board.intended(), board.figures.clone());
        for command in &board.commands {
            match command {
                SnapshotCommand::Cancel => figures = Figures::default(),
                SnapshotCommand::Resume => (figures.has_failed, figures.error) = (false, None),
                SnapshotCommand::Start(_) | SnapshotCommand::Pause => {}
            }
        }
        let job = progress.jobs.first().or(figures.last_finished.as_ref())?;
        let state = match () {
            () if progress.jobs.is_empty() => SnapshotState::Done,
            () if figures.has_failed => SnapshotState::Failed,
            () if progress.paused => SnapshotState::Paused,
            () => SnapshotState::Copying,
        };
        let table_rows = job.current.as_ref().map_or(0, |current| current.rows);
        let estimated_rows = figures.estimated_rows.map(|estimate| estimate.max(table_rows));
        let rows_per_second = figures.rows_per_second.filter(|_| state == SnapshotState::Copying);
        Some(SnapshotStatus {
            state,
            error: figures.error.clone(),
            rows: job.rows,
            tables_done: job.tables_done,
            tables_left: figures.tables_left,
            queued: progress.jobs.len().saturating_sub(1),
            table: job.current.as_ref().map(|current| current.table.to_string()),
            table_rows,
            estimated_rows,
            rows_per_second,
            seconds_left: estimated_rows
                .zip(rows_per_second)
                .and_then(|(all, rate)| (all - table_rows).checked_div(rate)),
        })
    }

    pub(super) async fn commanded(&self) {
        self.0.1.notified().await;
    }

    /// Lets `obey` see the waiting commands, and shows what it makes of them in the same step.
    pub(super) fn exchange(&self, obey: impl FnOnce(Vec<SnapshotCommand>) -> (SnapshotProgress, Figures)) {
        let mut board = lock(&self.0.0);
        (board.progress, board.figures) = obey(std::mem::take(&mut board.commands));
    }
}
