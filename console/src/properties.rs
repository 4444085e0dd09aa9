//! Finds the settings in a `.properties` text, so that a value can be replaced and all else left as written.

use std::ops::Range;

use java_properties::{LineContent, PropertiesIter};

use crate::error::Problem;
use crate::record::Id;

/// With those of a Chinese keyboard.
const SIGNS: [char; 4] = ['=', ':', '＝', '：'];

/// A setting, or a comment that looks like one.
pub(crate) struct Entry {
    /// Its place in the text, without the last line ending.
    pub span: Range<usize>,
    pub lines: Range<usize>,
    pub is_comment: bool,
    /// As written on one line: all before the value, and the value.
    pub head: String,
    pub tail: String,
    /// With their escapes resolved.
    pub key: String,
    pub value: String,
}

/// One `${name}` or `${name:default}`.
pub(crate) struct Placeholder<'a> {
    /// `None` if other placeholders make it up.
    pub name: Option<&'a str>,
    pub has_default: bool,
}

impl Entry {
    fn parse(line: &str, span: Range<usize>, lines: Range<usize>) -> Option<Self> {
        let is_comment = line.starts_with(['#', '!']);
        let body = line.trim_start_matches(|c: char| matches!(c, '#' | '!') || c.is_whitespace());
        let mut is_escaped = false;
        let (key, rest) = body.split_at(body.find(|c: char| {
            let ends_key = !is_escaped && (SIGNS.contains(&c) || c.is_ascii_whitespace());
            is_escaped = !is_escaped && c == '\\';
            ends_key
        })?);
        let after_sign = rest.trim_start().strip_prefix(SIGNS);
        // Prose has spaces too, but few dots.
        if is_comment && after_sign.is_none() && !key.trim_end_matches('.').contains('.') {
            return None;
        }
        let tail = after_sign.unwrap_or(rest).trim_start();
        let head = line[..line.len() - tail.len()].to_owned();
        Some(Self {
            span,
            lines,
            is_comment,
            head,
            tail: tail.to_owned(),
            key: unescape(key),
            value: unescape(tail),
        })
    }

    pub(crate) fn placeholders(&self) -> impl Iterator<Item = Placeholder<'_>> {
        self.value.split("${").skip(1).map(|rest| match rest.find([':', '}']) {
            Some(end) => Placeholder {
                name: Some(&rest[..end]),
                has_default: rest[end..].starts_with(':') && !rest[end..].starts_with(":}"),
            },
            None => Placeholder { name: None, has_default: false },
        })
    }

    pub(crate) fn problem(&self, id: &Id, message: impl Into<String>) -> Problem {
        let (line, key) = (Some(self.lines.start), Some(self.key.clone()));
        Problem { origin: id.to_string(), line, key, message: message.into() }
    }
}

/// Splits `text` into lines as the server's parser does.
pub(crate) fn entries(text: &str) -> Vec<Entry> {
    let mut at = text.len() - text.trim_start_matches('\u{feff}').len();
    let (mut entries, mut number) = (Vec::new(), 1);
    while at < text.len() {
        let (start, first, mut joined) = (at, number, String::new());
        let end = loop {
            let end = text[at..].find(['\r', '\n']).map_or(text.len(), |len| at + len);
            let line = text[at..end].trim();
            let is_comment = number == first && line.starts_with(['#', '!']);
            let goes_on = !is_comment && (line.len() - line.trim_end_matches('\\').len()) % 2 == 1;
            joined += &line[..line.len() - usize::from(goes_on)];
            at = text.len().min(end + if text[end..].starts_with("\r\n") { 2 } else { 1 });
            number += 1;
            if !goes_on || at == text.len() {
                break end;
            }
        };
        entries.extend(Entry::parse(&joined, start..end, first..number));
    }
    entries
}

/// `text` with each of the entries, which come in order, replaced.
pub(crate) fn replace<'a>(text: &str, changes: impl IntoIterator<Item = (&'a Entry, String)>) -> String {
    let (mut result, mut at) = (String::new(), 0);
    for (entry, replacement) in changes {
        result += &text[at..entry.span.start];
        result += &replacement;
        at = entry.span.end;
    }
    result + &text[at..]
}

fn unescape(written: &str) -> String {
    if !written.contains('\\') {
        return written.trim().to_owned();
    }
    let line = format!("key={written}\n");
    let read = PropertiesIter::new_with_encoding(line.as_bytes(), encoding_rs::UTF_8).next();
    match read.and_then(Result::ok).map(|line| line.consume_content()) {
        Some(LineContent::KVPair(_, value)) => value.trim().to_owned(),
        _ => written.to_owned(),
    }
}
