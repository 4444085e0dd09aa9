//! Compares one table of the target: range by range, and in each from buckets down to keys.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use canal_connector::DdlPolicy;
use canal_model::finding::listed;
use canal_model::target::{Ancestors, Shape, Sharing};
use canal_schema::TableName;

use super::finding::{Finding, Findings, Stage, findings, suspect_buckets};
use super::part::{Part, Shard};
use super::repair::mend;
use super::report::{Kind, TableReport, Verdict};
use super::sides::Sides;
use super::tally::{Focus, Lens};
use crate::digest::Digester;
use crate::followed::Followed;
use crate::inventory::{Source, known};
use crate::link::Described;
use crate::mapping::Mapping;
use crate::range::Range;
use crate::{Failure, Result};

/// How many values of the leading integer the first range takes.
const FIRST_WIDTH: f64 = 65_536.0;
/// What a range aims to weigh, so that no transaction lasts long on either side.
const RANGE_WEIGHT: f64 = 64e6;
/// Each costs another read of its range.
const MAX_GROUPS: usize = 64;
/// Rows that stay in doubt are given up after both of these.
const PATIENCE: (u32, Duration) = (4, Duration::from_secs(10));

/// Whose the rows are that the source lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Surplus {
    Ours,
    /// They may be meant to stay, for this reason.
    Kept(&'static str),
    /// Other sinks write to the table too.
    Shared,
}

pub(super) struct Comparison<'a, 'b> {
    sides: Sides<'a, 'b>,
    report: &'a mut TableReport,
    repairs: bool,
    digester: Digester,
    surplus: Surplus,
}

impl<'a, 'b> Comparison<'a, 'b> {
    pub(super) fn new(sides: Sides<'a, 'b>, report: &'a mut TableReport, repairs: bool) -> Self {
        Self { sides, report, repairs, digester: Digester::default(), surplus: Surplus::Ours }
    }

    /// `sources` are the tables that go to `name`.
    pub(super) async fn run(mut self, name: &TableName, sources: Vec<Source>) -> Result {
        let Some(described) = self.sides.target.describe(name).await? else {
            self.sides.sources.check_definitions().await?;
            self.report.note_absence();
            return Ok(());
        };
        let shards = match self.shards(sources, &described).await {
            Err(failure @ Failure::Definite(_)) => {
                return self.sides.sources.check_definitions().await.and(Err(failure));
            }
            shards => shards?,
        };
        self.surplus = self.whose_surplus(name, &shards).await?;
        for part in Part::all(shards)? {
            let uncommon: BTreeSet<_> = part.uncommon_columns().collect();
            if !uncommon.is_empty() {
                let note = format!(
                    "columns that the merged tables do not all have alike are not compared: {}; give the route a \
                     source_column",
                    listed(uncommon.into_iter(), 6)
                );
                self.report.note(Verdict::Unknown, note);
            }
            if !part.is_remainder || self.surplus != Surplus::Shared {
                self.compare(&Arc::new(part)).await?;
            }
        }
        Ok(())
    }

    async fn shards(&mut self, sources: Vec<Source>, described: &Described) -> Result<Vec<Arc<Shard>>> {
        let (job, mut shards) = (&self.sides.sources.subject.job, Vec::new());
        for (member, name, definition) in sources {
            let stored = known(&name, &definition)?.clone();
            let followed = Followed::new(job, member, Shape::new(&name, &stored, &job.filter)?.into());
            let mapping = Mapping::new(job, self.sides.target.dialect(), followed, described)?;
            let scan = &mut self.sides.sources.scans[member];
            let ancestors = Ancestors::of(&scan.checkpoint().context.schema.catalog, &name);
            let has_transactions = scan.has_transactions(&name).await?;
            shards.push(Arc::new(Shard { mapping, stored, ancestors, has_transactions }));
        }
        Ok(shards)
    }

    async fn whose_surplus(&mut self, name: &TableName, shards: &[Arc<Shard>]) -> Result<Surplus> {
        let Sides { state, target, sources } = &mut self.sides;
        let claims = state.claims(target, name).await?;
        let own: BTreeSet<_> =
            shards.iter().map(|it| state.claim_id(it.member(), it.mapping.source())).collect();
        let is_merged = shards[0].mapping.followed.shape.placement.sharing != Sharing::Never;
        Ok(match () {
            () if claims.iter().any(|claim| !own.contains(&claim.id)) => Surplus::Shared,
            () if claims.iter().any(|claim| claim.had_rows) => {
                Surplus::Kept("the table had rows before the sink began")
            }
            () if is_merged && sources.subject.job.target.ddl != DdlPolicy::All => {
                Surplus::Kept("the setting ddl keeps the rows of a dropped table")
            }
            () => Surplus::Ours,
        })
    }

