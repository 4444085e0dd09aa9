//! Values as SQL that gives the same bytes again, in a session that reads utf8mb4 and is in UTC.
//!
//! No literal holds a backslash or a control character, so each ends at the same place in every `sql_mode`, and
//! for a client in any character set.

use canal_charset::Charset;
use jiff::tz::TimeZone;

use crate::compression::inflate;
use crate::cursor::little_endian;
use crate::value::temporal::Timestamp;
use crate::value::{Render, digits};
use crate::{Layout, Malformed, Result, json};

const LANES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Store,
    /// A JSON document need only print the same.
    Compare,
}

impl Layout {
    /// Appends the value of `column` whose bytes are `raw`. An ENUM or a SET is its number. Returns false for a
    /// JSON document that SQL [cannot make exactly](json::write_sql).
    #[inline(always)]
    pub fn write_literal(
        &self,
        column: usize,
        raw: &[u8],
        purpose: Purpose,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        use Render::*;
        let render = self.columns[column].render.as_ref().ok_or(Malformed("a hidden column has no value"))?;
        match render {
            Text(charset) => write_text_literal(raw, *charset, out),
            Signed | Unsigned | Natural | Bit | Year | Decimal { .. } => _ = render.write(raw, out)?,
            Ordinal | EnumLabel(_) | SetLabels(_) => digits::unsigned(little_endian(raw), out),
            Float => double(f32::from_bits(little_endian(raw) as u32).into(), out)?,
            Double => double(f64::from_bits(little_endian(raw)), out)?,
            Timestamp(digits, _) => instant(self::Timestamp::read(raw), *digits, out),
            OldTimestamp(digits, _) => instant(self::Timestamp::read_old(raw, *digits), *digits, out),
            Date | Time(_) | DateTime(_) | OldTime(_) | OldDateTime(_) | Uuid | Inet4 | Inet6 => {
                out.push(b'\'');
                render.write(raw, out)?;
                out.push(b'\'');
            }
            CompressedText(charset) => write_text_literal(&inflate(raw)?, *charset, out),
            Ascii { .. } => {
                let start = out.len();
                render.write(raw, out)?;
                write_text_literal(&out.split_off(start), Charset::UTF8MB4, out);
            }
            Binary { length } => {
                // The log leaves out the padding.
                out.extend_from_slice(b"x'");
                write_hex(raw, out);
                out.resize(out.len() + 2 * length.saturating_sub(raw.len()), b'0');
                out.push(b'\'');
            }
            Json { bare_doubles } => return json::write_sql(raw, &[], purpose, *bare_doubles, out),
        }
        Ok(true)
    }
}

#[inline]
fn instant(instant: Timestamp, digits: u8, out: &mut Vec<u8>) {
    out.push(b'\'');
    instant.in_zone(&TimeZone::UTC).write(digits, out);
    out.push(b'\'');
}

/// With an exponent, since it would otherwise be a DECIMAL.
#[inline]
pub(crate) fn double(number: f64, out: &mut Vec<u8>) -> Result<()> {
    if !number.is_finite() {
        return Err(Malformed("a floating-point value is not a number"));
    }
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format_finite(number).as_bytes();
    out.extend_from_slice(text);
    if !text[text.len().saturating_sub(5)..].contains(&b'e') {
        out.extend_from_slice(b"e0");
    }
    Ok(())
}

/// Appends `text`, which is in `charset`, in quotes where that is safe, and otherwise in hexadecimal.
#[inline(always)]
pub fn write_text_literal(text: &[u8], charset: Charset, out: &mut Vec<u8>) {
    if charset != Charset::BINARY && charset.keeps_ascii() && all(text, is_plain_ascii) {
        out.reserve(text.len() + 2);
        out.push(b'\'');
        out.extend_from_slice(text);
        out.push(b'\'');
    } else {
        unusual_text(text, charset, out);
    }
}

