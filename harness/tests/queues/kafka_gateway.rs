//! What librdkafka's mock cluster lacks: an address of our choice, TLS, and a SASL PLAIN login.

use std::io;
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

const API_VERSIONS: i16 = 18;
const SASL_HANDSHAKE: i16 = 17;
const SASL_AUTHENTICATE: i16 = 36;

pub(crate) const USER: &str = "writer";
pub(crate) const PASSWORD: &str = "hush; \"now\"";

#[derive(Clone)]
pub(crate) struct Gateway {
    pub(crate) broker_port: u16,
    /// The port that clients are told the broker has.
    pub(crate) public_port: u16,
    /// With it, clients must also log in.
    pub(crate) tls: Option<TlsAcceptor>,
}

/// An acceptor for 127.0.0.1, and the PEM by which it is trusted.
pub(crate) fn tls_identity() -> (TlsAcceptor, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    #[allow(deprecated, reason = "the provider that canal itself uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = builder.unwrap().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key);
    (Arc::new(config.unwrap()).into(), made.cert.pem())
}

impl Gateway {
    pub(crate) async fn serve(self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            let gateway = self.clone();
            connections.spawn(async move {
                client.set_nodelay(true)?;
                match &gateway.tls {
                    Some(tls) => gateway.relay(tls.accept(client).await?).await,
                    None => gateway.relay(client).await,
                }
            });
        }
    }

    async fn relay(&self, mut client: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let mut broker = TcpStream::connect(("127.0.0.1", self.broker_port)).await?;
        broker.set_nodelay(true)?;
        if self.tls.is_some() {
            log_in(&mut client, &mut broker).await?;
        }
        let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
            (tokio::io::split(client), broker.split());
        let [private, public] = [self.broker_port, self.public_port]
            .map(|port| [&b"127.0.0.1\0\0"[..], &port.to_be_bytes()].concat());
        let answers = async {
            loop {
                let mut frame = read_frame(&mut from_broker).await?;
                if let Some(at) = frame.windows(private.len()).position(|bytes| bytes == private) {
                    frame[at..][..public.len()].copy_from_slice(&public);
                }
                write_frame(&mut to_client, &[&frame]).await?;
            }
        };
        tokio::select! {
            copied = tokio::io::copy(&mut from_client, &mut to_broker) => copied.map(drop),
            ended = answers => ended,
        }
    }
}

/// Offers version 1 of the handshake and version 0 of the login, which have no tagged fields.
async fn log_in(
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
    broker: &mut TcpStream,
) -> io::Result<()> {
    let login = format!("\0{USER}\0{PASSWORD}");
    loop {
        let request = read_frame(client).await?;
        let id = &request[4..8];
        match i16::from_be_bytes([request[0], request[1]]) {
            API_VERSIONS => {
                write_frame(broker, &[&request]).await?;
                let mut answer = read_frame(broker).await?;
                if answer[4..6] == [0, 0] {
                    answer[9] += 2;
                    let more = [SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0];
                    answer.splice(10..10, more.into_iter().flat_map(i16::to_be_bytes));
                }
                write_frame(client, &[&answer]).await?;
            }
            SASL_HANDSHAKE => write_frame(client, &[id, b"\0\0\0\0\0\x01\0\x05PLAIN"]).await?,
            SASL_AUTHENTICATE if request.ends_with(login.as_bytes()) => {
                return write_frame(client, &[id, b"\0\0\xff\xff\0\0\0\0"]).await;
            }
            SASL_AUTHENTICATE => write_frame(client, &[id, b"\0\x3a\0\x0bwrong login\0\0\0\0"]).await?,
            _ => return Err(io::ErrorKind::PermissionDenied.into()),
        }
    }
}

async fn read_frame(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; from.read_u32().await? as usize];
    from.read_exact(&mut frame).await.map(|_| frame)
}

async fn write_frame(to: &mut (impl AsyncWrite + Unpin), parts: &[&[u8]]) -> io::Result<()> {
    let frame = parts.concat();
    to.write_all(&[&(frame.len() as u32).to_be_bytes()[..], &frame].concat()).await?;
    to.flush().await
}
