//! The fault run, into a store.

use canal_harness::faults::{self, Consumer, Plan, Rows, TABLES};
use canal_harness::{Proxy, StoreKind};

use super::store::Store;
use crate::support::mariadb;

on_every_store!(survives_faults);

/// Each of these seeds kills canal, and breaks the store or its link.
async fn survives_faults(kind: StoreKind) {
    let seed = match kind {
        StoreKind::OpenSearch => 152,
        StoreKind::ClickHouse => 67,
        StoreKind::RedisHash => 184,
        StoreKind::RedisJson => 163,
    };
    let (store, plan) = (Store::new(kind, "all_faults").await, Plan::short_unless_asked(seed, mariadb(), 4));
    faults::run(plan, Copy { link: Proxy::start(store.port()).await, store }).await;
}

struct Copy {
    store: Store,
    link: Proxy,
}

impl Consumer for Copy {
    fn toml(&self) -> String {
        self.store.toml(self.link.port())
            + r"routes = [{ from = 'd\..*', to = 'all_faults' }]"
            + "\ntimeout = '3s'\n"
    }

    fn link(&self) -> &Proxy {
        &self.link
    }

    /// A server that other tests share only loses its connections.
    async fn crash(&mut self) {
        self.link.cut();
        if let Store::Redis(redis, _) = &mut self.store {
            redis.kill();
            redis.resume().await;
        }
    }

    async fn consume(&mut self, _: u16) {}

    async fn rows(&mut self) -> Rows {
        let mut rows = Rows::new();
        for table in TABLES {
            for entry in self.store.entries(&format!("all_faults.{table}")).await {
                let cell = |name: &str| {
                    String::from_utf8_lossy(entry.get(name).map_or(&[], |it| it)).replace('"', "")
                };
                rows.insert((table.to_owned(), cell("id").parse().unwrap()), ["stamp", "a", "b"].map(cell));
            }
        }
        rows
    }

    /// The snapshot that follows must do that itself.
    async fn empty(&mut self) {}
}
