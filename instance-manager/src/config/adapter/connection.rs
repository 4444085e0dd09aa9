//! Where an adapter writes to, and how it logs in there. No message quotes a URL, which may hold a password.

use std::collections::BTreeMap;

use canal_server::{Address, SslMode, TargetKind};
use url::Url;

use super::yaml::Node;
use crate::config::Result;
use crate::config::database_url::{DatabaseUrl, encoded};
use crate::config::literal::{tls_lines, verbatim};

pub(super) struct Connection {
    pub url: DatabaseUrl,
    /// Where a table is whose mapping names no database.
    pub database: Option<String>,
    /// As our files say it, with its placeholders.
    password: String,
    other_nodes: Vec<Address>,
}

impl Connection {
    /// `properties` are those of an `rdb` or a `clickhouse` adapter.
    pub(super) fn of_jdbc(properties: &Node) -> Result<Self> {
        let written = properties.get("jdbc.url");
        let jdbc = Jdbc::read(&written)?;
        let user = properties.get("jdbc.username").text()?.or(jdbc.option("user").cloned());
        let user = match user {
            Some(user) => user,
            None if jdbc.kind == TargetKind::ClickHouse => "default".to_owned(),
            None => properties.get("jdbc.username").require("the account that writes")?,
        };
        let mode = jdbc.ssl_mode().map(|mode| format!("?ssl-mode={}", encoded(mode))).unwrap_or_default();
        let scheme = if jdbc.is_https() { "clickhouse+https" } else { jdbc.kind.name() };
        let (host, path) = (jdbc.url.authority().rsplit('@').next().unwrap_or_default(), jdbc.url.path());
        let url = DatabaseUrl::parse(&format!("{scheme}://{}@{host}{path}{mode}", encoded(&user)), jdbc.kind);
        let mut url = url.map_err(|message| written.place.error(message))?;
        if jdbc.options.keys().any(|name| name.ends_with("keystoreurl")) {
            let message =
                "Java key stores are not supported; remove it here, and give the sink tls.ca in PEM";
            return Err(written.place.error(message));
        }
        let file = |name| jdbc.option(name).map(|path| written.path(path.clone())).transpose();
        url.tls.ca = file("sslrootcert")?;
        url.tls.certificate = file("sslcert")?;
        url.tls.key = file("sslkey")?;
        let database = match jdbc.kind {
            TargetKind::Postgres => {
                let first = jdbc.option("currentschema").and_then(|all| all.split(',').next());
                Some(first.unwrap_or("public").trim_matches('"').to_owned())
            }
            TargetKind::ClickHouse => url.database.take().or(Some("default".to_owned())),
            _ => url.database.take(),
        };
        let password = Some(properties.get("jdbc.password").secret()?).filter(|text| !text.is_empty());
        let password = password.or(jdbc.option("password").map(|text| verbatim(text))).unwrap_or_default();
        Ok(Self { url, database, password, other_nodes: Vec::new() })
    }

    /// `adapter` is an `es7` or an `es8`.
    pub(super) fn of_elasticsearch(adapter: &Node, has_modes: bool) -> Result<Self> {
        // A login that has lost the space behind its colon must not be passed over.
        adapter.get("properties").children()?;
        let (hosts, mode) = (adapter.get("hosts"), adapter.get("properties.mode"));
        let is_rest = mode.text()?.is_some_and(|mode| ["rest", "http"].contains(&&*mode.to_lowercase()));
        if has_modes && !is_rest {
            let message =
                "the transport protocol is not supported; set this to rest, and give `hosts` the HTTP port";
            return Err(mode.place.error(message));
        }
        let parse = |host: &String| {
            let scheme = if host.contains("://") { "" } else { "http://" };
            DatabaseUrl::parse(&format!("{scheme}{host}"), TargetKind::Elasticsearch).ok()
        };
        let urls = hosts.texts()?.iter().map(parse).collect::<Option<Vec<_>>>().unwrap_or_default();
        let Some((first, others)) = urls.split_first() else {
            return Err(hosts
                .place
                .error("expected host:port or an https:// URL, or several between commas"));
        };
        if others.iter().any(|url| (url.is_secure, &url.path) != (first.is_secure, &first.path)) {
            return Err(hosts
                .place
                .error("a sink reaches all nodes in one way; give them the same scheme and path"));
        }
        let (mut url, ca) = (first.clone(), adapter.get("properties.security.ca.path"));
        url.tls.ca = ca.text()?.filter(|_| url.is_secure).map(|path| ca.path(path)).transpose()?;
        let mut password = url.password.take().map(|it| verbatim(it.expose())).unwrap_or_default();
        if let Some(login) = login(&adapter.get("properties.security.auth"))? {
            (url.user, password) = login;
        }
        let other_nodes = others.iter().map(|url| url.address.clone()).collect();
        Ok(Self { url, database: None, password, other_nodes })
    }

