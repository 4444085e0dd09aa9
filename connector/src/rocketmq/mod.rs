//! A producer for RocketMQ. Each queue has one batch under way, and the queues go side by side.
//!
//! A topic keeps the queues that it had when the sink first used it, so its keys stay in their queues.

mod known;
mod queue;
mod remoting;
mod response;
mod route;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use canal_common::lock;
use canal_model::Address;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::OnceCell;

pub(crate) use self::known::KnownRoutes;
use self::queue::{Queue, Shared};
use self::remoting::{Remoting, Request};
use self::response::{OLDEST_RELEASE, SUCCESS, TOPIC_NOT_EXIST};
use self::route::Route;
use crate::memory::Memory;
use crate::preflight::Presence;
use crate::transport::{Lanes, Multiplexer, first_to_answer};
use crate::{Confirmation, Error, Producer, Record, Result, RocketMqSettings};

/// Its route names the brokers that create topics when they are first sent to.
const TEMPLATE_TOPIC: &str = "TBW102";
const MAX_TOPIC_LEN: usize = 127;
/// A frame of over 16 MiB closes the connection. The broker tells its own limit only by a refusal.
const MAX_RECORD_BYTES: usize = (16 << 20) - (256 << 10);
/// RocketMQ's advice.
const MAX_BATCH_BYTES: usize = 1 << 20;

pub(crate) struct RocketMq {
    shared: Arc<Shared>,
    /// The one that last answered is first.
    name_servers: Vec<Address>,
    routes: HashMap<Arc<str>, Route>,
    brokers: HashMap<Address, Arc<OnceCell<Arc<Multiplexer<Remoting>>>>>,
    lanes: Lanes,
}

impl RocketMq {
    pub(crate) async fn connect(
        settings: &RocketMqSettings,
        max_pack_bytes: usize,
        memory: &Arc<Memory>,
    ) -> Result<Self> {
        let mut producer = Self {
            shared: Arc::new(Shared {
                settings: settings.clone(),
                memory: memory.clone(),
                max_batch_bytes: max_pack_bytes.min(MAX_BATCH_BYTES).into(),
                has_warned_of_replica: false.into(),
            }),
            name_servers: settings.name_servers.clone(),
            routes: HashMap::new(),
            brokers: HashMap::new(),
            lanes: Lanes::default(),
        };
        let reach = |server| async move { open(server, settings).await.map(|_| server) };
        producer.prefer(first_to_answer(&settings.name_servers, reach).await?);
        Ok(producer)
    }

    fn prefer(&mut self, name_server: &Address) {
        self.name_servers.sort_by_key(|server| server != name_server);
    }

    async fn route(&mut self, topic: &str) -> Result<&Route> {
        if !self.routes.contains_key(topic) {
            let shared = self.shared.clone();
            let (shared, name) = (&*shared, &in_namespace(&shared.settings, topic));
            check_topic(name)?;
            let ask = |server| async move { Ok((ask_route(server, shared, name).await?, server.clone())) };
            let (present, server) = first_to_answer(&self.name_servers, ask).await?;
            self.prefer(&server);
            let route = lock(&shared.memory.routes).settle(name, present)?;
            self.routes.insert(topic.into(), route);
        }
        Ok(&self.routes[topic])
    }

    async fn enqueue(&mut self, records: &[Record]) -> Result<Confirmation> {
        for run in records.chunk_by(|a, b| a.topic == b.topic) {
            self.route(&run[0].topic).await?;
        }
        let place = |topic: &Arc<str>, partition| (topic.clone(), partition % self.routes[topic].count());
        self.lanes.send(records, place, |(topic, partition)| {
            let shared = self.shared.clone();
            let (master, id) = self.routes[topic].queue(*partition);
            let address = master.way_in(&shared.settings);
            let (broker, topic) = (master.name.clone(), in_namespace(&shared.settings, topic));
            let link = self.brokers.entry(address.clone()).or_default().clone();
            async move {
                let link = link
                    .get_or_try_init(async || open(&address, &shared.settings).await.map(Arc::new))
                    .await?
                    .clone();
                Ok(Arc::new(Queue { shared, link, broker, topic, id }))
            }
        })
    }
}

impl Producer for RocketMq {
    fn max_record_bytes(&self) -> usize {
        MAX_RECORD_BYTES
    }

    fn partitions<'a>(&'a mut self, topic: &'a str) -> BoxFuture<'a, Result<u32>> {
        async move { Ok(self.route(topic).await?.count()) }.boxed()
    }