fn unusual_text(text: &[u8], charset: Charset, out: &mut Vec<u8>) {
    let is_utf8 = charset == Charset::UTF8MB4 && simdutf8::basic::from_utf8(text).is_ok();
    let is_binary = charset == Charset::BINARY;
    let is_readable = is_utf8 || charset.keeps_ascii() && text.is_ascii();
    if is_readable && all(text, is_harmless) && !has_high_control(text) {
        out.extend_from_slice(if is_binary { b"_binary'" } else { b"'" });
        if text.contains(&b'\'') {
            text.iter()
                .for_each(|byte| out.extend(std::iter::repeat_n(byte, 1 + usize::from(*byte == b'\''))));
        } else {
            out.extend_from_slice(text);
        }
    } else {
        // A column of ASCII can hold bytes that a literal of ASCII cannot.
        if !is_binary && (text.is_ascii() || charset.name() != "ascii") {
            out.push(b'_');
            out.extend_from_slice(charset.name().as_bytes());
            out.push(b' ');
        }
        out.extend_from_slice(b"x'");
        write_hex(text, out);
    }
    out.push(b'\'');
}

#[inline(always)]
fn is_harmless(byte: u8) -> bool {
    (byte >= b' ') & (byte != b'\\') & (byte != 0x7f)
}

#[inline(always)]
fn is_plain_ascii(byte: u8) -> bool {
    is_harmless(byte) & byte.is_ascii() & (byte != b'\'')
}

/// U+0080 to U+009F, which a terminal may obey.
fn has_high_control(text: &[u8]) -> bool {
    !all(text, |byte| byte != 0xc2) && text.windows(2).any(|pair| pair[0] == 0xc2 && pair[1] < 0xa0)
}

/// With no early exit, a block is a few vector instructions.
#[inline(always)]
fn all(text: &[u8], test: impl Fn(u8) -> bool) -> bool {
    let passes = |block: &[u8; LANES]| block.iter().fold(true, |all, byte| all & test(*byte));
    match text.last_chunk() {
        Some(last) => passes(last) && text.as_chunks().0.iter().all(passes),
        None => text.iter().all(|byte| test(*byte)),
    }
}

#[inline]
fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let (start, digit) = (out.len(), |half: u8| half + if half < 10 { b'0' } else { b'a' - 10 });
    out.resize(start + 2 * bytes.len(), 0);
    for (pair, byte) in out[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [digit(byte >> 4), digit(byte & 15)];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_reads_back_and_holds_nothing_that_a_session_could_read_otherwise() {
        let (mut rng, mut quoted) = (fastrand::Rng::with_seed(4), 0);
        let odd: [&[u8]; 9] =
            [b"'", b"\\", b"\0", b"\n", b"\x7f", b"\xbf", b"\xc2\x9b", "茶".as_bytes(), b";"];
        for _ in 0..20_000 {
            let mut text = vec![b'a'; rng.usize(..40)];
            for _ in 0..rng.u8(..3) {
                let at = rng.usize(..=text.len());
                text.splice(at..at, odd[rng.usize(..odd.len())].iter().copied());
            }
            let (charset, mut literal) =
                (rng.choice([Charset::UTF8MB4, Charset::LATIN1, Charset::BINARY]), Vec::new());
            write_text_literal(&text, charset.unwrap(), &mut literal);
            let literal = String::from_utf8(literal).unwrap();
            assert!(!literal.contains(|it: char| it.is_control() || it == '\\'), "{literal}");
            let (prefix, inner) = literal.strip_suffix('\'').unwrap().split_once('\'').unwrap();
            assert!(!inner.replace("''", "").contains('\''), "{literal}");
            let read = if prefix.ends_with('x') {
                hex::decode(inner).unwrap()
            } else {
                inner.replace("''", "'").into()
            };
            assert_eq!(read, text, "{literal}");
            quoted += usize::from(prefix.is_empty());
        }
        assert!((4_000..16_000).contains(&quoted), "{quoted}");
    }
}
