//! Each table's route, and the partition counts that the broker has told.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use canal_common::lock;
use canal_model::{Body, Change, Error};
use canal_schema::TableName;

use super::settings::SinkSettings;
use crate::routing::{Route, Router};
use crate::{Broker, KeyPiece, KeyTemplate};

/// Temporary tables can have ever new names, and so can their topics. What is forgotten is found again.
pub(super) const MAX_REMEMBERED: usize = 16_384;

/// By topic. An encoder keeps the version that it was made with.
pub(super) type Counts = Arc<HashMap<Arc<str>, u32>>;

pub(super) struct Topics {
    router: Router,
    /// For Redis, it gives the topics.
    stream_key: Option<KeyTemplate>,
    asks_broker: bool,
    routes: Mutex<HashMap<TableName, Route>>,
    counts: Mutex<Counts>,
}

impl Topics {
    pub(super) fn new(settings: &SinkSettings) -> Result<Self, Error> {
        let mut routing = settings.routing.clone();
        if let Broker::RabbitMq(_) = settings.broker {
            routing.hash_rules.clear();
            routing.partition = 0;
        }
        let asks_broker = routing.partitions_from_broker;
        let router = Router::new(routing).map_err(Error::definite)?;
        let stream_key = match &settings.broker {
            Broker::RedisStream(target) => Some(target.redis.template()),
            _ => None,
        };
        Ok(Self { router, stream_key, asks_broker, routes: Mutex::default(), counts: Mutex::default() })
    }

    /// Whether everything goes to one partition of one topic.
    pub(super) fn is_fixed(&self) -> bool {
        self.router.is_fixed()
            && self.stream_key.as_ref().is_none_or(|key| matches!(key.0[..], [KeyPiece::Text(_)]))
    }

    pub(super) fn counts(&self) -> Counts {
        lock(&self.counts).clone()
    }

    /// Forgets all counts if there are too many. Call it before those of a batch are asked for.
    pub(super) fn make_room(&self) {
        let mut counts = lock(&self.counts);
        if counts.len() >= MAX_REMEMBERED {
            *counts = Counts::default();
        }
    }

    pub(super) fn set_count(&self, topic: Arc<str>, count: u32) {
        Arc::make_mut(&mut lock(&self.counts)).insert(topic, count);
    }

    pub(super) fn route(&self, change: &Change, counts: &Counts) -> Result<Route, Error> {
        let nameless = TableName::new("", "");
        let (name, mut routes) = (change.body.table().unwrap_or(&nameless), lock(&self.routes));
        let mut route = match routes.get(name) {
            Some(known) => known.clone(),
            None => {
                let mut route = self.router.route(&name.database, &name.table).map_err(Error::definite)?;
                if let Some(key) = &self.stream_key {
                    route.topic = key.of_stream(&name.database, &name.table).into();
                }
                if routes.len() >= MAX_REMEMBERED {
                    routes.clear();
                }
                routes.entry(name.clone()).or_insert(route).clone()
            }
        };
        if route.asks_broker {
            route.partitions = counts.get(&route.topic).copied();
        }
        Ok(route)
    }

    /// The topics that `changes` are hashed over, and that `counts` lacks.
    pub(super) fn uncounted(&self, changes: &[Change], counts: &Counts) -> Result<BTreeSet<Arc<str>>, Error> {
        let (mut topics, mut last) = (BTreeSet::new(), None);
        if !self.asks_broker {
            return Ok(topics);
        }
        for change in changes.iter().filter(|change| matches!(change.body, Body::Rows(..))) {
            if std::mem::replace(&mut last, change.body.table()) != last
                && let Route { asks_broker: true, partitions: None, topic, .. } =
                    self.route(change, counts)?
            {
                topics.insert(topic);
            }
        }
        Ok(topics)
    }
}
