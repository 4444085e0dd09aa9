//! The definitions of tables that have been altered since, for a reader that goes back in time.

use std::sync::Arc;

use canal_binlog::TableMap;
use canal_model::search::Ddl;
use canal_protocol::Position;
use canal_schema::{Catalog, Definition, Dialect, Edit, Scope, Session, Statement, Table, TableName};
use tokio::sync::OnceCell;

use crate::link::Connection;
use crate::log::{Log, Role, parse_statement};
use crate::{KnownSchema, Result, SourceSettings, Whereabouts};

/// What an instance's schema history knows at a place.
pub type Recorded = Box<dyn Fn(&Whereabouts) -> Vec<KnownSchema> + Send + Sync>;

/// What the user can tell of earlier definitions.
#[derive(Default)]
pub struct Hints {
    /// CREATE statements.
    pub script: String,
    /// The database of those that name none.
    pub database: Option<String>,
    pub recorded: Option<Recorded>,
}

impl Hints {
    /// What the script makes of `catalog`.
    pub(crate) fn run_script(&self, mut catalog: Catalog, dialect: Dialect) -> Catalog {
        // A dump of one database has no USE, and names the database only in its opening comment.
        let heading = self.script.lines().take(10).find(|line| line.starts_with("-- Host:"));
        let dumped = heading.and_then(|line| line.split_once("Database:")).map(|(_, name)| name.trim());
        let mut database = dumped.or(self.database.as_deref()).unwrap_or_default().to_owned();
        for sql in canal_schema::split_script(&self.script) {
            let statement = Statement::parse(
                sql,
                &Session {
                    dialect,
                    database: &database,
                    sql_mode: 0,
                    server_charset: None,
                    took_effect: true,
                },
            );
            catalog.apply(&statement);
            if let Some(used) = statement.used_database() {
                database = used.to_owned();
            }
        }
        catalog
    }
}

/// A server's tables at the end of its binlog, and the DDL that has led there from some start.
pub struct Today {
    pub catalog: Catalog,
    pub ddl: Ddl,
    pub(super) start: Position,
    pub(super) settings: Arc<SourceSettings>,
    /// What the binlog before the start defines. It is read only if nothing else helps.
    pub(super) at_start: OnceCell<Catalog>,
}

impl Today {
    /// Each trigger that the account may see, with its table and the operation that fires it.
    pub async fn triggers(&self) -> Result<Vec<(String, TableName, String)>> {
        let sql = "SELECT TRIGGER_NAME, EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, EVENT_MANIPULATION \
                   FROM information_schema.TRIGGERS";
        let mut connection = Connection::open(&self.settings).await?;
        let (rows, dialect) = (connection.query(sql).await?, connection.facts.dialect);
        connection.close().await;
        let trigger = |[name, database, table, operation]: [String; 4]| {
            (name, TableName::new(dialect.fold(&database), dialect.fold(&table)), operation)
        };
        Ok(rows.into_iter().filter_map(|row| row.try_into().ok()).map(trigger).collect())
    }

    /// A catalog with no tables, and the defaults of the databases that have had them all the while.
    pub(super) fn databases(&self, earlier: &[Statement]) -> Catalog {
        let mut catalog = Catalog::default();
        for edit in self.catalog.to_edits() {
            if let Edit::Database { name, charset, collation } = edit {
                catalog.edit(&Edit::DatabaseDefaults { name, charset, collation });
            }
        }
        for scope in earlier.iter().chain(self.ddl.statements()).flat_map(Statement::reshapes) {
            if let Scope::Database(name) | Scope::DatabaseDefaults(name) = scope {
                catalog.edit(&Edit::DropDatabase { name });
            }
        }
        catalog
    }
}

impl Log {
    pub(super) async fn ddl(&self, from: &Position, to: &Position, dialect: Dialect) -> Result<Ddl> {
        let mut ddl = Ddl::default();
        let read = self.read_stretch(from, to, |located| {
            if let Role::Statement(query) = located.role()?
                && let Some((statement, _)) = parse_statement(located, &query, dialect.fold_names)?
            {
                ddl.push(located.position(), statement);
            }
            Ok(false)
        });
        read.await?;
        ddl.check().map(|()| ddl)
    }
}

