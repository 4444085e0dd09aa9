//! The HTTP client of every sink that has one.

use std::time::Duration;

use canal_model::Address;
use canal_tls::{SslMode, TlsSettings};
use reqwest::{Client, Response, StatusCode};

use crate::{Error, Result};

/// `timeout` is how long the server may take to accept a connection, or be silent while an answer is due.
pub async fn client(tls: &TlsSettings, timeout: Duration) -> Result<Client> {
    let tls = canal_tls::client_config(tls).await.map_err(Error::transient)?;
    // A proxy, or a redirect that is not looked at, would hand the login to somebody else.
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .tcp_keepalive(canal_common::KEEPALIVE)
        .connect_timeout(timeout)
        .read_timeout(timeout);
    builder.build().map_err(describe)
}

/// Such as `https://host:9200`.
pub fn origin(tls: &TlsSettings, address: &Address) -> String {
    format!("{}://{address}", if tls.mode == SslMode::Disabled { "http" } else { "https" })
}

/// Whether the same request may succeed later.
pub fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
}

/// An answer's body, which is cut off once it is longer than `most_bytes`.
pub async fn body(mut response: Response, most_bytes: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= most_bytes
        && let Some(chunk) = response.chunk().await.map_err(describe)?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// With all its causes, and without the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Error::Transient(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
