//! One destination: its settings, its subscriptions and the tasks that serve them.

mod align;
mod first_start;
mod gauge;
mod ledger;
pub(crate) mod live_view;
pub(crate) mod repair;
mod report;
mod sinks;
pub(crate) mod snapshots;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use canal_cluster::Tenure;
use canal_meta::Cursor;
use canal_source::{StreamSettings, TableFilter};
use tokio::task::JoinSet;
use tracing::Instrument;

pub(crate) use gauge::Surveys;
pub(crate) use ledger::Ledger;

pub(crate) use self::align::align;
use self::first_start::FirstStart;
use self::gauge::Gauge;
use crate::pools::Pools;
use crate::publisher::Publisher;
use crate::status::{InstanceState, Requests};
use crate::subscription::{Pumps, Subscription};
use crate::{Error, InstanceSettings, Result, lock};

/// How long a caller is kept waiting for the first attempt to find the start.
const FIRST_START_PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Instance {
    ledger: Arc<Ledger>,
    pools: Pools,
    first_start: Arc<FirstStart>,
    gauge: Arc<Gauge>,
    pub(crate) requests: Mutex<Requests>,
    /// Changed only under `control`, and apart from it so that a slow repair holds up no status.
    current: Mutex<(InstanceState, Arc<InstanceSettings>)>,
    control: tokio::sync::Mutex<Control>,
}

#[derive(Default)]
struct Control {
    /// Saving, measuring and the first start.
    chores: JoinSet<()>,
    pumps: BTreeMap<i16, Pumps>,
    /// In place of pumps, for the subscriptions that sinks consume.
    publishers: BTreeMap<i16, Publisher>,
    /// The filter in force, where a subscription has its own. It can differ from the saved one.
    filters: BTreeMap<i16, TableFilter>,
    /// The subscription that reads under the configured replica id.
    replica_id_holder: Option<i16>,
}

impl Instance {
    /// Takes the data folder and reads it. Nothing runs until [`Self::run`].
    pub(crate) async fn open(name: &str, settings: InstanceSettings, tenure: Option<Tenure>) -> Result<Self> {
        crate::check_destination(name)?;
        check(&settings)?;
        let ledger = Ledger::open(name, &settings.storage.place, tenure).await?;
        let instance = Self {
            pools: Pools::new(ledger.span.clone(), &settings.sources),
            ledger,
            first_start: Arc::default(),
            gauge: Arc::default(),
            requests: Mutex::default(),
            current: Mutex::new((InstanceState::Lazy, Arc::new(settings))),
            control: Default::default(),
        };
        instance.align_cursors();
        Ok(instance)
    }

    pub(crate) fn state(&self) -> InstanceState {
        lock(&self.current).0
    }

    pub(crate) fn tenure(&self) -> Option<&Tenure> {
        self.ledger.tenure.as_ref()
    }

    fn settings(&self) -> Arc<InstanceSettings> {
        lock(&self.current).1.clone()
    }

    fn subscriptions(&self) -> Vec<Arc<Subscription>> {
        lock(&self.ledger.roster).subscriptions.values().cloned().collect()
    }

    /// The subscription of `client_id`, for reading from it.
    pub(crate) fn subscription(&self, client_id: i16) -> Result<Arc<Subscription>> {
        if self.state() != InstanceState::Running {
            return Err(Error::not_started(&self.ledger.name));
        }
        self.refuse_sink(client_id)?;
        lock(&self.ledger.roster)
            .subscriptions
            .get(&client_id)
            .cloned()
            .ok_or_else(|| Error::not_subscribed(client_id))
    }

