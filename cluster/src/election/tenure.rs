use std::any::Any;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::Lease;

/// One spell of being the active one.
#[derive(Clone)]
pub struct Tenure {
    pub(super) lease: Lease,
    pub(super) token: Arc<dyn Any + Send + Sync>,
    pub(super) over: CancellationToken,
    pub(super) doubted: Arc<Notify>,
}

impl Tenure {
    /// Whether nobody else can be active.
    pub fn is_secure(&self) -> bool {
        !self.over.is_cancelled() && self.lease.holds()
    }

    /// Waits out a doubt about the session. `false` means that the tenure is over.
    pub async fn secured(&self) -> bool {
        self.is_secure() || self.over.run_until_cancelled(self.lease.secured()).await == Some(true)
    }

    /// Waits until it is no longer secure, if only for a while.
    pub async fn lapsed(&self) {
        self.over.run_until_cancelled(self.lease.lapsed()).await;
    }

    pub async fn ended(&self) {
        self.over.run_until_cancelled(self.lease.ended()).await;
    }

    /// The fencing token, if the coordinator is the one whose tokens are of this type.
    pub fn token<T: Any>(&self) -> Option<&T> {
        self.token.downcast_ref()
    }

    /// Has the listener exit and enter again, since what it read on entering no longer holds.
    pub fn start_over(&self) {
        self.doubted.notify_one();
    }
}
