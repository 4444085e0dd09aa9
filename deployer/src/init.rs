//! `canal init`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::anyhow;
use canal_instance_manager::{Mode, Overrides, ServerConfig, starter};

use crate::changes::url;
use crate::text::shell_word;

#[derive(clap::Args)]
pub(crate) struct Init {
    /// mysql://user:password@host:port/database?ssl-mode=required. All but the user and the host may be left
    /// out; MYSQL_PWD can hold the password, and a database limits the filter to its tables
    url: String,
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = "conf", env = "CANAL_CONF")]
    conf: PathBuf,
    /// The destination's name; by default that of the database, or `example`
    #[arg(long)]
    name: Option<String>,
}

impl Init {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let (source, database) = url::parse(&self.url, std::env::var("MYSQL_PWD").ok())?;
        let tables = database.as_deref().map(url::tables_of);
        let name = self.name.or(database).unwrap_or_else(|| "example".to_owned());
        let written =
            starter::write(&self.conf, &name, &source, tables.as_deref()).map_err(|error| anyhow!(error))?;

        let mut out = std::io::stdout().lock();
        written.iter().try_for_each(|path| writeln!(out, "wrote {}", path.display()))?;
        let running =
            ServerConfig::load(&self.conf, &Overrides::from_env()).and_then(|config| config.destinations());
        if running.is_ok_and(|all| !all.iter().any(|it| it.name == name && it.mode == Mode::Files)) {
            writeln!(
                out,
                "\nThe main file does not run {name} from its folder yet; add it to the destinations there."
            )?;
        }
        let conf = shell_word(&self.conf.to_string_lossy());
        Ok(writeln!(
            out,
            "\nCheck the database, then start the server. Clients subscribe to the destination {name}.\n\n  \
             canal check --conf {conf}\n  canal run --conf {conf}"
        )?)
    }
}
