//! What `canal check` finds without any server.

use std::fs;

use canal_harness::{Canal, free_port, source_toml};

#[tokio::test]
async fn every_file_is_validated_whatever_is_wrong_with_the_others() {
    let canal = Canal::new();
    canal.check(&[]).await.problems([("warning", "there is no destination", "")]);

    let source = source_toml(free_port());
    canal.write("a/instance.toml", format!("{source}gtdi = true\ntimeout = 'soon'"));
    canal.write("b/instance.properties", "\u{feff}# 配置\r\ncanal.instance.master.adress = db:3306\r\n");
    canal.write("c/instance.toml", "[source");
    canal.write_main("scan.intervall = '1s'\ndestinations = ['e']");
    let [main, a, b, c] = [
        ("warning", "the nearest known one is scan.interval", "canal.toml:3: scan.intervall"),
        ("warning", "the nearest known one is source.gtid", "a/instance.toml:5: source.gtdi"),
        ("warning", "unknown key", "b/instance.properties:2: canal.instance.master.adress"),
        ("error", "not valid TOML", "c/instance.toml:1"),
    ];
    canal.check(&[]).await.problems([
        main,
        ("error", "e does not run", ""),
        a,
        ("error", "expected a duration", "a/instance.toml:6: source.timeout"),
        b,
        ("error", "this is not set", "b/instance.properties: canal.instance.master.address"),
        c,
    ]);

    canal.write_main("scan.intervall = '1s'\nbind = 'nowhere'");
    canal.check(&[]).await.problems([
        main,
        ("error", "expected an IP address", "canal.toml:4: bind"),
        a,
        b,
        c,
    ]);
    fs::remove_dir_all(canal.conf()).unwrap();
    canal.check(&[]).await.problems([("error", "there is no canal.toml or canal.properties", "conf")]);
}

#[tokio::test]
async fn certificates_and_cursors_that_cannot_be_read_are_reported_and_left() {
    let canal = Canal::new();
    canal.write_main("http.tls.certificate = 'absent.pem'\nclient.tls.certificate = 'missing.pem'");
    canal.write("a/instance.toml", source_toml(free_port()));
    canal.write("a/meta.dat", "{");
    canal.check(&[]).await.problems([
        ("error", "missing.pem", "canal.toml:4: client.tls.certificate"),
        ("error", "absent.pem", "canal.toml:3: http.tls.certificate"),
        ("error", "Connection refused", "a/instance.toml:2: source.address"),
        ("error", "a/meta.dat cannot be used", "a/instance.toml: storage.dir"),
    ]);
}

#[tokio::test]
async fn ports_that_anyone_could_use_get_warnings() {
    let canal = Canal::new();
    canal.write_main(&format!("bind = '0.0.0.0'\nadmin.port = {}", free_port()));
    canal.check(&[]).await.problems([
        ("warning", "anyone who reaches the client port", "canal.toml:3: bind"),
        ("warning", "the admin port has no password", "canal.toml:4: admin.port"),
        ("warning", "there is no destination", ""),
    ]);
}
