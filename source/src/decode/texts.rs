//! The text of statements that change rows, which can hold any of their values.
//!
//! It is delivered only if every table that the statement changes is sent whole. The text that is logged beside
//! rows or a statement comes before them, so it waits until they show which tables those are.

use canal_binlog::Query;
use canal_schema::{Session, StatementKind, TableName};

use super::tables::Share;
use super::{Decoder, Need};
use crate::log::Located;
use crate::{Body, Result, Statement};

/// What a statement that is logged in place of its rows begins with, if the catalog has no interest in it. The
/// first two call a function that writes.
const OTHER_WRITES: [&[u8]; 3] = [b"SELECT ", b"DO ", b"LOAD "];

impl Decoder {
    pub(super) fn annotation(&mut self, located: &Located<'_>) -> Result<Option<Need>> {
        let filter = &self.rules.filter;
        // A statement on one table can name the masked values of any other.
        if self.group.is_unwanted || filter.skip_dml_statements || !filter.rows.masks.is_empty() {
            return Ok(None);
        }
        let (sql, names_table) = located.check(canal_binlog::annotation(&located.event))?;
        let mut subject = TableName::new("", "");
        if names_table {
            let dialect = located.dialect(self.rules.fold_names);
            let session =
                Session { dialect, database: "", sql_mode: 0, server_charset: None, took_effect: false };
            let statement = canal_schema::Statement::parse(&sql, &session);
            subject.table = statement.subject().map_or("", |name| &name.table).to_owned();
        }
        let body = Body::Statement(Box::new(Statement::remark(subject, sql)));
        self.group.texts.push(self.change(located.origin(), body));
        Ok(None)
    }

    /// A statement maps all its tables, those of its triggers too, before its first rows.
    #[inline]
    pub(super) fn table_map(&mut self, located: &Located<'_>) -> Result<()> {
        let share = self.tables.map(located, &self.rules)?;
        if share != Share::Whole {
            self.group.is_of_cluster |= share == Share::OfCluster;
            self.group.texts.clear();
        }
        Ok(())
    }

    /// Lets the waiting text into the open group.
    #[inline]
    pub(super) fn release_texts(&mut self) {
        if self.group.texts.is_empty() {
            return;
        }
        let is_void = self.group.is_void();
        self.group.texts.drain(..).filter(|_| !is_void).for_each(|text| self.outbox.hold(text));
    }

    /// What stands for the text of `statement` if that may hold hidden values.
    pub(super) fn withheld(&self, statement: &canal_schema::Statement) -> Option<&'static str> {
        use StatementKind::{Delete, Insert, NotUnderstood, Update};
        let filter = &self.rules.filter;
        if !matches!(statement.kind(), Insert | Update | Delete | NotUnderstood) {
            None
        } else if !filter.rows.masks.is_empty() {
            Some("/* withheld, since columns are masked */")
        } else if statement.tables().any(|name| filter.hides_part_of(name)) {
            Some("/* withheld, since rows or columns are filtered */")
        } else {
            None
        }
    }

    /// Tells of the first write that is logged without its rows, and of the first to a followed table. Any such
    /// write can change followed tables through a trigger or a function, of which the binlog has no trace.
    pub(super) fn notice_unlogged_rows(
        &mut self,
        located: &Located<'_>,
        query: &Query<'_>,
        statement: &canal_schema::Statement,
    ) {
        use StatementKind::{Delete, Insert, Silent, Update};
        let is_write = match statement.kind() {
            Insert | Update | Delete => true,
            Silent => OTHER_WRITES.iter().any(|start| query.sql.starts_with(start)),
            _ => false,
        };
        // The server's own tables can have no triggers, and cloud services write their heartbeats there.
        let table = statement.subject();
        if !is_write || self.group.is_unwanted || table.is_some_and(|name| name.database == "mysql") {
            return;
        }
        let is_followed = table.is_some_and(|name| self.rules.filter.follows(name));
        if std::mem::replace(&mut self.has_warned_of_statements[usize::from(is_followed)], true) {
            return;
        }
        let (target, missing) = match table {
            Some(name) if is_followed => (format!(" to {name}"), "Its rows do not arrive"),
            Some(name) => (
                format!(" to {name}"),
                "What its triggers and functions did to followed tables does not arrive",
            ),
            None => (String::new(), "The rows that it changed do not arrive"),
        };
        self.outbox.add_doubt(format!(
            "at {} a write{target} is logged as SQL text. {missing}, and later such writes are not reported. Have \
             every session use binlog_format=ROW, and take a snapshot of the tables",
            located.position()
        ));
    }
}
