//! What is selected, and the part of that which the decoder leaves to do.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use canal_binlog::Rows;
use canal_model::search::{Opening, Search};
use canal_model::{Batch, Body, Change, Condition, FilterSettings, Finder, TablePlan, ValueSettings};
use canal_schema::{StatementKind, TableName};
use foldhash::HashMap;

use crate::chunk::{Chunk, damage_of, is_picked};
use crate::with_own_remedy;

pub struct Selection {
    pub search: Search,
    /// The tables and the operations.
    pub filter: FilterSettings,
    pub values: ValueSettings,
    /// A row is picked if it meets this before its change or after it.
    pub condition: Option<Condition>,
}

impl Selection {
    /// The filter for the decoder, and the picker for its batches.
    pub fn split(self) -> (FilterSettings, ValueSettings, Picker) {
        let Self { mut search, mut filter, values, condition } = self;
        search.only_counts &= condition.is_none();
        let picker = Picker {
            sifts: condition.is_some()
                || filter.skip_inserts
                || filter.skip_updates
                || filter.skip_deletes
                || filter.skip_ddl,
            keeps_statements: !std::mem::take(&mut filter.skip_ddl),
            keeps_inserts: !filter.skip_inserts,
            keeps_updates: !filter.skip_updates,
            keeps_deletes: !filter.skip_deletes,
            has_table_filter: !(filter.tables.is_empty() && filter.exclude_tables.is_empty()),
            missing: search.only.as_ref().map(|only| only.count()),
            condition,
            values: values.clone(),
            ..Picker::default()
        };
        filter.search = Some(Arc::new(search));
        (filter, values, picker)
    }
}

#[derive(Default)]
pub struct Picker {
    condition: Option<Condition>,
    values: ValueSettings,
    keeps_statements: bool,
    keeps_inserts: bool,
    keeps_updates: bool,
    keeps_deletes: bool,
    /// It has anything to take out.
    sifts: bool,
    has_table_filter: bool,
    /// For each table, the last plan and what finds its rows.
    finders: HashMap<TableName, (Arc<TablePlan>, Option<Finder>)>,
    /// Whether any table had the columns of the condition; `None` until rows come.
    has_fitted: Option<bool>,
    warned_of: BTreeSet<TableName>,
    /// How many of the transactions that were named have not come yet.
    missing: Option<u64>,
    is_over: bool,
    is_open: bool,
    has_picked: bool,
}

impl Picker {
    pub(crate) fn pick(&mut self, batch: Batch) -> Result<Chunk> {
        let Batch { changes, mut found, doubts, is_open, .. } = batch;
        for doubt in doubts {
            tracing::warn!("{}", with_own_remedy(&doubt).unwrap_or(doubt));
        }
        self.missing = self.missing.map(|count| count.saturating_sub(found.count));
        self.is_over |= found.is_over;
        if let Some(Change { origin, .. }) = changes.first().filter(|_| found.openings.is_empty()) {
            // The rows of a snapshot are no transaction of the binlog.
            let (position, time) = (origin.position(), u64::from(origin.timestamp) * 1_000_000);
            found.openings.push(Opening { after: 0, position, gtid: None, time, thread_id: 0, sql_mode: 0 });
        }
        let continues = std::mem::replace(&mut self.is_open, is_open);
        let mut chunk = Chunk { changes, openings: found.openings, ddl: found.ddl, continues, is_open };
        if self.sifts {
            self.sift(&mut chunk)?;
        }
        self.has_picked = self.has_picked || chunk.changes.iter().any(is_picked);
        Ok(chunk)
    }

    /// Whether nothing that is selected can follow.
    pub fn is_done(&self) -> bool {
        self.is_over || self.missing == Some(0)
    }

    /// Whether a part of a transaction has been picked, and the rest is to come.
    pub fn is_in_transaction(&self) -> bool {
        self.is_open
    }

