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
#[inline(always)]
pub(crate) fn is_ascii(bytes: &[u8]) -> bool {
    let word = |at: usize| u64::from_ne_bytes(bytes[at..at + 8].try_into().expect("it has eight bytes"));
    let (len, is_plain) = (bytes.len(), |bits: u64| bits & u64::from_ne_bytes([0x80; 8]) == 0);
    // The pieces overlap, so that no length needs a loop for its last few bytes.
    let block = |at: usize| word(at) | word(at + 8) | word(at + 16) | word(at + 24);
    match len {
        32.. => is_plain(block(len - 32)) && (0..len / 32).all(|index| is_plain(block(32 * index))),
        16.. => is_plain(word(0) | word(8) | word(len - 16) | word(len - 8)),
        8.. => is_plain(word(0) | word(len - 8)),
        _ => bytes.iter().all(u8::is_ascii),
    }
}

pub(crate) fn is_utf8(bytes: &[u8]) -> bool {
    // The library goes byte by byte through anything shorter than its block, so that is padded.
    let mut block = [0; 64];
    let Some(start) = block.get_mut(..bytes.len()) else { return simdutf8::basic::from_utf8(bytes).is_ok() };
    start.copy_from_slice(bytes);
    simdutf8::basic::from_utf8(&block).is_ok()
}

pub(crate) fn is_utf8_bmp(bytes: &[u8]) -> bool {
    // A fold is vectorised, where a search that stops early is not.
    bytes.iter().fold(0, |max, &byte| byte.max(max)) < 0xF0 && is_utf8(bytes)
}

/// Each byte as the code point of the same number. It has no branch, because a blob's bytes are random.
pub(crate) fn widen(bytes: &[u8], out: &mut Vec<u8>) {
    const PIECE: usize = 16;
    static WIDE: [[u8; 2]; 256] = {
        let (mut wide, mut byte) = ([[0; 2]; 256], 0);
        while byte < 256 {
            (byte as u8 as char).encode_utf8(&mut wide[byte]);
            byte += 1;
        }
        wide
    };
    out.reserve(2 * bytes.len());
    for piece in bytes.chunks(PIECE) {
        let (mut block, mut len) = ([0; 2 * PIECE + 1], 0);
        for &byte in piece {
            block[len % (2 * PIECE)..][..2].copy_from_slice(&WIDE[usize::from(byte)]);
            len += 1 + usize::from(byte >> 7);
        }
        out.extend_from_slice(&block[..len]);
    }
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
