//! DECIMAL: groups of nine digits in four big-endian bytes, with a shorter group at each end.

use super::digits::{padded, unsigned};
use crate::cursor::big_endian;
use crate::{Cursor, Malformed, Result};

const GROUP_BYTES: [u8; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
const POWERS: [u32; 10] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
const IMPOSSIBLE: Malformed = Malformed("a DECIMAL value is impossible");

pub(crate) fn stored_len(precision: u8, scale: u8) -> u8 {
    let len = |digits: u8| digits / 9 * 4 + GROUP_BYTES[usize::from(digits % 9)];
    len(precision - scale) + len(scale)
}

/// Writes a decimal that carries its own precision and scale.
pub(crate) fn write_described(mut data: Cursor<'_>, out: &mut Vec<u8>) -> Result<()> {
    let (precision, scale) = (data.u8()?, data.u8()?);
    if scale > precision { Err(IMPOSSIBLE) } else { write(data.0, precision, scale, out) }
}

/// Writes exactly `scale` digits after the point.
pub(crate) fn write(raw: &[u8], precision: u8, scale: u8, out: &mut Vec<u8>) -> Result<()> {
    // The first bit is set unless the number is negative, and then all bits are inverted too.
    let negative = raw.first().ok_or(IMPOSSIBLE)? & 0x80 == 0;
    let mut data = Cursor(raw);
    let mut sign_bit = true;
    let mut group = |digits: u8| {
        let len = usize::from(GROUP_BYTES[usize::from(digits)]);
        let mut value = big_endian(data.take(len)?);
        if std::mem::take(&mut sign_bit) {
            value ^= 0x80 << (8 * (len - 1));
        }
        if negative {
            value ^= (1 << (8 * len)) - 1;
        }
        Some(value as u32).filter(|value| *value < POWERS[usize::from(digits)]).ok_or(IMPOSSIBLE)
    };
    if negative {
        out.push(b'-');
    }
    let (mut left, mut started) = (precision - scale, false);
    while left > 0 {
        let digits = (left - 1) % 9 + 1;
        let value = group(digits)?;
        if started {
            padded(value, digits, out);
        } else if value != 0 {
            unsigned(value.into(), out);
            started = true;
        }
        left -= digits;
    }
    if !started {
        out.push(b'0');
    }
    if scale > 0 {
        out.push(b'.');
    }
    left = scale;
    while left > 0 {
        let digits = left.min(9);
        padded(group(digits)?, digits, out);
        left -= digits;
    }
    Ok(())
}