    async fn control(&self) -> Result<tokio::sync::MutexGuard<'_, Control>> {
        let control = self.control.lock().await;
        if self.state() == InstanceState::Stopped {
            Err(Error::not_started(&self.ledger.name))
        } else {
            Ok(control)
        }
    }

    pub(crate) async fn run(&self) -> Result<()> {
        let mut control = self.control().await?;
        if self.state() == InstanceState::Lazy {
            lock(&self.current).0 = InstanceState::Running;
            tracing::info!(parent: &self.ledger.span, "started");
            self.apply_settings(&mut control).await;
        }
        Ok(())
    }

    /// Returns once a change that is committed from now on will be delivered, if the sources can be reached.
    pub(crate) async fn settled(&self) {
        if self.state() == InstanceState::Running {
            let _ = tokio::time::timeout(FIRST_START_PATIENCE, self.first_start.attempted.wait()).await;
        }
    }

    pub(crate) async fn reload(&self, settings: InstanceSettings) -> Result<()> {
        let (mut control, old) = (self.control().await?, self.settings());
        check_change(&old, &settings)?;
        let addresses = |settings: &InstanceSettings| -> Vec<_> {
            settings
                .sources
                .iter()
                .map(|it| {
                    (it.node.address.clone(), it.pool.list.clone().map(|list| (list.home, list.prefix)))
                })
                .collect()
        };
        let is_regrouped =
            addresses(&old) != addresses(&settings) && old.sources.len().max(settings.sources.len()) > 1;
        control.chores.shutdown().await;
        if old.sources != settings.sources {
            lock(&self.ledger.first_starts).clear();
        }
        self.pools.set(&settings.sources);
        lock(&self.current).1 = Arc::new(settings);
        if is_regrouped {
            stop_pumps(&mut control).await;
            self.align_cursors();
        }
        if self.state() == InstanceState::Running {
            self.apply_settings(&mut control).await;
        }
        tracing::info!(parent: &self.ledger.span, "reloaded");
        Ok(())
    }

    /// Tries again, under the same settings, whatever has failed.
    pub(crate) async fn retry(&self) -> Result<()> {
        let mut control = self.control().await?;
        if self.state() == InstanceState::Running {
            control.chores.shutdown().await;
            self.apply_settings(&mut control).await;
        }
        Ok(())
    }

    /// Saves the cursors and lets go of the data folder.
    pub(crate) async fn stop(&self) -> Result<()> {
        let Ok(mut control) = self.control().await else { return Ok(()) };
        let was = std::mem::replace(&mut lock(&self.current).0, InstanceState::Stopped);
        control.chores.shutdown().await;
        stop_pumps(&mut control).await;
        self.pools.stop().await;
        self.first_start.attempted.set(true);
        self.subscriptions().iter().for_each(|it| it.close(Error::not_started(&self.ledger.name)));
        let saved = if was == InstanceState::Running {
            self.ledger.save().await.inspect(|()| tracing::info!(parent: &self.ledger.span, "stopped"))
        } else {
            Ok(())
        };
        self.ledger.close().await;
        saved
    }

    /// No pump may be running.
    fn align_cursors(&self) {
        let (settings, _entered) = (self.settings(), self.ledger.span.enter());
        let mut roster = lock(&self.ledger.roster);
        let origin = std::mem::take(&mut roster.origin);
        if roster.subscriptions.is_empty() {
            roster.origin = align(origin, &settings.sources);
        }
        for subscription in roster.subscriptions.values() {
            subscription.reset(align(subscription.saved().cursors, &settings.sources));
        }
        // In Canal's file, a client that has acknowledged nothing has no cursor and shares the others'.
        let state = roster.state();
        for subscription in roster.subscriptions.values() {
            let or_oldest = |(source, cursor)| match cursor {
                Cursor::Unset => {
                    snapshots::inherit(Cursor::oldest(state.cursors_of(source)), &settings.snapshot)
                }
                cursor => cursor,
            };
            subscription.reset(subscription.saved().cursors.into_iter().enumerate().map(or_oldest).collect());
        }
    }

    /// Starts the chores, and brings every subscription in line with the settings and its saved filter.
    async fn apply_settings(&self, control: &mut Control) {
        let (ledger, settings) = (self.ledger.clone(), self.settings());
        let (first_start, gauge, span) = (self.first_start.clone(), self.gauge.clone(), ledger.span.clone());
        self.enrol_sinks();
        // A save may have been waiting for its period when the last chores ended.
        ledger.moved.notify_one();
        let pools = self.pools.in_use();
        let chores = async move {
            tokio::join!(
                first_start.make(&ledger, &pools, settings.snapshot.initial),
                ledger.keep_saving(settings.storage.clone()),
                gauge.keep(&ledger, &pools)
            );
        };
        control.chores.spawn(chores.instrument(span));
        control.filters.clear();
        for subscription in self.subscriptions() {
            match parse_filter(&subscription.saved().filter) {
                Ok(filter) => {
                    control.filters.extend(filter.map(|filter| (subscription.id, filter)));
                    self.tune(control, &subscription).await;
                }
                Err(error) => {
                    subscription.fail(Error::invalid(format_args!("{error}; subscribe with another filter")))
                }
            }
        }
    }

    /// Makes `subscription` stream under the present settings. One that had failed tries again.
    async fn tune(&self, control: &mut Control, subscription: &Arc<Subscription>) {
        let (id, settings) = (subscription.id, self.settings());
        let mut filter = settings.filter.clone();
        filter.tables = control.filters.get(&id).cloned().unwrap_or(filter.tables);
        let holds_replica_id = *control.replica_id_holder.get_or_insert(id) == id;
        let streams = self.pools.in_use().into_iter().map(|source| StreamSettings {
            replica_id: source.settings().replica_id.filter(|_| holds_replica_id),
            source,
            filter: filter.clone(),
            values: settings.values.clone(),
            snapshot: settings.snapshot.clone(),
        });
        let streams = streams.collect();
        if let Some(sink) = settings.sink(id) {
            return self.tune_sink(control, subscription, sink, streams).await;
        }
        if subscription.has_failed() || subscription.is_sink() {
            stop_pump(control, id).await;
            subscription.become_sink(None);
        }
        subscription.set_delivery(&settings.delivery);
        match control.pumps.get(&id) {
            Some(pumps) => pumps.retune(streams),
            None => drop(control.pumps.insert(id, Pumps::start(&self.ledger, subscription, streams))),
        }
    }

    /// An empty `filter` leaves the one in force alone, but is saved, as in Canal.
    pub(crate) async fn subscribe(&self, client_id: i16, filter: &str) -> Result<()> {
        let parsed = parse_filter(filter)?;
        self.run().await?;
        self.settled().await;
        let mut control = self.control().await?;
        self.refuse_sink(client_id)?;
        let (subscription, is_new) = self.enrol(client_id)?;
        subscription.set_filter(filter);
        let new_filter = parsed.filter(|parsed| control.filters.get(&client_id) != Some(parsed));
        if is_new || new_filter.is_some() {
            for warning in new_filter.iter().flat_map(TableFilter::warnings) {
                tracing::warn!(parent: &self.ledger.span, client = client_id, "{warning}");
            }
            tracing::info!(parent: &self.ledger.span, client = client_id, filter, "subscribed");
            control.filters.extend(new_filter.map(|filter| (client_id, filter)));
            self.tune(&mut control, &subscription).await;
        }
        self.ledger.save().await
    }

    /// The subscription of `client_id`, and whether it is new. A new one begins at the oldest cursor.
    fn enrol(&self, client_id: i16) -> Result<(Arc<Subscription>, bool)> {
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
        let state = roster.state();
        let oldest = |source| Cursor::oldest(state.cursors_of(source));
        let inherited = |source| snapshots::inherit(oldest(source), &settings.snapshot);
        let cursors = (0..settings.sources.len()).map(inherited).collect();
        let saved = canal_meta::Subscription { filter: String::new(), cursors };
        let subscription = Subscription::new(client_id, saved, self.ledger.moved.clone());
        roster.origin.clear();
        roster.subscriptions.insert(client_id, subscription.clone());
        Ok((subscription, true))
    }

    /// Returns whether there was such a subscription. The last one leaves its cursor to the next.
    pub(crate) async fn unsubscribe(&self, client_id: i16) -> Result<bool> {
        let mut control = self.control().await?;
        self.refuse_sink(client_id)?;
        stop_pump(&mut control, client_id).await;
        control.filters.remove(&client_id);
        self.ledger.forget_snapshots(client_id);
        control.replica_id_holder.take_if(|holder| *holder == client_id);
        {
            let mut roster = lock(&self.ledger.roster);
            let Some(subscription) = roster.subscriptions.remove(&client_id) else { return Ok(false) };
            subscription.close(Error::not_subscribed(client_id));
            if roster.subscriptions.is_empty() {
                roster.origin = subscription.saved().cursors;
            }
        }
        tracing::info!(parent: &self.ledger.span, client = client_id, "unsubscribed");
        self.ledger.save().await.map(|()| true)
    }
}

