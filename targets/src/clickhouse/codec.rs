//! The values of one column in RowBinary. No I/O.
//!
//! ClickHouse takes any bytes of the right length, so it is here that a value is found not to fit.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::str::FromStr;

use canal_schema::Kind;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::types::{Base, Type};
use crate::cells::Cell;
use crate::field::{is_date, is_exact_number};
use crate::json;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const DAY_SECONDS: i64 = 86_400;

/// What a server does with dates.
#[derive(Clone, Debug)]
pub(super) struct Calendar {
    /// That of a column which names none.
    pub(super) zone: String,
    /// Those that `Date32` and `DateTime64` can have.
    pub(super) years: RangeInclusive<i16>,
}

/// What the source's cells are.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Input {
    Exact,
    Float,
    Time,
    Date,
    Instant,
    Vector,
    Text,
}

#[derive(Clone, Debug)]
pub(super) struct Codec {
    input: Input,
    base: Base,
    is_nullable: bool,
    /// As [`Base::width`], or 0.
    width: usize,
    /// The zone in which the source's dates and times are read, unless that is UTC.
    zone: Option<TimeZone>,
    years: RangeInclusive<i16>,
}

impl Codec {
    /// An error says why no value of `kind` can be stored as `text`.
    pub(super) fn new(kind: &Kind, text: &str, calendar: &Calendar) -> Result<Self, String> {
        let input = match kind {
            Kind::Float | Kind::Double => Input::Float,
            Kind::Time { .. } => Input::Time,
            Kind::Timestamp { .. } => Input::Instant,
            Kind::Vector { .. } => Input::Vector,
            _ if is_date(kind) => Input::Date,
            _ if is_exact_number(kind) => Input::Exact,
            _ => Input::Text,
        };
        let takes = |it: &Type| match it.base {
            Base::Integer { bytes: 8, .. } if input == Input::Time => true,
            Base::Integer { .. } | Base::Decimal { .. } => input == Input::Exact,
            Base::Float { .. } => matches!(input, Input::Exact | Input::Float),
            Base::Date { .. } | Base::DateTime { .. } => is_date(kind),
            Base::String | Base::FixedString { .. } | Base::Enum { .. } => true,
            Base::Uuid | Base::Ipv4 | Base::Ipv6 => input == Input::Text,
            Base::Vector => input == Input::Vector,
        };
        let Type { base, is_nullable } =
            Type::parse(text).filter(takes).ok_or_else(|| format!("has the type {text}"))?;
        let zone = match &base {
            Base::DateTime { zone, .. } if input == Input::Date => zone.as_deref().unwrap_or(&calendar.zone),
            _ => "UTC",
        };
        let zone = (!["UTC", "Etc/UTC"].contains(&zone))
            .then(|| {
                TimeZone::get(zone).map_err(|_| format!("has the time zone {zone}, which this machine lacks"))
            })
            .transpose()?;
        let width = base.width().unwrap_or(0);
        Ok(Self { input, base, is_nullable, width, zone, years: calendar.years.clone() })
    }

    /// Appends `cell`. If that does not fit, it gives `None`, and may have appended anything.
    #[inline]
    pub(super) fn push(&self, cell: Cell<'_>, out: &mut Vec<u8>) -> Option<()> {
        let Some(value) = cell else {
            // An array cannot be NULL, and no vector is empty.
            return (self.is_nullable || self.base == Base::Vector)
                .then(|| out.push(self.is_nullable.into()));
        };
        if self.is_nullable {
            out.push(0);
        }
        match &self.base {
            Base::String => push_string(value, out),
            Base::Integer { range, .. } => {
                let number = if self.input == Input::Time { microseconds(value) } else { whole(value) };
                push_integer(number.filter(|it| range.contains(it))?, self.width, out);
            }
            Base::Decimal { precision, scale } => push_decimal(value, (*precision, *scale), self.width, out)?,
            Base::Float { .. } => self.push_float(value, out)?,
            Base::Date { .. } | Base::DateTime { .. } => {
                push_integer(self.ticks(value)?.into(), self.width, out)
            }
            Base::FixedString { bytes } => {
                out.extend_from_slice(Some(value).filter(|it| it.len() == *bytes)?)
            }
            Base::Enum { labels, .. } => {
                let (_, number) = labels.iter().find(|(label, _)| label.as_bytes() == value)?;
                push_integer((*number).into(), self.width, out);
            }
            Base::Uuid => {
                let digits = str::from_utf8(value).ok()?.replace('-', "");
                let number =
                    u128::from_str_radix(&digits, 16).ok().filter(|it| uuid(*it).as_bytes() == value)?;
                out.extend(number.rotate_left(64).to_le_bytes());
            }
            Base::Ipv4 => out.extend(canonical::<Ipv4Addr>(value)?.to_bits().to_le_bytes()),
            Base::Ipv6 => out.extend(canonical::<Ipv6Addr>(value)?.octets()),
            Base::Vector => {
                push_length(value.len().is_multiple_of(4).then_some(value.len() / 4)?, out);
                out.extend_from_slice(value);
            }
        }
        Some(())
    }

