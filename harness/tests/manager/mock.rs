//! A stand-in for canal-admin, which serves any text and can be made to fail.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::serve::Listener;
use canal_harness::eventually;
use md5::{Digest, Md5};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

pub(crate) const SERVER_TEXT: &str = "canal.auto.scan=true\n";

#[derive(Default)]
pub(crate) struct Script {
    pub server: String,
    pub instances: BTreeMap<String, String>,
    /// Answers each call whose path begins with the first, with this status and body.
    pub fault: Option<(&'static str, u16, &'static str)>,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    pub path: String,
    pub query: Value,
    /// The headers `user` and `passwd`.
    pub login: [String; 2],
}

#[derive(Clone)]
pub(crate) struct Mock {
    pub port: u16,
    script: Arc<Mutex<Script>>,
}

impl Mock {
    pub(crate) async fn start() -> Self {
        Self::serve(TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    pub(crate) async fn with_tls(acceptor: TlsAcceptor) -> Self {
        Self::serve(Tls(TcpListener::bind("127.0.0.1:0").await.unwrap(), acceptor))
    }

    fn serve(listener: impl Listener<Addr = SocketAddr>) -> Self {
        let script = Arc::new(Mutex::new(Script { server: SERVER_TEXT.to_owned(), ..Script::default() }));
        let mock = Self { port: listener.local_addr().unwrap().port(), script };
        let routes =
            axum::Router::new().route("/api/v1/config/{*path}", get(answer)).with_state(mock.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        mock
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub(crate) fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub(crate) fn set(&self, name: &str, text: String) {
        self.script().instances.insert(name.to_owned(), text);
    }

    /// Waits until a node has begun and finished a whole round of calls.
    pub(crate) async fn polled(&self) {
        let rounds = || self.script().calls.iter().filter(|call| call.path == "server_polling").count();
        let before = rounds();
        eventually("a round of calls", async || (rounds() >= before + 2).then_some(())).await;
    }
}

async fn answer(
    State(mock): State<Mock>,
    Path(path): Path<String>,
    Query(query): Query<BTreeMap<String, String>>,
    headers: HeaderMap,
) -> (StatusCode, String) {
    let mut script = mock.script();
    let login = ["user", "passwd"].map(|name| headers[name].to_str().unwrap().to_owned());
    script.calls.push(Call { path: path.clone(), query: json!(query), login });
    if let Some((_, status, body)) = script.fault.filter(|(start, ..)| path.starts_with(start)) {
        return (StatusCode::from_u16(status).unwrap(), body.to_owned());
    }
    let config = |content: &str| {
        let md5 = hex::encode(Md5::digest(content));
        let content = (md5 != query["md5"]).then_some(content);
        json!({ "id": 1, "clusterId": null, "content": content, "contentMd5": md5, "status": "1" })
    };
    let data = match path.strip_prefix("instance_polling/") {
        Some(name) => script.instances.get(name).map(|text| config(text)),
        None if path == "server_polling" => {
            Some(config(&script.server)).filter(|it| !it["content"].is_null())
        }
        None => Some(config(&script.instances.keys().cloned().collect::<Vec<_>>().join(","))),
    };
    (StatusCode::OK, json!({ "code": 20000, "message": null, "data": data }).to_string())
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = tokio_rustls::server::TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (socket, peer) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(socket).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
