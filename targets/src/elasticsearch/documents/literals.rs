//! Cells as SQL that stays a value. No I/O.

use canal_charset::Charset;
use canal_model::sql::quote_name;
use canal_schema::{Column, Kind, TableName};

use crate::cells::Cell;
use crate::elasticsearch::values::is_number;
use crate::field::is_binary;

const NULL: &str = "NULL";

/// Whether its values come back from a SELECT as the same cells, and equal their literals.
pub(super) fn is_exact(column: &Column) -> bool {
    use Kind::*;
    !matches!(column.kind, Float | Double | Bit { .. } | Timestamp { .. } | Json | Geometry | Vector { .. })
}

/// Whether any expression gives the same for its literal as for the column.
pub(super) fn is_like_its_literal(column: &Column) -> bool {
    is_exact(column)
        && !matches!(column.kind, Kind::Enum { .. } | Kind::Set { .. } | Kind::Year)
        && !column.column_type.contains("zerofill")
}

/// Appends a cell of `kind`, for a comparison with the column `against`.
#[inline]
pub(super) fn push_literal(kind: &Kind, cell: Cell<'_>, against: &Column, out: &mut String) {
    let Some(value) = cell else { return out.push_str(NULL) };
    let plain = str::from_utf8(value).ok().filter(|text| {
        !text.is_empty()
            && !text.contains("--")
            && text.bytes().all(|it| it.is_ascii_digit() || b"+-.e: ".contains(&it))
    });
    let typed = match (kind, plain) {
        (_, Some(number)) if is_number(kind) => return out.push_str(number),
        (Kind::Date, Some(text)) => format!("CAST('{text}' AS DATE)"),
        (Kind::Time { precision }, Some(text)) => format!("CAST('{text}' AS TIME({precision}))"),
        (Kind::DateTime { precision }, Some(text)) => format!("CAST('{text}' AS DATETIME({precision}))"),
        (Kind::Timestamp { .. }, Some(text)) => format!("CONVERT_TZ('{text}', '+00:00', @@time_zone)"),
        _ if is_binary(kind) => format!("_binary x'{}'", hex::encode(value)),
        // The server refuses to compare a column with a character that its charset lacks.
        _ if let (Some(charset), Some(collation)) = (against.charset, &against.collation)
            && charset != Charset::UTF8MB4 =>
        {
            let (text, charset, collation) =
                (hex::encode(value), charset.name(), quote_name(collation.name()));
            format!("CONVERT(_utf8mb4 x'{text}' USING {charset}) COLLATE {collation}")
        }
        _ => format!("_utf8mb4 x'{}'", hex::encode(value)),
    };
    out.push_str(&typed);
}

/// Appends such as `(1, 2)`. Each value is as for [`push_literal`].
#[inline]
pub(super) fn push_tuple<'a>(
    values: impl Iterator<Item = (&'a Kind, Cell<'a>, &'a Column)>,
    out: &mut String,
) {
    for (number, (kind, cell, against)) in values.enumerate() {
        out.push(if number == 0 { '(' } else { ',' });
        push_literal(kind, cell, against, out);
    }
    out.push(')');
}

/// Such as ``"`t`.`a`, `t`.`b`"``. An empty `alias` leaves them unqualified.
pub(super) fn listed(alias: &str, columns: &[impl AsRef<str>]) -> String {
    let prefix = if alias.is_empty() { String::new() } else { quote_name(alias) + "." };
    columns.iter().map(|name| format!("{prefix}{}", quote_name(name.as_ref()))).collect::<Vec<_>>().join(", ")
}

pub(super) fn quoted(table: &TableName) -> String {
    format!("{}.{}", quote_name(&table.database), quote_name(&table.table))
}

/// A test that `columns`, which are [`listed`], are one of `tuples`, in which NULL equals NULL.
pub(super) fn among(columns: &str, tuples: &[&str]) -> String {
    let (with_null, whole): (Vec<&str>, Vec<&str>) = tuples.iter().partition(|tuple| tuple.contains(NULL));
    let first =
        if whole.is_empty() { "FALSE".to_owned() } else { format!("({columns}) IN ({})", whole.join(",")) };
    format!(
        "({})",
        with_null.iter().fold(first, |test, tuple| test + &format!(" OR ({columns}) <=> {tuple}"))
    )
}