    /// Appends a value for a row that is deleted.
    pub(super) fn push_blank(&self, out: &mut Vec<u8>) {
        match &self.base {
            _ if self.is_nullable => out.push(1),
            Base::Enum { labels, .. } => push_integer(labels[0].1.into(), self.width, out),
            _ => out.resize(out.len() + self.width.max(1), 0),
        }
    }

    fn push_float(&self, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let number: f64 = parsed(value)?;
        let (single, mut digits) = (number as f32, ryu::Buffer::new());
        let is_same = match (self.input, self.width) {
            (Input::Exact, 4) => is_same_number(digits.format(single).as_bytes(), value),
            (Input::Exact, _) => is_same_number(digits.format(number).as_bytes(), value),
            (_, width) => width == 8 || f64::from(single) == number,
        };
        match self.width {
            4 => out.extend_from_slice(&single.to_le_bytes()),
            _ => out.extend_from_slice(&number.to_le_bytes()),
        }
        is_same.then_some(())
    }

    /// Days or parts of a second since 1970.
    #[inline]
    fn ticks(&self, value: &[u8]) -> Option<i64> {
        let pair = |at: usize| value.get(at..at + 2).map_or(0, |it| number(it) as i8);
        let year = Some(number(value.get(..4)?) as i16).filter(|it| self.years.contains(it))?;
        let moment = DateTime::new(year, pair(5), pair(8), pair(11), pair(14), pair(17), 0).ok()?;
        let offset = match self.zone.as_ref().map(|zone| zone.to_ambiguous_timestamp(moment).offset()) {
            None => 0,
            Some(AmbiguousOffset::Gap { .. }) => return None,
            Some(AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. }) => {
                offset.seconds()
            }
        };
        let seconds = moment.duration_since(EPOCH).as_secs() - i64::from(offset);
        let fraction = value.get(20..).unwrap_or_default();
        let ticks = match self.base {
            Base::DateTime { precision, .. } => {
                seconds.checked_mul(10i64.pow(precision))?.checked_add(decimals(fraction, precision)?)?
            }
            _ => decimals(fraction, 0).filter(|_| seconds % DAY_SECONDS == 0)? + seconds / DAY_SECONDS,
        };
        (!self.is_unsigned() || ticks >> (8 * self.width) == 0).then_some(ticks)
    }

    /// Whether a date and time would fit if it were cut to the column's precision.
    pub(super) fn fits_if_cut(&self, value: &[u8]) -> bool {
        let length = if matches!(self.base, Base::Date { .. }) { 10 } else { 19 };
        self.ticks(&value[..value.len().min(length)]).is_some()
    }

    fn is_unsigned(&self) -> bool {
        match &self.base {
            Base::Integer { range, .. } => *range.start() == 0,
            base => matches!(base, Base::Date { bytes: 2 } | Base::DateTime { bytes: 4, .. }),
        }
    }

    /// Takes one value off `bytes`, and gives it without its length. `None` if it is not all there.
    #[inline]
    pub(super) fn take<'a>(&self, bytes: &mut &'a [u8]) -> Option<Cell<'a>> {
        if self.is_nullable && *bytes.split_off_first()? != 0 {
            return Some(None);
        }
        let length = match self.base {
            Base::String => take_length(bytes)?,
            Base::Vector => take_length(bytes)?.checked_mul(4)?,
            _ => self.width,
        };
        bytes.split_off(..length).map(Some)
    }

    /// What [`Self::take`] has given, as ClickHouse reads it from text. Strings and vectors stay as they are.
    pub(super) fn text(&self, value: &[u8]) -> Option<Vec<u8>> {
        let is_negative = !self.is_unsigned() && value.last().is_some_and(|it| *it >= 0x80);
        let fill = if is_negative { 0xff } else { 0 };
        let integer = i128::from_le_bytes(std::array::from_fn(|at| *value.get(at).unwrap_or(&fill)));
        let text = match &self.base {
            Base::String | Base::FixedString { .. } | Base::Vector => return Some(value.to_vec()),
            Base::Integer { .. } => integer.to_string(),
            Base::Decimal { scale, .. } => decimal_text(value, is_negative, *scale),
            Base::Float { bytes: 4 } => {
                ryu::Buffer::new().format(f64::from(f32::from_bits(integer as u32))).into()
            }
            Base::Float { .. } => ryu::Buffer::new().format(f64::from_bits(integer as u64)).into(),
            Base::Date { .. } => Date::from(self.moment(integer as i64 * DAY_SECONDS)?).to_string(),
            Base::DateTime { precision, .. } => {
                let (ticks, unit, digits) = (integer as i64, 10i64.pow(*precision), *precision as usize);
                let whole = self.moment(ticks.div_euclid(unit))?.to_string().replace('T', " ");
                if digits == 0 { whole } else { format!("{whole}.{:0digits$}", ticks.rem_euclid(unit)) }
            }
            Base::Enum { labels, .. } => labels.iter().find(|it| i128::from(it.1) == integer)?.0.clone(),
            Base::Uuid => uuid(integer.cast_unsigned().rotate_left(64)),
            Base::Ipv4 => Ipv4Addr::from_bits(integer as u32).to_string(),
            Base::Ipv6 => Ipv6Addr::from(integer.to_le_bytes()).to_string(),
        };
        Some(text.into_bytes())
    }

    fn moment(&self, seconds: i64) -> Option<DateTime> {
        match self.zone.as_ref().zip(jiff::Timestamp::from_second(seconds).ok()) {
            Some((zone, instant)) => Some(zone.to_datetime(instant)),
            None => EPOCH.checked_add(SignedDuration::from_secs(seconds)).ok(),
        }
    }

    pub(super) fn is_float(&self) -> bool {
        matches!(self.base, Base::Float { .. })
    }
}

