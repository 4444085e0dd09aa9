//! Applies the clauses of one statement to a table, in the server's order of evaluation.
//!
//! DROP, CHANGE, MODIFY and RENAME all name columns as they were before the statement, which is how two
//! columns can swap names. Only then are new and moved columns placed, from left to right, and AFTER sees
//! the new names. Keys come last.

use std::collections::HashSet;

use canal_charset::Charset;

use crate::column::{Column, Kind, SystemTime};
use crate::keys;
use crate::session::{Dialect, lower_case, same_name};
use crate::syntax::{Alteration, CharsetChoice, ColumnSpec, Place, Result, Target};
use crate::table::{Period, Table};

/// What a statement takes from outside its table.
pub(crate) struct Context {
    pub dialect: Dialect,
    /// The default of the table's database, or why it is not known.
    pub database_charset: Result<Charset>,
}

/// A column of the new table.
struct Slot<'a> {
    column: Column,
    /// Its name in the old table.
    was: Option<&'a str>,
}

impl Alteration {
    /// The table that CREATE TABLE makes of these clauses.
    pub(crate) fn create(&self, context: &Context) -> Result<Table> {
        if self.columns.is_empty() {
            return Err("its CREATE TABLE lists no columns".into());
        }
        let mut clauses = self.clone();
        clauses.default_charset.get_or_insert(CharsetChoice::Inherited);
        clauses.system_versioning = self.system_versioning.or(self.versions_a_column.then_some(true));
        clauses.rewrite(&Table::default(), context)
    }

    /// The table that ALTER TABLE makes of `old`.
    pub(crate) fn alter(&self, old: &Table, context: &Context) -> Result<Table> {
        let clauses = self.without_idle_clauses(old);
        if clauses.is_empty() { Ok(old.clone()) } else { clauses.rewrite(old, context) }
    }

    /// Settles MariaDB's IF EXISTS and IF NOT EXISTS, which look at the old table.
    fn without_idle_clauses(&self, old: &Table) -> Self {
        let applies = |target: &Target| !target.if_exists || old.column(&target.name).is_some();
        let mut clauses = Self { columns: Vec::new(), ..self.clone() };
        clauses.dropped_columns.retain(applies);
        clauses.renamed_columns.retain(|(target, _)| applies(target));
        for spec in &self.columns {
            let listed = || clauses.columns.iter().any(|earlier| same_name(&earlier.name, &spec.name));
            let exists = spec.if_not_exists && (old.column(&spec.name).is_some() || listed());
            if !exists && spec.replaces.as_ref().is_none_or(applies) {
                clauses.columns.push(spec.clone());
            }
        }
        keys::drop_idle_clauses(&mut clauses, old);
        clauses
    }

    fn is_empty(&self) -> bool {
        self.columns.is_empty()
            && self.dropped_columns.is_empty()
            && self.renamed_columns.is_empty()
            && self.keys.is_empty()
            && self.dropped_keys.is_empty()
            && self.dropped_constraints.is_empty()
            && self.renamed_keys.is_empty()
            && self.convert_to.is_none()
            && self.system_versioning.is_none()
            && self.period.is_none()
            && self.dropped_period.is_none()
            && !self.rewrites
    }

    /// Writes the definition anew, as the server does even for a clause that changes nothing.
    pub(crate) fn rewrite(&self, old: &Table, context: &Context) -> Result<Table> {
        let dialect = context.dialect;
        let choose = |choice| match choice {
            CharsetChoice::Named(charset) => Ok(charset),
            CharsetChoice::Inherited => context.database_charset.clone(),
            CharsetChoice::Withheld => {
                Err("the binlog omits the charset of a CREATE TABLE ... SELECT in this sql_mode".into())
            }
        };
        let forced =
            self.convert_to.map(choose).transpose().map_err(|why| format!("it was converted, but {why}"))?;
        let default = if dialect.mariadb {
            self.default_charset.or(self.convert_to)
        } else {
            self.convert_to.or(self.default_charset)
        };
        let charset = match default {
            Some(choice) => choose(choice),
            None => old.charset.ok_or_else(|| "the table's default charset is not known".into()),
        };
        let resolve = |spec: &ColumnSpec| {
            let replaced = spec.replaces.as_ref().and_then(|target| old.column(&target.name));
            spec.resolve(replaced, &charset, forced, dialect)
        };

        let (mut slots, mut implicit) = self.surviving_columns(old, &resolve, forced, dialect)?;
        self.place_columns(&mut slots, old, &resolve, dialect)?;
        let versioned = slots.iter().any(|slot| slot.column.system_time.is_some()) || !implicit.is_empty();
        if self.system_versioning == Some(true) && !versioned {
            implicit = ["row_start", "row_end"].map(|name| implicit_system_time(name, dialect)).into();
        }

        // A column that is dropped and added again under its name stays in its keys.
        let new_name = |old_name: &str| {
            let slot = slots.iter().find(|slot| same_name(slot.was.unwrap_or(&slot.column.name), old_name));
            slot.map(|slot| slot.column.name.clone())
        };
        let mut table = Table {
            columns: slots.iter().map(|slot| slot.column.clone()).chain(implicit).collect(),
            keys: Vec::new(),
            charset: charset.clone().ok(),
            engine: self.engine.clone().or_else(|| old.engine.clone()).filter(|engine| engine != "innodb"),
            period: self.new_period(old, &new_name),
        };
        check_names(&table.columns)?;
        if let Some(Period { start, end, .. }) = &table.period {
            let in_period =
                |column: &&mut Column| same_name(&column.name, start) || same_name(&column.name, end);
            table.columns.iter_mut().filter(in_period).for_each(|column| column.nullable = false);
        }
        keys::rebuild(&mut table, old, self, &new_name, dialect)?;
        Ok(table)
    }

