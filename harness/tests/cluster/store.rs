//! The database in which a cluster meets: what it is spared, and what it may lose.

use std::time::Duration;

use canal_harness::{
    CLUSTER_PASSWORD, Canal, Database, Feed, Flavor, Proxy, Steady, embed, eventually, instance_settings,
    row_ids, source_toml,
};
use futures::future::join_all;

use crate::meeting::{InMySql, Meeting};
use crate::scene::{Audit, Scene, address, laggard};

fn mariadb() -> Flavor {
    Flavor::among(&[Flavor::MariaDb])[0]
}

#[tokio::test]
async fn a_cluster_of_one_needs_no_disk_and_hides_its_writes_on_every_server() {
    join_all(Flavor::all().into_iter().map(cluster_of_one)).await;
}

async fn cluster_of_one(flavor: Flavor) {
    let scene = Scene::in_mysql(flavor, &["--loose-binlog-rows-query-log-events"]).await;
    let (mut session, store) = (scene.database.session().await, &scene.meeting);
    session.run("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1)").await;
    // It has no file at all, and each run has a folder of its own.
    let server = async || {
        let mut canal = Canal::new();
        std::fs::remove_dir_all(canal.conf()).unwrap();
        let mut command = canal.command(&["run"]);
        command.envs([
            ("CANAL_CLUSTER_URL", format!("mysql://cluster@127.0.0.1:{}/ha", store.port())),
            ("CANAL_CLUSTER_PASSWORD", CLUSTER_PASSWORD.to_owned()),
            ("CANAL_SOURCE_ADDRESS", format!("127.0.0.1:{}", store.port())),
            ("CANAL_SOURCE_USER", Database::USER.to_owned()),
            ("CANAL_SOURCE_PASSWORD", Database::PASSWORD.to_owned()),
            ("CANAL_SNAPSHOT_MODE", "initial".to_owned()),
            ("CANAL_STORAGE_FLUSH_PERIOD", "50ms".to_owned()),
            ("CANAL_CLIENT_PORT", canal.client_port.to_string()),
            ("CANAL_HTTP_PORT", canal.http_port.to_string()),
        ]);
        canal.start_with(command).await;
        let client = store.client("example", vec![canal.client_port]).await;
        (canal, client)
    };
    let (mut canal, mut client) = server().await;
    let is_done =
        async || (canal.api("instances/example").await["snapshots"][0]["state"] == "done").then_some(());
    let mut entries = Vec::new();
    eventually("the snapshot", async || {
        entries.extend(client.take(Duration::from_millis(50)).await.unwrap());
        is_done().await
    })
    .await;
    let tables = entries.iter().map(|entry| &entry.header.as_ref().unwrap().table_name);
    assert!(tables.clone().any(|name| name == "t") && !tables.clone().any(|name| name.starts_with("canal_")));

    let history = ["history", &scene.database.url(), "--format", "text"].map(str::to_owned);
    let (statements, _) = canal_harness::run_canal(&history.each_ref().map(String::as_str)).await.unwrap();
    assert!(statements.contains("CREATE DATABASE d") && !statements.contains("`ha`"), "{statements}");

    // This is longer than the pause between two signs of life.
    store.renewals(2).await;
    let writes = store.column("writes").await;
    store.renewals(13).await;
    assert_eq!(client.take(Duration::from_millis(1)).await.unwrap(), [], "{flavor}");
    assert_eq!(store.column("writes").await, writes, "{flavor}");
    // The old file may be purged now.
    session.rotate_binlog().await;
    let file = session.binlog_end().await.0;
    eventually("a save", async || store.column("cursors").await.contains(&file).then_some(())).await;

    canal.kill().await;
    session.run("INSERT INTO d.t VALUES (2); ALTER TABLE d.t ADD n INT; INSERT INTO d.t VALUES (3, 3)").await;
    let (next, mut client) = server().await;
    assert_eq!(row_ids(&client.take_until(|entries| row_ids(entries).len() >= 2).await), [(2, 1), (3, 2)]);
    assert!(!(canal.log() + &next.log()).contains(CLUSTER_PASSWORD));
}

