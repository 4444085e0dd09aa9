//! `canal manager`, the admin port, and a server that takes its configuration from a manager.

#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod admin_port;
mod admin_wire;
mod api;
mod check;
mod client;
mod console;
mod database;
mod live;
mod manager;
mod mock;
mod node;
mod placement;
mod polling;
mod quick_start;
mod texts;

const PASSWORD: &str = "secret";
/// SHA1(SHA1("secret")), in capitals as Canal's manual writes a hash.
const HASH: &str = "14E65567ABDB5135D0CFD9A70B3032C179A49EE7";
/// For a cluster that has no running node, so that nobody looks for its ZooKeeper.
const CLUSTER_TEXT: &str = "canal.auto.scan=true\ncanal.zkServers=zk:2181\n";

/// The text of an instance that follows the server on `port`.
fn instance_text(port: u16, more: &str) -> String {
    let (user, password) = (canal_harness::Database::USER, canal_harness::Database::PASSWORD);
    format!(
        "canal.instance.master.address=127.0.0.1:{port}\n\
         canal.instance.dbUsername={user}\n\
         canal.instance.dbPassword={password}\n{more}"
    )
}

/// The port of a "database" that hangs up at once. An instance runs all the same.
async fn mute_source() -> u16 {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    port
}

fn mode_of(path: impl AsRef<std::path::Path>) -> u32 {
    std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(path).unwrap()) & 0o777
}

#[track_caller]
fn assert_has(text: impl ToString, fragment: &str) {
    let text = text.to_string();
    assert!(text.contains(fragment), "`{fragment}` is not in: {text}");
}
