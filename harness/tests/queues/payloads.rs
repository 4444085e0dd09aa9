//! What messages hold, and where they go.

use canal_harness::{Canal, Database, Feed, Flavor, embed, instance_settings, source_toml};
use canal_protocol::entry::{Entry, EntryType};
use canal_protocol::packet::{Messages, Packet, PacketType};
use canal_server::{Broker, KafkaSettings, SinkSettings};
use prost::Message as _;
use serde_json::{Value, json};

use crate::kafka::{Kafka, shop};
use crate::scenario::TestBroker;
use crate::support::Message;

/// Over 7 partitions, Canal puts these keys of `shop` in 0, 1 and 2.
const VECTORS: &str = "INSERT INTO shop.orders VALUES ('42', 'a'), ('1', NULL), ('中😀', 'c')";

/// A packet's version, its batch id and its entries.
fn unpack(message: &Message) -> (Option<i32>, i64, Vec<Entry>) {
    let packet = Packet::decode(&*message.payload).unwrap();
    assert_eq!((packet.r#type(), packet.encode_to_vec()), (PacketType::Messages, message.payload.clone()));
    let body = Messages::decode(packet.body).unwrap();
    (packet.version, body.batch_id, body.messages.into_iter().map(|it| Entry::decode(it).unwrap()).collect())
}

fn entries(messages: &[Message]) -> Vec<Entry> {
    messages.iter().flat_map(|message| unpack(message).2).collect()
}

fn placed(messages: &[Message]) -> Vec<(u32, String)> {
    messages.iter().map(|message| (message.partition, message.ids().join(" "))).collect()
}

#[tokio::test]
async fn messages_are_canals() {
    let topics =
        ["plain", "shop_orders", "bare", "by_table", "raw", "parsed", "split"].map(|topic| (topic, 7));
    let (mut kafka, (database, mut session)) = (Kafka::start(&topics).await, shop().await);
    let sinks = [
        ("plain", "partition = 5"),
        (
            "hashed",
            r"topic_rules = ['.*\..*']|hash_rules = ['shop.orders:$pk$']|partition_rules = ['shop_.*:7']",
        ),
        ("bare", "hash_rules = ['.*:id']|hash_database = false|partitions = 7|partition = 5"),
        ("by_table", r"hash_rules = ['shop\..*']|partitions = 7"),
        ("raw", "format = 'protobuf'"),
        ("parsed", "format = 'protobuf'|raw_entries = false|transaction_entries = false"),
        ("split", "format = 'protobuf'|hash_rules = ['.*:ID']|partitions = 7"),
    ];
    let sinks = sinks.map(|(name, keys)| {
        format!("[sinks.{name}]\ntopic = '{name}'\n{}{}\n", kafka.sink_toml(), keys.replace('|', "\n"))
    });
    let canal = Canal::with_instance(&(source_toml(database.port()) + &sinks.concat())).await;
    let mut client = canal.connect("example", 1001).await;
    client.subscribe("").await.unwrap();
    session.run(VECTORS).await;
    session
        .run("UPDATE shop.orders SET note = 'b' WHERE id <> '中😀'; ALTER TABLE shop.orders COMMENT 'x'")
        .await;
    let over_tcp = client.take_until(|entries| entries.len() >= 7).await;

    let plain = kafka.take("plain", 3).await;
    let (flat, es) = (plain[1].json(), over_tcp[4].header.as_ref().unwrap().execute_time);
    let expected = format!(
        r#"{{"data":[{{"id":"1","note":"b"}},{{"id":"42","note":"b"}}],"database":"shop","es":{es},"gtid":"","id":{},"isDdl":false,"mysqlType":{{"id":"varchar(20)","note":"longtext"}},"old":[{{"note":null}},{{"note":"a"}}],"pkNames":["id"],"sql":"","sqlType":{{"id":12,"note":2005}},"table":"orders","ts":{},"type":"UPDATE"}}"#,
        flat["id"], flat["ts"]
    );
    assert_eq!(String::from_utf8_lossy(&plain[1].payload), expected);
    assert!(plain.iter().all(|it| it.partition == 5 && it.key.is_none() && it.headers.is_empty()));

    let hashed = kafka.take("shop_orders", 6).await;
    let row = |partition, ids: &str| (partition, ids.to_owned());
    assert_eq!(
        placed(&hashed),
        [row(0, "中😀"), row(0, ""), row(1, "1"), row(1, "1"), row(2, "42"), row(2, "42")]
    );
    assert_eq!(
        [&hashed[3].json()["old"], &hashed[5].json()["old"]],
        [&json!([{"note": null}]), &json!([{"note": "a"}])]
    );
    let bare = kafka.take("bare", 6).await;
    assert_eq!(
        placed(&bare),
        [row(0, "1"), row(0, "1"), row(0, ""), row(2, "中😀"), row(3, "42"), row(3, "42")]
    );
    assert_eq!(placed(&kafka.take("by_table", 3).await), [row(0, ""), row(2, "42 1 中😀"), row(2, "1 42")]);

    let raw = kafka.take_until("raw", |messages| entries(messages).len() >= 7).await;
    assert_eq!(entries(&raw), over_tcp);
    assert!(raw.iter().map(unpack).all(|(version, batch_id, _)| version.is_none() && batch_id > 0));
    let changes: Vec<_> =
        over_tcp.into_iter().filter(|entry| entry.entry_type() == EntryType::Rowdata).collect();
    let parsed = kafka.take_until("parsed", |messages| entries(messages).len() >= 3).await;
    assert_eq!(entries(&parsed), changes);

    let split = kafka.take_until("split", |messages| entries(messages).len() >= 6).await;
    assert!(
        split
            .iter()
            .chain(&parsed)
            .map(unpack)
            .all(|(version, batch_id, _)| (version, batch_id) == (Some(1), 0))
    );
    let part = |change: usize, row: usize| {
        let mut rows = changes[change].row_change().unwrap().unwrap();
        rows.row_datas = vec![rows.row_datas.swap_remove(row)];
        (changes[change].header.clone(), rows)
    };
    let ddl = (changes[2].header.clone(), changes[2].row_change().unwrap().unwrap());
    let parts: Vec<_> =
        entries(&split).iter().map(|it| (it.header.clone(), it.row_change().unwrap().unwrap())).collect();
    assert_eq!(parts, [part(0, 2), ddl, part(0, 1), part(1, 0), part(0, 0), part(1, 1)]);
}

#[tokio::test]
async fn keys_and_ids_name_each_row_and_survive_a_rewind() {
    // All events of a compressed transaction have one position.
    let options = ["--binlog-transaction-compression=ON", "--binlog-row-image=MINIMAL"];
    let (mut kafka, database) = (
        Kafka::start(&[("flat", 1), ("packets", 1)]).await,
        Database::start(Flavor::MySql84, &options).await,
    );
    let mut session = database.session().await;
    session.run("CREATE DATABASE d; CREATE TABLE d.t (b INT, n INT, a INT, PRIMARY KEY (a, b)); CREATE TABLE d.log (n INT)").await;
    let (source, sink) = (source_toml(database.port()), kafka.sink_toml());
    let canal = Canal::with_instance(&format!(
        "{source}[sink]\nmessage_keys = true\nevent_ids = true\n[sinks.flat]\ntopic = 'flat'\n{sink}\
         [sinks.packets]\ntopic = 'packets'\nformat = 'protobuf'\n{sink}"
    ))
    .await;
    let (file, offset) = session.binlog_end().await;
    let changes = "INSERT INTO d.t VALUES (1, 0, 2), (3, 0, 4); UPDATE d.t SET n = 1 WHERE b = 1; \
                   DELETE FROM d.t WHERE b = 3; INSERT INTO d.log VALUES (1), (1)";
    session.run(&format!("BEGIN; {changes}; COMMIT")).await;

    let (flat, packets) = (kafka.take("flat", 6).await, kafka.take("packets", 6).await);
    let key = |b, a| Some(format!(r#"{{"database":"d","table":"t","key":{{"b":"{b}","a":"{a}"}}}}"#));
    let labels = |messages: &[Message]| {
        messages.iter().map(|it| (it.key.clone(), it.headers.clone())).collect::<Vec<_>>()
    };
    let (keys, headers): (Vec<_>, std::collections::HashSet<_>) = labels(&flat).into_iter().unzip();
    assert_eq!((keys, headers.len()), (vec![key(1, 2), key(3, 4), key(1, 2), key(3, 4), None, None], 6));
    assert_eq!(labels(&packets), labels(&flat));
    for (message, entry) in flat.iter().zip(entries(&packets)) {
        let (json, header) = (message.json(), entry.header.unwrap());
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        assert_eq!(json["position"], format!("{file}:{}", header.logfile_offset));
        let expected = [("canal.id", text(&json["eventId"])), ("canal.position", text(&json["position"]))];
        assert_eq!(message.headers, expected.map(|(name, value)| (name.to_owned(), value)));
    }

    let rewind =
        ["position", "set", "example", "--sink", "flat", "--file", &file, "--offset", &offset.to_string()];
    canal.cli(&rewind).await.unwrap();
    assert_eq!(labels(&kafka.take("flat", 6).await), labels(&flat));
}

#[tokio::test]
async fn an_embedded_sink_can_take_its_partition_count_from_the_broker() {
    let (mut kafka, (database, mut session)) = (Kafka::start(&[("counted", 7)]).await, shop().await);
    let mut broker = KafkaSettings::default();
    broker.servers.push(kafka.address().parse().unwrap());
    let mut sink = SinkSettings::new("counted", Broker::Kafka(broker), "counted");
    (sink.routing.hash_rules, sink.routing.partitions_from_broker) = (".*:$pk$".to_owned(), true);
    let mut settings = instance_settings(database.port());
    settings.sinks.push(sink);
    let (server, _) = embed(settings.clone()).await;
    session.run(VECTORS).await;
    assert_eq!(
        placed(&kafka.take("counted", 3).await),
        [(0, "中😀".into()), (1, "1".into()), (2, "42".into())]
    );

    settings.sinks.push(settings.sinks[0].clone());
    let refusal = server.reload("example", settings).await.unwrap_err().to_string();
    assert!(refusal.contains("would share the cursor"), "{refusal}");
    server.shutdown().await.unwrap();
}
