//! Rules for rows: which to send, as what, and with which values hidden.
//!
//! The rules that name a table are compiled into its plan. Masks become part of the layout, so no
//! format can decode around them. The rest becomes a [`Sieve`], which the decoder applies before it
//! holds or counts any row.

mod list;
mod mask;
mod sieve;

use std::sync::Arc;

use canal_binlog::{Layout, Mismatch, TextOptions};
use canal_schema::{Column, Table, TableName};
use jiff::tz::TimeZone;

pub use self::list::{Conditions, Masks, Watches};
pub use self::sieve::Sieve;
use crate::{Audit, FilterError, RuleKind, Secret, TablePlan};

/// Rules for the rows of the tables that they name. The default has none.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RowRules {
    /// An update is dropped unless it changes one of these columns, or the key.
    pub watches: Watches,
    /// The only rows to send. An update that leaves the set becomes a delete, and one that enters it an insert.
    pub conditions: Conditions,
    /// Columns whose values are replaced. With any, the text of statements that change rows is withheld.
    pub masks: Masks,
    /// The key of the masks that hash.
    pub secret: Secret,
    /// Send an update that changes the key as a delete and an insert.
    pub split_key_changes: bool,
}

impl RowRules {
    /// Refuses masks that hash without a fit secret.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), FilterError> {
        self.masks.check_secret(&self.secret)
    }

    /// Differs if the rows or values that pass do, but for the secret.
    #[doc(hidden)]
    pub fn description(&self) -> String {
        format!(
            "{:?} {:?} {:?}",
            self.watches.0.with_tables(),
            self.conditions.0.with_tables(),
            self.masks.0.with_tables()
        )
    }

    /// Fits the rules to a plan. `compile` gives another layout of the same rows.
    #[doc(hidden)]
    pub fn apply(
        &self,
        plan: &mut TablePlan,
        options: &TextOptions,
        compile: impl Fn(&Table, &TextOptions, &dyn Fn(&Column) -> bool) -> Result<Layout, Mismatch>,
    ) -> Result<(), FilterError> {
        let stored = Arc::clone(&plan.table);
        let derived = self.masks.apply(plan, &self.secret)?;
        plan.sieve = Sieve::new(self, plan, &stored, derived, options, compile)?;
        Ok(())
    }

    /// Whether it has a mask, a condition or a watch list.
    #[doc(hidden)]
    pub fn names_tables(&self) -> bool {
        !(self.masks.is_empty() && self.conditions.is_empty() && self.watches.is_empty())
    }

    /// Whether a mask or a watch list names the table.
    pub(crate) fn names_columns_of(&self, table: &TableName) -> bool {
        self.masks.0.names(table) || self.watches.0.names(table)
    }

    /// Whether a mask names `column`, which is in lower case. An expression that fails counts as a match.
    #[doc(hidden)]
    pub fn masks_column(&self, table: &TableName, column: &str) -> bool {
        !self.masks.columns(table).is_ok_and(|mut names| names.all(|name| name.to_lowercase() != column))
    }

    /// Whether a condition holds for the table.
    #[doc(hidden)]
    pub fn tests_rows_of(&self, table: &TableName) -> bool {
        self.conditions.0.names(table)
    }

    /// Holds each rule against the tables of `audit`.
    #[doc(hidden)]
    pub fn audit(&self, audit: &mut Audit<'_>) {
        for (tables, masks) in self.masks.0.with_tables() {
            let columns: Vec<_> = masks.iter().map(|(named, _)| named.as_pair()).collect();
            audit.rule(RuleKind::Mask, tables, &columns, |name, table| {
                masks
                    .iter()
                    .find_map(|(named, method)| method.check_key(name, table.column(&named.name)?).err())
            });
        }
        for (tables, watched) in self.watches.0.with_tables() {
            let columns: Vec<_> = watched.iter().map(list::Named::as_pair).collect();
            audit.rule(RuleKind::Watch, tables, &columns, |_, _| None);
        }
        for (tables, condition) in self.conditions.0.with_tables() {
            audit.rule(RuleKind::Condition, tables, &[], |name, table| {
                condition.compile(name, table, &TimeZone::UTC, &mut Vec::new()).err()
            });
        }
    }

    /// These rules with those of one consumer: its watches and conditions replace them, and its masks are added.
    #[must_use]
    #[doc(hidden)]
    pub fn with(&self, own: &Self) -> Self {
        Self {
            watches: if own.watches.is_empty() { &self.watches } else { &own.watches }.clone(),
            conditions: if own.conditions.is_empty() { &self.conditions } else { &own.conditions }.clone(),
            masks: self.masks.followed_by(&own.masks),
            secret: if own.secret.expose().is_empty() { &self.secret } else { &own.secret }.clone(),
            split_key_changes: self.split_key_changes || own.split_key_changes,
        }
    }
}

/// The place of the column that a rule calls `name`, in any letter case.
pub(crate) fn place_of(table: &Table, name: &str) -> Option<usize> {
    table.place_of(name).filter(|&place| !table.columns[place].internal)
}

fn absent(table: &TableName, column: &str, rule: &str, remedy: &str) -> FilterError {
    FilterError(format!("{table} has no column `{column}`, which {rule} names; {remedy}"))
}
