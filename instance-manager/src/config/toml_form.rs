//! Reads our own form: TOML.

use std::ops::Range;

use canal_model::escape_inner_separators;
use canal_server::{DocumentSettings, Route};
use serde::Deserialize;
use toml::de::{DeArray, DeTable, DeValue, ValueDeserializer};

use super::layer::{Layer, Role};
use super::table::{self, ALL, Kind, Scope, Setting};
use super::{ConfigError, Result, keys, nested};

/// Unlike other lists, these are split even inside brackets, as in Canal.
const ROUTING_RULES: [&Setting; 3] = [table::TOPIC_RULES, table::HASH_RULES, table::PARTITION_RULES];
const EXPECTED_LIST: &str = r#"expected a list of texts, such as ["a", "b"]"#;

pub(super) fn read(text: &str, role: Role, layer: &mut Layer) -> Result<()> {
    let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut reader = Reader { layer, line_ends };
    let table = DeTable::parse(text).map_err(|error| reader.syntax_error(text, &error))?;
    let section = if role == Role::Main { Section::Main } else { Section::Instance };
    reader.table(table.get_ref(), section, "", "")
}

/// A table whose keys are looked up from its own top.
#[derive(Clone, Copy)]
enum Section<'a> {
    Main,
    Instance,
    /// `[destination.NAME]`
    Destination(&'a str),
    /// One `[[sources]]`.
    Member(u32),
    /// `[sinks.NAME]`
    Sink(&'a str),
}

impl Section<'_> {
    /// The path of `setting` here, if it may stand here.
    fn path(self, setting: &Setting) -> Option<String> {
        let path = Some(setting.toml).filter(|path| !path.is_empty())?;
        match self {
            Self::Main if setting.scope == Scope::Server => Some(path.to_owned()),
            Self::Main => Some(format!("instance.{path}")),
            Self::Instance => (!setting.is_for_main_file()).then(|| path.to_owned()),
            Self::Destination(_) => (setting.scope == Scope::Destination).then(|| path.to_owned()),
            Self::Member(_) => path.strip_prefix("source.").map(str::to_owned),
            Self::Sink(_) => path.strip_prefix("sink.").map(str::to_owned),
        }
    }

    fn key(self, setting: &Setting) -> String {
        match self {
            Self::Main | Self::Instance => setting.key.to_owned(),
            Self::Destination(name) => setting.destination_key(name),
            Self::Member(member) => setting.member_key(member),
            Self::Sink(name) => keys::sink_key(name, setting.key),
        }
    }
}

struct Reader<'a> {
    layer: &'a mut Layer,
    line_ends: Vec<usize>,
}

impl Reader<'_> {
    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset) + 1
    }

    /// The error's own `Display` quotes the line, which may hold a password.
    fn syntax_error(&self, text: &str, error: &toml::de::Error) -> ConfigError {
        let line = self.line(error.span().map_or(0, |span| span.start));
        let written = text.lines().nth(line - 1).unwrap_or_default();
        let name = written.split(['=', '＝', ':']).next().map(str::trim).filter(|name| {
            !name.is_empty() && ALL.iter().any(|row| row.toml.split('.').any(|part| part == *name))
        });
        let remedy = if written.contains(['\u{a0}', '\u{3000}', '＝', '，', '“', '‘']) {
            "retype the line's non-breaking or full-width spaces and signs in ASCII"
        } else {
            "write `key = value`, with text in 'single quotes'"
        };
        self.layer.at(line, name).error(format!("this is not valid TOML: {}; {remedy}", error.message()))
    }

    /// Their text. The shape is checked here, where each key still has its line.
    fn tables(&self, items: &DeArray, kind: Kind, key: &str) -> Result<String> {
        let mut tables = Vec::new();
        for item in items {
            let fault = |span: Option<Range<usize>>, message: &str| {
                self.layer.at(self.line(span.unwrap_or(item.span()).start), Some(key)).error(message)
            };
            if !item.get_ref().is_table() {
                return Err(fault(None, nested::expected(kind)));
            }
            let read = || ValueDeserializer::from(item.clone());
            let shape = match kind {
                Kind::Routes => Route::deserialize(read()).map(drop),
                _ => DocumentSettings::deserialize(read()).map(drop),
            };
            let table = shape.and_then(|()| toml::Value::deserialize(read()));
            tables.push(table.map_err(|error| fault(error.span(), error.message()))?);
        }
        Ok(toml::Value::from(tables).to_string())
    }

    /// `outer` leads from the top of the file to `section`, and `inner` from there to `table`.
    fn table(&mut self, table: &DeTable, section: Section, outer: &str, inner: &str) -> Result<()> {
        for (name, value) in table {
            let path = format!("{inner}{}", name.get_ref());
            let whole = format!("{outer}{path}");
            let place = self.layer.at(self.line(name.span().start), Some(&whole));
            if let Some(setting) = ALL.iter().find(|setting| section.path(setting).as_ref() == Some(&path)) {
                let text = match value.get_ref() {
                    DeValue::Array(items) if ROUTING_RULES.contains(setting) => {
                        joined(items, escape_inner_separators)
                    }
                    DeValue::Array(items) if matches!(setting.kind, Kind::Routes | Kind::Documents) => {
                        Ok(self.tables(items, setting.kind, &whole)?)
                    }
                    value => text_of(value, setting.kind),
                };
                let text = text.map_err(|message| place.error(message))?;
                self.layer.insert(section.key(setting), text, place)?;
                continue;
            }
            // Dots make tables of a property's name, unless it is in quotes.
            let property =
                section.path(keys::KAFKA_PROPERTY).and_then(|start| path.strip_prefix(&format!("{start}.")));
            if let Some(property) = property.filter(|_| value.get_ref().as_table().is_none()) {
                let mut texts =
                    [Kind::Secret, Kind::Flag, Kind::Size].into_iter().map(|it| text_of(value.get_ref(), it));
                let text = texts
                    .find_map(Result::ok)
                    .ok_or_else(|| place.error("expected text, a number or a flag"))?;
                self.layer.insert(section.key(keys::KAFKA_PROPERTY) + property, text, place)?;
                continue;
            }
            match (section, path.as_str(), value.get_ref()) {
                (_, _, DeValue::Table(table))
                    if matches!(
                        (section, inner),
                        (Section::Main, "instance.sinks.") | (Section::Instance, "sinks.")
                    ) =>
                {
                    if !keys::is_sink_name(name.get_ref()) {
                        return Err(
                            place.error("a sink's name has up to 64 ASCII letters, digits, `_` and `-`")
                        );
                    }
                    self.table(table, Section::Sink(name.get_ref()), &format!("{whole}."), "")?;
                }
                (Section::Main, "instance.sources", value) | (Section::Instance, "sources", value) => {
                    let misshapen = || place.error(format!("begin each member of a group with [[{whole}]]"));
                    for (member, item) in (1..).zip(value.as_array().ok_or_else(misshapen)?) {
                        let table = item.get_ref().as_table().ok_or_else(misshapen)?;
                        self.table(table, Section::Member(member), &format!("{whole}."), "")?;
                    }
                }
                (Section::Main, _, DeValue::Table(table)) if inner == "destination." => {
                    self.table(table, Section::Destination(name.get_ref()), &format!("{whole}."), "")?;
                }
                (_, _, DeValue::Table(table)) => self.table(table, section, outer, &format!("{path}."))?,
                _ => {
                    let hides = keys::is_meant_to_hide(&path) || path.split('.').any(|part| part == "filter");
                    self.layer.pass_over(&place, unknown(section, outer, &path), hides)?;
                }
            }
        }
        Ok(())
    }
}

