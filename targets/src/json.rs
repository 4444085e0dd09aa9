//! JSON text as tokens, with its numbers as they are written. It does not check the grammar.

use base64::prelude::{BASE64_STANDARD, Engine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    /// One of `{}[]:,`.
    Sign(u8),
    /// With its quotes and escapes.
    Text(&'a [u8]),
    Number(&'a [u8]),
    /// `true`, `false`, `null`, or something that is not JSON.
    Word(&'a [u8]),
}

pub(crate) fn tokens(mut rest: &[u8]) -> impl Iterator<Item = Token<'_>> {
    const SIGNS: &[u8] = b"{}[]:,";
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let first = *rest.first()?;
        let length = match first {
            _ if SIGNS.contains(&first) => 1,
            b'"' => {
                let mut end = 1;
                while let Some(byte) = rest.get(end).filter(|byte| **byte != b'"') {
                    end += 1 + usize::from(*byte == b'\\');
                }
                rest.len().min(end + 1)
            }
            _ => rest
                .iter()
                .position(|it| SIGNS.contains(it) || it.is_ascii_whitespace())
                .unwrap_or(rest.len()),
        };
        let text = rest.split_off(..length)?;
        Some(match first {
            _ if SIGNS.contains(&first) => Token::Sign(first),
            b'"' => Token::Text(text),
            b'-' | b'0'..=b'9' => Token::Number(text),
            _ => Token::Word(text),
        })
    })
}

/// Appends a string that holds `bytes`.
pub(crate) fn push_base64(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len() + 1;
    out.resize(start + bytes.len().div_ceil(3) * 4 + 1, b'"');
    BASE64_STANDARD.encode_slice(bytes, &mut out[start..]).expect("it has that room");
}

/// `document` with `stand_in` for each NUL in its strings; `None` if it has none.
pub(crate) fn replace_nul(document: &[u8], stand_in: &[u8]) -> Option<Vec<u8>> {
    const NUL: &[u8] = br"\u0000";
    let (mut out, mut copied, mut next) = (Vec::new(), 0, 0);
    while let Some(ahead) = document.get(next..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\'))
    {
        let escape = next + ahead;
        next = escape + 2;
        if document[escape..].starts_with(NUL) {
            out.extend(document[copied..escape].iter().chain(stand_in));
            copied = escape + NUL.len();
        }
    }
    (copied > 0).then(|| [&out, &document[copied..]].concat())
}

/// A decimal number as its sign, its digits without the zeros around them, and the power of ten of the last one.
/// The digits come in two parts, from either side of the point. All zeros are the same.
pub(crate) fn reduced(number: &[u8]) -> (bool, [&[u8]; 2], i64) {
    fn split(text: &[u8], is_separator: fn(&u8) -> bool) -> (&[u8], &[u8]) {
        text.iter().position(is_separator).map_or((text, &[]), |at| (&text[..at], &text[at + 1..]))
    }
    let zeros = |digits: &mut dyn Iterator<Item = &u8>| digits.take_while(|digit| **digit == b'0').count();
    let (size, exponent) = split(number.strip_prefix(b"-").unwrap_or(number), |it| matches!(it, b'e' | b'E'));
    let (mut whole, mut fraction) = split(size, |it| *it == b'.');
    fraction = &fraction[..fraction.len() - zeros(&mut fraction.iter().rev())];
    let exponent = str::from_utf8(exponent).ok().and_then(|text| text.parse::<i32>().ok()).unwrap_or(0);
    let mut power = i64::from(exponent) - fraction.len() as i64;
    whole = &whole[zeros(&mut whole.iter())..];
    if whole.is_empty() {
        fraction = &fraction[zeros(&mut fraction.iter())..];
    } else if fraction.is_empty() {
        let trailing = zeros(&mut whole.iter().rev());
        whole = &whole[..whole.len() - trailing];
        power += trailing as i64;
    }
    let is_zero = whole.is_empty() && fraction.is_empty();
    (number.starts_with(b"-") && !is_zero, [whole, fraction], if is_zero { 0 } else { power })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_cover_any_text_but_its_spaces() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..20_000 {
            let text: Vec<u8> =
                (0..rng.usize(..14)).map(|_| *rng.choice(br#"{}[]:,"\u0-1e.a"#).unwrap()).collect();
            let bytes = |token| match token {
                Token::Sign(sign) => vec![sign],
                Token::Text(text) | Token::Number(text) | Token::Word(text) => text.to_vec(),
            };
            assert_eq!(tokens(&text).flat_map(bytes).collect::<Vec<_>>(), text);
        }
    }

    #[test]
    fn only_a_real_nul_is_replaced() {
        assert_eq!(replace_nul(br#"["\\u0000", "\u0001"]"#, b"x"), None);
        assert_eq!(replace_nul(br#"["\\\u0000\u0000a"]"#, b"x").unwrap(), br#"["\\xxa"]"#);
    }

    #[test]
    fn equal_numbers_reduce_alike() {
        let form = |text: &str| {
            let (is_negative, digits, power) = reduced(text.as_bytes());
            (is_negative, digits.concat(), power)
        };
        let classes = [
            &["0", "-0.00", "0e5"][..],
            &["1500", "1.5e3", "001500.0"],
            &["-0.025", "-25E-3"],
            &["0.025"],
            &["15"],
        ];
        for (a, class) in classes.iter().enumerate() {
            for (b, other) in classes.iter().enumerate() {
                assert!(
                    class.iter().all(|text| (form(text) == form(other[0])) == (a == b)),
                    "{class:?} {other:?}"
                );
            }
        }
    }
}
