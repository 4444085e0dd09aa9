//! A source, a store, and canal between them with the destination `example` and the sink `copy`.

use anyhow::{Result, ensure};
use canal_harness::{Database, Flavor, Oracle, Session, StoreKind, TargetSession, source_toml};

use super::store::Store;
use crate::operator::Operator;
use crate::pool::{self, Lease};

pub(super) struct Scene {
    /// It comes first, so that it ends before the source goes to another test.
    pub(super) canal: Operator,
    /// At the source, in the database `name`.
    pub(super) source: Session,
    pub(super) name: &'static str,
    pub(super) database: Lease<Database>,
    pub(super) store: Store,
    /// Where canal finds the store.
    pub(super) store_port: u16,
    reader: TargetSession,
}

impl Scene {
    /// The source has the database `name` with what `setup` makes there. Nothing runs yet.
    pub(super) async fn new(kind: StoreKind, name: &'static str, setup: &str) -> Self {
        Self::between(Flavor::any(), kind, name, setup).await
    }

    pub(super) async fn between(flavor: Flavor, kind: StoreKind, name: &'static str, setup: &str) -> Self {
        let (database, store) =
            tokio::join!(Box::pin(pool::source(flavor)), Box::pin(Store::new(kind, name)));
        let (mut source, reader) = (database.session().await, Oracle::session_at(&database).await);
        let start = format!("CREATE DATABASE expected; CREATE DATABASE {name} CHARSET utf8mb4; USE {name}");
        source.run(&format!("{start}; {setup}")).await;
        Self { canal: Operator::default(), source, name, database, store_port: store.port(), store, reader }
    }

    /// Writes `instance.toml`. `settings` are more keys of the sink, and then other sections.
    pub(super) fn configure(&self, settings: &str) {
        let (source, sink) = (source_toml(self.database.port()), self.store.toml(self.store_port));
        self.canal.write("example/instance.toml", format!("{source}{sink}{settings}"));
    }

    /// Starts canal, and waits until it has copied the tables.
    pub(super) async fn start(&mut self, settings: &str) {
        self.configure(settings);
        self.canal.start().await;
        self.settle().await;
    }

    pub(super) async fn reload(&self, settings: &str) {
        self.canal.reload_after(|| self.configure(settings)).await;
    }

    pub(super) async fn settle(&mut self) {
        self.canal.until_caught_up(&mut self.source).await;
    }

    /// Fails unless the store has the rows of the source's tables, and nothing else in their database.
    pub(super) async fn compare(&mut self) -> Result<()> {
        let name = self.name;
        let tables: Vec<_> = self.source.rows("SHOW TABLES").await.into_iter().flatten().flatten().collect();
        let copies = self.store.tables(name).await;
        ensure!(copies.iter().all(|it| tables.contains(it)), "{tables:?} have the copies {copies:?}");
        for table in tables.iter().map(|table| format!("{name}.{table}")) {
            self.compare_table(&table, &table).await?;
        }
        Ok(())
    }

    async fn compare_table(&mut self, table: &str, copy: &str) -> Result<()> {
        Oracle::compare_entries(&mut self.reader, table, self.store.kind(), self.store.entries(copy).await)
            .await
    }

    pub(super) async fn assert_equal(&mut self) {
        self.apply("DO 0").await;
    }

    /// Runs `sql` at the source, after which the store must come to equal it.
    pub(super) async fn apply(&mut self, sql: &str) {
        self.source.run(sql).await;
        self.settle().await;
        if let Err(difference) = self.compare().await {
            panic!("after `{sql:.2000}`: {difference:#}");
        }
    }

    /// Once the sink has caught up, the store's `table` must be what `select` gives at the source.
    pub(super) async fn assert_holds(&mut self, table: &str, select: &str) {
        self.settle().await;
        self.assert_holds_now(table, select).await;
    }

    pub(super) async fn assert_holds_now(&mut self, table: &str, select: &str) {
        let view = format!("CREATE OR REPLACE VIEW expected.selected AS {select}");
        self.source.run(&format!("SET sql_log_bin = 0; {view}; SET sql_log_bin = 1")).await;
        if let Err(difference) = self.compare_table("expected.selected", table).await {
            panic!("{table} is not `{select}`: {difference:#}");
        }
    }
}
