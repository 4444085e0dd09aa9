//! Clients that others wrote: a recording of Java's, and PyPI's own.

use std::process::Stdio;

use canal_harness::{Database, Flavor, instance_settings, python};
use canal_protocol::entry::Entry;
use canal_protocol::login;
use canal_protocol::packet::{Ack, ClientAuth, Handshake, Messages, Packet, PacketType};
use canal_server::ClientPortSettings;
use prost::Message;
use tokio::io::AsyncWriteExt;

use crate::support::{PATIENCE, Served, assert_has, database, end_of, outline};
use crate::wire::Wire;

/// What operators search for in an error. The rest tells of Java's classes and sockets.
const FRAGMENTS: [&str; 9] = [
    "something goes wrong with channel: ",
    "should subscribe first",
    "destination:nosuch should start first",
    "ack error , clientId:1001 batchId:999 is not exist , please check",
    "rollback error, clientId:1001 batchId:999 is not exist , please check",
    "batchId should assign value. Ack: ",
    "destination or clientId is null. ",
    "auth failed for user:canal",
    "auth failed for user:",
];

fn assert_alike(ours: &Packet, java: &Packet) {
    assert_eq!((ours.r#type(), ours.compression), (java.r#type(), None), "{ours:?}");
    if java.r#type() == PacketType::Messages {
        let summary = |packet: &Packet| {
            let Messages { batch_id, messages } = packet.decode_body().unwrap();
            let entries: Vec<_> = messages.into_iter().map(|raw| Entry::decode(raw).unwrap()).collect();
            (batch_id, outline(&entries))
        };
        return assert_eq!(summary(ours), summary(java));
    }
    let (our_ack, java_ack) = (ours.decode_body::<Ack>().unwrap(), java.decode_body::<Ack>().unwrap());
    if java_ack.error_code.is_none() {
        return assert_eq!(ours, java);
    }
    assert_eq!(our_ack.error_code, java_ack.error_code);
    let fragments: Vec<_> = FRAGMENTS.into_iter().filter(|it| java_ack.error_message.contains(it)).collect();
    assert!(!fragments.is_empty(), "{java_ack:?}");
    assert_has(&our_ack.error_message, &fragments);
}

#[tokio::test]
async fn the_java_clients_recorded_conversation_gets_the_same_answers() {
    let database = Database::start(Flavor::any(), &[]).await;
    let mut settings = instance_settings(database.port());
    settings.filter.skip_dml_statements = true;
    let open = Served::start(settings.clone()).await;
    let mut port = ClientPortSettings::default();
    port.login.user = "canal".into();
    port.login.password_hash = "E3619321C1A937C46A0D8BD1DAC39F93B27D4458".into();
    let guarded = Served::listen(port).await;
    guarded.server.start("example", settings).await.unwrap();
    let mut session = database.session().await;
    session.run("CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY, v VARCHAR(5))").await;
    session.run("INSERT INTO shop.t VALUES (1, 'a')").await;
    let end = end_of(&mut session).await;

    let connections: Vec<_> = include_str!("../../data/delivery/session.hex").split("## connect(").collect();
    let mut replies = 0;
    for (number, text) in connections.iter().enumerate().skip(1) {
        let served = if number + 3 < connections.len() { &open } else { &guarded };
        let password = text.split("password=\"").nth(1).unwrap().split('"').next().unwrap();
        let mut wire = Wire::open(served.port).await.unwrap();
        for line in text.lines() {
            if line.ends_with("=> batch 1, 5 entries") {
                served.has_read(&end).await;
            }
            let Some((direction @ ("C>S" | "S>C"), digits)) = line.split_once(' ') else { continue };
            let frame = hex::decode(digits).unwrap();
            let packet = Packet::decode(&frame[4..]).unwrap();
            match (direction, packet.r#type()) {
                (_, PacketType::Handshake) => {
                    assert_eq!(packet.decode_body::<Handshake>().unwrap().seeds.len(), wire.seed.len());
                }
                (_, PacketType::Clientauthentication) => {
                    // The token answers a seed, which is new each time.
                    let password = login::scramble(password, &wire.seed).into();
                    wire.send(packet.r#type(), &ClientAuth { password, ..packet.decode_body().unwrap() })
                        .await;
                }
                ("C>S", _) => wire.send_bytes(&frame).await,
                _ => {
                    assert_alike(&wire.receive().await.unwrap(), &packet);
                    replies += 1;
                }
            }
        }
        wire.socket.shutdown().await.unwrap();
        assert_eq!(wire.receive().await, None, "a frame that Java Canal did not send");
    }
    assert!(replies > 30, "only {replies} replies were compared");
}

#[tokio::test]
async fn canal_python_reads_a_stream_unchanged() {
    let (database, mut session) = database(Flavor::any(), &[]).await;
    let served = Served::start(instance_settings(database.port())).await;
    session
        .run(
            "INSERT INTO d.t VALUES (1, 'one'); CREATE TABLE d.filtered (id INT); ALTER TABLE d.t ADD n INT;
             UPDATE d.t SET n = 7; DELETE FROM d.t",
        )
        .await;
    let mut command = tokio::process::Command::new(python());
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/data/delivery/read_stream.py"));
    command.arg(served.port.to_string()).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(PATIENCE, command.output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        text.lines().skip_while(|line| *line != "TRANSACTIONBEGIN").collect::<Vec<_>>(),
        [
            "TRANSACTIONBEGIN",
            "INSERT t {} {'id': '1', 'pad': 'one'}",
            "TRANSACTIONEND",
            "ALTER ALTER TABLE d.t ADD n INT",
            "TRANSACTIONBEGIN",
            "UPDATE t {'id': '1', 'pad': 'one', 'n': ''} {'id': '1', 'pad': 'one', 'n': '7'}",
            "TRANSACTIONEND",
            "TRANSACTIONBEGIN",
            "DELETE t {'id': '1', 'pad': 'one', 'n': '7'} {}",
            "TRANSACTIONEND",
        ]
    );
    served.until("its acknowledgements", |status| status["unacknowledged"] == 0).await;
}
