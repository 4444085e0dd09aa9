//! Keeps a window full: reads batches, has several encoded at once, and adds them in order.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use canal_connector::sink::BatchView;
use canal_meta::Cursor;
use canal_model::SnapshotOrder;
use canal_source::StreamSettings;
use futures::future::{BoxFuture, OptionFuture, ready};
use futures::stream::{BoxStream, FuturesOrdered};
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::delivery::Delivery;
use super::encoding::{Encoding, Next, Unencoded};
use super::fault::internal_fault;
use super::reader::{Read, read};
use crate::ledger::Ledger;
use crate::resources::ENCODERS;
use crate::subscription::{Addition, Intake, Pushed, Subscription, apply_to_all};
use crate::{Error, Result};

/// A consumer that has made progress within `LIVELY` may hold this much even if the budget is spent.
const LIVELY_BYTES: usize = 4 << 20;
const LIVELY: Duration = Duration::from_millis(200);

/// Why filling has stopped.
pub(super) enum Interruption {
    Failed(Error),
    /// The window was cut, and reading must begin again at its end.
    Cut,
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// All that is read and not yet in the window.
pub(super) struct Filling {
    subscription: Arc<Subscription>,
    reader: Option<BoxStream<'static, Result<Encoding>>>,
    /// Whole batches, oldest first.
    ahead: FuturesOrdered<BoxFuture<'static, Result<Encoding>>>,
    /// The rest of the batch that is going into the window, and its part that waits for room.
    current: Option<Encoding>,
    waiting: Option<Addition>,
    is_blocked: bool,
}

impl Filling {
    pub(super) fn new(subscription: Arc<Subscription>) -> Self {
        Self {
            subscription,
            reader: None,
            ahead: FuturesOrdered::new(),
            current: None,
            waiting: None,
            is_blocked: false,
        }
    }

    /// Lets go of the dumps, and of the batches that have not begun to enter the window.
    pub(super) fn stop_reading(&mut self) {
        self.reader = None;
        self.ahead = FuturesOrdered::new();
    }

    /// The same, and drops the rest of the present batch. The caller cuts the window to a boundary.
    pub(super) fn clear(&mut self) {
        self.stop_reading();
        self.current = None;
        self.waiting = None;
    }

    /// Makes `order` part of the checkpoints that are yet to enter the window. Reading must be stopped.
    pub(super) fn apply(&mut self, source: usize, order: &SnapshotOrder) {
        let waiting =
            self.waiting.iter_mut().filter(|it| it.source == source).flat_map(Addition::checkpoints_mut);
        let current =
            self.current.iter_mut().filter(|it| it.source == source).flat_map(Encoding::checkpoints_mut);
        apply_to_all(order, waiting.chain(current));
    }

    /// Reads on from the end of all that is in the window or kept here.
    pub(super) fn start_reading(
        &mut self,
        ledger: &Arc<Ledger>,
        streams: &[StreamSettings],
        delivery: &Delivery,
    ) {
        self.stop_reading();
        self.is_blocked = false;
        self.subscription.set_intake(Intake::Open);
        let mut from = self.subscription.resume_points();
        for boundary in self.waiting.iter().flat_map(|it| &it.boundaries) {
            let (cursor, continuation) = &mut from[boundary.source];
            if let Some(checkpoint) = &boundary.checkpoint {
                *cursor = Cursor::Exact(checkpoint.clone());
            }
            *continuation = boundary.continuation.clone().unwrap_or_default();
        }
        if let Some(current) = &self.current {
            let (cursor, continuation) = &mut from[current.source];
            if let Some(checkpoint) = current.last_checkpoint() {
                *cursor = Cursor::Exact(checkpoint.clone());
            }
            continuation.clone_from(&current.continuation);
        }
        let (delivery, subscription) = (delivery.clone(), self.subscription.clone());
        let prepare = move |read| prepare(read, delivery.clone(), subscription.clone());
        let batches = read(ledger, &self.subscription, streams, from).and_then(prepare);
        let guarded =
            AssertUnwindSafe(batches).catch_unwind().map(|it| it.unwrap_or_else(|_| Err(internal_fault())));
        self.reader = Some(guarded.boxed());
    }

