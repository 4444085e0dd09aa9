//! The time that a sink takes over a backlog, without the start of the process.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use canal_harness::Canal;

use crate::process::{Cost, Process};
use crate::workload::Backlog;

pub(crate) const DISCARD: &str = "[sink]\ntype = 'discard'";
const PATIENCE: Duration = Duration::from_secs(300);

/// Gives a new canal this `section` of a sink. The clock runs from the reload until its cursor is at the end. Also
/// returns the number of messages.
pub(crate) async fn publish(backlog: &mut Backlog, section: &str) -> Result<(Cost, u64)> {
    until_delivered(&start(backlog, section).await?, backlog).await
}

/// Returns as soon as the sink is taken up.
async fn start(backlog: &Backlog, section: &str) -> Result<Canal> {
    let (canal, deadline) = (backlog.canal().await, Instant::now() + PATIENCE);
    canal.write("example/instance.toml", backlog.instance_toml() + section);
    while !canal.log().contains("reloaded") {
        let log = canal.log();
        ensure!(Instant::now() < deadline && !log.contains("ERROR"), "the sink is not taken up:\n{log}");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(canal)
}

/// Waits until the sink has confirmed the whole binlog and any snapshot.
async fn until_delivered(canal: &Canal, backlog: &mut Backlog) -> Result<(Cost, u64)> {
    let ((file, offset), deadline) = (backlog.session.binlog_end().await, Instant::now() + PATIENCE);
    let (client, mut count) = (canal_harness::http(), None);
    let url = format!("http://127.0.0.1:{}/api/v1/instances/example", canal.http_port);
    let publishing = async {
        loop {
            let instance: serde_json::Value = client.get(&url).send().await?.json().await?;
            let status = &instance["subscriptions"][0];
            ensure!(status["state"] != "failed" && Instant::now() < deadline, "the sink is stuck: {status}");
            let cursor = &status["sources"][0]["cursor"];
            let is_copying = instance["snapshots"].get(0).is_some_and(|it| it["state"] != "done");
            if cursor["file"] == file && cursor["offset"] == offset && !is_copying {
                count = status["sink"]["published"].as_u64();
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let cost = Process(canal.pid()).during(publishing).await?;
    Ok((cost, count.context("the status counts no messages")?))
}
