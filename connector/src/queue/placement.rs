//! A route, fitted to the columns of one table.

use canal_binlog::Row;
use canal_model::TablePlan;

use super::canal_text;
use super::settings::PayloadFormat;
use crate::routing::{Columns, HashedText, Route, java_hash, partition_of};

pub(super) struct Placement {
    pub(super) route: Route,
    /// The partition of every row, unless `hashed` decides.
    pub(super) partition: u32,
    /// For each column, which text of its value is hashed, if any. Empty if no column is hashed.
    hashed: Vec<Option<HashedText>>,
}

impl Placement {
    /// `plan` is `None` for anything but rows.
    pub(super) fn new(mut route: Route, plan: Option<&TablePlan>, format: PayloadFormat) -> Self {
        // Each record counts a reference to this name, and the cores would fight over one count.
        route.topic = (*route.topic).into();
        let (Some(plan), Some(hash)) = (plan, &route.hash) else {
            return Self { partition: route.partition, hashed: Vec::new(), route };
        };
        // Canal compares the names in two ways.
        let is_same = |a: &str, b: &str| {
            a == b || format == PayloadFormat::Protobuf && a.to_lowercase() == b.to_lowercase()
        };
        let columns = plan.table.columns.iter();
        let chosen: Vec<bool> = match &hash.columns {
            Columns::Key => (0..columns.len()).map(|column| plan.key().is_in_primary(column)).collect(),
            Columns::Named(names) if names.is_empty() => Vec::new(),
            Columns::Named(names) => {
                columns.map(|it| names.iter().any(|name| is_same(name, &it.name))).collect()
            }
        };
        let text_of = |column| match hash.text {
            HashedText::Canals(charset) if canal_text::may_differ(plan, column, charset) => hash.text,
            _ => HashedText::Delivered,
        };
        let hashed =
            chosen.iter().enumerate().map(|(column, is_chosen)| is_chosen.then(|| text_of(column))).collect();
        Self { partition: partition_of(hash.seed, route.partitions.unwrap_or(1)), hashed, route }
    }

    #[inline]
    pub(super) fn hashes_columns(&self) -> bool {
        !self.hashed.is_empty()
    }

    #[inline]
    pub(super) fn partition_of(&self, plan: &TablePlan, row: &Row<'_>) -> u32 {
        let Some(hash) = self.route.hash.as_ref().filter(|_| self.hashes_columns()) else {
            return self.partition;
        };
        let hash = row.current().iter().fold(hash.seed, |hash, cell| match self.hashed[cell.column] {
            None => hash,
            Some(HashedText::Delivered) => hash ^ java_hash(row.text(cell)),
            Some(HashedText::Canals(charset)) => hash ^ java_hash(&canal_text::of(plan, row, cell, charset)),
        });
        partition_of(hash, self.route.partitions.unwrap_or(1))
    }
}
