//! Each transaction arrives once and whole, whatever ends in its middle.

use std::cell::Cell;
use std::path::Path;

use canal_harness::{Canal, Proxy, TargetKind, eventually};

use crate::support::{Scene, numbers};

on_both!(
    a_crash_at_any_step_repeats_no_row,
    a_crash_in_any_statement_is_safe_to_meet_again,
    a_crash_in_a_snapshot_repeats_no_row,
    a_former_owner_cannot_write,
    a_reader_never_sees_half_a_transaction,
    the_target_may_restart_and_its_link_may_fail,
);

/// A row that is written twice shows only in a table with no key.
const KEYLESS: &str = "CREATE TABLE keyless (n INT); INSERT INTO keyless VALUES (0)";

async fn a_crash_at_any_step_repeats_no_row(kind: TargetKind) {
    let setup = format!("{KEYLESS}; CREATE TABLE t (id INT PRIMARY KEY)");
    let mut scene = Scene::copying(kind, &setup, "[storage]\nflush_period = '5ms'").await;
    let steps = "before_target_commit after_target_commit before_confirm after_confirm after_history before_save after_save";
    let mut written = 0;
    for (earlier, step) in steps.split(' ').enumerate() {
        scene.canal.kill().await;
        scene.canal.start_to_end_at(step, 3);
        eventually(step, async || {
            if scene.shown("SELECT MAX(n) FROM d.keyless").await == written.to_string() {
            written += 1;
            let change = if written % 2 == 1 { "ADD c INT DEFAULT 7" } else { "DROP c" };
            let sql = format!(
                "INSERT INTO keyless VALUES ({written}); ALTER TABLE t {change}; INSERT INTO t (id) VALUES ({written})"
            );
            scene.source.run(&sql).await;
            }
            (scene.crashes() > earlier).then_some(())
        })
        .await;
    }
    scene.canal.kill().await;
    scene.canal.start().await;
    scene.assert_equal().await;
}

/// MySQL commits each DDL statement by itself, and some of these would do harm if they were run twice.
async fn a_crash_in_any_statement_is_safe_to_meet_again(kind: TargetKind) {
    let setup = "CREATE TABLE t (a INT, b INT); INSERT INTO t VALUES (1, 2); CREATE TABLE u SELECT 3 a, 4 b";
    let statements = [
        "ALTER TABLE t CHANGE a b INT, CHANGE b a INT",
        "RENAME TABLE t TO swap, u TO t, swap TO u",
        "ALTER TABLE t DROP a, ADD a INT DEFAULT 7, ADD KEY (b)",
        "TRUNCATE u",
        "DROP TABLE u; CREATE TABLE u (b INT, a INT)",
    ];
    let mut scene = Scene::copying(kind, setup, "").await;
    for (n, sql) in statements.iter().enumerate() {
        scene.canal.kill().await;
        let rows = format!("INSERT INTO t (a, b) VALUES ({n}, 10); INSERT INTO u (a, b) VALUES (20, {n})");
        scene.source.run(&format!("{rows}; {sql}; {rows}")).await;
        for attempt in 0.. {
            assert!(attempt < 12, "`{sql}` makes no progress");
            let earlier = scene.crashes();
            match (attempt, kind) {
                (0, _) => scene.canal.start_to_end_at("before_target_ddl", 1),
                // It takes back what came before the crash.
                (_, TargetKind::Postgres) => {
                    scene.canal.start_to_end_at("after_target_ddl", attempt * attempt)
                }
                // It may repeat a harmless statement.
                _ => scene.canal.start_to_end_at("after_target_ddl", 2 - attempt % 2),
            }
            let has_crashed =
                eventually("a crash, or else the copy", async || match scene.crashes() > earlier {
                    true => Some(true),
                    false => scene.oracle.compare_database("d").await.ok().map(|()| false),
                });
            if !has_crashed.await {
                assert!(attempt > 1, "`{sql}` has met no failpoint");
                break;
            }
            scene.canal.kill().await;
        }
    }
    scene.assert_equal().await;
}

