//! What many consumers that keep up cost the database.

use std::time::Duration;

use anyhow::Result;
use canal_client::Client;
use canal_harness::{Canal, source_toml};
use futures::future::try_join_all;

use crate::Options;
use crate::baseline::in_turns;
use crate::consumer::{self, CLIENT_ID};
use crate::report::{Figure, Quantity};
use crate::workload::{Backlog, Workload};

const CONSUMERS: i16 = 30;
/// Each is a commit of `wide` and a hundred of `oltp`.
const STEPS: u64 = 40;
/// Consumers get this many small commits, over five seconds or more, to come together on one dump.
const WARM_UP_COMMITS: usize = 50;

pub(crate) async fn run(options: &Options) -> Result<Vec<Figure>> {
    let mut backlog = Backlog::new().await;
    let of_one: Vec<_> = (0..CONSUMERS).map(|index| ("example".to_owned(), CLIENT_ID + index)).collect();
    let of_many: Vec<_> = (0..CONSUMERS).map(|index| (format!("example{index}"), CLIENT_ID)).collect();
    in_turns(options, async || {
        let mut figures = Vec::new();
        for (name, consumers) in [("30 clients of one instance", &of_one), ("30 instances", &of_many)] {
            let (dumps, sent) = measure(&mut backlog, consumers, options.sized(STEPS)).await?;
            figures.extend([
                Figure::new(format!("{name}: dumps"), Quantity::count(dumps)).at_most(1.0),
                Figure::new(format!("{name}: bytes sent over bytes logged"), Quantity::ratio(sent))
                    .at_most(1.2),
            ]);
        }
        Ok(figures)
    })
    .await
}

/// The most dumps after any step, and what the database has sent as a multiple of what it has logged.
async fn measure(backlog: &mut Backlog, consumers: &[(String, i16)], steps: u64) -> Result<(f64, f64)> {
    let mut canal = Canal::new();
    for (destination, _) in consumers {
        canal.write(format!("{destination}/instance.toml"), source_toml(backlog.database.port()));
    }
    canal.start().await;
    crate::onlooker::watch(&canal);
    let mut clients = Vec::new();
    for (destination, client_id) in consumers {
        clients.push(consumer::subscribe_as(&canal, destination, *client_id).await?);
    }
    // The database also needs something to send before it notices that a dump has been closed.
    for _ in 0..WARM_UP_COMMITS {
        write_and_read(backlog, &mut clients, Workload::Oltp, 1).await?;
        if dumps(backlog).await? == 1.0 {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }

    let (logged, sent) = (backlog.bytes().await?, backlog.bytes_sent().await?);
    let mut most_dumps = 0.0;
    for _ in 0..steps {
        write_and_read(backlog, &mut clients, Workload::Wide, 1).await?;
        write_and_read(backlog, &mut clients, Workload::Oltp, 100).await?;
        most_dumps = dumps(backlog).await?.max(most_dumps);
    }
    let sent = backlog.bytes_sent().await? - sent;
    Ok((most_dumps, sent as f64 / (backlog.bytes().await? - logged) as f64))
}

/// Returns once every consumer has all the rows, so that none falls behind.
async fn write_and_read(
    backlog: &mut Backlog,
    clients: &mut [Client],
    workload: Workload,
    commits: u64,
) -> Result<()> {
    backlog.session.run(&format!("CALL bench.{workload}({commits})")).await;
    let rows = commits * workload.rows_per_commit();
    try_join_all(clients.iter_mut().map(|client| consumer::drain(client, rows, consumer::announced_rows)))
        .await?;
    Ok(())
}

async fn dumps(backlog: &mut Backlog) -> Result<f64> {
    let sql = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE COMMAND LIKE 'Binlog Dump%'";
    Ok(backlog.session.value(sql).await.parse()?)
}
