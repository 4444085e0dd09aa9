//! The pipeline's side of a subscription. Only its one task calls these, so they need no order among them.

use std::time::Duration;

use canal_meta::Cursor;
use canal_model::{Checkpoint, SnapshotOrder};
use canal_source::SnapshotFigures;

use super::boundary::Continuation;
use super::handle::Subscription;
use super::state::{Intake, Outdated, SourceState, Target};
use super::window::{Addition, Cut};
use crate::status::{Health, SinkStatus, now};
use crate::{DeliverySettings, Error, SinkSettings};

/// What has become of an [`Addition`].
pub(crate) enum Pushed {
    Whole,
    /// It has messages, and the window has no room.
    Refused(Addition),
    /// It has ended the transaction that a cut was waiting for. All that follows must be read again.
    Cut,
}

impl Subscription {
    pub(crate) fn set_delivery(&self, settings: &DeliverySettings) {
        self.budget.allow_for(settings.window_bytes);
        let mut state = self.state();
        state.window.limit = settings.window_bytes;
        state.batches.settings = settings.clone();
        self.readable.notify_waiters();
    }

    /// Forgets all that was read, to go on from what `amend` makes of the cursors.
    pub(crate) fn reset(&self, amend: impl FnOnce(&mut Vec<Cursor>)) {
        let mut state = self.state();
        let mut cursors = state.window.cursors();
        amend(&mut cursors);
        state.reset(cursors, &self.budget);
    }

    /// Ends every get, present and future, with `error`.
    pub(crate) fn close(&self, error: Error) {
        let mut state = self.state();
        let cursors = state.window.cursors();
        state.reset(cursors, &self.budget);
        state.failure = Some(error);
        self.readable.notify_waiters();
    }

    /// Hands the subscription to `sink`, or back to clients.
    pub(crate) fn set_target(&self, sink: Option<&SinkSettings>) {
        let mut state = self.state();
        let counts = state.target.take().map(|old| (old.status.published, old.status.dead_letters));
        let (published, dead_letters) = counts.unwrap_or_default();
        state.target = sink.map(|sink| Target {
            status: SinkStatus {
                name: sink.name.clone(),
                broker: sink.broker.name(),
                published,
                dead_letters,
            },
            health: Health::Starting,
        });
        // Ends the get of a client that had this id.
        self.readable.notify_waiters();
    }

    /// Replaces a cursor that had to be found in the binlog first.
    pub(crate) fn set_cursor(&self, source: usize, checkpoint: Checkpoint) -> Checkpoint {
        let mut state = self.state();
        let cursor = &mut state.window.sources[source].cursor;
        // The first start may have been quicker, and an order may have followed.
        if let Cursor::Exact(present) = cursor {
            return present.clone();
        }
        *cursor = Cursor::Exact(checkpoint.clone());
        checkpoint
    }

    pub(crate) fn with_source(&self, source: usize, change: impl FnOnce(&mut SourceState)) {
        change(&mut self.state().sources[source]);
    }

    pub(crate) fn set_source_health(&self, source: usize, health: Health) {
        let mut state = self.state();
        if let Some(error) = health.error() {
            state.note_error(error.clone());
        }
        state.sources[source].health = health;
    }

    pub(crate) fn note_error(&self, message: String) {
        self.state().note_error(message);
    }

    pub(crate) fn note_read(&self, source: usize, bytes: u64, transactions: u64) {
        let mut state = self.state();
        state.traffic.transactions += transactions;
        state.sources[source].received += bytes;
        state.sources[source].paused.start();
    }

    pub(crate) fn set_intake(&self, intake: Intake) {
        self.state().set_intake(intake);
        // A get that waits for a full batch would wait in vain.
        if intake != Intake::Open {
            self.readable.notify_waiters();
        }
    }

    /// The window's memory, once it has dropped what it can do without.
    pub(crate) fn shrink(&self) -> usize {
        let mut state = self.state();
        state.window.drop_filler();
        state.window.size()
    }

