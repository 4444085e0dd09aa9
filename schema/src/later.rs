//! What later statements say about a table: what has become of it, and what it must have been before them.

use crate::catalog::Catalog;
use crate::column::{Column, Kind};
use crate::session::{Dialect, same_name};
use crate::statement::Statement;
use crate::syntax::{Action, Alteration, Body, KeySpec, PartSpec, Result};
use crate::table::{Definition, Key, Table, TableName};

/// How often a table is followed into a copy that took its place, as online schema changes do it.
const MAX_COPIES: u32 = 64;

/// A table before some DDL, as far as that DDL tells.
#[derive(Clone, Debug)]
pub struct Sketch {
    /// A column that was redefined is [unsure](Column::is_unsure).
    pub table: Table,
    /// The columns that were dropped or moved, and so have no known place.
    pub loose: Vec<Column>,
}

impl Sketch {
    pub fn is_exact(&self) -> bool {
        self.loose.is_empty() && !self.table.columns.iter().any(|column| column.is_unsure)
    }
}

/// What has become of a table.
#[derive(Debug, PartialEq)]
pub enum Fate {
    /// Its name now, and that of each column which it still has.
    Kept(TableName, Vec<Option<String>>),
    Dropped,
    /// Why it cannot be told.
    Unknown(String),
}

/// The way of one table through later statements.
struct Course<'a> {
    alterations: Vec<&'a Alteration>,
    /// Its last name; `None` if it was dropped.
    end: Result<Option<&'a TableName>>,
    /// The last table that was created like it, the alterations before that, and the statements after it.
    copy: Option<(&'a TableName, usize, &'a [Statement])>,
}

impl<'a> Course<'a> {
    fn of(mut name: &'a TableName, later: &'a [Statement]) -> Self {
        let (mut alterations, mut copy) = (Vec::new(), None);
        for (index, statement) in later.iter().enumerate() {
            for action in &statement.actions {
                let end = match action {
                    Action::AlterTable { name: it, alteration, .. } if it == name => match alteration {
                        Ok(clauses) => {
                            alterations.push(&**clauses);
                            continue;
                        }
                        Err(why) => Err(why.clone()),
                    },
                    Action::RenameTable { from, to, .. } if from == name => {
                        name = to;
                        continue;
                    }
                    Action::CreateTable { name: new, if_not_exists, body: Body::Like(model) }
                        if model == name && (!if_not_exists || statement.took_effect) =>
                    {
                        copy = Some((new, alterations.len(), &later[index + 1..]));
                        continue;
                    }
                    Action::CreateTable { name: it, if_not_exists: false, .. }
                    | Action::DropTable { name: it, only_temporary: false }
                        if it == name =>
                    {
                        Ok(None)
                    }
                    Action::DropDatabase(it)
                    | Action::CreateDatabase { name: it, if_not_exists: false, .. }
                        if *it == name.database =>
                    {
                        Ok(None)
                    }
                    Action::MayDrop(it) | Action::Mention(it) | Action::CreateTemporaryTable(it)
                        if it == name =>
                    {
                        Err("it is not sure what a later statement did to it".to_owned())
                    }
                    _ => continue,
                };
                return Self { alterations, end, copy };
            }
        }
        Self { alterations, end: Ok(Some(name)), copy }
    }
}

impl Fate {
    /// That of the table `name`, which was `table` before the statements `later`.
    pub fn of(name: &TableName, table: &Table, later: &[Statement]) -> Self {
        let Course { alterations, end, .. } = Course::of(name, later);
        let follow = |column: &Column| {
            let name = alterations.iter().try_fold(&*column.name, |name, clauses| {
                let is_dropped = clauses.dropped_columns.iter().any(|it| same_name(&it.name, name));
                (!is_dropped).then(|| clauses.new_name(name))
            });
            name.map(str::to_owned)
        };
        match end {
            Ok(Some(name)) => Self::Kept(name.clone(), table.columns.iter().map(follow).collect()),
            Ok(None) => Self::Dropped,
            Err(why) => Self::Unknown(why),
        }
    }
}

