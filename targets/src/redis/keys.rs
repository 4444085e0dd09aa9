//! The key of a row, and whether a key that Redis holds is that of a row. No I/O.
//!
//! Where another value follows, a value has a backslash before each backslash and each separator in it, so no two
//! rows get one key. The keys that the mode `delete` removes are an application's, and have no such escapes.

use canal_connector::{KeyPiece, RedisMode, RedisSettings};
use canal_model::target::{Shape, integer_range, prints_alike};
use canal_schema::{Column, Key, KeyKind, Kind};

use super::body::{Body, with_text};
use crate::cells::Row;
use crate::{Failure, Result};

/// The template, fitted to one table.
#[derive(Default)]
pub(super) struct KeyMaker {
    head: Vec<u8>,
    blanks: Vec<Blank>,
}

struct Blank {
    place: usize,
    column: Column,
    /// The character that is escaped in its value. Empty if none is.
    separator: String,
    /// What follows it.
    tail: Vec<u8>,
}

#[inline]
fn push_escaped(mut value: &[u8], separator: &str, out: &mut Vec<u8>) {
    let Some(&first) = separator.as_bytes().first() else { return out.extend_from_slice(value) };
    while let Some(place) = value.iter().position(|byte| [b'\\', first].contains(byte)) {
        out.extend_from_slice(&value[..place]);
        if value[place] == b'\\' || value[place..].starts_with(separator.as_bytes()) {
            out.push(b'\\');
        }
        out.push(value[place]);
        value = &value[place + 1..];
    }
    out.extend_from_slice(value);
}

impl KeyMaker {
    /// The error says why the template does not serve for this table.
    pub(super) fn new(settings: &RedisSettings, shape: &Shape) -> Result<Self, String> {
        let (source, target, columns) =
            (&shape.placement.source, &shape.placement.target, &shape.table.columns);
        let (template, is_copy, mut maker) =
            (settings.template(), settings.mode != RedisMode::Delete, Self::default());
        if shape.key.is_empty() && (is_copy || template.0.contains(&KeyPiece::Key)) {
            return Err(format!(
                "{source} has no key, so its rows cannot be told apart in this target; give it a primary key, or \
                 leave it out of the sink's tables"
            ));
        }
        let blank = |place: usize, separator: &str, tail: &str| Blank {
            place,
            column: columns[place].clone(),
            separator: if is_copy { separator.to_owned() } else { String::new() },
            tail: tail.into(),
        };
        for (number, piece) in template.0.iter().enumerate() {
            let separator =
                template.separator(number).filter(|_| is_copy).map(String::from).unwrap_or_default();
            let text = maker.blanks.last_mut().map_or(&mut maker.head, |blank| &mut blank.tail);
            match piece {
                KeyPiece::Text(words) => text.extend_from_slice(words.as_bytes()),
                KeyPiece::Database => push_escaped(target.database.as_bytes(), &separator, text),
                KeyPiece::Table => push_escaped(target.table.as_bytes(), &separator, text),
                KeyPiece::Key => {
                    let (leading, last) = shape.key.split_at(shape.key.len() - 1);
                    maker.blanks.extend(leading.iter().map(|place| blank(*place, ":", ":")));
                    maker.blanks.push(blank(last[0], &separator, ""));
                }
                KeyPiece::Column(name) => {
                    let place = shape.table.place_of(name).ok_or_else(|| {
                        format!(
                            "{source} has no column `{name}`, which the sink's key names; correct the key, or leave \
                             the table out of the sink's tables"
                        )
                    })?;
                    maker.blanks.push(blank(place, &separator, ""));
                }
            }
        }
        if is_copy && maker.blanks.iter().any(|blank| blank.column.kind == Kind::Json) {
            return Err(format!("the sink's key has a JSON column of {source}; leave that out of it"));
        }
        if is_copy && !maker.tells_apart(shape) {
            let key = Vec::from_iter(shape.key.iter().map(|place| format!("{{{}}}", columns[*place].name)));
            return Err(format!(
                "two rows of {source} could get the same key in Redis; put {{$key}} or {} in the sink's key",
                key.join(" and ")
            ));
        }
        Ok(maker)
    }

    fn tells_apart(&self, shape: &Shape) -> bool {
        let is_used = |place: &usize| self.blanks.iter().any(|blank| blank.place == *place);
        let is_sure = |place: usize| {
            is_used(&place) && !shape.table.columns[place].nullable && !shape.masked.contains(&place)
        };
        let serves = |key: &Key| {
            let mut places = key.parts.iter().map(|part| shape.table.place_of(part.column.as_ref()?));
            key.kind == KeyKind::Unique && places.all(|place| place.is_some_and(is_sure))
        };
        shape.key.iter().all(is_used) || shape.table.keys.iter().any(serves)
    }

    /// A NULL counts as empty.
    #[inline]
    pub(super) fn write(&self, row: Row<'_>, out: &mut Vec<u8>) -> Result {
        out.extend_from_slice(&self.head);
        for Blank { place, column, separator, tail } in &self.blanks {
            let Some(cell) = row.logged().nth(*place).flatten() else {
                return Err(Failure::Refused(format!(
                    "the binlog lacks the column {}, which the sink's key needs; set binlog_row_image to FULL at the \
                     source",
                    column.name
                )));
            };
            with_text(&column.kind, cell.unwrap_or_default(), |text| push_escaped(text, separator, out));
            out.extend_from_slice(tail);
        }
        Ok(())
    }

