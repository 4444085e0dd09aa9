//! A table as ClickHouse has it or is to have it, and whether it can keep rows by their key. No I/O.

use canal_connector::{DateStandIn, TargetSettings};
use canal_model::target::Shape;
use canal_schema::TableName;

use super::sql::{call, commas, literal, qualified, quoted, split, unquoted};
use super::types::{nullable, type_for};
use crate::dialect::OWN_TABLE;
use crate::field::is_date;

const VERSION: &str = "_version";
const DELETED: &str = "_deleted";
/// ClickHouse keeps the last three for itself.
const RESERVED: [&str; 5] = [VERSION, DELETED, "_row_exists", "_block_number", "_block_offset"];

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) column_type: String,
    /// Such as `DEFAULT` or `MATERIALIZED`, or nothing.
    pub(super) default_kind: String,
    pub(super) default: String,
    /// The sorting key depends on it.
    pub(super) is_sorted: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Table {
    pub(super) name: TableName,
    /// With its arguments and all clauses.
    pub(super) engine: String,
    /// Its expressions, in which a plain name has no quotes.
    pub(super) sorting_key: Vec<String>,
    pub(super) comment: String,
    pub(super) columns: Vec<Column>,
}

/// What the source's column `name` is called in ClickHouse.
pub(super) fn column_name(name: &str) -> String {
    format!("{name}{}", if RESERVED.contains(&name.trim_end_matches('_')) { "_" } else { "" })
}

/// The columns for those of `shape`, in its order.
pub(super) fn columns_for(shape: &Shape, target: &TargetSettings) -> Vec<Column> {
    let column = |(place, source): (usize, &canal_schema::Column)| {
        let (plain, is_sorted) = (type_for(source), shape.key.contains(&place));
        let has_stand_in = is_date(&source.kind) && !is_sorted && target.invalid_dates == DateStandIn::Null;
        let column_type = if source.nullable || has_stand_in { nullable(&plain) } else { plain };
        Column { name: column_name(&source.name), column_type, is_sorted, ..Column::default() }
    };
    shape.table.columns.iter().enumerate().map(column).collect()
}

impl Column {
    pub(super) fn definition(&self) -> String {
        let parts = [&quoted(&self.name), &self.column_type, &self.default_kind, &self.default];
        parts.map(String::as_str).join(" ").trim_end().to_owned()
    }

    /// Whether an INSERT gives it the value that a SELECT shows.
    pub(super) fn is_ordinary(&self) -> bool {
        ["", "DEFAULT"].contains(&&*self.default_kind)
    }
}

impl Table {
    /// One with `columns`, and those for the version and the mark of a delete.
    fn new(name: TableName, mut columns: Vec<Column>, sorting_key: Vec<String>, comment: String) -> Self {
        for (name, column_type) in [(VERSION, "UInt64"), (DELETED, "UInt8")] {
            columns.push(Column { name: name.into(), column_type: column_type.into(), ..Column::default() });
        }
        let engine = format!("ReplacingMergeTree({VERSION}, {DELETED})");
        Self { name, engine, sorting_key, comment, columns }
    }

    /// As canal makes it for `shape`.
    pub(super) fn planned(shape: &Shape, target: &TargetSettings, comment: String) -> Self {
        let columns = columns_for(shape, target);
        let key = shape.key.iter().map(|place| columns[*place].name.clone()).collect();
        Self::new(shape.placement.target.clone(), columns, key, comment)
    }

    /// What follows `CREATE TABLE`, but for the comment. Its sorting key must be plain names.
    pub(super) fn definition(&self) -> String {
        let (name, columns) = (qualified(&self.name), commas(self.columns.iter().map(Column::definition)));
        let (engine, key) =
            (split(&self.engine, " ")[0], commas(self.sorting_key.iter().map(|it| quoted(it))));
        format!("{name} ({columns}) ENGINE = {engine} ORDER BY ({key})")
    }

    pub(super) fn creation(&self) -> String {
        format!("CREATE TABLE IF NOT EXISTS {} COMMENT {}", self.definition(), literal(&self.comment))
    }

    /// Whether canal has made it.
    pub(super) fn is_own(&self) -> bool {
        self.comment.starts_with(OWN_TABLE)
    }

    /// What follows a word such as `TTL` in its definition.
    pub(super) fn clause(&self, word: &str) -> Option<&str> {
        split(split(&self.engine, " SETTINGS ")[0], &format!(" {word} ")).get(1).copied()
    }

