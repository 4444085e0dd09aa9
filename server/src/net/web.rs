//! Internal to canal, and no part of this crate's promise: what all of its HTTP listeners share.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use canal_protocol::login;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::Mutex;

use super::{Listener, tls};
use crate::Login;

const MAX_CONNECTIONS: usize = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// Failed logins are answered one at a time, this far apart.
const FAILED_LOGIN_DELAY: Duration = Duration::from_millis(200);

/// The extension of each request that came over TLS.
#[derive(Clone, Copy, Debug)]
pub struct OverTls;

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
        let mut response = (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response();
        if self.0 == StatusCode::UNAUTHORIZED {
            let challenge = header::HeaderValue::from_static("Basic realm=\"canal\", charset=\"UTF-8\"");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}

/// Puts `routes` behind Basic authentication. With no password they answer only this machine.
pub fn guarded<S: Clone + Send + Sync + 'static>(routes: Router<S>, login: Login) -> Router<S> {
    routes.route_layer(axum::middleware::from_fn_with_state(Arc::new((login, Mutex::new(()))), guard))
}

async fn guard(
    State(state): State<Arc<(Login, Mutex<()>)>>,
    Extension(ConnectInfo(peer)): Extension<ConnectInfo<SocketAddr>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (admin, penalty) = &*state;
    if admin.password_hash.expose().is_empty() {
        // A page that a browser on this machine loads from elsewhere gives itself away by its Host.
        if !peer.ip().to_canonical().is_loopback() || !names_this_machine(request.headers()) {
            let message = "with no admin password this route answers only on localhost; set one";
            return Err(Refusal(StatusCode::FORBIDDEN, message.to_owned()));
        }
        return Ok(next.run(request).await);
    }
    let refusal = || Refusal(StatusCode::UNAUTHORIZED, "this needs the admin user and password".to_owned());
    let (user, password) = credentials(request.headers()).ok_or_else(refusal)?;
    // Every attempt queues behind the failed ones, so guessing in parallel gains nothing.
    let turn = penalty.lock().await;
    if !admin.admits(&user, login::scramble(&password, &[]).as_bytes(), &[]) {
        tracing::warn!("{peer} has failed to log in");
        tokio::time::sleep(FAILED_LOGIN_DELAY).await;
        return Err(refusal());
    }
    drop(turn);
    Ok(next.run(request).await)
}

fn credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let text = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = text.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some((user.to_owned(), password.to_owned()))
}

fn names_this_machine(headers: &HeaderMap) -> bool {
    let authority = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
