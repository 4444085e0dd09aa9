use std::sync::Arc;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::Connection;

/// One spell of being the active one.
#[derive(Clone)]
pub struct Tenure {
    pub(super) connection: Connection,
    pub(super) over: CancellationToken,
    pub(super) doubted: Arc<Notify>,
}

impl Tenure {
    /// Whether nobody else can be active.
    pub fn is_secure(&self) -> bool {
        !self.over.is_cancelled() && self.connection.has_lease()
    }

    /// Waits out a doubt about the session. `false` means that the tenure is over.
    pub async fn secured(&self) -> bool {
        self.is_secure()
            || self.over.run_until_cancelled(self.connection.lease()).await.is_some_and(|lease| lease.is_ok())
    }

    /// Waits until it is no longer secure, if only for a while.
    pub async fn lapsed(&self) {
        self.over.run_until_cancelled(self.connection.lapsed()).await;
    }

    pub async fn ended(&self) {
        tokio::select!(() = self.over.cancelled() => {}, () = self.connection.ended() => {});
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Has the listener exit and enter again, since what it read on entering no longer holds.
    pub fn start_over(&self) {
        self.doubted.notify_one();
    }
}