    /// The columns that its engine takes for the version and for the mark of a delete.
    pub(super) fn marks(&self) -> Option<[&Column; 2]> {
        let (engine, arguments) = call(split(&self.engine, " ")[0]);
        let [version, deleted] = arguments.last_chunk().filter(|_| engine.ends_with("ReplacingMergeTree"))?;
        let column = |argument: &str, types: &[&str]| {
            let name = Some(unquoted(argument)).filter(|_| !argument.starts_with('\''))?;
            self.columns
                .iter()
                .find(|it| it.name == name && types.contains(&&*it.column_type) && it.is_ordinary())
        };
        Some([column(version, &["UInt64", "Int64"])?, column(deleted, &["UInt8"])?])
    }

    /// The column that takes the values of `name`, which may differ from its own in letter case.
    pub(super) fn column(&self, name: &str) -> Option<&Column> {
        let is_alike =
            |it: &&Column| !RESERVED.contains(&&*it.name) && it.name.to_lowercase() == name.to_lowercase();
        self.columns.iter().find(|it| it.name == name).or_else(|| self.columns.iter().find(is_alike))
    }

    /// Why the last version of each key would not be the source's row, whose columns are `wanted`.
    pub(super) fn flaw(&self, wanted: &[Column]) -> Option<String> {
        let is_wanted = |mark: &&Column| wanted.iter().any(|it| self.column(&it.name) == Some(mark));
        if self.marks().is_none_or(|marks| marks.iter().any(is_wanted)) {
            return Some(format!(
                "has the engine {}, and not a ReplacingMergeTree with a UInt64 for the version and a UInt8 that marks a \
                 delete",
                split(&self.engine, " ")[0]
            ));
        }
        let key = || wanted.iter().filter(|it| it.is_sorted);
        let is_plain =
            |it: &Column| self.column(&it.name).is_some_and(|it| self.sorting_key.contains(&it.name));
        let is_key =
            key().all(is_plain) && self.columns.iter().filter(|it| it.is_sorted).count() == key().count();
        (!is_key).then(|| {
            let key = commas(key().map(|it| it.name.clone()));
            format!("is ordered by ({}), and not by the source's key ({key})", self.sorting_key.join(", "))
        })
    }

    /// Whether a TTL removes rows. It could remove the mark of a delete alone, and so bring a row back.
    pub(super) fn expires(&self) -> bool {
        let keeps =
            |rule| [" TO DISK ", " TO VOLUME ", " RECOMPRESS "].iter().any(|it| split(rule, it).len() > 1);
        self.clause("TTL").is_some_and(|rules| !split(rules, ", ").into_iter().all(keeps))
    }

    /// The statements that put a table with the same rows and no [flaw](Self::flaw) in its place.
    pub(super) fn remake(&self, shape: &Shape, wanted: &[Column]) -> String {
        let beside = |suffix| TableName::new(&*self.name.database, format!("{}_{suffix}", self.name.table));
        let kept = self.columns.iter().filter(|it| ![VERSION, DELETED].contains(&&*it.name));
        let copied = commas(kept.clone().filter(|it| it.is_ordinary()).map(|it| quoted(&it.name)));
        let missing = wanted.iter().filter(|it| self.column(&it.name).is_none());
        let mut columns: Vec<_> = kept.chain(missing).cloned().collect();
        let name = |column: &Column| self.column(&column.name).unwrap_or(column).name.clone();
        let key: Vec<_> = shape.key.iter().map(|place| name(&wanted[*place])).collect();
        for column in
            columns.iter_mut().filter(|it| key.contains(&it.name) && it.column_type.contains("Nullable("))
        {
            column.column_type = column.column_type.replacen("Nullable(", "", 1);
            column.column_type.pop();
        }
        let definition = Self::new(beside("new"), columns, key, String::new()).definition();
        let [table, new, old] = [&self.name, &beside("new"), &beside("old")].map(qualified);
        let merged = if split(&self.engine, " ")[0].contains("Replacing") { " FINAL" } else { "" };
        format!(
            "CREATE TABLE {definition}; INSERT INTO {new} ({copied}) SELECT {copied} FROM {table}{merged}; \
             RENAME TABLE {table} TO {old}, {new} TO {table}"
        )
    }
}
