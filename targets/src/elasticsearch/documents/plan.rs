//! A definition, fitted to the tables as the source has them now: which statements find and build its documents.
//! No I/O.

use canal_model::RowKey;
use canal_model::finding::{Concern, Finding};
use canal_model::sql::quote_name;
use canal_model::target::integer_range;
use canal_schema::{Catalog, Column, KeyKind, Table};

use super::definition::Definition;
use super::literals::{among, is_exact, is_like_its_literal, listed, quoted};
use super::select::Link;
use crate::inventory::known;
use crate::{Failure, Result};

/// How the documents that a main row has had are found, so that those which it no longer has can be removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Former {
    /// The id and the routing are columns of the row.
    Plain,
    /// The source computes them from columns of the row.
    Computed,
    /// They depend on more. So each document has the row's key in a field, which the index is searched for.
    Searched,
}

pub(super) struct Plan {
    pub(super) definition: Definition,
    /// Of each of the SELECT's tables.
    pub(super) tables: Vec<std::sync::Arc<Table>>,
    /// The columns of the main table by which documents are built. All rows that can give one id agree in them.
    pub(super) key: Vec<Column>,
    pub(super) former: Former,
}

/// Whether an index of `table` can find the rows with given values in `columns`.
fn is_indexed(table: &Table, columns: &[impl AsRef<str>]) -> bool {
    let leads = |name: &String| columns.iter().any(|it| table.place_of(it.as_ref()) == table.place_of(name));
    let keys = table.keys.iter().filter(|key| key.kind != KeyKind::Search && !key.hashed);
    keys.filter_map(|key| key.parts.first()?.column.as_ref()).any(leads)
}

impl Plan {
    /// `definition` was made with `catalog`.
    pub(super) fn new(definition: Definition, catalog: &Catalog) -> Result<Self> {
        let (select, mut tables) = (&definition.select, Vec::new());
        for table in &select.tables {
            let found = catalog.table(&table.name).and_then(|it| known(&table.name, it).ok());
            tables.push(found.cloned().ok_or_else(|| {
                Failure::Transient(format!(
                    "{} is missing, a view, or hidden from the account; make it, or correct the SELECT",
                    table.name
                ))
            })?);
        }
        let (main, id) = (&tables[0], &select.items[definition.id]);
        let row_key: Vec<_> = RowKey::of(main).columns().iter().map(|&place| &main.columns[place]).collect();
        let address: Vec<_> =
            definition.address_columns().iter().filter_map(|name| main.column(name)).collect();
        let items = || definition.address().map(|item| &select.items[item]);
        let former = match () {
            () if items().flat_map(|it| &it.inputs).any(|it| it.as_ref().is_none_or(|it| it.table != 0)) => {
                Former::Searched
            }
            () if items().all(|it| it.plain.is_some()) && address.iter().all(|it| is_exact(it)) => {
                Former::Plain
            }
            () if address.iter().all(|it| is_like_its_literal(it)) => Former::Computed,
            () => Former::Searched,
        };
        let is_in_id = |column: &&Column| {
            id.inputs.iter().flatten().any(|it| it.table == 0 && main.column(&it.name) == Some(*column))
        };
        let key: Vec<&Column> = match former {
            Former::Searched if row_key.is_empty() => {
                address.iter().copied().filter(|it| is_exact(it)).collect()
            }
            Former::Searched => row_key.iter().copied().filter(|it| is_exact(it)).collect(),
            _ if !row_key.is_empty() && row_key.iter().all(is_in_id) => row_key.clone(),
            _ => address.iter().copied().filter(is_in_id).collect(),
        };
        if key.is_empty() {
            return Err(Failure::Transient(format!(
                "neither the id nor a key tells the rows of {} apart; correct the id, or give the table a primary key",
                select.tables[0].name
            )));
        }
        let is_grouped = |column: &&Column| {
            let mut plain = select.groups.iter().filter_map(|it| it.plain.as_ref());
            plain.any(|it| it.table == 0 && main.column(&it.name) == Some(*column))
        };
        let keeps_rows_apart = select.groups.is_empty()
            || key.iter().all(is_grouped)
            || !row_key.is_empty() && row_key.iter().all(is_grouped)
            || former != Former::Searched && select.groups.iter().any(|it| it.sql == id.sql);
        let key: Vec<_> = key.into_iter().cloned().collect();
        if !keeps_rows_apart {
            let names = listed(&select.tables[0].alias, &Vec::from_iter(key.iter().map(|it| &it.name)));
            return Err(Failure::Definite(format!(
                "a group may take in several main rows; add {names} to GROUP BY"
            )));
        }
        Ok(Self { definition, tables, key, former })
    }

    pub(super) fn key_names(&self) -> Vec<&str> {
        self.key.iter().map(|it| &*it.name).collect()
    }

    /// The key's columns, as the outermost SELECT calls them.
    pub(super) fn key_items(&self) -> Vec<String> {
        self.key.iter().map(|it| listed(&self.definition.select.tables[0].alias, &[&it.name])).collect()
    }

