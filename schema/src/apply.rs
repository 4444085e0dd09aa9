//! Resolves a statement against the catalog into edits.

use std::sync::Arc;

use canal_charset::Charset;

use crate::alter::Context;
use crate::catalog::{Catalog, Edit};
use crate::statement::Statement;
use crate::syntax::{Action, Alteration, Body, Result};
use crate::table::{Definition, Table, TableName};

impl Catalog {
    /// Applies a statement that the server ran. Returns the edits that it made: none if nothing changed.
    pub fn apply(&mut self, statement: &Statement) -> Vec<Edit> {
        let mut editor = Editor { catalog: self, statement, edits: Vec::new() };
        statement.actions.iter().for_each(|action| editor.run(action));
        editor.edits
    }
}

struct Editor<'a> {
    catalog: &'a mut Catalog,
    statement: &'a Statement,
    edits: Vec<Edit>,
}

impl Editor<'_> {
    fn run(&mut self, action: &Action) {
        match action {
            Action::Use(_) => {}
            Action::CreateDatabase { name, if_not_exists, charset } => {
                self.create_database(name, *if_not_exists, *charset);
            }
            Action::SetDatabaseCharset { name, charset } => {
                if self.catalog.database(name).charset != *charset {
                    self.make(Edit::DatabaseDefaults { name: name.clone(), charset: *charset });
                }
            }
            Action::DropDatabase(name) => self.drop_database(name),
            Action::CreateTable { name, if_not_exists, body } => {
                self.create_table(name, *if_not_exists, body)
            }
            Action::CreateTemporaryTable(name) => self.set_temporary(name, true),
            Action::AlterTable { name, .. } | Action::Optimize(name) if self.is_temporary(name) => {}
            Action::AlterTable { name, if_exists: true, .. } if self.catalog.lacks_table(name) => {}
            Action::AlterTable { name, alteration, .. } => self.alter_table(name, alteration),
            Action::Optimize(name) => {
                if let Some(Definition::Known(table)) = self.catalog.table(name)
                    && self.statement.dialect.mariadb
                    && table.engine.is_none()
                {
                    self.alter_table(
                        name,
                        &Ok(Box::new(Alteration { rewrites: true, ..Alteration::default() })),
                    );
                }
            }
            Action::RenameTable { from, to, if_exists } => self.rename_table(from, to, *if_exists),
            Action::DropTable { name, only_temporary } if *only_temporary || self.is_temporary(name) => {
                self.set_temporary(name, false);
            }
            Action::DropTable { name, .. } => self.set(name, None),
            // A renamed view looks like a renamed table that was not known.
            Action::View(name) => {
                if let Some(Definition::Unknown(_)) = self.catalog.table(name) {
                    self.set(name, None);
                }
            }
        }
    }

    fn create_database(&mut self, name: &str, if_not_exists: bool, charset: Option<Charset>) {
        let proven_new = self.catalog.lacks_database(name)
            || self.statement.took_effect && !self.catalog.database(name).listed;
        if !if_not_exists || proven_new {
            self.drop_database(name);
            self.make(Edit::Database { name: name.into(), charset });
        }
    }

    fn drop_database(&mut self, name: &str) {
        if self.catalog.has_database(name) {
            self.make(Edit::DropDatabase { name: name.into() });
        }
    }

    fn create_table(&mut self, name: &TableName, if_not_exists: bool, body: &Body) {
        if if_not_exists && !self.catalog.lacks_table(name) {
            match self.catalog.table(name) {
                Some(Definition::Known(_)) => return,
                _ if self.statement.took_effect => {}
                Some(Definition::Unknown(_)) => return,
                None => {
                    let why = "only a CREATE TABLE IF NOT EXISTS was seen, and the table may have existed before it";
                    return self.define(name, Err(why.into()));
                }
            }
        }
        let context = self.context(name);
        let table = match body {
            Body::Listed(clauses) => clauses.create(&context),
            Body::Like(model) => match self.catalog.table(model) {
                _ if self.is_temporary(model) => {
                    Err(format!("it was created like the temporary table {model}"))
                }
                Some(Definition::Known(table)) => Alteration::default().rewrite(table, &context),
                _ => Err(format!("it was created like {model}, whose definition is not known")),
            },
            Body::Unknown(why) => Err(why.clone()),
        };
        self.define(name, table);
    }

    fn alter_table(&mut self, name: &TableName, alteration: &Result<Box<Alteration>>) {
        let table = match (self.catalog.table(name), alteration) {
            (Some(Definition::Unknown(_)), _) => return,
            (_, Err(why)) => Err(why.clone()),
            (Some(Definition::Known(old)), Ok(clauses)) => clauses.alter(old, &self.context(name)),
            (None, Ok(_)) => Err("it was altered, but its CREATE TABLE was never seen".into()),
        };
        self.define(name, table);
    }

    fn rename_table(&mut self, from: &TableName, to: &TableName, if_exists: bool) {
        if self.is_temporary(from) {
            self.set_temporary(from, false);
            return self.set_temporary(to, true);
        }
        let definition = match (self.catalog.table(from), self.catalog.table(to)) {
            (Some(known @ Definition::Known(_)), _) => known.clone(),
            // The server would have refused to rename an existing table to a name that is taken.
            (_, Some(Definition::Known(_))) if if_exists => return,
            (Some(unknown), _) => unknown.clone(),
            (None, _) if if_exists && self.catalog.lacks_table(from) => return,
            (None, _) => Definition::Unknown(
                format!("it was renamed from {from}, whose definition is not known").into(),
            ),
        };
        self.set(from, None);
        self.set(to, Some(definition));
    }

    fn context(&self, name: &TableName) -> Context {
        let charset = self.catalog.database(&name.database).charset;
        Context {
            dialect: self.statement.dialect,
            database_charset: charset
                .ok_or_else(|| format!("the default charset of database `{}` is not known", name.database)),
        }
    }

    fn define(&mut self, name: &TableName, table: Result<Table>) {
        let definition = match table {
            Ok(table) => Definition::Known(Arc::new(table)),
            Err(why) => Definition::Unknown(why.into()),
        };
        self.set(name, Some(definition));
    }

    fn set(&mut self, name: &TableName, definition: Option<Definition>) {
        if self.catalog.table(name) != definition.as_ref() {
            self.make(Edit::Table { name: name.clone(), definition });
        }
    }

    fn is_temporary(&self, name: &TableName) -> bool {
        self.catalog.is_temporary(self.statement.connection, name)
    }

    fn set_temporary(&mut self, name: &TableName, exists: bool) {
        if self.is_temporary(name) != exists {
            self.make(Edit::Temporary { connection: self.statement.connection, name: name.clone(), exists });
        }
    }

    fn make(&mut self, edit: Edit) {
        self.catalog.edit(&edit);
        self.edits.push(edit);
    }
}
