//! One consumer's window, shared between its pumps and its requests.

mod chunk;
mod page;
mod pump;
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
pub(crate) use pump::{Encode, Outlet, Pumps, internal_fault};

use self::chunk::Chunk;
use self::window::{Window, WrongBatch};
use crate::consumer::Reader;
use crate::status::{Link, SourceStatus, SubscriptionState, SubscriptionStatus};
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
    links: Vec<Link>,
    sink: Option<sink::SinkState>,
    /// What a get answers once the window is read.
    failure: Option<Error>,
    /// Counts rollbacks. A get that began before one may belong to a consumer that is gone.
    epoch: u64,
    newest_reader: u64,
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
        (state.links, state.failure) = (vec![Link::Starting; cursors.len()], None);
        state.window.reset(cursors);
    }

    pub(crate) fn has_failed(&self) -> bool {
        lock(&self.state).failure.is_some()
    }

    pub(crate) fn fail(&self, error: Error) {
        lock(&self.state).failure.get_or_insert(error);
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
                    return match (batch, &state.failure) {
                        (None, Some(failure)) => Err(failure.clone()),
                        (batch, _) => Ok(batch.inspect(|it| _ = reader.last_batch.fetch_max(it.id, Relaxed))),
                    };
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
                    if state.window.push(source, chunk) {
                        self.moved.notify_one();
                    }
                    break;
                }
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

    fn set_link(&self, source: usize, link: Link) {
        lock(&self.state).links[source] = link;
    }

    pub(crate) fn status(&self) -> SubscriptionStatus {
        let state = lock(&self.state);
        let links = || state.links.iter().chain(state.sink.iter().map(|sink| &sink.link));
        let is_full = state.window.is_full() || state.sink.as_ref().is_some_and(|sink| sink.is_held_back);
        let outage = links().find_map(|link| if let Link::Down(error) = link { Some(error) } else { None });
        let source = |(index, cursor)| SourceStatus::new(cursor, state.window.head(index));
        SubscriptionStatus {
            client_id: self.id,
            filter: state.filter.clone(),
            state: match () {
                () if state.failure.is_some() => SubscriptionState::Failed,
                () if outage.is_some() => SubscriptionState::Reconnecting,
                () if links().any(|link| *link == Link::Starting) => SubscriptionState::Starting,
                () if is_full => SubscriptionState::WaitingForConsumer,
                () => SubscriptionState::Streaming,
            },
            error: state.failure.as_ref().map(Error::to_string).or(outage.cloned()),
            sink: state.sink.as_ref().map(|sink| sink.status.clone()),
            unacknowledged: state.window.unacknowledged(),
            sources: state.window.cursors.iter().enumerate().map(source).collect(),
        }
    }
}
