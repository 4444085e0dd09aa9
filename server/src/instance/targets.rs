//! An operator's orders for a sink that has a target.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use canal_connector::sink::Sink;
use canal_meta::{Cursor, History};
use canal_model::target::spoilt_by_repeats;
use canal_model::{Checkpoint, FilterSettings};
use canal_schema::{Catalog, Definition};
use canal_targets::{Job, TargetSink};
use serde::Deserialize;

use super::state::{Control, Instance};
use crate::pipeline::{Effect, HeldCursors};
use crate::status::InstanceState;
use crate::subscription::Subscription;
use crate::{Error, ErrorKind, Result};

/// The target may first have to roll back a large transaction.
const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Retry,
    Skip,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SinkOrder {
    action: Action,
}

async fn in_time<T>(work: impl Future<Output = canal_connector::Result<T>>) -> Result<T> {
    let late = || canal_connector::Error::transient(format_args!("it has not answered for {PATIENCE:?}"));
    let done = tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| Err(late()));
    done.map_err(|error| {
        Error::new(ErrorKind::Broker, format_args!("the order has not reached the sink's target: {error}"))
    })
}

impl Instance {
    /// Has a sink that has stopped go on, past the change that it stopped at if so ordered. Gives that refusal.
    pub(crate) async fn order_sink(&self, name: &str, order: SinkOrder) -> Result<Option<String>> {
        let (mut control, id) = (self.control().await?, self.id_of_sink(name)?);
        let subscription =
            self.subscriptions().into_iter().find(|it| it.id == id && self.state() == InstanceState::Running);
        let subscription = subscription.ok_or_else(|| Error::not_started(&self.ledger.name))?;
        let mut skipped = None;
        if order.action == Action::Skip {
            if let Some(job) = self.target_job(&control, id).filter(|_| subscription.has_failed()) {
                skipped = in_time(canal_targets::skip_refused(job)).await?;
            }
            let refusal = skipped.as_ref().ok_or_else(|| {
                Error::invalid(format_args!(
                    "the sink {name} has not stopped at a change that its target refuses; see `canal status`"
                ))
            })?;
            tracing::warn!(parent: &self.ledger.span, sink = name, "an operator has this change skipped: {refusal}");
        }
        self.configure(&mut control, &subscription, Effect::FromConsumer).await;
        Ok(skipped)
    }

    /// Stops the sink, changes the cursors that its target holds, and lets it go on. `replaced` is as for
    /// [`HeldCursors::restore`].
    pub(super) async fn amend_target(
        &self,
        control: &mut Control,
        subscription: &Arc<Subscription>,
        job: Job,
        replaced: &[usize],
        amend: impl FnOnce(&mut Vec<Cursor>),
    ) -> Result<()> {
        self.pipeline(control, subscription).reset(|_| {}).await;
        let held = HeldCursors::new(&self.ledger, job.clone());
        let amended = in_time(async {
            let sink = TargetSink::new(job, subscription.waits.clone());
            let mut writer = sink.open().await?.expect("a target has a writer");
            let mut cursors = held.restore(writer.held(), subscription.saved().cursors, replaced).await?;
            amend(&mut cursors);
            writer.store(held.text(&cursors).await?).await?.await?;
            Ok(cursors)
        });
        let amended = amended.await;
        if let Ok(amended) = amended.clone() {
            self.pipeline(control, subscription).reset(|cursors| *cursors = amended).await;
        }
        if self.state() == InstanceState::Running {
            self.configure(control, subscription, Effect::FromConsumer).await;
        }
        amended.map(drop)
    }
}

/// Has those tables copied again whose copies would not end up right by the changes from `new` on.
pub(super) fn queue_recopies(
    old: &Checkpoint,
    new: &mut Checkpoint,
    filter: &FilterSettings,
    history: &History,
) {
    let (before, after) = (&old.context.schema.catalog, &new.context.schema.catalog);
    let mut progress = new.snapshot.as_deref().cloned().unwrap_or_default();
    let columns = |catalog: &Catalog, name| catalog.table(name).map(Definition::without_details);
    let names = before.tables().chain(after.tables()).map(|(name, _)| name);
    let mut changed: BTreeSet<_> =
        names.filter(|name| columns(before, name) != columns(after, name)).collect();
    if old.context.server != new.context.server || new.position() < old.position() {
        changed.extend(history.tables_edited(new, old));
        spoilt_by_repeats(after, filter)
            .filter(|name| !changed.contains(name))
            .for_each(|name| progress.recopy(name, false));
    }
    changed.into_iter().filter(|name| filter.follows(name)).for_each(|name| progress.recopy(name, true));
    new.snapshot = (!progress.jobs.is_empty()).then(|| progress.into());
}
