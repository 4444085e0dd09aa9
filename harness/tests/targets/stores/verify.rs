//! `canal verify` against the stores.

use canal_harness::{Flavor, StoreKind, eventually};

use super::scene::Scene;
use crate::support::numbers;
use crate::writers::Writers;

on_every_store!(
    differences_are_found_and_writes_raise_no_alarm,
    what_a_cascade_leaves_is_warned_of_and_mended
);

/// A hot row, rows that come, move and go, and XA.
const WRITES: [&str; 3] = [
    "UPDATE t SET n = n + 1 WHERE id = 1; DO SLEEP(0.01)",
    "INSERT INTO t VALUES (100000 + #, 0); UPDATE t SET id = -id WHERE id = 99999 + #; DELETE FROM t WHERE id = -99990 - #;
        DO SLEEP(0.01)",
    "XA START 'x'; UPDATE t SET n = # WHERE id = 100 + # % 200; XA END 'x'; XA PREPARE 'x'; DO SLEEP(0.01); XA COMMIT 'x'",
];

async fn differences_are_found_and_writes_raise_no_alarm(kind: StoreKind) {
    let setup = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t SELECT n, n FROM {}",
        numbers(300)
    );
    let mut scene = Scene::new(kind, "all_proofs", &setup).await;
    scene.start("").await;
    assert!(scene.canal.assert_verified().await.contains("all_proofs.t: equal, 300 rows\n"));
    let damage = [(7, Some(8)), (12, None), (999, Some(1))];
    let rows = [("differing", 7), ("missing", 12), ("surplus", 999)];
    let rows = rows.map(|(verdict, id)| scene.store.listed("all_proofs.t", verdict, id));
    let rows = rows.each_ref().map(String::as_str);

    scene.store.set("all_proofs.t", &damage).await;
    scene.canal.assert_lists(&[], 1, &rows).await;
    assert!(scene.compare().await.is_err(), "only a repair writes");

    let writers = Writers::start(&scene.database, scene.name, &scene.canal, &WRITES, 30).await;
    scene.canal.assert_repairs(&rows).await;
    for _ in 0..3 {
        scene.canal.assert_verified().await;
    }
    writers.stop().await;
    scene.assert_equal().await;
}

async fn what_a_cascade_leaves_is_warned_of_and_mended(kind: StoreKind) {
    let setup = "CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1), (2), (3);
        CREATE TABLE child (id INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
        INSERT INTO child SELECT id * 10, id FROM parent";
    // MySQL 9.6 logs these rows.
    let flavor = Flavor::among(&[Flavor::MySql84])[0];
    let mut scene = Scene::between(flavor, kind, "all_cascades", setup).await;
    scene.start("").await;
    eventually("the warning", async || {
        let warnings = scene.canal.status().await["warnings"].to_string();
        (warnings.contains("CASCADE or SET NULL") && warnings.contains("all_cascades.child")).then_some(())
    })
    .await;

    scene.source.run("DELETE FROM parent WHERE id = 1; UPDATE parent SET id = 4 WHERE id = 2").await;
    let rows = [("surplus", 10), ("differing", 20)]
        .map(|(verdict, id)| scene.store.listed("all_cascades.child", verdict, id));
    scene.canal.assert_lists(&["--repair"], 0, &rows.each_ref().map(String::as_str)).await;
    scene.assert_equal().await;
}