#[inline]
pub(super) fn push_length(mut length: usize, out: &mut Vec<u8>) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

#[inline]
fn take_length(bytes: &mut &[u8]) -> Option<usize> {
    let count = bytes.iter().take(9).position(|byte| *byte < 0x80)? + 1;
    Some(bytes.split_off(..count)?.iter().rfold(0, |length, byte| length << 7 | usize::from(byte & 0x7f)))
}

#[inline]
pub(super) fn push_string(value: &[u8], out: &mut Vec<u8>) {
    push_length(value.len(), out);
    out.extend_from_slice(value);
}

#[inline]
fn push_integer(number: i128, width: usize, out: &mut Vec<u8>) {
    // A copy of a fixed length needs no call.
    out.extend_from_slice(&number.to_le_bytes());
    match width {
        ..=16 => out.truncate(out.len() + width - 16),
        _ => out.extend_from_slice(&(number >> 127).to_le_bytes()),
    }
}

fn parsed<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn canonical<T: FromStr + ToString>(text: &[u8]) -> Option<T> {
    parsed(text).filter(|it: &T| it.to_string().as_bytes() == text)
}

fn uuid(number: u128) -> String {
    let digits = format!("{number:032x}");
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]).join("-")
}

fn is_same_number(a: &[u8], b: &[u8]) -> bool {
    let [a, b] = [a, b].map(json::reduced);
    (a.0, a.2) == (b.0, b.2) && a.1.into_iter().flatten().eq(b.1.into_iter().flatten())
}

/// Of 19 digits at most.
#[inline]
fn number(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |number, digit| number.wrapping_mul(10).wrapping_add(u64::from(digit & 15)))
}

/// Whether a number is negative, and its digits on either side of the point.
#[inline]
fn parts(text: &[u8]) -> (bool, &[u8], &[u8]) {
    let size = text.strip_prefix(b"-").unwrap_or(text);
    let point = size.iter().position(|it| *it == b'.');
    let (whole, fraction) = point.map_or((size, &[][..]), |at| (&size[..at], &size[at + 1..]));
    (size.len() < text.len(), whole, fraction)
}

