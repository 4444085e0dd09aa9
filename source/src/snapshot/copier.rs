//! Works through a stream's snapshots, table by table, and keeps their progress.

use std::sync::Arc;
use std::time::Duration;

use canal_protocol::Position;
use canal_schema::{Catalog, Column, Definition, StatementKind, TableName};
use tokio::sync::watch;
use tokio::time::Instant;

use super::chunk::{Readers, Sequel};
use super::control::Figures;
use super::copy::{Lead, TableCopy};
use super::entries::changes_of;
use super::inventory::Inventory;
use super::progress::{Current, Job, Selection};
use super::query::{Query, key_of};
use super::touched::{is_partial_update, partial_change, rows_of};
use super::{Alteration, SnapshotCommand, SnapshotControl, SnapshotProgress, SnapshotRequest, Vantage};
use crate::{Batch, Change, Checkpoint, Error, Mark, Result, StreamSettings};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How often the read of a table with no key is begun in the hope of a quiet moment.
const QUIET_ATTEMPTS: u32 = 20;

pub(super) struct Copier {
    settings: StreamSettings,
    control: SnapshotControl,
    vantage: watch::Receiver<Option<Vantage>>,
    /// The stream's last checkpoint, and whether it has yielded changes past that.
    now: Checkpoint,
    is_open: bool,
    /// As [`Batch::is_ahead`], of `now`.
    is_ahead: bool,
    progress: SnapshotProgress,
    /// The progress as the last checkpoint has it.
    stamp: Option<Arc<SnapshotProgress>>,
    figures: Figures,
    readers: Option<Arc<Readers>>,
    inventory: Inventory,
    copy: Option<TableCopy>,
    /// Nothing is begun or delivered before this, after an error or under a limit.
    rest_until: Option<Instant>,
    /// How often in a row a table with no key has changed while its read began.
    disturbances: u32,
    /// When this stream took up the table, and how many of its rows were copied then.
    table_clock: Option<(Instant, u64)>,
    is_failure_untold: bool,
}

impl Copier {
    pub(super) fn new(
        settings: StreamSettings,
        now: Checkpoint,
        control: SnapshotControl,
        vantage: watch::Receiver<Option<Vantage>>,
    ) -> Self {
        let mut copier = Self {
            settings,
            control,
            vantage,
            progress: now.snapshot.as_deref().cloned().unwrap_or_default(),
            stamp: now.snapshot.clone(),
            now,
            is_open: false,
            is_ahead: false,
            figures: Figures::default(),
            readers: None,
            inventory: Inventory::default(),
            copy: None,
            rest_until: None,
            disturbances: 0,
            table_clock: None,
            is_failure_untold: false,
        };
        copier.exchange();
        copier
    }

    pub(super) fn retune(&mut self, settings: StreamSettings) {
        if settings.snapshot.added_tables
            && let Err(error) = self.queue_added_tables(&settings)
        {
            tracing::error!("the tables that the filter adds are not copied: {error}");
        }
        (self.settings, self.figures.tables_left) = (settings, None);
        self.start_afresh();
    }

    fn queue_added_tables(&self, settings: &StreamSettings) -> Result<()> {
        let request = SnapshotRequest::of_added(&self.settings.filter, &settings.filter)?;
        request.map_or(Ok(()), |request| self.control.submit(SnapshotCommand::Start(request)))
    }

    fn start_afresh(&mut self) {
        (self.copy, self.readers, self.rest_until, self.table_clock) = (None, None, None, None);
        (self.figures.has_failed, self.figures.error, self.inventory) = (false, None, Inventory::default());
    }

    /// Obeys the waiting commands, and shows the state.
    fn exchange(&mut self) {
        self.control.clone().exchange(|commands| {
            for command in commands {
                command.apply(&mut self.progress);
                match command {
                    SnapshotCommand::Start(_) => continue,
                    SnapshotCommand::Cancel => self.figures = Figures::default(),
                    SnapshotCommand::Pause | SnapshotCommand::Resume => {}
                }
                self.start_afresh();
            }
            (self.progress.clone(), self.figures.clone())
        });
    }

