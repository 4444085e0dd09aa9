//! What stands in for a masked value, and keeping a mask on its column.

use std::ops::Range;
use std::sync::Arc;

use canal_binlog::State;
use canal_charset::Charset;
use canal_schema::{
    Catalog, Collation, Column, ColumnDefault, Definition, Kind, Statement, Table, TableName,
};
use ring::hmac;

use super::{Masks, absent, place_of};
use crate::scanner::{Result, Scanner};
use crate::{FilterError, FilterSettings, RowKey, Secret, TablePlan};

const STARS: &[u8] = b"****";
const HASH_CHARS: usize = 64;
const MAX_SHOWN_CHARS: usize = 64;
/// Whoever knows one value and its hash can try secrets at leisure.
const MIN_SECRET_LEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    Stars,
    Null,
    /// Stars, and this many of the last characters.
    Last(usize),
    Hash,
}

impl Method {
    pub(super) fn parse(scanner: &mut Scanner<'_>) -> Result<Self> {
        let read = |word: &str| match &*word.to_ascii_lowercase() {
            "stars" => Some(Self::Stars),
            "null" => Some(Self::Null),
            "hash" => Some(Self::Hash),
            word => word
                .strip_prefix("last")?
                .parse()
                .ok()
                .filter(|it| (1..=MAX_SHOWN_CHARS).contains(it))
                .map(Self::Last),
        };
        if !scanner.sign("=") {
            return Ok(Self::Stars);
        }
        let choices = || format!("stars, hash, null or a word from last1 to last{MAX_SHOWN_CHARS}");
        scanner.word(read).ok_or_else(|| scanner.expected(&choices()))
    }

    /// Only a hash keeps the keys of different rows apart.
    pub(super) fn check_key(self, table: &TableName, column: &Column) -> Result<()> {
        if self == Self::Hash || !column.primary_key {
            return Ok(());
        }
        Err(FilterError(format!(
            "`{}` is in the primary key of {table}, and its mask would give different rows one key; use `hash`",
            column.name
        )))
    }

    /// Gives the column at `index` the type of what stands in for it.
    fn retype(self, table: &mut Table, index: usize) {
        let column = &mut table.columns[index];
        if self != Self::Hash {
            table.keys.retain(|key| key.parts.iter().all(|part| part.column.as_ref() != Some(&column.name)));
        }
        if column.default != ColumnDefault::None {
            // The declared default is a value of the column, and may not fit the stand-in's type.
            column.default = ColumnDefault::Unknown;
        }
        match self.length() {
            Some(length) => {
                column.kind = Kind::VarChar { length: length as u32 };
                column.column_type = format!("varchar({length})");
                column.unsigned = false;
                column.charset = Some(Charset::UTF8MB4);
                column.collation = Some(Collation::binary_of(Charset::UTF8MB4));
            }
            None => column.nullable = true,
        }
    }

    /// The most characters that it gives; `None` if it gives no text.
    fn length(self) -> Option<usize> {
        match self {
            Self::Stars => Some(STARS.len()),
            Self::Null => None,
            Self::Last(count) => Some(STARS.len() + count),
            Self::Hash => Some(HASH_CHARS),
        }
    }
}

/// The key's `Debug` shows only its algorithm.
#[derive(Debug)]
struct Mask(Method, hmac::Key);

impl canal_binlog::Mask for Mask {
    fn append(&self, text: &mut Vec<u8>, value: Range<usize>) -> State {
        match self.0 {
            Method::Null => return State::Null,
            Method::Stars => text.extend_from_slice(STARS),
            Method::Last(count) => {
                let mut starts = value.clone().rev().filter(|&at| text[at] & 0xc0 != 0x80);
                // A value that short would be shown whole.
                let start = starts.nth(count - 1).filter(|&at| at > value.start).unwrap_or(value.end);
                text.extend_from_slice(STARS);
                text.extend_from_within(start..value.end);
            }
            Method::Hash => {
                let mut digits = [0; HASH_CHARS];
                hex::encode_to_slice(hmac::sign(&self.1, &text[value]), &mut digits)
                    .expect("SHA-256 has 32 bytes");
                text.extend_from_slice(&digits);
            }
        }
        State::Value
    }

