//! Tells when a configuration folder may have changed, and which of its files are still being written.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

/// A writer that keeps a file open for longer than this after its last write is taken to have finished.
const WRITER_PATIENCE: Duration = Duration::from_secs(10);

type Writes = Arc<Mutex<HashMap<PathBuf, Instant>>>;

pub(super) struct Watch {
    watcher: notify::Result<RecommendedWatcher>,
    /// The last write to each configuration file that has not been closed since.
    writes: Writes,
}

impl Watch {
    pub(super) fn new(changed: Arc<Notify>) -> Self {
        let writes = Writes::default();
        let seen = writes.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            if event.map_or(true, |event| matters(&event, &seen)) {
                changed.notify_one();
            }
        });
        Self { watcher, writes }
    }

    /// Watches exactly `folders`. Links are followed anew each time, since Kubernetes swaps them.
    pub(super) fn cover(&mut self, folders: impl Iterator<Item = PathBuf>) -> Result<(), String> {
        let watcher = self.watcher.as_mut().map_err(|error| error.to_string())?;
        let mut missing: BTreeSet<_> = folders.filter_map(|folder| folder.canonicalize().ok()).collect();
        for watched in watcher.watched_paths().map_err(|error| error.to_string())? {
            if !missing.remove(&watched.path) {
                // It fails only for a folder that is gone, and its watch with it.
                let _ = watcher.unwatch(&watched.path);
            }
        }
        let failures =
            missing.iter().filter_map(|folder| watcher.watch(folder, RecursiveMode::NonRecursive).err());
        // A folder that cannot be read is reported by whoever reads it.
        let exhausted =
            failures.filter(|error| matches!(error.kind, notify::ErrorKind::MaxFilesWatch)).last();
        exhausted.map_or(Ok(()), |error| Err(error.to_string()))
    }

    /// Whether a configuration file in `folder` is open for writing.
    pub(super) fn is_being_written(&self, folder: &Path) -> bool {
        let mut writes = self.writes.lock().unwrap_or_else(PoisonError::into_inner);
        writes.retain(|_, last| last.elapsed() < WRITER_PATIENCE);
        !writes.is_empty()
            && folder
                .canonicalize()
                .is_ok_and(|folder| writes.keys().any(|file| file.parent() == Some(&folder)))
    }
}

/// Cursors are saved into the same folders every second, and our own reads are events too.
fn matters(event: &Event, writes: &Writes) -> bool {
    let is_close = event.kind == EventKind::Access(AccessKind::Close(AccessMode::Write));
    if event.kind.is_access() && !is_close {
        return false;
    }
    let mut writes = writes.lock().unwrap_or_else(PoisonError::into_inner);
    let mut matters = event.need_rescan();
    for path in &event.paths {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_configuration = extension == "toml" || extension == "properties";
        // Only Linux tells when a file is closed.
        if is_configuration
            && cfg!(target_os = "linux")
            && matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)))
        {
            writes.insert(path.clone(), Instant::now());
        } else if !matches!(event.kind, EventKind::Modify(ModifyKind::Metadata(_))) {
            writes.remove(path);
        }
        let is_folder = path.is_dir() || !path.exists() && !is_stored_state(path);
        matters |= is_configuration || is_folder;
    }
    matters
}

fn is_stored_state(path: &Path) -> bool {
    path.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(|name| name.contains("meta.dat") || name.contains("schema.history"))
}
