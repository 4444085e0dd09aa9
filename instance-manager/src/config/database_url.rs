//! Internal to canal: the URL of a database, a store or a webhook. No error quotes it, since it may hold a password.

use std::path::PathBuf;

use canal_server::TargetKind::{ClickHouse, Elasticsearch, MySql, Postgres, Redis};
use canal_server::{Address, Secret, SslMode, TargetKind, TlsSettings};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Each scheme, with its kind, its usual port and whether it asks for TLS.
const SCHEMES: [(&str, TargetKind, u16, bool); 12] = [
    ("mysql", MySql, 3306, false),
    ("mariadb", MySql, 3306, false),
    ("postgres", Postgres, 5432, false),
    ("postgresql", Postgres, 5432, false),
    ("elasticsearch", Elasticsearch, 9200, false),
    ("elasticsearch+https", Elasticsearch, 9200, true),
    ("opensearch", Elasticsearch, 9200, false),
    ("opensearch+https", Elasticsearch, 9200, true),
    ("clickhouse", ClickHouse, 8123, false),
    ("clickhouse+https", ClickHouse, 8443, true),
    ("redis", Redis, 6379, false),
    ("rediss", Redis, 6379, true),
];

/// `mysql://user:password@host:port/database?ssl-mode=required`, or the same for another kind of target.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct DatabaseUrl {
    pub kind: TargetKind,
    pub address: Address,
    /// Only a store's may be empty.
    pub user: String,
    pub password: Option<Secret>,
    pub database: Option<String>,
    /// Elasticsearch has this in place of a database: nothing, or such as `/search`.
    pub(super) path: String,
    pub tls: TlsSettings,
    /// Whether the URL names the mode in `tls`.
    pub(super) has_ssl_mode: bool,
    /// Whether its scheme asks for TLS.
    pub(super) is_secure: bool,
}

pub(super) fn example(kind: TargetKind) -> &'static str {
    match kind {
        MySql => "mysql://user:password@host:port",
        Postgres => "postgres://user:password@host:port/database",
        Elasticsearch => "https://user:password@host:9200",
        ClickHouse => "http://user:password@host:8123",
        Redis => "redis://user:password@host:6379/0",
    }
}

impl DatabaseUrl {
    /// `expected` tells whose an `http` or `https` URL is. Any other scheme tells that itself.
    pub fn parse(text: &str, expected: TargetKind) -> Result<Self, String> {
        let wrong =
            || format!("expected {}, with any of #/?% in the password percent-encoded", example(expected));
        let url = url::Url::parse(text.trim()).map_err(|_| wrong())?;
        let (_, kind, usual_port, is_secure) = match (url.scheme(), expected) {
            ("http", Elasticsearch | ClickHouse) => ("", expected, 80, false),
            ("https", Elasticsearch | ClickHouse) => ("", expected, 443, true),
            (scheme, _) => SCHEMES.into_iter().find(|row| row.0 == scheme).ok_or_else(wrong)?,
        };
        // With a bare `/`, `?` or `#` in the password, the real host would land in a later part.
        let is_sound = url.fragment().is_none() && !url.path().contains('@');
        let has_user = !kind.is_sql() || !url.username().is_empty();
        let host =
            url.host_str().filter(|host| is_sound && has_user && !host.is_empty()).ok_or_else(wrong)?;
        let decode = |part| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| wrong());
        let (mut tls, mode) = options(&url)?;
        tls.mode = mode.unwrap_or(match (kind.is_sql(), tls.ca.is_some()) {
            // As the databases' own clients do.
            (true, true) => SslMode::VerifyCa,
            (true, false) => SslMode::Preferred,
            (false, false) if !is_secure => SslMode::Disabled,
            (false, _) => SslMode::VerifyIdentity,
        });
        let path = url.path().trim_end_matches('/');
        let (path, database) = if kind == Elasticsearch { (path, "") } else { ("", path.trim_matches('/')) };
        if kind == Redis && !database.is_empty() && database.parse::<u32>().is_err() {
            return Err("Redis's databases have numbers; end the URL with one, as in redis://host/0".into());
        }
        Ok(Self {
            kind,
            address: Address::new(host.trim_matches(['[', ']']), url.port().unwrap_or(usual_port)),
            user: decode(url.username())?,
            password: url.password().map(decode).transpose()?.map(Secret::from),
            database: Some(decode(database)?).filter(|name| !name.is_empty()),
            path: path.to_owned(),
            tls,
            has_ssl_mode: mode.is_some(),
            is_secure,
        })
    }

    /// The kind that the scheme of `text` stands for.
    pub fn kind_of(text: &str) -> Option<TargetKind> {
        let (scheme, _) = text.trim().split_once("://")?;
        SCHEMES.into_iter().find(|row| row.0.eq_ignore_ascii_case(scheme)).map(|row| row.1)
    }

    /// As a sink's `url`, which has no password and no options.
    pub(super) fn written(&self) -> String {
        let scheme = match (self.kind, self.is_secure) {
            (Elasticsearch | ClickHouse, false) => "http",
            (Elasticsearch | ClickHouse, true) => "https",
            (Redis, true) => "rediss",
            (kind, _) => kind.name(),
        };
        let user = if self.user.is_empty() { String::new() } else { encoded(&self.user) + "@" };
        let database = self.database.as_ref().map(|name| format!("/{}", encoded(name))).unwrap_or_default();
        format!("{scheme}://{user}{}{}{database}", self.address, self.path)
    }
}

pub(super) fn encoded(text: &str) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
    utf8_percent_encode(text, ENCODED).to_string()
}

pub(super) fn webhook_url(text: &str) -> Result<url::Url, &'static str> {
    let is_sound = |url: &url::Url| matches!(url.scheme(), "http" | "https") && url.fragment().is_none();
    let url = url::Url::parse(text.trim()).ok().filter(is_sound);
    url.ok_or("expected an http:// or https:// URL, with any # in it percent-encoded")
}

/// They have the names of MySQL's client, or those of PostgreSQL's.
fn options(url: &url::Url) -> Result<(TlsSettings, Option<SslMode>), String> {
    let (mut tls, mut mode) = (TlsSettings::default(), None);
    for (key, value) in url.query_pairs() {
        let path = Some(PathBuf::from(&*value));
        match &*key.to_ascii_lowercase().replace(['-', '_'], "") {
            "sslmode" => mode = Some(value.to_ascii_lowercase().replace('_', "-")),
            "sslca" | "sslrootcert" => tls.ca = path,
            "sslcert" => tls.certificate = path,
            "sslkey" => tls.key = path,
            _ => return Err("the URL's options are ssl-mode, ssl-ca, ssl-cert and ssl-key".into()),
        }
    }
    let parse = |mode: String| match &*mode {
        "disable" => Ok(SslMode::Disabled),
        "allow" | "prefer" => Ok(SslMode::Preferred),
        "require" if tls.ca.is_some() => Ok(SslMode::VerifyCa),
        "require" => Ok(SslMode::Required),
        "verify-full" => Ok(SslMode::VerifyIdentity),
        other => other.parse().map_err(|error| format!("ssl-mode: {error}")),
    };
    let mode = mode.map(parse).transpose()?;
    Ok((tls, mode))
}