    fn sift(&mut self, chunk: &mut Chunk) -> Result<()> {
        let (mut kept, mut openings) = (Vec::new(), chunk.openings.iter_mut().peekable());
        // The text of a statement is kept only with some of its rows.
        let mut text = None;
        for (index, change) in std::mem::take(&mut chunk.changes).into_iter().enumerate() {
            while let Some(opening) = openings.next_if(|opening| opening.after == index) {
                opening.after = kept.len();
                text = None;
            }
            match &change.body {
                Body::Rows(plan, rows) => {
                    let found = self.find(&change, plan, rows)?;
                    kept.extend(text.take_if(|_| !found.is_empty()));
                    kept.extend(found.into_iter().map(|rows| Change {
                        origin: change.origin.clone(),
                        gtids: change.gtids.clone(),
                        body: Body::Rows(plan.clone(), rows),
                    }));
                }
                Body::Statement(_) if !is_picked(&change) => text = Some(change),
                Body::Statement(statement) if !statement.kind.is_none_or(|kind| self.keeps(kind)) => {}
                _ => kept.push(change),
            }
        }
        openings.for_each(|opening| opening.after = kept.len());
        chunk.changes = kept;
        Ok(())
    }

    /// A write that is logged as SQL text counts as its operation too, and no condition can rule it out. With a
    /// condition, only the statements count that can change rows without logging them.
    fn keeps(&self, kind: StatementKind) -> bool {
        use StatementKind::{CreateIndex, CreateTable, Delete, DropIndex, Insert, Update};
        match kind {
            Insert if self.keeps_inserts => true,
            Update if self.keeps_updates => true,
            Delete if self.keeps_deletes => true,
            CreateTable | CreateIndex | DropIndex if self.condition.is_some() => false,
            _ => self.keeps_statements,
        }
    }

    fn find(&mut self, change: &Change, plan: &Arc<TablePlan>, rows: &Rows) -> Result<Vec<Rows>> {
        let Some(condition) = &self.condition else { return Ok(vec![rows.clone()]) };
        if !self.finders.get(&plan.name).is_some_and(|(last, _)| Arc::ptr_eq(last, plan)) {
            let finder = Finder::new(condition, plan, &self.values.time_zone.0)?;
            *self.has_fitted.get_or_insert_default() |= finder.is_some();
            let fits = finder.is_some();
            let earlier = self.finders.insert(plan.name.clone(), (plan.clone(), finder));
            if earlier.is_some_and(|(_, finder)| finder.is_some() != fits) {
                tracing::warn!(
                    "{} has the columns of --where only {} {}, so its other rows are left out; select those by the names of their time",
                    plan.name,
                    if fits { "from" } else { "before" },
                    change.origin.position()
                );
            }
        }
        let Some((_, Some(finder))) = self.finders.get(&plan.name) else { return Ok(Vec::new()) };
        if let Some(column) = finder.unlogged(rows).filter(|_| self.warned_of.insert(plan.name.clone())) {
            tracing::warn!(
                "rows of {} were logged without `{}`, first at {}, so --where cannot find them; test their key",
                plan.name,
                plan.table.columns[column].name,
                change.origin.position()
            );
        }
        Ok(finder.find(rows).map_err(damage_of(change))?)
    }

    /// Fails if the selection names what the binlog does not have.
    pub fn check(&self) -> Result<()> {
        if let Some(count @ 1..) = self.missing {
            bail!(
                "the binlog that was read lacks {count} of the transactions of --transactions. Name each by the GTID \
                 or the position that `canal history` shows for it"
            );
        }
        if self.has_fitted == Some(false) {
            bail!("no table with selected rows has all the columns that --where names");
        }
        Ok(())
    }

    /// Why nothing was picked, if so.
    pub fn silence(&self, is_of_files: bool) -> Option<String> {
        let place = if is_of_files { "these files" } else { "the server's binlog" };
        (!self.has_picked).then(|| match self.has_table_filter {
            true => {
                format!("no change in {place} passes the filter, which must match the whole of schema.table")
            }
            false => format!("no change in {place} is selected"),
        })
    }
}
