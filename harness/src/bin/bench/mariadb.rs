//! What it costs that a large transaction of MariaDB is read twice, to learn whether it is rolled back.

use anyhow::Result;
use canal_harness::Flavor;
use futures::future::join_all;

use crate::Options;
use crate::baseline::in_turns;
use crate::consumer;
use crate::process::{Cost, Process, SETTLING};
use crate::report::{Figure, Quantity, thousands};
use crate::statistics::median;
use crate::throughput::{read_and_discard, read_with_canal};
use crate::workload::{Backlog, Workload};

pub(crate) async fn run(options: &Options) -> Result<Vec<Figure>> {
    let statements = options.sized(Workload::Bulk.commits());
    // Bulk as it is, transactions that are just too large to be held, and four very large ones.
    let sites = join_all([1, 10, statements.div_ceil(4)].map(async |in_each| {
        let rows = thousands((in_each * Workload::Bulk.rows_per_commit()) as f64);
        (format!("MariaDB, {rows} rows in a transaction"), bulk(statements, in_each).await)
    }));
    let (rounds, mut figures) = (options.inner_rounds(options.rounds()), Vec::new());
    for (subject, mut backlog) in sites.await {
        // Not timed: it warms the caches.
        read_with_canal(&backlog, consumer::announced_rows).await?;
        figures.extend(in_turns(options, async || measure(&subject, &mut backlog, rounds).await).await?);
    }
    Ok(figures)
}

/// The rows of bulk, with `in_each` of its statements in a transaction.
async fn bulk(statements: u64, in_each: u64) -> Backlog {
    let mut backlog = Backlog::on(Flavor::MariaDb, &[]).await;
    for first in (0..statements).step_by(in_each as usize) {
        let call = format!("CALL bench.bulk_between({first}, {})", statements.min(first + in_each));
        backlog.session.run(&format!("START TRANSACTION; {call}; COMMIT")).await;
    }
    backlog.rows = statements * Workload::Bulk.rows_per_commit();
    backlog
}

async fn measure(subject: &str, backlog: &mut Backlog, rounds: u32) -> Result<Vec<Figure>> {
    let (mut limit, mut costs, mut sent) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rounds {
        limit.push(read_and_discard(backlog).await?);
        let canal = backlog.canal().await;
        // A start in the past searches the binlog for DDL, which is no part of streaming.
        Process(canal.pid()).until_idle_for(SETTLING).await?;
        let before = backlog.bytes_sent().await?;
        costs.push(consumer::cost_of(&canal, backlog.rows, consumer::announced_rows).await?);
        sent.push(backlog.bytes_sent().await? - before);
    }
    let (limit, canal) = (Cost::median(&limit), Cost::median(&costs));
    let figure = |what, quantity| Figure::new(format!("{subject}: {what}"), quantity);
    let mut figures = canal.figures(subject, backlog.rows);
    figures.extend([
        figure("share of the limit", Quantity::share(limit.time.div_duration_f64(canal.time))),
        figure(
            "bytes sent over bytes logged",
            Quantity::ratio(median(sent) as f64 / backlog.bytes().await? as f64),
        ),
    ]);
    figures.insert(0, figure("the limit", Quantity::rate(backlog.rows, limit.time)));
    Ok(figures)
}
