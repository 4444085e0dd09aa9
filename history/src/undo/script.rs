//! The SQL that makes a script all or nothing.
//!
//! A check is a SET that counts itself as passed and gives `sql_notes` a value: `ON`, or else a message, which the
//! server refuses and quotes in its error. The script commits only if the count is that of its checks. So a client
//! that goes on after errors changes nothing either, and neither does a script that is cut short.

use std::io::Write;

use canal_model::sql::quote_name;
use canal_model::target::Reference;
use canal_model::{RowKey, finding::counted};
use canal_schema::{Table, TableName};

use crate::sql::{Overseer, SETTINGS, literal, quote_table};

const CHECK: &str = "SET @canal_passed = @canal_passed + 1, sql_notes =";

/// The checks that have been written.
#[derive(Default)]
pub(super) struct Checks {
    count: u64,
    /// Rows that have changed since are overwritten, so only an error fails a statement.
    pub(super) overwrites: bool,
    pub(super) has_unlinked: bool,
    /// The statements with a JSON document that is not exact.
    pub(super) inexact: u64,
}

impl Overseer for Checks {
    #[inline]
    fn after(&mut self, rows: usize, out: &mut Vec<u8>) {
        self.count += 1;
        if rows == 1 || self.overwrites {
            out.extend_from_slice(b"EXECUTE canal_check;\n");
        } else {
            _ = writeln!(
                out,
                "{CHECK} IF(ROW_COUNT() = {rows}, 'ON', 'canal: the rows above cannot be put back');"
            );
        }
    }

    fn after_guard(&mut self) {
        self.count += 1;
    }

    fn expects(&mut self, rows: &[u8], out: &mut Vec<u8>) {
        self.count += 1;
        _ = write!(out, "{CHECK} IF(EXISTS (SELECT 1 FROM ");
        out.extend_from_slice(rows);
        out.extend_from_slice(b"), 'ON', 'canal: a value of the row above no longer fits its column');\n");
    }

    fn unlinks(&mut self) {
        self.has_unlinked = true;
    }

    fn approximates(&mut self) {
        self.inexact += 1;
    }
}

impl Checks {
    pub(super) fn new(overwrites: bool) -> Self {
        Self { overwrites, ..Self::default() }
    }

    /// Counts those of a block too.
    pub(super) fn add(&mut self, more: &Self) {
        self.count += more.count;
        self.has_unlinked |= more.has_unlinked;
        self.inexact += more.inexact;
    }

    pub(super) fn begin(&self, out: &mut Vec<u8>) {
        let test = match self.overwrites {
            true => {
                "IF(ROW_COUNT() >= 0, 'ON', 'canal: the statement above failed'), @canal_idle = @canal_idle + (ROW_COUNT() = 0)"
            }
            false => {
                "IF(ROW_COUNT() = 1, 'ON', 'canal: the row above has changed since; see --allow overwrite')"
            }
        };
        _ = writeln!(
            out,
            "SET @canal_passed = NULL;\nSET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ;\nSET autocommit = 0;\n\
             SET {SETTINGS},\n  @canal_passed = 0, @canal_idle = 0;\nPREPARE canal_check FROM {};",
            literal(&format!("{CHECK} {test}"))
        );
    }

    /// No rollback mends a table without transactions, so after a failed check the session can write no more.
    fn write_barrier(&self, out: &mut Vec<u8>) {
        _ = writeln!(
            out,
            "ROLLBACK;\nSET @canal_sql = IF(@canal_passed <=> {}, 'DO 0', 'SET SESSION TRANSACTION READ ONLY');\n\
             PREPARE canal_sql FROM @canal_sql;\nEXECUTE canal_sql;",
            self.count
        );
    }

    /// Follows the checks that come before any change.
    pub(super) fn start_transaction(&self, out: &mut Vec<u8>) {
        self.write_barrier(out);
        out.extend_from_slice(b"START TRANSACTION;\n");
    }

    /// Fails if `rows`, the part of a SELECT after its FROM, has any. `message` is SQL.
    fn refuse(&mut self, message: &str, rows: &str, out: &mut Vec<u8>) {
        self.count += 1;
        _ = writeln!(out, "{CHECK} IFNULL((SELECT {message}\n  FROM {rows} LIMIT 1), 'ON');");
    }

    pub(super) fn refuse_triggers(&mut self, name: &TableName, verbs: &[&str], out: &mut Vec<u8>) {
        let (database, table, verbs) = (literal(&name.database), literal(&name.table), verbs.join("', '"));
        let rows = format!(
            "information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {database} AND EVENT_OBJECT_TABLE = {table} \
             AND EVENT_MANIPULATION IN ('{verbs}')"
        );
        self.refuse(
            "CONCAT('canal: the trigger ', TRIGGER_NAME, ' would fire; see --allow triggers')",
            &rows,
            out,
        );
    }

