//! Writes a window's parcels to a sink, many at a time, and confirms them in order. The retries of every
//! sink are here.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use canal_cluster::Tenure;
use canal_common::{Backoff, Executor};
use canal_connector::sink::{BatchView, Encoder, Sink, Tally, Writer};
use canal_connector::{Error, Result};
use canal_meta::Cursor;
use canal_model::Change;
use futures::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::Instant;

use super::held::{HeldCursors, is_worth_storing};
use crate::ledger::Ledger;
use crate::status::Health;
use crate::subscription::{Subscription, Taken};

const MAX_IN_FLIGHT: usize = 256;
/// A silence this long shows in the status.
const LATE: Duration = Duration::from_secs(2);

/// Why a delivery has ended.
pub(super) enum Ending {
    /// The consumer fetches for itself.
    NoWriter,
    /// The target holds these cursors. The delivery goes on once the window begins at them.
    Opened(Vec<Cursor>, Attempt),
    /// The delivery goes on once the window is read anew from the cursors.
    Outdated(Attempt),
    /// Writing again cannot mend it.
    Refused(Error),
}

/// What one attempt to reach the target leaves to the next.
#[derive(Default)]
pub(super) struct Attempt {
    writer: Option<Box<dyn Writer>>,
    backoff: Backoff,
    has_failed: bool,
}

/// Its clones are the same delivery.
#[derive(Clone)]
pub(super) struct Delivery {
    pub(super) sink: Arc<dyn Sink>,
    /// Present if the target holds the cursors.
    pub(super) held: Option<Arc<HeldCursors>>,
    /// What saves the other cursors.
    pub(super) ledger: Option<Arc<Ledger>>,
    subscription: Arc<Subscription>,
    /// In a cluster, the right to deliver.
    tenure: Option<Tenure>,
    /// The batch that waits for the writer to prepare it.
    unprepared: watch::Sender<Option<Arc<Vec<Change>>>>,
}

impl Delivery {
    pub(super) fn new(sink: Arc<dyn Sink>, subscription: Arc<Subscription>, tenure: Option<Tenure>) -> Self {
        Self { sink, held: None, ledger: None, subscription, tenure, unprepared: watch::Sender::default() }
    }

    /// The sink's encoder for `batch`, once its `changes` are prepared. [`Self::run`] must be running.
    pub(super) async fn encoder(
        &self,
        batch: BatchView<'_>,
        changes: &Arc<Vec<Change>>,
    ) -> canal_model::Result<Box<dyn Encoder>> {
        loop {
            if let Some(encoder) = self.sink.encoder(batch)? {
                return Ok(encoder);
            }
            self.unprepared.send_replace(Some(changes.clone()));
            // It cannot fail, since `self` is the sender.
            let _ = self.unprepared.subscribe().wait_for(Option::is_none).await;
        }
    }

    /// Delivers through any number of transient errors.
    pub(super) async fn run(self, mut attempt: Attempt) -> Ending {
        loop {
            let error = match attempt.writer.take() {
                Some(writer) => self.deliver(writer, &mut attempt).await,
                None => match self.open().await {
                    Ok((None, _)) => return Ending::NoWriter,
                    Ok((writer, Some(cursors))) => {
                        return Ending::Opened(cursors, Attempt { writer, ..attempt });
                    }
                    Ok((Some(writer), None)) => self.deliver(writer, &mut attempt).await,
                    Err(error) => error,
                },
            };
            let cause = match &error {
                Error::Restart => continue,
                Error::Transient(cause) => cause,
                _ => return Ending::Refused(error),
            };
            attempt.has_failed = true;
            self.subscription.set_target_health(Health::Down(cause.clone()));
            self.subscription.take_back();
            attempt.backoff.wait_after(cause).await;
            if self.sink.must_read_again() {
                return Ending::Outdated(attempt);
            }
        }
    }

