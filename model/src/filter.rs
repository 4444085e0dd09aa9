//! Which tables, columns and kinds of change a stream carries.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use canal_binlog::Operation;
use canal_common::ComputingMap;
use canal_schema::TableName;

use crate::RowRules;
use crate::pattern::{Nesting, Pattern, PatternCompiler};
use crate::search::Search;
use crate::target::TargetRules;

/// The longest table filter, in bytes.
const MAX_FILTER_LEN: usize = 1 << 20;

/// What a stream carries. The default is everything.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FilterSettings {
    /// Tables to include; empty includes all. A subscription's own filter replaces this one.
    pub tables: TableFilter,
    /// Tables to leave out.
    pub exclude_tables: TableFilter,
    /// The only columns to send, for the tables it names.
    pub columns: ColumnFilter,
    /// Columns to leave out, for tables that `columns` does not name.
    pub exclude_columns: ColumnFilter,
    /// Which rows to send, and which of their values to hide.
    pub rows: RowRules,
    /// Drop inserted rows.
    pub skip_inserts: bool,
    /// Drop updated rows.
    pub skip_updates: bool,
    /// Drop deleted rows.
    pub skip_deletes: bool,
    /// Drop every statement entry that a Query event would give.
    pub skip_ddl: bool,
    /// Drop the text of INSERT, UPDATE and DELETE statements.
    pub skip_dml_statements: bool,
    /// Drop statements of type QUERY, such as CREATE DATABASE.
    pub skip_dcl: bool,
    /// Drop nearly all transaction begins and ends.
    pub skip_transaction_entries: bool,
    /// Drop, with a warning, the rows of a table whose columns are not known. This loses changes.
    pub skip_unknown_tables: bool,
    /// Present if the consumer keeps exact copies of the tables.
    #[doc(hidden)]
    pub target: Option<Arc<TargetRules>>,
    /// Present if the consumer looks for certain transactions.
    #[doc(hidden)]
    pub search: Option<Arc<Search>>,
}

impl FilterSettings {
    /// Whether the consumer is a target that writes in transactions, and applies cascades itself.
    #[doc(hidden)]
    pub fn feeds_sql_target(&self) -> bool {
        self.target.as_ref().is_some_and(|target| !target.is_store)
    }

    #[doc(hidden)]
    pub fn passes(&self, database: &str, table: &str) -> Result<bool, FilterError> {
        let subject = format!("{database}.{table}").to_lowercase();
        Ok(!is_cluster_table(table)
            && (self.tables.is_empty() || self.tables.matches(&subject)?)
            && !self.exclude_tables.matches(&subject)?
            && self.target.as_ref().map_or(Ok(true), |target| target.takes(database, table))?)
    }

    /// As [`Self::passes`], for reports. An expression that fails stops the stream by itself.
    #[doc(hidden)]
    pub fn follows(&self, name: &TableName) -> bool {
        self.passes(&name.database, &name.table) == Ok(true)
    }

    /// Whether any rule names columns of the table.
    #[doc(hidden)]
    pub fn has_rules_for(&self, name: &TableName) -> bool {
        self.hides_part_of(name) || self.rows.names_columns_of(name)
    }

    /// Whether a filter of columns or a condition holds for the table.
    #[doc(hidden)]
    pub fn hides_part_of(&self, name: &TableName) -> bool {
        let subject = name.to_string().to_lowercase();
        [&self.columns, &self.exclude_columns].iter().any(|filter| filter.tables.contains_key(&subject))
            || self.rows.tests_rows_of(name)
    }

    #[inline]
    #[doc(hidden)]
    pub fn skips(&self, operation: Operation) -> bool {
        match operation {
            Operation::Insert => self.skip_inserts,
            Operation::Update => self.skip_updates,
            Operation::Delete => self.skip_deletes,
        }
    }

    #[doc(hidden)]
    pub fn keeps_column(&self, database: &str, table: &str, column: &str) -> bool {
        let listed = |filter: &ColumnFilter| {
            let names = filter.tables.get(&format!("{database}.{table}").to_lowercase())?;
            let column = column.to_lowercase();
            Some(names.iter().any(|name| *name == column || name.strip_suffix('?') == Some(&column)))
        };
        listed(&self.columns).unwrap_or_else(|| listed(&self.exclude_columns) != Some(true))
    }
}

/// It is in the statement by which a cluster creates its database, so that no consumer gets that.
pub const CLUSTER_MARK: &str = "/* canal_cluster */";

/// Whether a cluster that meets in MySQL keeps its state in a table of this name. No consumer gets those.
pub fn is_cluster_table(table: &str) -> bool {
    matches!(table.strip_prefix("canal_cluster_"), Some("servers" | "destinations" | "history" | "format"))
}

/// A filter that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FilterError(pub(crate) String);

/// Comma-separated regular expressions, each matched against the whole of `schema.table` in any case.
#[derive(Clone, Default)]
pub struct TableFilter {
    text: String,
    patterns: Arc<[Pattern]>,
}

impl TableFilter {
    /// Whether the filter has no expression.
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// A note on each expression that is valid but unlikely to do what its author meant.
    pub fn warnings(&self) -> Vec<String> {
        let advice = |item: &str| {
            if item.trim() != item {
                Some(format!(
                    "the space in `{item}` is part of the expression, so it may match no table; remove it"
                ))
            } else if item.contains(r"\\.") {
                Some(format!("`{item}` matches only names that hold a backslash; escape the dot once"))
            } else {
                None
            }
        };
        split_items(&self.text).filter_map(advice).collect()
    }

