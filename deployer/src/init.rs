//! `canal init`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use canal_instance_manager::starter::{self, Target};
use canal_instance_manager::{Mode, Overrides, ServerConfig};
use canal_server::TargetKind;

use crate::changes::url;
use crate::text::shell_word;

#[derive(clap::Args)]
pub(crate) struct Init {
    /// mysql://user:password@host:port/database?ssl-mode=required. All but the user and the host may be left
    /// out; MYSQL_PWD can hold the password, and a database limits the filter to its tables
    url: String,
    /// Keep a copy of the tables here: postgres://user:password@host:port/database; mysql:// or clickhouse://, whose
    /// database then gets all of them; elasticsearch://, opensearch:// or redis://. For TLS write clickhouse+https://,
    /// elasticsearch+https:// or rediss://. CANAL_TARGET_PASSWORD or PGPASSWORD can hold the password. A plain
    /// http:// or https:// URL is a webhook, which gets each change as JSON
    #[arg(long, value_name = "URL")]
    to: Option<String>,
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
        let target = self.to.as_deref().map(target).transpose()?;
        if let Some(Target::Copy(target)) = &target
            && target.address == source.node.address
        {
            ensure!(
                database.is_some() && target.database.is_some() && target.database != database,
                "--to is the source's own server; end each URL with a database, and let the two differ"
            );
        }
        let name = self.name.or(database).unwrap_or_else(|| "example".to_owned());
        let written = starter::write(&self.conf, &name, &source, tables.as_deref(), target.as_ref())
            .map_err(|error| anyhow!(error))?;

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
        let start = format!("  canal check --conf {conf}\n  canal run --conf {conf}");
        let next = match target {
            None => format!(
                "Check the database, then start the server. Clients subscribe to the destination {name}.\n\n{start}"
            ),
            Some(Target::Webhook(_)) => {
                format!(
                    "Check the configuration, then start the server. It posts each change from then on.\n\n{start}"
                )
            }
            Some(target) => format!(
                "Check both databases, then start the server. It copies the tables, and keeps the copy current.\n\n\
                 {start}\n\nWhile it runs, see how far it has got, and prove that the copy is exact:\n\n  \
                 canal status --conf {conf}\n  canal verify {} --sink {} --conf {conf}",
                shell_word(&name),
                target.sink()
            ),
        };
        Ok(writeln!(out, "\n{next}")?)
    }
}

/// MYSQL_PWD is the source's, and so goes to no other server.
fn target(text: &str) -> anyhow::Result<Target> {
    let mut target = Target::parse(text).map_err(|error| anyhow!("--to: {error}"))?;
    if let Target::Copy(url) = &mut target {
        let of_postgres = || std::env::var("PGPASSWORD").ok().filter(|_| url.kind == TargetKind::Postgres);
        let spare = std::env::var("CANAL_TARGET_PASSWORD").ok().or_else(of_postgres);
        url.password = url.password.take().or(spare.map(Into::into));
    }
    Ok(target)
}
