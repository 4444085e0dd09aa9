//! Who is subscribed to an instance, and what each subscription runs under.

use std::sync::Arc;

use canal_meta::{Cursor, State};
use canal_model::{FilterSettings, SnapshotProgress, TableFilter};
use canal_source::StreamSettings;
use canal_targets::Job;

use super::state::{Control, Instance};
use crate::pipeline::{Effect, Pipeline, PipelineSettings};
use crate::subscription::Subscription;
use crate::{Error, InstanceSettings, Result, lock};

impl Instance {
    /// Subscribes each sink that has no cursor yet.
    pub(super) fn enrol_sinks(&self, control: &mut Control) {
        for sink in &self.settings().sinks {
            // Only clients are refused, for their number.
            let _ = self.enrol(control, sink.client_id);
        }
    }

    pub(super) fn pipeline<'a>(
        &self,
        control: &'a mut Control,
        subscription: &Arc<Subscription>,
    ) -> &'a Pipeline {
        control.pipelines.entry(subscription.id).or_insert_with(|| Pipeline::new(&self.ledger, subscription))
    }

    /// The instance's filter, with what this client or sink has of its own.
    pub(super) fn filter_of(&self, control: &Control, client_id: i16) -> FilterSettings {
        let settings = self.settings();
        if let Some(sink) = settings.sink(client_id) {
            return settings.filter_of(sink);
        }
        let mut filter = settings.filter.clone();
        if let Some(tables) = control.filters.get(&client_id).filter(|tables| !tables.is_empty()) {
            filter.tables = tables.clone();
        }
        filter
    }

    /// What the streams of this client or sink run under.
    pub(super) fn streams(&self, control: &Control, client_id: i16) -> Vec<StreamSettings> {
        let settings = self.settings();
        let (filter, mut snapshot) = (self.filter_of(control, client_id), settings.snapshot.clone());
        snapshot.initial = settings.begins_with_snapshot(Some(client_id));
        let stream = |source| StreamSettings {
            source,
            filter: filter.clone(),
            values: settings.values.clone(),
            snapshot: snapshot.clone(),
            dumps: self.resources.dumps.clone(),
        };
        self.pools.in_use().into_iter().map(stream).collect()
    }

    /// `None` unless `client_id` is that of a sink with a target.
    pub(super) fn target_job(&self, control: &Control, client_id: i16) -> Option<Job> {
        let mut job = Job::new(
            &self.ledger.name,
            self.settings().sink(client_id)?,
            self.filter_of(control, client_id),
        )?;
        let subscription = self.subscriptions().into_iter().find(|it| it.id == client_id)?;
        job.streams = self.streams(control, client_id);
        job.store_state = subscription.store_state.clone();
        Some(job.warning(move |warning| subscription.warn(warning)))
    }

    /// Makes `subscription` run under the present settings. One that had failed tries again.
    pub(super) async fn configure(
        &self,
        control: &mut Control,
        subscription: &Arc<Subscription>,
        effect: Effect,
    ) {
        let (id, settings) = (subscription.id, self.settings());
        let sink = settings.sink(id).cloned();
        if let Some(sink) = &sink {
            subscription.set_filter(&sink.tables.to_string());
        } else if let Err(error) = parse_filter(&subscription.saved().filter) {
            return subscription.fail(Error::invalid(format_args!("{error}; subscribe with another filter")));
        }
        let (streams, job) = (self.streams(control, id), self.target_job(control, id));
        let mut delivery = settings.delivery.clone();
        if job.as_ref().is_some_and(Job::is_sql) {
            // A database writes one windowful while the next gathers.
            delivery.window_bytes = delivery.window_bytes.saturating_mul(2);
        }
        let new = PipelineSettings { streams, delivery, sink, job };
        self.pipeline(control, subscription).configure(new, effect).await;
    }

    /// The subscription of `client_id`, and whether it is new. A new one begins at the oldest cursor.
    pub(super) fn enrol(&self, control: &mut Control, client_id: i16) -> Result<(Arc<Subscription>, bool)> {
        let (settings, mut roster) = (self.settings(), lock(&self.ledger.roster));
        if let Some(known) = roster.subscriptions.get(&client_id) {
            return Ok((known.clone(), false));
        }
        if roster.subscriptions.len() >= settings.delivery.max_subscriptions
            && settings.sink(client_id).is_none()
        {
            return Err(Error::invalid(format_args!(
                "{} has {} subscriptions, which is its limit; drop one with `canal subscription drop`, or raise the limit",
                self.ledger.name,
                roster.subscriptions.len()
            )));
        }
        let cursors = first_cursors(&roster.state(), &settings, client_id);
        let saved = canal_meta::Subscription { cursors, ..Default::default() };
        let subscription =
            Subscription::new(client_id, saved, &self.resources.budget, self.ledger.moved.clone());
        if let Some(client) = settings.start_at_client(client_id)
            && !roster.subscriptions.contains_key(&client)
        {
            self.ledger.span.in_scope(|| {
                subscription.warn(format!(
                    "client {client} has no cursor to start at, so earlier changes may be missing; move this one with \
                     `canal position set`, or copy the tables with `canal snapshot`"
                ));
            });
        }
        roster.origin.clear();
        roster.subscriptions.insert(client_id, subscription.clone());
        control.pipelines.insert(client_id, Pipeline::new(&self.ledger, &subscription));
        Ok((subscription, true))
    }

    /// The subscriptions that [`Self::enrol_sinks`] would add.
    pub(super) fn unenrolled_sinks(&self) -> Vec<Arc<Subscription>> {
        let (settings, roster) = (self.settings(), lock(&self.ledger.roster));
        let subscription = |client_id| {
            let cursors = first_cursors(&roster.state(), &settings, client_id);
            let saved = canal_meta::Subscription { cursors, ..Default::default() };
            Subscription::new(client_id, saved, &self.resources.budget, self.ledger.moved.clone())
        };
        let ids = settings.sinks.iter().map(|sink| sink.client_id);
        ids.filter(|id| !roster.subscriptions.contains_key(id)).map(subscription).collect()
    }
}

/// Where a new subscription begins: at the cursors of the client that it names, or else at the oldest, with a
/// snapshot of its own or none. Its reader sees to a cursor that is still unset.
pub(super) fn first_cursors(state: &State, settings: &InstanceSettings, client_id: i16) -> Vec<Cursor> {
    let copies = settings.begins_with_snapshot(Some(client_id));
    let named = settings.start_at_client(client_id).and_then(|client| state.subscriptions.get(&client));
    let inherit = |source: usize| {
        let named = named.and_then(|it| it.cursors.get(source)).filter(|it| !matches!(it, Cursor::Unset));
        let mut cursor = named.cloned().unwrap_or_else(|| Cursor::oldest(state.cursors_of(source)));
        match &mut cursor {
            Cursor::Exact(checkpoint) => checkpoint.snapshot = copies.then(SnapshotProgress::initial),
            Cursor::Foreign { before, snapshot, .. } => {
                before.iter_mut().for_each(|checkpoint| checkpoint.snapshot = None);
                *snapshot = copies.then(SnapshotProgress::initial);
            }
            Cursor::Unset => {}
        }
        cursor
    };
    (0..settings.sources.len()).map(inherit).collect()
}

pub(super) fn parse_filter(text: &str) -> Result<Option<TableFilter>> {
    (!text.trim().is_empty()).then(|| text.parse().map_err(Error::invalid)).transpose()
}
