//! Nodes that come and go, in a file and in ZooKeeper.

use std::fs::{self, File};
use std::io::Write;

use canal_harness::{Database, Feed, ZooKeeper};
use canal_server::{Address, NodeEntry};

use crate::support::*;

fn line(name: &str, port: u16) -> String {
    format!("ha.{name}.url = jdbc:mysql://127.0.0.1:{port}\n")
}

impl Rig {
    async fn complains(&self, text: &str) {
        self.until(text, |status| status["errors"].to_string().contains(text)).await;
    }
}

#[tokio::test]
async fn a_file_adds_changes_and_drains_nodes_and_is_not_believed_when_it_is_broken() {
    let (primary, [replica]) = with_replicas(quickest(), [(2, &[])]).await;
    let (a, b) = (line("a", primary.port()), line("b", replica.port()));
    let lines =
        instance("gtid = true\npool.file = 'nodes'\npool.prefix = 'ha.'\n[delivery]\nwindow = '64KiB'");
    let first = format!("{b}other.url = 127.0.0.1:{}\n", primary.port());
    let mut rig = Rig::with_files(&[("example/instance.toml", &lines), ("nodes", &first)]).await;
    rig.canal.write("nodes", format!("{a}{b}"));
    rig.has_nodes("ha.a:available,ha.b:available*").await;

    // A node that leaves still finishes its transaction.
    let large = insert_large(&primary, 1).await;
    let mut entries = rig.client.take_until(|entries| entries.iter().any(|it| !ids(it).is_empty())).await;
    rig.canal.write("nodes", &a);
    rig.has_nodes("ha.a:available,ha.b:draining*").await;
    entries.extend(rig.through(8000).await);
    assert!(outline(&entries) == transaction(large));
    assert_eq!(servers(&entries), ["node2"]);
    rig.has_nodes("ha.a:available*").await;
    run(&primary, "ALTER TABLE d.t ADD n INT; INSERT INTO d.t (id) VALUES (9001)").await;
    let entries = rig.through(9001).await;
    assert_eq!((&*outline(&entries), servers(&entries)), ("ALTER ( 9001 )", vec!["node1"]));

    // The same name gets another address, and an account of its own.
    run(&primary, "CREATE USER own IDENTIFIED BY 'hunter2'; GRANT ALL ON *.* TO own").await;
    replica.catch_up_with(&primary).await;
    rig.canal.write("nodes", line("a", replica.port()) + "ha.a.username = own\nha.a.password = hunter2");
    let moved = format!("127.0.0.1:{}", replica.port());
    rig.until("the move", |status| status["sources"][0] == moved && nodes(status) == "ha.a:available*").await;
    insert(&primary, 9002..=9002).await;
    let entries = rig.through(9002).await;
    assert_eq!(servers(&entries).last(), Some(&"node2"));
    let sql =
        "SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'own' AND command LIKE 'Binlog%'";
    assert_ne!(replica.session().await.value(sql).await, "0");

    let broken = [
        ("", "it is blank"),
        ("# none", "it names no node"),
        ("ha.a.url=jdbc:mysql:/", "expected one server"),
    ];
    for (text, complaint) in broken {
        rig.canal.write("nodes", text);
        rig.complains(complaint).await;
    }
    fs::remove_file(rig.canal.conf().join("nodes")).unwrap();
    rig.complains("it cannot be read").await;
    insert(&primary, 9003..=9003).await;
    rig.expect(9003..=9003, "node2").await;
    assert!(!rig.canal.log().contains("hunter2") && !rig.status().await.to_string().contains("hunter2"));
}

#[tokio::test]
async fn a_half_written_file_waits_and_an_empty_pool_must_be_allowed() {
    let primary = primary(quickest()).await;
    let door = Door::to(&primary).await;
    let (a, b) = (line("a", door.port()), line("b", primary.port()));
    let lines = instance("gtid = true\npool.file = 'nodes'\npool.allow_empty = true");
    let mut rig = Rig::with_files(&[("example/instance.toml", &lines), ("nodes", &b)]).await;
    rig.has_nodes("ha.b:available*").await;

    // Its first half is a whole list by itself. Another server's pool shows when it would have been read.
    let other = Rig::with_files(&[("example/instance.toml", &lines), ("nodes", &b)]).await;
    let mut file = File::create(rig.canal.conf().join("nodes")).unwrap();
    file.write_all(a.as_bytes()).unwrap();
    other.canal.write("nodes", &a);
    other.has_nodes("ha.a:available*").await;
    assert_eq!(nodes(&rig.status().await), "ha.b:available*");
    file.write_all(b.as_bytes()).unwrap();
    drop(file);
    rig.has_nodes("ha.a:available,ha.b:available*").await;

    rig.canal.write("nodes", "# none");
    rig.waits_because("names no node").await;
    insert(&primary, 1..=2).await;
    rig.canal.write("nodes", &a);
    rig.expect(1..=2, "node1").await;
}

#[tokio::test]
async fn nodes_register_in_zookeeper_and_outlast_its_restart() {
    let (mut zookeeper, (primary, [replica])) =
        tokio::join!(ZooKeeper::start(), with_replicas(quickest(), [(2, &[])]));
    let ensemble = zookeeper.ensemble();
    let register = async |name: &str, database: &Database| {
        let mut entry = NodeEntry::new(name, Address::new("127.0.0.1", database.port()));
        (entry.prefix, entry.database) = ("ha".to_owned(), Some("d".to_owned()));
        entry.register(&ensemble, "/nodes").await.unwrap()
    };
    let a = register("a", &primary).await;
    let mut rig = Rig::start(&format!(
        "gtid = true\n[source.pool]\nzookeeper_servers = '{}'\nzookeeper_path = '/nodes'\nprefix = 'ha'\n\
         url_template = 'jdbc:mysql://#{{host}}:#{{port}}/#{{database}}'",
        zookeeper.address()
    ))
    .await;
    let b = register("b", &replica).await;
    rig.has_nodes("ha.a:available*,ha.b:available").await;

    zookeeper.kill().await;
    insert(&primary, 1..=2).await;
    rig.expect(1..=2, "node1").await;
    zookeeper.resume().await;
    a.withdraw().await;
    rig.has_nodes("ha.b:available*").await;
    run(&primary, "ALTER TABLE d.t ADD n INT; INSERT INTO d.t (id) VALUES (3)").await;
    let entries = rig.through(3).await;
    assert_eq!((&*outline(&entries), servers(&entries)), ("ALTER ( 3 )", vec!["node2"]));

    drop(b);
    rig.complains("it names no node; the nodes from before are kept").await;
    insert(&primary, 4..=4).await;
    rig.expect(4..=4, "node2").await;

    // Children of somebody else's making: one is wrong at first, and then changes its data.
    let (_session, connection) = zookeeper.connect().await;
    connection.create("/nodes/c", b"ha.url=jdbc:mysql:", canal_cluster::Lifetime::Ephemeral).await.unwrap();
    rig.complains("c is left out: expected one server").await;
    let data = format!("#comment\nha.host=127.0.0.1\nha.port={}\n", primary.port());
    connection.set("/nodes/c", data.as_bytes(), None).await.unwrap();
    let status = rig.has_nodes("ha.c:available*").await;
    assert_eq!(status["errors"].to_string(), "[]");
    insert(&primary, 5..=5).await;
    rig.expect(5..=5, "node1").await;
}
