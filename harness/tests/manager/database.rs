//! The manager's database file.

use std::fs;

use serde_json::json;

use crate::manager::{Manager, complaint};
use crate::{assert_has, instance_text, mode_of};

/// Written by the first release.
const FORMAT_1: &[u8] = include_bytes!("../../data/manager/format-1.redb");
/// With the table of former nodes, which the first release lacks and does not mind.
const WITH_FORMER_NODE: &[u8] = include_bytes!("../../data/manager/format-1-former-node.redb");

#[tokio::test]
async fn what_was_confirmed_survives_a_crash_and_belongs_to_one_owner() {
    let mut manager = Manager::running().await;
    assert_eq!(mode_of(manager.database()), 0o600);
    manager.create("instances/a", json!({ "content": instance_text(1, "") })).await;
    assert_has(complaint(&mut manager.command()).await, "another process has it open");

    manager.edit("instances/a", json!({ "content": instance_text(2, "") })).await;
    manager.process.kill().await;
    manager.start().await;
    assert_eq!(manager.served("a").await, instance_text(2, ""));

    manager.delete("instances/a").await;
    assert!(manager.process.terminate().await.success());
    manager.start().await;
    assert_eq!(manager.get("instances").await, json!([]));
}

#[tokio::test]
async fn format_1_opens_whole() {
    let mut manager = Manager::new();
    fs::write(manager.database(), FORMAT_1).unwrap();
    manager.start().await;
    assert_eq!(mode_of(manager.database()), 0o600);

    let node = "ip=10.0.0.1&port=11110&md5=";
    assert_eq!(manager.content(&format!("server_polling?{node}")).await, "canal.auto.scan=true");
    assert_eq!(manager.content(&format!("instances_polling?{node}")).await, "orders");
    assert_eq!(manager.served("orders").await, "canal.instance.dbPassword=second");
    let paused = manager.get("instances/paused").await;
    assert_eq!((&paused["enabled"], &paused["node"]), (&json!(false), &json!("one")));
    assert_eq!(manager.edit("instances/orders", json!({ "rollback_to": 1 })).await["version"], 3);
    assert_eq!(manager.served("orders").await, "canal.instance.dbPassword=first");
    assert_eq!(manager.create("instances/deleted", json!({ "content": "#" })).await["version"], 2);
}

#[tokio::test]
async fn a_former_node_is_remembered() {
    let mut manager = Manager::new();
    fs::write(manager.database(), WITH_FORMER_NODE).unwrap();
    manager.start().await;
    assert_eq!(manager.content("instances_polling?ip=10.0.0.1&port=11110&md5=").await, "");
    assert_has(manager.poll("instances_polling?ip=10.0.0.2&port=11110&md5=").await, r#""data":null"#);
}

#[tokio::test]
async fn a_damaged_file_is_an_error_and_never_an_empty_manager() {
    let manager = Manager::new();
    let mut flipped = FORMAT_1.to_vec();
    let places = FORMAT_1.windows(6).enumerate().filter(|(_, bytes)| bytes == b"second");
    places.for_each(|(at, _)| flipped[at] ^= 1);
    let text = "not a database\n".repeat(1000);
    for bytes in [&flipped, &FORMAT_1[..FORMAT_1.len() / 2], &FORMAT_1[..100], text.as_bytes(), b""] {
        fs::write(manager.database(), bytes).unwrap();
        let complaint = complaint(&mut manager.command()).await;
        assert_has(&complaint, "manager.redb: it is damaged");
        assert_has(&complaint, "restore a backup");
        assert_eq!(fs::metadata(manager.database()).unwrap().len(), bytes.len() as u64);
    }
}
