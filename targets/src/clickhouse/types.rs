//! ClickHouse's types, and which of them a column of the source gets. No I/O.

use std::ops::RangeInclusive;

use canal_schema::{Column, Kind};

use super::sql::{call, unquoted};

/// A type without `Nullable` and `LowCardinality`.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Base {
    Integer {
        bytes: usize,
        range: RangeInclusive<i128>,
    },
    Decimal {
        precision: usize,
        scale: usize,
    },
    Float {
        bytes: usize,
    },
    Date {
        bytes: usize,
    },
    /// Without a zone, it has the server's.
    DateTime {
        bytes: usize,
        precision: u32,
        zone: Option<String>,
    },
    String,
    FixedString {
        bytes: usize,
    },
    Enum {
        bytes: usize,
        labels: Vec<(String, i16)>,
    },
    Uuid,
    Ipv4,
    Ipv6,
    Vector,
}

#[derive(Clone, Debug)]
pub(super) struct Type {
    pub(super) base: Base,
    pub(super) is_nullable: bool,
}

impl Base {
    fn integer(name: &str) -> Option<Self> {
        let bits: u32 = name.trim_start_matches('U').strip_prefix("Int")?.parse().ok()?;
        let range = match (name.starts_with('U'), bits) {
            (true, 8..=64) => 0..=(1 << bits) - 1,
            (false, 8..=64) => -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
            (true, 128 | 256) => 0..=i128::MAX,
            (false, 128 | 256) => i128::MIN..=i128::MAX,
            _ => return None,
        };
        Some(Self::Integer { bytes: bits as usize / 8, range })
    }

    /// How many bytes each value takes, unless that varies.
    pub(super) fn width(&self) -> Option<usize> {
        match self {
            Self::Integer { bytes, .. }
            | Self::Float { bytes }
            | Self::Date { bytes }
            | Self::DateTime { bytes, .. }
            | Self::FixedString { bytes }
            | Self::Enum { bytes, .. } => Some(*bytes),
            Self::Decimal { precision: ..=9, .. } | Self::Ipv4 => Some(4),
            Self::Decimal { precision: ..=18, .. } => Some(8),
            Self::Decimal { precision: ..=38, .. } | Self::Uuid | Self::Ipv6 => Some(16),
            Self::Decimal { .. } => Some(32),
            Self::String | Self::Vector => None,
        }
    }

    /// Whether each value of `other` is one of its own.
    pub(super) fn holds(&self, other: &Self) -> bool {
        use Base::*;
        match (self, other) {
            (Integer { range, .. }, Integer { range: less, .. }) => {
                range.contains(less.start()) && range.contains(less.end())
            }
            (Decimal { precision, scale }, Integer { range, .. }) => {
                (range.end().ilog10() as usize) < precision - scale
            }
            (Decimal { precision, scale }, Decimal { precision: digits, scale: decimals }) => {
                scale >= decimals && precision - scale >= digits - decimals
            }
            (Float { bytes }, Float { bytes: less }) => bytes >= less,
            (DateTime { bytes: 8, precision, .. }, DateTime { precision: less, .. }) => precision >= less,
            _ => self == other,
        }
    }
}

