//! Table definitions from the live server, and the proof that they hold at a position.
//!
//! SHOW CREATE gives today's definition. It also holds at an earlier position if the binlog from
//! there to the present has no DDL on the table, so every read is followed by that look ahead.

use std::collections::BTreeSet;
use std::sync::Arc;

use canal_protocol::Position;
use canal_schema::{Catalog, Collation, Definition, Edit, Scope, Statement, Table, TableName};
use futures::future::{join_all, try_join_all};

use super::{KnownSchema, Spot, Survey};
use crate::link::{Connection, ResultRows, quote_name};
use crate::log::{Role, parse_statement};
use crate::{Origin, Result, Schema, SchemaVersion, SourceSettings};

/// How often a table that keeps changing is read again before it is left unknown.
const MAX_ROUNDS: usize = 100;
/// A server takes about a millisecond of one core to open a table, so many are read side by side.
const TABLES_PER_CONNECTION: usize = 1000;
const MAX_CONNECTIONS: usize = 4;
const NO_SUCH_OBJECT: [u16; 2] = [1049, 1146];
const INTERRUPTED: [u16; 6] = [1053, 1205, 1213, 1317, 1927, 3024];
const NOT_LOGGED: &str = "('information_schema', 'performance_schema')";

/// The definition that `table` has had since `since`, or why that cannot be told.
pub(crate) async fn definition_since(
    settings: &Arc<SourceSettings>,
    table: &TableName,
    since: &Position,
) -> Result<std::result::Result<Edit, String>> {
    let mut survey = Survey::open(settings).await?;
    let mut catalog = Catalog::default();
    survey.connection.read_tables(&mut catalog, std::slice::from_ref(table)).await?;
    if let Some(Definition::Known(_)) = catalog.table(table) {
        survey.forget_changes_since(&mut catalog, since).await?;
    }
    Ok(match catalog.table(table).cloned() {
        known @ Some(Definition::Known(_)) => Ok(Edit::Table { name: table.clone(), definition: known }),
        Some(Definition::Unknown(reason)) => Err(reason.to_string()),
        None => Err("the server no longer has it".to_owned()),
    })
}

/// Marks as unknown what `statement`, at the later position `at`, may have changed.
fn forget(catalog: &mut Catalog, scope: Scope, at: &Position) {
    let edit = match scope {
        Scope::Mentioned(name) if !matches!(catalog.table(&name), Some(Definition::Known(_))) => return,
        Scope::Table(name) | Scope::Mentioned(name) => {
            let reason = format!("today's definition does not apply, since DDL at {at} changed the table");
            Edit::Table { name, definition: Some(Definition::Unknown(reason.into())) }
        }
        Scope::Database(name) => Edit::DropDatabase { name },
        Scope::DatabaseDefaults(name) => Edit::DatabaseDefaults { name, charset: None, collation: None },
    };
    catalog.edit(&edit);
}

fn creates_or_drops_database(statement: &Statement) -> bool {
    statement.reshapes().iter().any(|scope| matches!(scope, Scope::Database(_)))
}

impl Survey {
    /// The catalog as far as it is known to hold at the earlier position `since`.
    pub(super) async fn catalog_since(&mut self, since: &Position) -> Result<Catalog> {
        let mut catalog = self.read_databases().await?;
        let names = self.connection.tables().await?;
        self.read_many_tables(&mut catalog, &names).await?;
        if self.forget_changes_since(&mut catalog, since).await? {
            catalog.edit(&Edit::AllDatabasesListed);
        }
        Ok(catalog)
    }

    /// Returns whether the same databases have existed all the while.
    pub(super) async fn forget_changes_since(
        &mut self,
        catalog: &mut Catalog,
        since: &Position,
    ) -> Result<bool> {
        let end = self.connection.binlog_end().await?;
        self.forget_changes(catalog, since, &end).await
    }

    /// As [`Self::forget_changes_since`], for a catalog that holds at `end`.
    pub(super) async fn forget_changes(
        &self,
        catalog: &mut Catalog,
        since: &Position,
        end: &Position,
    ) -> Result<bool> {
        let (mut seen, mut same_databases) = (BTreeSet::new(), true);
        let visit = |statement: Statement, at: Origin| {
            same_databases &= !creates_or_drops_database(&statement);
            catalog.forget_details(&statement);
            for scope in statement.reshapes() {
                // The first change is the one to tell the user about.
                if !matches!(&scope, Scope::Table(name) if !seen.insert(name.clone())) {
                    forget(catalog, scope, &at.position());
                }
            }
        };
        self.statements(since, end, visit).await?;
        Ok(same_databases)
    }

