//! Memory follows neither the size of the backlog nor that of a transaction.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;

use crate::consumer;
use crate::process::Process;
use crate::report::{Figure, Quantity};
use crate::workload::{Backlog, Workload};

pub(crate) const PEAK_TARGET_MIB: f64 = 64.0;

pub(crate) async fn at_ten_times(workloads: &[Workload]) -> Result<Vec<Figure>> {
    // Nothing is timed, so the servers fill side by side.
    let measured = join_all(workloads.iter().map(async |&workload| {
        let mut backlog = Backlog::new().await;
        backlog.add(workload).await;
        let usual = peak_mib(&backlog, Duration::ZERO).await?;
        for _ in 1..10 {
            backlog.add(workload).await;
        }
        let tenfold = peak_mib(&backlog, Duration::ZERO).await?;
        let peak = |size, mib| {
            Figure::new(format!("{workload}: peak memory at {size}"), Quantity::mebibytes(mib))
                .at_most(PEAK_TARGET_MIB)
        };
        Ok([peak("the usual size", usual), peak("ten times the size", tenfold)])
    }));
    Ok(measured.await.into_iter().collect::<Result<Vec<_>>>()?.into_flattened())
}

pub(crate) async fn with_a_large_transaction() -> Result<Vec<Figure>> {
    const STATEMENTS: u64 = 5_700;
    let mut backlog = Backlog::new().await;
    backlog.session.run(&format!("START TRANSACTION; CALL bench.bulk({STATEMENTS}); COMMIT")).await;
    backlog.rows = STATEMENTS * Workload::Bulk.rows_per_commit();
    let bytes = backlog.bytes().await?;
    ensure!(bytes >= 1 << 30, "the transaction has only {bytes} bytes");

    let peak = Quantity::mebibytes(peak_mib(&backlog, Duration::from_secs(5)).await?);
    Ok(vec![Figure::new("Peak memory with a 1 GB transaction and a stalled consumer", peak).under(128.0)])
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
