//! The fields of documents, their cost at the source, and what is refused.

use canal_harness::{Database, Proxy, Session, eventually, source_toml};
use serde_json::{Value, json};

use super::{assert_holds, document, documents, server};
use crate::operator::Operator;
use crate::pool::Lease;
use crate::stage::Stage;
use crate::support::{mariadb, numbers};

async fn counter(session: &mut Session, name: &str) -> u64 {
    let rows = session.rows(&format!("SHOW GLOBAL STATUS LIKE '{name}'")).await;
    rows.iter().map(|row| row[1].as_ref().unwrap().parse::<u64>().unwrap()).sum()
}

#[tokio::test]
async fn values_fit_the_mapping_behind_an_alias() {
    let search = server("fitted").await;
    let fields = json!({"at": {"type": "geo_point"}, "spot": {"type": "geo_point"}, "sizes": {"type": "integer"},
        "sold": {"type": "boolean"}, "made": {"type": "date", "format": "yyyy-MM-dd HH:mm:ss"}, "count": {"type": "long"},
        "parts": {"type": "nested"}});
    search
        .call("PUT /fitted_1", json!({"aliases": {"fitted": {}}, "mappings": {"properties": fields}}))
        .await;
    let setup = r#"CREATE TABLE t (n INT(5) ZEROFILL PRIMARY KEY, at TEXT, spot POINT, sizes TEXT, sold BIT, made DATETIME,
            seen TIMESTAMP(3) NULL, count DECIMAL(5, 2), parts TEXT, extra TEXT, weight FLOAT, secret TEXT);
        SET time_zone = '-03:00';
        INSERT INTO t VALUES (7, '31.2, 121.5', POINT(121.5, 31.2), '1;2', 1, '2024-01-02 03:04:05', '2024-01-02 03:04:05.12',
            3, '[{"a":\n1}]', '{"x": 1, "y": 2}', 1.2345678, 's')"#;
    let sql = "SELECT n id, at, spot, sizes, sold, made, seen, count, parts, extra, weight, REPEAT('é', 2) two FROM t";
    let more = "exclude = ['id']\narrays = { sizes = ';' }\nobjects = ['extra']";
    let sink = format!(
        "{}time_zone = '+08:00'\nmask = 'd\\.t:secret'\n{}",
        search.toml("copy"),
        document("fitted", sql, more)
    );
    let mut stage = Stage::running(setup, &sink).await;
    let point = json!({"lat": 31.2, "lon": 121.5});
    let mut expected = json!({"7": {"at": point, "spot": point, "sizes": [1, 2], "sold": true, "made": "2024-01-02 03:04:05",
        "seen": "2024-01-02T14:04:05.120+08:00", "count": 3, "parts": [{"a": 1}], "extra": {"x": 1, "y": 2},
        "weight": 1.2345678, "two": "éé"}});
    assert_eq!(documents(search, "fitted_1").await, expected);

    stage.source.run(r#"UPDATE t SET extra = '{"x": 1}', count = 3.5"#).await;
    stage.canal.until_stopped(&["d.t with n = 7", "_id = 7", "count cannot hold `3.50`"]).await;
    stage.source.run("UPDATE t SET count = 4").await;
    stage.retry().await;
    expected["7"]["extra"] = json!({"x": 1});
    expected["7"]["count"] = json!(4);
    assert_eq!(documents(search, "fitted_1").await, expected);
    stage.canal.assert_verified().await;
    stage.apply("DELETE FROM t").await;
    assert_eq!(documents(search, "fitted_1").await, json!({}));
}

#[tokio::test]
async fn children_are_routed_moved_removed_and_repaired() {
    let search = server("forum").await;
    let template = json!({"index_patterns": ["forum"], "template": {"settings": {"number_of_shards": 3}}});
    search.call("PUT /_index_template/forum", template).await;
    let setup =
        "CREATE TABLE question (id INT PRIMARY KEY); CREATE TABLE answer (n INT PRIMARY KEY, question INT);
        INSERT INTO question VALUES (1), (2), (3); INSERT INTO answer VALUES (1, 1), (2, 1), (3, 2)";
    let sink = [
        search.toml("copy"),
        document("forum", "SELECT id FROM question", "join = { field = 'kind', name = 'question' }"),
        document(
            "forum",
            "SELECT CONCAT('a', n) id, question FROM answer",
            "exclude = ['id', 'question']\njoin = { field = 'kind', name = 'answer', parent = 'question' }",
        ),
    ];
    let mut stage = Stage::running(setup, &sink.concat()).await;
    let ids = async || {
        let mut ids = Vec::from_iter(documents(search, "forum").await.as_object().unwrap().keys().cloned());
        ids.sort();
        ids.join(" ")
    };
    stage.apply("UPDATE answer SET question = 3 WHERE n = 1; DELETE FROM answer WHERE n = 2").await;
    assert_eq!(ids().await, "1 2 3 a1/3 a3/2");
    let answered = json!({"query": {"has_child": {"type": "answer", "query": {"match_all": {}}}}});
    assert_eq!(search.call("POST /forum/_count", answered).await["count"], 2);

    search.call("DELETE /forum/_doc/a1?routing=3", Value::Null).await;
    search.call("PUT /forum/_doc/a9?routing=1", json!({"kind": {"name": "answer", "parent": "1"}})).await;
    search.call("PUT /forum/_doc/2", json!({"id": 5, "kind": {"name": "question"}})).await;
    let differences = [
        "forum missing _id = a1, routing = 3",
        "forum surplus _id = a9, routing = 1",
        "forum differing _id = 2",
    ];
    stage.canal.assert_repairs(&differences).await;
    assert_eq!(ids().await, "1 2 3 a1/3 a3/2");
    stage.apply("TRUNCATE answer").await;
    assert_eq!(ids().await, "1 2 3");

    stage.source.run("INSERT INTO answer VALUES (4, NULL), (5, 1)").await;
    stage.canal.until_stopped(&["n = 4", "parent is NULL"]).await;
    stage.canal.order("sink skip example --sink copy").await;
    stage.canal.until_resumed().await;
    stage.settle().await;
    assert_eq!(ids().await, "1 2 3 a5/1");
}

