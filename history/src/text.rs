//! Text for terminals.

use std::io::Write;

use anstyle::Style;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// With control characters spelled out, so that data cannot command the terminal or end a comment.
pub fn harmless(text: &str) -> String {
    let mut out = Vec::new();
    write_harmless(text, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

#[inline]
pub(crate) fn write_harmless(text: &str, out: &mut Vec<u8>) {
    // All control characters past ASCII begin with 0xc2.
    if !text.bytes().fold(false, |any, byte| any | byte.is_ascii_control() | (byte == 0xc2)) {
        return out.extend_from_slice(text.as_bytes());
    }
    for letter in text.chars() {
        _ = if letter.is_control() {
            write!(out, "{}", letter.escape_default())
        } else {
            write!(out, "{letter}")
        };
    }
}

/// A statement in one line of at most `most` characters.
pub(crate) fn write_one_line(sql: &str, most: usize, out: &mut Vec<u8>) {
    let end = sql.char_indices().nth(most).map_or(sql.len(), |(end, _)| end);
    for (index, word) in sql[..end].split_whitespace().enumerate() {
        out.extend((index > 0).then_some(b' '));
        write_harmless(word, out);
    }
    out.extend_from_slice(if end < sql.len() { "…" } else { "" }.as_bytes());
}

/// Flush right in `width` columns.
#[inline]
pub(crate) fn write_number(number: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b' ');
    out.extend_from_slice(digits);
}

/// Writes times and styles. It keeps the text of the last second, since most neighbours share it.
#[derive(Clone)]
pub(crate) struct Pen {
    zone: TimeZone,
    has_colour: bool,
    last: Option<(u64, String)>,
}

impl Pen {
    pub(crate) fn new(zone: TimeZone, has_colour: bool) -> Self {
        Self { zone, has_colour, last: None }
    }

    #[inline]
    pub(crate) fn time(&mut self, second: u64) -> &[u8] {
        self.last.take_if(|(last, _)| *last != second);
        let (_, text) = self.last.get_or_insert_with(|| {
            let time = Timestamp::from_second(second.cast_signed()).unwrap_or_default();
            (second, self.zone.to_datetime(time).strftime("%F %T").to_string())
        });
        text.as_bytes()
    }

    #[inline]
    pub(crate) fn paint(
        &mut self,
        style: Style,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut Self, &mut Vec<u8>),
    ) {
        if self.has_colour {
            _ = write!(out, "{style}");
        }
        write(self, out);
        if self.has_colour {
            _ = write!(out, "{style:#}");
        }
    }
}