    /// Dropping the future loses nothing.
    pub(super) async fn run(&mut self) -> Interruption {
        loop {
            if let Err(interruption) = self.step().await {
                return interruption;
            }
        }
    }

    /// Adds what there is room for, and then waits for one thing to happen.
    async fn step(&mut self) -> Result<(), Interruption> {
        let subscription = self.subscription.clone();
        let progressed = subscription.progressed.notified();
        self.push()?;
        let is_short = self.is_short_of_memory();
        let is_blocked = self.waiting.is_some() || is_short && self.ahead.is_empty();
        if is_blocked != std::mem::replace(&mut self.is_blocked, is_blocked) {
            subscription.set_intake(if is_blocked { Intake::Blocked } else { Intake::Open });
        }
        let outside = self.ahead.len() + usize::from(self.waiting.is_some());
        let reader = self.reader.as_mut().filter(|_| !is_short && outside < *ENCODERS);
        tokio::select! {
            biased;
            Some(encoded) = self.ahead.next(), if self.waiting.is_none() => self.current = Some(encoded?),
            Some(Some(read)) = OptionFuture::from(reader.map(StreamExt::next)) => {
                // An error waits its turn, so that all which came before it is delivered.
                self.reader.take_if(|_| read.is_err());
                let is_spawned = read.as_ref().is_ok_and(Encoding::is_worth_a_task);
                self.ahead.push_back(read.map_or_else(|error| ready(Err(error)).boxed(), Encoding::begin));
                if is_spawned {
                    leave_core().await;
                }
            }
            () = progressed, if is_blocked || is_short => {}
            () = subscription.budget.has_room(), if is_short => {}
            else => std::future::pending().await,
        }
        Ok(())
    }

    /// Ends when the window is full, or the present batch is in it.
    fn push(&mut self) -> Result<(), Interruption> {
        loop {
            match self.waiting.take().map(|addition| self.subscription.push(addition)) {
                None | Some(Pushed::Whole) => {}
                Some(Pushed::Refused(addition)) => self.waiting = Some(addition),
                Some(Pushed::Cut) => {
                    self.clear();
                    return Err(Interruption::Cut);
                }
            }
            let Some(current) = self.current.as_mut().filter(|_| self.waiting.is_none()) else {
                return Ok(());
            };
            self.waiting = Some(match current.next()? {
                Next::Part(addition) => addition,
                Next::Last(addition) => {
                    self.current = None;
                    addition
                }
            });
        }
    }

    /// A subscription that holds nothing may always read one batch, so none can starve.
    fn is_short_of_memory(&self) -> bool {
        if self.reader.is_none() || !self.subscription.budget.is_spent() {
            return false;
        }
        let held = self.subscription.shrink();
        let is_lively = held < LIVELY_BYTES && self.subscription.has_confirmed_within(LIVELY);
        !is_lively && (held > 0 || !self.ahead.is_empty())
    }
}

/// Lets the task that was just spawned have this core, whose cache holds its batch, while another core reads on.
/// Tokio's own `yield_now` would keep the caller from other cores until this one is free.
async fn leave_core() {
    let mut has_left = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_left, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

async fn prepare(read: Read, delivery: Delivery, subscription: Arc<Subscription>) -> Result<Encoding> {
    let Read { source, merged, start, earlier_in_event, continuation } = read;
    // A batch of mere checkpoints moves the cursor, whether or not the target can be reached.
    let changes = match Arc::new(merged.batch.changes) {
        changes if changes.is_empty() => None,
        changes => {
            let view = BatchView {
                source,
                changes: &changes,
                start: &start,
                marks: &merged.batch.marks,
                earlier_in_event,
            };
            Some(Unencoded::new(changes.clone(), delivery.encoder(view, &changes).await?))
        }
    };
    Ok(Encoding::new(
        source,
        changes,
        merged.batch.marks,
        (continuation, merged.finished),
        subscription.budget.share(),
    ))
}