impl Statement {
    /// Whether it may change what tables or databases there are, or how they are defined.
    pub fn defines(&self) -> bool {
        use Action::{Optimize, ReplaceRows, Truncate, Use, View};
        self.actions
            .iter()
            .any(|it| !matches!(it, Use(_) | View(_) | Optimize(_) | Truncate(_) | ReplaceRows(_)))
    }
}

impl Catalog {
    /// What the table `name` was before the statements `later`, which lead up to this catalog.
    pub fn sketch(&self, name: &TableName, later: &[Statement], dialect: Dialect) -> Result<Sketch, String> {
        self.sketch_within(MAX_COPIES, name, later, dialect)
    }

    fn sketch_within(
        &self,
        copies: u32,
        name: &TableName,
        later: &[Statement],
        dialect: Dialect,
    ) -> Result<Sketch> {
        let Course { mut alterations, end, copy } = Course::of(name, later);
        let last = end.and_then(|end| match self.table(end.ok_or("it has been dropped since")?) {
            Some(Definition::Known(table)) => Ok(Sketch { table: Table::clone(table), loose: Vec::new() }),
            Some(Definition::Unknown(why)) => Err(why.to_string()),
            None => Err("the server does not show it to this account".to_owned()),
        });
        let mut sketch = match (last, copy) {
            (Err(why), Some((copy, before, later))) if copies > 0 => {
                alterations.truncate(before);
                self.sketch_within(copies - 1, copy, later, dialect).or(Err(why))?
            }
            (last, _) => last?,
        };
        alterations.iter().rev().try_for_each(|clauses| clauses.take_back(&mut sketch, dialect))?;
        Ok(sketch)
    }
}

impl Alteration {
    fn take_back(&self, Sketch { table, loose }: &mut Sketch, dialect: Dialect) -> Result<()> {
        let replaced = self.columns.iter().filter_map(|spec| spec.replaces.as_ref());
        let mut targets =
            replaced.chain(&self.dropped_columns).chain(self.renamed_columns.iter().map(|it| &it.0));
        if targets.any(|it| it.if_exists) || self.columns.iter().any(|spec| spec.if_not_exists) {
            return Err("a later ALTER TABLE has a clause that may have done nothing".into());
        }
        if self.system_versioning.is_some() {
            return Err("a later ALTER TABLE changed its system versioning".into());
        }
        let spec_of = |name: &str| self.columns.iter().find(|spec| same_name(&spec.name, name));
        let is_added = |name: &str| spec_of(name).is_some_and(|spec| spec.replaces.is_none());
        let rename = |name: &mut String| {
            if let Some((old, _)) = self.renamings().find(|(_, new)| same_name(new, name)) {
                old.clone_into(name);
            }
        };

        let has_added_part = |key: &Key| key.parts.iter().flat_map(|it| &it.column).any(|it| is_added(it));
        table.keys.retain(|key| !has_added_part(key) && !self.keys.iter().any(|spec| spec.may_be(key)));
        table.keys.iter_mut().flat_map(|key| &mut key.parts).flat_map(|it| &mut it.column).for_each(&rename);
        let has_primary_key = table.primary_key().is_some();

        let is_moved = |column: &mut Column| spec_of(&column.name).is_some_and(|spec| spec.place.is_some());
        loose.extend(table.columns.extract_if(.., is_moved));
        for columns in [&mut table.columns, &mut *loose] {
            columns.retain(|column| !is_added(&column.name));
            for column in columns {
                let is_converted = self.convert_to.charset.is_some() && column.charset.is_some();
                column.is_unsure |= is_converted || spec_of(&column.name).is_some();
                column.primary_key &= has_primary_key;
                rename(&mut column.name);
            }
        }
        for dropped in &self.dropped_columns {
            loose.push(Column {
                is_unsure: true,
                ..Column::new(&dropped.name, Kind::Int, false, None, dialect)
            });
        }
        if self.convert_to.charset.is_some() || self.default_encoding.charset.is_some() {
            table.charset = None;
            table.collation = None;
        }
        table.foreign_keys = None;
        Ok(())
    }
}

