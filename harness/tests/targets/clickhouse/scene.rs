//! A source, ClickHouse, and canal between them.

use std::ops::{Deref, DerefMut};

use canal_harness::{ClickHouse, Flavor};

use crate::operator::Operator;
use crate::pool;
use crate::stage::Stage;

pub(super) struct Scene {
    stage: Stage,
    pub(super) clickhouse: &'static ClickHouse,
    /// Where canal finds ClickHouse.
    pub(super) port: u16,
    name: &'static str,
}

impl Scene {
    /// Both sides have the database `name`, which no other test may use. `setup` runs at the source.
    pub(super) async fn new(name: &'static str, setup: &str) -> Self {
        let flavor = Flavor::among(&[Flavor::MySql84])[0];
        let (database, clickhouse) = tokio::join!(Box::pin(pool::source(flavor)), ClickHouse::shared());
        let mut source = database.session().await;
        source.run(&format!("CREATE DATABASE {name} CHARSET utf8mb4; USE {name}; {setup}")).await;
        clickhouse.query(&format!("CREATE DATABASE {name}")).await;
        let stage = Stage { canal: Operator::default(), source, database };
        Self { stage, clickhouse, port: clickhouse.port(), name }
    }

    /// The sink `copy`, with `settings`.
    pub(super) fn sink(&self, settings: &str) -> String {
        self.clickhouse.toml_via("copy", self.port) + settings
    }

    /// Starts canal, and waits until it has copied the tables.
    pub(super) async fn start(&mut self, settings: &str) {
        let sink = self.sink(settings);
        self.stage.start(&sink).await;
    }

    /// Runs statements in ClickHouse, in which `@` stands for the database. Gives the last output as in `1,a 2,\N`.
    pub(super) async fn copy(&self, statements: &str) -> String {
        let mut output = String::new();
        for sql in statements.replace('@', self.name).split("; ") {
            output = self.clickhouse.query(sql).await;
        }
        output.replace('\t', ",").replace('\n', " ")
    }

    /// All that `canal check` prints.
    pub(super) async fn check(&self) -> String {
        let output = self.canal.command(&["check"]).output().await.unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// Waits until the sink has stopped with `words`, runs the statements that it asks for, and has it go on.
    pub(super) async fn obey(&self, words: &[&str], action: &str) {
        let error = self.canal.until_stopped(words).await;
        let (_, asked) = error.split_once("run `").unwrap();
        self.copy(asked.split_once('`').unwrap().0).await;
        self.canal.order(&format!("sink {action} example --sink copy")).await;
    }

    /// Runs each line at the source, after which the database must be the same on both sides.
    pub(super) async fn apply(&mut self, script: &str) {
        for sql in script.trim().lines() {
            self.stage.apply(sql).await;
            self.compare(self.name).await.unwrap_or_else(|difference| panic!("after `{sql}`: {difference}"));
        }
    }

    /// Whether ClickHouse has just the tables, columns and rows of `database`, with NULL for a zero date.
    pub(super) async fn compare(&mut self, database: &str) -> Result<(), String> {
        let sql = format!(
            "SELECT table_name, column_name, data_type FROM information_schema.columns WHERE table_schema = '{database}'"
        );
        let mut columns: Vec<Vec<_>> =
            self.source.rows(&sql).await.into_iter().map(|row| row.into_iter().flatten().collect()).collect();
        columns.sort();
        let sql = format!(
            "SELECT table, name FROM system.columns WHERE database = '{database}' AND name NOT IN ('_version', '_deleted') \
             FORMAT TSVRaw"
        );
        let copied = self.clickhouse.try_query(&sql).await?;
        same(database, columns.iter().map(|it| it[..2].join("\t")), copied.lines().map(String::from))?;
        for table in columns.chunk_by(|a, b| a[0] == b[0]) {
            let (ours, theirs): (Vec<_>, Vec<_>) = table.iter().map(|it| expressions(&it[1], &it[2])).unzip();
            let name = format!("{database}.`{}`", table[0][0].replace('`', "``"));
            let expected = self.source.rows(&format!("SELECT {} FROM {name}", ours.join(", "))).await;
            let found =
                self.clickhouse.try_query(&format!("SELECT {} FROM {name} FINAL", theirs.join(", "))).await?;
            let line = |cells: Vec<&str>| {
                Vec::from_iter(cells.into_iter().zip(table).map(|(cell, it)| plain(cell, &it[2]))).join(",")
            };
            let expected = expected
                .iter()
                .map(|row| line(row.iter().map(|it| it.as_deref().unwrap_or(r"\N")).collect()));
            same(&name, expected, found.lines().map(|row| line(row.split('\t').collect())))?;
        }
        Ok(())
    }
}

fn same(what: &str, a: impl Iterator<Item = String>, b: impl Iterator<Item = String>) -> Result<(), String> {
    let [mut a, mut b] = [Vec::from_iter(a), Vec::from_iter(b)];
    a.sort();
    b.sort();
    if a == b { Ok(()) } else { Err(format!("{what} has\n{a:?} at the source, and\n{b:?} in ClickHouse")) }
}

/// What shows a column at the source, and in ClickHouse.
fn expressions(name: &str, data_type: &str) -> (String, String) {
    let (ours, theirs) = match data_type {
        "float" | "double" => ("CAST(@ AS DOUBLE)", "toFloat64(@)"),
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" | "bit" | "year" => {
            ("@ + 0", "@")
        }
        "time" => (
            "IF(@ LIKE '-%', -1, 1) * (((HOUR(@) * 60 + MINUTE(@)) * 60 + SECOND(@)) * 1000000 + MICROSECOND(@))",
            "@",
        ),
        "date" | "datetime" | "timestamp" => ("IF(DAY(@) > 0, @, NULL)", "@"),
        "char" | "varchar" | "enum" | "set" | "json" => ("HEX(CONVERT(@ USING utf8mb4))", "hex(@)"),
        _ if data_type.ends_with("text") => ("HEX(CONVERT(@ USING utf8mb4))", "hex(@)"),
        _ => ("HEX(@)", "hex(@)"),
    };
    let name = format!("`{}`", name.replace('`', "``"));
    (ours.replace('@', &name), theirs.replace('@', &name.replace('\\', r"\\")))
}

/// Either server's text for a value, in one spelling.
fn plain(text: &str, data_type: &str) -> String {
    match text.parse::<f64>() {
        Ok(number) if ["float", "double"].contains(&data_type) => number.to_string(),
        _ if text.contains('.') => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        _ => text.to_owned(),
    }
}

impl Deref for Scene {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Stage {
        &mut self.stage
    }
}
