//! A table map beside a table definition: checking one against the other, and deriving one.

use std::collections::BTreeSet;
use std::sync::Arc;

use canal_charset::Charset;
use canal_schema::{Collation, Column, Dialect, Key, Kind, Table};

use crate::TableMap;
use crate::table_map::{MappedColumn, Stored};

const GEOMETRY_TYPES: [&str; 8] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geomcollection",
];

/// How a definition differs from the binlog's account of the table.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(String);

impl TableMap {
    /// Compares all that the server logged with `table`.
    pub fn check(&self, table: &Table) -> Result<(), Mismatch> {
        let (logged, known) = (self.columns.len(), table.columns.len());
        // Some versions leave their trailing internal columns out of the log.
        if table.columns.get(logged..).is_none_or(|rest| rest.iter().any(|column| !column.internal)) {
            return Err(Mismatch(format!("the binlog has {logged} columns, the definition has {known}")));
        }
        for (index, (mapped, column)) in self.columns.iter().zip(&table.columns).enumerate() {
            if let Some(difference) = difference(mapped, column).filter(|_| !column.internal) {
                let Column { name, column_type, .. } = column;
                let number = index + 1;
                return Err(Mismatch(format!(
                    "column {number} is `{name}` {column_type} in the definition, but the binlog has {difference}"
                )));
            }
        }
        Ok(())
    }

    /// The table as full row metadata describes it, if the map has that and it differs from `known`. The
    /// metadata lacks display widths and MariaDB's own types, so columns that agree with it stay as known.
    pub fn definition(&self, dialect: Dialect, known: Option<&Table>) -> Option<Table> {
        let has_known_key = known.is_some_and(|known| self.has_key_of(known));
        if has_known_key && known.is_some_and(|known| self.check(known).is_ok()) {
            return None;
        }
        let column = |mapped: &MappedColumn| {
            let namesake = known.zip(mapped.name.as_ref()).and_then(|(known, name)| known.column(name));
            let agreeing = namesake.filter(|column| difference(mapped, column).is_none());
            let mut column = agreeing.cloned().or_else(|| derive(mapped, dialect))?;
            column.primary_key =
                mapped.primary_key && (!has_known_key || namesake.is_none_or(|it| it.primary_key));
            Some(column)
        };
        self.columns.iter().map(column).collect::<Option<_>>().map(Table::from_columns)
    }

    /// For a table with no primary key, a server logs the unique key that stands in for it.
    fn has_key_of(&self, table: &Table) -> bool {
        let members = self.columns.iter().filter(|mapped| mapped.primary_key);
        let logged: BTreeSet<_> = members.map(|mapped| mapped.name.as_ref()).collect();
        let is_logged = |key: &Key| logged == key.parts.iter().map(|part| part.column.as_ref()).collect();
        match table.primary_key() {
            Some(key) => is_logged(key),
            None => logged.is_empty() || table.unique_keys().any(is_logged),
        }
    }

    /// MariaDB's `COLUMN_TYPE` tells how a temporal column is stored, which only a table map reveals.
    pub fn mark_old_temporals(&self, table: &mut Arc<Table>) {
        for (index, mapped) in self.columns.iter().enumerate().take(table.columns.len()) {
            let is_old =
                matches!(mapped.stored, Stored::OldTime | Stored::OldDateTime | Stored::OldTimestamp);
            if table.columns[index].is_old_temporal() != is_old {
                Arc::make_mut(table).columns[index].set_old_temporal(is_old);
            }
        }
    }
}

pub(crate) fn difference(mapped: &MappedColumn, column: &Column) -> Option<String> {
    if let Some(name) = mapped.name.as_ref().filter(|name| **name != column.name) {
        return Some(format!("the name `{name}`"));
    }
    if !stores(mapped.stored, column) {
        return Some(format!("a column stored as {:?}", mapped.stored));
    }
    if matches!(mapped.stored, Stored::Int { .. }) && mapped.unsigned == Some(!column.unsigned) {
        return Some(if column.unsigned { "a signed column" } else { "an unsigned column" }.to_owned());
    }
    if let Some(charset) =
        mapped.charset().filter(|logged| *logged != column.charset.unwrap_or(Charset::BINARY))
    {
        return Some(format!("the charset {}", charset.name()));
    }
    match (&column.kind, labels(mapped)) {
        (Kind::Enum { labels } | Kind::Set { labels }, Some(logged)) if logged != *labels => {
            Some(format!("the labels {logged:?}"))
        }
        _ => None,
    }
}

