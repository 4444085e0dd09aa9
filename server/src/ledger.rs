//! What an instance keeps durably: who is subscribed, their cursors, and the schema history.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use canal_cluster::Tenure;
use canal_common::Waits;
use canal_meta::{Cursor, History, State, Store};
use canal_model::{Address, Checkpoint, SchemaVersion};
use canal_source::{Placed, Pool, Start, Target};
use tokio::sync::OnceCell;

use crate::earlier_run::{self, EarlierRun};
use crate::moved::Moved;
use crate::resources::Resources;
use crate::subscription::Subscription;
use crate::warnings::Warnings;
use crate::{Error, ErrorKind, Result, Storage, StorageSettings, lock};

/// An instance that reloads or moves daily would never see the end of a whole period.
const FIRST_PRUNE: Duration = Duration::from_mins(10);
/// How soon an idle instance notices that its files were taken away.
const RECHECK: Duration = Duration::from_secs(5);
/// How long a stop waits for a save that is under way.
const LAST_SAVE: Duration = Duration::from_secs(2);
/// Where saving is traffic too, cursors that have passed only filtered traffic are saved after so much of it. That is
/// more than the saves of all destinations of a server come to, so they cannot keep each other going.
const UNSAVED_BYTES: u64 = 64 << 20;

pub(crate) struct Ledger {
    pub(crate) name: String,
    pub(crate) span: tracing::Span,
    /// In a cluster, nothing is delivered or saved unless this is secure.
    pub(crate) tenure: Option<Tenure>,
    /// Held from a look at the cursors until they are written, so saves keep their order.
    store: Arc<tokio::sync::Mutex<Option<Store>>>,
    is_logged: bool,
    pub(crate) roster: Mutex<Roster>,
    new_versions: Mutex<Vec<SchemaVersion>>,
    pub(crate) moved: Arc<Moved>,
    /// For each source, the one checkpoint that every unset cursor gets.
    pub(crate) first_starts: Mutex<HashMap<usize, Arc<OnceCell<Checkpoint>>>>,
    pub(crate) save_error: Mutex<Option<Error>>,
    /// The storage, until a note of it is left with the first cursor that is saved.
    unnoted: Arc<Mutex<Option<StorageSettings>>>,
    /// Why an unset cursor must not begin at the end.
    pub(crate) lost_run: Mutex<Option<String>>,
    pub(crate) warnings: Mutex<Warnings>,
}

#[derive(Default)]
pub(crate) struct Roster {
    /// Empty while there is a subscription.
    pub(crate) origin: Vec<Cursor>,
    pub(crate) subscriptions: BTreeMap<i16, Arc<Subscription>>,
}

impl Roster {
    /// Whether no subscription has a connection of its own to tell of.
    pub(crate) fn is_unread(&self) -> bool {
        self.subscriptions.values().all(|subscription| subscription.is_parked())
    }

    pub(crate) fn state(&self) -> State {
        let subscriptions = self.subscriptions.iter().map(|(id, subscription)| (*id, subscription.saved()));
        State { origin: self.origin.clone(), subscriptions: subscriptions.collect() }
    }
}

async fn blocking<T: Send + 'static>(
    span: &tracing::Span,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = span.clone();
    let done = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    done.map_err(|error| Error::new(ErrorKind::Storage, error))?
}

/// A disk can hang for ever. The work goes on behind the error, and later calls wait their turn.
async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(Waits::OVERDUE, work).await.unwrap_or_else(|_| {
        let cause = format!("the storage of the cursors has not answered for {:?}", Waits::OVERDUE);
        Err(Error::new(
            ErrorKind::Storage,
            cause + "; look at its disk, at ZooKeeper or at the cluster's database",
        ))
    })
}

