//! The source of a copy: changes of one table in a binlog, and after them a mark.

use canal_harness::Session;

use crate::Options;
use crate::workload::{Backlog, Workload};

/// The row of `bench.marks` that follows the last change. A target that shows it has all before it.
pub(super) const END: u64 = 0;

pub(super) struct Origin {
    pub(super) backlog: Backlog,
    pub(super) workload: Workload,
    pub(super) table: &'static str,
}

/// A target takes rows far more slowly than a consumer, so it gets a quarter of bulk.
pub(super) fn usual_commits(options: &Options, workload: Workload) -> u64 {
    options.sized(workload.commits() / if workload == Workload::Bulk { 4 } else { 1 })
}

pub(super) async fn mark(session: &mut Session, id: u64) {
    session.run(&format!("INSERT INTO bench.marks VALUES ({id})")).await;
}

impl Origin {
    pub(super) async fn new(workload: Workload, commits: u64) -> Self {
        let mut backlog = Backlog::new().await;
        backlog.add_commits(workload, commits).await;
        Self::of(workload, backlog).await
    }

    pub(super) async fn of(workload: Workload, mut backlog: Backlog) -> Self {
        mark(&mut backlog.session, END).await;
        Self { backlog, workload, table: workload.table() }
    }

    /// One transaction of `thousands` times 1,000 rows of 1,088 bytes.
    pub(super) async fn with_one_transaction(thousands: u64) -> Self {
        let mut backlog = Backlog::new().await;
        backlog.session.run("START TRANSACTION").await;
        for first in (0..thousands).map(|index| index * 1_000) {
            let rows = format!("SELECT {first} + n, REPEAT(MD5({first} + n), 34) FROM bench.seq");
            backlog.session.run(&format!("INSERT INTO bench.large {rows}")).await;
            backlog.rows += 1_000;
        }
        backlog.session.run("COMMIT").await;
        mark(&mut backlog.session, END).await;
        Self { backlog, workload: Workload::Bulk, table: "large" }
    }
}
