//! Transactions that are large, or stay undecided for long. `data/cases/events.sql` has the others.

use canal_binlog::Row;
use canal_harness::{Database, Flavor, instance_settings};
use canal_model::{Body, Change, FilterSettings};
use canal_source::{Replay, Start};

use crate::history::Author;
use crate::readers::{Absent, FENCE, binlogs, replay, start_at, stream_changes, utc};
use crate::rebuild::{Types, assert_rebuilds};

/// Prepares a transaction that inserts the row `id`, on the connection of that number.
async fn prepare(author: &mut Author<'_>, id: u32, bytes: usize) {
    let connection = char::from_digit(id, 36).expect("a small number");
    let insert = format!("INSERT INTO d.t VALUES ({id}, REPEAT('x', {bytes}))");
    for sql in
        [&format!("XA START '{id}'"), &insert, &format!("XA END '{id}'"), &format!("XA PREPARE '{id}'")]
    {
        author.run(&format!("{connection}> {sql}")).await;
    }
}

async fn decide(author: &mut Author<'_>, id: u32, outcome: &str) {
    let connection = char::from_digit(id, 36).expect("a small number");
    author.run(&format!("{connection}> XA {outcome} '{id}'")).await;
}

#[tokio::test]
async fn a_large_transaction_is_never_held_whole() {
    for flavor in Flavor::among(&[Flavor::MySql84, Flavor::MariaDb]) {
        let database = Database::start(flavor, &[]).await;
        let rows = "INSERT INTO d.t VALUES (REPEAT('x', 100000));".repeat(50);
        let sql = format!(
            "CREATE DATABASE d; CREATE TABLE d.t (v LONGBLOB); BEGIN; {rows} COMMIT; BEGIN; {rows} SAVEPOINT a; {rows} COMMIT;
            XA START 'a'; {rows} XA END 'a'; XA PREPARE 'a'; XA COMMIT 'a'; XA START 'b'; {rows} XA END 'b'; XA COMMIT 'b' ONE PHASE"
        );
        database.session().await.run(&sql).await;
        let paths = binlogs(&database, "").await;
        let mut replay = Replay::open(&paths, "", FilterSettings::default(), utc(), false).await.unwrap();
        let mut counts = Vec::new();
        while let Some(batch) = replay.next().await.unwrap() {
            counts.push(batch.changes.iter().filter(|change| matches!(change.body, Body::Rows(..))).count());
        }
        assert!(
            counts.iter().sum::<usize>() == 250 && counts.iter().all(|rows| *rows < 25),
            "{flavor}: {counts:?}"
        );
    }
}

/// The server compares savepoints without their accents. Only MariaDB logs such a rollback among rows.
#[tokio::test]
async fn a_rollback_that_cannot_be_followed_stops_the_stream() {
    for flavor in Flavor::among(&[Flavor::MariaDb]) {
        let database = Database::start(flavor, &[]).await;
        let sql =
            "CREATE DATABASE d; USE d; CREATE TABLE t (n INT); BEGIN; INSERT INTO t VALUES (1); SAVEPOINT é;
            INSERT INTO t VALUES (2); CREATE TEMPORARY TABLE scratch (n INT); ROLLBACK TO e; COMMIT";
        database.session().await.run(sql).await;
        let error = replay(&binlogs(&database, "").await, utc()).await.unwrap_err().to_string();
        assert!(error.contains("rolled back to `e`") && error.contains("canal position set"), "{error}");
    }
}

