//! One destination's durable state. Every call may block.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use canal_cluster::{Ensemble, Tenure};
use canal_cluster_mysql::ClusterDatabase;
use canal_common::failpoint;
use canal_model::{SchemaVersion, VersionId};

use crate::backend::{Backend, CURSORS, HISTORY};
use crate::folder::Folder;
use crate::history::HEADING;
use crate::row::Row;
use crate::tree::Tree;
use crate::{Cursor, Error, History, Result, State, meta_dat};

pub struct Store {
    destination: String,
    /// `None` keeps everything in memory.
    backend: Option<Box<dyn Backend>>,
    /// The versions that are in the file, and the length of its whole lines.
    stored: HashSet<VersionId>,
    stored_len: u64,
    unsaved: History,
    /// Whole catalogs that a stream has moved on to, but that no cursor has reached yet.
    awaited: HashSet<VersionId>,
    saved_cursors: Vec<u8>,
    /// Nothing shows that a cursor was ever saved here.
    is_new: bool,
}

impl Store {
    /// Takes `folder` for this process alone, and reads what it holds.
    pub fn open(folder: Option<PathBuf>, destination: &str) -> Result<(Self, State)> {
        let folder = folder.map(Folder::lock).transpose()?;
        Self::on(folder.map(|folder| Box::new(folder) as _), destination)
    }

    /// With a `tenure`, shuts out every earlier owner. Without, refuses a destination that has an owner.
    /// This store may be used only on Tokio's blocking threads.
    pub fn in_zookeeper(
        ensemble: &Ensemble,
        destination: &str,
        tenure: Option<Tenure>,
    ) -> Result<(Self, State)> {
        Self::on(Some(Box::new(Tree::open(ensemble, destination, tenure)?)), destination)
    }

    /// As [`Self::in_zookeeper`].
    pub fn in_mysql(
        database: &ClusterDatabase,
        destination: &str,
        tenure: Option<Tenure>,
    ) -> Result<(Self, State)> {
        Self::on(Some(Box::new(Row::open(database, destination, tenure)?)), destination)
    }

    /// What `folder` holds, whoever owns it. Nothing is created or locked, and the store is only for reading.
    pub fn peek(folder: PathBuf, destination: &str) -> Result<(Self, State)> {
        Self::on(Some(Box::new(Folder::unlocked(folder))), destination)
    }

    /// As [`Self::peek`], and only on Tokio's blocking threads.
    pub fn peek_in_zookeeper(ensemble: &Ensemble, destination: &str) -> Result<(Self, State)> {
        Self::on(Some(Box::new(Tree::peek(ensemble, destination)?)), destination)
    }

    /// As [`Self::peek_in_zookeeper`].
    pub fn peek_in_mysql(database: &ClusterDatabase, destination: &str) -> Result<(Self, State)> {
        Self::on(Some(Box::new(Row::peek(database, destination, None)?)), destination)
    }

    fn on(backend: Option<Box<dyn Backend>>, destination: &str) -> Result<(Self, State)> {
        let mut store = Self {
            destination: destination.to_owned(),
            backend,
            stored: HashSet::new(),
            stored_len: 0,
            unsaved: History::default(),
            awaited: HashSet::new(),
            saved_cursors: Vec::new(),
            is_new: true,
        };
        let (history, len) = store.read_history()?;
        store.note_stored(&history, len);
        let Some(backend) = &store.backend else { return Ok((store, State::default())) };
        store.is_new = store.stored.is_empty() || backend.is_in_first_save();
        let Some(bytes) = backend.read(CURSORS)? else { return Ok((store, State::default())) };
        let mut built = HashMap::new();
        let schema = |id: &VersionId| built.entry(id.clone()).or_insert_with(|| history.schema(id)).clone();
        let state = str::from_utf8(&bytes)
            .map_err(|error| error.to_string())
            .and_then(|text| meta_dat::decode(destination, text, schema));
        let state = state.map_err(|cause| Error::Damaged {
            path: backend.path_of(CURSORS),
            cause,
            remedy: "mend it or restore it, or move it away and choose a start with `canal position set`",
        })?;
        store.is_new &= !state.has_cursor();
        store.saved_cursors = meta_dat::encode(destination, &state);
        Ok((store, state))
    }

