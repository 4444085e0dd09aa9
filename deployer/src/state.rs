//! `canal state`.

use std::io::Write;

use anyhow::{Context, anyhow, ensure};
use canal_instance_manager::ConfigSource;
use canal_server::preflight::counted;
use canal_server::{Storage, StorageSettings};

use crate::conf::Conf;

#[derive(clap::Subcommand)]
pub(crate) enum StateCommand {
    /// Copy the cursors and the schema history of a stopped destination, and check the copy
    #[command(after_help = examples!("canal state move shop --from zookeeper --to mysql"))]
    Move {
        /// The destination's name
        destination: String,
        /// Where they are. They are left as they are there
        #[arg(long, value_enum, ignore_case = true, value_name = "STORAGE")]
        from: Kind,
        /// Where they go
        #[arg(long, value_enum, ignore_case = true, value_name = "STORAGE")]
        to: Kind,
        /// Replace the cursors that are there already
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        conf: Conf,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Kind {
    /// The folder in storage.dir
    Files,
    /// The ensemble in zookeeper.servers
    Zookeeper,
    /// The database in cluster.url
    Mysql,
}

impl Kind {
    fn find(self, settings: &StorageSettings) -> anyhow::Result<Storage> {
        let mut places = [&settings.place].into_iter().chain(&settings.other_places);
        let (found, key, example) = match self {
            Self::Files => {
                (places.find(|it| matches!(it, Storage::Files(_))), "storage.dir", "canal.file.data.dir=DIR")
            }
            Self::Zookeeper => (
                places.find(|it| matches!(it, Storage::ZooKeeper(_))),
                "zookeeper.servers",
                "canal.zkServers=HOST:PORT",
            ),
            Self::Mysql => {
                (places.find(|it| matches!(it, Storage::MySql(_))), "cluster.url", "canal.cluster.url=URL")
            }
        };
        found.cloned().with_context(|| format!("the configuration has no {key}; set it, or give -D{example}"))
    }
}

impl StateCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self::Move { destination, from, to, replace, conf } = self;
        ensure!(from != to, "--from and --to name the same storage");
        let mut source = conf.open().await?;
        source.destinations().await.map_err(|error| anyhow!(error))?;
        let settings =
            source.definition(&destination).await.map_err(|error| anyhow!(error))?.settings.storage;
        let (from, to) = (from.find(&settings)?, to.find(&settings)?);
        let (old, new) = (from.describe(&destination), to.describe(&destination));
        let carry = move || canal_server::storage::carry(&destination, &from, &to, replace);
        let carried = tokio::task::spawn_blocking(carry).await??;
        Ok(writeln!(
            std::io::stdout(),
            "Copied the cursors of {} and {} of the schema\n  from {old}\n  to   {new}\n\
             and read them back. Configure every server for the new storage before you start it.",
            counted(carried.subscriptions, "subscription"),
            counted(carried.schema_versions, "version")
        )?)
    }
}
