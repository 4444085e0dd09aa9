//! A plain client that connects to a standby is served by the owner.

use std::process::Stdio;
use std::time::Duration;

use canal_client::{Client, Tls};
use canal_harness::{Authority, Canal, Feed, Flavor, Steady, eventually, python};
use canal_protocol::frame;
use canal_protocol::packet::{Ack, ClientAuth, Get, Messages, Packet, PacketType};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::meeting::Meeting;
use crate::scene::{Audit, Scene, address};

async fn receive<M: Message + Default>(socket: &mut TcpStream) -> M {
    let mut frame = vec![0; socket.read_u32().await.unwrap() as usize];
    socket.read_exact(&mut frame).await.unwrap();
    Packet::decode(&*frame).unwrap().decode_body().unwrap()
}

#[tokio::test]
async fn any_client_is_served_and_only_reconnects_after_a_handover() {
    let scene = Scene::in_mysql(Flavor::any(), &[]).await;
    let mut session = scene.database.session().await;
    session.run("CREATE DATABASE d; CREATE TABLE d.t (id INT)").await;
    let (owner, standby) = (scene.server("", &["example"]).await, scene.server("", &["example"]).await);
    session.run("INSERT INTO d.t VALUES (1); DELETE FROM d.t").await;

    let mut command = tokio::process::Command::new(python());
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/data/delivery/read_stream.py"));
    command.arg(standby.client_port.to_string()).stdin(Stdio::null()).kill_on_drop(true);
    let output = eventually("Python's client", async || command.output().await.ok()).await;
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        text.contains("INSERT t {} {'id': '1'}") && text.contains("DELETE t {'id': '1'} {}"),
        "{output:?}"
    );

    // A login can subscribe too.
    let mut socket = TcpStream::connect(address(&standby)).await.unwrap();
    let (destination, client_id) = ("example".to_owned(), "5".to_owned());
    let auth = ClientAuth {
        destination: destination.clone(),
        client_id: client_id.clone(),
        ..ClientAuth::default()
    };
    let get = Get { destination, client_id, timeout: Some(0), ..Get::default() };
    receive::<()>(&mut socket).await;
    socket.write_all(&frame::encode(&Packet::new(PacketType::Clientauthentication, &auth))).await.unwrap();
    assert_eq!(receive::<Ack>(&mut socket).await, Ack::default());
    session.run("INSERT INTO d.t VALUES (2)").await;
    socket.write_all(&frame::encode(&Packet::new(PacketType::Get, &get))).await.unwrap();
    assert!(!receive::<Messages>(&mut socket).await.messages.is_empty());

    // No connection outlives the owner whose batch ids it knows.
    let mut direct = owner.connect("example", 6).await;
    direct.subscribe("").await.unwrap();
    owner.release().await;
    assert!(matches!(
        eventually("the end", async || Some(socket.read(&mut [0]).await)).await,
        Ok(0) | Err(_)
    ));
    eventually("the end", async || direct.get(1, None).await.err().filter(|error| error.is_fatal())).await;
    let mut again = owner.connect("example", 5).await;
    again.subscribe("").await.unwrap();
    assert!(!again.take(Duration::from_secs(60)).await.unwrap().is_empty());
}

#[tokio::test]
async fn the_logins_the_limits_and_the_tls_of_both_servers_hold() {
    let (scene, authority) = (Scene::in_mysql(Flavor::any(), &[]).await, Authority::new("ca"));
    let certify = |canal: &Canal| {
        let (certificate, key) = authority.issue("canal.test");
        canal.write("both.pem", certificate + &key);
    };
    let start = async |more: &str| {
        let main = format!("client.tls.certificate = 'both.pem'\n{more}");
        let mut canal = scene.configure(scene.meeting.port(), &main, &["example"]);
        certify(&canal);
        canal.start().await;
        canal
    };
    let hash = canal_protocol::login::hash_password("secret");
    let owner =
        start("client.password = 'secret'\nclient.max_connections = 2\nclient.max_frame = '8KiB'").await;
    let standby = start(&format!("client.password_hash = '{hash}'\nclient.max_frame = '4KiB'")).await;
    let open = start("").await;
    let subscribed = async |canal: &Canal, password: &str| {
        let tls = Tls::trusting(authority.pem()).unwrap().server_name("canal.test");
        let mut client =
            Client::builder(address(canal), "example").tls(tls).login("", password).connect().await?;
        client.subscribe("").await.map(|()| client)
    };

    let error = subscribed(&standby, "wrong").await.unwrap_err().to_string();
    assert!(error.contains("auth failed"), "{error}");
    let error = subscribed(&open, "any").await.unwrap_err().to_string();
    assert!(error.contains(&format!("runs at {}, but that refuses the login", address(&owner))), "{error}");

    // The standby learns of a renewed certificate.
    certify(&owner);
    let mut client = subscribed(&standby, "secret").await.unwrap();
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    audit.keep_up(&mut client, &steady).await;
    steady.finish().await;

    let _second = eventually("a place", async || subscribed(&owner, "secret").await.ok()).await;
    assert!(subscribed(&owner, "secret").await.is_err());
    assert!(client.subscribe(&"x".repeat(5000)).await.unwrap_err().is_fatal());
    standby.logged("over the limit of 4096").await;
}
