//! Partial JSON updates: lists of replacements, insertions and removals.

use std::borrow::Cow;

use super::{DAMAGED, DOUBLE, Element, INT16, LARGE_ARRAY, MAX_DEPTH, Printer, STRING};
use crate::control::utf8;
use crate::query::sql_string;
use crate::{Cursor, Malformed, Result};

const MISPLACED: Malformed = Malformed("a partial JSON update does not fit the old document");

#[derive(Clone, Copy)]
enum Action<'a> {
    Replace(Element<'a>),
    Insert(Element<'a>),
    Remove,
}

fn read_diff<'a>(data: &mut Cursor<'a>) -> Result<(&'a str, Action<'a>)> {
    let (code, path) = (data.u8()?, utf8(data.packed_bytes()?)?);
    let action = match code {
        0 => Action::Replace(Element::document(data.packed_bytes()?)),
        1 => Action::Insert(Element::document(data.packed_bytes()?)),
        2 => Action::Remove,
        _ => return Err(DAMAGED),
    };
    Ok((path, action))
}

/// Writes the document that `diffs` make of `old`.
pub(crate) fn write_patched(old: &[u8], diffs: &[u8], out: &mut Vec<u8>) -> Result<()> {
    patch(old, diffs)?.print(&mut Printer::new(old.len() + diffs.len(), out), 0)
}

pub(super) fn patch<'a>(old: &'a [u8], diffs: &'a [u8]) -> Result<Node<'a>> {
    let mut root = Node::Untouched(Element::document(old));
    let mut data = Cursor(diffs);
    while !data.is_empty() {
        let (path, action) = read_diff(&mut data)?;
        root.apply(&parse_path(path).ok_or(MISPLACED)?, action)?;
    }
    Ok(root)
}

/// Writes `diffs` as an SQL expression over `column`. Neighbours of one kind share a call.
pub(crate) fn write_expression(column: &str, diffs: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let mut calls: Vec<(&str, String)> = Vec::new();
    let mut data = Cursor(diffs);
    while !data.is_empty() {
        let (path, action) = read_diff(&mut data)?;
        let (function, value) = match action {
            Action::Replace(value) => ("JSON_REPLACE", Some(value)),
            Action::Insert(value) if path.ends_with(']') => ("JSON_ARRAY_INSERT", Some(value)),
            Action::Insert(value) => ("JSON_INSERT", Some(value)),
            Action::Remove => ("JSON_REMOVE", None),
        };
        let mut arguments = format!(", {}", sql_string(path));
        if let Some(value) = value {
            arguments += ", ";
            arguments += &sql_value(value)?;
        }
        match calls.last_mut() {
            Some((last, earlier)) if *last == function => *earlier += &arguments,
            _ => calls.push((function, arguments)),
        }
    }
    calls.iter().rev().for_each(|(function, _)| out.extend(function.bytes().chain(*b"(")));
    if column.chars().all(|c| c.is_alphanumeric() || c == '_') {
        out.extend(column.bytes());
    } else {
        out.extend(format!("`{}`", column.replace('`', "``")).bytes());
    }
    calls.iter().for_each(|(_, arguments)| out.extend(arguments.bytes().chain(*b")")));
    Ok(())
}

fn sql_value(value: Element<'_>) -> Result<String> {
    let mut text = Vec::new();
    Printer::new(value.data.len(), &mut text).value(value, 0)?;
    let text = utf8(&text)?;
    // Bare only where SQL reads the text as the same JSON value.
    let is_bare = (INT16..DOUBLE).contains(&value.kind) || value.kind == STRING && !text.contains('\\');
    Ok(if is_bare { text.to_owned() } else { format!("CAST({} AS JSON)", sql_string(text)) })
}

enum Step {
    Key(String),
    Index(usize),
    /// `[last-n]`.
    FromEnd(usize),
}

