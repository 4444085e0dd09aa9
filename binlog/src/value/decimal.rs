//! DECIMAL: groups of nine digits in four big-endian bytes, with a shorter group at each end.

use super::digits::{padded, unsigned};
use crate::cursor::big_endian;
use crate::{Cursor, Malformed, Out, Result};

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
pub(crate) fn write(raw: &[u8], precision: u8, scale: u8, out: &mut impl Out) -> Result<()> {
    // The first bit is set unless the number is negative, and then all bits are inverted too.
    let is_negative = raw.first().ok_or(IMPOSSIBLE)? & 0x80 == 0;
    let inverted = if is_negative { u32::MAX } else { 0 };
    let mut groups = Groups { data: Cursor(raw), inverted, sign: 1 << 31 };
    if is_negative {
        out.put_byte(b'-');
    }
    let mut left = precision - scale;
    let mut first = 0;
    while left > 0 && first == 0 {
        let digits = (left - 1) % 9 + 1;
        first = groups.next(digits)?;
        left -= digits;
    }
    unsigned(first.into(), out);
    for _ in 0..left / 9 {
        padded(groups.next(9)?, 9, out);
    }
    out.put_first(usize::from(scale > 0), b".");
    left = scale;
    while left > 0 {
        let digits = left.min(9);
        padded(groups.next(digits)?, digits, out);
        left -= digits;
    }
    Ok(())
}

/// A DECIMAL of up to 18 digits before its point and 9 after it, so that each side is read as one word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ShortDecimal {
    pub(crate) whole_len: u8,
    /// The bits of each side's word that are not its own.
    whole_unused: u8,
    fraction_unused: u8,
    scale: u8,
    /// The least numbers that have too many digits.
    fraction_limit: u32,
    whole_limit: u64,
}

impl ShortDecimal {
    pub(crate) fn new(precision: u8, scale: u8) -> Option<Self> {
        let whole_digits = precision.checked_sub(scale).filter(|digits| (1..=18).contains(digits))?;
        let (whole_len, fraction_limit) = (stored_len(whole_digits, 0), *POWERS.get(usize::from(scale))?);
        Some(Self {
            whole_len,
            whole_unused: 64 - 8 * whole_len,
            fraction_unused: 64 - 8 * stored_len(scale.max(1), 0),
            scale,
            fraction_limit,
            whole_limit: 10u64.pow(whole_digits.into()),
        })
    }

    /// As [`write`]. Each side is in the highest bytes of its word. False if the value is impossible.
    #[inline(always)]
    pub(crate) fn write(&self, whole: u64, fraction: u64, out: &mut impl Out) -> bool {
        const GROUP: u64 = POWERS[9] as u64;
        let inverted = (!whole.cast_signed() >> 63).cast_unsigned();
        let groups = (whole ^ inverted ^ 1 << 63) >> self.whole_unused;
        let low = groups & u64::from(u32::MAX);
        let whole = (groups >> 32) * GROUP + low;
        if inverted != 0 {
            out.put_byte(b'-');
        }
        unsigned(whole, out);
        if self.scale > 0 {
            let fraction = ((fraction ^ inverted) >> self.fraction_unused) as u32;
            if fraction >= self.fraction_limit {
                return false;
            }
            out.put_byte(b'.');
            padded(fraction, self.scale, out);
        }
        low < GROUP && whole < self.whole_limit
    }
}

struct Groups<'a> {
    data: Cursor<'a>,
    /// The bits to flip in every group, and the one to flip in the next.
    inverted: u32,
    sign: u32,
}

impl Groups<'_> {
    #[inline(always)]
    fn next(&mut self, digits: u8) -> Result<u32> {
        let len = usize::from(GROUP_BYTES[usize::from(digits)]);
        let unused = 32 - 8 * len;
        let word = self.data.0.first_chunk().map(|word| u32::from_be_bytes(*word));
        let bytes = self.data.take(len)?;
        let word = word.unwrap_or_else(|| (big_endian(bytes) as u32) << unused);
        let value = (word ^ self.inverted ^ std::mem::take(&mut self.sign)) >> unused;
        Some(value).filter(|value| *value < POWERS[usize::from(digits)]).ok_or(IMPOSSIBLE)
    }
}
