//! Where a database that keeps copies of tables is, and how it is to keep them.

use canal_model::target::Routes;
use canal_model::{Address, Secret};
use canal_tls::TlsSettings;

use crate::{ElasticsearchSettings, KeyTemplate, RedisSettings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetKind {
    /// MySQL or MariaDB.
    MySql,
    Postgres,
    ClickHouse,
    /// Also OpenSearch.
    Elasticsearch,
    Redis,
}

impl TargetKind {
    /// As a sink's `type`, and as the cargo feature.
    pub fn name(self) -> &'static str {
        match self {
            Self::MySql => "mysql",
            Self::Postgres => "postgres",
            Self::ClickHouse => "clickhouse",
            Self::Elasticsearch => "elasticsearch",
            Self::Redis => "redis",
        }
    }

    /// Whether it commits the sink's cursors together with the rows. The others are called stores.
    pub fn is_sql(self) -> bool {
        matches!(self, Self::MySql | Self::Postgres)
    }
}

/// Which of the source's changes of definition a target follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DdlPolicy {
    #[default]
    All,
    /// A table or column that is dropped stays, with its values.
    NoDrops,
    /// The sink stops at each, for an operator to alter the target.
    Stop,
}

/// What PostgreSQL gets for a date that no calendar has, such as 0000-00-00.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DateStandIn {
    #[default]
    Stop,
    Null,
    MinusInfinity,
}

/// What PostgreSQL gets for the character NUL in text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NulStandIn {
    #[default]
    Stop,
    Remove,
    /// U+FFFD.
    Replace,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TargetSettings {
    pub kind: TargetKind,
    pub address: Address,
    /// For a store: more of its nodes, which are tried if `address` does not answer.
    pub other_nodes: Vec<Address>,
    /// For a store that is reached by HTTP: the path under which a proxy serves it, or nothing.
    pub path: String,
    pub tls: TlsSettings,
    pub user: String,
    pub password: Secret,
    /// PostgreSQL's database, by default the one that is called as the user. MySQL needs none.
    pub database: Option<String>,
    /// The database, or PostgreSQL's schema, in which the sink keeps its checkpoint.
    pub state_database: String,
    pub routes: Routes,
    pub ddl: DdlPolicy,
    pub invalid_dates: DateStandIn,
    pub nul_characters: NulStandIn,
    pub redis: RedisSettings,
    pub elasticsearch: ElasticsearchSettings,
}

impl TargetSettings {
    /// Whether the key of an updated row does not tell all that the target must change.
    pub fn needs_old_rows(&self) -> bool {
        !self.elasticsearch.documents.is_empty()
            || self.redis.key.as_ref().is_some_and(KeyTemplate::has_columns)
    }

    pub fn new(kind: TargetKind, address: Address, user: impl Into<String>) -> Self {
        Self {
            kind,
            address,
            other_nodes: Vec::new(),
            path: String::new(),
            tls: TlsSettings::default(),
            user: user.into(),
            password: Secret::default(),
            database: None,
            state_database: "canal".to_owned(),
            routes: Routes::default(),
            ddl: DdlPolicy::All,
            invalid_dates: DateStandIn::Stop,
            nul_characters: NulStandIn::Stop,
            redis: RedisSettings::default(),
            elasticsearch: ElasticsearchSettings::default(),
        }
    }
}
