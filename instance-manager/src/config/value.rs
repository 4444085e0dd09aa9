//! From a setting's text to its type. No message quotes the text, apart from those of filters, routes, documents,
//! Redis's keys and GTID sets.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use canal_protocol::GtidSet;
use canal_server::{
    Address, ColumnFilter, Conditions, DateStandIn, DdlPolicy, Decimals, DocumentSettings, KeyTemplate,
    Masks, NulStandIn, PayloadFormat, RedisMode, Routes, Secret, SslMode, TableFilter, Watches, Zone,
};
use jiff::Timestamp;

use super::input::Form;
use super::problem::Place;
use super::table::{Kind, Setting};
use super::{Result, nested};

type Units = &'static [(&'static str, u64)];

/// In milliseconds, largest first.
pub(super) const TIME_UNITS: Units =
    &[("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
/// Largest first; those after `B` are read but never written.
pub(super) const SIZE_UNITS: Units = &[
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("B", 1),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("KB", 1000),
];
const MAX_DAYS: u64 = 36_500;
const MAX_GIB: u64 = 1024;

/// A setting's text after lookup, with its placeholders filled in.
#[derive(Clone)]
pub(super) struct Value<'a> {
    pub setting: &'static Setting,
    pub text: String,
    pub place: Place,
    /// Decides what a relative path starts from.
    pub form: Form,
    pub dir: &'a Path,
    /// Lower is stronger. A default has none.
    pub rank: Option<usize>,
}

impl Value<'_> {
    /// Whether it holds in place of what `url` says of the same thing.
    pub(super) fn overrides(&self, url: &Value) -> Result<bool> {
        match self.rank.cmp(&url.rank) {
            std::cmp::Ordering::Equal => Err(self.place.error("the URL sets this too; keep one of them")),
            order => Ok(order.is_lt()),
        }
    }

    pub(super) fn is_set(&self) -> bool {
        self.rank.is_some()
    }

    pub(super) fn read<T: Read>(&self) -> Result<T> {
        T::read(self).map_err(|message| self.place.error(message))
    }
}

pub(super) trait Read: Sized {
    fn read(value: &Value) -> Result<Self, String>;
}

impl<T: Read> Read for Option<T> {
    fn read(value: &Value) -> Result<Self, String> {
        let can_be_off = matches!(value.setting.kind, Kind::NumberOrNone(_) | Kind::Time);
        let is_off = can_be_off && value.text.parse::<i64>().is_ok_and(|number| number <= 0);
        if value.text.is_empty() || is_off { Ok(None) } else { T::read(value).map(Some) }
    }
}

impl Read for String {
    fn read(value: &Value) -> Result<Self, String> {
        let Kind::Choice(choices) = value.setting.kind else { return Ok(value.text.clone()) };
        let is_given = |name: &str| name.eq_ignore_ascii_case(&value.text);
        let choice = choices.iter().find(|(ours, canals)| is_given(ours) || is_given(canals));
        choice.map(|&(ours, _)| ours.to_owned()).ok_or_else(|| {
            let names =
                choices.iter().map(|&(ours, canals)| if value.form == Form::Toml { ours } else { canals });
            format!("expected {}", names.collect::<Vec<_>>().join(" or "))
        })
    }
}

impl Read for Vec<String> {
    fn read(value: &Value) -> Result<Self, String> {
        if value.text.contains('，') {
            return Err("the list holds a full-width comma; type `,`".to_owned());
        }
        Ok(value.text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }
}

impl Read for bool {
    fn read(value: &Value) -> Result<Self, String> {
        flag(&value.text)
    }
}

/// Takes the words that Spring does.
pub(super) fn flag(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "1" => Ok(true),
        "false" | "off" | "no" | "0" => Ok(false),
        _ => Err("expected true or false".to_owned()),
    }
}

impl Read for u64 {
    fn read(value: &Value) -> Result<Self, String> {
        let text = &value.text;
        let (min, max) = match value.setting.kind {
            Kind::Size | Kind::Slots => {
                let bytes =
                    quantity(text, SIZE_UNITS, "B").filter(|bytes| (1..=MAX_GIB << 30).contains(bytes));
                return bytes
                    .ok_or(format!("expected a size from 1B to {MAX_GIB}GiB, such as 512KiB or 16MiB"));
            }
            Kind::Time => {
                let dated = || text.parse::<Timestamp>().ok()?.as_millisecond().try_into().ok();
                let millis = text.parse().ok().or_else(dated).filter(|&millis| timestamp(millis).is_some());
                return millis.ok_or_else(|| {
                    "expected milliseconds since 1970, or a time with its offset, \
                     such as 2025-01-31T08:00:00+08:00"
                        .to_owned()
                });
            }
            Kind::Number(min, max) => (min, max),
            Kind::NumberOrNone(max) => (0, max),
            _ => (0, i64::MAX),
        };
        let number = text.parse::<i64>().ok().filter(|number| (min..=max).contains(number));
        number.map(i64::unsigned_abs).ok_or(format!("expected a whole number from {min} to {max}"))
    }
}