fn applied(mut catalog: Catalog, statements: &[Statement]) -> Catalog {
    statements.iter().for_each(|statement| drop(catalog.apply(statement)));
    catalog
}

pub(crate) struct Past {
    pub(crate) log: Log,
    pub(crate) dialect: Dialect,
    /// That of the server which wrote the binlog.
    pub(crate) server_id: u32,
    pub(crate) recorded: Option<Recorded>,
    /// Each table as it was at the first of its rows that is wanted.
    pub(crate) given: Catalog,
    /// `None` for files.
    pub(crate) today: Option<Today>,
}

fn known(catalog: &Catalog, name: &TableName) -> Option<Arc<Table>> {
    if let Definition::Known(table) = catalog.table(name)? { Some(table.clone()) } else { None }
}

impl Past {
    /// The definition of the rows of `map` that end at `place`, or why that cannot be told.
    pub(crate) async fn define(
        &self,
        name: TableName,
        place: Whereabouts,
        map: &TableMap,
    ) -> Result<std::result::Result<Edit, String>> {
        let table = self.table_at(&name, Whereabouts { server_id: self.server_id, ..place }, map).await?;
        Ok(table.map(|table| Edit::Table { name, definition: Some(Definition::Known(table)) }))
    }

    /// The surer and the cheaper ways come first.
    async fn table_at(
        &self,
        name: &TableName,
        place: Whereabouts,
        map: &TableMap,
    ) -> Result<std::result::Result<Arc<Table>, String>> {
        let Some(today) = &self.today else {
            return Ok(self.recorded_at(name, &place).await?.ok_or_else(String::new));
        };
        let (earlier, later) = today.ddl.statements().split_at(today.ddl.count_before(&place.position));
        let sketch = today.catalog.sketch(name, later, self.dialect);
        let exact = sketch.as_ref().ok().filter(|it| it.is_exact()).map(|it| Arc::new(it.table.clone()));
        let fits = |table: &&Arc<Table>| map.check(table).is_ok();
        let mut whole = Vec::from_iter(exact);
        if !whole.iter().any(|table| fits(&table)) {
            whole.extend(self.recorded_at(name, &place).await?.into_iter().chain(known(&self.given, name)));
        }
        // The decoder knows more reasons why a map may differ, and says what is wrong if none holds.
        if let Some(table) = whole.iter().find(fits).or(whole.first()) {
            return Ok(Ok(table.clone()));
        }
        let completed = sketch.and_then(|sketch| map.complete(&sketch, self.dialect)).map(Arc::new);
        let is_sure = completed.as_ref().is_ok_and(|table| !table.columns.iter().any(|it| it.is_unsure));
        // The decoder falls back on full row metadata by itself.
        if is_sure || map.definition(self.dialect, None).is_some() {
            return Ok(completed);
        }
        let at_start = today.at_start.get_or_try_init(|| self.created_before(today)).await?;
        Ok(known(&applied(at_start.clone(), earlier), name).map_or(completed, Ok))
    }

    async fn created_before(&self, today: &Today) -> Result<Catalog> {
        let files = self.log.files().await?;
        let ddl = self.log.ddl(files.first().unwrap_or(&today.start), &today.start, self.dialect).await?;
        Ok(applied(today.databases(ddl.statements()), ddl.statements()))
    }

    async fn recorded_at(&self, name: &TableName, place: &Whereabouts) -> Result<Option<Arc<Table>>> {
        for KnownSchema { schema, at, .. } in
            self.recorded.iter().flat_map(|recorded| recorded(place)).collect::<Vec<_>>()
        {
            let mut catalog = schema.catalog.clone();
            if at != place.position {
                // The instance may not have come this far.
                if at > place.position || !self.log.files().await?.iter().any(|it| it.file == at.file) {
                    continue;
                }
                catalog =
                    applied(catalog, self.log.ddl(&at, &place.position, self.dialect).await?.statements());
            }
            if let Some(table) = known(&catalog, name) {
                return Ok(Some(table));
            }
        }
        Ok(None)
    }
}
