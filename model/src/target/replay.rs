//! Which copies go wrong when changes are written a second time.

use canal_schema::{Catalog, Definition, Table, TableName};

use crate::{FilterSettings, RowKey};

/// Only by its key can a row be written again, and only if that gets in the way of no other row.
fn bears_repeats(table: &Table) -> bool {
    !RowKey::of(table).columns().is_empty()
        && table.unique_keys().count() + usize::from(table.primary_key().is_some()) == 1
        && table.foreign_keys.iter().flatten().all(|key| !key.cascades())
}

/// The followed tables that must be copied again when a target's stream steps back.
pub fn spoilt_by_repeats<'a>(
    catalog: &'a Catalog,
    filter: &'a FilterSettings,
) -> impl Iterator<Item = &'a TableName> {
    let is_spoilt = |(name, definition): &(&TableName, &Definition)| {
        let placement = filter.target.as_ref().and_then(|rules| rules.place(name).ok());
        placement.is_some_and(|it| it.is_merged_blindly())
            || !matches!(definition, Definition::Known(table) if bears_repeats(table))
    };
    catalog
        .tables()
        .filter(|(name, _)| filter.feeds_sql_target() && filter.follows(name))
        .filter(is_spoilt)
        .map(|(name, _)| name)
}
