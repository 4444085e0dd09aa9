//! TLS on the client port, the HTTP port and the manager.

use std::time::Duration;

use canal_client::{Client, Error, Tls};
use canal_harness::{Authority, Canal, Database, Feed, Flavor, canal_program, free_port, http, source_toml};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::process::Command;

const BOTH_PORTS: &str = "client.tls = { certificate = 'chain.pem', key = 'key.pem' }\n\
                          http.tls = { certificate = 'chain.pem', key = 'key.pem' }\n";

fn install(canal: &Canal, (certificate, key): &(String, String)) {
    canal.write("chain.pem", certificate);
    canal.write("key.pem", key);
}

/// A server with no database, whose certificate for `localhost` is from the returned authority.
async fn secured(main: &str) -> (Canal, Authority) {
    let (mut canal, authority) = (Canal::new(), Authority::new("ca"));
    canal.write_main(&format!("{BOTH_PORTS}{main}"));
    install(&canal, &authority.issue("localhost"));
    canal.start().await;
    (canal, authority)
}

fn trusting(authority: &Authority) -> Tls {
    Tls::trusting(authority.pem()).unwrap()
}

async fn connect(canal: &Canal, host: &str, tls: Tls) -> Result<Client, Error> {
    Client::builder(format!("{host}:{}", canal.client_port), "example").tls(tls).connect().await
}

fn https(authority: &Authority) -> reqwest::Client {
    // It installs the provider.
    http();
    let roots = reqwest::Certificate::from_pem_bundle(authority.pem().as_bytes()).unwrap();
    reqwest::Client::builder().no_proxy().tls_certs_only(roots).build().unwrap()
}

async fn get(authority: &Authority, port: u16, path: &str) -> reqwest::Result<u16> {
    let request = https(authority).get(format!("https://localhost:{port}/api/v1/{path}"));
    Ok(request.basic_auth("admin", Some("secret")).send().await?.status().as_u16())
}

#[tokio::test]
async fn changes_cross_tls_whole() {
    let database = Database::start(Flavor::any(), &[]).await;
    let mut session = database.session().await;
    session.run("CREATE DATABASE shop; CREATE TABLE shop.t (id INT, body LONGTEXT)").await;
    let (mut canal, authority) = (Canal::new(), Authority::new("ca"));
    // One file for both, as an editor on Windows saves it.
    let (certificate, key) = authority.issue("localhost");
    canal.write("both.pem", format!("\u{feff}{certificate}# 私钥\n{key}").replace('\n', " \r\n"));
    canal.write_main("client.tls.certificate = 'both.pem'");
    canal.write("example/instance.toml", source_toml(database.port()));
    canal.start().await;

    let mut client = connect(&canal, "localhost", trusting(&authority)).await.unwrap();
    client.subscribe("").await.unwrap();
    // On both sides of a TLS record, of the library's buffer and of the socket's.
    for repeats in [1, 1638, 6554, 300_000] {
        session.run(&format!("INSERT INTO shop.t VALUES (1, REPEAT('0123456789', {repeats}))")).await;
        let entries =
            client.take_until(|all| all.iter().any(|it| it.transaction_end().unwrap().is_some())).await;
        let change = entries.iter().find_map(|entry| entry.row_change().unwrap()).unwrap();
        assert!(change.row_datas[0].after_columns[1].value == "0123456789".repeat(repeats));
    }
    assert!(client.get(1, None).await.unwrap().is_none());
    assert!(canal.terminate().await.success());
    assert_eq!(
        client.get(1, None).await.unwrap_err().to_string().split(':').next(),
        Some("lost the connection")
    );
}

#[tokio::test]
async fn a_client_believes_only_the_right_authority_and_name() {
    let (canal, authority) = secured("").await;
    connect(&canal, "localhost", trusting(&authority)).await.unwrap();
    connect(&canal, "127.0.0.1", trusting(&authority).server_name("localhost")).await.unwrap();
    assert_eq!(get(&authority, canal.http_port, "server").await.unwrap(), 200);
    let (mut plain, other) = (Canal::new(), Authority::new("other"));
    plain.start().await;
    for (canal, host, tls, cause) in [
        (&canal, "localhost", trusting(&other), "UnknownIssuer"),
        (&canal, "127.0.0.1", trusting(&authority), "not valid for name"),
        (&canal, "localhost", trusting(&authority).server_name("a b"), "neither a host name"),
        (&plain, "localhost", trusting(&authority), "give that port a certificate"),
    ] {
        let error = connect(canal, host, tls).await.unwrap_err();
        assert!(matches!(&error, Error::Tls(message) if message.contains(cause)), "{error}");
    }
    assert!(matches!(Tls::trusting("ca.pem"), Err(Error::Tls(_))));
    assert!(http().get(format!("http://127.0.0.1:{}/api/v1/server", canal.http_port)).send().await.is_err());
}

