//! The spellings that follow from a row of the table, and the way back from a key to its row.

use super::input::Form;
use super::table::{self, ALL, IGNORED, Kind, Scope, Setting};

/// The placeholder that holds an instance's own name.
pub(super) const DESTINATION_NAME: &str = "canal.instance.destination";

/// What the key of each property of Kafka's producer begins with.
pub(super) const KAFKA: &str = "kafka.";

/// Stands for any one of those properties.
pub(super) const KAFKA_PROPERTY: &Setting = &Setting {
    scope: Scope::Sink,
    key: KAFKA,
    toml: "sink.kafka.properties",
    kind: Kind::Secret,
    default: "",
};

const SINK: &str = "canal.sink.";
const INSTANCE: &str = "canal.instance.";
const GLOBAL: &str = "canal.instance.global.";
const MASTER: &str = "canal.instance.master.";
const STANDBY: &str = "canal.instance.standby.";

impl Setting {
    pub(super) fn is_for_main_file(&self) -> bool {
        matches!(self.scope, Scope::Server | Scope::Destination)
    }

    pub(super) fn is_for_source(&self) -> bool {
        matches!(self.scope, Scope::Source | Scope::Node)
    }

    pub(super) fn is_inherited_by_sinks(&self) -> bool {
        ![table::SINK_TYPE, table::SINK_ID].contains(&self)
    }

    pub(super) fn spelled(&self, form: Form) -> &'static str {
        if form == Form::Toml && !self.toml.is_empty() { self.toml } else { self.key }
    }

    /// The key for one member of a group, such as `canal.instance.master2.dbUsername`.
    pub(super) fn member_key(&self, member: u32) -> String {
        let role = if self.key.starts_with(STANDBY) { "standby" } else { "master" };
        let rest =
            [MASTER, STANDBY, INSTANCE, "canal."].iter().find_map(|start| self.key.strip_prefix(start));
        format!("{INSTANCE}{role}{member}.{}", rest.unwrap_or(self.key))
    }

    /// The key for one destination, such as `canal.instance.orders.lazy`.
    pub(super) fn destination_key(&self, name: &str) -> String {
        format!("{INSTANCE}{name}.{}", self.key.trim_start_matches(GLOBAL))
    }
}

/// `key` for one named sink, such as `canal.sink.audit.topic`.
pub(super) fn sink_key(name: &str, key: &str) -> String {
    let rest =
        ["canal.mq.", "canal.instance.memory.", "canal."].iter().find_map(|start| key.strip_prefix(start));
    format!("{SINK}{name}.{}", rest.unwrap_or(key))
}

/// The sink that `key` would be of, and the rest of the key.
pub(super) fn split_sink_key(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix(SINK)?.split_once('.').filter(|(name, _)| is_sink_name(name))
}

pub(super) fn is_sink_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// What one of Canal's keys stands for.
#[derive(Clone, Copy)]
pub(super) enum Key<'a> {
    Plain(&'static Setting),
    OfMember(u32),
    OfDestination(&'a str),
    OfSink(&'a str),
    /// Of Kafka's producer.
    Property,
    Ignored,
    Unknown,
}

impl<'a> Key<'a> {
    pub(super) fn of(key: &'a str) -> Self {
        if let Some(setting) = ALL.iter().find(|setting| setting.key == key) {
            return Self::Plain(setting);
        }
        if IGNORED.iter().any(|row| row.strip_suffix('*').map_or(*row == key, |start| key.starts_with(start)))
        {
            return Self::Ignored;
        }
        if key.starts_with(KAFKA) {
            return Self::Property;
        }
        if let Some((name, rest)) = split_sink_key(key) {
            let is_row = |row: &&Setting| row.scope == Scope::Sink && sink_key(name, row.key) == key;
            return if rest.starts_with(KAFKA) || ALL.iter().any(is_row) {
                Self::OfSink(name)
            } else {
                Self::Unknown
            };
        }
        let Some((head, _)) = key.strip_prefix(INSTANCE).and_then(|rest| rest.split_once('.')) else {
            return Self::Unknown;
        };
        let role = head.trim_end_matches(|c: char| c.is_ascii_digit());
        if let Ok(member) = head[role.len()..].parse()
            && ALL.iter().any(|row| row.is_for_source() && row.member_key(member) == key)
        {
            return Self::OfMember(member);
        }
        let name = ALL.iter().find_map(|setting| {
            key[INSTANCE.len()..].strip_suffix(setting.key.strip_prefix(GLOBAL)?)?.strip_suffix('.')
        });
        // `canal.instance.memory.btch.mode` is a slip, not the mode of a destination `memory.btch`.
        let is_slip = |name: &str| name.contains('.') && ALL.iter().any(|row| distance(row.key, key) <= 2);
        name.filter(|name| !is_slip(name)).map_or(Self::Unknown, Self::OfDestination)
    }
}

/// The message for a key that is none of `known`.
pub(super) fn unknown(key: &str, known: impl IntoIterator<Item = String>) -> String {
    let last = |key: &str| key.rsplit('.').next().map(str::to_ascii_lowercase);
    // The right name in the wrong section is as near as a slip of two letters.
    let cost = |known: &String| {
        let distance = distance(known, key);
        let enters_sink = known.contains("sink.") && !key.contains("sink");
        (if last(known) == last(key) { distance.min(2) } else { distance }, enters_sink, distance)
    };
    let nearest = known.into_iter().min_by_key(cost).unwrap_or_default();
    format!("unknown key, which has no effect; the nearest known one is {nearest}")
}

/// Whether a key that has no effect looks meant to hide tables, rows or values. To go on without it would publish
/// them.
pub(super) fn is_meant_to_hide(key: &str) -> bool {
    const HIDING: [&Setting; 8] = [
        table::MASK,
        table::WHERE,
        table::TABLES,
        table::EXCLUDE_TABLES,
        table::COLUMNS,
        table::EXCLUDE_COLUMNS,
        table::ROUTES,
        table::DOCUMENTS,
    ];
    fn last(key: &str) -> &str {
        key.rsplit('.').next().unwrap_or(key)
    }
    let is_near = |known: &str| distance(known, key) <= 2 || distance(last(known), last(key)) <= 1;
    key.split('.').any(|part| part.to_ascii_lowercase().starts_with("mask"))
        || HIDING.iter().any(|setting| is_near(setting.key) || is_near(setting.toml))
}

pub(super) fn distance(known: &str, key: &str) -> usize {
    let fold = |text: &str| text.chars().take(100).collect::<String>().to_ascii_lowercase();
    strsim::osa_distance(&fold(known), &fold(key))
}
