//! Which of today's tables and columns logged rows belong to.

use std::sync::Arc;

use canal_model::TablePlan;
use canal_model::search::Ddl;
use canal_schema::{Catalog, Column, Definition, Dialect, Fate, Kind, Table, TableName};

use super::spill::Form;
use crate::sql::Fit;

/// The tables at the end of the binlog.
pub(super) struct Present<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) ddl: &'a Ddl,
    pub(super) dialect: Dialect,
    /// The catalog is a server's, so a table that it lacks is not there.
    pub(super) is_complete: bool,
    /// A table is whichever has its name now.
    pub(super) goes_by_name: bool,
}

impl Present<'_> {
    pub(super) fn known(&self, name: &TableName) -> Option<&Arc<Table>> {
        if let Definition::Known(table) = self.catalog.table(name)? { Some(table) } else { None }
    }

    /// The error says why the rows have no place today. What the user should know otherwise is given to `note`.
    pub(super) fn fit(&self, form: &Form, mut note: impl FnMut(String)) -> Result<Fit, String> {
        let TablePlan { name, table: old, .. } = &*form.plan;
        let old_name = TableName::new(self.dialect.fold(&name.database), self.dialect.fold(&name.table));
        let later = &self.ddl.statements()[self.ddl.count_before(&form.end)..];
        let has_namesake = self.known(&old_name).is_some();
        let same_names = || (old_name.clone(), old.columns.iter().map(|it| Some(it.name.clone())).collect());
        let (name, names): (_, Vec<_>) = match Fate::of(&old_name, old, later) {
            Fate::Kept(name, names) if name == old_name => (name, names),
            _ if has_namesake && self.goes_by_name => same_names(),
            Fate::Kept(name, names) => {
                let remedy = if has_namesake {
                    format!("; --by-name takes today's {old_name}")
                } else {
                    String::new()
                };
                note(format!("{old_name} has been renamed, so its rows are restored in {name}{remedy}"));
                (name, names)
            }
            Fate::Dropped if has_namesake => {
                note(format!(
                    "{old_name} has been replaced, so its rows are restored in today's table of that name"
                ));
                same_names()
            }
            Fate::Dropped => return Err("the table has been dropped since".to_owned()),
            Fate::Unknown(why) => {
                return Err(format!("{why}; --by-name takes today's table and columns of the same names"));
            }
        };
        let has_all = |table: &&Arc<Table>| names.iter().flatten().all(|it| table.column(it).is_some());
        let table = match self.known(&name) {
            Some(table) if self.is_complete || has_all(&table) => table.clone(),
            _ if self.is_complete => return Err(format!("the server does not show {name} to this account")),
            _ => renamed(old, &names),
        };
        let mut places = Vec::new();
        for (column, new_name) in old.columns.iter().zip(&names) {
            let place = new_name.as_ref().and_then(|it| table.place_of(it)).filter(|_| !column.internal);
            match (&column.kind, place.map(|place| &table.columns[place].kind)) {
                (_, None) if !column.internal => {
                    note(format!(
                        "`{}` of {old_name} has been dropped since, so its values are not restored",
                        column.name
                    ));
                }
                (old, Some(new)) if is_instant(old) != is_instant(new) => {
                    return Err(format!(
                        "`{}` has been changed to or from TIMESTAMP since, in a time zone that is not known",
                        column.name
                    ));
                }
                _ => {}
            }
            places.push(place);
        }
        Ok(Fit { name, table, places })
    }
}

fn is_instant(kind: &Kind) -> bool {
    matches!(kind, Kind::Timestamp { .. })
}

/// All that is known of a table whose later definition is not: the columns that it has kept, by their new names.
fn renamed(old: &Arc<Table>, names: &[Option<String>]) -> Arc<Table> {
    if old.columns.iter().zip(names).all(|(column, name)| name.as_ref() == Some(&column.name)) {
        return old.clone();
    }
    let has_key = old.columns.iter().zip(names).all(|(column, name)| name.is_some() || !column.primary_key);
    let column = |(column, name): (&Column, &Option<String>)| {
        Some(Column { name: name.clone()?, primary_key: column.primary_key && has_key, ..column.clone() })
    };
    let columns = old.columns.iter().zip(names).filter_map(column).collect();
    Arc::new(Table { engine: old.engine.clone(), ..Table::from_columns(columns) })
}