    pub(super) fn refuse_no_transactions(&mut self, name: &TableName, out: &mut Vec<u8>) {
        let rows = format!(
            "information_schema.TABLES WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}\n  AND ENGINE IN (SELECT ENGINE FROM \
             information_schema.ENGINES WHERE TRANSACTIONS = 'NO')",
            literal(&name.database),
            literal(&name.table)
        );
        self.refuse(
            "CONCAT('canal: ', TABLE_NAME, ' has no transactions; see --allow no-transactions')",
            &rows,
            out,
        );
    }

    /// Refuses the foreign keys that a DELETE from `parent` would set off, other than the `guarded`.
    pub(super) fn refuse_cascades(
        &mut self,
        parent: &TableName,
        guarded: &[Reference<'_>],
        out: &mut Vec<u8>,
    ) {
        let other = |Reference { child, key, .. }: &Reference<'_>| {
            let [database, table, name] = [&child.database, &child.table, &key.name].map(|it| literal(it));
            format!(
                "\n  AND (CONSTRAINT_SCHEMA, TABLE_NAME, CONSTRAINT_NAME) <> ({database}, {table}, {name})"
            )
        };
        let rows = format!(
            "information_schema.REFERENTIAL_CONSTRAINTS WHERE UNIQUE_CONSTRAINT_SCHEMA = {} AND REFERENCED_TABLE_NAME = {} \
             AND DELETE_RULE IN ('CASCADE', 'SET NULL'){}",
            literal(&parent.database),
            literal(&parent.table),
            guarded.iter().map(other).collect::<String>()
        );
        self.refuse(
            "CONCAT('canal: deletes could cascade to ', TABLE_NAME, '; see --allow cascades')",
            &rows,
            out,
        );
    }

    /// Refuses rows whose parent is missing.
    pub(super) fn refuse_orphans(&mut self, reference: &Reference<'_>, out: &mut Vec<u8>) {
        let Reference { child, key, .. } = reference;
        let filled: String =
            key.columns.iter().map(|it| format!("c.{} IS NOT NULL AND ", quote_name(it))).collect();
        let (parent, link) = (quote_table(&key.parent), link(reference));
        let rows = format!(
            "{} c WHERE {filled}NOT EXISTS (SELECT 1 FROM {parent} p WHERE {link})",
            quote_table(child)
        );
        self.refuse(
            &literal(&format!("canal: rows of {child} would have no parent; see --allow cascades")),
            &rows,
            out,
        );
    }

    pub(super) fn commit(&self, out: &mut Vec<u8>) {
        _ = writeln!(
            out,
            "-- Turning autocommit on is the COMMIT.\nSET autocommit = IF(@canal_passed <=> {}, 'ON', 'canal: a check \
             has failed, so all is rolled back');",
            self.count
        );
        self.write_barrier(out);
    }

    pub(super) fn report(&self, rows: u64, out: &mut Vec<u8>) {
        let mut success = format!("'Undid the changes of {}.'", counted(rows, "row"));
        if self.overwrites {
            success = format!("CONCAT({success}, ' Statements that found nothing to change: ', @canal_idle)");
        }
        _ = writeln!(
            out,
            "SELECT IF(@canal_passed <=> {}, {success}, 'A check has failed.') AS canal;",
            self.count
        );
    }
}

/// That the row `c` refers to the row `p`.
fn link(Reference { key, .. }: &Reference<'_>) -> String {
    let pairs = key.columns.iter().zip(&key.parent_columns);
    pairs.map(|(c, p)| format!("c.{} = p.{}", quote_name(c), quote_name(p))).collect::<Vec<_>>().join(" AND ")
}

/// What goes around the WHERE for a row of `table`, to make a check that no other row refers to it.
pub(super) fn guard(name: &TableName, table: &Table, references: &[Reference<'_>]) -> [String; 2] {
    let exists = |reference: &Reference<'_>| {
        let key = RowKey::of(table);
        let same = key
            .columns()
            .iter()
            .map(|&it| quote_name(&table.columns[it].name))
            .map(|it| format!("c.{it} = p.{it}"));
        let same = same.filter(|_| reference.child == *name).collect::<Vec<_>>().join(" AND ");
        let other = if same.is_empty() { same } else { format!(" AND NOT ({same})") };
        format!(
            "EXISTS (SELECT 1 FROM {} c WHERE {}{other} LOCK IN SHARE MODE)",
            quote_table(&reference.child),
            link(reference)
        )
    };
    let message = "'canal: this change would cascade to newer ones; see --allow cascades'";
    [
        format!("{CHECK} IFNULL((SELECT {message} FROM {} p", quote_table(name)),
        format!(
            " AND ({}) LIMIT 1 FOR UPDATE), 'ON');\n",
            references.iter().map(exists).collect::<Vec<_>>().join(" OR ")
        ),
    ]
}
