//! canal-admin's three polling calls.

use std::time::Duration;

use md5::{Digest, Md5};
use reqwest::header::{HeaderMap, HeaderValue};
use serde::Deserialize;

use crate::{ManagerSettings, ServerConfig};

const TIMEOUT: Duration = Duration::from_secs(5);
/// Room for the largest text, with every character escaped.
const MAX_REPLY_BYTES: usize = 32 << 20;
const SUCCESS: i64 = 20_000;
/// A node is known by its admin port, even if that is closed.
const USUAL_ADMIN_PORT: u16 = 11_110;

/// How this server introduces itself to any manager.
#[derive(Clone)]
pub(super) struct Caller {
    http: reqwest::Client,
    ip: String,
    port: String,
}

pub(super) enum Reply {
    Text(String),
    Unchanged,
    Unknown,
    /// An error from a manager that is up, and may well answer other calls.
    Refused(String),
}

#[derive(Deserialize)]
struct Envelope {
    code: i64,
    message: Option<String>,
    data: Option<Data>,
}

#[derive(Deserialize)]
struct Data {
    content: Option<String>,
}

impl Caller {
    pub(super) fn new(config: &ServerConfig) -> Result<Self, String> {
        let settings = &config.settings;
        let http =
            http_client().timeout(TIMEOUT).default_headers(headers(config)?).build().map_err(describe)?;
        let ip = settings.register_ip.clone().unwrap_or_else(canal_cluster::own_ip);
        Ok(Self { http, ip, port: settings.admin_port.unwrap_or(USUAL_ADMIN_PORT).to_string() })
    }

    /// The node, as the manager lists it.
    pub(super) fn node(&self) -> String {
        format!("{}:{}", self.ip, self.port)
    }

    /// With `known` text the manager answers "unchanged" as it does "unknown".
    pub(super) async fn server(
        &self,
        manager: &ManagerSettings,
        known: Option<&str>,
    ) -> Result<Reply, String> {
        let name =
            manager.name.clone().unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into_owned());
        let query = [
            ("ip", &*self.ip),
            ("port", &self.port),
            ("md5", &md5(known)),
            ("register", if manager.register { "1" } else { "0" }),
            ("cluster", manager.cluster.as_deref().unwrap_or_default()),
            ("name", &name),
        ];
        self.call(&manager.address, &["server_polling"], &query).await
    }

    pub(super) async fn list(&self, address: &str) -> Result<Reply, String> {
        self.call(address, &["instances_polling"], &[("md5", ""), ("ip", &self.ip), ("port", &self.port)])
            .await
    }

    pub(super) async fn instance(
        &self,
        address: &str,
        name: &str,
        known: Option<&str>,
    ) -> Result<Reply, String> {
        self.call(address, &["instance_polling", name], &[("md5", &md5(known))]).await
    }

    async fn call(&self, address: &str, path: &[&str], query: &[(&str, &str)]) -> Result<Reply, String> {
        let mut url = url::Url::parse(address).map_err(describe)?;
        url.path_segments_mut()
            .map_err(|()| "that is no base URL")?
            .pop_if_empty()
            .extend(["api", "v1", "config"])
            .extend(path);
        let plain = |error: reqwest::Error| describe(error.without_url());
        let mut response = self.http.get(url).query(query).send().await.map_err(plain)?;
        if response.status() != reqwest::StatusCode::OK {
            return Ok(Reply::Refused(format!("it answers {}", response.status())));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(plain)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(format!("its answer is longer than {MAX_REPLY_BYTES} bytes"));
            }
        }
        // The parser's own message could quote a password.
        let envelope: Envelope =
            serde_json::from_slice(&body).map_err(|_| "its answer is not that of canal-admin")?;
        if envelope.code != SUCCESS {
            let message: String = envelope.message.unwrap_or_default().chars().take(200).collect();
            return Ok(Reply::Refused(format!("it answers {} {message:?}", envelope.code)));
        }
        Ok(envelope.data.map_or(Reply::Unknown, |data| data.content.map_or(Reply::Unchanged, Reply::Text)))
    }
}

/// Internal to canal: an HTTP client that verifies certificates, and talks only to the address it is given.
#[doc(hidden)]
pub fn http_client() -> reqwest::ClientBuilder {
    // A provider that the embedding program has chosen stays.
    #[allow(deprecated, reason = "the provider of the database links")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect or a proxy would hand the login to somebody else.
    let builder = || reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy();
    // On a machine with no certificates none is trusted, but plain HTTP must still work.
    if builder().build().is_ok() { builder() } else { builder().tls_certs_only([]) }
}

fn headers(config: &ServerConfig) -> Result<HeaderMap, String> {
    let value =
        |text: &str| HeaderValue::from_str(text).map_err(|_| "the admin user holds a control character");
    let mut password = value(&config.admin_hash_as_written())?;
    password.set_sensitive(true);
    let mut headers = HeaderMap::new();
    headers.insert("user", value(&config.settings.admin_login.user)?);
    headers.insert("passwd", password);
    Ok(headers)
}

fn md5(text: Option<&str>) -> String {
    text.map(|text| hex::encode(Md5::digest(text))).unwrap_or_default()
}

/// The first cause of an error. The others only name the layers that it has passed.
fn describe(error: impl std::error::Error) -> String {
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
