//! Values as Debezium's MySQL connector gives them under its default settings.

use canal_binlog::{Cell, Malformed, Row, escape_json, write_java_float, write_json_utf8};
use canal_model::TablePlan;
use canal_model::value::{Decimal, Timestamp, Value, Vector};
use canal_schema::{Column, Kind};
use jiff::tz::TimeZone;
use num_bigint::BigInt;

use super::Decimals;
use crate::flat::integer;
use crate::gaps::{Filling, Gaps, write_base64};

/// How much of a JSON document is compacted at a time.
const PIECE_LEN: usize = 16 << 10;

const NO_NUMBER: Malformed = Malformed("a DECIMAL value is no number");

pub(super) struct Writer {
    decimals: Decimals,
    scratch: Vec<u8>,
}

impl Writer {
    pub(super) fn new(decimals: Decimals) -> Self {
        Self { decimals, scratch: Vec::new() }
    }

    /// With `gaps`, long text and binary values are left out of `out`.
    #[inline]
    pub(super) fn write<'a>(
        &mut self,
        plan: &TablePlan,
        row: &Row<'a>,
        cell: &Cell<'_>,
        gaps: Option<&mut Gaps<'a>>,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let column = &plan.table.columns[cell.column];
        if let (Some(text), Some(gaps)) = (row.long_text(cell), gaps) {
            let filling = match column.kind {
                Kind::Text { .. } => Some(Filling::Escaped(text)),
                Kind::Blob { .. } => Some(Filling::Base64(text.stored())),
                _ => None,
            };
            if let Some(filling) = filling {
                gaps.add_quoted(filling, out);
                return Ok(());
            }
        }
        // Where the row already has a value's text in the right form, it is not made a second time.
        let copy_text = |out: &mut Vec<u8>| out.extend_from_slice(row.text(cell));
        match plan.value(row, cell)? {
            Value::Null => out.extend_from_slice(b"null"),
            // Kafka Connect has no unsigned long, so the same bits count as signed.
            Value::UInt(number) if number.cast_signed() < 0 => integer(number.cast_signed(), out),
            Value::Int(_) | Value::UInt(_) => copy_text(out),
            Value::Year(year) => integer(year, out),
            Value::Float(number) if column.column_type.starts_with("float(") => float(f64::from(number), out),
            Value::Float(number) if !number.is_finite() => float(number, out),
            Value::Double(number) if !number.is_finite() => float(number, out),
            Value::Float(_) | Value::Double(_) => copy_text(out),
            Value::Decimal(number) => match self.decimals {
                Decimals::Precise => unscaled(number, out)?,
                Decimals::String => write_json_utf8(number.as_str().as_bytes(), out),
                Decimals::Double => float(number.to_f64().ok_or(NO_NUMBER)?, out),
            },
            Value::Bit(number) => match column.kind {
                Kind::Bit { bits: bits @ 2.. } => {
                    base64(&number.to_le_bytes()[..usize::from(bits.div_ceil(8)).min(8)], out)
                }
                _ => out.extend_from_slice(if number == 0 { b"false" } else { b"true" }),
            },
            Value::Date(date) => since_epoch(date.days_since_epoch(), column, out),
            Value::DateTime(moment) => {
                let unit = if precision(column) <= 3 { 1000 } else { 1 };
                since_epoch(moment.micros_since_epoch().map(|micros| micros / unit), column, out);
            }
            Value::Time(time) => integer(time.total_micros(), out),
            Value::Timestamp(timestamp) => instant(timestamp, column, out),
            Value::Bytes(bytes) => base64(&bytes, out),
            Value::Text(text) | Value::Enum { label: text, .. } => write_json_utf8(text.as_bytes(), out),
            Value::Set(members) => {
                out.push(b'"');
                let start = out.len();
                for label in members.labels() {
                    out.extend((out.len() > start).then_some(b','));
                    escape_json(label.as_bytes(), out);
                }
                out.push(b'"');
            }
            Value::Json(text) | Value::JsonUpdate(text) => compact(text, &mut self.scratch, out),
            Value::Geometry { srid, wkb } => geometry(srid, wkb, column, out),
            Value::Vector(numbers) => vector(numbers, out),
            Value::Uuid(_) | Value::Inet(_) => write_json_utf8(row.text(cell), out),
        }
        Ok(())
    }
}

