//! An `rdb` or `clickhouse` mapping, as tables to follow and their route.

use std::collections::BTreeMap;

use canal_model::Pattern;
use canal_server::{FilterSettings, Route, Routes};

use super::yaml::Node;
use crate::config::Result;
use crate::config::literal::line;
use crate::config::problem::Warning;

const KEYS: [&str; 12] = [
    "database",
    "table",
    "targetDb",
    "targetTable",
    "targetPk",
    "targetColumns",
    "mapAll",
    "mirrorDb",
    "caseInsensitive",
    "etlCondition",
    "commitBatch",
    "readBatch",
];

pub(super) struct TableMapping {
    database: String,
    /// `None` mirrors them all.
    table: Option<String>,
    /// For the sink's `tables`.
    pub patterns: Vec<String>,
    route: Option<Route>,
}

impl TableMapping {
    /// `filter` is what the adapter gets its changes through, and `usual_database` is that of its URL. `None` if no
    /// change has ever come.
    pub(super) fn read(
        mapping: &Node,
        usual_database: Option<&str>,
        filter: &FilterSettings,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<Self>> {
        warnings.extend(mapping.unknown_keys(&KEYS)?);
        let database = name(&mapping.get("database").require("the source's database")?);
        let mirror = mapping.get("mirrorDb");
        if mirror.flag()? {
            warnings.push(mirror.place.warning(
                "a sink alters only tables whose comment begins with `Kept by canal`; give that to the copies that \
                 are there, or it stops at their first new column",
            ));
            let patterns = tables_of(&database, filter);
            return Ok(Some(Self { database, table: None, patterns, route: None }));
        }
        let table = name(&mapping.get("table").require("the source's table")?);
        let from = format!(r"{}\.{}", Pattern::escape(&database), Pattern::escape(&table));
        let mut route =
            Route { from: from.clone(), to: target(mapping, usual_database)?, ..Route::default() };
        let columns = columns(mapping)?;
        if !mapping.get("mapAll").flag()? {
            let listed = mapping.get("targetColumns");
            if listed.children()?.is_empty() {
                return Err(listed.place.error("no column is mapped; list them here, or set mapAll to true"));
            }
            route.only_columns = columns.keys().cloned().collect();
        }
        route.columns = columns.into_iter().filter(|(source, target)| source != target).collect();
        Routes::new(vec![route.clone()]).map_err(|error| mapping.get("targetTable").place.error(error))?;
        if filter.passes(&database, &table) != Ok(true) {
            warnings.push(mapping.get("table").place.warning(format!(
                "the instance's filter keeps {database}.{table} from the adapter, so no sink gets it either"
            )));
            return Ok(None);
        }
        Ok(Some(Self { database, table: Some(table), patterns: vec![from], route: Some(route) }))
    }

    /// The table that it fills, or the database.
    pub(super) fn target(&self) -> &str {
        self.route.as_ref().map_or(&self.database, |route| &route.to)
    }

    /// One sink writes a table to one place only.
    pub(super) fn shares_a_table(&self, other: &Self) -> bool {
        let is_same = |ours: &str, theirs: &str| ours.to_lowercase() == theirs.to_lowercase();
        let tables = self.table.as_ref().zip(other.table.as_ref());
        is_same(&self.database, &other.database) && tables.is_none_or(|(ours, theirs)| is_same(ours, theirs))
    }

    /// The keys of its route.
    pub(super) fn lines(&self) -> Option<String> {
        let Route { from, to, columns, only_columns, .. } = self.route.clone()?;
        let lines = [
            line("from", from),
            line("to", to),
            line("only_columns", only_columns),
            line("columns", columns),
        ];
        Some(lines.concat())
    }
}

/// People quote names, although the adapter then matches nothing.
fn name(written: &str) -> String {
    written.trim().trim_matches(['`', '"']).to_owned()
}

/// The tables of `database` that `filter` lets through. A sink's `tables` replaces the instance's, so it must not
/// take in more.
fn tables_of(database: &str, filter: &FilterSettings) -> Vec<String> {
    let start = format!(r"{}\.", Pattern::escape(database));
    let (all, patterns) = (format!("{start}.*"), filter.tables.patterns());
    if patterns.is_empty() || patterns.iter().any(|it| [".*", r".*\..*", all.as_str()].contains(&it.text())) {
        return vec![all];
    }
    let narrowed = |text: &str| match text.starts_with(&start) && !text.contains('|') {
        true => text.to_owned(),
        false => format!("(?={start})(?:{text})"),
    };
    patterns.iter().map(|pattern| narrowed(pattern.text())).collect()
}

fn target(mapping: &Node, usual_database: Option<&str>) -> Result<String> {
    let (table, own) = (mapping.get("targetTable").require("the target's table")?, mapping.get("targetDb"));
    let (database, table) = match (table.split_once('.'), usual_database) {
        (Some((database, table)), _) => (database.to_owned(), table),
        (None, Some(usual)) => (own.text()?.unwrap_or(usual.to_owned()), &*table),
        (None, None) => (own.require("the target's database, since jdbc.url names none")?, &*table),
    };
    Ok(format!("{}.{}", name(&database), name(table)))
}

/// The target's names, by those of the source.
fn columns(mapping: &Node) -> Result<BTreeMap<String, String>> {
    let mut columns = BTreeMap::<String, String>::new();
    for (target, value) in
        [mapping.get("targetColumns").children()?, mapping.get("targetPk").children()?].concat()
    {
        let target = name(target);
        let source = value.text()?.map_or(target.clone(), |source| name(&source));
        match columns.iter().find(|(known, _)| known.to_lowercase() == source.to_lowercase()) {
            None => drop(columns.insert(source, target)),
            Some((_, known)) if known.to_lowercase() == target.to_lowercase() => {}
            Some((_, known)) => {
                return Err(value.place.error(format!(
                    "`{source}` goes to `{known}` too, and a sink writes a column once; keep one of them, and let \
                     the target generate the other"
                )));
            }
        }
    }
    Ok(columns)
}
