//! Internal to canal, and no part of this crate's promise: what all of its HTTP listeners share.

use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;

pub use super::guard::guarded;
pub use super::orders::routes as orders;
pub use super::throttle::Throttle;
use super::{Listener, tls};

const MAX_CONNECTIONS: usize = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

/// The extension of each request that came over TLS.
#[derive(Clone, Copy)]
pub(super) struct OverTls;

/// Serves `routes` until the future is dropped.
pub async fn serve(listener: impl Into<Listener>, routes: Router) {
    let Listener { socket, certificate } = listener.into();
    let routes =
        routes.fallback(async || Refusal(StatusCode::NOT_FOUND, "there is no such route".to_owned()));
    let routes = if certificate.is_some() { routes.layer(Extension(OverTls)) } else { routes };
    super::accept(socket, MAX_CONNECTIONS, |socket, peer| {
        let service = TowerToHyperService::new(tower_layer::Layer::layer(
            &Extension(ConnectInfo(peer)),
            routes.clone(),
        ));
        let socket = tls::secure(socket, certificate.clone(), HANDSHAKE_TIMEOUT);
        let conversation = async move {
            let mut builder = hyper::server::conn::http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
            builder
                .serve_connection(TokioIo::new(socket.await?), service)
                .await
                .map_err(std::io::Error::other)
        };
        async move { super::report(peer, "HTTP", conversation.await) }
    })
    .await;
}

/// An error reply: `{"error": "..."}`.
#[derive(Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}
