//! A connection whose statements may take any time, as long as the target is working on them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use canal_connector::TargetKind;
use canal_schema::TableName;

use crate::cells::{Cell, Row};
use crate::dialect::Dialect;
use crate::link::{self, Described, Facts, Link, Pieces, Visit};
use crate::mapping::Mapping;
use crate::{Failure, Job, Result};

const LONGEST_SILENCE: Duration = Duration::from_secs(10);

pub(crate) struct Connection {
    link: Box<dyn Link>,
    watch: Watch,
}

/// Tells a statement that takes long from a link that has died, by asking over another connection.
struct Watch {
    job: Arc<Job>,
    facts: Facts,
    has_heard: AtomicBool,
}

async fn log_in(job: &Job) -> Result<(Box<dyn Link>, Facts)> {
    let login = async {
        match job.target.kind {
            #[cfg(feature = "mysql")]
            TargetKind::MySql => crate::mysql::log_in(job).await,
            #[cfg(feature = "postgres")]
            TargetKind::Postgres => crate::postgres::log_in(job).await,
            other => Err(Failure::left_out(other)),
        }
    };
    job.reach(login).await
}

impl Watch {
    async fn over<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            done = work => done,
            failure = self.death() => Err(failure),
        }
    }

    async fn death(&self) -> Failure {
        // The first time, the answer may have been on its way.
        let mut denials = 0;
        while denials < 2 {
            tokio::time::sleep(self.job.timeout.min(LONGEST_SILENCE)).await;
            let is_alive =
                self.has_heard.swap(false, Relaxed) || Box::pin(self.is_working()).await == Ok(true);
            denials = if is_alive { 0 } else { denials + 1 };
        }
        Failure::Transient(format!(
            "the link to {} is dead: its answer does not arrive",
            self.job.target.address
        ))
    }

    async fn is_working(&self) -> Result<bool> {
        let (mut link, _) = log_in(&self.job).await?;
        let answer =
            tokio::time::timeout(self.job.timeout, link::query(&mut *link, &self.facts.working_query)).await;
        let _ = tokio::time::timeout(self.job.timeout, link.close()).await;
        Ok(answer.is_ok_and(|rows| rows.is_ok_and(|rows| !rows.is_empty())))
    }
}

impl Connection {
    pub(crate) async fn open(job: &Arc<Job>) -> Result<Self> {
        let (link, facts) = log_in(job).await?;
        Ok(Self { link, watch: Watch { job: job.clone(), facts, has_heard: AtomicBool::new(false) } })
    }

    /// Begins what [`Self::end_attempt`] ends, inside a transaction.
    pub(crate) async fn begin_attempt(&mut self) -> Result {
        self.run("SAVEPOINT canal").await
    }

    /// If `outcome` is a refusal, it takes the attempt back and gives the cause.
    pub(crate) async fn end_attempt(&mut self, outcome: Result) -> Result<Option<String>> {
        let refusal = match outcome {
            Err(Failure::Refused(cause)) => Some(cause),
            other => other.map(|()| None)?,
        };
        if refusal.is_some() {
            self.run("ROLLBACK TO SAVEPOINT canal").await?;
        }
        self.run("RELEASE SAVEPOINT canal").await?;
        Ok(refusal)
    }

    /// Deletes the rows with the keys of `rows`, and returns how many there were.
    pub(crate) async fn delete(&mut self, table: &Mapping, mut rows: &[Row<'_>]) -> Result<u64> {
        let mut deleted = 0;
        while !rows.is_empty() {
            let sql = table.delete(&mut rows)?;
            deleted += self.execute(&sql.text, sql.invalid_labels).await?;
        }
        Ok(deleted)
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.watch.facts
    }

    pub(crate) fn dialect(&self) -> Arc<dyn Dialect> {
        self.watch.facts.dialect.clone()
    }

    pub(crate) async fn execute(&mut self, sql: &[u8], invalid_labels: usize) -> Result<u64> {
        self.watch.over(self.link.execute(sql, invalid_labels)).await
    }

    pub(crate) async fn run(&mut self, sql: &str) -> Result {
        self.watch.over(self.link.run(sql)).await
    }

    pub(crate) async fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.watch.over(link::query(&mut *self.link, sql)).await
    }

    pub(crate) async fn select(&mut self, sql: &[u8], visit: Visit<'_>) -> Result {
        let mut visit = |cells: &[Cell<'_>]| {
            self.watch.has_heard.store(true, Relaxed);
            visit(cells);
        };
        self.watch.over(self.link.select(sql, &mut visit)).await
    }

    pub(crate) async fn copy(&mut self, columns: &str, rows: Pieces<'_>) -> Result {
        self.watch.over(self.link.copy(columns, rows)).await
    }

    pub(crate) async fn describe(&mut self, name: &TableName) -> Result<Option<Described>> {
        self.watch.over(self.link.describe(name)).await
    }

    /// The statement that creates the database of `name`, unless that is there. An account may use one that it
    /// could not create.
    pub(crate) async fn database_for(&mut self, name: &TableName) -> Result<Option<String>> {
        let is_there = self.watch.over(self.link.has_database(&name.database)).await?;
        Ok((!is_there).then(|| self.dialect().create_database(&name.database)))
    }

    pub(crate) async fn has_rows(&mut self, name: &TableName) -> Result<bool> {
        Ok(!self.query(&format!("SELECT 1 FROM {} LIMIT 1", self.dialect().table(name))).await?.is_empty())
    }

    pub(crate) async fn take_over(&mut self, lock: &str) -> Result {
        self.watch.over(self.link.take_over(lock)).await
    }

    pub(crate) async fn suspend_foreign_keys(&mut self) -> Result {
        self.watch.over(self.link.suspend_foreign_keys()).await
    }

    pub(crate) async fn missing_grants(
        &mut self,
        name: &TableName,
        present: Option<&Described>,
    ) -> Result<Vec<String>> {
        self.watch.over(self.link.missing_grants(name, present)).await
    }

    pub(crate) async fn close(self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.link.close()).await;
    }
}
