//! A cell as a typed value. It is worked out when it is asked for, so the text encoders pay nothing for it.

use std::borrow::Cow;
use std::net::IpAddr;

use canal_schema::{Column, Kind};

use crate::compression::inflate;
use crate::cursor::{big_endian, little_endian};
use crate::layout::ColumnReader;
use crate::value::temporal::{self, Date, DateTime, Time, Timestamp};
use crate::value::{NO_LABEL, Render, network, signed};
use crate::{Cell, Layout, Malformed, Result, Row, State};

const UNFIT: Malformed = Malformed("a value does not fit its column's type");

/// What a cell holds. It borrows from the row, and depends on no setting for time zones or labels.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    /// Of a column that is UNSIGNED.
    UInt(u64),
    Float(f32),
    Double(f64),
    Decimal(Decimal<'a>),
    /// Also the stand-in of a masked value, and MariaDB's JSON.
    Text(&'a str),
    /// Owned only where the log does not have the bytes as they are: if they were compressed, or lack the
    /// padding of a BINARY.
    Bytes(Cow<'a, [u8]>),
    Date(Date),
    Time(Time),
    DateTime(DateTime),
    Timestamp(Timestamp),
    /// From 1901 to 2155, or 0.
    Year(u16),
    /// The index counts from 1. Index 0, with an empty label, stands for an invalid value.
    Enum {
        index: u16,
        label: &'a str,
    },
    Set(Set<'a>),
    Bit(u64),
    /// As SELECT prints it.
    Json(&'a str),
    /// The SQL expression of a partial JSON update whose old document was not logged.
    JsonUpdate(&'a str),
    /// Well-known binary in little-endian order, with longitude before latitude.
    Geometry {
        srid: u32,
        wkb: &'a [u8],
    },
    Vector(Vector<'a>),
    Uuid([u8; 16]),
    Inet(IpAddr),
}

/// An exact number of up to 65 digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decimal<'a>(&'a str);

impl<'a> Decimal<'a> {
    /// As `-1.50`, with as many digits after the point as the column has.
    #[inline]
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// The nearest double.
    pub fn to_f64(self) -> Option<f64> {
        self.0.parse().ok()
    }

    /// The number without its point, if that fits.
    #[inline]
    pub fn unscaled(self) -> Option<i128> {
        let mut digits = self.0.bytes().filter(u8::is_ascii_digit);
        let size =
            digits.try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        Some(if self.0.starts_with('-') { -size } else { size })
    }
}

/// The members of a SET.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Set<'a> {
    /// The lowest bit stands for the first label.
    pub bits: u64,
    labels: &'a [String],
}

impl<'a> Set<'a> {
    pub fn labels(self) -> impl Iterator<Item = &'a str> {
        (0..64).zip(self.labels).filter(move |(bit, _)| self.bits >> bit & 1 == 1).map(|(_, label)| &**label)
    }
}

/// The numbers of a VECTOR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector<'a>(&'a [[u8; 4]]);

impl Vector<'_> {
    pub fn elements(self) -> impl ExactSizeIterator<Item = f32> {
        self.0.iter().map(|bytes| f32::from_le_bytes(*bytes))
    }
}

impl Layout {
    /// The bytes that `cell` was decoded from, unless it is masked or they are compressed.
    pub fn logged_bytes<'a>(&self, cell: &Cell<'a>) -> Option<&'a [u8]> {
        self.columns[cell.column].shows_logged_bytes().then_some(cell.raw)
    }

    /// The value of `cell`, which this layout has decoded into `row`. `column` is the cell's.
    #[inline]
    pub fn value<'a>(&self, column: &'a Column, row: &'a Row<'_>, cell: &Cell<'a>) -> Result<Value<'a>> {
        self.columns[cell.column].value(column, cell.state, cell.raw, || row.text(cell))
    }
}

impl Render {
    /// False if a typed value is made of the stored bytes alone, and all of those are valid.
    #[inline(always)]
    pub(crate) fn needs_text_for_value(&self) -> bool {
        use Render::*;
        !matches!(self, Signed | Unsigned | Float | Double | Date | Time(_) | DateTime(_) | Timestamp(..))
    }
}

impl ColumnReader {
    #[inline(always)]
    pub(crate) fn shows_logged_bytes(&self) -> bool {
        self.mask.is_none() && !matches!(self.render, Some(Render::CompressedText(_)))
    }

    /// `bytes_of_text` gives what `raw` was decoded to.
    #[inline(always)]
    pub(crate) fn value<'a>(
        &self,
        column: &'a Column,
        state: State,
        raw: &'a [u8],
        bytes_of_text: impl Fn() -> &'a [u8],
    ) -> Result<Value<'a>> {
        let text = || simdutf8::basic::from_utf8(bytes_of_text()).map_err(|_| UNFIT);
        let render = match (state, &self.render) {
            (State::Null, _) => return Ok(Value::Null),
            _ if self.mask.is_some() => return text().map(Value::Text),
            (State::JsonExpression, _) => return text().map(Value::JsonUpdate),
            (_, render) => render.as_ref().ok_or(UNFIT)?,
        };
        Ok(match render {
            Render::Signed | Render::Natural => Value::Int(signed(raw)),
            Render::Unsigned => Value::UInt(little_endian(raw)),
            Render::Float => Value::Float(f32::from_bits(little_endian(raw) as u32)),
            Render::Double => Value::Double(f64::from_bits(little_endian(raw))),
            Render::Decimal { .. } => Value::Decimal(Decimal(text()?)),
            Render::Bit => Value::Bit(big_endian(raw)),
            Render::Year => Value::Year(temporal::year(raw)),
            Render::Date => Value::Date(Date::read(raw)),
            Render::Time(_) => Value::Time(Time::read(raw)),
            Render::DateTime(_) => Value::DateTime(DateTime::read(raw)),
            Render::Timestamp(..) => Value::Timestamp(Timestamp::read(raw)),
            Render::OldTime(digits) => Value::Time(Time::read_old(raw, *digits)),
            Render::OldDateTime(digits) => Value::DateTime(DateTime::read_old(raw, *digits)),
            Render::OldTimestamp(digits, _) => Value::Timestamp(Timestamp::read_old(raw, *digits)),
            Render::Ordinal | Render::EnumLabel(_) | Render::SetLabels(_) => {
                labelled(&column.kind, little_endian(raw)).ok_or(NO_LABEL)?
            }
            Render::Ascii { .. } => Value::Text(text()?),
            Render::Json { .. } => Value::Json(text()?),
            Render::Uuid => Value::Uuid(network::padded(raw)?),
            Render::Inet4 => Value::Inet(network::padded::<4>(raw)?.into()),
            Render::Inet6 => Value::Inet(network::padded::<16>(raw)?.into()),
            Render::Binary { length } if raw.len() < *length => {
                Value::Bytes(padded(raw, *length, bytes_of_text()))
            }
            Render::Binary { .. } | Render::Text(_) | Render::CompressedText(_) => match &column.kind {
                Kind::Char { .. } | Kind::VarChar { .. } | Kind::Text { .. } => Value::Text(text()?),
                Kind::Binary { .. } | Kind::VarBinary { .. } | Kind::Blob { .. } => {
                    let is_compressed = matches!(render, Render::CompressedText(_));
                    Value::Bytes(if is_compressed { inflate(raw)? } else { raw.into() })
                }
                Kind::Geometry => {
                    // Outside strict mode, a column that cannot be NULL may hold no bytes at all.
                    let (srid, wkb) = raw.split_first_chunk().unwrap_or((&[0; 4], raw));
                    Value::Geometry { srid: u32::from_le_bytes(*srid), wkb }
                }
                Kind::Vector { .. } => Value::Vector(Vector(raw.as_chunks().0)),
                kind => selected(kind, text()?).ok_or(UNFIT)?,
            },
        })
    }
}

