//! This build and an earlier release take turns on the same binlog.

use anyhow::{Context, Result};

use crate::backlogs::Backlogs;
use crate::baseline::with_program;
use crate::memory::PEAK_TARGET_MIB;
use crate::process::Cost;
use crate::report::{Figure, Quantity, print_table, thousands};
use crate::statistics::median_ratio;
use crate::throughput::read_with_canal;
use crate::workload::{Backlog, Workload};
use crate::{Options, consumer, sink};

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Tcp,
    Discarding,
}

pub(crate) async fn run(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let release = options.release.as_ref().context("--release names no program; scripts/bench builds one")?;
    let (mut table, mut figures) = (Vec::new(), Vec::new());
    for (workload, backlog) in backlogs.streamed(options).await {
        // Not timed: it warms the caches.
        with_program(release, Output::Tcp.cost(backlog)).await.context("with the release")?;
        for (output, name) in [(Output::Tcp, "TCP"), (Output::Discarding, "discarding")] {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            for round in 0..options.rounds() {
                for is_ours in [round % 2 == 0, round % 2 == 1] {
                    if is_ours {
                        ours.push(output.cost(backlog).await?);
                    } else {
                        let cost = with_program(release, output.cost(backlog)).await;
                        theirs.push(cost.context("with the release")?);
                    }
                }
            }
            let gain = median_ratio(theirs.iter().zip(&ours).map(|(theirs, ours)| (theirs.cpu, ours.cpu)));
            let (ours, theirs) = (Cost::median(&ours), Cost::median(&theirs));
            for (build, cost) in [("the release", theirs), ("this build", ours)] {
                table.push([
                    workload.to_string(),
                    name.to_owned(),
                    build.to_owned(),
                    thousands(cost.rate(backlog.rows)),
                    thousands(cost.rate_by_cpu(backlog.rows)),
                    format!("{:.0} MiB", cost.peak_mib),
                ]);
            }
            let figure = |what, quantity| Figure::new(format!("{workload}, {name}: {what}"), quantity);
            let target = if workload == Workload::Bulk { 1.25 } else { 1.5 };
            figures.push(
                figure("rows per CPU second, times the release", Quantity::ratio(gain)).at_least(target),
            );
            if output == Output::Tcp {
                figures
                    .push(figure("peak memory", Quantity::mebibytes(ours.peak_mib)).at_most(PEAK_TARGET_MIB));
            }
        }
    }
    print_table(["Workload", "Output", "Build", "Rows/s", "Rows per CPU second", "Peak memory"], table);
    Ok(figures)
}

impl Output {
    async fn cost(self, backlog: &mut Backlog) -> Result<Cost> {
        match self {
            Self::Tcp => read_with_canal(backlog, consumer::announced_rows).await,
            Self::Discarding => Ok(sink::publish(backlog, sink::DISCARD).await?.0),
        }
    }
}
