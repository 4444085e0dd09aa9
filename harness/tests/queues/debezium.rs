//! Debezium's format and a sink's own row rules, from the configuration to the broker.

use std::collections::{BTreeMap, HashSet};

use canal_harness::{Canal, source_toml};
use serde_json::{Value, json};

use crate::kafka::{Kafka, shop};
use crate::scenario::TestBroker;
use crate::support::Message;

#[tokio::test]
async fn a_compacted_topic_holds_what_the_rules_leave_of_the_table() {
    let mut kafka = Kafka::start(&[("envelopes", 3), ("bare", 1), ("flat", 1)]).await;
    let (database, mut session) = shop().await;
    let (source, sink) = (source_toml(database.port()), kafka.sink_toml());
    let _canal = Canal::with_instance(&format!(
        r#"{source}[filter]
           mask = ['shop\.orders:note=last2']
           mask_secret = 'sixteen bytes or more'
           [sinks.envelopes]
           format = 'debezium'
           topic = 'envelopes'
           hash_rules = '.*:$pk$'
           partitions = 3
           event_ids = true
           where = ['shop\.orders:price > 1']
           mask = ['shop\.orders:id=hash']
           debezium.decimals = 'string'
           {sink}[sinks.bare]
           format = 'debezium'
           topic = 'bare'
           debezium.tombstones = false
           {sink}[sinks.flat]
           topic = 'flat'
           {sink}"#
    ))
    .await;
    let rows: Vec<_> = (10..22).map(|id| format!("('k{id}', 'note {id}', {})", id % 4)).collect();
    let script = [
        "ALTER TABLE shop.orders ADD price DECIMAL(5, 2)",
        &format!("INSERT INTO shop.orders VALUES {}", rows.join(",")),
        "UPDATE shop.orders SET price = (price + 1) % 4",
        "UPDATE shop.orders SET id = 'moved' WHERE id = 'k10'",
        "DELETE FROM shop.orders WHERE id = 'k13'",
    ];
    session.run(&script.join(";")).await;

    // 6 inserts; 3 each of updates, rows that enter and rows that leave; a move; a delete; and 5 tombstones.
    let messages = kafka.take("envelopes", 23).await;
    let (mut compacted, mut partitions, mut ids) = (BTreeMap::new(), BTreeMap::new(), HashSet::new());
    for (number, message) in messages.iter().enumerate() {
        let key = message.key.clone().unwrap();
        assert_eq!(key.len(), r#"{"id":""}"#.len() + 64, "{key}");
        assert_eq!(*partitions.entry(key.clone()).or_insert(message.partition), message.partition);
        assert!(ids.insert(message.headers[0].1.clone()), "{message:?}");
        if message.payload.is_empty() {
            assert_eq!(messages[number - 1].json()["op"], "d");
            assert!(compacted.remove(&key).is_some());
        } else {
            compacted.insert(key, message.json()["after"].take());
        }
    }
    assert!(partitions.values().collect::<HashSet<_>>().len() > 1);
    let pair = |after: &Value| ["note", "price"].map(|name| after[name].as_str().map(str::to_owned)).to_vec();
    let mut kept: Vec<_> = compacted.values().map(pair).collect();
    kept.sort();
    let select = "SELECT CONCAT('****', RIGHT(note, 2)), price FROM shop.orders WHERE price > 1 ORDER BY 1";
    assert_eq!(kept, session.rows(select).await);

    let bare = kafka.take("bare", 27).await;
    let told = |it: &Message| json!([it.key, it.json()["op"], it.json()["after"]["price"]]);
    let last = [
        json!([r#"{"id":"k10"}"#, "d", null]),
        json!([r#"{"id":"moved"}"#, "c", "ASw="]),
        json!([r#"{"id":"k13"}"#, "d", null]),
    ];
    assert_eq!(bare[24..].iter().map(told).collect::<Vec<_>>(), last);

    // The instance's mask holds for each sink, and one sink's rules for no other.
    let flat = kafka.take("flat", 5).await;
    assert_eq!(flat[3].json()["data"], json!([{"id": "moved", "note": "****10", "price": "3.00"}]));
    assert_eq!(flat[3].json()["old"], json!([{"id": "k10"}]));
}
