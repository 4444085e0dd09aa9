//! Column values as the text that consumers receive.

pub(crate) mod decimal;
pub(crate) mod digits;
pub(crate) mod float;
pub(crate) mod network;
pub(crate) mod shortcut;
pub(crate) mod temporal;

use canal_charset::Charset;
use jiff::tz::TimeZone;

use self::temporal::{Date, DateTime, Time, Timestamp};
use crate::compression::inflate;
use crate::cursor::{big_endian, little_endian};
use crate::{Malformed, Result, State, json};

pub(crate) const NO_LABEL: Malformed =
    Malformed("an ENUM or SET value has no label in the table's definition");
const NO_CHARSET: Malformed = Malformed(
    "a text is not ASCII, and the binlog omits its table's charset; give the table's CREATE to `canal schema reset`",
);
const NO_SIGN: Malformed = Malformed(
    "a number depends on whether its column was UNSIGNED, which the binlog omits; give the table's CREATE to `canal schema reset`",
);

#[inline(always)]
pub(crate) fn signed(raw: &[u8]) -> i64 {
    let unused = 64 - 8 * raw.len();
    (little_endian(raw) << unused).cast_signed() >> unused
}

/// How a column's bytes become text. The number in a temporal variant is its fraction's digits.
#[derive(Debug)]
pub(crate) enum Render {
    Signed,
    Unsigned,
    /// An integer of which it is not known whether it has a sign.
    Natural,
    /// An ENUM's index or a SET's mask.
    Ordinal,
    Bit,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Year,
    Date,
    Time(u8),
    DateTime(u8),
    Timestamp(u8, TimeZone),
    OldTime(u8),
    OldDateTime(u8),
    OldTimestamp(u8, TimeZone),
    Text(Charset),
    CompressedText(Charset),
    /// Text whose charset is not known.
    Ascii {
        compressed: bool,
    },
    Binary {
        length: usize,
    },
    EnumLabel(Box<[String]>),
    SetLabels(Box<[String]>),
    Json {
        bare_doubles: bool,
    },
    Uuid,
    Inet4,
    Inet6,
}

impl Render {
    #[inline(always)]
    fn state(&self, raw: &[u8]) -> State {
        match (self, raw) {
            (Self::Unsigned, [.., 0x80..=0xff]) => State::LargeUnsigned,
            _ => State::Value,
        }
    }

    /// False if these different values, as a server writes them, are sure to have different texts too.
    #[inline(always)]
    pub(crate) fn may_look_alike(&self, a: &[u8], b: &[u8]) -> bool {
        match self {
            Self::Signed | Self::Unsigned | Self::Ordinal | Self::Bit | Self::Decimal { .. } => false,
            Self::Date | Self::Time(_) | Self::DateTime(_) => false,
            // When the clocks go back, they show the same time twice.
            Self::Timestamp(_, zone) => {
                let (a, b) = (Timestamp::read(a), Timestamp::read(b));
                a.micros == b.micros && a.in_zone(zone) == b.in_zone(zone)
            }
            _ => true,
        }
    }

