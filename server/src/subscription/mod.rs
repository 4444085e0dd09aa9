//! One consumer's window, shared between its pumps and its requests.

mod chunk;
mod page;
mod pump;
mod report;
mod sink;
mod window;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use canal_cluster::Tenure;
use canal_meta::Cursor;
use canal_source::Checkpoint;
use futures::future::OptionFuture;
use tokio::sync::Notify;
use tokio::time::Instant;

pub(crate) use page::Page;
pub(crate) use pump::{ENCODERS, Encode, Outlet, Pumps, internal_fault};

use self::chunk::Chunk;
use self::report::Feed;
use self::window::{Window, WrongBatch};
use crate::consumer::Reader;
use crate::status::{Incident, Link, Traffic, now};
use crate::{Batch, DeliverySettings, Error, Result, Wait, lock};

pub(crate) struct Subscription {
    pub(crate) id: i16,
    state: Mutex<State>,
    /// Wakes waiting gets.
    readable: Notify,
    /// Wakes pumps that wait for room.
    writable: Notify,
    /// Tells the instance that there is something to save.
    moved: Arc<Notify>,
}

#[derive(Default)]
struct State {
    window: Window,
    /// The filter as it is saved.
    filter: String,
    feeds: Vec<Feed>,
    sink: Option<sink::SinkState>,
    /// What a get answers once the window is read.
    failure: Option<Error>,
    /// Counts rollbacks. A get that began before one may belong to a consumer that is gone.
    epoch: u64,
    newest_reader: u64,
    traffic: Traffic,
    /// When the consumer last acknowledged or owed nothing, in seconds since the epoch.
    served_at: u64,
    last_error: Option<Incident>,
    error_count: u64,
}

impl Subscription {
    pub(crate) fn new(id: i16, saved: canal_meta::Subscription, moved: Arc<Notify>) -> Arc<Self> {
        let state = Mutex::new(State { filter: saved.filter, ..State::default() });
        let subscription = Self { id, state, readable: Notify::new(), writable: Notify::new(), moved };
        subscription.reset(saved.cursors);
        Arc::new(subscription)
    }

    pub(crate) fn saved(&self) -> canal_meta::Subscription {
        let state = lock(&self.state);
        canal_meta::Subscription { filter: state.filter.clone(), cursors: state.window.cursors.clone() }
    }

    pub(crate) fn head(&self, source: usize) -> Option<Checkpoint> {
        lock(&self.state).window.head(source).cloned()
    }

    pub(crate) fn set_filter(&self, filter: &str) {
        filter.clone_into(&mut lock(&self.state).filter);
    }

    pub(crate) fn set_delivery(&self, settings: &DeliverySettings) {
        lock(&self.state).window.settings = settings.clone();
        self.readable.notify_waiters();
        self.writable.notify_waiters();
    }

    /// Forgets all that was read, to go on from `cursors`. No pump may be running.
    pub(crate) fn reset(&self, cursors: Vec<Cursor>) {
        let mut state = lock(&self.state);
        state.feeds.resize_with(cursors.len(), Feed::default);
        for feed in &mut state.feeds {
            (feed.link, feed.lookout, feed.level_at) = (Link::Starting, None, 0);
            feed.paused.stop();
        }
        state.failure = None;
        state.traffic.blocked.stop();
        state.sink.iter_mut().for_each(|sink| sink.unconfirmed.clear());
        state.window.reset(cursors);
    }

    pub(crate) fn has_failed(&self) -> bool {
        lock(&self.state).failure.is_some()
    }

    pub(crate) fn fail(&self, error: Error) {
        let mut state = lock(&self.state);
        if state.failure.is_none() {
            state.note_error(error.to_string());
            state.failure = Some(error);
        }
        self.readable.notify_waiters();
    }

    /// Ends every get, present and future, with `error`. No pump may be running.
    pub(crate) fn close(&self, error: Error) {
        let mut state = lock(&self.state);
        let cursors = state.window.cursors.clone();
        state.window.reset(cursors);
        state.failure = Some(error);
        self.readable.notify_waiters();
    }

