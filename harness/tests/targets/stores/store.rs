//! Each store as a test reads and damages it. A table's name is `database.table`.

use std::collections::{BTreeMap, BTreeSet};

use canal_harness::{ClickHouse, Entry, OpenSearch, Redis, StoreKind};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(super) enum Store {
    Search(&'static OpenSearch),
    ClickHouse(&'static ClickHouse),
    Redis(Redis, StoreKind),
}

/// Its numbers stay text, since a parser would round them.
type Document = BTreeMap<String, Box<RawValue>>;

fn entry_of(document: Document) -> Entry {
    let members = document.into_iter().filter(|(_, value)| value.get() != "null");
    members.map(|(name, value)| (name, value.get().into())).collect()
}

fn key_prefix(name: &str) -> String {
    name.replace('.', ":") + ":"
}

impl Store {
    /// One that has nothing of `database`.
    pub(super) async fn new(kind: StoreKind, database: &str) -> Self {
        match kind {
            StoreKind::OpenSearch => {
                let search = OpenSearch::shared().await;
                search.delete(&format!("{database}.*")).await;
                Self::Search(search)
            }
            StoreKind::ClickHouse => {
                let clickhouse = ClickHouse::shared().await;
                clickhouse.query(&format!("DROP DATABASE IF EXISTS {database}")).await;
                Self::ClickHouse(clickhouse)
            }
            StoreKind::RedisHash | StoreKind::RedisJson => Self::Redis(Redis::start().await, kind),
        }
    }

    pub(super) fn kind(&self) -> StoreKind {
        match self {
            Self::Search(_) => StoreKind::OpenSearch,
            Self::ClickHouse(_) => StoreKind::ClickHouse,
            Self::Redis(_, kind) => *kind,
        }
    }

    pub(super) fn port(&self) -> u16 {
        match self {
            Self::Search(search) => search.port(),
            Self::ClickHouse(clickhouse) => clickhouse.port(),
            Self::Redis(redis, _) => redis.port(),
        }
    }

    /// The section of the sink `copy`, which reaches it on `port`.
    pub(super) fn toml(&self, port: u16) -> String {
        match self {
            Self::Search(search) => search.toml_via("copy", port),
            Self::ClickHouse(clickhouse) => clickhouse.toml_via("copy", port),
            Self::Redis(redis, StoreKind::RedisJson) => redis.toml_via("copy", port) + "mode = 'json'\n",
            Self::Redis(redis, _) => redis.toml_via("copy", port),
        }
    }

    /// How `canal verify` lists the row of `table` with this `id`.
    pub(super) fn listed(&self, table: &str, verdict: &str, id: i32) -> String {
        let prefix = match self {
            Self::Search(_) => "_id = ".to_owned(),
            Self::ClickHouse(_) => "id = ".to_owned(),
            Self::Redis(..) => key_prefix(table),
        };
        format!("{table} {verdict} {prefix}{id}")
    }

    /// The names, without the database's, of the tables that it has. Redis has no empty ones.
    pub(super) async fn tables(&self, database: &str) -> Vec<String> {
        let names: Vec<String> = match self {
            Self::Search(search) => {
                let indexes = search.call(&format!("GET /{database}.*/_alias"), Value::Null).await;
                indexes.as_object().unwrap().keys().cloned().collect()
            }
            Self::ClickHouse(clickhouse) => {
                let sql = format!(
                    "SELECT concat(database, '.', name) FROM system.tables WHERE database = '{database}'"
                );
                clickhouse.query(&sql).await.lines().map(str::to_owned).collect()
            }
            Self::Redis(redis, _) => redis.query(&["KEYS", &format!("{database}:*")]).await,
        };
        let names: BTreeSet<_> = names.iter().filter_map(|name| name.split(['.', ':']).nth(1)).collect();
        names.into_iter().map(str::to_owned).collect()
    }

    /// Empty if it lacks the table.
    pub(super) async fn entries(&self, table: &str) -> Vec<Entry> {
        match self {
            Self::Search(search) => documents(search, table).await.unwrap_or_default(),
            Self::ClickHouse(clickhouse) => rows(clickhouse, table).await.unwrap_or_default(),
            Self::Redis(redis, kind) => {
                let keys: Vec<String> = redis.query(&["KEYS", &(key_prefix(table) + "*")]).await;
                let (mut reads, mut connection) = (redis::pipe(), redis.connection().await);
                for key in &keys {
                    reads.cmd(if *kind == StoreKind::RedisJson { "GET" } else { "HGETALL" }).arg(key);
                }
                // A key may be gone meanwhile.
                let entry = |value| match value {
                    redis::Value::BulkString(text) => entry_of(serde_json::from_slice(&text).unwrap()),
                    fields => redis::from_redis_value(fields).unwrap(),
                };
                let values: Vec<redis::Value> = if keys.is_empty() {
                    Vec::new()
                } else {
                    reads.query_async(&mut connection).await.unwrap()
                };
                values.into_iter().map(entry).filter(|entry| !entry.is_empty()).collect()
            }
        }
    }

    /// For a table of the columns `id` and `n`: gives the row of each id that value, or removes it.
    pub(super) async fn set(&self, table: &str, rows: &[(i32, Option<i32>)]) {
        for &(id, n) in rows {
            let (document, key) = (json!({"id": id, "n": n}), format!("{}{id}", key_prefix(table)));
            match (self, n) {
                (Self::Search(search), None) => {
                    _ = search.call(&format!("DELETE /{table}/_doc/{id}"), Value::Null).await
                }
                (Self::Search(search), _) => {
                    _ = search.call(&format!("PUT /{table}/_doc/{id}"), document).await
                }
                (Self::ClickHouse(clickhouse), _) => {
                    clickhouse
                        .query(&format!(
                            "ALTER TABLE {table} DELETE WHERE id = {id} SETTINGS mutations_sync = 1"
                        ))
                        .await;
                    if let Some(n) = n {
                        clickhouse.query(&format!("INSERT INTO {table} (id, n) SELECT {id}, {n}")).await;
                    }
                }
                (Self::Redis(redis, _), None) => redis.run(&["DEL", &key]).await,
                (Self::Redis(redis, StoreKind::RedisJson), _) => {
                    redis.run(&["SET", &key, &document.to_string()]).await
                }
                (Self::Redis(redis, _), Some(n)) => {
                    redis.run(&["HSET", &key, "id", &id.to_string(), "n", &n.to_string()]).await
                }
            }
        }
    }

    /// Has it refuse a row whose `n` is 1000 for an empty table. Gives words of its refusal.
    pub(super) async fn refuse(&self, table: &str) -> &'static str {
        match self {
            Self::Search(search) => {
                search.delete(table).await;
                search
                    .call(
                        &format!("PUT /{table}"),
                        json!({"mappings": {"properties": {"n": {"type": "byte"}}}}),
                    )
                    .await;
                "out of range for a byte"
            }
            Self::ClickHouse(clickhouse) => {
                clickhouse
                    .query(&format!("ALTER TABLE {table} ADD CONSTRAINT small CHECK ifNull(n, 0) < 100"))
                    .await;
                "Constraint `small`"
            }
            Self::Redis(redis, _) => {
                redis.run(&["ACL", "SETUSER", "default", "-set", "-hset"]).await;
                "NOPERM"
            }
        }
    }

    /// Undoes [`Self::refuse`].
    pub(super) async fn relent(&self, table: &str) {
        match self {
            Self::Search(search) => search.delete(table).await,
            Self::ClickHouse(clickhouse) => {
                _ = clickhouse.query(&format!("ALTER TABLE {table} DROP CONSTRAINT small")).await
            }
            Self::Redis(redis, _) => redis.run(&["ACL", "SETUSER", "default", "+@all"]).await,
        }
    }
}

async fn documents(search: &OpenSearch, index: &str) -> Option<Vec<Entry>> {
    #[derive(Deserialize)]
    struct Hits<T> {
        hits: T,
    }
    #[derive(Deserialize)]
    struct Hit {
        #[serde(rename = "_source")]
        source: Document,
    }
    let found: Hits<Hits<Vec<Hit>>> = serde_json::from_str(&search.all_of(index).await).ok()?;
    Some(found.hits.hits.into_iter().map(|hit| entry_of(hit.source)).collect())
}

async fn rows(clickhouse: &ClickHouse, table: &str) -> Option<Vec<Entry>> {
    let columns = clickhouse.try_query(&format!("DESCRIBE {table}")).await.ok()?;
    let names = columns.lines().filter_map(|line| line.split('\t').next());
    let names: Vec<_> = names.filter(|name| !["_version", "_deleted"].contains(name)).collect();
    let cell = |name| {
        format!(
            "if(toTypeName(`{name}`) LIKE 'Array%' AND toString(`{name}`) = '[]', NULL, hex(toString(`{name}`)))"
        )
    };
    let cells = names.iter().map(cell).collect::<Vec<_>>().join(", ");
    let text = clickhouse.try_query(&format!("SELECT {cells} FROM {table} FINAL")).await.ok()?;
    let field = |(name, cell): (&&str, &str)| Some(((*name).to_owned(), hex::decode(cell).ok()?));
    Some(text.lines().map(|line| names.iter().zip(line.split('\t')).filter_map(field).collect()).collect())
}
