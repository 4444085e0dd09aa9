//! Targets that take whole entries by id, and have no transactions.
//!
//! ```text
//! changes → Contents: fold, make entries → Output → Store
//! ```
//!
//! A [`Store`] is a connection. Its [`Contents`] are mostly [`Tables`], an entry for each row, for which it also
//! implements [`TableStore`]. Gathering, retries, the search for a refused change, skipping and verification are
//! the same for all.
//!
//! The sink keeps its cursors as any other does, so after a crash the last changes are written again, and end in
//! the same entries. A statement is written alone, and is the only thing that can repeat after it.

mod entries;
mod tables;
pub(crate) mod worker;

use std::sync::{Arc, Weak};
use std::time::Duration;

use canal_common::Waits;
use canal_model::Address;
use canal_model::finding::Finding;
use canal_schema::{Catalog, TableName};
use canal_source::Scan;

pub(crate) use self::entries::{Entries, Part};
pub(crate) use self::tables::{Step, TableStore, Tables};
use crate::digest::Digester;
use crate::encoder::{Ddl, Work};
use crate::followed::Followed;
use crate::inventory::Source;
use crate::row_batch::RowChange;
use crate::{Job, Result};

/// Where some entries lie, such as an index or a table.
pub(crate) trait Place: Send + Sync + 'static {
    /// The same for all places whose entries lie together.
    fn name(&self) -> &str;

    /// Equal for a body as it was written, and as [`Store::scan`] shows it.
    fn digest(&self, digester: &Digester, body: &[u8]) -> u64;

    /// An id for a person to read.
    fn shown(&self, id: &[u8]) -> String;

    /// Whether the store is meant to drop entries by itself, so that a missing one is no difference.
    fn expires(&self) -> bool {
        false
    }

    /// Whether the store should be asked for it again, since somebody may have changed it.
    fn is_outdated(&self) -> bool {
        false
    }
}

/// Sees an entry's id and body.
pub(crate) type Visit<'a> = &'a mut (dyn FnMut(&[u8], &[u8]) + Send);

/// It puts a time limit on each of its requests, and sends nothing more once it is dropped.
pub(crate) trait Store: Send + Sized + 'static {
    type Place: Place;

    /// How many bytes of changes are folded at a time.
    const GATHERED_BYTES: usize;
    /// For how long after the start of a write the next changes wait for more, unless a backlog has ended.
    const PACE: Duration = Duration::ZERO;

    /// One attempt to reach the store and log in.
    fn open(job: &Arc<Job>) -> impl Future<Output = Result<Self>> + Send;

    /// Such as `Redis 8.0.1`.
    fn product(&self) -> String;

    /// Returns once all is stored. The removals of all parts go first. After an error, any of it may be stored.
    fn write(&mut self, parts: &[Part<Self::Place>]) -> impl Future<Output = Result> + Send;

    /// Shows `visit` each entry that lies in these places, which have one name. It may show one twice.
    fn scan(&mut self, places: &[Arc<Self::Place>], visit: Visit<'_>) -> impl Future<Output = Result> + Send;
}

/// The sink's way to its store.
pub(crate) struct Output<S> {
    pub(crate) store: S,
    job: Arc<Job>,
}

impl<S: Store> Output<S> {
    /// As [`Store::write`], and verifications learn of it.
    pub(crate) async fn write(&mut self, parts: &[Part<S::Place>]) -> Result {
        let watches = self.job.store_state.watches.lock().await;
        for watch in watches.iter().filter_map(Weak::upgrade) {
            for part in parts.iter().filter(|part| part.place.name() == watch.place) {
                watch.note(part.removed.ids().chain(part.put.ids()));
            }
        }
        self.store.write(parts).await
    }
}

/// One changed row. `row.table` means nothing here.
pub(crate) struct Changed<'a> {
    pub(crate) table: &'a Arc<Followed>,
    pub(crate) row: RowChange<'a>,
    parcel: u32,
}

pub(crate) type PlaceOf<C> = <<C as Contents>::Store as Store>::Place;

/// Sees the number of a place, and an id and a body that it should have, or why a row has none.
pub(crate) type Expect<'a> = &'a mut (dyn FnMut(usize, Result<(&[u8], &[u8])>) + Send);

/// What the entries of a store are made of.
pub(crate) trait Contents: Send + Sized + 'static {
    type Store: Store;

    fn new(job: &Arc<Job>) -> Result<Self>;

    /// Comes before the sink's first write. `waits` is to be told of what takes long.
    fn begin(&mut self, _store: &mut Self::Store, _waits: &Waits) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }

    /// Brings the entries up to `changes`, which are in the source's order and as of `work`. After a refusal they
    /// come again in halves.
    fn write(
        &mut self,
        output: &mut Output<Self::Store>,
        work: &Work,
        changes: &[Changed<'_>],
    ) -> impl Future<Output = Result> + Send;

    /// What [`Self::write`] would give the store, if that can be told at once. It is asked during the write before.
    fn parts(&self, _work: &Work, _changes: &[Changed<'_>]) -> Option<Vec<Part<PlaceOf<Self>>>> {
        None
    }

    /// Follows a statement, or the start of a snapshot. It may have been followed in part or whole before. If an
    /// operator has ordered its skip, it passes over what it would refuse.
    fn revise(
        &mut self,
        output: &mut Output<Self::Store>,
        work: &Work,
        ddl: &Ddl,
    ) -> impl Future<Output = Result> + Send;

    /// For `canal check`. It changes nothing.
    fn examine(
        &mut self,
        store: &mut Self::Store,
        sources: &[(Address, Catalog)],
    ) -> impl Future<Output = Result<Vec<Finding>>> + Send;

    /// What a verification calls the places that a table of the source feeds.
    fn fed_by(job: &Job, table: &TableName) -> Result<Vec<TableName>>;

    /// The places of that `name`, which `sources` feed. Empty if the store lacks them.
    fn places(
        &mut self,
        store: &mut Self::Store,
        name: &TableName,
        sources: &[Source],
    ) -> impl Future<Output = Result<Vec<Arc<PlaceOf<Self>>>>> + Send;

    /// Shows `expect` all that those should hold. Each read must see what was logged before this call.
    fn read(
        &mut self,
        scans: &mut [Scan],
        sources: &[Source],
        places: &[Arc<PlaceOf<Self>>],
        expect: Expect<'_>,
    ) -> impl Future<Output = Result> + Send;
}

/// As [`Store::open`], with the store's address in the error.
pub(crate) async fn open<S: Store>(job: &Arc<Job>) -> Result<S> {
    job.reach(S::open(job)).await
}
