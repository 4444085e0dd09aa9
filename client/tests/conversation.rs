//! The client against a scripted server.
#![cfg(test)]

use std::time::Duration;

use canal_client::entry::{Entry, EntryType};
use canal_client::{Builder, Client, Error};
use canal_protocol::packet::{
    Ack, ClientAck, ClientAuth, ClientRollback, Get, Handshake, Messages, Packet, PacketType, Sub, Unsub,
};
use canal_protocol::{frame, login};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::join;
use tokio::net::{TcpListener, TcpStream};

const SEED: &[u8] = b"12345678";
const BRIEF: Duration = Duration::from_millis(20);

struct Server(TcpStream);

impl Server {
    async fn listen() -> (TcpListener, Builder) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let builder = Client::builder(listener.local_addr().unwrap().to_string(), "example");
        (listener, builder)
    }

    async fn greet(listener: &TcpListener) -> (Self, ClientAuth) {
        let mut server = Self(listener.accept().await.unwrap().0);
        server.0.set_nodelay(true).unwrap();
        server.send(PacketType::Handshake, &Handshake { seeds: SEED.into(), ..Handshake::default() }).await;
        let auth = server.expect(PacketType::Clientauthentication).await;
        (server, auth)
    }

    async fn expect<M: Message + Default>(&mut self, wanted: PacketType) -> M {
        let mut frame = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut frame).await.unwrap();
        let packet = Packet::decode(&*frame).unwrap();
        assert_eq!(packet.r#type(), wanted);
        packet.decode_body().unwrap()
    }

    async fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).await.unwrap();
    }

    async fn send(&mut self, r#type: PacketType, message: &impl Message) {
        self.write(&frame::encode(&Packet::new(r#type, message))).await;
    }

    async fn accept<M: Message + Default>(&mut self, wanted: PacketType) -> M {
        let request = self.expect(wanted).await;
        self.send(PacketType::Ack, &Ack::default()).await;
        request
    }

    async fn refuse(&mut self, wanted: PacketType, message: &str) {
        self.expect::<()>(wanted).await;
        self.send(PacketType::Ack, &Ack::error(400, message)).await;
    }

    async fn refuse_probe(&mut self) {
        self.refuse(PacketType::Heartbeat, "packet type: HEARTBEAT is NOT supported!").await;
    }

    async fn serve(&mut self, id: i64) -> Get {
        let request = self.expect(PacketType::Get).await;
        self.write(&batch(id, &[])).await;
        request
    }
}

fn batch(batch_id: i64, entries: &[Entry]) -> Vec<u8> {
    let messages = entries.iter().map(|entry| entry.encode_to_vec().into()).collect();
    frame::encode(&Packet::new(PacketType::Messages, &Messages { batch_id, messages }))
}

async fn connected(configure: impl FnOnce(Builder) -> Builder) -> (Client, Server) {
    let (listener, builder) = Server::listen().await;
    let builder = configure(builder).login("canal", "secret");
    let (client, server) = join!(builder.connect(), async {
        let (mut server, auth) = Server::greet(&listener).await;
        assert_eq!(auth.username, "canal");
        assert!(login::verify(auth.password, SEED, &login::hash_password("secret")));
        server.send(PacketType::Ack, &Ack::default()).await;
        assert_eq!(server.expect::<ClientRollback>(PacketType::Clientrollback).await.batch_id, 0);
        server
    });
    (client.unwrap(), server)
}

async fn next_id(client: &mut Client) -> i64 {
    client.get(1, None).await.unwrap().unwrap().id()
}

/// Starts a get, and drops it once the server has its request.
async fn abandon_get(client: &mut Client, server: &mut Server) {
    tokio::select! {
        outcome = client.get(1, None) => panic!("{outcome:?}"),
        () = server.expect(PacketType::Get) => {}
    }
}

#[tokio::test]
async fn a_whole_conversation() {
    let (mut client, mut server) = connected(|builder| builder.client_id(7)).await;
    let (outcome, sub) = join!(client.subscribe("a.b"), server.accept::<Sub>(PacketType::Subscription));
    outcome.unwrap();
    assert_eq!(sub, Sub { destination: "example".into(), client_id: "7".into(), filter: "a.b".into() });

    // The last is past the size that is reserved in one step.
    let entries = [0, 100, 40 << 20].map(|len| Entry {
        entry_type: Some(EntryType::Rowdata.into()),
        store_value: vec![7; len].into(),
        header: None,
    });
    let (received, ()) = join!(client.get(500, Some(Duration::from_secs(3))), async {
        let get: Get = server.expect(PacketType::Get).await;
        assert_eq!((get.fetch_size, get.timeout, get.unit), (500, Some(3000), Some(2)));
        server.write(&batch(1, &entries)).await;
    });
    let received = received.unwrap().unwrap();
    assert_eq!((received.id(), received.len()), (1, 3));
    assert!(received.to_message().unwrap().entries == entries);
    let malformed = received.entries().nth(1).unwrap().unwrap().row_change().unwrap_err();
    assert!(!Error::from(malformed).is_fatal());

    client.ack(1).await.unwrap();
    assert_eq!(server.expect::<ClientAck>(PacketType::Clientack).await.batch_id, 1);
    let (outcome, unsub) = join!(client.unsubscribe(), server.accept::<Unsub>(PacketType::Unsubscription));
    outcome.unwrap();
    assert_eq!(unsub.client_id, "7");
}

#[tokio::test]
async fn a_timeout_never_becomes_a_wait_for_ever() {
    let (mut client, mut server) = connected(|builder| builder).await;
    for (timeout, millis) in [
        (None, -1),
        (Some(Duration::ZERO), -1),
        (Some(Duration::from_nanos(1)), 1),
        (Some(Duration::MAX), i32::MAX.into()),
    ] {
        let (outcome, get) = join!(client.get(u32::MAX, timeout), server.serve(-1));
        assert!(outcome.unwrap().is_none());
        assert_eq!((get.fetch_size, get.timeout), (i32::MAX, Some(millis)));
    }
}

#[tokio::test]
async fn a_refused_login_gives_the_servers_words_and_never_the_password() {
    let (listener, builder) = Server::listen().await;
    let builder = builder.login("canal", "hunter2");
    let (outcome, ()) = join!(builder.connect(), async {
        let (mut server, _) = Server::greet(&listener).await;
        server.send(PacketType::Ack, &Ack::error(400, "auth failed for user:canal")).await;
    });
    assert_eq!(
        outcome.unwrap_err().to_string(),
        "the server refused with error 400: auth failed for user:canal"
    );
    assert!(!format!("{builder:?}").contains("hunter2"));
}

#[tokio::test]
async fn failed_acks_are_reported_and_the_batch_behind_them_is_kept() {
    let (mut client, mut server) = connected(|builder| builder).await;
    client.ack(8).await.unwrap();
    client.ack(9).await.unwrap();
    let (outcome, ()) = join!(client.get(1, None), async {
        server.refuse(PacketType::Clientack, "no 8").await;
        server.refuse(PacketType::Clientack, "no 9").await;
        server.serve(1).await;
        server.refuse_probe().await;
    });
    assert!(matches!(outcome, Err(Error::AckFailed { code: 400, message, .. }) if message == "no 8"));
    assert_eq!(next_id(&mut client).await, 1);
    assert_eq!(join!(next_id(&mut client), server.serve(2)).0, 2);
}

#[tokio::test]
async fn a_failed_get_is_told_from_a_failed_ack() {
    let (mut client, mut server) = connected(|builder| builder).await;
    for ack_fails in [false, true] {
        client.ack(1).await.unwrap();
        let (outcome, ()) = join!(client.get(1, None), async {
            if ack_fails {
                server.refuse(PacketType::Clientack, "no ack").await;
            } else {
                server.expect::<()>(PacketType::Clientack).await;
            }
            server.refuse(PacketType::Get, "no get").await;
            server.refuse_probe().await;
        });
        assert!(matches!(outcome, Err(Error::Server { message, .. }) if message == "no get"));
    }

    // With no ack in doubt, there is no probe.
    let (outcome, ()) = join!(client.get(1, None), server.refuse(PacketType::Get, "no get"));
    assert!(matches!(outcome, Err(Error::Server { .. })));
    assert_eq!(join!(next_id(&mut client), server.serve(2)).0, 2);
}

#[tokio::test]
async fn a_lazy_instance_may_refuse_the_rollback_made_on_connecting() {
    let (mut client, mut server) = connected(|builder| builder).await;
    server.send(PacketType::Ack, &Ack::error(400, "destination:example should start first")).await;
    let (outcome, ()) = join!(client.subscribe(""), async {
        server.accept::<()>(PacketType::Subscription).await;
        server.refuse_probe().await;
    });
    outcome.unwrap();
}

#[tokio::test]
async fn a_get_dropped_at_every_byte_loses_nothing() {
    let (mut client, mut server) = connected(|builder| builder).await;
    abandon_get(&mut client, &mut server).await;
    for byte in batch(1, &[Entry::default()]) {
        assert!(tokio::time::timeout(Duration::from_millis(1), client.get(1, None)).await.is_err());
        server.write(&[byte]).await;
    }
    assert_eq!(next_id(&mut client).await, 1);

    // An ack in between leaves the batch for the next get.
    abandon_get(&mut client, &mut server).await;
    server.write(&batch(2, &[])).await;
    client.ack(1).await.unwrap();
    server.expect::<()>(PacketType::Clientack).await;
    assert_eq!(next_id(&mut client).await, 2);

    // A rollback gives it back.
    abandon_get(&mut client, &mut server).await;
    server.write(&batch(3, &[])).await;
    client.rollback().await.unwrap();
    server.expect::<()>(PacketType::Clientrollback).await;
    assert_eq!(join!(next_id(&mut client), server.serve(4)).0, 4);
}

#[tokio::test]
async fn silence_ends_in_a_timeout() {
    let (_listener, builder) = Server::listen().await;
    assert!(matches!(builder.connect_timeout(BRIEF).connect().await, Err(Error::Timeout(BRIEF))));

    let (mut client, _server) = connected(|builder| builder.read_timeout(BRIEF)).await;
    assert!(matches!(client.get(1, Some(BRIEF)).await, Err(Error::Timeout(limit)) if limit == 2 * BRIEF));
    assert!(matches!(client.ack(1).await, Err(Error::Closed)));
}

#[tokio::test]
async fn a_broken_reply_closes_the_client() {
    let cut = &batch(1, &[])[..6];
    let wrong_type = frame::encode(&Packet::new(PacketType::Ack, &Ack::default()));
    let bad_batch = b"\0\0\0\x06\x18\x07\x2a\x02\x12\x7f";
    for reply in [cut, &wrong_type, bad_batch, b"\0\0\0\x01\xff", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff"] {
        let (mut client, mut server) = connected(|builder| builder).await;
        let (outcome, ()) = join!(client.get(1, None), async move {
            server.expect::<()>(PacketType::Get).await;
            server.write(reply).await;
        });
        assert!(matches!(outcome, Err(Error::Io(_) | Error::Protocol(_))), "{reply:?}: {outcome:?}");
        assert!(matches!(client.get(1, None).await, Err(Error::Closed)));
    }
}

#[tokio::test]
async fn a_database_port_is_named_as_another_protocol() {
    let (listener, builder) = Server::listen().await;
    let (outcome, _server) = join!(builder.connect(), async {
        let mut server = Server(listener.accept().await.unwrap().0);
        server.write(b"\x49\0\0\0\x0a8.4.2\0").await;
        server
    });
    assert!(matches!(outcome, Err(Error::Protocol(_))), "{outcome:?}");
}
