//! Decimal digits, up to eight at a time in one register.

use crate::Out;

const EIGHT_DIGITS: u64 = 100_000_000;
/// The last two digits of any byte.
static PAIRS: [[u8; 2]; 256] = {
    let (mut pairs, mut value) = ([[0; 2]; 256], 0);
    while value < 256 {
        pairs[value] = [b'0' + (value / 10 % 10) as u8, b'0' + (value % 10) as u8];
        value += 1;
    }
    pairs
};

/// The last `count` of the eight digits of `value`.
#[inline(always)]
fn write_last(count: usize, value: u64, out: &mut impl Out) {
    let digits = u64::from(four_digits(value / 10_000)) | u64::from(four_digits(value % 10_000)) << 32;
    out.put_first(count, &(digits >> (64 - 8 * count)).to_le_bytes());
}

/// The same for a `value` of up to four digits.
#[inline(always)]
fn write_few(count: usize, value: u64, out: &mut impl Out) {
    out.put_first(count, &(four_digits(value) >> (32 - 8 * count)).to_le_bytes());
}

/// The first is in the lowest byte.
#[inline(always)]
fn four_digits(value: u64) -> u32 {
    // Up to 9,999, the multiplication and shift divide exactly.
    let hundreds = (value * 5243) >> 19;
    let pair = |value: u64| u32::from(u16::from_le_bytes(two_digits(value as u8)));
    pair(hundreds) | pair(value - 100 * hundreds) << 16
}

/// A `value` of up to eight digits. They are counted apart, since all that is written next waits for the count.
#[inline(always)]
fn short(value: u64, out: &mut impl Out) {
    let reached =
        |[a, b, c]: [u64; 3]| usize::from(value >= a) + usize::from(value >= b) + usize::from(value >= c);
    if value < 10_000 {
        write_few(1 + reached([10, 100, 1_000]), value, out);
    } else {
        write_last(5 + reached([100_000, 1_000_000, 10_000_000]), value, out);
    }
}

#[inline(always)]
pub fn unsigned(value: u64, out: &mut impl Out) {
    if value < EIGHT_DIGITS {
        return short(value, out);
    }
    let high = value / EIGHT_DIGITS;
    short(if high < EIGHT_DIGITS { high } else { high / EIGHT_DIGITS }, out);
    if high >= EIGHT_DIGITS {
        write_last(8, high % EIGHT_DIGITS, out);
    }
    write_last(8, value % EIGHT_DIGITS, out);
}

#[inline(always)]
pub fn signed(value: i64, out: &mut impl Out) {
    if value < 0 {
        out.put_byte(b'-');
    }
    unsigned(value.unsigned_abs(), out);
}

/// Exactly `count` digits, from 1 to 9, of a `value` that has no more.
#[inline(always)]
pub(crate) fn padded(value: u32, count: u8, out: &mut impl Out) {
    let value = u64::from(value);
    match count {
        ..=4 => write_few(count.into(), value, out),
        5..=8 => write_last(count.into(), value, out),
        _ => {
            out.put_byte(b'0' + (value / EIGHT_DIGITS) as u8);
            write_last(8, value % EIGHT_DIGITS, out);
        }
    }
}

/// The last two digits of `value`.
#[inline(always)]
pub(crate) fn two_digits(value: u8) -> [u8; 2] {
    PAIRS[usize::from(value)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_agree_with_the_standard_library() {
        let mut rng = fastrand::Rng::with_seed(5);
        let every_lane = (0..10_000).flat_map(|lane| [lane, lane * 10_001]);
        let edges = (0..20).flat_map(|power| [10u64.pow(power) - 1, 10u64.pow(power)]);
        let random = (0..20_000).map(|_| rng.u64(..) >> rng.u8(..64));
        for value in every_lane.chain(edges).chain([1 << 63, u64::MAX]).chain(random) {
            let count = (value % 9 + 1) as usize;
            let (negated, short) = (value.cast_signed().wrapping_neg(), value % 10u64.pow(count as u32));
            let mut out = Vec::new();
            unsigned(value, &mut out);
            signed(negated, &mut out);
            padded(short as u32, count as u8, &mut out);
            out.extend(two_digits((short % 100) as u8));
            let expected = format!("{value}{negated}{short:0count$}{:02}", short % 100);
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
