//! One librdkafka client, as the producer and its partitions share it.

use std::sync::{Arc, PoisonError, RwLock, mpsc};
use std::time::Duration;

use futures::FutureExt;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, PurgeConfig, ThreadedProducer};
use tokio::sync::Notify;

use super::reports::{Countdown, Reports, classify, explain_fatal};
use crate::{Confirmation, Error, Record, Result};

/// How long a fatal error is given to be explained by the refusal that caused it.
const FATAL_GRACE: Duration = Duration::from_millis(500);

pub(super) type Handle = Arc<ThreadedProducer<Reports>>;

pub(super) struct Client {
    pub(super) handle: Handle,
    /// A record that was queued behind purged ones could be stored without them.
    is_closed: RwLock<bool>,
    /// Declared after `handle`, so that the last reference is the disposing thread's.
    _disposal: mpsc::Sender<()>,
}

impl Client {
    /// Closing a client blocks, so a thread keeps `handle` until this is dropped.
    pub(super) fn new(handle: Handle) -> Result<Self> {
        let ((sender, receiver), kept) = (mpsc::channel(), handle.clone());
        std::thread::Builder::new().spawn(move || drop((receiver.recv(), kept))).map_err(Error::transient)?;
        Ok(Self { handle, is_closed: RwLock::default(), _disposal: sender })
    }

    /// Queues `records` in order, up to one that is refused.
    pub(super) fn enqueue(&self, records: &[Record]) -> Result<Confirmation> {
        let is_closed = self.is_closed.read().unwrap_or_else(PoisonError::into_inner);
        if *is_closed {
            return Err(closed());
        }
        let countdown = Arc::new(Countdown { left: records.len().into(), done: Notify::new() });
        for record in records {
            let headers = record.headers.iter().map(|(key, value)| Header { key, value: Some(&value[..]) });
            let message = BaseRecord {
                topic: &record.topic,
                partition: Some(record.partition as i32),
                payload: record.payload.as_deref(),
                key: record.key.as_deref(),
                timestamp: None,
                headers: (!record.headers.is_empty())
                    .then(|| headers.fold(OwnedHeaders::new(), OwnedHeaders::insert)),
                delivery_opaque: countdown.clone(),
            };
            match self.handle.send(message).map_err(|(error, _)| error) {
                Ok(()) => {}
                Err(KafkaError::MessageProduction(Code::Fatal)) => {
                    return Ok(self.failure().map(Err).boxed());
                }
                Err(error) => return Err(classify(&error, &record.topic, record.size())),
            }
        }
        let failure = self.failure();
        Ok(Box::pin(async move {
            tokio::select! {
                biased;
                () = countdown.done.notified() => Ok(()),
                error = failure => Err(error),
            }
        }))
    }

    /// Resolves once a record has been refused, or the client has given up.
    fn failure(&self) -> impl Future<Output = Error> + use<> {
        let reports = self.handle.context();
        let (mut failure, mut links) = (reports.failure.subscribe(), reports.links.subscribe());
        async move {
            let given_up = async {
                let cause = links.wait_for(|links| links.fatal.is_some()).await.ok()?.fatal.clone();
                tokio::time::sleep(FATAL_GRACE).await;
                cause.as_deref().map(explain_fatal)
            };
            let refused = async { failure.wait_for(Option::is_some).await.ok()?.clone() };
            let error = tokio::select! { biased; error = refused => error, error = given_up => error };
            error.unwrap_or_else(closed)
        }
    }

    /// Drops all that is queued, and takes nothing more.
    pub(super) fn close(&self) {
        *self.is_closed.write().unwrap_or_else(PoisonError::into_inner) = true;
        self.handle.purge(PurgeConfig::default().queue().inflight().non_blocking());
    }
}

fn closed() -> Error {
    Error::transient("Kafka's producer is closed")
}
