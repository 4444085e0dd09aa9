//! Copies in MySQL and PostgreSQL equal their source, by SELECT on both.
//!
//! `CANAL_TEST_TARGET_SEEDS=100..400` runs other and more random tables and statements.

#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

/// Makes the tests `mysql::NAME` and `postgres::NAME` of each scenario, which takes the kind of target.
macro_rules! on_both {
    ($($name:ident),* $(,)?) => {
        on_both!(mysql = canal_harness::TargetKind::mysql(); $($name)*);
        on_both!(postgres = canal_harness::TargetKind::Postgres; $($name)*);
    };
    ($module:ident = $kind:expr; $($name:ident)*) => {
        mod $module {
            $(#[tokio::test]
            async fn $name() {
                super::$name($kind).await;
            })*
        }
    };
}

mod adapter;
mod cascades;
mod clickhouse;
mod crashes;
mod ddl;
mod elasticsearch;
mod failovers;
mod faults;
mod guides;
mod keys;
mod logins;
mod operator;
mod pool;
mod positions;
mod random;
mod redis;
mod refusals;
mod routes;
mod stage;
mod state;
mod stores;
mod support;
mod surprises;
mod tables;
mod verify;
mod webhook;
mod writers;
