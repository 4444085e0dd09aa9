//! Internal to canal: checkpoints and schema history.
//!
//! A destination's folder holds `meta.dat`, which is replaced whole and which Canal can read, and
//! `schema.history`, which is appended to. History is synced first, so a checkpoint never names a
//! version that is not there. In ZooKeeper the same two documents are spread over nodes.

mod cursor;
mod folder;
mod history;
mod meta_dat;
mod shelf;
mod store;
mod tree;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use cursor::Cursor;
pub use history::History;
pub use store::Store;

/// All that is kept about one destination.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// Where the next subscription begins while there is none, for each source.
    pub origin: Vec<Cursor>,
    pub subscriptions: BTreeMap<i16, Subscription>,
}

#[derive(Clone, Debug, Default)]
pub struct Subscription {
    /// The table filter that the client subscribed with, or nothing.
    pub filter: String,
    /// One for each source.
    pub cursors: Vec<Cursor>,
}

impl State {
    /// Everyone's cursors in one source.
    pub fn cursors_of(&self, source: usize) -> impl Iterator<Item = &Cursor> {
        let subscribed = self.subscriptions.values().map(|subscription| &subscription.cursors);
        subscribed.chain([&self.origin]).filter_map(move |cursors| cursors.get(source))
    }

    fn cursors(&self) -> impl Iterator<Item = &Cursor> {
        self.origin.iter().chain(self.subscriptions.values().flat_map(|subscription| &subscription.cursors))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is in use by another process; stop that one, or give this one its own data folder", .0.display())]
    InUse(PathBuf),
    #[error("cannot {action} {}: {cause}; what was saved before is intact. Check the disk's space and the folder's rights", path.display())]
    Io { action: &'static str, path: PathBuf, cause: std::io::Error },
    #[error("{} cannot be used: {cause}. It was left as it is; {remedy}", path.display())]
    Damaged { path: PathBuf, cause: String, remedy: &'static str },
    #[error("{destination} is run by the server at {owner}")]
    Owned { destination: String, owner: String },
    #[error(
        "somebody else has changed ZooKeeper's {0}, so it is not overwritten; the instance must start again to read it"
    )]
    Overwritten(String),
    #[error("{0}; what was saved before is intact")]
    Unreachable(String),
    #[error("{0}; what was saved before is intact")]
    ZooKeeper(#[from] canal_cluster::Error),
}

type Result<T> = std::result::Result<T, Error>;
