//! The way from a subscription's sources to its sink, which is the same for every kind of consumer.
//!
//! ```text
//! reader → encoding → window → delivery, or a client's gets
//! ```
//!
//! One task, the `owner`, runs all of it. Reloads, repairs and snapshot orders reach it as commands, so none
//! of them races with reading. It meets each in the same way: it drops the reader, edits the window and its
//! checkpoints, and reads on from the window's end.

mod client_sink;
mod copy_rules;
mod delivery;
#[cfg(test)]
mod delivery_tests;
mod encoding;
mod fault;
mod filling;
mod held;
mod owner;
mod parking;
mod reader;
mod settings;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use canal_meta::Cursor;
use canal_model::SnapshotOrder;
use cpu_time::ThreadTime;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub(crate) use self::held::HeldCursors;
use self::owner::{Command, Owner};
pub(crate) use self::settings::{Effect, PipelineSettings};
use crate::Error;
use crate::ledger::Ledger;
use crate::subscription::Subscription;

/// Each method returns once its command has taken effect. Dropping the handle ends the task.
pub(crate) struct Pipeline {
    commands: mpsc::Sender<(Command, oneshot::Sender<()>)>,
    _task: AbortOnDropHandle<()>,
}

impl Pipeline {
    /// It reads nothing until it is configured.
    pub(crate) fn new(ledger: &Arc<Ledger>, subscription: &Arc<Subscription>) -> Self {
        let (commands, received) = mpsc::channel(1);
        let owner = Owner::new(ledger.clone(), subscription.clone());
        let span = tracing::error_span!(parent: &ledger.span, "subscription", client = subscription.id);
        let (mut running, subscription) = (Box::pin(owner.run(received)), subscription.clone());
        let timed = std::future::poll_fn(move |context| {
            let start = ThreadTime::try_now();
            let poll = running.as_mut().poll(context);
            let spent = start.and_then(|start| start.try_elapsed()).unwrap_or_default();
            subscription.reader_nanos.fetch_add(spent.as_nanos() as u64, Ordering::Relaxed);
            poll
        });
        Self { commands, _task: AbortOnDropHandle::new(tokio::spawn(timed.instrument(span))) }
    }

    /// Runs under `settings` from now on. A subscription that has failed tries again from its cursors.
    pub(crate) async fn configure(&self, settings: PipelineSettings, effect: Effect) {
        self.ask(Command::Configure(Box::new(settings), effect)).await;
    }

    /// Forgets all that is not confirmed and changes the cursors. It reads again once it is configured.
    pub(crate) async fn reset(&self, amend: impl FnOnce(&mut Vec<Cursor>) + Send + 'static) {
        self.ask(Command::Reset(Box::new(amend))).await;
    }

    /// The caller saves the cursors.
    pub(crate) async fn order(&self, source: usize, order: SnapshotOrder) {
        self.ask(Command::Order(source, order)).await;
    }

    /// Ends every get, present and future, with `error`.
    pub(crate) async fn close(self, error: Error) {
        self.ask(Command::Close(error)).await;
    }

    async fn ask(&self, command: Command) {
        let (done, waiting) = oneshot::channel();
        // The task lives as long as this handle, unless the runtime is shutting down.
        if self.commands.send((command, done)).await.is_ok() {
            let _ = waiting.await;
        }
    }
}
