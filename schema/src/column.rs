//! A column, and its type as the server spells it.

use std::fmt::Write;

use canal_charset::Charset;
use serde::{Deserialize, Serialize};

use crate::collation::Collation;
use crate::session::Dialect;

/// One column of a row event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    /// The server's `COLUMN_TYPE`.
    #[serde(rename = "type")]
    pub column_type: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsigned: bool,
    /// A TIMESTAMP declared neither NULL nor NOT NULL follows the default of the server's version for
    /// `explicit_defaults_for_timestamp`, so a table map may differ on such a column.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nullable: bool,
    /// A member of the declared PRIMARY KEY, or the implicit `row_end` that MariaDB adds to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub primary_key: bool,
    /// `Some` for `Char`, `VarChar`, `Text`, `Enum` and `Set`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<Charset>,
    /// In row events, but no SELECT can name it: MariaDB's `DB_ROW_HASH_n`. (Few servers log the columns
    /// behind MySQL's functional indexes, so a catalog does not have them.)
    #[serde(default, skip_serializing_if = "is_default")]
    pub internal: bool,
    /// The column's part in MariaDB's system versioning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system_time: Option<SystemTime>,
    /// That of a column with a `charset`, if it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<Collation>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: ColumnDefault,
    #[serde(default, skip_serializing_if = "is_default")]
    pub generated: Generated,
    /// Later DDL has redefined or dropped it, so its type counts only as far as a table map bears it out.
    #[serde(skip)]
    pub is_unsure: bool,
}

/// What a row gets when it is given no value.
///
/// A constant is as it was declared, before the server fitted it to the column: a DECIMAL(5,2) may have the
/// number `1` or the text `1.00`. That of a TIMESTAMP is in the time zone of the session that declared or showed it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnDefault {
    #[default]
    Unknown,
    /// NULL, or no default at all if the column cannot be NULL.
    None,
    Number(String),
    Text(String),
    /// Only for a binary column.
    Bytes(Vec<u8>),
    /// `CURRENT_TIMESTAMP`.
    Now,
    AutoIncrement,
    /// SQL, as it was written.
    Expression(String),
}

/// Whether the server computes a column's values, so that no statement may write them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Generated {
    #[default]
    Unknown,
    No,
    Virtual,
    Stored,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A column that bounds the life of a row in a system-versioned table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SystemTime {
    RowStart,
    RowEnd,
    /// `row_start` or `row_end` as the server adds them: SELECT can name them, but nothing lists them.
    Implicit,
}

/// How a column's values are stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    TinyInt,
    SmallInt,
    MediumInt,
    Int,
    BigInt,
    Decimal { precision: u8, scale: u8 },
    Float,
    Double,
    Bit { bits: u8 },
    Year,
    Date,
    Time { precision: u8 },
    DateTime { precision: u8 },
    Timestamp { precision: u8 },
    // The length of text is in characters.
    Char { length: u32 },
    VarChar { length: u32 },
    Binary { length: u32 },
    VarBinary { length: u32 },
    // From 1 (TINYTEXT) to 4 (LONGTEXT, which is also MariaDB's JSON).
    Text { length_bytes: u8 },
    Blob { length_bytes: u8 },
    Enum { labels: Vec<String> },
    Set { labels: Vec<String> },
    Json,
    Geometry,
    Vector { dimensions: u32 },
    Uuid,
    Inet4,
    Inet6,
}

impl Column {
    /// A nullable column outside the primary key, spelt as if declared with no display width. Its details
    /// are unknown.
    pub fn new(
        name: impl Into<String>,
        kind: Kind,
        unsigned: bool,
        charset: Option<Charset>,
        dialect: Dialect,
    ) -> Self {
        let unsigned = unsigned && kind.is_number();
        Self {
            name: name.into(),
            column_type: kind.spell(&Spelling { unsigned, ..Spelling::default() }, dialect),
            charset: charset.filter(|_| kind.has_charset()),
            kind,
            unsigned,
            nullable: true,
            primary_key: false,
            internal: false,
            system_time: None,
            collation: None,
            default: ColumnDefault::Unknown,
            generated: Generated::Unknown,
            is_unsure: false,
        }
    }

    /// Whether the type is marked as stored in the format of MariaDB 5.3.
    pub fn is_old_temporal(&self) -> bool {
        self.column_type.ends_with(OLD_TEMPORAL)
    }

    /// Whether MariaDB stores its values compressed.
    pub fn is_compressed(&self) -> bool {
        self.column_type.contains(COMPRESSED)
    }

    /// The type without the marks of how its values are stored.
    pub fn plain_type(&self) -> String {
        self.column_type.replace(COMPRESSED, "").replace(OLD_TEMPORAL, "")
    }

    /// Whether it tells when a row of a system-versioned table was superseded.
    pub fn ends_row_life(&self) -> bool {
        self.system_time == Some(SystemTime::RowEnd)
            || self.system_time == Some(SystemTime::Implicit) && self.name == "row_end"
    }

