//! What a copy meets that the stream alone would not tell it.

use canal_harness::{Canal, Database, Feed, Flavor, Proxy, Session, embed, source_toml};
use canal_protocol::entry::Entry;

use crate::command::{has_live_rows, snapshot, wait_for};
use crate::support::{Mirror, copied, copying, create, tables_with, until_end_of};

const ROWS: u32 = 3000;

async fn database() -> (Database, Session) {
    let database = Database::start(Flavor::any(), &[]).await;
    let session = database.session().await;
    (database, session)
}

/// A server with small chunks and a small window.
fn instance(port: u16, tables: &str, more: &str) -> String {
    let sizes = "delivery.window = '8KiB'\nstorage.flush_period = '1ms'\nsnapshot.chunk_size = '1KiB'";
    format!("{sizes}\nfilter.tables = '{tables}'\n{more}\n{}", source_toml(port))
}

async fn subscribe(canal: &Canal, id: i16) -> canal_client::Client {
    let mut client = canal.connect("example", id).await;
    client.subscribe("").await.expect("it subscribes");
    client
}

async fn until_rows_of(table: &str, feed: &mut impl Feed) -> Vec<Entry> {
    feed.take_until(|entries| copied(table, entries).len() > 100).await
}

#[tokio::test]
async fn tables_that_the_catalog_lacks_are_copied() {
    let (database, mut session) = database().await;
    create(&mut session, "seen", 1).await;
    let with = |tables| instance(database.port(), tables, "snapshot.added_tables = true");
    let canal = Canal::with_instance(&with("d.seen,d.named")).await;
    let mut client = subscribe(&canal, 1).await;
    session.run("SET sql_log_bin = 0").await;
    for name in ["named", "added"] {
        create(&mut session, name, ROWS).await;
    }
    session.run("SET sql_log_bin = 1").await;

    snapshot(&canal, &["d.named"]).await.expect("it starts");
    assert_eq!(copied("named", &until_end_of("named", &mut client).await).len(), ROWS as usize);

    canal.write("example/instance.toml", with("d..*"));
    let mut mirror = Mirror::default();
    mirror.apply("added", &until_rows_of("added", &mut client).await);
    session.run("ALTER TABLE d.added ADD note INT FIRST; UPDATE d.added SET v = 1 WHERE id % 500 = 0").await;
    mirror.assert_equals("added", &mut client, &mut session).await;
}

#[tokio::test]
async fn ddl_that_moves_rows_behind_the_last_key_starts_the_table_over() {
    let (database, mut session) = database().await;
    let refill = "ALTER TABLE d.a DROP PRIMARY KEY, DROP id, ADD id INT AUTO_INCREMENT PRIMARY KEY FIRST";
    let reorder = "ALTER TABLE d.b CONVERT TO CHARSET latin1 COLLATE latin1_bin";
    let exchange = "ALTER TABLE d.c EXCHANGE PARTITION p0 WITH TABLE d.spare";
    for name in ["a", "b", "c", "spare"] {
        create(&mut session, name, ROWS).await;
    }
    let setup = "UPDATE d.a SET id = id + 1000000; UPDATE d.spare SET v = 1; ALTER TABLE d.c PARTITION BY HASH (id); \
        ALTER TABLE d.b ADD k VARCHAR(9) CHARSET latin1 DEFAULT '-'; \
        UPDATE d.b SET k = CONCAT(IF(id % 4, 'a', 'B'), id); ALTER TABLE d.b DROP PRIMARY KEY, ADD PRIMARY KEY (k)";
    session.run(setup).await;
    for (table, sql) in [("a", refill), ("b", reorder), ("c", exchange)] {
        let mut settings = copying(database.port(), &format!(r"d\.{table}"));
        settings.delivery.window_bytes = 8 << 10;
        let ((_server, mut consumer), mut mirror) = (embed(settings).await, Mirror::default());
        mirror.apply(table, &until_rows_of(table, &mut consumer).await);
        session.run(sql).await;
        mirror.assert_equals(table, &mut consumer, &mut session).await;
        assert_eq!(mirror.begins, 2, "{sql}");
    }
}

