//! What a sink keeps in Redis, and under which keys.

use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RedisMode {
    /// A hash for each row.
    #[default]
    Hash,
    /// A string for each row, which holds a JSON object.
    Json,
    /// The keys of a changed row are deleted.
    Delete,
    /// The sink's messages are added to streams. Its broker is [`Broker::RedisStream`](crate::Broker::RedisStream).
    Stream,
}

/// The number of Redis's database is the target's `database`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RedisSettings {
    pub mode: RedisMode,
    /// `None` is the mode's default.
    pub key: Option<KeyTemplate>,
    /// How long a key lives after its last change.
    pub expire: Option<Duration>,
    pub is_cluster: bool,
    /// About how many messages a stream keeps.
    pub max_length: Option<u64>,
}

impl RedisSettings {
    pub fn template(&self) -> KeyTemplate {
        use KeyPiece::{Database, Key, Table, Text};
        let mut pieces = vec![Database, Text(":".to_owned()), Table];
        if self.mode != RedisMode::Stream {
            pieces.extend([Text(":".to_owned()), Key]);
        }
        self.key.clone().unwrap_or(KeyTemplate(pieces))
    }

    /// What is wrong with `key` in this mode, whichever the tables are.
    pub fn check_key(&self) -> Result<(), String> {
        let (template, is_copy) = (self.template(), matches!(self.mode, RedisMode::Hash | RedisMode::Json));
        let runs_on = |pair: &[KeyPiece]| !pair.iter().any(KeyPiece::is_text);
        let fault = match template.0.iter().any(KeyPiece::is_of_row) {
            true if self.mode == RedisMode::Stream => {
                "a stream's key cannot depend on a row; use only {$database} and {$table} in it"
            }
            _ if !is_copy => return Ok(()),
            false => "all rows would have the same key; put {$key} or the key's columns in it",
            _ if template.0.windows(2).any(runs_on)
                || (0..template.0.len()).any(|it| template.separator(it) == Some('\\')) =>
            {
                "two rows could get the same key; put a separator such as `:` between each two values"
            }
            _ => return Ok(()),
        };
        Err(fault.to_owned())
    }

    /// In milliseconds, as Redis takes it.
    pub fn expiry(&self) -> Option<String> {
        self.expire.map(|time| time.as_millis().max(1).to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyPiece {
    Text(String),
    Database,
    Table,
    /// The values of the row's key, joined by `:`.
    Key,
    Column(String),
}

impl KeyPiece {
    fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }

    fn is_of_row(&self) -> bool {
        matches!(self, Self::Key | Self::Column(_))
    }
}

/// Such as `user:{id}`. No two texts follow each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyTemplate(pub Vec<KeyPiece>);

impl KeyTemplate {
    /// Whether a key can depend on more than the row's own key.
    pub fn has_columns(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, KeyPiece::Column(_)))
    }

    /// The character that ends the piece of this number, if another value follows.
    pub fn separator(&self, number: usize) -> Option<char> {
        if let Some([KeyPiece::Text(text), _, ..]) = self.0.get(number + 1..) {
            text.chars().next()
        } else {
            None
        }
    }

    /// The key of a table's stream.
    pub(crate) fn of_stream(&self, database: &str, table: &str) -> String {
        let texts = self.0.iter().map(|piece| match piece {
            KeyPiece::Text(text) => text.as_str(),
            KeyPiece::Database => database,
            KeyPiece::Table => table,
            KeyPiece::Key | KeyPiece::Column(_) => "",
        });
        texts.collect()
    }
}

impl FromStr for KeyTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut pieces, mut rest) = (Vec::new(), text.trim());
        while let Some(first) = rest.chars().next() {
            let is_doubled = rest.starts_with("{{") || rest.starts_with("}}");
            if is_doubled || !"{}".contains(first) {
                match pieces.last_mut() {
                    Some(KeyPiece::Text(text)) => text.push(first),
                    _ => pieces.push(KeyPiece::Text(first.into())),
                }
                rest = &rest[first.len_utf8() + usize::from(is_doubled)..];
                continue;
            }
            let field = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let Some((name, tail)) = field.filter(|(name, _)| !name.contains('{')) else {
                return Err(
                    "a brace has no partner; write {column} for a value, and {{ or }} for a brace".to_owned()
                );
            };
            pieces.push(match &*name.trim().to_lowercase() {
                "$database" => KeyPiece::Database,
                "$table" => KeyPiece::Table,
                "$key" => KeyPiece::Key,
                other if other.is_empty() || other.starts_with('$') => {
                    return Err(format!(
                        "{{{name}}} is not known; use a column, {{$database}}, {{$table}} or {{$key}}"
                    ));
                }
                _ => KeyPiece::Column(name.trim().to_owned()),
            });
            rest = tail;
        }
        if pieces.is_empty() { Err("expected a key such as user:{id}".to_owned()) } else { Ok(Self(pieces)) }
    }
}

#[cfg(test)]
mod tests {
    use super::KeyPiece::{Column, Key, Table, Text};
    use super::*;

    #[test]
    fn doubled_braces_are_text() {
        let pieces = [Text("用户:{".into()), Column("Id".into()), Text("}:".into()), Table, Key];
        assert_eq!(" 用户:{{{ Id }}}:{$TABLE}{$key} ".parse(), Ok(KeyTemplate(pieces.into())));
        for wrong in ["", "a{", "a}", "{}", "{$id}", "{a{b}", "{{a}"] {
            assert!(wrong.parse::<KeyTemplate>().is_err(), "{wrong}");
        }
    }
}
