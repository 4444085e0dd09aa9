//! How the texts of two values compare, and constants written as a column's values are.

use std::cmp::Ordering;

use canal_charset::Charset;
use canal_schema::Kind;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// What the text of a date and time lacks counts as this.
const ZERO_DATE: &str = "0000-00-00 00:00:00.000000";

/// For values with labels, and TIMESTAMPs in UTC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    Exact,
    /// The same, for integers in their shortest spelling.
    Whole,
    Float,
    /// By code point.
    Text,
    /// The same, with the shorter text filled up with spaces.
    PaddedText,
    Date,
    Time,
}

#[derive(Debug)]
pub(super) enum Constant<'a> {
    /// Digits, perhaps with a minus and a point.
    Number(String),
    Text(&'a str),
}

pub(super) fn is_binary(kind: &Kind) -> bool {
    matches!(kind, Kind::Binary { .. } | Kind::VarBinary { .. } | Kind::Blob { .. })
}

impl Constant<'_> {
    /// As a value of `kind` is written. A failure says what such a column can be compared with.
    pub(super) fn fitted(self, kind: &Kind, zone: &TimeZone) -> Result<String, &'static str> {
        match (self, Order::of(kind), kind) {
            (.., Kind::Json | Kind::Geometry | Kind::Vector { .. }) => Err("only IS NULL and IS NOT NULL"),
            (Self::Number(number), Order::Exact | Order::Float, _) => Ok(number),
            (_, Order::Exact | Order::Float, _) => Err("a number without quotes"),
            (Self::Number(_), ..) => Err("text in 'single quotes'"),
            (Self::Text(text), Order::Date, _) => {
                date(text, kind, zone).ok_or("a date such as '2025-01-31' or '2025-01-31 08:00:00'")
            }
            (Self::Text(text), Order::Time, _) => {
                micros(text.as_bytes()).map(|_| text.to_owned()).ok_or("a time such as '08:00:00'")
            }
            (Self::Text(text), ..) if is_binary(kind) => {
                Ok(Charset::BINARY.decode(text.as_bytes()).into_owned())
            }
            (Self::Text(text), _, Kind::Uuid | Kind::Inet6) => Ok(text.to_ascii_lowercase()),
            (Self::Text(text), ..) => Ok(text.to_owned()),
        }
    }
}

fn date(text: &str, kind: &Kind, zone: &TimeZone) -> Option<String> {
    let fits = |(given, model): (u8, u8)| given == model || model == b'0' && given.is_ascii_digit();
    if !matches!(text.len(), 10 | 19 | 21..=26) || !text.bytes().zip(ZERO_DATE.bytes()).all(fits) {
        return None;
    }
    if ZERO_DATE.starts_with(text) {
        return Some(text.to_owned());
    }
    let mut time: DateTime = text.parse().ok()?;
    if let Kind::Timestamp { .. } = kind {
        time = TimeZone::UTC.to_datetime(zone.to_timestamp(time).ok()?);
    }
    Some(time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string())
}

/// Reads `-838:59:59.5`.
fn micros(text: &[u8]) -> Option<i64> {
    let text = str::from_utf8(text).ok()?;
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let number = |digits: &str, limit: u32| {
        digits.parse::<u32>().ok().filter(|number| *number < limit && !digits.starts_with('+')).map(i64::from)
    };
    let ((hours, rest), unit) =
        (clock.split_once(':')?, 10_i64.pow(6_usize.checked_sub(fraction.len())? as u32));
    let (minutes, seconds) = rest.split_once(':')?;
    let seconds = (number(hours, 1024)? * 60 + number(minutes, 60)?) * 60 + number(seconds, 60)?;
    Some(sign * (seconds * 1_000_000 + number(fraction, 1_000_000)? * unit))
}

