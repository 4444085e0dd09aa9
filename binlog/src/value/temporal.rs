//! Dates and times: their stored forms, and their text. `digits` is the precision of the fraction, from 0 to 6.

use jiff::SignedDuration;
use jiff::tz::{Offset, TimeZone};

use super::digits::{padded, two_digits};
use crate::Out;
use crate::cursor::{big_endian, little_endian};

const MICROS: u64 = 1_000_000;
const DAY_SECONDS: i64 = 86_400;
/// The days from 1 March of year 0 to 1 January 1970.
const EPOCH_DAY: u32 = 719_468;
/// Microseconds in one unit of a fraction with that many digits.
const UNIT: [u64; 7] = [1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];

/// A DATE as the server stores it. Any part may be zero, and the calendar may have no such day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date {
    pub year: u16,
    pub month: u8,
    pub day: u8,
}

/// A TIME, which is a span of up to 838 hours in either direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Time {
    pub is_negative: bool,
    pub hours: u16,
    pub minutes: u8,
    pub seconds: u8,
    pub micros: u32,
}

/// A DATETIME, which has no zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DateTime {
    pub date: Date,
    /// Since midnight.
    pub time: Time,
}

/// A TIMESTAMP: the time since 1970 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    pub seconds: u32,
    pub micros: u32,
}

pub(crate) fn year(raw: &[u8]) -> u16 {
    Some(little_endian(raw) as u16).filter(|since| *since != 0).map_or(0, |since| 1900 + since)
}

pub(crate) fn write_year(year: u16, out: &mut impl Out) {
    padded(year.into(), 4, out);
}

/// Each byte of a stored fraction holds two digits.
#[inline(always)]
fn micros(fraction: &[u8]) -> u64 {
    big_endian(fraction) * UNIT[2 * fraction.len()]
}

/// How to read the fractions of one column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fraction {
    pub(crate) digits: u8,
    unused_bits: u8,
    unit: u16,
}

impl Fraction {
    pub(crate) fn new(digits: u8) -> Self {
        match digits.div_ceil(2) {
            len @ 1..=3 => {
                Self { digits, unused_bits: 64 - 8 * len, unit: UNIT[usize::from(2 * len)] as u16 }
            }
            _ => Self { digits: 0, unused_bits: 0, unit: 0 },
        }
    }

    /// The stored fraction is in the highest bytes of `word`.
    #[inline(always)]
    pub(crate) fn micros(self, word: u64) -> u64 {
        (word >> self.unused_bits) * u64::from(self.unit)
    }
}

/// The numbers in `text`, if it has just so many between `separator`s.
fn numbers<const N: usize>(text: &str, separator: char) -> Option<[u16; N]> {
    let (mut parts, mut numbers) = (text.split(separator), [0; N]);
    for number in &mut numbers {
        *number = parts.next()?.parse().ok()?;
    }
    parts.next().is_none().then_some(numbers)
}

impl Date {
    #[inline(always)]
    fn new(year: u64, month: u64, day: u64) -> Self {
        Self { year: year as u16, month: month as u8, day: day as u8 }
    }

    #[inline(always)]
    pub(crate) fn read(raw: &[u8]) -> Self {
        let packed = little_endian(raw);
        Self::new(packed >> 9, packed >> 5 & 15, packed & 31)
    }

    /// Years that begin in March have their leap day last, and their months repeat every 153 days.
    #[inline(always)]
    fn after_march_of_year_zero(days: u32) -> Self {
        const DAYS_IN_400_YEARS: u32 = 146_097;
        const DAYS_IN_4_YEARS: u32 = 1_461;
        let quarter_days = 4 * days + 3;
        let (century, in_century) =
            (quarter_days / DAYS_IN_400_YEARS, (quarter_days % DAYS_IN_400_YEARS) | 3);
        let (year, day) = (100 * century + in_century / DAYS_IN_4_YEARS, in_century % DAYS_IN_4_YEARS / 4);
        let (month, day) = ((5 * day + 2) / 153 + 3, (5 * day + 2) % 153 / 5 + 1);
        let (year, month) = if month > 12 { (year + 1, month - 12) } else { (year, month) };
        Self::new(year.into(), month.into(), day.into())
    }

    /// Reads `2025-01-31`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let [year, month, day] = numbers(text, '-')?;
        Some(Self { year, month: month.try_into().ok()?, day: day.try_into().ok()? })
    }

    /// `None` if the calendar has no such day.
    #[inline]
    pub fn days_since_epoch(self) -> Option<i64> {
        use jiff::civil;
        let date = civil::Date::new(
            self.year.try_into().ok()?,
            self.month.try_into().ok()?,
            self.day.try_into().ok()?,
        );
        Some(date.ok()?.duration_since(civil::Date::constant(1970, 1, 1)).as_secs() / DAY_SECONDS)
    }

    /// Appends the text that SELECT gives.
    #[inline(always)]
    pub fn write(self, out: &mut impl Out) {
        let [c, y, m, d] =
            [(self.year / 100) as u8, (self.year % 100) as u8, self.month, self.day].map(two_digits);
        out.put_first(10, &[c[0], c[1], y[0], y[1], b'-', m[0], m[1], b'-', d[0], d[1]]);
    }
}

