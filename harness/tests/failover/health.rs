//! Health checks and selectors. All nodes are doors to one server.

use std::collections::BTreeSet;

use canal_harness::{Database, eventually};
use futures::future::join_all;

use crate::support::*;

async fn dumps(database: &Database) -> Vec<Vec<Option<String>>> {
    let sql = "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%' ORDER BY id";
    database.session().await.rows(sql).await
}

#[tokio::test]
async fn a_node_that_fails_its_check_is_left_and_later_restored() {
    let (primary, [replica]) = with_replicas(quickest(), [(2, &[])]).await;
    let local = |sql| format!("SET sql_log_bin = 0; {sql}");
    for database in [&primary, &replica] {
        run(database, &local("CREATE TABLE d.beat (n INT); GRANT INSERT ON d.beat TO canal")).await;
    }
    let lines = pair(primary.port(), replica.port())
        + "checks.sql = 'INSERT INTO d.beat VALUES (1)'\n[filter]\ntables = ['d\\.t']\nskip_transaction_entries = true";
    // What a check writes on the primary must not pass for a check of the replica.
    replica.pause_replication().await;
    let mut rig = Rig::start(&lines).await;
    let beats =
        async |database: &Database| database.session().await.value("SELECT COUNT(*) FROM d.beat").await;
    eventually("a few checks", async || (beats(&primary).await.parse::<u32>().unwrap() > 2).then_some(()))
        .await;
    assert_eq!(beats(&replica).await, "0", "the statement ran on a node that is not in use");
    replica.resume_replication().await;

    // The dump still works, as on a primary that has been made read-only.
    run(&primary, &local("REVOKE INSERT ON d.beat FROM canal")).await;
    rig.canal.logged("the node master is blacklisted: the check fails").await;
    rig.has_nodes("master:available,standby:available*").await;
    rig.canal.logged("is restored").await;
    insert(&primary, 1..=1).await;
    let has_row = |entries: &[_]| entries.iter().any(|entry| ids(entry) == [1]);
    let entries = canal_harness::Feed::take_until(&mut rig.client, has_row).await;
    assert_eq!(servers(&entries).last(), Some(&"node2"));
}

#[tokio::test]
async fn a_short_outage_and_a_reload_leave_a_stream_where_it_is() {
    let primary = primary(quickest()).await;
    let (master, standby) = (Door::to(&primary).await, Door::to(&primary).await);
    let patient = instance(&pair(master.port(), standby.port())).replace("failures = 1", "failures = 10000");
    let mut rig = Rig::with_files(&[("example/instance.toml", &patient)]).await;
    // A node also counts a stream that is only trying it, so a row must show that this one has connected.
    insert(&primary, 1..=1).await;
    rig.expect(1..=1, "node1").await;
    rig.has_nodes("master:available*,standby:available").await;
    master.shut();
    rig.waits_because(&master.port().to_string()).await;
    rig.has_nodes("master:failing*,standby:available").await;
    master.open_to(&primary);
    standby.shut();
    insert(&primary, 2..=2).await;
    rig.expect(2..=2, "node1").await;
    rig.has_nodes("master:available*,standby:failing").await;

    // The server may or may not have noticed yet that the dump before this one was cut.
    let before = dumps(&primary).await.pop().unwrap();
    rig.canal.write("example/instance.toml", patient + "[delivery]\nwindow = '1MiB'");
    rig.canal.logged("reloaded").await;
    assert_eq!(nodes(&rig.status().await), "master:available*,standby:failing");
    insert(&primary, 3..=3).await;
    rig.expect(3..=3, "node1").await;
    assert_eq!(dumps(&primary).await.pop(), Some(before));
}

#[tokio::test]
async fn a_silent_node_is_left_long_before_its_dump_times_out() {
    let primary = primary(quickest()).await;
    let (master, standby) = (Door::to(&primary).await, Door::to(&primary).await);
    let lines = pair(master.port(), standby.port()) + "timeout = '1h'";
    let mut rig = Rig::start(&lines).await;
    insert(&primary, 1..=1).await;
    rig.expect(1..=1, "node1").await;
    master.0.freeze();
    insert(&primary, 2..=2).await;
    rig.expect(2..=2, "node1").await;
    rig.canal.logged("has not answered a check").await;

    // The same when it falls silent just as the stream connects again.
    master.0.thaw();
    rig.has_nodes("master:available,standby:available*").await;
    standby.0.freeze();
    standby.0.cut();
    insert(&primary, 3..=3).await;
    rig.expect(3..=3, "node1").await;
}

#[tokio::test]
async fn each_selector_chooses_in_its_own_way() {
    const STREAMS: usize = 24;
    let primary = primary(quickest()).await;
    let doors = join_all([(); 3].map(|()| Door::to(&primary))).await;
    let file: String =
        ('a'..).zip(&doors).map(|(name, door)| format!("{name}.url=127.0.0.1:{}\n", door.port())).collect();
    let streams = |status: &serde_json::Value| -> Vec<_> {
        status["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|node| node["streams"].as_u64().unwrap() as usize)
            .collect()
    };
    for selector in ["in_order", "sticky", "random", "by_name"] {
        let target = if selector == "by_name" { "pool.target = 'b'" } else { "" };
        let lines =
            instance(&format!("gtid = true\npool.file = 'nodes'\npool.selector = '{selector}'\n{target}"));
        let rig = Rig::with_files(&[("example/instance.toml", &lines), ("nodes", &file)]).await;
        for client in 2..=STREAMS as i16 {
            subscribe(&rig.canal, client).await;
        }
        // New subscriptions begin where the oldest cursor is.
        let all_streaming = |status: &serde_json::Value| {
            status["subscriptions"].as_array().unwrap().iter().all(|it| it["state"] == "streaming")
        };
        let status =
            rig.until("one node for all", |it| all_streaming(it) && streams(it).contains(&STREAMS)).await;
        let first = streams(&status).iter().position(|count| *count > 0).unwrap();
        doors[first].shut();
        if selector == "by_name" {
            rig.until("the blacklist", |it| it["nodes"][1]["state"] == "blacklisted").await;
            rig.waits_because(&doors[1].port().to_string()).await;
            let counts = streams(&rig.status().await);
            assert_eq!((first, counts[0], counts[2]), (1, 0, 0));
            continue;
        }
        let has_moved = |it: &serde_json::Value| all_streaming(it) && streams(it)[first] == 0;
        let counts = streams(&rig.until("all to move", has_moved).await);
        let used: BTreeSet<_> = (0..3).filter(|node| counts[*node] > 0).collect();
        match selector {
            "in_order" => assert_eq!((first, used), (0, [1].into())),
            "sticky" => assert_eq!(used.len(), 1, "{counts:?}"),
            _ => assert_eq!(used.len(), 2, "{counts:?}"),
        }
        doors[first].open_to(&primary);
    }
}