    /// Appends the value's text. For a type of fixed size, `raw` has that size.
    pub(crate) fn write(&self, raw: &[u8], out: &mut Vec<u8>) -> Result<State> {
        match self {
            Self::Signed => digits::signed(signed(raw), out),
            Self::Unsigned | Self::Ordinal => digits::unsigned(little_endian(raw), out),
            Self::Natural => digits::unsigned(signed(raw).try_into().or(Err(NO_SIGN))?, out),
            Self::Bit => digits::unsigned(big_endian(raw), out),
            Self::Decimal { precision, scale } => decimal::write(raw, *precision, *scale, out)?,
            Self::Float => float::write_java(f32::from_bits(little_endian(raw) as u32), out),
            Self::Double => float::write_java(f64::from_bits(little_endian(raw)), out),
            Self::Year => temporal::write_year(temporal::year(raw), out),
            Self::Date => Date::read(raw).write(out),
            Self::Time(digits) => Time::read(raw).write(*digits, out),
            Self::DateTime(digits) => DateTime::read(raw).write(*digits, out),
            Self::Timestamp(digits, zone) => Timestamp::read(raw).in_zone(zone).write(*digits, out),
            Self::OldTime(digits) => Time::read_old(raw, *digits).write(*digits, out),
            Self::OldDateTime(digits) => DateTime::read_old(raw, *digits).write(*digits, out),
            Self::OldTimestamp(digits, zone) => {
                Timestamp::read_old(raw, *digits).in_zone(zone).write(*digits, out)
            }
            Self::Text(charset) => charset.decode_into(raw, out),
            Self::CompressedText(charset) => charset.decode_into(&inflate(raw)?, out),
            Self::Ascii { compressed } => {
                let text = if *compressed { inflate(raw)? } else { raw.into() };
                // A zero gives away UTF-16 and its kin.
                if !text.is_ascii() || text.contains(&0) {
                    return Err(NO_CHARSET);
                }
                out.extend_from_slice(&text);
            }
            Self::Binary { length } => {
                // The log leaves out the padding.
                Charset::BINARY.decode_into(raw, out);
                out.resize(out.len() + length.saturating_sub(raw.len()), 0);
            }
            Self::EnumLabel(labels) => {
                // Index 0 is the empty string that stands for an invalid value.
                if let Some(index) = (little_endian(raw) as usize).checked_sub(1) {
                    out.extend_from_slice(labels.get(index).ok_or(NO_LABEL)?.as_bytes());
                }
            }
            Self::SetLabels(labels) => {
                let (mask, start) = (little_endian(raw), out.len());
                for index in (0..64).filter(|index| mask >> index & 1 == 1) {
                    if out.len() > start {
                        out.push(b',');
                    }
                    out.extend_from_slice(labels.get(index).ok_or(NO_LABEL)?.as_bytes());
                }
            }
            Self::Json { bare_doubles } => json::write(raw, *bare_doubles, out)?,
            Self::Uuid => network::uuid(raw, out)?,
            Self::Inet4 => network::inet4(raw, out)?,
            Self::Inet6 => network::inet6(raw, out)?,
        }
        Ok(self.state(raw))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels() -> Box<[String]> {
        ["a", "b", "c"].map(String::from).into()
    }

    #[test]
    fn known_bytes_give_known_text() {
        let shanghai = TimeZone::fixed(jiff::tz::offset(8));
        let cases = [
            (Render::Signed, "000080", "-8388608"),
            (Render::Unsigned, "ffffffffffffffff", "18446744073709551615"),
            (Render::Bit, "0100", "256"),
            (Render::Float, "8096184b", "1.0E7"),
            (Render::Decimal { precision: 14, scale: 4 }, "810dfb38d204d2", "1234567890.1234"),
            (Render::Decimal { precision: 14, scale: 4 }, "7ef204c72dfb2d", "-1234567890.1234"),
            (Render::Decimal { precision: 10, scale: 2 }, "8000000000", "0.00"),
            (Render::Year, "00", "0000"),
            (Render::Time(2), "7fffffff", "-00:00:00.01"),
            (Render::Time(4), "7ffffeff9c", "-00:00:01.0100"),
            (Render::Timestamp(0, shanghai.clone()), "00000001", "1970-01-01 08:00:01"),
            (Render::Timestamp(3, shanghai), "000000000000", "0000-00-00 00:00:00.000"),
            (Render::OldTime(0), "590a80", "-838:59:59"),
            (Render::Binary { length: 3 }, "ff", "\u{ff}\0\0"),
            (Render::EnumLabel(labels()), "00", ""),
            (Render::SetLabels(labels()), "05", "a,c"),
            (Render::Inet6, "00000000000000000000ffff0a", "::ffff:10.0.0.0"),
            (Render::Uuid, "", "00000000-0000-0000-0000-000000000000"),
        ];
        for (render, raw, expected) in cases {
            let mut text = Vec::new();
            render.write(&hex::decode(raw).unwrap(), &mut text).unwrap();
            assert_eq!(String::from_utf8(text).unwrap(), expected, "{render:?} of {raw}");
        }
    }

    #[test]
    fn any_bytes_give_utf8_or_an_error() {
        let mut rng = fastrand::Rng::with_seed(11);
        let (zone, charsets) = (TimeZone::UTC, Vec::from_iter(Charset::all()));
        for _ in 0..20_000 {
            let digits = rng.u8(1..=6);
            let (fraction, any) = (usize::from(digits.div_ceil(2)), rng.usize(..40));
            let (precision, scale) = (rng.u8(30..=65), rng.u8(..=30));
            let renders = [
                (Render::Unsigned, 4),
                (Render::Double, 8),
                (Render::Text(charsets[rng.usize(..charsets.len())]), any % 5),
                (Render::Binary { length: 3 }, any),
                (Render::Decimal { precision, scale }, decimal::stored_len(precision, scale).into()),
                (Render::Date, 3),
                (Render::Time(digits), 3 + fraction),
                (Render::DateTime(digits), 5 + fraction),
                (Render::Timestamp(digits, zone.clone()), 4 + fraction),
                (Render::OldTime(digits), 6),
                (Render::OldDateTime(digits), 8),
                (Render::OldDateTime(0), 8),
                (Render::OldTimestamp(digits, zone.clone()), 4 + fraction),
                (Render::CompressedText(Charset::UTF8MB4), any),
                (Render::SetLabels(labels()), 8),
                (Render::Json { bare_doubles: rng.bool() }, any),
                (Render::Inet6, any),
            ];
            for (render, len) in renders {
                let raw: Vec<u8> = (0..len).map(|_| rng.u8(..) >> rng.u8(..8)).collect();
                let mut text = Vec::new();
                let state = render.write(&raw, &mut text);
                assert!(state.is_err() || str::from_utf8(&text).is_ok(), "{render:?} of {raw:?}");
            }
        }
    }
}
