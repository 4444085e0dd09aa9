//! Values as PostgreSQL reads and prints them, in literals and in COPY.

use std::borrow::Cow;

use canal_schema::Kind;

use crate::field::Field;

/// A cell as the text that the column's type reads.
#[inline]
pub(super) fn input<'a>(field: &Field, value: &'a [u8]) -> Cow<'a, [u8]> {
    match (&field.source.kind, &field.actual.kind) {
        (_, Kind::Blob { .. }) => format!("\\x{}", hex::encode(value)).into_bytes().into(),
        (Kind::Vector { .. }, Kind::Vector { .. }) => {
            let numbers = value.as_chunks().0.iter().map(|bytes| format!("{:e}", f32::from_le_bytes(*bytes)));
            format!("{{{}}}", numbers.collect::<Vec<_>>().join(",")).into_bytes().into()
        }
        _ => value.into(),
    }
}

/// The reverse of [`input`]. What it cannot read stays as it is, and so equals no cell.
#[inline]
pub(super) fn output<'a>(field: &Field, text: &'a [u8]) -> Cow<'a, [u8]> {
    let cell = match (&field.source.kind, &field.actual.kind) {
        (_, Kind::Blob { .. }) => text.get(2..).and_then(|digits| hex::decode(digits).ok()),
        (Kind::Vector { .. }, Kind::Vector { .. }) => {
            let list = String::from_utf8_lossy(text);
            let numbers = list.trim_matches(['{', '}']).split_terminator(',');
            let elements =
                numbers.map(|it| it.parse().ok().map(f32::to_le_bytes)).collect::<Option<Vec<_>>>();
            elements.map(Vec::into_flattened)
        }
        _ => None,
    };
    cell.map_or(text.into(), Cow::Owned)
}

/// For a session whose strings conform to the standard.
#[inline]
pub(super) fn quoted(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'\'');
    while let Some(at) = memchr::memchr(b'\'', text) {
        out.extend_from_slice(&text[..=at]);
        out.push(b'\'');
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'\'');
}

/// Appends a value of COPY's text format, and the tab behind it.
#[inline]
pub(super) fn push_copied(value: Option<&[u8]>, out: &mut Vec<u8>) {
    let Some(mut text) = value else { return out.extend_from_slice(b"\\N\t") };
    // With no early end, the compiler tests many bytes at once.
    let may_need_escapes = text.iter().fold(false, |found, byte| found | (*byte <= b'\r') | (*byte == b'\\'));
    while may_need_escapes
        && let Some(at) = text.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r'))
    {
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(match text[at] {
            b'\t' => br"\t",
            b'\n' => br"\n",
            b'\r' => br"\r",
            _ => br"\\",
        });
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'\t');
}

/// Each value of a line that COPY has written, with its escapes.
#[inline]
pub(super) fn split_copied(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (line, mut from) = (line.strip_suffix(b"\n").unwrap_or(line), 0);
    let ends = memchr::memchr_iter(b'\t', line).chain([line.len()]);
    ends.map(move |end| &line[std::mem::replace(&mut from, end + 1)..end])
}

pub(super) fn read_copied(line: &[u8]) -> impl Iterator<Item = Option<Cow<'_, [u8]>>> {
    split_copied(line).map(unescaped)
}

fn unescaped(mut text: &[u8]) -> Option<Cow<'_, [u8]>> {
    if text == br"\N" {
        return None;
    }
    let mut bytes = Vec::new();
    while let Some(at) = memchr::memchr(b'\\', text).filter(|at| at + 1 < text.len()) {
        bytes.extend_from_slice(&text[..at]);
        let control = b"btnvfr".iter().position(|letter| *letter == text[at + 1]);
        bytes.push(control.map_or(text[at + 1], |index| 8 + index as u8));
        text = &text[at + 2..];
    }
    Some(if bytes.is_empty() { text.into() } else { [&bytes, text].concat().into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copied_line_reads_back_as_it_was() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..10_000 {
            let mut value = |_| {
                rng.bool()
                    .then(|| (0..rng.usize(..6)).map(|_| *rng.choice(b"\\N\t\n\rnb.").unwrap()).collect())
            };
            let row: Vec<Option<Vec<u8>>> = (0..3).map(&mut value).collect();
            let mut line = Vec::new();
            row.iter().for_each(|value| push_copied(value.as_deref(), &mut line));
            line.pop();
            assert_eq!(read_copied(&line).map(|it| it.map(Cow::into_owned)).collect::<Vec<_>>(), row);
        }
    }
}
