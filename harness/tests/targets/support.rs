//! A source, a target, and canal between them with the destination `example` and the sink `copy`.

use std::ops::Deref;
use std::time::{Duration, Instant};

use canal_harness::{Database, Flavor, Oracle, Session, Target, TargetKind, TargetSession, source_toml};

use crate::operator::{Operator, PATIENCE};
use crate::pool::{self, Lease};

pub(crate) struct Scene {
    /// It comes first, so that it ends before the servers go to another test.
    pub(crate) canal: Operator,
    /// At the source, in the database `d`.
    pub(crate) source: Session,
    /// At the target.
    pub(crate) copy: TargetSession,
    pub(crate) oracle: Oracle,
    pub(crate) database: Lease<Database>,
    pub(crate) target: Lease<Target>,
    /// Where canal finds the target.
    pub(crate) target_port: u16,
    marks: u32,
}

impl Scene {
    /// The source has the empty database `d`, and the table `fence.marks`, which every sink must follow.
    pub(crate) async fn new(kind: TargetKind) -> Self {
        Self::between(Flavor::any(), kind).await
    }

    pub(crate) async fn between(flavor: Flavor, kind: TargetKind) -> Self {
        let (database, target) = tokio::join!(Box::pin(pool::source(flavor)), Box::pin(pool::target(kind)));
        Self::on(database, target).await
    }

    pub(crate) async fn on(database: Lease<Database>, target: Lease<Target>) -> Self {
        let mut source = database.session().await;
        source.run("CREATE DATABASE fence; CREATE TABLE fence.marks (id INT PRIMARY KEY)").await;
        source.run("CREATE DATABASE d CHARSET utf8mb4; USE d").await;
        let (copy, oracle) = (target.session().await, Oracle::new(&database, &target).await);
        Self {
            canal: Operator::default(),
            source,
            copy,
            oracle,
            target_port: target.port(),
            database,
            target,
            marks: 0,
        }
    }

    /// A running sink that has copied what `setup` makes at the source. `settings` are as for [`Scene::configure`].
    pub(crate) async fn copying(kind: TargetKind, setup: &str, settings: &str) -> Self {
        let mut scene = Self::new(kind).await;
        scene.source.run(setup).await;
        scene.start(settings).await;
        scene
    }

    pub(crate) fn is_postgres(&self) -> bool {
        self.target.kind() == TargetKind::Postgres
    }

    /// Writes `instance.toml`. `settings` are more keys of the sink, and then other sections.
    pub(crate) fn configure(&self, settings: &str) {
        let (source, sink) =
            (source_toml(self.database.port()), self.target.toml_via("copy", self.target_port));
        self.canal.write("example/instance.toml", format!("{source}{sink}{settings}"));
    }

    /// Starts canal, and waits until it has copied the tables.
    pub(crate) async fn start(&mut self, settings: &str) {
        self.configure(settings);
        self.canal.start().await;
        self.settle().await;
    }

    /// Replaces the sessions that a restart of the target has ended.
    pub(crate) async fn reconnect(&mut self) {
        self.copy = self.target.session().await;
        self.oracle = Oracle::new(&self.database, &self.target).await;
    }

    /// Waits until all that the source has committed so far is at the target, and no snapshot is left.
    pub(crate) async fn settle(&mut self) {
        self.marks += 1;
        self.source.run(&format!("INSERT INTO fence.marks VALUES ({})", self.marks)).await;
        let (sql, deadline) =
            (format!("SELECT 1 FROM fence.marks WHERE id = {}", self.marks), Instant::now() + PATIENCE);
        loop {
            let has_come = self.copy.try_rows(&sql).await.is_ok_and(|rows| !rows.is_empty());
            let status = self.status().await;
            let states = || status["snapshots"].as_array().into_iter().flatten().map(|it| &it["state"]);
            let subscription = &status["subscriptions"][0];
            if has_come && subscription["unacknowledged"] == 0 && states().all(|it| it == "done") {
                return;
            }
            let has_failed = states().chain([&subscription["state"]]).any(|it| it == "failed");
            assert!(!has_failed && Instant::now() < deadline, "the sink does not catch up: {status:#}");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Once the sink has caught up, the database `d` must be the same on both sides.
    pub(crate) async fn assert_equal(&mut self) {
        self.apply("DO 0").await;
    }

    /// Runs `sql` at the source, after which the database `d` must be the same on both sides.
    pub(crate) async fn apply(&mut self, sql: &str) {
        self.source.run(sql).await;
        self.settle().await;
        if let Err(difference) = self.oracle.compare_database("d").await {
            panic!("on {}, after `{sql:.2000}`: {difference:#}", self.target.kind());
        }
    }

    /// Applies each line by itself.
    pub(crate) async fn apply_each(&mut self, script: &str) {
        for sql in script.lines().filter(|line| !line.trim().is_empty()) {
            self.apply(sql.trim()).await;
        }
    }

    /// Once the sink has caught up, the target's `table` must be what `select` gives at the source.
    pub(crate) async fn assert_holds(&mut self, table: &str, select: &str) {
        self.settle().await;
        self.source.run(&format!("CREATE OR REPLACE VIEW fence.expected AS {select}")).await;
        if let Err(difference) = self.oracle.compare("fence.expected", table).await {
            panic!("on {}, {table} is not `{select}`: {difference:#}", self.target.kind());
        }
    }

    /// What a query gives at the target, as in `1,a 2,NULL`.
    pub(crate) async fn shown(&mut self, sql: &str) -> String {
        let line = |row: &Vec<Option<String>>| {
            row.iter().map(|it| it.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join(",")
        };
        self.copy.rows(sql).await.iter().map(line).collect::<Vec<_>>().join(" ")
    }

    /// The names of the target's tables in `database`, as in `a b`.
    pub(crate) async fn tables(&mut self, database: &str) -> String {
        let sql = "SELECT table_name FROM information_schema.tables WHERE table_schema";
        self.shown(&format!("{sql} = '{database}' ORDER BY 1")).await
    }

    /// Gives a running canal other settings, and waits until they hold.
    pub(crate) async fn reload(&self, settings: &str) {
        self.reload_after(|| self.configure(settings)).await;
    }
}

impl Deref for Scene {
    type Target = Operator;

    fn deref(&self) -> &Operator {
        &self.canal
    }
}

/// A table `numbers` whose column `n` goes from 1 to `count`, which is 100,000 at most.
pub(crate) fn numbers(count: u32) -> String {
    let digits = (0..10).map(|digit| format!("SELECT {digit} d")).collect::<Vec<_>>().join(" UNION ");
    let places = 0..=count.ilog10().min(4);
    let sum: String = places.clone().map(|place| format!(" + p{place}.d * {}", 10u32.pow(place))).collect();
    let tables = places.map(|place| format!("({digits}) p{place}")).collect::<Vec<_>>().join(", ");
    format!("(SELECT 1{sum} n FROM {tables} WHERE 0{sum} < {count}) numbers")
}

/// MariaDB is quick to start, and so the other server of the tests that want two kinds.
pub(crate) fn mariadb() -> Flavor {
    Flavor::among(&[Flavor::MariaDb])[0]
}