    /// The old columns that stay, in their old order, and apart from them the implicit ones that go last.
    fn surviving_columns<'a>(
        &self,
        old: &'a Table,
        resolve: &impl Fn(&ColumnSpec) -> Result<Column>,
        forced: Option<Charset>,
        dialect: Dialect,
    ) -> Result<(Vec<Slot<'a>>, Vec<Column>)> {
        let targets =
            self.dropped_columns.iter().chain(self.renamed_columns.iter().map(|(target, _)| target));
        for target in targets {
            old.column(&target.name).ok_or_else(|| no_such_column(&target.name))?;
        }
        let unversioned = self.system_versioning == Some(false);
        let (mut slots, mut implicit) = (Vec::new(), Vec::new());
        for column in old.columns.iter().filter(|column| !column.internal) {
            let is_this = |target: &Target| same_name(&target.name, &column.name);
            let column_now = if column.system_time == Some(SystemTime::Implicit) {
                implicit.extend((!unversioned).then(|| column.clone()));
                continue;
            } else if self.dropped_columns.iter().any(is_this) {
                // While the table stays versioned, such a column only goes into hiding, where it is.
                let name = match column.system_time {
                    Some(SystemTime::RowStart) if !unversioned => "row_start",
                    Some(SystemTime::RowEnd) if !unversioned => "row_end",
                    _ => continue,
                };
                let hidden =
                    Column { name: name.into(), system_time: Some(SystemTime::Implicit), ..column.clone() };
                slots.push(Slot { column: hidden, was: None });
                continue;
            } else if let Some(spec) =
                self.columns.iter().find(|spec| spec.replaces.as_ref().is_some_and(is_this))
            {
                resolve(spec)?
            } else {
                let mut kept = column.clone();
                if let Some((_, name)) = self.renamed_columns.iter().find(|(target, _)| is_this(target)) {
                    kept.name.clone_from(name);
                }
                if let Some(charset) = forced {
                    kept.convert(charset, dialect);
                }
                kept.set_old_temporal(false);
                kept
            };
            slots.push(Slot { column: column_now, was: Some(&column.name) });
        }
        Ok((slots, implicit))
    }

    /// Adds the new columns and moves those with FIRST or AFTER.
    fn place_columns(
        &self,
        slots: &mut Vec<Slot>,
        old: &Table,
        resolve: &impl Fn(&ColumnSpec) -> Result<Column>,
        dialect: Dialect,
    ) -> Result<()> {
        for spec in &self.columns {
            let slot = match &spec.replaces {
                None => Slot { column: resolve(spec)?, was: None },
                Some(target) => {
                    let replaced = |slot: &Slot| slot.was.is_some_and(|was| same_name(was, &target.name));
                    let added = |slot: &Slot| slot.was.is_none() && same_name(&slot.column.name, &spec.name);
                    let is_first = |other: &&ColumnSpec| {
                        other.replaces.as_ref().is_some_and(|other| same_name(&other.name, &target.name))
                    };
                    let first =
                        self.columns.iter().find(is_first).is_some_and(|first| std::ptr::eq(first, spec));
                    match (slots.iter().position(replaced).filter(|_| first), slots.iter().position(added)) {
                        (Some(_), _) if spec.place.is_none() => continue,
                        (Some(at), _) => slots.remove(at),
                        // MariaDB lets a clause redefine a column that an earlier one added.
                        (None, Some(at)) if dialect.mariadb => {
                            slots.remove(at);
                            Slot { column: resolve(spec)?, was: None }
                        }
                        _ if old.column(&target.name).is_some() => {
                            return Err(format!("a statement changed its column `{}` twice", target.name));
                        }
                        _ => return Err(no_such_column(&target.name)),
                    }
                }
            };
            let at = match &spec.place {
                None => slots.len(),
                Some(Place::First) => 0,
                Some(Place::After(name)) => {
                    let before = slots.iter().position(|slot| same_name(&slot.column.name, name));
                    before.ok_or_else(|| no_such_column(name))? + 1
                }
            };
            slots.insert(at, slot);
        }
        Ok(())
    }

    fn new_period(&self, old: &Table, new_name: &impl Fn(&str) -> Option<String>) -> Option<Period> {
        let dropped = |period: &&Period| self.dropped_period.iter().any(|name| same_name(name, &period.name));
        match old.period.as_ref().filter(|period| !dropped(period)) {
            Some(kept) => Some(Period {
                name: kept.name.clone(),
                start: new_name(&kept.start)?,
                end: new_name(&kept.end)?,
            }),
            None => self.period.clone(),
        }
    }
}

fn implicit_system_time(name: &str, dialect: Dialect) -> Column {
    let column = Column::new(name, Kind::Timestamp { precision: 6 }, false, None, dialect);
    Column { nullable: false, system_time: Some(SystemTime::Implicit), ..column }
}

/// The server ran the statement, so a clash shows that the old definition was not the server's.
fn check_names(columns: &[Column]) -> Result<()> {
    let mut names = HashSet::new();
    match columns.iter().find(|column| !names.insert(lower_case(&column.name))) {
        Some(column) => Err(format!("a statement gave it a second column `{}`", column.name)),
        None if columns.is_empty() => Err("a statement left it with no columns".into()),
        None => Ok(()),
    }
}

pub(crate) fn no_such_column(name: &str) -> String {
    format!("a statement named its column `{name}`, which the known definition lacks")
}