impl Type {
    /// `None` for one that takes no values of the source.
    pub(super) fn parse(mut text: &str) -> Option<Self> {
        let inside = |text, start| str::strip_prefix(text, start).and_then(|it| it.strip_suffix(')'));
        text = inside(text, "LowCardinality(").unwrap_or(text);
        let is_nullable = text.starts_with("Nullable(");
        let (name, arguments) = call(inside(text, "Nullable(").unwrap_or(text));
        let label = |item: &&str| {
            let (label, number) = item.rsplit_once(" = ")?;
            Some((unquoted(label), number.parse().ok()?))
        };
        let first_unquoted = |rest: &[&str]| rest.first().map(|it| unquoted(it));
        let base = match (name, &arguments[..]) {
            ("Bool", []) => Base::Integer { bytes: 1, range: 0..=1 },
            ("Decimal", [precision, scale]) => {
                let precision = precision.parse().ok().filter(|it| *it <= 76)?;
                Base::Decimal { precision, scale: scale.parse().ok().filter(|it| *it <= precision)? }
            }
            ("Float32", []) => Base::Float { bytes: 4 },
            ("Float64", []) => Base::Float { bytes: 8 },
            ("Date", []) => Base::Date { bytes: 2 },
            ("Date32", []) => Base::Date { bytes: 4 },
            ("DateTime", zone) => Base::DateTime { bytes: 4, precision: 0, zone: first_unquoted(zone) },
            ("DateTime64", [precision, zone @ ..]) => {
                let precision = precision.parse().ok().filter(|it| *it <= 9)?;
                Base::DateTime { bytes: 8, precision, zone: first_unquoted(zone) }
            }
            ("String", []) => Base::String,
            ("FixedString", [bytes]) => Base::FixedString { bytes: bytes.parse::<u32>().ok()? as usize },
            ("Enum8" | "Enum16", labels @ [_, ..]) => Base::Enum {
                bytes: if name == "Enum8" { 1 } else { 2 },
                labels: labels.iter().map(label).collect::<Option<_>>()?,
            },
            ("UUID", []) => Base::Uuid,
            ("IPv4", []) => Base::Ipv4,
            ("IPv6", []) => Base::Ipv6,
            ("Array", ["Float32"]) => Base::Vector,
            _ => Base::integer(name)?,
        };
        Some(Self { base, is_nullable })
    }
}

/// The type for the values of `column`, apart from NULL.
pub(super) fn type_for(column: &Column) -> String {
    let integer = |bits: u8| format!("{}Int{bits}", if column.unsigned { "U" } else { "" });
    match &column.kind {
        Kind::TinyInt => integer(8),
        Kind::SmallInt => integer(16),
        Kind::MediumInt | Kind::Int => integer(32),
        Kind::BigInt => integer(64),
        Kind::Bit { bits } => format!("UInt{}", (*bits).clamp(8, 64).next_power_of_two()),
        Kind::Decimal { precision, scale } => format!("Decimal({precision}, {scale})"),
        Kind::DateTime { precision } | Kind::Timestamp { precision } => {
            format!("DateTime64({precision}, 'UTC')")
        }
        Kind::Float => "Float32".into(),
        Kind::Double => "Float64".into(),
        Kind::Year => "UInt16".into(),
        Kind::Date => "Date32".into(),
        Kind::Time { .. } => "Int64".into(),
        Kind::Enum { .. } => "LowCardinality(String)".into(),
        Kind::Vector { .. } => "Array(Float32)".into(),
        Kind::Uuid => "UUID".into(),
        Kind::Inet4 => "IPv4".into(),
        Kind::Inet6 => "IPv6".into(),
        _ => "String".into(),
    }
}

/// The same type with NULL, if it can have that.
pub(super) fn nullable(text: &str) -> String {
    match (Type::parse(text), text.strip_prefix("LowCardinality(")) {
        (None | Some(Type { is_nullable: true, .. } | Type { base: Base::Vector, .. }), _) => text.to_owned(),
        (_, Some(inner)) => format!("LowCardinality(Nullable({inner})"),
        (_, None) => format!("Nullable({text})"),
    }
}

/// The type that `present` must become to take values of `wanted`. `None` if neither holds the other's values,
/// unless `fits` says that those which are present fit `wanted`.
pub(super) fn widened(present: &str, wanted: &str, fits: bool) -> Option<String> {
    let (old, new) = (Type::parse(present)?, Type::parse(wanted)?);
    let text = match () {
        () if old.base.holds(&new.base) => present,
        () if fits || new.base.holds(&old.base) => wanted,
        () => return None,
    };
    Some(if old.is_nullable || new.is_nullable { nullable(text) } else { text.to_owned() })
}