fn unknown(section: Section, outer: &str, path: &str) -> String {
    if let Some(setting) = ALL.iter().find(|row| !row.toml.is_empty() && [row.toml, row.key].contains(&path))
    {
        return match section.path(setting) {
            Some(path) => format!("this has no effect; here the key is {outer}{path}"),
            None if setting.is_for_main_file() => {
                let path = Section::Main.path(setting).unwrap_or_default();
                format!("this has no effect here; it is {path} in the main file")
            }
            None => format!("this has no effect here; it is {} in the instance's file", setting.toml),
        };
    }
    let known = ALL.iter().filter_map(|setting| Some(format!("{outer}{}", section.path(setting)?)));
    keys::unknown(&format!("{outer}{path}"), known)
}

fn joined(items: &DeArray, write: fn(&str) -> String) -> Result<String, &'static str> {
    let items = items.iter().map(|item| item.get_ref().as_str().map(write));
    Ok(items.collect::<Option<Vec<_>>>().ok_or(EXPECTED_LIST)?.join(","))
}

/// The value as Canal's form would hold it. Any setting may be a string, for the sake of placeholders.
fn text_of(value: &DeValue, kind: Kind) -> Result<String, &'static str> {
    let text = match (value, kind) {
        (DeValue::String(text), Kind::Secret) => Some(text.to_string()),
        (DeValue::String(text), _) => Some(text.trim().to_owned()),
        (DeValue::Boolean(flag), Kind::Flag) => Some(flag.to_string()),
        (DeValue::Datetime(time), Kind::Time) => Some(time.to_string()),
        (DeValue::Integer(number), Kind::Number(..) | Kind::NumberOrNone(_) | Kind::Size | Kind::Time) => {
            i128::from_str_radix(number.as_str(), number.radix()).ok().map(|number| number.to_string())
        }
        (DeValue::Array(items), Kind::List) => return joined(items, str::to_owned),
        (DeValue::Table(table), Kind::Headers) => {
            let texts = table.iter().map(|(name, text)| {
                Some((name.get_ref().to_string(), toml::Value::from(text.get_ref().as_str()?)))
            });
            texts.collect::<Option<toml::Table>>().map(|table| toml::Value::from(table).to_string())
        }
        _ => None,
    };
    // Canal's units differ from key to key, so a reader could only guess what a bare number means.
    let needs_unit = matches!(kind, Kind::Duration(_) | Kind::Period(_) | Kind::Slots);
    text.filter(|text| !needs_unit || text.parse::<u64>().is_err()).ok_or(match kind {
        Kind::Text | Kind::Secret | Kind::Path | Kind::Choice(_) => "expected text; put it in quotes",
        Kind::Flag => "expected true or false",
        Kind::List => EXPECTED_LIST,
        Kind::Routes | Kind::Documents | Kind::Headers => nested::expected(kind),
        Kind::Number(..) | Kind::NumberOrNone(_) => "expected a whole number",
        Kind::Duration(_) | Kind::Period(_) => r#"expected a duration with its unit, such as "30s""#,
        Kind::Size | Kind::Slots => r#"expected a size with its unit, such as "16MiB""#,
        Kind::Time => "expected a time, such as 2025-01-31T08:00:00+08:00",
    })
}
