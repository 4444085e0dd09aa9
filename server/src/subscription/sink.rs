//! A subscription that a sink consumes. Its messages are held by the publisher, so its window only counts them.

use std::collections::VecDeque;

use canal_meta::Cursor;
use canal_source::Checkpoint;

use super::Subscription;
use crate::status::{Link, SinkStatus, Tally, now};
use crate::{SinkSettings, lock};

pub(super) struct SinkState {
    pub(super) status: SinkStatus,
    pub(super) link: Link,
    /// Reading waits for confirmations.
    pub(super) is_held_back: bool,
    /// For each parcel, its source, its size and the time of its first change.
    pub(super) unconfirmed: VecDeque<(usize, Tally, u32)>,
}

impl SinkState {
    pub(super) fn owed_since(&self, source: usize) -> Option<u32> {
        self.unconfirmed.iter().find(|(it, ..)| *it == source).map(|(.., time)| *time)
    }

    pub(super) fn unconfirmed_bytes(&self) -> u64 {
        self.unconfirmed.iter().map(|(_, tally, _)| tally.bytes).sum()
    }
}

impl Subscription {
    /// Hands the subscription to `sink`, or back to clients. No pump may be running.
    pub(crate) fn become_sink(&self, sink: Option<&SinkSettings>) {
        self.reset(self.saved().cursors);
        let mut state = lock(&self.state);
        let counts = state.sink.take().map(|old| (old.status.published, old.status.dead_letters));
        let (Some(sink), (published, dead_letters)) = (sink, counts.unwrap_or_default()) else { return };
        let status =
            SinkStatus { name: sink.name.clone(), broker: sink.broker.name(), published, dead_letters };
        state.sink = Some(SinkState {
            status,
            link: Link::Starting,
            is_held_back: false,
            unconfirmed: VecDeque::new(),
        });
        state.filter = sink.tables.to_string();
        // Ends the get of a client that had this id.
        self.roll_back(&mut state);
    }

    /// Gives `source` its first cursor, unless its pump has been quicker.
    pub(crate) fn begin_at(&self, source: usize, checkpoint: &Checkpoint) {
        if let Some(cursor @ Cursor::Unset) = lock(&self.state).window.cursors.get_mut(source) {
            *cursor = Cursor::Exact(checkpoint.clone());
        }
    }

    fn with_sink(&self, change: impl FnOnce(&mut SinkState)) {
        lock(&self.state).sink.as_mut().map(change);
    }

    pub(crate) fn is_sink(&self) -> bool {
        lock(&self.state).sink.is_some()
    }

    pub(crate) fn set_broker_link(&self, link: Link) {
        if let Some(error) = link.error() {
            lock(&self.state).note_error(error.clone());
        }
        self.with_sink(|sink| sink.link = link);
    }

    pub(crate) fn is_broker_up(&self) -> bool {
        lock(&self.state).sink.as_ref().is_some_and(|sink| sink.link == Link::Up)
    }

    pub(crate) fn set_held_back(&self) {
        self.with_sink(|sink| sink.is_held_back = true);
        lock(&self.state).traffic.blocked.start();
    }

    /// The messages of `tally`, of which the first is of `time`, must be confirmed. Then `checkpoint` is the
    /// cursor of `source`.
    pub(crate) fn expect(&self, source: usize, tally: Tally, time: u32, checkpoint: Option<Checkpoint>) {
        let state = &mut *lock(&self.state);
        if let Some(sink) = state.sink.as_mut().filter(|_| tally.entries > 0) {
            sink.is_held_back = false;
            sink.unconfirmed.push_back((source, tally, time));
            state.traffic.blocked.stop();
            state.traffic.put += tally;
            state.traffic.got += tally;
        }
        if state.window.expect(source, tally.entries, checkpoint) {
            self.moved.notify_one();
        }
    }

    /// The broker has confirmed the oldest parcel.
    pub(crate) fn confirm(&self, dead_letters: u64) {
        let state = &mut *lock(&self.state);
        let Some(sink) = &mut state.sink else { return };
        let Some((_, tally, _)) = sink.unconfirmed.pop_front() else { return };
        sink.status.published += tally.entries;
        sink.status.dead_letters += dead_letters;
        state.traffic.ack(tally, now().as_secs());
        if state.window.confirm(tally.entries) {
            self.moved.notify_one();
        }
    }
}
