//! Where each kind of broker is, and how to log in to it.

use std::collections::BTreeMap;

use canal_model::{Address, Secret};
use canal_tls::TlsSettings;

use crate::{HttpSettings, RedisMode, TargetKind, TargetSettings};

/// Where a sink's messages go.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Broker {
    /// Nowhere: each message counts as confirmed at once.
    Discard,
    /// Apache Kafka.
    Kafka(KafkaSettings),
    /// RabbitMQ.
    RabbitMq(RabbitMqSettings),
    /// Apache RocketMQ.
    RocketMq(RocketMqSettings),
    /// Apache Pulsar.
    Pulsar(PulsarSettings),
    /// A database that keeps copies of the tables.
    #[doc(hidden)]
    Target(Box<TargetSettings>),
    /// Redis's streams. Routes and the other settings of a copy mean nothing here.
    #[doc(hidden)]
    RedisStream(Box<TargetSettings>),
    /// A webhook.
    #[doc(hidden)]
    Http(Box<HttpSettings>),
}

impl Broker {
    /// The kind of broker, in lower case.
    #[doc(hidden)]
    pub fn name(&self) -> &'static str {
        match self {
            Self::Discard => "discard",
            Self::Kafka(_) => "kafka",
            Self::RabbitMq(_) => "rabbitmq",
            Self::RocketMq(_) => "rocketmq",
            Self::Pulsar(_) => "pulsar",
            Self::Target(target) | Self::RedisStream(target) => target.kind.name(),
            Self::Http(_) => "http",
        }
    }

    /// [`Self::Target`], unless Redis is to take messages in place of rows.
    #[doc(hidden)]
    pub fn of_target(target: Box<TargetSettings>) -> Self {
        match (target.kind, target.redis.mode) {
            (TargetKind::Redis, RedisMode::Stream) => Self::RedisStream(target),
            _ => Self::Target(target),
        }
    }

    #[doc(hidden)]
    pub fn target(&self) -> Option<&TargetSettings> {
        if let Self::Target(target) = self { Some(target) } else { None }
    }
}

/// A Kafka cluster.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct KafkaSettings {
    /// The brokers to ask first.
    pub servers: Vec<Address>,
    /// Producer properties under Java's names or librdkafka's, among them those of TLS and SASL.
    pub properties: BTreeMap<String, Secret>,
}

/// A RabbitMQ server.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RabbitMqSettings {
    /// Where it listens.
    pub address: Address,
    /// How the link to it is secured.
    pub tls: TlsSettings,
    /// The virtual host.
    pub virtual_host: String,
    /// The login's name.
    pub user: String,
    /// The login's password.
    pub password: Secret,
    /// With `aliyun_owner`, it gives the login of Aliyun's service, which replaces the one above.
    pub aliyun_key: Option<AccessKey>,
    /// The id of the Aliyun account that owns the service.
    pub aliyun_owner: Option<u64>,
    /// Where messages are published. Empty is the default exchange.
    pub exchange: String,
    /// A queue to declare as durable.
    pub queue: Option<String>,
    /// With `queue` and `binding_key`, the exchange is declared as durable and of this type.
    pub exchange_type: Option<String>,
    /// The key by which the queue is then bound to the exchange.
    pub binding_key: Option<String>,
}

impl RabbitMqSettings {
    /// The default exchange of the server at `address`, as `guest` and without TLS.
    pub fn new(address: Address) -> Self {
        Self {
            address,
            tls: TlsSettings::default(),
            virtual_host: "/".to_owned(),
            user: "guest".to_owned(),
            password: "guest".into(),
            aliyun_key: None,
            aliyun_owner: None,
            exchange: String::new(),
            queue: None,
            exchange_type: None,
            binding_key: None,
        }
    }
}

/// A RocketMQ cluster.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RocketMqSettings {
    /// The name servers.
    pub name_servers: Vec<Address>,
    /// How the links to name servers and brokers are secured.
    pub tls: TlsSettings,
    /// The producer group.
    pub group: String,
    /// Topics become `namespace%topic`. Without it, a name server at `MQ_INST_…`, as Aliyun's are, gives its own.
    pub namespace: Option<String>,
    /// Put on every message.
    pub tag: Option<String>,
    /// Send to the port two below each broker's own.
    pub vip_channel: bool,
    /// Signs each request for the broker's access control.
    pub access_key: Option<AccessKey>,
    /// A message that a master has stored, but has not copied to its replica, counts as confirmed.
    pub accept_unreplicated: bool,
}

impl RocketMqSettings {
    /// The cluster that `name_servers` know, without a login or TLS.
    pub fn new(name_servers: Vec<Address>) -> Self {
        Self {
            name_servers,
            tls: TlsSettings::default(),
            group: "canal".to_owned(),
            namespace: None,
            tag: None,
            vip_channel: false,
            access_key: None,
            accept_unreplicated: false,
        }
    }
}

/// A key that signs requests.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AccessKey {
    /// The part that is sent.
    pub id: String,
    /// The part that signs.
    pub secret: Secret,
}

impl AccessKey {
    /// The key of these two parts.
    pub fn new(id: impl Into<String>, secret: impl Into<Secret>) -> Self {
        Self { id: id.into(), secret: secret.into() }
    }
}

/// A Pulsar cluster.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PulsarSettings {
    /// The hosts of the service URL.
    pub servers: Vec<Address>,
    /// The service URL is `http://` or `https://`, so `servers` are asked for each topic's broker over HTTP.
    pub http_lookup: bool,
    /// How the links are secured.
    pub tls: TlsSettings,
    /// The token to log in with.
    pub token: Option<Secret>,
    /// The advertised listener to look topics up for.
    pub listener: Option<String>,
    /// Such as `public/default`. It is joined to each topic with one `/`.
    pub topic_prefix: Option<String>,
    /// The base URL of the admin API, through which missing topics are created with their partitions.
    pub admin_url: Option<String>,
    /// Send a message that is too large for the broker in chunks.
    pub chunking: bool,
    /// How payloads are compressed.
    pub compression: Option<PulsarCompression>,
}

/// A compression that Pulsar's consumers undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PulsarCompression {
    /// LZ4.
    Lz4,
    /// zlib.
    Zlib,
    /// Zstandard.
    Zstd,
    /// Snappy.
    Snappy,
}