/// The first `count` digits of `fraction`, if the others are zeros.
#[inline]
fn cut(fraction: &[u8], count: usize) -> Option<&[u8]> {
    let (kept, rest) = fraction.split_at(fraction.len().min(count));
    rest.iter().all(|digit| *digit == b'0').then_some(kept)
}

/// `fraction` in units of its digit number `count`.
#[inline]
fn decimals(fraction: &[u8], count: u32) -> Option<i64> {
    cut(fraction, count as usize).map(|kept| number(kept) as i64 * 10i64.pow(count - kept.len() as u32))
}

#[inline]
fn whole(text: &[u8]) -> Option<i128> {
    // Nearly all have neither a sign nor a point.
    let plain = |sum: u64, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit & 15));
    if let Some(number) = Some(text).filter(|it| it.len() <= 19).and_then(|it| it.iter().try_fold(0, plain)) {
        return Some(number.into());
    }
    let (is_negative, digits, fraction) = parts(text);
    cut(fraction, 0)?;
    let size = if digits.len() <= 19 { number(digits).into() } else { parsed::<i128>(digits)? };
    Some(if is_negative { -size } else { size })
}

/// Of a TIME, such as `-838:59:59.5`.
fn microseconds(text: &[u8]) -> Option<i128> {
    let (is_negative, clock, fraction) = parts(text);
    let seconds =
        clock.split(|it| *it == b':').take(3).fold(0, |sum, part| sum * 60 + i128::from(number(part)));
    let size = seconds * 1_000_000 + i128::from(decimals(fraction, 6)?);
    Some(if is_negative { -size } else { size })
}

#[inline]
fn push_decimal(
    text: &[u8],
    (precision, scale): (usize, usize),
    width: usize,
    out: &mut Vec<u8>,
) -> Option<()> {
    let (is_negative, whole, fraction) = parts(text);
    let whole = &whole[whole.iter().take_while(|digit| **digit == b'0').count()..];
    let fraction = cut(fraction, scale).filter(|_| whole.len() + scale <= precision)?;
    if whole.len() + scale <= 18 {
        let size = number(whole) as i64 * 10i64.pow(scale as u32) + decimals(fraction, scale as u32)?;
        push_integer(if is_negative { -size } else { size }.into(), width, out);
        return Some(());
    }
    let zeros = std::iter::repeat_n(&b'0', scale - fraction.len());
    let mut words = [0u64; 4];
    for digit in whole.iter().chain(fraction).chain(zeros) {
        // A negative number has negative digits, which leaves it in two's complement.
        let mut carry = i128::from(digit & 15) * if is_negative { -1 } else { 1 };
        for word in &mut words {
            carry += i128::from(*word) * 10;
            *word = carry as u64;
            carry >>= 64;
        }
    }
    out.extend_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..width]);
    Some(())
}