impl Time {
    #[inline(always)]
    fn new(is_negative: bool, [hours, minutes, seconds]: [u64; 3], micros: u64) -> Self {
        Self {
            is_negative,
            hours: hours as u16,
            minutes: minutes as u8,
            seconds: seconds as u8,
            micros: micros as u32,
        }
    }

    #[inline(always)]
    pub(crate) fn read(raw: &[u8]) -> Self {
        // Clock and fraction form one number, offset by half its range.
        let fraction_bits = 8 * (raw.len() - 3);
        let signed = big_endian(raw).cast_signed() - (0x80_0000 << fraction_bits);
        let size = signed.unsigned_abs();
        let micros = (size & ((1 << fraction_bits) - 1)) * UNIT[fraction_bits / 4];
        Self::unpack(signed < 0, size >> fraction_bits, micros)
    }

    /// Hours, minutes and seconds in 10, 6 and 6 bits.
    #[inline(always)]
    pub(crate) fn unpack(is_negative: bool, clock: u64, micros: u64) -> Self {
        Self::new(is_negative, [clock >> 12 & 1023, clock >> 6 & 63, clock & 63], micros)
    }

    pub(crate) fn read_old(raw: &[u8], digits: u8) -> Self {
        if digits == 0 {
            let signed = (little_endian(raw) << 40).cast_signed() >> 40;
            let clock = signed.unsigned_abs();
            return Self::new(signed < 0, [clock / 10_000, clock / 100 % 100, clock % 100], 0);
        }
        const ZERO: u64 = 839 * 3600 * MICROS;
        let stored = big_endian(raw).saturating_mul(UNIT[usize::from(digits)]);
        let size = stored.abs_diff(ZERO);
        let seconds = size / MICROS;
        Self::new(stored < ZERO, [seconds / 3600, seconds / 60 % 60, seconds % 60], size % MICROS)
    }

    /// Reads `-838:59:59.5`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let size = text.strip_prefix('-');
        let (clock, fraction) = size.unwrap_or(text).split_once('.').unwrap_or((size.unwrap_or(text), "0"));
        let micros = UNIT.get(fraction.len())? * fraction.parse::<u64>().ok()?;
        let clock = numbers(clock, ':').filter(|[_, minutes, seconds]| *minutes < 64 && *seconds < 64)?;
        Some(Self::new(size.is_some(), clock.map(u64::from), micros))
    }

    /// The whole span, with its sign.
    #[inline]
    pub fn total_micros(self) -> i64 {
        let seconds = (i64::from(self.hours) * 60 + i64::from(self.minutes)) * 60 + i64::from(self.seconds);
        let size = seconds * MICROS.cast_signed() + i64::from(self.micros);
        if self.is_negative { -size } else { size }
    }

    /// Appends the text that SELECT gives.
    #[inline(always)]
    pub fn write(self, digits: u8, out: &mut impl Out) {
        if self.is_negative {
            out.put_byte(b'-');
        }
        let mut hours = self.hours;
        if hours >= 100 {
            out.put_byte(b'0' + (hours / 100 % 10) as u8);
            hours %= 100;
        }
        let [h, m, s] = [hours as u8, self.minutes, self.seconds].map(two_digits);
        out.put_first(8, &[h[0], h[1], b':', m[0], m[1], b':', s[0], s[1]]);
        if digits > 0 {
            let [a, b, c] = [self.micros / 10_000, self.micros / 100 % 100, self.micros % 100]
                .map(|it| two_digits(it as u8));
            out.put_first(1 + usize::from(digits), &[b'.', a[0], a[1], b[0], b[1], c[0], c[1], 0]);
        }
    }
}

impl DateTime {
    #[inline(always)]
    pub(crate) fn read(raw: &[u8]) -> Self {
        let (whole, fraction) = raw.split_at(5);
        Self::unpack(big_endian(whole) & 0x7f_ffff_ffff, micros(fraction))
    }

    /// Months since year 0 (13 a year), day, hour, minute and second in 17, 5, 5, 6 and 6 bits.
    #[inline(always)]
    pub(crate) fn unpack(packed: u64, micros: u64) -> Self {
        let months = packed >> 22;
        let time = Time::new(false, [packed >> 12 & 31, packed >> 6 & 63, packed & 63], micros);
        Self { date: Date::new(months / 13, months % 13, packed >> 17 & 31), time }
    }

    pub(crate) fn read_old(raw: &[u8], digits: u8) -> Self {
        let (mut rest, bases) = match digits {
            0 => (little_endian(raw), [1, 100, 100, 100, 100, 100]),
            _ => (big_endian(raw).saturating_mul(UNIT[usize::from(digits)]), [MICROS, 60, 60, 24, 32, 13]),
        };
        let [micros, second, minute, hour, day, month] = bases.map(|base| {
            let part = rest % base;
            rest /= base;
            part
        });
        Self { date: Date::new(rest, month, day), time: Time::new(false, [hour, minute, second], micros) }
    }

