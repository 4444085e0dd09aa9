//! Seeded tables of every type, and seeded DDL.

use std::ops::Range;

use canal_harness::random_columns::{Type, columns};
use canal_harness::random_ddl::Author;
use canal_harness::{Flavor, Oracle, Session, TargetKind};
use canal_schema::{Catalog, Column, Definition, Dialect, Generated, Kind, TableName};
use fastrand::Rng;

use crate::support::{Scene, mariadb};

on_both!(every_type_keeps_its_values, random_statements_are_followed);

/// Not counting those that the server refuses.
const STATEMENTS_PER_SEED: usize = 25;

/// Each source has other seeds, unless some are asked for.
pub(crate) fn seeds(flavor: Flavor, usual: u64) -> Range<u64> {
    let first = flavor as u64 * usual;
    let Ok(range) = std::env::var("CANAL_TEST_TARGET_SEEDS") else { return first..first + usual };
    let parsed = range.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    parsed.expect("CANAL_TEST_TARGET_SEEDS is a range such as 100..400")
}

fn stand_ins(scene: &Scene) -> &'static str {
    if scene.is_postgres() { Oracle::STAND_INS } else { "" }
}

async fn every_type_keeps_its_values(kind: TargetKind) {
    for flavor in Flavor::all_versions() {
        check_types(flavor, kind).await;
    }
}

#[tokio::test]
async fn every_type_keeps_its_values_in_other_servers() {
    for flavor in Flavor::among(&[Flavor::MySql57, Flavor::MySql9, Flavor::MariaDb]) {
        check_types(Flavor::any(), TargetKind::MySql(flavor)).await;
    }
    check_types(mariadb(), TargetKind::MySql(mariadb())).await;
}

/// Half of the rows come by the snapshot. In a table with no key, each value must also find its row again.
async fn check_types(flavor: Flavor, kind: TargetKind) {
    let mut scene = Scene::between(flavor, kind).await;
    // Only MariaDB has a TIMESTAMP within the first second of 1970, so MySQL rightly refuses it.
    let is_narrower = flavor.is_mariadb() && matches!(kind, TargetKind::MySql(it) if !it.is_mariadb());
    let fitted = |sql: String| if is_narrower { sql.replace("UNIXTIME(0.", "UNIXTIME(1.") } else { sql };
    let mut tables = Vec::new();
    for seed in seeds(flavor, 2) {
        let key = if seed % 2 == 0 { "PRIMARY KEY" } else { "" };
        let mut table = RandomTable::create(&mut scene.source, flavor, seed, key).await;
        scene.source.run(&fitted(table.insert(0..12))).await;
        tables.push(table);
    }
    eprintln!("from {flavor} into {kind}");
    scene.start(stand_ins(&scene)).await;
    scene.assert_equal().await;
    for table in &mut tables {
        scene.source.run(&fitted(table.insert(12..24))).await;
    }
    scene.assert_equal().await;
    for table in &mut tables {
        scene.source.run(&fitted(table.changes())).await;
    }
    scene.assert_equal().await;
    scene.assert_verified().await;
}

/// A table `seedN` with the column `id`, and then columns of every type.
pub(crate) struct RandomTable {
    seed: u64,
    rng: Rng,
    types: Vec<Type>,
}

impl RandomTable {
    /// `key` follows the type of `id`. `source` then takes any value.
    pub(crate) async fn create(source: &mut Session, flavor: Flavor, seed: u64, key: &str) -> Self {
        let sql = "SELECT CHARACTER_SET_NAME FROM information_schema.CHARACTER_SETS ORDER BY 1";
        let (listed, mut rng) = (source.rows(sql).await.concat(), Rng::with_seed(seed));
        let charsets: Vec<_> = listed.iter().flatten().map(String::as_str).chain(["utf8mb4"; 10]).collect();
        let types = columns(&mut rng, flavor, &charsets, true);
        let declared: String =
            types.iter().enumerate().map(|(at, it)| format!(", c{at} {} NULL", it.0)).collect();
        source.run("SET sql_mode = 'ALLOW_INVALID_DATES', innodb_strict_mode = OFF").await;
        source.run(&format!("CREATE TABLE seed{seed} (id INT {key}{declared})")).await;
        Self { seed, rng, types }
    }

    pub(crate) fn insert(&mut self, ids: Range<u32>) -> String {
        let Self { seed, rng, types } = self;
        let row =
            |id| format!("({id}, {})", types.iter().map(|it| value(rng, it)).collect::<Vec<_>>().join(", "));
        format!("INSERT IGNORE INTO seed{seed} VALUES {}", ids.map(row).collect::<Vec<_>>().join(", "))
    }

    /// Statements that update most rows, and delete some.
    pub(crate) fn changes(&mut self) -> String {
        let Self { seed, rng, types } = self;
        let update = |part| {
            let change = |_| {
                let at = rng.usize(..types.len());
                format!("c{at} = {}", value(rng, &types[at]))
            };
            let changes: Vec<_> = (0..12).map(change).collect();
            format!("UPDATE IGNORE seed{seed} SET {} WHERE id % 4 = {part}; ", changes.join(", "))
        };
        format!("{}DELETE FROM seed{seed} WHERE id % 3 = 0", (0..3).map(update).collect::<String>())
    }
}