    /// A newer `reader` gets again what an older one left unacknowledged.
    pub(crate) async fn get(
        &self,
        reader: &Reader,
        size: u32,
        wait: Wait,
        tenure: Option<&Tenure>,
    ) -> Result<Option<Batch>> {
        let deadline = match wait {
            Wait::For(duration) => Instant::now().checked_add(duration),
            Wait::No | Wait::Forever => None,
        };
        let (mut is_over, mut epoch) = (wait == Wait::No, None);
        loop {
            let readable = self.readable.notified();
            // A tenure that ends closes the subscription, which wakes this.
            let doubt = tenure.filter(|tenure| !tenure.is_secure());
            {
                let mut state = lock(&self.state);
                if reader.number > state.newest_reader {
                    state.newest_reader = reader.number;
                    self.roll_back(&mut state);
                    state.window.pass_id(reader.last_batch.load(Relaxed));
                }
                if *epoch.get_or_insert(state.epoch) != state.epoch {
                    return Ok(None);
                }
                if is_over || state.failure.is_some() || doubt.is_none() && state.window.satisfies(size) {
                    let batch = if doubt.is_none() { state.window.take(size) } else { None };
                    let Some(batch) = batch else { return state.failure.clone().map_or(Ok(None), Err) };
                    reader.last_batch.fetch_max(batch.id, Relaxed);
                    state.traffic.got += batch.tally;
                    return Ok(Some(batch));
                }
            }
            let news = async {
                let is_secured = OptionFuture::from(doubt.map(Tenure::secured)).await;
                if is_secured != Some(true) {
                    readable.await;
                }
            };
            match deadline {
                Some(deadline) => is_over = tokio::time::timeout_at(deadline, news).await.is_err(),
                None => news.await,
            }
        }
    }

    pub(crate) fn ack(&self, batch_id: i64) -> Result<()> {
        let mut state = lock(&self.state);
        if state.window.is_next(batch_id).map_err(|wrong| self.refuse("ack error ,", batch_id, wrong))? {
            let (tally, second) = (state.window.oldest_outstanding(), now().as_secs());
            state.traffic.ack(tally, second);
            state.served_at = second;
            if state.window.ack() {
                self.moved.notify_one();
            }
            self.writable.notify_waiters();
        }
        Ok(())
    }

    /// Rolls back every outstanding batch. `oldest`, if given, must be the first of them.
    pub(crate) fn rollback(&self, oldest: Option<i64>) -> Result<()> {
        let mut state = lock(&self.state);
        if let Some(batch_id) = oldest {
            state
                .window
                .is_next(batch_id)
                .map_err(|wrong| self.refuse("rollback error,", batch_id, wrong))?;
        }
        self.roll_back(&mut state);
        Ok(())
    }

    fn roll_back(&self, state: &mut State) {
        state.window.rollback();
        state.epoch += 1;
        self.readable.notify_waiters();
        self.writable.notify_waiters();
    }

    fn refuse(&self, heading: &str, batch_id: i64, wrong: WrongBatch) -> Error {
        Error::invalid(match wrong {
            WrongBatch::Unknown => {
                format!("{heading} clientId:{} batchId:{batch_id} is not exist , please check", self.id)
            }
            WrongBatch::Oldest(oldest) => format!("batchId:{batch_id} is not the firstly:{oldest}"),
        })
    }

    /// Adds `chunk` once there is room for it.
    async fn push(&self, source: usize, chunk: Chunk) {
        let has_entries = !chunk.entries.is_empty();
        loop {
            let writable = self.writable.notified();
            {
                let mut state = lock(&self.state);
                if !has_entries || state.window.make_room() {
                    if !state.window.owes() {
                        state.served_at = now().as_secs();
                    }
                    state.traffic.put += chunk.tally;
                    state.traffic.blocked.stop();
                    if state.window.push(source, chunk) {
                        self.moved.notify_one();
                    }
                    break;
                }
                state.traffic.blocked.start();
            }
            writable.await;
        }
        if has_entries {
            self.readable.notify_waiters();
        }
    }

    fn set_cursor(&self, source: usize, checkpoint: Checkpoint) {
        lock(&self.state).window.cursors[source] = Cursor::Exact(checkpoint);
    }
}
