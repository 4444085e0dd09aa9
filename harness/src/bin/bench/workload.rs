//! The workloads, and a database whose binlog is filled with them.

use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use canal_harness::{Canal, Database, Flavor, Session, source_toml};
use canal_protocol::Position;
use clap::ValueEnum;

const SETUP: &str = include_str!("../../../data/bench/workloads.sql");
const SERVER_OPTIONS: &[&str] = &[
    "--max-connections=1000",
    "--innodb-buffer-pool-size=1G",
    "--innodb-file-per-table=0",
    "--character-set-server=utf8mb4",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Workload {
    Bulk,
    Scatter,
    Oltp,
    Wide,
}

impl Workload {
    /// Scatter is left out, since only a target can tell it from oltp.
    pub(crate) const STREAMED: &[Self] = &[Self::Bulk, Self::Oltp, Self::Wide];

    pub(crate) fn commits(self) -> u64 {
        match self {
            Self::Bulk => 2_000,
            Self::Scatter => 100_000,
            Self::Oltp => 300_000,
            Self::Wide => 500,
        }
    }

    pub(crate) fn rows_per_commit(self) -> u64 {
        match self {
            Self::Bulk | Self::Wide => 1_000,
            Self::Scatter | Self::Oltp => 1,
        }
    }

    pub(crate) fn table(self) -> &'static str {
        match self {
            Self::Bulk | Self::Scatter => "narrow",
            Self::Oltp => "accounts",
            Self::Wide => "orders",
        }
    }

    /// Gives `narrow` the rows that a run begins with, and logs nothing.
    pub(crate) async fn prepare(self, session: &mut Session) {
        let fill = format!("CALL bench.bulk({})", if self == Self::Scatter { 200 } else { 0 });
        session
            .run(&format!("SET sql_log_bin = 0; TRUNCATE bench.narrow; {fill}; SET sql_log_bin = 1"))
            .await;
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A server that takes the connections of many instances. Its binlog settings are the default ones.
pub(crate) async fn start_database() -> Database {
    Database::start(Flavor::any(), SERVER_OPTIONS).await
}

/// Makes the workloads' tables, which have the same rows on every server.
pub(crate) async fn create_tables(session: &mut Session) {
    for statement in SETUP.lines().filter(|line| !line.starts_with("--")) {
        session.run(statement).await;
    }
}

/// A database with `rows` changed rows in its binlog after `start`.
pub(crate) struct Backlog {
    pub(crate) database: Database,
    pub(crate) session: Session,
    pub(crate) start: Position,
    pub(crate) rows: u64,
}

impl Backlog {
    /// The workloads' tables, and no rows yet.
    pub(crate) async fn new() -> Self {
        Self::on(Flavor::any(), &[]).await
    }

    /// As `new`, on a server of this flavor with `more` options.
    pub(crate) async fn on(flavor: Flavor, more: &[&str]) -> Self {
        let database = Database::start(flavor, &[SERVER_OPTIONS, more].concat()).await;
        let mut session = database.session().await;
        // This only makes the filling quicker, so a server that lacks it may refuse.
        let _ = session.try_run("ALTER INSTANCE DISABLE INNODB REDO_LOG").await;
        create_tables(&mut session).await;
        let (file, offset) = session.binlog_end().await;
        Self { database, session, start: Position::new(file, offset), rows: 0 }
    }

    /// Call it before any rows are added.
    pub(crate) async fn start_in_a_new_file(&mut self) {
        self.session.rotate_binlog().await;
        let (file, offset) = self.session.binlog_end().await;
        self.start = Position::new(file, offset);
    }

    /// A new server whose binlog, but not its tables, has all of this backlog `times` over. That takes no time,
    /// since its files are links to ours. Ours must have started in a new file, and is still open, so each of them
    /// ends as after a crash, without naming the next.
    pub(crate) async fn repeated(&mut self, times: u64) -> Result<Self> {
        let (file, _) = self.session.binlog_end().await;
        ensure!(*file == *self.start.file, "the backlog fills more than one file; use a smaller size");
        let (mut copy, mut files) = (Self::new().await, Vec::new());
        for _ in 0..times {
            copy.session.rotate_binlog().await;
            files.push(copy.session.binlog_end().await.0);
        }
        copy.session.rotate_binlog().await;
        for link in files.iter().map(|name| copy.database.data_dir().join(name)) {
            fs::remove_file(&link)?;
            fs::hard_link(self.database.data_dir().join(&file), link)?;
        }
        copy.start = Position::new(files.swap_remove(0), self.start.offset);
        copy.rows = self.rows * times;
        Ok(copy)
    }

    pub(crate) async fn add_commits(&mut self, workload: Workload, commits: u64) {
        workload.prepare(&mut self.session).await;
        self.session.run(&format!("CALL bench.{workload}({commits})")).await;
        self.rows += commits * workload.rows_per_commit();
    }

    /// Gives `narrow` at least `rows` rows of bulk, which the binlog does not show.
    pub(crate) async fn add_unlogged_rows(&mut self, rows: u64) {
        let commits = rows.div_ceil(Workload::Bulk.rows_per_commit());
        self.session
            .run(&format!("SET sql_log_bin = 0; CALL bench.bulk({commits}); SET sql_log_bin = 1"))
            .await;
        self.rows += commits * Workload::Bulk.rows_per_commit();
    }

    /// The size of the binlog after `start`.
    pub(crate) async fn bytes(&mut self) -> Result<u64> {
        let mut bytes = 0;
        for file in self.session.rows("SHOW BINARY LOGS").await {
            if let [Some(name), Some(size), ..] = &*file
                && **name >= *self.start.file
            {
                bytes += size.parse::<u64>()?;
            }
        }
        Ok(bytes - self.start.offset)
    }

    /// What the database has sent to all its clients.
    pub(crate) async fn bytes_sent(&mut self) -> Result<u64> {
        let row = self.session.rows("SHOW GLOBAL STATUS LIKE 'Bytes_sent'").await.concat();
        Ok(row.into_iter().nth(1).flatten().context("the database does not count Bytes_sent")?.parse()?)
    }

    /// A new `canal run` with default settings. It reads the backlog once a client subscribes.
    pub(crate) async fn canal(&self) -> Canal {
        self.canal_with("").await
    }

    /// As `canal`, with `more` sections in the instance's file.
    pub(crate) async fn canal_with(&self, more: &str) -> Canal {
        let canal = Canal::with_instance(&format!("{}{more}", self.instance_toml())).await;
        crate::onlooker::watch(&canal);
        canal
    }

    /// An instance that starts where the backlog does.
    pub(crate) fn instance_toml(&self) -> String {
        let (source, Position { file, offset, .. }) = (source_toml(self.database.port()), &self.start);
        format!("{source}start.file = '{file}'\nstart.offset = {offset}\n")
    }
}
