//! A row as a run of cells, in a form that depends on no target.
//!
//! A number, date or time is the text that SELECT gives in UTC, and a FLOAT has all the digits of the DOUBLE
//! that it equals. ENUM and SET are their labels. Binary, spatial and vector values are the source's bytes.

use canal_binlog::{write_digits, write_signed};
use canal_model::Value;
use canal_schema::Kind;
use jiff::tz::TimeZone;

/// In place of a cell's length.
const NULL: u32 = u32::MAX;
const ABSENT: u32 = u32::MAX - 1;

/// `None` is NULL.
pub(crate) type Cell<'a> = Option<&'a [u8]>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Row<'a>(pub(crate) &'a [u8]);

impl<'a> Row<'a> {
    /// `None` for a column that was not logged.
    #[inline]
    pub(crate) fn logged(self) -> impl Iterator<Item = Option<Cell<'a>>> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let (length, tail) = rest.split_first_chunk()?;
            rest = tail;
            Some(match u32::from_le_bytes(*length) {
                ABSENT => None,
                NULL => Some(None),
                length => Some(Some(rest.split_off(..length as usize)?)),
            })
        })
    }

    #[inline]
    pub(crate) fn cells(self) -> impl Iterator<Item = Cell<'a>> + Clone {
        self.logged().map(Option::flatten)
    }

    #[inline]
    pub(crate) fn cell(self, place: usize) -> Cell<'a> {
        self.cells().nth(place).flatten()
    }

    pub(crate) fn is_whole(self) -> bool {
        self.logged().all(|cell| cell.is_some())
    }

    pub(crate) fn has(self, place: usize) -> bool {
        self.logged().nth(place).flatten().is_some()
    }
}

/// The bytes of a [`Row`] of `cells`.
pub(crate) fn row_of<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Vec<u8> {
    let mut row = Vec::new();
    cells.into_iter().for_each(|cell| push(cell, &mut row));
    row
}

#[inline]
pub(crate) fn push(cell: Cell<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(&cell.map_or(NULL, |bytes| bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(cell.unwrap_or_default());
}

pub(crate) fn push_absent(out: &mut Vec<u8>) {
    out.extend_from_slice(&ABSENT.to_le_bytes());
}

/// Returns false for a value that the binlog tells only in part, which is then absent.
#[inline(always)]
pub(crate) fn push_value(value: &Value<'_>, kind: &Kind, out: &mut Vec<u8>) -> bool {
    match value {
        Value::Null => push(None, out),
        Value::Text(text) | Value::Json(text) | Value::Enum { label: text, .. } => {
            push(Some(text.as_bytes()), out)
        }
        Value::JsonUpdate(_) => {
            push_absent(out);
            return false;
        }
        _ => {
            let start = out.len() + 4;
            out.extend_from_slice(&[0; 4]);
            write(value, kind, out);
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_le_bytes());
        }
    }
    true
}

#[inline]
fn write(value: &Value<'_>, kind: &Kind, out: &mut Vec<u8>) {
    let digits = match kind {
        Kind::Time { precision } | Kind::DateTime { precision } | Kind::Timestamp { precision } => {
            (*precision).min(6)
        }
        _ => 0,
    };
    match value {
        Value::Int(number) => write_signed(*number, out),
        Value::UInt(number) | Value::Bit(number) => write_digits(*number, out),
        Value::Year(year) => write_digits((*year).into(), out),
        Value::Float(number) => {
            out.extend_from_slice(ryu::Buffer::new().format(f64::from(*number)).as_bytes())
        }
        Value::Double(number) => out.extend_from_slice(ryu::Buffer::new().format(*number).as_bytes()),
        Value::Decimal(number) => out.extend_from_slice(number.as_str().as_bytes()),
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
        Value::Date(date) => date.write(out),
        Value::Time(time) => time.write(digits, out),
        Value::DateTime(moment) => moment.write(digits, out),
        Value::Timestamp(instant) => instant.in_zone(&TimeZone::UTC).write(digits, out),
        Value::Set(set) => out.extend_from_slice(set.labels().collect::<Vec<_>>().join(",").as_bytes()),
        Value::Geometry { wkb: [], .. } => {}
        Value::Geometry { srid, wkb } => out.extend(srid.to_le_bytes().iter().chain(*wkb)),
        Value::Vector(vector) => out.extend(vector.elements().flat_map(f32::to_le_bytes)),
        Value::Uuid(bytes) => {
            let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| hex::encode(&bytes[range]));
            out.extend_from_slice(groups.join("-").as_bytes());
        }
        Value::Inet(address) => out.extend_from_slice(address.to_string().as_bytes()),
        Value::Null | Value::Text(_) | Value::Json(_) | Value::Enum { .. } | Value::JsonUpdate(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_come_back_as_they_were_pushed() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2_000 {
            let mut cell = |_| rng.bool().then(|| rng.bool().then(|| vec![0xff; rng.usize(..9)]));
            let cells: Vec<_> = (0..6).map(&mut cell).collect();
            let mut row = Vec::new();
            for cell in &cells {
                match cell {
                    Some(cell) => push(cell.as_deref(), &mut row),
                    None => push_absent(&mut row),
                }
            }
            let read: Vec<_> = Row(&row).logged().map(|it| it.map(|cell| cell.map(<[u8]>::to_vec))).collect();
            assert_eq!(read, cells);
        }
    }
}