    fn note_stored(&mut self, history: &History, len: usize) {
        self.stored = history.versions().iter().map(|version| version.id.clone()).collect();
        self.stored_len = len as u64;
    }

    fn read_history(&self) -> Result<(History, usize)> {
        let Some(backend) = &self.backend else { return Ok(Default::default()) };
        History::decode(&backend.read(HISTORY)?.unwrap_or_default()).map_err(|cause| Error::Damaged {
            path: backend.path_of(HISTORY),
            cause,
            remedy: "restore it, or move it away: the cursors stay, and definitions are read from the server again",
        })
    }

    /// Takes versions that the next save stores.
    pub fn add_versions(&mut self, versions: impl IntoIterator<Item = SchemaVersion>) {
        for version in versions {
            // One whose parent was lost is of no use. It is stored whole once a cursor names it.
            if !self.knows(&version.id) && version.parent.as_ref().is_none_or(|parent| self.knows(parent)) {
                self.awaited.extend(version.parent.is_none().then(|| version.id.clone()));
                self.unsaved.add(version);
            }
        }
    }

    /// Makes sure that the next save stores the catalogs of `cursors`.
    pub fn add_catalogs<'a>(&mut self, cursors: impl Iterator<Item = &'a Cursor>) {
        for checkpoint in cursors.filter_map(Cursor::anchor) {
            if !self.knows(&checkpoint.context.schema.id) {
                self.unsaved.add(SchemaVersion::whole(checkpoint));
            }
        }
    }

    fn knows(&self, id: &VersionId) -> bool {
        self.stored.contains(id) || self.unsaved.has(id)
    }

    /// Takes the versions that `other` has, for the next save.
    pub fn copy_history(&mut self, other: &Self) -> Result<()> {
        other.history()?.versions().iter().for_each(|version| self.unsaved.add(version.clone()));
        Ok(())
    }

    /// The destination whose cursors these were, if that is another.
    pub fn former_destination(&self) -> Result<Option<String>> {
        let bytes = self.backend.as_ref().map(|backend| backend.read(CURSORS)).transpose()?.flatten();
        Ok(bytes.and_then(|bytes| meta_dat::destination_of(&bytes)).filter(|name| *name != self.destination))
    }

    /// What messages call the place of the schema history, if that shows that a cursor was saved.
    pub fn history_path(&self) -> Option<PathBuf> {
        self.backend.as_ref().filter(|_| !self.is_new).map(|backend| backend.path_of(HISTORY))
    }

    /// Whether a cursor was once saved here, even if nothing of it is left.
    pub fn is_known_to_have_run(&self) -> bool {
        self.backend.as_ref().is_some_and(|backend| backend.is_known_to_have_run())
    }

    /// Whether a save may come back through a binlog that is followed, and so move the cursors again.
    pub fn is_logged(&self) -> bool {
        self.backend.as_ref().is_some_and(|backend| backend.is_logged())
    }

    /// Whether this store, which holds `state`, has the same cursors as `other` and every version that it has.
    pub fn has_copy_of(&self, state: &State, (other, original): (&Self, &State)) -> Result<bool> {
        // ZooKeeper keeps no subscription that has no cursor, and no blank filter.
        let essence = |state: &State| {
            let mut state = state.clone();
            state
                .subscriptions
                .retain(|_, it| it.cursors.iter().any(|cursor| !matches!(cursor, Cursor::Unset)));
            state.subscriptions.values_mut().for_each(|it| it.filter = it.filter.trim().to_owned());
            meta_dat::encode(&self.destination, &state)
        };
        let (ours, theirs) = (self.history()?, other.history()?);
        let has_history = theirs.versions().iter().all(|version| ours.has(&version.id));
        Ok(has_history && essence(state) == essence(original))
    }

    /// All versions, saved or not.
    pub fn history(&self) -> Result<History> {
        let (mut history, _) = self.read_history()?;
        self.unsaved.versions().iter().for_each(|version| history.add(version.clone()));
        Ok(history)
    }

    /// Saves new versions, and then `state` if it has changed or was taken away.
    pub fn save(&mut self, state: &State) -> Result<()> {
        self.reclaim()?;
        self.add_catalogs(state.cursors());
        if let Some(backend) = self.backend.as_mut().filter(|_| self.is_new && state.has_cursor()) {
            backend.begin_first_save()?;
        }
        self.save_versions()?;
        self.save_cursors(state)?;
        self.is_new &= !state.has_cursor();
        Ok(())
    }

    fn reclaim(&mut self) -> Result<()> {
        let Some(bytes) = self.backend.as_mut().map(|backend| backend.reclaim()).transpose()?.flatten()
        else {
            return Ok(());
        };
        tracing::warn!("the saved cursors were removed or replaced while in use, so they are written again");
        let (mut history, _) = History::decode(&bytes).unwrap_or_default();
        self.unsaved.versions().iter().for_each(|version| history.add(version.clone()));
        self.note_stored(&History::default(), 0);
        self.unsaved = History::default();
        self.add_versions(history.versions().iter().cloned());
        self.saved_cursors.clear();
        Ok(())
    }

    fn save_versions(&mut self) -> Result<()> {
        let Some(backend) = self.backend.as_mut().filter(|_| !self.unsaved.versions().is_empty()) else {
            return Ok(());
        };
        if self.stored_len == 0 {
            backend.replace(HISTORY, HEADING.as_bytes())?;
            self.stored_len = HEADING.len() as u64;
        }
        let lines = History::encode(self.unsaved.versions());
        backend.append_at(HISTORY, self.stored_len, lines.as_bytes())?;
        failpoint("after_history");
        self.stored_len += lines.len() as u64;
        self.stored
            .extend(std::mem::take(&mut self.unsaved).versions().iter().map(|version| version.id.clone()));
        Ok(())
    }

    fn save_cursors(&mut self, state: &State) -> Result<()> {
        let Some(backend) = &mut self.backend else { return Ok(()) };
        let cursors = meta_dat::encode(&self.destination, state);
        if cursors != self.saved_cursors {
            failpoint("before_save");
            backend.replace(CURSORS, &cursors)?;
            failpoint("after_save");
            self.saved_cursors = cursors;
        }
        Ok(())
    }

    /// Saves `state`, then drops the versions that were superseded before `cutoff` and that no cursor needs.
    pub fn prune(&mut self, state: &State, cutoff: u32) -> Result<()> {
        self.save(state)?;
        // Cursors that were lost may come back, and until then the history is the only sign of them.
        if !self.is_new && !state.has_cursor() {
            return Ok(());
        }
        let history = self.history()?;
        let anchors =
            || state.cursors().filter_map(Cursor::anchor).map(|checkpoint| &checkpoint.context.schema.id);
        for reached in anchors().flat_map(|id| history.lineage(id)) {
            self.awaited.remove(&reached.id);
        }
        let kept = history.pruned(anchors().chain(&self.awaited), cutoff);
        match &mut self.backend {
            None => self.unsaved = kept,
            Some(backend) if kept.versions().len() < history.versions().len() => {
                let text = HEADING.to_owned() + &History::encode(kept.versions());
                let replaced = backend.replace(HISTORY, text.as_bytes());
                // A failure after the rename leaves the new file, so go by what is there.
                let (history, len) = self.read_history()?;
                self.note_stored(&history, len);
                replaced?;
            }
            Some(_) => {}
        }
        Ok(())
    }
}