#[tokio::test]
async fn a_silent_peer_holds_nobody_up_and_is_closed() {
    let (canal, authority) = secured("client.login_timeout = '3s'").await;
    let dial = async |port| TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let (on_client_port, on_http_port) = (dial(canal.client_port).await, dial(canal.http_port).await);
    connect(&canal, "localhost", trusting(&authority)).await.unwrap();
    assert_eq!(get(&authority, canal.http_port, "server").await.unwrap(), 200);
    assert_eq!(on_http_port.try_read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    for mut silent in [on_client_port, on_http_port] {
        let read =
            tokio::time::timeout(Duration::from_secs(60), silent.read(&mut [0])).await.map(Result::unwrap);
        assert_eq!(read, Ok(0));
    }
    canal.logged("no TLS handshake in 3s; this port takes only TLS").await;
}

#[tokio::test]
async fn a_renewal_applies_once_both_files_are_there() {
    let (canal, old) = secured("").await;
    let new = Authority::new("new");
    let renewed = new.issue("localhost");
    // In one step, since the probe that waited for the port may be reading the files still.
    canal.write("next.pem", &renewed.0);
    std::fs::rename(canal.conf().join("next.pem"), canal.conf().join("chain.pem")).unwrap();
    for _ in 0..2 {
        connect(&canal, "localhost", trusting(&old)).await.unwrap();
    }
    assert_eq!(canal.log().matches("Until then the earlier certificate is used").count(), 1);
    install(&canal, &renewed);
    connect(&canal, "localhost", trusting(&new)).await.unwrap();
    assert_eq!(get(&new, canal.http_port, "server").await.unwrap(), 200);
}

#[tokio::test]
async fn bad_files_end_the_start_with_the_cause() {
    let (canal, authority) = (Canal::new(), Authority::new("ca"));
    let ((certificate, key), (_, other_key)) = (authority.issue("localhost"), authority.issue("localhost"));
    let fails = async |cause: &str| {
        let error = canal.cli(&["run"]).await.unwrap_err();
        assert!(error.contains(cause) && !error.contains(key.lines().nth(1).unwrap()), "{error}");
    };
    canal.write_main("http.tls.key = 'key.pem'");
    fails("http.tls.certificate").await;
    canal.write_main(BOTH_PORTS);
    fails("chain.pem cannot be read").await;
    for (chain, key, cause) in [
        (key.clone(), certificate.clone(), "chain.pem holds no usable certificate"),
        (key.replace("PRIVATE KEY", "CERTIFICATE"), key.clone(), "chain.pem holds no usable certificate"),
        (
            certificate.clone(),
            key.replace("PRIVATE", "ENCRYPTED PRIVATE"),
            "key.pem holds no usable private key",
        ),
        (certificate.clone(), key.replace('\n', " "), "key.pem holds no usable private key"),
        (certificate.clone(), certificate.replace("CERTIFICATE", "PRIVATE KEY"), "key.pem holds no usable"),
        (certificate.clone(), other_key, "key.pem does not hold the key of the first certificate in"),
    ] {
        install(&canal, &(chain, key));
        fails(cause).await;
    }
}

#[tokio::test]
async fn the_manager_takes_a_certificate() {
    let (mut manager, authority) = (Canal::new(), Authority::new("ca"));
    install(&manager, &authority.issue("localhost"));
    let mut command = Command::new(canal_program());
    command.args(["manager", "--tls-certificate", "chain.pem", "--tls-key", "key.pem", "--listen"]);
    command.arg(format!("127.0.0.1:{}", manager.client_port)).current_dir(manager.conf());
    command.env("CANAL_MANAGER_PASSWORD", "secret").kill_on_drop(true);
    manager.start_with(command).await;
    assert_eq!(get(&authority, manager.client_port, "nodes").await.unwrap(), 200);
    assert!(get(&Authority::new("other"), manager.client_port, "nodes").await.is_err());
}

#[tokio::test]
async fn commands_verify_the_server() {
    let (canal, authority) = secured("admin.password = 'secret'").await;
    canal.write("example/instance.toml", source_toml(free_port()));
    canal.logged("started").await;
    let other = Authority::new("other");
    canal.write("ca.pem", authority.pem());
    canal.write("other.pem", other.pem());
    let list = async |options: &str| {
        let options = options.replace("PORT", &canal.http_port.to_string());
        let mut command = canal.command(&["subscription", "list", "example"]);
        command.args(options.split_whitespace()).current_dir(canal.conf());
        let output = command.env("CANAL_ADMIN_PASSWORD", "secret").output().await.unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
    };
    for options in ["", "--server localhost:PORT --ca ca.pem", "--server https://localhost:PORT --ca ca.pem"]
    {
        assert_eq!(list(options).await, Ok(()), "{options}");
    }
    // From the same authority, and for the same name.
    canal.write("twin.pem", authority.issue("localhost").0);
    for (options, cause) in [
        ("-Dcanal.metrics.sslCert=../conf/twin.pem", "not the expected one"),
        ("--server https://localhost:PORT", "certificate"),
        ("--server localhost:PORT --ca other.pem", "UnknownIssuer"),
        ("--server 127.0.0.1:PORT --ca ca.pem", "not valid for name"),
        ("--server localhost:PORT --ca key.pem", "key.pem holds no certificate"),
        ("--server http://localhost:PORT --ca ca.pem", "--ca is for HTTPS"),
    ] {
        let error = list(options).await.unwrap_err();
        assert!(error.contains(cause), "{options}: {error}");
    }
}

#[tokio::test]
async fn a_session_that_begins_over_tls_stays_there() {
    let (canal, authority) = secured("admin.password = 'secret'").await;
    let request = https(&authority).post(format!("https://localhost:{}/api/v1/session", canal.http_port));
    let reply = request.json(&serde_json::json!({ "user": "", "password": "secret" })).send().await.unwrap();
    assert!(reply.headers()["set-cookie"].to_str().unwrap().ends_with("; Secure"));
}
