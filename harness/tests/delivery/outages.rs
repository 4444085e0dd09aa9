//! Whatever happens to the database or the link, a consumer sees each entry once.

use std::time::Duration;

use canal_harness::{Database, Feed, Flavor, Proxy, Session, embed, eventually, instance_settings};
use canal_protocol::entry::Entry;
use canal_server::{InstanceSettings, Start};
use futures::future::join_all;

use crate::support::{
    PATIENCE, Served, assert_has, database, end_of, executed_gtids, expect, families, gtid_database, ids,
    insert, insert_together, outline, reset_binlog, through,
};

fn settings(port: u16, gtid: bool) -> InstanceSettings {
    let mut settings = instance_settings(port);
    settings.sources[0].gtid = gtid;
    settings
}

#[tokio::test]
async fn restarts_and_crashes_of_the_database_leave_no_gap_and_no_repeat() {
    // Most of the time goes in waiting, so the servers run side by side.
    join_all(Flavor::all().into_iter().map(async |flavor| {
        let (mut database, mut session) = gtid_database(flavor, &[]).await;
        let by_offset = Served::start(settings(database.port(), false)).await;
        let by_gtid = Served::start(settings(database.port(), true)).await;
        let mut consumers = [by_offset.consumer(1, "").await, by_gtid.consumer(1, "").await];
        // Each change of this setting begins a new file, in which events are framed differently.
        for (first, checksum) in [(1, "NONE"), (6, "CRC32"), (11, "NONE")] {
            session.run(&format!("SET GLOBAL binlog_checksum = {checksum}")).await;
            insert(&mut session, first..=first + 4).await;
        }
        database.stop().await;
        let status = by_offset.until("the outage to show", |status| status["state"] == "reconnecting").await;
        assert_has(&status["error"].to_string(), &[&database.port().to_string()]);
        database.resume().await;
        insert(&mut database.session().await, 16..=30).await;
        database.kill().await;
        database.resume().await;
        insert(&mut database.session().await, 31..=40).await;
        let all = (1..=40).map(|id| format!("( {id} )")).collect::<Vec<_>>().join(" ");
        for consumer in &mut consumers {
            assert_eq!(outline(&through(consumer, 40).await), all);
        }
        by_offset.until("the outage to clear", |status| status["error"].is_null()).await;
    }))
    .await;
}

/// Small transactions, DDL, rotations, and two transactions that are too large to be held back.
async fn mixed_traffic(session: &mut Session) {
    insert(session, 1..=50).await;
    insert_together(session, 51..=1050, 3500).await;
    session.run("ALTER TABLE d.t CHANGE pad filling MEDIUMTEXT; FLUSH BINARY LOGS").await;
    session.run("BEGIN").await;
    for first in (1051..2050).step_by(100) {
        insert_together(session, first..=first + 99, 3000).await;
    }
    session.run("COMMIT; FLUSH BINARY LOGS").await;
    insert(session, 2051..=2100).await;
}

#[tokio::test]
async fn cuts_at_random_bytes_change_nothing_that_a_consumer_sees() {
    for flavor in families() {
        let (database, mut session) = gtid_database(flavor, &[]).await;
        let mut readers = Vec::new();
        for gtid in [false, true] {
            let proxy = Proxy::start(database.port()).await;
            let cut = embed(settings(proxy.port(), gtid)).await;
            proxy.freeze();
            readers.push((embed(settings(database.port(), gtid)).await, cut, proxy));
        }
        mixed_traffic(&mut session).await;
        for (seed, ((_, steady), (_, cut), proxy)) in (0..).zip(&mut readers) {
            let wanted = through(steady, 2100).await;
            assert_eq!(ids(&wanted), (1..=2100).collect::<Vec<_>>());
            let entries = tokio::select! {
                entries = through(cut, 2100) => entries,
                () = keep_cutting(proxy, flavor, seed) => unreachable!(),
            };
            assert!(proxy.accepted() > 12, "only {} connections", proxy.accepted());
            assert!(entries == wanted, "{flavor}: {} entries in place of {}", entries.len(), wanted.len());
        }
    }
}

/// Cuts each connection: in its login, among small transactions, or ever further into a large one.
async fn keep_cutting(proxy: &Proxy, flavor: Flavor, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    // MariaDB's look ahead through a transaction draws on the same bytes.
    let ahead = if flavor == Flavor::MariaDb { 3_600_000 } else { 0 };
    // Few attempts in a row get nowhere, or the pauses between them would grow long.
    let places = |lap: usize| {
        let (middle, far) = (ahead + 2_300_000, ahead + 3_700_000 + lap * 2_500_000);
        [1..2000, 2000..12_000, 1_200_000..1_600_000, 1..12_000, middle..middle + 400_000, far..far + 200_000]
    };
    for bytes in (0..).flat_map(places) {
        proxy.cut_after(rng.usize(bytes));
        proxy.thaw();
        proxy.until_cut().await;
    }
}

