//! Seeded random tables equal SELECT. `CANAL_TEST_VALUE_SEEDS=100..400` runs other and more of them.

use std::ops::Range;

use canal_harness::random_columns::{Type, columns, json, json_edit, pick};
use canal_harness::{Database, Flavor, embed, instance_settings};
use fastrand::Rng;

use crate::binlog::{Binlog, TYPE_AT};
use crate::history::Author;
use crate::oracle::Oracle;
use crate::readers::{Absent, binlogs, read_to_fence, replay};
use crate::rebuild::{Types, assert_rebuilds};

pub(crate) fn seeds(usual: u64) -> Range<u64> {
    let Ok(range) = std::env::var("CANAL_TEST_VALUE_SEEDS") else { return 0..usual };
    let parsed = range.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    parsed.expect("CANAL_TEST_VALUE_SEEDS is a range such as 100..400")
}

pub(crate) fn value(rng: &mut Rng, Type(_, values): &Type) -> String {
    if rng.u8(..8) == 0 { "NULL".to_owned() } else { values(rng) }
}

async fn write_rows(author: &mut Author<'_>, rng: &mut Rng, types: &[Type]) {
    let row =
        |id| format!("({id}, {})", types.iter().map(|it| value(rng, it)).collect::<Vec<_>>().join(", "));
    author
        .run(&format!("INSERT IGNORE INTO t VALUES {}", (0..16).map(row).collect::<Vec<_>>().join(", ")))
        .await;
    for _ in 0..3 {
        let change = |_| {
            let at = rng.usize(..types.len());
            format!("c{at} = {}", value(rng, &types[at]))
        };
        let changes = (0..12).map(change).collect::<Vec<_>>().join(", ");
        author.run(&format!("UPDATE IGNORE t SET {changes} WHERE id % 4 = {}", rng.u8(..4))).await;
    }
    author.run("DELETE FROM t WHERE id % 3 = 0").await;
}

/// The seed's low bits choose the settings, so that any eight seeds in a row cover their combinations.
async fn check_table(database: &Database, charsets: &[&str], seed: u64) {
    let (flavor, rng) = (database.flavor(), &mut Rng::with_seed(seed));
    let is_full = seed & 1 == 1 && flavor != Flavor::MySql57;
    let (enum_labels, is_opaque) = (seed & 2 != 0, seed & 4 != 0);
    let zone = ["+00:00", "+08:00", "-03:30", "+12:45", "-11:00"][seed as usize % 5];
    let mut settings = instance_settings(database.port());
    (settings.values.enum_labels, settings.values.time_zone) = (enum_labels, zone.parse().expect("a zone"));
    let mut session = database.session().await;
    if flavor != Flavor::MySql57 {
        let sparse = if flavor.is_mariadb() && !enum_labels { "NO_LOG" } else { "MINIMAL" };
        session
            .run(&format!("SET GLOBAL binlog_row_metadata = {}", if is_full { "FULL" } else { sparse }))
            .await;
    }
    if flavor.is_mariadb() {
        session.run(&format!("SET GLOBAL mysql56_temporal_format = {}", !is_opaque)).await;
    }

    let following_ddl = Absent::new(settings.clone()).await;
    let mut author = Author::with_oracle(database, Oracle::new(database, zone, enum_labels).await).await;
    author.begin_case(&format!("seed {seed}")).await;
    let types = columns(rng, flavor, charsets, is_opaque);
    let declared: String =
        types.iter().enumerate().map(|(at, it)| format!(", c{at} {} NULL", it.0)).collect();
    let engine = pick(rng, &["InnoDB", "InnoDB", "MyISAM"]);
    author
        .script("SET sql_mode = 'ALLOW_INVALID_DATES', innodb_strict_mode = OFF\nCREATE DATABASE d\nUSE d")
        .await;
    author.run(&format!("CREATE TABLE t (id INT PRIMARY KEY{declared}) ENGINE = {engine}")).await;
    author.run("FLUSH BINARY LOGS").await;
    let (created, first_file) = (author.steps.len() - 1, session.binlog_end().await.0);
    let (server, mut reading_catalog) = embed(settings.clone()).await;
    write_rows(&mut author, rng, &types).await;
    let steps = author.finish().await;

    assert_rebuilds(&format!("{flavor} from DDL"), &steps, &following_ddl.catch_up().await, Types::Exact);
    let entries = read_to_fence(&mut reading_catalog).await;
    assert_rebuilds(&format!("{flavor} from SHOW CREATE"), &steps[created..], &entries, Types::Exact);
    server.shutdown().await.expect("the instance stops");
    if is_full && !(is_opaque && flavor.is_mariadb()) {
        let entries = replay(&binlogs(database, &first_file).await, settings.values).await;
        let entries = entries.unwrap_or_else(|error| panic!("{flavor}, seed {seed}: {error}"));
        assert_rebuilds(&format!("{flavor} from row metadata"), &steps[created..], &entries, Types::Named);
    }
}

#[tokio::test]
async fn random_tables_equal_select() {
    for flavor in Flavor::all_versions() {
        let database = Database::start(flavor, &[]).await;
        let sql = "SELECT CHARACTER_SET_NAME FROM information_schema.CHARACTER_SETS ORDER BY 1";
        let listed = database.session().await.rows(sql).await.concat();
        let charsets: Vec<_> = listed.iter().flatten().map(String::as_str).chain(["utf8mb4"; 10]).collect();
        for seed in seeds(8) {
            check_table(&database, &charsets, seed).await;
        }
    }
}

#[tokio::test]
async fn partial_json_updates_give_whole_documents() {
    const PARTIAL_UPDATE: u8 = 39;
    for flavor in Flavor::among(&[Flavor::MySql80, Flavor::MySql9, Flavor::MySql84]) {
        let database = Database::start(flavor, &["--binlog-row-value-options=PARTIAL_JSON"]).await;
        let (_server, mut consumer) = embed(instance_settings(database.port())).await;
        let writing = async {
            let mut author = Author::new(&database).await;
            for seed in seeds(4) {
                let rng = &mut Rng::with_seed(seed);
                author.begin_case(&format!("seed {seed}")).await;
                author.script("SET sql_mode = ''\nCREATE DATABASE d\nUSE d").await;
                author.run("CREATE TABLE t (id INT PRIMARY KEY, a JSON, n INT, b JSON)").await;
                let rows: Vec<_> =
                    (0..12).map(|id| format!("({id}, {}, 0, {})", json(rng), json(rng))).collect();
                author.run(&format!("INSERT INTO t VALUES {}", rows.join(", "))).await;
                for n in 0..12 {
                    let (a, b) = (json_edit(rng, "a"), json_edit(rng, "b"));
                    author.run(&format!("UPDATE t SET a = {a}, n = {n}, b = {b}")).await;
                }
            }
            author.finish().await
        };
        let (steps, entries) = tokio::join!(writing, read_to_fence(&mut consumer));
        assert_rebuilds(flavor.name(), &steps, &entries, Types::Exact);
        let log = Binlog::read(&binlogs(&database, "").await[0]);
        assert!(log.events.iter().filter(|event| event[TYPE_AT] == PARTIAL_UPDATE).count() > 10);
    }
}
