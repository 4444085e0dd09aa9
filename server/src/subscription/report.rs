//! A subscription's status.

use std::sync::atomic::Ordering;
use std::time::Duration;

use canal_common::Waits;
use canal_model::Address;

use super::handle::Subscription;
use super::state::{Intake, SourceState, State};
use crate::status::{
    Health, SnapshotStanding, SnapshotStatus, SourceStatus, Standing, SubscriptionState, SubscriptionStatus,
    Surveys, now,
};

/// Changes that have waited this long, with no acknowledgement, wait for the consumer.
const NEGLECT_SECONDS: u64 = 5;

impl State {
    fn standing(&self, source: usize) -> Standing<'_> {
        let (head, state) = (self.window.head(source), &self.sources[source]);
        Standing {
            cursor: self.window.sources[source].cursor.anchor(),
            head,
            reached: head
                .zip(state.watches.as_ref())
                .and_then(|(head, (it, _))| it.reached(&head.context.server)),
            level_at: state.level_at,
            owed_since: self.window.owed_since(source),
        }
    }

    /// A client that has gone shows long before its window is full.
    fn is_neglected(&self, now: u64) -> bool {
        self.target.is_none() && self.window.owes() && now >= self.served_at + NEGLECT_SECONDS
    }

    /// What its streams, or else its client, have kept it waiting for.
    fn overdue(&self) -> Vec<String> {
        let waited = self.progress_at.elapsed();
        if self.target.is_none() && self.window.owes() && waited >= Waits::OVERDUE {
            return vec![format!(
                "waited {} s so far for its client to fetch and acknowledge",
                waited.as_secs()
            )];
        }
        // A stream that is held back stands still wherever it was.
        let watches = self.sources.iter().filter(|_| !self.is_held_back()).flat_map(|it| &it.watches);
        watches.flat_map(|(watch, _)| watch.waits().overdue()).collect()
    }

    fn healths(&self) -> impl Iterator<Item = &Health> {
        self.sources
            .iter()
            .map(|source| &source.health)
            .chain(self.target.iter().map(|target| &target.health))
    }
}

impl Subscription {
    pub(crate) fn snapshots(&self) -> Vec<SnapshotStatus> {
        let state = self.state();
        let status = |(source, it): (usize, &SourceState)| {
            let passed = &state.window.sources[source];
            let standing = SnapshotStanding {
                cursor: passed.cursor.anchor(),
                head: state.window.head(source),
                finished: passed.finished.as_deref(),
                figures: it.watches.as_ref().map(|(_, watch)| watch.figures()).unwrap_or_default(),
                paused_figures: &it.paused_figures,
            };
            standing.status(self.id, state.target.as_ref().map(|target| target.status.name.clone()), source)
        };
        state.sources.iter().enumerate().filter_map(status).collect()
    }

    /// For each source, the server that was last read.
    pub(crate) fn nodes(&self) -> Vec<(usize, Address)> {
        let state = self.state();
        let node = |source| Some((source, state.window.head(source)?.context.server.address()));
        (0..state.sources.len()).filter_map(node).collect()
    }

    /// Notes which streams are at the end of their binlog. Returns whether others are free to get there.
    pub(crate) fn is_catching_up(&self, surveys: &Surveys) -> bool {
        let (mut state, mut is_behind) = (self.state(), false);
        for source in 0..state.sources.len() {
            let standing = state.standing(source);
            match surveys.of(source, standing.head) {
                Some(survey) if standing.is_level(survey) => {
                    state.sources[source].level_at = surveys.time.saturating_add_signed(survey.clock_lead);
                }
                survey => is_behind |= survey.is_some(),
            }
        }
        is_behind
            && state.failure.is_none()
            && !state.is_held_back()
            && state.healths().all(|it| *it == Health::Up)
    }

    pub(crate) fn status(&self, surveys: &Surveys) -> SubscriptionStatus {
        let (state, now) = (self.state(), now().as_secs());
        let outage = state.healths().find_map(Health::error);
        let source = |(index, read): (usize, &SourceState)| {
            let standing = state.standing(index);
            let lag = surveys.lag(index, &standing, now);
            let status = SourceStatus::new(&state.window.sources[index].cursor, standing.head, lag);
            let dump = read.watches.as_ref().and_then(|(watch, _)| watch.dump());
            SourceStatus { dump, received: read.received, paused: read.paused.total(), ..status }
        };
        let sources: Vec<_> = state.sources.iter().enumerate().map(source).collect();
        let lags = || sources.iter().map(|source| source.lag);
        let lag_seconds = lags().map(|lag| lag.seconds).collect::<Option<Vec<_>>>();
        let lag_seconds = lag_seconds.and_then(|all| all.into_iter().max());
        let unsent_seconds = state.window.untaken_since().map_or(0, |(source, since)| {
            let lead = surveys.of(source, state.window.head(source)).map_or(0, |survey| survey.clock_lead);
            now.saturating_add_signed(lead).saturating_sub(since.into())
        });
        let (rows_per_second, bytes_per_second) = state.traffic.rates(now);
        let other_history = state.other_history.as_ref().filter(|_| state.failure.is_none());
        let other_history =
            other_history.map(|error| format!("it goes on without a repair, after this error: {error}"));
        let at_risk = sources.iter().filter_map(SourceStatus::warning);
        SubscriptionStatus {
            client_id: self.id,
            filter: state.filter.clone(),
            state: match () {
                () if state.failure.is_some() => SubscriptionState::Failed,
                () if outage.is_some() => SubscriptionState::Reconnecting,
                () if state.intake == Intake::Parked => SubscriptionState::WaitingForConsumer,
                () if state.healths().any(|it| *it == Health::Starting) => SubscriptionState::Starting,
                () if state.is_held_back() || state.is_neglected(now) => {
                    SubscriptionState::WaitingForConsumer
                }
                () => SubscriptionState::Streaming,
            },
            error: state.failure.as_ref().map(ToString::to_string).or(outage.cloned()),
            last_error: state.last_error.clone(),
            warnings: at_risk
                .chain(other_history)
                .chain(state.warnings.all())
                .chain(state.overdue())
                .chain(self.waits.overdue())
                .collect(),
            lag_seconds,
            lag_bytes: lags().map(|lag| lag.bytes).sum(),
            rows: state.traffic.acked.rows,
            rows_per_second,
            bytes_per_second,
            sink: state.target.as_ref().map(|target| target.status.clone()),
            unacknowledged: state.window.unconfirmed().messages,
            unacknowledged_bytes: state.window.unconfirmed().bytes,
            reader_cpu: Duration::from_nanos(self.reader_nanos.load(Ordering::Relaxed)),
            unsent_seconds,
            error_count: state.error_count,
            traffic: state.traffic.clone(),
            sources,
        }
    }
}