#[tokio::test]
async fn undecided_transactions_outlast_the_cache_and_the_instance() {
    for flavor in Flavor::among(&[Flavor::MySql57, Flavor::MySql84, Flavor::MariaDb]) {
        let database = Database::start(flavor, &[]).await;
        let mut author = Author::new(&database).await;
        author.script("CREATE DATABASE d\nCREATE TABLE d.t (id INT PRIMARY KEY, v LONGTEXT)").await;
        prepare(&mut author, 2, 1).await;
        author.run("FLUSH BINARY LOGS").await;
        let first_start = author.steps.len() - 1;
        let instance =
            Absent::of(&database, |settings| settings.sources[0].gtid = flavor == Flavor::MariaDb).await;

        for (id, bytes) in [(3, 1), (4, 1), (5, 1_200_000)] {
            prepare(&mut author, id, bytes).await;
        }
        author.script(&format!("INSERT INTO d.t VALUES (1, 'plain')\nFLUSH BINARY LOGS\n{FENCE}")).await;
        let mut entries = instance.catch_up().await;
        for (id, outcome) in [(5, "COMMIT"), (4, "ROLLBACK"), (2, "COMMIT")] {
            decide(&mut author, id, outcome).await;
        }
        author.run(FENCE).await;
        entries.extend(instance.catch_up().await);

        // Each is small enough to be held, but not all together.
        for id in 10..20 {
            prepare(&mut author, id, 1_000_000).await;
        }
        for id in 11..19 {
            decide(&mut author, id, "ROLLBACK").await;
        }
        for id in [19, 3, 10] {
            decide(&mut author, id, "COMMIT").await;
        }
        let steps = author.finish().await;
        entries.extend(instance.catch_up().await);
        assert_rebuilds(flavor.name(), &steps[first_start..], &entries, Types::Exact);
    }
}

/// MariaDB never tells in advance whether a transaction ends in a rollback.
#[tokio::test]
async fn only_a_very_large_transaction_is_fetched_twice_to_learn_of_its_rollback() {
    let database = Database::start(Flavor::MariaDb, &[]).await;
    let (mut session, settings) = (database.session().await, instance_settings(database.port()));
    session
        .run("CREATE DATABASE d; USE d; CREATE TABLE t (id INT, v LONGBLOB); CREATE TABLE fence (n INT)")
        .await;
    let connections =
        "SELECT VARIABLE_VALUE FROM information_schema.GLOBAL_STATUS WHERE VARIABLE_NAME = 'CONNECTIONS'";
    let mut counts = Vec::new();
    for rows in [1, 30, 110] {
        let from = start_at(&settings, &Start::default()).await;
        let insert = |id| format!("INSERT INTO t SELECT {id}, REPEAT('x', 100000) FROM seq_1_to_{rows}");
        let (first, undone, last) = (insert(1), insert(2), "INSERT INTO t VALUES (3, '')");
        // A temporary table makes the server log what it would otherwise drop.
        let scratch = "CREATE TEMPORARY TABLE scratch (n INT); DROP TEMPORARY TABLE scratch";
        session.run(&format!("BEGIN; {undone}; {scratch}; ROLLBACK")).await;
        let rolled_back = "SAVEPOINT s; INSERT INTO t VALUES (4, '')";
        session
            .run(&format!("BEGIN; {first}; {rolled_back}; {scratch}; ROLLBACK TO s; {last}; COMMIT"))
            .await;
        session.run("INSERT INTO fence VALUES (1)").await;

        let before: u64 = session.rows(connections).await[0][0].as_ref().unwrap().parse().unwrap();
        let is_fence = |change: &Change| change.body.table().is_some_and(|name| name.table == "fence");
        let changes = stream_changes(&settings, from, is_fence).await;
        let after: u64 = session.rows(connections).await[0][0].as_ref().unwrap().parse().unwrap();
        let mut ids = Vec::new();
        for change in changes.iter().filter(|change| !is_fence(change)) {
            if let Body::Rows(plan, rows) = &change.body {
                let id =
                    |row: &Row<'_>| ids.push(vec![String::from_utf8(row.text(&row.after[0]).into()).ok()]);
                rows.decode(&plan.layout, &mut Row::default(), id).unwrap();
            }
        }
        assert_eq!(ids, session.rows("SELECT id FROM t ORDER BY id").await);
        counts.push(after - before);
        session.run("TRUNCATE t").await;
    }
    assert_eq!(counts, [counts[0], counts[0], counts[0] + 2], "one more dump for each transaction of 11 MB");
}
