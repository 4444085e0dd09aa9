//! What a server holds under a destination's name.

use std::sync::Arc;

use crate::candidacy::Candidacy;
use crate::instance::Instance;
use crate::status::InstanceStatus;
use crate::{InstanceSettings, Result};

pub(crate) enum Slot {
    /// Without a cluster, a server is simply active.
    Alone(Arc<Instance>),
    Contested(Candidacy),
}

impl Slot {
    pub(crate) fn instance(&self) -> Result<Arc<Instance>> {
        match self {
            Self::Alone(instance) => Ok(instance.clone()),
            Self::Contested(candidacy) => candidacy.instance(),
        }
    }

    pub(crate) async fn wake(&self) -> Result<()> {
        match self {
            Self::Alone(instance) => instance.run().await?,
            Self::Contested(candidacy) => candidacy.monitor.wake(),
        }
        Ok(())
    }

    pub(crate) async fn reload(&self, settings: InstanceSettings) -> Result<()> {
        match self {
            Self::Alone(instance) => instance.reload(settings).await,
            Self::Contested(candidacy) => candidacy.reload(settings).await,
        }
    }

    pub(crate) async fn stop(&self) -> Result<()> {
        match self {
            Self::Alone(instance) => instance.stop().await,
            Self::Contested(candidacy) => candidacy.stop().await,
        }
    }

    pub(crate) async fn settled(&self) {
        if let Self::Contested(candidacy) = self {
            candidacy.decided().await;
        }
        if let Ok(instance) = self.instance() {
            instance.settled().await;
        }
    }

    pub(crate) fn status(&self) -> InstanceStatus {
        match self {
            Self::Alone(instance) => instance.status(),
            Self::Contested(candidacy) => candidacy.status(),
        }
    }
}
