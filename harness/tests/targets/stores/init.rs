//! `canal init --to`, followed as far as the rows in the store.

use canal_harness::{Canal, Database, StoreKind, Target, eventually};

use super::scene::Scene;

async fn two_commands_give_a_live_copy(kind: StoreKind, scheme_and_login: &str) {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 7)";
    let mut scene = Scene::new(kind, "by_init", setup).await;
    let (user, password, port) = (Database::USER, Database::PASSWORD, scene.database.port());
    let from = format!("mysql://{user}:{password}@127.0.0.1:{port}/by_init");
    let (mut canal, to) = (Canal::new(), format!("{scheme_and_login}127.0.0.1:{}", scene.store_port));
    canal.cli(&["init", &from, "--name", "example", "--to", &to]).await.unwrap();
    canal.start().await;

    let holds = async |count| (scene.store.entries("by_init.t").await.len() == count).then_some(());
    eventually("the row that was there", async || holds(1).await).await;
    scene.source.run("INSERT INTO t VALUES (2, 8)").await;
    eventually("the new row", async || holds(2).await).await;
    // It refuses until the snapshot's end is confirmed too.
    let verify = async || canal.cli(&["verify", "example", "--sink", "copy"]).await.ok();
    let said = eventually("a verification that passes", verify).await;
    assert!(said.contains("by_init.t: equal, 2 rows"), "{said}");
}

#[tokio::test]
async fn init_makes_an_index() {
    two_commands_give_a_live_copy(StoreKind::OpenSearch, "opensearch://").await;
}

#[tokio::test]
async fn init_makes_a_copy_in_clickhouse() {
    let start = format!("clickhouse://{}:{}@", Target::USER, Target::PASSWORD);
    two_commands_give_a_live_copy(StoreKind::ClickHouse, &start).await;
}
