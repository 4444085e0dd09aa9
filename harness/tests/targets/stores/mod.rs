//! What holds for every store. Each scenario has a database of its own, since they share the servers.

/// Makes a test of each scenario for each store, such as `clickhouse::NAME`.
macro_rules! on_every_store {
    ($($name:ident),* $(,)?) => {
        on_both!(opensearch = canal_harness::StoreKind::OpenSearch; $($name)*);
        on_both!(clickhouse = canal_harness::StoreKind::ClickHouse; $($name)*);
        on_both!(redis_hash = canal_harness::StoreKind::RedisHash; $($name)*);
        on_both!(redis_json = canal_harness::StoreKind::RedisJson; $($name)*);
    };
}

mod crashes;
mod faults;
mod init;
mod refusals;
mod scene;
mod store;
mod tables;
mod verify;
