//! A failover by GTID leaves no gap and no repeat.

use canal_harness::{Database, Feed, Flavor, Steady, Tally};

use crate::support::*;

#[tokio::test]
async fn canals_standby_takes_over_from_a_dead_primary_and_keeps_the_stream_after_a_restart() {
    for flavor in Flavor::all() {
        let (mut primary, [replica]) = with_replicas(flavor, [(2, &[])]).await;
        let (door, user, password) = (Door::to(&primary).await, Database::USER, Database::PASSWORD);
        let lines = format!(
            "master.address=127.0.0.1:{};standby.address=127.0.0.1:{};dbUsername={user};dbPassword={password};gtidon=true;\
             detecting.enable=true;detecting.sql=select 1;detecting.interval.time=1;detecting.retry.threshold=1;\
             detecting.recovery.time=1;detecting.heartbeatHaEnable=true",
            door.port(),
            replica.port()
        );
        let properties: String = lines.split(';').map(|line| format!("canal.instance.{line}\n")).collect();
        let mut rig = Rig::with_files(&[("example/instance.properties", &properties)]).await;
        let (steady, mut tally) = (Steady::start(&primary).await, Tally::from_the_first());
        tally.keep_up(&mut rig.client, &steady).await;
        rig.has_nodes("master:available*,standby:available").await;

        // The replica gets rows and DDL that canal does not.
        door.0.freeze();
        run(&primary, "ALTER TABLE d.t CHANGE pad filling TEXT; FLUSH BINARY LOGS").await;
        let behind = steady.written() + 20;
        canal_harness::eventually("more rows", async || (steady.written() > behind).then_some(())).await;
        let last = steady.finish().await;
        replica.catch_up_with(&primary).await;
        primary.kill().await;
        door.0.thaw();
        door.0.cut();
        replica.promote().await;
        run(
            &replica,
            &format!("ALTER TABLE steady.t ADD n INT; INSERT INTO steady.t (id) VALUES ({last} + 1)"),
        )
        .await;
        tally.read_to(&mut rig.client, last + 1).await;
        assert_eq!(tally.columns, 3);
        let status = rig.has_nodes("master:blacklisted,standby:available*").await;
        assert_eq!(status["sources"][0], format!("127.0.0.1:{}", replica.port()));

        // The old primary comes back, with a change that nobody else has.
        primary.resume().await;
        insert(&primary, 99..=99).await;
        rig.has_nodes("master:available,standby:available*").await;
        rig.restart().await;
        insert(&replica, 1..=2).await;
        let entries = rig.through(2).await;
        assert_eq!(outline(&entries).trim_start_matches(") "), "( 1 ) ( 2 )");
        assert_eq!((servers(&entries), &*last_columns(&entries)), (vec!["node2"], "id,filling"));
    }
}

#[tokio::test]
async fn a_transaction_is_finished_from_a_server_that_cuts_and_orders_it_differently() {
    for flavor in families() {
        let (mut primary, [replica]) =
            with_replicas(flavor, [(2, &["--binlog-row-event-max-size=65536"])]).await;
        let lines = pair(primary.port(), replica.port()) + "[delivery]\nwindow = '64KiB'";
        let mut rig = Rig::start(&lines).await;
        let domain = if flavor == Flavor::MariaDb { "SET gtid_domain_id = 7;" } else { "" };
        run(&replica, &format!("{domain} INSERT INTO d.t (id) VALUES (9001)")).await;
        let large = insert_large(&primary, 1).await;
        insert(&primary, 9002..=9002).await;
        replica.catch_up_with(&primary).await;

        let mut entries = rig.client.take_until(|entries| entries.iter().any(|it| !ids(it).is_empty())).await;
        primary.kill().await;
        entries.extend(rig.through(9002).await);
        assert!(outline(&entries) == transaction(large) + " ( 9001 ) ( 9002 )", "{flavor}");
        let end = entries.iter().position(|entry| ids(entry).contains(&8000)).unwrap();
        assert_eq!(servers(&entries[..=end]), ["node1", "node2"]);
        let largest = |server| {
            let of_server = entries.iter().filter(|it| servers(std::slice::from_ref(it)) == [server]);
            of_server.map(|entry| ids(entry).len()).max()
        };
        assert!(largest("node2") > largest("node1"), "both cut their rows alike");
    }
}

