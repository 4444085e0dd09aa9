//! A sink: a subscription whose changes go to a message broker.
//!
//! The subscription's pumps encode batches into parcels of records, which wait in an outbox that is
//! bounded like a window. One sender keeps many of them in flight, and the cursor passes a parcel once
//! it and all before it are confirmed. After a transient error the unconfirmed parcels are sent again.

mod outbox;
mod oversize;
mod packer;
mod parcel;
mod payload;
mod placement;
mod sender;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use canal_connector::Broker;
use canal_connector::routing::Router;
use canal_source::StreamSettings;
use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::outbox::Outbox;
use self::oversize::Limits;
pub use self::settings::{PayloadFormat, SinkSettings};
use crate::instance::Ledger;
use crate::subscription::{Pumps, Subscription, internal_fault};
use crate::{Error, ErrorKind, Result};

/// How long a sink that is being stopped waits for its last confirmations, so that nothing repeats.
const FAREWELL: Duration = Duration::from_secs(2);

/// A sink's settings, checked and compiled.
pub(crate) struct Sink {
    settings: SinkSettings,
    router: Router,
    window_bytes: usize,
}

impl Sink {
    pub(crate) fn new(settings: &SinkSettings, window_bytes: usize) -> Result<Self> {
        let invalid =
            |cause: &dyn std::fmt::Display| Error::invalid(format_args!("sink {}: {cause}", settings.name));
        let mut routing = settings.routing.clone();
        if let Broker::RabbitMq(_) = settings.broker {
            (routing.hash_rules, routing.partition) = (String::new(), 0);
        }
        if settings.timeout.is_zero() || routing.partitions == Some(0) {
            return Err(invalid(&"its timeout and its partition count must not be zero"));
        }
        let router = Router::new(routing).map_err(|error| invalid(&error))?;
        Ok(Self { settings: settings.clone(), router, window_bytes })
    }
}

/// Dropping it ends its tasks.
pub(crate) struct Publisher {
    sink: Arc<Sink>,
    streams: Vec<StreamSettings>,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Publisher {
    /// Goes on from the subscription's cursors. No pump may be running.
    pub(crate) fn start(
        ledger: &Arc<Ledger>,
        subscription: &Arc<Subscription>,
        sink: Sink,
        streams: Vec<StreamSettings>,
    ) -> Self {
        let (sink, stop) = (Arc::new(sink), CancellationToken::new());
        let span = tracing::error_span!(parent: &ledger.span, "sink", name = sink.settings.name);
        subscription.become_sink(Some(&sink.settings));
        let work = Work {
            ledger: ledger.clone(),
            subscription: subscription.clone(),
            sink: sink.clone(),
            streams: streams.clone(),
            stop: stop.clone(),
        };
        Self { sink, streams, stop, task: AbortOnDropHandle::new(tokio::spawn(work.run().instrument(span))) }
    }

    /// Whether starting anew with these would change nothing.
    pub(crate) fn runs_as(&self, sink: &Sink, streams: &[StreamSettings]) -> bool {
        (&self.sink.settings, self.sink.window_bytes, &*self.streams)
            == (&sink.settings, sink.window_bytes, streams)
    }

    pub(crate) async fn stop(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}

struct Work {
    ledger: Arc<Ledger>,
    subscription: Arc<Subscription>,
    sink: Arc<Sink>,
    streams: Vec<StreamSettings>,
    stop: CancellationToken,
}

impl Work {
    async fn run(self) {
        let mut limits = Limits::NONE.within(self.sink.settings.max_message_bytes.unwrap_or(usize::MAX));
        let error = loop {
            let outbox =
                Outbox::new(self.sink.clone(), self.subscription.clone(), self.ledger.tenure.clone());
            match self.publish(&outbox, limits).await {
                Ok(None) => return,
                Ok(Some(refusal @ canal_connector::Error::TooLarge(size))) => {
                    limits = outbox.state.borrow().limits.unwrap_or(limits).after_refusal(size);
                    tracing::warn!("{refusal}; going back to the cursor, to split finer");
                    self.subscription.reset(self.subscription.saved().cursors);
                }
                Ok(Some(error)) => break Error::new(ErrorKind::Broker, error),
                Err(fault) => break fault,
            }
        };
        tracing::error!("the sink has stopped: {error}");
        self.subscription.fail(error);
    }

    /// Reads and sends until it is told to stop, or the broker gives an error that sending again cannot mend.
    async fn publish(&self, outbox: &Arc<Outbox>, limits: Limits) -> Result<Option<canal_connector::Error>> {
        let pumps = Pumps::start_into(&self.ledger, &self.subscription, outbox, self.streams.clone());
        let mut sending =
            Box::pin(std::panic::AssertUnwindSafe(sender::publish(outbox, limits)).catch_unwind());
        let ended = self.stop.run_until_cancelled(&mut sending).await;
        pumps.stop().await;
        if let Some(ended) = ended {
            return ended.map(Some).map_err(|_| internal_fault());
        }
        if self.subscription.is_broker_up() {
            tokio::select! {
                _ = sending => {}
                () = outbox.until(|state| state.parcels.is_empty().then_some(())) => {}
                () = tokio::time::sleep(FAREWELL) => {}
            }
        }
        Ok(None)
    }
}
