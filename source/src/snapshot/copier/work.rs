//! Works through the jobs table by table, and delivers the chunks that are due.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use canal_protocol::Position;
use canal_schema::{Catalog, Definition, TableName};
use tokio::time::Instant;

use super::Copier;
use super::state::{Place, State};
use super::target::start_of;
use crate::snapshot::SnapshotFigures;
use crate::snapshot::chunk::{Readers, Sequel};
use crate::snapshot::copy::{Lead, TableCopy};
use crate::snapshot::entries::changes_of;
use crate::snapshot::inventory::Inventory;
use crate::snapshot::progress::{Current, Job, Selection};
use crate::snapshot::query::Query;
use crate::{Batch, Change, Checkpoint, Error, Mark, Result};

/// How often the read of a table with no key is begun in the hope of a quiet moment.
const QUIET_ATTEMPTS: u32 = 20;
const QUIET_PAUSE: Duration = Duration::from_millis(50);

impl Copier {
    /// A chunk that is due, or a checkpoint for progress that has changed by itself. With it comes the job
    /// that has ended, if one has.
    pub(in crate::snapshot) fn step(&mut self) -> Option<(Batch, Option<Job>)> {
        if self.has_nothing() {
            return None;
        }
        let changes = self.work().inspect_err(|error| self.fail(error)).unwrap_or_default();
        self.watch.show(&self.figures);
        if self.place == Place::Inside {
            return None;
        }
        let has_just_failed = matches!(self.state, State::Failed { is_told: false });
        if has_just_failed {
            self.state = State::Failed { is_told: true };
        }
        (self.restamp() || has_just_failed || !changes.is_empty()).then(|| {
            let checkpoint = Checkpoint { snapshot: self.stamp.clone(), ..self.now.clone() };
            let marks = vec![Mark { after: changes.len(), after_filler: false, checkpoint }];
            (Batch { changes, marks, ..Batch::default() }, self.finished.take())
        })
    }

    fn work(&mut self) -> Result<Vec<Change>> {
        let read =
            self.read_position.borrow_and_update().as_ref().map(|it| (it.server.clone(), it.reached.clone()));
        let Some((server, mut reached)) = read.filter(|_| self.state.is_working()) else {
            return Ok(Vec::new());
        };
        if self.now.context.server == server.facts.identity && self.place == Place::Between {
            reached = reached.max(self.now.position());
        }
        // Watermarks mean nothing on another server.
        if self.readers.take_if(|readers| !Arc::ptr_eq(&readers.server, &server)).is_some() {
            self.state.end_copy();
            self.inventory = Inventory::default();
        }
        if self.state.rest_until().is_some() || self.place == Place::Inside {
            return Ok(Vec::new());
        }
        self.inventory.settle(&self.now.context.schema.catalog, &reached);
        while matches!(self.state, State::Preparing) && self.finished.is_none() {
            let readers = self.readers.get_or_insert_with(|| Readers::new(server.clone())).clone();
            let Poll::Ready(catalog) = self.inventory.complete(&self.now.context.schema.catalog, &server)
            else {
                break;
            };
            let Some(name) = self.choose_table(&catalog)? else { continue };
            let Poll::Ready(definition) = self.inventory.define(&catalog, &name, &server) else { break };
            if let Some(announcement) = self.begin_table(definition, readers)? {
                return Ok(announcement);
            }
        }
        self.deliver(&reached)
    }

    /// The table that the first job is at. If it has none left, the job ends.
    fn choose_table(&mut self, catalog: &Catalog) -> Result<Option<TableName>> {
        let job = &mut self.progress.jobs[0];
        let selection = Selection::new(&job.request, &self.settings.filter)?;
        if job.choose(catalog, &selection)? && self.figures.tables.is_none() {
            self.figures.tables = Some(job.tables_done + job.tables_left(catalog, &selection));
        }
        if let Some(current) = &job.current {
            return Ok(Some(current.table.clone()));
        }
        self.finished = Some(self.progress.jobs.remove(0)).filter(Job::is_worth_telling);
        if let Some(job) = &self.finished {
            tracing::info!("the snapshot has read {} rows of {} tables", job.rows, job.tables_done);
        }
        self.figures = SnapshotFigures::default();
        self.disconnect(if self.progress.jobs.is_empty() { State::Idle } else { State::Preparing });
        Ok(None)
    }