    fn needs_value(&self) -> bool {
        !matches!(self.0, Method::Null | Method::Stars)
    }
}

impl Masks {
    pub(super) fn check_secret(&self, secret: &Secret) -> Result<()> {
        let hashes = self.0.all().flatten().any(|(_, method)| *method == Method::Hash);
        if hashes && secret.expose().len() < MIN_SECRET_LEN {
            return Err(FilterError(format!(
                "a mask that hashes needs a secret of {MIN_SECRET_LEN} bytes or more; set one, such as \
                 `openssl rand -hex 32` prints"
            )));
        }
        Ok(())
    }

    /// Masks the plan's values, and gives its columns the types of what stands in for them. Returns the
    /// columns whose stand-in depends on the value.
    pub(super) fn apply(&self, plan: &mut TablePlan, secret: &Secret) -> Result<Vec<usize>> {
        const REMEDY: &str =
            "correct the mask. If DDL adds, drops or renames the column, put `?` behind each of its names";
        self.check_secret(secret)?;
        let (mut masked, mut derived) = (Vec::new(), Vec::new());
        for &(ref named, method) in self.0.of(&plan.name)?.into_iter().flatten() {
            let index = match place_of(&plan.table, &named.name) {
                Some(index) if !masked.contains(&index) => index,
                None if !named.is_optional => return Err(absent(&plan.name, &named.name, "a mask", REMEDY)),
                _ => continue,
            };
            masked.push(index);
            if !plan.layout.wanted().any(|wanted| wanted == index) {
                continue;
            }
            method.check_key(&plan.name, &plan.table.columns[index])?;
            method.retype(Arc::make_mut(&mut plan.table), index);
            derived.extend(matches!(method, Method::Hash | Method::Last(_)).then_some(index));
            let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes());
            plan.layout.mask(index, Box::new(Mask(method, key)));
            plan.key = RowKey::of(&plan.table);
        }
        Ok(derived)
    }

    /// As [`Self::apply`], for a definition alone. Returns the places of the masked columns. A mask that does
    /// not fit is passed over, since it stops the table's rows.
    pub(crate) fn retype(&self, name: &TableName, table: &mut Table) -> Result<Vec<usize>> {
        let mut masked = Vec::new();
        for (named, method) in self.0.of(name)?.into_iter().flatten() {
            if let Some(index) = place_of(table, &named.name).filter(|index| !masked.contains(index)) {
                method.retype(table, index);
                masked.push(index);
            }
        }
        Ok(masked)
    }

    pub(super) fn columns(&self, table: &TableName) -> Result<impl Iterator<Item = &str>> {
        Ok(self.0.of(table)?.into_iter().flatten().map(|(named, _)| &*named.name))
    }
}

impl FilterSettings {
    /// Refuses a statement that renames a masked column, or its table, out of the masks' reach.
    #[doc(hidden)]
    pub fn check_renames(&self, statement: &Statement, before: &Catalog) -> Result<()> {
        let masks = &self.rows.masks;
        for table in statement.tables().filter(|_| !masks.is_empty()) {
            for column in masks.columns(table)? {
                if matches!(before.table(table), Some(Definition::Known(it)) if it.column(column).is_none()) {
                    continue;
                }
                let (new_table, new_column) = statement.names_after(table, column);
                let is_sent = self.passes(&new_table.database, &new_table.table)?
                    && self.keeps_column(&new_table.database, &new_table.table, new_column);
                if is_sent
                    && !masks.columns(new_table)?.any(|it| it.to_lowercase() == new_column.to_lowercase())
                {
                    return Err(FilterError(format!(
                        "the masked column `{column}` of {table} becomes `{new_column}` of {new_table}, which no mask \
                         names; mask it under both names, with `?` behind each, or filter it out"
                    )));
                }
            }
        }
        Ok(())
    }
}
