//! The one task that runs a subscription, and what it does on each command and event.

use std::sync::Arc;
use std::time::Duration;

use canal_connector::QueueSink;
use canal_connector::sink::Sink;
use canal_meta::Cursor;
use canal_model::{FilterSettings, SnapshotOrder, SnapshotRequest};
use canal_targets::{Job, TargetSink};
use futures::future::OptionFuture;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::client_sink::ClientSink;
use super::copy_rules::{former_filter, rules_of, warn_of_change};
use super::delivery::{Attempt, Delivery, Ending};
use super::fault::{internal_fault, interruption};
use super::filling::{Filling, Interruption};
use super::held::HeldCursors;
use super::parking::Parking;
use super::settings::{Effect, PipelineSettings};
use crate::ledger::Ledger;
use crate::status::Health;
use crate::subscription::{Cut, Intake, Subscription};
use crate::{Error, ErrorKind, Result};

/// How long a target that is being left may take for its last confirmations, so that nothing repeats.
const LAST_CONFIRMATIONS: Duration = Duration::from_secs(2);

pub(super) type Amend = Box<dyn FnOnce(&mut Vec<Cursor>) + Send>;

pub(super) enum Command {
    Configure(Box<PipelineSettings>, Effect),
    Reset(Amend),
    Order(usize, SnapshotOrder),
    Close(Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Nothing is read until the target has told which cursors it holds.
    Opening,
    Reading,
    /// The consumer has stalled. The dumps and most of the window are given up until it moves on.
    Parked,
    /// Nothing is read until it is configured: it is new, was reset, or has failed.
    Stopped,
}

pub(super) struct Owner {
    ledger: Arc<Ledger>,
    subscription: Arc<Subscription>,
    phase: Phase,
    /// Both are present from the first configuration on.
    settings: Option<Box<PipelineSettings>>,
    delivery: Option<Delivery>,
    /// Runs the delivery, on a core of its own if there is one.
    writing: Option<AbortOnDropHandle<Ending>>,
    filling: Filling,
    parking: Parking,
}

impl Owner {
    pub(super) fn new(ledger: Arc<Ledger>, subscription: Arc<Subscription>) -> Self {
        let filling = Filling::new(subscription.clone());
        Self {
            ledger,
            subscription,
            phase: Phase::Stopped,
            settings: None,
            delivery: None,
            writing: None,
            filling,
            parking: Parking::default(),
        }
    }

    pub(super) async fn run(mut self, mut commands: mpsc::Receiver<(Command, oneshot::Sender<()>)>) {
        let subscription = self.subscription.clone();
        loop {
            tokio::select! {
                biased;
                command = commands.recv() => {
                    let Some((command, _done)) = command else { return };
                    Box::pin(self.obey(command)).await;
                }
                Some(ending) = OptionFuture::from(self.writing.as_mut()) => {
                    self.writing = None;
                    self.end_writing(ending.map_err(|_| internal_fault()));
                }
                () = subscription.needs_cut.notified() => self.cut_taken_back(),
                () = subscription.moved_on(), if self.phase == Phase::Parked => {
                    self.parking.note_return();
                    self.read_on();
                }
                stop = self.filling.run(), if self.phase == Phase::Reading => match stop {
                    Interruption::Failed(error) if error == interruption() => Box::pin(self.restart(error)).await,
                    Interruption::Failed(error) => self.fail(error),
                    Interruption::Cut => self.read_on(),
                },
                () = self.parking.until_due(&subscription), if self.phase == Phase::Reading => self.park(),
            }
        }
    }

    async fn obey(&mut self, command: Command) {
        match command {
            Command::Configure(settings, effect) => self.configure(settings, effect).await,
            Command::Reset(amend) => {
                self.stop().await;
                self.subscription.reset(amend);
            }
            Command::Order(source, order) => {
                self.order(source, &order);
                self.read_on();
            }
            Command::Close(error) => {
                self.stop().await;
                self.subscription.close(error);
            }
        }
    }

