//! Compares what a source defines with what runs.
//!
//! One task asks the source, and sets a goal for each destination. Each destination has a worker that
//! pursues only its newest goal, so a slow one holds up no other, and rapid edits end in the last.

mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use canal_server::admin::Order;
use futures::future::join_all;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use self::worker::{Goal, Outcome, Worker};
use crate::{ConfigSource, InstanceAction};

/// Keeps instances in line with a [`ConfigSource`]. Dropping it leaves them as they are.
pub struct Monitor {
    requests: mpsc::Sender<Request>,
    started_nothing: bool,
    _task: AbortOnDropHandle<()>,
}

struct Request {
    destination: Option<String>,
    /// With none, the source's newest definitions are all that is asked for.
    order: Option<Order>,
    /// Gets `None` if the order does not apply.
    reply: oneshot::Sender<Option<Vec<Outcome>>>,
}

impl Monitor {
    /// Returns once each destination that `source` lists has been tried once.
    pub async fn start(source: impl ConfigSource, action: impl InstanceAction) -> Self {
        let mut fleet = Fleet {
            source,
            action: Arc::new(action),
            workers: BTreeMap::new(),
            problems: Vec::new(),
            is_paused: false,
        };
        fleet.refresh().await;
        let succeeded = join_all(fleet.workers.values().map(|worker| worker.outcome().succeeded())).await;
        let started_nothing = !succeeded.is_empty() && !succeeded.contains(&true);
        let (requests, inbox) = mpsc::channel(16);
        Self { requests, started_nothing, _task: AbortOnDropHandle::new(tokio::spawn(fleet.run(inbox))) }
    }

    /// Whether there were destinations, and all of them failed at the first try.
    #[doc(hidden)]
    pub fn started_nothing(&self) -> bool {
        self.started_nothing
    }

    /// Carries out an order of the admin port, for one destination or for all.
    #[doc(hidden)]
    pub async fn order(&self, destination: Option<&str>, order: Order) -> bool {
        self.request(destination, Some(order)).await
    }

    /// Asks the source now, and returns once all that it defines has been tried.
    #[doc(hidden)]
    pub async fn refresh(&self) {
        self.request(None, None).await;
    }

    async fn request(&self, destination: Option<&str>, order: Option<Order>) -> bool {
        let (reply, answer) = oneshot::channel();
        let _ =
            self.requests.send(Request { destination: destination.map(str::to_owned), order, reply }).await;
        let Ok(Some(outcomes)) = answer.await else { return false };
        let succeeded = join_all(outcomes.into_iter().map(Outcome::succeeded)).await;
        // A broken instance does not keep the server from being started.
        destination.is_none() || !succeeded.contains(&false)
    }
}

struct Fleet<S, A> {
    source: S,
    action: Arc<A>,
    workers: BTreeMap<String, Worker>,
    problems: Vec<String>,
    /// The whole server was ordered to stop.
    is_paused: bool,
}

impl<S: ConfigSource, A: InstanceAction> Fleet<S, A> {
    async fn run(mut self, mut inbox: mpsc::Receiver<Request>) {
        loop {
            let request = tokio::select! {
                () = self.source.changed() => None,
                Some(request) = inbox.recv() => Some(request),
            };
            // A stop must not wait for a silent manager.
            if request.as_ref().is_some_and(|it| it.order != Some(Order::Stop)) {
                self.source.catch_up().await;
            }
            self.refresh().await;
            if let Some(Request { destination, order, reply }) = request {
                let _ = reply.send(match order {
                    Some(order) => self.obey(destination.as_deref(), order),
                    None => Some(self.outcomes()),
                });
            }
        }
    }

    async fn refresh(&mut self) {
        let listing = self.source.destinations().await.map_err(|error| error.to_string());
        if let Ok(names) = &listing {
            self.pursue(names.iter().collect()).await;
        }
        let mut problems = self.source.problems();
        problems.extend(listing.err().map(|error| format!("{error}; the instances run on as they are")));
        if problems != self.problems {
            problems.iter().filter(|it| !self.problems.contains(it)).for_each(|it| tracing::warn!("{it}"));
            self.action.report(None, &problems);
            self.problems = problems;
        }
    }

    async fn pursue(&mut self, names: BTreeSet<&String>) {
        for (_, worker) in self.workers.iter().filter(|(name, _)| !names.contains(name)) {
            worker.aim(|goal| *goal = Goal { is_paused: goal.is_paused, ..Goal::default() });
        }
        self.workers.retain(|name, worker| names.contains(name) || !worker.is_at_rest());
        for name in names {
            let definition = self.source.definition(name).await.map_err(|error| error.to_string());
            let spawn = || Worker::spawn(name, self.action.clone(), self.is_paused);
            self.workers.entry(name.clone()).or_insert_with(spawn).aim(|goal| goal.define(definition));
        }
    }

    fn obey(&mut self, destination: Option<&str>, order: Order) -> Option<Vec<Outcome>> {
        let (is_stop, is_restart) = (matches!(order, Order::Stop), matches!(order, Order::Restart));
        if let Some(name) = destination {
            let worker = self
                .workers
                .get(name)
                .filter(|worker| worker.is_defined() && (is_stop || !self.is_paused))?;
            worker.aim(|goal| (goal.is_held, goal.is_woken) = (is_stop, !is_stop));
            worker.aim(|goal| goal.restarts += u64::from(is_restart));
            return Some(vec![worker.outcome()]);
        }
        if std::mem::replace(&mut self.is_paused, is_stop) == is_stop && !is_restart {
            return None;
        }
        for worker in self.workers.values() {
            worker.aim(|goal| {
                (goal.is_paused, goal.is_held, goal.is_woken) = (is_stop, false, false);
                goal.restarts += u64::from(is_restart);
            });
        }
        Some(self.outcomes())
    }

    fn outcomes(&self) -> Vec<Outcome> {
        self.workers.values().map(Worker::outcome).collect()
    }
}
