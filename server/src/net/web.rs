//! Internal to canal, and no part of this crate's promise: serving HTTP routes on a [`Listener`].

use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use canal_web::{OverTls, Refusal};
use futures::FutureExt;
use futures::future::BoxFuture;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;

use super::listener::{Listener, accept, report};
pub use super::orders::routes as orders;
use super::tls;

const MAX_CONNECTIONS: usize = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

async fn nothing_here(address: Uri, request: HeaderMap) -> Response {
    let wants_page = request.get(header::ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    if wants_page {
        let text = "There is no such page. The console is at /.\n页面不存在。控制台的地址是 /。\n";
        return (StatusCode::NOT_FOUND, text).into_response();
    }
    let message = format!("nothing is at the address {:.200}; check its spelling", address.path());
    Refusal(StatusCode::NOT_FOUND, message).into_response()
}

/// Serves `routes` until the future is dropped.
///
/// The future is boxed so that it is compiled once, here, and not in each crate that awaits it.
pub fn serve(Listener { socket, certificate }: Listener, routes: Router) -> BoxFuture<'static, ()> {
    let routes = routes.fallback(nothing_here);
    let routes = if certificate.is_some() { routes.layer(Extension(OverTls)) } else { routes };
    accept(socket, MAX_CONNECTIONS, move |socket, peer| {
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
        async move { report(peer, "HTTP", conversation.await) }
    })
    .boxed()
}
