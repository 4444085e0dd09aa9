//! The source's side of any verification: its connections, its tables, and the sink's place in its binlog.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use canal_common::lock;
use canal_model::snapshot::progress::Selection;
use canal_model::{Batch, Checkpoint};
use canal_protocol::Position;
use canal_schema::TableName;
use canal_source::Scan;

use super::report::Progress;
use crate::inventory::{FedBy, Inventory, Source};
use crate::{Failure, Job, Result};

const LOOK_PAUSE: Duration = Duration::from_millis(2);

/// A sink that has not stopped.
pub struct Standing {
    /// What the target has confirmed of each source. `None` until all have been reached.
    pub cursors: Option<Vec<Checkpoint>>,
    /// Why it cannot go on at present.
    pub outage: Option<String>,
}

/// The sink whose target is verified.
pub struct Subject {
    pub job: Arc<Job>,
    /// An error says why the sink has stopped.
    pub standing: Box<dyn Fn() -> Result<Standing, String> + Send + Sync>,
}

/// After an error they are of no more use.
pub(super) struct Sources<'a> {
    pub(super) subject: &'a Subject,
    pub(super) progress: &'a Arc<Mutex<Progress>>,
    pub(super) scans: Vec<Scan>,
    pub(super) inventory: Inventory,
    /// The target's table that is being compared, and what went there when that began.
    table: (TableName, Vec<Source>),
}

impl Subject {
    /// The sink's cursors, once it has confirmed all before `goals`.
    pub(super) async fn cursors_past(&self, goals: &[Checkpoint]) -> Result<Vec<Checkpoint>> {
        let mut well_at = Instant::now();
        loop {
            let Standing { cursors, outage } = (self.standing)().map_err(Failure::Definite)?;
            let pairs = || cursors.iter().flatten().zip(goals);
            if pairs().any(|(cursor, goal)| cursor.context.server != goal.context.server) {
                return Err(Failure::Transient(
                    "the sink has moved to another server of the source".to_owned(),
                ));
            }
            let is_past = pairs().all(|(cursor, goal)| cursor.position() >= goal.position());
            match (cursors.filter(|_| is_past), outage) {
                (Some(cursors), _) => return Ok(cursors),
                (None, None) => well_at = Instant::now(),
                (None, Some(_)) if well_at.elapsed() < self.job.timeout => {}
                (None, Some(cause)) => {
                    return Err(Failure::Definite(format!("the sink cannot catch up: {cause}")));
                }
            }
            tokio::time::sleep(LOOK_PAUSE).await;
        }
    }
}

impl<'a> Sources<'a> {
    pub(super) async fn open(
        subject: &'a Subject,
        progress: &'a Arc<Mutex<Progress>>,
        fed_by: FedBy,
    ) -> Result<Self> {
        lock(progress).activity = "connecting";
        let (mut scans, mut inventory) = (Vec::new(), Inventory::new(fed_by));
        for (settings, cursor) in subject.job.streams.iter().zip(subject.cursors_past(&[]).await?) {
            scans.push(Scan::open(settings.clone(), cursor).await?);
        }
        inventory.refresh(&subject.job, &scans)?;
        Ok(Self { subject, progress, scans, inventory, table: (TableName::new("", ""), Vec::new()) })
    }

    pub(super) async fn close(self) {
        futures::future::join_all(self.scans.into_iter().map(Scan::close)).await;
    }

    /// Waits for the sink, and gives the reason if a snapshot has yet to copy the table that was turned to.
    pub(super) async fn unfinished(&mut self) -> Result<Option<String>> {
        let cursors = self.level().await?;
        Ok(cursors
            .iter()
            .enumerate()
            .try_for_each(|it| self.refuse_unfinished(it))
            .err()
            .map(|it| it.to_string()))
    }

    pub(super) fn show(&self, activity: &'static str) {
        lock(self.progress).activity = activity;
    }

    /// Waits until the sink has written all that the scans have seen, and gives its cursors.
    pub(super) async fn level(&mut self) -> Result<Vec<Checkpoint>> {
        self.show("waiting for the sink to catch up");
        let goals: Vec<_> = self.scans.iter().map(|scan| scan.checkpoint().clone()).collect();
        self.subject.cursors_past(&goals).await
    }

    /// Turns to the target's table `name`, and gives the tables that go there.
    pub(super) fn turn_to(&mut self, name: &TableName) -> Vec<Source> {
        self.table = (name.clone(), self.inventory.tables.get(name).cloned().unwrap_or_default());
        self.table.1.clone()
    }

    /// Fails if the snapshot at a checkpoint of `member` has yet to copy one of those.
    pub(super) fn refuse_unfinished(&self, (member, at): (usize, &Checkpoint)) -> Result {
        for job in at.snapshot.iter().flat_map(|snapshot| &snapshot.jobs) {
            let selection = Selection::new(&job.request, &self.subject.job.filter)?;
            let is_due = |name: &TableName| {
                job.current.as_ref().is_some_and(|it| it.table == *name) || job.awaits(name, &selection)
            };
            if let Some((_, name, _)) =
                self.table.1.iter().find(|(of, name, _)| *of == member && is_due(name))
            {
                return Err(Failure::Definite(format!(
                    "the snapshot of {name} is not finished; see `canal snapshot`, and verify again when it is"
                )));
            }
        }
        Ok(())
    }

    /// Fails if DDL has met the table since it was turned to, so that what the target has shown may be outdated.
    pub(super) async fn check_definitions(&mut self) -> Result {
        for member in 0..self.scans.len() {
            let end = self.scans[member].binlog_end().await.map_err(Failure::at_source)?;
            while self.next_batch(member, &end).await?.is_some() {}
        }
        Ok(())
    }

    /// A batch of `member` with its start, until `goal` is passed.
    pub(super) async fn next_batch(
        &mut self,
        member: usize,
        goal: &Position,
    ) -> Result<Option<(Position, Batch)>> {
        let (job, (table, sources)) = (&self.subject.job, &self.table);
        let start = self.scans[member].checkpoint().position();
        let batch = self.scans[member].next_before(goal).await.map_err(Failure::at_source)?;
        let goes_there =
            |name| (self.inventory.fed_by)(job, name).is_ok_and(|targets| targets.contains(table));
        let is_altered = match &batch {
            Some(batch) => batch.alterations.iter().any(|alteration| {
                alteration.0.tables().any(goes_there)
                    || sources.iter().any(|(_, name, _)| alteration.names(name))
            }),
            None => {
                self.inventory.refresh(job, &self.scans)?;
                self.inventory.tables.get(table) != Some(sources)
            }
        };
        if is_altered {
            return Err(Failure::Transient(
                "a statement has changed the table while it was compared".to_owned(),
            ));
        }
        Ok(batch.map(|batch| (start, batch)))
    }
}
