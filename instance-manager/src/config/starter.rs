//! Internal to canal: writes a first configuration.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use canal_server::{Secret, SourceSettings, SslMode, TargetKind};

use super::database_url::webhook_url;
use super::literal::{tls_lines, verbatim};
use super::{DatabaseUrl, Document, Overrides, ServerConfig, files};
use crate::BoxError;

const MAIN: &str = r#"# The server. Each subfolder with an instance.toml is one destination.

# The address of every listener. Set the passwords below before you open it to "0.0.0.0".
bind = "127.0.0.1"

[client]
port = 11111
# user = "canal"
# password = "${CANAL_PASSWORD}"

[http]
port = 11112

[admin]
# user = "admin"
# password = "${CANAL_ADMIN_PASSWORD}"
"#;

/// Where the changes go.
pub enum Target {
    /// A database or a store, which keeps a copy.
    Copy(Box<DatabaseUrl>),
    /// A webhook's URL.
    Webhook(Secret),
}

impl Target {
    /// The scheme tells which it is.
    pub fn parse(text: &str) -> Result<Self, String> {
        match DatabaseUrl::kind_of(text) {
            Some(kind) => Ok(Self::Copy(DatabaseUrl::parse(text, kind)?.into())),
            None if text.trim().to_ascii_lowercase().starts_with("http") => {
                Ok(Self::Webhook(webhook_url(text)?.as_str().into()))
            }
            None => Err(
                "begin the URL with mysql://, postgres://, elasticsearch://, opensearch://, clickhouse:// \
                         or redis://, or for a webhook with http:// or https://"
                    .to_owned(),
            ),
        }
    }

    /// The name of its sink.
    pub fn sink(&self) -> &'static str {
        if let Self::Copy(_) = self { "copy" } else { "hook" }
    }
}

