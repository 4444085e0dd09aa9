//! What instances cost while their database writes nothing.

use std::time::Duration;

use anyhow::{Result, ensure};
use canal_client::Client;
use canal_harness::{Canal, Database, source_toml};
use futures::future::try_join_all;

use crate::consumer;
use crate::process::{Cost, Process};
use crate::report::{Figure, Quantity};
use crate::workload::Backlog;

/// Past the save that follows the last acknowledgement.
const SETTLING: Duration = Duration::from_secs(3);
/// Two heartbeats of the binlog, and four scans of the configuration.
const WATCH: Duration = Duration::from_secs(20);

pub(crate) async fn run() -> Result<Vec<Figure>> {
    let mut backlog = Backlog::new().await;
    let (one, many) = (start(&backlog.database, 1).await?, start(&backlog.database, 200).await?);
    backlog.session.run("UPDATE bench.accounts SET version = version + 1 WHERE id = 1").await;
    crate::onlooker::watch(&many.0);
    let (one, many) = tokio::try_join!(watch(one), watch(many))?;
    let load = |cost: Cost| Quantity::percent(cost.cpu.div_duration_f64(cost.time));
    Ok(vec![
        Figure::new("One idle instance: share of a core", load(one)).under(0.1),
        Figure::new("One idle instance: peak memory", Quantity::mebibytes(one.peak_mib)),
        Figure::new("200 idle instances, looked at each second: share of a core", load(many)),
        Figure::new("200 idle instances: peak memory", Quantity::mebibytes(many.peak_mib)).at_most(150.0),
    ])
}

/// A server with a subscribed consumer for each of its instances.
async fn start(database: &Database, instances: usize) -> Result<(Canal, Vec<Client>)> {
    let mut canal = Canal::new();
    for index in 0..instances {
        canal.write(format!("idle{index}/instance.toml"), source_toml(database.port()));
    }
    canal.start().await;
    let mut clients = Vec::new();
    for index in 0..instances {
        clients.push(consumer::subscribe(&canal, &format!("idle{index}")).await?);
    }
    Ok((canal, clients))
}

/// Each consumer takes one row, and then waits for the next.
async fn watch((canal, mut clients): (Canal, Vec<Client>)) -> Result<Cost> {
    for client in &mut clients {
        consumer::drain(client, 1, consumer::decoded_rows).await?;
    }
    tokio::time::sleep(SETTLING).await;

    let wait = async {
        let batches = try_join_all(clients.iter_mut().map(|client| client.get(1, Some(WATCH)))).await?;
        ensure!(batches.iter().all(Option::is_none), "an idle instance has sent entries");
        Ok(())
    };
    Process(canal.pid()).during(wait).await
}
