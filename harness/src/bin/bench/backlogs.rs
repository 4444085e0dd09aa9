//! Backlogs that are filled once, and then serve every scenario that reads them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use crate::Options;
use crate::workload::{Backlog, Workload};

/// A workload, and a number of its commits.
pub(crate) type Size = (Workload, u64);

/// Whoever borrows a backlog must change neither its binlog nor its tables.
#[derive(Default)]
pub(crate) struct Backlogs(BTreeMap<Size, Backlog>);

impl Backlogs {
    /// Fills those that are missing, side by side.
    pub(crate) async fn fill(&mut self, sizes: impl IntoIterator<Item = Size>) {
        let missing: BTreeSet<_> = sizes.into_iter().filter(|size| !self.0.contains_key(size)).collect();
        let fill = async |size @ (workload, commits): Size| {
            let mut backlog = Backlog::new().await;
            backlog.start_in_a_new_file().await;
            backlog.add_commits(workload, commits).await;
            (size, backlog)
        };
        self.0.extend(join_all(missing.into_iter().map(fill)).await);
    }

    /// Those of the chosen workloads.
    pub(crate) async fn streamed(&mut self, options: &Options) -> Vec<(Workload, &mut Backlog)> {
        let sizes: Vec<_> =
            options.workloads(Workload::STREAMED).iter().map(|&it| options.size(it)).collect();
        self.fill(sizes.iter().copied()).await;
        self.0.iter_mut().filter(|(size, _)| sizes.contains(size)).map(|(size, it)| (size.0, it)).collect()
    }

    pub(crate) async fn lend(&mut self, size: Size) -> &mut Backlog {
        self.fill([size]).await;
        self.0.get_mut(&size).expect("it is filled")
    }

    /// For a scenario that changes it. A later one has to fill it again.
    pub(crate) async fn take(&mut self, size: Size) -> Backlog {
        self.fill([size]).await;
        self.0.remove(&size).expect("it is filled")
    }
}
