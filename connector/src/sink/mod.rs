//! The contract between a subscription's pipeline and the place where its changes go.
//!
//! A sink says how changes become messages, and how messages reach the target. The pipeline does all the
//! rest, in the same way for every sink: filters, snapshots, reloads, the window, retries, cursors, the
//! status and the metrics. It calls a sink in these steps.
//!
//! 1. **Open.** [`Sink::open`] makes one attempt to reach the target. A target that stores the cursors
//!    together with its data gives them in [`Writer::held`], and the pipeline begins anew from those.
//! 2. **Prepare.** For each batch, in order, the pipeline asks [`Sink::encoder`]. If the sink must first
//!    learn or do something at the target for one of the batch's tables, it answers `None`. The pipeline
//!    then calls [`Writer::prepare`], and asks again. Earlier batches may still be unwritten by then.
//! 3. **Encode.** An [`Encoder`] turns its batch into [`Parcel`]s. It does no I/O, and those of several
//!    batches run at once on different cores. The parcels wait in the subscription's window, in order.
//! 4. **Write.** [`Writer::write`] sends one parcel behind the earlier ones, and does not wait for an answer.
//! 5. **Confirm.** Its [`Confirmation`] resolves once the target has taken responsibility. The cursor passes
//!    a checkpoint when all that comes before it is confirmed, and not earlier.
//!
//! After an [`Error::Transient`](crate::Error::Transient), or when nothing has been confirmed for
//! [`Sink::timeout`], the pipeline drops the writer, waits, opens another and writes again from the oldest
//! unconfirmed parcel. So messages may repeat, but the target must never store one ahead of an earlier one
//! of its key. A definite error stops the subscription and keeps its cursor.
//!
//! A consumer that fetches for itself, as a TCP client does, has no writer. Its requests take messages from
//! the same window, and confirm them there.

mod page;
mod parcel;

use std::time::Duration;

use canal_model::{Change, Checkpoint, Mark};
use futures::future::BoxFuture;

pub use self::page::{PAGE_BYTES, Page};
pub use self::parcel::{Extent, Parcel, Tally};
use crate::Result;

/// Resolves once the target has taken responsibility for one write. It is polled in a task of its own, and
/// confirmations may resolve in any order.
pub type Confirmation = BoxFuture<'static, Result<()>>;

pub trait Sink: Send + Sync {
    /// One attempt to reach the target. `None` means that the consumer fetches for itself.
    fn open(&self) -> BoxFuture<'_, Result<Option<Box<dyn Writer>>>>;

    /// The encoder of `batch`, which is not empty; `None` if the batch must be prepared first.
    fn encoder(&self, batch: BatchView<'_>) -> canal_model::Result<Option<Box<dyn Encoder>>>;

    /// How long the target may leave every write unconfirmed. `Duration::MAX` if the sink watches its link itself.
    fn timeout(&self) -> Duration {
        Duration::MAX
    }

    /// True if earlier parcels must never be written again after this one, as rows cannot be after a change of
    /// their table. The pipeline then writes it alone, and saves the cursor before and after it.
    fn ends_repeats(&self, _parcel: &Parcel) -> bool {
        false
    }

    /// Asked after a transient error. True if the unconfirmed parcels are of no more use, so that their changes must
    /// be read again, perhaps from another node.
    fn must_read_again(&self) -> bool {
        false
    }

    /// Follows an [`Error::TooLarge`](crate::Error::TooLarge). All that is unconfirmed is then encoded anew.
    fn split_finer(&self, _refused_bytes: usize) {}
}

/// Changes in binlog order, from one source. They may begin and end inside a transaction.
#[derive(Clone, Copy)]
pub struct BatchView<'a> {
    /// The source's place in its group, from 0.
    pub source: usize,
    pub changes: &'a [Change],
    /// The last checkpoint ahead of the changes, and those among and behind them.
    pub start: &'a Checkpoint,
    pub marks: &'a [Mark],
    /// How many rows and statements earlier batches had from the event of the first change. One event can
    /// give many changes, as a compressed transaction does.
    pub earlier_in_event: u64,
}

pub trait Encoder: Send {
    /// Encodes changes from number `first` on, which is where the last parcel ended, until a parcel is full.
    /// That is at least one, or else there is an error. The parcel has all that came before the error.
    fn encode(&mut self, changes: &[Change], first: usize) -> (Parcel, canal_model::Result<()>);
}

/// One session with the target. It puts a time limit on each of its requests. The future of a call is
/// dropped only together with the writer, and dropping that must end its tasks and send nothing more.
pub trait Writer: Send {
    /// The cursors that the target held when it was opened, as they were given to it.
    fn held(&self) -> Option<&str> {
        None
    }

    /// Does what [`Sink::encoder`] is waiting for.
    fn prepare<'a>(&'a mut self, changes: &'a [Change]) -> BoxFuture<'a, Result<()>>;

    /// `parcel` has at least one message. If the sink holds cursors and a transaction ends with the parcel, all
    /// that was written is to commit together with `cursors`. Without them, a confirmation promises nothing.
    fn write<'a>(
        &'a mut self,
        parcel: &'a Parcel,
        cursors: Option<String>,
    ) -> BoxFuture<'a, Result<Confirmation>>;

    /// As [`Self::write`] with no parcel. Only a sink that holds cursors is asked.
    fn store(&mut self, _cursors: String) -> BoxFuture<'_, Result<Confirmation>> {
        Box::pin(async { Err(crate::Error::definite("this sink holds no cursors")) })
    }

    /// For a client that retries by itself: what it last ran into. Shown while confirmations are late.
    fn trouble(&self) -> Option<String> {
        None
    }
}