macro_rules! read_narrower {
    ($($type:ty),*) => {$(
        impl Read for $type {
            fn read(value: &Value) -> Result<Self, String> {
                u64::read(value)?.try_into().map_err(|_| format!("expected {} at most", Self::MAX))
            }
        }
    )*};
}
read_narrower!(u16, u32, usize);

macro_rules! read_parsed {
    ($($type:ty),*) => {$(
        impl Read for $type {
            fn read(value: &Value) -> Result<Self, String> {
                value.text.parse::<Self>().map_err(|error| error.to_string())
            }
        }
    )*};
}
read_parsed!(Address, Conditions, GtidSet, KeyTemplate, Masks, SslMode, TableFilter, Watches, Zone);

/// For a [`Kind::Choice`]: each type with its usual variant, and the words for the others.
macro_rules! read_chosen {
    ($($type:ty = $usual:ident $(, $word:literal $variant:ident)*;)*) => {$(
        impl Read for $type {
            fn read(value: &Value) -> Result<Self, String> {
                Ok(match &*String::read(value)? {
                    $($word => Self::$variant,)*
                    _ => Self::$usual,
                })
            }
        }
    )*};
}
read_chosen! {
    PayloadFormat = FlatJson, "protobuf" Protobuf, "debezium" Debezium;
    Decimals = Precise, "string" String, "double" Double;
    DdlPolicy = All, "no-drops" NoDrops, "stop" Stop;
    DateStandIn = Stop, "null" Null, "-infinity" MinusInfinity;
    NulStandIn = Stop, "remove" Remove, "replace" Replace;
    RedisMode = Hash, "json" Json, "delete" Delete, "stream" Stream;
}

impl Read for Duration {
    fn read(value: &Value) -> Result<Self, String> {
        let (unit, min) = match value.setting.kind {
            Kind::Period(unit) => (unit, 1),
            Kind::Duration(unit) => (unit, 0),
            _ => ("ms", 0),
        };
        let millis =
            quantity(&value.text, TIME_UNITS, unit).filter(|n| (min..=MAX_DAYS * 86_400_000).contains(n));
        millis.map(Self::from_millis).ok_or(format!(
            "expected a duration from {min}ms to {MAX_DAYS}d: a whole number and one of ms, s, m, h and d"
        ))
    }
}

impl Read for Secret {
    fn read(value: &Value) -> Result<Self, String> {
        Ok(value.text.as_str().into())
    }
}

impl Read for ColumnFilter {
    fn read(value: &Value) -> Result<Self, String> {
        Ok(Self::new(&value.text))
    }
}

impl Read for Routes {
    fn read(value: &Value) -> Result<Self, String> {
        nested::routes(&value.text)
    }
}

impl Read for Vec<DocumentSettings> {
    fn read(value: &Value) -> Result<Self, String> {
        nested::documents(&value.text)
    }
}

impl Read for Vec<(String, Secret)> {
    fn read(value: &Value) -> Result<Self, String> {
        nested::headers(&value.text)
    }
}

impl Read for IpAddr {
    fn read(value: &Value) -> Result<Self, String> {
        if value.text.eq_ignore_ascii_case("localhost") {
            return Ok(Ipv4Addr::LOCALHOST.into());
        }
        let address = value.text.trim_matches(['[', ']']).parse();
        address.map_err(|_| {
            "expected an IP address, such as 127.0.0.1, or 0.0.0.0 for all interfaces".to_owned()
        })
    }
}

impl Read for PathBuf {
    fn read(value: &Value) -> Result<Self, String> {
        let mut rest: PathBuf =
            Path::new(&value.text).components().filter(|c| *c != Component::CurDir).collect();
        if value.form == Form::Properties {
            // Canal runs in the `bin` beside its `conf`. Our folder is that `conf`, whatever its name.
            rest =
                rest.strip_prefix("../conf").map_or_else(|_| Path::new("../bin").join(&rest), Path::to_owned);
        }
        let rest = rest.strip_prefix(value.dir).ok().filter(|_| rest.is_absolute()).unwrap_or(&rest);
        if rest.is_absolute() {
            return Ok(rest.to_owned());
        }
        // By name, not by the file system: `bin` need not exist.
        let mut path = value.dir.to_owned();
        for component in rest.components() {
            if component == Component::ParentDir && path.file_name().is_some() {
                path.pop();
            } else {
                path.push(component);
            }
        }
        Ok(path)
    }
}

pub(super) fn timestamp(millis: u64) -> Option<Timestamp> {
    Timestamp::from_millisecond(millis.try_into().ok()?).ok()
}

fn quantity(text: &str, units: Units, bare_unit: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = if unit.is_empty() { bare_unit } else { unit.trim_start() };
    let (_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    number.parse::<u64>().ok()?.checked_mul(*factor)
}

/// `amount` in the largest of `units` that leaves no fraction.
pub(super) fn with_unit(amount: u64, units: Units) -> String {
    let (name, factor) = units.iter().find(|(_, factor)| amount.is_multiple_of(*factor)).unwrap_or(&("", 1));
    format!("{}{name}", amount / factor)
}
