//! What the settings of documents mean for their sink's stream. No I/O.

use canal_connector::{DocumentFault, DocumentSettings};
use canal_model::FilterSettings;
use canal_model::target::DocumentTables;
use canal_schema::TableName;

use super::definition::Definition;

pub(crate) fn tables_of(settings: &DocumentSettings) -> Result<DocumentTables, DocumentFault> {
    Ok(DocumentTables(Definition::new(settings, None)?.select.read()))
}

pub(super) fn hides(filter: &FilterSettings, table: &TableName, column: &str) -> bool {
    filter.rows.masks_column(table, &column.to_lowercase())
        || !filter.keeps_column(&table.database, &table.table, column)
}

/// Refuses documents that would show what `filter` hides, or undo each other.
pub(crate) fn check_all(documents: &[DocumentSettings], filter: &FilterSettings) -> Result<(), String> {
    let mut ids = std::collections::BTreeSet::new();
    for settings in documents {
        let wrong = |cause: &str| format!("in {}, {cause}", settings.index.trim());
        let Definition { index, select, id, .. } =
            Definition::new(settings, None).map_err(|it| wrong(&it.message))?;
        for (table, columns) in select.read() {
            if !filter.follows(&table) {
                return Err(wrong(&format!(
                    "{table} is excluded, or one of the server's own; let the instance follow it"
                )));
            }
            if filter.rows.tests_rows_of(&table) {
                return Err(wrong(&format!(
                    "a condition holds for {table}, but a SELECT sees all rows; write it in the SELECT instead"
                )));
            }
            if let Some(column) = columns.iter().find(|name| hides(filter, &table, name)) {
                return Err(wrong(&format!(
                    "a mask or a filter of columns hides {column} of {table}, which the SELECT would show; \
                     leave it out, \
                     or qualify it if it is another table's"
                )));
            }
        }
        let id = &select.items[id];
        let id = id.plain.as_ref().map_or(&id.sql, |column| &column.name);
        if !ids.insert((index, select.tables[0].name.clone(), id.clone())) {
            return Err(wrong(
                "two SELECTs have the same main table and id, so each would remove the other's; give them \
                 different ids",
            ));
        }
    }
    Ok(())
}
