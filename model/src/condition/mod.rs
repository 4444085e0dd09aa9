//! Conditions: the part of SQL's WHERE that row rules and snapshots take.
//!
//! `parse` makes one tree of the text. For a snapshot, `sql` writes it out anew, so that nothing but columns,
//! constants and operators reaches the server. For a row rule, `compile` fits it to the types of one table as a
//! [`Predicate`], and refuses what it could not decide as the server does.

mod compare;
mod compile;
mod finder;
mod like;
mod parse;
mod predicate;
mod sql;
mod tree;

use canal_schema::{Table, TableName};
use jiff::tz::TimeZone;

pub use self::finder::Finder;
pub(crate) use self::predicate::Predicate;
use self::tree::Expr;
use crate::scanner::Scanner;
use crate::{Error, FilterError};

/// A condition that is not yet fitted to any table.
#[derive(Debug, PartialEq)]
pub struct Condition(
    /// `None` for an empty one, which every row meets.
    Option<Expr>,
);

impl Condition {
    /// Reads the whole of `text`, which may be empty.
    pub fn parse(text: &str) -> crate::Result<Self> {
        let mut scanner = Scanner(text);
        if scanner.is_done() {
            return Ok(Self(None));
        }
        match Self::scan(&mut scanner) {
            Ok(condition) if scanner.is_done() => Ok(condition),
            Ok(_) => Err(scanner.expected("AND, OR or the end")),
            Err(cause) => Err(cause),
        }
        .map_err(|cause| Error::definite(format_args!("the condition is not valid: {cause}")))
    }

    /// Reads one condition, up to a comma outside its parentheses.
    pub(crate) fn scan(scanner: &mut Scanner<'_>) -> Result<Self, FilterError> {
        parse::condition(scanner).map(|tree| Self(Some(tree)))
    }

    /// The SQL for the table `name`. `None` for an empty condition.
    pub fn to_sql(&self, name: &TableName, table: &Table) -> crate::Result<Option<String>> {
        let lacks =
            |column| Error::definite(format_args!("the condition names `{column}`, which {name} lacks"));
        self.0.as_ref().map(|tree| sql::write(tree, table).map_err(lacks)).transpose()
    }

    /// The test for rows of the table `name`. Constants for a TIMESTAMP are in `zone`. The columns that it
    /// needs are added to `tested`.
    pub(crate) fn compile(
        &self,
        name: &TableName,
        table: &Table,
        zone: &TimeZone,
        tested: &mut Vec<usize>,
    ) -> Result<Predicate, FilterError> {
        let Some(tree) = &self.0 else { return Ok(Predicate::Fixed(Some(true))) };
        compile::Compiler::new(name, table, zone, tested).predicate(tree)
    }
}

#[cfg(test)]
mod tests {
    use canal_schema::{Catalog, Definition, Dialect, Session, Statement};

    use super::*;

