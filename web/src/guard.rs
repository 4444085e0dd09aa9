//! Who may call a guarded route: the admin login, by Basic authentication or by a session.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::rejection::JsonRejection;
use axum::extract::{ConnectInfo, DefaultBodyLimit, FromRequest, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use canal_protocol::login;
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::refusal::explain_rejection;
use crate::sessions::{self, Sessions};
use crate::{Login, Refusal, Throttle};

/// Scripts send none of these. Answering one with a challenge would make a browser open its own login box.
const BROWSER_HEADERS: [&str; 3] = ["sec-fetch-site", "upgrade-insecure-requests", "x-requested-with"];

/// A login is the one body that is read from a stranger.
const MAX_LOGIN_BYTES: usize = 4 << 10;
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

type Peer = Extension<ConnectInfo<SocketAddr>>;

/// The extension that a listener gives to each request that came over TLS.
#[derive(Clone, Copy)]
pub struct OverTls;

struct Guard {
    admin: Login,
    throttle: Throttle,
    sessions: Mutex<Sessions>,
}

#[derive(Deserialize)]
struct Credentials {
    user: String,
    password: String,
}

/// Puts `routes` behind `admin`, and adds those that log in and out. With no password they answer only
/// this machine. Call it once for a listener.
pub fn guarded<S: Clone + Send + Sync + 'static>(routes: Router<S>, admin: Login) -> Router<S> {
    let guard = Arc::new(Guard { admin, throttle: Throttle::default(), sessions: Mutex::default() });
    let open = Router::new()
        .route("/api/v1/session", post(log_in).delete(log_out))
        .layer(DefaultBodyLimit::max(MAX_LOGIN_BYTES));
    routes
        .route("/api/v1/session", get(session).with_state(guard.clone()))
        .route_layer(from_fn_with_state(guard.clone(), require_login))
        .merge(open.with_state(guard))
        .route_layer(map_response(explain_rejection))
        .route_layer(from_fn(heed_browsers))
}

async fn heed_browsers(request: Request, next: Next) -> Response {
    if is_from_another_site(request.headers()) {
        let message = "a page of another site may not call this route".to_owned();
        return Refusal(StatusCode::FORBIDDEN, message).into_response();
    }
    let is_browser = BROWSER_HEADERS.iter().any(|name| request.headers().contains_key(*name));
    let mut response = next.run(request).await;
    if response.status() == StatusCode::UNAUTHORIZED && !is_browser {
        let challenge = HeaderValue::from_static("Basic realm=\"canal\", charset=\"UTF-8\"");
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

async fn require_login(
    State(guard): State<Arc<Guard>>,
    Extension(ConnectInfo(peer)): Peer,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let session_end = guard.sessions().admit(request.headers(), Instant::now());
    if !guard.has_password() {
        require_localhost(peer, request.headers())?;
    } else if session_end.is_none() {
        guard.verify(peer, basic(request.headers()).ok_or_else(unauthorized)?).await?;
    }
    // An answer that is streamed ends with the session.
    Ok(next.run(request).await.map(|body| match session_end {
        Some(end) if body.size_hint().exact().is_none() => {
            Body::from_stream(body.into_data_stream().take_until(end))
        }
        _ => body,
    }))
}

async fn session(State(guard): State<Arc<Guard>>) -> Json<Value> {
    Json(json!({ "user": guard.has_password().then_some(&guard.admin.user) }))
}

async fn log_in(
    State(guard): State<Arc<Guard>>,
    Extension(ConnectInfo(peer)): Peer,
    tls: Option<Extension<OverTls>>,
    headers: HeaderMap,
    request: Request,
) -> Result<Response, Refusal> {
    if !guard.has_password() {
        require_localhost(peer, &headers)?;
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let credentials = tokio::time::timeout(LOGIN_TIMEOUT, Json::from_request(request, &())).await;
    let credentials =
        credentials.map_err(|_| Refusal(StatusCode::REQUEST_TIMEOUT, "the login has not come".to_owned()))?;
    // The parser's own message might quote the password.
    let unreadable = |it: JsonRejection| {
        Refusal(it.status(), "send `user` and `password` as JSON, in up to 4 KiB".to_owned())
    };
    guard.verify(peer, credentials.map_err(unreadable)?.0).await?;
    let cookie = guard.sessions().open(&headers, tls.is_some(), Instant::now());
    let cookie = cookie.map_err(|error| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    tracing::info!("{peer} has logged in");
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie)]).into_response())
}

async fn log_out(
    State(guard): State<Arc<Guard>>,
    tls: Option<Extension<OverTls>>,
    headers: HeaderMap,
) -> impl IntoResponse {
    guard.sessions().close(&headers);
    (StatusCode::NO_CONTENT, [(header::SET_COOKIE, sessions::removal(&headers, tls.is_some()))])
}

impl Guard {
    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_password(&self) -> bool {
        !self.admin.password_hash.expose().is_empty()
    }

    async fn verify(&self, peer: SocketAddr, given: Credentials) -> Result<(), Refusal> {
        let token = login::scramble(&given.password, &[]);
        if self.throttle.attempt(|| self.admin.admits(&given.user, token.as_bytes(), &[])).await? {
            return Ok(());
        }
        tracing::warn!("{peer} has failed to log in");
        Err(unauthorized())
    }
}

fn unauthorized() -> Refusal {
    Refusal(StatusCode::UNAUTHORIZED, "this needs the admin user and password".to_owned())
}

fn basic(headers: &HeaderMap) -> Option<Credentials> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let text = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = text.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(Credentials { user: user.to_owned(), password: password.to_owned() })
}

/// A page that a browser on this machine loads from elsewhere gives itself away by its Host.
fn require_localhost(peer: SocketAddr, headers: &HeaderMap) -> Result<(), Refusal> {
    let authority = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let names_this_machine = authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    });
    if peer.ip().to_canonical().is_loopback() && names_this_machine {
        return Ok(());
    }
    let message = "with no admin password this route answers only on localhost; set one";
    Err(Refusal(StatusCode::FORBIDDEN, message.to_owned()))
}

/// Another port of the same host counts as another site, although it shares our cookies.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    // Browsers send this only over HTTPS and to localhost. It holds even if a proxy rewrites the Host.
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    headers.get(header::ORIGIN).is_some_and(|origin| {
        let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        authority.zip(headers.get(header::HOST)).is_none_or(|((_, authority), host)| host != authority)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_password_both_the_peer_and_the_host_must_be_this_machine() {
        let passes = |peer: &str, host: &'static str| {
            let headers = HeaderMap::from_iter([(header::HOST, HeaderValue::from_static(host))]);
            require_localhost(peer.parse().unwrap(), &headers).is_ok()
        };
        assert!(passes("127.0.0.1:1", "LocalHost:2") && passes("[::ffff:127.0.0.1]:1", "[::1]:2"));
        assert!(!passes("192.0.2.1:1", "localhost:2") && !passes("127.0.0.1:1", "localhost.example:2"));
    }
}