#[tokio::test]
async fn a_change_costs_as_many_rows_as_depend_on_it() {
    const ROWS: u32 = 9_000;
    let search = server("wide").await;
    let setup = format!(
        "CREATE TABLE shop (id INT PRIMARY KEY, name TEXT, visits INT); CREATE TABLE sale (id INT PRIMARY KEY, shop INT, KEY (shop));
        CREATE TABLE line (sale INT, title TEXT, KEY (sale)); INSERT INTO shop VALUES (1, 'old', 0);
        INSERT INTO sale SELECT n, 1 FROM {}; INSERT INTO line SELECT id, IF(id = 1, REPEAT('t', 5000), 't') FROM sale;
        ANALYZE TABLE sale, line",
        numbers(ROWS)
    );
    let sql = "SELECT s.id, name, titles FROM sale s LEFT JOIN shop ON shop.id = shop
        LEFT JOIN (SELECT sale, GROUP_CONCAT(title) titles FROM line GROUP BY sale) l ON l.sale = s.id";
    let mut stage = Stage::running(&setup, &(search.toml("copy") + &document("wide", sql, ""))).await;
    assert_eq!(stage.canal.status().await["snapshots"][0]["rows"], ROWS, "only the main table is copied");

    let before = counter(&mut stage.source, "Innodb_rows_read").await
        + counter(&mut stage.source, "Handler_read%next").await;
    stage.apply("DELETE FROM line WHERE sale = 7; UPDATE shop SET visits = 1; ALTER TABLE shop ADD more INT DEFAULT 1").await;
    let read = counter(&mut stage.source, "Innodb_rows_read").await
        + counter(&mut stage.source, "Handler_read%next").await
        - before;
    assert!(read < u64::from(ROWS), "{read} rows were read");

    let before = counter(&mut stage.source, "Com_select").await;
    stage.apply("UPDATE shop SET name = 'new'").await;
    assert!((4..60).contains(&(counter(&mut stage.source, "Com_select").await - before)));
    stage.source.run("SET group_concat_max_len = 9999").await;
    assert_holds(search, "wide", &mut stage.source, &[sql], "the change of the shop").await;
}

#[tokio::test]
async fn large_documents_and_ids_of_any_type_are_kept() {
    let search = server("sized").await;
    let setup = format!(
        "CREATE TABLE t (n INT, code VARBINARY(4), day DATE, price DECIMAL(5, 2), weight FLOAT, PRIMARY KEY (n, code));
        INSERT INTO t SELECT n, x'00ff', IF(n > 1, '2024-01-02', NULL), n + 0.25, n / 10 FROM {}",
        numbers(12)
    );
    let selects = [
        ("sized_plain", "SELECT price id FROM t"),
        ("sized_computed", "SELECT CONCAT_WS('/', HEX(code), day + 0, price * 2) id FROM t"),
        ("sized_searched", "SELECT CAST(weight AS CHAR CHARSET utf8mb4) id FROM t"),
    ];
    let mut sink =
        search.toml("copy") + &document("sized", "SELECT n id, REPEAT(code, 300000) data FROM t", "");
    sink.extend(selects.map(|(index, sql)| document(index, sql, "")));
    let mut stage = Stage::running(&setup, &sink).await;
    stage
        .apply("UPDATE t SET price = price + 50, weight = weight + 5 WHERE n < 3; DELETE FROM t WHERE n = 3")
        .await;
    for (index, sql) in selects {
        assert_holds(search, index, &mut stage.source, &[sql], "the changes").await;
    }
    search.call("POST /sized/_refresh", Value::Null).await;
    assert_eq!(search.call("GET /sized/_count", Value::Null).await["count"], 11);
}

