//! A subscription that a sink consumes. Its messages are held by the publisher, so its window only counts them.

use canal_meta::Cursor;
use canal_source::Checkpoint;

use super::Subscription;
use crate::status::{Link, SinkStatus};
use crate::{SinkSettings, lock};

pub(super) struct SinkState {
    pub(super) status: SinkStatus,
    pub(super) link: Link,
    /// Reading waits for confirmations.
    pub(super) is_held_back: bool,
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
        state.sink = Some(SinkState { status, link: Link::Starting, is_held_back: false });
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
        self.with_sink(|sink| sink.link = link);
    }

    pub(crate) fn is_broker_up(&self) -> bool {
        lock(&self.state).sink.as_ref().is_some_and(|sink| sink.link == Link::Up)
    }

    pub(crate) fn set_held_back(&self) {
        self.with_sink(|sink| sink.is_held_back = true);
    }

    /// `count` more messages must be confirmed, and then `checkpoint` is the cursor of `source`.
    pub(crate) fn expect(&self, source: usize, count: u64, checkpoint: Option<Checkpoint>) {
        self.with_sink(|sink| sink.is_held_back = false);
        if lock(&self.state).window.expect(source, count, checkpoint) {
            self.moved.notify_one();
        }
    }

    /// The broker has confirmed the oldest `count` messages.
    pub(crate) fn confirm(&self, count: u64, dead_letters: u64) {
        self.with_sink(|sink| {
            sink.status.published += count;
            sink.status.dead_letters += dead_letters;
        });
        if lock(&self.state).window.confirm(count) {
            self.moved.notify_one();
        }
    }
}