    /// Also gives the cursors, if the target holds them.
    async fn open(&self) -> Result<(Option<Box<dyn Writer>>, Option<Vec<Cursor>>)> {
        if let Some(tenure) = &self.tenure
            && !tenure.secured().await
        {
            // The instance is about to be stopped.
            std::future::pending::<()>().await;
        }
        let _wait = self.subscription.waits.begin(format!("a connection to its {}", self.noun()));
        let writer = self.sink.open().await?;
        let Some(held) = &self.held else { return Ok((writer, None)) };
        let text = writer.as_ref().and_then(|writer| writer.held()).map(str::to_owned);
        Ok((writer, Some(held.restore(text.as_deref(), self.subscription.saved().cursors, &[]).await?)))
    }

    async fn deliver(&self, writer: Box<dyn Writer>, attempt: &mut Attempt) -> Error {
        let mut session = Session::new(self, writer, attempt.has_failed);
        // Dropping the writer ends its retries, which would go on behind a new owner's back.
        let error = tokio::select! {
            Err(error) = session.run() => error,
            Some(()) = OptionFuture::from(self.tenure.as_ref().map(Tenure::lapsed)) => in_doubt(),
        };
        if session.has_confirmed {
            attempt.backoff.reset();
        }
        attempt.has_failed = session.is_down;
        error
    }

    fn noun(&self) -> &'static str {
        if self.sink.timeout() == Duration::MAX { "target" } else { "broker" }
    }
}

/// The life of one writer.
struct Session<'a> {
    delivery: &'a Delivery,
    writer: Box<dyn Writer>,
    confirmations: Executor<(), Error>,
    /// What each of those confirms: its messages, and the dead letters among them.
    in_flight: VecDeque<(Tally, u64)>,
    /// When the last confirmation came, or the wait for one began.
    heard: Instant,
    has_confirmed: bool,
    /// The status shows an error, which the next confirmation ends.
    is_down: bool,
    /// The last cursors that the writer was given; `None` at first, and inside a transaction.
    stored: Option<Vec<Cursor>>,
}

impl<'a> Session<'a> {
    fn new(delivery: &'a Delivery, writer: Box<dyn Writer>, has_failed: bool) -> Self {
        let (confirmations, in_flight, heard) = (Executor::default(), VecDeque::new(), Instant::now());
        let mut session = Self {
            delivery,
            writer,
            confirmations,
            in_flight,
            heard,
            has_confirmed: false,
            is_down: has_failed,
            stored: None,
        };
        let is_idle = delivery.subscription.is_all_confirmed() && delivery.unprepared.borrow().is_none();
        if is_idle || !has_failed {
            session.report_up();
        }
        session
    }

    fn report_up(&mut self) {
        if std::mem::take(&mut self.is_down) {
            tracing::info!("the {} is back", self.delivery.noun());
        }
        self.delivery.subscription.set_target_health(Health::Up);
    }

    async fn run(&mut self) -> Result<Infallible> {
        let Delivery { subscription, sink, held, unprepared, .. } = self.delivery;
        let (mut unprepared, patience) = (unprepared.subscribe(), sink.timeout());
        loop {
            // One parcel tries a troubled target, so that a lasting fault does not repeat the whole window.
            let has_room = self.in_flight.len() < if self.is_down { 1 } else { MAX_IN_FLIGHT };
            let silence = if self.is_down { patience } else { LATE.min(patience) };
            let alarm = tokio::time::sleep(silence.saturating_sub(self.heard.elapsed()));
            let wanted = async { unprepared.wait_for(Option::is_some).await.ok().and_then(|it| it.clone()) };
            let stored = self.stored.clone();
            let is_due =
                move |now: &[Cursor]| stored.as_ref().is_none_or(|stored| is_worth_storing(stored, now));
            let outcome = tokio::select! {
                biased;
                Some(result) = self.confirmations.next() => Ok(result.map(|()| self.confirm())?),
                taken = subscription.take_next(held.as_ref().map(|_| is_due)), if has_room => self.write(taken).await,
                Some(changes) = wanted => self.prepare(&changes).await,
                () = alarm, if !self.in_flight.is_empty() && patience != Duration::MAX => Ok(self.note_silence(patience)?),
            };
            if let Err(error) = outcome {
                self.settle().await;
                return Err(error);
            }
        }
    }

