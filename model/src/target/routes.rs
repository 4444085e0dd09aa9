//! Which table of the target each table of the source goes to.

use std::collections::BTreeMap;
use std::sync::Arc;

use canal_schema::TableName;
use serde::Deserialize;

use crate::FilterError;
use crate::pattern::{Pattern, PatternCompiler};
use crate::snapshot::progress::SYSTEM_DATABASES;

const MAX_ROUTES: usize = 10_000;

/// The tables in which a sink keeps its state, at the target.
pub const STATE_TABLES: [&str; 3] = ["checkpoints", "tables", "refusals"];

/// A `?` behind the name of a source's column says that a table may lack it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// A regular expression for the whole of `database.table`.
    pub from: String,
    /// `database.table`, or only a database. `$1` is what the first group of `from` has captured.
    #[serde(default)]
    pub to: String,
    /// New names, by those of the source.
    #[serde(default)]
    pub columns: BTreeMap<String, String>,
    /// Unless it is empty, all others are left out, also those that are added later.
    #[serde(default)]
    pub only_columns: Vec<String>,
    #[serde(default)]
    pub exclude_columns: Vec<String>,
    /// A column to add to the key, which holds the name of the source's table.
    pub source_column: Option<String>,
}

/// Whether other tables go to the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    Never,
    /// That depends on which tables there are.
    Possibly,
    /// The route is there to merge tables.
    Always,
}

/// Where one table of the source goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub source: TableName,
    pub target: TableName,
    pub source_column: Option<String>,
    pub sharing: Sharing,
}

impl Placement {
    /// Whether its rows may lie among those of other tables, with nothing to tell them apart.
    pub fn is_merged_blindly(&self) -> bool {
        self.sharing != Sharing::Never && self.source_column.is_none()
    }
}

/// The first route that matches a table holds.
#[derive(Clone, Debug, Default)]
pub struct Routes(Arc<[(Route, Pattern, Sharing)]>);

impl PartialEq for Routes {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(|it| &it.0).eq(other.0.iter().map(|it| &it.0))
    }
}

impl Routes {
    pub fn new(mut routes: Vec<Route>) -> Result<Self, FilterError> {
        if routes.len() > MAX_ROUTES {
            return Err(FilterError(format!("a sink may have {MAX_ROUTES} routes at most; use patterns")));
        }
        routes.iter_mut().for_each(Route::trim);
        let patterns = PatternCompiler::compile_all(&routes.iter().map(|it| &*it.from).collect::<Vec<_>>())?;
        let mut uses = BTreeMap::<_, usize>::new();
        routes.iter().for_each(|route| *uses.entry(route.to.clone()).or_default() += 1);
        let compile = |(route, pattern): (Route, Pattern)| {
            route.check(&pattern)?;
            let sharing = route.sharing(&pattern, uses[&route.to] > 1);
            Ok((route, pattern, sharing))
        };
        routes.into_iter().zip(patterns).map(compile).collect::<Result<_, _>>().map(Self)
    }

    fn find(&self, subject: &str) -> Result<Option<&(Route, Pattern, Sharing)>, FilterError> {
        for entry in self.0.iter() {
            if entry.1.matches(subject)? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// The `from` of each route that holds for none of `tables`.
    pub fn unused<'a>(&self, tables: impl Iterator<Item = &'a TableName>) -> Vec<&str> {
        let used: Vec<_> = tables.filter_map(|name| self.find(&name.to_string()).ok().flatten()).collect();
        let is_used = |entry: &&_| used.iter().any(|it| std::ptr::eq(*it, *entry));
        self.0.iter().filter(|entry| !is_used(entry)).map(|entry| &*entry.0.from).collect()
    }
}

impl Route {
    fn trim(&mut self) {
        let trimmed = |text: &String| text.trim().to_owned();
        self.from = trimmed(&self.from);
        self.to = trimmed(&self.to);
        self.columns = self.columns.iter().map(|(old, new)| (trimmed(old), trimmed(new))).collect();
        self.only_columns = self.only_columns.iter().map(trimmed).collect();
        self.exclude_columns = self.exclude_columns.iter().map(trimmed).collect();
        self.source_column = self.source_column.as_ref().map(trimmed);
    }

