//! Giving snapshot orders to an instance's subscriptions.

use std::sync::Arc;

use canal_meta::Cursor;
use canal_model::{SnapshotOrder, SnapshotRequest};
use canal_source::Pool;
use serde::Deserialize;

use super::repair::Request;
use super::state::{Control, Instance};
use crate::status::InstanceState;
use crate::subscription::Subscription;
use crate::{Error, Result};

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    #[default]
    Start,
    Pause,
    Resume,
    Cancel,
}

/// The last four are as in a [`Request`].
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SnapshotArguments {
    action: Action,
    tables: String,
    r#where: String,
    client: Option<i16>,
    sink: Option<String>,
    all: bool,
    source: Option<usize>,
}

impl Instance {
    /// Returns once the order is stored, with a line for each subscription that could not be given it.
    pub(crate) async fn order_snapshot(&self, arguments: SnapshotArguments) -> Result<Vec<String>> {
        let mut control = self.control().await?;
        let whose = Request::whose(arguments.client, arguments.sink, arguments.all, arguments.source);
        let subscriptions: Vec<_> = self.owners(&whose)?.into_iter().flatten().collect();
        if subscriptions.is_empty() || self.state() != InstanceState::Running {
            return Err(Error::invalid(format_args!(
                "a snapshot goes into a running subscription, and {} has none; start the server and subscribe first",
                self.ledger.name
            )));
        }
        let order = match arguments.action {
            Action::Start => SnapshotOrder::Start(
                SnapshotRequest::new(&arguments.tables, &arguments.r#where).map_err(Error::invalid)?,
            ),
            Action::Pause => SnapshotOrder::Pause,
            Action::Resume => SnapshotOrder::Resume,
            Action::Cancel => SnapshotOrder::Cancel,
        };
        let (sources, mut omitted, mut accepted) = (self.sources(&whose, true)?, Vec::new(), Vec::new());
        for subscription in &subscriptions {
            for (source, pool) in &sources {
                match self.check_order(&control, subscription, (*source, pool), &order).await {
                    Ok(is_concerned) => accepted.extend(is_concerned.then_some((subscription, *source))),
                    Err(error) => omitted
                        .push((self.describe(subscription, (sources.len() > 1).then_some(*source)), error)),
                }
            }
        }
        if let Some((_, error)) = omitted.last().filter(|_| accepted.is_empty()) {
            return Err(error.clone());
        }
        let mut is_given = accepted.is_empty();
        for of_one in accepted.chunk_by(|(a, _), (b, _)| a.id == b.id) {
            let (subscription, sources) =
                (of_one[0].0, Vec::from_iter(of_one.iter().map(|(_, source)| *source)));
            match self.give_order(&mut control, subscription, &sources, &order).await {
                Ok(()) => is_given = true,
                Err(error) => omitted.push((self.describe(subscription, None), error)),
            }
        }
        if let Some((_, error)) = omitted.last().filter(|_| !is_given) {
            return Err(error.clone());
        }
        self.ledger.save().await?;
        canal_common::failpoint("after_order");
        Ok(omitted.into_iter().map(|(whom, error)| format!("{whom} gets no snapshot: {error}")).collect())
    }

    async fn give_order(
        &self,
        control: &mut Control,
        subscription: &Arc<Subscription>,
        sources: &[usize],
        order: &SnapshotOrder,
    ) -> Result<()> {
        let Some(job) = self.target_job(control, subscription.id).filter(|job| job.is_sql()) else {
            for source in sources {
                self.pipeline(control, subscription).order(*source, order.clone()).await;
            }
            return Ok(());
        };
        let apply = |cursors: &mut Vec<Cursor>| {
            for source in sources {
                if let Cursor::Exact(checkpoint) = &mut cursors[*source] {
                    checkpoint.snapshot = order.apply(checkpoint.snapshot.as_deref());
                }
            }
        };
        self.amend_target(control, subscription, job, &[], apply).await
    }

    /// Whether `order` would change anything for this subscription in this source.
    async fn check_order(
        &self,
        control: &Control,
        subscription: &Subscription,
        (source, pool): (usize, &Pool),
        order: &SnapshotOrder,
    ) -> Result<bool> {
        let cursor = subscription.checkpoint(source);
        let SnapshotOrder::Start(request) = order else {
            return Ok(cursor.is_some_and(|it| it.snapshot.is_some()));
        };
        let unread =
            || Error::invalid("the database has not been reached yet; see `canal subscription list`");
        let (cursor, head) = cursor.zip(subscription.head(source)).ok_or_else(unread)?;
        order.check(cursor.snapshot.as_deref()).map_err(Error::invalid)?;
        let filter = self.filter_of(control, subscription.id);
        canal_source::check_request(request, pool, &head, &filter).await.map_err(Error::invalid)?;
        Ok(true)
    }

    fn describe(&self, subscription: &Subscription, source: Option<usize>) -> String {
        let consumer = match self.settings().sink(subscription.id) {
            Some(sink) => format!("the sink {}", sink.name),
            None => format!("client {}", subscription.id),
        };
        source.map_or_else(|| consumer.clone(), |source| format!("{consumer}, in source {},", source + 1))
    }
}
