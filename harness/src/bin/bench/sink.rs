//! The time that a sink takes over a backlog, without the start of the process.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use canal_harness::Canal;

use crate::process::{Cost, Process, SETTLING, Stopwatch};
use crate::workload::Backlog;

pub(crate) const DISCARD: &str = "[sink]\ntype = 'discard'";
const PATIENCE: Duration = Duration::from_secs(300);
/// The status is asked for only after canal has been idle for so long, since each answer costs it CPU.
const LULL: Duration = Duration::from_millis(2);

/// Gives a new canal this `section` of a sink. The clock runs from the reload until its cursor is at the end. Also
/// returns the number of messages.
pub(crate) async fn publish(backlog: &mut Backlog, section: &str) -> Result<(Cost, u64)> {
    let (canal, end) = (backlog.canal().await, backlog.session.binlog_end().await);
    let client = canal_harness::http();
    Process(canal.pid()).until_idle_for(SETTLING).await?;
    let stopwatch = reload(&canal, backlog.instance_toml() + section).await?;
    let messages = until_delivered(&canal, &client, end).await?;
    Ok((stopwatch.cost()?, messages))
}

/// The stopwatch has started at the last look before the sink was taken up, so it misses none of its work.
async fn reload(canal: &Canal, instance_toml: String) -> Result<Stopwatch> {
    let (process, deadline) = (Process(canal.pid()), Instant::now() + PATIENCE);
    let mut stopwatch = process.stopwatch()?;
    canal.write("example/instance.toml", instance_toml);
    loop {
        let (next, log) = (process.stopwatch()?, canal.log());
        if log.contains("reloaded") {
            return Ok(stopwatch);
        }
        ensure!(Instant::now() < deadline && !log.contains("ERROR"), "the sink is not taken up:\n{log}");
        stopwatch = next;
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Waits until the sink has confirmed the binlog up to its end, and any snapshot. Returns the number of messages.
async fn until_delivered(
    canal: &Canal,
    client: &reqwest::Client,
    (file, offset): (String, u64),
) -> Result<u64> {
    let url = format!("http://127.0.0.1:{}/api/v1/instances/example", canal.http_port);
    let deadline = Instant::now() + PATIENCE;
    loop {
        Process(canal.pid()).until_idle_for(LULL).await?;
        let instance: serde_json::Value = client.get(&url).send().await?.json().await?;
        let status = &instance["subscriptions"][0];
        ensure!(status["state"] != "failed" && Instant::now() < deadline, "the sink is stuck: {status}");
        let cursor = &status["sources"][0]["cursor"];
        let is_copying = instance["snapshots"].get(0).is_some_and(|it| it["state"] != "done");
        if cursor["file"] == file && cursor["offset"] == offset && !is_copying {
            return status["sink"]["published"].as_u64().context("the status counts no messages");
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