    fn check(&self, pattern: &Pattern) -> Result<(), FilterError> {
        let wrong = |cause: &str| Err(FilterError(format!("the route from `{}` {cause}", self.from)));
        if self.from.is_empty() {
            return wrong("matches no table; give a regular expression for database.table");
        }
        if !self.to.is_empty() && (self.to.split('.').any(str::is_empty) || self.to.matches('.').count() > 1)
        {
            return wrong("needs a `to` such as \"reports.orders\", or only a database");
        }
        if group_numbers(&self.to).any(|number| !(1..=pattern.groups()).contains(&number)) {
            return wrong("has a `$` in its `to` for which it has no group in brackets");
        }
        if self.columns.values().chain(&self.source_column).any(String::is_empty) {
            return wrong("gives a column an empty name; to leave one out, list it in exclude_columns");
        }
        Ok(())
    }

    fn sharing(&self, pattern: &Pattern, is_one_of_several: bool) -> Sharing {
        let is_plain = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        let has_one_database = self
            .from
            .split_once(r"\.")
            .is_some_and(|(database, rest)| is_plain(database) && !rest.contains('|'));
        match () {
            () if self.source_column.is_some() => Sharing::Always,
            () if self.to.is_empty() => Sharing::Never,
            () if pattern.is_name() && !is_one_of_several => Sharing::Never,
            () if group_numbers(&self.to).next().is_some() => Sharing::Possibly,
            () if self.to.contains('.') => Sharing::Always,
            () if has_one_database && !is_one_of_several => Sharing::Never,
            () => Sharing::Possibly,
        }
    }
}

fn group_numbers(template: &str) -> impl Iterator<Item = usize> {
    template.split('$').skip(1).filter_map(|rest| Some(rest.chars().next()?.to_digit(10)? as usize))
}

fn expand(template: &str, groups: &[&str]) -> String {
    let mut pieces = template.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let number = piece.chars().next().and_then(|digit| digit.to_digit(10));
        match number.and_then(|number| groups.get((number as usize).checked_sub(1)?)) {
            Some(group) => text.extend([*group, &piece[1..]]),
            None => text.extend(["$", piece]),
        }
    }
    text
}

/// What a stream must know of the target that it feeds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetRules {
    pub routes: Routes,
    /// The members of a group may have tables of one name.
    pub is_group: bool,
    /// Where the sink keeps its state.
    pub state_database: String,
    /// It takes whole rows by key and has no transactions: it bears repeats, but applies no cascades.
    pub is_store: bool,
    /// It cannot alter the rows that it has, so they are copied again when their columns change.
    pub recopies_altered: bool,
    /// Unless it is empty, the target keeps the rows of these SELECTs, and no tables.
    pub documents: Vec<super::DocumentTables>,
}

impl TargetRules {
    /// Whether a snapshot takes in a table that is followed. The copy of a main table brings whole documents.
    pub(crate) fn copies(&self, name: &TableName) -> bool {
        self.documents.is_empty() || self.documents.iter().any(|tables| tables.is_main(name))
    }

    /// False for a table that would overwrite the target's own under its name, unless a route gives it another.
    pub(crate) fn takes(&self, database: &str, table: &str) -> Result<bool, FilterError> {
        if database == self.state_database && STATE_TABLES.contains(&table) {
            return Ok(false);
        }
        if !SYSTEM_DATABASES.contains(&database) {
            return Ok(true);
        }
        // A route for all tables is not meant for the accounts and their passwords.
        let route = self.routes.find(&format!("{database}.{table}"))?;
        Ok(route.is_some_and(|(route, ..)| route.from.starts_with(database) && !route.to.is_empty()))
    }

    pub fn place(&self, source: &TableName) -> Result<Placement, FilterError> {
        self.route(source).map(|(placement, _)| placement)
    }

    pub(super) fn route(&self, source: &TableName) -> Result<(Placement, Option<&Route>), FilterError> {
        let least = if self.is_group { Sharing::Possibly } else { Sharing::Never };
        let mut placement =
            Placement { source: source.clone(), target: source.clone(), source_column: None, sharing: least };
        let subject = source.to_string();
        let Some((route, pattern, sharing)) = self.routes.find(&subject)? else {
            return Ok((placement, None));
        };
        let (mut parts, groups) = (route.to.split_terminator('.'), pattern.captures(&subject));
        for name in [&mut placement.target.database, &mut placement.target.table] {
            if let Some(template) = parts.next() {
                *name = expand(template, &groups);
            }
        }
        placement.source_column.clone_from(&route.source_column);
        placement.sharing = least.max(*sharing);
        Ok((placement, Some(route)))
    }
}
