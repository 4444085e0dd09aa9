//! Floating-point numbers: the shortest digits that read back the same, in Java's or MySQL's layout.

use super::digits::signed;
use crate::Out;

/// A finite number as 0.`digits` × 10^`point`.
struct Shortest {
    digits: [u8; 24],
    len: usize,
    point: i32,
}

impl Shortest {
    /// Takes apart the text of a number that is not negative.
    fn parse(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let whole = mantissa.find('.').unwrap_or(mantissa.len());
        let mut number =
            Self { digits: [b'0'; 24], len: 0, point: whole as i32 + exponent.parse().unwrap_or(0) };
        for digit in mantissa.bytes().filter(u8::is_ascii_digit) {
            if digit == b'0' && number.len == 0 {
                number.point -= 1;
            } else {
                number.digits[number.len] = digit;
                number.len += 1;
            }
        }
        number.len = number.digits.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1);
        if number.len == 0 {
            number.len = 1;
            number.point = 1;
        }
        number
    }

    /// With no exponent, and a digit on each side of the point.
    fn write_plain(&self, out: &mut Vec<u8>) {
        let digits = &self.digits[..self.len];
        let zeros = |count: usize, out: &mut Vec<u8>| out.resize(out.len() + count, b'0');
        if self.point <= 0 {
            out.extend_from_slice(b"0.");
            zeros(self.point.unsigned_abs() as usize, out);
            out.extend_from_slice(digits);
        } else {
            let (whole, fraction) = digits.split_at(digits.len().min(self.point as usize));
            out.extend_from_slice(whole);
            zeros(self.point as usize - whole.len(), out);
            out.push(b'.');
            out.extend_from_slice(if fraction.is_empty() { b"0" } else { fraction });
        }
    }

    fn write_scientific(&self, least_digits: usize, marker: u8, out: &mut impl Out) {
        out.put_byte(self.digits[0]);
        if self.len.max(least_digits) > 1 {
            out.put_byte(b'.');
            out.put(&self.digits[1..self.len.max(least_digits)]);
        }
        out.put_byte(marker);
        signed((self.point - 1).into(), out);
    }
}

#[inline(always)]
fn unsigned<'t>(text: &'t str, out: &mut impl Out) -> &'t str {
    let Some(size) = text.strip_prefix('-') else { return text };
    out.put_byte(b'-');
    size
}

/// As `Double.toString`: plain from 0.001 up to 10⁷, otherwise `1.0E7`.
#[inline(always)]
pub fn write_java<F: zmij::Float + Into<f64>>(value: F, out: &mut impl Out) {
    let mut buffer = zmij::Buffer::new();
    let text = unsigned(buffer.format(value), out);
    let size = value.into().abs();
    if size == 0.0 || (0.001..1e7).contains(&size) || size.is_nan() {
        out.put(text.as_bytes());
    } else if size.is_infinite() {
        out.put(b"Infinity");
    } else {
        out.put_apart(|room| Shortest::parse(text).write_scientific(2, b'E', room));
    }
}

/// As MySQL prints a finite double inside a JSON document.
pub(crate) fn write_json(value: f64, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = unsigned(buffer.format_finite(value), out);
    if (1e-4..1e15).contains(&value.abs()) {
        return out.put(text.as_bytes());
    }
    let number = Shortest::parse(text);
    if number.point > -15 && (number.point <= 15 || number.len as i32 > number.point) {
        number.write_plain(out);
    } else {
        number.write_scientific(1, b'e', out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn layouts_switch_where_java_and_mysql_do() {
        let cases = [
            (-0.0, "-0.0", "-0.0"),
            (0.001, "0.001", "0.001"),
            (0.0001, "1.0E-4", "0.0001"),
            (1e-7, "1.0E-7", "0.0000001"),
            (9_999_999.0, "9999999.0", "9999999.0"),
            (-1e7, "-1.0E7", "-10000000.0"),
            (1e15, "1.0E15", "1e15"),
            (123_456_789.125, "1.23456789125E8", "123456789.125"),
            (f64::MAX, "1.7976931348623157E308", "1.7976931348623157e308"),
        ];
        for (value, java, json) in cases {
            assert_eq!(text(|out| write_java(value, out)), java);
            assert_eq!(text(|out| write_json(value, out)), json);
        }
        assert_eq!(text(|out| write_java(1.5e10f32, out)), "1.5E10");
    }

    #[test]
    fn text_reads_back_to_the_same_bits_and_has_the_digits_that_another_writer_gives() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..50_000 {
            let (single, double) = (f32::from_bits(rng.u32(..)), f64::from_bits(rng.u64(..)));
            for double in [double, single.into()].into_iter().filter(|value| value.is_finite()) {
                assert_eq!(text(|out| write_java(double, out)).parse(), Ok(double));
                assert_eq!(text(|out| write_json(double, out)).parse(), Ok(double));
            }
            if single.is_finite() {
                assert_eq!(text(|out| write_java(single, out)).parse(), Ok(single));
                let digits = |text: &str| {
                    let Shortest { digits, len, point } = Shortest::parse(text.trim_start_matches('-'));
                    (digits, len, point)
                };
                assert_eq!(
                    digits(zmij::Buffer::new().format(single)),
                    digits(ryu::Buffer::new().format(single))
                );
            }
        }
    }
}