#[tokio::test]
async fn what_cannot_be_kept_current_is_named() {
    let search = server("named").await;
    let setup = "CREATE TABLE a (id INT PRIMARY KEY, b INT, mail TEXT); CREATE TABLE b (id INT PRIMARY KEY, name TEXT);
        CREATE VIEW v AS SELECT id FROM b; INSERT INTO a VALUES (1, 1, ''); INSERT INTO b VALUES (1, 'x'), (2, 'y')";
    let mut stage = Stage::new(setup).await;
    let sink =
        |keys: &str, sql: &str| format!("{}{keys}\n{}", search.toml("copy"), document("named", sql, ""));
    let report = stage.check(&sink("", "SELECT a.id, name FROM a JOIN b ON b.id = a.b")).await;
    let [finding] = report.problems([("warning", "no index finds the rows of d.a by b", "")]);
    stage.source.run(&finding.steps[0]).await;
    stage.canal.check(&[]).await.problems([]);
    let report = stage.check(&sink("", "SELECT a.id FROM a JOIN b ON b.id > a.b")).await;
    report.problems([("warning", "each change of d.b builds all documents", "")]);
    let refusals = [
        ("", "SELECT id, NOW() at FROM a", "NOW(), which changes by itself"),
        ("", "SELECT id, nome FROM b", "Unknown column 'nome'"),
        ("", "SELECT id FROM v", "d.v is missing, a view"),
        ("", "SELECT MIN(id) x, id FROM a GROUP BY b", "add `a`.`id` to GROUP BY"),
        ("mask = 'd\\.a:mail'", "SELECT id, LEFT(Mail, 9) m FROM a", "hides mail of d.a"),
        ("where = 'd\\.a:id > 1'", "SELECT id FROM a", "write it in the SELECT"),
        ("tables = ['d\\.a']", "SELECT id FROM a", "remove `tables`"),
    ];
    for (keys, sql, words) in refusals {
        stage.check(&sink(keys, sql)).await.error(words);
    }
    assert!(search.hits("named").await.is_none(), "a check makes no index");

    stage.configure(&sink("", "SELECT c.id, name FROM c JOIN b ON b.id > c.b"));
    stage.canal.start().await;
    stage.canal.until_error("reconnecting", &["documents of named", "d.c is missing"]).await;
    stage.source.run("CREATE TABLE c LIKE a; INSERT INTO c VALUES (1, 0, '')").await;
    stage.canal.until_stopped(&["_id = 1", "several rows with this id"]).await;
}

#[tokio::test]
async fn the_select_waits_for_the_commit_and_follows_a_failover() {
    let search = server("moved").await;
    let (primary, replica) = tokio::join!(
        Box::pin(Database::start_node(mariadb(), 1, &[])),
        Box::pin(Database::start_node(mariadb(), 2, &[]))
    );
    replica.follow(&primary).await;
    let (link, outlet) = (Proxy::start(primary.port()).await, Proxy::start(search.port()).await);
    let (source, mut writer) = (primary.session().await, primary.session().await);
    let mut stage = Stage { canal: Operator::default(), source, database: Lease::own(primary) };
    stage.source.run("CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0)").await;
    let sink = search.toml_via("copy", outlet.port()) + &document("moved", "SELECT id, n FROM t", "");
    stage.canal.write("example/instance.toml", format!("{}gtid = true\n{sink}", source_toml(link.port())));
    stage.canal.start().await;
    stage.settle().await;

    // The commit waits for a semi-synchronous replica, of which there is none.
    let semi_sync = "GLOBAL rpl_semi_sync_master";
    stage
        .source
        .run(&format!(
            "SET {semi_sync}_wait_point = AFTER_SYNC, {semi_sync}_timeout = 3600000, {semi_sync}_enabled = ON"
        ))
        .await;
    tokio::join!(writer.run("UPDATE d.t SET n = 1"), async {
        let (first, mut looks) = (counter(&mut stage.source, "Com_show_status").await, 0);
        eventually("the sink to keep asking", async || {
            looks += 1;
            (counter(&mut stage.source, "Com_show_status").await > first + looks + 5).then_some(())
        })
        .await;
        stage.source.run(&format!("SET {semi_sync}_enabled = OFF")).await;
    });
    stage.settle().await;
    assert_eq!(documents(search, "moved").await["1"]["n"], 1);

    // A change of the old node is still to be written when that is gone.
    outlet.set_upstream(canal_harness::free_port());
    outlet.cut();
    writer.run("UPDATE d.t SET n = 2").await;
    stage.canal.until_error("reconnecting", &[]).await;
    replica.catch_up_with(&stage.database).await;
    link.set_upstream(replica.port());
    link.cut();
    outlet.set_upstream(search.port());
    eventually("the document", async || (documents(search, "moved").await["1"]["n"] == 2).then_some(()))
        .await;
    replica.promote().await;
    replica.session().await.run("UPDATE d.t SET n = 3").await;
    eventually("the next", async || (documents(search, "moved").await["1"]["n"] == 3).then_some(())).await;
}
