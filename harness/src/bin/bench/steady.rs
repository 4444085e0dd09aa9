//! What a steady load costs while the broker takes as long to answer as one across a network does.

use std::time::Duration;

use anyhow::Result;
use canal_harness::eventually;

use crate::process::{Cost, Process};
use crate::queue::mock_kafka;
use crate::report::{Figure, Quantity};
use crate::workload::Backlog;

const ROUND_TRIP: Duration = Duration::from_millis(5);
/// So many commits are made at once, and then none for a millisecond.
const BURST: u64 = 5;
const BURSTS: u64 = 2_000;
/// A producer that polls while it waits takes four times as much.
const MOST_CPU_OVER_NEAR: f64 = 1.5;

pub(crate) async fn run() -> Result<Vec<Figure>> {
    let (near, distant) = (cost(Duration::ZERO).await?, cost(ROUND_TRIP).await?);
    let name = |what| format!("A steady load to a distant Kafka: {what}");
    let over_near = Quantity::ratio(distant.cpu.div_duration_f64(near.cpu));
    Ok(vec![
        Figure::new(name("rate"), Quantity::rate(BURST * BURSTS, distant.time)),
        Figure::new(name("share of a core"), Quantity::percent(distant.cpu.div_duration_f64(distant.time))),
        Figure::new(name("CPU time over that to a near one"), over_near).at_most(MOST_CPU_OVER_NEAR),
    ])
}

async fn cost(round_trip: Duration) -> Result<Cost> {
    let (mut backlog, (cluster, to_kafka)) = (Backlog::new().await, mock_kafka()?);
    cluster.broker_round_trip_time(1, round_trip)?;
    let canal = backlog.canal_with(&to_kafka).await;
    let published = async |count: u64| {
        let status = || canal.api("instances/example");
        let is_there = async || status().await["subscriptions"][0]["sink"]["published"] == count;
        eventually("the messages to be confirmed", async || is_there().await.then_some(())).await;
    };
    backlog.session.run("CALL bench.oltp(1)").await;
    published(1).await;
    let load = async {
        for _ in 0..BURSTS {
            backlog.session.run(&format!("CALL bench.oltp({BURST}); DO SLEEP(0.001)")).await;
        }
        Ok(())
    };
    let cost = Process(canal.pid()).during(load).await?;
    published(1 + BURST * BURSTS).await;
    Ok(cost)
}
