//! `canal config convert --adapter`: the sinks deliver exactly what the adapter has not acknowledged.

use canal_harness::{
    Canal, ClickHouse, Database, Feed, Flavor, OpenSearch, Target, TargetKind, eventually, source_toml,
};
use canal_protocol::entry::EntryType;
use serde_json::json;

use crate::pool;

const TABLES: &str = "CREATE DATABASE shop; USE shop;
    CREATE TABLE user (id INT PRIMARY KEY, name VARCHAR(20), hidden INT);
    INSERT INTO user VALUES (1, 'imported', 0)";
const INDEX: &str = "adapter_users";

/// It writes the table to two places in PostgreSQL, and to an index.
fn write_adapter(canal: &Canal, [mysql, postgres, search]: [u16; 3]) {
    let (user, password) = (Target::USER, Target::PASSWORD);
    let application = format!(
        "canal.conf:
  srcDataSources.defaultDS.url: jdbc:mysql://127.0.0.1:{mysql}/shop?useUnicode=true
  canalAdapters:
  - instance: example
    groups:
    - outerAdapters:
      - name: rdb
        key: pg
        properties:
          jdbc.url: jdbc:postgresql://127.0.0.1:{postgres}/reports?currentSchema=crm
          jdbc.username: {user}
          jdbc.password: {password}
      - name: es7
        hosts: 127.0.0.1:{search}
        properties.mode: rest"
    );
    canal.write("adapter/application.yml", application);
    let rdb = |mapping: &str| {
        format!("destination: example\nouterAdapterKey: pg\ndbMapping: {{ database: shop, {mapping} }}")
    };
    canal.write("adapter/rdb/a.yml", rdb("mirrorDb: true"));
    let columns = "targetPk: { uid: id }, targetColumns: { uid: id, name: ~ }";
    canal.write("adapter/rdb/b.yml", rdb(&format!("table: user, targetTable: people, {columns}")));
    let documents = format!("{{ _index: {INDEX}, _id: _id, sql: 'select u.id as _id, u.name from user u' }}");
    canal.write(
        "adapter/es7/user.yml",
        format!("dataSourceKey: defaultDS\ndestination: example\nesMapping: {documents}"),
    );
}

#[tokio::test]
async fn the_sinks_go_on_where_the_adapter_has_stopped() {
    let (database, target, search) = tokio::join!(
        Box::pin(pool::source(Flavor::any())),
        Box::pin(pool::target(TargetKind::Postgres)),
        OpenSearch::shared()
    );
    let (mut source, mut copy) = (database.session().await, target.session().await);
    source.run(TABLES).await;
    // The copies are empty, so that whatever the sinks write shows.
    copy.run(
        "CREATE SCHEMA crm; CREATE TABLE crm.people (uid INT PRIMARY KEY, name TEXT);
         CREATE SCHEMA shop; CREATE TABLE shop.user (id INT PRIMARY KEY, name VARCHAR(20), hidden INT);
         COMMENT ON TABLE shop.user IS 'Kept by canal'",
    )
    .await;
    search.delete(INDEX).await;
    search
        .call(
            &format!("PUT /{INDEX}"),
            json!({ "mappings": { "properties": { "name": { "type": "keyword" } } } }),
        )
        .await;

    let mut canal = Canal::with_instance(&source_toml(database.port())).await;
    let (mut adapter, mut laggard) =
        (canal.connect("example", 1001).await, canal.connect("example", 7).await);
    for client in [&mut adapter, &mut laggard] {
        client.subscribe("").await.unwrap();
    }
    source.run("INSERT INTO user VALUES (2, 'consumed', 0)").await;
    adapter.take_until(|entries| entries.iter().any(|it| it.entry_type() == EntryType::Transactionend)).await;
    source.run("INSERT INTO user VALUES (3, 'fetched', 0)").await;
    // It dies before it can acknowledge this one.
    eventually("the batch", async || adapter.get(100, None).await.unwrap()).await;
    drop((adapter, laggard));
    assert!(canal.terminate().await.success());
    source.run("INSERT INTO user VALUES (4, 'meanwhile', 0)").await;

    write_adapter(&canal, [database.port(), target.port(), search.port()]);
    let folder = canal.conf().join("adapter");
    let convert = ["config", "convert", "--adapter", folder.to_str().unwrap()];
    canal.write("adapter/rdb/c.yml", "destination: example\nouterAdapterKey: pg\ndbMapping.database: shop");
    let faults = canal.cli(&convert).await.unwrap_err();
    assert!(
        faults.contains("rdb/c.yml:3: dbMapping.table: ") && faults.contains("nothing is written"),
        "{faults}"
    );
    assert_eq!(
        std::fs::read_to_string(canal.conf().join("example/instance.toml")).unwrap(),
        source_toml(database.port())
    );
    std::fs::remove_file(folder.join("rdb/c.yml")).unwrap();
    canal.cli(&convert).await.unwrap();
    canal.cli(&["check"]).await.unwrap();
    let converted = std::fs::read_to_string(canal.conf().join("example/instance.toml")).unwrap();
    canal
        .write("example/instance.toml", converted + "[sinks.astray]\ntype = 'discard'\nstart_at_client = 99");

    canal.start().await;
    source.run("ALTER TABLE user ADD added INT DEFAULT 9; INSERT INTO user VALUES (5, 'later', 0, 8)").await;
    for (select, expected) in [
        ("string_agg(concat(uid, name), ' ' ORDER BY uid) FROM crm.people", "3fetched 4meanwhile 5later"),
        (
            "string_agg(concat(id, name, added), ' ' ORDER BY id) FROM shop.user",
            "3fetched9 4meanwhile9 5later8",
        ),
    ] {
        let has_ended = |text: &String| text.contains("later");
        let shown =
            async || copy.try_rows(&format!("SELECT {select}")).await.ok()?.pop()?.pop()?.filter(has_ended);
        assert_eq!(eventually("the last row", shown).await, expected);
    }
    let has_ended = |hits: &Vec<serde_json::Value>| hits.iter().any(|hit| hit["_id"] == "5");
    let mut hits = eventually("the last document", async || search.hits(INDEX).await.filter(has_ended)).await;
    hits.sort_by_key(|hit| hit["_id"].to_string());
    let documents: Vec<_> = hits.iter().map(|hit| json!([hit["_id"], hit["_source"]])).collect();
    let expected =
        json!([["3", { "name": "fetched" }], ["4", { "name": "meanwhile" }], ["5", { "name": "later" }]]);
    assert_eq!(json!(documents), expected);

    let status = canal.api("instances/example").await;
    let clients = status["subscriptions"].as_array().unwrap().iter().filter(|it| it["sink"].is_null());
    assert_eq!(Vec::from_iter(clients.map(|it| &it["client_id"])), [7], "{status:#}");
    assert_eq!(status.to_string().matches("has no cursor to start at").count(), 1, "{status:#}");
    let refusal = canal.connect("example", 1001).await.subscribe("").await.unwrap_err();
    assert!(refusal.to_string().contains("belongs to the sink pg"), "{refusal}");
}

