//! What a statement means for the copies of its tables.

use std::sync::Arc;

use canal_schema::{Column, Definition, ForeignKey, Generated, Key, KeyKind, SchemaChange, Table, TableName};

use super::column::{constant_default, prints_alike, widens};
use super::routes::{Placement, Sharing};
use super::shape::Shape;
use crate::{FilterError, FilterSettings};

type Result<T = ()> = std::result::Result<T, FilterError>;

/// One step that a copy must take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Revision {
    /// The table exists from now on.
    Create(Arc<Shape>),
    Alter {
        before: Arc<Shape>,
        after: Arc<Shape>,
        /// For each column of `after`, the place in `before` of the one whose values it keeps.
        origins: Vec<Option<usize>>,
        /// The other columns have their [`constant_default`]. If not, a `Recopy` follows.
        has_defaults: bool,
    },
    Rename {
        from: Placement,
        to: Placement,
    },
    Empty(Placement),
    Drop(Placement),
    /// All rows come again, and the table may have changed in any way.
    Reload {
        shape: Arc<Shape>,
        is_by_statement: bool,
    },
    /// For the stream: the statement may have done anything to this table, or nothing, so it must be copied anew.
    Doubt(TableName),
    /// For the stream: it must copy the rows of this table of the source again.
    Recopy(TableName),
}

/// `may_refill` says whether the statement has redefined a column of this name.
pub fn revisions(
    changes: &[SchemaChange],
    may_refill: &dyn Fn(&str) -> bool,
    filter: &FilterSettings,
) -> Result<Vec<Revision>> {
    let mut reviser = Reviser { filter, may_refill, steps: Vec::new() };
    if filter.target.is_some() && !reviser.swap(changes)? {
        changes.iter().try_for_each(|change| reviser.follow(change))?;
    }
    Ok(reviser.steps)
}

/// Whether rows that are stored with their columns' names stay as they are, but for new columns that are NULL.
fn keeps_rows(before: &Shape, after: &Shape, origins: &[Option<usize>]) -> bool {
    let is_unchanged =
        |(column, origin): (&Column, &Option<usize>)| match origin.map(|it| &before.table.columns[it]) {
            Some(old) => old.name == column.name && prints_alike(old, column),
            None => constant_default(column) == Some(None),
        };
    origins.iter().flatten().count() == before.table.columns.len()
        && after.table.columns.iter().zip(origins).all(is_unchanged)
}

struct Reviser<'a> {
    filter: &'a FilterSettings,
    may_refill: &'a dyn Fn(&str) -> bool,
    steps: Vec<Revision>,
}