    /// The present end and its catalog. Tables that change while they are read are read again.
    pub(super) async fn catalog_at_end(&mut self) -> Result<(Spot, Catalog)> {
        let mut spot = Spot::at(self.connection.binlog_end().await?);
        let mut catalog = self.read_databases().await?;
        let mut stale = BTreeSet::new();
        for round in 0..MAX_ROUNDS {
            // DDL is logged just before its table can be listed, so one listing can miss a table.
            if round < 2 {
                stale.extend(
                    self.connection.tables().await?.into_iter().filter(|name| catalog.table(name).is_none()),
                );
            }
            let just_read: Vec<_> = std::mem::take(&mut stale).into_iter().collect();
            self.read_many_tables(&mut catalog, &just_read).await?;
            let end = self.connection.binlog_end().await?;
            let mut statements = Vec::new();
            let collect = |statement: Statement, at: Origin| statements.push((statement, at.position()));
            let file_created = self.statements(&spot.position, &end, collect).await?;
            if round == 0 && !statements.iter().any(|(statement, _)| creates_or_drops_database(statement)) {
                catalog.edit(&Edit::AllDatabasesListed);
            }
            // What was read in this round may be from before or after these statements. The rest is from before.
            let mut incomplete = Vec::new();
            for (statement, at) in &statements {
                incomplete.extend(catalog.forget_details(statement));
                for scope in statement.reshapes() {
                    if matches!(&scope, Scope::Table(name) if just_read.binary_search(name).is_ok())
                        || round == 0
                    {
                        forget(&mut catalog, scope, at);
                    }
                }
            }
            for (statement, _) in &statements {
                catalog.apply(statement);
                stale.extend(statement.tables().cloned());
                stale.extend(statement.reshapes().into_iter().filter_map(|scope| match scope {
                    Scope::Mentioned(name) => Some(name),
                    _ => None,
                }));
            }
            stale.retain(|name| matches!(catalog.table(name), Some(Definition::Unknown(_))));
            stale.extend(incomplete);
            spot = Spot { file_created, ..Spot::at(end) };
            if stale.is_empty() && round > 0 {
                break;
            }
        }
        spot.timestamp = self.connection.now().await?;
        if self.settings.gtid {
            // The set that MySQL reports lacks the transactions that are logged and still committing.
            let Spot { gtids, last, .. } = self.at_offset(&spot.position).await?.0;
            spot = Spot { gtids, last, ..spot };
        }
        Ok((spot, catalog))
    }

    /// What the binlog's DDL makes of a known catalog on the way to `to`, and each version in between.
    pub(super) async fn follow(
        &self,
        known: KnownSchema,
        to: &Position,
    ) -> Result<(Arc<Schema>, Vec<SchemaVersion>)> {
        let (mut schema, mut versions) = (known.schema, Vec::new());
        let apply = |statement: Statement, at: Origin| {
            let mut catalog = schema.catalog.clone();
            let edits = catalog.apply(&statement);
            if !edits.is_empty() {
                let since = Position::new(at.file, at.offset + u64::from(at.length));
                let version = SchemaVersion::new(Some(&schema), self.server().id, since, at.timestamp, edits);
                schema = Arc::new(Schema { id: version.id.clone(), catalog });
                versions.push(version);
            }
        };
        if known.at < *to {
            self.statements(&known.at, to, apply).await?;
        }
        Ok((schema, versions))
    }

    /// Shows `visit` each statement in `from..to`. Returns when the file of `to` was begun.
    async fn statements(
        &self,
        from: &Position,
        to: &Position,
        mut visit: impl FnMut(Statement, Origin),
    ) -> Result<u32> {
        let (mut created, fold_names) = (0, self.connection.facts.dialect.fold_names);
        let read = self.log.read_stretch(from, to, |located| {
            match located.role()? {
                Role::NewFile => created = located.event.header.timestamp,
                Role::Statement(query) => {
                    if let Some((statement, _)) = parse_statement(located, &query, fold_names)? {
                        visit(statement, located.origin());
                    }
                }
                _ => {}
            }
            Ok(false)
        });
        read.await?;
        Ok(created)
    }