impl Ledger {
    pub(crate) async fn open(
        name: &str,
        storage: &StorageSettings,
        resources: &Resources,
        tenure: Option<Tenure>,
    ) -> Result<Arc<Self>> {
        let span = tracing::error_span!(parent: None, "instance", destination = name);
        let unnoted = Arc::new(Some(storage.clone()).into());
        let (destination, storage, owner) = (name.to_owned(), storage.clone(), tenure.clone());
        let unsaved = lock(&resources.unsaved).get(name).cloned();
        let open = move || {
            let (mut store, mut state) = storage.place.open(&destination, owner)?;
            let (mut warnings, mut lost_run) = (Warnings::default(), None);
            if !state.has_cursor() {
                match earlier_run::find(&destination, &storage, &store, unsaved)? {
                    EarlierRun::None => {}
                    EarlierRun::Found(found, other, place) => {
                        other.iter().try_for_each(|other| store.copy_history(other))?;
                        state = found;
                        let remedy =
                            if storage.place == Storage::Memory { "; remove them to begin anew" } else { "" };
                        warnings.add(format!(
                            "the storage has no cursor, so those in {place} are taken over{remedy}"
                        ));
                    }
                    EarlierRun::Lost(reason) => lost_run = Some(reason),
                }
            } else if let Some(unsaved) = unsaved {
                state.complete_from(unsaved);
            }
            Ok((store, state, warnings, lost_run))
        };
        let (store, state, warnings, lost_run) = in_time(blocking(&span, open)).await?;
        lock(&resources.unsaved).remove(name);
        let moved = Arc::new(Moved::default());
        let subscriptions = state
            .subscriptions
            .into_iter()
            .map(|(id, saved)| (id, Subscription::new(id, saved, &resources.budget, moved.clone())));
        let roster = Roster { origin: state.origin, subscriptions: subscriptions.collect() };
        Ok(Arc::new(Self {
            name: name.to_owned(),
            span,
            tenure,
            is_logged: store.is_logged(),
            store: Arc::new(Some(store).into()),
            roster: roster.into(),
            new_versions: Mutex::default(),
            moved,
            first_starts: Mutex::default(),
            save_error: Mutex::default(),
            unnoted,
            lost_run: lost_run.into(),
            warnings: warnings.into(),
        }))
    }

    /// Waits out a doubt about the ownership. `false` means that it is lost.
    pub(crate) async fn may_deliver(&self) -> bool {
        match &self.tenure {
            Some(tenure) => tenure.secured().await,
            None => true,
        }
    }

