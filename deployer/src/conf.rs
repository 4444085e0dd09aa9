//! The arguments that name a configuration.

use std::path::PathBuf;

use anyhow::anyhow;
use canal_instance_manager::{FolderSource, Overrides};

use crate::text::shell_word;

#[derive(clap::Args)]
pub(crate) struct Conf {
    /// The folder that holds canal.toml or canal.properties
    #[arg(long, value_name = "DIR", default_value = "conf", env = "CANAL_CONF")]
    pub(crate) conf: PathBuf,
    /// Read canal_local.toml or canal_local.properties, the short file of a managed server
    #[arg(long)]
    pub(crate) local: bool,
    /// Override a setting by Canal's key, as in -Dcanal.port=11200
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = parse_define)]
    defines: Vec<(String, String)>,
}

fn parse_define(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.trim().to_owned(), value.to_owned()))
        .ok_or("expected KEY=VALUE")
}

impl Conf {
    pub(crate) fn at(conf: PathBuf) -> Self {
        Self { conf, local: false, defines: Vec::new() }
    }

    pub(crate) fn overrides(&self) -> Overrides {
        self.defines.iter().fold(Overrides::from_env(), |all, (key, value)| all.define(key, value))
    }

    /// For a command that is suggested. The overrides are left out, since they may hold a password.
    pub(crate) fn arguments(&self) -> String {
        format!(
            "--conf {}{}",
            shell_word(&self.conf.to_string_lossy()),
            if self.local { " --local" } else { "" }
        )
    }

    pub(crate) async fn open(&self) -> anyhow::Result<FolderSource> {
        let overrides = self.overrides();
        let opened = if self.local {
            FolderSource::open_local(&self.conf, &overrides).await
        } else {
            FolderSource::open(&self.conf, &overrides).await
        };
        opened.map_err(|error| anyhow!(error))
    }
}
