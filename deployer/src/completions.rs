//! `canal completions`.

use std::io::Write;

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell to write the script for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn run(self, mut command: clap::Command) -> anyhow::Result<()> {
        // `generate` panics if a write fails, as to a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "canal", &mut script);
        Ok(std::io::stdout().write_all(&script)?)
    }
}
