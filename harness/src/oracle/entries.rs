//! Whether the entries of a store are the rows of their source.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Family, Oracle, Row, columns, difference, is_in_the_calendar, read};
use crate::TargetSession;

/// The values of one row by their names, as the store shows them: as JSON if it holds that, and otherwise as
/// text or bytes. A NULL is left out.
pub type Entry = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreKind {
    OpenSearch,
    ClickHouse,
    RedisHash,
    RedisJson,
}

impl StoreKind {
    /// The keys of a sink that choose the stand-ins which [`Oracle::compare_entries`] expects.
    pub fn stand_ins(self) -> &'static str {
        if matches!(self, Self::OpenSearch | Self::ClickHouse) { "invalid_dates = 'null'\n" } else { "" }
    }

    /// A value for a column of the type `kind`, as [`Family::selected`] shows it at the source.
    fn selected(self, kind: &str, value: &[u8]) -> Option<String> {
        let (family, text) = (Family::of(kind), str::from_utf8(value).ok());
        let is_json = matches!(self, Self::OpenSearch | Self::RedisJson);
        let is_quoted = is_json && value.starts_with(b"\"") && kind != "json";
        let text = if is_quoted { serde_json::from_slice(value).ok() } else { text.map(str::to_owned) };
        match (family, self) {
            (Family::Vector, Self::OpenSearch | Self::ClickHouse) => {
                Some(text?.replace('[', "{").replace(']', "}"))
            }
            (Family::Bytes | Family::Vector, _) if is_json => {
                BASE64_STANDARD.decode(text?).ok().map(hex::encode_upper)
            }
            (Family::Bytes | Family::Vector, _) => Some(hex::encode_upper(value)),
            (Family::Exact | Family::Bits | Family::Float, _) if is_quoted => None,
            (Family::Float, _) if kind == "float" => Some(f64::from(text?.parse::<f32>().ok()?).to_string()),
            (Family::Date, Self::OpenSearch) => Some(text?.replace('T', " ").replace("+00:00", "")),
            (Family::Time, Self::ClickHouse) => {
                let micros: i64 = text?.parse().ok()?;
                let (sign, all, fraction) =
                    (if micros < 0 { "-" } else { "" }, micros.abs() / 1_000_000, micros.abs() % 1_000_000);
                Some(format!("{sign}{:02}:{:02}:{:02}.{fraction:06}", all / 3600, all / 60 % 60, all % 60))
            }
            _ => text,
        }
    }

    /// Whether a value in its plain form looks like NULL in this store.
    fn takes_for_null(self, family: Family, text: &str) -> bool {
        match (family, self) {
            (Family::Date, Self::OpenSearch | Self::ClickHouse) => !is_in_the_calendar(text),
            (Family::Json, Self::OpenSearch | Self::RedisJson) => text == "null",
            _ => false,
        }
    }
}

impl Oracle {
    /// Fails unless `entries` are the rows of `table`, which may be a view. `source` is from [`Oracle::session_at`].
    pub async fn compare_entries(
        source: &mut TargetSession,
        table: &str,
        store: StoreKind,
        entries: Vec<Entry>,
    ) -> Result<()> {
        let columns = columns(source, table).await?;
        let families: Vec<_> = columns.values().map(|kind| Family::of(kind)).collect();
        let mut wanted = read(source, table, &columns, &families, false).await?;
        for (cell, family) in wanted.iter_mut().flat_map(|row| row.iter_mut().zip(&families)) {
            cell.take_if(|text| store.takes_for_null(*family, text));
        }
        let row = |mut entry: Entry| {
            let cell = |(name, kind): (&String, &String)| {
                let Some(value) = entry.remove(name) else { return Ok(None) };
                let text = store.selected(kind, &value);
                let text =
                    text.with_context(|| format!("{table}: {name} is no {kind}: {}", value.escape_ascii()))?;
                Ok(Some(Family::of(kind).plain(&text, false).unwrap_or(text)))
            };
            let row = columns.iter().map(cell).collect::<Result<Row>>()?;
            ensure!(entry.is_empty(), "{table} has none of the columns {:?}", entry.keys());
            Ok(row)
        };
        let mut held = entries.into_iter().map(row).collect::<Result<Vec<_>>>()?;
        wanted.sort();
        held.sort();
        ensure!(wanted == held, "{table}: {}", difference(&columns, &wanted, &held));
        Ok(())
    }
}
