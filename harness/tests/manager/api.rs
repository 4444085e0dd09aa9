//! The manager's JSON API: records, versions and the login.

use canal_harness::{Authority, eventually};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::manager::{Manager, complaint};
use crate::node::Node;
use crate::{HASH, PASSWORD, assert_has, instance_text};

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[tokio::test]
async fn records_are_created_assigned_and_deleted() {
    let manager = Manager::running().await;
    manager.create("clusters/east", json!({})).await;
    manager.create("nodes/one", json!({ "ip": "10.0.0.1", "admin_port": 11110, "cluster": "east" })).await;
    let mut orders = manager.create("instances/订单 1", json!({ "content": instance_text(3306, "") })).await;
    assert!(orders["saved_at"].take().as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    let content = instance_text(3306, "").replace(canal_harness::Database::PASSWORD, "********");
    let expected = json!({
        "name": "订单 1", "version": 1, "saved_at": null, "enabled": true, "cluster": null, "node": null,
        "content": content, "warnings": [],
    });
    assert_eq!(orders, expected);

    let place = |it: Value| json!([it["cluster"], it["node"], it["enabled"]]);
    for (edit, expected) in [
        (json!({ "cluster": "east" }), json!(["east", null, true])),
        (json!({ "enabled": false }), json!(["east", null, false])),
        (json!({ "cluster": null }), json!([null, null, false])),
        (json!({ "cluster": "east", "enabled": true }), json!(["east", null, true])),
        (json!({ "node": "one" }), json!([null, "one", true])),
    ] {
        assert_eq!(place(manager.edit("instances/订单 1", edit).await), expected);
    }
    let nodes = manager.get("nodes").await;
    assert_eq!((column(&nodes, "ip"), column(&nodes, "content")), (json!(["10.0.0.1"]), json!([null])));

    assert_has(
        manager.refusal(409, "DELETE", "clusters/east?version=1", Value::Null).await,
        "nodes/one belongs",
    );
    assert_has(manager.refusal(409, "DELETE", "nodes/one?version=1", Value::Null).await, "instances/订单 1");
    for path in ["instances/订单 1", "nodes/one", "clusters/east"] {
        manager.delete(path).await;
        manager.refusal(404, "GET", path, Value::Null).await;
        manager.refusal(404, "GET", &format!("{path}/versions"), Value::Null).await;
    }
    assert_eq!(manager.get("instances").await, json!([]));
}

#[tokio::test]
async fn a_bad_request_says_why_and_stores_nothing() {
    let manager = Manager::running().await;
    manager.create("clusters/c", json!({})).await;
    manager.create("nodes/n", json!({ "ip": "10.0.0.1", "admin_port": 1 })).await;
    let text = instance_text(3306, "");
    for (status, method, path, body, cause) in [
        (409, "PUT", "clusters/c", json!({}), "exists already"),
        (404, "PATCH", "clusters/d", json!({ "version": 1 }), "there is no clusters/d"),
        (422, "PATCH", "clusters/c", json!({ "content": "#" }), "`version`"),
        (422, "DELETE", "clusters/c", Value::Null, "`version`"),
        (422, "PATCH", "clusters/c", json!({ "version": 1, "contnet": "#" }), "unknown field `contnet`"),
        (422, "PATCH", "clusters/c", json!({ "version": 1, "content": " " }), "empty text"),
        (422, "PATCH", "clusters/c", json!({ "version": 1, "content": "#", "rollback_to": 1 }), "not both"),
        (404, "PATCH", "clusters/c", json!({ "version": 1, "rollback_to": 7 }), "no version 7"),
        (422, "PATCH", "clusters/c", json!({ "version": 1, "enabled": false }), "have no `enabled`"),
        (415, "PATCH", "clusters/c", Value::Null, "application/json"),
        (400, "GET", "clusters/c?version=x", Value::Null, "version"),
        (422, "PUT", "nodes/m", json!({ "ip": "10.0.0.1" }), "`admin_port`"),
        (409, "PUT", "nodes/m", json!({ "ip": "10.0.0.1", "admin_port": 1 }), "nodes/n has this ip"),
        (422, "PUT", "instances/i", json!({}), "empty text"),
        (422, "PUT", "instances/i", json!({ "content": text, "node": "m" }), "there is no nodes/m"),
        (422, "PUT", "instances/i", json!({ "content": text, "node": "n", "cluster": "c" }), "remove one"),
        (422, "PUT", "instances/..%2Fi", json!({ "content": text }), "no slash"),
        (422, "PUT", "instances/i,j", json!({ "content": text }), "comma"),
        (422, "PUT", "instances/i%20", json!({ "content": text }), "space"),
        (413, "PUT", "instances/i", json!({ "content": "#".repeat(2 << 20) }), "too large"),
        (404, "GET", "users", Value::Null, "nothing is at"),
    ] {
        assert_has(manager.refusal(status, method, path, body).await, cause);
    }
    for (kind, versions) in [("clusters", json!([1])), ("nodes", json!([1])), ("instances", json!([]))] {
        assert_eq!(column(&manager.get(kind).await, "version"), versions);
    }
}

#[tokio::test]
async fn every_version_is_kept_and_a_stale_edit_is_refused() {
    let manager = Manager::running().await;
    let (path, text) = ("instances/a", |port| instance_text(port, ""));
    manager.create(path, json!({ "content": text(1) })).await;
    manager.edit(path, json!({ "content": text(2), "enabled": false })).await;
    assert_eq!(manager.edit(path, json!({ "content": text(2) })).await["version"], 2, "nothing has changed");
    assert_has(&manager.get("instances/a?version=1").await["content"], "127.0.0.1:1");

    let stale = json!({ "version": 1, "content": text(3) });
    assert_has(manager.refusal(409, "PATCH", path, stale.clone()).await, "now at 2");
    manager.refusal(409, "DELETE", "instances/a?version=1", Value::Null).await;

    manager.edit(path, json!({ "rollback_to": 1 })).await;
    assert_eq!(manager.served("a").await, text(1));
    let versions = manager.get("instances/a/versions").await;
    assert_eq!(column(&versions, "version"), json!([1, 2, 3]));
    assert_eq!(column(&versions, "enabled"), json!([true, false, false]));

    let rivals =
        (10..20).map(|port| manager.call("PATCH", path, json!({ "version": 3, "content": text(port) })));
    let statuses: Vec<_> = join_all(rivals).await.into_iter().map(|(status, _)| status).collect();
    assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 9, "{statuses:?}");
    let winner = (10..20).zip(statuses).find(|(_, status)| *status == 200).unwrap().0;
    assert_eq!(manager.served("a").await, text(winner));

    // An editor that was open all the while must not overwrite a new instance of the same name.
    manager.delete(path).await;
    manager.create(path, json!({ "content": text(4) })).await;
    manager.refusal(409, "PATCH", path, stale).await;
    assert_eq!(column(&manager.get("instances/a/versions").await, "version"), json!([5]));
}

