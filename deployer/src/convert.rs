//! `canal config`.

use std::io::Write;
use std::path::PathBuf;

use canal_instance_manager::{Conversion, Overrides};

#[derive(clap::Subcommand)]
pub(crate) enum ConfigCommand {
    /// Turn a folder of .properties files into the equal TOML, and keep the old files as *.properties.bak
    Convert {
        /// The folder that holds canal.properties
        #[arg(long, value_name = "DIR", default_value = "conf", env = "CANAL_CONF")]
        conf: PathBuf,
        /// Print the new files, passwords included, and write nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl ConfigCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Self::Convert { conf, dry_run } = self;
        let conversion = Conversion::plan(conf, &Overrides::from_env())?;
        conversion.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        if !dry_run {
            conversion.apply()?;
        }
        let mut out = std::io::stdout().lock();
        for (path, text) in conversion.files() {
            if dry_run {
                writeln!(out, "# {}\n{text}", path.display())?
            } else {
                writeln!(out, "wrote {}", path.display())?
            }
        }
        Ok(())
    }
}