impl KeySpec {
    /// A key need not be given a name, so its columns decide.
    fn may_be(&self, key: &Key) -> bool {
        let agrees = |(spec, column): (&PartSpec, Option<&String>)| match spec {
            PartSpec::Column { name, .. } => column.is_some_and(|it| same_name(it, name)),
            PartSpec::Expression | PartSpec::Period => true,
        };
        let columns = key.parts.iter().map(|part| part.column.as_ref());
        self.kind == key.kind
            && self.parts.len() == key.parts.len()
            && self.parts.iter().zip(columns).all(agrees)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Session;

    const DIALECT: Dialect = Dialect { mariadb: true, version: 101114, fold_names: false };

    /// The columns that the sketch gives `(a, b, c)`, and the names that they have after `script`.
    fn both_ways(script: &str) -> [String; 2] {
        let session = Session {
            dialect: DIALECT,
            database: "d",
            sql_mode: 0,
            server_charset: None,
            took_effect: false,
        };
        let (mut catalog, name) = (Catalog::default(), TableName::new("d", "t"));
        catalog.apply(&Statement::parse("CREATE TABLE t (a INT KEY, b INT, c INT)", &session));
        let Some(Definition::Known(table)) = catalog.table(&name).cloned() else { panic!("not known") };
        let later: Vec<_> = script.split(';').map(|sql| Statement::parse(sql, &session)).collect();
        later.iter().for_each(|statement| drop(catalog.apply(statement)));
        let list = |columns: &[Column]| {
            let mark = |it: &Column| if it.is_unsure { "?" } else { ["", "*"][usize::from(it.primary_key)] };
            columns.iter().map(|it| format!("{}{}", it.name, mark(it))).collect::<String>()
        };
        let sketch = catalog.sketch(&name, &later, DIALECT);
        let sketch =
            sketch.map_or("-".into(), |it| format!("{} {}", list(&it.table.columns), list(&it.loose)));
        let fate = match Fate::of(&name, &table, &later) {
            Fate::Kept(name, now) => {
                format!(
                    "{} {}",
                    name.table,
                    now.iter().map(|it| it.as_deref().unwrap_or("-")).collect::<String>()
                )
            }
            other => format!("{other:?}"),
        };
        [sketch.trim_end().to_owned(), fate]
    }

    #[test]
    fn later_statements_are_followed_and_taken_back() {
        let cases = [
            ("ALTER TABLE t ADD x INT FIRST, RENAME COLUMN b TO c, RENAME COLUMN c TO b", ["a*bc", "t acb"]),
            (
                "ALTER TABLE t RENAME COLUMN a TO k; RENAME TABLE t TO u; CREATE TABLE t (z INT)",
                ["a*bc", "u kbc"],
            ),
            ("ALTER TABLE t CHANGE b x BIGINT", ["a*b?c", "t axc"]),
            ("ALTER TABLE t MODIFY c INT FIRST", ["a*b c?", "t abc"]),
            ("ALTER TABLE t DROP b, ADD b INT", ["a*c b?", "t a-c"]),
            ("ALTER TABLE t ADD x INT; ALTER TABLE t DROP x", ["a*bc", "t abc"]),
            ("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (b)", ["abc", "t abc"]),
            ("ALTER TABLE t ADD IF NOT EXISTS c INT", ["-", "t abc"]),
            ("DROP TABLE t; CREATE TABLE t (a INT)", ["-", "Dropped"]),
            (
                "CREATE TABLE n LIKE t; ALTER TABLE n ADD x INT; RENAME TABLE t TO o, n TO t; DROP TABLE o",
                ["a*bc", "Dropped"],
            ),
        ];
        for (script, expected) in cases {
            assert_eq!(both_ways(script), expected, "{script}");
        }
    }
}
