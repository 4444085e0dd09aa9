//! Hands one partition's records to librdkafka, and keeps back those that it could not send yet.
//!
//! Its idempotent producer sends nothing to a partition that has five messages unconfirmed. If others wait there for
//! longer than `linger.ms`, its thread polls without a pause, so a steady load would take most of a core.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;

use super::client::Client;
use crate::transport::{Flight, Lane};
use crate::{Record, Result};

const MAX_UNCONFIRMED: usize = 5;
/// A broker answers sooner than this, so nothing outwaits such a `linger.ms`. Holding back would only double it.
const LONG_LINGER: Duration = Duration::from_millis(20);
/// Smaller batches count as this large, since they leave too quickly to be handed over one by one.
const MIN_BATCH_BYTES: usize = 1 << 20;
/// In a backlog, one batch is on its way and the next is ready. The third makes up for sends that are delivered in part.
const BACKLOG_BATCHES: usize = 3;

/// When records are handed over.
#[derive(Clone, Copy)]
pub(super) struct Pacing {
    batch_bytes: usize,
    lingers_long: bool,
}

impl Pacing {
    pub(super) fn new(batch_bytes: usize, linger: Duration) -> Self {
        Self { batch_bytes: batch_bytes.max(MIN_BATCH_BYTES), lingers_long: linger >= LONG_LINGER }
    }

    /// librdkafka has `unconfirmed` records, which take `bytes`.
    fn holds_back(self, unconfirmed: usize, bytes: usize, waiting: &[Record]) -> bool {
        if unconfirmed < MAX_UNCONFIRMED || self.lingers_long {
            return false;
        }
        let mut total = bytes;
        let fills_batch = |record: &Record| {
            total += record.size();
            total >= self.batch_bytes
        };
        bytes / BACKLOG_BATCHES >= self.batch_bytes || !waiting.iter().any(fills_batch)
    }
}

pub(super) struct Partition {
    client: Arc<Client>,
    pacing: Pacing,
    unconfirmed_bytes: Arc<AtomicUsize>,
}

impl Partition {
    pub(super) fn new(client: Arc<Client>, pacing: Pacing) -> Self {
        Self { client, pacing, unconfirmed_bytes: Arc::default() }
    }
}

impl Lane for Partition {
    const WINDOW: usize = usize::MAX;
    /// librdkafka makes its own batches.
    const JOINS_SENDS: bool = false;

    fn holds_back(&self, unconfirmed: usize, waiting: &[Record]) -> bool {
        self.pacing.holds_back(unconfirmed, self.unconfirmed_bytes.load(Relaxed), waiting)
    }

    fn launch(&mut self, records: &[Record]) -> Result<Flight> {
        let (delivery, unconfirmed_bytes) = (self.client.enqueue(records)?, self.unconfirmed_bytes.clone());
        let bytes = records.iter().map(Record::size).sum();
        unconfirmed_bytes.fetch_add(bytes, Relaxed);
        let confirmation = delivery.inspect(move |_| _ = unconfirmed_bytes.fetch_sub(bytes, Relaxed)).boxed();
        Ok(Flight { records: records.len(), is_probe: false, confirmation })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_wait_behind_five_unless_they_fill_a_batch_or_linger_long() {
        const RECORD_BYTES: usize = MIN_BATCH_BYTES / 16;
        let payload = Some(vec![0; RECORD_BYTES].into());
        let records =
            vec![Record { topic: "t".into(), partition: 0, key: None, payload, headers: Vec::new() }; 16];
        let holds = |batch_bytes, linger, waiting: usize| {
            let pacing = Pacing::new(batch_bytes, Duration::from_millis(linger));
            [4, 5, 15, 47, 48]
                .map(|count| pacing.holds_back(count, count * RECORD_BYTES, &records[..waiting]))
        };
        assert_eq!(holds(16_384, 1, 1), [false, true, false, false, true]);
        assert_eq!(holds(16_384, 1, 16), [false, false, false, false, true]);
        assert_eq!(holds(2 * MIN_BATCH_BYTES, 1, 16), [false, true, true, false, false]);
        assert_eq!(holds(16_384, 200, 1), [false; 5]);
    }
}