    pub fn set_old_temporal(&mut self, is_old: bool) {
        self.column_type.truncate(self.column_type.trim_end_matches(OLD_TEMPORAL).len());
        if is_old {
            self.column_type.push_str(OLD_TEMPORAL);
        }
    }
}

/// What `COLUMN_TYPE` shows beyond the [`Kind`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    /// The display width of an integer or a year, or the digits of a float.
    pub width: Option<u32>,
    /// The decimals of a float.
    pub decimals: Option<u32>,
    pub unsigned: bool,
    pub zerofill: bool,
    /// The name of a spatial type.
    pub shape: Option<&'static str>,
    pub compressed: bool,
    pub old_temporal: bool,
}

pub(crate) const COMPRESSED: &str = " /*M!100301 COMPRESSED*/";
pub(crate) const OLD_TEMPORAL: &str = " /* mariadb-5.3 */";

impl Kind {
    pub(crate) fn is_number(&self) -> bool {
        use Kind::*;
        matches!(self, TinyInt | SmallInt | MediumInt | Int | BigInt | Decimal { .. } | Float | Double)
    }

    pub(crate) fn has_charset(&self) -> bool {
        use Kind::*;
        matches!(self, Char { .. } | VarChar { .. } | Text { .. } | Enum { .. } | Set { .. })
    }

    /// The server's `COLUMN_TYPE`.
    pub(crate) fn spell(&self, how: &Spelling, dialect: Dialect) -> String {
        let hides_widths = dialect.mysql_since(80019);
        let integer = |name: &str, signed_width: u32, unsigned_width: u32| {
            let usual = if how.unsigned { unsigned_width } else { signed_width };
            let width = how.width.filter(|&width| width > 0).unwrap_or(usual);
            let boolean = *self == Kind::TinyInt && width == 1 && !how.unsigned;
            if hides_widths && !how.zerofill && !boolean { name.into() } else { format!("{name}({width})") }
        };
        let float = |name: &str| match (how.width, how.decimals) {
            (Some(digits), Some(decimals)) => format!("{name}({digits},{decimals})"),
            _ => name.into(),
        };
        let temporal = |name: &str, precision: u8| match precision {
            0 => name.into(),
            _ => format!("{name}({precision})"),
        };
        let size = |length_bytes: u8| match length_bytes {
            1 => "tiny",
            2 => "",
            3 => "medium",
            _ => "long",
        };
        let mut text = match self {
            Kind::TinyInt => integer("tinyint", 4, 3),
            Kind::SmallInt => integer("smallint", 6, 5),
            Kind::MediumInt => integer("mediumint", 9, 8),
            Kind::Int => integer("int", 11, 10),
            Kind::BigInt => integer("bigint", 20, 20),
            Kind::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            Kind::Float => float("float"),
            Kind::Double => float("double"),
            Kind::Bit { bits } => format!("bit({bits})"),
            Kind::Year if hides_widths => "year".into(),
            Kind::Year if how.width == Some(2) => "year(2)".into(),
            Kind::Year => "year(4)".into(),
            Kind::Date => "date".into(),
            Kind::Time { precision } => temporal("time", *precision),
            Kind::DateTime { precision } => temporal("datetime", *precision),
            Kind::Timestamp { precision } => temporal("timestamp", *precision),
            Kind::Char { length } => format!("char({length})"),
            Kind::VarChar { length } => format!("varchar({length})"),
            Kind::Binary { length } => format!("binary({length})"),
            Kind::VarBinary { length } => format!("varbinary({length})"),
            Kind::Text { length_bytes } => format!("{}text", size(*length_bytes)),
            Kind::Blob { length_bytes } => format!("{}blob", size(*length_bytes)),
            Kind::Enum { labels } => spell_labels("enum", labels),
            Kind::Set { labels } => spell_labels("set", labels),
            Kind::Json => "json".into(),
            Kind::Geometry => how.shape.unwrap_or("geometry").into(),
            Kind::Vector { dimensions } => format!("vector({dimensions})"),
            Kind::Uuid => "uuid".into(),
            Kind::Inet4 => "inet4".into(),
            Kind::Inet6 => "inet6".into(),
        };
        let suffixes = [
            (how.unsigned, " unsigned"),
            (how.zerofill, " zerofill"),
            (how.compressed, COMPRESSED),
            (how.old_temporal, OLD_TEMPORAL),
        ];
        text.extend(suffixes.iter().filter(|(present, _)| *present).map(|(_, suffix)| *suffix));
        text
    }
}

fn spell_labels(name: &str, labels: &[String]) -> String {
    let mut text = format!("{name}(");
    for (index, label) in labels.iter().enumerate() {
        let _ = write!(text, "{}'", if index == 0 { "" } else { "," });
        for letter in label.chars() {
            match letter {
                '\'' => text.push_str("''"),
                '\\' => text.push_str("\\\\"),
                '\0' => text.push_str("\\0"),
                '\n' => text.push_str("\\n"),
                '\r' => text.push_str("\\r"),
                // The server describes columns in utf8mb3.
                '\u{10000}'.. => text.push('?'),
                _ => text.push(letter),
            }
        }
        text.push('\'');
    }
    text + ")"
}
