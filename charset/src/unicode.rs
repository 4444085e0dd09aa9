//! The character sets whose codes are code points.

use crate::UNKNOWN;

#[inline]
pub(crate) fn push(character: char, out: &mut Vec<u8>) {
    // A copy of fixed size is far quicker than one of the character's own length.
    let mut utf8 = [0; 4];
    let end = out.len() + character.encode_utf8(&mut utf8).len();
    out.extend_from_slice(&utf8);
    out.truncate(end);
}

fn push_unknown(count: usize, out: &mut Vec<u8>) {
    out.resize(out.len() + count, UNKNOWN as u8);
}

/// The standard library's goes byte by byte through the last 63, which is all of most values.
#[inline]
pub(crate) fn is_ascii(bytes: &[u8]) -> bool {
    let Some(last) = bytes.last_chunk() else { return bytes.iter().all(u8::is_ascii) };
    let words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
    words.fold(u64::from_ne_bytes(*last), |all, word| all | word) & u64::from_ne_bytes([0x80; 8]) == 0
}

pub(crate) fn is_utf8(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok()
}

pub(crate) fn is_utf8_bmp(bytes: &[u8]) -> bool {
    // A fold is vectorised, where a search that stops early is not.
    bytes.iter().fold(0, |max, &byte| byte.max(max)) < 0xF0 && is_utf8(bytes)
}

/// Each byte as the code point of the same number. It has no branch, because a blob's bytes are random.
pub(crate) fn widen(bytes: &[u8], out: &mut Vec<u8>) {
    let mut end = out.len();
    out.resize(end + 2 * bytes.len(), 0);
    let room = out.as_mut_slice();
    for &byte in bytes {
        let first = std::hint::select_unpredictable(byte < 0x80, byte, 0xC0 | byte >> 6);
        room[end..end + 2].copy_from_slice(&[first, byte & 0xBF]);
        end += 1 + usize::from(byte >> 7);
    }
    out.truncate(end);
}

/// Replaces each byte that is not part of a character of at most `max_len` bytes.
pub(crate) fn mend_utf8(bytes: &[u8], max_len: usize, out: &mut Vec<u8>) {
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character.len_utf8() {
                len if len > max_len => push_unknown(len, out),
                _ => push(character, out),
            }
        }
        push_unknown(chunk.invalid().len(), out);
    }
}

/// This serves ucs2 too. The server lets surrogates into it and converts each to invalid UTF-8; here a pair
/// gives the character that it stands for.
pub(crate) fn decode_utf16(bytes: &[u8], unit: impl Fn([u8; 2]) -> u16, out: &mut Vec<u8>) {
    let (units, rest) = bytes.as_chunks();
    for character in char::decode_utf16(units.iter().copied().map(unit)) {
        push(character.unwrap_or(UNKNOWN), out);
    }
    push_unknown(rest.len(), out);
}

pub(crate) fn decode_utf32(bytes: &[u8], out: &mut Vec<u8>) {
    let (units, rest) = bytes.as_chunks();
    for &unit in units {
        push(char::from_u32(u32::from_be_bytes(unit)).unwrap_or(UNKNOWN), out);
    }
    push_unknown(rest.len(), out);
}
