//! Configuration as a user meets it: files in a folder, and overrides.
#![cfg(test)]

mod adapter;
mod cluster;
mod convert;
mod instance;
mod lookup;
mod messages;
mod pool;
mod rules;
mod server;
mod sinks;
mod stores;
mod targets;
mod variables;

use std::fs;
use std::path::{Path, PathBuf};

use canal_instance_manager::{ConfigError, Overrides, ServerConfig, Warning};
use canal_server::InstanceSettings;
use tempfile::TempDir;

const SHIPPED_MAIN: &str = include_str!("../data/shipped/canal.properties");
const SHIPPED_INSTANCE: &str = include_str!("../data/shipped/example/instance.properties");
/// Two lines each: the least that an instance needs.
const SOURCE: &str = "canal.instance.master.address = db:3306\ncanal.instance.dbUsername = u\n";
const TOML_SOURCE: &str = "source.address = 'db:3306'\nsource.user = 'u'\n";

/// A configuration folder that is not called `conf`.
struct Folder {
    root: TempDir,
    overrides: Overrides,
}

impl Folder {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = Self { root: TempDir::new().unwrap(), overrides: Overrides::default() };
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn shipped() -> Self {
        Self::new(&[("canal.properties", SHIPPED_MAIN), ("example/instance.properties", SHIPPED_INSTANCE)])
    }

    /// With the instance `a`, whose own lines begin at line 3.
    fn properties(main: &str, instance: &str) -> Self {
        Self::new(&[("canal.properties", main), ("a/instance.properties", &format!("{SOURCE}{instance}"))])
    }

    fn toml(main: &str, instance: &str) -> Self {
        Self::new(&[("canal.toml", main), ("a/instance.toml", &format!("{TOML_SOURCE}{instance}"))])
    }

    fn with(self, overrides: Overrides) -> Self {
        Self { overrides, ..self }
    }

    fn dir(&self) -> PathBuf {
        self.root.path().join("etc")
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.dir().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn load(&self) -> Result<ServerConfig, ConfigError> {
        ServerConfig::load(self.dir(), &self.overrides)
    }

    fn server(&self) -> ServerConfig {
        self.load().unwrap()
    }

    fn instance(&self) -> InstanceSettings {
        self.server().instance("a").unwrap().0
    }

    /// The first error of the server or of `a`, with paths from the folder on.
    fn error(&self) -> String {
        self.shorten(&self.load().and_then(|config| config.instance("a")).unwrap_err().to_string())
    }

    /// The warnings of `a`.
    fn warnings(&self) -> Vec<String> {
        self.shortened(&self.server().instance("a").unwrap().1)
    }

    fn shortened(&self, warnings: &[Warning]) -> Vec<String> {
        warnings.iter().map(|warning| self.shorten(&warning.to_string())).collect()
    }

    fn shorten(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.dir().display()), "")
    }
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[track_caller]
fn assert_starts(text: &str, start: &str) {
    assert!(text.starts_with(start), "`{text}` does not start with `{start}`");
}
