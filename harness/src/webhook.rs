//! A loopback HTTP server that takes POSTs, and fails on request.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::free_port;

/// What a request gets.
#[derive(Clone, Debug)]
pub enum WebhookAnswer {
    /// With more lines of the head, each ending in CRLF, and a body.
    Status(u16, String, String),
    /// These bytes, and then the connection ends.
    HangUp(&'static str),
    Silence,
}

impl From<u16> for WebhookAnswer {
    fn from(status: u16) -> Self {
        Self::Status(status, String::new(), String::new())
    }
}

#[derive(Clone, Debug)]
pub struct WebhookRequest {
    /// Such as `POST /changes HTTP/1.1`.
    pub line: String,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
    pub time: Instant,
    /// It got a 2xx.
    pub is_accepted: bool,
}

impl WebhookRequest {
    pub fn messages(&self) -> Vec<Value> {
        serde_json::from_slice(&self.body).expect("the body is not a JSON array")
    }
}

#[derive(Default)]
struct State {
    only_counts: bool,
    bytes: u64,
    answers: VecDeque<WebhookAnswer>,
    requests: Vec<WebhookRequest>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics under it")
    }
}

/// Dropping it closes every connection.
pub struct Webhook {
    port: u16,
    tls: Option<TlsAcceptor>,
    state: Shared,
    task: JoinSet<()>,
}

impl Webhook {
    /// It keeps each request for [`Self::take`].
    pub async fn start() -> Self {
        Self::with(None).await
    }

    /// It keeps nothing but the count of [`Self::bytes`].
    pub async fn counting() -> Self {
        let webhook = Self::start().await;
        webhook.state.lock().only_counts = true;
        webhook
    }

    /// Over TLS, with a certificate and its key in PEM.
    pub async fn secured((certificate, key): (String, String)) -> Self {
        #[allow(deprecated, reason = "the provider that canal itself uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).expect("no certificate")];
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).expect("no key");
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = builder.and_then(|it| it.with_no_client_auth().with_single_cert(chain, key));
        Self::with(Some(Arc::new(config.expect("the key does not fit")).into())).await
    }

    async fn with(tls: Option<TlsAcceptor>) -> Self {
        let mut webhook = Self { port: free_port(), tls, state: Shared::default(), task: JoinSet::new() };
        webhook.resume().await;
        webhook
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}/changes", if self.tls.is_some() { "https" } else { "http" }, self.port)
    }

    /// The next requests get these, and later ones 200 again.
    pub fn answer(&self, answers: impl IntoIterator<Item = impl Into<WebhookAnswer>>) {
        self.state.lock().answers.extend(answers.into_iter().map(Into::into));
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<WebhookRequest> {
        std::mem::take(&mut self.state.lock().requests)
    }

    /// Of all bodies so far.
    pub fn bytes(&self) -> u64 {
        self.state.lock().bytes
    }

    /// Closes the port and every connection.
    pub async fn kill(&mut self) {
        self.task.shutdown().await;
    }

    pub async fn resume(&mut self) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await.expect("cannot listen");
        let (tls, state, mut connections) = (self.tls.clone(), self.state.clone(), JoinSet::new());
        self.task.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, state) = (tls.clone(), state.clone());
                connections.spawn(async move {
                    socket.set_nodelay(true)?;
                    match tls {
                        Some(tls) => serve(tls.accept(socket).await?, state).await,
                        None => serve(socket, state).await,
                    }
                });
            }
        });
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, state: Shared) -> io::Result<()> {
    let mut socket = BufReader::with_capacity(256 << 10, socket);
    loop {
        let (mut lines, mut headers) = ((&mut socket).lines(), HashMap::new());
        let Some(line) = lines.next_line().await? else { return Ok(()) };
        while let Some((name, value)) = lines.next_line().await?.as_deref().and_then(|it| it.split_once(':'))
        {
            headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
        let length = headers.get("content-length").and_then(|it| it.parse().ok()).unwrap_or(0);
        let (mut rest, mut body, only_counts) =
            ((&mut socket).take(length), Vec::new(), state.lock().only_counts);
        let read = match only_counts {
            true => tokio::io::copy_buf(&mut rest, &mut tokio::io::sink()).await?,
            false => tokio::io::copy_buf(&mut rest, &mut body).await?,
        };
        if read < length {
            return Ok(());
        }
        let answer = {
            let mut state = state.lock();
            let answer = state.answers.pop_front().unwrap_or(200.into());
            let is_accepted = matches!(answer, WebhookAnswer::Status(200..300, ..));
            let request = WebhookRequest { line, headers, body, time: Instant::now(), is_accepted };
            state.requests.extend((!only_counts).then_some(request));
            state.bytes += length;
            answer
        };
        match answer {
            WebhookAnswer::Status(status, head, body) => {
                let answer =
                    format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n{head}\r\n{body}", body.len());
                socket.write_all(answer.as_bytes()).await?;
                socket.flush().await?;
            }
            WebhookAnswer::HangUp(bytes) => return socket.write_all(bytes.as_bytes()).await,
            WebhookAnswer::Silence => std::future::pending().await,
        }
    }
}
