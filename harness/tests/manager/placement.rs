//! Where instances run: moves, clusters, and nodes that are deleted.

use std::fs;

use canal_harness::{Database, Feed, Flavor, Roamer, cluster_url, eventually, free_port, row_ids};
use serde_json::{Value, json};

use crate::manager::Manager;
use crate::node::Node;
use crate::{CLUSTER_TEXT, assert_has, instance_text, mute_source};

const A: &str = "instances/a";

/// Why `edit` of the newest version is refused with `status`.
async fn refusal(manager: &Manager, status: u16, path: &str, mut edit: Value) -> String {
    edit["version"] = manager.get(path).await["version"].take();
    manager.refusal(status, "PATCH", path, edit).await
}

fn node_at(ip: &str) -> Value {
    json!({ "ip": ip, "admin_port": 11110 })
}

fn member_at(ip: &str) -> Value {
    json!({ "ip": ip, "admin_port": 11110, "cluster": "c" })
}

#[tokio::test]
async fn a_cluster_that_would_deliver_twice_or_lose_cursors_is_refused() {
    let (manager, cluster) = (Manager::running().await, "clusters/c");
    let (no_meeting, in_files) =
        ("set canal.cluster.url or canal.zkServers", "a failover would skip changes");
    let created = manager.create(cluster, json!({})).await;
    assert_has(&created["warnings"], no_meeting);

    // One node alone does no harm.
    let instance = json!({ "cluster": "c", "content": instance_text(1, "") });
    manager.create("nodes/one", member_at("10.0.0.1")).await;
    assert_has(&manager.create(A, instance.clone()).await["warnings"], no_meeting);
    assert_has(manager.refusal(422, "PUT", "nodes/two", member_at("10.0.0.2")).await, no_meeting);
    let registration = "server_polling?ip=10.0.0.2&port=11110&md5=&register=1&cluster=c&name=two";
    assert_has(manager.poll(registration).await, no_meeting);
    manager.edit(A, json!({ "enabled": false })).await;
    manager.content(registration).await;
    assert_has(refusal(&manager, 422, A, json!({ "enabled": true })).await, no_meeting);

    // What was forced, or saved by an earlier release, stays open to edits and to more nodes.
    manager.edit(A, json!({ "enabled": true, "force": true })).await;
    manager.edit(A, json!({ "content": instance_text(2, "") })).await;
    assert_has(&manager.create("nodes/three", member_at("10.0.0.3")).await["warnings"], no_meeting);
    let with_zookeeper = format!("{}canal.zkServers=zk", created["content"].as_str().unwrap());
    assert_has(refusal(&manager, 422, cluster, json!({ "content": with_zookeeper })).await, in_files);
    manager.delete(A).await;

    let text = |place| json!({ "content": format!("canal.auto.scan=true\ncanal.{place}") });
    let places = [
        "zkServers=zk",
        "zkServers=${ZK}",
        "cluster.url=mysql://u:${P}@db/ha",
        "cluster.url=mysql://u@db/ha",
    ];
    for (number, place) in places.into_iter().enumerate() {
        let path = format!("instances/{number}");
        manager.edit(cluster, text(place)).await;
        assert_eq!(manager.create(&path, instance.clone()).await["warnings"], json!([]), "{place}");
        assert_has(refusal(&manager, 422, cluster, text("zkServers=")).await, no_meeting);
        let own_files = json!({ "content": instance_text(1, "canal.instance.storage=files") });
        assert_has(refusal(&manager, 422, &path, own_files).await, in_files);
        manager.delete(&path).await;
    }
    for place in ["zkServers=127.0.0.1,[::1]", "cluster.url=mysql://u@localhost/ha"] {
        assert_has(&manager.edit(cluster, text(place)).await["warnings"], "a loopback address");
    }

    let unscanned = manager.edit(cluster, json!({ "content": "canal.zkServers=zk" })).await;
    assert_has(&unscanned["warnings"], "set canal.auto.scan to true");
    let warnings = manager.create(A, instance).await["warnings"].take();
    assert_has(&warnings, "set canal.auto.scan to true");
    assert_has(&warnings, "an instance of this name was deleted");
}

#[tokio::test]
async fn a_loopback_zookeeper_is_one_place_only_on_one_machine() {
    let manager = Manager::running().await;
    for (name, ip, port) in [("one", "10.0.0.1", 1), ("beside", "10.0.0.1", 2), ("far", "10.0.0.2", 1)] {
        let node = json!({ "ip": ip, "admin_port": port, "content": "canal.zkServers=127.0.0.1:2181" });
        manager.create(&format!("nodes/{name}"), node).await;
    }
    manager.create(A, json!({ "node": "one", "content": instance_text(1, "") })).await;
    manager.edit(A, json!({ "node": "beside" })).await;
    assert_has(refusal(&manager, 409, A, json!({ "node": "far" })).await, "`canal state move`");
}

