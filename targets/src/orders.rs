//! The way from the pipeline to the task that writes to a target.

use std::sync::{Arc, OnceLock};

use canal_connector::sink::{Confirmation, Parcel, Writer};
use canal_connector::{Error, Result};
use canal_model::Change;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::Failure;
use crate::encoder::{Content, Work};

/// The pipeline has no more than this in flight.
pub(crate) const MAX_ORDERS: usize = 256;

pub(crate) struct Order {
    pub(crate) work: Option<Arc<Work>>,
    /// Present if the target holds the cursors, and a transaction of the source ends with it.
    pub(crate) cursors: Option<String>,
    /// Told once it is stored, or else written into a transaction that stays open.
    pub(crate) done: oneshot::Sender<()>,
}

impl Order {
    pub(crate) fn content(&self) -> Option<&Content> {
        self.work.as_ref().map(|work| &work.content)
    }

    pub(crate) fn transactions(&self) -> usize {
        if let Some(Content::Rows { transactions, .. }) = self.content() { *transactions } else { 0 }
    }
}

/// The task's end of the way.
pub(crate) struct Inbox {
    pub(crate) orders: mpsc::Receiver<Order>,
    failure: Arc<OnceLock<Failure>>,
}

impl Inbox {
    /// Call it before any order is dropped, so that their confirmations find the cause.
    pub(crate) fn fail(&self, failure: Failure) {
        let _ = self.failure.set(failure);
    }
}

pub(crate) struct OrderWriter {
    held: String,
    orders: mpsc::Sender<Order>,
    failure: Arc<OnceLock<Failure>>,
    _task: AbortOnDropHandle<()>,
}

impl OrderWriter {
    /// `held` is what the target has for cursors, if anything.
    pub(crate) fn spawn<F: Future<Output = ()> + Send + 'static>(
        held: String,
        task: impl FnOnce(Inbox) -> F,
    ) -> Self {
        let ((sender, orders), failure) = (mpsc::channel(MAX_ORDERS), Arc::new(OnceLock::new()));
        let task = tokio::spawn(task(Inbox { orders, failure: failure.clone() }).in_current_span());
        Self { held, orders: sender, failure, _task: AbortOnDropHandle::new(task) }
    }

    async fn order(&mut self, work: Option<Arc<Work>>, cursors: Option<String>) -> Result<Confirmation> {
        let ((done, answer), failure) = (oneshot::channel(), self.failure.clone());
        // If the worker has ended, the order is dropped, and its confirmation tells why.
        let _ = self.orders.send(Order { work, cursors, done }).await;
        let fault = || {
            Error::definite("a fault in canal has stopped the sink; nothing is lost. Report it, with the log")
        };
        Ok(answer
            .map(move |answer| answer.map_err(|_| failure.get().cloned().map_or_else(fault, Error::from)))
            .boxed())
    }
}

impl Writer for OrderWriter {
    fn held(&self) -> Option<&str> {
        Some(&*self.held).filter(|text| !text.is_empty())
    }

    fn prepare<'a>(&'a mut self, _: &'a [Change]) -> BoxFuture<'a, Result<()>> {
        ready(Ok(())).boxed()
    }

    fn write<'a>(
        &'a mut self,
        parcel: &'a Parcel,
        cursors: Option<String>,
    ) -> BoxFuture<'a, Result<Confirmation>> {
        self.order(Some(parcel.payload::<Arc<Work>>().clone()), cursors).boxed()
    }

    fn store(&mut self, cursors: String) -> BoxFuture<'_, Result<Confirmation>> {
        self.order(None, Some(cursors)).boxed()
    }
}
