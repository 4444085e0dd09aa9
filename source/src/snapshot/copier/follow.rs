//! What the stream's rows and statements do to the copy that is under way.

use std::sync::Arc;

use canal_model::RowKey;
use canal_schema::{Column, StatementKind};

use super::Copier;
use super::state::Place;
use crate::snapshot::Alteration;
use crate::snapshot::progress::Current;
use crate::snapshot::touched::{is_partial_update, partial_change, rows_of};
use crate::{Batch, Change, Error};

impl Copier {
    /// Whether `batch` must wait for the end of a table with no key.
    pub(in crate::snapshot) fn holds_back(&self, batch: &Batch) -> bool {
        self.state.copy().is_some_and(|copy| {
            (copy.is_exclusive || copy.lead.is_some())
                && (batch.is_open || copy.is_altered_in(batch) || copy.is_written_in(batch))
        })
    }

    /// Whether nothing is gained by reading past a batch that is held back.
    pub(in crate::snapshot) fn is_exclusive(&self) -> bool {
        self.state.copy().is_some_and(|copy| copy.is_exclusive)
    }

    /// Sees a batch of the stream as soon as it is read.
    pub(in crate::snapshot) fn preview(&mut self, batch: &Batch) {
        if self.state.copy_mut().is_some_and(|copy| !copy.preview(batch)) {
            self.state.end_copy();
        }
    }

    /// Sees a batch of the stream on its way, and adds the progress to its checkpoints.
    pub(in crate::snapshot) fn pass(&mut self, mut batch: Batch) -> Batch {
        self.place = Place::after(&batch);
        if let Some(mark) = batch.marks.last() {
            self.now = mark.checkpoint.clone();
        }
        if self.settings.filter.target.is_some() {
            self.queue_recopies(&batch);
        }
        if self.has_nothing() {
            return batch;
        }
        if self.settings.filter.feeds_sql_target() {
            self.doubt_cascades(&mut batch);
        }
        batch.alterations.iter().for_each(|alteration| self.follow(alteration));
        if self.is_redefined() {
            self.state.end_copy();
        }
        match self.state.copy_mut().map(|copy| copy.watch(&batch.changes)) {
            Some(Ok(false)) => drop(self.state.end_copy()),
            Some(Err(error)) => self.refuse(&error),
            None if self.may_have_moved_a_row(&batch.changes) => self.refuse(&partial_change()),
            Some(Ok(true)) | None => {}
        }
        // All that a batch can do to the progress is to take it back, which is true at its earlier marks too.
        if !batch.marks.is_empty() {
            self.restamp();
            batch.marks.iter_mut().for_each(|mark| mark.checkpoint.snapshot.clone_from(&self.stamp));
        }
        batch
    }

    /// Whether the table that is being copied has another definition now.
    fn is_redefined(&self) -> bool {
        self.state.copy().is_some_and(|copy| {
            let known = self.inventory.table(&self.now.context.schema.catalog, &copy.query().name);
            known.is_none_or(|table| !Arc::ptr_eq(table, &copy.query().table))
        })
    }

    fn restart_table(&mut self) {
        if let Some(current) = self.progress.jobs.first_mut().and_then(|job| job.current.as_mut()) {
            *current = Current::new(current.table.clone());
        }
        self.state.end_copy();
        self.table_clock = None;
    }

    /// A change that was not logged whole may have moved a row behind the last key.
    fn refuse(&mut self, error: &Error) {
        self.restart_table();
        self.fail(error);
    }

    /// For the times when no chunk is under way, such as a pause.
    fn may_have_moved_a_row(&self, changes: &[Change]) -> bool {
        let current = self.progress.jobs.first().and_then(|job| job.current.as_ref());
        let dialect = self.read_position.borrow().as_ref().map(|it| it.server.facts.dialect);
        current.filter(|it| it.after.is_some()).zip(dialect).is_some_and(|(current, dialect)| {
            rows_of(&current.table, dialect, changes).any(|(plan, rows)| is_partial_update(plan, rows))
        })
    }

    fn follow(&mut self, alteration: &Alteration) {
        let Some(job) = self.progress.jobs.first_mut() else { return };
        let (statement, kind) = (&alteration.0, alteration.0.kind());
        if !alteration.is_dml() {
            self.figures.tables = None;
        }
        if matches!(kind, StatementKind::Rename | StatementKind::AlterTable) && statement.tables().count() > 1
        {
            statement.tables().for_each(|name| job.revisit(name));
        }
        let Some(current) = job.current.as_ref().filter(|it| alteration.names(&it.table)) else { return };
        if alteration.is_dml() {
            if self.state.copy().is_some() || current.after.is_some() {
                self.refuse(&partial_change());
            }
            return;
        }
        self.state.end_copy();
        self.table_clock = None;
        self.inventory.forget_definition();
        // The catalog may not know a collation, so any ALTER may have changed the order of a text key.
        let is_unsettled = |column: &Column| column.charset.is_some() || statement.may_refill(&column.name);
        let table = self.inventory.table(&self.now.context.schema.catalog, &current.table);
        let mariadb = self.read_position.borrow().as_ref().is_some_and(|it| it.server.facts.dialect.mariadb);
        if kind == StatementKind::AlterTable
            && table.is_none_or(|it| {
                RowKey::for_paging(it, mariadb)
                    .columns()
                    .iter()
                    .any(|&place| is_unsettled(&it.columns[place]))
            })
        {
            self.restart_table();
        }
    }
}
