//! A document as calls of JSON_OBJECT and JSON_ARRAY. As text, it would lose the types of its decimals, dates
//! and unsigned numbers, and the server's JSON parser would miss the last digits of its doubles.

use std::io::Write;

use canal_charset::Charset;

use super::diff::patch;
use super::{DAMAGED, DOUBLE, Element, LITERAL, OPAQUE, Printer, STRING, UINT16, UINT32, UINT64, counted};
use crate::literal::{double, write_text_literal};
use crate::{Cursor, Result};

/// Appends the document that `diffs`, if there are any, make of `document`.
pub fn write_sql(document: &[u8], diffs: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let root = patch(document, diffs)?;
    let [open, close]: [&[u8]; 2] =
        if root.is_container() { [b"", b""] } else { [b"JSON_EXTRACT(JSON_ARRAY(", b"), '$[0]')"] };
    out.extend_from_slice(open);
    root.print(&mut Printer { is_sql: true, ..Printer::new(document.len() + diffs.len(), out) }, 0)?;
    out.extend_from_slice(close);
    Ok(())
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
            // MySQL 5.7 takes a bare `true` for 1 in some places.
            LITERAL if value.data.first() != Some(&0) => {
                self.out.extend_from_slice(b"CAST('");
                self.scalar(value)?;
                self.out.extend_from_slice(b"' AS JSON)");
            }
            _ => self.scalar(value)?,
        }
        Ok(())
    }

    fn sql_opaque(&mut self, value: Element<'_>, column_type: u8, bytes: &[u8]) -> Result<()> {
        const VARCHAR: u8 = 15;
        if column_type == VARCHAR {
            write_text_literal(bytes, Charset::BINARY, self.out);
            return Ok(());
        }
        let start = self.out.len();
        self.scalar(value)?;
        let text = String::from_utf8_lossy(&self.out.split_off(start)).replace('"', "'");
        match (column_type, bytes) {
            (246, [precision, scale, ..]) => {
                write!(self.out, "CAST({text} AS DECIMAL({},{scale}))", precision.clamp(&1, &65))
            }
            (10, _) => write!(self.out, "CAST({text} AS DATE)"),
            (11, _) => write!(self.out, "CAST({text} AS TIME(6))"),
            (7 | 12, _) => write!(self.out, "CAST({text} AS DATETIME(6))"),
            // Only a column yields the other types. The string that they print as is the nearest that SQL has.
            _ => {
                write_text_literal(
                    text.trim_matches('\'').replace("\\n", "\n").as_bytes(),
                    Charset::UTF8MB4,
                    self.out,
                );
                Ok(())
            }
        }
        .or(Err(DAMAGED))
    }
}
