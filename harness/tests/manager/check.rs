//! `canal check` on a server whose configuration is a manager's.

use canal_harness::free_port;
use serde_json::json;

use crate::instance_text;
use crate::manager::Manager;
use crate::mock::Mock;
use crate::node::Node;

#[tokio::test]
async fn a_check_reads_the_managers_texts_and_neither_registers_nor_keeps_them() {
    let mut manager = Manager::new();
    let registration = "canal.admin.register.auto=true\ncanal.admin.register.name=n\n";
    let (mut node, stranger) =
        (Node::new(&manager.address(), registration), Node::new(&manager.address(), ""));
    let check = async |node: &Node| node.canal.check(&["--local"]).await;
    let key = "canal_local.properties:5: canal.admin.manager";
    check(&node).await.problems([("error", "the manager at", key)]);

    manager.start().await;
    check(&stranger).await.problems([("error", "does not know the node", key)]);
    let report = node.canal.check(&["--local", "-Dcanal.admin.user=other"]).await;
    assert!(report.problems([("error", "the manager at", key)])[0].fix.contains("same admin login"));
    check(&node).await.problems([("warning", "does not know the node", key)]);
    assert_eq!(manager.get("nodes").await, json!([]));

    node.start().await;
    node.canal.kill().await;
    check(&node).await.problems([("warning", "there is no destination", "")]);
    let text = instance_text(free_port(), "canal.instance.gtidn=true");
    manager.create("instances/a", json!({ "content": text, "node": "n" })).await;
    let place = |line: &str| format!("a/instance.properties at http://{}:{line}", manager.address());
    check(&node).await.problems([
        ("warning", "the nearest known one is canal.instance.gtidon", &place("4: canal.instance.gtidn")),
        ("error", "cannot log in", &place("1: canal.instance.master.address")),
    ]);
    node.canal.check(&["--local", "-Dcanal.destinations=b", "-Dcanal.auto.scan=false"]).await.problems([(
        "error",
        "has not sent an instance b",
        "",
    )]);
}

#[tokio::test]
async fn a_manager_that_fails_to_list_the_instances_is_reported() {
    let manager = Mock::start().await;
    manager.script().fault = Some(("instances_polling", 500, "out of order"));
    let report = Node::new(&manager.address(), "").canal.check(&["--local"]).await;
    report.problems([("error", "500", "canal.admin.manager")]);
}
