//! A document's SELECT: its items, its tables, and how each of those leads back to the main one. No I/O.

use std::collections::BTreeSet;

use canal_schema::{Catalog, TableName};

use super::parse::parse;
use super::walk::{Equality, Item, MARK, Mention, Walk};

const MAX_SQL_BYTES: usize = 32 << 10;

/// A row of a table counts only for documents in which `theirs`, of the table `parent`, equal its `own` columns.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) own: Vec<String>,
    pub(super) parent: usize,
    pub(super) theirs: Vec<String>,
    /// The table is in a joined subquery, which may leave out the rows that do not count.
    pub(super) narrows: bool,
}

pub(super) struct Select {
    /// The main table comes first. A table is here once for each time that it is named.
    pub(super) tables: Vec<Mention>,
    /// For each of those. A table without one may count for any document.
    pub(super) links: Vec<Option<Link>>,
    pub(super) items: Vec<Item>,
    /// What the outer SELECT groups by.
    pub(super) groups: Vec<Item>,
    /// SQL and marks in turn. A mark is the number of a scope, for a test in its WHERE, or empty for more items.
    template: String,
}

/// Links each table to one that is linked already, so that all links lead to the main table.
fn links(count: usize, equalities: &[Equality]) -> Vec<Option<Link>> {
    let mut links: Vec<Option<Link>> = vec![None; count];
    let link_of = |table: usize, links: &[Option<Link>]| {
        let candidate = |parent: usize| {
            let found: Vec<_> =
                equalities.iter().filter(|it| (it.own.table, it.other.table) == (table, parent)).collect();
            (!found.is_empty()).then(|| Link {
                own: found.iter().map(|it| it.own.name.clone()).collect(),
                parent,
                theirs: found.iter().map(|it| it.other.name.clone()).collect(),
                narrows: found.iter().all(|it| it.narrows),
            })
        };
        let parents = (0..count).filter(|&parent| parent == 0 || links[parent].is_some());
        parents.filter_map(candidate).max_by_key(|link| link.own.len())
    };
    while let Some((table, link)) = (1..count)
        .filter(|&table| links[table].is_none())
        .find_map(|table| Some((table, link_of(table, &links)?)))
    {
        links[table] = Some(link);
    }
    links
}

impl Select {
    /// With no `catalog`, a column that is not qualified counts as one of every table that it could belong to.
    pub(super) fn new(sql: &str, database: Option<&str>, catalog: Option<&Catalog>) -> Result<Self, String> {
        if sql.len() > MAX_SQL_BYTES || sql.contains(MARK) {
            return Err(format!("the SELECT may have {} KiB at most, and no NUL", MAX_SQL_BYTES >> 10));
        }
        let mut query = parse(sql)?;
        let mut walk = Walk::new(database, catalog);
        let (items, groups) = walk.outermost(&mut query)?;
        let links = links(walk.tables.len(), &walk.equalities);
        Ok(Self { tables: walk.tables, links, items, groups, template: query.to_string() })
    }

    /// The place of the item that a setting calls `name`.
    pub(super) fn item(&self, name: &str) -> Option<usize> {
        self.items.iter().position(|item| item.name.to_lowercase() == name.trim().to_lowercase())
    }

    /// Each table once, the main one first, with the columns that are read of it.
    pub(super) fn read(&self) -> Vec<(TableName, BTreeSet<String>)> {
        let mut read = Vec::<(TableName, BTreeSet<String>)>::new();
        for table in &self.tables {
            match read.iter_mut().find(|(name, _)| *name == table.name) {
                Some((_, columns)) => columns.extend(table.columns.iter().cloned()),
                None => read.push((table.name.clone(), table.columns.clone())),
            }
        }
        read
    }

    /// The SELECT with `more` items. `narrowed` gives a test for the rows of a table, for the main one and for each
    /// that is in a joined subquery: the server would otherwise work those out whole.
    pub(super) fn sql(&self, more: &[String], narrowed: impl Fn(usize) -> String) -> String {
        let mut sql = String::new();
        for (number, piece) in self.template.split(MARK).enumerate() {
            if number % 2 == 0 {
                sql += piece;
            } else if let Ok(scope) = piece.parse::<usize>() {
                let narrows =
                    |table: usize| table == 0 || self.links[table].as_ref().is_some_and(|it| it.narrows);
                for table in
                    (0..self.tables.len()).filter(|&it| self.tables[it].scope == scope && narrows(it))
                {
                    sql.extend([&*narrowed(table), " AND "]);
                }
                sql += "TRUE";
            } else {
                sql.extend(more.iter().flat_map(|item| [item, ", "]));
                sql += "NULL";
            }
        }
        sql
    }
}
