//! Steady writes, and a reader that insists on each of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use canal_protocol::entry::Entry;
use tokio::task::JoinHandle;

use crate::{Database, Feed};

/// Inserts the ids 1, 2, 3 and so on into `steady.t`, one in each transaction.
pub struct Steady {
    written: Arc<AtomicU64>,
    is_over: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

impl Steady {
    pub async fn start(database: &Database) -> Self {
        let mut session = database.session().await;
        session.run("CREATE DATABASE steady; CREATE TABLE steady.t (id INT PRIMARY KEY, twice INT)").await;
        let (written, is_over) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
        let (count, stop) = (written.clone(), is_over.clone());
        let task = tokio::spawn(async move {
            let mut pace = tokio::time::interval(Duration::from_millis(5));
            for id in (1..).take_while(|_| !stop.load(Ordering::SeqCst)) {
                session.run(&format!("INSERT INTO steady.t (id, twice) VALUES ({id}, {id} * 2)")).await;
                count.store(id, Ordering::SeqCst);
                pace.tick().await;
            }
        });
        Self { written, is_over, task }
    }

    /// The last id that is committed.
    pub fn written(&self) -> u64 {
        self.written.load(Ordering::SeqCst)
    }

    /// Stops writing, and returns the last id.
    pub async fn finish(self) -> u64 {
        self.is_over.store(true, Ordering::SeqCst);
        self.task.await.expect("the writer has failed");
        self.written.load(Ordering::SeqCst)
    }
}

/// The first column of each row in `entries`, with the number of columns.
pub fn row_ids(entries: &[Entry]) -> Vec<(u64, usize)> {
    let changes = entries.iter().filter_map(|entry| entry.row_change().expect("an entry is malformed"));
    let rows = changes.flat_map(|change| change.row_datas).map(|row| row.after_columns);
    rows.map(|columns| (columns[0].value.parse().expect("an id is a number"), columns.len())).collect()
}

/// Checks that the ids of a [`Steady`] come with no gap and no repeat.
#[derive(Default)]
pub struct Tally {
    /// `None` lets the first id be any.
    pub last: Option<u64>,
    /// How many columns the last row had.
    pub columns: usize,
}

impl Tally {
    pub fn from_the_first() -> Self {
        Self { last: Some(0), columns: 0 }
    }

    /// Reads at least up to `id`.
    pub async fn read_to(&mut self, feed: &mut impl Feed, id: u64) {
        while self.last.is_none_or(|last| last < id) {
            for (id, columns) in row_ids(&feed.take_until(|entries| !entries.is_empty()).await) {
                assert_eq!(id, self.last.map_or(id, |last| last + 1), "an id is missing or repeated");
                (self.last, self.columns) = (Some(id), columns);
            }
        }
    }

    /// Reads a few rows that were committed after this call.
    pub async fn keep_up(&mut self, feed: &mut impl Feed, steady: &Steady) {
        self.read_to(feed, steady.written() + 3).await;
    }
}
