//! Requests to one node, and what its refusals mean.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use canal_connector::{TargetSettings, http_client};
use canal_model::Address;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Failure, Job, Result};

const MAX_ANSWER_BYTES: usize = 256 << 20;

pub(super) struct Client {
    http: reqwest::Client,
    base: Url,
    login: Option<HeaderValue>,
}

pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) body: Vec<u8>,
}

fn login(target: &TargetSettings) -> Result<Option<HeaderValue>> {
    let text = match (target.elasticsearch.api_key.expose(), &*target.user) {
        ("", "") => return Ok(None),
        ("", user) => {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", target.password.expose())))
        }
        (key, _) if key.contains(':') => format!("ApiKey {}", BASE64_STANDARD.encode(key)),
        (key, _) => format!("ApiKey {key}"),
    };
    let mut header = HeaderValue::try_from(text)
        .map_err(|_| Failure::Definite("api_key has a control character; copy the key again".to_owned()))?;
    header.set_sensitive(true);
    Ok(Some(header))
}

/// What an `error` in an answer means. `status` is that of the request, or of its item in a bulk.
pub(super) fn failure(status: StatusCode, error: &Value) -> Failure {
    let causes = std::iter::successors(Some(error), |error| error.get("caused_by"));
    let words = causes.filter_map(|it| it["reason"].as_str().or(it.as_str())).collect::<Vec<_>>().join(": ");
    let kind = error["type"].as_str().map_or(String::new(), |kind| format!(", {kind}"));
    let said = format!("{words:.600} ({status}{kind})").trim_start().replace(char::is_control, " ");
    match status.as_u16() {
        401 => Failure::Transient(format!("{said}; check the user and the password, or the API key")),
        403 if error["type"] != "cluster_block_exception" => Failure::Transient(format!(
            "{said}; the account needs the privileges read, write and manage on the sink's indexes"
        )),
        413 => Failure::Refused(format!("{said}; raise http.max_content_length, or the limit of a proxy")),
        400 if error["type"] != "index_closed_exception" => Failure::Refused(said),
        _ => Failure::Transient(said),
    }
}

impl Answer {
    /// The body of a success.
    pub(super) fn parsed<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(failure(self.status, &self.error()));
        }
        serde_json::from_slice(&self.body).map_err(|_| {
            Failure::Transient(
                "the answer is not one of Elasticsearch or OpenSearch; check the URL".to_owned(),
            )
        })
    }

    pub(super) fn error(&self) -> Value {
        let mut body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        body.get_mut("error").map(Value::take).unwrap_or_default()
    }
}

impl Client {
    pub(super) async fn new(job: &Job, node: &Address) -> Result<Self> {
        let target = &job.target;
        let base = Url::parse(&format!(
            "{}/{}",
            http_client::origin(&target.tls, node),
            target.path.trim_matches('/')
        ))
        .map_err(|cause| Failure::Definite(format!("{node} cannot be part of a URL: {cause}")))?;
        Ok(Self { http: http_client::client(&target.tls, job.timeout).await?, base, login: login(target)? })
    }

    /// Each of `path` is one segment. An empty `body` sends none.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &[&str],
        query: &str,
        body: Bytes,
    ) -> Result<Answer> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url.set_query(Some(query).filter(|query| !query.is_empty()));
        let mut request = self.http.request(method, url);
        if let Some(login) = &self.login {
            request = request.header(AUTHORIZATION, login);
        }
        if !body.is_empty() {
            let kind = if path == ["_bulk"] { "application/x-ndjson" } else { "application/json" };
            request = request.header(CONTENT_TYPE, kind).body(body);
        }
        let response = request.send().await.map_err(http_client::describe)?;
        let (status, body) = (response.status(), http_client::body(response, MAX_ANSWER_BYTES).await?);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(Failure::Definite(format!("an answer has more than {} MiB", MAX_ANSWER_BYTES >> 20)));
        }
        Ok(Answer { status, body })
    }

    /// As [`Self::send`]. A `body` of null sends none.
    pub(super) async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &str,
        body: Value,
    ) -> Result<Answer> {
        self.send(method, path, query, if body.is_null() { Bytes::new() } else { body.to_string().into() })
            .await
    }
}