    /// The keys of a sink that writes there.
    pub(super) fn lines(&self) -> String {
        let (kind, url) = (self.url.kind.name(), toml::Value::from(verbatim(&self.url.written())));
        let mut lines =
            format!("type = \"{kind}\"\nurl = {url}\npassword = {}\n", toml::Value::from(&*self.password));
        if !self.other_nodes.is_empty() {
            let nodes: Vec<_> = self.other_nodes.iter().map(Address::to_string).collect();
            lines += &format!("nodes = {}\n", toml::Value::from(nodes));
        }
        if self.url.kind.is_sql() || self.url.tls.mode != SslMode::Disabled {
            lines += &tls_lines("tls.", &self.url.tls);
        }
        lines
    }
}

/// The user, and the password as our files say it.
fn login(auth: &Node) -> Result<Option<(String, String)>> {
    let kept = auth.secret()?;
    if let Some((user, password)) = kept.trim().split_once(':').filter(|(user, _)| !user.contains("${")) {
        return Ok(Some((user.to_owned(), password.to_owned())));
    }
    let Some(text) = auth.text()? else { return Ok(None) };
    let (user, password) = text.split_once(':').ok_or_else(|| auth.place.error("expected user:password"))?;
    Ok(Some((user.to_owned(), verbatim(password))))
}

pub(super) struct Jdbc {
    pub kind: TargetKind,
    pub url: Url,
    /// By their names in lower case.
    options: BTreeMap<String, String>,
}

impl Jdbc {
    pub(super) fn read(written: &Node) -> Result<Self> {
        let text = written.require("a URL such as jdbc:mysql://host:3306/database")?;
        let (driver, rest) = text.split_once("://").unwrap_or_default();
        let (kind, scheme) = match &*driver.to_lowercase() {
            "jdbc:mysql" | "jdbc:mariadb" => (TargetKind::MySql, "db"),
            "jdbc:postgresql" => (TargetKind::Postgres, "db"),
            "jdbc:clickhouse" | "jdbc:clickhouse:http" | "jdbc:ch" | "jdbc:ch:http" => {
                (TargetKind::ClickHouse, "db")
            }
            "jdbc:clickhouse:https" | "jdbc:ch:https" => (TargetKind::ClickHouse, "secure"),
            _ => {
                return Err(written.place.error(
                    "no sink writes there; only jdbc:mysql://, jdbc:mariadb://, jdbc:postgresql:// and \
                     jdbc:clickhouse:// can be carried over",
                ));
            }
        };
        let has_one_host = |url: &Url| url.host_str().is_some_and(|host| !host.contains(','));
        let url = Url::parse(&format!("{scheme}://{rest}")).ok().filter(has_one_host);
        let url = url.ok_or_else(|| written.place.error("expected one host:port behind the `//`"))?;
        let options =
            url.query_pairs().map(|(name, value)| (name.to_lowercase(), value.into_owned())).collect();
        Ok(Self { kind, url, options })
    }

    fn option(&self, name: &str) -> Option<&String> {
        self.options.get(name)
    }

    fn says(&self, name: &str, word: &str) -> bool {
        self.option(name).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    fn is_https(&self) -> bool {
        self.kind == TargetKind::ClickHouse && (self.url.scheme() == "secure" || self.says("ssl", "true"))
    }

    /// What its driver's options come to, in the words of a URL of ours.
    fn ssl_mode(&self) -> Option<&str> {
        match self.kind {
            TargetKind::ClickHouse => (self.is_https() && self.says("sslmode", "none")).then_some("required"),
            _ if self.says("sslmode", "trust") => Some("required"),
            _ if let Some(mode) = self.option("sslmode") => Some(mode),
            _ if self.says("usessl", "false") || self.says("ssl", "false") => Some("disabled"),
            _ if self.says("ssl", "true") => Some("verify-full"),
            _ if self.says("verifyservercertificate", "true") => Some("verify-ca"),
            _ => self.says("requiressl", "true").then_some("required"),
        }
    }
}