#[tokio::test]
async fn every_edit_that_parts_an_instance_from_its_cursors_needs_force() {
    let manager = Manager::running().await;
    manager.create("nodes/one", node_at("10.0.0.1")).await;
    manager.create("nodes/two", node_at("10.0.0.2")).await;
    manager.create("clusters/c", json!({ "content": CLUSTER_TEXT })).await;
    manager.create(A, json!({ "node": "two", "enabled": false, "content": instance_text(1, "") })).await;
    // It has not run yet.
    manager.edit(A, json!({ "node": "one", "enabled": true })).await;

    let (by_copy, by_command) = ("a folder of nodes/one, and skip", "`canal state move`");
    for (path, edit, way) in [
        (A, json!({ "node": "two" }), by_copy),
        (A, json!({ "node": "two", "enabled": false }), "copy its folder"),
        (A, json!({ "cluster": "c" }), by_command),
        ("nodes/one", json!({ "content": "canal.file.data.dir=/a" }), by_copy),
        ("nodes/one", json!({ "cluster": "c" }), by_command),
    ] {
        assert_has(refusal(&manager, 409, path, edit).await, way);
    }

    manager.create("instances/b", json!({ "node": "one", "content": instance_text(1, "") })).await;
    assert_has(refusal(&manager, 409, "nodes/one", json!({ "cluster": "c" })).await, "the same goes for b");
    manager.delete("instances/b").await;
    assert_has(&manager.edit("nodes/one", node_at("10.0.0.4")).await["warnings"], "if another server is at");

    // Being nowhere for a while makes no difference, even if another machine takes the node's name meanwhile.
    let left = manager.edit(A, json!({ "node": null })).await["saved_at"].take();
    assert_has(refusal(&manager, 409, A, json!({ "node": "two" })).await, by_copy);
    eventually("the next second", async || (left != format!("{:.0}", jiff::Timestamp::now())).then_some(()))
        .await;
    manager.delete("nodes/one").await;
    manager.create("nodes/one", node_at("10.0.0.4")).await;
    let back = json!({ "version": manager.get(A).await["version"], "node": "one" });
    assert_eq!(manager.call("PATCH", "instances/a?dry_run=true", back).await.0, 200);
    manager.delete("nodes/one").await;
    manager.create("nodes/one", node_at("10.0.0.3")).await;
    assert_has(refusal(&manager, 409, A, json!({ "node": "one" })).await, by_copy);
    manager.edit("nodes/two", json!({ "cluster": "c" })).await;
    manager.edit(A, json!({ "node": "two", "force": true })).await;

    for (path, edit) in [
        (A, json!({ "cluster": "c" })),
        ("clusters/c", json!({ "content": format!("{CLUSTER_TEXT}canal.zookeeper.sessionTimeout=20s") })),
        ("clusters/c", json!({ "content": CLUSTER_TEXT.replace("zk:2181", "added,zk") })),
        (A, json!({ "node": "two" })),
    ] {
        manager.edit(path, edit).await;
    }
    let elsewhere = json!({ "content": CLUSTER_TEXT.replace("zk:2181", "other:2181") });
    assert_has(refusal(&manager, 409, "clusters/c", elsewhere).await, by_command);
    assert_has(refusal(&manager, 409, "nodes/two", json!({ "cluster": null })).await, by_command);
}

/// Reads up to the row `last`, and returns the ids.
async fn ids_up_to(feed: &mut impl Feed, last: u64) -> Vec<u64> {
    let entries = feed.take_until(|entries| row_ids(entries).iter().any(|row| row.0 == last)).await;
    row_ids(&entries).into_iter().map(|row| row.0).collect()
}