    /// The SELECT, with `more` items, for the main rows that have these `keys`.
    pub(super) fn building(&self, more: &[String], keys: &[&str]) -> String {
        let select = &self.definition.select;
        select.sql(more, |table| self.narrowed(table, &select.tables[table].alias, keys))
    }

    /// A test for the rows of `table` that can count for those.
    fn narrowed(&self, table: usize, alias: &str, keys: &[&str]) -> String {
        let select = &self.definition.select;
        let Some(Link { own, parent, theirs, .. }) = &select.links[table] else {
            return among(&listed(alias, &self.key_names()), keys);
        };
        let is_integer = |column: Option<&Column>| column.and_then(integer_range).is_some();
        let is_key = *parent == 0
            && theirs.iter().map(|name| self.tables[0].column(name)).eq(self.key.iter().map(Some))
            && own
                .iter()
                .map(|name| self.tables[table].column(name))
                .chain(self.key.iter().map(Some))
                .all(is_integer);
        if is_key {
            return among(&listed(alias, own), keys);
        }
        let (from, test) = (quoted(&select.tables[*parent].name), self.narrowed(*parent, "", keys));
        format!("({}) IN (SELECT {} FROM {from} WHERE {test})", listed(alias, own), listed("", theirs))
    }

    /// A test for the main rows that depend on rows which have these `values` in the columns of `link`.
    pub(super) fn depending(&self, link: &Link, values: &[&str]) -> String {
        let (select, mut test) = (&self.definition.select, among(&listed("", &link.theirs), values));
        let mut parent = link.parent;
        while let Some(link) = &select.links[parent] {
            let (theirs, own, from) =
                (listed("", &link.theirs), listed("", &link.own), quoted(&select.tables[parent].name));
            test = format!("({theirs}) IN (SELECT {own} FROM {from} WHERE {test})");
            parent = link.parent;
        }
        test
    }

    fn address_items(&self) -> Vec<String> {
        let items = self.definition.address().map(|item| self.definition.select.items[item].sql.clone());
        items.filter(|_| self.former != Former::Searched).collect()
    }

    /// Selects the keys of the main rows that meet `test`, and unless documents are searched, their ids and routings.
    pub(super) fn listing(&self, test: &str) -> String {
        let (main, items) =
            (&self.definition.select.tables[0], [self.key_items(), self.address_items()].concat());
        format!(
            "SELECT {} FROM {} AS {} WHERE {test}",
            items.join(", "),
            quoted(&main.name),
            quote_name(&main.alias)
        )
    }

    /// Selects each key once.
    pub(super) fn listing_keys(&self) -> String {
        format!(
            "SELECT DISTINCT {} FROM {}",
            listed("", &self.key_names()),
            quoted(&self.definition.select.tables[0].name)
        )
    }

    /// As [`Self::listing`], for rows that may be gone. Each of `rows` lists literals for the address's columns.
    pub(super) fn computing(&self, rows: &[&str]) -> String {
        let items = [self.key_items(), self.address_items()].concat().join(", ");
        let (alias, rows) =
            (quote_name(&self.definition.select.tables[0].alias), rows.join(" UNION ALL SELECT "));
        format!("SELECT {items} FROM (SELECT {rows}) AS {alias}")
    }

    /// A warning for each change that would be costly to follow.
    pub(super) fn advice(&self, concern: &Concern) -> Vec<Finding> {
        let (select, index, mut findings) = (&self.definition.select, &self.definition.index, Vec::new());
        let mut needs = vec![(0, Vec::from_iter(self.key.iter().map(|it| it.name.to_lowercase())))];
        for (table, link) in select.links.iter().enumerate().skip(1) {
            let Some(link) = link else {
                let message = format!(
                    "each change of {} builds all documents of {index} again",
                    select.tables[table].name
                );
                findings.push(
                    Finding::warning(concern.clone(), message)
                        .remedy("unless it seldom changes, join it by equal columns"),
                );
                continue;
            };
            needs.extend([(table, link.own.clone()), (link.parent, link.theirs.clone())]);
        }
        let lacking = needs.into_iter().filter(|(table, columns)| !is_indexed(&self.tables[*table], columns));
        let lacking =
            lacking.map(|(table, columns)| ((&select.tables[table].name, columns), &self.tables[table]));
        for ((name, columns), table) in std::collections::BTreeMap::from_iter(lacking) {
            let part = |name: &String| match table.column(name).map(|it| &it.kind) {
                Some(canal_schema::Kind::Text { .. } | canal_schema::Kind::Blob { .. }) => {
                    quote_name(name) + "(100)"
                }
                _ => quote_name(name),
            };
            let parts = columns.iter().map(part).collect::<Vec<_>>().join(", ");
            let message = format!(
                "no index finds the rows of {name} by {}, so keeping {index} current reads the whole table",
                columns.join(", ")
            );
            let finding = Finding::warning(concern.clone(), message).remedy("add one at the source");
            findings.push(finding.sql([format!("ALTER TABLE {} ADD INDEX ({parts})", quoted(name))]));
        }
        findings
    }
}