fn precision(column: &Column) -> u8 {
    match column.kind {
        Kind::DateTime { precision } | Kind::Timestamp { precision } => precision.min(6),
        _ => 0,
    }
}

/// JSON has no NaN and no infinity, so Jackson quotes them.
fn float<F: zmij::Float + Into<f64>>(value: F, out: &mut Vec<u8>) {
    let quote = (!value.into().is_finite()).then_some(b'"');
    out.extend(quote);
    write_java_float(value, out);
    out.extend(quote);
}

fn base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    write_base64(bytes, out);
    out.push(b'"');
}

/// As Java's `BigDecimal.unscaledValue().toByteArray()`.
fn unscaled(number: Decimal<'_>, out: &mut Vec<u8>) -> Result<(), Malformed> {
    if let Some(value) = number.unscaled() {
        let sign_bits = value.leading_zeros().max(value.leading_ones()) as usize;
        base64(&value.to_be_bytes()[(sign_bits - 1) / 8..], out);
    } else {
        let value: BigInt = number.as_str().replace('.', "").parse().map_err(|_| NO_NUMBER)?;
        base64(&value.to_signed_bytes_be(), out);
    }
    Ok(())
}

/// A zero date becomes NULL where the column allows that, and the epoch elsewhere.
fn since_epoch(count: Option<i64>, column: &Column, out: &mut Vec<u8>) {
    match count {
        None if column.nullable => out.extend_from_slice(b"null"),
        count => integer(count.unwrap_or(0), out),
    }
}

fn instant(timestamp: Timestamp, column: &Column, out: &mut Vec<u8>) {
    if timestamp.is_zero() {
        return out.extend_from_slice(if column.nullable { b"null" } else { br#""1970-01-01T00:00:00Z""# });
    }
    let utc = timestamp.in_zone(&TimeZone::UTC);
    out.push(b'"');
    utc.date.write(out);
    out.push(b'T');
    utc.time.write(precision(column), out);
    out.extend_from_slice(b"Z\"");
}

/// A document as a JSON string, without the spaces that MySQL prints between its parts.
fn compact(document: &str, scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
    let (mut in_string, mut escaped) = (false, false);
    out.push(b'"');
    for piece in document.as_bytes().chunks(PIECE_LEN) {
        scratch.clear();
        scratch.extend(piece.iter().filter(|&&byte| {
            in_string ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            in_string || byte != b' '
        }));
        escape_json(scratch, out);
    }
    out.push(b'"');
}

fn geometry(srid: u32, shape: &[u8], column: &Column, out: &mut Vec<u8>) {
    const POINT_HEADER: [u8; 5] = [1, 1, 0, 0, 0];
    out.push(b'{');
    if let Some(([x, y], [])) = shape.strip_prefix(&POINT_HEADER).map(<[u8]>::as_chunks)
        && column.column_type == "point"
    {
        for (name, coordinate) in [(b"\"x\":", x), (b"\"y\":", y)] {
            out.extend_from_slice(name);
            float(f64::from_le_bytes(*coordinate), out);
            out.push(b',');
        }
    }
    out.extend_from_slice(b"\"wkb\":");
    base64(shape, out);
    out.extend_from_slice(b",\"srid\":");
    if srid == 0 {
        out.extend_from_slice(b"null")
    } else {
        integer(srid.cast_signed(), out)
    }
    out.push(b'}');
}

fn vector(numbers: Vector<'_>, out: &mut Vec<u8>) {
    out.push(b'[');
    for (index, element) in numbers.elements().enumerate() {
        out.extend((index > 0).then_some(b','));
        float(element, out);
    }
    out.push(b']');
}
