//! A destination in a cluster: an instance while this server is its owner, and a standby otherwise.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use canal_cluster::{Listener, RunningMonitor, Tenure};
use canal_common::Backoff;
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::Cluster;
use crate::instance::Instance;
use crate::resources::Resources;
use crate::status::{InstanceState, InstanceStatus};
use crate::{Error, InstanceSettings, Result, Storage, StorageSettings, earlier_run, lock};

pub(crate) struct Candidacy {
    pub(crate) monitor: RunningMonitor,
    patience: Duration,
    destination: Arc<Destination>,
    _noting: AbortOnDropHandle<()>,
}

/// What outlasts each tenure.
struct Destination {
    resources: Resources,
    name: String,
    /// Held while an instance is opened or reloaded, so that it cannot miss an edit.
    settings: tokio::sync::Mutex<InstanceSettings>,
    /// Opened anew for each tenure, since another owner may have moved its cursors.
    instance: Mutex<Option<Arc<Instance>>>,
    /// The outcome of the last stop, if that was a failure.
    unsaved: Mutex<Option<Error>>,
}

struct ElectionListener(Arc<Destination>);

impl Listener for ElectionListener {
    async fn active_enter(&mut self, tenure: Tenure) -> Result<(), String> {
        let (destination, settings) = (&self.0, self.0.settings.lock().await);
        let instance =
            Instance::open(&destination.name, settings.clone(), &destination.resources, Some(tenure))
                .await
                .map_err(|error| error.to_string())?;
        instance.run().await.map_err(|error| error.to_string())?;
        *lock(&destination.instance) = Some(Arc::new(instance));
        *lock(&destination.unsaved) = None;
        Ok(())
    }

    async fn active_exit(&mut self) {
        let instance = lock(&self.0.instance).take();
        if let Some(instance) = instance {
            *lock(&self.0.unsaved) = instance.stop().await.err();
        }
    }
}

/// A standby must know as well as the owner that the destination has run, should ZooKeeper come back empty.
async fn note_when_run(name: String, storage: StorageSettings) {
    let Storage::ZooKeeper(_) = storage.place else { return };
    let mut backoff = Backoff::between(Duration::from_secs(2), Duration::from_mins(1));
    loop {
        tokio::time::sleep(backoff.next_pause()).await;
        let (name, storage) = (name.clone(), storage.clone());
        let look = tokio::task::spawn_blocking(move || {
            let has_run = storage.place.peek(&name).is_ok_and(|(_, state)| state.has_cursor());
            has_run.then(|| earlier_run::leave_note(&name, &storage))
        });
        if look.await.is_ok_and(|noted| noted.is_some()) {
            return;
        }
    }
}

impl Candidacy {
    pub(crate) fn stand(
        cluster: &Cluster,
        name: &str,
        settings: InstanceSettings,
        resources: Resources,
    ) -> Result<Self> {
        crate::check_destination(name)?;
        crate::instance::check(&settings)?;
        cluster.check(&settings.storage.place)?;
        let noting = tokio::spawn(note_when_run(name.to_owned(), settings.storage.clone()));
        let destination = Arc::new(Destination {
            resources,
            name: name.to_owned(),
            settings: settings.into(),
            instance: Mutex::default(),
            unsaved: Mutex::default(),
        });
        let span = tracing::error_span!(parent: None, "instance", destination = name);
        let listener = ElectionListener(destination.clone());
        Ok(Self {
            monitor: span.in_scope(|| RunningMonitor::contend(&*cluster.coordinator, name, listener)),
            patience: cluster.patience,
            destination,
            _noting: AbortOnDropHandle::new(noting),
        })
    }

    /// Waits a little for the election's outcome, unless this is a lazy candidate.
    pub(crate) async fn decided(&self) {
        if self.monitor.is_awake() {
            let _ = tokio::time::timeout(self.patience, self.monitor.decided()).await;
        }
    }

    /// Why the cursors were not saved when the last tenure ended.
    pub(crate) fn failed_save(&self) -> Option<Error> {
        lock(&self.destination.unsaved).clone()
    }

    /// Waits a little for an owner, and tells whether it is another server, which may still be starting the
    /// instance. `None` if there is none yet.
    pub(crate) async fn is_taken_over(&self) -> Option<bool> {
        let _ = tokio::time::timeout(self.patience, self.monitor.until(|it| it.owner.is_some())).await;
        let standing = self.monitor.standing();
        standing.owner.map(|_| !standing.is_active)
    }

    pub(crate) fn instance(&self) -> Result<Arc<Instance>> {
        lock(&self.destination.instance).clone().ok_or_else(|| {
            let owner = self.monitor.standing().owner.filter(|_| !self.monitor.check());
            Error::standby(&self.destination.name, owner.as_deref())
        })
    }

    pub(crate) async fn reload(&self, new: InstanceSettings) -> Result<()> {
        let mut settings = self.destination.settings.lock().await;
        crate::instance::check_change(&settings, &new)?;
        if let Ok(instance) = self.instance() {
            // It may be stopping just now, and then the next one gets these settings.
            instance.reload(new.clone()).await.or_else(|error| {
                if instance.state() == InstanceState::Stopped { Ok(()) } else { Err(error) }
            })?;
        }
        *settings = new;
        Ok(())
    }

    pub(crate) async fn stop(&self) -> Result<()> {
        lock(&self.destination.unsaved).take();
        self.monitor.stop().await;
        lock(&self.destination.unsaved).take().map_or(Ok(()), Err)
    }

    pub(crate) fn status(&self) -> InstanceStatus {
        let standing = self.monitor.standing();
        let mut status =
            self.instance().map(|instance| instance.status()).unwrap_or_else(|_| InstanceStatus {
                name: self.destination.name.clone(),
                state: if self.monitor.is_awake() { InstanceState::Standby } else { InstanceState::Lazy },
                ready: standing.error.is_none(),
                ..InstanceStatus::default()
            });
        status.owner = standing.owner;
        status.errors.extend(standing.error);
        status
    }
}
