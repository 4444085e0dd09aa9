//! Internal to canal: the contract of every sink, and the sink that publishes to message brokers.
//!
//! A new kind of target implements [`sink::Sink`]. A new broker only implements [`Producer`], behind
//! [`QueueSink`].

#[cfg(feature = "kafka")]
mod blocking;
mod discard;
mod elasticsearch_settings;
mod error;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "http-client")]
pub mod http_client;
mod http_settings;
#[cfg(feature = "kafka")]
mod kafka;
mod memory;
pub mod preflight;
mod producer;
#[cfg(feature = "pulsar")]
mod pulsar;
mod queue;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
#[cfg(feature = "redis")]
pub mod redis;
mod redis_settings;
#[cfg(feature = "rocketmq")]
mod rocketmq;
pub mod routing;
mod settings;
pub mod sink;
mod target_settings;
#[cfg(feature = "transport")]
#[cfg_attr(
    not(all(feature = "http", feature = "rabbitmq", feature = "redis")),
    allow(dead_code, unused, reason = "each client needs only some of it")
)]
mod transport;

use std::sync::Arc;

use self::memory::Memory;

pub use elasticsearch_settings::{DocumentFault, DocumentSettings, ElasticsearchSettings, JoinSettings};
pub use error::Error;
pub use http_settings::HttpSettings;
pub use producer::{Producer, Record};
pub use queue::{PayloadFormat, QueueSink, SinkSettings};
pub use redis_settings::{KeyPiece, KeyTemplate, RedisMode, RedisSettings};
pub use settings::{
    AccessKey, Broker, KafkaSettings, PulsarCompression, PulsarSettings, RabbitMqSettings, RocketMqSettings,
};
pub use sink::Confirmation;
pub use target_settings::{DateStandIn, DdlPolicy, NulStandIn, TargetKind, TargetSettings};

pub type Result<T> = std::result::Result<T, Error>;

/// Makes one attempt to reach `broker`. A client that packs several records into one message of the
/// broker's keeps such a pack within `max_pack_bytes`; a larger record travels alone.
pub async fn connect(broker: &Broker, max_pack_bytes: usize) -> Result<Box<dyn Producer>> {
    connect_with(broker, max_pack_bytes, &Arc::default()).await
}

/// As [`connect`], for a producer that follows others of the same sink.
#[allow(unused_variables, reason = "not every client packs, or has anything to remember")]
async fn connect_with(
    broker: &Broker,
    max_pack_bytes: usize,
    memory: &Arc<Memory>,
) -> Result<Box<dyn Producer>> {
    match broker {
        Broker::Discard => Ok(Box::new(discard::Discard)),
        #[cfg(feature = "kafka")]
        Broker::Kafka(settings) => Ok(Box::new(kafka::Kafka::connect(settings, max_pack_bytes).await?)),
        #[cfg(feature = "rabbitmq")]
        Broker::RabbitMq(settings) => Ok(Box::new(rabbitmq::RabbitMq::connect(settings, memory).await?)),
        #[cfg(feature = "rocketmq")]
        Broker::RocketMq(settings) => {
            Ok(Box::new(rocketmq::RocketMq::connect(settings, max_pack_bytes, memory).await?))
        }
        #[cfg(feature = "pulsar")]
        Broker::Pulsar(settings) => {
            Ok(Box::new(pulsar::Pulsar::connect(settings, max_pack_bytes, memory).await?))
        }
        #[cfg(feature = "redis")]
        Broker::RedisStream(settings) => Ok(Box::new(redis::Streams::connect(settings).await?)),
        #[cfg(feature = "http")]
        Broker::Http(settings) => Ok(Box::new(http::Webhook::connect(settings, memory).await?)),
        Broker::Target(_) => Err(Error::definite("a database takes rows, and no messages")),
        #[allow(unreachable_patterns, reason = "it is reached only when a broker's feature is off")]
        other => Err(Error::definite(format_args!(
            "this build of canal leaves {0} out; build it with the feature `{0}`",
            other.name()
        ))),
    }
}

/// Something wrong with one of Kafka's properties. Neither part holds the value.
#[derive(Debug)]
pub struct Finding {
    pub property: String,
    pub message: String,
    /// Otherwise the property is left out, and the rest works.
    pub is_fatal: bool,
}

/// Looks through `settings` without connecting.
#[cfg_attr(not(feature = "kafka"), allow(unused_variables, reason = "`connect` refuses them all"))]
pub fn check_kafka(settings: &KafkaSettings) -> Vec<Finding> {
    cfg_select! {
        feature = "kafka" => kafka::check(settings),
        _ => Vec::new(),
    }
}
