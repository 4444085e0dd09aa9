//! What a server holds, from SELECT and information_schema, in the text that entries should have.

use std::collections::BTreeMap;
use std::fmt::{Debug, LowerExp};
use std::str::FromStr;

use canal_harness::{Database, Session};

pub(crate) const OF_USERS: &str = "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')";

/// Tables by database and name.
pub(crate) type Tables = BTreeMap<(String, String), Table>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Option<String>>>,
    is_versioned: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub column_type: String,
    pub is_key: bool,
    data_type: String,
}

pub(crate) struct Oracle {
    session: Session,
    enum_labels: bool,
    /// The tables without their rows.
    described: Tables,
}

pub(crate) fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl Oracle {
    pub(crate) async fn new(database: &Database, zone: &str, enum_labels: bool) -> Self {
        let mut session = database.session().await;
        session.run(&format!("SET time_zone = '{zone}', sql_mode = ''")).await;
        Self { session, enum_labels, described: Tables::new() }
    }

    pub(crate) async fn binlog_end(&mut self) -> (String, u64) {
        self.session.binlog_end().await
    }

    async fn list<const N: usize>(&mut self, fields: &str, from: &str, rest: &str) -> Vec<[String; N]> {
        let sql = format!(
            "SELECT TABLE_SCHEMA, TABLE_NAME, {fields} FROM information_schema.{from} WHERE TABLE_SCHEMA {OF_USERS} {rest}"
        );
        let rows = self.session.rows(&sql).await;
        rows.iter().map(|row| std::array::from_fn(|at| row[at].clone().unwrap_or_default())).collect()
    }

    /// Reads the definitions again.
    pub(crate) async fn describe(&mut self) {
        let mut tables = Tables::new();
        for [database, name, kind] in self.list("TABLE_TYPE", "TABLES", "AND TABLE_TYPE <> 'VIEW'").await {
            tables.insert(
                (database, name),
                Table { is_versioned: kind == "SYSTEM VERSIONED", ..Table::default() },
            );
        }
        let keys = self.list::<3>("COLUMN_NAME", "STATISTICS", "AND INDEX_NAME = 'PRIMARY'").await;
        let columns =
            self.list("COLUMN_NAME, COLUMN_TYPE, DATA_TYPE", "COLUMNS", "ORDER BY ORDINAL_POSITION");
        for [database, table, name, column_type, data_type] in columns.await {
            let is_key = keys.contains(&[database.clone(), table.clone(), name.clone()]);
            if let Some(table) = tables.get_mut(&(database, table)) {
                table.columns.push(Column { name, column_type, is_key, data_type });
            }
        }
        // Nothing lists the columns that MariaDB adds for versioning.
        for table in tables.values_mut().filter(|table| table.is_versioned) {
            let has_key = table.columns.iter().any(|column| column.is_key);
            table.columns.extend([("row_start", false), ("row_end", has_key)].map(|(name, is_key)| Column {
                name: name.into(),
                column_type: "timestamp(6)".into(),
                is_key,
                data_type: "timestamp".into(),
            }));
        }
        self.described = tables;
    }

    /// The committed rows of every table that `describe` found.
    pub(crate) async fn tables(&mut self) -> Tables {
        let mut tables = self.described.clone();
        for ((database, name), table) in &mut tables {
            let fields: Vec<_> = table.columns.iter().map(|column| column.field(self.enum_labels)).collect();
            let period = if table.is_versioned { "FOR SYSTEM_TIME ALL" } else { "" };
            let sql =
                format!("SELECT {} FROM {}.{} {period}", fields.join(", "), quote(database), quote(name));
            for row in self.session.raw_rows(&sql).await {
                let cells = row.into_iter().zip(&table.columns);
                table.rows.push(cells.map(|(cell, column)| cell.map(|bytes| column.text(bytes))).collect());
            }
        }
        tables
    }
}

impl Column {
    fn field(&self, enum_labels: bool) -> String {
        let name = quote(&self.name);
        match self.data_type.as_str() {
            // The column alone is printed with too few digits, and by MariaDB without the sign of a zero.
            "float" | "double" => {
                format!("/*M! CONCAT(IF(ATAN2({name}, -1) < 0, '-', ''), ABS( */ {name} * 1e0 /*M! )) */")
            }
            "enum" | "set" if !enum_labels => format!("CAST({name} AS UNSIGNED)"),
            _ => name,
        }
    }

    fn text(&self, bytes: Vec<u8>) -> String {
        const BYTES: [&str; 8] =
            ["binary", "blob", "geometry", "point", "linestring", "polygon", "collection", "vector"];
        if self.data_type == "bit" {
            return bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)).to_string();
        }
        if BYTES.iter().any(|ending| self.data_type.ends_with(ending)) && !bytes.is_ascii() {
            return bytes.into_iter().map(char::from).collect();
        }
        let text = String::from_utf8(bytes).expect("the session is in UTF-8");
        let number = || text.parse::<f64>().expect("a number");
        match self.data_type.as_str() {
            "float" => java_layout(number() as f32),
            "double" => java_layout(number()),
            // MySQL 5.7 forgets these two escapes, and so prints invalid JSON.
            "json" => text.replace('\n', r"\n").replace('\u{1f}', r"\u001f"),
            _ if self.column_type.ends_with(" zerofill") => {
                let whole = text.find('.').unwrap_or(text.len());
                text[text.find(|digit| digit != '0').unwrap_or(whole).min(whole - 1)..].to_owned()
            }
            _ => text,
        }
    }
}

/// The shortest digits, laid out as `Double.toString` does.
pub(crate) fn java_layout<F: Copy + Into<f64> + PartialEq + FromStr + Debug + LowerExp>(number: F) -> String {
    let size = number.into().abs();
    let is_plain = size == 0.0 || (0.001..1e7).contains(&size);
    let shortest = if is_plain { format!("{number:?}") } else { format!("{number:e}") };
    let decimals = shortest.split_once('.').map_or(0, |(_, rest)| rest.find('e').unwrap_or(rest.len()));
    // Of two texts that are equally near, Rust's shortest takes the higher, and Java the even one.
    let even =
        if is_plain { format!("{:.decimals$}", number.into()) } else { format!("{number:.decimals$e}") };
    let text = if even.parse().ok() == Some(number) { even } else { shortest };
    text.replace('e', if decimals == 0 { ".0E" } else { "E" })
}
