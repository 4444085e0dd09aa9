//! Text as a JSON string, looked through many bytes at a time.

use canal_charset::Charset;

use crate::Out;
use crate::cursor::little_endian;

const LANES: usize = 16;
const ONES: u64 = u64::from_ne_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;
/// The length and the bytes that stand for each byte in a string, unless it is a control character.
static QUOTED: [(u8, [u8; 2]); 256] = {
    let (mut quoted, mut index) = ([(0, [0; 2]); 256], 0);
    while index < 256 {
        let byte = index as u8;
        quoted[index] = if matches!(byte, b'"' | b'\\') { (2, [b'\\', byte]) } else { (1, [byte, 0]) };
        index += 1;
    }
    quoted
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
        let (word, bits) = (little_endian(text), 8 * text.len());
        if is_plain_word(word | (ONES * u64::from(b' ')) << bits) {
            out.put_byte(b'"');
            return out.put_first(text.len() + 1, &(word | u64::from(b'"') << bits).to_le_bytes());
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

/// Sets the high bit of the first byte of `word` that is below `bound`, and perhaps of later ones.
#[inline(always)]
fn below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(bound)) & !word
}

/// Sets the high bit of the first byte of `word` that needs an escape, and perhaps of later ones.
#[inline(always)]
fn escapes(word: u64) -> u64 {
    let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    (below(word, 0x20) | equal(b'"') | equal(b'\\')) & HIGH_BITS
}

#[inline(always)]
fn is_plain_word(word: u64) -> bool {
    escapes(word) | word & HIGH_BITS == 0
}

/// Whether `text` is ASCII that needs no escape.
#[inline(always)]
pub(crate) fn is_plain_ascii(text: &[u8]) -> bool {
    if let Some(last) = text.last_chunk::<LANES>() {
        let mut unusual = unusual_lanes(last);
        for block in text.as_chunks().0 {
            let found = unusual_lanes(block);
            unusual = std::array::from_fn(|lane| unusual[lane] | found[lane]);
        }
        return u128::from_ne_bytes(unusual) == 0;
    }
    if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        return is_plain_word(u64::from_le_bytes(*first)) && is_plain_word(u64::from_le_bytes(*last));
    }
    match (text.first_chunk(), text.last_chunk()) {
        (Some(first), Some(last)) => {
            is_plain_word(u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last)))
        }
        _ => text.iter().all(|&byte| byte.is_ascii() && !needs_escape(byte)),
    }
}

/// All bits of each byte that is not plain ASCII. It has no branch, so it is a few vector instructions.
#[inline(always)]
fn unusual_lanes(block: &[u8; LANES]) -> [u8; LANES] {
    let mut lanes = [0; LANES];
    for (lane, &byte) in lanes.iter_mut().zip(block) {
        // Bytes past ASCII are negative.
        *lane = u8::from((byte.cast_signed() < 0x20) | (byte == b'"') | (byte == b'\\')).wrapping_neg();
    }
    lanes
}

#[inline(always)]
fn needs_escape(byte: u8) -> bool {
    matches!(byte, ..0x20 | b'"' | b'\\')
}

/// Writes any piece of UTF-8 as the inside of a JSON string. The piece may begin or end within a character.
#[inline(always)]
pub fn escape(mut rest: &[u8], out: &mut impl Out) {
    while let Some((word, after)) = rest.split_first_chunk::<8>() {
        let bits = u64::from_le_bytes(*word);
        if escapes(bits) == 0 {
            out.put_first(8, word);
        } else if below(bits, 0x20) & HIGH_BITS == 0 {
            // Only quotes and backslashes, as in a JSON document. They come too often to branch on.
            for &byte in word {
                let (len, bytes) = &QUOTED[usize::from(byte)];
                out.put_first(usize::from(*len), bytes);
            }
        } else {
            escape_each(word, out);
        }
        rest = after;
    }
    escape_each(rest, out);
}

#[inline(always)]
fn escape_each(rest: &[u8], out: &mut impl Out) {
    for &byte in rest {
        if needs_escape(byte) { write_escaped(byte, out) } else { out.put_byte(byte) }
    }
}

#[inline(always)]
fn write_escaped(byte: u8, out: &mut impl Out) {
    match byte {
        b'"' | b'\\' => out.put(&[b'\\', byte]),
        8..=10 | 12 | 13 => out.put(&[b'\\', b"btn fr"[usize::from(byte - 8)]]),
        _ => {
            let low = b"0123456789abcdef"[usize::from(byte & 15)];
            out.put(&[b'\\', b'u', b'0', b'0', b'0' + (byte >> 4), low]);
        }
    }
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
        }
    }
}
