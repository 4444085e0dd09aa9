//! One column in statements: how its value is written, and how it is compared.

use canal_binlog::{Cursor, Layout, Malformed, Purpose, Raw, write_json_sql, write_text_literal};
use canal_charset::Charset;
use canal_model::sql::quote_name;
use canal_schema::{Column, Generated, Kind, Table};

const NO_DOCUMENT: Malformed = Malformed(
    "a partial JSON update was logged without its document, so it has no SQL; leave its table out with --exclude-tables",
);
const NO_LABEL: Malformed = Malformed("an ENUM or SET value has no label in the table's definition");

enum Style {
    Plain,
    /// A FLOAT. With declared digits, it can have been rounded up to this, which is then out of its range.
    Float(f32),
    /// An ENUM or a SET, by its number.
    Number {
        is_enum: bool,
    },
    /// The same by its labels, since their numbers have changed.
    Labels(Kind),
    Geometry,
    /// A copied row has these types as the digits that SELECT gave.
    Digits,
}

/// What is unusual about the values that a statement stores.
#[derive(Clone, Copy, Default)]
pub(super) struct Oddities {
    /// Strict mode would refuse one, though its column has held it.
    pub(super) is_refused: bool,
    /// A JSON document only prints as it did.
    pub(super) is_inexact: bool,
}

pub(super) struct Field {
    /// Its place in the logged row.
    pub(super) column: usize,
    style: Style,
    pub(super) name: String,
    /// An UPDATE that does not assign it may set it to the present time.
    pub(super) may_tick: bool,
    /// `,name=`
    pub(super) assignment: Vec<u8>,
    /// Each is ` AND expression=`. An index can serve the first, and the last compares every bit.
    pub(super) tests: Vec<Vec<u8>>,
    pub(super) null_test: Vec<u8>,
}

pub(super) fn is_generated(column: &Column) -> bool {
    matches!(column.generated, Generated::Virtual | Generated::Stored)
}

pub(super) fn may_tick(column: &Column) -> bool {
    matches!(column.kind, Kind::DateTime { .. } | Kind::Timestamp { .. }) && !is_generated(column)
}

impl Field {
    /// For the logged column `old`, which is `new` in `table`.
    pub(super) fn new(column: usize, old: &Column, (table, new): (&Table, &Column), is_copied: bool) -> Self {
        let style = match (&old.kind, &new.kind) {
            (Kind::Float, Kind::Float) => {
                Style::Float(float_limit(&new.column_type).unwrap_or(f32::INFINITY))
            }
            (Kind::Enum { labels: old }, Kind::Enum { labels }) if labels.starts_with(old) => {
                Style::Number { is_enum: true }
            }
            (Kind::Set { labels: old }, Kind::Set { labels }) if labels.starts_with(old) => {
                Style::Number { is_enum: false }
            }
            (Kind::Enum { .. } | Kind::Set { .. }, _) => Style::Labels(old.kind.clone()),
            (Kind::Geometry, _) => Style::Geometry,
            (Kind::Bit { .. } | Kind::Year, _) if is_copied => Style::Digits,
            _ => Style::Plain,
        };
        let name = quote_name(&new.name);
        let bytes_in = |charset: Charset| match new.charset == Some(charset) {
            true => format!("CAST({name} AS BINARY)"),
            false => format!("CAST(CONVERT({name} USING {charset}) AS BINARY)"),
        };
        // A collation takes many texts for equal, and a SET would be compared as a DOUBLE.
        let exact = match (&style, old.charset) {
            (Style::Number { is_enum: true }, _) => None,
            (Style::Number { is_enum: false }, _) => Some(format!("CAST({name} AS UNSIGNED)")),
            (Style::Labels(_), _) => Some(bytes_in(Charset::UTF8MB4)),
            (_, Some(charset)) => Some(bytes_in(charset)),
            // MySQL takes a FLOAT(7,2) for unequal to any number past its range, though rounding has put it there.
            _ if matches!(new.kind, Kind::Float | Kind::Double) && new.column_type.contains(',') => {
                Some(format!("{name}*1e0"))
            }
            _ => matches!(old.kind, Kind::Json | Kind::Geometry | Kind::Vector { .. })
                .then(|| format!("CAST({name} AS BINARY)")),
        };
        let is_indexed =
            table.keys.iter().flat_map(|key| &key.parts).any(|it| it.column.as_ref() == Some(&new.name));
        let is_text = old.charset.is_some() && !matches!(style, Style::Number { .. });
        let plain = (exact.is_none() || is_indexed && is_text).then(|| name.clone());
        let test = |expression| {
            // A document is compared as the text that the server makes of it.
            format!(" AND {expression}={}", if old.kind == Kind::Json { "BINARY " } else { "" }).into_bytes()
        };
        Self {
            column,
            style,
            may_tick: may_tick(new),
            assignment: format!(",{name}=").into_bytes(),
            tests: plain.into_iter().chain(exact).map(test).collect(),
            null_test: format!(" AND {name} IS NULL").into_bytes(),
            name,
        }
    }

