//! The sink that publishes to a message broker, whichever [`Producer`](crate::Producer) speaks to it.

mod canal_text;
mod encoder;
mod oversize;
mod packer;
mod payload;
mod placement;
mod settings;
mod topics;
mod writer;

use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use canal_common::lock;
use canal_model::{Change, Error};
use futures::future::BoxFuture;

use self::encoder::QueueEncoder;
use self::oversize::Limits;
pub use self::settings::{PayloadFormat, SinkSettings};
use self::topics::Topics;
use self::writer::QueueWriter;
use crate::memory::Memory;
use crate::sink::{BatchView, Encoder, Sink, Writer};

pub struct QueueSink {
    settings: Arc<SinkSettings>,
    topics: Arc<Topics>,
    /// What the settings and the broker's refusals allow.
    limits: Mutex<Limits>,
    /// The largest record that the broker is believed to take, once it has been reached.
    broker_limit: Mutex<Option<usize>>,
    memory: Arc<Memory>,
    last_batch_id: AtomicI64,
    /// Begins at the time in nanoseconds, so no earlier run has had its values.
    next_unique: AtomicU64,
}

impl QueueSink {
    pub fn new(settings: &SinkSettings) -> Result<Self, Error> {
        let invalid =
            |cause: &dyn std::fmt::Display| Error::definite(format_args!("sink {}: {cause}", settings.name));
        if settings.timeout.is_zero() || settings.routing.partitions == Some(0) {
            return Err(invalid(&"its timeout and its partition count must not be zero"));
        }
        Ok(Self {
            settings: Arc::new(settings.clone()),
            topics: Arc::new(Topics::new(settings).map_err(|error| invalid(&error))?),
            limits: Mutex::new(Limits::NONE.within(settings.max_message_bytes.unwrap_or(usize::MAX))),
            broker_limit: Mutex::default(),
            memory: Arc::default(),
            last_batch_id: AtomicI64::new(0),
            next_unique: AtomicU64::new(UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64),
        })
    }

    fn limits(&self) -> Option<Limits> {
        let named = self.memory.size_limit().unwrap_or(usize::MAX);
        lock(&self.broker_limit).map(|bytes| lock(&self.limits).within(bytes.min(named)))
    }

    /// For each change, how many before it came from the same event. Begins and ends are not counted, since
    /// which of them pass depends on where reading began.
    fn ordinals(&self, batch: BatchView<'_>) -> Vec<u64> {
        let (mut ordinals, mut count) = (Vec::with_capacity(batch.changes.len()), batch.earlier_in_event);
        let mut event = batch.changes.first().map(|first| &first.origin);
        for Change { origin, body, .. } in batch.changes {
            if origin.snapshot.is_some() {
                // Rows that are read anew are no repeats, and a later run may put others at the same place.
                ordinals.push(self.next_unique.fetch_add(1, Relaxed));
                continue;
            }
            if event.is_none_or(|last| (last.offset, &last.file) != (origin.offset, &origin.file)) {
                event = Some(origin);
                count = 0;
            }
            ordinals.push(count);
            count += u64::from(body.table().is_some());
        }
        ordinals
    }
}

impl Sink for QueueSink {
    fn open(&self) -> BoxFuture<'_, crate::Result<Option<Box<dyn Writer>>>> {
        Box::pin(async {
            let paused_until = *lock(&self.memory.paused_until);
            if let Some(end) = paused_until {
                tokio::time::sleep_until(end.into()).await;
            }
            let max_pack_bytes = lock(&self.limits).pack;
            let writer =
                QueueWriter::open(&self.settings, self.topics.clone(), self.memory.clone(), max_pack_bytes)
                    .await?;
            *lock(&self.broker_limit) = Some(writer.max_record_bytes());
            Ok(Some(Box::new(writer) as _))
        })
    }

    fn encoder(&self, batch: BatchView<'_>) -> Result<Option<Box<dyn Encoder>>, Error> {
        let Some(limits) = self.limits() else { return Ok(None) };
        let counts = self.topics.counts();
        if !self.topics.uncounted(batch.changes, &counts)?.is_empty() {
            return Ok(None);
        }
        Ok(Some(Box::new(QueueEncoder {
            settings: self.settings.clone(),
            topics: self.topics.clone(),
            counts,
            limits,
            source: batch.source,
            batch_id: self.last_batch_id.fetch_add(1, Relaxed) + 1,
            ordinals: if self.settings.event_ids { self.ordinals(batch) } else { Vec::new() },
        })))
    }

    fn timeout(&self) -> Duration {
        self.settings.timeout
    }

    fn split_finer(&self, refused_bytes: usize) {
        let present = self.limits();
        let mut limits = lock(&self.limits);
        *limits = present.unwrap_or(*limits).after_refusal(refused_bytes);
    }
}
