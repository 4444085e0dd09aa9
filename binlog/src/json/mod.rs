//! MySQL's binary JSON, written as SELECT prints it.

mod diff;
mod sql;
mod string;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use canal_charset::Charset;

pub(crate) use diff::{write_expression, write_patched};

pub use self::sql::write_sql;
pub use self::string::{escape, is_plain_ascii, write_decoded, write_string};
use crate::value::{decimal, digits, float};
use crate::{Cursor, DateTime, Malformed, Result, Time, write_text_literal};

/// MySQL stops at 100.
const MAX_DEPTH: usize = 150;
/// No real document's text is this many times its size. One whose offsets overlap could be.
const MAX_GROWTH: usize = 16;
const DAMAGED: Malformed = Malformed("a JSON document is damaged");

const SMALL_OBJECT: u8 = 0;
const LARGE_OBJECT: u8 = 1;
const LARGE_ARRAY: u8 = 3;
const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const INT32: u8 = 7;
const UINT32: u8 = 8;
const INT64: u8 = 9;
const UINT64: u8 = 10;
const DOUBLE: u8 = 11;
const STRING: u8 = 12;
const OPAQUE: u8 = 15;

/// A value's type, and bytes that begin with it.
#[derive(Clone, Copy)]
struct Element<'a> {
    kind: u8,
    data: &'a [u8],
}

impl<'a> Element<'a> {
    /// MySQL reads an empty document as `null`.
    fn document(bytes: &'a [u8]) -> Self {
        bytes
            .split_first()
            .map_or(Self { kind: LITERAL, data: &[0] }, |(kind, data)| Self { kind: *kind, data })
    }

    #[inline(always)]
    fn container(self) -> Result<Option<Container<'a>>> {
        if self.kind > LARGE_ARRAY {
            return Ok(None);
        }
        let width = if self.kind & 1 == 1 { 4 } else { 2 };
        let mut head = Cursor(self.data);
        let (len, size) = (head.uint(width)? as usize, head.uint(width)? as usize);
        let is_object = matches!(self.kind, SMALL_OBJECT | LARGE_OBJECT);
        Ok(Some(Container { data: Cursor(self.data).take(size)?, width, len, is_object }))
    }
}

/// An object or an array: count, size, a table of keys, a table of values, and what they point at.
#[derive(Clone, Copy)]
struct Container<'a> {
    data: &'a [u8],
    width: usize,
    len: usize,
    is_object: bool,
}

impl<'a> Container<'a> {
    #[inline(always)]
    fn at(&self, offset: usize) -> Result<Cursor<'a>> {
        self.data.get(offset..).map(Cursor).ok_or(DAMAGED)
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Result<&'a [u8]> {
        let mut entry = self.at(2 * self.width + index * (self.width + 2))?;
        self.at(entry.uint(self.width)? as usize)?.take(entry.u16()?.into())
    }

    #[inline(always)]
    fn value(&self, index: usize) -> Result<Element<'a>> {
        let keys = if self.is_object { self.len * (self.width + 2) } else { 0 };
        let mut entry = self.at(2 * self.width + keys + index * (self.width + 1))?;
        let kind = entry.u8()?;
        let is_inline =
            matches!(kind, LITERAL | INT16 | UINT16) || self.width == 4 && matches!(kind, INT32 | UINT32);
        let data = if is_inline { entry.0 } else { self.at(entry.uint(self.width)? as usize)?.0 };
        Ok(Element { kind, data })
    }
}

pub(crate) fn write(document: &[u8], bare_doubles: bool, out: &mut Vec<u8>) -> Result<()> {
    Printer { bare_doubles, ..Printer::new(document.len(), out) }.value(Element::document(document), 0)
}

struct Printer<'o> {
    out: &'o mut Vec<u8>,
    limit: usize,
    bare_doubles: bool,
    /// Present if it writes the SQL that makes the document.
    sql: Option<sql::Sql>,
}

impl<'o> Printer<'o> {
    fn new(input_len: usize, out: &'o mut Vec<u8>) -> Self {
        Self { limit: out.len() + (input_len + 8) * MAX_GROWTH, out, bare_doubles: false, sql: None }
    }

    #[inline(always)]
    fn value(&mut self, value: Element<'_>, depth: usize) -> Result<()> {
        match value.kind {
            ..=LARGE_ARRAY => self.container(value, depth),
            _ if self.sql.is_some() => self.sql_scalar(value),
            STRING => counted(Cursor(value.data)).map(|text| write_string(text, self.out)),
            _ => self.scalar(value),
        }
    }

    fn container(&mut self, value: Element<'_>, depth: usize) -> Result<()> {
        match value.container()?.ok_or(DAMAGED)? {
            // Nearly all are small, and get a loop that knows the width.
            container @ Container { width: 2, .. } => self.items(Container { width: 2, ..container }, depth),
            container => self.items(container, depth),
        }
    }

