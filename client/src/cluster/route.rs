//! Which server to talk to, as ZooKeeper has it.

use std::time::Duration;

use canal_cluster::tree::{self, Running};
use canal_cluster::{Error, Session, Watch};
use tokio::sync::watch;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Route {
    pub(super) owner: Option<String>,
    /// The creation of the owner's node.
    tenure: Option<i64>,
    /// Counts the owners that have gone.
    pub(super) departures: u64,
    candidates: Vec<String>,
}

impl Route {
    /// The owner or else any candidate, since a subscription is what starts a lazy instance.
    pub(super) fn choose(&self) -> Option<String> {
        self.owner.clone().or_else(|| fastrand::choice(&self.candidates).cloned())
    }
}

/// Keeps `route` current. While ZooKeeper is away, the last one stands.
pub(super) async fn follow(session: Session, destination: String, route: watch::Sender<Route>) {
    let parent = tree::destination(&destination);
    loop {
        let watch = Watch::new(&session.connection().await);
        let read = async {
            Ok::<_, Error>((
                watch.get(&tree::running(&parent)).await?,
                watch.children(&tree::cluster(&parent)).await?,
            ))
        };
        let Ok((node, candidates)) = read.await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        route.send_modify(|route| {
            let tenure = node.as_ref().map(|node| node.created);
            let departures = route.departures + u64::from(route.tenure.is_some() && route.tenure != tenure);
            *route =
                Route { owner: node.map(|node| Running::of(&node).address), tenure, departures, candidates };
        });
        watch.changed().await;
    }
}
