//! Decimal digits, eight at a time in one register.
//!
//! Each writer appends eight bytes and cuts the excess off, since a copy of varying size is a call.

const EIGHT_DIGITS: u64 = 100_000_000;
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// The eight digits of `value` as numbers, the first in the lowest byte.
#[inline]
fn spread(value: u64) -> u64 {
    // Each step splits all lanes in two. Within a lane's range, the multiplication and shift divide exactly.
    let fours = (value / 10_000) | ((value % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - 10 * tens) << 8)
}

#[inline]
fn write_last(count: usize, digits: u64, out: &mut Vec<u8>) {
    let end = out.len() + count;
    out.extend_from_slice(&((digits | ZEROS) >> (64 - 8 * count)).to_le_bytes());
    out.truncate(end);
}

#[inline]
pub(crate) fn unsigned(value: u64, out: &mut Vec<u8>) {
    if value >= EIGHT_DIGITS {
        return long(value, out);
    }
    let digits = spread(value);
    let leading_zeros = (digits.trailing_zeros() as usize / 8).min(7);
    write_last(8 - leading_zeros, digits, out);
}

#[inline(never)]
fn long(value: u64, out: &mut Vec<u8>) {
    unsigned(value / EIGHT_DIGITS, out);
    write_last(8, spread(value % EIGHT_DIGITS), out);
}

#[inline]
pub(crate) fn signed(value: i64, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    unsigned(value.unsigned_abs(), out);
}

/// Exactly `count` digits, from 1 to 9, of a `value` that has no more.
#[inline]
pub(crate) fn padded(value: u32, count: u8, out: &mut Vec<u8>) {
    let value = u64::from(value);
    if count > 8 {
        out.push(b'0' + (value / EIGHT_DIGITS) as u8);
    }
    write_last(count.min(8).into(), spread(value % EIGHT_DIGITS), out);
}

/// The last two digits of `value`.
#[inline]
pub(crate) fn two_digits(value: u32) -> [u8; 2] {
    const PAIRS: [[u8; 2]; 100] = {
        let (mut pairs, mut value) = ([[0; 2]; 100], 0);
        while value < 100 {
            pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
            value += 1;
        }
        pairs
    };
    PAIRS[(value % 100) as usize]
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
            out.extend(two_digits(short as u32));
            let expected = format!("{value}{negated}{short:0count$}{:02}", short % 100);
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