    pub(crate) fn push(&self, addition: Addition) -> Pushed {
        let tally = addition.parcel.as_ref().map(|parcel| parcel.tally).unwrap_or_default();
        let mut state = self.state();
        if tally.messages > 0 && state.window.is_full() {
            state.window.drop_filler();
            if state.window.is_full() {
                return Pushed::Refused(addition);
            }
        }
        if !state.window.owes() {
            state.served_at = now().as_secs();
        }
        if !state.window.awaits_consumer() {
            state.progress_at = tokio::time::Instant::now();
        }
        state.traffic.put += tally;
        let passed = state.window.cursors_at;
        if state.window.push(addition) {
            if state.window.cursors_at == passed { self.moved.drift() } else { self.moved.notify_one() }
        }
        let is_cut = state.make_pending_cut();
        drop(state);
        if tally.messages > 0 {
            self.readable.notify_waiters();
        } else {
            self.passed.notify_waiters();
        }
        if is_cut { Pushed::Cut } else { Pushed::Whole }
    }

    /// Waits until messages wait for the consumer, and tells for how long it has made no progress.
    pub(crate) async fn stalled(&self) -> Duration {
        loop {
            let readable = self.readable.notified();
            {
                let state = self.state();
                if state.window.awaits_consumer() {
                    return state.progress_at.elapsed();
                }
            }
            readable.await;
        }
    }

    /// Waits until the consumer of a parked subscription makes progress.
    pub(crate) async fn moved_on(&self) {
        loop {
            let progressed = self.progressed.notified();
            {
                let state = self.state();
                // A target that is down takes the same again and again, while a client then waits for more.
                let wants_more = match state.target {
                    Some(_) => state.window.unconfirmed().messages == 0,
                    None => !state.window.awaits_consumer(),
                };
                if state.progress_at > state.parked_at || wants_more {
                    return;
                }
            }
            progressed.await;
        }
    }

    pub(crate) fn has_confirmed_within(&self, span: Duration) -> bool {
        self.state().confirmed_at.is_some_and(|time| time.elapsed() < span)
    }

    /// Whether a new stream would lose the progress of a table that is being copied.
    pub(crate) fn is_copying_without_key(&self) -> bool {
        let state = self.state();
        let is_copying = |(source, it): (usize, &SourceState)| {
            let snapshot = state.window.head(source).and_then(|head| head.snapshot.as_ref());
            snapshot.is_some_and(|snapshot| snapshot.would_start_over())
                && !it.watches.as_ref().is_some_and(|(_, watch)| watch.figures().has_failed)
        };
        state.sources.iter().enumerate().any(is_copying)
    }

    /// Returns whether the window now ends at a boundary. Otherwise it is unchanged, and a cut after the
    /// transaction is left to a later push.
    pub(crate) fn cut(&self, cut: Cut) -> bool {
        self.state().cut(cut)
    }

    /// As [`Self::cut`], for settings that have changed: what stays in the window is not sent twice.
    pub(crate) fn cut_outdated(&self, cut: Cut) -> bool {
        let is_cut = self.state().cut_outdated(cut);
        self.readable.notify_waiters();
        is_cut
    }

    /// The cut that is due since outdated messages were taken back.
    pub(crate) fn due_cut(&self) -> Option<Cut> {
        if let Outdated::TakenBack(cut) = self.state().outdated { Some(cut) } else { None }
    }

    /// Where reading goes on in each source, provided that the window ends at a boundary.
    pub(crate) fn resume_points(&self) -> Vec<(Cursor, Continuation)> {
        let state = self.state();
        (0..state.sources.len()).map(|source| state.window.resume_point(source)).collect()
    }

    /// The cursor, once it is a checkpoint.
    pub(crate) fn checkpoint(&self, source: usize) -> Option<Checkpoint> {
        if let Cursor::Exact(it) = &self.state().window.sources.get(source)?.cursor {
            Some(it.clone())
        } else {
            None
        }
    }

    pub(crate) fn apply(&self, source: usize, order: &SnapshotOrder) {
        let mut state = self.state();
        state.window.apply(source, order);
        // An operator's word ends a failure, and the next stream brings new figures.
        if !matches!(order, SnapshotOrder::Start(_))
            && let Some((_, watch)) = state.sources[source].watches.take()
        {
            let figures = watch.figures();
            if figures.table.is_some() {
                state.sources[source].paused_figures =
                    SnapshotFigures { error: None, has_failed: false, ..figures };
            }
        }
        self.moved.notify_one();
    }
}
