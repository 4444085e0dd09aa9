//! A quicker way to the text of the commonest values, with all that depends on the column worked out in advance.
//!
//! It gives the same text as [`Render::write`], and declines what it has no quick way for.

use canal_charset::Charset;

use super::decimal::ShortDecimal;
use super::temporal::{Date, DateTime, Fraction, Time, Timestamp, Zone};
use super::{Render, digits, float};
use crate::cursor::little_endian;
use crate::{Layout, Mask, Out, Room, Span, State, json};

/// That of one column. An encoder keeps it beside its own constants.
#[derive(Clone, Debug)]
pub struct Shortcut(Way);

/// `unused` is how many of a word's 64 bits are not the number's.
#[derive(Clone, Debug)]
#[repr(u8)]
enum Way {
    /// Of a charset that keeps ASCII as it is.
    Text(Charset),
    Signed {
        unused: u8,
    },
    Unsigned {
        unused: u8,
    },
    Ordinal {
        unused: u8,
    },
    Decimal(ShortDecimal),
    Float,
    Double,
    Date,
    Time(u8),
    DateTime(Fraction),
    Timestamp(Fraction, Zone),
    /// What a mask puts in place of every value: the first `len` bytes.
    StandIn {
        len: u8,
        text: [u8; 8],
    },
    None,
}

impl Layout {
    /// One for each column that is logged, which a table's last, internal ones may not be. It is `None` for a column
    /// that is stepped over.
    pub fn shortcuts(&self) -> impl Iterator<Item = Option<Shortcut>> {
        self.columns.iter().map(|reader| match (reader.render.as_ref()?, &reader.mask) {
            (render, None) => Some(Shortcut::new(render, reader.fixed_len())),
            (_, Some(mask)) => Some(Shortcut::of_mask(&**mask)),
        })
    }
}

impl Shortcut {
    fn new(render: &Render, len: u8) -> Self {
        let unused = 64 - 8 * len.clamp(1, 8);
        Self(match render {
            Render::Text(charset) if charset.keeps_ascii() => Way::Text(*charset),
            Render::Signed | Render::Unsigned | Render::Ordinal if !(1..=8).contains(&len) => Way::None,
            Render::Signed => Way::Signed { unused },
            Render::Unsigned => Way::Unsigned { unused },
            Render::Ordinal => Way::Ordinal { unused },
            Render::Decimal { precision, scale } => {
                ShortDecimal::new(*precision, *scale).map_or(Way::None, Way::Decimal)
            }
            Render::Float => Way::Float,
            Render::Double => Way::Double,
            Render::Date => Way::Date,
            Render::Time(digits) => Way::Time(*digits),
            Render::DateTime(digits) => Way::DateTime(Fraction::new(*digits)),
            Render::Timestamp(digits, zone) => Way::Timestamp(Fraction::new(*digits), Zone::new(zone)),
            _ => Way::None,
        })
    }

    fn of_mask(mask: &dyn Mask) -> Self {
        let mut text = Vec::new();
        let is_constant = !mask.needs_value() && mask.append(&mut text, 0..0) == State::Value;
        if !is_constant || !(1..=8).contains(&text.len()) || !json::is_plain_ascii(&text) {
            return Self(Way::None);
        }
        Self(Way::StandIn { len: text.len() as u8, text: little_endian(&text).to_le_bytes() })
    }

    /// For a column of text in which ASCII is itself.
    #[inline(always)]
    pub fn charset(&self) -> Option<Charset> {
        if let Way::Text(charset) = self.0 { Some(charset) } else { None }
    }

    /// Appends a number, a time or a stand-in that is not NULL, and whose state is [`State::Value`]. Its
    /// text is not empty, needs no escape and has at most 32 bytes. After false, anything may have been appended.
    #[inline(always)]
    pub fn write(&self, span: Span, body: &[u8], out: &mut Room<'_>) -> bool {
        let word = span.word(0, body);
        let (little, big) = (u64::from_le_bytes(word), u64::from_be_bytes(word));
        match &self.0 {
            Way::Signed { unused } => digits::signed((little << unused).cast_signed() >> unused, out),
            Way::Unsigned { unused } if (little << unused).cast_signed() < 0 => return false,
            Way::Unsigned { unused } | Way::Ordinal { unused } => {
                digits::unsigned(little << unused >> unused, out)
            }
            Way::Decimal(decimal) => {
                let fraction = u64::from_be_bytes(span.word(decimal.whole_len, body));
                return decimal.write(big, fraction, out);
            }
            Way::Float => float::write_java(f32::from_bits(little as u32), out),
            Way::Double => float::write_java(f64::from_bits(little), out),
            Way::Date => Date::read(&word[..3]).write(out),
            Way::Time(digits) => Time::read(span.of(body).unwrap_or(&[0; 3])).write(*digits, out),
            Way::DateTime(fraction) => {
                DateTime::unpack(big >> 24 & 0x7f_ffff_ffff, fraction.micros(big << 40))
                    .write(fraction.digits, out)
            }
            Way::Timestamp(fraction, zone) => {
                let instant =
                    Timestamp { seconds: (big >> 32) as u32, micros: fraction.micros(big << 32) as u32 };
                zone.clock_at(instant).write(fraction.digits, out);
            }
            Way::StandIn { len, text } => out.put_first((*len).into(), text),
            Way::Text(_) | Way::None => return false,
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::ROOM;
    use crate::value::decimal::stored_len;

    #[test]
    fn it_gives_the_text_of_the_long_way_whatever_follows_the_value() {
        let (mut rng, mut taken) = (fastrand::Rng::with_seed(12), [0; 10]);
        for _ in 0..20_000 {
            let (digits, len, scale) = (rng.u8(..=6), rng.u8(1..=8), rng.u8(..12));
            let (fraction, precision) = (digits.div_ceil(2), (scale + rng.u8(..21)).max(1));
            let renders = [
                (Render::Signed, len),
                (Render::Unsigned, len),
                (Render::Ordinal, len),
                (Render::Decimal { precision, scale }, stored_len(precision, scale)),
                (Render::Float, 4),
                (Render::Double, 8),
                (Render::Date, 3),
                (Render::Time(digits), 3 + fraction),
                (Render::DateTime(digits), 5 + fraction),
                (Render::Timestamp(digits, TimeZone::fixed(jiff::tz::offset(8))), 4 + fraction),
            ];
            for ((render, len), taken) in renders.into_iter().zip(&mut taken) {
                // Small bytes make valid decimals, of either sign.
                let (shift, flip) = (rng.u8(..8), [0, 0xff][rng.usize(..2)]);
                let mut body = Vec::from_iter((0..len).map(|_| (rng.u8(..) >> shift) ^ flip));
                body[0] ^= rng.u8(..2) << 7;
                let mut text = Vec::new();
                let state = render.write(&body, &mut text);
                body.extend((0..rng.usize(..10)).map(|_| rng.u8(..)));
                let mut room = Room { bytes: &mut [0; ROOM], len: 0 };
                if Shortcut::new(&render, len).write(Span::first(len.into()), &body, &mut room) {
                    assert_eq!(
                        (Ok(State::Value), &room.bytes[..room.len]),
                        (state, &*text),
                        "{render:?} of {body:?}"
                    );
                    assert!((1..=32).contains(&text.len()) && json::is_plain_ascii(&text));
                    *taken += 1;
                }
            }
        }
        assert!(taken.iter().all(|count| *count > 2_000), "{taken:?}");
    }
}
