//! The last good texts of each manager, on disk. They hold passwords, so only the owner may read them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const FILE: &str = "manager-cache.json";
const FORMAT: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cache {
    /// By the manager's address.
    pub(super) managers: BTreeMap<String, Kept>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Kept {
    pub(super) server: Option<String>,
    pub(super) list: Vec<String>,
    /// Destinations of the main file that were on the list, and were taken off it.
    pub(super) withdrawn: BTreeSet<String>,
    pub(super) instances: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

fn path(folder: &Path) -> PathBuf {
    folder.join(FILE)
}

impl Cache {
    pub(super) fn load(folder: &Path) -> Result<Self, String> {
        let unusable = |cause: &dyn std::fmt::Display| {
            format!(
                "{} is not used, and the manager's next answer replaces it: {cause}",
                path(folder).display()
            )
        };
        let bytes = match std::fs::read(path(folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            bytes => bytes.map_err(|error| unusable(&error))?,
        };
        match serde_json::from_slice(&bytes) {
            Ok(Versioned { format: FORMAT, content }) => Ok(content),
            _ => Err(unusable(&"it is damaged, or from a later release")),
        }
    }

    pub(super) fn save(&self, folder: &Path) -> Result<(), String> {
        let write = || {
            std::fs::create_dir_all(folder)?;
            // A temporary file is made with owner-only rights.
            let mut file = tempfile::NamedTempFile::with_prefix_in(FILE, folder)?;
            file.write_all(&serde_json::to_vec_pretty(&Versioned { format: FORMAT, content: self })?)?;
            file.as_file().sync_all()?;
            file.persist(path(folder)).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| {
            format!(
                "{} cannot be saved, so a restart will need the manager: {}; make room, or set manager.cache_dir",
                path(folder).display(),
                error.kind()
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole_and_is_what_is_written() {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/cache-format-1");
        let cache = Cache::load(&fixture).unwrap();
        let kept = &cache.managers["http://127.0.0.1:8089"];
        assert_eq!(
            (kept.server.as_deref(), &*kept.list),
            (Some("canal.port = 11111\n"), &["orders".to_owned()][..])
        );
        assert!(kept.withdrawn.contains("example") && kept.instances["orders"].contains("master.address"));

        let folder = tempfile::tempdir().unwrap();
        cache.save(folder.path()).unwrap();
        let text = |folder| std::fs::read_to_string(path(folder)).unwrap();
        assert_eq!(text(folder.path()), text(&fixture).trim_end());
    }
}
