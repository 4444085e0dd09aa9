//! The sessions of one listener, and the cookies that name them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use tokio::sync::watch;
use url::Url;

const LIFETIME: Duration = Duration::from_hours(12);
/// One more login ends the oldest session.
const MAX_SESSIONS: usize = 1024;
const COOKIE_PREFIX: &str = "canal_session_";

/// By token.
#[derive(Default)]
pub(crate) struct Sessions(HashMap<String, Session>);

struct Session {
    expiry: Instant,
    /// Nothing is sent. Its receivers learn when it is dropped.
    alive: watch::Sender<()>,
}

impl Sessions {
    /// Replaces the caller's session, if any, by a new one. Returns its `Set-Cookie` value.
    pub(crate) fn open(
        &mut self,
        request: &HeaderMap,
        is_tls: bool,
        now: Instant,
    ) -> Result<String, getrandom::Error> {
        let mut random = [0; 32];
        getrandom::fill(&mut random)?;
        self.close(request);
        if self.0.len() >= MAX_SESSIONS {
            let oldest = self.0.values().map(|session| session.expiry).min();
            self.0.retain(|_, session| Some(session.expiry) > oldest);
        }
        let token = BASE64_URL_SAFE_NO_PAD.encode(random);
        let lifetime = crate::lifetime(LIFETIME, "CANAL_TEST_SESSION_SECONDS");
        let cookie = cookie(request, is_tls, &token, lifetime);
        self.0.insert(token, Session { expiry: now + lifetime, alive: watch::Sender::default() });
        Ok(cookie)
    }

    /// If the caller has a session, a future that is ready when that ends.
    pub(crate) fn admit(
        &self,
        request: &HeaderMap,
        now: Instant,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let session = tokens(request).find_map(|token| self.0.get(token).filter(|it| now < it.expiry))?;
        let (expiry, mut alive) = (session.expiry, session.alive.subscribe());
        Some(async move { _ = tokio::time::timeout_at(expiry.into(), alive.changed()).await })
    }

    pub(crate) fn close(&mut self, request: &HeaderMap) {
        tokens(request).for_each(|token| _ = self.0.remove(token));
    }
}

/// The `Set-Cookie` value that makes a browser forget its session.
pub(crate) fn removal(request: &HeaderMap, is_tls: bool) -> String {
    cookie(request, is_tls, "", Duration::ZERO)
}

/// All ports of a host share their cookies, so the name holds the port, as the browser sees it. With no
/// `Path`, the cookie covers the API under whatever prefix a proxy gives it.
fn cookie(request: &HeaderMap, is_tls: bool, token: &str, lifetime: Duration) -> String {
    let text = |name| request.get(name).and_then(|value| value.to_str().ok());
    let origin = text(header::ORIGIN).map(Url::parse);
    let origin = origin.or_else(|| Some(Url::parse(&format!("http://{}", text(header::HOST)?))));
    let origin = origin.and_then(Result::ok);
    let port = origin.as_ref().and_then(Url::port_or_known_default).unwrap_or_default();
    // Behind a proxy that ends TLS, only the origin tells.
    let secure =
        if is_tls || origin.is_some_and(|origin| origin.scheme() == "https") { "; Secure" } else { "" };
    format!(
        "{COOKIE_PREFIX}{port}={token}; Max-Age={}; HttpOnly; SameSite=Strict{secure}",
        lifetime.as_secs()
    )
}

/// Another program's cookie may hold any bytes.
fn tokens(request: &HeaderMap) -> impl Iterator<Item = &str> {
    let lines = request.get_all(header::COOKIE).into_iter();
    let pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.filter_map(|pair| {
        Some(str::from_utf8(pair).ok()?.trim().strip_prefix(COOKIE_PREFIX)?.split_once('=')?.1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(name: header::HeaderName, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name, header::HeaderValue::from_bytes(value.as_bytes()).unwrap())])
    }

    /// What a browser sends after logging in at `now`.
    fn log_in(sessions: &mut Sessions, now: Instant) -> HeaderMap {
        let cookie = sessions.open(&HeaderMap::new(), false, now).unwrap();
        request(
            header::COOKIE,
            &format!("other=值; canal_session_1=x; {}", cookie.split(';').next().unwrap()),
        )
    }

    #[test]
    fn a_session_expires() {
        let (mut sessions, start) = (Sessions::default(), Instant::now());
        let browser = log_in(&mut sessions, start);
        assert!(sessions.admit(&browser, start + LIFETIME - Duration::from_secs(1)).is_some());
        assert!(sessions.admit(&browser, start + LIFETIME).is_none());
    }

    #[test]
    fn one_session_too_many_ends_the_oldest() {
        let (mut sessions, start) = (Sessions::default(), Instant::now());
        let at = |number| start + Duration::from_millis(number as u64);
        let browsers: Vec<_> = (0..=MAX_SESSIONS).map(|number| log_in(&mut sessions, at(number))).collect();
        assert!(sessions.admit(&browsers[0], start).is_none());
        assert!(browsers[1..].iter().all(|browser| sessions.admit(browser, start).is_some()));
    }

    #[test]
    fn a_cookie_is_named_after_the_port_and_secure_over_https() {
        let plain = removal(&request(header::HOST, "db:8089"), false);
        assert_eq!(plain, "canal_session_8089=; Max-Age=0; HttpOnly; SameSite=Strict");
        let secure = removal(&request(header::ORIGIN, "https://db"), false);
        assert_eq!(secure, "canal_session_443=; Max-Age=0; HttpOnly; SameSite=Strict; Secure");
    }
}
