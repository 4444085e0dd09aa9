//! What a stream must know of a target whose documents are the rows of a SELECT.

use std::collections::BTreeSet;

use canal_schema::TableName;

use super::column::{integer_range, prints_alike};
use super::revision::Revision;

/// The tables of one SELECT, the main one first, each with the columns that are read, in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DocumentTables(pub Vec<(TableName, BTreeSet<String>)>);

/// Whether a SELECT that says `named` means `stored`. A server may keep all names in lower case.
pub fn is_same_table(stored: &TableName, named: &TableName) -> bool {
    let is_same = |stored: &str, named: &str| stored == named || stored == named.to_lowercase();
    is_same(&stored.table, &named.table) && is_same(&stored.database, &named.database)
}

/// The names, in lower case, under which a SELECT may find other values after an `Alter`.
pub fn changed_columns(revision: &Revision) -> BTreeSet<String> {
    let Revision::Alter { before, after, origins, .. } = revision else { return BTreeSet::new() };
    let (before, after) = (&before.table, &after.table);
    let is_kept = |name: &&String| {
        let (Some(earlier), Some(place)) = (before.place_of(name), after.place_of(name)) else {
            return false;
        };
        let (old, new) = (&before.columns[earlier], &after.columns[place]);
        let is_padded = [old, new].iter().any(|it| it.column_type.contains("zerofill"));
        origins[place] == Some(earlier)
            && (old.column_type == new.column_type || prints_alike(old, new) && !is_padded)
            && (old.charset, &old.collation) == (new.charset, &new.collation)
            && (new.nullable || !old.nullable)
    };
    let names = before.columns.iter().chain(&after.columns).map(|column| &column.name);
    names.filter(|name| !is_kept(name)).map(|name| name.to_lowercase()).collect()
}

/// Whether an `Alter` may change how the key of a row is written.
pub fn rewrites_key(revision: &Revision) -> bool {
    let Revision::Alter { before, after, .. } = revision else { return false };
    before.key.iter().zip(&after.key).any(|(old, new)| {
        let (old, new) = (&before.table.columns[*old], &after.table.columns[*new]);
        !prints_alike(old, new) && (integer_range(old).is_none() || integer_range(new).is_none())
    })
}

impl DocumentTables {
    fn columns(&self, name: &TableName) -> Option<&BTreeSet<String>> {
        self.0.iter().find(|(named, _)| is_same_table(name, named)).map(|(_, columns)| columns)
    }

    pub fn has(&self, name: &TableName) -> bool {
        self.columns(name).is_some()
    }

    pub fn is_main(&self, name: &TableName) -> bool {
        self.0.first().is_some_and(|(named, _)| is_same_table(name, named))
    }

    /// Whether a statement with these `revisions` may have changed documents.
    pub fn are_outdated_by(&self, revisions: &[Revision]) -> bool {
        let is_altered = |name: &TableName| {
            revisions
                .iter()
                .any(|it| matches!(it, Revision::Alter { after, .. } if after.placement.source == *name))
        };
        revisions.iter().any(|revision| match revision {
            Revision::Create(_) => false,
            Revision::Alter { after, .. }
                if self.is_main(&after.placement.source) && rewrites_key(revision) =>
            {
                true
            }
            Revision::Alter { after, .. } => self
                .columns(&after.placement.source)
                .is_some_and(|read| !read.is_disjoint(&changed_columns(revision))),
            Revision::Rename { from, to } => self.has(&from.source) || self.has(&to.source),
            Revision::Empty(placement) | Revision::Drop(placement) => self.has(&placement.source),
            Revision::Reload { shape, .. } => self.has(&shape.placement.source),
            Revision::Doubt(name) => self.has(name),
            // The `Alter` tells which columns that is for.
            Revision::Recopy(name) => self.has(name) && !is_altered(name),
        })
    }
}
