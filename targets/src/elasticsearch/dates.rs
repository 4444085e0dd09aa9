//! Dates and times as a field takes them. No I/O.

use std::io::Write;

use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// One of the formats that a field of dates can be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Iso,
    /// As the source prints it.
    Plain,
    Milliseconds,
    Seconds,
    /// `yyyy-MM-dd HH:mm:ss`, also for a day.
    Full,
}

impl Format {
    /// The best that a mapping's `format` allows, for a day and for a moment.
    pub(super) fn among(formats: &str) -> [Self; 2] {
        let has = |names: &[&str]| {
            formats.split("||").any(|it| names.contains(&it.trim().trim_start_matches("strict_")))
        };
        let moment = match () {
            () if has(&["date_optional_time", "date_optional_time_nanos", "iso8601"]) => {
                return [Self::Iso; 2];
            }
            () if has(&["epoch_millis"]) => Self::Milliseconds,
            () if has(&["epoch_second"]) => Self::Seconds,
            () if formats.contains("yyyy-MM-dd HH:mm:ss.S") => Self::Plain,
            () if has(&["yyyy-MM-dd HH:mm:ss"]) => Self::Full,
            () => Self::Iso,
        };
        [if has(&["date", "yyyy-MM-dd", "year_month_day"]) { Self::Iso } else { moment }, moment]
    }
}

/// A time on a clock, and how far that is ahead of UTC.
pub(super) struct Moment {
    local: DateTime,
    /// `None` for a day.
    offset: Option<Offset>,
    /// How many digits its fraction had.
    digits: usize,
}

fn number(digits: &[u8]) -> Option<i32> {
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i32::from(digit - b'0')))
}

impl Moment {
    /// `None` unless a calendar has `text`, which is as the source prints it. With `is_utc` it is moved to `zone`,
    /// and otherwise taken to be there.
    #[inline]
    pub(super) fn parse(text: &[u8], is_utc: bool, zone: &TimeZone) -> Option<Self> {
        let pair = |at: usize, before: u8| {
            Some(number(text.get(at..at + 2).filter(|_| text[at - 1] == before)?)? as i8)
        };
        let year = number(text.get(..4)?).filter(|year| *year > 0)?;
        let date = Date::new(year as i16, pair(5, b'-')?, pair(8, b'-')?).ok()?;
        let fraction = match text.get(19..) {
            None if text.len() == 10 => return Some(Self { local: date.into(), offset: None, digits: 0 }),
            Some([]) => &[][..],
            Some([b'.', fraction @ ..]) if fraction.len() <= 6 => fraction,
            _ => return None,
        };
        let nanoseconds = number(fraction)? * 10i32.pow(9 - fraction.len() as u32);
        let time =
            jiff::civil::Time::new(pair(11, b' ')?, pair(14, b':')?, pair(17, b':')?, nanoseconds).ok()?;
        let mut local = date.to_datetime(time);
        let offset = match is_utc {
            true => zone.to_offset(Timestamp::from_duration(local.duration_since(EPOCH)).ok()?),
            false => match zone.to_ambiguous_timestamp(local).offset() {
                AmbiguousOffset::Unambiguous { offset } => offset,
                AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
            },
        };
        // The offsets of former centuries have seconds, which ISO 8601 has no place for.
        let offset = Offset::from_seconds(offset.seconds() / 60 * 60).ok()?;
        if is_utc {
            local = local.checked_add(SignedDuration::from_secs(offset.seconds().into())).ok()?;
        }
        Some(Self { local, offset: Some(offset), digits: fraction.len() })
    }

    /// Appends JSON. `formats` are as [`Format::among`] gives them.
    #[inline]
    pub(super) fn write(&self, formats: [Format; 2], out: &mut Vec<u8>) {
        let (local, format) = (self.local, formats[usize::from(self.offset.is_some())]);
        let (ahead, micros) = (self.offset.map_or(0, Offset::seconds), local.subsec_nanosecond() / 1000);
        if let Format::Milliseconds | Format::Seconds = format {
            let all = local.duration_since(EPOCH).as_micros() - i128::from(ahead) * 1_000_000;
            let digits = if format == Format::Seconds { 6 } else { 3 };
            let (unit, sign) = (10i128.pow(digits as u32), if all < 0 { "-" } else { "" });
            let _ = match all.abs() % unit {
                0 => write!(out, "{}", all / unit),
                rest => write!(out, "\"{sign}{}.{rest:0digits$}\"", all.abs() / unit),
            };
            return;
        }
        let mut put = |before: u8, number: i32, digits: usize| {
            out.push(before);
            out.extend((0..digits as u32).rev().map(|place| b'0' + (number / 10i32.pow(place) % 10) as u8));
        };
        put(b'"', local.year().into(), 4);
        put(b'-', local.month().into(), 2);
        put(b'-', local.day().into(), 2);
        if self.offset.is_some() || format == Format::Full {
            put(if format == Format::Iso { b'T' } else { b' ' }, local.hour().into(), 2);
            put(b':', local.minute().into(), 2);
            put(b':', local.second().into(), 2);
            let digits = match micros {
                _ if format == Format::Plain => self.digits,
                0 => 0,
                _ if micros % 1000 == 0 => 3,
                _ => 6,
            };
            if digits > 0 {
                put(b'.', micros / 10i32.pow(6 - digits as u32), digits);
            }
            if format == Format::Iso {
                put(if ahead < 0 { b'-' } else { b'+' }, ahead.abs() / 3600, 2);
                put(b':', ahead.abs() / 60 % 60, 2);
            }
        }
        out.push(b'"');
    }
}