/// Whether a server stores `column` in this way.
fn stores(stored: Stored, column: &Column) -> bool {
    let bytes_of = |length: u32| length.saturating_mul(column.charset.map_or(1, Charset::max_len));
    match (stored, &column.kind) {
        (Stored::Fixed { max_bytes }, Kind::Char { length } | Kind::Binary { length }) => {
            max_bytes == bytes_of(*length)
        }
        (Stored::Fixed { max_bytes: 16 }, Kind::Uuid | Kind::Inet6)
        | (Stored::Fixed { max_bytes: 4 }, Kind::Inet4) => true,
        (
            Stored::Varying { max_bytes, compressed },
            Kind::VarChar { length } | Kind::VarBinary { length },
        ) => max_bytes == bytes_of(*length).saturating_add(compressed.into()),
        (
            Stored::Blob { length_bytes: logged, .. },
            Kind::Text { length_bytes } | Kind::Blob { length_bytes },
        ) => logged == *length_bytes,
        (Stored::Enum { bytes }, Kind::Enum { labels }) => bytes == if labels.len() < 256 { 1 } else { 2 },
        (Stored::Set { bytes }, Kind::Set { labels }) => {
            usize::from(bytes) == if labels.len() > 32 { 8 } else { labels.len().div_ceil(8) }
        }
        (Stored::OldTime, Kind::Time { precision })
        | (Stored::OldDateTime, Kind::DateTime { precision })
        | (Stored::OldTimestamp, Kind::Timestamp { precision }) => *precision <= 6,
        (Stored::Vector { .. }, Kind::Vector { .. }) => true,
        // MariaDB logs it as a VARBINARY.
        (Stored::Varying { max_bytes, compressed: false }, Kind::Vector { dimensions }) => {
            max_bytes == dimensions.saturating_mul(4)
        }
        (stored, kind) => plain_kind(stored).as_ref() == Some(kind),
    }
}

/// The type of a column whose storage says all about it.
fn plain_kind(stored: Stored) -> Option<Kind> {
    Some(match stored {
        Stored::Int { bytes: 1 } => Kind::TinyInt,
        Stored::Int { bytes: 2 } => Kind::SmallInt,
        Stored::Int { bytes: 3 } => Kind::MediumInt,
        Stored::Int { bytes: 4 } => Kind::Int,
        Stored::Int { .. } => Kind::BigInt,
        Stored::Float => Kind::Float,
        Stored::Double => Kind::Double,
        Stored::Decimal { precision, scale } => Kind::Decimal { precision, scale },
        Stored::Bit { bits } => Kind::Bit { bits },
        Stored::Year => Kind::Year,
        Stored::Date => Kind::Date,
        Stored::Time { precision } => Kind::Time { precision },
        Stored::DateTime { precision } => Kind::DateTime { precision },
        Stored::Timestamp { precision } => Kind::Timestamp { precision },
        Stored::Json { .. } => Kind::Json,
        Stored::Geometry { .. } => Kind::Geometry,
        _ => return None,
    })
}

fn labels(mapped: &MappedColumn) -> Option<Vec<String>> {
    // The server describes the labels of a binary column as if they were UTF-8.
    let charset = mapped
        .charset()
        .map(|charset| if charset == Charset::BINARY { Charset::UTF8MB4 } else { charset })?;
    Some(mapped.labels.as_ref()?.iter().map(|label| charset.decode(label).into_owned()).collect())
}

pub(crate) fn derive(mapped: &MappedColumn, dialect: Dialect) -> Option<Column> {
    let name = mapped.name.as_deref()?;
    let text = mapped.charset().filter(|charset| *charset != Charset::BINARY);
    let is_text = || mapped.charset().map(|_| text.is_some());
    let characters = |bytes: u32| bytes / text.map_or(1, Charset::max_len);
    let kind = match mapped.stored {
        Stored::Fixed { max_bytes } if is_text()? => Kind::Char { length: characters(max_bytes) },
        Stored::Fixed { max_bytes } => Kind::Binary { length: max_bytes },
        Stored::Varying { max_bytes, compressed } => {
            let length = characters(max_bytes.saturating_sub(compressed.into()));
            if is_text()? { Kind::VarChar { length } } else { Kind::VarBinary { length } }
        }
        Stored::Blob { length_bytes, .. } if is_text()? => Kind::Text { length_bytes },
        Stored::Blob { length_bytes, .. } => Kind::Blob { length_bytes },
        Stored::Enum { .. } => Kind::Enum { labels: labels(mapped)? },
        Stored::Set { .. } => Kind::Set { labels: labels(mapped)? },
        Stored::Vector { .. } => Kind::Vector { dimensions: mapped.dimensions?.try_into().ok()? },
        Stored::OldTime if !dialect.mariadb => Kind::Time { precision: 0 },
        Stored::OldDateTime if !dialect.mariadb => Kind::DateTime { precision: 0 },
        Stored::OldTimestamp if !dialect.mariadb => Kind::Timestamp { precision: 0 },
        Stored::Array => Kind::Json,
        stored => plain_kind(stored)?,
    };
    let unsigned = mapped.unsigned == Some(true) && kind != Kind::Year;
    let mut column = Column::new(name, kind, unsigned, text, dialect);
    if let Some(geometry) = mapped.geometry.and_then(|code| GEOMETRY_TYPES.get(code as usize)) {
        let spelled_out = dialect.mariadb && *geometry == "geomcollection";
        column.column_type = if spelled_out { "geometrycollection" } else { geometry }.to_owned();
    }
    column.nullable = mapped.nullable;
    column.collation = column.charset.and_then(|_| Collation::from_id(mapped.collation?.try_into().ok()?));
    column.internal = name.starts_with(if dialect.mariadb { "DB_ROW_HASH_" } else { "!hidden!" });
    Some(column)
}
