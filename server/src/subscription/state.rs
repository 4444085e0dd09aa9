//! All that a subscription's pipeline, its consumer and its status share. No I/O and no waiting.

use std::sync::Arc;

use canal_connector::sink::{Parcel, Tally};
use canal_meta::Cursor;
use canal_source::{PositionWatch, SnapshotFigures, SnapshotWatch};
use tokio::time::Instant;

use super::batches::Batches;
use super::window::{Cut, Window};
use crate::budget::Budget;
use crate::status::{Health, Incident, SinkStatus, Stopwatch, Traffic, now};
use crate::warnings::Warnings;
use crate::{DeliverySettings, Error};

/// One source's part in a subscription.
#[derive(Default)]
pub(crate) struct SourceState {
    pub(crate) health: Health,
    pub(crate) watches: Option<(PositionWatch, SnapshotWatch)>,
    /// The estimates from before a pause, since the stream of a paused snapshot makes none.
    pub(super) paused_figures: SnapshotFigures,
    pub(crate) received: u64,
    /// Runs from when a batch has been read until the next is asked for.
    pub(crate) paused: Stopwatch,
    /// When reading was last seen to be at the binlog's end.
    pub(super) level_at: u64,
}

/// A target that is written to, as opposed to a client that fetches.
pub(super) struct Target {
    pub(super) status: SinkStatus,
    pub(super) health: Health,
}

/// Whether the pipeline adds to the window.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Intake {
    #[default]
    Open,
    /// It waits for room in the window or in the server's budget.
    Blocked,
    /// It has let go of its dumps until the consumer moves on.
    Parked,
}

/// Messages that were encoded under settings which have changed since.
#[derive(Clone, Copy, Default)]
pub(super) enum Outdated {
    #[default]
    None,
    /// They lie before this number, and may be confirmed but not sent twice.
    Before(u64, Cut),
    /// Some were taken back. Nothing is taken until the pipeline has cut them off.
    TakenBack(Cut),
}

pub(super) struct State {
    pub(super) window: Window,
    pub(super) batches: Batches,
    pub(super) outdated: Outdated,
    /// A cut has found no end of the transaction, and is made as soon as one is pushed.
    is_cut_pending: bool,
    pub(super) intake: Intake,
    /// The filter as it is saved.
    pub(super) filter: String,
    pub(super) sources: Vec<SourceState>,
    pub(super) target: Option<Target>,
    /// What a get answers once the window is empty.
    pub(super) failure: Option<Error>,
    /// Counts rollbacks. A get that began before one may belong to a consumer that is gone.
    pub(super) epoch: u64,
    pub(super) newest_reader: u64,
    /// The furthest that the consumer has ever taken, so that taking the same again is no progress.
    pub(super) furthest_taken: u64,
    /// When the consumer last made progress or had nothing to take.
    pub(super) progress_at: Instant,
    pub(super) confirmed_at: Option<Instant>,
    pub(super) parked_at: Instant,
    /// When it last confirmed or owed nothing, in seconds since the epoch.
    pub(super) served_at: u64,
    pub(super) traffic: Traffic,
    pub(super) last_error: Option<Incident>,
    pub(super) error_count: u64,
    pub(super) warnings: Warnings,
    /// As it is saved.
    pub(super) other_history: Option<String>,
    pub(super) copy_rules: Option<canal_meta::CopyRules>,
}

impl State {
    pub(super) fn new(saved: canal_meta::Subscription, budget: &Budget) -> Self {
        Self {
            sources: saved.cursors.iter().map(|_| SourceState::default()).collect(),
            window: Window::new(DeliverySettings::default().window_bytes, saved.cursors, budget.share()),
            batches: Batches::default(),
            outdated: Outdated::None,
            is_cut_pending: false,
            intake: Intake::Open,
            filter: saved.filter,
            target: None,
            failure: None,
            epoch: 0,
            newest_reader: 0,
            furthest_taken: 0,
            progress_at: Instant::now(),
            confirmed_at: None,
            parked_at: Instant::now(),
            served_at: 0,
            traffic: Traffic::default(),
            last_error: None,
            error_count: 0,
            warnings: Warnings::default(),
            other_history: saved.other_history,
            copy_rules: saved.copy_rules,
        }
    }