    /// Reads `2025-01-31 08:00:00.5`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (date, time) = text.split_once(' ')?;
        Some(Self { date: Date::parse(date)?, time: Time::parse(time)? })
    }

    /// As if it were in UTC. `None` if the calendar has no such day.
    #[inline]
    pub fn micros_since_epoch(self) -> Option<i64> {
        Some(self.date.days_since_epoch()? * DAY_SECONDS * MICROS.cast_signed() + self.time.total_micros())
    }

    /// Appends the text that SELECT gives.
    #[inline(always)]
    pub fn write(self, digits: u8, out: &mut impl Out) {
        self.date.write(out);
        out.put_byte(b' ');
        self.time.write(digits, out);
    }
}

impl Timestamp {
    #[inline(always)]
    pub(crate) fn read(raw: &[u8]) -> Self {
        let (seconds, fraction) = raw.split_at(4);
        Self { seconds: big_endian(seconds) as u32, micros: micros(fraction) as u32 }
    }

    pub(crate) fn read_old(raw: &[u8], digits: u8) -> Self {
        let (seconds, fraction) = raw.split_at(4);
        let seconds = if digits == 0 { little_endian(seconds) } else { big_endian(seconds) };
        Self { seconds: seconds as u32, micros: (big_endian(fraction) * UNIT[usize::from(digits)]) as u32 }
    }

    /// Whether this is `0000-00-00 00:00:00`, which is no instant.
    #[inline]
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    /// What the clocks of `zone` show. Zero stays zero.
    #[inline(always)]
    pub fn in_zone(self, zone: &TimeZone) -> DateTime {
        let instant = jiff::Timestamp::from_second(self.seconds.into()).unwrap_or_default();
        self.at_offset(zone.to_offset(instant))
    }

    #[inline(always)]
    fn at_offset(self, offset: Offset) -> DateTime {
        if self.is_zero() {
            return DateTime::default();
        }
        // Two days are added and taken off again, so that no number is negative.
        let local = (i64::from(self.seconds) + i64::from(offset.seconds()) + 2 * DAY_SECONDS) as u64;
        let (days, second) = (local / DAY_SECONDS as u64, local % DAY_SECONDS as u64);
        let time = Time::new(false, [second / 3600, second / 60 % 60, second % 60], self.micros.into());
        DateTime { date: Date::after_march_of_year_zero(days as u32 + EPOCH_DAY - 2), time }
    }
}

/// A time zone with its last change of offset, past which nothing has to be looked up.
#[derive(Clone, Debug)]
pub(crate) struct Zone {
    zone: TimeZone,
    settled_since: u32,
    offset: Offset,
}

impl Zone {
    pub(crate) fn new(zone: &TimeZone) -> Self {
        // No TIMESTAMP reaches this second.
        let end = jiff::Timestamp::from_second(1 << 32).unwrap_or_default();
        let last_change = zone.preceding(end).next().map_or(0, |change| change.timestamp().as_second());
        Self {
            zone: zone.clone(),
            settled_since: last_change.max(0) as u32,
            offset: zone.to_offset(end - SignedDuration::from_secs(1)),
        }
    }

    /// As [`Timestamp::in_zone`].
    #[inline(always)]
    pub(crate) fn clock_at(&self, instant: Timestamp) -> DateTime {
        if instant.seconds >= self.settled_since {
            instant.at_offset(self.offset)
        } else {
            self.look_up(instant)
        }
    }

    #[inline(never)]
    fn look_up(&self, instant: Timestamp) -> DateTime {
        instant.in_zone(&self.zone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_day_that_a_timestamp_reaches_agrees_with_the_calendar() {
        let zones = [-25, 0, 8, 25].map(|hours| TimeZone::fixed(jiff::tz::offset(hours)));
        for (seconds, zone) in (1..u32::MAX).step_by(43_201).chain([u32::MAX]).zip(zones.iter().cycle()) {
            let mut text = Vec::new();
            Timestamp { seconds, micros: 0 }.in_zone(zone).write(0, &mut text);
            let expected = zone.to_datetime(jiff::Timestamp::from_second(seconds.into()).unwrap());
            assert_eq!(text, format!("{expected}").replace('T', " ").as_bytes());
        }
    }

    #[test]
    fn a_zone_gives_the_same_clock_on_both_sides_of_its_last_change() {
        for name in ["UTC", "Asia/Shanghai", "Europe/Moscow", "America/Sao_Paulo", "Europe/Berlin"] {
            let zone = TimeZone::get(name).unwrap();
            let quick = Zone::new(&zone);
            let edges = [quick.settled_since.saturating_sub(1), quick.settled_since, u32::MAX];
            for seconds in (0..u32::MAX).step_by(1_000_003).chain(edges) {
                let instant = Timestamp { seconds, micros: 0 };
                assert_eq!(quick.clock_at(instant), instant.in_zone(&zone), "{name} at {seconds}");
            }
        }
    }
}