impl Reviser<'_> {
    /// `None` for a table that is not followed.
    fn place(&self, name: &TableName) -> Result<Option<Placement>> {
        match &self.filter.target {
            Some(rules) if self.filter.passes(&name.database, &name.table)? => rules.place(name).map(Some),
            _ => Ok(None),
        }
    }

    fn shape(&self, name: &TableName, definition: &Definition) -> Result<Option<Arc<Shape>>> {
        match definition {
            Definition::Known(table) if self.place(name)?.is_some() => {
                Ok(Some(Shape::new(name, table, self.filter)?.into()))
            }
            _ => Ok(None),
        }
    }

    fn recopies_altered(&self) -> bool {
        self.filter.target.as_ref().is_some_and(|rules| rules.recopies_altered)
    }

    fn push(&mut self, step: fn(Placement) -> Revision, name: &TableName) -> Result {
        self.steps.extend(self.place(name)?.map(step));
        Ok(())
    }

    fn follow(&mut self, change: &SchemaChange) -> Result {
        match change {
            SchemaChange::CreateDatabase { .. } | SchemaChange::AlterDatabase { .. } => Ok(()),
            SchemaChange::DropDatabase { tables, .. } => {
                tables.iter().try_for_each(|it| self.push(Revision::Drop, it))
            }
            SchemaChange::CreateTable { name, definition } => {
                self.steps.extend(self.shape(name, definition)?.map(Revision::Create));
                Ok(())
            }
            SchemaChange::AlterTable { name, before, after, origins } => {
                self.alter(name, before, after, origins, false)
            }
            SchemaChange::RenameTable { from, to, definition } => self.rename(from, to, definition),
            SchemaChange::TruncateTable { name } => self.push(Revision::Empty, name),
            SchemaChange::ReplaceRows { name } => {
                self.push(Revision::Empty, name)?;
                self.push(|it| Revision::Recopy(it.source), name)
            }
            SchemaChange::DropTable { name } => self.push(Revision::Drop, name),
        }
    }

    fn reload(&mut self, name: &TableName, definition: &Definition) -> Result {
        let Some(shape) = self.shape(name, definition)? else {
            return self.push(|it| Revision::Doubt(it.source), name);
        };
        self.steps.push(Revision::Reload { shape, is_by_statement: true });
        self.steps.push(Revision::Recopy(name.clone()));
        Ok(())
    }

    /// `origins` is as in [`SchemaChange::AlterTable`]. With `is_guess`, a new column may have an old one's values.
    fn alter(
        &mut self,
        name: &TableName,
        old: &Definition,
        new: &Definition,
        origins: &[Option<usize>],
        is_guess: bool,
    ) -> Result {
        let (Some(before), Some(after), Definition::Known(old_table), Definition::Known(new_table)) =
            (self.shape(name, old)?, self.shape(name, new)?, old, new)
        else {
            return self.reload(name, new);
        };
        let (mut kept, mut is_stale) = (vec![None; after.table.columns.len()], false);
        for (stored, (origin, place)) in origins.iter().zip(&after.places).enumerate() {
            let keeps_values =
                origin.is_some_and(|origin| self.keeps_values(old_table, origin, new_table, stored));
            let Some(place) = *place else {
                // A condition may test the column.
                if !keeps_values && self.filter.rows.tests_rows_of(name) {
                    return self.reload(name, new);
                }
                continue;
            };
            let (column, is_masked) = (&after.table.columns[place], after.masked.contains(&place));
            kept[place] = origin.and_then(|origin| before.places[origin]).filter(|&earlier| {
                let was = &before.table.columns[earlier];
                keeps_values
                    && before.masked.contains(&earlier) == is_masked
                    && (!is_masked || was.kind == column.kind)
                    // In a merged table, the other shards go on under the old name.
                    && (was.name == column.name || after.placement.sharing == Sharing::Never)
            });
            // Without its values, no cascade could find the rows that it deletes.
            let refers =
                |key: &ForeignKey| key.cascades() && key.columns.contains(&new_table.columns[stored].name);
            if origin.is_some()
                && kept[place].is_none()
                && new_table.foreign_keys.iter().flatten().any(refers)
            {
                return self.reload(name, new);
            }
            is_stale |= match (kept[place], origin) {
                // Outside strict mode, NULL becomes zero.
                (Some(earlier), _) => before.table.columns[earlier].nullable && !column.nullable,
                (None, Some(_)) => true,
                (None, None) => {
                    is_guess || constant_default(column).is_none_or(|value| value.is_some() && is_masked)
                }
            };
        }
        if let Some(place) = after.source_place() {
            kept[place] = before.source_place();
        }
        is_stale |= self.recopies_altered() && !keeps_rows(&before, &after, &kept);
        let keeps_key = after.key.iter().map(|&place| kept[place]).eq(before.key.iter().copied().map(Some));
        if !keeps_key || is_stale && (after.key.is_empty() || self.filter.rows.tests_rows_of(name)) {
            return self.reload(name, new);
        }
        // Another shard may have brought the column already, and no UPDATE could find just these rows.
        let needs_rows = kept.contains(&None) && after.placement.is_merged_blindly() && !after.key.is_empty();
        if before.table != after.table || is_stale || kept.contains(&None) {
            self.steps.push(Revision::Alter { before, after, origins: kept, has_defaults: !is_stale });
        }
        self.steps.extend((is_stale || needs_rows).then(|| Revision::Recopy(name.clone())));
        Ok(())
    }

    fn keeps_values(&self, old: &Table, origin: usize, new: &Table, place: usize) -> bool {
        let (old, new) = (&old.columns[origin], &new.columns[place]);
        let is_computed = matches!(new.generated, Generated::Virtual | Generated::Stored);
        // An AUTO_INCREMENT that is added numbers the rows that hold 0.
        let is_numbered =
            new.default == canal_schema::ColumnDefault::AutoIncrement && old.default != new.default;
        widens(old, new) && !((is_computed || is_numbered) && (self.may_refill)(&new.name))
    }

    fn rename(&mut self, old: &TableName, new: &TableName, definition: &Definition) -> Result {
        let tests_rows = [old, new].iter().any(|name| self.filter.rows.tests_rows_of(name));
        if let (Some(before), Some(after)) = (self.shape(old, definition)?, self.shape(new, definition)?)
            && (&before.table, &before.masked) == (&after.table, &after.masked)
            && before.placement.sharing.max(after.placement.sharing) == Sharing::Never
            && !tests_rows
            && !self.recopies_altered()
        {
            self.steps.push(Revision::Rename { from: before.placement.clone(), to: after.placement.clone() });
            return Ok(());
        }
        self.push(Revision::Drop, old)?;
        self.steps.extend(self.shape(new, definition)?.map(Revision::Create));
        self.push(|it| Revision::Recopy(it.source), new)
    }

    /// gh-ost and pt-online-schema-change fill a new table with the rows of the old, and then swap the two.
    /// Where the target has no copy of the new one to swap in, that is an ALTER. Returns whether this is such.
    fn swap(&mut self, changes: &[SchemaChange]) -> Result<bool> {
        use SchemaChange::RenameTable;
        let renames: Vec<_> = changes.iter().filter(|it| matches!(it, RenameTable { .. })).collect();
        let [
            RenameTable { from: name, to: retired, definition: old },
            RenameTable { from: ghost, to, definition: new },
        ] = renames[..]
        else {
            return Ok(false);
        };
        let stem = ghost.table.strip_suffix("_gho").or_else(|| ghost.table.strip_suffix("_new"));
        let is_ghost = |stem: &str| {
            stem.starts_with('_') && stem.trim_start_matches('_') == name.table.trim_start_matches('_')
        };
        let (Definition::Known(before), Definition::Known(after)) = (old, new) else { return Ok(false) };
        if to != name || ghost.database != name.database || !stem.is_some_and(is_ghost) {
            return Ok(false);
        }
        let mut trial = Self { steps: Vec::new(), ..*self };
        changes.iter().try_for_each(|change| trial.follow(change))?;
        if !trial.steps.contains(&Revision::Recopy(name.clone())) {
            return Ok(false);
        }

        let origins: Vec<_> = after.columns.iter().map(|column| before.place_of(&column.name)).collect();
        let may_rename = origins.iter().flatten().count() < before.columns.len();
        let is_new =
            |key: &Key| key.kind == KeyKind::Unique && !before.unique_keys().any(|it| it.parts == key.parts);
        let is_recollated = |key: &Key| {
            let collation = |table: &Table, name: &String| table.column(name).map(|it| it.collation.clone());
            let mut names = key.parts.iter().flat_map(|part| &part.column);
            matches!(key.kind, KeyKind::Primary | KeyKind::Unique)
                && names.any(|it| collation(before, it) != collation(after, it))
        };
        // Both tools drop the rows that a unique key no longer allows. If nothing is altered, it is the rows that differ.
        if after.keys.iter().any(|key| is_new(key) || is_recollated(key))
            || (&before.columns, &before.keys) == (&after.columns, &after.keys)
        {
            self.reload(name, new)?;
        } else {
            let mut unknown_statement =
                Reviser { may_refill: &|_| true, steps: Vec::new(), filter: self.filter };
            unknown_statement.alter(name, old, new, &origins, may_rename)?;
            self.steps = unknown_statement.steps;
        }
        self.push(Revision::Drop, ghost)?;
        self.steps.extend(self.shape(retired, old)?.map(Revision::Create));
        self.push(|it| Revision::Recopy(it.source), retired)?;
        Ok(true)
    }
}
