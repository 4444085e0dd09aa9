//! An async client for Canal servers.
//!
//! Get a batch, handle it, then acknowledge it. A batch that is not acknowledged comes again on the next
//! connection, so nothing is lost when a consumer stops halfway. [`Client`] talks to one server, and
//! [`ClusterClient`] to whichever ZooKeeper names.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! # async fn consume() -> Result<(), canal_client::Error> {
//! let mut client = canal_client::Client::builder("127.0.0.1:11111", "example").connect().await?;
//! client.subscribe(r"shop\..*").await?;
//! loop {
//!     let Some(batch) = client.get(1000, Some(Duration::from_secs(10))).await? else { continue };
//!     for entry in batch.entries() {
//!         if let Some(change) = entry?.row_change()? {
//!             println!("{:?}: {} rows", change.event_type(), change.row_datas.len());
//!         }
//!     }
//!     client.ack(batch.id()).await?;
//! }
//! # }
//! ```

#![warn(missing_docs)]

mod batch;
mod builder;
mod client;
mod cluster;
mod connection;
mod error;
mod reply;
mod tls;

pub use batch::Batch;
pub use builder::Builder;
pub use canal_cluster::Ensemble;
pub use canal_protocol::{Message, entry};
pub use client::Client;
pub use cluster::ClusterClient;
pub use error::Error;
pub use tls::Tls;
