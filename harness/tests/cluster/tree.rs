//! What is kept in ZooKeeper.

use canal_cluster::{Lifetime, MAX_NODE_BYTES, tree};
use canal_harness::{Feed, eventually, row_ids, source_toml};
use canal_protocol::entry::Entry;
use serde_json::{Value, json};

use crate::meeting::Meeting;
use crate::scene::{PATIENT, Scene, address};

const TYPE: &str = "com.alibaba.otter.canal.protocol.position.LogPosition";

async fn first_row(feed: &mut impl Feed) -> (u64, usize) {
    let is_whole = |entries: &[Entry]| {
        let end = entries.iter().rposition(|entry| entry.transaction_end().unwrap().is_some());
        end.is_some_and(|end| !row_ids(&entries[..end]).is_empty())
    };
    row_ids(&feed.take_until(is_whole).await)[0]
}

#[tokio::test]
async fn a_cluster_moves_from_java_canal_one_server_at_a_time() {
    let scene = Scene::in_zookeeper().await;
    let mut session = scene.database.session().await;
    session.run("CREATE DATABASE shop; CREATE TABLE shop.t (id INT); CREATE TABLE shop.other (id INT)").await;
    let mut commit = async |sql: &str| {
        session.run(sql).await;
        // Canal's cursor is the start of the commit's event.
        let (file, end) = session.binlog_end().await;
        (file, end - 31)
    };
    let (file, offset) = commit("INSERT INTO shop.t VALUES (1)").await;
    let java = json!({
        "@type": TYPE,
        "identity": {"slaveId": -1, "sourceAddress": {"address": "localhost", "port": scene.database.port()}},
        "postion": {"gtid": "", "included": false, "journalName": file, "position": offset, "serverId": 1, "timestamp": 1_700_000_000_000_u64},
    });
    let (zookeeper, path) = (scene.tree().await, |name: &str| tree::destination(&format!("example/{name}")));
    zookeeper.create(&path("1001/cursor"), java.to_string().as_bytes(), Lifetime::Persistent).await.unwrap();
    zookeeper.create(&path("1001/filter"), br"shop\.t", Lifetime::Persistent).await.unwrap();
    zookeeper
        .create(
            &path("running"),
            br#"{"active":true,"address":"10.0.0.5:11111","cid":1}"#,
            Lifetime::Ephemeral,
        )
        .await
        .unwrap();

    let mut canal = scene.server("cluster.takeover_delay = '100ms'", &["example"]).await;
    assert_eq!(canal.api("instances/example").await["owner"], "10.0.0.5:11111");
    let error = canal.cli(&["position", "set", "example", "--end"]).await.unwrap_err();
    assert!(error.contains("10.0.0.5:11111"), "{error}");
    let (_, offset) = commit("INSERT INTO shop.other VALUES (9); INSERT INTO shop.t VALUES (2)").await;
    zookeeper.delete(&path("running"), None).await.unwrap();
    scene.owned_by(&canal).await;
    assert_eq!(
        scene.text("example/running").await.unwrap(),
        format!(r#"{{"active":true,"address":"{}"}}"#, address(&canal))
    );

    let mut client = scene.client("example").await;
    assert_eq!(first_row(&mut client).await, (2, 1));
    client.subscribe(r"shop\.t").await.unwrap();
    let text = scene.text("example/1001/cursor").await.unwrap();
    assert!(
        text.starts_with(&format!(r#"{{"@type":"{TYPE}","identity":{{"slaveId":-1,"sourceAddress":"#)),
        "{text}"
    );
    assert_eq!(scene.cursor().await["postion"]["position"], offset);
    assert_eq!(scene.text("example/1001/filter").await.unwrap(), r"shop\.t");

    // A cursor that somebody else has written is read, and never overwritten.
    zookeeper.set(&path("1001/cursor"), java.to_string().as_bytes(), None).await.unwrap();
    commit("INSERT INTO shop.t VALUES (3)").await;
    eventually("the rewind", async || (first_row(&mut client).await.0 == 2).then_some(())).await;

    assert!(canal.terminate().await.success());
    canal
        .cli(&["position", "set", "example", "--file", &file, "--offset", &(offset + 31).to_string()])
        .await
        .unwrap();
    canal.start().await;
    assert_eq!(first_row(&mut client).await, (3, 1));
}

#[tokio::test]
async fn a_large_history_is_cut_into_parts_compacted_and_pruned() {
    let scene = Scene::in_zookeeper().await;
    let (mut session, mut random) = (scene.database.session().await, fastrand::Rng::with_seed(1));
    session.run("CREATE DATABASE shop; CREATE TABLE shop.t (id INT); CREATE DATABASE big").await;
    // Names that do not compress, so that a few tables take more room than 10,000 usual ones.
    for table in 0..40 {
        let mut name = || std::iter::repeat_with(|| random.alphanumeric()).take(60).collect::<String>();
        let columns: Vec<_> = (0..700).map(|_| format!("c{} TINYINT", name())).collect();
        session.run(&format!("CREATE TABLE big.t{table} ({}) ENGINE=MyISAM", columns.join(","))).await;
    }
    let sizes = async || {
        let (zookeeper, head, mut sizes) =
            (scene.tree().await, tree::destination("example/history"), Vec::new());
        for part in zookeeper.children(&head).await.unwrap() {
            sizes.extend(zookeeper.get(&format!("{head}/{part}")).await.unwrap().map(|node| node.data.len()));
        }
        sizes
    };
    let mut first = scene.server(PATIENT, &["example"]).await;
    let whole: usize = sizes().await.iter().sum();
    assert!(whole > MAX_NODE_BYTES, "{whole}");

    let mut client = scene.client("example").await;
    for column in 0..140 {
        session.run(&format!("ALTER TABLE shop.t ADD c{column} INT")).await;
        client.take_until(|entries| !entries.is_empty()).await;
        // Subscribing saves.
        client.subscribe("").await.unwrap();
    }
    assert!(sizes().await.len() < 40);
    session.run("INSERT INTO shop.t (id) VALUES (1); DROP TABLE shop.t").await;
    let second = scene.server(PATIENT, &["example"]).await;
    first.terminate().await;
    assert_eq!(first_row(&mut client).await, (1, 141));

    let pruning = "[storage]\nkeep_history = false\nhistory_prune_period = '200ms'\n";
    second.write("example/instance.toml", source_toml(scene.database.port()) + pruning);
    session.run("DROP DATABASE big").await;
    let is_small = async || {
        client.take(std::time::Duration::from_millis(50)).await.unwrap();
        (sizes().await.iter().sum::<usize>() < whole / 10).then_some(())
    };
    eventually("the history to be pruned", is_small).await;
}

#[tokio::test]
async fn format_1_opens_whole_and_damage_destroys_nothing() {
    let scene = Scene::in_zookeeper().await;
    let nodes: Value = serde_json::from_str(include_str!("../../data/cluster/format-1.json")).unwrap();
    let zookeeper = scene.tree().await;
    for (name, content) in nodes.as_object().unwrap() {
        let data = content["hex"]
            .as_str()
            .map_or_else(|| content.as_str().unwrap().into(), |digits| hex::decode(digits).unwrap());
        zookeeper.create(&tree::destination(name), &data, Lifetime::Persistent).await.unwrap();
    }
    let mut canal = scene.configure(scene.meeting.port(), PATIENT, &["example", "unread"]);
    for destination in ["example", "unread"] {
        let schema = canal.cli(&["schema", "show", destination, "shop.t"]).await.unwrap();
        assert_eq!(schema.contains("decimal(5,2)"), destination == "example", "{schema}");
    }
    let listed = canal.cli(&["subscription", "list", "example"]).await.unwrap();
    assert!(
        listed.contains("1001") && listed.contains(r"shop\..*") && listed.contains("mysql-bin.000001:"),
        "{listed}"
    );

    zookeeper.set(&tree::destination("example/1001/cursor"), b"{\"postion\":", None).await.unwrap();
    zookeeper.set(&tree::destination("unread/history"), br#"{"format":2}"#, None).await.unwrap();
    canal.start().await;
    for (destination, cause) in
        [("example", "example/1001/cursor cannot be used"), ("unread", "a later release")]
    {
        let errors = canal.api(&format!("instances/{destination}")).await["errors"].to_string();
        assert!(errors.contains(cause), "{errors}");
    }
    assert_eq!(scene.text("example/1001/cursor").await.unwrap(), "{\"postion\":");
}
