//! What follows for the rows of a table when a column is added, or gets another type.

use std::ops::RangeInclusive;

use canal_charset::Charset;
use canal_schema::{Column, ColumnDefault, Generated, Kind};

/// The values that a column of whole numbers can hold.
pub fn integer_range(column: &Column) -> Option<RangeInclusive<i128>> {
    let bits = match column.kind {
        Kind::TinyInt => 8,
        Kind::SmallInt => 16,
        Kind::MediumInt => 24,
        Kind::Int => 32,
        Kind::BigInt => 64,
        _ => return None,
    };
    Some(if column.unsigned { 0..=(1 << bits) - 1 } else { -(1 << (bits - 1))..=(1 << (bits - 1)) - 1 })
}

/// Whether an ALTER from the type `old` to the type `new` leaves every value as it is.
pub fn widens(old: &Column, new: &Column) -> bool {
    use Kind::*;
    let keeps_letters = old.charset == new.charset || new.charset == Some(Charset::UTF8MB4);
    let keeps_sign = old.unsigned || !new.unsigned;
    let most_bytes = |length_bytes: u8| (1u64 << (8 * length_bytes)) - 1;
    // FLOAT(7,2) rounds.
    let keeps_digits = !new.column_type.contains('(') || old.column_type == new.column_type;
    match (&old.kind, &new.kind, integer_range(old), integer_range(new)) {
        (.., Some(old), Some(new)) => new.contains(old.start()) && new.contains(old.end()),
        (_, Decimal { precision, scale }, Some(old), _) => {
            keeps_sign && old.end().ilog10() < u32::from(precision.saturating_sub(*scale))
        }
        (Decimal { precision: digits, scale: decimals }, Decimal { precision, scale }, ..) => {
            keeps_sign
                && scale >= decimals
                && precision.saturating_sub(*scale) >= digits.saturating_sub(*decimals)
        }
        (Float, Float | Double, ..) | (Double, Double, ..) => keeps_sign && keeps_digits,
        (Bit { bits: old }, Bit { bits: new }, ..)
        | (Time { precision: old }, Time { precision: new }, ..)
        | (DateTime { precision: old }, DateTime { precision: new }, ..)
        | (Timestamp { precision: old }, Timestamp { precision: new }, ..)
        | (Blob { length_bytes: old }, Blob { length_bytes: new }, ..) => new >= old,
        (Char { length: old }, Char { length: new } | VarChar { length: new }, ..)
        | (VarChar { length: old }, VarChar { length: new }, ..) => keeps_letters && new >= old,
        (Char { length } | VarChar { length }, Text { length_bytes }, ..) => {
            keeps_letters && 4 * u64::from(*length) <= most_bytes(*length_bytes)
        }
        (Text { length_bytes: before }, Text { length_bytes: after }, ..) => {
            keeps_letters
                && (after > before || after == before && (old.charset == new.charset || *after == 4))
        }
        (Binary { length: old } | VarBinary { length: old }, VarBinary { length: new }, ..) => new >= old,
        (Binary { length } | VarBinary { length }, Blob { length_bytes }, ..) => {
            u64::from(*length) <= most_bytes(*length_bytes)
        }
        (Enum { labels: old }, Enum { labels: new }, ..) => {
            keeps_letters && old.iter().all(|it| new.contains(it))
        }
        (Set { labels: old }, Set { labels: new }, ..) => keeps_letters && new.starts_with(old),
        (Year, Year, ..) => !new.column_type.starts_with("year(2)") || old.column_type == new.column_type,
        (old, new, ..) => old == new && keeps_letters,
    }
}

/// Whether a value that both columns can hold is written in the same way for each.
pub fn prints_alike(old: &Column, new: &Column) -> bool {
    use Kind::*;
    let is_long = |column| integer_range(column).is_some_and(|range| *range.end() <= i64::MAX.into());
    match (&old.kind, &new.kind) {
        (Char { .. } | VarChar { .. } | Text { .. }, Char { .. } | VarChar { .. } | Text { .. })
        | (VarBinary { .. } | Blob { .. }, VarBinary { .. } | Blob { .. })
        | (Enum { .. }, Enum { .. })
        | (Set { .. }, Set { .. }) => true,
        (a, b) => a == b && old.unsigned == new.unsigned || is_long(old) && is_long(new),
    }
}

