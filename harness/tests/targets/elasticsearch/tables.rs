//! The indexes of tables, the sink's own and the user's.

use serde_json::{Value, json};

use super::{documents, server};
use crate::stage::Stage;

fn routed(database: &str) -> String {
    format!("time_zone = '+08:00'\nroutes = [{{ from = 'd\\..*', to = '{database}' }}]")
}

#[tokio::test]
async fn an_index_that_the_sink_makes_follows_its_table() {
    let search = server("made.").await;
    let template = json!({"index_patterns": ["made.*"], "template": {"mappings": {"properties": {"b": {"type": "keyword"}}}}});
    search.call("PUT /_index_template/made", template).await;
    let setup = r#"CREATE TABLE Item (a VARCHAR(9), b VARCHAR(9), big BIGINT UNSIGNED, at DATETIME, j JSON, n INT, PRIMARY KEY (a, b));
        INSERT INTO Item VALUES ('x:y', 'z', ~0, '2024-01-02 03:04:05', NULL, 1), ('x', 'y:z', 0, NULL, NULL, 2)"#;
    let mut stage = Stage::running(setup, &(search.toml("copy") + &routed("made"))).await;
    let types = async || {
        let mapping = search.call("GET /made.item/_mapping", Value::Null).await;
        let fields = mapping["made.item"]["mappings"]["properties"].as_object().unwrap();
        let shown = fields
            .iter()
            .filter(|(name, _)| *name != "j")
            .map(|(name, it)| format!("{name}:{}", it["type"].as_str().unwrap()));
        Vec::from_iter(shown).join(" ")
    };
    assert_eq!(types().await, "a:text at:date b:keyword big:unsigned_long n:long");
    let expected = json!({
        r"x\:y:z": {"a": "x:y", "b": "z", "big": u64::MAX, "at": "2024-01-02T03:04:05+08:00", "j": null, "n": 1},
        r"x:y\:z": {"a": "x", "b": "y:z", "big": 0, "at": null, "j": null, "n": 2},
    });
    assert_eq!(documents(search, "made.item").await, expected);
    let at_that_instant = json!({"query": {"term": {"at": "2024-01-01T19:04:05Z"}}});
    assert_eq!(search.call("POST /made.item/_count", at_that_instant).await["count"], 1);

    stage.apply("ALTER TABLE Item MODIFY n TEXT, DROP big; UPDATE Item SET n = 'one', j = IF(at, '[1]', '{\"a\": 1}')").await;
    assert_eq!(types().await, "a:text at:date b:keyword n:text");
    stage.canal.assert_verified().await;
    stage.apply("DROP TABLE Item").await;
    assert!(search.hits("made.item").await.is_none());
}

#[tokio::test]
async fn an_index_of_the_users_is_used_as_it_is() {
    let search = server("users").await;
    let index = |kind| json!({"mappings": {"dynamic": false, "properties": {"n": {"type": kind}}}});
    search.call("PUT /users_1", index("byte")).await;
    search.call("PUT /users_2", index("keyword")).await;
    search.call("PUT /users_1/_alias/users.t", Value::Null).await;
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1)";
    let mut stage = Stage::running(setup, &(search.toml("copy") + &routed("users"))).await;
    stage.source.run("INSERT INTO t VALUES (2, 2), (3, 300)").await;
    stage.canal.until_stopped(&["d.t with id = 3", "out of range for a byte"]).await;
    assert_eq!(documents(search, "users_1").await, json!({"1": {"id": 1, "n": 1}, "2": {"id": 2, "n": 2}}));

    search.call("PUT /users_2/_alias/users.t", Value::Null).await;
    stage.canal.order("sink retry example --sink copy").await;
    stage.canal.until_stopped(&["the alias users.t has 2 indexes"]).await;
    search.call("DELETE /users_1/_alias/users.t", Value::Null).await;
    stage.retry().await;
    assert_eq!(documents(search, "users_2").await["3"], json!({"id": 3, "n": "300"}));
    stage.apply("DROP TABLE t").await;
    assert_eq!(search.hits("users_2").await, Some(Vec::new()));
    assert_eq!(
        search.call("GET /users_2", Value::Null).await["users_2"]["mappings"]["properties"],
        index("keyword")["mappings"]["properties"]
    );
}
