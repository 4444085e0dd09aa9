//! Memory follows neither the backlog, nor a transaction, nor the number of stalled consumers.

use std::time::Duration;

use anyhow::{Result, ensure};
use canal_harness::Canal;
use futures::future::try_join_all;

use crate::backlogs::Backlogs;
use crate::baseline::in_turns;
use crate::consumer::{self, CLIENT_ID};
use crate::process::Process;
use crate::report::{Figure, Quantity};
use crate::workload::{Backlog, Workload};
use crate::{Options, sink};

pub(crate) const PEAK_TARGET_MIB: f64 = 64.0;

pub(crate) async fn at_ten_times(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let mut sites = Vec::new();
    for (workload, usual) in backlogs.streamed(options).await {
        let tenfold = usual.repeated(10).await?;
        sites.push((workload, &*usual, tenfold));
    }
    let measure = async |(workload, usual, tenfold): &(Workload, &Backlog, Backlog)| {
        let peak = async |size: &str, backlog: &Backlog| {
            let peak = Quantity::mebibytes(peak_mib(backlog, Duration::ZERO).await?);
            anyhow::Ok(
                Figure::new(format!("{workload}: peak memory at {size}"), peak).at_most(PEAK_TARGET_MIB),
            )
        };
        anyhow::Ok([peak("the usual size", usual).await?, peak("ten times the size", tenfold).await?])
    };
    // Nothing is timed, so they are read side by side.
    in_turns(options, async || Ok(try_join_all(sites.iter().map(&measure)).await?.into_flattened())).await
}

pub(crate) async fn with_a_large_transaction(options: &Options) -> Result<Vec<Figure>> {
    const STATEMENTS: u64 = 5_700;
    let mut backlog = Backlog::new().await;
    backlog.session.run(&format!("START TRANSACTION; CALL bench.bulk({STATEMENTS}); COMMIT")).await;
    backlog.rows = STATEMENTS * Workload::Bulk.rows_per_commit();
    let bytes = backlog.bytes().await?;
    ensure!(bytes >= 1 << 30, "the transaction has only {bytes} bytes");

    in_turns(options, async || {
        let peak = Quantity::mebibytes(peak_mib(&backlog, Duration::from_secs(5)).await?);
        Ok(vec![Figure::new("Peak memory with a 1 GB transaction and a stalled consumer", peak).under(128.0)])
    })
    .await
}

/// Each wanted row lies between large ones, which it must not keep in memory while it waits for the consumer.
pub(crate) async fn with_interleaved_rows(options: &Options) -> Result<Vec<Figure>> {
    let (mut backlog, rows) = (Backlog::new().await, options.sized(1_500));
    backlog.session.run(&format!("CALL bench.interleaved({rows})")).await;
    in_turns(options, async || {
        let canal = backlog.canal_with("[filter]\ntables = 'bench\\.narrow'\n").await;
        let mut client = consumer::subscribe(&canal, "example").await?;
        Process(canal.pid()).until_idle().await?;
        consumer::drain(&mut client, rows, consumer::decoded_rows).await?;
        consumer::expect_no_more_rows(&mut client).await?;
        let peak = Quantity::mebibytes(Process(canal.pid()).peak_mib()?);
        Ok(vec![
            Figure::new("Peak memory with small rows among large filtered ones", peak)
                .at_most(PEAK_TARGET_MIB),
        ])
    })
    .await
}

pub(crate) async fn with_stalled_consumers(
    options: &Options,
    backlogs: &mut Backlogs,
) -> Result<Vec<Figure>> {
    const STALLED: i16 = 64;
    let backlog = &*backlogs.lend(options.size(Workload::Bulk)).await;
    let settings = format!("[delivery]\nmax_subscriptions = {}\n", STALLED + 1);
    let read = async |canal: &Canal| consumer::cost_of(canal, backlog.rows, consumer::announced_rows).await;
    // Not timed: it warms the caches.
    read(&backlog.canal().await).await?;
    in_turns(options, async || {
        let alone = read(&backlog.canal().await).await?;
        let canal = backlog.canal_with(&settings).await;
        let mut stalled = Vec::new();
        for client_id in CLIENT_ID + 1..=CLIENT_ID + STALLED {
            let mut client = consumer::subscribe_as(&canal, "example", client_id).await?;
            // It takes a batch and never acknowledges it, like a consumer that hangs in its own code.
            let batch = client.get(1, Some(consumer::PATIENCE)).await?;
            ensure!(batch.is_some(), "client {client_id} has got nothing while the others stall");
            stalled.push(client);
        }
        Process(canal.pid()).until_idle().await?;
        let beside = read(&canal).await?;
        let share = Quantity::ratio(alone.time.div_duration_f64(beside.time));
        Ok(vec![
            Figure::new("64 stalled consumers: peak memory", Quantity::mebibytes(beside.peak_mib))
                .at_most(256.0),
            Figure::new("64 stalled consumers: rate of one more, over its rate alone", share).at_least(0.7),
        ])
    })
    .await
}

pub(crate) async fn with_a_huge_row(options: &Options) -> Result<Vec<Figure>> {
    let (mut backlog, bytes) = (Backlog::new().await, options.sized(200_000_000));
    backlog.session.run(&format!("INSERT INTO bench.large VALUES (1, REPEAT('x', {bytes}))")).await;
    let figure = |reader: &str, peak_mib: f64| {
        let multiple = Quantity::ratio(peak_mib * f64::from(1 << 20) / bytes as f64);
        Figure::new(format!("One huge row, {reader}: peak memory over its size"), multiple).at_most(3.0)
    };
    in_turns(options, async || {
        let by_tcp = consumer::cost_of(&backlog.canal().await, 1, consumer::decoded_rows).await?;
        let (discarding, messages) = sink::publish(&mut backlog, sink::DISCARD).await?;
        ensure!(messages == 1, "the row has become {messages} messages");
        Ok(vec![figure("TCP", by_tcp.peak_mib), figure("discarding", discarding.peak_mib)])
    })
    .await
}

/// The consumer begins only when the window has been full for `stall`.
async fn peak_mib(backlog: &Backlog, stall: Duration) -> Result<f64> {
    let canal = backlog.canal().await;
    let mut client = consumer::subscribe(&canal, "example").await?;
    consumer::stall(&canal).await;
    tokio::time::sleep(stall).await;
    consumer::drain(&mut client, backlog.rows, consumer::announced_rows).await?;
    consumer::expect_no_more_rows(&mut client).await?;
    Process(canal.pid()).peak_mib()
}
