//! Compares one place of a store, which cannot be read as of one position.
//!
//! Both sides are listed while the sink notes the ids that it writes. Once the sink has caught up with the end of
//! those reads, an entry that it has not written was at rest on both sides, and so must be equal. One that it has
//! written was replaced as a whole, from the source's latest row.

use std::sync::Arc;

use canal_common::lock;
use canal_schema::TableName;
use foldhash::HashSet;

use super::listing::{Listing, Mismatch, Side};
use super::report::{Difference, Kind, TableReport, Verdict};
use super::sources::Sources;
use crate::digest::Digester;
use crate::inventory::Source;
use crate::store::{self, Contents, Entries, Part, Place, PlaceOf, Store};
use crate::store_state::Watch;
use crate::{Failure, Job, Result};

/// How many differences one round can hold.
const MAX_MISMATCHES: usize = 200_000;
/// How much is repaired for each read of the source.
const REPAIR_BYTES: usize = 16 << 20;

pub(super) struct Comparison<C: Contents> {
    job: Arc<Job>,
    contents: C,
    store: C::Store,
}

/// The places of one name, and the tables that feed them.
struct Table<'a, C: Contents> {
    places: Vec<Arc<PlaceOf<C>>>,
    sources: &'a [Source],
    /// Other sinks may write there too, and nothing tells whose an entry is.
    is_shared: bool,
}

impl<C: Contents> Comparison<C> {
    pub(super) async fn open(job: &Arc<Job>) -> Result<Self> {
        Ok(Self { job: job.clone(), contents: C::new(job)?, store: store::open(job).await? })
    }

    pub(super) async fn run(
        &mut self,
        sources: &mut Sources<'_>,
        (name, tables): (&TableName, &[Source]),
        report: &mut TableReport,
        repairs: bool,
    ) -> Result {
        let places = self.contents.places(&mut self.store, name, tables).await;
        sources.check_definitions().await?;
        let is_blind = |(_, name, _): &Source| {
            self.job.placement(name).is_ok_and(|it| it.is_some_and(|it| it.is_merged_blindly()))
        };
        let table = Table::<C> { places: places?, sources: tables, is_shared: tables.iter().any(is_blind) };
        let Some(place) = table.places.first() else {
            report.note_absence();
            return Ok(());
        };
        let (mut watch, mut found) = self.round(sources, &table, report).await?;
        for Mismatch { id, kind, .. } in &found {
            report.add(Difference {
                kind: kind.unwrap_or(Kind::Differing),
                key: place.shown(id),
                rows: 1,
                columns: Vec::new(),
            });
        }
        let is_cut = found.len() >= MAX_MISMATCHES;
        if repairs && !found.is_empty() {
            self.mend(sources, &table, &watch, found, report).await?;
            drop(watch);
            (watch, found) = self.round(sources, &table, &mut TableReport::default()).await?;
            let left = found.len() as u64;
            report.repaired += report.left.saturating_sub(left);
            report.left = left;
            if left > 0 && !is_cut {
                report.note(Verdict::Different, "some rows differ even after their repair");
            }
        }
        if is_cut {
            report.note_excess();
        }
        if watch.has_overflowed() {
            report
                .note(Verdict::Unknown, "too many of its rows change at a time; verify it in a quieter hour");
        }
        Ok(())
    }

