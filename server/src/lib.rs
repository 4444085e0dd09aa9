//! Canal instances, their subscriptions and listeners, as a library.
//!
//! A [`Server`] runs instances. Their changes are read in the same process through a [`Consumer`], or by
//! Canal clients through [`Server::serve_clients`].
//!
//! ```no_run
//! use canal_server::{Address, InstanceSettings, Server, SourceSettings, Storage, Wait};
//!
//! # async fn consume() -> Result<(), canal_server::Error> {
//! let source = SourceSettings::new(Address::new("127.0.0.1", 3306), "canal", "secret");
//! let server = Server::new();
//! server.start("shop", InstanceSettings::new(source, Storage::Files("data".into()))).await?;
//!
//! let consumer = server.consumer("shop", 1001);
//! consumer.subscribe(r"shop\..*").await?;
//! while let Some(batch) = consumer.get(1000, Wait::Forever).await? {
//!     println!("{:?}", batch.to_message().entries);
//!     consumer.ack(batch.id())?;
//! }
//! server.shutdown().await
//! # }
//! ```

#![warn(missing_docs)]

mod align;
mod audit;
mod budget;
mod candidacy;
mod cluster;
mod consumer;
mod earlier_run;
mod error;
mod instance;
mod ledger;
mod moved;
mod net;
mod pipeline;
mod pools;
#[doc(hidden)]
pub mod preflight;
mod recorded;
mod registration;
mod resources;
mod server;
mod settings;
mod slot;
mod status;
#[doc(hidden)]
pub mod storage;
mod subscription;
mod warnings;

pub use canal_cluster::Ensemble;
pub use canal_cluster_mysql::ClusterDatabase;
use canal_common::lock;
pub use canal_connector::routing::Routing;
pub use canal_connector::{
    AccessKey, Broker, KafkaSettings, PayloadFormat, PulsarCompression, PulsarSettings, RabbitMqSettings,
    RocketMqSettings, SinkSettings,
};
#[doc(hidden)]
pub use canal_connector::{DateStandIn, DdlPolicy, NulStandIn, TargetKind, TargetSettings};
#[doc(hidden)]
pub use canal_connector::{DocumentFault, DocumentSettings, ElasticsearchSettings, JoinSettings};
#[doc(hidden)]
pub use canal_connector::{HttpSettings, KeyTemplate, RedisMode, RedisSettings};
pub use canal_discovery::Registration;
pub use canal_format::Decimals;
#[doc(hidden)]
pub use canal_model::target::{Route, Routes};
pub use canal_model::{
    Address, ColumnFilter, Conditions, FilterError, FilterSettings, Masks, RowRules, Secret, TableFilter,
    ValueSettings, Watches, Zone,
};
pub use canal_source::{
    CheckSettings, ListHome, Node, NodeList, NodePath, PoolSettings, Selector, SnapshotSettings,
    SourceSettings, Start,
};
#[doc(hidden)]
pub use canal_targets::documents::check_document;
pub use canal_tls::{SslMode, TlsSettings, TlsVersion};
pub use canal_web::Login;
pub use cluster::ClusterSettings;
pub use consumer::Consumer;
pub use error::{Error, ErrorKind};
#[doc(hidden)]
pub use instance::check as check_instance;
#[doc(hidden)]
pub use net::admin;
#[doc(hidden)]
pub use net::web;
pub use net::{Certificate, Listener};
#[doc(hidden)]
pub use recorded::recorded_schemas;
pub use registration::NodeEntry;
pub use server::Server;
pub use settings::{
    BatchMode, ClientPortSettings, DeliverySettings, InstanceSettings, Storage, StorageSettings,
    check_destination,
};
pub use subscription::{Batch, Wait};

type Result<T, E = Error> = std::result::Result<T, E>;

/// Runs a change of state in a task of its own, so that a caller who leaves cannot cut it in half.
async fn to_the_end<T: Send + 'static>(
    change: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(change).await.map_err(Error::invalid)?
}