    /// Forgets all that was read, to go on from `cursors`.
    pub(super) fn reset(&mut self, cursors: Vec<Cursor>, budget: &Budget) {
        self.sources.resize_with(cursors.len(), SourceState::default);
        for source in &mut self.sources {
            source.paused.stop();
            *source =
                SourceState { received: source.received, paused: source.paused, ..SourceState::default() };
        }
        self.window = Window::new(self.window.limit, cursors, budget.share());
        self.batches.void();
        self.outdated = Outdated::None;
        self.is_cut_pending = false;
        self.set_intake(Intake::Open);
        self.furthest_taken = 0;
        self.failure = None;
    }

    pub(super) fn set_intake(&mut self, intake: Intake) {
        if self.intake == Intake::Parked {
            self.progress_at = Instant::now();
        }
        self.intake = intake;
        if intake == Intake::Parked {
            self.parked_at = Instant::now();
            // Nobody is left to tell when an outage ends.
            self.sources.iter_mut().for_each(|source| source.health = Health::Starting);
        }
        match intake {
            Intake::Open => self.traffic.blocked.stop(),
            Intake::Blocked | Intake::Parked => self.traffic.blocked.start(),
        }
    }

    /// Nothing more will come until the consumer moves on.
    pub(super) fn is_held_back(&self) -> bool {
        self.intake != Intake::Open || self.window.is_full()
    }

    pub(super) fn may_take(&self) -> bool {
        !matches!(self.outdated, Outdated::TakenBack(_))
    }

    pub(super) fn take(&mut self, tally: Tally) {
        let taken = self.window.take(tally);
        self.traffic.got += tally;
        if taken > self.furthest_taken {
            self.furthest_taken = taken;
            self.progress_at = Instant::now();
        }
    }

    pub(super) fn next_parcel(&self) -> Option<Arc<Parcel>> {
        self.window.untaken().next().filter(|_| self.may_take()).map(|(parcel, _)| parcel.clone())
    }

    /// Returns whether a cursor has moved.
    pub(super) fn confirm(&mut self, tally: Tally) -> bool {
        self.served_at = now().as_secs();
        self.progress_at = Instant::now();
        self.confirmed_at = Some(self.progress_at);
        self.traffic.ack(tally, self.served_at);
        self.window.confirm(tally)
    }

    /// Makes all that is not confirmed come again, under the present settings.
    pub(super) fn take_back(&mut self) {
        let (confirmed, taken) = self.window.progress();
        if let Outdated::Before(end, cut) = self.outdated
            && confirmed < end.min(taken)
        {
            self.outdated = Outdated::TakenBack(cut);
        }
        self.window.take_back();
        self.batches.roll_back();
        self.epoch += 1;
    }

    /// As [`Window::cut`].
    pub(super) fn cut(&mut self, cut: Cut) -> bool {
        let is_cut = self.window.cut(cut);
        self.is_cut_pending = !is_cut && (self.is_cut_pending || cut == Cut::AfterTransaction);
        self.furthest_taken = self.furthest_taken.min(self.window.end());
        is_cut
    }

    /// Follows each push. Returns whether it has cut the window.
    pub(super) fn make_pending_cut(&mut self) -> bool {
        if !self.is_cut_pending {
            return false;
        }
        let is_cut = self.cut(Cut::AfterTransaction);
        if let Outdated::Before(end, _) = &mut self.outdated {
            *end = self.window.end();
        }
        is_cut
    }

    /// Cuts off what the consumer need not get under the former settings, and remembers the rest as outdated.
    pub(super) fn cut_outdated(&mut self, cut: Cut) -> bool {
        let (now, later) = match self.outdated {
            Outdated::TakenBack(due) => (cut.max(due), cut.max(due)),
            Outdated::Before(end, earlier) if self.window.progress().0 < end => (cut, cut.max(earlier)),
            _ => (cut, cut),
        };
        let is_cut = self.cut(now);
        self.outdated = Outdated::Before(self.window.end(), later);
        is_cut
    }

    pub(super) fn note_error(&mut self, message: String) {
        self.error_count += 1;
        self.last_error = Some(Incident { message, time: now().as_millis() as u64 });
    }
}