    #[inline(always)]
    fn items(&mut self, container: Container<'_>, depth: usize) -> Result<()> {
        self.members(
            container.is_object,
            container.len,
            depth,
            #[inline(always)]
            |printer, index| {
                if container.is_object {
                    printer.key(container.key(index)?);
                }
                printer.value(container.value(index)?, depth + 1)
            },
        )
    }

    #[inline(always)]
    fn members(
        &mut self,
        is_object: bool,
        len: usize,
        depth: usize,
        mut member: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        match self.sql.is_some() {
            true => self.out.extend_from_slice(if is_object { b"JSON_OBJECT(" } else { b"JSON_ARRAY(" }),
            false => self.out.push(if is_object { b'{' } else { b'[' }),
        }
        for index in 0..len {
            if depth >= MAX_DEPTH || self.out.len() > self.limit {
                return Err(DAMAGED);
            }
            if index > 0 {
                self.out.extend_from_slice(b", ");
            }
            member(self, index)?;
        }
        self.out.push(if self.sql.is_some() { b')' } else { b"]}"[usize::from(is_object)] });
        Ok(())
    }

    #[inline(always)]
    fn key(&mut self, key: &[u8]) {
        if self.sql.is_some() {
            write_text_literal(key, Charset::UTF8MB4, self.out);
            return self.out.extend_from_slice(b", ");
        }
        write_string(key, self.out);
        self.out.extend_from_slice(b": ");
    }

    fn scalar(&mut self, value: Element<'_>) -> Result<()> {
        let (mut data, out) = (Cursor(value.data), &mut *self.out);
        match value.kind {
            LITERAL => {
                let literal = ["null", "true", "false"].get(usize::from(data.u8()?)).ok_or(DAMAGED)?;
                out.extend_from_slice(literal.as_bytes());
            }
            INT16 => digits::signed(data.u16()?.cast_signed().into(), out),
            UINT16 => digits::unsigned(data.u16()?.into(), out),
            INT32 => digits::signed(data.u32()?.cast_signed().into(), out),
            UINT32 => digits::unsigned(data.u32()?.into(), out),
            INT64 => digits::signed(data.u64()?.cast_signed(), out),
            UINT64 => digits::unsigned(data.u64()?, out),
            DOUBLE => {
                float::write_json(
                    Some(f64::from_bits(data.u64()?)).filter(|n| n.is_finite()).ok_or(DAMAGED)?,
                    out,
                );
                if self.bare_doubles && out.ends_with(b".0") {
                    out.truncate(out.len() - 2);
                }
            }
            STRING => write_string(counted(data)?, out),
            OPAQUE => write_opaque(data.u8()?, counted(data)?, out)?,
            _ => return Err(DAMAGED),
        }
        Ok(())
    }
}

/// Bytes behind a length of seven bits to the byte.
#[inline(always)]
fn counted(mut data: Cursor<'_>) -> Result<&[u8]> {
    let mut len = 0;
    for shift in (0..35).step_by(7) {
        let byte = data.u8()?;
        len |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return data.take(len);
        }
    }
    Err(DAMAGED)
}

/// A value of one of MySQL's column types.
fn write_opaque(column_type: u8, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    const TIMESTAMP: u8 = 7;
    const DATE: u8 = 10;
    const TIME: u8 = 11;
    const DATETIME: u8 = 12;
    const DECIMAL: u8 = 246;
    /// MySQL breaks Base64 into lines of 76 characters.
    const BYTES_PER_LINE: usize = 57;
    if column_type == DECIMAL {
        return decimal::write_described(Cursor(bytes), out);
    }
    out.push(b'"');
    if let TIMESTAMP | DATE | TIME | DATETIME = column_type {
        let packed = Cursor(bytes).u64()?.cast_signed();
        let (whole, micros, start) =
            (packed.unsigned_abs() >> 24, packed.unsigned_abs() & 0xff_ffff, out.len());
        match column_type {
            TIME => Time::unpack(packed < 0, whole, micros).write(6, out),
            _ => DateTime::unpack(whole, micros).write(6, out),
        }
        if column_type == DATE {
            out.truncate(start + "YYYY-MM-DD".len());
        }
    } else {
        let lines: Vec<_> = bytes.chunks(BYTES_PER_LINE).map(|line| BASE64.encode(line)).collect();
        out.extend_from_slice(format!("base64:type{column_type}:{}", lines.join("\\n")).as_bytes());
    }
    out.push(b'"');
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_that_contains_itself_is_refused() {
        let both_members_at_offset_zero = [2, 2, 0, 10, 0, 2, 0, 0, 2, 0, 0];
        assert_eq!(write(&both_members_at_offset_zero, false, &mut Vec::new()), Err(DAMAGED));
    }
}
