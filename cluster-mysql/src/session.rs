//! What a server's keeper and its seats share.

use std::collections::HashSet;
use std::sync::Mutex;

use canal_cluster::{Error, Lease, Terms};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::ClusterDatabase;
use crate::pool::Pool;
use crate::view::View;

/// What outlasts each session.
pub(crate) struct Shared {
    pub(crate) database: ClusterDatabase,
    pub(crate) terms: Terms,
    pub(crate) notice: Mutex<Notice>,
    /// The destinations that this server would take from another.
    pub(crate) wanted: Mutex<HashSet<String>>,
    /// Why the keeper's last round has failed.
    pub(crate) trouble: Mutex<Option<String>>,
    /// Has the keeper make its next round at once.
    pub(crate) hurry: Notify,
}

/// What a server tells the others.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Notice {
    pub(crate) is_balancing: bool,
    pub(crate) certificate: String,
}

pub(crate) struct Session {
    pub(crate) id: String,
    pub(crate) lease: Lease,
    pub(crate) pool: Pool,
    pub(crate) view: watch::Sender<View>,
    /// When the round began that gave the view.
    pub(crate) seen_at: watch::Sender<Instant>,
}

impl Session {
    /// Waits for a view that has all that was written before this call.
    pub(crate) async fn refresh(&self, shared: &Shared) -> Result<(), Error> {
        let (asked, mut seen_at) = (Instant::now(), self.seen_at.subscribe());
        shared.hurry.notify_one();
        tokio::select! {
            biased;
            () = self.lease.ended() => Err(Error::Ended),
            _ = seen_at.wait_for(|time| *time > asked) => Ok(()),
        }
    }
}
