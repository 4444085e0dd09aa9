//! `canal snapshot` and `canal tail --snapshot`.

use std::process::Stdio;
use std::time::{Duration, Instant};

use canal_harness::{Canal, Database, Feed, Flavor, canal_program, eventually, source_toml};
use canal_protocol::entry::Entry;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{Mirror, copied, create, part, rows_of, tables_with, until_end_of};

pub(crate) async fn snapshot(canal: &Canal, arguments: &[&str]) -> Result<String, String> {
    canal.cli(&[&["snapshot", "example"], arguments].concat()).await
}

pub(crate) fn has_live_rows(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| part(entry).is_none() && !rows_of(entry).is_empty())
}

pub(crate) async fn wait_for(canal: &Canal, state: &str) -> Value {
    let look = async || {
        Some(canal.api("instances/example").await["snapshots"][0].clone()).filter(|it| it["state"] == state)
    };
    eventually(state, look).await
}

#[tokio::test]
async fn a_snapshot_is_started_paused_resumed_and_cancelled() {
    let database = Database::start(Flavor::any(), &[]).await;
    let mut session = database.session().await;
    for name in ["t", "u", "later", "added"] {
        create(&mut session, name, 3000).await;
    }
    let instance = |tables: &str, more: &str| {
        format!(
            "{}[filter]\ntables = '{tables}'\n[snapshot]\n{more}\nchunk_size = '1KiB'\n[delivery]\nwindow = '16KiB'\n",
            source_toml(database.port())
        )
    };
    let mut canal = Canal::with_instance(&instance("d.[tu]", "")).await;
    let refused = async |canal: &Canal, arguments: &[&str], expected: &str| {
        let error = snapshot(canal, arguments).await.expect_err(expected);
        assert!(error.contains(expected), "{error}");
    };
    refused(&canal, &["d.t"], "subscribe first").await;
    let mut client = canal.connect("example", 1001).await;
    client.subscribe("").await.expect("it subscribes");
    assert_eq!(snapshot(&canal, &[]).await.as_deref(), Ok("No snapshot is under way.\n"));
    refused(&canal, &["d.later"], "matches no table").await;
    refused(&canal, &["d.t", "--where", "1; DO 1"], "cannot have `;`").await;
    refused(&canal, &["d.t", "--where", "size > 1"], "which d.t lacks").await;

    snapshot(&canal, &["d.t", "--where", "id < 9 OR id IN (100, '5998')"]).await.expect("it starts");
    let ids: Vec<_> =
        copied("t", &until_end_of("t", &mut client).await).iter().map(|row| row[0].value.clone()).collect();
    assert_eq!(ids, ["0", "2", "4", "6", "8", "100", "5998"]);
    assert_eq!(wait_for(&canal, "done").await["rows"], 7);

    // A pause and the progress outlast a restart.
    let mut mirror = Mirror::default();
    snapshot(&canal, &["d.u"]).await.expect("it starts");
    mirror.apply("u", &client.take_until(|entries| copied("u", entries).len() > 500).await);
    let shown = snapshot(&canal, &["--pause"]).await.expect("it pauses");
    assert!(shown.contains("paused") && shown.contains("d.u: ") && shown.contains("of about"), "{shown}");
    for v in [1, 2] {
        session.run(&format!("UPDATE d.u SET v = {v} WHERE id = 0")).await;
        mirror.apply("u", &client.take_until(has_live_rows).await);
    }
    assert!(canal.terminate().await.success());
    canal.start().await;
    client = canal.connect("example", 1001).await;
    client.subscribe("").await.expect("it subscribes");
    mirror.expect_repeats();
    assert_eq!(wait_for(&canal, "paused").await["table_rows"], mirror.copied);
    snapshot(&canal, &["--resume"]).await.expect("it resumes");
    mirror.assert_equals("u", &mut client, &mut session).await;
    assert_eq!((mirror.begins, mirror.copied), (1, 3000));

    // A table that a reload adds, behind a snapshot that is cancelled.
    snapshot(&canal, &["d.t"]).await.expect("it starts");
    assert_eq!(snapshot(&canal, &["--cancel"]).await.as_deref(), Ok("No snapshot is under way.\n"));
    canal.write("example/instance.toml", instance("d.[tul].*", ""));
    eventually("the reload", async || snapshot(&canal, &["d.later"]).await.ok()).await;
    let entries = until_end_of("later", &mut client).await;
    assert_eq!((tables_with("end", &entries), copied("later", &entries).len()), (vec!["later"], 3000));

    // And one that is copied unasked, at a limited rate.
    let started = Instant::now();
    canal.write("example/instance.toml", instance("d..*", "added_tables = true\nrows_per_second = 3000"));
    let entries = until_end_of("added", &mut client).await;
    assert!(started.elapsed() > Duration::from_millis(900));
    let done = wait_for(&canal, "done").await;
    assert_eq!((copied("added", &entries).len(), &done["tables_done"]), (3000, &1.into()));

    // Row images that cannot replace a row: the server's, and then one session's.
    session.run("SET GLOBAL binlog_row_image = MINIMAL").await;
    snapshot(&canal, &["d.t"]).await.expect("it starts");
    let error = wait_for(&canal, "failed").await["error"].to_string();
    assert!(error.contains("d.t") && error.contains("binlog_row_image is MINIMAL"), "{error}");
    session.run("SET GLOBAL binlog_row_image = FULL, SESSION binlog_row_image = MINIMAL").await;
    snapshot(&canal, &["--resume"]).await.expect("it resumes");
    client.take_until(|entries| !copied("t", entries).is_empty()).await;
    session.run("UPDATE d.t SET v = 1 WHERE id = 5000").await;
    client.take_until(has_live_rows).await;
    let error = wait_for(&canal, "failed").await["error"].to_string();
    assert!(error.contains("without its whole row"), "{error}");
}

#[tokio::test]
async fn tail_prints_existing_rows_and_then_changes() {
    let database = Database::start(Flavor::any(), &[]).await;
    let mut session = database.session().await;
    create(&mut session, "t", 1).await;
    let url = format!("mysql://{}:{}@127.0.0.1:{}/d", Database::USER, Database::PASSWORD, database.port());
    let mut tail = tokio::process::Command::new(canal_program());
    tail.args(["tail", &url, "--snapshot", "--format", "debezium"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut tail = tail.kill_on_drop(true).spawn().expect("canal runs");
    let mut lines = BufReader::new(tail.stdout.take().expect("it is piped")).lines();
    for (op, snapshot, v) in [("r", "true", 0), ("u", "false", 1)] {
        let line = lines.next_line().await.expect("it can be read").expect("a line comes");
        let event: Value = serde_json::from_str(&line).expect("it is JSON");
        assert_eq!(
            (&event["op"], &event["source"]["snapshot"], &event["after"]["v"]),
            (&op.into(), &snapshot.into(), &v.into())
        );
        session.run("UPDATE d.t SET v = 1").await;
    }
}