    fn lens(&self, part: &Arc<Part>, range: Range, focus: Focus, mends: bool) -> Arc<Lens> {
        Arc::new(Lens { part: part.clone(), range, focus, digester: self.digester.clone(), mends })
    }

    async fn compare(&mut self, part: &Arc<Part>) -> Result {
        let (mut range, mut width) = (Range::default(), FIRST_WIDTH);
        loop {
            range.narrow(self.sides.span(part, range).await?, width);
            let (source, target) = self.sides.round(self.lens(part, range, Focus::All, false)).await?;
            self.sides.target.run("COMMIT").await?;
            self.report.rows += source.tally.rows.max(0).cast_unsigned();
            width = Range::rescaled(width, RANGE_WEIGHT / source.tally.weight as f64);
            let groups = suspect_buckets(&source, &target);
            drop((source, target));
            if groups.len() > MAX_GROUPS {
                self.report.note_excess();
            }
            for buckets in groups.into_iter().take(MAX_GROUPS) {
                self.settle(part, range, Focus::Buckets(buckets)).await?;
            }
            let Some(next) = range.next() else { return Ok(()) };
            range = next;
        }
    }

    /// Reads the rows in `focus` until each is known to be equal, or to differ and stay so.
    async fn settle(&mut self, part: &Arc<Part>, range: Range, mut focus: Focus) -> Result {
        let (mut earlier, mut idle) = (Findings::default(), (0, Instant::now()));
        loop {
            let mends = earlier.values().any(|finding| matches!(finding.stage, Stage::Told(_)));
            let (source, target) = self.sides.round(self.lens(part, range, focus, mends)).await?;
            let mut found = findings(source, target, &earlier);
            for (_, gone) in earlier.drain().filter(|(key, _)| !found.contains_key(key)) {
                if let Stage::Told(rows) | Stage::Mended(rows) = gone.stage {
                    self.report.repaired += rows;
                    self.report.left -= rows;
                }
            }
            let has_advanced = self.act_on(part, &mut found, mends).await?;
            self.sides.target.run("COMMIT").await?;
            idle = if has_advanced { (0, Instant::now()) } else { (idle.0 + 1, idle.1) };
            if found.is_empty() {
                return Ok(());
            }
            if idle.0 >= PATIENCE.0 && idle.1.elapsed() >= PATIENCE.1 {
                let note = "some rows never rest, and change by cascades or in ways that the binlog does not tell \
                    whole; verify again in a quieter moment";
                self.report.note(Verdict::Unknown, note);
                return Ok(());
            }
            focus = Focus::Keys(found.keys().copied().collect());
            found.values_mut().for_each(Finding::drop_samples);
            earlier = found;
        }
    }

    /// Takes each certain finding a stage further, and drops those that need no other round. Returns whether there
    /// was any.
    async fn act_on(&mut self, part: &Part, found: &mut Findings, mends: bool) -> Result<bool> {
        let mut certain: Vec<_> = found.iter_mut().filter(|(_, finding)| finding.is_certain).collect();
        certain.sort_by_key(|(_, finding)| (finding.kind(), finding.sample().map(|sample| sample.order)));
        let (mut done, mut mended, mut has_advanced) = (Vec::new(), Vec::<&Finding>::new(), false);
        for (key, finding) in certain {
            let is_stray = finding.kind() == Kind::Surplus && !part.is_labelled();
            let whose = if is_stray { self.surplus } else { Surplus::Ours };
            let is_ours = whose == Surplus::Ours;
            match finding.stage {
                _ if whose == Surplus::Shared => {
                    self.report.note_shared();
                    done.push(*key);
                }
                Stage::Suspected if finding.is_sampled() || self.report.is_list_full() => {
                    self.report.add(finding.difference(part.model()));
                    finding.stage = Stage::Told(finding.rows());
                    if let Surplus::Kept(reason) = whose {
                        let note = format!("a repair leaves surplus rows, since {reason}");
                        self.report.note(Verdict::Different, note);
                    }
                    done.extend((!self.repairs || !is_ours).then_some(*key));
                }
                Stage::Told(rows) if mends && is_ours && finding.sample().is_some() => {
                    finding.stage = Stage::Mended(rows);
                    mended.push(finding);
                }
                Stage::Mended(_) => {
                    self.report.note(Verdict::Different, "some rows differ even after their repair");
                    done.push(*key);
                }
                _ => continue,
            }
            has_advanced = true;
        }
        if !mended.is_empty() {
            for refusal in mend(self.sides.target, part, &mended).await? {
                self.report.note(Verdict::Different, refusal);
            }
        }
        done.iter().for_each(|key| drop(found.remove(key)));
        Ok(has_advanced)
    }
}
