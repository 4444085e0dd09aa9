//! A source with the database `d`, and canal with sinks whose other end a test looks at itself.

use canal_harness::{Database, Flavor, Report, Session, source_toml};

use crate::operator::Operator;
use crate::pool::{self, Lease};

pub(crate) struct Stage {
    /// It comes first, so that it ends before the source goes to another test.
    pub(crate) canal: Operator,
    pub(crate) source: Session,
    pub(crate) database: Lease<Database>,
}

impl Stage {
    /// The source has what `setup` makes. Canal does not run yet.
    pub(crate) async fn new(setup: &str) -> Self {
        let database = Box::pin(pool::source(Flavor::any())).await;
        let mut source = database.session().await;
        source.run(&format!("CREATE DATABASE d CHARSET utf8mb4; USE d; {setup}")).await;
        Self { canal: Operator::default(), source, database }
    }

    pub(crate) async fn running(setup: &str, sinks: &str) -> Self {
        let mut stage = Self::new(setup).await;
        stage.start(sinks).await;
        stage
    }

    pub(crate) fn configure(&self, sinks: &str) {
        self.canal.write("example/instance.toml", source_toml(self.database.port()) + sinks);
    }

    pub(crate) async fn start(&mut self, sinks: &str) {
        self.configure(sinks);
        self.canal.start().await;
        self.settle().await;
    }

    pub(crate) async fn check(&self, sinks: &str) -> Report {
        self.configure(sinks);
        self.canal.check(&[]).await
    }

    /// Runs `sql` at the source, and waits until all sinks have confirmed it.
    pub(crate) async fn apply(&mut self, sql: &str) {
        self.source.run(sql).await;
        self.settle().await;
    }

    pub(crate) async fn settle(&mut self) {
        self.canal.until_caught_up(&mut self.source).await;
    }

    /// Has the stopped sink `copy` go on, and waits until it has caught up.
    pub(crate) async fn retry(&mut self) {
        self.canal.order("sink retry example --sink copy").await;
        self.canal.until_resumed().await;
        self.settle().await;
    }
}
