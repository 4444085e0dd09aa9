//! `canal verify` and a bare SELECT of the source take turns on the same table.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use canal_harness::{Canal, TargetKind};

use super::destination::{Commits, Destination, SINK, both_kinds, memory_figure};
use super::origin::Origin;
use crate::Options;
use crate::backlogs::Backlogs;
use crate::baseline::in_turns;
use crate::process::Process;
use crate::report::{Figure, Quantity};
use crate::snapshot::select_and_discard;
use crate::statistics::{median, median_ratio};
use crate::workload::Workload;

const COMMITS: u64 = 1_000;

pub(crate) async fn run(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let backlog = backlogs.take((Workload::Bulk, options.sized(COMMITS))).await;
    let origin = Origin::of(Workload::Bulk, backlog).await;
    let (rounds, mut figures) = (options.inner_rounds(options.rounds()), Vec::new());
    for kind in both_kinds() {
        figures.extend(in_turns(options, async || measure(&origin, kind, rounds).await).await?);
    }
    Ok(figures)
}

async fn measure(origin: &Origin, kind: TargetKind, rounds: u32) -> Result<Vec<Figure>> {
    let mut destination = Destination::start(origin, kind, Commits::Quick).await;
    let canal = destination.fill_by_canal().await?;
    // This also warms the caches of both sides.
    destination.expect_equal().await?;
    let (mut bare, mut verified) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        bare.push(select_and_discard(&origin.backlog).await?.time);
        verified.push(verify(&canal).await?);
    }
    let share = median_ratio(bare.iter().copied().zip(verified.iter().copied()));
    let (rows, bare, verified) = (origin.backlog.rows, median(bare), median(verified));
    let name = |what| format!("Verify {kind}: {what}");
    Ok(vec![
        Figure::new(name("rate of a bare SELECT"), Quantity::rate(rows, bare)),
        Figure::new(name("rate"), Quantity::rate(rows, verified)),
        Figure::new(name("share of a bare SELECT"), Quantity::ratio(share)).at_least(0.5),
        memory_figure(name("peak memory"), Process(canal.pid()).peak_mib()?),
    ])
}

/// The time of the whole command, which must find the copy equal.
async fn verify(canal: &Canal) -> Result<Duration> {
    let started = Instant::now();
    let said = canal.cli(&["verify", "example", "--sink", SINK]).await;
    said.map(|_| started.elapsed()).map_err(|complaint| anyhow!("canal verify has failed: {complaint}"))
}