    async fn prepare(&mut self, changes: &Arc<Vec<Change>>) -> Result<()> {
        let _wait = self.delivery.subscription.waits.begin("its broker to get ready for a table");
        self.writer.prepare(changes).await?;
        self.delivery.unprepared.send_if_modified(|it| it.take_if(|it| Arc::ptr_eq(it, changes)).is_some());
        Ok(())
    }

    async fn write(&mut self, taken: Taken) -> Result<()> {
        if !matches!(&taken, Taken::Parcel(parcel, _) if self.delivery.sink.ends_repeats(parcel)) {
            return self.send(taken).await;
        }
        self.save_all().await?;
        self.send(taken).await?;
        self.save_all().await
    }

    /// Waits until all that is in flight is confirmed, and the cursor behind it is saved.
    async fn save_all(&mut self) -> Result<()> {
        while let Some(result) = self.confirmations.next().await {
            result?;
            self.confirm();
        }
        let (_wait, mut backoff) =
            (self.delivery.subscription.waits.begin("its cursor to be saved"), Backoff::default());
        // The ledger reports its own errors.
        while let Some(ledger) = &self.delivery.ledger
            && ledger.save().await.is_err()
        {
            tokio::time::sleep(backoff.next_pause()).await;
        }
        Ok(())
    }

    /// Nothing reaches a target but through here.
    async fn send(&mut self, taken: Taken) -> Result<()> {
        if self.delivery.tenure.as_ref().is_some_and(|tenure| !tenure.is_secure()) {
            return Err(in_doubt());
        }
        let _wait = self.delivery.subscription.waits.begin("its broker to take messages");
        let (parcel, cursors) = match taken {
            Taken::Parcel(parcel, cursors) => (Some(parcel), cursors),
            Taken::Cursors(cursors) => (None, Some(cursors)),
        };
        let text = match (&self.delivery.held, &cursors) {
            (Some(held), Some(cursors)) => Some(held.text(cursors).await?),
            _ => None,
        };
        self.stored = cursors;
        let confirmation = match &parcel {
            Some(parcel) => self.writer.write(parcel, text).await?,
            None => self.writer.store(text.unwrap_or_default()).await?,
        };
        if self.in_flight.is_empty() {
            self.heard = Instant::now();
        }
        self.confirmations.submit(confirmation);
        self.in_flight.push_back(parcel.map(|it| (it.tally, it.dead_letters)).unwrap_or_default());
        Ok(())
    }

    fn confirm(&mut self) {
        let (tally, dead_letters) = self.in_flight.pop_front().unwrap_or_default();
        self.delivery.subscription.confirm_parcel(tally, dead_letters);
        if dead_letters > 0 {
            tracing::warn!(
                count = dead_letters,
                "rows were too large to send; their keys are in the dead-letter topic"
            );
        }
        self.heard = Instant::now();
        self.has_confirmed |= tally.messages > 0;
        if self.is_down {
            self.report_up();
        }
    }

    /// Gives what is in flight a moment to be confirmed, so that it need not repeat.
    async fn settle(&mut self) {
        let deadline = Instant::now() + LATE;
        while let Ok(Some(Ok(()))) = tokio::time::timeout_at(deadline, self.confirmations.next()).await {
            self.confirm();
        }
    }

    fn note_silence(&mut self, patience: Duration) -> Result<()> {
        let cause = self.writer.trouble().map(|cause| format!(": {cause}")).unwrap_or_default();
        if self.heard.elapsed() >= patience {
            return Err(Error::transient(format_args!(
                "the broker has confirmed nothing for {patience:?}{cause}"
            )));
        }
        let message = format!("the broker's confirmations are late{cause}");
        tracing::warn!("{message}");
        self.delivery.subscription.set_target_health(Health::Down(message));
        self.is_down = true;
        Ok(())
    }
}

fn in_doubt() -> Error {
    Error::transient("publishing waits until the cluster confirms that this server is the owner")
}
