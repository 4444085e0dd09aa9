//! What a snapshot does beyond the usual for a target, whose copy must end up exact.

use std::collections::BTreeSet;
use std::sync::Arc;

use canal_binlog::Operation;
use canal_model::RowKey;
use canal_model::target::{Ancestors, Revision, Shape, references_from, spoilt_by_repeats};
use canal_schema::{Definition, ForeignKey, ReferenceAction, TableName};

use super::Copier;
use super::state::State;
use crate::snapshot::progress::{Job, Selection};
use crate::snapshot::query::Query;
use crate::{Batch, Body, Change, Error, FilterSettings, Result};

/// What a target must do before the first rows of a table; nothing for other consumers.
pub(super) fn start_of(query: &Query, job: &Job, filter: &FilterSettings) -> Result<Vec<Revision>> {
    if filter.target.is_none() {
        return Ok(Vec::new());
    }
    let shape = Arc::new(Shape::new(&query.name, &query.table, filter).map_err(Error::definite)?);
    let (has_key, is_whole) = (!shape.key.is_empty(), job.request.condition.is_empty());
    if !has_key && !is_whole {
        return Err(Error::definite(
            "it has no key, so a target cannot tell which rows the copied ones replace; cancel the snapshot, and \
             order one without a condition",
        ));
    }
    // A store keeps no record of what it had before, and that may be somebody else's.
    let is_spared = job.is_first_copy() && !filter.feeds_sql_target();
    Ok(vec![if is_spared || has_key && (job.is_recopy && !job.empties || !is_whole) {
        Revision::Create(shape)
    } else {
        Revision::Reload { shape, is_by_statement: false }
    }])
}

impl Copier {
    /// Queues the tables whose rows a target cannot work out from `batch`.
    pub(super) fn queue_recopies(&mut self, batch: &Batch) {
        if batch.steps_back {
            let (schema, filter) = (self.now.context.schema.clone(), self.settings.filter.clone());
            spoilt_by_repeats(&schema.catalog, &filter)
                .for_each(|name| self.recopy(name, false, "changes of it may repeat"));
        }
        for change in &batch.changes {
            let Body::Statement(statement) = &change.body else { continue };
            if self.rebuild_documents(&statement.revisions) {
                continue;
            }
            for revision in &statement.revisions {
                let queued =
                    |name| self.progress.jobs.iter().find(|it| it.is_recopy && it.renamed.contains(name));
                let (name, empties) = match revision {
                    Revision::Recopy(name) => (name, false),
                    Revision::Doubt(name) => (name, true),
                    Revision::Rename { from, to } if let Some(job) = queued(&from.source) => {
                        (&to.source, job.empties)
                    }
                    _ => continue,
                };
                self.recopy(name, empties, "its values do not follow from a statement");
            }
        }
    }

    /// Queues the main tables of the documents that a statement has outdated. False if the target keeps none.
    fn rebuild_documents(&mut self, revisions: &[Revision]) -> bool {
        let Some(rules) = self.settings.filter.target.clone().filter(|it| !it.documents.is_empty()) else {
            return false;
        };
        let schema = self.now.context.schema.clone();
        for tables in rules.documents.iter().filter(|tables| tables.are_outdated_by(revisions)) {
            for (name, _) in schema.catalog.tables().filter(|(name, _)| tables.is_main(name)) {
                let empties = revisions.contains(&Revision::Doubt(name.clone()));
                self.recopy(name, empties, "a statement has changed its documents");
            }
        }
        true
    }

    fn recopy(&mut self, name: &TableName, empties: bool, reason: &str) {
        tracing::info!("{name} is copied again, since {reason}");
        self.progress.recopy(name, empties);
        self.figures.tables = None;
        if matches!(self.state, State::Idle) && !self.progress.paused {
            self.state = State::Preparing;
        }
    }

    /// Warns of a cascade in `batch` that a target cannot apply whole, since a table is only partly copied.
    pub(super) fn doubt_cascades(&self, batch: &mut Batch) {
        let may_cascade =
            |change: &Change| matches!(&change.body, Body::Rows(_, rows) if rows.hides_cascades());
        let Some(job) = self.progress.jobs.first().filter(|_| batch.changes.iter().any(may_cascade)) else {
            return;
        };
        let current = job.current.iter().map(|current| &current.table);
        let names: BTreeSet<_> = current.chain(self.progress.recopied()).collect();
        for name in names.into_iter().filter(|name| self.spoils_cascade(job, name, &batch.changes)) {
            batch.doubts.push(format!(
                "a foreign key has cascaded through {name} while that was being copied, so the target may have missed \
                 some of its effects; run `canal verify --repair` once the snapshot has ended"
            ));
        }
    }

    fn spoils_cascade(&self, job: &Job, name: &TableName, changes: &[Change]) -> bool {
        let catalog = &self.now.context.schema.catalog;
        let (Some(Definition::Known(table)), ancestors) = (catalog.table(name), Ancestors::of(catalog, name))
        else {
            return false;
        };
        let cascades: Vec<_> = changes
            .iter()
            .filter(|_| !ancestors.is_empty())
            .filter_map(|it| ancestors.cascade_of(it))
            .collect();
        let Some(Ok(selection)) =
            (!cascades.is_empty()).then(|| Selection::new(&job.request, &self.settings.filter))
        else {
            return false;
        };
        let key = RowKey::of(table);
        let is_in_key =
            |column: &String| table.place_of(column).is_some_and(|it| key.columns().contains(&it));
        let moves =
            |it: &ForeignKey| it.on_update == ReferenceAction::Cascade && it.columns.iter().any(is_in_key);
        let may_move_rows =
            cascades.contains(&Operation::Update) && table.foreign_keys.iter().flatten().any(moves);
        // A child that is emptied before its copy keeps nothing of what was missed.
        let is_copied =
            |child| self.settings.filter.follows(child) && (job.is_recopy || !job.awaits(child, &selection));
        may_move_rows || references_from(catalog, name).iter().any(|it| is_copied(&it.child))
    }
}
