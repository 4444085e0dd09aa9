//! Internal to canal: writes a first configuration.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use canal_server::{SourceSettings, SslMode};

use super::{Document, Overrides, ServerConfig, files};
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

/// Adds to `dir` the destination `name`, which follows `tables` of `source`, or all of them. A main file
/// that is there already stays as it is. Returns the files that were written.
pub fn write(
    dir: &Path,
    name: &str,
    source: &SourceSettings,
    tables: Option<&str>,
) -> Result<Vec<PathBuf>, BoxError> {
    canal_server::check_destination(name)?;
    if files::is_reserved(name) {
        return Err(format!("a folder named {name} is passed over by the server; choose another name").into());
    }
    let text = instance_text(source, tables)?;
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

fn instance_text(source: &SourceSettings, tables: Option<&str>) -> io::Result<String> {
    let tls = &source.node.tls;
    let mode = match tls.mode {
        SslMode::Disabled => "disabled",
        SslMode::Preferred => "preferred",
        SslMode::Required => "required",
        SslMode::VerifyCa => "verify_ca",
        _ => "verify_identity",
    };
    let mut certificates = String::new();
    for (key, path) in [("ca", &tls.ca), ("certificate", &tls.certificate), ("key", &tls.key)] {
        if let Some(path) = path {
            certificates += &format!("{key} = {}\n", literal(&std::path::absolute(path)?.to_string_lossy()));
        }
    }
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
mode = \"{mode}\"
{certificates}
[filter]
# Regular expressions for the whole of schema.table. Single quotes keep the backslashes.
{tables}
"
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
        write(dir.path(), &format!("d{number}"), &source, None).unwrap();
        let config = ServerConfig::load(dir.path(), &Overrides::default().variable("a", "x")).unwrap();
        let (settings, warnings) = config.instance(&format!("d{number}")).unwrap();
        assert_eq!((settings.sources, warnings), (vec![source], vec![]), "{password:?}");
    }
}
