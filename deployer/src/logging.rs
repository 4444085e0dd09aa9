//! Where the log goes, and in which form.

use std::io::IsTerminal;

use anyhow::bail;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use crate::log_files::LogFiles;
use crate::log_json::JsonLog;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    pub(crate) fn from_env() -> anyhow::Result<Self> {
        let name = std::env::var_os("CANAL_LOG_FORMAT").unwrap_or_default();
        match &*name.to_string_lossy().trim().to_ascii_lowercase() {
            "" | "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => bail!("CANAL_LOG_FORMAT is {name:?}; set it to text or json"),
        }
    }

    pub(crate) fn start(self, default_level: &str) -> LogFiles {
        let filter = EnvFilter::try_from_env("CANAL_LOG").unwrap_or_else(|_| EnvFilter::new(default_level));
        let is_terminal = std::io::stderr().is_terminal();
        let stderr = match self {
            Self::Text => {
                fmt::layer().with_writer(std::io::stderr).with_ansi(is_terminal).with_target(false).boxed()
            }
            Self::Json => {
                std::panic::set_hook(Box::new(|panic| JsonLog::fatal(panic)));
                JsonLog.boxed()
            }
        };
        let files = LogFiles::default();
        tracing_subscriber::registry().with(filter).with(stderr).with(files.clone()).init();
        files
    }

    /// Says why the command has failed.
    pub(crate) fn report(self, error: &anyhow::Error) {
        match self {
            Self::Text => eprintln!("error: {error:#}"),
            Self::Json => JsonLog::fatal(format_args!("{error:#}")),
        }
    }
}
