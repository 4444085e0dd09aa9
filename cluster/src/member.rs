//! A server's place in a cluster that meets in ZooKeeper, and its part in spreading the destinations.
//!
//! Each member publishes how many destinations it runs. One that runs at least two more than another
//! hands one over, which no sequence of such moves can undo.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use canal_common::Backoff;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::election::NodeSeat;
use crate::tree::{self, ROOT, Running};
use crate::{Controls, Coordinator, Ensemble, Error, Result, Seat, Session, Watch, lock};

/// How long to wait for ZooKeeper when leaving, and for a successor to count what it was handed.
const PATIENCE: Duration = Duration::from_secs(2);

/// How a server takes part in a cluster, wherever that meets.
#[derive(Clone)]
pub struct Terms {
    pub address: String,
    pub takeover_delay: Duration,
    pub balance: bool,
}

/// Canal's servers, and ours that do not balance, leave their node empty.
#[derive(Serialize, Deserialize)]
struct Load {
    destinations: usize,
}

/// Dropping it leaves the cluster, in the background.
pub struct Member {
    shared: Arc<Shared>,
    leaving: CancellationToken,
    task: TaskTracker,
}

struct Shared {
    settings: Terms,
    session: Session,
    monitors: Mutex<BTreeMap<String, Controls>>,
    changed: Arc<Notify>,
    is_balancing: AtomicBool,
}

impl Member {
    pub fn join(ensemble: &Ensemble, settings: Terms) -> Self {
        let session = Session::shared(ensemble);
        let shared = Arc::new(Shared {
            settings,
            session,
            is_balancing: true.into(),
            monitors: Mutex::default(),
            changed: Arc::default(),
        });
        let member =
            Self { shared: shared.clone(), leaving: CancellationToken::new(), task: TaskTracker::new() };
        let leaving = member.leaving.clone();
        member.task.spawn(async move {
            leaving.run_until_cancelled(shared.take_part()).await;
            let withdrawal =
                async { shared.session.connection().await.withdraw(&shared.path_in(ROOT)).await };
            let _ = timeout(
                if shared.session.outage().is_none() { PATIENCE } else { Duration::ZERO },
                withdrawal,
            )
            .await;
        });
        member.task.close();
        member
    }
}

impl Coordinator for Member {
    fn seat(&self, destination: &str, controls: Controls) -> Box<dyn Seat> {
        let (shared, parent) = (&self.shared, tree::destination(destination));
        let record =
            Running { active: Some(true), address: shared.settings.address.clone(), client_id: None };
        let mut seat =
            NodeSeat::new(shared.session.clone(), parent.clone(), record, shared.settings.takeover_delay);
        seat.candidate = Some(shared.path_in(&parent));
        seat.activity = shared.changed.clone();
        let mut monitors = lock(&shared.monitors);
        monitors.retain(|_, other| !other.is_stopped());
        monitors.insert(destination.to_owned(), controls);
        Box::new(seat)
    }

    fn set_balancing(&self, is_on: bool) {
        self.shared.is_balancing.store(is_on, Ordering::Relaxed);
        self.shared.changed.notify_one();
    }

    fn outage(&self) -> Option<String> {
        self.shared.session.outage()
    }

    fn leave(&self) -> BoxFuture<'_, ()> {
        self.leaving.cancel();
        Box::pin(self.task.wait())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.leaving.cancel();
    }
}

impl Shared {
    fn path_in(&self, parent: &str) -> String {
        format!("{}/{}", tree::cluster(parent), self.settings.address)
    }

    async fn take_part(&self) {
        let mut complaint = None;
        let mut backoff = Backoff::between(Duration::from_millis(250), PATIENCE);
        loop {
            let watch = Watch::new(&self.session.connection().await);
            match self.balance(&watch).await {
                Ok(true) | Err(Error::Ended | Error::Disconnected | Error::Exists(_) | Error::Changed(_)) => {
                }
                Ok(false) => {
                    backoff.reset();
                    tokio::select!(() = watch.changed() => {}, () = self.changed.notified() => {});
                }
                Err(error) => {
                    if complaint.replace(error.clone()).as_ref() != Some(&error) {
                        tracing::error!("cannot join the cluster: {error}");
                    }
                    backoff.wait().await;
                }
            }
        }
    }

    /// Publishes this member, and makes at most one move. Returns whether it has made one.
    async fn balance(&self, watch: &Watch) -> Result<bool> {
        let mut owned: Vec<_> = lock(&self.monitors).clone().into_iter().collect();
        owned.retain(|(_, monitor)| monitor.is_active());
        let is_balancing = self.settings.balance && self.is_balancing.load(Ordering::Relaxed);
        let load = is_balancing.then(|| tree::encode(&Load { destinations: owned.len() }));
        watch.maintain(&self.path_in(ROOT), load.as_deref().unwrap_or_default()).await?;
        if load.is_none() || owned.len() < 2 {
            return Ok(false);
        }
        let (members, mut lighter) = (tree::cluster(ROOT), Vec::new());
        for address in watch.children(&members).await?.into_iter().filter(|it| *it != self.settings.address) {
            let load = load_of(watch, &format!("{members}/{address}")).await?;
            lighter.extend(load.filter(|load| load + 2 <= owned.len()).map(|load| (load, address)));
        }
        lighter.sort();
        for (load, address) in lighter {
            for (name, monitor) in owned.iter().rev() {
                let candidate = format!("{}/{address}", tree::cluster(&tree::destination(name)));
                if watch.get(&candidate).await?.is_some_and(|node| node.data.is_empty()) {
                    monitor.release(Some(address.clone())).await;
                    let counted = async {
                        while load_of(watch, &format!("{members}/{address}")).await == Ok(Some(load)) {
                            watch.changed().await;
                        }
                    };
                    let _ = timeout(PATIENCE, counted).await;
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

async fn load_of(watch: &Watch, path: &str) -> Result<Option<usize>> {
    let load = watch.get(path).await?.and_then(|node| serde_json::from_slice::<Load>(&node.data).ok());
    Ok(load.map(|load| load.destinations.min(usize::MAX / 2)))
}
