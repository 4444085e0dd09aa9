//! A second server, and the database in which it meets the first.

use std::time::Duration;

use super::plan::ClusterFault;
use crate::{Canal, Database, Flavor, Proxy, cluster_url, eventually};

pub(super) struct Cluster {
    store: Database,
    link: Proxy,
    pub(super) peer: Canal,
}

async fn runs(canal: &Canal) -> bool {
    canal.api("instances/example").await["state"] == "running"
}

async fn until_running(canal: &Canal) {
    eventually("the other server to take over", async || runs(canal).await.then_some(())).await;
}

impl Cluster {
    /// Configures `first` and the peer. Neither runs yet.
    pub(super) async fn start(first: &Canal, flavor: Flavor) -> Self {
        let store = Database::start(flavor, &[]).await;
        store.admit_cluster().await;
        let (link, peer) = (Proxy::start(store.port()).await, Canal::new());
        for canal in [first, &peer] {
            canal.write_main(&format!("cluster.url = '{}'\ncluster.lease = '2s'", cluster_url(link.port())));
        }
        Self { store, link, peer }
    }

    /// The peer if it is the owner, and otherwise `first`.
    pub(super) async fn owner<'a>(&'a self, first: &'a Canal) -> &'a Canal {
        if runs(&self.peer).await { &self.peer } else { first }
    }

    pub(super) async fn cause(&mut self, fault: ClusterFault, first: &mut Canal) {
        let is_first = eventually("an owner", async || match runs(first).await {
            true => Some(true),
            false => runs(&self.peer).await.then_some(false),
        });
        let (owner, standby) = if is_first.await { (first, &mut self.peer) } else { (&mut self.peer, first) };
        match fault {
            ClusterFault::KillOwner => {
                owner.kill().await;
                until_running(standby).await;
                owner.start().await;
            }
            ClusterFault::FreezeOwner => {
                owner.signal("STOP").await;
                until_running(standby).await;
                owner.signal("CONT").await;
            }
            ClusterFault::Release => {
                // The standby may not be back yet from an earlier fault.
                let status = owner.try_release().await;
                assert!([204, 409].contains(&status), "{status}");
            }
            ClusterFault::HalfOpenStore => self.link.abandon(),
            ClusterFault::ReadOnlyStore => {
                let mut session = self.store.session().await;
                session.run("SET GLOBAL read_only = 1").await;
                eventually("the owner to stop", async || (!runs(owner).await).then_some(())).await;
                session.run("SET GLOBAL read_only = 0").await;
            }
            ClusterFault::RewindStore => {
                let backup = self.store.back_up().await;
                let mut session = self.store.session().await;
                let mut writes =
                    async || session.value("SELECT writes FROM ha.canal_cluster_destinations").await;
                let kept = writes().await;
                // With a consumer that is cut off, there may be nothing to save.
                let saved = eventually("a save", async || (writes().await != kept).then_some(()));
                let _ = tokio::time::timeout(Duration::from_secs(10), saved).await;
                self.store.restore(backup.path()).await;
            }
        }
    }
}
