//! Pulsar's HTTP API: lookups for a service URL of `http://`, and the creation of partitioned topics.

use std::time::Duration;

use canal_model::{Address, Secret};
use canal_tls::SslMode;
use reqwest::header::LOCATION;
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use crate::http_client::{body, client, describe};
use crate::transport::socket::dial;
use crate::transport::{first_to_answer, malformed, quote};
use crate::{Error, PulsarSettings, Result};

pub(super) const MAX_REDIRECTS: usize = 20;
const CREATE_TIMEOUT: Duration = Duration::from_secs(5);
/// A lookup can wait for a broker to take the topic.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// The servers of a service URL of `http://` or `https://`.
pub(super) struct WebService {
    client: Client,
    /// The one that was reached is first.
    servers: Vec<Address>,
    is_secure: bool,
    token: Option<Secret>,
    listener: Option<String>,
}

impl WebService {
    pub(super) async fn connect(settings: &PulsarSettings) -> Result<Self> {
        let reach = |server| async move { dial("Pulsar", server, &settings.tls).await.map(|_| server) };
        let reached = first_to_answer(&settings.servers, reach).await?;
        let mut servers = settings.servers.clone();
        servers.sort_by_key(|server| server != reached);
        Ok(Self {
            client: client(&settings.tls, LOOKUP_TIMEOUT).await?,
            servers,
            is_secure: settings.tls.mode != SslMode::Disabled,
            token: settings.token.clone(),
            listener: settings.listener.clone(),
        })
    }

    /// 0 for a topic that is not partitioned, and `None` for one that is missing.
    pub(super) async fn count_partitions(&self, topic: &str, may_create: bool) -> Result<Option<u32>> {
        let query = may_create.then_some(("checkAllowAutoCreation", "true"));
        let count = |answer: Value| answer["partitions"].as_u64()?.try_into().ok();
        self.ask(topic, &partitions_path(topic), query, count).await
    }

    /// The URL of the broker that owns `topic`; empty if it has none of the kind that the settings ask for.
    pub(super) async fn broker_url(&self, topic: &str) -> Result<String> {
        let path = format!("lookup/v2/topic/{}", topic.replacen("://", "/", 1));
        let query = self.listener.as_deref().map(|name| ("listenerName", name));
        let field = if self.is_secure { "brokerUrlTls" } else { "brokerUrl" };
        let url = |answer: Value| Some(answer[field].as_str().unwrap_or_default().to_owned());
        self.ask(topic, &path, query, url).await?.ok_or_else(|| missing(topic))
    }

    /// What `read` finds in the answer, or `None` if the server knows no such thing.
    async fn ask<T>(
        &self,
        topic: &str,
        path: &str,
        query: Option<(&str, &str)>,
        read: impl Fn(Value) -> Option<T> + Sync,
    ) -> Result<Option<T>> {
        let (scheme, read) = (if self.is_secure { "https" } else { "http" }, &read);
        let attempt = |server| async move {
            let exchange = async {
                let mut url = url_of(&format!("{scheme}://{server}"), path)?;
                if let Some((name, value)) = query {
                    url.query_pairs_mut().append_pair(name, value);
                }
                self.get(url).await?.map(|answer| read(answer).ok_or_else(malformed)).transpose()
            };
            let failed =
                |cause| Error::transient(format_args!("Pulsar at {server}: cannot use {topic}: {cause}"));
            exchange.await.map_err(failed)
        };
        first_to_answer(&self.servers, attempt).await
    }

    /// A broker passes a request on to another by a redirect, and that one wants the token too.
    async fn get(&self, mut url: Url) -> Result<Option<Value>> {
        for _ in 0..MAX_REDIRECTS {
            let response = send(self.client.get(url.clone()), self.token.as_ref()).await?;
            match response.status() {
                StatusCode::OK => return json(response).await.map(Some),
                StatusCode::NOT_FOUND => return Ok(None),
                status if status.is_redirection() => {
                    let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
                    url = location.and_then(|it| url.join(it).ok()).ok_or_else(malformed)?;
                    if self.is_secure && url.scheme() != "https" {
                        return Err(Error::transient(
                            "it redirects to an address without TLS; give each broker one with it",
                        ));
                    }
                }
                // Its words can quote pieces of the token.
                status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                    return Err(Error::transient(format_args!(
                        "it answers {status}; check the token and its role's rights"
                    )));
                }
                status => {
                    let answer = json(response).await.unwrap_or_default();
                    let secret = self.token.as_ref().map_or("", Secret::expose);
                    let reason = quote(answer["reason"].as_str().unwrap_or("no reason is given"), secret);
                    return Err(Error::transient(format_args!("it answers {status}: {reason}")));
                }
            }
        }
        Err(Error::transient(format_args!("the request was redirected {MAX_REDIRECTS} times")))
    }
}

pub(super) fn missing(topic: &str) -> Error {
    Error::transient(format_args!("Pulsar has no topic {topic}; create the topic and its namespace"))
}

/// Asks the admin API at `base` for `topic`, which is a full name. A topic that exists is left as it is.
pub(super) async fn create(
    settings: &PulsarSettings,
    base: &str,
    topic: &str,
    partitions: u32,
) -> Result<()> {
    let url = url_of(base, &partitions_path(topic))?;
    let (is_https, is_broker_plain) = (url.scheme() == "https", settings.tls.mode == SslMode::Disabled);
    let mut tls = settings.tls.clone();
    if is_https && is_broker_plain {
        tls.mode = SslMode::VerifyIdentity;
    }
    let request = client(&tls, CREATE_TIMEOUT).await?.put(url).json(&partitions);
    let token = settings.token.as_ref().filter(|_| is_https || is_broker_plain);
    match send(request, token).await?.status() {
        status if status.is_success() || status == StatusCode::CONFLICT => Ok(()),
        status => Err(Error::transient(format_args!("the admin API answers {status}"))),
    }
}

fn partitions_path(topic: &str) -> String {
    format!("admin/v2/{}/partitions", topic.replacen("://", "/", 1))
}

fn url_of(base: &str, path: &str) -> Result<Url> {
    let mut url = Url::parse(base).map_err(Error::transient)?;
    let pathless = |()| Error::transient("the URL has no path");
    url.path_segments_mut().map_err(pathless)?.pop_if_empty().extend(path.split('/'));
    // Pulsar decodes a topic's name as it would a form's field.
    url.set_path(&url.path().replace('+', "%2B"));
    Ok(url)
}

async fn send(mut request: RequestBuilder, token: Option<&Secret>) -> Result<Response> {
    if let Some(token) = token {
        request = request.bearer_auth(token.expose());
    }
    request.send().await.map_err(describe)
}

async fn json(response: Response) -> Result<Value> {
    serde_json::from_slice(&body(response, MAX_ANSWER_BYTES).await?).map_err(|_| malformed())
}
