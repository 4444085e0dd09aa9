//! The admin port of the real binary, as canal-admin uses it.

use std::fs;

use canal_harness::{Canal, ZooKeeper, eventually, free_port, source_toml};

use crate::admin_wire::{INSTANCE, LOG, SERVER, Wire};
use crate::{HASH, PASSWORD, assert_has, mute_source};

/// The request `check` to the server, as a whole frame.
const CHECK: &str = "0000000b 1804 2207 0a05 636865636b";

/// A server with the instances `a` and `b`, and its admin port.
async fn server(login: &str) -> (Canal, u16) {
    let (mut canal, port, source) = (Canal::new(), free_port(), source_toml(mute_source().await));
    canal.write_main(&format!("admin.port = {port}\n{login}"));
    canal.write("a/instance.toml", &source);
    canal.write("b/instance.toml", &source);
    canal.start().await;
    canal.logged("the admin port is open").await;
    (canal, port)
}

async fn logged_in() -> (Canal, u16, Wire) {
    let (canal, port) = server(&format!("admin.user = 'admin'\nadmin.password_hash = '{HASH}'")).await;
    let (wire, ack) = Wire::log_in(port, "admin", PASSWORD).await;
    assert_eq!(ack, (0, String::new()));
    (canal, port, wire)
}

