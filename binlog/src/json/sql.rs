//! A document as calls of JSON_OBJECT and JSON_ARRAY. As text, it would lose the types of its decimals, dates
//! and unsigned numbers, and the server's JSON parser would miss the last digits of its doubles.

use std::io::Write;

use canal_charset::Charset;

use super::diff::patch;
use super::{DOUBLE, Element, OPAQUE, Printer, STRING, UINT16, UINT32, UINT64, counted};
use crate::literal::{Purpose, double, write_text_literal};
use crate::{Cursor, Result};

/// Appends the document that `diffs`, if there are any, make of `document`. Returns false if a value in it
/// has a type that no expression has, so that it only prints the same.
pub fn write_sql(
    document: &[u8],
    diffs: &[u8],
    purpose: Purpose,
    is_old: bool,
    out: &mut Vec<u8>,
) -> Result<bool> {
    let root = patch(document, diffs)?;
    let [open, close]: [&[u8]; 2] =
        if root.is_container() { [b"", b""] } else { [b"JSON_EXTRACT(JSON_ARRAY(", b"), '$[0]')"] };
    out.extend_from_slice(open);
    let sql = Some(Sql { purpose, is_old, is_exact: true });
    let mut printer = Printer { sql, ..Printer::new(document.len() + diffs.len(), out) };
    root.print(&mut printer, 0)?;
    printer.out.extend_from_slice(close);
    Ok(printer.sql.is_some_and(|sql| sql.is_exact))
}

pub(super) struct Sql {
    purpose: Purpose,
    /// It is for MySQL 5.7.
    is_old: bool,
    is_exact: bool,
}

impl Printer<'_> {
    pub(super) fn sql_scalar(&mut self, value: Element<'_>) -> Result<()> {
        let mut data = Cursor(value.data);
        match value.kind {
            STRING => write_text_literal(counted(data)?, Charset::UTF8MB4, self.out),
            DOUBLE => double(f64::from_bits(data.u64()?), self.out)?,
            UINT16 | UINT32 | UINT64 => {
                self.out.extend_from_slice(b"CAST(");
                self.scalar(value)?;
                self.out.extend_from_slice(b" AS UNSIGNED)");
            }
            OPAQUE => self.sql_opaque(value, data.u8()?, counted(data)?)?,
            _ => self.scalar(value)?,
        }
        Ok(())
    }

    /// A value of one of MySQL's column types.
    fn sql_opaque(&mut self, value: Element<'_>, column_type: u8, bytes: &[u8]) -> Result<()> {
        const TIMESTAMP: u8 = 7;
        const DATE: u8 = 10;
        const TIME: u8 = 11;
        const DATETIME: u8 = 12;
        const VARCHAR: u8 = 15;
        const BIT: u8 = 16;
        const DECIMAL: u8 = 246;
        const MEDIUM_BLOB: u8 = 250;
        const LONG_BLOB: u8 = 251;
        const VAR_STRING: u8 = 253;
        let start = self.out.len();
        self.scalar(value)?;
        let text = String::from_utf8_lossy(&self.out.split_off(start)).replace('"', "");
        let (Some(sql), out, hex) = (&mut self.sql, &mut *self.out, hex::encode(bytes)) else {
            return Ok(());
        };
        sql.is_exact &= column_type != TIMESTAMP;
        _ = match (column_type, bytes) {
            // A literal has just the digits that it is written with, while a CAST adds leading zeros.
            (DECIMAL, [precision, 1..=u8::MAX, ..])
                if text.matches(char::is_numeric).count() == usize::from(*precision) =>
            {
                write!(out, "{text}")
            }
            (DECIMAL, [precision, scale, ..]) => {
                write!(out, "CAST({text} AS DECIMAL({},{scale}))", precision.clamp(&1, &65))
            }
            (DATE, _) => write!(out, "CAST('{text}' AS DATE)"),
            (TIME, _) if sql.purpose == Purpose::Compare => write!(out, "'{text}'"),
            (TIME, _) => match stretched(&text) {
                Some(longer) => write!(out, "CAST(IF({KEEPS_HOURS}, '{text}', '{longer}') AS TIME(6))"),
                None => write!(out, "CAST('{text}' AS TIME(6))"),
            },
            (DATETIME | TIMESTAMP, _) => write!(out, "CAST('{text}' AS DATETIME(6))"),
            (VARCHAR, _) => write!(out, "_binary x'{hex}'"),
            (BIT, _) if sql.is_old => write!(out, "x'{hex}'"),
            (VAR_STRING, _) if sql.is_old => write!(out, "CAST(x'{hex}' AS BINARY)"),
            // The longer argument gives the type.
            (MEDIUM_BLOB, _) => write!(out, "COALESCE(x'{hex}', CAST(NULL AS BINARY(70000)))"),
            (LONG_BLOB, _) => write!(out, "COALESCE(x'{hex}', CAST(NULL AS BINARY(20000000)))"),
            _ => {
                sql.is_exact = false;
                write_text_literal(text.replace("\\n", "\n").as_bytes(), Charset::UTF8MB4, out);
                Ok(())
            }
        };
        Ok(())
    }
}

/// Up to MySQL 8.4 at least, a TIME that is put into a document loses 8 of every 32 hours.
const KEEPS_HOURS: &str = "JSON_ARRAY(TIME '32:00:00') LIKE '%32%'";

/// The TIME that such a server makes `time` of, if that is another.
fn stretched(time: &str) -> Option<String> {
    let (sign, size) = time.split_at(usize::from(time.starts_with('-')));
    let (hours, rest) = size.split_once(':')?;
    let hours = hours.parse::<u32>().ok().filter(|hours| (32..=631).contains(hours))?;
    Some(format!("{sign}{}:{rest}", hours + 8 * (hours / 24).min(25)))
}
