//! What lies between a sink's pumps and its sender: the unconfirmed parcels, and what the broker has told.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use canal_cluster::Tenure;
use canal_connector::routing::Route;
use canal_schema::TableName;
use canal_source::{Change, Error, Mark};
use tokio::sync::watch;

use super::Sink;
use super::oversize::Limits;
use super::parcel::{Parcel, Unpacked};
use crate::lock;
use crate::status::Tally;
use crate::subscription::{Outlet, Subscription};

/// Temporary tables can have ever new names.
const MAX_ROUTES: usize = 16_384;

pub(super) struct Outbox {
    pub(super) sink: Arc<Sink>,
    pub(super) subscription: Arc<Subscription>,
    /// In a cluster, the right to deliver.
    pub(super) tenure: Option<Tenure>,
    pub(super) state: watch::Sender<State>,
    routes: Mutex<HashMap<TableName, Route>>,
    last_batch_id: AtomicI64,
    /// Begins at the time in nanoseconds, so no earlier run has had its values.
    next_unique: AtomicU64,
    /// For each source, the event of its last change.
    last_events: Mutex<HashMap<usize, Event>>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) parcels: VecDeque<Arc<Parcel>>,
    size: usize,
    /// Known once the broker has been reached.
    pub(super) limits: Option<Limits>,
    /// The topics whose partitions the sender is to count, and those that it has.
    pub(super) uncounted: BTreeSet<Arc<str>>,
    pub(super) counts: HashMap<Arc<str>, u32>,
}

#[derive(Default)]
struct Event {
    file: Arc<str>,
    offset: u64,
    changes: u64,
}

impl Outbox {
    pub(super) fn new(sink: Arc<Sink>, subscription: Arc<Subscription>, tenure: Option<Tenure>) -> Arc<Self> {
        Arc::new(Self {
            sink,
            subscription,
            tenure,
            state: watch::Sender::default(),
            routes: Mutex::default(),
            last_batch_id: AtomicI64::new(0),
            next_unique: AtomicU64::new(std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64),
            last_events: Mutex::default(),
        })
    }

    /// Waits until `look` finds something.
    pub(super) async fn until<T>(&self, mut look: impl FnMut(&State) -> Option<T>) -> T {
        let mut changes = self.state.subscribe();
        loop {
            if let Some(found) = look(&changes.borrow_and_update()) {
                return found;
            }
            // It cannot fail, since `self` holds the sender.
            let _ = changes.changed().await;
        }
    }

    pub(super) fn route(&self, change: &Change) -> Result<Route, Error> {
        let nameless = TableName::new("", "");
        let (name, mut routes) = (change.body.table().unwrap_or(&nameless), lock(&self.routes));
        let mut route = match routes.get(name) {
            Some(known) => known.clone(),
            None => {
                let route = self.sink.router.route(&name.database, &name.table).map_err(Error::definite)?;
                if routes.len() >= MAX_ROUTES {
                    routes.clear();
                }
                routes.entry(name.clone()).or_insert(route).clone()
            }
        };
        if route.asks_broker {
            route.partitions = self.state.borrow().counts.get(&route.topic).copied();
        }
        Ok(route)
    }

    /// Has the sender count the partitions of each topic that `changes` are hashed over.
    async fn learn_counts(&self, changes: &[Change]) -> Result<(), Error> {
        let mut last = None;
        for change in changes.iter().filter(|change| matches!(change.body, canal_source::Body::Rows(..))) {
            if std::mem::replace(&mut last, change.body.table()) == last {
                continue;
            }
            if let Route { asks_broker: true, partitions: None, topic, .. } = self.route(change)? {
                self.state.send_modify(|state| state.uncounted.extend([topic.clone()]));
                self.until(|state| state.counts.get(&topic).copied()).await;
            }
        }
        Ok(())
    }

    /// One event can give several changes, as a compressed transaction does. Begins and ends are not
    /// counted, since which of them pass depends on where reading began.
    fn ordinals(&self, source: usize, changes: &[Change]) -> Vec<u64> {
        let mut events = lock(&self.last_events);
        let last = events.entry(source).or_default();
        let number = |Change { origin, body, .. }: &Change| {
            if origin.snapshot.is_some() {
                // Rows that are read anew are no repeats, and a later run may put others at the same place.
                return self.next_unique.fetch_add(1, Ordering::Relaxed);
            }
            if (last.offset, &last.file) != (origin.offset, &origin.file) {
                *last = Event { file: origin.file.clone(), offset: origin.offset, changes: 0 };
            }
            let ordinal = last.changes;
            last.changes += u64::from(body.table().is_some());
            ordinal
        };
        changes.iter().map(number).collect()
    }

    /// The broker has confirmed the oldest parcel.
    pub(super) fn confirm_oldest(&self) {
        let mut oldest = None;
        self.state.send_modify(|state| {
            oldest = state.parcels.pop_front();
            if let Some(parcel) = &oldest {
                state.size -= parcel.size;
                self.subscription.confirm(parcel.dead_letters);
            }
        });
        if let Some(count @ 1..) = oldest.map(|parcel| parcel.dead_letters) {
            tracing::warn!(count, "rows were too large to send; their keys are in the dead-letter topic");
        }
    }
}

impl Outlet for Outbox {
    type Work = Unpacked;

    async fn accept(
        self: &Arc<Self>,
        source: usize,
        changes: Vec<Change>,
        marks: Vec<Mark>,
    ) -> Result<Unpacked, Error> {
        let settings = &self.sink.settings;
        // A batch of mere checkpoints moves the cursor, with or without a broker.
        let limits = if changes.is_empty() { Limits::NONE } else { self.until(|state| state.limits).await };
        if settings.routing.partitions_from_broker {
            self.learn_counts(&changes).await?;
        }
        Ok(Unpacked {
            outbox: self.clone(),
            limits,
            source,
            batch_id: self.last_batch_id.fetch_add((!changes.is_empty()).into(), Ordering::Relaxed) + 1,
            ordinals: if settings.event_ids { self.ordinals(source, &changes) } else { Vec::new() },
            changes,
            marks: marks.into_iter().peekable(),
            done: 0,
        })
    }

    async fn push(&self, source: usize, mut parcel: Parcel) {
        let checkpoint = parcel.checkpoint.take();
        if parcel.records.is_empty() {
            return self.subscription.expect(source, Tally::default(), 0, checkpoint);
        }
        let has_room = |state: &State| state.size < self.sink.window_bytes;
        if !has_room(&self.state.borrow()) {
            self.subscription.set_held_back();
            self.until(|state| has_room(state).then_some(())).await;
        }
        let bytes = parcel.records.iter().flat_map(|it| &it.payload).map(|it| it.len() as u64).sum();
        let tally = Tally { entries: parcel.records.len() as u64, bytes, rows: parcel.rows };
        self.subscription.expect(source, tally, parcel.time, checkpoint);
        self.state.send_modify(|state| {
            state.size += parcel.size;
            state.parcels.push_back(Arc::new(parcel));
        });
    }
}
