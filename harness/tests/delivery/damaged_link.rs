//! A database's replies that are altered or cut short give an error, never a panic or a hang.

use std::time::Duration;

use canal_harness::{embed, instance_settings};
use canal_server::Start;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{
    Served, assert_has, count_panics_of_this_thread, database, end_of, families, insert, outline, through,
};

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Relays one connection with the server's byte at `at` altered, and refuses any other.
async fn relay_altered(listener: TcpListener, upstream: u16, mut at: usize, mask: u8) -> std::io::Result<()> {
    let (mut client, _) = listener.accept().await?;
    drop(listener);
    let mut server = TcpStream::connect(("127.0.0.1", upstream)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let replies = async {
        let mut buffer = [0; 4096];
        while let len @ 1.. = from_server.read(&mut buffer).await? {
            if let Some(byte) = buffer[..len].get_mut(at) {
                *byte ^= mask;
            }
            at = at.wrapping_sub(len);
            to_client.write_all(&buffer[..len]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = replies => ended,
        ended = tokio::io::copy(&mut from_client, &mut to_server) => ended.map(drop),
    }
}

#[tokio::test]
async fn altered_replies_to_the_login_and_the_first_queries_end_in_an_error() {
    let panics = count_panics_of_this_thread();
    for flavor in families() {
        let ((database, mut session), mut rng) = (database(flavor, &[]).await, fastrand::Rng::with_seed(11));
        // With a file to begin in, the second connection comes after few queries.
        let start = Start::At(end_of(&mut session).await);
        let mut causes = std::collections::HashSet::new();
        for _ in 0..100 {
            let (listener, port) = listen().await;
            let at = if rng.bool() { rng.usize(..130) } else { rng.usize(..1200) };
            let relay = tokio::spawn(relay_altered(listener, database.port(), at, rng.u8(1..)));
            let mut settings = instance_settings(port);
            (settings.sources[0].timeout, settings.sources[0].node.start) =
                (Duration::from_millis(200), start.clone());
            let served = Served::start(settings).await;
            let error =
                served.status().await["errors"][0].as_str().expect("the attempt has ended").to_owned();
            causes.insert(error.replace(&port.to_string(), ""));
            served.server.shutdown().await.unwrap();
            relay.abort();
        }
        assert!(causes.len() > 2, "{causes:?}");
    }
    assert_eq!(panics(), 0);
}

#[tokio::test]
async fn a_public_key_that_is_cut_short_fails_the_login() {
    let (listener, port) = listen().await;
    let greeting =
        [&b"\x0a8.4.0\0\x01\0\0\0scramble\0\xff\xf7\x2d\x02\0\xff\xdf\x15"[..], &[0; 10], b"twelve bytes\0"];
    let greeting = [&greeting.concat()[..], b"caching_sha2_password\0"].concat();
    let key = b"\x01-----BEGIN PUBLIC KEY-----\nMIIBIjAN\n-----END PUBLIC KEY-----\n";
    let server = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        for (sequence, packet) in [(0, &greeting[..]), (2, b"\x01\x04"), (4, key)] {
            socket.write_all(&[&[packet.len() as u8, 0, 0, sequence], packet].concat()).await.unwrap();
        }
        socket
    };
    let (_socket, served) = tokio::join!(server, Served::start(instance_settings(port)));
    assert_has(&served.status().await["errors"].to_string(), &["public key is malformed"]);
}

/// MariaDB leaves such a file when it crashes between two events.
#[tokio::test]
async fn a_transaction_that_a_crash_left_without_its_end_is_not_delivered() {
    const XID_EVENT_LEN: u64 = 31;
    for flavor in families() {
        let (database, mut session) = database(flavor, &[]).await;
        let mut settings = instance_settings(database.port());
        settings.sources[0].node.start = Start::At(end_of(&mut session).await);
        insert(&mut session, 1..=2).await;
        let end = end_of(&mut session).await;
        session.run("FLUSH BINARY LOGS").await;
        insert(&mut session, 3..=3).await;
        let file = std::fs::File::options().write(true).open(database.data_dir().join(&*end.file)).unwrap();
        file.set_len(end.offset - XID_EVENT_LEN).unwrap();
        let (_server, mut consumer) = embed(settings).await;
        assert_eq!(outline(&through(&mut consumer, 3).await), "( 1 ) ( 3 )");
    }
}
