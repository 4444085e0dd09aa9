//! A store ends up equal, whatever ends in the middle of a write.

use canal_harness::{Proxy, StoreKind, eventually};

use super::scene::Scene;
use crate::support::numbers;

on_every_store!(a_crash_at_any_write_loses_nothing, the_link_may_fail);

/// Some of these would do harm if they were followed twice.
const STATEMENTS: [&str; 4] = [
    "ALTER TABLE t CHANGE a b INT, CHANGE b a INT",
    "RENAME TABLE t TO swap, u TO t, swap TO u",
    "ALTER TABLE t DROP a, ADD a INT DEFAULT 7",
    "TRUNCATE large",
];

async fn a_crash_at_any_write_loses_nothing(kind: StoreKind) {
    let setup = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); CREATE TABLE u LIKE t;
         INSERT INTO t VALUES (100, 1, 2); INSERT INTO u VALUES (200, 3, 4);
         CREATE TABLE large (n INT PRIMARY KEY) SELECT n, REPEAT('p', 100) pad FROM {}",
        numbers(300)
    );
    let mut scene = Scene::new(kind, "all_crashes", &setup).await;
    scene.configure(
        "[snapshot]\nchunk_size = '4KiB'\nrows_per_second = 2000\n[storage]\nflush_period = '5ms'",
    );
    for (earlier, step) in ["after_store_write", "before_store_write"].into_iter().enumerate() {
        scene.canal.start_to_end_at(step, 3);
        eventually("the crash", async || (scene.canal.crashes() > earlier).then_some(())).await;
        scene.canal.kill().await;
        scene.source.run("DELETE FROM large LIMIT 3; UPDATE large SET n = -n ORDER BY n DESC LIMIT 3").await;
    }
    scene.canal.start().await;
    scene.assert_equal().await;
    assert!(scene.canal.terminate().await.success());

    for (n, sql) in STATEMENTS.iter().enumerate() {
        let rows = format!(
            "INSERT INTO t (id, a, b) VALUES ({n}, 5, 6); INSERT INTO u (id, a, b) VALUES (1{n}, 7, 8)"
        );
        scene.source.run(&format!("{rows}; {sql}")).await;
    }
    scene.source.run("INSERT INTO large VALUES (0, 'last')").await;
    // Rows and statements alternate, so ending at each second write meets each statement twice. A copy takes more.
    for attempt in 0.. {
        let earlier = scene.canal.crashes();
        scene.canal.start_to_end_at("after_store_write", 2 + attempt / 8 * 3);
        let has_crashed = eventually("a crash, or else the copy", async || {
            let is_equal = scene.compare().await.is_ok();
            Some(scene.canal.crashes() > earlier).filter(|has_crashed| *has_crashed || is_equal)
        });
        let has_crashed = has_crashed.await;
        scene.canal.kill().await;
        assert!(attempt < 30, "there is no progress");
        if !has_crashed {
            assert!(attempt >= 4, "it has met only {attempt} failpoints");
            break;
        }
    }
    scene.canal.start().await;
    scene.assert_equal().await;
}

async fn the_link_may_fail(kind: StoreKind) {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1)";
    let mut scene = Scene::new(kind, "all_links", setup).await;
    let link = Proxy::start(scene.store.port()).await;
    scene.store_port = link.port();
    scene.start("timeout = '2s'").await;
    let change =
        "INSERT INTO t SELECT MAX(id) + 2, 0 FROM t; UPDATE t SET id = id - 1, n = n + 1 ORDER BY id";

    link.set_upstream(canal_harness::free_port());
    link.cut();
    scene.source.run(change).await;
    scene.canal.until_error("reconnecting", &[]).await;
    link.set_upstream(scene.store.port());
    scene.assert_equal().await;

    // The store has done the write, and its answer is lost.
    link.cut_after(1);
    scene.apply(change).await;
    link.cut_after(1);
    scene.apply("ALTER TABLE t ADD c INT DEFAULT 7; ALTER TABLE t DROP c").await;
    link.abandon();
    scene.apply(change).await;
}
