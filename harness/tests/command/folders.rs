//! Configuration folders at the start.

use std::fs;
use std::path::Path;

use canal_harness::{Canal, Database, Feed, Flavor, free_port, row_ids, source_toml};

const SHIPPED: [(&str, &str); 2] = [
    ("canal.properties", include_str!("../../../instance-manager/tests/data/shipped/canal.properties")),
    (
        "example/instance.properties",
        include_str!("../../../instance-manager/tests/data/shipped/example/instance.properties"),
    ),
];

/// Inserts `id`, and expects it from a server that is started for the purpose.
async fn delivers(canal: &mut Canal, database: &Database, id: u64) {
    // Only the ports differ from the files, since tests run side by side.
    let mut command = canal.command(&["run"]);
    let ports =
        [("port", canal.client_port), ("metrics.pull.port", canal.http_port), ("admin.port", free_port())];
    command.args(ports.map(|(key, port)| format!("-Dcanal.{key}={port}"))).arg("-Dcanal.ip=127.0.0.1");
    command.env("canal.instance.master.address", format!("127.0.0.1:{}", database.port()));
    canal.start_with(command).await;
    database.session().await.run(&format!("INSERT INTO shop.t VALUES ({id})")).await;
    let mut client = canal.connect("example", 1001).await;
    client.subscribe("").await.unwrap();
    let is_whole = |entries: &[canal_protocol::entry::Entry]| {
        entries.last().is_some_and(|it| it.transaction_end().unwrap().is_some())
    };
    assert_eq!(row_ids(&client.take_until(is_whole).await), [(id, 1)]);
    client.subscribe("").await.unwrap();
    assert!(canal.terminate().await.success());
}

#[tokio::test]
async fn the_shipped_folders_run_as_they_are_and_as_people_save_them() {
    let database = Database::start(Flavor::any(), &[]).await;
    let setup =
        "CREATE DATABASE shop; CREATE TABLE shop.t (id INT); ALTER USER 'canal'@'%' IDENTIFIED BY 'canal'";
    database.session().await.run(setup).await;
    let mut canal = Canal::new();
    fs::remove_file(canal.conf().join("canal.toml")).unwrap();
    SHIPPED.iter().for_each(|(name, text)| canal.write(name, text));
    delivers(&mut canal, &database, 1).await;

    for (name, text) in SHIPPED {
        canal.write(name, format!("\u{feff}# 数据库配置\n{text}").replace('\n', " \r\n"));
    }
    delivers(&mut canal, &database, 2).await;

    let printed = canal.cli(&["config", "convert"]).await.unwrap();
    assert!(printed.contains("canal.toml") && printed.contains("instance.toml"), "{printed}");
    assert!(!canal.conf().join("canal.properties").exists());
    delivers(&mut canal, &database, 3).await;

    for name in ["canal.toml", "example/instance.toml"] {
        canal
            .write(name, fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../conf").join(name)).unwrap());
    }
    delivers(&mut canal, &database, 4).await;
}

#[tokio::test]
async fn a_start_that_can_do_nothing_ends_with_the_cause() {
    let canal = Canal::new();
    let fails = async |arguments: &[&str], cause: &str| {
        let error = canal.cli(arguments).await.unwrap_err();
        assert!(error.contains(cause) && !error.contains(Database::PASSWORD), "{error}");
    };
    canal.write("example/instance.toml", format!("{}timeout = 'soon'", source_toml(free_port())));
    fails(&["run"], "example/instance.toml:5: source.timeout").await;
    canal.write("example/instance.properties", "");
    fails(&["run"], "both instance.properties and instance.toml").await;

    let _taken = std::net::TcpListener::bind(("127.0.0.1", canal.client_port)).unwrap();
    fails(&["run"], &format!("the client port cannot open at 127.0.0.1:{}", canal.client_port)).await;

    for name in ["../outside", "/tmp/outside", "a/../../outside", ".."] {
        canal.write_main(&format!("destinations = ['{name}']"));
        fails(&["run"], "must be that of one folder").await;
        fails(&["position", "show", name], "must be that of one folder").await;
    }
    assert!(!canal.conf().join("../outside").exists());
}
