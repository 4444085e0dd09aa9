//! The foreign keys by which a change of one table changes others, which most servers do not log.

use std::collections::BTreeMap;
use std::sync::Arc;

use canal_binlog::{Operation, Row};
use canal_schema::{Catalog, Definition, ForeignKey, ReferenceAction, Table, TableName};

use crate::{Body, Change, FilterSettings};

/// A foreign key that cascades, or sets NULL.
pub struct Reference<'a> {
    pub child: TableName,
    pub table: &'a Arc<Table>,
    pub key: &'a ForeignKey,
}

fn cascading_keys<'a>(
    catalog: &'a Catalog,
    name: &TableName,
) -> impl Iterator<Item = Reference<'a>> + use<'a> {
    let table = if let Some(Definition::Known(table)) = catalog.table(name) { Some(table) } else { None };
    let name = name.clone();
    let keys =
        table.into_iter().flat_map(|table| table.foreign_keys.iter().flatten().map(move |key| (table, key)));
    keys.filter(|(_, key)| key.cascades()).map(move |(table, key)| Reference {
        child: name.clone(),
        table,
        key,
    })
}

/// Those that refer to `parent`.
pub fn references_from<'a>(catalog: &'a Catalog, parent: &TableName) -> Vec<Reference<'a>> {
    let keys = catalog.children(parent).into_iter().flat_map(|child| cascading_keys(catalog, &child));
    keys.filter(|reference| reference.key.parent == *parent).collect()
}

/// Whether the consumer is a target that sees every change which can cascade to the table, and so applies those.
pub fn applies_cascades(filter: &FilterSettings, catalog: &Catalog, name: &TableName) -> bool {
    let is_seen = |parent: &TableName| filter.follows(parent) && !filter.rows.tests_rows_of(parent);
    filter.feeds_sql_target() && Ancestors::of(catalog, name).names().all(is_seen)
}

/// The tables whose changes can cascade to one table.
#[derive(Clone, Debug, Default)]
pub struct Ancestors(BTreeMap<TableName, Triggers>);

/// The changes of a table that cascade.
#[derive(Clone, Debug, Default)]
struct Triggers {
    deletes: bool,
    updates_of: Vec<String>,
}

impl Ancestors {
    pub fn of(catalog: &Catalog, name: &TableName) -> Self {
        let (mut found, mut open) = (BTreeMap::<_, Triggers>::new(), vec![name.clone()]);
        while let Some(child) = open.pop() {
            for Reference { key, .. } in cascading_keys(catalog, &child) {
                open.extend((!found.contains_key(&key.parent)).then(|| key.parent.clone()));
                let triggers = found.entry(key.parent.clone()).or_default();
                triggers.deletes |= key.on_delete != ReferenceAction::Restrict;
                if key.on_update != ReferenceAction::Restrict {
                    triggers.updates_of.extend(key.parent_columns.iter().cloned());
                }
            }
        }
        Self(found)
    }

    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.0.keys()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What `change` does, if that may have changed the table without a trace in the binlog.
    pub fn cascade_of(&self, change: &Change) -> Option<Operation> {
        let Body::Rows(plan, rows) = &change.body else { return None };
        let triggers = self.0.get(&plan.name).filter(|_| rows.hides_cascades())?;
        if rows.operation == Operation::Delete {
            return triggers.deletes.then_some(Operation::Delete);
        }
        let places: Vec<_> =
            triggers.updates_of.iter().filter_map(|name| plan.table.place_of(name)).collect();
        let mut has_changed = false;
        let decoded = rows.decode(&plan.layout, &mut Row::default(), |row| {
            has_changed |= row.after.iter().any(|cell| cell.updated && places.contains(&cell.column));
        });
        (has_changed || decoded.is_err()).then_some(Operation::Update)
    }
}
