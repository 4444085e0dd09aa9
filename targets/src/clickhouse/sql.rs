//! Names and text as ClickHouse's SQL has them. No I/O.

use canal_schema::TableName;

const ESCAPES: [(char, char); 6] =
    [('\0', '0'), ('\x08', 'b'), ('\t', 't'), ('\n', 'n'), ('\x0c', 'f'), ('\r', 'r')];

fn enclosed(text: &str, mark: char) -> String {
    let mut out = String::from(mark);
    for letter in text.chars() {
        match ESCAPES.iter().find(|(plain, _)| *plain == letter) {
            Some((_, escaped)) => out.extend(['\\', *escaped]),
            None if letter == mark || letter == '\\' => out.extend(['\\', letter]),
            None => out.push(letter),
        }
    }
    out.push(mark);
    out
}

pub(super) fn quoted(name: &str) -> String {
    enclosed(name, '"')
}

pub(super) fn literal(text: &str) -> String {
    enclosed(text, '\'')
}

pub(super) fn qualified(name: &TableName) -> String {
    format!("{}.{}", quoted(&name.database), quoted(&name.table))
}

pub(super) fn commas(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

/// What a name or a literal stands for. Other text stays as it is.
pub(super) fn unquoted(text: &str) -> String {
    let inner = ['`', '"', '\''].into_iter().find_map(|mark| text.strip_prefix(mark)?.strip_suffix(mark));
    let Some(mut letters) = inner.map(str::chars) else { return text.to_owned() };
    let unescaped = |letter| ESCAPES.iter().find(|(_, it)| *it == letter).map_or(letter, |it| it.0);
    std::iter::from_fn(|| match letters.next()? {
        '\\' => letters.next().map(unescaped),
        letter => Some(letter),
    })
    .collect()
}

/// Cuts `text` at each `separator` that is outside quotes and brackets. There is at least one part.
pub(super) fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut depth, mut mark) = (Vec::new(), 0, 0, None);
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        match (letter, mark) {
            ('\\', Some(_)) => _ = letters.next(),
            (_, Some(open)) => mark = mark.filter(|_| letter != open),
            ('`' | '"' | '\'', None) => mark = Some(letter),
            ('(', None) => depth += 1,
            (')', None) => depth -= 1,
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

/// The name and the arguments of a type or an engine, as the server prints it.
pub(super) fn call(text: &str) -> (&str, Vec<&str>) {
    match text.strip_suffix(')').and_then(|it| it.split_once('(')) {
        Some((name, arguments)) => (name, split(arguments, ", ")),
        None => (text, Vec::new()),
    }
}

/// The expressions of a sorting key, in which a plain name has no quotes.
pub(super) fn key_parts(text: &str) -> Vec<String> {
    let parts = |item: &str| match call(item) {
        ("" | "tuple", inner) if !inner.is_empty() => inner.into_iter().flat_map(key_parts).collect(),
        _ => vec![unquoted(item.trim_end_matches(" DESC"))],
    };
    split(text, ", ").into_iter().flat_map(parts).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_or_text_is_one_argument() {
        let mut rng = fastrand::Rng::with_seed(1);
        let letters: Vec<_> = "`\"'\\(), n0\n\0中".chars().collect();
        for _ in 0..2_000 {
            let mut text = || String::from_iter((0..6).map(|_| letters[rng.usize(..letters.len())]));
            let (name, text) = (text(), text());
            let spelt = format!("F({}, G(1, 2), {})", quoted(&name), literal(&text));
            let (function, arguments) = call(&spelt);
            assert_eq!(function, "F");
            assert_eq!(Vec::from_iter(arguments.into_iter().map(unquoted)), [&*name, "G(1, 2)", &text]);
        }
    }
}