    async fn configure(&mut self, new: Box<PipelineSettings>, effect: Effect) {
        self.subscription.set_delivery(&new.delivery);
        let old = self.settings.take();
        let cut = old.as_ref().and_then(|old| new.cut_after(old)).filter(|_| effect == Effect::FromConsumer);
        if let Some(cut) = cut {
            self.cut_outdated(cut);
        }
        // A writer may retry by itself what it has been given. It must not, if that shows values which are
        // hidden now, or if the target is down for the very messages that the new settings leave out.
        let needs_new_writer = match self.subscription.target_health() {
            None => false,
            Some(Health::Up) => cut == Some(Cut::AtOnce),
            Some(Health::Starting | Health::Down(_)) => cut.is_some(),
        };
        let has_same_sink = old.as_ref().is_some_and(|old| new.has_same_sink(old));
        let goes_on = has_same_sink && !needs_new_writer && self.phase != Phase::Stopped;
        if !goes_on {
            self.stop().await;
            self.subscription.reset(|_| {});
        }
        let former = match &new.job {
            None => {
                old.as_ref().filter(|_| new.streams[0].snapshot.added_tables).map(|old| old.filter().clone())
            }
            Some(job) => self.former_filter_of_store(job),
        };
        let is_ordered = former.is_some_and(|former| self.order_added_tables(&former, &new));
        self.subscription.set_copy_rules(new.job.as_ref().filter(|job| !job.is_sql()).map(rules_of));
        if is_ordered {
            self.ledger.save_or_retry().await;
        }
        let reads_the_same = old.is_some_and(|old| old.streams == new.streams);
        self.settings = Some(new);
        if !goes_on {
            self.start().unwrap_or_else(|error| self.fail(error));
        } else if !reads_the_same {
            self.read_on();
        }
    }

    /// Also warns if its other rules have changed. A target that holds the cursors has its rules among those.
    fn former_filter_of_store(&self, job: &Job) -> Option<FilterSettings> {
        let old = self.subscription.saved().copy_rules.filter(|_| !job.is_sql())?;
        if old.digest != job.rules_digest() {
            warn_of_change(job);
        }
        former_filter(job, &old.tables)
    }

    /// Returns whether a snapshot was ordered.
    fn order_added_tables(&mut self, old: &FilterSettings, new: &PipelineSettings) -> bool {
        let mut is_ordered = false;
        for source in 0..new.streams.len() {
            let Some(cursor) = self.subscription.checkpoint(source) else { continue };
            let order = SnapshotRequest::of_added(old, new.filter()).map(|it| it.map(SnapshotOrder::Start));
            let checked = |order: SnapshotOrder| order.check(cursor.snapshot.as_deref()).map(|()| order);
            match order.and_then(|order| order.map(checked).transpose()) {
                Ok(None) => {}
                Ok(Some(order)) => {
                    self.order(source, &order);
                    is_ordered = true;
                }
                Err(error) => {
                    let message = format!("the tables that the filter adds are not copied: {error}");
                    tracing::error!("{message}");
                    self.subscription.note_error(message);
                }
            }
        }
        is_ordered
    }

    /// Stops reading, and makes `order` part of every checkpoint from the cursor on.
    fn order(&mut self, source: usize, order: &SnapshotOrder) {
        self.filling.stop_reading();
        // Copied rows that the consumer has not taken go no further.
        let ends_copy = matches!(order, SnapshotOrder::Pause | SnapshotOrder::Cancel);
        if ends_copy && self.phase != Phase::Stopped && self.subscription.cut(Cut::AfterTransaction) {
            self.filling.clear();
        }
        self.subscription.apply(source, order);
        self.filling.apply(source, order);
    }

    fn cut_outdated(&mut self, cut: Cut) {
        self.filling.stop_reading();
        if self.subscription.cut_outdated(cut) {
            self.filling.clear();
        }
    }

    fn cut_taken_back(&mut self) {
        if let Some(cut) = self.subscription.due_cut() {
            self.cut_outdated(cut);
            self.read_on();
        }
    }

    async fn restart(&mut self, cause: Error) {
        tracing::warn!("{cause}");
        self.stop().await;
        self.start().unwrap_or_else(|error| self.fail(error));
    }

