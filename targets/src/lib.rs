//! Internal to canal: exact copies of tables in databases and other stores, and their verification.
//!
//! ```text
//! encoder → rows in one neutral form → write: fold, statements → session → the target
//!         → revisions                → schema: create, alter   ↗
//! ```
//!
//! What differs between MySQL and PostgreSQL is behind a `Dialect`, which writes SQL, and a `Link`, which sends it.
//! The stores, which have no transactions, share the encoder and go on as `store` describes.

#![cfg_attr(
    not(all(
        feature = "clickhouse",
        feature = "elasticsearch",
        feature = "mysql",
        feature = "postgres",
        feature = "redis"
    )),
    allow(dead_code, unused, reason = "some parts serve only one kind of target")
)]

mod cells;
#[cfg(feature = "clickhouse")]
mod clickhouse;
mod connection;
mod dialect;
mod digest;
pub mod documents;
#[cfg(feature = "elasticsearch")]
mod elasticsearch;
mod encoder;
mod failure;
mod field;
mod followed;
mod inventory;
mod job;
mod json;
mod kinds;
mod link;
mod mapping;
#[cfg(feature = "mysql")]
mod mysql;
mod orders;
#[cfg(feature = "postgres")]
mod postgres;
pub mod preflight;
mod range;
mod read_back;
#[cfg(feature = "redis")]
mod redis;
mod refusal;
mod row_batch;
mod schema;
mod session;
mod sink;
mod stable_id;
mod state;
mod statements;
mod store;
mod store_state;
pub mod verify;
mod write;

pub use job::Job;
pub use sink::{TargetSink, skip_refused};
pub use store_state::StoreState;

use failure::{Failure, Result};