    /// Call it before a cursor can name one of `versions`.
    pub(crate) fn add_versions(&self, versions: Vec<SchemaVersion>) {
        if !versions.is_empty() {
            lock(&self.new_versions).extend(versions);
            self.moved.notify_one();
        }
    }

    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store, State) -> Result<T, canal_meta::Error> + Send + 'static,
    ) -> Result<T> {
        in_time(async {
            let mut guard = self.store.clone().lock_owned().await;
            if !self.may_deliver().await {
                return Err(Error::new(
                    ErrorKind::Storage,
                    "the cursors are not saved, since another server may be the owner now",
                ));
            }
            // Cursors first: the versions taken after them include every one that they name.
            let state = lock(&self.roster).state();
            let versions = std::mem::take(&mut *lock(&self.new_versions));
            let stopped = Error::not_started(&self.name);
            let work = move || {
                let store = guard.as_mut().ok_or(stopped)?;
                store.add_versions(versions);
                Ok(work(store, state)?)
            };
            blocking(&self.span, work).await
        })
        .await
    }

    /// A failure is also logged, shown in the status, and tried again after the flush period.
    pub(crate) async fn save(&self) -> Result<()> {
        let (name, unnoted) = (self.name.clone(), self.unnoted.clone());
        let save = move |store: &mut Store, state: State| {
            store.save(&state)?;
            let storage = lock(&unnoted).take_if(|_| state.has_cursor());
            storage.iter().for_each(|storage| earlier_run::leave_note(&name, storage));
            Ok(())
        };
        let saved = self.with_store(save).await;
        let before = std::mem::replace(&mut *lock(&self.save_error), saved.clone().err());
        match &saved {
            Err(error) if before.as_ref() != Some(error) => tracing::error!(parent: &self.span, "{error}"),
            Ok(()) if before.is_some() => {
                tracing::info!(parent: &self.span, "checkpoints are being saved again")
            }
            _ => {}
        }
        saved.inspect_err(|_| self.moved.notify_one())
    }

    /// Saves the catalog of a checkpoint that is about to be stored elsewhere.
    pub(crate) async fn save_catalog(&self, checkpoint: Checkpoint) -> Result<()> {
        let add = |store: &mut Store, _| {
            store.add_catalogs([Cursor::Exact(checkpoint)].iter());
            Ok(())
        };
        self.with_store(add).await?;
        self.save().await
    }

    /// For what must go on while the storage is in trouble. It is not waited for then.
    pub(crate) async fn save_or_retry(&self) {
        if lock(&self.save_error).is_some() {
            return self.moved.notify_one();
        }
        let _ = self.save().await;
    }

    /// Saves after each movement, and drops expired history now and then. It never returns.
    pub(crate) async fn keep_saving(&self, settings: StorageSettings) {
        let flush = async {
            let has_files = matches!(settings.place, Storage::Files(_));
            let mut saved = Vec::new();
            loop {
                tokio::select! {
                    () = self.moved.notified() => tokio::time::sleep(settings.flush_period).await,
                    () = tokio::time::sleep(RECHECK), if has_files => {}
                }
                let is_urgent = self.moved.take_urgency() || !self.is_logged;
                let cursors: Vec<_> = lock(&self.roster).state().cursors().cloned().collect();
                if is_urgent || Cursor::are_worth_storing(&saved, &cursors, UNSAVED_BYTES) {
                    saved = cursors;
                    let _ = self.save().await;
                }
            }
        };
        let prune = async {
            let mut pause = settings.history_prune_period.min(FIRST_PRUNE);
            loop {
                tokio::time::sleep(std::mem::replace(&mut pause, settings.history_prune_period)).await;
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                let cutoff = now.saturating_sub(settings.history_retention).as_secs() as u32;
                if let Err(error) = self.with_store(move |store, state| store.prune(&state, cutoff)).await {
                    tracing::warn!("old schema history stays for now: {error}");
                }
            }
        };
        tokio::select!(() = flush => {}, () = prune => {});
    }

    /// Lets another process have the data folder.
    pub(crate) async fn close(&self) {
        // One that hangs keeps its lock, as it must: it may still write.
        if let Ok(mut store) = tokio::time::timeout(LAST_SAVE, self.store.lock()).await {
            store.take();
        }
    }

    /// The history, and the checkpoints of `source` that lead into it.
    pub(crate) async fn history(&self, source: usize) -> Result<(History, Vec<Checkpoint>)> {
        let heads: Vec<_> =
            lock(&self.roster).subscriptions.values().filter_map(|it| it.head(source)).collect();
        self.with_store(move |store, state| {
            let cursors = state.cursors_of(source).filter_map(Cursor::anchor).cloned();
            Ok((store.history()?, cursors.chain(heads).collect()))
        })
        .await
    }

    /// Finds `target`, or else the configured start, with the help of the history. Nothing is kept of it yet.
    pub(crate) async fn locate(
        &self,
        source: usize,
        pool: &Pool,
        target: Option<Target<'_>>,
        near: Option<&Address>,
    ) -> Result<Placed, canal_model::Error> {
        let (history, anchors) = self.history(source).await.map_err(canal_model::Error::transient)?;
        pool.place(target, near, |found| history.known_at(&anchors, found)).await
    }

    /// Makes `placed` fit to become a cursor.
    pub(crate) fn adopt(&self, placed: Placed) -> Checkpoint {
        self.add_versions(placed.versions);
        placed.doubts.into_iter().for_each(|doubt| self.warn(doubt));
        placed.checkpoint
    }

    pub(crate) fn warn(&self, warning: String) {
        self.span.in_scope(|| lock(&self.warnings).add(warning));
    }

    /// As [`Self::resolve`], but a saved position that is purged is skipped where the settings allow.
    pub(crate) async fn resume(
        &self,
        source: usize,
        pool: &Pool,
        cursor: &Cursor,
    ) -> Result<Checkpoint, canal_model::Error> {
        match self.resolve(source, pool, cursor).await {
            Err(error) if matches!(cursor, Cursor::Foreign { .. }) => {
                Ok(self.adopt(pool.skip_purged(error).await?))
            }
            found => found,
        }
    }

    /// The checkpoint that `cursor` stands for.
    pub(crate) async fn resolve(
        &self,
        source: usize,
        pool: &Pool,
        cursor: &Cursor,
    ) -> Result<Checkpoint, canal_model::Error> {
        match cursor {
            Cursor::Exact(checkpoint) => Ok(checkpoint.clone()),
            Cursor::Foreign { cursor, .. } => {
                Ok(self.adopt(self.locate(source, pool, Some(Target::Foreign(cursor)), None).await?))
            }
            Cursor::Unset => {
                let first_start = lock(&self.first_starts).entry(source).or_default().clone();
                first_start.get_or_try_init(|| self.first_start(source, pool)).await.cloned()
            }
        }
    }

    async fn first_start(&self, source: usize, pool: &Pool) -> Result<Checkpoint, canal_model::Error> {
        let is_at_end = pool.settings().node.start == Start::End;
        if let Some(reason) = lock(&self.lost_run).as_ref().filter(|_| is_at_end) {
            return Err(canal_model::Error::definite(reason));
        }
        let start = self.adopt(self.locate(source, pool, None, None).await?);
        self.warn(format!(
            "this is a first start: no cursor was saved, so {} is read from {}, {}, and no earlier change is delivered",
            start.context.server.address(),
            if is_at_end { "its end" } else { "the configured start" },
            start.position()
        ));
        Ok(start)
    }
}
