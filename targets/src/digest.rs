//! Hashes of values, which are equal if the values are, however either server prints them.

use std::hash::{BuildHasher, Hasher};
use std::net::IpAddr;

use canal_schema::Kind;
use foldhash::quality::RandomState;

use crate::cells::Cell;
use crate::field::{Field, is_date, is_exact_number};
use crate::json::{self, Token};

/// Each has a seed of its own, so no two values are taken for equal every time.
#[derive(Clone, Default)]
pub(crate) struct Digester(RandomState);

impl Digester {
    /// Of a cell from either side. A source's value counts as its stand-in.
    #[inline]
    pub(crate) fn value(&self, field: &Field, cell: Cell<'_>) -> u64 {
        let fitted = field.fitted(cell).unwrap_or_else(|_| cell.map(Into::into));
        let Some(value) = fitted.as_deref() else { return self.0.hash_one(0u8) };
        match &field.source.kind {
            _ if field.source.kind == Kind::Json || field.actual.kind == Kind::Json => self.document(value),
            kind if is_exact_number(kind) => self.0.hash_one(plain_number(value)),
            Kind::Float | Kind::Double => self.parsed(value, |number: f64| number.to_bits()),
            Kind::Inet4 | Kind::Inet6 => self.parsed(value, |address: IpAddr| address),
            Kind::Time { .. } => self.0.hash_one(without_zero_fraction(value)),
            kind if is_date(kind) => {
                let moment = without_zero_fraction(value.strip_suffix(b"+00").unwrap_or(value));
                self.0.hash_one(moment.strip_suffix(b" 00:00:00").unwrap_or(moment))
            }
            _ => self.0.hash_one(value),
        }
    }

    #[inline]
    pub(crate) fn bytes(&self, bytes: &[u8]) -> u64 {
        self.0.hash_one(bytes)
    }

    /// Of a list that ends with `next`.
    #[inline]
    pub(crate) fn extended(&self, list: u64, next: u64) -> u64 {
        self.0.hash_one((list, next))
    }

    fn parsed<T: std::str::FromStr, H: std::hash::Hash>(&self, value: &[u8], form: fn(T) -> H) -> u64 {
        let parsed = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
        parsed.map_or_else(|| self.0.hash_one(value), |it| self.0.hash_one(form(it)))
    }

    /// Spaces, escapes, the spelling of numbers and the order of an object's members do not count.
    pub(crate) fn document(&self, text: &[u8]) -> u64 {
        self.json(text, false)
    }

    /// As [`Self::document`], but a member that is null equals none: rows are not rewritten for an empty new column.
    pub(crate) fn row(&self, text: &[u8]) -> u64 {
        self.json(text, true)
    }

    fn json(&self, text: &[u8], is_row: bool) -> u64 {
        #[derive(Default)]
        struct Level {
            is_object: bool,
            members: u64,
            member: u64,
        }
        let (mut outer, mut level) = (Vec::new(), Level::default());
        for token in json::tokens(text) {
            let next = match token {
                Token::Sign(sign @ (b'{' | b'[')) => {
                    outer.push(std::mem::replace(
                        &mut level,
                        Level { is_object: sign == b'{', ..Level::default() },
                    ));
                    continue;
                }
                Token::Sign(b',') if level.is_object => {
                    level.members = level.members.wrapping_add(std::mem::take(&mut level.member));
                    continue;
                }
                Token::Sign(sign @ (b'}' | b']')) => {
                    let ended = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                    self.extended(ended.members.wrapping_add(ended.member), sign.into())
                }
                Token::Word(b"null") if is_row && outer.len() == 1 && level.is_object => {
                    level.member = 0;
                    continue;
                }
                Token::Sign(sign) => sign.into(),
                Token::Text(text) if text.contains(&b'\\') => match unescaped(text) {
                    Ok(plain) => self.0.hash_one(format!("\"{plain}\"").as_bytes()),
                    Err(_) => self.0.hash_one(text),
                },
                Token::Text(text) | Token::Word(text) => self.0.hash_one(text),
                Token::Number(number) => {
                    let ((is_negative, digits, power), mut hasher) =
                        (json::reduced(number), self.0.build_hasher());
                    digits.iter().copied().flatten().for_each(|digit| hasher.write_u8(*digit));
                    self.0.hash_one((is_negative, hasher.finish(), power))
                }
            };
            level.member = self.extended(level.member, next);
        }
        level.member
    }
}