#[tokio::test]
async fn the_manuals_ways_take_an_instance_to_a_node_and_into_a_cluster_with_every_row() {
    let (database, manager) = tokio::join!(Database::start(Flavor::any(), &[]), Manager::running());
    let (mut first, mut second) =
        tokio::join!(Node::named(&manager, "first"), Node::named(&manager, "second"));
    let mut session = database.session().await;
    session.run("CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY)").await;
    database.admit_cluster().await;
    let ports = vec![first.canal.client_port, second.canal.client_port];

    manager.create(A, json!({ "node": "first", "content": instance_text(database.port(), "") })).await;
    manager.refresh("first").await;
    let mut client = Roamer::connect(ports, "a").await;
    session.run("INSERT INTO shop.t VALUES (1)").await;
    assert_eq!(ids_up_to(&mut client, 1).await, [1]);

    session.run("INSERT INTO shop.t VALUES (2)").await;
    manager.edit(A, json!({ "enabled": false })).await;
    assert_eq!(manager.refresh("first").await["instances"], json!([]));
    for file in ["a/meta.dat", "a/schema.history"] {
        second.canal.write(file, fs::read(first.canal.conf().join(file)).unwrap());
    }
    manager.edit(A, json!({ "node": "second", "enabled": true, "force": true })).await;
    manager.refresh("second").await;
    assert!(ids_up_to(&mut client, 2).await.ends_with(&[2]));

    session.run("INSERT INTO shop.t VALUES (3)").await;
    manager.edit(A, json!({ "enabled": false })).await;
    manager.refresh("second").await;
    let meeting = format!("canal.cluster.url={}", cluster_url(database.port()));
    let command = format!("state move a --from files --to mysql --local -Dcanal.destinations=a -D{meeting}");
    second.canal.cli(&command.split(' ').collect::<Vec<_>>()).await.unwrap();
    manager.create("clusters/c", json!({ "content": format!("canal.auto.scan=true\n{meeting}") })).await;
    manager.edit(A, json!({ "cluster": "c", "enabled": true, "force": true })).await;

    // Before its restart, a node would run the instance without an election.
    for name in ["first", "second"] {
        manager.edit(&format!("nodes/{name}"), json!({ "cluster": "c" })).await;
        let status = manager.refresh(name).await;
        assert_has(&status["errors"], "a restart is needed");
        assert_eq!(status["instances"][0]["state"], "stopped");
        assert_has(&status["instances"][0]["errors"], "waits until the server's new text is in force");
    }
    first.canal.terminate().await;
    first.start().await;
    assert!(ids_up_to(&mut client, 3).await.ends_with(&[3]));

    let release = "nodes/first/instances/a/release";
    assert_has(manager.refusal(409, "POST", release, Value::Null).await, "no other node stands by");
    assert_eq!(first.times("a", "stopped"), 1);
    second.canal.terminate().await;
    second.start().await;
    session.run("INSERT INTO shop.t VALUES (4)").await;
    assert_eq!(manager.call("POST", release, Value::Null).await.0, 204);
    assert_eq!(manager.get("nodes/second/status").await["instances"][0]["state"], "running");
    assert!(ids_up_to(&mut client, 4).await.ends_with(&[4]));
    assert_eq!(manager.call("POST", release, Value::Null).await.0, 204, "it is elsewhere already");
    let absent = "nodes/first/instances/b/release";
    assert_has(manager.refusal(409, "POST", absent, Value::Null).await, "does not run b");

    // A standby takes over even if the manager cannot call it. This one does not poll, and so runs on.
    manager.edit("nodes/first", json!({ "admin_port": free_port() })).await;
    assert_eq!(manager.call("POST", "nodes/second/instances/a/release", Value::Null).await.0, 204);
    first.runs(&["a"]).await;
}

#[tokio::test]
async fn a_deleted_node_stops_its_instances_even_if_it_was_down() {
    let mut manager = Manager::running().await;
    let source = mute_source().await;
    let mut nodes = [(); 2].map(|()| Node::new(&manager.address(), "canal.auto.scan.interval=1h"));
    for (name, node) in ["up", "down"].into_iter().zip(&mut nodes) {
        let (path, instance) = (format!("nodes/{name}"), format!("instances/{name}"));
        manager.create(&path, json!({ "ip": "127.0.0.1", "admin_port": node.admin_port })).await;
        manager.create(&instance, json!({ "node": name, "content": instance_text(source, "") })).await;
        node.start().await;
        node.runs(&[name]).await;
        manager.edit(&instance, json!({ "node": null, "enabled": false })).await;
        manager.delete(&path).await;
    }
    let [up, down] = &mut nodes;
    down.canal.kill().await;
    manager.process.kill().await;
    manager.start().await;

    up.runs(&["up"]).await;
    assert_eq!(manager.refresh("up").await["instances"], json!([]));
    down.start().await;
    down.runs(&[]).await;
    assert_eq!(down.times("down", "started"), 1);
    down.complains("server", "does not know the node").await;
}

#[tokio::test]
async fn a_node_tells_the_manager_what_is_not_in_force() {
    let manager = Manager::running().await;
    let mut node = Node::named(&manager, "n").await;
    let text = manager.get("nodes/n").await["content"].as_str().unwrap().to_owned();
    manager.edit("nodes/n", json!({ "content": text + "canal.user=app\ncanal.password=hush" })).await;
    assert_has(
        &manager.refresh("n").await["errors"],
        "a restart is needed for the change to the clients' login",
    );
    node.canal.terminate().await;
    assert_has(manager.refusal(502, "POST", "nodes/n/refresh", Value::Null).await, "nothing listens there");
    node.start().await;
    assert_eq!(manager.get("nodes/n/status").await["errors"], json!([]));

    // Only the node can find fault with this.
    let unreadable = instance_text(mute_source().await, "").replace("dbPassword", "dbPasswordFile");
    manager.create(A, json!({ "node": "n", "content": unreadable })).await;
    assert_has(&manager.refresh("n").await["instances"][0]["errors"], "cannot read the password file");
    assert_eq!(manager.get("nodes/n/instances/absent/log").await, json!({ "text": "" }));

    manager.edit("nodes/n", json!({ "content": "canal.user=app\ncanal.password=hush" })).await;
    assert_has(&manager.refresh("n").await["errors"], "set canal.auto.scan to true");
}