#[inline]
fn labelled(kind: &Kind, number: u64) -> Option<Value<'_>> {
    match kind {
        Kind::Enum { labels } => {
            let index = u16::try_from(number).ok()?;
            let label = if index == 0 { "" } else { labels.get(usize::from(index) - 1)? };
            Some(Value::Enum { index, label })
        }
        Kind::Set { labels } if number.unbounded_shr(labels.len() as u32) == 0 => {
            Some(Value::Set(Set { bits: number, labels }))
        }
        _ => None,
    }
}

/// A BINARY with the zeros that the log leaves out. Its text has them, and is the same bytes if they are ASCII.
fn padded<'a>(raw: &[u8], length: usize, text: &'a [u8]) -> Cow<'a, [u8]> {
    if text.len() == length {
        return text.into();
    }
    let mut bytes = vec![0; length];
    bytes[..raw.len()].copy_from_slice(raw);
    bytes.into()
}

/// A copied row keeps these types as the text that SELECT gave.
fn selected<'a>(kind: &Kind, text: &'a str) -> Option<Value<'a>> {
    Some(match kind {
        Kind::Decimal { .. } => Value::Decimal(Decimal(text)),
        Kind::Bit { .. } => Value::Bit(text.parse().ok()?),
        Kind::Year => Value::Year(text.parse().ok()?),
        Kind::Date => Value::Date(Date::parse(text)?),
        Kind::Time { .. } => Value::Time(Time::parse(text)?),
        Kind::DateTime { .. } => Value::DateTime(DateTime::parse(text)?),
        Kind::Json => Value::Json(text),
        Kind::Inet4 | Kind::Inet6 => Value::Inet(text.parse().ok()?),
        Kind::Uuid => {
            let mut digits = text.chars().filter(|letter| *letter != '-');
            let number = digits.try_fold(0, |sum, digit| Some(sum << 4 | u128::from(digit.to_digit(16)?)))?;
            Value::Uuid(u128::to_be_bytes(number))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selected_text_gives_a_value_that_prints_the_same_or_is_refused() {
        let (mut rng, mut read) = (fastrand::Rng::with_seed(2), 0);
        let kinds = [Kind::Date, Kind::Time { precision: 6 }, Kind::DateTime { precision: 6 }];
        let models = ["2024-00-31", "-838:59:58.000100", "0000-02-30 23:59:58.123456"];
        for (kind, model) in kinds.iter().zip(models).cycle().take(9_000) {
            let mut text = model.as_bytes().to_vec();
            let is_intact = rng.u8(..4) == 0;
            if !is_intact {
                let junk = std::iter::repeat_n(*rng.choice(b"09-:. x").unwrap(), rng.usize(..25));
                text.splice(rng.usize(..5)..rng.usize(5..=model.len()), junk);
            }
            let mut printed = Vec::new();
            match selected(kind, str::from_utf8(&text).unwrap()) {
                Some(Value::Date(date)) => date.write(&mut printed),
                Some(Value::Time(time)) => time.write(6, &mut printed),
                Some(Value::DateTime(moment)) => moment.write(6, &mut printed),
                other => assert_eq!(other, None),
            }
            assert!(!is_intact || printed == text, "{model}");
            read += usize::from(!printed.is_empty());
        }
        assert!((2_000..8_000).contains(&read), "{read}");
    }
}
