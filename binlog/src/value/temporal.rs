//! Dates and times. `digits` is the precision of the fraction, from 0 to 6.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::digits::two_digits;
use crate::cursor::{big_endian, little_endian};

const MICROS: u64 = 1_000_000;
/// Microseconds in one unit of a fraction with that many digits.
const UNIT: [u64; 7] = [1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];

pub(super) fn year(raw: &[u8], out: &mut Vec<u8>) {
    let year = Some(little_endian(raw) as u32).filter(|since| *since != 0).map_or(0, |since| 1900 + since);
    out.extend_from_slice([year / 100, year].map(two_digits).as_flattened());
}

pub(super) fn date(raw: &[u8], out: &mut Vec<u8>) {
    let packed = little_endian(raw);
    write_date(packed >> 9, packed >> 5 & 15, packed & 31, out);
}

pub(super) fn time(raw: &[u8], digits: u8, out: &mut Vec<u8>) {
    // Clock and fraction form one number, offset by half its range.
    let fraction_bits = 8 * (raw.len() - 3);
    let signed = big_endian(raw).cast_signed() - (0x80_0000 << fraction_bits);
    let size = signed.unsigned_abs();
    let micros = (size & ((1 << fraction_bits) - 1)) * UNIT[fraction_bits / 4];
    packed_time(signed < 0, size >> fraction_bits, micros, digits, out);
}

pub(super) fn date_time(raw: &[u8], digits: u8, out: &mut Vec<u8>) {
    let (whole, fraction) = raw.split_at(5);
    packed_date_time(big_endian(whole) & 0x7f_ffff_ffff, micros(fraction), digits, out);
}

pub(crate) fn timestamp(raw: &[u8], digits: u8, zone: &TimeZone, out: &mut Vec<u8>) {
    let (seconds, fraction) = raw.split_at(4);
    write_instant(big_endian(seconds), micros(fraction), digits, zone, out);
}

pub(super) fn old_time(raw: &[u8], digits: u8, out: &mut Vec<u8>) {
    if digits == 0 {
        let signed = (little_endian(raw) << 40).cast_signed() >> 40;
        let clock = signed.unsigned_abs();
        return write_time(signed < 0, [clock / 10_000, clock / 100 % 100, clock % 100], 0, 0, out);
    }
    const ZERO: u64 = 839 * 3600 * MICROS;
    let stored = big_endian(raw).saturating_mul(UNIT[usize::from(digits)]);
    let size = stored.abs_diff(ZERO);
    let seconds = size / MICROS;
    write_time(stored < ZERO, [seconds / 3600, seconds / 60 % 60, seconds % 60], size % MICROS, digits, out);
}

pub(super) fn old_date_time(raw: &[u8], digits: u8, out: &mut Vec<u8>) {
    let (mut rest, bases) = match digits {
        0 => (little_endian(raw), [1, 100, 100, 100, 100, 100]),
        _ => (big_endian(raw).saturating_mul(UNIT[usize::from(digits)]), [MICROS, 60, 60, 24, 32, 13]),
    };
    let [micros, second, minute, hour, day, month] = bases.map(|base| {
        let part = rest % base;
        rest /= base;
        part
    });
    write_date_time([rest, month, day], [hour, minute, second], micros, digits, out);
}

pub(crate) fn old_timestamp(raw: &[u8], digits: u8, zone: &TimeZone, out: &mut Vec<u8>) {
    let (seconds, fraction) = raw.split_at(4);
    let seconds = if digits == 0 { little_endian(seconds) } else { big_endian(seconds) };
    write_instant(seconds, big_endian(fraction) * UNIT[usize::from(digits)], digits, zone, out);
}

/// Hours, minutes and seconds in 10, 6 and 6 bits.
pub(crate) fn packed_time(negative: bool, clock: u64, micros: u64, digits: u8, out: &mut Vec<u8>) {
    write_time(negative, [clock >> 12 & 1023, clock >> 6 & 63, clock & 63], micros, digits, out);
}

/// Months since year 0 (13 a year), day, hour, minute and second in 17, 5, 5, 6 and 6 bits.
pub(crate) fn packed_date_time(packed: u64, micros: u64, digits: u8, out: &mut Vec<u8>) {
    let months = packed >> 22;
    let clock = [packed >> 12 & 31, packed >> 6 & 63, packed & 63];
    write_date_time([months / 13, months % 13, packed >> 17 & 31], clock, micros, digits, out);
}

/// Each byte of a stored fraction holds two digits.
fn micros(fraction: &[u8]) -> u64 {
    big_endian(fraction) * UNIT[2 * fraction.len()]
}

fn write_instant(seconds: u64, micros: u64, digits: u8, zone: &TimeZone, out: &mut Vec<u8>) {
    match Timestamp::from_second(seconds.cast_signed()) {
        Ok(instant) if seconds != 0 || micros != 0 => {
            let local = zone.to_datetime(instant);
            let date = [local.year() as u64, local.month() as u64, local.day() as u64];
            let clock = [local.hour(), local.minute(), local.second()].map(|part| part as u64);
            write_date_time(date, clock, micros, digits, out);
        }
        _ => write_date_time([0; 3], [0; 3], 0, digits, out),
    }
}

#[inline]
fn write_date_time(
    [year, month, day]: [u64; 3],
    clock: [u64; 3],
    micros: u64,
    digits: u8,
    out: &mut Vec<u8>,
) {
    write_date(year, month, day, out);
    out.push(b' ');
    write_time(false, clock, micros, digits, out);
}

#[inline]
fn write_date(year: u64, month: u64, day: u64, out: &mut Vec<u8>) {
    let [c, y, m, d] = [year / 100, year, month, day].map(|part| two_digits(part as u32));
    out.extend_from_slice(&[c[0], c[1], y[0], y[1], b'-', m[0], m[1], b'-', d[0], d[1]]);
}

#[inline]
fn write_time(negative: bool, clock: [u64; 3], micros: u64, digits: u8, out: &mut Vec<u8>) {
    if negative {
        out.push(b'-');
    }
    if clock[0] >= 100 {
        out.push(b'0' + (clock[0] / 100 % 10) as u8);
    }
    let [h, m, s] = clock.map(|part| two_digits(part as u32));
    out.extend_from_slice(&[h[0], h[1], b':', m[0], m[1], b':', s[0], s[1]]);
    if digits > 0 {
        let [a, b, c] = [micros / 10_000, micros / 100, micros].map(|part| two_digits(part as u32));
        let end = out.len() + 1 + usize::from(digits);
        out.extend_from_slice(&[b'.', a[0], a[1], b[0], b[1], c[0], c[1]]);
        out.truncate(end);
    }
}
