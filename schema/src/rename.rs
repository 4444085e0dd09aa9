//! Follows a column through the renames of one statement.

use crate::session::same_name;
use crate::syntax::Action;
use crate::{Statement, TableName};

impl Statement {
    /// The names that `column` of `table` has once the statement has run.
    pub fn names_after<'a>(
        &'a self,
        mut table: &'a TableName,
        mut column: &'a str,
    ) -> (&'a TableName, &'a str) {
        for action in &self.actions {
            match action {
                Action::RenameTable { from, to, .. } if from == table => table = to,
                Action::AlterTable { name, alteration: Ok(alteration), .. } if name == table => {
                    let changed =
                        alteration.columns.iter().filter_map(|it| Some((it.replaces.as_ref()?, &it.name)));
                    let mut pairs =
                        alteration.renamed_columns.iter().map(|(old, new)| (old, new)).chain(changed);
                    column =
                        pairs.find(|(old, _)| same_name(&old.name, column)).map_or(column, |(_, new)| new);
                }
                _ => {}
            }
        }
        (table, column)
    }
}
