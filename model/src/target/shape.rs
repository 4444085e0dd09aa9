//! A table as its copy has it: masked, filtered and renamed.

use canal_charset::Charset;
use canal_schema::{
    Collation, Column, ColumnDefault, Dialect, Key, KeyKind, KeyPart, Kind, Table, TableName,
};

use super::routes::{Placement, Route, Sharing};
use crate::{FilterError, FilterSettings, RowKey};

/// Room for a member's number and two names of 64 characters.
const SOURCE_COLUMN_LENGTH: u32 = 140;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub placement: Placement,
    /// Its primary key is the one that identifies a row. The source column, if there is one, comes last.
    pub table: Table,
    /// For each column of the source, its place in `table`.
    pub places: Vec<Option<usize>>,
    /// The places of the key's columns. Empty if the source's table has no key.
    pub key: Vec<usize>,
    /// The places of the masked columns.
    pub masked: Vec<usize>,
    /// The source's table also keeps the past versions of its rows.
    pub is_versioned: bool,
    /// Why its rows cannot be copied under these settings.
    pub flaw: Option<String>,
}

fn is_called(column: &Column, listed: &str) -> bool {
    listed.trim_end_matches('?').to_lowercase() == column.name.to_lowercase()
}

impl Shape {
    /// `stored` is the table as the source has it.
    pub fn new(name: &TableName, stored: &Table, filter: &FilterSettings) -> Result<Self, FilterError> {
        let (rules, no_route) = (filter.target.clone().unwrap_or_default(), Route::default());
        let (placement, route) = rules.route(name)?;
        let (route, mut seen) = (route.unwrap_or(&no_route), stored.clone());
        let masked = filter.rows.masks.retype(name, &mut seen)?;

        let (mut table, mut places) = (Table { charset: seen.charset, ..Table::default() }, Vec::new());
        table.foreign_keys = seen.foreign_keys.as_ref().map(|_| Vec::new());
        for column in &seen.columns {
            let is_in = |list: &[String]| list.iter().any(|listed| is_called(column, listed));
            let is_kept = !column.internal
                && filter.keeps_column(&name.database, &name.table, &column.name)
                && (route.only_columns.is_empty() || is_in(&route.only_columns))
                && !is_in(&route.exclude_columns);
            places.push(is_kept.then_some(table.columns.len()));
            let renamed = route.columns.iter().find(|(listed, _)| is_called(column, listed));
            let name = renamed.map_or(&column.name, |(_, new)| new);
            table.columns.extend(is_kept.then(|| Column {
                name: name.clone(),
                primary_key: false,
                ..column.clone()
            }));
        }
        let masked = masked.into_iter().filter_map(|place| places[place]).collect();
        let is_versioned = stored.columns.iter().any(|it| it.system_time.is_some());
        let mut shape = Self { placement, table, places, key: Vec::new(), masked, is_versioned, flaw: None };
        shape.add_source_column();
        shape.add_keys(stored, &seen);
        shape.flaw = shape.flaw.take().or_else(|| shape.misfit(route, stored));
        Ok(shape)
    }

    /// MariaDB keeps a sequence in a table of one row, and logs each new state of that as an insert.
    pub fn is_sequence(&self) -> bool {
        self.key.is_empty() && self.table.columns.first().is_some_and(|it| it.name == "next_not_cached_value")
    }

    /// The place of the source column.
    pub fn source_place(&self) -> Option<usize> {
        self.placement.source_column.as_ref().map(|_| self.table.columns.len() - 1)
    }

    fn add_source_column(&mut self) {
        let Some(name) = &self.placement.source_column else { return };
        let dialect = Dialect { mariadb: false, version: 0, fold_names: false };
        let kind = Kind::VarChar { length: SOURCE_COLUMN_LENGTH };
        self.table.columns.push(Column {
            nullable: false,
            collation: Some(Collation::binary_of(Charset::UTF8MB4)),
            default: ColumnDefault::Unknown,
            ..Column::new(name, kind, false, Some(Charset::UTF8MB4), dialect)
        });
    }

    fn add_keys(&mut self, stored: &Table, seen: &Table) {
        let identity = RowKey::of(stored);
        let is_whole = identity == RowKey::of(seen);
        let key = identity.columns().iter().map(|&place| self.places[place].filter(|_| is_whole));
        match key.collect::<Option<Vec<_>>>() {
            Some(key) if key.is_empty() => {}
            Some(key) => self.key = self.source_place().into_iter().chain(key).collect(),
            None => {
                self.flaw = Some(format!(
                    "a column of the key of {} is left out, or has a mask other than `hash`, so its rows cannot be told \
                     apart; keep the column",
                    self.placement.source
                ));
            }
        }
        let part = |part: &KeyPart| {
            let place = self.places[seen.place_of(part.column.as_ref()?)?]?;
            let prefix = part.prefix.filter(|_| !self.masked.contains(&place));
            Some(KeyPart { column: Some(self.table.columns[place].name.clone()), prefix })
        };
        let declared: Vec<_> =
            seen.primary_key().iter().flat_map(|key| &key.parts).filter_map(part).collect();
        let member = |&place: &usize| {
            let whole = KeyPart { column: Some(self.table.columns[place].name.clone()), prefix: None };
            declared.iter().find(|it| it.column == whole.column).cloned().unwrap_or(whole)
        };
        let primary: Vec<_> = self.key.iter().map(member).collect();
        // What is unique in one shard, or among the present rows of a versioned table, may not be so in the copy.
        let stays_unique = self.placement.sharing == Sharing::Never && !self.is_versioned;
        let is_index = |key: &&Key| !matches!(key.kind, KeyKind::Primary | KeyKind::Search) && !key.hashed;
        let index = |key: &Key| {
            let parts = key.parts.iter().map(part).collect::<Option<Vec<_>>>().filter(|it| *it != primary)?;
            let kind =
                if key.kind == KeyKind::Unique && stays_unique { KeyKind::Unique } else { KeyKind::Plain };
            Some(Key::new(key.name.clone(), kind, parts))
        };
        let indexes: Vec<_> = seen.keys.iter().filter(is_index).filter_map(index).collect();
        self.table
            .keys
            .extend((!primary.is_empty()).then(|| Key::new(Key::PRIMARY.into(), KeyKind::Primary, primary)));
        self.table.keys.extend(indexes);
        for &place in &self.key {
            self.table.columns[place].primary_key = true;
            self.table.columns[place].nullable = false;
        }
    }

    fn misfit(&self, route: &Route, stored: &Table) -> Option<String> {
        let (source, columns) = (&self.placement.source, &self.table.columns);
        let is_absent = |listed: &&String| {
            !listed.ends_with('?') && !stored.columns.iter().any(|it| is_called(it, listed))
        };
        let mut listed = route.columns.keys().chain(&route.only_columns).chain(&route.exclude_columns);
        if let Some(name) = listed.find(is_absent) {
            return Some(format!(
                "{source} has no column `{name}`, which its route names; correct the route, or put `?` behind the \
                 name if the table may lack it"
            ));
        }
        if self.places.iter().all(Option::is_none) {
            return Some(format!("all columns of {source} are left out; leave out the table instead"));
        }
        let is_repeated =
            |(place, column): &(usize, &Column)| self.table.place_of(&column.name) != Some(*place);
        let may_clash = !route.columns.is_empty() || route.source_column.is_some();
        let (_, column) = columns.iter().enumerate().filter(|_| may_clash).find(is_repeated)?;
        Some(format!("the route of {source} gives two columns the name `{}`; change one", column.name))
    }
}
