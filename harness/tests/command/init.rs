//! `canal init`, and `canal run` on what it has written.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use canal_harness::{Canal, Database, Feed, Flavor, row_ids};

const PASSWORD: &str = " a'b\"c\\d${HOME}#?/@%密\n";

#[tokio::test]
async fn what_init_writes_passes_the_check_and_streams() {
    let database = Database::start(Flavor::any(), &[]).await;
    let mut root = database.session().await;
    let literal = PASSWORD.replace('\\', r"\\").replace('\'', "''");
    root.run(&format!(
        "ALTER USER canal IDENTIFIED BY '{literal}'; CREATE DATABASE `sh+p`; CREATE TABLE `sh+p`.t (id INT);
         CREATE DATABASE shhp; CREATE TABLE shhp.t (id INT)"
    ))
    .await;
    let mut canal = Canal::new();
    fs::remove_dir_all(canal.conf()).unwrap();
    let encoded: String = PASSWORD.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let url = format!("mysql://canal:{encoded}@127.0.0.1:{}/sh+p", database.port());
    let printed = canal.cli(&["init", &url]).await.unwrap();
    let next = format!("canal check --conf {0}\n  canal run --conf {0}\n", canal.conf().display());
    assert!(printed.ends_with(&next) && !printed.contains("HOME"), "{printed}");
    let file = canal.conf().join("sh+p/instance.toml");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    canal.check(&[]).await.problems([]);

    // Only the ports differ from the files, since tests run side by side.
    let ports = [("port", canal.client_port), ("metrics.pull.port", canal.http_port)];
    let mut run = canal.command(&["run"]);
    run.args(ports.map(|(key, port)| format!("-Dcanal.{key}={port}")));
    canal.start_with(run).await;
    root.run("INSERT INTO shhp.t VALUES (1); INSERT INTO `sh+p`.t VALUES (2)").await;
    let mut client = canal.connect("sh+p", 1001).await;
    client.subscribe("").await.unwrap();
    assert_eq!(row_ids(&client.take_until(|entries| !row_ids(entries).is_empty()).await), [(2, 1)]);

    let mut second = canal.command(&["init", &format!("mysql://canal@127.0.0.1:{}", database.port())]);
    assert!(second.env("MYSQL_PWD", PASSWORD).output().await.unwrap().status.success());
    crate::running(&canal, "example").await;
}

#[tokio::test]
async fn init_overwrites_nothing_and_writes_nothing_on_a_refusal() {
    let (canal, url) = (Canal::new(), "mysql://canal:hunter2@127.0.0.1");
    canal.write_main("scan.enabled = false");
    canal.write("old/instance.properties", "kept");
    let read = |name: &str| fs::read_to_string(canal.conf().join(name)).unwrap();
    let main = read("canal.toml");
    assert!(canal.cli(&["init", url]).await.unwrap().contains("does not run example"));
    let written = read("example/instance.toml");

    for (url, name, cause) in [
        ("mysql://other@127.0.0.1", "example", "example/instance.toml is there already"),
        (url, "old", "old/instance.properties is there already"),
        (url, "../outside", "must be that of one folder"),
        (url, "spring", "choose another name"),
        ("mysql://canal:hunter#2@127.0.0.1", "new", "percent-encoded"),
        ("mysql://%20canal:hunter2@127.0.0.1", "new", "begins or ends with a space"),
    ] {
        let error = canal.cli(&["init", url, "--name", name]).await.unwrap_err();
        assert!(error.contains(cause) && !error.contains("hunter"), "{error}");
    }
    assert_eq!((read("canal.toml"), read("example/instance.toml")), (main, written));
    assert_eq!(fs::read_dir(canal.conf()).unwrap().count(), 3);
}