    /// Begins at the cursors, with a new sink.
    fn start(&mut self) -> Result<()> {
        let Some(settings) = &self.settings else { return Ok(()) };
        self.subscription.set_target(settings.sink.as_ref());
        let sink: Arc<dyn Sink> = match (&settings.sink, &settings.job) {
            (_, Some(job)) => Arc::new(TargetSink::new(job.clone(), self.subscription.waits.clone())),
            (Some(settings), None) => Arc::new(QueueSink::new(settings).map_err(Error::invalid)?),
            (None, None) => Arc::new(ClientSink),
        };
        let mut delivery = Delivery::new(sink, self.subscription.clone(), self.ledger.tenure.clone());
        let held = |job| Arc::new(HeldCursors::new(&self.ledger, job));
        delivery.held = settings.job.clone().filter(Job::is_sql).map(held);
        delivery.ledger = Some(self.ledger.clone());
        let phase = if delivery.held.is_some() { Phase::Opening } else { Phase::Reading };
        self.delivery = Some(delivery);
        self.start_again(phase, Attempt::default(), |_| {});
        Ok(())
    }

    /// Begins at what `amend` makes of the cursors, with the same sink. Nothing is being written by now.
    fn start_again(&mut self, phase: Phase, attempt: Attempt, amend: impl FnOnce(&mut Vec<Cursor>)) {
        self.filling.clear();
        self.subscription.reset(amend);
        let sink = self.settings.as_ref().and_then(|settings| settings.sink.as_ref());
        let span =
            tracing::error_span!(parent: &self.ledger.span, "sink", name = sink.map(|sink| &sink.name));
        let run =
            |delivery: Delivery| AbortOnDropHandle::new(tokio::spawn(delivery.run(attempt).instrument(span)));
        self.writing = self.delivery.clone().map(run);
        self.phase = phase;
        self.read_on();
    }

    /// Reads from the window's end with new streams, if the subscription is running.
    fn read_on(&mut self) {
        if let (Some(settings), Some(delivery)) = (&self.settings, &self.delivery)
            && matches!(self.phase, Phase::Reading | Phase::Parked)
        {
            self.filling.start_reading(&self.ledger, &settings.streams, delivery);
            self.phase = Phase::Reading;
        }
    }

    fn park(&mut self) {
        tracing::info!("the consumer takes nothing, so reading waits for it");
        self.filling.stop_reading();
        if self.subscription.cut(Cut::AfterNextParcel) {
            self.filling.clear();
        }
        self.subscription.set_intake(Intake::Parked);
        self.phase = Phase::Parked;
    }

    fn end_writing(&mut self, ending: Result<Ending>) {
        match ending {
            Ok(Ending::NoWriter) => {}
            Ok(Ending::Opened(held, attempt)) => {
                self.start_again(Phase::Reading, attempt, |cursors| *cursors = held)
            }
            Ok(Ending::Outdated(attempt)) => self.start_again(Phase::Reading, attempt, |_| {}),
            Ok(Ending::Refused(refusal @ canal_connector::Error::TooLarge(bytes))) => {
                tracing::warn!("{refusal}; going back to the cursor, to split finer");
                self.delivery.iter().for_each(|delivery| delivery.sink.split_finer(bytes));
                self.start_again(Phase::Reading, Attempt::default(), |_| {});
            }
            Ok(Ending::Refused(error)) => self.fail(Error::new(ErrorKind::Broker, error)),
            Err(fault) => self.fail(fault),
        }
    }

    /// What is in the window can still be delivered and confirmed.
    fn fail(&mut self, error: Error) {
        let is_sink = self.subscription.target_health().is_some();
        tracing::error!("the {} has stopped: {error}", if is_sink { "sink" } else { "subscription" });
        self.filling.clear();
        self.phase = Phase::Stopped;
        self.subscription.fail(error);
    }

    /// Ends reading and writing. The caller resets the window.
    async fn stop(&mut self) {
        self.filling.clear();
        self.phase = Phase::Stopped;
        let Some(mut writing) = self.writing.take() else { return };
        if self.subscription.target_health() == Some(Health::Up) {
            tokio::select! {
                _ = &mut writing => return,
                () = self.subscription.all_confirmed() => {}
                () = tokio::time::sleep(LAST_CONFIRMATIONS) => {}
            }
        }
        writing.abort();
        // It may be confirming on another core just now.
        let _ = writing.await;
    }
}
