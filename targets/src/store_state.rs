//! What a sink keeps in memory for a store, which has no place for it. It outlives retries and reloads.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use canal_common::lock;
use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};

/// Past this, a verification gives up on the table.
const MAX_WRITTEN: usize = 2_000_000;

#[derive(Default)]
pub struct StoreState {
    /// The id and the message of the refusal that the sink has stopped at.
    refused: Mutex<Option<(String, String)>>,
    /// The ids of the changes that an operator has ordered to be skipped, and whether the order ends with the
    /// present transaction.
    skips: Mutex<HashMap<String, bool>>,
    counters: Mutex<HashMap<String, Weak<AtomicU64>>>,
    /// The node that the unwritten changes were read from cannot be asked about them.
    has_lost_node: AtomicBool,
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
        lock(&self.skips).insert(id, false);
        Some(message)
    }

    /// The order for a row of a snapshot stays, since that may begin anew.
    pub(crate) fn skips(&self, id: &str, is_copied: bool) -> bool {
        lock(&self.skips).get_mut(id).map(|is_spent| *is_spent = !is_copied).is_some()
    }

    /// For the end of a transaction. Until then, another refusal would bring the skipped changes back.
    pub(crate) fn forget_skipped(&self) {
        lock(&self.skips).retain(|_, is_spent| !*is_spent);
    }

    /// A number that the sink and its repairs share. It lasts while either holds it.
    pub(crate) fn counter(&self, name: &str) -> Arc<AtomicU64> {
        let mut counters = lock(&self.counters);
        let counter = counters.get(name).and_then(Weak::upgrade).unwrap_or_default();
        counters.retain(|_, it| it.strong_count() > 0);
        counters.insert(name.to_owned(), Arc::downgrade(&counter));
        counter
    }

    pub(crate) fn lose_node(&self) {
        self.has_lost_node.store(true, Relaxed);
    }

    /// Whether a node was lost since the last call.
    pub(crate) fn take_lost_node(&self) -> bool {
        self.has_lost_node.swap(false, Relaxed)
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
