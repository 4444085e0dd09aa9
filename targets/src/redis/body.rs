//! A row as the fields of a hash or as a JSON object, and the values that such a body holds. No I/O.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use canal_binlog::write_json_utf8;
use canal_connector::redis::resp::{MAX_VALUE_BYTES, Reply, push_array, push_string};
use canal_schema::{Column, Kind};

use crate::cells::Row;
use crate::digest::Digester;
use crate::field::{is_binary, is_exact_number};
use crate::json::{self, Token};
use crate::{Failure, Result};

/// Shows `take` a cell as Redis gets it. A FLOAT has only the digits that tell it from its neighbours.
#[inline]
pub(super) fn with_text(kind: &Kind, cell: &[u8], take: impl FnOnce(&[u8])) {
    let float = || str::from_utf8(cell).ok()?.parse::<f64>().ok();
    match matches!(kind, Kind::Float).then(float).flatten() {
        Some(number) => take(ryu::Buffer::new().format(number as f32).as_bytes()),
        None => take(cell),
    }
}

/// Writes the rows of one table. A hash's body is its names and values, as HGETALL gives them.
pub(super) struct BodyMaker {
    is_json: bool,
    /// Each with what comes before its value.
    columns: Vec<(Column, Vec<u8>)>,
}

impl BodyMaker {
    pub(super) fn new(is_json: bool, columns: &[Column]) -> Self {
        let lead = |(place, column): (usize, &Column)| {
            let mut lead = Vec::new();
            if is_json {
                lead.push(if place == 0 { b'{' } else { b',' });
                write_json_utf8(column.name.as_bytes(), &mut lead);
                lead.push(b':');
            } else {
                push_string(column.name.as_bytes(), &mut lead);
            }
            (column.clone(), lead)
        };
        Self { is_json, columns: columns.iter().enumerate().map(lead).collect() }
    }

    #[inline]
    pub(super) fn write(&self, row: Row<'_>, out: &mut Vec<u8>) -> Result {
        let start = out.len();
        if self.is_json {
            for ((column, lead), cell) in self.columns.iter().zip(row.cells()) {
                out.extend_from_slice(lead);
                push_json(&column.kind, cell, out);
            }
            out.push(b'}');
        } else {
            push_array(2 * row.cells().flatten().count(), out);
            for ((column, lead), cell) in self.columns.iter().zip(row.cells()) {
                let Some(cell) = cell else { continue };
                out.extend_from_slice(lead);
                with_text(&column.kind, cell, |text| push_string(text, out));
            }
        }
        if out.len() - start <= MAX_VALUE_BYTES {
            return Ok(());
        }
        let largest = self.columns.iter().zip(row.cells()).max_by_key(|(_, cell)| cell.map(<[u8]>::len));
        Err(Failure::Refused(format!(
            "the row takes more than 512 MiB; list its column {} in the exclude_columns of a route",
            largest.map_or("", |((column, _), _)| &column.name)
        )))
    }

    /// The order of fields does not count, nor how a JSON document is spelt.
    pub(super) fn digest(&self, digester: &Digester, body: &[u8]) -> u64 {
        if self.is_json {
            return digester.row(body);
        }
        let field = |(name, value): (&[u8], &[u8])| {
            let is_document = self
                .columns
                .iter()
                .any(|(it, _)| matches!(it.kind, Kind::Json) && it.name.as_bytes() == name);
            let value = if is_document { digester.document(value) } else { digester.bytes(value) };
            digester.extended(digester.bytes(name), value)
        };
        Reply(body).pairs().map(field).fold(0, u64::wrapping_add)
    }
}

#[inline]
fn push_json(kind: &Kind, cell: Option<&[u8]>, out: &mut Vec<u8>) {
    match (cell, kind) {
        (None, _) | (Some([]), Kind::Json) => out.extend_from_slice(b"null"),
        (Some(cell), _)
            if is_exact_number(kind) || matches!(kind, Kind::Float | Kind::Double | Kind::Json) =>
        {
            with_text(kind, cell, |text| out.extend_from_slice(text))
        }
        (Some(cell), _) if is_binary(kind) => json::push_base64(cell, out),
        (Some(cell), _) => write_json_utf8(cell, out),
    }
}

/// What a key holds, whoever has written it.
#[derive(Clone, Copy)]
pub(super) struct Body<'a> {
    pub(super) is_json: bool,
    pub(super) bytes: &'a [u8],
}

impl<'a> Body<'a> {
    /// As a key has it. `None` for NULL, or if there is no such value.
    pub(super) fn value(self, column: &Column) -> Option<Cow<'a, [u8]>> {
        let name = column.name.as_bytes();
        if !self.is_json {
            return Reply(self.bytes).pairs().find(|(it, _)| *it == name).map(|(_, value)| value.into());
        }
        let (mut tokens, mut depth, mut earlier) = (json::tokens(self.bytes), 0i64, Token::Sign(b' '));
        tokens.find(|&token| {
            depth += i64::from(matches!(token, Token::Sign(b'{' | b'[')));
            depth -= i64::from(matches!(token, Token::Sign(b'}' | b']')));
            let earlier = std::mem::replace(&mut earlier, token);
            depth == 1
                && token == Token::Sign(b':')
                && matches!(earlier, Token::Text(it) if *unquoted(it) == *name)
        })?;
        match tokens.next()? {
            Token::Number(number) => Some(number.into()),
            Token::Text(string) if is_binary(&column.kind) => {
                BASE64_STANDARD.decode(unquoted(string)).ok().map(Cow::Owned)
            }
            Token::Text(string) => Some(unquoted(string)),
            Token::Sign(_) | Token::Word(_) => None,
        }
    }
}

fn unquoted(string: &[u8]) -> Cow<'_, [u8]> {
    match string {
        [_, inner @ .., b'"'] if !inner.contains(&b'\\') => inner.into(),
        _ => serde_json::from_slice::<String>(string).unwrap_or_default().into_bytes().into(),
    }
}