    fn is_idle(&self) -> bool {
        self.progress.jobs.is_empty() && self.stamp.is_none()
    }

    fn is_working(&self) -> bool {
        !self.progress.jobs.is_empty() && !self.progress.paused && !self.figures.has_failed
    }

    /// Returns whether the progress has changed since the last checkpoint.
    fn restamp(&mut self) -> bool {
        let present = Some(&self.progress).filter(|progress| !progress.jobs.is_empty());
        let has_changed = present != self.stamp.as_deref();
        if has_changed {
            self.stamp = present.cloned().map(Arc::new);
        }
        has_changed
    }

    fn fail(&mut self, error: &Error) {
        let table = self.progress.jobs.first().and_then(|job| job.current.as_ref());
        let subject = table.map_or(String::new(), |current| format!(" of {}", current.table));
        let message = format!("the snapshot{subject} has stopped: {error}");
        tracing::error!("{message}");
        self.start_afresh();
        (self.figures.has_failed, self.figures.error, self.is_failure_untold) = (true, Some(message), true);
    }

    /// Waits for something that `step` may act on. Dropping the future loses nothing.
    pub(super) async fn news(&mut self) {
        let (is_working, rest_until) = (self.is_working(), self.rest_until);
        let waits_for_stream = self.copy.as_ref().is_none_or(|copy| copy.arrived.is_some());
        let arrival = async {
            match &mut self.copy {
                Some(copy) => copy.arrival().await,
                None => self.inventory.arrival().await,
            }
        };
        let rest = async {
            match rest_until {
                Some(until) => tokio::time::sleep_until(until).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = self.control.commanded() => self.exchange(),
            Ok(()) = self.vantage.changed(), if is_working && waits_for_stream => {}
            () = rest => self.rest_until = None,
            arrived = arrival => if let Err(error) = arrived {
                let message = format!("the snapshot cannot read: {error}; trying again");
                if self.figures.error.replace(message.clone()).as_ref() != Some(&message) {
                    tracing::warn!("{message}");
                }
                (self.copy, self.readers, self.rest_until) = (None, None, Some(Instant::now() + RETRY_PAUSE));
                self.inventory = Inventory::default();
            },
        }
    }

    /// Whether `batch` must wait for the end of a table with no key.
    pub(super) fn holds_back(&self, batch: &Batch) -> bool {
        self.copy.as_ref().is_some_and(|copy| {
            (copy.is_exclusive || copy.lead.is_some())
                && (batch.is_open || copy.is_altered_in(batch) || copy.is_written_in(batch))
        })
    }

    /// Whether nothing is gained by reading past a batch that is held back.
    pub(super) fn is_exclusive(&self) -> bool {
        self.copy.as_ref().is_some_and(|copy| copy.is_exclusive)
    }

    /// Sees a batch of the stream as soon as it is read.
    pub(super) fn foresee(&mut self, batch: &Batch) {
        self.copy.take_if(|copy| !copy.foresee(batch));
    }

    /// Sees a batch of the stream on its way, and adds the progress to its checkpoints.
    pub(super) fn pass(&mut self, mut batch: Batch) -> Batch {
        self.is_open = batch.is_open;
        if let Some(mark) = batch.marks.last() {
            (self.now, self.is_ahead) = (mark.checkpoint.clone(), batch.is_ahead);
        }
        if self.is_idle() {
            return batch;
        }
        batch.alterations.iter().for_each(|alteration| self.follow(alteration));
        self.copy.take_if(|copy| {
            let known = self.inventory.table(&self.now.context.schema.catalog, &copy.query().name);
            known.is_none_or(|table| !Arc::ptr_eq(table, &copy.query().table))
        });
        match self.copy.as_mut().map(|copy| copy.watch(&batch.changes)) {
            Some(Ok(false)) => self.copy = None,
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

    fn restart_table(&mut self) {
        if let Some(current) = self.progress.jobs.first_mut().and_then(|job| job.current.as_mut()) {
            *current = Current::new(current.table.clone());
        }
        (self.copy, self.table_clock) = (None, None);
    }

    /// A change that was not logged whole may have moved a row behind the last key.
    fn refuse(&mut self, error: &Error) {
        self.restart_table();
        self.fail(error);
    }

    /// For the times when no chunk is under way, such as a pause.
    fn may_have_moved_a_row(&self, changes: &[Change]) -> bool {
        let current = self.progress.jobs.first().and_then(|job| job.current.as_ref());
        let dialect = self.vantage.borrow().as_ref().map(|it| it.link.facts.dialect);
        current.filter(|it| it.after.is_some()).zip(dialect).is_some_and(|(current, dialect)| {
            rows_of(&current.table, dialect, changes).any(|(plan, rows)| is_partial_update(plan, rows))
        })
    }

    fn follow(&mut self, alteration: &Alteration) {
        let Some(job) = self.progress.jobs.first_mut() else { return };
        let (statement, kind) = (&alteration.0, alteration.0.kind());
        if !alteration.is_dml() {
            self.figures.tables_left = None;
        }
        if matches!(kind, StatementKind::Rename | StatementKind::AlterTable) && statement.tables().count() > 1
        {
            statement.tables().for_each(|name| job.revisit(name));
        }
        let Some(current) = job.current.as_ref().filter(|it| alteration.names(&it.table)) else { return };
        if alteration.is_dml() {
            if self.copy.is_some() || current.after.is_some() {
                self.refuse(&partial_change());
            }
            return;
        }
        (self.copy, self.table_clock) = (None, None);
        self.inventory.forget_definition();
        // The catalog does not know collations, so any ALTER may have changed the order of a text key.
        let is_unsettled = |column: &Column| column.charset.is_some() || statement.may_refill(&column.name);
        let table = self.inventory.table(&self.now.context.schema.catalog, &current.table);
        if kind == StatementKind::AlterTable
            && table.is_none_or(|it| key_of(it).iter().any(|&place| is_unsettled(&it.columns[place])))
        {
            self.restart_table();
        }
    }

    /// A chunk that is due, or a checkpoint for progress that has changed by itself.
    pub(super) fn step(&mut self) -> Option<Batch> {
        if self.is_idle() {
            return None;
        }
        let changes = self.work().inspect_err(|error| self.fail(error)).unwrap_or_default();
        let is_due = !self.is_open
            && (self.restamp() | std::mem::take(&mut self.is_failure_untold) || !changes.is_empty());
        self.exchange();
        is_due.then(|| {
            let checkpoint = Checkpoint { snapshot: self.stamp.clone(), ..self.now.clone() };
            let marks = vec![Mark { after: changes.len(), after_filler: false, checkpoint }];
            Batch { changes, marks, ..Batch::default() }
        })
    }

    fn work(&mut self) -> Result<Vec<Change>> {
        let vantage =
            self.vantage.borrow_and_update().as_ref().map(|it| (it.link.clone(), it.reached.clone()));
        let Some((link, mut reached)) = vantage.filter(|_| self.is_working()) else { return Ok(Vec::new()) };
        if self.now.context.server == link.facts.identity && !self.is_ahead {
            reached = reached.max(self.now.position());
        }
        // Watermarks mean nothing on another server.
        if self.readers.take_if(|readers| !Arc::ptr_eq(&readers.link, &link)).is_some() {
            (self.copy, self.inventory) = (None, Inventory::default());
        }
        if self.rest_until.is_some() || self.is_open {
            return Ok(Vec::new());
        }
        self.inventory.settle(&self.now.context.schema.catalog, &reached);
        while self.copy.is_none() && self.is_working() {
            let readers = self.readers.get_or_insert_with(|| Readers::new(link.clone())).clone();
            let Some(catalog) = self.inventory.complete(&self.now.context.schema.catalog, &link) else {
                break;
            };
            let Some(name) = self.choose_table(&catalog)? else { continue };
            let Some(definition) = self.inventory.define(&catalog, &name, &link) else { break };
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
        if job.choose(catalog, &selection)? && self.figures.tables_left.is_none() {
            self.figures.tables_left = Some(job.tables_left(catalog, &selection));
        }
        if let Some(current) = &job.current {
            return Ok(Some(current.table.clone()));
        }
        let finished = Some(self.progress.jobs.remove(0)).filter(Job::is_worth_telling);
        if let Some(job) = &finished {
            tracing::info!("the snapshot is done: {} rows of {} tables", job.rows, job.tables_done);
        }
        self.figures = Figures { last_finished: finished, ..Figures::default() };
        (self.readers, self.inventory) = (None, Inventory::default());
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
                (job.current, self.figures.tables_left) = (None, None);
                self.inventory.forget_definition();
                return Ok(None);
            }
        };
        let query =
            Query::new(current.table.clone(), table, &job.request.condition, readers.link.facts.dialect)?;
        let key = query.key_signature();
        let is_new = key.is_empty() || current.key != key;
        let mut copy =
            TableCopy::new(query, current.after.clone().filter(|_| !is_new), readers, &self.settings)?;
        if is_new {
            (*current, self.table_clock) = (Current { key, ..Current::new(current.table.clone()) }, None);
        }
        if copy.is_keyed() || self.disturbances >= QUIET_ATTEMPTS {
            (copy.lead, self.disturbances) = ((!copy.is_keyed()).then(Lead::default), 0);
        }
        let announcement = (is_new && copy.is_keyed())
            .then(|| changes_of(&copy.plan, Vec::new(), (true, false), &self.now, &self.settings.filter));
        self.table_clock.get_or_insert((Instant::now(), current.rows));
        self.copy = Some(copy);
        Ok(announcement)
    }

    fn deliver(&mut self, reached: &Position) -> Result<Vec<Change>> {
        let (Some(copy), Some(job)) = (&mut self.copy, self.progress.jobs.first_mut()) else {
            return Ok(Vec::new());
        };
        let (begins, name) = (!copy.is_keyed() && !copy.is_exclusive, copy.plan.name.clone());
        let (Some(chunk), Some(current)) = (copy.merge(reached)?, &mut job.current) else {
            return Ok(Vec::new());
        };
        if copy.is_disturbed {
            self.disturbances += 1;
            (self.copy, self.rest_until) = (None, Some(Instant::now() + RETRY_PAUSE / 20));
            return Ok(Vec::new());
        }
        if begins && copy.lead.is_some() {
            tracing::warn!(
                "{name} has no key and never rests, so changes made as its copy begins may count twice"
            );
        }
        let ends = matches!(chunk.sequel, Sequel::End);
        let changes = changes_of(&copy.plan, chunk.events, (begins, ends), &self.now, &self.settings.filter);
        (current.rows, job.rows) = (current.rows + chunk.rows, job.rows + chunk.rows);
        let figures = &mut self.figures;
        (figures.error, figures.estimated_rows) = (None, chunk.estimate.or(figures.estimated_rows));
        figures.rows_per_second = self.table_clock.map(|(since, rows)| {
            (current.rows.saturating_sub(rows) as f64 / since.elapsed().as_secs_f64()) as u64
        });
        let pause = |rate: u32| Duration::from_secs_f64(chunk.rows as f64 / f64::from(rate.max(1)));
        self.rest_until = self.settings.snapshot.rows_per_second.map(|rate| Instant::now() + pause(rate));
        match chunk.sequel {
            Sequel::After(key) | Sequel::Cut(key) => current.after = Some(key),
            Sequel::More => {}
            Sequel::End => {
                tracing::info!("copied {} rows of {name}", current.rows);
                (job.current, job.tables_done) = (None, job.tables_done + 1);
                *figures = Figures {
                    tables_left: figures.tables_left.map(|left| left.saturating_sub(1)),
                    ..Figures::default()
                };
                (self.disturbances, self.table_clock) = (0, None);
                self.inventory.forget_definition();
                if let Some(copy) = self.copy.take() {
                    copy.finish();
                }
            }
        }
        Ok(changes)
    }
}
