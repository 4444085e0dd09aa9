//! The instances of one process, by name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures::future::join_all;

use crate::instance::Instance;
use crate::status::{InstanceState, InstanceStatus};
use crate::{Consumer, Error, InstanceSettings, Result, lock, to_the_end};

/// Runs instances, on the Tokio runtime of its caller. Its clones are the same server.
///
/// End it with [`Server::shutdown`]. Merely dropping it repeats what followed the last flush.
#[derive(Clone, Default)]
pub struct Server(Arc<Registry>);

#[derive(Default)]
struct Registry {
    instances: Mutex<BTreeMap<String, Arc<Instance>>>,
    /// By destination; those of the whole server are under `None`.
    problems: Mutex<BTreeMap<Option<String>, Vec<String>>>,
}

impl Server {
    /// A server with no instance.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts the instance `destination`. Its sources need not be reachable yet.
    pub async fn start(&self, destination: &str, settings: InstanceSettings) -> Result<()> {
        self.start_lazily(destination, settings).await?;
        self.wake(destination).await
    }

    /// As [`Server::start`], but the instance leaves its sources alone until a client subscribes.
    pub async fn start_lazily(&self, destination: &str, settings: InstanceSettings) -> Result<()> {
        let taken =
            || Error::invalid(format_args!("{destination} is started already; reload it, or stop it first"));
        if self.instance(destination).is_ok() {
            return Err(taken());
        }
        let instance = Arc::new(Instance::open(destination, settings).await?);
        let mut instances = lock(&self.0.instances);
        let is_ours = Arc::ptr_eq(
            instances.entry(destination.to_owned()).or_insert_with(|| instance.clone()),
            &instance,
        );
        is_ours.then_some(()).ok_or_else(taken)
    }

    /// Makes a lazy instance run, as a subscription would.
    pub async fn wake(&self, destination: &str) -> Result<()> {
        self.instance(destination)?.run().await
    }

    /// Changes an instance's settings. Its consumers keep their place and their unacknowledged batches.
    /// On an error it runs on as it was.
    pub async fn reload(&self, destination: &str, settings: InstanceSettings) -> Result<()> {
        let instance = self.instance(destination)?;
        to_the_end(async move { instance.reload(settings).await }).await
    }

    /// Stops an instance, if there is one of that name, and saves its checkpoints. No data is deleted.
    pub async fn stop(&self, destination: &str) -> Result<()> {
        let Ok(instance) = self.instance(destination) else { return Ok(()) };
        let registry = self.0.clone();
        to_the_end(async move {
            let stopped = instance.stop().await;
            lock(&registry.instances).retain(|_, other| !Arc::ptr_eq(other, &instance));
            stopped
        })
        .await
    }

    /// Stops every instance. Returns the first failure to save.
    pub async fn shutdown(&self) -> Result<()> {
        let instances = std::mem::take(&mut *lock(&self.0.instances));
        join_all(instances.values().map(|instance| instance.stop())).await.into_iter().collect()
    }

    /// Waits until each running instance has its start position, or has failed once to find it. A change
    /// that is committed after that is delivered. It gives up after 20 s.
    pub async fn settled(&self) {
        let instances: Vec<_> = lock(&self.0.instances).values().cloned().collect();
        join_all(instances.iter().map(|instance| instance.settled())).await;
    }

    /// The instances that run, which a lazy one does not until it is woken.
    pub fn running(&self) -> Vec<String> {
        let instances = lock(&self.0.instances);
        instances
            .iter()
            .filter(|(_, it)| it.state() == InstanceState::Running)
            .map(|(name, _)| name.clone())
            .collect()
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

    pub(crate) fn problems(&self, destination: Option<&str>) -> Vec<String> {
        lock(&self.0.problems).get(&destination.map(str::to_owned)).cloned().unwrap_or_default()
    }

    /// The consumer `client_id` of `destination`. It first gets what earlier ones left unacknowledged.
    pub fn consumer(&self, destination: &str, client_id: i16) -> Consumer {
        Consumer::new(self.clone(), destination.to_owned(), client_id, crate::consumer::next_reader())
    }

    pub(crate) fn instance(&self, destination: &str) -> Result<Arc<Instance>> {
        lock(&self.0.instances).get(destination).cloned().ok_or_else(|| Error::not_started(destination))
    }

    pub(crate) fn status(&self, destination: &str) -> Result<InstanceStatus> {
        let problems = self.problems(Some(destination));
        let mut status = match self.instance(destination) {
            Err(_) if !problems.is_empty() => {
                InstanceStatus { name: destination.to_owned(), ..InstanceStatus::default() }
            }
            instance => instance?.status(),
        };
        status.errors.extend(problems);
        Ok(status)
    }

    pub(crate) fn statuses(&self) -> Vec<InstanceStatus> {
        let mut names: BTreeSet<_> = lock(&self.0.instances).keys().cloned().collect();
        names.extend(lock(&self.0.problems).keys().flatten().cloned());
        names.iter().filter_map(|name| self.status(name).ok()).collect()
    }
}
