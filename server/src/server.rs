//! The instances of one process, by name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures::future::join_all;

use crate::candidacy::Candidacy;
use crate::cluster::Cluster;
use crate::instance::Instance;
use crate::resources::Resources;
use crate::slot::Slot;
use crate::status::{InstanceState, InstanceStatus};
use crate::{ClusterSettings, Error, InstanceSettings, Result, lock, to_the_end};

/// Runs instances, on the Tokio runtime of its caller. Its clones are the same server.
///
/// End it with [`Server::shutdown`]. Merely dropping it repeats what followed the last flush.
#[derive(Clone, Default)]
pub struct Server(Arc<Registry>);

#[derive(Default)]
struct Registry {
    cluster: Option<Cluster>,
    resources: Resources,
    slots: Mutex<BTreeMap<String, Arc<Slot>>>,
    /// By destination; those of the whole server are under `None`.
    problems: Mutex<BTreeMap<Option<String>, Vec<String>>>,
}

impl Server {
    /// A server with no instance.
    pub fn new() -> Self {
        Self::default()
    }

    /// A server that runs an instance only while it is that destination's owner in the cluster, and is
    /// a standby for it otherwise. The place where it meets need not be reachable yet.
    pub fn in_cluster(settings: ClusterSettings) -> Self {
        Self(Arc::new(Registry { cluster: Some(Cluster::join(settings)), ..Registry::default() }))
    }

    /// Starts the instance `destination`. Its sources need not be reachable yet.
    pub async fn start(&self, destination: &str, settings: InstanceSettings) -> Result<()> {
        self.start_lazily(destination, settings).await?;
        self.wake(destination).await
    }

    /// As [`Server::start`], but the instance leaves its sources alone until a client subscribes.
    /// One with sinks runs at once.
    pub async fn start_lazily(&self, destination: &str, settings: InstanceSettings) -> Result<()> {
        let has_sinks = !settings.sinks.is_empty();
        self.open(destination, settings).await?;
        if has_sinks { self.wake(destination).await } else { Ok(()) }
    }

    /// Reads an instance's state and runs nothing, for repairs.
    #[doc(hidden)]
    pub async fn open(&self, destination: &str, settings: InstanceSettings) -> Result<()> {
        let taken =
            || Error::invalid(format_args!("{destination} is started already; reload it, or stop it first"));
        if self.slot(destination).is_ok() {
            return Err(taken());
        }
        let slot = Arc::new(match self.cluster() {
            Some(cluster) => {
                Slot::Contested(Candidacy::stand(cluster, destination, settings, self.0.resources.clone())?)
            }
            None => {
                Slot::Alone(Arc::new(Instance::open(destination, settings, &self.0.resources, None).await?))
            }
        });
        if !Arc::ptr_eq(
            lock(&self.0.slots).entry(destination.to_owned()).or_insert_with(|| slot.clone()),
            &slot,
        ) {
            return Err(taken());
        }
        Ok(())
    }

    /// Keeps handovers away from a server whose client port is not open yet.
    #[doc(hidden)]
    pub fn set_balancing(&self, is_on: bool) {
        self.cluster().iter().for_each(|cluster| cluster.coordinator.set_balancing(is_on));
    }

    /// Makes a lazy instance run, as a subscription would.
    pub async fn wake(&self, destination: &str) -> Result<()> {
        self.slot(destination)?.wake().await
    }

    /// Changes an instance's settings. Its consumers keep their place and their unacknowledged batches, and
    /// what they have not fetched yet follows the new settings. On an error it runs on as it was.
    pub async fn reload(&self, destination: &str, settings: InstanceSettings) -> Result<()> {
        let slot = self.slot(destination)?;
        to_the_end(async move {
            let has_sinks = !settings.sinks.is_empty();
            slot.reload(settings).await?;
            if has_sinks { slot.wake().await } else { Ok(()) }
        })
        .await
    }

    /// Saves an instance's checkpoints and hands it to a standby, if this server is its owner.
    pub async fn release(&self, destination: &str) -> Result<()> {
        match &*self.slot(destination)? {
            Slot::Contested(candidacy) => candidacy.monitor.release().await,
            Slot::Alone(_) => {
                return Err(Error::invalid(
                    "this server is in no cluster, so there is nobody to hand over to",
                ));
            }
        }
        Ok(())
    }