async fn a_crash_in_a_snapshot_repeats_no_row(kind: TargetKind) {
    let mut scene = Scene::new(kind).await;
    let setup = format!(
        "CREATE TABLE keyless SELECT n % 7 n, REPEAT('p', 100) pad FROM {0};
         CREATE TABLE t (n INT PRIMARY KEY) SELECT n, REPEAT('p', 100) pad FROM {0}",
        numbers(2000)
    );
    scene.source.run(&setup).await;
    scene.configure("[snapshot]\nchunk_size = '4KiB'\nrows_per_second = 4000");
    for (earlier, count) in [1, 2, 5, 12].into_iter().enumerate() {
        scene.canal.start_to_end_at("after_target_commit", count);
        eventually("the crash", async || (scene.crashes() > earlier).then_some(())).await;
        scene.canal.kill().await;
        scene.source.run("DELETE FROM keyless LIMIT 3; UPDATE t SET n = -n ORDER BY n DESC LIMIT 3").await;
    }
    scene.canal.start().await;
    scene.assert_equal().await;
}

async fn a_former_owner_cannot_write(kind: TargetKind) {
    let mut scene = Scene::copying(kind, KEYLESS, "").await;
    assert!(scene.canal.terminate().await.success());
    // The two share no storage, so only the target can tell which is the owner.
    let mut other = Canal::new();
    for file in scene.canal.conf().join("example").read_dir().expect("it was written").flatten() {
        other.write(
            Path::new("example").join(file.file_name()),
            std::fs::read(file.path()).expect("it is a file"),
        );
    }
    scene.canal.start().await;
    scene.apply("INSERT INTO keyless VALUES (1)").await;
    scene.canal.signal("STOP").await;
    scene.source.run("INSERT INTO keyless VALUES (2)").await;
    other.start().await;
    scene.oracle.until_equal("d").await;
    scene.canal.signal("CONT").await;
    scene.until_stopped(&["another process"]).await;
    *scene.canal = other;
    scene.apply("INSERT INTO keyless VALUES (3)").await;

    // The epoch alone shuts out one whose connection lives on.
    scene.copy.run("UPDATE canal.checkpoints SET epoch = epoch + 1, owner = 'another'").await;
    scene.source.run("INSERT INTO keyless VALUES (4)").await;
    scene.until_stopped(&["another process"]).await;
    assert_eq!(scene.shown("SELECT n FROM d.keyless ORDER BY n").await, "0 1 2 3");
    scene.order("sink retry example --sink copy").await;
    scene.assert_equal().await;
}

async fn a_reader_never_sees_half_a_transaction(kind: TargetKind) {
    let setup =
        "CREATE TABLE credit (id INT PRIMARY KEY, amount INT, pad TEXT); CREATE TABLE debit (amount INT)";
    let mut scene = Scene::copying(kind, setup, "[delivery]\nwindow = '64KiB'").await;
    let (mut reader, is_done) = (scene.target.session().await, Cell::new(false));
    let read = async {
        let mut totals = std::collections::BTreeSet::new();
        while !is_done.get() {
            let sql = "SELECT (SELECT SUM(amount) FROM d.credit), (SELECT SUM(amount) FROM d.debit)";
            let sums = reader.rows(sql).await.concat();
            assert_eq!(sums[0], sums[1]);
            totals.insert(sums[0].clone());
        }
        totals
    };
    let write = async {
        for round in 0..60 {
            // The large ones are 12 MB, which is more than canal holds before it writes.
            let rows = if round % 20 == 10 { 3000 } else { 2 };
            let sql = format!(
                "BEGIN; INSERT INTO credit SELECT {round}0000 + n, 1, REPEAT('p', 4000) FROM {};
                 INSERT INTO debit VALUES ({rows}); COMMIT",
                numbers(rows)
            );
            scene.source.run(&sql).await;
            if round == 30 {
                scene.canal.kill().await;
                scene.canal.start().await;
            }
            if round % 20 == 19 {
                scene.settle().await;
            }
        }
        is_done.set(true);
    };
    let (totals, ()) = tokio::join!(read, write);
    assert!(totals.len() > 2, "the reader has seen only {totals:?}");
    scene.assert_equal().await;
}

async fn the_target_may_restart_and_its_link_may_fail(kind: TargetKind) {
    let mut scene = Scene::new(kind).await;
    let link = Proxy::start(scene.target.port()).await;
    scene.target_port = link.port();
    scene.source.run(KEYLESS).await;
    scene.start("timeout = '1s'").await;
    let insert = "INSERT INTO keyless SELECT MAX(n) + 1 FROM keyless";

    scene.target.kill().await;
    scene.source.run(insert).await;
    scene.until_error("reconnecting", &[]).await;
    scene.target.resume().await;
    scene.reconnect().await;
    scene.assert_equal().await;

    // Among these is the answer to a COMMIT, so that the sink cannot know its outcome.
    for bytes in (1..90).step_by(11) {
        link.cut_after(bytes);
        scene.apply(insert).await;
    }
    link.abandon();
    scene.apply(insert).await;
}