/// The value that `column` has in a row that was given none, as SELECT would print it; `Some(None)` for NULL.
/// `None` unless that is sure, and of a kind that every store can hold.
pub fn constant_default(column: &Column) -> Option<Option<Vec<u8>>> {
    if matches!(column.generated, Generated::Virtual | Generated::Stored) || column.system_time.is_some() {
        return None;
    }
    let text = match &column.default {
        ColumnDefault::None if column.nullable => return Some(None),
        ColumnDefault::None => implicit_default(&column.kind)?.to_owned(),
        ColumnDefault::Number(text) if column.charset.is_none() => fitted(column, text)?,
        ColumnDefault::Text(text) if !matches!(column.kind, Kind::Bit { .. }) => fitted(column, text)?,
        _ => return None,
    };
    Some(Some(text.into_bytes()))
}

fn implicit_default(kind: &Kind) -> Option<&str> {
    use Kind::*;
    match kind {
        TinyInt
        | SmallInt
        | MediumInt
        | Int
        | BigInt
        | Decimal { .. }
        | Float
        | Double
        | Bit { .. }
        | Year => Some("0"),
        Char { .. } | VarChar { .. } | Text { .. } | VarBinary { .. } | Blob { .. } | Set { .. } => Some(""),
        Time { .. } => Some("00:00:00"),
        Enum { labels } => labels.first().map(String::as_str),
        _ => None,
    }
}

/// `declared` as the column stores it, where the server need not have rounded or converted it.
fn fitted(column: &Column, declared: &str) -> Option<String> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let (whole, fraction) = declared.split_once('.').unwrap_or((declared, "0"));
    let has_decimals = |most: u8| is_digits(fraction) && fraction.trim_end_matches('0').len() <= most.into();
    let is_number = is_digits(whole.trim_start_matches('-')) && is_digits(fraction);
    let as_it_is = |is_sure: bool| is_sure.then(|| declared.to_owned());
    match &column.kind {
        Kind::Bit { .. } => declared.parse::<u64>().ok().map(|it| it.to_string()),
        _ if integer_range(column).is_some() => declared.parse::<i128>().ok().map(|it| it.to_string()),
        Kind::Decimal { scale, .. } => as_it_is(is_number && has_decimals(*scale)),
        Kind::Float | Kind::Double if !is_number || column.column_type.contains('(') => None,
        Kind::Float => declared.parse::<f64>().ok().map(|it| format!("{:e}", f64::from(it as f32))),
        Kind::Double => as_it_is(true),
        Kind::Year => as_it_is(declared.len() == 4 && is_digits(declared) && declared != "0000"),
        Kind::Date => as_it_is(is_printed::<jiff::civil::Date>(declared)),
        Kind::DateTime { precision } => {
            let is_moment =
                whole.contains(' ') && is_printed::<jiff::civil::DateTime>(&whole.replace(' ', "T"));
            as_it_is(is_moment && has_decimals(*precision))
        }
        Kind::Time { precision } => {
            as_it_is(is_printed::<jiff::civil::Time>(whole) && has_decimals(*precision))
        }
        Kind::Char { .. } => as_it_is(!declared.ends_with(' ') && !declared.contains('\0')),
        Kind::VarChar { length } => {
            as_it_is(declared.chars().count() <= *length as usize && !declared.contains('\0'))
        }
        Kind::Text { .. } => as_it_is(!declared.contains('\0')),
        Kind::VarBinary { .. } => as_it_is(declared.is_ascii()),
        Kind::Enum { labels } => as_it_is(labels.iter().any(|label| label == declared)),
        Kind::Set { labels } => as_it_is(declared.is_empty() || labels.iter().any(|label| label == declared)),
        _ => None,
    }
}

/// Whether `text` is a valid `T` in the form in which one is printed.
fn is_printed<T: std::str::FromStr + ToString>(text: &str) -> bool {
    !text.starts_with("0000") && text.parse::<T>().is_ok_and(|value| value.to_string() == text)
}
