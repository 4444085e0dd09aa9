//! What is asked of the server, and done to its tables, whatever the reason.

use std::sync::Arc;

use canal_connector::DdlPolicy;
use canal_model::target::{Shape, Sharing};
use canal_schema::TableName;

use super::codec::Calendar;
use super::edits::{self, Edit};
use super::http::{Http, any_id};
use super::sql::{key_parts, literal, qualified, quoted};
use super::table::{Column, Table, columns_for};
use crate::{Failure, Job, Result};

/// Before it, `FINAL` did not leave out deleted rows, or not always.
const OLDEST_RELEASE: u32 = 24;

pub(super) struct Server {
    pub(super) job: Arc<Job>,
    pub(super) http: Http,
    pub(super) version: String,
    pub(super) calendar: Calendar,
}

impl Server {
    pub(super) async fn open(job: &Arc<Job>) -> Result<Self> {
        let http = Http::new(job).await?;
        let sql = "SELECT version(), timezone(), concat(toString(toDate32OrZero('0001-01-01')), ' ', \
            toString(toDateTime64OrZero('9999-12-31 23:59:59', 0, 'UTC')))";
        let (version, zone, ends): (String, String, String) = http.select_one(&any_id(), sql.into()).await?;
        if version.split('.').next().and_then(|it| it.parse().ok()).is_none_or(|it: u32| it < OLDEST_RELEASE)
        {
            return Err(Failure::Definite(format!(
                "the target is ClickHouse {version}; canal needs {OLDEST_RELEASE} or later"
            )));
        }
        let years = if ends == "0001-01-01 9999-12-31 23:59:59" { 1..=9999 } else { 1900..=2299 };
        Ok(Self { job: job.clone(), http, version, calendar: Calendar { zone, years } })
    }

    /// The table as it is once all earlier statements on it have ended.
    pub(super) async fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        self.describe_as(&self.http.id(name), name).await
    }

    pub(super) async fn describe_as(&self, id: &str, name: &TableName) -> Result<Option<Table>> {
        let (database, table) = (literal(&name.database), literal(&name.table));
        let sql = format!(
            "SELECT if(empty(engine_full), engine, engine_full), sorting_key, comment \
             FROM system.tables WHERE database = {database} AND name = {table}"
        );
        let Some((engine, key, comment)) = self.http.select::<(_, String, _)>(id, sql).await?.pop() else {
            return Ok(None);
        };
        let sql = format!(
            "SELECT name, type, default_kind, default_expression, is_in_sorting_key \
             FROM system.columns WHERE database = {database} AND table = {table} ORDER BY position"
        );
        let column = |(name, column_type, default_kind, default, sorted): (_, _, _, _, u8)| Column {
            name,
            column_type,
            default_kind,
            default,
            is_sorted: sorted == 1,
        };
        let columns = self.http.select(id, sql).await?.into_iter().map(column).collect();
        Ok(Some(Table { name: name.clone(), engine, sorting_key: key_parts(&key), comment, columns }))
    }

    async fn has(&self, rows: &str) -> Result<bool> {
        Ok(!self.http.select::<(u8,)>(&any_id(), format!("SELECT 1 FROM {rows} LIMIT 1")).await?.is_empty())
    }

    /// Deleted rows count too.
    pub(super) async fn has_rows(&self, table: &TableName, test: &str) -> Result<bool> {
        self.has(&format!("{} WHERE {test}", qualified(table))).await
    }

    pub(super) async fn has_database(&self, name: &str) -> Result<bool> {
        self.has(&format!("system.databases WHERE name = {}", literal(name))).await
    }

    /// It asks first, since IF NOT EXISTS needs the privilege too.
    pub(super) async fn make_database_for(&self, table: &TableName) -> Result {
        if self.has_database(&table.database).await? {
            return Ok(());
        }
        self.http.run(table, format!("CREATE DATABASE IF NOT EXISTS {}", quoted(&table.database))).await
    }

    /// Runs a statement that leaves a table of this name, and gives that.
    async fn change(&self, name: &TableName, sql: String) -> Result<Table> {
        self.http.run(name, sql).await?;
        let gone =
            || Failure::Transient(format!("the target's {name} is gone, or the account may not see it"));
        self.describe(name).await?.ok_or_else(gone)
    }

    pub(super) async fn create(&self, shape: &Shape, comment: String) -> Result<Table> {
        let table = Table::planned(shape, &self.job.target, comment);
        self.make_database_for(&table.name).await?;
        self.change(&table.name, table.creation()).await
    }

    pub(super) async fn edit(&self, table: Table, edits: &[Edit], comment: &str) -> Result<Table> {
        if edits.is_empty() {
            return Ok(table);
        }
        self.change(&table.name, edits::statement(&table, edits, comment)).await
    }

    /// The edits that make room for rows of `shape`, if canal may alter `table`. `is_exact` is as for [`edits::room`].
    pub(super) fn room(&self, table: &Table, shape: &Shape, wanted: &[Column], is_exact: bool) -> Vec<Edit> {
        let policy = self.job.target.ddl;
        if !table.is_own() || policy == DdlPolicy::Stop || table.flaw(wanted).is_some() {
            return Vec::new();
        }
        let mut edits = edits::room(table, wanted, is_exact);
        if shape.placement.sharing != Sharing::Never || policy == DdlPolicy::NoDrops {
            edits.extend(edits::gaps(table, wanted));
        }
        edits
    }

    /// Makes room for rows of `shape`, and takes nothing away from other rows.
    pub(super) async fn accommodate(&self, table: Table, shape: &Shape) -> Result<Table> {
        let edits = self.room(&table, shape, &columns_for(shape, &self.job.target), false);
        let comment = table.comment.clone();
        self.edit(table, &edits, &comment).await
    }
}