/// Adds to `dir` the destination `name`, which follows `tables` of `source`, or all of them, and delivers them to
/// `target`. A main file that is there already stays as it is. Returns the files that were written.
pub fn write(
    dir: &Path,
    name: &str,
    source: &SourceSettings,
    tables: Option<&str>,
    target: Option<&Target>,
) -> Result<Vec<PathBuf>, BoxError> {
    canal_server::check_destination(name)?;
    if files::is_reserved(name) {
        return Err(format!("a folder named {name} is passed over by the server; choose another name").into());
    }
    let mut text = instance_text(source, tables);
    if let Some(target) = target {
        text += &match target {
            Target::Copy(url) => copy_text(target.sink(), url, tables)?,
            Target::Webhook(url) => webhook_text(target.sink(), url),
        };
    }
    let main = ServerConfig::parse(
        dir,
        &Document::toml("canal.toml", MAIN),
        &Overrides::default(),
        files::read_text,
    )?;
    let read = main.parse_instance(name, Some(&Document::toml("the URL", &*text)), None)?.0.sources.remove(0);
    if (&read.user, &read.password) != (&source.user, &source.password) {
        return Err("the user's name begins or ends with a space, which a setting cannot".into());
    }
    let folder = dir.join(name);
    if let Some(old) = files::find(&folder, files::INSTANCE)? {
        return Err(format!(
            "{} is there already, and is left as it is; choose another name or folder",
            old.display()
        )
        .into());
    }
    let mut new =
        Vec::from_iter(files::find(dir, files::MAIN)?.is_none().then(|| (dir.join("canal.toml"), MAIN)));
    new.push((folder.join("instance.toml"), &text));
    for (path, text) in &new {
        create(path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(new.into_iter().map(|(path, _)| path).collect())
}

/// Whole or not at all. A temporary file is made with owner-only rights, and keeps them.
fn create(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.persist_noclobber(path).map(drop)?)
}

fn literal(text: &str) -> String {
    toml::Value::from(verbatim(text)).to_string()
}

fn instance_text(source: &SourceSettings, tables: Option<&str>) -> String {
    let tls = tls_lines("", &source.node.tls);
    let tables = match tables {
        Some(tables) => format!("tables = [{}]", literal(tables)),
        None => "# tables = ['shop\\..*', 'crm\\.customers']\nexclude_tables = ['mysql\\..*']".to_owned(),
    };
    let [address, user, password] =
        [&source.node.address.to_string(), &source.user, source.password.expose()].map(literal);
    format!(
        "# One destination, named after its folder.

[source]
address = {address}
# The account needs SELECT, REPLICATION SLAVE and REPLICATION CLIENT.
user = {user}
password = {password}
# Resume by GTID set instead of file and offset.
# gtid = true

[source.tls]
{tls}
[filter]
# Regular expressions for the whole of schema.table. Single quotes keep the backslashes.
{tables}
"
    )
}

fn copy_text(sink: &str, target: &DatabaseUrl, tables: Option<&str>) -> Result<String, BoxError> {
    let (kind, mut url) = (target.kind.name(), target.clone());
    let mut routes = r#"# routes = [{ from = 'shop\.orders_\d+', to = "reports.orders" }]"#.to_owned();
    if let Some(database) =
        url.database.take_if(|_| matches!(target.kind, TargetKind::MySql | TargetKind::ClickHouse))
    {
        if database.contains('.') {
            return Err("a route cannot lead to a database with a dot in its name; choose another".into());
        }
        routes = format!(
            "routes = [{{ from = {}, to = {} }}]",
            literal(tables.unwrap_or(".*")),
            literal(&database)
        );
    }
    let (account, more) = match target.kind {
        TargetKind::MySql | TargetKind::Postgres => {
            ("The account creates and alters tables there, and keeps its checkpoint in `canal`.", "")
        }
        TargetKind::ClickHouse => ("The account creates and alters tables there.", ""),
        TargetKind::Elasticsearch => (
            "The account creates indexes and writes to them. An api_key can stand for it.",
            "# Each table is an index, unless documents are the rows of a SELECT:\n\
             # documents = [{ index = \"sales\", id = \"id\", sql = \"SELECT s.id, s.total FROM shop.sale s\" }]\n",
        ),
        TargetKind::Redis => (
            "The account sets, deletes and scans keys.",
            "# Each row is a hash, under database:table:key. The other modes are json, delete and stream.\n\
             # mode = \"hash\"\n# key = \"user:{id}\"\n",
        ),
    };
    let password = target.password.clone().unwrap_or_default();
    let [url, password] = [&url.written(), password.expose()].map(literal);
    let has_tls = target.kind.is_sql() || target.tls.mode != SslMode::Disabled;
    let tls =
        if has_tls { format!("\n[sinks.{sink}.tls]\n{}", tls_lines("", &target.tls)) } else { String::new() };
    Ok(format!(
        "
# A copy of those tables: first the rows that they hold, and then each change.
[sinks.{sink}]
type = \"{kind}\"
# {account}
url = {url}
password = {password}
# A table that no route matches keeps its names.
{routes}
{more}{tls}"
    ))
}

fn webhook_text(sink: &str, url: &Secret) -> String {
    format!(
        r#"
# Each change of those tables, as JSON. A 2xx confirms a request.
[sinks.{sink}]
type = "http"
url = {}
# Signs each request, as Standard Webhooks does.
# secret = "${{WEBHOOK_SECRET}}"
# headers = {{ Authorization = "Bearer ${{WEBHOOK_TOKEN}}" }}
# Begin with the rows that the tables hold.
# snapshot = "initial"
"#,
        literal(url.expose())
    )
}

#[test]
fn any_password_is_read_back_as_it_was() {
    let (mut random, dir) = (fastrand::Rng::with_seed(8), tempfile::tempdir().unwrap());
    let pieces =
        ["${", "}", "$", "{", ":", "'", "\"", "\\", "\n", "\r", "\t", " ", "\0", "#", "密", "a", "'''"];
    for number in 0..200 {
        let password: String =
            (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let source = SourceSettings::new(canal_server::Address::new("::1", 3306), "o'${x}", &*password);
        let name = super::database_url::encoded(&password);
        let to = Target::parse(&format!("postgres://u{name}:{name}@[::1]/d{name}")).unwrap();
        write(dir.path(), &format!("d{number}"), &source, None, Some(&to)).unwrap();
        let Target::Copy(url) = to else { panic!("it is no webhook") };
        let config = ServerConfig::load(dir.path(), &Overrides::default().variable("a", "x")).unwrap();
        let (settings, warnings) = config.instance(&format!("d{number}")).unwrap();
        let target = settings.sinks[0].broker.target().unwrap();
        assert_eq!((&target.user, target.password.expose()), (&url.user, &*password));
        assert_eq!((&target.address, &target.database), (&url.address, &url.database));
        assert_eq!((settings.sources, warnings), (vec![source], vec![]), "{password:?}");
    }
}