    /// The entries that differ, in the order of their kinds and ids, with the watch that their hashes are of.
    async fn round(
        &mut self,
        sources: &mut Sources<'_>,
        table: &Table<'_, C>,
        report: &mut TableReport,
    ) -> Result<(Arc<Watch>, Vec<Mismatch>)> {
        let (place, digester) = (&table.places[0], Digester::default());
        let (watch, listing) =
            (self.job.store_state.watch(place.name()).await, std::sync::Mutex::new(Listing::new()));
        let add = |side, id: &[u8], body: &[u8]| {
            let digest = place.digest(&digester, body);
            lock(&listing).add(side, watch.hash(id), id, digest);
        };
        sources.show("comparing");
        let progress = sources.progress;
        let mut expect = |_, entry: Result<(&[u8], &[u8])>| {
            match entry {
                Ok((id, body)) => add(Side::Source, id, body),
                Err(cause) => {
                    report.note(Verdict::Different, format!("the target cannot have some rows: {cause}"))
                }
            }
            report.rows += 1;
            lock(progress).rows += 1;
        };
        let mut stored = |id: &[u8], body: &[u8]| add(Side::Target, id, body);
        tokio::try_join!(
            self.contents.read(&mut sources.scans, table.sources, &table.places, &mut expect),
            self.store.scan(&table.places, &mut stored)
        )?;
        sources.check_definitions().await?;
        sources.unfinished().await?.map_or(Ok(()), |reason| Err(Failure::Definite(reason)))?;

        let (listing, written, expires) =
            (std::mem::replace(&mut *lock(&listing), Listing::new()), watch.clone(), place.expires());
        let compare = move || {
            let mut found = Vec::new();
            let counts = |it: &Mismatch| !(written.has(it.hash) || expires && it.kind == Some(Kind::Missing));
            listing
                .compare(|it| found.extend((found.len() < MAX_MISMATCHES && counts(&it)).then_some(it)))?;
            Ok(found)
        };
        let compared: std::io::Result<_> =
            tokio::task::spawn_blocking(compare).await.unwrap_or_else(|it| Err(it.into()));
        let mut found = compared.map_err(|cause| {
            Failure::Definite(format!(
                "cannot use a temporary file: {cause}; set TMPDIR to a folder with room"
            ))
        })?;
        if found.iter().any(|it| it.kind.is_none()) {
            report.note(Verdict::Different, "several rows of the source have one id; if tables are merged, give the route a source_column");
        }
        if table.is_shared && found.extract_if(.., |it| it.kind == Some(Kind::Surplus)).count() > 0 {
            report.note_shared();
        }
        found.sort_by(|a, b| (a.kind, a.id.len(), &a.id).cmp(&(b.kind, b.id.len(), &b.id)));
        Ok((watch, found))
    }

    async fn mend(
        &mut self,
        sources: &mut Sources<'_>,
        table: &Table<'_, C>,
        watch: &Watch,
        found: Vec<Mismatch>,
        report: &mut TableReport,
    ) -> Result {
        sources.show("repairing");
        let (mut surplus, mut wanted) = (Part::new(&table.places[0]), HashSet::default());
        for Mismatch { hash, id, kind } in found {
            match kind {
                Some(Kind::Surplus) => surplus.removed.push(&id, &[]),
                Some(_) => _ = wanted.insert(hash),
                None => {}
            }
        }
        self.write(surplus, watch, report).await?;
        while !wanted.is_empty() {
            let (mut parts, mut bytes) = (Vec::from_iter(table.places.iter().map(Part::new)), 0);
            let mut expect = |number: usize, entry: Result<(&[u8], &[u8])>| {
                if let Ok((id, body)) = entry
                    && bytes < REPAIR_BYTES
                    && wanted.remove(&watch.hash(id))
                {
                    parts[number].put.push(id, body);
                    bytes += id.len() + body.len();
                }
            };
            self.contents.read(&mut sources.scans, table.sources, &table.places, &mut expect).await?;
            // What was read must not follow a statement that the sink has written since.
            sources.check_definitions().await?;
            for part in parts {
                self.write(part, watch, report).await?;
            }
            if bytes < REPAIR_BYTES {
                break;
            }
        }
        Ok(())
    }

    /// Writes those entries that the sink has not written meanwhile. The sink waits, so its later changes come later.
    async fn write(&mut self, part: Part<PlaceOf<C>>, watch: &Watch, report: &mut TableReport) -> Result {
        let _turn = self.job.store_state.watches.lock().await;
        let at_rest = |entries: &Entries| {
            let mut kept = Entries::default();
            entries
                .iter()
                .filter(|(id, _)| !watch.has(watch.hash(id)))
                .for_each(|(id, body)| kept.push(id, body));
            kept
        };
        let part = Part { removed: at_rest(&part.removed), put: at_rest(&part.put), place: part.place };
        if part.removed.is_empty() && part.put.is_empty() {
            return Ok(());
        }
        match self.store.write(&[part]).await {
            Err(Failure::Refused(cause)) => {
                report.note(Verdict::Different, format!("the target refuses a repair: {cause}"))
            }
            other => other?,
        }
        Ok(())
    }
}