#[tokio::test]
async fn a_store_that_loses_its_last_writes_gives_no_second_owner_and_loses_no_change() {
    let node = |id| Database::start_node(mariadb(), id, &[]);
    let (source, mut primary, replica) = tokio::join!(Database::start(mariadb(), &[]), node(1), node(2));
    replica.follow(&primary).await;
    primary.admit_cluster().await;
    let (old, scene) = (InMySql::on(&primary).await, Scene::of(source, InMySql::on(&replica).await));
    let links = [Proxy::start(primary.port()).await, Proxy::start(primary.port()).await];
    // A lease that outlasts the failover by far.
    let [mut first, mut second] =
        links.each_ref().map(|link| scene.configure(link.port(), "cluster.lease = '5s'", &["example"]));
    first.start().await;
    second.start().await;
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    let mut client = scene.client("example").await;
    audit.keep_up(&mut client, &steady).await;

    // The replica never learns that the second server has become the owner.
    replica.catch_up_with(&primary).await;
    replica.promote().await;
    first.release().await;
    scene.alter().await;
    audit.keep_up(&mut client, &steady).await;
    let mut stale = laggard(&second).await;
    let (lost, known) = (old.owner("example").await.unwrap(), scene.meeting.column("epoch").await);
    assert_eq!(lost.0, address(&second));
    let nonce = old.column("nonce").await;
    links[1].freeze();
    primary.kill().await;
    links[0].set_upstream(replica.port());
    // A server that has never seen the old primary must wait too.
    let mut third = scene.configure(replica.port(), "cluster.lease = '5s'", &["example"]);
    let command = third.command(&["run"]);
    third.spawn(command);
    while scene.meeting.column("epoch").await == known {
        let _ = (stale.get(1, None).await, stale.rollback().await);
    }
    assert!(!matches!(stale.get(1, None).await, Ok(Some(_))));
    assert_eq!(scene.owner("example").await.unwrap().1, lost.1);
    assert_ne!(scene.meeting.column("nonce").await, nonce);
    audit.keep_up(&mut client, &steady).await;
    assert!(audit.repeats > 0);

    // All is lost, but for what the owner remembers.
    second.kill().await;
    let mut store = replica.session().await;
    store.run("DROP DATABASE ha").await;
    let has_recovered = async || (first.log() + &third.log()).contains("this process's memory").then_some(());
    eventually("the owner to go on", has_recovered).await;
    audit.read_to(&mut client, steady.finish().await).await;

    // One that has never been the owner knows only that there was a cursor.
    let fourth = scene.server("cluster.lease = '2s'", &["example"]).await;
    eventually("a cursor", async || (scene.meeting.column("has_run").await == "1").then_some(())).await;
    scene.meeting.renewals(2).await;
    first.kill().await;
    third.kill().await;
    store.run("DROP DATABASE ha").await;
    fourth.logged("shows that it has run before").await;
}

#[tokio::test]
async fn a_history_is_cut_into_parts_and_pruned_but_only_under_the_nonce() {
    let scene = Scene::in_mysql(mariadb(), &[]).await;
    let (mut session, mut random) = (scene.database.session().await, fastrand::Rng::with_seed(1));
    session.run("CREATE DATABASE big").await;
    // Names that do not compress.
    for table in 0..20 {
        let mut name = || std::iter::repeat_with(|| random.alphanumeric()).take(60).collect::<String>();
        let columns: Vec<_> = (0..700).map(|_| format!("c{} TINYINT", name())).collect();
        session.run(&format!("CREATE TABLE big.t{table} ({}) ENGINE=MyISAM", columns.join(","))).await;
    }
    // With no election, nothing but the nonce keeps it from writing.
    let mut settings = instance_settings(scene.database.port());
    settings.storage.place = scene.meeting.settings("").storage();
    settings.storage.history_retention = Duration::ZERO;
    settings.storage.history_prune_period = Duration::from_millis(200);
    let (server, mut consumer) = embed(settings).await;
    let sizes = async || scene.meeting.cells("SELECT LENGTH(bytes) FROM ha.canal_cluster_history").await;
    assert!(sizes().await.contains(&"500000".to_owned()));
    session.run("DROP DATABASE big").await;
    consumer.take_until(|entries| !entries.is_empty()).await;
    let is_small = async || matches!(&sizes().await[..], [only] if only.len() < 5).then_some(());
    eventually("the history to be pruned", is_small).await;

    session.run("UPDATE ha.canal_cluster_destinations SET nonce = 'of another'").await;
    let stored = async || (scene.meeting.column("CONCAT(cursors, history)").await, sizes().await);
    let before = stored().await;
    let error = consumer.unsubscribe().await.unwrap_err().to_string();
    assert!(error.contains("somebody else has changed example in the cluster's database"), "{error}");
    consumer.subscribe("").await.unwrap();
    session.run("CREATE DATABASE d").await;
    consumer.take_until(|entries| !entries.is_empty()).await;
    assert!(server.shutdown().await.is_err());
    assert_eq!(stored().await, before);
}

