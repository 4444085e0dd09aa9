//! Finds and reads the files of a configuration folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use canal_server::InstanceSettings;

use super::Result;
use super::destinations::{Destination, Mode};
use super::input::{Document, MAX_TEXT_BYTES, Overrides};
use super::layer::too_large;
use super::problem::{ConfigError, Place, Warning};
use super::server_config::ServerConfig;
use super::{table, variables};

pub(crate) const MAIN: &str = "canal";
pub(crate) const LOCAL: &str = "canal_local";
pub(crate) const INSTANCE: &str = "instance";

impl ServerConfig {
    /// Reads `canal.toml` or `canal.properties` in `dir`.
    pub fn load(dir: impl AsRef<Path>, overrides: &Overrides) -> Result<Self> {
        Self::load_named(dir.as_ref(), MAIN, overrides)
    }

    /// Reads `canal_local.toml` or `canal_local.properties` in `dir`: the short file of a managed server.
    #[doc(hidden)]
    pub fn load_local(dir: impl AsRef<Path>, overrides: &Overrides) -> Result<Self> {
        Self::load_named(dir.as_ref(), LOCAL, overrides)
    }

    fn load_named(dir: &Path, stem: &str, overrides: &Overrides) -> Result<Self> {
        let dir = std::path::absolute(dir).map_err(|error| unreadable(dir, &error))?;
        Self::parse(&dir, &read_main(&dir, stem, overrides)?, overrides, read_text)
    }

    /// The listed destinations and then, if auto scan is on, every other subfolder with an instance file.
    pub fn destinations(&self) -> Result<Vec<Destination>> {
        let mut found =
            if self.settings.auto_scan { scan(&self.settings.conf_dir)? } else { BTreeSet::new() };
        for name in &self.settings.listed {
            found.remove(name);
        }
        self.settings.listed.iter().chain(&found).map(|name| self.destination(name)).collect()
    }

    /// Reads `instance.toml` or `instance.properties` of a destination whose mode is [`Mode::Files`].
    pub fn instance(&self, name: &str) -> Result<(InstanceSettings, Vec<Warning>)> {
        self.check_name(name)?;
        if let Mode::Manager(address) = self.destination(name)?.mode {
            return Err(self.stack.main.place.error(format!(
                "{name} is defined by the manager at {address}, not by files; fetch it from there, or change {}",
                table::MODE.spelled(self.stack.main.form)
            )));
        }
        let dir = self.settings.conf_dir.join(name);
        // With auto scan, taking the file away is how an instance is stopped.
        let is_optional =
            !self.settings.auto_scan && self.settings.listed.iter().any(|listed| listed == name);
        let path = if is_optional { find(&dir, INSTANCE)? } else { Some(require(&dir, INSTANCE)?) };
        self.parse_instance(name, path.as_deref().map(read).transpose()?.as_ref(), None)
    }
}

/// The subfolders of `dir` that hold an instance file.
pub(crate) fn scan(dir: &Path) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir(dir).map_err(|error| unreadable(dir, &error))? {
        let entry = entry.map_err(|error| unreadable(dir, &error))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // A folder that gives an error is listed, so that it fails alone and aloud.
        if !is_reserved(&name) && find(&entry.path(), INSTANCE) != Ok(None) {
            names.insert(name);
        }
    }
    Ok(names)
}

/// Kubernetes keeps a mounted folder's real files under `..data`.
pub(super) fn is_reserved(name: &str) -> bool {
    name.starts_with('.') || name.eq_ignore_ascii_case("spring") || name == "lost+found"
}

/// The file `stem.toml` or `stem.properties` in `dir`, in any letter case.
pub(crate) fn find(dir: &Path, stem: &str) -> Result<Option<PathBuf>> {
    let entries = match fs::read_dir(dir).and_then(|entries| entries.collect::<io::Result<Vec<_>>>()) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        entries => entries.map_err(|error| unreadable(dir, &error))?,
    };
    let wanted = [format!("{stem}.toml"), format!("{stem}.properties")];
    let mut names: Vec<_> = entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| wanted.contains(&name.to_ascii_lowercase()));
    names.sort();
    if let [first, second, ..] = &names[..] {
        return Err(
            Place::whole(dir.display()).error(format!("both {first} and {second} are here; remove one"))
        );
    }
    Ok(names.first().map(|name| dir.join(name)))
}

pub(crate) fn require(dir: &Path, stem: &str) -> Result<PathBuf> {
    find(dir, stem)?.ok_or_else(|| {
        let remedy =
            if dir.is_file() { "name the folder, not the file" } else { "create one, or check the path" };
        Place::whole(dir.display())
            .error(format!("there is no {stem}.toml or {stem}.properties here; {remedy}"))
    })
}

/// The main file, or what stands for it if there is none and the environment names a source.
pub(crate) fn read_main(dir: &Path, stem: &str, overrides: &Overrides) -> Result<Document> {
    if stem == MAIN && variables::name_a_source(overrides) && !dir.is_file() && find(dir, stem)?.is_none() {
        return Ok(Document::environment());
    }
    read(&require(dir, stem)?)
}

pub(crate) fn read(path: &Path) -> Result<Document> {
    let (origin, text) =
        (path.display().to_string(), read_text(path).map_err(|error| unreadable(path, &error))?);
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    Ok(if is_toml { Document::toml(&origin, text) } else { Document::properties(&origin, text) })
}

/// Bytes that are not UTF-8 become U+FFFD, which is harmless in a comment and refused in a value.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_TEXT_BYTES {
        return Err(io::Error::other(too_large()));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> ConfigError {
    let remedy = if error.kind() == ErrorKind::Other { "" } else { "; check the path and its rights" };
    Place::whole(path.display()).error(format!("cannot be read: {error}{remedy}"))
}
