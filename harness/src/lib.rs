//! Throwaway servers, integration tests and the benchmark.

#[cfg(feature = "full")]
mod authority;
mod canal;
pub mod charsets;
#[cfg(feature = "full")]
mod clickhouse;
mod cluster;
mod database;
#[cfg(feature = "full")]
pub mod faults;
mod feed;
mod flavor;
mod janitor;
#[cfg(feature = "full")]
mod mock_kafka;
#[cfg(feature = "full")]
mod opensearch;
#[cfg(feature = "full")]
mod oracle;
#[cfg(feature = "full")]
mod page;
mod port;
#[cfg(feature = "full")]
mod postgres;
mod proxy;
#[cfg(feature = "full")]
pub mod random_columns;
#[cfg(feature = "full")]
pub mod random_ddl;
#[cfg(feature = "full")]
mod redis;
mod replica;
mod report;
mod session;
mod steady;
#[cfg(feature = "full")]
mod target;
mod wait;
#[cfg(feature = "full")]
mod webhook;
mod zookeeper;

#[cfg(feature = "full")]
pub use authority::Authority;
pub use canal::{Canal, canal_program, http, run_canal, set_canal_program, source_toml};
#[cfg(feature = "full")]
pub use clickhouse::ClickHouse;
pub use cluster::{CLUSTER_PASSWORD, Roamer, cluster_url};
pub use database::Database;
pub use feed::{Feed, embed, instance_settings};
pub use flavor::{Flavor, python, test_home};
#[cfg(feature = "full")]
pub use mock_kafka::mock_kafka;
#[cfg(feature = "full")]
pub use opensearch::OpenSearch;
#[cfg(feature = "full")]
pub use oracle::{Entry, Oracle, StoreKind};
#[cfg(feature = "full")]
pub use page::{Block, Page};
pub use port::free_port;
#[cfg(feature = "full")]
pub use postgres::Postgres;
pub use proxy::Proxy;
#[cfg(feature = "full")]
pub use redis::{Redis, RedisOptions};
pub use report::{Finding, Report};
pub use session::Session;
pub use steady::{Steady, Tally, row_ids};
#[cfg(feature = "full")]
pub use target::{Target, TargetKind, TargetSession};
pub use wait::eventually;
#[cfg(feature = "full")]
pub use webhook::{Webhook, WebhookAnswer, WebhookRequest};
pub use zookeeper::ZooKeeper;