    fn table() -> (TableName, Table) {
        let dialect = Dialect { mariadb: false, version: 80400, fold_names: false };
        let session =
            Session { dialect, database: "d", sql_mode: 0, server_charset: None, took_effect: true };
        let create =
            "CREATE TABLE t (id INT, `a``b` INT, `2024` INT, huge DECIMAL(60, 2), rounded FLOAT(5, 2),
            name TEXT, code TEXT COLLATE utf8mb4_bin, day DATE, at TIMESTAMP, doc JSON) CHARSET utf8mb4";
        let (mut catalog, name) = (Catalog::default(), TableName::new("d", "t"));
        catalog.apply(&Statement::parse(create, &session));
        let Some(Definition::Known(table)) = catalog.table(&name) else { panic!("not known") };
        (name, Table::clone(table))
    }

    fn sql(text: &str) -> crate::Result<Option<String>> {
        let (name, table) = table();
        Condition::parse(text)?.to_sql(&name, &table)
    }

    /// The columns that the predicate needs.
    fn compile(text: &str) -> Result<Vec<usize>, String> {
        let ((name, table), mut tested) = (table(), Vec::new());
        let compiled = Condition::parse(text).unwrap().compile(&name, &table, &TimeZone::UTC, &mut tested);
        compiled.map(|_| tested).map_err(|error| error.to_string())
    }

    #[test]
    fn text_stays_text() {
        assert_eq!(sql(" "), Ok(None));
        assert_eq!(
            sql("ID in(1.5,--2) or `a``b`<>'x'';'"),
            Ok(Some("((`id` IN (1.5, (-(-2)))) OR (`a``b` <> _utf8mb4 x'78273b'))".to_owned()))
        );
    }

    #[test]
    fn all_else_is_refused() {
        let cases = [
            ("id = 1; DO 1", "cannot have `;`"),
            ("id = 1 /* */", "cannot have `/`"),
            ("id = \"a\"", "cannot have `\"`"),
            ("id = 1) OR (1", "expected AND, OR or the end at `) OR"),
            ("(id = 1", "expected `)` at the end"),
            ("id = 'a", "a closing '"),
            ("sleep (1)", "cannot call `sleep`"),
            ("id IN (SELECT 1)", "expected `)` at `1)`"),
            ("id IN (SELECT)", "names `SELECT`, which d.t lacks"),
        ];
        for (text, expected) in cases {
            let error = sql(text).expect_err(text).to_string();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn a_rule_refuses_what_only_the_server_could_decide() {
        let doubling = format!("{}id{}", "(".repeat(40), " BETWEEN 0 AND 1)".repeat(40));
        let cases = [
            ("name LIKE 'a%'", "`name` of d.t has the collation utf8mb4_0900_ai_ci"),
            ("code = name", "`name` of d.t has the collation utf8mb4_0900_ai_ci"),
            ("id LIKE '1%'", "`id` of d.t is of type int"),
            ("code LIKE code", "pattern in 'single quotes'"),
            ("day < at", "`day` and `at` of d.t"),
            ("day + 1 > 5", "`day` of d.t is of type date"),
            ("name", "`name` of d.t is of type text"),
            ("doc = doc", "`doc` and `doc` of d.t"),
            ("huge + 1 > 0", "38 digits"),
            ("rounded > id", "`rounded` of d.t is of type float(5,2)"),
            ("'a' = 'A'", "'text' only with a column"),
            ("(id, id) = 1", "as many values"),
            (&doubling, "simplify"),
        ];
        for (text, expected) in cases {
            let error = compile(text).expect_err(text);
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn a_rule_may_name_a_column_of_digits_without_backticks() {
        assert_eq!(compile("2024 = 1 AND id = 2025"), Ok(vec![2, 0]));
        assert_eq!(compile("id = 2024"), Ok(vec![0]));
    }

    #[test]
    fn the_deepest_trees_fit_the_stack() {
        let shapes = [
            ("(", ")"),
            ("NOT ", ""),
            ("- ", ""),
            ("(1 + ", ")"),
            ("1 IN (", ")"),
            ("", " = 1"),
            ("", " IS NULL"),
        ];
        for (open, close) in shapes {
            let nested = |depth| format!("{}id{}", open.repeat(depth), close.repeat(depth));
            assert!(
                sql(&nested(parse::MAX_DEPTH)).is_ok() && compile(&nested(parse::MAX_DEPTH)).is_ok(),
                "{open}{close}"
            );
            assert!(sql(&nested(5000)).unwrap_err().to_string().contains("deep at most"), "{open}{close}");
        }
    }

    #[test]
    fn any_text_that_parses_gives_sql_that_parses_alike() {
        let parts: Vec<_> =
            "id id id 1 .5 = < ( ) , + - % NOT IN IS NULL TRUE OR AND BETWEEN LIKE".split(' ').collect();
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..20_000 {
            let text =
                (0..rng.usize(1..8)).map(|_| parts[rng.usize(..parts.len())]).collect::<Vec<_>>().join(" ");
            let Ok(condition) = Condition::parse(&text) else { continue };
            // A keyword where a value belongs is a column's name.
            let Ok(Some(written)) = sql(&text) else { continue };
            assert_eq!(Condition::parse(&written), Ok(condition), "{text} as {written}");
            accepted += usize::from(compile(&text).is_ok());
        }
        assert!(accepted > 500, "{accepted}");
    }
}