#[tokio::test]
async fn a_merge_passes_over_other_fields_and_never_over_a_password() {
    let manager = Manager::running().await;
    let (path, text) = ("instances/a", |password| format!("canal.instance.dbPassword={password}"));
    let edit = |version, password| json!({ "version": version, "merge": true, "content": text(password) });
    manager.create(path, json!({ "content": text("first") })).await;
    manager.edit(path, json!({ "enabled": false })).await;
    let (status, saved) = manager.call("PATCH", path, edit(1, "second")).await;
    assert_eq!((status, &saved["enabled"]), (200, &json!(false)));

    let (status, refusal) = manager.call("PATCH", path, edit(2, "third")).await;
    assert_eq!((status, &refusal["newest_version"]), (409, &json!(3)));
    for slip in ["*******", "*********", "********third", "third********", "*"] {
        assert_has(manager.refusal(422, "PATCH", path, edit(3, slip)).await, "write ******** to keep");
    }
    assert_eq!(manager.served("a").await, text("second"));
    assert_eq!(manager.call("PATCH", path, edit(3, r"\u002a\u002a\u002a\u002a")).await.0, 200);
}

#[tokio::test]
async fn only_the_password_itself_opens_the_api() {
    let manager = Manager::running().await;
    manager.create("clusters/a", json!({})).await;
    let routes = [("GET", ""), ("GET", "/a"), ("GET", "/a/versions"), ("PUT", "/b"), ("PATCH", "/a")];
    for kind in ["clusters", "nodes", "instances"] {
        for (method, rest) in routes.into_iter().chain([("DELETE", "/a?version=1")]) {
            let request = manager.request(method, &format!("{kind}{rest}")).json(&json!({}));
            let reply = request.header("user", "admin").header("passwd", HASH).send().await.unwrap();
            assert_eq!(reply.status(), 401, "{method} {kind}{rest}");
        }
    }
    for (user, password) in
        [("admin", HASH), ("admin", &HASH.to_lowercase()), ("admin", ""), ("root", PASSWORD)]
    {
        let reply = manager.request("GET", "clusters").basic_auth(user, Some(password)).send().await.unwrap();
        assert_eq!(reply.status(), 401, "{user} {password}");
    }
    assert_eq!(column(&manager.get("clusters").await, "name"), json!(["a"]));
}

