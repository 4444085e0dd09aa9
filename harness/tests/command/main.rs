//! The `canal` binary as an operator meets it: its commands, and its files while it runs.
#![cfg(test)]

mod changes;
mod check_files;
mod check_others;
mod check_sources;
mod edits;
mod folders;
mod history;
mod init;
mod manual;
mod output;
mod silences;
mod targets;
mod tls;

use canal_harness::{Canal, eventually};

/// Waits until the status of `destination` passes `check`.
async fn status_until(canal: &Canal, destination: &str, check: impl Fn(&serde_json::Value) -> bool) {
    let path = format!("instances/{destination}");
    eventually(&format!("the status of {destination}"), async || {
        check(&canal.api(&path).await).then_some(())
    })
    .await;
}

async fn running(canal: &Canal, destination: &str) {
    status_until(canal, destination, |it| it["state"] == "running" && it["errors"] == serde_json::json!([]))
        .await;
}

async fn complains(canal: &Canal, destination: &str, text: &str) {
    status_until(canal, destination, |status| status["errors"].to_string().contains(text)).await;
}

async fn gone(canal: &Canal, destination: &str) {
    status_until(canal, destination, |status| status["error"].is_string()).await;
}

/// How often the log says `event` of `destination`.
fn times(canal: &Canal, destination: &str, event: &str) -> usize {
    let span = format!("destination=\"{destination}\"");
    canal.log().lines().filter(|line| line.contains(&span) && line.ends_with(&format!(": {event}"))).count()
}
