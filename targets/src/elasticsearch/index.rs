//! An index as the place of entries, and the ids in it. No I/O.

use std::time::{Duration, Instant};

use canal_schema::Kind;
use sha1::{Digest, Sha1};

use super::values::{Converter, is_number, without_leading_zeros};
use crate::cells::Cell;
use crate::digest::Digester;
use crate::field::is_binary;
use crate::store::Place;

/// In an entry's id, what follows this byte is the routing. No UTF-8 has it.
const ROUTED: u8 = 0xff;
const MAX_ID_BYTES: usize = 512;
/// After this a mapping is read again, since fields may have been added or an alias moved.
const MAPPING_LIFE: Duration = Duration::from_secs(10);

pub(crate) struct Index {
    /// Or that of an alias.
    pub(super) name: String,
    /// The routing of its documents is the sink's choice.
    pub(super) is_routed: bool,
    /// The documents in it that are the sink's.
    pub(super) query: serde_json::Value,
    /// What their ids begin with, if other tables have theirs there too.
    pub(super) prefix: Vec<u8>,
    /// For a table: each column, and the places of the key's.
    pub(super) columns: Vec<Converter>,
    pub(super) key: Vec<usize>,
    made: Instant,
}

impl Index {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            is_routed: false,
            query: serde_json::json!({"match_all": {}}),
            prefix: Vec::new(),
            columns: Vec::new(),
            key: Vec::new(),
            made: Instant::now(),
        }
    }
}

impl Place for Index {
    fn name(&self) -> &str {
        &self.name
    }

    fn digest(&self, digester: &Digester, body: &[u8]) -> u64 {
        digester.row(body)
    }

    fn shown(&self, id: &[u8]) -> String {
        let (id, routing) = split_id(id);
        let routing = routing.map(|it| format!(", routing = {}", String::from_utf8_lossy(it)));
        format!("_id = {}{}", String::from_utf8_lossy(id), routing.unwrap_or_default())
            .replace(char::is_control, "\u{fffd}")
    }

    fn is_outdated(&self) -> bool {
        self.made.elapsed() > MAPPING_LIFE
    }
}

/// Why no index or alias can have this name.
pub(super) fn name_fault(name: &str) -> Option<&'static str> {
    let is_barred = |c: char| c.is_control() || r#"\/*?"<>| ,#:"#.contains(c);
    match name {
        "" | "." | ".." => Some("an index needs a name"),
        _ if name.len() > 255 => Some("the name of an index has 255 bytes at most"),
        _ if name.starts_with(['-', '_', '+']) => Some("the name of an index cannot begin with -, _ or +"),
        _ if name.contains(is_barred) => {
            Some(r#"the name of an index cannot have a space or any of \/*?"<>|,#:"#)
        }
        _ => None,
    }
}

#[inline]
pub(super) fn split_id(id: &[u8]) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(ROUTED, id).map_or((id, None), |at| (&id[..at], Some(&id[at + 1..])))
}

/// Adds to an id. An empty routing is none.
pub(super) fn push_routing(routing: &[u8], out: &mut Vec<u8>) {
    if !routing.is_empty() {
        out.push(ROUTED);
        out.extend_from_slice(routing);
    }
}

/// Appends a value as an id or a routing has it.
#[inline]
pub(super) fn push_text(kind: &Kind, value: &[u8], out: &mut Vec<u8>) {
    match kind {
        _ if is_number(kind) => out.extend_from_slice(without_leading_zeros(value)),
        _ if is_binary(kind) => out.extend_from_slice(hex::encode(value).as_bytes()),
        _ => out.extend_from_slice(String::from_utf8_lossy(value).as_bytes()),
    }
}

/// Appends one of several values of an id, with the `:` that ends it.
pub(super) fn push_escaped(kind: &Kind, value: &[u8], out: &mut Vec<u8>) {
    let mut at = out.len();
    push_text(kind, value, out);
    while let Some(ahead) = memchr::memchr2(b':', b'\\', &out[at..]) {
        out.insert(at + ahead, b'\\');
        at += ahead + 2;
    }
    out.push(b':');
}

/// Appends the id that these values make. One that is empty or too long for Elasticsearch ends in a hash.
#[inline]
pub(super) fn push_id<'a>(values: impl ExactSizeIterator<Item = (&'a Kind, Cell<'a>)>, out: &mut Vec<u8>) {
    let (start, is_single) = (out.len(), values.len() == 1);
    for (kind, cell) in values {
        if is_single {
            push_text(kind, cell.unwrap_or_default(), out);
        } else {
            push_escaped(kind, cell.unwrap_or_default(), out);
        }
    }
    if !is_single {
        out.pop();
    }
    if !(1..=MAX_ID_BYTES).contains(&(out.len() - start)) {
        let hash = format!("#{}", hex::encode(Sha1::digest(&out[start..])));
        let kept = String::from_utf8_lossy(&out[start..]).floor_char_boundary(MAX_ID_BYTES - hash.len());
        out.truncate(start + kept);
        out.extend_from_slice(hash.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn different_keys_have_different_ids_that_fit() {
        let (mut rng, kind) = (fastrand::Rng::with_seed(2), Kind::Text { length_bytes: 2 });
        let mut seen = std::collections::HashMap::new();
        for count in [1, 2].repeat(5_000) {
            let long = "é".repeat(if rng.u8(..9) == 0 { 255 } else { 0 });
            let mut text =
                |_| (0..rng.usize(..4)).fold(long.clone(), |text, _| text + [":", "\\", "a"][rng.usize(..3)]);
            let (key, mut id) = (Vec::from_iter((0..count).map(&mut text)), Vec::new());
            push_id(key.iter().map(|it| (&kind, Some(it.as_bytes()))), &mut id);
            let id = String::from_utf8(id).unwrap();
            assert!((1..=MAX_ID_BYTES).contains(&id.len()));
            assert_eq!(*seen.entry((count, id)).or_insert(key.clone()), key);
        }
    }
}
