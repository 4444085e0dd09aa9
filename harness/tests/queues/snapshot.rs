//! Existing rows take a sink's way: its masks, its routing and its format.

use std::collections::HashSet;

use canal_harness::{Canal, source_toml};
use serde_json::json;

use crate::kafka::{Kafka, shop};
use crate::scenario::TestBroker;

#[tokio::test]
async fn a_sink_with_no_cursor_begins_with_the_existing_rows() {
    let mut kafka = Kafka::start(&[("envelopes", 3), ("flat", 1)]).await;
    let (database, mut session) = shop().await;
    let rows: Vec<_> = (10..22).map(|id| format!("('k{id}', 'note {id}')")).collect();
    session.run(&format!("INSERT INTO shop.orders VALUES {}", rows.join(","))).await;
    let (source, sink) = (source_toml(database.port()), kafka.sink_toml());
    let _canal = Canal::with_instance(&format!(
        r#"{source}[filter]
          tables = 'shop\.orders'
          [snapshot]
          mode = 'initial'
          [sinks.envelopes]
          format = 'debezium'
          topic = 'envelopes'
          hash_rules = '.*:$pk$'
          partitions = 3
          event_ids = true
          {sink}[sinks.flat]
          topic = 'flat'
          where = ["shop.orders:id IN ('k10', 'k11')"]
          mask = ['shop\.orders:note=last2']
          {sink}"#
    ))
    .await;

    let flat = kafka.take("flat", 3).await;
    let told =
        flat.iter().map(|it| json!(["snapshot", "type", "table", "data"].map(|key| it.json()[key].take())));
    let masked = json!([{"id": "k10", "note": "****10"}, {"id": "k11", "note": "****11"}]);
    let expected = [
        json!(["begin", "QUERY", "orders", null]),
        json!(["true", "INSERT", "orders", masked]),
        json!(["end", "QUERY", "orders", null]),
    ];
    assert_eq!(told.collect::<Vec<_>>(), expected);

    let copied = kafka.take("envelopes", 12).await;
    assert!(copied.iter().all(|it| it.json()["op"] == "r" && it.json()["source"]["snapshot"] == "true"));
    assert_eq!(copied.iter().map(|it| &it.headers[0].1).collect::<HashSet<_>>().len(), 12);
    session.run("UPDATE shop.orders SET note = 'new'").await;
    for update in kafka.take("envelopes", 12).await {
        let before = copied.iter().find(|it| it.key == update.key).unwrap();
        assert_eq!((before.partition, &before.json()["after"]), (update.partition, &update.json()["before"]));
    }
    assert!(kafka.take("flat", 1).await[0].json().get("snapshot").is_none());
}
