//! Where a cluster meets, and all that follows from that choice.

use std::time::Duration;

use canal_cluster::{Coordinator, Ensemble, Terms};
use canal_cluster_mysql::ClusterDatabase;

use crate::{Error, Result, Storage};

/// A little over the usual takeover delay in ZooKeeper.
const ELECTION_PATIENCE: Duration = Duration::from_secs(6);

/// How a server takes part in a cluster.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClusterSettings {
    /// Where the cluster meets, unless there is a `database`.
    pub zookeeper: Ensemble,
    /// Where it meets in place of ZooKeeper. Any server then serves a client, by passing it on to the owner.
    pub database: Option<ClusterDatabase>,
    /// The `ip:port` at which clients reach this server. No other may have the same.
    pub address: String,
    /// How long a standby leaves to an owner that has vanished, to come back.
    pub takeover_delay: Duration,
    /// Hand destinations to servers that run fewer, and take them from those that run more.
    pub balance: bool,
}

impl ClusterSettings {
    /// Balancing, and a delay of 5 s.
    pub fn new(zookeeper: Ensemble, address: impl Into<String>) -> Self {
        let takeover_delay = Duration::from_secs(5);
        Self { zookeeper, database: None, address: address.into(), takeover_delay, balance: true }
    }

    /// Balancing, and no delay.
    pub fn in_database(database: ClusterDatabase, address: impl Into<String>) -> Self {
        let unused = "127.0.0.1".parse().expect("it is an address");
        Self { database: Some(database), takeover_delay: Duration::ZERO, ..Self::new(unused, address) }
    }

    /// The storage that is fenced by this cluster's election.
    #[doc(hidden)]
    pub fn storage(&self) -> Storage {
        self.database.clone().map_or_else(|| Storage::ZooKeeper(self.zookeeper.clone()), Storage::MySql)
    }
}

/// A server's membership.
pub(crate) struct Cluster {
    pub(crate) coordinator: Box<dyn Coordinator>,
    pub(crate) address: String,
    /// How long an election is waited for.
    pub(crate) patience: Duration,
    /// Clients cannot look the owner up, so a standby passes them on.
    pub(crate) forwards: bool,
    storage: Storage,
}

impl Cluster {
    pub(crate) fn join(settings: ClusterSettings) -> Self {
        let storage = settings.storage();
        let ClusterSettings { zookeeper, database, address, takeover_delay, balance } = settings;
        let terms = Terms { address: address.clone(), takeover_delay, balance };
        let coordinator: Box<dyn Coordinator> = match &database {
            Some(database) => Box::new(canal_cluster_mysql::Member::join(database, terms)),
            None => Box::new(canal_cluster::Member::join(&zookeeper, terms)),
        };
        // The first server waits for a whole lease.
        let patience = database.as_ref().map_or(Duration::ZERO, |it| it.lease * 2).max(ELECTION_PATIENCE);
        Self { coordinator, address, patience, forwards: database.is_some(), storage }
    }

    /// Refuses a shared storage that could not tell the owner from a former one.
    pub(crate) fn check(&self, place: &Storage) -> Result<()> {
        if place.is_shared() && *place != self.storage {
            return Err(Error::invalid(
                "cursors must be kept in the ZooKeeper or the database that this server's cluster meets in; \
                 restart the server to change that",
            ));
        }
        Ok(())
    }
}
