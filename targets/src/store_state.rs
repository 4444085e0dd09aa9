//! What a sink keeps in memory for a store, which has no place for it. It outlives retries and reloads.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, Weak};

use canal_common::lock;
use foldhash::HashSet;
use foldhash::quality::RandomState;

/// Past this, a verification gives up on the table.
const MAX_WRITTEN: usize = 2_000_000;

#[derive(Default)]
pub struct StoreState {
    /// The id and the message of the refusal that the sink has stopped at.
    refused: Mutex<Option<(String, String)>>,
    /// The id of the change that an operator has ordered to be skipped, and of the copied rows that were.
    skips: Mutex<HashSet<String>>,
    /// Whoever writes to the store holds it meanwhile.
    pub(crate) watches: tokio::sync::Mutex<Vec<Weak<Watch>>>,
}

impl StoreState {
    pub(crate) fn set_refused(&self, refusal: Option<(String, String)>) {
        *lock(&self.refused) = refusal;
    }

    /// Has the refused change skipped, and gives its message.
    pub(crate) fn skip_refused(&self) -> Option<String> {
        let (id, message) = lock(&self.refused).take()?;
        lock(&self.skips).insert(id);
        Some(message)
    }

    /// The order is then used up, but for a row of a snapshot, which may begin anew.
    pub(crate) fn skips(&self, id: &str, is_copied: bool) -> bool {
        if is_copied { lock(&self.skips).contains(id) } else { lock(&self.skips).remove(id) }
    }

    /// Notes the ids that are written to `place` from now on.
    pub(crate) async fn watch(&self, place: &str) -> Arc<Watch> {
        let watch = Arc::new(Watch { place: place.to_owned(), ..Watch::default() });
        let mut watches = self.watches.lock().await;
        watches.retain(|it| it.strong_count() > 0);
        watches.push(Arc::downgrade(&watch));
        watch
    }
}

/// The entries of one place that the sink has written during a verification, by the hashes of their ids.
#[derive(Default)]
pub(crate) struct Watch {
    pub(crate) place: String,
    hasher: RandomState,
    written: Mutex<HashSet<u64>>,
}

impl Watch {
    #[inline]
    pub(crate) fn hash(&self, id: &[u8]) -> u64 {
        self.hasher.hash_one(id)
    }

    pub(crate) fn note<'a>(&self, ids: impl Iterator<Item = &'a [u8]>) {
        let mut written = lock(&self.written);
        if written.len() < MAX_WRITTEN {
            written.extend(ids.map(|id| self.hash(id)));
        }
    }

    /// Once it has overflowed, any entry may have been written.
    pub(crate) fn has(&self, hash: u64) -> bool {
        self.has_overflowed() || lock(&self.written).contains(&hash)
    }

    pub(crate) fn has_overflowed(&self) -> bool {
        lock(&self.written).len() >= MAX_WRITTEN
    }
}