    /// Appends the value `cell`, which replaced `old`. Returns whether that is exact.
    #[inline(always)]
    pub(super) fn write(
        &self,
        layout: &Layout,
        cell: Raw<'_>,
        old: Raw<'_>,
        purpose: Purpose,
        out: &mut Vec<u8>,
    ) -> Result<bool, Malformed> {
        match (cell, &self.style, old) {
            (Raw::Value(raw), Style::Labels(kind), _) => {
                write_labels(kind, Cursor(raw).uint(raw.len())?, out)?
            }
            (Raw::Value(raw), Style::Digits, _) => {
                out.extend(raw.iter().filter(|byte| byte.is_ascii_digit()))
            }
            (Raw::Value(raw), ..) => return layout.write_literal(self.column, raw, purpose, out),
            (Raw::Diff(diffs), _, Raw::Value(document)) => {
                return write_json_sql(document, diffs, purpose, false, out);
            }
            (Raw::Diff(_), ..) => return Err(NO_DOCUMENT),
            (Raw::Null | Raw::Absent, ..) => out.extend_from_slice(b"NULL"),
        }
        Ok(true)
    }

    /// The same for storing it, which may take another literal.
    #[inline(always)]
    pub(super) fn store(
        &self,
        layout: &Layout,
        cell: Raw<'_>,
        old: Raw<'_>,
        oddities: &mut Oddities,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        oddities.is_refused |= match (cell, &self.style) {
            (_, Style::Plain) => false,
            // MariaDB stores a -0 only if that is what a number is rounded to.
            (Raw::Value([0, 0, 0, 0x80]), Style::Float(_)) => {
                out.extend_from_slice(b"-1e-300");
                return Ok(());
            }
            (Raw::Value(&[a, b, c, d]), Style::Float(limit)) => {
                f32::from_le_bytes([a, b, c, d]).abs() == *limit
            }
            (
                Raw::Value([0] | [0, 0]),
                Style::Number { is_enum: true } | Style::Labels(Kind::Enum { .. }),
            ) => true,
            (Raw::Value([]), Style::Geometry) => true,
            _ => false,
        };
        oddities.is_inexact |= !self.write(layout, cell, old, Purpose::Store, out)?;
        Ok(())
    }
}

/// For `float(7,2)`, the FLOAT that is nearest to 99999.99.
fn float_limit(column_type: &str) -> Option<f32> {
    let (digits, decimals) = column_type.split(['(', ')']).nth(1)?.split_once(',')?;
    let (digits, decimals) = (digits.parse::<i32>().ok()?, decimals.parse::<i32>().ok()?);
    Some((10f64.powi(digits - decimals) - 10f64.powi(-decimals)) as f32)
}

fn write_labels(kind: &Kind, number: u64, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let text = match kind {
        Kind::Enum { labels } if number > 0 => labels.get(number as usize - 1).ok_or(NO_LABEL)?.clone(),
        Kind::Set { labels } => {
            let members =
                (0..64).filter(|bit| number >> bit & 1 == 1).map(|bit| labels.get(bit).map(String::as_str));
            members.collect::<Option<Vec<_>>>().ok_or(NO_LABEL)?.join(",")
        }
        _ => String::new(),
    };
    write_text_literal(text.as_bytes(), Charset::UTF8MB4, out);
    Ok(())
}
