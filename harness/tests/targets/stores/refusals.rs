//! What a store cannot hold stops the sink, until an operator mends the cause or skips the change.

use canal_harness::StoreKind;

use super::scene::Scene;
use crate::support::numbers;

on_every_store!(a_refused_row_waits_for_an_order, a_table_with_no_key_stops_the_sink);

const RETRY: &str = "sink retry example --sink copy";
const SKIP: &str = "sink skip example --sink copy";

async fn a_refused_row_waits_for_an_order(kind: StoreKind) {
    let setup = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, m INT); INSERT INTO t SELECT n, 0, 0 FROM {};
         CREATE TABLE u (id INT PRIMARY KEY, n INT)",
        numbers(60)
    );
    let mut scene = Scene::new(kind, "all_refusals", &setup).await;
    scene.start("").await;
    scene.canal.cli(&Vec::from_iter(SKIP.split(' '))).await.expect_err("there is nothing to skip");

    let words = scene.store.refuse("all_refusals.u").await;
    scene.source.run("INSERT INTO u VALUES (1, 1000)").await;
    scene.canal.until_stopped(&[words]).await;
    assert_eq!(scene.canal.page("/health/ready").await.0, 503);
    scene.canal.order(RETRY).await;
    scene.canal.until_stopped(&[words]).await;
    scene.store.relent("all_refusals.u").await;
    scene.canal.order(RETRY).await;
    scene.assert_equal().await;

    // No store can take a part of a row.
    let in_part = |sql| format!("SET binlog_row_image = MINIMAL; {sql}; SET binlog_row_image = FULL");
    let refused = in_part("UPDATE t SET n = 7 WHERE id IN (42, 53)");
    let changes = format!("BEGIN; UPDATE t SET m = 1; {refused}; UPDATE t SET m = 2 WHERE id < 9; COMMIT");
    scene.source.run(&changes).await;
    scene.canal.until_stopped(&["all_refusals.t", "id = 42", "binlog_row_image"]).await;
    scene.assert_holds_now("all_refusals.t", "SELECT id, 0 n, 1 m FROM t").await;
    assert!(scene.canal.order(SKIP).await.contains("id = 42"));
    // The first order must outlast the second stop, after which the transaction begins anew.
    scene.canal.until_stopped(&["id = 53"]).await;
    scene.canal.order(SKIP).await;
    scene.assert_holds("all_refusals.t", "SELECT id, 0 n, m FROM t").await;

    // It holds only once.
    scene.apply("UPDATE t SET n = 0").await;
    scene.source.run(&in_part("UPDATE t SET n = 7 WHERE id = 42")).await;
    scene.canal.until_stopped(&["id = 42"]).await;
}

/// Both of the remedies that the error names must work.
async fn a_table_with_no_key_stops_the_sink(kind: StoreKind) {
    let mut scene = Scene::new(kind, "all_keyless", "CREATE TABLE t SELECT 1 id, 2 n").await;
    scene.configure("");
    scene.canal.check(&[]).await.error("all_keyless.t has no key");
    scene.canal.start().await;
    scene.canal.until_stopped(&["all_keyless.t has no key", "primary key"]).await;
    scene.source.run("ALTER TABLE t ADD PRIMARY KEY (id)").await;
    scene.canal.order(RETRY).await;
    scene.assert_equal().await;

    scene.apply("CREATE TABLE u (n INT); INSERT INTO t VALUES (2, 3)").await;
    scene.source.run("INSERT INTO u VALUES (1); INSERT INTO t VALUES (3, 4)").await;
    scene.canal.until_stopped(&["all_keyless.u has no key", "tables"]).await;
    scene.reload(r"tables = ['all_keyless\.t']").await;
    scene.canal.until_resumed().await;
    scene.assert_holds("all_keyless.t", "SELECT * FROM t").await;
}