    /// Stops an instance, if there is one of that name, and saves its checkpoints. No data is deleted.
    pub async fn stop(&self, destination: &str) -> Result<()> {
        let Ok(slot) = self.slot(destination) else { return Ok(()) };
        let registry = self.0.clone();
        to_the_end(async move {
            let stopped = slot.stop().await;
            lock(&registry.slots).retain(|_, other| !Arc::ptr_eq(other, &slot));
            stopped
        })
        .await
    }

    /// Stops every instance, and leaves the cluster. Returns the first failure to save.
    pub async fn shutdown(&self) -> Result<()> {
        if let Some(cluster) = self.cluster() {
            cluster.coordinator.leave().await;
        }
        let slots = std::mem::take(&mut *lock(&self.0.slots));
        join_all(slots.values().map(|slot| slot.stop())).await.into_iter().collect()
    }

    /// Waits until each running instance has its start position, or has failed once to find it. A change
    /// that is committed after that is delivered. It gives up after 20 s.
    pub async fn settled(&self) {
        let slots: Vec<_> = lock(&self.0.slots).values().cloned().collect();
        join_all(slots.iter().map(|slot| slot.settled())).await;
    }

    /// The instances that run here, which a lazy one does not until it is woken.
    pub fn running(&self) -> Vec<String> {
        let slots = lock(&self.0.slots);
        let runs =
            |slot: &Slot| slot.instance().is_ok_and(|instance| instance.state() == InstanceState::Running);
        slots.iter().filter(|(_, slot)| runs(slot)).map(|(name, _)| name.clone()).collect()
    }

    /// Shows `problems`, such as a bad edit, in the status of one destination or of the whole server. They
    /// replace those that were reported before.
    pub fn report(&self, destination: Option<&str>, problems: &[String]) {
        let (mut all, key) = (lock(&self.0.problems), destination.map(str::to_owned));
        if problems.is_empty() {
            all.remove(&key)
        } else {
            all.insert(key, problems.to_vec())
        };
    }

    pub(crate) fn reported(&self, destination: Option<&str>) -> Vec<String> {
        lock(&self.0.problems).get(&destination.map(str::to_owned)).cloned().unwrap_or_default()
    }

    pub(crate) fn problems(&self, destination: Option<&str>) -> Vec<String> {
        let mut problems = self.reported(destination);
        problems.extend(self.outage());
        problems
    }

    pub(crate) fn cluster(&self) -> Option<&Cluster> {
        self.0.cluster.as_ref()
    }

    fn outage(&self) -> Option<String> {
        self.cluster()?.coordinator.outage()
    }

    pub(crate) fn slot(&self, destination: &str) -> Result<Arc<Slot>> {
        lock(&self.0.slots).get(destination).cloned().ok_or_else(|| Error::not_started(destination))
    }

    pub(crate) fn instance(&self, destination: &str) -> Result<Arc<Instance>> {
        self.slot(destination)?.instance()
    }

    /// The instance for a subscriber, whose coming makes a lazy candidate compete.
    pub(crate) async fn demand(&self, destination: &str) -> Result<Arc<Instance>> {
        let slot = self.slot(destination)?;
        if let Slot::Contested(candidacy) = &*slot {
            candidacy.monitor.wake();
            candidacy.decided().await;
        }
        slot.instance()
    }

    /// Makes the lag in the next status of `destination` current.
    pub(crate) async fn measure(&self, destination: &str) {
        if let Ok(instance) = self.instance(destination) {
            instance.measure().await;
        }
    }

    pub(crate) async fn measure_all(&self) {
        join_all(self.running().iter().map(|name| self.measure(name))).await;
    }

    pub(crate) fn status(&self, destination: &str) -> Result<InstanceStatus> {
        let problems = self.problems(Some(destination));
        let mut status = match self.slot(destination) {
            Err(_) if lock(&self.0.problems).contains_key(&Some(destination.to_owned())) => {
                InstanceStatus { name: destination.to_owned(), ..InstanceStatus::default() }
            }
            slot => slot?.status(),
        };
        status.errors.extend(problems);
        status.ready &= self.outage().is_none();
        Ok(status)
    }

    pub(crate) fn statuses(&self) -> Vec<InstanceStatus> {
        let mut names: BTreeSet<_> = lock(&self.0.slots).keys().cloned().collect();
        names.extend(lock(&self.0.problems).keys().flatten().cloned());
        names.iter().filter_map(|name| self.status(name).ok()).collect()
    }
}
