//! Internal to canal: writes a first configuration.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use canal_server::{SourceSettings, SslMode, TargetKind, TlsSettings};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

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

/// The name of the sink that keeps a copy.
pub const SINK: &str = "copy";

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// Adds to `dir` the destination `name`, which follows `tables` of `source`, or all of them, and keeps a copy of
/// them in `target`. A main file that is there already stays as it is. Returns the files that were written.
pub fn write(
    dir: &Path,
    name: &str,
    source: &SourceSettings,
    tables: Option<&str>,
    target: Option<&DatabaseUrl>,
) -> Result<Vec<PathBuf>, BoxError> {
    canal_server::check_destination(name)?;
    if files::is_reserved(name) {
        return Err(format!("a folder named {name} is passed over by the server; choose another name").into());
    }
    let mut text = instance_text(source, tables)?;
    if let Some(target) = target {
        text += &sink_text(target, tables)?;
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

/// `${:$}` is a placeholder that always gives `$`, and what a placeholder gives is not looked at again.
fn literal(text: &str) -> String {
    toml::Value::from(text.replace("${", "${:$}{")).to_string()
}

fn tls_text(tls: &TlsSettings) -> io::Result<String> {
    let mode = match tls.mode {
        SslMode::Disabled => "disabled",
        SslMode::Preferred => "preferred",
        SslMode::Required => "required",
        SslMode::VerifyCa => "verify_ca",
        _ => "verify_identity",
    };
    let mut text = format!("mode = \"{mode}\"\n");
    for (key, path) in [("ca", &tls.ca), ("certificate", &tls.certificate), ("key", &tls.key)] {
        if let Some(path) = path {
            text += &format!("{key} = {}\n", literal(&std::path::absolute(path)?.to_string_lossy()));
        }
    }
    Ok(text)
}

fn instance_text(source: &SourceSettings, tables: Option<&str>) -> io::Result<String> {
    let tls = tls_text(&source.node.tls)?;
    let tables = match tables {
        Some(tables) => format!("tables = [{}]", literal(tables)),
        None => "# tables = ['shop\\..*', 'crm\\.customers']\nexclude_tables = ['mysql\\..*']".to_owned(),
    };
    let [address, user, password] =
        [&source.node.address.to_string(), &source.user, source.password.expose()].map(literal);
    Ok(format!(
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
    ))
}

fn sink_text(target: &DatabaseUrl, tables: Option<&str>) -> Result<String, BoxError> {
    let (kind, encoded) = (target.kind.name(), |text| utf8_percent_encode(text, ENCODED));
    let mut url = format!("{kind}://{}@{}", encoded(&target.user), target.address);
    let mut routes = r#"# routes = [{ from = 'shop\.orders_\d+', to = "reports.orders" }]"#.to_owned();
    match (target.kind, &target.database) {
        (TargetKind::MySql, Some(database)) if database.contains('.') => {
            return Err("a route cannot lead to a database with a dot in its name; choose another".into());
        }
        (TargetKind::MySql, Some(database)) => {
            routes = format!(
                "routes = [{{ from = {}, to = {} }}]",
                literal(tables.unwrap_or(".*")),
                literal(database)
            );
        }
        (_, Some(database)) => url += &format!("/{}", encoded(database)),
        (_, None) => {}
    }
    let password = target.password.clone().unwrap_or_default();
    let ([url, password], tls) = ([&url, password.expose()].map(literal), tls_text(&target.tls)?);
    Ok(format!(
        "
# A copy of those tables: first the rows that they hold, and then each change.
[sinks.{SINK}]
type = \"{kind}\"
# The account creates and alters tables there, and keeps its checkpoint in `canal`.
url = {url}
password = {password}
# A table that no route matches keeps its names.
{routes}

[sinks.{SINK}.tls]
{tls}"
    ))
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
        let name = utf8_percent_encode(&password, ENCODED);
        let url: DatabaseUrl = format!("postgres://u{name}:{name}@[::1]/d{name}").parse().unwrap();
        write(dir.path(), &format!("d{number}"), &source, None, Some(&url)).unwrap();
        let config = ServerConfig::load(dir.path(), &Overrides::default().variable("a", "x")).unwrap();
        let (settings, warnings) = config.instance(&format!("d{number}")).unwrap();
        let target = settings.sinks[0].broker.target().unwrap();
        assert_eq!((&target.user, target.password.expose()), (&url.user, &*password));
        assert_eq!((&target.address, &target.database), (&url.address, &url.database));
        assert_eq!((settings.sources, warnings), (vec![source], vec![]), "{password:?}");
    }
}
