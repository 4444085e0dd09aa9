//! A store or a webhook that is filled and emptied again and again.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Body;
use canal_harness::{ClickHouse, OpenSearch, Redis, RedisOptions};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::recording::{self, Recording};
use crate::workload::Backlog;

/// No row of a workload is shorter as JSON.
const LEAST_ROW_BYTES: u64 = 100;

pub(crate) enum Store {
    Search(OpenSearch),
    ClickHouse(ClickHouse),
    Redis(Redis),
    Webhook(Receiver),
}

impl Store {
    pub(crate) async fn search() -> Self {
        Self::Search(OpenSearch::start_at_full_speed().await)
    }

    pub(crate) async fn clickhouse() -> Self {
        Self::ClickHouse(ClickHouse::start().await)
    }

    pub(crate) async fn redis() -> Self {
        Self::Redis(
            Redis::start_with(RedisOptions { settings: &["appendonly no"], ..Default::default() }).await,
        )
    }

    pub(crate) async fn webhook() -> Result<Self> {
        Receiver::start().await.map(Self::Webhook)
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Search(_) => "OpenSearch",
            Self::ClickHouse(_) => "ClickHouse",
            Self::Redis(_) => "Redis",
            Self::Webhook(_) => "a webhook",
        }
    }

    pub(super) fn port(&self) -> u16 {
        match self {
            Self::Search(search) => search.port(),
            Self::ClickHouse(clickhouse) => clickhouse.port(),
            Self::Redis(redis) => redis.port(),
            Self::Webhook(receiver) => receiver.port,
        }
    }

    /// The section of a sink that reaches it on `port`.
    pub(super) fn toml(&self, port: u16) -> String {
        match self {
            Self::Search(search) => search.toml_via("copy", port),
            Self::ClickHouse(clickhouse) => clickhouse.toml_via("copy", port),
            Self::Redis(redis) => redis.toml_via("copy", port),
            Self::Webhook(_) => format!("[sinks.copy]\ntype = 'http'\nurl = 'http://127.0.0.1:{port}/'\n"),
        }
    }

    /// What `work` sends to the port that it is given.
    pub(super) async fn record(&self, work: impl AsyncFnOnce(u16) -> Result<()>) -> Result<Recording> {
        match self {
            Self::Redis(_) => recording::of_redis(self.port(), work).await,
            _ => recording::of_http(self.port(), work).await,
        }
    }

    /// Fails unless the copy of `bench.TABLE` has as many rows as `source`, which follows FROM, and the same sum
    /// of `column`. A webhook keeps nothing, so only the size of what has come is checked.
    pub(super) async fn expect(
        &self,
        backlog: &mut Backlog,
        [table, column, source]: [&str; 3],
    ) -> Result<()> {
        let held = match self {
            Self::Search(search) => {
                search.call(&format!("POST /bench.{table}/_refresh"), Value::Null).await;
                let sum = json!({"sum": {"sum": {"field": column}}});
                let query = json!({"size": 0, "track_total_hits": true, "aggs": sum});
                let found = search.call(&format!("POST /bench.{table}/_search"), query).await;
                let sum = found["aggregations"]["sum"]["value"].as_f64().context("there is no sum")?;
                format!("{} {sum}", found["hits"]["total"]["value"])
            }
            Self::ClickHouse(clickhouse) => {
                clickhouse
                    .query(&format!("SELECT concat(count(), ' ', sum({column})) FROM bench.{table} FINAL"))
                    .await
            }
            Self::Redis(redis) => {
                let script = "local keys, sum = redis.call('KEYS', '*'), 0
                    for _, key in ipairs(keys) do sum = sum + redis.call('HGET', key, ARGV[1]) end
                    return string.format('%d %d', #keys, sum)";
                redis.query(&["EVAL", script, "0", column]).await
            }
            Self::Webhook(receiver) => {
                let bytes = receiver.bytes.load(Relaxed);
                ensure!(bytes >= backlog.rows * LEAST_ROW_BYTES, "only {bytes} bytes have come");
                return Ok(());
            }
        };
        let sql = format!("SELECT CONCAT(COUNT(*), ' ', SUM({column})) FROM {source}");
        let wanted = backlog.session.value(&sql).await;
        ensure!(held == wanted, "{} has the count and sum {held}, and the source {wanted}", self.name());
        Ok(())
    }

    pub(super) async fn empty(&self) {
        match self {
            Self::Search(search) => search.delete("bench.*").await,
            Self::ClickHouse(clickhouse) => {
                drop(clickhouse.query("DROP DATABASE IF EXISTS bench SYNC").await)
            }
            Self::Redis(redis) => redis.run(&["FLUSHALL", "SYNC"]).await,
            Self::Webhook(receiver) => receiver.bytes.store(0, Relaxed),
        }
    }
}

/// A webhook that discards what it gets. It has a thread of its own, which ends on drop.
pub(crate) struct Receiver {
    port: u16,
    bytes: Arc<AtomicU64>,
    _lifeline: oneshot::Sender<()>,
}

impl Receiver {
    async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?.into_std()?;
        let (port, bytes, (lifeline, dropped)) =
            (listener.local_addr()?.port(), Arc::new(AtomicU64::new(0)), oneshot::channel());
        let counter = bytes.clone();
        let router = Router::new().fallback(|body: Body| async move {
            let mut chunks = body.into_data_stream();
            while let Some(Ok(chunk)) = chunks.next().await {
                counter.fetch_add(chunk.len() as u64, Relaxed);
            }
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.spawn(async { axum::serve(TcpListener::from_std(listener)?, router).await });
            runtime.block_on(dropped)
        });
        Ok(Self { port, bytes, _lifeline: lifeline })
    }
}
