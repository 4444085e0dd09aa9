//! The manager's side of canal-admin's polling API, asked as Java Canal asks.

use serde_json::{Value, json};

use crate::manager::Manager;
use crate::{HASH, PASSWORD, assert_has};

const NOTHING: &str = r#"{"code":20000,"message":null,"data":null}"#;

fn server_call(port: u16, md5: &str, rest: &str) -> String {
    format!("server_polling?ip=10.0.0.1&port={port}&md5={md5}&{rest}")
}

fn data(content: &str, md5: &str) -> String {
    format!(r#"{{"code":20000,"message":null,"data":{{"content":{content},"contentMd5":"{md5}"}}}}"#)
}

#[tokio::test]
async fn replies_are_those_of_canal_admin() {
    let manager = Manager::running().await;
    let server = |md5| server_call(11110, md5, "register=0&cluster=&name=");
    let list = |md5: &str| format!("instances_polling?md5={md5}&ip=10.0.0.1&port=11110");
    for unknown in [server(""), list(""), "instance_polling/a?md5=".to_owned()] {
        assert_eq!(manager.poll(&unknown).await, NOTHING);
    }

    let node = json!({ "ip": "10.0.0.1", "admin_port": 11110, "content": "canal.auto.scan=true\n# 中文\n" });
    manager.create("nodes/n", node).await;
    let md5 = "603a0212f9ad79131b32d431832140ed";
    assert_eq!(manager.poll(&server("")).await, data(r#""canal.auto.scan=true\n# 中文\n""#, md5));
    assert_eq!(manager.poll(&server(md5)).await, NOTHING);
    assert_eq!(manager.poll(&list("")).await, data(r#""""#, "d41d8cd98f00b204e9800998ecf8427e"));

    manager.create("clusters/c", json!({ "content": "# shared" })).await;
    for (name, mut body) in [
        ("b", json!({ "node": "n" })),
        ("a", json!({ "node": "n" })),
        ("off", json!({ "node": "n", "enabled": false })),
        ("shared", json!({ "cluster": "c" })),
        ("nowhere", json!({})),
    ] {
        body["content"] = "# 中文".into();
        manager.create(&format!("instances/{name}"), body).await;
    }
    let md5 = "b345e1dc09f20fdefdea469f09167892";
    assert_eq!(manager.poll(&list("")).await, data(r#""a,b""#, md5));
    assert_eq!(manager.poll(&list(md5)).await, data("null", md5));
    let md5 = "9e929ae9c7bc45e0fc42a30f78f19ad2";
    assert_eq!(manager.poll("instance_polling/off?md5=0").await, data(r##""# 中文""##, md5));
    assert_eq!(manager.poll(&format!("instance_polling/off?md5={md5}")).await, data("null", md5));

    manager.edit("nodes/n", json!({ "cluster": "c" })).await;
    assert_eq!(manager.content(&server("")).await, "# shared");
    assert_eq!(manager.content(&list("")).await, "a,b,shared");

    assert_eq!(
        manager.poll_as("admin", &HASH.to_lowercase(), &server("")).await,
        manager.poll(&server("")).await
    );
    for (user, hash, path) in [
        ("admin", PASSWORD, &*server("")),
        ("admin", "", &list("")),
        ("root", HASH, "instance_polling/a?md5="),
    ] {
        let refusal = format!(r#"{{"code":50000,"message":"auth :{user} is failed","data":null}}"#);
        assert_eq!(manager.poll_as(user, hash, path).await, refusal);
    }
}

#[tokio::test]
async fn a_node_registers_once() {
    let manager = Manager::running().await;
    manager.create("clusters/c", json!({ "content": "# shared" })).await;
    assert_eq!(manager.poll(&server_call(100, "0", "register=1&cluster=&name=")).await, NOTHING);
    let refusal = manager.poll(&server_call(100, "", "register=1&cluster=d&name=")).await;
    assert_has(&refusal, r#""code":50000"#);
    assert_has(&refusal, "there is no clusters/d");

    for _ in 0..2 {
        let text = manager.content(&server_call(100, "", "register=1&cluster=&name=")).await;
        assert_has(text, "canal.port = 101\ncanal.metrics.pull.port = 102\n");
        for port in [200, 65535] {
            assert_eq!(
                manager.content(&server_call(port, "", "register=1&cluster=c&name=host")).await,
                "# shared"
            );
        }
    }
    let brief = |node: &Value| json!([node["name"], node["admin_port"], node["cluster"], node["version"]]);
    let nodes: Value = manager.get("nodes").await.as_array().unwrap().iter().map(brief).collect();
    assert_eq!(
        nodes,
        json!([["10.0.0.1", 100, null, 1], ["host", 200, "c", 1], ["host@10.0.0.1:65535", 65535, "c", 1]])
    );
}
