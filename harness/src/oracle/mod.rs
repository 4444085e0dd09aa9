//! Whether a copy equals its source, by SELECT on both. It shares no code with canal.

mod entries;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub use self::entries::{Entry, StoreKind};
use crate::wait::PATIENCE;
use crate::{Database, Target, TargetSession};

/// Compares values by what they mean. For one that PostgreSQL cannot hold, it expects the stand-in that
/// [`Oracle::STAND_INS`] chooses.
pub struct Oracle {
    source: TargetSession,
    copy: TargetSession,
}

impl Oracle {
    /// Keys of a sink of the type `postgres`.
    pub const STAND_INS: &str = "invalid_dates = '-infinity'\nnul_characters = 'replace'\n";

    pub async fn new(source: &Database, target: &Target) -> Self {
        Self { source: Self::session_at(source).await, copy: target.session().await }
    }

    pub async fn session_at(source: &Database) -> TargetSession {
        let mut session = TargetSession::MySql(source.session().await);
        session.run("SET sql_mode = 'ANSI_QUOTES'").await;
        session
    }

    /// Waits until [`Oracle::compare_database`] finds no difference. Panics after 60 s, with the difference.
    pub async fn until_equal(&mut self, database: &str) {
        let deadline = Instant::now() + PATIENCE;
        while let Err(difference) = self.compare_database(database).await {
            assert!(Instant::now() < deadline, "the copy still differs after {PATIENCE:?}: {difference:#}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Fails unless both have the same tables in `database`, with the same columns and rows.
    pub async fn compare_database(&mut self, database: &str) -> Result<()> {
        let sql = format!(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = '{database}' AND table_type <> 'VIEW'"
        );
        let (mut tables, mut copies) = (self.source.try_rows(&sql).await?, self.copy.try_rows(&sql).await?);
        tables.sort();
        copies.sort();
        ensure!(tables == copies, "{database} has the tables {tables:?}, and its copy {copies:?}");
        for table in tables.iter().flatten().flatten() {
            let name = format!("{database}.{table}");
            self.compare(&name, &name).await?;
        }
        Ok(())
    }

    /// Both are `database.table`. The source's may be a view, which says what routes and rules should give.
    pub async fn compare(&mut self, table: &str, copy: &str) -> Result<()> {
        let (ours, theirs) = (columns(&mut self.source, table).await?, columns(&mut self.copy, copy).await?);
        let is_alike = !ours.is_empty() && ours.keys().eq(theirs.keys());
        ensure!(is_alike, "{table} has the columns {ours:?}, and its copy {theirs:?}");
        let family = |(ours, theirs): (&String, &String)| match Family::of(theirs) {
            Family::Json => Family::Json,
            _ => Family::of(ours),
        };
        let families: Vec<_> = ours.values().zip(theirs.values()).map(family).collect();
        let has_stand_ins = matches!(self.copy, TargetSession::Postgres(_));
        let wanted = read(&mut self.source, table, &ours, &families, has_stand_ins).await?;
        let held = read(&mut self.copy, copy, &theirs, &families, false).await?;
        ensure!(wanted == held, "{table}: {}", difference(&ours, &wanted, &held));
        Ok(())
    }
}

/// The type of each, by its name.
type Columns = BTreeMap<String, String>;
type Row = Vec<Option<String>>;

async fn columns(session: &mut TargetSession, name: &str) -> Result<Columns> {
    let escape = if let TargetSession::MySql(_) = session { r"\\" } else { r"\" };
    let name = name.replace('\'', "''").replace('\\', escape);
    let (database, table) = name.split_once('.').expect("a table's name has a dot");
    let sql = format!(
        "SELECT column_name, data_type FROM information_schema.columns \
         WHERE table_schema = '{database}' AND table_name = '{table}'"
    );
    let pair = |row: Row| Some((row[0].clone()?, row[1].clone()?));
    Ok(session.try_rows(&sql).await?.into_iter().filter_map(pair).collect())
}

/// All rows in their plain form, sorted.
async fn read(
    session: &mut TargetSession,
    table: &str,
    columns: &Columns,
    families: &[Family],
    has_stand_ins: bool,
) -> Result<Vec<Row>> {
    let quote = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let is_postgres = matches!(session, TargetSession::Postgres(_));
    let selected = |(name, kind): (&String, &String)| Family::of(kind).selected(&quote(name), is_postgres);
    let list: Vec<_> = columns.iter().map(selected).collect();
    let sql = format!("SELECT {} FROM {}", list.join(", "), quote(table).replacen('.', "\".\"", 1));
    let plain = |(cell, family): (Option<Vec<u8>>, &Family)| {
        let text =
            String::from_utf8(cell?).unwrap_or_else(|error| error.as_bytes().escape_ascii().to_string());
        Some(family.plain(&text, has_stand_ins).unwrap_or(text))
    };
    let rows = session.try_raw_rows(&sql).await?.into_iter();
    let mut rows: Vec<Row> = rows.map(|row| row.into_iter().zip(families).map(plain).collect()).collect();
    rows.sort();
    Ok(rows)
}

/// The first row that the copy lacks, and how the most similar of its surplus rows differs from that.
fn difference(columns: &Columns, wanted: &[Row], held: &[Row]) -> String {
    let mut counts = BTreeMap::<_, i64>::new();
    wanted.iter().for_each(|row| *counts.entry(row).or_default() -= 1);
    held.iter().for_each(|row| *counts.entry(row).or_default() += 1);
    let missing = counts.iter().find(|(_, count)| **count < 0).map(|(row, _)| *row);
    let likeness = |row: &&Row| row.iter().zip(missing.into_iter().flatten()).filter(|(a, b)| a == b).count();
    let surplus = counts.iter().filter(|(_, count)| **count > 0).map(|(row, _)| *row).max_by_key(likeness);
    let line = |(at, (name, kind))| {
        let [ours, theirs] = [missing, surplus].map(|row| row.map(|row: &Row| &row[at]));
        let [shown, other] = [ours, theirs].map(|it| it.map_or("no row".to_owned(), |it| format!("{it:?}")));
        (ours != theirs).then(|| format!("\n  {name} ({kind}): {shown:.500}, but the copy has {other:.500}"))
    };
    let lines: String = columns.iter().enumerate().filter_map(line).collect();
    format!("it has {} rows and its copy {}, and in one of them{lines}", wanted.len(), held.len())
}

/// Types whose values are compared in the same way.
#[derive(Clone, Copy)]
enum Family {
    Exact,
    Bits,
    Float,
    Date,
    Time,
    Bytes,
    Vector,
    Address,
    Json,
    Text,
}

impl Family {
    fn of(kind: &str) -> Self {
        let has = |parts: &[&str]| parts.iter().any(|part| kind.contains(part));
        match kind {
            "bit" => Self::Bits,
            "time" | "interval" => Self::Time,
            "vector" | "ARRAY" => Self::Vector,
            _ if has(&["binary", "blob", "bytea", "geom", "point", "linestring", "polygon"]) => Self::Bytes,
            _ if has(&["int", "decimal", "numeric", "year"]) => Self::Exact,
            _ if has(&["float", "double", "real"]) => Self::Float,
            _ if has(&["date", "timestamp"]) => Self::Date,
            _ if has(&["inet"]) => Self::Address,
            _ if has(&["json"]) => Self::Json,
            _ => Self::Text,
        }
    }

    /// An expression that shows all of a value. Two FLOATs can print alike, but not as DOUBLEs, and
    /// MariaDB prints no sign before a zero.
    fn selected(self, column: &str, is_postgres: bool) -> String {
        match (self, is_postgres) {
            (Self::Float, true) => format!("{column}::float8"),
            (Self::Float, false) => {
                format!("/*M! IF({column} = 0 AND ATAN2({column}, -1) < 0, '-0', */ {column} * 1e0 /*M! ) */")
            }
            (Self::Bytes, true) => format!("upper(encode({column}, 'hex'))"),
            (Self::Bytes | Self::Vector, false) => format!("HEX({column})"),
            (Self::Bits, false) => format!("CAST({column} AS UNSIGNED)"),
            _ => column.to_owned(),
        }
    }

    /// The one spelling of a value that has several. `None` leaves it as it is.
    fn plain(self, text: &str, has_stand_ins: bool) -> Option<String> {
        match self {
            Self::Exact | Self::Bits => plain_number(text),
            Self::Float => Some(format!("{:e}", text.parse::<f64>().ok()?)),
            Self::Date if text == "-infinity" => None,
            Self::Date if has_stand_ins && !is_in_the_calendar(text) => Some("-infinity".to_owned()),
            Self::Date | Self::Time => {
                let text = text.trim_end_matches("+00");
                let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
                Some(format!("{whole}.{}", fraction.trim_end_matches('0')))
            }
            Self::Vector => {
                let numbers = text.strip_prefix('{')?.strip_suffix('}')?.split_terminator(',');
                numbers.map(|it| Some(hex::encode_upper(it.parse::<f32>().ok()?.to_le_bytes()))).collect()
            }
            Self::Address => Some(text.parse::<IpAddr>().ok()?.to_string()),
            Self::Json => plain_json(text, has_stand_ins),
            Self::Text => has_stand_ins.then(|| text.replace('\0', "\u{fffd}")),
            Self::Bytes => None,
        }
    }
}

fn is_in_the_calendar(moment: &str) -> bool {
    !moment.starts_with("0000") && moment.get(..10).is_some_and(|it| it.parse::<jiff::civil::Date>().is_ok())
}

/// A decimal number as its significant digits and a power of ten.
fn plain_number(text: &str) -> Option<String> {
    let (sign, size) = text.strip_prefix('-').map_or(("", text), |size| ("-", size));
    let (size, exponent) = size.split_once(['e', 'E']).unwrap_or((size, "0"));
    let (whole, fraction) = size.split_once('.').unwrap_or((size, ""));
    let all = format!("{whole}{fraction}");
    let digits = all.trim_end_matches('0');
    let power = exponent.parse::<isize>().ok()? + whole.len().cast_signed() - digits.len().cast_signed();
    Some(if digits.is_empty() {
        "0".to_owned()
    } else {
        format!("{sign}{}e{power}", digits.trim_start_matches('0'))
    })
}

/// With sorted keys. Numbers are made marked strings first, since the parser would round them.
fn plain_json(text: &str, has_stand_ins: bool) -> Option<String> {
    // MySQL 5.7 leaves these two unescaped in its strings.
    let text = text.replace('\n', r"\n").replace('\u{1f}', r"\u001f");
    let (mut marked, mut rest) = (String::new(), &*text);
    while let Some(at) = rest.find(|it: char| it == '"' || it == '-' || it.is_ascii_digit()) {
        marked += &rest[..at];
        rest = &rest[at..];
        let (text, length) = if rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            let text = format!("'{}", strings.next()?.ok()?);
            (Family::Text.plain(&text, has_stand_ins).unwrap_or(text), strings.byte_offset())
        } else {
            let length = rest.find(|it| !"0123456789+-.eE".contains(it)).unwrap_or(rest.len());
            (plain_number(&rest[..length])?, length)
        };
        marked += &serde_json::to_string(&text).ok()?;
        rest = &rest[length..];
    }
    let mut document: serde_json::Value = serde_json::from_str(&(marked + rest)).ok()?;
    document.sort_all_objects();
    Some(document.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_equal_documents_have_one_form() {
        let form = |text| plain_json(text, false).unwrap();
        assert_eq!(form(r#"{"b": [1.50e2, true], "a": "\u0041"}"#), form(r#"{"a":"A","b":[150,true]}"#));
        for (one, other) in [("1e0", r#""1e0""#), ("0.1", "0.10000000000000000001"), ("-1", "1"), ("10", "1")]
        {
            assert_ne!(form(one), form(other));
        }
    }
}