#[tokio::test]
async fn the_server_and_its_instances_obey() {
    let (canal, _, mut wire) = logged_in().await;
    wire.send(CHECK).await;
    assert_eq!(hex::encode(wire.receive().await.unwrap()), "1001180322050800120131");

    for (r#type, request, result, running) in [
        (SERVER, &["start"][..], "0", "a,b"),
        (INSTANCE, &["a", "check"], "1", "a,b"),
        (INSTANCE, &["a", "stop"], "1", "b"),
        (INSTANCE, &["a", "check"], "0", "b"),
        (INSTANCE, &["a", "start"], "1", "a,b"),
        (INSTANCE, &["b", "release"], "1", "a"),
        (INSTANCE, &["b", "restart"], "1", "a,b"),
        (INSTANCE, &["c", "start"], "0", "a,b"),
        (INSTANCE, &["../conf/a", "start"], "0", "a,b"),
        (SERVER, &["stop"], "1", ""),
        (SERVER, &["check"], "0", ""),
        (SERVER, &["stop"], "0", ""),
        (SERVER, &["start"], "1", "a,b"),
        (SERVER, &["check"], "1", "a,b"),
    ] {
        assert_eq!(wire.result(r#type, request).await, result, "{request:?}");
        assert_eq!(wire.result(SERVER, &["list"]).await, running, "after {request:?}");
        let stopped = "canal_instance_state{destination=\"a\",state=\"stopped\"} 1";
        assert_eq!(
            canal.page("/metrics").await.1.contains(stopped),
            !running.contains('a'),
            "after {request:?}"
        );
    }

    let starts = |name: &str| canal.log().matches(&format!("\"{name}\"}}: started")).count();
    let (a, b) = (starts("a"), starts("b"));
    assert_eq!(wire.result(INSTANCE, &["a", "restart"]).await, "1");
    assert_eq!((starts("a"), starts("b")), (a + 1, b));
    assert_eq!(wire.result(SERVER, &["restart"]).await, "1");
    assert_eq!((starts("a"), starts("b")), (a + 2, b + 1));
}

#[tokio::test]
async fn in_a_cluster_a_release_hands_over() {
    let zookeeper = ZooKeeper::start().await;
    let main = format!(
        "zookeeper.servers = '{}'\ncluster = {{ balance = false, takeover_delay = '1h' }}",
        zookeeper.address()
    );
    let servers = [server(&main).await, server(&main).await];
    let (mut first, _) = Wire::log_in(servers[0].1, "", "").await;
    let (mut second, _) = Wire::log_in(servers[1].1, "", "").await;
    assert_eq!(first.result(INSTANCE, &["b", "release"]).await, "1");
    assert_eq!(first.result(SERVER, &["list"]).await, "a");
    eventually("the handover", async || (second.result(SERVER, &["list"]).await == "b").then_some(())).await;
    assert_eq!(second.result(INSTANCE, &["b", "release"]).await, "1");
    eventually("the way back", async || (first.result(SERVER, &["list"]).await == "a,b").then_some(())).await;
}

#[tokio::test]
async fn a_wrong_request_gets_its_code_and_a_failed_login_is_closed() {
    let (_canal, port, mut wire) = logged_in().await;
    for (r#type, request, code, message) in [
        (SERVER, &["x"][..], 301, "ServerAdmin action: x is unknown"),
        (INSTANCE, &["a", "x"], 301, "InstanceAdmin action: x is unknown"),
        (LOG, &["x", "list"], 301, "LogAdmin type: x is unknown"),
        (3, &[], 300, "packet type: ACK is NOT supported!"),
        (99, &[], 300, "packet type: UNRECOGNIZED is NOT supported!"),
    ] {
        assert_eq!(wire.ask(r#type, request).await, (code, message.to_owned()));
    }
    assert_eq!(wire.exchange(SERVER, b"\x0a\x7f").await.0, 400);

    for (user, password) in [("admin", "wrong"), ("admin", HASH), ("root", PASSWORD)] {
        let (mut stranger, ack) = Wire::log_in(port, user, password).await;
        assert_eq!(ack, (300, format!("auth failed for user:{user}")));
        stranger.send(CHECK).await;
        assert_eq!(stranger.receive().await, None);
    }
    let start = std::time::Instant::now();
    futures::future::join_all((0..4).map(|_| Wire::log_in(port, "admin", "wrong"))).await;
    assert!(start.elapsed().as_millis() >= 800, "failures wait for each other");
    for bytes in [CHECK, "00010001", "00000002 ffff"] {
        let mut stranger = Wire::open(port).await.unwrap();
        stranger.send(bytes).await;
        assert_eq!(stranger.receive().await, None, "{bytes}");
    }
    assert_eq!(wire.result(SERVER, &["check"]).await, "1");
}

#[tokio::test]
async fn connections_are_limited_and_a_silent_one_is_closed() {
    let (_canal, port) = server("").await;
    let (mut wire, ack) = Wire::log_in(port, "anybody", "").await;
    assert_eq!(ack.0, 0);
    let mut silent = Vec::new();
    while let Some(next) = Wire::open(port).await {
        silent.push(next);
        assert!(silent.len() < 1000, "there is no limit");
    }
    for silent in &mut silent {
        assert_eq!(silent.receive().await, None);
    }
    eventually("room for another", async || Wire::open(port).await).await;
    assert_eq!(wire.result(SERVER, &["check"]).await, "1");
}

#[tokio::test]
async fn logs_are_read_from_their_folder_and_from_nowhere_else() {
    let (canal, _, mut wire) = logged_in().await;
    let logs = canal.conf().with_file_name("logs");
    assert_eq!(wire.result(LOG, &["server", "list"]).await, "canal.log");
    assert_has(wire.tail("server", "", "", 100).await.1, "the admin port is open");
    let (_, own) = wire.tail("instance", "a", "", 100).await;
    assert_has(&own, "started");
    assert!(own.lines().all(|line| line.contains("destination=\"a\"")), "{own}");

    fs::write(logs.join("a/old.log"), "one\n二\nthree\n").unwrap();
    assert_eq!(wire.result(LOG, &["instance", "list", "a"]).await, "a.log,old.log");
    assert_eq!(wire.result(LOG, &["instance", "list", "c"]).await, "");
    for (count, text) in [(0, ""), (2, "二\nthree\n"), (9, "one\n二\nthree\n")] {
        assert_eq!(wire.tail("instance", "a", "old.log", count).await, (0, text.to_owned()));
    }
    fs::write(logs.join("a/long.log"), [&vec![0xff; 5 << 20][..], b"end"].concat()).unwrap();
    let (_, long) = wire.tail("instance", "a", "long.log", 1).await;
    assert!(((4 << 20) - 3..=4 << 20).contains(&long.len()) && long.ends_with("end"));

    let main_file = canal.conf().join("canal.toml");
    std::os::unix::fs::symlink(&main_file, logs.join("a/link.log")).unwrap();
    std::os::unix::fs::symlink(canal.conf(), logs.join("linked")).unwrap();
    for (destination, file) in [
        ("a", "../../conf/canal.toml"),
        ("../conf", "canal.toml"),
        ("a", main_file.to_str().unwrap()),
        (canal.conf().to_str().unwrap(), "canal.toml"),
        ("a", "link.log"),
        ("linked", "canal.toml"),
        ("a", "missing.log"),
    ] {
        assert_eq!(wire.tail("instance", destination, file, 9).await.0, 400, "{destination} {file}");
    }
    for destination in ["..", "../conf", "linked", ""] {
        assert_eq!(wire.ask(LOG, &["instance", "list", destination]).await.0, 400, "{destination}");
    }
}

#[tokio::test]
async fn a_full_log_is_rotated_and_three_old_ones_are_kept() {
    let (canal, _, mut wire) = logged_in().await;
    let folder = canal.conf().with_file_name("logs").join("a");
    for round in 0..5 {
        assert_eq!(wire.result(INSTANCE, &["a", "stop"]).await, "1");
        fs::File::create(folder.join("a.log")).unwrap().set_len((10 << 20) + round).unwrap();
        assert_eq!(wire.result(INSTANCE, &["a", "start"]).await, "1");
    }
    assert_eq!(wire.result(LOG, &["instance", "list", "a"]).await, "a.log,a.log.1,a.log.2,a.log.3");
    let sizes = [1, 2, 3].map(|age| fs::metadata(folder.join(format!("a.log.{age}"))).unwrap().len());
    assert_eq!(sizes, [4, 3, 2].map(|round| (10 << 20) + round));
    assert_has(wire.tail("instance", "a", "", 100).await.1, "started");
}