fn parse_path(path: &str) -> Option<Vec<Step>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() && steps.len() < MAX_DEPTH {
        let (step, len) = if let Some(index) = rest.strip_prefix('[') {
            let index = &index[..index.find(']')?];
            let step = match index.strip_prefix("last") {
                Some("") => Step::FromEnd(0),
                Some(back) => Step::FromEnd(back.strip_prefix('-')?.parse().ok()?),
                None => Step::Index(index.parse().ok()?),
            };
            (step, index.len() + 2)
        } else if rest.starts_with(".\"") {
            let mut strings = serde_json::Deserializer::from_str(&rest[1..]).into_iter();
            (Step::Key(strings.next()?.ok()?), 1 + strings.byte_offset())
        } else {
            let key = rest.strip_prefix('.')?.split(['.', '[']).next()?;
            (Step::Key(key.to_owned()), 1 + key.len())
        };
        steps.push(step);
        rest = &rest[len..];
    }
    rest.is_empty().then_some(steps)
}

/// A document that is unpacked only along the paths that change.
pub(super) enum Node<'a> {
    Untouched(Element<'a>),
    /// An array's members have empty keys.
    Opened {
        is_object: bool,
        members: Vec<(Cow<'a, [u8]>, Node<'a>)>,
    },
}

impl<'a> Node<'a> {
    fn apply(&mut self, path: &[Step], action: Action<'a>) -> Result<()> {
        let Some((step, rest)) = path.split_first() else {
            let Action::Replace(value) = action else { return Err(MISPLACED) };
            *self = Self::Untouched(value);
            return Ok(());
        };
        if let Self::Untouched(value) = *self
            && let Some(container) = value.container()?
        {
            let member = |index| {
                let key = if container.is_object { container.key(index)? } else { &[] };
                Ok((key.into(), Self::Untouched(container.value(index)?)))
            };
            let members = (0..container.len).map(member).collect::<Result<_>>()?;
            *self = Self::Opened { is_object: container.is_object, members };
        }
        let (members, found, key) = match (&mut *self, step) {
            (Self::Opened { is_object: true, members }, Step::Key(key)) => {
                // MySQL orders keys by length, then by bytes.
                let found = members
                    .binary_search_by(|(known, _)| (known.len(), &**known).cmp(&(key.len(), key.as_bytes())));
                (members, found, key.as_bytes())
            }
            (Self::Opened { is_object: false, members }, Step::Index(index)) => {
                let found = if *index < members.len() { Ok(*index) } else { Err(members.len()) };
                (members, found, &[][..])
            }
            (Self::Opened { is_object: false, members }, Step::FromEnd(back)) => {
                let found = members.len().checked_sub(back.saturating_add(1)).ok_or(0);
                (members, found, &[][..])
            }
            // A path treats anything else as an array of one.
            (_, Step::Index(0) | Step::FromEnd(0)) => return self.apply(rest, action),
            _ => return Err(MISPLACED),
        };
        match (found, action) {
            (Ok(at), Action::Remove) if rest.is_empty() => drop(members.remove(at)),
            (Ok(_), Action::Insert(_)) if rest.is_empty() && matches!(step, Step::Key(_)) => {
                return Err(MISPLACED);
            }
            (Ok(at) | Err(at), Action::Insert(value)) if rest.is_empty() => {
                members.insert(at, (key.to_vec().into(), Self::Untouched(value)));
            }
            (Ok(at), _) => members[at].1.apply(rest, action)?,
            (Err(_), _) => return Err(MISPLACED),
        }
        Ok(())
    }

    pub(super) fn is_container(&self) -> bool {
        !matches!(self, Self::Untouched(value) if value.kind > LARGE_ARRAY)
    }

    pub(super) fn print(&self, printer: &mut Printer<'_>, depth: usize) -> Result<()> {
        match self {
            Self::Untouched(value) => printer.value(*value, depth),
            Self::Opened { is_object, members } => {
                printer.members(*is_object, members.len(), depth, |printer, index| {
                    let (key, node) = &members[index];
                    if *is_object {
                        printer.key(key);
                    }
                    node.print(printer, depth + 1)
                })
            }
        }
    }
}
