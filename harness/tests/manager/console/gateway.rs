//! A reverse proxy that puts a port under `/canal/`, as nginx does with `location /canal/ { proxy_pass …/; }`.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use canal_harness::http;
use tokio::net::TcpListener;
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Passing,
    /// Answers the status of the instances with a page of its own.
    Failing,
    /// Keeps each PUT waiting.
    Holding,
}

pub(super) struct Gateway {
    pub(super) port: u16,
    upstream: u16,
    http: reqwest::Client,
    mode: watch::Sender<Mode>,
}

impl Gateway {
    pub(super) async fn start(upstream: u16) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, mode) = (listener.local_addr().unwrap().port(), watch::Sender::new(Mode::Passing));
        let gateway = Arc::new(Self { port, upstream, http: http(), mode });
        let routes = Router::new().fallback(pass_on).with_state(gateway.clone());
        tokio::spawn(async move { axum::serve(listener, routes).await });
        gateway
    }

    pub(super) fn set(&self, mode: Mode) {
        self.mode.send_replace(mode);
    }
}

async fn pass_on(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let address = head.uri.to_string();
    let Some(path) = address.strip_prefix("/canal/") else { return StatusCode::NOT_FOUND.into_response() };
    if path == "api/v1/instances" && *gateway.mode.borrow() == Mode::Failing {
        return (StatusCode::BAD_GATEWAY, "<h1>502 Bad Gateway</h1>").into_response();
    }
    let (body, is_put) = (axum::body::to_bytes(body, 1 << 20).await.unwrap(), head.method == Method::PUT);
    _ = gateway.mode.subscribe().wait_for(|mode| *mode != Mode::Holding || !is_put).await;
    // By default nginx names the upstream as the host.
    head.headers.remove(header::HOST);
    let url = format!("http://127.0.0.1:{}/{path}", gateway.upstream);
    let Ok(reply) = gateway.http.request(head.method, url).headers(head.headers).body(body).send().await
    else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    let (status, headers) = (reply.status(), reply.headers().clone());
    let chunks = futures::stream::unfold(reply, |mut reply| async move {
        let chunk = reply.chunk().await.transpose()?;
        Some((chunk, reply))
    });
    (status, headers, Body::from_stream(chunks)).into_response()
}