    /// Whether the values in `body` give `key`.
    pub(super) fn owns(&self, key: &[u8], body: Body<'_>) -> bool {
        let mut made = Vec::with_capacity(key.len());
        made.extend_from_slice(&self.head);
        for Blank { column, separator, tail, .. } in &self.blanks {
            match body.value(column) {
                Some(value) => push_escaped(&value, separator, &mut made),
                None if column.nullable => {}
                None => return false,
            }
            made.extend_from_slice(tail);
        }
        made == key
    }

    /// For SCAN. It matches all of the table's keys, and perhaps others.
    pub(super) fn glob(&self) -> Vec<u8> {
        let literal = |text: &Vec<u8>| {
            let escape = |byte: u8| br"*?[]\".contains(&byte).then_some(b'\\');
            Vec::from_iter(text.iter().flat_map(|&byte| escape(byte).into_iter().chain([byte])))
        };
        let tails = self.blanks.iter().map(|blank| &blank.tail);
        Vec::from_iter([&self.head].into_iter().chain(tails).map(literal)).join(&b'*')
    }

    /// Whether [`Self::has_numbers`] is true of all the keys that it can make.
    pub(super) fn makes_numbers(&self) -> bool {
        self.blanks.iter().enumerate().all(|(number, Blank { column, tail, .. })| {
            let ends = tail.first().map_or(number + 1 == self.blanks.len(), |it| !it.is_ascii_digit());
            integer_range(column).is_some() && !column.nullable && ends
        })
    }

    /// Whether `key` has a whole number in each blank.
    pub(super) fn has_numbers(&self, key: &[u8]) -> bool {
        let rest = key.strip_prefix(&*self.head).and_then(|rest| {
            self.blanks.iter().try_fold(rest, |rest, blank| {
                let digits = rest.strip_prefix(b"-").unwrap_or(rest);
                let count = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
                digits[count..].strip_prefix(&*blank.tail).filter(|_| count > 0)
            })
        });
        rest.is_some_and(<[u8]>::is_empty)
    }

    /// Whether it gives each row the key that `earlier` gave it before an ALTER, and owns that entry.
    pub(super) fn continues(&self, earlier: &Self, origins: &[Option<usize>]) -> bool {
        self.blanks.iter().zip(&earlier.blanks).all(|(new, old)| {
            origins[new.place] == Some(old.place)
                && new.column.name == old.column.name
                && prints_alike(&old.column, &new.column)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use canal_model::FilterSettings;
    use canal_schema::{Dialect, KeyPart, Table, TableName};

    use super::*;
    use crate::cells::row_of;
    use crate::redis::body::BodyMaker;

    fn shape() -> Shape {
        let dialect = Dialect { mariadb: false, version: 0, fold_names: false };
        let column = |name| Column {
            nullable: false,
            primary_key: true,
            ..Column::new(name, Kind::VarBinary { length: 9 }, false, None, dialect)
        };
        let parts = ["a", "b"].map(|name| KeyPart { column: Some(name.to_owned()), prefix: None });
        let keys = vec![Key::new(Key::PRIMARY.into(), KeyKind::Primary, parts.into())];
        let table = Table { columns: ["a", "b"].map(column).into(), keys, ..Table::default() };
        Shape::new(&TableName::new("d", "t:*"), &table, &FilterSettings::default()).unwrap()
    }

    fn maker(template: &str) -> KeyMaker {
        let settings = RedisSettings { key: Some(template.parse().unwrap()), ..RedisSettings::default() };
        KeyMaker::new(&settings, &shape()).unwrap()
    }

    #[test]
    fn rows_get_keys_of_their_own_and_own_no_others() {
        let mut random = fastrand::Rng::with_seed(15);
        for template in ["{$database}:{$table}:{$key}", "{B}::{a}:", "{{{$key}}}:{$table}", "{a}号{b}"] {
            let (maker, mut rows) = (maker(template), HashMap::new());
            for round in 0..3000 {
                let piece = |_| [":", "\\", "x", "}", "号", "叶"][random.usize(..6)];
                let pieces: Vec<_> = (0..round % 6).map(piece).collect();
                let (a, b) = pieces.split_at(random.usize(..=pieces.len()));
                let (row, mut key, mut body) = ([a.concat(), b.concat()], Vec::new(), Vec::new());
                let (cells, is_json) = (row_of(row.iter().map(|it| Some(it.as_bytes()))), random.bool());
                maker.write(Row(&cells), &mut key).unwrap();
                BodyMaker::new(is_json, &shape().table.columns).write(Row(&cells), &mut body).unwrap();
                let body = Body { is_json, bytes: &body };
                assert!(maker.owns(&key, body), "{template} {row:?}");
                assert!(!maker.owns(&[&key, &b":cart"[..]].concat(), body), "{template} {row:?}");
                assert_eq!(*rows.entry(key).or_insert(row.clone()), row, "{template}");
            }
        }
    }

    #[test]
    fn a_name_is_no_wildcard() {
        assert_eq!(maker("{$table}:{$key}?").glob(), br"t\\:\*:*:*\?");
    }
}
