//! The cursors of a sink whose target stores them together with its rows. Those win over the local ones.

use std::sync::{Arc, Mutex};

use canal_connector::{Error, Result};
use canal_meta::{CopyRules, Cursor, Held};
use canal_model::{Checkpoint, Schema, SnapshotOrder, SnapshotProgress, SnapshotRequest, VersionId};
use canal_source::{Start, Target};
use canal_targets::Job;

use super::copy_rules::{former_filter, rules_of, warn_of_change};
use crate::align::align;
use crate::ledger::Ledger;
use crate::lock;

/// A cursor that has passed only filtered traffic is stored after so much of it. Storing is traffic too, where
/// the target is on the source's server.
const UNSTORED_BYTES: u64 = 1 << 20;

pub(crate) struct HeldCursors {
    ledger: Arc<Ledger>,
    job: Job,
    rules: CopyRules,
    /// For each source, the last catalog that is known to be saved, and its fingerprint.
    saved: Mutex<Vec<Option<(VersionId, String)>>>,
}

/// Whether `now` is worth a commit of its own, if the target has `stored`.
pub(super) fn is_worth_storing(stored: &[Cursor], now: &[Cursor]) -> bool {
    Cursor::are_worth_storing(stored, now, UNSTORED_BYTES)
}

impl HeldCursors {
    pub(crate) fn new(ledger: &Arc<Ledger>, job: Job) -> Self {
        let (rules, saved) = (rules_of(&job), vec![None; job.streams.len()].into());
        Self { ledger: ledger.clone(), job, rules, saved }
    }

    /// What the target is to store. The catalogs that it names are saved first.
    pub(crate) async fn text(&self, cursors: &[Cursor]) -> Result<String> {
        let CopyRules { tables, digest } = self.rules.clone();
        let mut held = Held { tables, rules: digest, ..Held::default() };
        for (source, cursor) in cursors.iter().enumerate() {
            let (cursor, fingerprint) = match cursor {
                Cursor::Exact(checkpoint) => (cursor.clone(), self.save_catalog(source, checkpoint).await?),
                _ => Default::default(),
            };
            held.cursors.push(cursor);
            held.fingerprints.push(fingerprint);
        }
        Ok(held.encode())
    }

    /// Gives its fingerprint.
    async fn save_catalog(&self, source: usize, checkpoint: &Checkpoint) -> Result<String> {
        let Schema { id, catalog } = &*checkpoint.context.schema;
        if let Some((_, fingerprint)) = lock(&self.saved)[source].as_ref().filter(|(saved, _)| saved == id) {
            return Ok(fingerprint.clone());
        }
        self.ledger.save_catalog(checkpoint.clone()).await.map_err(Error::transient)?;
        let fingerprint = self.job.fingerprint(catalog);
        lock(&self.saved)[source] = Some((id.clone(), fingerprint.clone()));
        Ok(fingerprint)
    }

    /// The cursors to go on from. `local` serves where the target has none. The sources that are `replaced` are
    /// about to get other checkpoints, so theirs may lack a catalog.
    pub(crate) async fn restore(
        &self,
        text: Option<&str>,
        local: Vec<Cursor>,
        replaced: &[usize],
    ) -> Result<Vec<Cursor>> {
        let Some(text) = text else { return Ok(local.into_iter().map(|it| self.first(it)).collect()) };
        let (history, _) = self.ledger.history(0).await.map_err(Error::transient)?;
        let mut lost = Vec::new();
        let schema = |id: &VersionId| history.schema(id).or_else(|| (lost.push(id.clone()), None).1);
        let held = Held::decode(text, schema).map_err(|cause| {
            Error::definite(format_args!(
                "the sink's checkpoint at the target cannot be read, since {cause}; restore it, or delete its row to copy anew"
            ))
        })?;
        let sources: Vec<_> = self.job.streams.iter().map(|it| it.source.settings().clone()).collect();
        let (added, mut cursors) = (self.added_tables(&held), align(held.cursors.clone(), &sources));
        for (source, (cursor, local)) in cursors.iter_mut().zip(local).enumerate() {
            let Cursor::Exact(checkpoint) = cursor else {
                *cursor = self.first(local);
                continue;
            };
            if lost.contains(&checkpoint.context.schema.id) && !replaced.contains(&source) {
                self.find_catalog(source, checkpoint, &held.fingerprints).await?;
            }
            if let Some(order) = &added {
                checkpoint.snapshot = order.apply(checkpoint.snapshot.as_deref());
            }
        }
        let server = |cursor: &Cursor| cursor.anchor().map(|it| it.context.server.clone());
        let is_reordered = held
            .cursors
            .iter()
            .zip(&cursors)
            .any(|(old, new)| server(old).is_some_and(|it| Some(it) != server(new)));
        if held.rules != self.rules.digest || is_reordered {
            warn_of_change(&self.job);
        }
        Ok(cursors)
    }

    /// A target that has no cursor has no rows either, whatever was once copied elsewhere.
    fn first(&self, mut cursor: Cursor) -> Cursor {
        match &mut cursor {
            Cursor::Exact(Checkpoint { snapshot, .. }) | Cursor::Foreign { snapshot, .. }
                if self.job.streams[0].snapshot.initial =>
            {
                *snapshot = Some(SnapshotProgress::initial());
            }
            _ => {}
        }
        cursor
    }

    /// The snapshot of the tables that the filter has gained since the target was last written to.
    fn added_tables(&self, held: &Held) -> Option<SnapshotOrder> {
        let added = SnapshotRequest::of_added(&former_filter(&self.job, &held.tables)?, &self.job.filter);
        let warn = |error| self.job.warn(format!("the tables that the filter adds are not copied: {error}"));
        added.map_err(warn).ok()?.map(SnapshotOrder::Start)
    }

    /// Gives `checkpoint` the server's own definitions, if those are the ones that it was stored with.
    async fn find_catalog(
        &self,
        source: usize,
        checkpoint: &mut Checkpoint,
        fingerprints: &[String],
    ) -> Result<()> {
        let (start, node) = (Start::At(checkpoint.position()), checkpoint.context.server.address());
        let placed = self.ledger.locate(
            source,
            &self.job.streams[source].source,
            Some(Target::Start(&start)),
            Some(&node),
        );
        let cause = match placed.await {
            Ok(placed)
                if fingerprints
                    .contains(&self.job.fingerprint(&placed.checkpoint.context.schema.catalog)) =>
            {
                checkpoint.context_mut().schema = self.ledger.adopt(placed).context.schema.clone();
                return Ok(());
            }
            Ok(_) => "the source's tables have changed since".to_owned(),
            Err(error) if error.is_transient() => return Err(Error::transient(error)),
            Err(error) => error.to_string(),
        };
        Err(Error::definite(format_args!(
            "the target's checkpoint, at {}, names table definitions that the schema history lacks, and {cause}; restore \
             the instance's storage, or move the sink with `canal position set` and order a snapshot",
            checkpoint.position()
        )))
    }
}
