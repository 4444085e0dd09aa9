//! Every table's definition at one point of the binlog, and the edits that lead to the next.

use std::sync::Arc;

use canal_charset::Charset;
use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::table::{Definition, TableName};

/// One resolved change to a catalog. Its JSON form is stored in schema history, so it may only grow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// Defines a table, or with `None` drops it.
    Table { name: TableName, definition: Option<Definition> },
    /// A database exists, and the catalog lists all its tables. `None`: its charset is not known.
    Database { name: String, charset: Option<Charset> },
    /// Sets the default charset of a database, and says nothing about its tables.
    DatabaseDefaults { name: String, charset: Option<Charset> },
    /// Drops a database and its tables.
    DropDatabase { name: String },
    /// The catalog lists every database, so `CREATE DATABASE IF NOT EXISTS` of any other creates it.
    /// Make this edit after reading a catalog from a live server.
    AllDatabasesListed,
    /// A temporary table starts or ceases to hide the real one of its name from one connection.
    Temporary { connection: u32, name: TableName, exists: bool },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Database {
    pub charset: Option<Charset>,
    /// A table that the catalog lacks does not exist.
    pub listed: bool,
}

/// The definitions of a server's tables. A clone is cheap and shares its storage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    /// An edit copies whole nodes of the map, which must not copy their names.
    tables: OrdMap<Arc<TableName>, Definition>,
    databases: OrdMap<String, Database>,
    temporary: OrdSet<(u32, TableName)>,
    all_databases_listed: bool,
}

impl Catalog {
    /// Looks up a table by its name as the server stores it; see [`Dialect::fold`](crate::Dialect::fold).
    pub fn table(&self, name: &TableName) -> Option<&Definition> {
        self.tables.get(name)
    }

    /// Every table, in the order of their names.
    pub fn tables(&self) -> impl Iterator<Item = (&TableName, &Definition)> {
        self.tables.iter().map(|(name, definition)| (&**name, definition))
    }

    /// The charset that a database's new tables inherit, if it is known.
    pub fn database_charset(&self, name: &str) -> Option<Charset> {
        self.database(name).charset
    }

    /// Makes one edit.
    pub fn edit(&mut self, edit: &Edit) {
        match edit {
            Edit::Table { name, definition: Some(definition) } => {
                self.tables.insert(Arc::new(name.clone()), definition.clone());
            }
            Edit::Table { name, definition: None } => {
                self.tables.remove(name);
            }
            Edit::Database { name, charset } => {
                self.databases.insert(name.clone(), Database { charset: *charset, listed: true });
            }
            Edit::DatabaseDefaults { name, charset } => {
                self.databases.entry(name.clone()).or_default().charset = *charset;
            }
            Edit::DropDatabase { name } => {
                self.databases.remove(name);
                for table in self.tables_in(name).cloned().collect::<Vec<_>>() {
                    self.tables.remove(&table);
                }
            }
            Edit::AllDatabasesListed => self.all_databases_listed = true,
            Edit::Temporary { connection, name, exists: true } => {
                self.temporary.insert((*connection, name.clone()));
            }
            Edit::Temporary { connection, name, exists: false } => {
                self.temporary.remove(&(*connection, name.clone()));
            }
        }
    }

    /// The edits that rebuild this catalog from an empty one.
    pub fn to_edits(&self) -> Vec<Edit> {
        let databases = self.databases.iter().map(|(name, &Database { charset, listed })| match listed {
            true => Edit::Database { name: name.clone(), charset },
            false => Edit::DatabaseDefaults { name: name.clone(), charset },
        });
        let tables = self.tables().map(|(name, definition)| Edit::Table {
            name: name.clone(),
            definition: Some(definition.clone()),
        });
        let temporary = self.temporary.iter().cloned();
        let temporary =
            temporary.map(|(connection, name)| Edit::Temporary { connection, name, exists: true });
        let listed = self.all_databases_listed.then_some(Edit::AllDatabasesListed);
        databases.chain(listed).chain(tables).chain(temporary).collect()
    }

    pub(crate) fn database(&self, name: &str) -> Database {
        self.databases.get(name).copied().unwrap_or_default()
    }

    /// The database is known not to exist.
    pub(crate) fn lacks_database(&self, name: &str) -> bool {
        self.all_databases_listed && !self.has_database(name)
    }

    pub(crate) fn has_database(&self, name: &str) -> bool {
        self.databases.contains_key(name) || self.tables_in(name).next().is_some()
    }

    /// The table is known not to exist.
    pub(crate) fn lacks_table(&self, name: &TableName) -> bool {
        self.database(&name.database).listed && !self.tables.contains_key(name)
    }

    pub(crate) fn is_temporary(&self, connection: u32, name: &TableName) -> bool {
        self.temporary.contains(&(connection, name.clone()))
    }

    fn tables_in<'a>(&'a self, database: &'a str) -> impl Iterator<Item = &'a TableName> {
        let from_first = self.tables.range::<_, TableName>(TableName::new(database, "")..);
        from_first.map(|(name, _)| &**name).take_while(move |name| name.database == database)
    }
}
