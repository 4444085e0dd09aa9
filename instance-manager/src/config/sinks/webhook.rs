//! The settings of a webhook. No message quotes its URL, which may hold a token.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use canal_server::{HttpSettings, Secret};

use super::{brokers, target};
use crate::config::database_url::webhook_url;
use crate::config::view::View;
use crate::config::{Result, table};

pub(super) fn settings(view: &View) -> Result<Box<HttpSettings>> {
    let text: String = view.require(table::TARGET_URL, "a URL such as https://example.com/changes")?;
    let written = view.value(table::TARGET_URL)?;
    let url = webhook_url(&text).map_err(|message| written.place.error(message))?;
    let mut http = HttpSettings::new(url.as_str());
    let tls = brokers::tls(view, url.scheme() == "https")?;
    if url.scheme() == "https" {
        http.tls = tls;
    } else if tls != Default::default() {
        view.warn(&written.place, "the keys for TLS have no effect on an http:// URL; write https://");
    }
    http.password = target::password(view, url.password().is_some())?.unwrap_or_default();
    http.headers = view.get::<Option<_>>(table::HEADERS)?.unwrap_or_default();
    http.secret = secret(view)?;
    http.max_request_bytes = view.get(table::MAX_REQUEST)?;
    Ok(Box::new(http))
}

fn secret(view: &View) -> Result<Option<Secret>> {
    let Some(value) = view.one_of(&[table::SIGNING_SECRET, table::SIGNING_SECRET_FILE])? else {
        return Ok(None);
    };
    let secret = view.secret_of(&value)?;
    let text = secret.expose().trim();
    let is_key = |key| BASE64_STANDARD.decode(key).is_ok_and(|bytes| !bytes.is_empty());
    if text.is_empty() || !text.strip_prefix("whsec_").is_none_or(is_key) {
        return Err(value.place.error("expected whsec_ and a key in base64, or else the key itself"));
    }
    Ok(Some(text.into()))
}