#[tokio::test]
async fn there_is_no_default_password() {
    let mut manager = Manager::new();
    let file = manager.process.conf().join("password");
    assert_has(complaint(manager.command().env_remove("CANAL_MANAGER_PASSWORD")).await, "needs a password");
    assert_has(complaint(manager.command().env("CANAL_MANAGER_PASSWORD", "")).await, "needs a password");
    assert_has(complaint(manager.command().arg("--password-file").arg(&file)).await, "cannot read");
    assert_has(complaint(manager.command().arg("--user=")).await, "--user");
    assert!(!manager.database().exists());
    let help = manager.command().arg("--help").output().await.unwrap().stdout;
    assert_has(String::from_utf8(help).unwrap(), "[default: 127.0.0.1:8089]");

    manager.process.write("password", "from a file\r\n");
    let mut command = manager.command();
    command.args(["--user", "ops", "--password-file"]).arg(&file);
    manager.process.start_with(command).await;
    for (password, status) in [("from a file", 200), (PASSWORD, 401)] {
        let reply = manager.request("GET", "nodes").basic_auth("ops", Some(password)).send().await.unwrap();
        assert_eq!(reply.status(), status);
    }
}

#[tokio::test]
async fn over_https_a_node_registers_and_a_session_expires() {
    let (mut manager, authority) = (Manager::new(), Authority::new("ca"));
    let (certificate, key) = authority.issue("localhost");
    manager.process.write("tls.pem", certificate + &key);
    let mut command = manager.command();
    command.arg("--tls-certificate").arg(manager.process.conf().join("tls.pem"));
    command.env("CANAL_TEST_SESSION_SECONDS", "3");
    manager.process.start_with(command).await;

    let url = format!("https://localhost:{}", manager.process.client_port);
    let mut node = Node::new(&url, &Node::registration("n"));
    node.canal.write("ca.pem", authority.pem());
    let mut command = node.command();
    command.env("SSL_CERT_FILE", node.canal.conf().join("ca.pem"));
    node.canal.start_with(command).await;

    let trusted = reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap();
    let https = reqwest::Client::builder().no_proxy().tls_certs_only([trusted]).build().unwrap();
    let status = async |cookie: &str| {
        https.get(format!("{url}/api/v1/nodes/n")).header("cookie", cookie).send().await.unwrap().status()
    };
    // On a busy machine, a session this short can end before it is used.
    let cookie = eventually("a session", async || {
        let login = json!({ "user": "admin", "password": PASSWORD });
        let reply = https.post(format!("{url}/api/v1/session")).json(&login).send().await.unwrap();
        let (cookie, attributes) = reply.headers()["set-cookie"].to_str().unwrap().split_once(';').unwrap();
        assert_has(attributes, "Secure");
        (status(cookie).await == 200).then(|| cookie.to_owned())
    })
    .await;
    eventually("the session's end", async || (status(&cookie).await == 401).then_some(())).await;
}