fn value(rng: &mut Rng, Type(_, values): &Type) -> String {
    if rng.u8(..8) == 0 { "NULL".to_owned() } else { values(rng) }
}

async fn random_statements_are_followed(kind: TargetKind) {
    for flavor in Flavor::among(&[Flavor::MySql57, Flavor::MySql84, Flavor::MariaDb]) {
        for seed in seeds(flavor, 1) {
            check_statements(Scene::between(flavor, kind).await, seed).await;
        }
    }
}

async fn check_statements(mut scene: Scene, seed: u64) {
    scene.start(stand_ins(&scene)).await;
    scene.source.run("SET sql_mode = ''").await;
    let version = scene.source.value("SELECT @@version").await;
    let parts = version.split(['.', '-']).take(3).map(|part| part.parse::<u32>().expect("a version"));
    let (flavor, version) = (scene.database.flavor(), parts.fold(0, |version, part| version * 100 + part));
    let dialect = Dialect { mariadb: flavor.is_mariadb(), version, fold_names: false };
    let (mut author, mut rng) = (Author::new(seed, dialect), Rng::with_seed(seed));
    // Its modes and temporary tables stay apart from the session that writes the rows.
    let mut session = scene.database.session().await;
    let preamble = author.preamble().join(";\n");
    eprintln!("seed {seed} on {flavor}:\n{preamble};");
    session.run(&preamble).await;

    let (mut catalog, mut ran) = (Catalog::default(), 0);
    for _ in 0..20 * STATEMENTS_PER_SEED {
        let sql = author.statement(&catalog);
        // The copy of a versioned table has its history too, which SELECT does not show.
        if sql.contains("SYSTEM VERSIONING") {
            continue;
        }
        // Its binlog does not tell which tables a DROP that fails has dropped, so their copies stay.
        let is_vague =
            flavor == Flavor::MySql57 && sql.starts_with("DROP TABLE") && !sql.contains("IF EXISTS");
        let sql = if is_vague { sql.replace("DROP TABLE", "DROP TABLE IF EXISTS") } else { sql };
        let outcome = session.try_run(&sql).await;
        // One that fails may have done a part of its work.
        if outcome.is_err() && !sql.starts_with("DROP TABLE") {
            continue;
        }
        eprintln!("{sql};");
        catalog = read_catalog(&mut scene.source, dialect).await;
        add_rows(&mut scene.source, &catalog, &mut rng).await;
        scene.settle().await;
        for database in ["r1", "r2"] {
            scene
                .oracle
                .compare_database(database)
                .await
                .unwrap_or_else(|difference| panic!("{difference:#}"));
        }
        ran += 1;
        if ran == STATEMENTS_PER_SEED {
            scene.assert_verified().await;
            return;
        }
    }
    panic!("seed {seed} yields almost no valid DDL");
}

/// It only tells the author which names there are.
pub(crate) async fn read_catalog(session: &mut Session, dialect: Dialect) -> Catalog {
    let mut catalog = Catalog::default();
    let sql =
        "SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema IN ('r1', 'r2')";
    for row in session.rows(sql).await {
        let [Some(database), Some(table)] = &row[..] else { panic!("a table has a name") };
        let shown = session.rows(&format!("SHOW CREATE TABLE {database}.{table}")).await.concat();
        catalog.define(&TableName::new(database, table), shown[1].as_ref().expect("a statement"), dialect);
    }
    catalog
}

/// Gives each table a row, and changes one, as far as its keys allow.
pub(crate) async fn add_rows(session: &mut Session, catalog: &Catalog, rng: &mut Rng) {
    for (name, definition) in catalog.tables() {
        let Definition::Known(table) = definition else { panic!("{name} is {definition:?}") };
        let is_writable =
            |it: &&Column| !it.internal && !matches!(it.generated, Generated::Virtual | Generated::Stored);
        for (start, end) in [("UPDATE IGNORE", "LIMIT 1"), ("INSERT IGNORE", ""), ("INSERT IGNORE", "")] {
            let assignment = |column: &Column| {
                let value = match column.kind {
                    _ if column.nullable && rng.u8(..6) == 0 => "NULL".to_owned(),
                    Kind::Geometry if column.column_type == "point" => "POINT(1, 2)".to_owned(),
                    Kind::Geometry => "GEOMETRYCOLLECTION(POINT(1, 2))".to_owned(),
                    Kind::Date | Kind::DateTime { .. } | Kind::Timestamp { .. } => {
                        format!("'2024-02-{} 01:02:03.456'", rng.u8(10..30))
                    }
                    Kind::Enum { .. } | Kind::Set { .. } | Kind::Bit { .. } => rng.u8(1..3).to_string(),
                    _ => format!("'{}{}'", rng.u16(..300), ["", ".5"][rng.usize(..2)]),
                };
                format!("`{}` = {value}", column.name.replace('`', "``"))
            };
            let values: Vec<_> = table.columns.iter().filter(is_writable).map(assignment).collect();
            let sql = format!("{start} {name} SET {} {end}", values.join(", "));
            if session.try_run(&sql).await.is_ok() {
                eprintln!("    {sql};");
            }
        }
    }
}
