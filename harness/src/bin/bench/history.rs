//! `mysqlbinlog -v` and canal's commands take turns on the same binlog files.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use canal_harness::canal_program;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::Options;
use crate::backlogs::Backlogs;
use crate::process::Process;
use crate::report::{Figure, Quantity, print_table, thousands};
use crate::statistics::median;
use crate::workload::Backlog;

/// Each with its arguments, and how many times as fast as `mysqlbinlog -v` it should be.
const COMMANDS: [(&str, &[&str], f64); 3] = [
    ("the listing", &["history"], 20.0),
    ("JSON", &["history", "--format", "json"], 8.0),
    ("undo SQL", &["undo"], 8.0),
];
const UNDONE_ROWS: u64 = 1_000_000;
const PEAK_TARGET_MIB: f64 = 128.0;

pub(crate) async fn run(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let (mut table, mut figures) = (Vec::new(), Vec::new());
    for (workload, backlog) in backlogs.streamed(options).await {
        let commits = options.sized(workload.commits());
        let (files, since) = (files(backlog).await, backlog.start.to_string());
        let canal = |arguments: &[&str]| {
            let mut command = Command::new(canal_program());
            command.args(arguments).args(&files).args(["--since", &since]);
            command
        };
        // These runs warm the caches too.
        let listed = Output::of(canal(&["history"])).await?.lines;
        ensure!(listed == commits + 1, "{listed} lines list {commits} transactions");
        Output::of(canal(&["undo"])).await?.check_undoes(backlog.rows)?;

        let flavor = backlog.database.flavor();
        let (mut theirs, mut ours) = (Vec::new(), COMMANDS.map(|_| Vec::new()));
        for _ in 0..options.slow_rounds() {
            let mut mysqlbinlog = Command::new(flavor.program(if flavor.is_mariadb() {
                "mariadb-binlog"
            } else {
                "mysqlbinlog"
            }));
            mysqlbinlog.args(["--no-defaults", "-v"]).args(&files);
            theirs.push(time(mysqlbinlog).await?);
            // One of these takes so little time that a single run would mostly measure the machine's noise.
            for _ in 0..3 {
                for ((_, arguments, _), times) in COMMANDS.iter().zip(&mut ours) {
                    times.push(time(canal(arguments)).await?);
                }
            }
        }
        let line = |reader: &str, time: Duration| {
            let seconds = time.as_secs_f64();
            [
                workload.to_string(),
                reader.to_owned(),
                format!("{seconds:.2}"),
                thousands(backlog.rows as f64 / seconds),
            ]
        };
        let theirs = median(theirs);
        table.push(line("mysqlbinlog -v", theirs));
        for ((name, _, target), ours) in COMMANDS.into_iter().zip(ours.map(median)) {
            table.push(line(name, ours));
            let ratio = Quantity::ratio(theirs.div_duration_f64(ours));
            figures
                .push(Figure::new(format!("{workload}: {name}, times mysqlbinlog"), ratio).at_least(target));
        }
    }
    figures.push(memory_to_undo(options.sized(UNDONE_ROWS)).await?);
    print_table(["Workload", "Output", "Seconds", "Rows/s"], table);
    Ok(figures)
}

async fn files(backlog: &mut Backlog) -> Vec<PathBuf> {
    let names =
        backlog.session.rows("SHOW BINARY LOGS").await.into_iter().filter_map(|mut row| row.swap_remove(0));
    names.map(|name| backlog.database.data_dir().join(name)).collect()
}

async fn time(mut command: Command) -> Result<Duration> {
    let started = Instant::now();
    ensure!(command.stdout(Stdio::null()).status().await?.success(), "{command:?} has failed");
    Ok(started.elapsed())
}

/// One DELETE, read from the server, so that all its rows pass through the temporary file.
async fn memory_to_undo(rows: u64) -> Result<Figure> {
    let mut backlog = Backlog::new().await;
    backlog.start_in_a_new_file().await;
    backlog.add_unlogged_rows(rows).await;
    backlog.session.run("DELETE FROM bench.narrow").await;
    let mut undo = Command::new(canal_program());
    undo.args(["undo", &backlog.database.url(), "--since", &backlog.start.file]);
    let output = Output::of(undo).await?;
    output.check_undoes(rows)?;
    let name = format!("Peak memory to undo a DELETE of {} rows", thousands(rows as f64));
    Ok(Figure::new(name, Quantity::mebibytes(output.peak_mib)).under(PEAK_TARGET_MIB))
}

#[derive(Default)]
struct Output {
    lines: u64,
    last_line: String,
    peak_mib: f64,
}

impl Output {
    async fn of(mut command: Command) -> Result<Self> {
        let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (process, mut output) = (Process(child.id().context("it has ended")?), Self::default());
        let mut lines =
            BufReader::with_capacity(1 << 16, child.stdout.take().context("it is piped")?).lines();
        while let Some(line) = lines.next_line().await? {
            // The pipe holds the process back, so it is there until its last lines.
            if output.lines % 4096 == 0 {
                output.peak_mib = process.peak_mib().unwrap_or(output.peak_mib);
            }
            output.lines += 1;
            output.last_line = line;
        }
        ensure!(child.wait().await?.success(), "{command:?} has failed");
        Ok(output)
    }

    fn check_undoes(&self, rows: u64) -> Result<()> {
        ensure!(
            self.last_line.contains(&format!(" {rows} rows")),
            "of {rows} rows, a script ends with {}",
            self.last_line
        );
        Ok(())
    }
}