    #[doc(hidden)]
    pub fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    #[doc(hidden)]
    pub fn matches(&self, subject: &str) -> Result<bool, FilterError> {
        for pattern in self.patterns.iter() {
            if pattern.matches(subject)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn split_items(text: &str) -> impl Iterator<Item = &str> {
    let mut nesting = Nesting::default();
    text.split(move |c| nesting.is_outside(c) && c == ',').filter(|item| !item.is_empty())
}

/// Hundreds of instances have the same filter, and each is read again at every scan of the files.
static COMPILED: ComputingMap<String, [Pattern]> = ComputingMap::new();

impl FromStr for TableFilter {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        if text.len() > MAX_FILTER_LEN {
            return Err(FilterError(format!(
                "a filter may be {MAX_FILTER_LEN} bytes long at most; use patterns"
            )));
        }
        let compile = || PatternCompiler::compile_all(&split_items(text).collect::<Vec<_>>()).map(Arc::from);
        let patterns = COMPILED.get_or_build(text.to_owned(), compile)?;
        Ok(Self { text: text.to_owned(), patterns })
    }
}

impl PartialEq for TableFilter {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for TableFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for TableFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.text)
    }
}

/// Column names by table, parsed from `schema.table:a/b,schema.other:c`. Names match in any case, and a
/// `?` behind one says that the table may lack it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnFilter {
    tables: BTreeMap<String, Vec<String>>,
    ignored: Vec<String>,
}

impl ColumnFilter {
    /// Reads the list. An item without exactly one colon has no effect, and is named by `warnings`.
    pub fn new(text: &str) -> Self {
        let mut filter = Self::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            match item.split_once(':').filter(|(_, columns)| !columns.contains(':')) {
                Some((table, columns)) => {
                    let names = columns.split('/').map(|name| name.trim().to_lowercase());
                    let known = filter.tables.entry(table.trim().to_lowercase()).or_default();
                    known.extend(names.filter(|name| !name.is_empty()));
                }
                None => filter.ignored.push(item.to_owned()),
            }
        }
        filter.tables.retain(|_, names| !names.is_empty());
        filter
    }

    /// Each table, with its columns and whether they are optional.
    pub(crate) fn lists(&self) -> impl Iterator<Item = (&str, Vec<(&str, bool)>)> {
        fn column(name: &str) -> (&str, bool) {
            name.strip_suffix('?').map_or((name, false), |name| (name, true))
        }
        self.tables.iter().map(|(table, names)| (&**table, names.iter().map(|name| column(name)).collect()))
    }

    /// The items that have no effect.
    pub(crate) fn ignored(&self) -> &[String] {
        &self.ignored
    }

    /// A note on each item that has no effect.
    pub fn warnings(&self) -> Vec<String> {
        self.ignored
            .iter()
            .map(|item| format!("`{item}` is ignored; write schema.table:column/column"))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_match_whole_names() {
        let cases = [
            (r"db\.t", "DB.T", true),
            (r"db\.t", "db.t2", false),
            (r"db.t", "db.t", true),
            (r"db", "db.t", false),
            (r".*", "db.t", true),
            (r"db\.a, db\.b", "db.b", false),
            (r"db\.t_\d{1,2}", "db.t_12", true),
            (r"db\.[(,]x,db\.y", "db.y", true),
            (r"db\.(?!tmp).*", "db.tmp1", false),
            (r"db\.(?!tmp).*", "db.orders", true),
            (r".*\\..*", "db.t", false),
            (r"db\.a|db\.ab", "db.ab", true),
            (r",,", "db.t", true),
        ];
        for (expression, subject, expected) in cases {
            let filter = FilterSettings { tables: expression.parse().unwrap(), ..Default::default() };
            let (database, table) = subject.split_once('.').unwrap();
            assert_eq!(filter.passes(database, table), Ok(expected), "{expression} on {subject}");
        }
    }

    #[test]
    fn broken_expressions_are_named() {
        for expression in ["db\\.(a", "a)|(b", "*"] {
            assert!(expression.parse::<TableFilter>().unwrap_err().to_string().contains(expression));
        }
    }

    #[test]
    fn an_include_list_hides_the_exclude_list() {
        let filter = FilterSettings {
            columns: ColumnFilter::new("Db.A:id/ Name"),
            exclude_columns: ColumnFilter::new("db.a:id, db.b:secret"),
            ..Default::default()
        };
        let kept = [("a", "ID"), ("a", "name"), ("a", "x"), ("b", "secret"), ("b", "id"), ("c", "secret")]
            .map(|(table, column)| filter.keeps_column("db", table, column));
        assert_eq!(kept, [true, true, false, false, true, true]);
        assert!(ColumnFilter::new("db.a:x,y").warnings()[0].starts_with("`y` is ignored"));
    }

    #[test]
    fn likely_slips_get_a_warning() {
        let warnings = |text: &str| text.parse::<TableFilter>().unwrap().warnings();
        assert!(warnings(r"db\.a, db\.b")[0].contains("the space"));
        assert!(warnings(r".*\\..*")[0].contains("escape the dot once"));
        assert!(warnings(r"db\.a,db\.b").is_empty());
    }
}
