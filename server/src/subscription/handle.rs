use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard};

use canal_common::Waits;
use canal_connector::sink::Tally;
use canal_meta::Cursor;
use canal_model::Checkpoint;
use tokio::sync::Notify;

use super::state::{Intake, Outdated, State};
use crate::budget::Budget;
use crate::moved::Moved;
use crate::{Error, lock};

pub(crate) struct Subscription {
    pub(crate) id: i16,
    state: Mutex<State>,
    pub(crate) budget: Budget,
    pub(crate) waits: Waits,
    pub(crate) store_state: Arc<canal_targets::StoreState>,
    /// The CPU time of its pipeline's own task, in nanoseconds.
    pub(crate) reader_nanos: AtomicU64,
    /// Wakes the consumer: there may be something to take.
    pub(super) readable: Notify,
    /// Wakes a target that holds the cursors: a checkpoint may have come with no message.
    pub(super) passed: Notify,
    /// Wakes a pipeline that waits for the consumer to take or confirm.
    pub(crate) progressed: Notify,
    /// Tells the pipeline that outdated messages were taken back.
    pub(crate) needs_cut: Notify,
    /// Tells the instance that there is something to save.
    pub(super) moved: Arc<Moved>,
}

impl Subscription {
    pub(crate) fn new(
        id: i16,
        saved: canal_meta::Subscription,
        budget: &Budget,
        moved: Arc<Moved>,
    ) -> Arc<Self> {
        let (state, budget) = (Mutex::new(State::new(saved, budget)), budget.clone());
        let (waits, store_state, readable, passed, progressed, needs_cut) = Default::default();
        Arc::new(Self {
            id,
            state,
            budget,
            waits,
            store_state,
            reader_nanos: AtomicU64::new(0),
            readable,
            passed,
            progressed,
            needs_cut,
            moved,
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(crate) fn saved(&self) -> canal_meta::Subscription {
        let state = self.state();
        let (filter, other_history) = (state.filter.clone(), state.other_history.clone());
        let copy_rules = state.copy_rules.clone();
        canal_meta::Subscription { filter, cursors: state.window.cursors(), other_history, copy_rules }
    }

    pub(crate) fn set_copy_rules(&self, rules: Option<canal_meta::CopyRules>) {
        self.state().copy_rules = rules;
    }

    pub(crate) fn head(&self, source: usize) -> Option<Checkpoint> {
        self.state().window.head(source).cloned()
    }

    pub(crate) fn set_filter(&self, filter: &str) {
        filter.clone_into(&mut self.state().filter);
    }

    /// Gives `source` its first cursor, unless it has one.
    pub(crate) fn begin_at(&self, source: usize, checkpoint: Checkpoint) {
        let mut state = self.state();
        if let Some(passed) =
            state.window.sources.get_mut(source).filter(|it| matches!(it.cursor, Cursor::Unset))
        {
            passed.cursor = Cursor::Exact(checkpoint);
        }
    }

    pub(crate) fn warn(&self, warning: String) {
        self.state().warnings.add(warning);
    }

    pub(crate) fn clear_warnings(&self) {
        let mut state = self.state();
        state.warnings.clear();
        state.other_history = None;
    }

    pub(crate) fn note_other_history(&self, error: String) {
        self.state().other_history = Some(error);
        self.moved.notify_one();
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.state().intake == Intake::Parked
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.state().failure.is_some()
    }

    pub(crate) fn fail(&self, error: Error) {
        let mut state = self.state();
        if state.failure.is_none() {
            state.note_error(error.to_string());
            state.failure = Some(error);
        }
        self.readable.notify_waiters();
    }

    pub(super) fn take_in(&self, state: &mut State, tally: Tally) {
        state.take(tally);
        if state.intake == Intake::Parked {
            self.progressed.notify_waiters();
        }
    }

    pub(super) fn confirm_in(&self, state: &mut State, tally: Tally) {
        canal_common::failpoint("before_confirm");
        if state.confirm(tally) {
            self.moved.notify_one();
        }
        self.progressed.notify_waiters();
        canal_common::failpoint("after_confirm");
    }

    pub(super) fn take_back_in(&self, state: &mut State) {
        state.take_back();
        if matches!(state.outdated, Outdated::TakenBack(_)) {
            self.needs_cut.notify_one();
        }
        self.readable.notify_waiters();
        self.progressed.notify_waiters();
    }
}