pub(crate) fn check_change(old: &InstanceSettings, settings: &InstanceSettings) -> Result<()> {
    if settings.storage.place != old.storage.place {
        return Err(Error::invalid(
            "a running instance cannot change its storage, since its cursors would stay behind; stop the instance, \
                 move its cursors, and start it again",
        ));
    }
    check(settings)
}

pub(crate) fn check(settings: &InstanceSettings) -> Result<()> {
    sinks::check(settings)?;
    snapshots::check(&settings.snapshot)?;
    if settings.sources.is_empty()
        || settings.delivery.window_bytes == 0
        || settings.storage.history_prune_period.is_zero()
    {
        return Err(Error::invalid(
            "an instance needs a source, a window and a period for pruning that are not zero",
        ));
    }
    settings.sources.iter().try_for_each(crate::pools::check)
}

fn parse_filter(text: &str) -> Result<Option<TableFilter>> {
    (!text.trim().is_empty()).then(|| text.parse().map_err(Error::invalid)).transpose()
}

async fn stop_pump(control: &mut Control, client_id: i16) {
    if let Some(publisher) = control.publishers.remove(&client_id) {
        publisher.stop().await;
    }
    if let Some(pumps) = control.pumps.remove(&client_id) {
        pumps.stop().await;
    }
}

async fn stop_pumps(control: &mut Control) {
    futures::future::join_all(std::mem::take(&mut control.publishers).into_values().map(Publisher::stop))
        .await;
    while let Some((_, pumps)) = control.pumps.pop_first() {
        pumps.stop().await;
    }
}
