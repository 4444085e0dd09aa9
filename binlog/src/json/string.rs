//! Text as a JSON string, looked through many bytes at a time.

use canal_charset::Charset;

use crate::Out;
use crate::cursor::little_endian;

const LANES: usize = 16;
const ONES: u64 = u64::from_ne_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;
/// The escape of each control character, with its length in the last byte.
static CONTROLS: [[u8; 8]; 32] = {
    let (mut controls, mut byte) = ([[0; 8]; 32], 0);
    while byte < 32 {
        controls[byte] = match byte {
            8..=10 | 12 | 13 => [b'\\', b"btn fr"[byte - 8], 0, 0, 0, 0, 0, 2],
            _ => [b'\\', b'u', b'0', b'0', b'0' + (byte >> 4) as u8, b"0123456789abcdef"[byte & 15], 0, 6],
        };
        byte += 1;
    }
    controls
};

/// Writes `text` in quotes, with the escapes that MySQL and Canal use. Bytes that are not UTF-8 are replaced.
#[inline(always)]
pub fn write_string(text: &[u8], out: &mut impl Out) {
    quote(text, out, |out| escape_apart(Charset::UTF8MB4.decode(text).as_bytes(), out));
}

#[inline(never)]
fn escape_apart(text: &[u8], out: &mut impl Out) {
    escape(text, out);
}

/// As [`write_string`], for text that is known to be UTF-8.
#[inline]
pub fn write_decoded(text: &[u8], out: &mut impl Out) {
    quote(text, out, |out| escape_apart(text, out));
}

#[inline(always)]
fn quote<O: Out>(text: &[u8], out: &mut O, unless_plain: impl FnOnce(&mut O)) {
    // Most keys fit a register.
    if text.len() < 8 {
        let word = with_spaces(text);
        if is_plain_word(word) {
            let closed = word ^ u64::from(b' ' ^ b'"') << (8 * text.len());
            let quoted = u128::from(closed) << 8 | u128::from(b'"');
            return out.put_first(text.len() + 2, &quoted.to_le_bytes());
        }
    }
    out.put_byte(b'"');
    if is_plain_ascii(text) {
        out.put(text)
    } else {
        unless_plain(out)
    }
    out.put_byte(b'"');
}

/// Sets the high bit of each byte of `word` that needs an escape.
#[inline(always)]
fn escapes(word: u64) -> u64 {
    let low_bits = word & !HIGH_BITS;
    let is_at_least = |bytes: u64, least: u8| bytes + ONES * u64::from(0x80 - least);
    // Flipping this bit swaps the quote with the space, so that it follows the control characters.
    let is_printed = is_at_least(low_bits ^ (ONES * 2), 0x21);
    let is_no_backslash = is_at_least(low_bits ^ (ONES * u64::from(b'\\')), 1);
    !(is_printed & is_no_backslash | word) & HIGH_BITS
}

#[inline(always)]
fn is_plain_word(word: u64) -> bool {
    escapes(word) | word & HIGH_BITS == 0
}

/// Whether `text` is ASCII that needs no escape.
#[inline(always)]
pub fn is_plain_ascii(text: &[u8]) -> bool {
    if let Some(last) = text.last_chunk::<LANES>() {
        for block in text.as_chunks().0 {
            if !is_plain_block(block) {
                return false;
            }
        }
        return is_plain_block(last);
    }
    if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        return is_plain_word(u64::from_le_bytes(*first)) && is_plain_word(u64::from_le_bytes(*last));
    }
    is_plain_word(with_spaces(text))
}

/// Fewer than eight bytes as a word.
#[inline(always)]
fn with_spaces(text: &[u8]) -> u64 {
    little_endian(text) | (ONES * u64::from(b' ')) << (8 * text.len())
}

/// It has no branch, so it is a few vector instructions.
#[inline(always)]
fn is_plain_block(block: &[u8; LANES]) -> bool {
    let mut is_unusual = false;
    for &byte in block {
        // Bytes past ASCII are negative.
        is_unusual |= (byte.cast_signed() < 0x20) | (byte == b'"') | (byte == b'\\');
    }
    !is_unusual
}

/// Writes any piece of UTF-8 as the inside of a JSON string. The piece may begin or end within a character.
#[inline(always)]
pub fn escape(text: &[u8], out: &mut impl Out) {
    let (words, rest) = text.as_chunks();
    for word in words {
        escape_word(u64::from_le_bytes(*word), 8, out);
    }
    escape_word(with_spaces(rest), rest.len(), out);
}

/// Writes the first `len` bytes of `word`, whose others need no escape.
#[inline(always)]
fn escape_word(word: u64, len: usize, out: &mut impl Out) {
    let (mut found, mut done) = (escapes(word), 0);
    while found != 0 {
        let at = found.trailing_zeros() as usize / 8;
        found &= found - 1;
        out.put_first(at - done, &(word >> (8 * done)).to_le_bytes());
        let byte = (word >> (8 * at)) as u8;
        match CONTROLS.get(usize::from(byte)) {
            Some(control) => out.put_first(control[7].into(), control),
            None => out.put_first(2, &[b'\\', byte]),
        }
        done = at + 1;
    }
    out.put_first(len - done, &word.wrapping_shr(8 * done as u32).to_le_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_out_as_another_writer_has_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let rarity = rng.u8(1..40);
            let piece = |_| match rng.u8(..rarity) {
                0 if rng.bool() => vec![rng.u8(..)],
                0 => rng.choice(["\"", "\\", "\n", "\x1f", "中", "😀"]).unwrap().into(),
                _ => vec![rng.u8(0x20..0x80)],
            };
            let (text, mut out): (Vec<u8>, _) = ((0..rarity).flat_map(piece).collect(), Vec::new());
            write_string(&text, &mut out);
            assert_eq!(out, serde_json::to_vec(&Charset::UTF8MB4.decode(&text)).unwrap(), "{text:?}");
            assert_eq!(is_plain_ascii(&text), text.is_ascii() && out.len() == text.len() + 2, "{text:?}");
        }
    }
}
