//! Statements: applied to the catalog always, and delivered if the filters allow.

use canal_binlog::Query;
use canal_model::target::revisions;
use canal_schema::{Edit, StatementKind, TableName};

use super::{Decoder, Need};
use crate::log::{Located, parse_statement};
use crate::{Alteration, Body, Error, Result, Statement};

impl Decoder {
    pub(super) fn statement(&mut self, located: &Located<'_>, query: &Query<'_>) -> Result<Option<Need>> {
        self.note_session(located, query.thread_id, query.status(located.format).sql_mode);
        self.group_offset.get_or_insert(located.offset);
        let mut body = None;
        if let Some((statement, mut sql)) = parse_statement(located, query, self.rules.fold_names)? {
            let mut catalog = self.now.context.schema.catalog.clone();
            let renames = self.rules.filter.check_renames(&statement, &catalog);
            renames.map_err(|cause| Error::definite(format_args!("at {}, {cause}", located.position())))?;
            let mut edits = Vec::from_iter(self.presumed_charset(located, query, &statement));
            edits.iter().for_each(|edit| catalog.edit(edit));
            let applied = catalog.resolve(&statement);
            edits.extend(applied.edits);
            if !edits.is_empty() {
                let version = self.now.amend_schema(edits, located.end(), located.event.header.timestamp);
                self.outbox.add_version(version);
            }
            if let Some(alteration) = Alteration::of(&statement) {
                self.outbox.add_alteration(alteration);
            }
            let default_database = located.check(query.database())?.to_owned();
            self.notice_unlogged_rows(located, query, &statement);
            let may_refill = |column: &str| statement.may_refill(column);
            let revisions =
                revisions(&applied.changes, &may_refill, &self.rules.filter).map_err(Error::definite)?;
            let is_of_cluster =
                statement.kind() == StatementKind::Database && sql.contains(canal_model::CLUSTER_MARK);
            if !revisions.is_empty() || !is_of_cluster && self.is_wanted(&statement, &default_database)? {
                match self.withheld(&statement) {
                    Some(comment) => comment.clone_into(&mut sql),
                    None => self.release_texts(),
                }
                let subject = statement.subject().cloned().unwrap_or_else(|| TableName::new("", ""));
                body = Some(Body::Statement(Box::new(Statement {
                    kind: Some(statement.kind()),
                    subject,
                    default_database,
                    sql,
                    changes: applied.changes,
                    revisions,
                })));
            }
            if self.rules.filter.search.is_some() {
                self.outbox.found().ddl.push(located.position(), statement);
            }
        }
        self.group.texts.clear();
        if self.group.is_transaction {
            return body.map_or(Ok(None), |body| self.add(located.origin(), body));
        }
        if let Some(body) = body {
            self.outbox.hold(self.change(located.origin(), body));
        }
        self.finish(&located.origin(), None).map(|()| None)
    }

    /// Files seldom reach back to the CREATE DATABASE. MySQL 8 logs the charset of each text column with its
    /// rows, so there the server's charset can stand in: if it is wrong, the cross-check refuses the rows.
    fn presumed_charset(
        &self,
        located: &Located<'_>,
        query: &Query<'_>,
        statement: &canal_schema::Statement,
    ) -> Option<Edit> {
        let is_checked = !located.format.mariadb && located.format.version >= 80001;
        let created = statement.subject().filter(|_| statement.kind() == StatementKind::CreateTable);
        let name = &created.filter(|_| self.is_offline && is_checked)?.database;
        let charset = query.status(located.format).server_charset;
        let is_unknown = self.now.context.schema.catalog.database_charset(name).is_none();
        is_unknown.then(|| Edit::DatabaseDefaults { name: name.clone(), charset, collation: None })
    }

    fn is_wanted(&self, statement: &canal_schema::Statement, default_database: &str) -> Result<bool> {
        use StatementKind::*;
        let filter = &self.rules.filter;
        let unnamed = TableName::new(default_database, "");
        let mut passes = false;
        for name in statement.tables().chain(statement.tables().next().is_none().then_some(&unnamed)) {
            passes |= filter.passes(&name.database, &name.table).map_err(Error::definite)?;
        }
        let is_skipped = match statement.kind() {
            Silent => true,
            Insert | Update | Delete => filter.skip_dml_statements,
            Database | NotUnderstood => filter.skip_dcl,
            _ => false,
        };
        Ok(passes && !is_skipped && !filter.skip_ddl && !self.group.is_unwanted)
    }
}
