//! How a node asks canal-admin, and what it makes of the answers.

use std::sync::Arc;

use canal_harness::Database;
use md5::{Digest, Md5};
use rustls::pki_types::PrivateKeyDer;
use serde_json::json;

use crate::manager::complaint;
use crate::mock::{Call, Mock, SERVER_TEXT};
use crate::node::Node;
use crate::{HASH, assert_has, instance_text, mode_of, mute_source};

const FAILURE: &str = r#"{"code":50000,"message":"out of order","data":{"content":""}}"#;

/// A manager with the instance `a`, and the port that this follows.
async fn mock() -> (Mock, u16) {
    let (mock, source) = (Mock::start().await, mute_source().await);
    mock.set("a", instance_text(source, ""));
    (mock, source)
}

#[tokio::test]
async fn the_calls_are_those_of_java_canal() {
    let (mock, source) = mock().await;
    let registration =
        "canal.admin.register.auto=true\ncanal.admin.register.cluster=东 &x\ncanal.admin.register.name=n";
    let node = Node::running(&mock.address(), registration).await;
    mock.polled().await;

    let (ip, port) = ("127.0.0.1", node.admin_port.to_string());
    let md5 = |text: &str| hex::encode(Md5::digest(text));
    let server =
        |md5| json!({ "ip": ip, "port": port, "md5": md5, "register": "1", "cluster": "东 &x", "name": "n" });
    let expected = [
        ("server_polling", server(String::new())),
        ("server_polling", server(md5(SERVER_TEXT))),
        ("instances_polling", json!({ "md5": "", "ip": ip, "port": port })),
        ("instance_polling/a", json!({ "md5": "" })),
        ("instance_polling/a", json!({ "md5": md5(&instance_text(source, "")) })),
    ];
    let login = ["admin", HASH].map(str::to_owned);
    let mut distinct = Vec::new();
    for call in std::mem::take(&mut mock.script().calls) {
        if !distinct.contains(&call) {
            distinct.push(call);
        }
    }
    assert_eq!(
        distinct,
        expected.map(|(path, query)| Call { path: path.to_owned(), query, login: login.clone() })
    );
    assert_eq!((node.times("a", "started"), node.times("a", "reloaded")), (1, 0));

    let mock = Mock::start().await;
    let _unregistered = Node::running(&mock.address(), "").await;
    let first = mock.script().calls[0].query.clone();
    assert_eq!((&first["register"], &first["cluster"]), (&json!("0"), &json!("")));
}

#[tokio::test]
async fn keys_have_canals_precedence() {
    let mut ports = [0; 5];
    for port in &mut ports {
        *port = mute_source().await;
    }
    let [file, instance, server, main, variable] = ports;
    let address = |port| format!("canal.instance.master.address=127.0.0.1:{port}\n");
    let mock = Mock::start().await;
    mock.set("a", "canal.instance.master.address=".to_owned());
    let mut node = Node::new(&mock.address(), "");
    node.canal.write("a/instance.properties", instance_text(file, ""));
    node.start().await;
    node.follows("a", file).await;

    mock.set("a", address(instance));
    node.follows("a", instance).await;
    // The local file's client port wins, so this asks for no restart.
    mock.script().server += &format!("canal.port=1\n{}", address(server));
    node.follows("a", server).await;
    node.is_content("server").await;
    let local = std::fs::read_to_string(node.canal.conf().join("canal_local.properties")).unwrap();
    node.canal.write("canal_local.properties", local + &address(main));
    node.follows("a", main).await;

    mock.script().server += "canal.maxConnections=5";
    node.complains("server", "a restart is needed").await;
    node.canal.terminate().await;
    let mut command = node.command();
    command.env("canal.instance.master.address", format!("127.0.0.1:{variable}"));
    node.canal.start_with(command).await;
    node.follows("a", variable).await;
}

