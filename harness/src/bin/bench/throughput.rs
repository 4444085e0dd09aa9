//! The limit, a relay, canal and Debezium take turns on the same binlog.

use anyhow::{Context, Result, ensure};
use canal_harness::{Canal, instance_settings};
use canal_source::DumpMeter;

use crate::backlogs::Backlogs;
use crate::baseline::in_turns;
use crate::consumer::{self, Count};
use crate::memory::PEAK_TARGET_MIB;
use crate::process::{Cost, Process};
use crate::report::{Figure, Quantity, print_table, thousands};
use crate::statistics::median;
use crate::workload::{Backlog, Workload};
use crate::{Options, debezium, relay};

/// A task runs on one core at a time, so this much would leave work for four.
const READER_SHARE: f64 = 0.25;

pub(crate) fn target_share(workload: Workload) -> f64 {
    match workload {
        Workload::Bulk => 0.5,
        Workload::Scatter | Workload::Oltp => 0.4,
        Workload::Wide => 0.2,
    }
}

pub(crate) async fn run(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let (mut table, mut figures, mut speeds) = (Vec::new(), Vec::new(), Vec::new());
    for (workload, backlog) in backlogs.streamed(options).await {
        warm(backlog).await?;
        let [mut limit, mut relay, mut canal, mut debezium]: [Vec<Cost>; 4] = Default::default();
        let mut reader_shares = Vec::new();
        for round in 0..options.rounds() {
            limit.push(read_and_discard(backlog).await?);
            relay.push(relay::read(backlog).await?);
            let server = backlog.canal().await;
            let cost = consumer::cost_of(&server, backlog.rows, consumer::announced_rows).await?;
            reader_shares.push(reader_seconds(&server).await? / cost.cpu.as_secs_f64());
            canal.push(cost);
            if options.has_debezium(round) {
                debezium.push(debezium::read(backlog).await?);
            }
        }

        let (rows, of_limit, mut rates) = (backlog.rows, Cost::median(&limit), Vec::new());
        // The first two run in this process, so they have no memory of their own.
        let readers = [
            ("the limit", &limit, false),
            ("a copy-only relay", &relay, false),
            ("canal", &canal, true),
            ("Debezium", &debezium, true),
        ];
        for (reader, runs, has_memory) in readers.into_iter().filter(|(_, runs, _)| !runs.is_empty()) {
            let cost = Cost::median(runs);
            rates.push((reader, cost.rate(rows)));
            table.push([
                workload.to_string(),
                reader.to_owned(),
                thousands(cost.rate(rows)),
                format!("{:.3}", of_limit.time.div_duration_f64(cost.time)),
                thousands(cost.rate_by_cpu(rows)),
                if has_memory { format!("{:.0} MiB", cost.peak_mib) } else { String::new() },
            ]);
        }
        speeds.push((workload.to_string(), rates));

        let canal = Cost::median(&canal);
        let share_of = |other: Cost| Quantity::share(other.time.div_duration_f64(canal.time));
        let (share, peak) = (share_of(of_limit), Quantity::mebibytes(canal.peak_mib));
        figures.push(
            Figure::new(format!("{workload}: share of the limit"), share).at_least(target_share(workload)),
        );
        figures.push(Figure::new(format!("{workload}: share of the relay"), share_of(Cost::median(&relay))));
        let reader = Quantity::share(median(reader_shares));
        let reader = Figure::new(format!("{workload}: the reader task's share of the CPU"), reader);
        figures.push(if workload.rows_per_commit() > 1 { reader.under(READER_SHARE) } else { reader });
        figures.push(Figure::new(format!("{workload}: peak memory"), peak).at_most(PEAK_TARGET_MIB));
    }
    print_table(
        ["Workload", "Reader", "Rows/s", "Of the limit", "Rows per CPU second", "Peak memory"],
        table,
    );
    if let Some(path) = &options.chart {
        std::fs::write(path, crate::chart::svg(&speeds))?;
    }
    Ok(figures)
}

async fn reader_seconds(canal: &Canal) -> Result<f64> {
    let url = format!("http://127.0.0.1:{}/metrics", canal.http_port);
    let metrics = canal_harness::http().get(url).send().await?.text().await?;
    let sample = metrics.lines().find(|line| line.starts_with("canal_instance_reader_cpu_seconds_total"));
    Ok(sample
        .and_then(|line| line.rsplit(' ').next())
        .context("the reader's CPU time is not among the metrics")?
        .parse()?)
}

/// Only canal runs, since the baseline takes the place of the limit.
pub(crate) async fn compare(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (workload, backlog) in backlogs.streamed(options).await {
        warm(backlog).await?;
        let measure = async || {
            let cost = read_with_canal(backlog, consumer::announced_rows).await?;
            Ok(cost.figures(&format!("{workload}, TCP"), backlog.rows))
        };
        figures.extend(in_turns(options, measure).await?);
    }
    Ok(figures)
}

/// One reading warms the caches, and shows that the entries hold the rows that they announce.
async fn warm(backlog: &Backlog) -> Result<()> {
    read_with_canal(backlog, consumer::decoded_rows).await.map(drop)
}

pub(crate) async fn read_and_discard(backlog: &mut Backlog) -> Result<Cost> {
    let (settings, logged) = (instance_settings(backlog.database.port()), backlog.bytes().await?);
    let read = async {
        let bytes = DumpMeter::run(&settings.sources[0], &backlog.start).await?;
        ensure!(bytes >= logged, "the limit read {bytes} bytes of {logged}");
        Ok(())
    };
    Process(std::process::id()).during(read).await
}

pub(crate) async fn read_with_canal(backlog: &Backlog, count: Count) -> Result<Cost> {
    consumer::cost_of(&backlog.canal().await, backlog.rows, count).await
}
