//! A client that writes as Canal's Java client does: a request's length and body apart, with Nagle's algorithm on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use canal_harness::{Authority, Canal, eventually, free_port};
use canal_protocol::packet::{Ack, ClientAck, ClientAuth, Get, Messages, Packet, PacketType, Sub};
use prost::Message;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::Options;
use crate::backlogs::Backlogs;
use crate::baseline::in_turns;
use crate::consumer::{self, BATCH_SIZE, CLIENT_ID, PATIENCE};
use crate::report::{Figure, Quantity};
use crate::statistics::median;
use crate::workload::{Backlog, Workload};

/// Linux acknowledges the first 16 segments of a connection at once, so the median needs many more.
const TRIPS: usize = 60;
const DESTINATION: &str = "example";
/// Packets of the admin port: a login with no password, and the question whether the server runs.
const ADMIN_LOGIN: &[u8] = b"\x10\x01\x18\x02";
const ADMIN_CHECK: &[u8] = b"\x10\x01\x18\x04\x22\x07\x0a\x05check";

pub(crate) async fn run(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let backlog = &*backlogs.lend(options.size(Workload::Oltp)).await;
    let trip = |name: &str, time| {
        Figure::new(format!("With Nagle on: {name}"), Quantity::milliseconds(time)).under(2.0)
    };
    in_turns(options, async || {
        Ok(vec![
            trip("a get and an ack", plain_trip(backlog).await?),
            trip("a get and an ack under TLS", tls_trip(backlog).await?),
            trip("a request on the admin port", admin_trip(backlog).await?),
            Figure::new(
                "With Nagle on: rate on oltp",
                Quantity::rate(backlog.rows, read_all(backlog).await?),
            ),
        ])
    })
    .await
}

async fn plain_trip(backlog: &Backlog) -> Result<Duration> {
    let canal = backlog.canal().await;
    Connection(connect(canal.client_port).await).median_trip().await
}

async fn tls_trip(backlog: &Backlog) -> Result<Duration> {
    let (mut canal, authority) = (Canal::new(), Authority::new("authority"));
    let (certificate, key) = authority.issue("localhost");
    canal.write("pair.pem", certificate + &key);
    canal.write_main("client.tls.certificate = 'pair.pem'");
    canal.write("example/instance.toml", backlog.instance_toml());
    canal.start().await;
    Connection(encrypt(connect(canal.client_port).await, &authority).await?).median_trip().await
}

async fn admin_trip(backlog: &Backlog) -> Result<Duration> {
    let (mut canal, port) = (Canal::new(), free_port());
    canal.write_main(&format!("admin.port = {port}"));
    canal.write("example/instance.toml", backlog.instance_toml());
    canal.start().await;
    let mut connection = Connection(connect(port).await);
    connection.receive().await?;
    connection.send(ADMIN_LOGIN).await?;
    connection.receive().await?;
    median_time(async || {
        connection.send(ADMIN_CHECK).await?;
        ensure!(connection.receive().await?.ends_with(b"\x12\x011"), "the server does not say that it runs");
        Ok(())
    })
    .await
}

async fn read_all(backlog: &Backlog) -> Result<Duration> {
    let canal = backlog.canal().await;
    let mut connection = Connection(connect(canal.client_port).await);
    let started = Instant::now();
    connection.subscribe().await?;
    let mut seen = 0;
    while seen < backlog.rows {
        seen += connection.get_and_ack(BATCH_SIZE).await?;
    }
    ensure!(seen == backlog.rows, "{seen} rows came in place of {}", backlog.rows);
    Ok(started.elapsed())
}

async fn median_time(mut trip: impl AsyncFnMut() -> Result<()>) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..TRIPS {
        let started = Instant::now();
        trip().await?;
        times.push(started.elapsed());
    }
    Ok(median(times))
}

/// A new socket has Nagle's algorithm on.
async fn connect(port: u16) -> TcpStream {
    eventually("the port to open", async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await
}

async fn encrypt(socket: TcpStream, authority: &Authority) -> Result<TlsStream<TcpStream>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.pem().as_bytes())?)?;
    #[allow(deprecated, reason = "the provider that canal itself uses")]
    let builder =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config =
        builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    Ok(TlsConnector::from(Arc::new(config)).connect("localhost".try_into()?, socket).await?)
}

struct Connection<S>(S);

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    /// Of the smallest batches, so that the time is that of the exchange alone.
    async fn median_trip(mut self) -> Result<Duration> {
        self.subscribe().await?;
        median_time(async || self.get_and_ack(1).await.map(drop)).await
    }

    async fn subscribe(&mut self) -> Result<()> {
        let sub =
            Sub { destination: DESTINATION.to_owned(), client_id: CLIENT_ID.to_string(), ..Sub::default() };
        self.receive().await?;
        for packet in [
            Packet::new(PacketType::Clientauthentication, &ClientAuth::default()),
            Packet::new(PacketType::Subscription, &sub),
        ] {
            let ack: Ack = self.ask(packet).await?.decode_body()?;
            ensure!(ack.error_code() == 0, "canal refuses: {}", ack.error_message);
        }
        Ok(())
    }

    /// Returns the number of rows.
    async fn get_and_ack(&mut self, size: u32) -> Result<u64> {
        let (destination, client_id) = (DESTINATION.to_owned(), CLIENT_ID.to_string());
        let get = Get {
            destination: destination.clone(),
            client_id: client_id.clone(),
            fetch_size: size.try_into()?,
            timeout: Some(PATIENCE.as_millis().try_into()?),
            ..Get::default()
        };
        let reply = self.ask(Packet::new(PacketType::Get, &get)).await?;
        ensure!(
            reply.r#type() == PacketType::Messages,
            "canal refuses a get: {:?}",
            reply.decode_body::<Ack>()
        );
        let Messages { batch_id, messages } = reply.decode_body()?;
        ensure!(batch_id > 0, "nothing came for a minute");
        let ack = Packet::new(PacketType::Clientack, &ClientAck { destination, client_id, batch_id });
        self.send(&ack.encode_to_vec()).await?;
        consumer::announced_in(messages.iter().map(|entry| &**entry))
    }

    async fn ask(&mut self, packet: Packet) -> Result<Packet> {
        self.send(&packet.encode_to_vec()).await?;
        Ok(Packet::decode(self.receive().await?)?)
    }

    async fn send(&mut self, body: &[u8]) -> Result<()> {
        for part in [&u32::try_from(body.len())?.to_be_bytes(), body] {
            self.0.write_all(part).await?;
            self.0.flush().await?;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Bytes> {
        let mut body = vec![0; self.0.read_u32().await? as usize];
        self.0.read_exact(&mut body).await?;
        Ok(body.into())
    }
}