    /// As [`Connection::read_tables`], on as many more connections as help and the server grants.
    async fn read_many_tables(&mut self, catalog: &mut Catalog, names: &[TableName]) -> Result<()> {
        let count = names.len().div_ceil(TABLES_PER_CONNECTION).min(MAX_CONNECTIONS);
        let opened = join_all((1..count).map(|_| Connection::open(&self.settings))).await;
        let mut more: Vec<_> = opened.into_iter().flatten().collect();
        let share = names.len().div_ceil(more.len() + 1).max(1);
        let mut parts = vec![catalog.clone(); more.len() + 1];
        let connections = std::iter::once(&mut self.connection).chain(&mut more);
        let mut reads = Vec::new();
        for ((connection, part), names) in connections.zip(&mut parts).zip(names.chunks(share)) {
            reads.push(connection.read_tables(part, names));
        }
        try_join_all(reads).await?;
        for (part, names) in parts.iter().zip(names.chunks(share)) {
            for name in names {
                catalog.edit(&Edit::Table { name: name.clone(), definition: part.table(name).cloned() });
            }
        }
        join_all(more.into_iter().map(Connection::close)).await;
        Ok(())
    }

    async fn read_databases(&mut self) -> Result<Catalog> {
        let sql = format!(
            "SELECT SCHEMA_NAME, DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME NOT IN {NOT_LOGGED}"
        );
        let mut catalog = Catalog::default();
        for (name, collation) in pairs(self.connection.query(&sql).await?) {
            let name = self.connection.facts.dialect.fold(&name);
            let collation = Collation::from_name(&collation);
            catalog.edit(&Edit::Database { name, charset: collation.charset(), collation: Some(collation) });
        }
        Ok(catalog)
    }
}

impl Connection {
    /// Puts today's definitions of `names` in `catalog`. SHOW CREATE waits for DDL that is committing.
    pub(crate) async fn read_tables(&mut self, catalog: &mut Catalog, names: &[TableName]) -> Result<()> {
        let dialect = self.facts.dialect;
        if !dialect.mariadb && dialect.version >= 80030 {
            self.query("SET show_gipk_in_create_table_and_information_schema = ON").await?;
        }
        for names in names.chunks(1000) {
            let show = |name: &TableName| {
                format!("SHOW CREATE TABLE {}.{}", quote_name(&name.database), quote_name(&name.table))
            };
            let results = self.query_each(&names.iter().map(show).collect::<Vec<_>>()).await?;
            for (name, result) in names.iter().zip(results) {
                catalog.edit(&Edit::Table { name: name.clone(), definition: None });
                match result {
                    Ok(rows) => {
                        pairs(rows).for_each(|(_, create)| catalog.define(name, &create, dialect));
                        self.check_index_columns(catalog, name).await?;
                    }
                    Err(error) if error.is_refusal(&NO_SUCH_OBJECT) => {}
                    Err(error) if error.is_refusal(&INTERRUPTED) => return Err(error),
                    Err(error) => {
                        let definition =
                            Some(Definition::Unknown(format!("the server does not show it: {error}").into()));
                        catalog.edit(&Edit::Table { name: name.clone(), definition });
                    }
                }
            }
        }
        Ok(())
    }

    /// SHOW CREATE TABLE makes it seem that the hidden columns of functional indexes come last. This finds out.
    async fn check_index_columns(&mut self, catalog: &mut Catalog, name: &TableName) -> Result<()> {
        let Some(Definition::Known(table)) = catalog.table(name) else { return Ok(()) };
        if !table.index_columns_last {
            return Ok(());
        }
        let sql =
            format!("SHOW EXTENDED COLUMNS FROM {}.{}", quote_name(&name.database), quote_name(&name.table));
        let listed = self.query_each(&[sql]).await?.into_iter().flatten().flat_map(pairs).map(|row| row.0);
        if !listed.take(table.columns.len()).eq(table.columns.iter().map(|column| column.name.clone())) {
            let table = Table { index_columns_last: false, ..Table::clone(table) };
            catalog
                .edit(&Edit::Table { name: name.clone(), definition: Some(Definition::Known(table.into())) });
        }
        Ok(())
    }

    /// The tables on which the account has any privilege.
    pub(crate) async fn tables(&mut self) -> Result<Vec<TableName>> {
        let sql = format!(
            "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE NOT LIKE '%VIEW' \
             AND TABLE_SCHEMA NOT IN {NOT_LOGGED}"
        );
        let dialect = self.facts.dialect;
        let rows = self.query(&sql).await?;
        Ok(pairs(rows)
            .map(|(database, table)| TableName::new(dialect.fold(&database), dialect.fold(&table)))
            .collect())
    }
}

fn pairs(rows: ResultRows) -> impl Iterator<Item = (String, String)> {
    rows.into_iter().filter_map(|row| {
        let mut fields = row.into_iter();
        fields.next().zip(fields.next())
    })
}