#[tokio::test]
async fn prepared_transactions_the_history_and_repairs_hold_on_the_next_server() {
    for flavor in families() {
        let (primary, [replica]) = with_replicas(flavor, [(2, &[])]).await;
        let (master, standby) = (Door::to(&primary).await, Door::to(&replica).await);
        let mut rig = Rig::start(&pair(master.port(), standby.port())).await;
        run(&primary, "CREATE TABLE d.x (id INT PRIMARY KEY)").await;
        let mut xa = primary.session().await;
        xa.run("XA START 'a'; INSERT INTO d.x VALUES (50); XA END 'a'; XA PREPARE 'a'").await;
        insert(&primary, 1..=1).await;
        assert_eq!(outline(&rig.through(1).await), "CREATE ( 1 )");
        replica.catch_up_with(&primary).await;
        run(&replica, "FLUSH BINARY LOGS").await;

        master.shut();
        rig.has_nodes("master:blacklisted,standby:available*").await;
        xa.run("XA COMMIT 'a'").await;
        assert_eq!(outline(&rig.through(50).await), "( 50 )");
        let (file, offset) = replica.session().await.binlog_end().await;
        run(&primary, "INSERT INTO d.t (id) VALUES (2); ALTER TABLE d.t CHANGE pad filling TEXT").await;
        insert(&primary, 3..=3).await;
        assert_eq!(outline(&rig.through(3).await), "( 2 ) ALTER ( 3 )");

        // A file and offset mean the node in use, though the master is back; only the history knows `pad`.
        master.open_to(&primary);
        rig.has_nodes("master:available,standby:available*").await;
        let place = ["position", "set", "example", "--file", &file, "--offset", &offset.to_string()];
        rig.canal.cli(&place).await.unwrap();
        let entries = rig.through(3).await;
        let before_ddl = entries.iter().position(|entry| ids(entry) == [2]).unwrap();
        assert_eq!(
            (&*outline(&entries), &*last_columns(&entries[..=before_ddl])),
            ("( 2 ) ALTER ( 3 )", "id,pad")
        );

        // And back again, to a primary that has not been read for a while.
        standby.shut();
        insert(&primary, 4..=5).await;
        rig.expect(4..=5, "node1").await;
    }
}

#[tokio::test]
async fn a_first_start_goes_to_the_standby_and_a_groups_members_fail_over_alone() {
    let flavor = quickest();
    let ((primary, [replica]), other) =
        tokio::join!(with_replicas(flavor, [(2, &[])]), Database::start_node(flavor, 3, &[]));
    run(&other, "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY)").await;
    let (master, standby, lone) =
        (Door::to(&primary).await, Door::to(&replica).await, Door::to(&other).await);
    master.shut();
    let members = format!(
        "[[sources]]\n{}[[sources]]\naddress = '127.0.0.1:{}'",
        pair(master.port(), standby.port()),
        lone.port()
    );
    let mut rig = Rig::start(&members).await;
    insert(&primary, 1..=2).await;
    rig.expect(1..=2, "node2").await;
    insert(&other, 3..=3).await;
    rig.expect(3..=3, "node3").await;

    let connections = lone.0.accepted();
    master.open_to(&primary);
    standby.shut();
    insert(&primary, 4..=5).await;
    rig.expect(4..=5, "node1").await;
    insert(&other, 6..=6).await;
    rig.expect(6..=6, "node3").await;
    assert_eq!(lone.0.accepted(), connections, "a lone node was checked, or disturbed");

    // A start by file is the master's alone, so it is waited for.
    let (file, offset) = primary.session().await.binlog_end().await;
    insert(&primary, 7..=7).await;
    standby.open_to(&replica);
    master.shut();
    let start = format!("start.file = '{file}'\nstart.offset = {offset}");
    let mut rig = Rig::start(&(pair(master.port(), standby.port()) + &start)).await;
    rig.waits_because(&master.port().to_string()).await;
    master.open_to(&primary);
    rig.expect(7..=7, "node1").await;
}
