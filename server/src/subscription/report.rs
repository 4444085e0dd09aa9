//! What a subscription notes about its streams, and its status.

use canal_source::{Address, Batch, Body, Lookout};

use super::{State, Subscription};
use crate::instance::Surveys;
use crate::lock;
use crate::status::{
    Incident, Link, SourceStatus, Standing, Stopwatch, SubscriptionState, SubscriptionStatus, now,
};

/// Changes that have waited this long, with no acknowledgement, wait for the consumer.
const NEGLECT_SECONDS: u64 = 5;

/// One source's part in a subscription.
#[derive(Default)]
pub(super) struct Feed {
    pub(super) link: Link,
    pub(super) lookout: Option<Lookout>,
    received: u64,
    /// Runs from when a batch has been read until the next is asked for.
    pub(super) paused: Stopwatch,
    pub(super) level_at: u64,
}

impl State {
    pub(super) fn note_error(&mut self, message: String) {
        self.error_count += 1;
        self.last_error = Some(Incident { message, time: now().as_millis() as u64 });
    }

    fn standing(&self, source: usize) -> Standing<'_> {
        let (head, feed) = (self.window.head(source), &self.feeds[source]);
        Standing {
            cursor: self.window.cursors[source].anchor(),
            head,
            reached: head.zip(feed.lookout.as_ref()).and_then(|(head, it)| it.reached(&head.context.server)),
            level_at: feed.level_at,
            owed_since: match &self.sink {
                Some(sink) => sink.owed_since(source),
                None => self.window.owed_since(source),
            },
        }
    }

    fn is_full(&self) -> bool {
        self.window.is_full() || self.sink.as_ref().is_some_and(|sink| sink.is_held_back)
    }

    /// A consumer that has gone shows long before its window is full.
    fn is_neglected(&self, now: u64) -> bool {
        self.sink.is_none() && self.window.owes() && now >= self.served_at + NEGLECT_SECONDS
    }

    fn links(&self) -> impl Iterator<Item = &Link> {
        self.feeds.iter().map(|feed| &feed.link).chain(self.sink.iter().map(|sink| &sink.link))
    }
}

impl Subscription {
    pub(super) fn set_link(&self, source: usize, link: Link) {
        let mut state = lock(&self.state);
        if let Link::Down(error) = &link {
            state.note_error(error.clone());
        }
        state.feeds[source].link = link;
    }

    pub(super) fn with_feed(&self, source: usize, change: impl FnOnce(&mut Feed)) {
        change(&mut lock(&self.state).feeds[source]);
    }

    pub(super) fn note_read(&self, source: usize, batch: &Batch) {
        let ends = batch.changes.iter().filter(|change| matches!(change.body, Body::End { .. })).count();
        let mut state = lock(&self.state);
        state.traffic.transactions += ends as u64;
        state.feeds[source].received += batch.received;
        state.feeds[source].paused.start();
    }

    /// For each source, the server that was last read.
    pub(crate) fn nodes(&self) -> Vec<(usize, Address)> {
        let state = lock(&self.state);
        let node = |source| Some((source, state.window.head(source)?.context.server.address()));
        (0..state.feeds.len()).filter_map(node).collect()
    }

    /// Notes which streams are at the end of their binlog. Returns whether others are free to get there.
    pub(crate) fn is_catching_up(&self, surveys: &Surveys) -> bool {
        let (mut state, mut is_behind) = (lock(&self.state), false);
        for source in 0..state.feeds.len() {
            let standing = state.standing(source);
            match surveys.of(source, standing.head) {
                Some(survey) if standing.is_level(survey) => {
                    state.feeds[source].level_at = surveys.time.saturating_add_signed(survey.clock_lead);
                }
                survey => is_behind |= survey.is_some(),
            }
        }
        is_behind && state.failure.is_none() && !state.is_full() && state.links().all(|it| *it == Link::Up)
    }

    pub(crate) fn status(&self, surveys: &Surveys) -> SubscriptionStatus {
        let (state, now) = (lock(&self.state), now().as_secs());
        let outage = state.links().find_map(Link::error);
        let source = |(index, feed): (usize, &Feed)| {
            let standing = state.standing(index);
            let lag = surveys.lag(index, &standing, now);
            let status = SourceStatus::new(&state.window.cursors[index], standing.head, lag);
            SourceStatus { received: feed.received, paused: feed.paused.total(), ..status }
        };
        let sources: Vec<_> = state.feeds.iter().enumerate().map(source).collect();
        let lags = || sources.iter().map(|source| source.lag);
        let lag_seconds = lags().map(|lag| lag.seconds).collect::<Option<Vec<_>>>();
        let lag_seconds = lag_seconds.and_then(|all| all.into_iter().max());
        let unsent_seconds = state.window.unsent_since().map_or(0, |(source, since)| {
            let lead = surveys.of(source, state.window.head(source)).map_or(0, |survey| survey.clock_lead);
            now.saturating_add_signed(lead).saturating_sub(since.into())
        });
        let (rows_per_second, bytes_per_second) = state.traffic.rates(now);
        SubscriptionStatus {
            client_id: self.id,
            filter: state.filter.clone(),
            state: match () {
                () if state.failure.is_some() => SubscriptionState::Failed,
                () if outage.is_some() => SubscriptionState::Reconnecting,
                () if state.links().any(|link| *link == Link::Starting) => SubscriptionState::Starting,
                () if state.is_full() || state.is_neglected(now) => SubscriptionState::WaitingForConsumer,
                () => SubscriptionState::Streaming,
            },
            error: state.failure.as_ref().map(ToString::to_string).or(outage.cloned()),
            last_error: state.last_error.clone(),
            warnings: sources.iter().filter_map(SourceStatus::warning).collect(),
            lag_seconds,
            lag_bytes: lags().map(|lag| lag.bytes).sum(),
            rows: state.traffic.acked.rows,
            rows_per_second,
            bytes_per_second,
            sink: state.sink.as_ref().map(|sink| sink.status.clone()),
            unacknowledged: state.window.unacknowledged(),
            unacknowledged_bytes: match &state.sink {
                Some(sink) => sink.unconfirmed_bytes(),
                None => state.window.unacknowledged_bytes(),
            },
            unsent_seconds,
            error_count: state.error_count,
            traffic: state.traffic.clone(),
            sources,
        }
    }
}