fn unescaped(string: &[u8]) -> serde_json::Result<String> {
    // MySQL 5.7 prints this one control character without an escape.
    serde_json::from_str(&String::from_utf8_lossy(string).replace('\x1f', r"\u001f"))
}

#[inline]
fn without_zero_fraction(text: &[u8]) -> &[u8] {
    if !matches!(text.last(), Some(b'0')) || !text.contains(&b'.') {
        return text;
    }
    let end = text.iter().rposition(|byte| *byte != b'0').unwrap_or(0);
    &text[..end + usize::from(text[end] != b'.')]
}

/// Without the zeros of ZEROFILL, or of a greater scale.
#[inline]
fn plain_number(text: &[u8]) -> &[u8] {
    let text = without_zero_fraction(text);
    let size = &text[text.iter().take_while(|byte| **byte == b'0').count()..];
    if size == b"-0" { b"" } else { size }
}

#[cfg(test)]
mod tests {
    use canal_schema::{Column, Dialect};

    use super::*;

    /// Texts of one class are the same value, and those of two classes are not.
    fn assert_classes(kind: Kind, classes: &[&[&str]]) {
        let column =
            Column::new("c", kind, false, None, Dialect { mariadb: false, version: 0, fold_names: false });
        let field = Field::plain(&column, &column);
        let digester = Digester::default();
        let digest = |text: &str| digester.value(&field, (text != "NULL").then_some(text.as_bytes()));
        for (a, class) in classes.iter().enumerate() {
            for (b, other) in classes.iter().enumerate() {
                assert!(
                    class.iter().all(|it| (digest(it) == digest(other[0])) == (a == b)),
                    "{class:?} {other:?}"
                );
            }
        }
    }

    #[test]
    fn only_a_rows_own_null_equals_a_missing_member() {
        let digester = Digester::default();
        let row = |text: &str| digester.row(text.as_bytes());
        assert_eq!(row(r#"{"n":null,"a":{"b":null},"c":null}"#), row(r#"{"a":{"b":null}}"#));
        assert_ne!(row(r#"{"a":{"b":null}}"#), row(r#"{"a":{}}"#));
    }

    #[test]
    fn only_equal_values_have_equal_digests() {
        let decimal = Kind::Decimal { precision: 9, scale: 2 };
        assert_classes(
            decimal,
            &[&["0", "0.00", "-0.0", "000"], &["10", "010.0"], &["1"], &["0.1"], &["-10"], &["NULL"]],
        );
        assert_classes(
            Kind::Float,
            &[&["1.0", "1", "1e0"], &["1.0000001192092896"], &["0"], &["-0", "-0.0"]],
        );
        assert_classes(
            Kind::Timestamp { precision: 3 },
            &[
                &["2024-01-10 00:00:00.000", "2024-01-10 00:00:00+00"],
                &["2024-01-01"],
                &["2024-01-10 00:00:00.1"],
            ],
        );
        assert_classes(Kind::Text { length_bytes: 2 }, &[&["a"], &["A"], &["a "], &[""], &["NULL"]]);
        let documents: [&[&str]; 9] = [
            &[r#""\n\u001f""#, "\"\\n\x1f\""],
            &[r#"{"a": 1.0, "b": ["\u00e9", 1e2]}"#, r#"{"b":["é",100],"a":1}"#],
            &[r#"{"a": 1, "b": [100, "é"]}"#],
            &[r#"{"b": 1, "a": ["é", 100]}"#],
            &["[[], 1]"],
            &["[{}, 1]"],
            &["[[1]]"],
            &["null"],
            &["NULL"],
        ];
        assert_classes(Kind::Json, &documents);
    }
}