fn decimal_text(value: &[u8], is_negative: bool, scale: usize) -> String {
    // The lowest digit comes first. The size of a negative number is its inverse plus one.
    let mut digits = vec![0u32; 78];
    let mut scale_and_add = |factor: u32, mut carry: u32| {
        for digit in &mut digits {
            carry += *digit * factor;
            (*digit, carry) = (carry % 10, carry / 10);
        }
    };
    value.iter().rev().for_each(|byte| scale_and_add(256, if is_negative { !byte } else { *byte }.into()));
    scale_and_add(1, is_negative.into());
    digits.truncate(digits.iter().rposition(|digit| *digit != 0).unwrap_or(0).max(scale) + 1);
    let mut text = String::from_iter(digits.iter().rev().filter_map(|digit| char::from_digit(*digit, 10)));
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    if is_negative { format!("-{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DECIMAL: Kind = Kind::Decimal { precision: 65, scale: 30 };
    const DATETIME: Kind = Kind::DateTime { precision: 6 };

    /// As a server that has the years 1900 to 2299 would show it.
    fn stored(kind: &Kind, text: &str, value: &str) -> Option<String> {
        let calendar = Calendar { zone: "Europe/Berlin".to_owned(), years: 1900..=2299 };
        let (codec, mut bytes) = (Codec::new(kind, text, &calendar).unwrap(), Vec::new());
        codec.push(Some(value.as_bytes()), &mut bytes)?;
        assert_eq!(codec.take(&mut &bytes[..bytes.len() - 1]), None);
        let mut rest = &bytes[..];
        let taken = codec.take(&mut rest).unwrap().unwrap();
        assert!(rest.is_empty());
        String::from_utf8(codec.text(taken).unwrap()).ok()
    }

    #[test]
    fn decimals_of_any_size_come_back() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..3_000 {
            let precision = rng.usize(2..=76);
            let scale = rng.usize(1..precision);
            let (sign, length) = (["", "-"][rng.usize(..2)], rng.usize(..precision - scale));
            let mut digits = |count| String::from_iter((0..count).map(|_| rng.digit(10)));
            let value = format!("{sign}9{}.{}", digits(length), digits(scale));
            let text = format!("Nullable(Decimal({precision}, {scale}))");
            assert_eq!(stored(&DECIMAL, &text, &value).as_ref(), Some(&value), "{text}");
        }
    }

    #[test]
    fn a_value_is_kept_or_refused() {
        let (text, long) = (Kind::Text { length_bytes: 2 }, "x".repeat(20_000));
        let id = "123e4567-e89b-12d3-a456-426614174000";
        let cases: [(&Kind, &str, &[&str], &[&str]); 20] = [
            (&Kind::BigInt, "Int64", &["-9223372036854775808"], &["18446744073709551615"]),
            (&Kind::BigInt, "UInt64", &["18446744073709551615"], &["-1"]),
            (&Kind::BigInt, "Int256", &["-1"], &[]),
            (&Kind::TinyInt, "Bool", &["0", "1"], &["2"]),
            (&DECIMAL, "Int8", &["-128"], &["128", "1.5"]),
            (&DECIMAL, "Decimal(3, 2)", &["-0.05", "9.99"], &["10.00", "0.001"]),
            (&DECIMAL, "Float64", &["0.1"], &["0.12345678901234567890", "9007199254740993"]),
            (&Kind::Double, "Float32", &["0.5", "-0.0"], &["0.1", "1e300"]),
            (&Kind::Date, "Date", &["1970-01-01", "2149-06-06"], &["1969-12-31", "2149-06-07"]),
            (
                &Kind::Date,
                "Date32",
                &["1900-01-01", "2299-12-31"],
                &["1899-12-31", "9999-12-31", "2023-02-29"],
            ),
            (&DATETIME, "Date32", &[], &["2024-01-01 00:00:01", "2024-01-01 00:00:00.1", "0000-00-00"]),
            (&DATETIME, "DateTime('UTC')", &["2106-02-07 06:28:15"], &["2106-02-07 06:28:16"]),
            (
                &DATETIME,
                "DateTime",
                &["2024-10-27 02:30:00"],
                &["2024-03-31 02:30:00", "1970-01-01 00:30:00"],
            ),
            (&DATETIME, "DateTime64(3, 'UTC')", &["1969-12-31 23:59:59.001"], &["2024-01-01 00:00:00.0001"]),
            (&DATETIME, "DateTime64(9)", &["2262-01-01 00:00:00.000001000"], &["2263-01-01 00:00:00"]),
            (&text, "LowCardinality(Nullable(String))", &["", &long], &[]),
            (&text, "FixedString(2)", &["ab"], &["a", "abc"]),
            (&text, r"Enum8('a\'b' = -2, 'c, d' = 1)", &["a'b", "c, d"], &["A'b", ""]),
            (&text, "UUID", &[id], &[&id.to_uppercase(), "1"]),
            (&text, "IPv6", &["::ffff:1.2.3.4", "fe80::1"], &["FE80::1", "1.2.3.4"]),
        ];
        for (kind, text, kept, refused) in cases {
            kept.iter().for_each(|it| assert_eq!(stored(kind, text, it).as_deref(), Some(*it), "{text}"));
            refused.iter().for_each(|it| assert_eq!(stored(kind, text, it), None, "{text}"));
        }
        let time = stored(&Kind::Time { precision: 1 }, "Int64", "-838:59:58.5");
        assert_eq!(time.as_deref(), Some("-3020398500000"));
    }
}
