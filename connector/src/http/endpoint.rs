//! A webhook's address, login and signature.

use base64::prelude::{BASE64_STANDARD, Engine};
use canal_model::Address;
use canal_tls::{SslMode, TlsSettings};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use reqwest::{Client, RequestBuilder, Url};
use ring::hmac;

use crate::transport::socket::dial;
use crate::transport::{NO_TIMEOUT, now_millis, quote};
use crate::{Error, HttpSettings, Result, http_client};

/// A shorter text is too common in other words to be hidden.
const MIN_SECRET_BYTES: usize = 4;
const OWN_HEADERS: [&str; 5] =
    ["content-length", "transfer-encoding", "webhook-id", "webhook-signature", "webhook-timestamp"];

pub(super) struct Endpoint {
    client: Client,
    url: Url,
    tls: TlsSettings,
    headers: HeaderMap,
    key: Option<hmac::Key>,
    /// What an answer might repeat of the request, the longest first.
    secrets: Vec<String>,
}

fn headers(settings: &HttpSettings) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(USER_AGENT, HeaderValue::from_static(concat!("canal/", env!("CARGO_PKG_VERSION"))));
    for (written, value) in &settings.headers {
        let wrong = |cause| Error::definite(format_args!("the header {written:?} {cause}"));
        let name =
            HeaderName::try_from(written.trim()).map_err(|_| wrong("has no valid name; correct it"))?;
        if OWN_HEADERS.contains(&name.as_str()) {
            return Err(wrong("is set by the sink; remove it"));
        }
        let value = HeaderValue::from_bytes(value.expose().trim().as_bytes());
        headers.insert(name, value.map_err(|_| wrong("has a control character in its value; remove that"))?);
    }
    Ok(headers)
}

fn signing_key(secret: &str) -> Result<hmac::Key> {
    let key = secret.strip_prefix("whsec_").map_or(Ok(secret.into()), |it| BASE64_STANDARD.decode(it));
    let key = key.ok().filter(|key| !key.is_empty()).ok_or_else(|| {
        Error::definite(
            "the secret is not whsec_ and a key in base64; `openssl rand -base64 32` makes such a key",
        )
    })?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &key))
}

fn signature(key: &hmac::Key, id: &str, seconds: u64, body: &[u8]) -> String {
    let mut signed = hmac::Context::with_key(key);
    signed.update(format!("{id}.{seconds}.").as_bytes());
    signed.update(body);
    format!("v1,{}", BASE64_STANDARD.encode(signed.sign()))
}

impl Endpoint {
    pub(super) async fn new(settings: &HttpSettings) -> Result<Self> {
        let url = Url::parse(settings.url.expose()).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        let mut url =
            url.ok_or_else(|| Error::definite("the webhook's url must begin with http:// or https://"))?;
        let password = settings.password.expose();
        if !password.is_empty() {
            // Every HTTP URL can have one. The client decodes it for the basic login.
            let _ = url.set_password(Some(&password.replace('%', "%25")));
        }
        let mut tls = settings.tls.clone();
        match (url.scheme(), tls.mode) {
            ("http", _) => tls = TlsSettings::default(),
            (_, SslMode::Disabled) => tls.mode = SslMode::VerifyIdentity,
            _ => {}
        }
        let values = settings.headers.iter().flat_map(|(_, value)| value.expose().split_whitespace().last());
        let parts =
            [url.path(), url.query().unwrap_or_default(), url.password().unwrap_or_default(), password];
        let mut secrets: Vec<_> = values.chain(parts).map(str::to_owned).collect();
        secrets.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let key = settings.secret.as_ref().map(|secret| signing_key(secret.expose().trim())).transpose()?;
        let (headers, client) = (headers(settings)?, http_client::client(&tls, NO_TIMEOUT).await?);
        Ok(Self { client, url, tls, headers, key, secrets })
    }

    /// With the headers of Standard Webhooks.
    pub(super) fn request(&self, id: &str, body: Vec<u8>) -> RequestBuilder {
        let (seconds, mut request) = (now_millis() / 1000, self.client.post(self.url.clone()));
        if let Some(key) = &self.key {
            request = request.header("webhook-signature", signature(key, id, seconds, &body));
        }
        request
            .headers(self.headers.clone())
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds)
            .body(body)
    }

    /// Makes a connection, and sends no request.
    pub(super) async fn knock(&self) -> Result<()> {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let address = Address::new(host, self.url.port_or_known_default().unwrap_or_default());
        let nameless =
            |error: Error| Error::Transient(error.to_string().replace(&format!(" at {address}"), ""));
        dial("the webhook", &address, &self.tls).await.map(drop).map_err(nameless)
    }

    /// `words` for one line of a log, without the secrets that they repeat.
    pub(super) fn hidden(&self, words: &str) -> String {
        quote(&self.secrets.iter().fold(words.to_owned(), |words, it| words.replace(it, "<hidden>")), "")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_that_of_the_standards_own_tests() {
        let key = signing_key("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let signed =
            signature(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, br#"{"test": 2432232314}"#);
        assert_eq!(signed, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
