use std::sync::Arc;
use std::time::Duration;

use canal_connector::{SinkSettings, TargetSettings};
use canal_model::target::Placement;
use canal_model::{FilterError, FilterSettings};
use canal_schema::{Catalog, Definition, TableName};
use canal_source::StreamSettings;

use crate::Failure;
use crate::stable_id::stable_id;
use crate::store_state::StoreState;

/// One sink's task: which rows go where.
#[derive(Clone)]
pub struct Job {
    /// With `sink`, it names the sink's state at the target.
    pub destination: String,
    pub sink: String,
    pub target: TargetSettings,
    /// That of the sink's streams.
    pub filter: FilterSettings,
    /// How long the target may take for a login, or be silent without working.
    pub timeout: Duration,
    /// One for each source; none while the settings are only checked.
    pub streams: Vec<StreamSettings>,
    pub store_state: Arc<StoreState>,
    warn: Arc<dyn Fn(String) + Send + Sync>,
}

impl Job {
    /// `None` for a sink that has no target.
    pub fn new(destination: &str, sink: &SinkSettings, filter: FilterSettings) -> Option<Self> {
        Some(Self {
            destination: destination.to_owned(),
            sink: sink.name.clone(),
            target: sink.broker.target()?.clone(),
            filter,
            timeout: sink.timeout,
            streams: Vec::new(),
            store_state: Arc::default(),
            warn: Arc::new(|warning| tracing::warn!("{warning}")),
        })
    }

    /// Has `warn` told of all that an operator should know.
    #[must_use]
    pub fn warning(self, warn: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { warn: Arc::new(warn), ..self }
    }

    pub fn warn(&self, warning: String) {
        (self.warn)(warning);
    }

    /// Whether the target holds the sink's cursors.
    pub fn is_sql(&self) -> bool {
        self.target.kind.is_sql()
    }

    /// Changes with the settings that say what the target's rows look like.
    pub fn rules_digest(&self) -> String {
        let FilterSettings { columns, exclude_columns, rows, target, .. } = &self.filter;
        let routes = target.as_ref().map(|rules| (&rules.routes, rules.is_group));
        let TargetSettings { elasticsearch, redis, .. } = &self.target;
        let form = match self.is_sql() {
            true => String::new(),
            false => format!("{:?} {:?} {:?}", elasticsearch.documents, redis.mode, redis.key),
        };
        stable_id(&[
            format!("{columns:?} {exclude_columns:?} {routes:?}{form}").as_bytes(),
            rows.description().as_bytes(),
            rows.secret.expose().as_bytes(),
        ])
    }

    /// The same for two catalogs in which the followed tables have the same columns.
    pub fn fingerprint(&self, catalog: &Catalog) -> String {
        let mut tables = Vec::new();
        for (name, definition) in catalog.tables().filter(|(name, _)| self.filter.follows(name)) {
            let columns = if let Definition::Known(table) = definition { &table.columns[..] } else { &[] };
            tables.push((name, Vec::from_iter(columns.iter().map(|it| (&it.name, &it.kind, it.unsigned)))));
        }
        stable_id(&[&serde_json::to_vec(&tables).expect("definitions are plain data")])
    }

    /// Gives `login` its time, and names the target in its errors. A refusal may pass, as when a user is yet to be made.
    pub(crate) async fn reach<T>(&self, login: impl Future<Output = crate::Result<T>>) -> crate::Result<T> {
        let late = || Failure::Transient(format!("it has not answered the login for {:?}", self.timeout));
        tokio::time::timeout(self.timeout, login).await.unwrap_or_else(|_| Err(late())).map_err(|failure| {
            match failure {
                Failure::Transient(cause) | Failure::Refused(cause) => {
                    Failure::Transient(format!("cannot use the target at {}: {cause}", self.target.address))
                }
                other => other,
            }
        })
    }

    /// `None` for a table that is not followed.
    pub(crate) fn placement(&self, source: &TableName) -> Result<Option<Placement>, FilterError> {
        let rules = self.filter.target.as_ref().filter(|_| self.filter.follows(source));
        rules.map(|rules| rules.place(source)).transpose()
    }

    /// What the source column and the sink's state call a table of the source number `member`, counted from 0.
    pub(crate) fn label(&self, member: usize, name: &TableName) -> String {
        match &self.filter.target {
            Some(rules) if rules.is_group => format!("{}:{name}", member + 1),
            _ => name.to_string(),
        }
    }
}