impl Order {
    /// That of a column against a constant.
    pub(super) fn of(kind: &Kind) -> Self {
        match kind {
            Kind::Float | Kind::Double => Self::Float,
            Kind::TinyInt | Kind::SmallInt | Kind::MediumInt | Kind::Int | Kind::BigInt => Self::Exact,
            Kind::Decimal { .. } | Kind::Bit { .. } | Kind::Year => Self::Exact,
            Kind::Date | Kind::DateTime { .. } | Kind::Timestamp { .. } => Self::Date,
            Kind::Time { .. } => Self::Time,
            _ => Self::Text,
        }
    }

    /// As [`Order::of`], or a quicker one that holds for these `constants`.
    pub(super) fn against(constants: &[Vec<u8>], kind: &Kind) -> Self {
        let is_whole = |text: &Vec<u8>| {
            let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i128>().ok());
            number.is_some_and(|number| number.to_string().as_bytes() == text)
        };
        let is_integer =
            matches!(kind, Kind::TinyInt | Kind::SmallInt | Kind::MediumInt | Kind::Int | Kind::BigInt);
        if is_integer && constants.iter().all(is_whole) { Self::Whole } else { Self::of(kind) }
    }

    pub(super) fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        match self {
            Self::Text => a.cmp(b),
            Self::PaddedText => {
                let len = a.len().max(b.len());
                let [a, b] = [a, b].map(|text| text.iter().chain(std::iter::repeat(&b' ')).take(len));
                a.cmp(b)
            }
            Self::Whole => match (a.starts_with(b"-"), b.starts_with(b"-")) {
                (true, true) => (b.len(), b).cmp(&(a.len(), a)),
                (false, false) => (a.len(), a).cmp(&(b.len(), b)),
                (a_is_negative, b_is_negative) => b_is_negative.cmp(&a_is_negative),
            },
            Self::Exact => match (Decimal::of(a), Decimal::of(b)) {
                ((true, a), (true, b)) => b.cmp(&a),
                ((false, a), (false, b)) => a.cmp(&b),
                ((a_is_negative, _), (b_is_negative, _)) => b_is_negative.cmp(&a_is_negative),
            },
            Self::Float => {
                // Adding zero takes the sign from -0.
                let number =
                    |text| str::from_utf8(text).map_or(f64::NAN, |it| it.parse().unwrap_or(f64::NAN)) + 0.0;
                number(a).total_cmp(&number(b))
            }
            Self::Date => whole_date(a).cmp(whole_date(b)),
            Self::Time => micros(a).cmp(&micros(b)),
        }
    }
}

fn whole_date(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().copied().chain(ZERO_DATE.bytes().skip(text.len()))
}

/// The size of a number of any length, without needless zeros.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Decimal<'a> {
    whole_len: usize,
    whole: &'a [u8],
    fraction: &'a [u8],
}

impl<'a> Decimal<'a> {
    /// Whether the number is below zero, and its size.
    fn of(text: &'a [u8]) -> (bool, Self) {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let mut parts = digits.splitn(2, |byte| *byte == b'.');
        let (mut whole, mut fraction) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        while let [b'0', rest @ ..] = whole {
            whole = rest;
        }
        while let [rest @ .., b'0'] = fraction {
            fraction = rest;
        }
        let is_negative = digits.len() < text.len() && !(whole.is_empty() && fraction.is_empty());
        (is_negative, Self { whole_len: whole.len(), whole, fraction })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_are_in_the_order_of_their_values() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..5_000 {
            let [a, b] = [(); 2].map(|()| rng.i128(..) >> rng.u8(63..128));
            let [a_text, b_text] = [a, b].map(|number| number.to_string().into_bytes());
            assert_eq!(Order::Whole.compare(&a_text, &b_text), a.cmp(&b), "{a} and {b}");
        }
        let order = |constant: &str, kind| Order::against(&[b"-7".to_vec(), constant.into()], &kind);
        assert_eq!(order("0", Kind::Int), Order::Whole);
        assert_eq!(order("7", Kind::Year), Order::Exact);
        assert_eq!(["-0", "07", "7.0", "+7"].map(|it| order(it, Kind::Int)), [Order::Exact; 4]);
    }
}