    /// The start of a table with a key is told at once, since any change from here on may stand in for a
    /// copied row.
    fn begin_table(
        &mut self,
        definition: Option<Definition>,
        readers: Arc<Readers>,
    ) -> Result<Option<Vec<Change>>> {
        let job = &mut self.progress.jobs[0];
        let Some(current) = &mut job.current else { return Ok(None) };
        let table = match definition {
            Some(Definition::Known(table)) => table,
            Some(Definition::Unknown(reason)) if !self.settings.filter.skip_unknown_tables => {
                return Err(Error::definite(format_args!(
                    "its columns are not known, since {reason}; run `canal schema reset`"
                )));
            }
            _ => {
                tracing::warn!(
                    "{} is not copied, since it is gone or its columns are not known",
                    current.table
                );
                job.current = None;
                self.figures.tables = None;
                self.inventory.forget_definition();
                return Ok(None);
            }
        };
        let query =
            Query::new(current.table.clone(), table, &job.request.condition, readers.server.facts.dialect)?;
        let key = query.key_signature();
        let is_new = key.is_empty() || current.key != key;
        let mut copy =
            TableCopy::new(query, current.after.clone().filter(|_| !is_new), readers, &self.settings)?;
        if is_new {
            *current = Current { key, ..Current::new(current.table.clone()) };
            self.table_clock = None;
        }
        self.table_clock.get_or_insert((Instant::now(), current.rows));
        if self.settings.filter.feeds_sql_target() {
            copy.make_exact(&self.now.context.schema.catalog);
        } else if copy.is_keyed() || self.disturbances >= QUIET_ATTEMPTS {
            copy.lead = (!copy.is_keyed()).then(Lead::default);
            self.disturbances = 0;
        }
        let start = start_of(copy.query(), job, &self.settings.filter)?;
        let announcement = (is_new && copy.is_keyed()).then(|| {
            changes_of(&copy.plan, Vec::new(), (Some(start), false), &self.now, &self.settings.filter)
        });
        self.state = State::Copying { copy: Box::new(copy), rest_until: None };
        Ok(announcement)
    }

    fn deliver(&mut self, reached: &Position) -> Result<Vec<Change>> {
        let (State::Copying { copy, rest_until }, Some(job)) =
            (&mut self.state, self.progress.jobs.first_mut())
        else {
            return Ok(Vec::new());
        };
        let (begins, name) = (!copy.is_keyed() && !copy.is_exclusive, copy.plan.name.clone());
        let Some(chunk) = copy.merge(reached)? else { return Ok(Vec::new()) };
        let is_for_target = self.settings.filter.feeds_sql_target();
        if std::mem::take(&mut copy.is_disturbed) {
            self.disturbances = self.disturbances.saturating_add(1);
            if is_for_target && self.disturbances > QUIET_ATTEMPTS {
                self.figures.error = Some(format!(
                    "the snapshot waits for a moment in which no change meets {name}, which has no key or which \
                     cascades reach. A pause of some milliseconds is enough"
                ));
            }
            if !copy.is_keyed() {
                self.state = State::Resting { until: Instant::now() + QUIET_PAUSE };
            }
            return Ok(Vec::new());
        }
        self.disturbances = 0;
        let start = begins.then(|| start_of(copy.query(), job, &self.settings.filter)).transpose()?;
        let Some(current) = &mut job.current else { return Ok(Vec::new()) };
        if begins && copy.lead.is_some() && !is_for_target {
            tracing::warn!(
                "{name} has no key and never rests, so changes made as its copy begins may count twice"
            );
        }
        let ends = matches!(chunk.sequel, Sequel::End);
        let changes = changes_of(&copy.plan, chunk.events, (start, ends), &self.now, &self.settings.filter);
        current.rows += chunk.rows;
        job.rows += chunk.rows;
        self.backoff.reset();
        let figures = &mut self.figures;
        figures.error = None;
        figures.table = Some(name.clone());
        figures.estimated_rows = chunk.estimate.or(figures.estimated_rows);
        figures.rows_per_second = self.table_clock.map(|(since, rows)| {
            (current.rows.saturating_sub(rows) as f64 / since.elapsed().as_secs_f64()) as u64
        });
        let pause = |rate: u32| Duration::from_secs_f64(chunk.rows as f64 / f64::from(rate.max(1)));
        *rest_until = self.settings.snapshot.rows_per_second.map(|rate| Instant::now() + pause(rate));
        match chunk.sequel {
            Sequel::After(key) | Sequel::Cut(key) => current.after = Some(key),
            Sequel::More => {}
            Sequel::End => {
                tracing::info!("copied {} rows of {name}", current.rows);
                job.current = None;
                job.tables_done += 1;
                *figures = SnapshotFigures { tables: figures.tables, ..SnapshotFigures::default() };
                self.table_clock = None;
                self.inventory.forget_definition();
                if let Some(copy) = self.state.end_copy() {
                    copy.finish();
                }
            }
        }
        Ok(changes)
    }
}
