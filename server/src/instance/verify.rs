//! Comparing a sink's target with the instance's sources.

use std::sync::Arc;

use canal_targets::verify::{Line, Standing, Subject};
use tokio::sync::mpsc;
use tracing::Instrument;

use super::state::Instance;
use crate::status::{InstanceState, SubscriptionState, Surveys};
use crate::subscription::Subscription;
use crate::{Error, InstanceSettings, Result, lock};

impl Instance {
    /// The work of verifying the sink `name`, which tells `lines` what it finds. Dropping it leaves no repair half done.
    pub(crate) async fn verification(
        self: Arc<Self>,
        name: &str,
        repairs: bool,
        lines: mpsc::Sender<Line>,
    ) -> Result<impl Future<Output = ()> + use<>> {
        let control = self.control().await?;
        let (id, settings) = (self.id_of_sink(name)?, self.settings());
        let job = self.target_job(&control, id).ok_or_else(|| {
            Error::invalid(format_args!("the sink {name} keeps no copy of tables, so it cannot be verified"))
        })?;
        drop(control);
        let subscription = lock(&self.ledger.roster).subscriptions.get(&id).cloned();
        let subscription = subscription.ok_or_else(|| Error::not_started(&self.ledger.name))?;
        let span = tracing::error_span!(parent: &self.ledger.span, "verify", sink = name);
        let standing = Box::new(move || self.standing(&subscription, &settings));
        Ok(canal_targets::verify::run(Subject { job: job.into(), standing }, repairs, lines).instrument(span))
    }

    /// An error says why the sink no longer runs under `settings`.
    fn standing(&self, sink: &Subscription, settings: &Arc<InstanceSettings>) -> Result<Standing, String> {
        if self.state() != InstanceState::Running {
            return Err(format!("{} does not run here; see `canal status`", self.ledger.name));
        }
        if !Arc::ptr_eq(settings, &self.settings()) && *settings != self.settings() {
            return Err("a reload has changed the settings; verify again".to_owned());
        }
        let status = sink.status(&Surveys::default());
        if status.state == SubscriptionState::Failed {
            return Err(format!("the sink has stopped: {}", status.error.unwrap_or_default()));
        }
        let cursors = (0..settings.sources.len()).map(|source| sink.checkpoint(source)).collect();
        Ok(Standing { cursors, outage: status.error })
    }
}