    fn inspect<'a>(&'a mut self, topic: &'a str) -> BoxFuture<'a, Result<Presence>> {
        Box::pin(async move {
            self.route(topic).await?;
            let (route, settings) = (&self.routes[topic], &self.shared.settings);
            // Name servers answer anybody, so only a broker can tell whether the key is right.
            let heartbeat = Request::heartbeat(&in_namespace(settings, &settings.group));
            for master in route.masters() {
                let link = open(&master.way_in(settings), settings).await?;
                let response = heartbeat.ask(&link, settings).await?;
                if response.denies_access() {
                    return Err(link.error(response));
                }
            }
            Ok(if route.is_template() { Presence::Missing } else { Presence::Partitions(route.count()) })
        })
    }

    fn prepare<'a>(&'a mut self, topic: &'a str, partitions: u32) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let count = self.route(topic).await?.count();
            // After a start, this is the only sign of a broker that has dropped out of the route.
            if count < partitions {
                tracing::warn!(
                    "{topic} has {count} queues for {partitions} partitions, which wrap around; if one of its brokers \
                     is down, keys have moved to other queues"
                );
            }
            Ok(())
        })
    }

    fn send<'a>(&'a mut self, records: &'a [Record]) -> BoxFuture<'a, Result<Confirmation>> {
        self.enqueue(records).boxed()
    }
}

async fn open(address: &Address, settings: &RocketMqSettings) -> Result<Multiplexer<Remoting>> {
    Multiplexer::open(address, &settings.tls, Remoting::new(settings)).await
}

async fn ask_route(name_server: &Address, shared: &Shared, topic: &str) -> Result<Route> {
    let link = open(name_server, &shared.settings).await?;
    let request = |topic: &str| Request {
        code: remoting::GET_ROUTE,
        fields: [("topic", topic.to_owned())].into(),
        body: Bytes::new(),
    };
    let own = request(topic).ask(&link, &shared.settings).await?;
    if own.is_outdated() {
        shared.memory.note_outdated("RocketMQ", OLDEST_RELEASE);
    }
    let template = match own.code {
        TOPIC_NOT_EXIST => Some(request(TEMPLATE_TOPIC).ask(&link, &shared.settings).await?),
        _ => None,
    };
    let route = match template {
        None if own.code == SUCCESS => Route::parse(&own.body),
        Some(template) if template.code == SUCCESS => Route::parse(&template.body).map(Route::into_template),
        _ => Err(Error::transient(own)),
    };
    route.map_err(|cause| link.error(format_args!("the topic {topic} has no route: {cause}")))
}

/// As in Java's client, a name that has the namespace already is left alone.
fn in_namespace(settings: &RocketMqSettings, name: &str) -> String {
    let namespace = settings.namespace.as_deref().or_else(|| aliyun_instance(settings.name_servers.first()?));
    match namespace.map(|namespace| format!("{namespace}%")) {
        Some(prefix) if !name.starts_with(&prefix) => prefix + name,
        _ => name.to_owned(),
    }
}

/// The first label of a host such as `MQ_INST_123_abc.cn-hangzhou.mq-internal.aliyuncs.com`.
fn aliyun_instance(name_server: &Address) -> Option<&str> {
    let (label, _) = name_server.host.split_once('.')?;
    label.strip_prefix("MQ_INST_")?.contains('_').then_some(label)
}

fn check_topic(topic: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"%|_-".contains(&byte);
    if (1..=MAX_TOPIC_LEN).contains(&topic.len()) && topic.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(Error::definite(format_args!(
        "{topic:?} cannot be a RocketMQ topic, which has up to {MAX_TOPIC_LEN} ASCII letters, digits and `%|_-`; \
         name another with a rule of the form topic:pattern"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliyuns_address_gives_the_namespace_unless_one_is_set() {
        for (host, namespace, topic, expected) in [
            ("MQ_INST_12_ab.example", None, "t", "MQ_INST_12_ab%t"),
            ("MQ_INST_12_ab.example", None, "MQ_INST_12_ab%t", "MQ_INST_12_ab%t"),
            ("MQ_INST_12_ab.example", Some("ns"), "t", "ns%t"),
            ("MQ_INST_12.example", None, "t", "t"),
            ("names.example", None, "t", "t"),
        ] {
            let mut settings = RocketMqSettings::new(vec![Address::new(host, 80)]);
            settings.namespace = namespace.map(str::to_owned);
            assert_eq!(in_namespace(&settings, topic), expected);
        }
    }
}