#[tokio::test]
async fn one_step_takes_over_from_java_canal_and_its_adapter() {
    let (database, target, clickhouse) = tokio::join!(
        Box::pin(pool::source(Flavor::any())),
        Box::pin(pool::target(TargetKind::mysql())),
        ClickHouse::shared()
    );
    let (mut source, mut copy) = (database.session().await, target.session().await);
    source.run(TABLES).await;
    copy.run(
        "CREATE SCHEMA reports; CREATE TABLE reports.people (id INT PRIMARY KEY, name TEXT, hidden INT)",
    )
    .await;
    source.run("SET timestamp = 2000000000; INSERT INTO user VALUES (2, 'consumed', 0)").await;
    let (file, end) = source.binlog_end().await;
    source.run("INSERT INTO user VALUES (3, 'meanwhile', 0)").await;

    let (mut canal, port) = (Canal::new(), database.port());
    // Canal names the event that ends the transaction, which has 31 bytes.
    let cursor = json!({
        "identity": { "slaveId": -1, "sourceAddress": { "address": "127.0.0.1", "port": port } },
        "postion": { "journalName": file, "position": end - 31, "serverId": 1, "timestamp": 2_000_000_000_000u64 },
    });
    let client =
        json!({ "clientIdentity": { "clientId": 1001, "destination": "example" }, "cursor": cursor });
    canal.write("example/meta.dat", json!({ "clientDatas": [client], "destination": "example" }).to_string());
    let keys = [
        ("master.address", &*format!("127.0.0.1:{port}")),
        ("dbUsername", Database::USER),
        ("dbPassword", Database::PASSWORD),
    ]
    .map(|(key, value)| format!("canal.instance.{key}={value}\n"));
    canal.write("example/instance.properties", keys.concat());
    let application = format!(
        "canal.conf.canalAdapters:
- instance: example
  groups:
  - outerAdapters:
    - name: rdb
      properties.jdbc: {{ url: 'jdbc:mysql://127.0.0.1:{}/reports', username: {}, password: {} }}
    - name: clickhouse
      properties.jdbc.url: jdbc:clickhouse://127.0.0.1:{}/of_adapter",
        target.port(),
        Target::USER,
        Target::PASSWORD,
        clickhouse.port()
    );
    canal.write("adapter/conf/application.yml", application);
    for kind in ["rdb", "clickhouse"] {
        let mapping = "{ database: shop, table: user, targetTable: people, mapAll: true }";
        canal.write(
            format!("adapter/conf/{kind}/user.yml"),
            format!("destination: example\ndbMapping: {mapping}"),
        );
    }
    canal
        .cli(&["config", "convert", "--adapter", canal.conf().join("adapter").to_str().unwrap()])
        .await
        .unwrap();

    canal.start().await;
    let row = eventually("MySQL's row", async || {
        copy.rows("SELECT GROUP_CONCAT(name) FROM reports.people").await.pop()?.pop()?
    });
    assert_eq!(row.await, "meanwhile");
    let names = async || {
        clickhouse
            .try_query("SELECT name FROM of_adapter.people FINAL")
            .await
            .ok()
            .filter(|it| !it.is_empty())
    };
    assert_eq!(eventually("ClickHouse's row", names).await, "meanwhile");
}