#[tokio::test]
async fn two_hundred_idle_destinations_cost_ten_statements_a_second_at_most() {
    let scene = Scene::in_mysql(mariadb(), &["--max-connections=1000", "--log-output=TABLE"]).await;
    let mut canal = Canal::new();
    let instance = source_toml(scene.database.port()).replace("[source]", "[instance.source]");
    canal.write_main(&format!(
        "{}\ndestinations_expr = 'd{{1-200}}'\nscan.enabled = false\ninstance.sink.type = 'discard'\n{instance}",
        InMySql::toml(scene.meeting.port())
    ));
    canal.start().await;
    let count = async |sql: &str| scene.meeting.cells(sql).await.concat().parse::<u64>().unwrap();
    let mut last = 0;
    eventually("all to be at rest", async || {
        scene.meeting.renewals(4).await;
        let writes =
            count("SELECT IF(SUM(has_run) = 200, SUM(writes), 0) FROM ha.canal_cluster_destinations").await;
        (writes > 0 && std::mem::replace(&mut last, writes) == writes).then_some(())
    })
    .await;

    let mut session = scene.database.session().await;
    session.run("SET GLOBAL general_log = 1").await;
    scene.meeting.renewals(6).await;
    session.run("SET GLOBAL general_log = 0").await;
    let logged = "FROM mysql.general_log WHERE user_host LIKE '%cluster%'";
    let statements = count(&format!("SELECT COUNT(*) {logged}")).await;
    let span = "TIMESTAMPDIFF(MICROSECOND, MIN(event_time), MAX(event_time)) DIV 1000";
    let millis = count(&format!("SELECT {span} {logged}")).await;
    assert!(statements >= 6 && statements * 100 <= millis, "{statements} statements in {millis} ms");
    eprintln!("{statements} statements in {millis} ms");
}

#[tokio::test]
async fn check_names_what_is_wrong_and_creates_nothing() {
    let scene = Scene::in_mysql(Flavor::any(), &[]).await;
    let (canal, mut session) =
        (scene.configure(scene.meeting.port(), "", &["example"]), scene.database.session().await);
    assert_eq!(canal.check(&[]).await.fine("will get its tables").len(), 1);
    assert!(canal.cli(&["subscription", "list", "example"]).await.is_ok());
    assert_eq!(scene.meeting.cells("SHOW DATABASES LIKE 'ha'").await.len(), 0);

    let complaint = async |arguments: &[&str]| {
        let output = canal.command(&[&["check"], arguments].concat()).output().await.unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    let report = complaint(&["-Dcanal.cluster.password=wrong"]).await;
    assert!(report.contains("canal.cluster.password") && report.contains("error 1045"), "{report}");
    session.run("SET GLOBAL read_only = 1").await;
    assert!(complaint(&[]).await.contains("read-only"));
    session.run("SET GLOBAL read_only = 0; REVOKE UPDATE, CREATE ON ha.* FROM cluster").await;
    let report = complaint(&[]).await;
    assert!(report.contains("GRANT UPDATE, CREATE ON `ha`.* TO `cluster`@`%`"), "{report}");
    let secure = format!(
        "-Dcanal.cluster.url={}?ssl-mode=verify_ca",
        canal_harness::cluster_url(scene.meeting.port())
    );
    let report = complaint(&[&secure]).await;
    assert!(report.contains("TLS") && !report.contains(CLUSTER_PASSWORD), "{report}");
}

#[tokio::test]
async fn format_1_opens_whole_and_a_later_one_is_left_alone() {
    let scene = Scene::in_mysql(Flavor::any(), &[]).await;
    let mut session = scene.database.session().await;
    session.run("CREATE DATABASE ha; USE ha").await;
    session.run(include_str!("../../data/cluster/format-1.sql")).await;
    // Its owner was killed at a time that may lie ahead of this machine's clock.
    session.run("UPDATE canal_cluster_servers SET expires = '2000-01-01'").await;
    let mut canal = scene.configure(scene.meeting.port(), "", &["example"]);
    assert!(canal.cli(&["schema", "show", "example", "shop.t"]).await.unwrap().contains("decimal(5,2)"));
    let listed = canal.cli(&["subscription", "list", "example"]).await.unwrap();
    assert!(
        listed.contains("1001") && listed.contains(r"shop\..*") && listed.contains("mysql-bin.000001:"),
        "{listed}"
    );
    assert_eq!(canal.cli(&["subscription", "drop", "example", "1001"]).await.err(), None);

    session.run("UPDATE canal_cluster_format SET version = 2").await;
    let (writes, command) = (scene.meeting.column("writes").await, canal.command(&["run"]));
    canal.spawn(command);
    canal.logged("a later release wrote its tables, in format 2").await;
    assert_eq!(scene.meeting.column("writes").await, writes);
}