#[tokio::test]
async fn only_an_empty_list_stops_the_instances() {
    let (mock, _) = mock().await;
    let node = Node::running(&mock.address(), "").await;
    let replies = [
        (200, FAILURE),
        (500, r#"{"code":20000,"message":null,"data":{"content":""}}"#),
        (404, ""),
        (302, ""),
        (200, ""),
        (200, "<html>Sign in</html>"),
        (200, r#"{"data":{"content":""}}"#),
        (200, r#"{"code":20000,"message":null,"data":null}"#),
        (200, r#"{"code":20000,"message":null,"data":{"content":null}}"#),
    ];
    for path in ["server_polling", "instances_polling", "instance_polling/"] {
        for (status, body) in replies {
            mock.script().fault = Some((path, status, body));
            mock.polled().await;
        }
        mock.script().fault = Some((path, 200, FAILURE));
        node.complains("server", "out of order").await;
        mock.script().fault = None;
        node.is_content("server").await;
    }
    mock.script().server += "canal.maxConnections=many";
    node.complains("server", ":2: canal.maxConnections").await;
    node.runs(&["a"]).await;
    assert_eq!((node.times("a", "stopped"), node.times("a", "reloaded")), (0, 0));

    mock.script().instances.clear();
    node.runs(&[]).await;
}

#[tokio::test]
async fn an_instance_that_cannot_be_fetched_holds_up_no_other() {
    let (mock, source) = mock().await;
    let node = Node::running(&mock.address(), "").await;
    mock.script().fault = Some(("instance_polling/a", 200, FAILURE));
    for name in (0..20).map(|number| format!("a{number}")).chain(["z".to_owned()]) {
        mock.set(&name, instance_text(source, ""));
    }
    node.follows("z", source).await;
    node.follows("a", source).await;
    node.complains("server", "out of order").await;
}

#[tokio::test]
async fn a_restart_without_the_manager_takes_the_last_good_texts() {
    let (mock, source) = mock().await;
    let mut node = Node::new(&mock.address(), "");
    mock.script().fault = Some(("", 200, FAILURE));
    assert_has(complaint(&mut node.command()).await, "out of order");

    mock.script().fault = None;
    node.start().await;
    assert_eq!(mode_of(node.canal.conf().join("manager-cache.json")), 0o600);
    mock.set("a", instance_text(source, "canal.instance.gtidon=maybe"));
    mock.script().server += "canal.maxConnections=many";
    node.complains("instances/a", "gtidon").await;
    node.complains("server", "maxConnections").await;

    node.canal.kill().await;
    node.start().await;
    node.runs(&["a"]).await;
    node.complains("instances/a", "gtidon").await;

    node.canal.kill().await;
    mock.script().fault = Some(("", 503, ""));
    node.start().await;
    node.runs(&["a"]).await;
    node.complains("server", "503").await;
    assert!(!node.canal.log().contains(Database::PASSWORD) && !node.canal.log().contains(HASH));
}

#[tokio::test]
async fn another_managers_address_waits_for_a_restart() {
    let (mock, _source) = mock().await;
    let node = Node::running(&mock.address(), "").await;
    let file = node.canal.conf().join("canal_local.properties");
    let text = std::fs::read_to_string(&file).unwrap();
    let elsewhere = format!("127.0.0.1:{}", canal_harness::free_port());
    std::fs::write(&file, text.replace(&mock.address(), &elsewhere)).unwrap();
    node.complains("server", "a restart is needed for the change to the manager").await;
    mock.polled().await;
    node.runs(&["a"]).await;
    assert!(!node.canal.log().contains("stopped"));
}

#[tokio::test]
async fn a_name_from_the_manager_cannot_leave_a_folder() {
    let (mock, source) = mock().await;
    let mut node = Node::new(&mock.address(), "");
    let home = node.canal.conf().parent().unwrap().to_owned();
    for name in ["../up", "..", "a/../../up", home.join("absolute").to_str().unwrap(), "b?c#d e"] {
        mock.set(name, instance_text(source, ""));
    }
    node.start().await;
    node.runs(&["a", "b?c#d e"]).await;
    node.complains("server", "is left out").await;

    let mut found: Vec<_> =
        std::fs::read_dir(home).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    found.sort();
    assert_eq!(found, ["conf", "logs", "stderr"]);
    assert!(
        mock.script().calls.iter().all(|call| !call.path.contains("..") && !call.path.contains("absolute"))
    );
}

#[tokio::test]
async fn a_managers_certificate_is_verified() {
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    let key = PrivateKeyDer::Pkcs8(ours.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "the provider that canal itself uses")]
    let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![ours.cert.der().clone()], key);
    let mock = Mock::with_tls(Arc::new(tls.unwrap()).into()).await;
    mock.set("a", instance_text(mute_source().await, ""));
    let trusting = |address: String, pem: String| {
        let node = Node::new(&address, "");
        node.canal.write("trusted.pem", pem);
        let mut command = node.command();
        command.env("SSL_CERT_FILE", node.canal.conf().join("trusted.pem")).env_remove("SSL_CERT_DIR");
        (node, command)
    };

    for (host, pem) in
        [("localhost", other.cert.pem()), ("127.0.0.1", ours.cert.pem()), ("localhost", String::new())]
    {
        let (_node, mut command) = trusting(format!("https://{host}:{}", mock.port), pem);
        assert_has(complaint(&mut command).await, "certificate");
    }
    assert_eq!(mock.script().calls, []);

    // Plain HTTP needs no certificates, of which a small container has none.
    let plain = self::mock().await.0.address();
    for (address, pem) in
        [(format!("https://localhost:{}", mock.port), ours.cert.pem()), (plain, String::new())]
    {
        let (mut node, command) = trusting(address, pem);
        node.canal.start_with(command).await;
        node.runs(&["a"]).await;
    }
}