#[tokio::test]
async fn heartbeats_keep_an_idle_link_and_find_a_silent_one() {
    const TIMEOUT: Duration = Duration::from_secs(6);
    join_all(Flavor::all().into_iter().map(async |flavor| {
        let (database, mut session) = database(flavor, &[]).await;
        let proxy = Proxy::start(database.port()).await;
        let mut settings = settings(proxy.port(), false);
        settings.sources[0].timeout = TIMEOUT;
        settings.sources[0].node.start = Start::At(end_of(&mut session).await);
        let served = Served::start(settings).await;
        let mut consumer = served.consumer(1, "").await;
        insert(&mut session, 1..=1).await;
        expect(&mut consumer, 1..=1).await;

        let connections = proxy.accepted();
        assert_eq!(consumer.take(TIMEOUT * 3 / 2).await, Ok(vec![]));
        assert_eq!(proxy.accepted(), connections, "{flavor} was idle, not silent");

        proxy.freeze();
        insert(&mut session, 2..=3).await;
        let status = served.until("the silence to show", |status| status["state"] == "reconnecting").await;
        assert_has(&status["error"].to_string(), &["silent for 6s"]);
        proxy.thaw();
        expect(&mut consumer, 2..=3).await;
    }))
    .await;
}

/// The id of the one dump, once it has been unable to write for `seconds`.
async fn stalled_dump(session: &mut Session, seconds: u32) -> String {
    let sql = format!(
        "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%' AND time >= {seconds}"
    );
    eventually("the dump to stall", async || session.rows(&sql).await.concat().pop().flatten()).await
}

#[tokio::test]
async fn a_consumer_may_stall_past_net_write_timeout_inside_a_transaction() {
    for flavor in families() {
        let (database, mut session) = database(flavor, &["--net-write-timeout=1"]).await;
        let mut settings = settings(database.port(), false);
        settings.delivery.window_bytes = 64 << 10;
        let served = Served::start(settings).await;
        let mut consumer = served.consumer(1, "").await;
        // Far more than the sockets can hold.
        insert_together(&mut session, 1..=400, 100_000).await;
        let mut entries: Vec<Entry> = Vec::new();
        for is_dropped in [false, true] {
            served.until("a full window", |status| status["state"] == "waiting_for_consumer").await;
            let dump = stalled_dump(&mut session, 3).await;
            if is_dropped {
                // As the server does when even the longer timeout that canal asks for runs out.
                session.run(&format!("KILL {dump}")).await;
            }
            entries.extend(consumer.take(PATIENCE).await.unwrap());
        }
        entries.extend(through(&mut consumer, 400).await);
        let all = (1..=400).map(|id| id.to_string()).collect::<Vec<_>>().join(" ");
        assert_eq!(outline(&entries), format!("( {all} )"));
    }
}

/// A second server that replicates `primary`, with offsets of its own.
async fn replica_of(primary: &Database) -> Database {
    let flavor = primary.flavor();
    let (replica, mut session) = gtid_database(flavor, &["--server-id=2", "--log-slave-updates"]).await;
    let (port, user, password) = (primary.port(), Database::USER, Database::PASSWORD);
    session.run("DROP DATABASE d").await;
    reset_binlog(&replica, &mut session).await;
    session.run("FLUSH BINARY LOGS").await;
    let change = format!(
        "MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = '{user}', MASTER_PASSWORD = '{password}'"
    );
    session
        .run(&match flavor {
            Flavor::MariaDb | Flavor::MySql57 => format!("CHANGE MASTER TO {change}; START SLAVE"),
            _ => format!(
                "CHANGE REPLICATION SOURCE TO {}, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA",
                change.replace("MASTER", "SOURCE")
            ),
        })
        .await;
    replica
}

#[tokio::test]
async fn another_server_behind_the_address_is_followed_by_gtid_or_else_by_time() {
    for flavor in families() {
        let (primary, mut session) = gtid_database(flavor, &[]).await;
        let (replica, proxy) = (replica_of(&primary).await, Proxy::start(primary.port()).await);
        let (_by_gtid, mut exact) = embed(settings(proxy.port(), true)).await;
        let (_by_offset, mut rewound) = embed(settings(proxy.port(), false)).await;
        insert(&mut session, 1..=3).await;
        expect(&mut exact, 1..=3).await;
        expect(&mut rewound, 1..=3).await;

        proxy.freeze();
        session.run("ALTER TABLE d.t ADD n INT FIRST").await;
        insert(&mut session, 4..=6).await;
        let all = executed_gtids(&primary).await;
        eventually("the replica", async || (executed_gtids(&replica).await == all).then_some(())).await;
        proxy.set_upstream(replica.port());
        proxy.cut();
        proxy.thaw();
        assert_eq!(outline(&through(&mut exact, 6).await), "ALTER ( 4 ) ( 5 ) ( 6 )");
        expect(&mut rewound, 1..=6).await;
    }
}
