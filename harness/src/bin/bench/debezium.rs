//! Debezium's embedded engine, as `scripts/bench` installs it.

use std::io::{Read, Seek};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use canal_harness::{Database, test_home};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::process::{Cost, Process};
use crate::workload::Backlog;

const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) async fn read(backlog: &Backlog) -> Result<Cost> {
    run(backlog, &[format!("-Dfile={}", backlog.start.file), format!("-Doffset={}", backlog.start.offset)])
        .await
}

pub(crate) async fn copy(backlog: &Backlog, table: &str) -> Result<Cost> {
    run(backlog, &[format!("-Dtable={table}")]).await
}

/// The clock starts at the first batch, so the start of the JVM and of the connector are left out.
async fn run(backlog: &Backlog, properties: &[String]) -> Result<Cost> {
    let (home, mut log) = (test_home().join("debezium"), tempfile::tempfile()?);
    let mut java = Command::new("java")
        .arg("-cp")
        .arg(std::env::join_paths([home.join("classes"), home.join("jars/*")])?)
        .arg(format!("-Dport={}", backlog.database.port()))
        .args([format!("-Duser={}", Database::USER), format!("-Dpassword={}", Database::PASSWORD)])
        .args(properties)
        .arg(format!("-Drows={}", backlog.rows))
        .arg("CountChanges")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log.try_clone()?)
        .kill_on_drop(true)
        .spawn()
        .context("cannot run java")?;
    let process = Process(java.id().context("java has ended")?);
    let mut lines = BufReader::new(java.stdout.take().context("java has no output")?).lines();
    let mut expect = async |wanted: &str| {
        let line = tokio::time::timeout(PATIENCE, lines.next_line()).await??;
        ensure!(line.as_deref() == Some(wanted), "it printed {line:?} in place of {wanted}");
        Ok(())
    };
    let cost = match expect("streaming").await {
        Ok(()) => process.during(expect(&backlog.rows.to_string())).await,
        Err(error) => Err(error),
    };
    java.kill().await?;

    let mut complaints = String::new();
    log.rewind().and_then(|()| log.read_to_string(&mut complaints))?;
    cost.with_context(|| format!("Debezium failed:\n{complaints}"))
}
