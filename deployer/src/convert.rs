//! `canal config`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::bail;
use canal_instance_manager::{Conversion, Overrides};
use canal_server::preflight::counted;

use crate::text::shell_word;

#[derive(clap::Subcommand)]
pub(crate) enum ConfigCommand {
    /// Turn a folder of .properties files into the equal TOML, and keep the old files as *.properties.bak
    #[command(after_help = examples!(
        "canal config convert --conf /opt/canal/conf",
        "canal config convert --conf /opt/canal/conf --adapter /opt/adapter/conf --dry-run",
    ))]
    Convert {
        /// The folder that holds canal.properties or canal.toml
        #[arg(long, value_name = "DIR", default_value = "conf", env = "CANAL_CONF")]
        conf: PathBuf,
        /// Also turn the mappings of Canal's client-adapter, whose application.yml is in this folder, into sinks that
        /// go on from its cursor. Stop the adapter first
        #[arg(long, value_name = "DIR")]
        adapter: Option<PathBuf>,
        /// Print the new files, passwords included, and write nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl ConfigCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let (Self::Convert { conf, adapter, dry_run }, overrides) = (self, Overrides::from_env());
        let mut conversion = Conversion::plan(&conf, &overrides)?;
        let added = adapter.as_ref().map_or(Ok(()), |dir| conversion.add_adapter(dir, &overrides));
        conversion.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        if let Err(faults) = added {
            faults.iter().for_each(|fault| tracing::error!("{fault}"));
            bail!("nothing is written, because of {}", counted(faults.len(), "fault"));
        }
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
        if adapter.is_some() && !dry_run {
            let conf = shell_word(&conf.to_string_lossy());
            writeln!(
                out,
                "\nThe sinks go on from the adapter's cursor, so leave the adapter stopped. Try their targets:\n\n  \
                 canal check --conf {conf}"
            )?;
        }
        Ok(())
    }
}
