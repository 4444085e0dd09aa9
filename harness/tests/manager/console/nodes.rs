//! The manager's calls to its nodes, and its dry runs.

use canal_harness::{ZooKeeper, eventually, http};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::manager::Manager;
use crate::node::Node;
use crate::{PASSWORD, assert_has, instance_text, mute_source};

#[tokio::test]
async fn a_dry_run_answers_as_a_save_would_and_saves_nothing() {
    let manager = Manager::running().await;
    let (status, trial) = manager.call("PUT", "instances/a?dry_run=true", json!({ "content": "# a" })).await;
    assert_eq!((status, trial["warnings"].as_array().unwrap().len()), (200, 2));
    assert_eq!(manager.get("instances").await, json!([]));

    let saved = manager.create("clusters/c", json!({})).await;
    let edit = |content| json!({ "version": 1, "content": content });
    assert_eq!(manager.call("PATCH", "clusters/c?dry_run=true", edit("canal.port=1")).await.0, 200);
    assert_has(
        manager.refusal(422, "PATCH", "clusters/c?dry_run=true", edit("canal.port=x")).await,
        "canal.port",
    );
    manager.refusal(400, "PATCH", "clusters/c?dryrun=true", edit("canal.port=1")).await;
    assert_eq!(manager.get("clusters/c").await["content"], saved["content"]);
}

#[tokio::test]
async fn a_node_that_does_not_answer_is_named_with_the_cause() {
    let manager = Manager::running().await;
    let port = mute_source().await;
    manager.create("nodes/mute", json!({ "ip": "127.0.0.1", "admin_port": port })).await;
    let error = manager.refusal(502, "GET", "nodes/mute/status", Value::Null).await;
    assert_has(&error, &format!("nodes/mute at 127.0.0.1:{port}: "));
    assert_has(&error, "admin port open");
    manager.refusal(404, "POST", "nodes/absent/stop", Value::Null).await;
}

#[tokio::test]
async fn an_instance_is_released_from_the_manager_and_from_its_server() {
    let (zookeeper, manager) = tokio::join!(ZooKeeper::start(), Manager::running());
    manager
        .create(
            "clusters/c",
            json!({ "content": format!("canal.auto.scan=true\ncanal.zkServers={}", zookeeper.address()) }),
        )
        .await;
    manager
        .create("instances/a", json!({ "cluster": "c", "content": instance_text(mute_source().await, "") }))
        .await;
    let join = async |name: &str| {
        let more = format!(
            "canal.admin.register.auto=true\ncanal.admin.register.cluster=c\ncanal.admin.register.name={name}"
        );
        Node::running(&manager.address(), &more).await
    };
    let is = async |node: &str, state: &str| {
        let path = format!("nodes/{node}/status");
        eventually(state, async || {
            (manager.get(&path).await["instances"][0]["state"] == state).then_some(())
        })
        .await;
    };
    let _first = join("first").await;
    is("first", "running").await;
    let second = join("second").await;
    is("second", "standby").await;

    assert_eq!(manager.call("POST", "nodes/first/instances/a/release", Value::Null).await.0, 204);
    is("second", "running").await;
    let url = format!("http://127.0.0.1:{}/api/v1/instances/a/release", second.canal.http_port);
    assert_eq!(http().post(url).basic_auth("admin", Some(PASSWORD)).send().await.unwrap().status(), 204);
    is("first", "running").await;

    let log = manager.get("nodes/first/log?lines=1").await;
    assert_eq!(log["text"].as_str().unwrap().lines().count(), 1);
    assert_has(manager.get("nodes/second/instances/a/log").await, "stopped");
    manager.refusal(502, "GET", "nodes/first/instances/..%2F/log", Value::Null).await;
    manager.refusal(409, "POST", "nodes/first/start", Value::Null).await;
    manager.refusal(409, "POST", "nodes/first/instances/absent/restart", Value::Null).await;
}

#[tokio::test]
async fn a_node_that_knows_no_status_request_still_tells_what_it_runs() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let manager = Manager::running().await;
    let port = listener.local_addr().unwrap().port();
    manager.create("nodes/java", json!({ "ip": "127.0.0.1", "admin_port": port })).await;
    let node = async {
        let mut socket = listener.accept().await.unwrap().0;
        socket.write_all(b"\0\0\0\x0e\x18\x01\x22\x0a\x12\x0812345678").await.unwrap();
        // What each request ends in, and the body of its ACK: codes 0, 0, 0 and 301.
        let script: [(&[u8], &[u8]); 4] = [
            (b"", b"\x08\0"),
            (b"check", b"\x08\0\x12\x011"),
            (b"list", b"\x08\0\x12\x03a,b"),
            (b"status", b"\x08\xad\x02"),
        ];
        for (ending, ack) in script {
            let mut request = vec![0; socket.read_u32().await.unwrap() as usize];
            socket.read_exact(&mut request).await.unwrap();
            assert!(request.ends_with(ending), "{request:?}");
            let len = ack.len() as u8;
            socket.write_all(&[&[0, 0, 0, len + 4, 0x18, 3, 0x22, len], ack].concat()).await.unwrap();
        }
    };
    let instances = ["a", "b"].map(|name| json!({ "name": name, "state": "running" }));
    let (status, ()) = tokio::join!(manager.get("nodes/java/status"), node);
    assert_eq!(status, json!({ "running": true, "instances": instances }));
}