#[tokio::test]
async fn a_row_that_is_moved_without_being_logged_whole_is_noticed_in_a_pause() {
    let (database, mut session) = database().await;
    create(&mut session, "t", ROWS).await;
    let canal = Canal::with_instance(&instance(database.port(), "d.t", "snapshot.mode = 'initial'")).await;
    let (mut client, mut mirror) = (subscribe(&canal, 1).await, Mirror::default());
    for (setting, id) in [("binlog_row_image = MINIMAL", 5000), ("binlog_format = STATEMENT", 5002)] {
        until_rows_of("t", &mut client).await;
        snapshot(&canal, &["--pause"]).await.expect("it pauses");
        // Once this has come, the pause has been obeyed.
        session.run("UPDATE d.t SET v = v + 1 WHERE id = 0").await;
        client.take_until(has_live_rows).await;
        let moving = format!("SET {setting}; UPDATE d.t SET id = -id WHERE id = {id}");
        database.session().await.run(&moving).await;
        let error = wait_for(&canal, "failed").await["error"].to_string();
        assert!(error.contains("without its whole row"), "{error}");
        snapshot(&canal, &["--resume"]).await.expect("it resumes");
    }
    mirror.assert_equals("t", &mut client, &mut session).await;
}

#[tokio::test]
async fn a_table_with_no_key_outlasts_a_time_limit_and_a_kill_and_lets_other_ddl_pass() {
    let (database, mut session) = database().await;
    create(&mut session, "t", ROWS).await;
    // More than the sockets hold, so that the SELECT lasts as long as the copy.
    session
        .run("ALTER TABLE d.t DROP PRIMARY KEY, ADD pad TEXT; UPDATE d.t SET pad = REPEAT('x', 9000)")
        .await;
    let is_mariadb = database.flavor() == Flavor::MariaDb;
    let limit = if is_mariadb { "max_statement_time = 1" } else { "max_execution_time = 1000" };
    session.run(&format!("SET GLOBAL {limit}")).await;
    let more =
        "filter.exclude_columns = 'd.t:pad'\nsnapshot.mode = 'initial'\nsnapshot.rows_per_second = 500";
    let mut canal = Canal::with_instance(&instance(database.port(), "d..*", more)).await;
    let (mut client, mut mirror) = (subscribe(&canal, 1).await, Mirror::default());
    let entries = until_rows_of("t", &mut client).await;
    let names: Vec<_> = copied("t", &entries)[0].iter().map(|column| column.name.clone()).collect();
    assert_eq!(names, ["id", "bucket", "v"]);
    mirror.apply("t", &entries);

    create(&mut session, "u", 1).await;
    let entries = client.take_until(has_live_rows).await;
    assert!(tables_with("end", &entries).is_empty());

    canal.kill().await;
    canal.start().await;
    mirror.expect_repeats();
    mirror.assert_equals("t", &mut subscribe(&canal, 1).await, &mut session).await;
    assert_eq!(mirror.begins, 2);
}

#[tokio::test]
async fn a_subscription_that_borrows_a_cursor_of_canals_is_copied_after_a_restart() {
    let (database, mut session) = database().await;
    create(&mut session, "t", 10).await;
    let (proxy, (file, offset)) =
        (Proxy::start(canal_harness::free_port()).await, session.binlog_end().await);
    let mut canal = Canal::new();
    canal.write("example/instance.toml", instance(proxy.port(), "d.t", "snapshot.mode = 'initial'"));
    let client = serde_json::json!({
        "clientIdentity": { "clientId": 7, "destination": "example" },
        "cursor": { "postion": { "journalName": file, "position": offset } },
    });
    let saved = serde_json::json!({ "clientDatas": [client], "destination": "example" });
    canal.write("example/meta.dat", saved.to_string());
    canal.start().await;
    subscribe(&canal, 8).await;
    assert!(canal.terminate().await.success());

    proxy.set_upstream(database.port());
    canal.start().await;
    assert_eq!(copied("t", &until_end_of("t", &mut subscribe(&canal, 8).await).await).len(), 10);
}
