//! The benchmark, which `scripts/bench` runs: each figure beside its target, as Markdown.

mod backlogs;
mod baseline;
mod chart;
mod consumer;
mod debezium;
mod features;
mod history;
mod idle;
mod latency;
mod mariadb;
mod memory;
mod nagle;
mod onlooker;
mod process;
mod queue;
mod relay;
mod release;
mod reloads;
mod report;
mod shared_dump;
mod sink;
mod snapshot;
mod statistics;
mod steady;
mod tables;
mod takeover;
mod targets;
mod throughput;
mod workload;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, anyhow};
use canal_harness::{Flavor, set_canal_program};
use clap::{Parser, ValueEnum};
use futures::{FutureExt, StreamExt};

use self::backlogs::{Backlogs, Size};
use self::baseline::in_turns;
use self::report::Figure;
use self::targets::store::Store;
use self::targets::stores;
use self::workload::Workload;

/// Measures canal against its targets, and fails if it misses one.
#[derive(Parser)]
#[command(bin_name = "scripts/bench", args_override_self = true)]
struct Options {
    /// The scenarios to run; by default all
    scenarios: Vec<Scenario>,
    /// The workloads of `throughput`, `release`, `queue`, `features`, `history` and `scale` [default: all but
    /// scatter], of `target-mysql` [default: all], and of `target-scale` [default: bulk]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Compare with this commit, or with this canal binary, and fail if a figure is worse by more than noise
    #[arg(long, value_name = "COMMIT|PATH", conflicts_with = "chart")]
    baseline: Option<PathBuf>,
    /// What `release` compares with: a commit, or a canal binary [default: 8a8f10d]
    #[arg(long, value_name = "COMMIT|PATH", conflicts_with = "baseline")]
    release: Option<PathBuf>,
    /// Measure this commit as `cargo install` builds it, or this canal binary, in place of the working tree
    #[arg(long, value_name = "COMMIT|PATH")]
    program: Option<PathBuf>,
    /// How often the contestants of a scenario take turns. With a baseline, how often every scenario runs each
    /// build [default: 9, or 5 with a baseline]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// The same for what is slow: Debezium, `history` and each `target-…` [default: 3, or --rounds if fewer]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    slow_rounds: Option<u32>,
    /// The size of the workloads, to try a scenario. The figures' targets are for 100
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=400))]
    size_percent: u64,
    /// The size of the table that `snapshot` copies, and a tenth of that of `snapshot-scale`
    #[arg(long, default_value_t = 2_000_000, value_parser = clap::value_parser!(u64).range(1..=200_000_000))]
    snapshot_rows: u64,
    /// Leave Debezium out
    #[arg(long)]
    no_debezium: bool,
    /// Also draw `throughput` into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

impl Options {
    fn rounds(&self) -> u32 {
        self.rounds.unwrap_or(if self.baseline.is_some() { 5 } else { 9 })
    }

    fn slow_rounds(&self) -> u32 {
        self.slow_rounds.unwrap_or(self.rounds().min(3))
    }

    /// For a measurement inside `in_turns`, which makes the rounds itself if there is a baseline.
    fn inner_rounds(&self, usual: u32) -> u32 {
        if self.baseline.is_some() { 1 } else { usual }
    }

    /// Its rounds are spread evenly among the others.
    fn has_debezium(&self, round: u32) -> bool {
        !self.no_debezium && round * self.slow_rounds() % self.rounds() < self.slow_rounds()
    }

    fn workloads<'a>(&'a self, usual: &'a [Workload]) -> &'a [Workload] {
        if self.workloads.is_empty() { usual } else { &self.workloads }
    }

    fn sized(&self, usual: u64) -> u64 {
        (usual * self.size_percent).div_ceil(100)
    }

    fn size(&self, workload: Workload) -> Size {
        (workload, self.sized(workload.commits()))
    }
}

/// In the order of a whole run, in which those that only read a backlog come before those that take it.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Scenario {
    /// Rows a second and peak memory, beside the limit, a copy-only relay and Debezium
    Throughput,
    /// Rows per CPU second beside an earlier release, to a consumer and to a sink that discards
    Release,
    /// A sink's rows a second and peak memory, beside the limit and a bare Kafka producer
    Queue,
    /// The CPU time of a steady load to a Kafka that is 5 ms away
    Steady,
    /// The rate with GTIDs, and with a mask and a condition, beside the plain rate
    Features,
    /// What it costs on MariaDB that large transactions are read twice
    Mariadb,
    /// The time from a commit to a waiting consumer
    Latency,
    /// The CPU of one idle instance, and the memory of 200
    Idle,
    /// The copy of a table beside a bare SELECT and Debezium, its memory, and the delay of live changes
    Snapshot,
    /// A start and one DDL with 10,000 tables
    Tables,
    /// Peak memory at ten times the size
    Scale,
    /// Peak memory with 64 stalled consumers, and the rate of one more
    Stalled,
    /// Round trips and the rate of a client that writes as Canal's Java client does
    Nagle,
    /// The dumps and the traffic that 30 consumers cost the database
    SharedDump,
    /// How soon a file edit applies, and what 1,000 reloads leave behind
    Reloads,
    /// How long a failover and a handover take in a cluster
    Takeover,
    /// `canal history` and `canal undo` on files beside `mysqlbinlog -v`, and the memory to undo a million rows
    History,
    /// Rows a second into OpenSearch and peak memory, beside the same requests ready-made and a sink that discards
    TargetElasticsearch,
    /// The load of joined documents beside the same requests ready-made, and a change that all of them depend on
    TargetDocuments,
    /// As `target-elasticsearch`, into ClickHouse
    TargetClickhouse,
    /// As `target-elasticsearch`, into Redis
    TargetRedis,
    /// As `target-elasticsearch`, into a webhook that discards
    TargetHttp,
    /// Rows a second into MySQL and peak memory, beside MySQL's own replica and ready-made statements
    TargetMysql,
    /// Rows a second into PostgreSQL and peak memory, beside a ready-made COPY
    TargetPostgres,
    /// `canal verify` beside a bare SELECT of the source
    TargetVerify,
    /// The time from a commit to its being visible in an idle target
    TargetLatency,
    /// Peak memory with a target at ten times the size
    TargetScale,
    /// The memory of a snapshot at ten times the size
    SnapshotScale,
    /// Peak memory with a target and a 1 GB transaction
    TargetTransaction,
    /// Peak memory with a 1 GB transaction and a stalled consumer
    Transaction,
    /// Peak memory when a transaction alternates small wanted rows with filtered rows of 200 KB
    Interleaved,
    /// Peak memory with one row of 200 MB
    HugeRow,
}

impl Scenario {
    /// These time nothing, and spend most of their time filling a server on one core, so two run at once.
    fn is_untimed(self) -> bool {
        matches!(
            self,
            Self::TargetScale
                | Self::SnapshotScale
                | Self::TargetTransaction
                | Self::Transaction
                | Self::Interleaved
                | Self::HugeRow
        )
    }

    /// The harness panics when a server fails, which must not end the whole run.
    async fn attempt(self, options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
        let outcome = AssertUnwindSafe(Box::pin(self.run(options, backlogs))).catch_unwind().await;
        let outcome = outcome.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            Err(anyhow!("{}", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")))
        });
        if outcome.is_err() {
            // One of their servers may be the cause.
            *backlogs = Backlogs::default();
        }
        outcome
    }

    /// Prints the outcome, and returns what was missed.
    fn report(self, outcome: Result<Vec<Figure>>, started: Instant) -> Vec<String> {
        let misses = match outcome {
            Ok(figures) => {
                report::print_figures(&figures);
                figures.into_iter().filter(Figure::is_missed).map(|figure| figure.name).collect()
            }
            Err(error) => {
                println!("\n**FAILED**: {error:#}");
                vec![format!("{self:?} failed: {error:#}")]
            }
        };
        println!("\n{self:?} took {} s.", started.elapsed().as_secs());
        misses
    }

    async fn run(self, options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
        let has_baseline = options.baseline.is_some();
        match self {
            Self::Throughput if has_baseline => throughput::compare(options, backlogs).await,
            Self::Throughput => throughput::run(options, backlogs).await,
            Self::Release => release::run(options, backlogs).await,
            Self::Features => features::run(options).await,
            Self::Mariadb => mariadb::run(options).await,
            Self::Queue if has_baseline => queue::compare(options, backlogs).await,
            Self::Queue => queue::run(options, backlogs).await,
            Self::Steady => in_turns(options, steady::run).await,
            Self::Snapshot if has_baseline => snapshot::compare(options).await,
            Self::Snapshot => snapshot::run(options).await,
            Self::SnapshotScale => snapshot::at_ten_times(options).await,
            Self::Scale => memory::at_ten_times(options, backlogs).await,
            Self::Transaction => memory::with_a_large_transaction(options).await,
            Self::Interleaved => memory::with_interleaved_rows(options).await,
            Self::Stalled => memory::with_stalled_consumers(options, backlogs).await,
            Self::HugeRow => memory::with_a_huge_row(options).await,
            Self::SharedDump => shared_dump::run(options).await,
            Self::Nagle => nagle::run(options, backlogs).await,
            Self::Latency => in_turns(options, latency::run).await,
            Self::Idle => in_turns(options, idle::run).await,
            Self::Tables => in_turns(options, tables::run).await,
            Self::Reloads => in_turns(options, reloads::run).await,
            Self::Takeover => in_turns(options, takeover::run).await,
            Self::History => history::run(options, backlogs).await,
            Self::TargetMysql => targets::speed::into_mysql(options, backlogs).await,
            Self::TargetPostgres => targets::speed::into_postgres(options, backlogs).await,
            Self::TargetElasticsearch => stores::with_tables(options, backlogs, Store::search().await).await,
            Self::TargetDocuments => stores::with_documents(options).await,
            Self::TargetClickhouse => stores::with_tables(options, backlogs, Store::clickhouse().await).await,
            Self::TargetRedis => stores::with_tables(options, backlogs, Store::redis().await).await,
            Self::TargetHttp => stores::with_tables(options, backlogs, Store::webhook().await?).await,
            Self::TargetLatency => in_turns(options, async || targets::latency::run(options).await).await,
            Self::TargetVerify => targets::verify::run(options, backlogs).await,
            Self::TargetScale => targets::memory::at_ten_times(options).await,
            Self::TargetTransaction => targets::memory::with_a_large_transaction(options).await,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let (options, started) = (Options::parse(), Instant::now());
    let mut scenarios = options.scenarios.clone();
    if scenarios.is_empty() {
        scenarios.extend(Scenario::value_variants());
        // The baseline takes the place of the release.
        scenarios.retain(|&it| it != Scenario::Release || options.baseline.is_none());
    }
    set_canal_program(options.program.clone());
    println!("{}; the server is {}.", process::machine()?, Flavor::any());

    // With a baseline, each scenario changes the program for the whole process.
    let (in_pairs, alone): (Vec<_>, Vec<_>) =
        scenarios.into_iter().partition(|it| it.is_untimed() && options.baseline.is_none());
    let (mut backlogs, mut misses) = (Backlogs::default(), Vec::new());
    for scenario in alone {
        println!("\n### {scenario:?}");
        let started = Instant::now();
        misses.extend(scenario.report(scenario.attempt(&options, &mut backlogs).await, started));
    }
    drop(backlogs);
    let run = async |scenario: Scenario| {
        let started = Instant::now();
        let outcome = scenario.attempt(&options, &mut Backlogs::default()).await;
        println!("\n### {scenario:?}");
        scenario.report(outcome, started)
    };
    misses.extend(futures::stream::iter(in_pairs).map(run).buffer_unordered(2).concat().await);
    println!("\nThe run took {} s.", started.elapsed().as_secs());

    let (success, failure) = match options.baseline {
        Some(_) => {
            ("No figure is known to be worse than the baseline's.", "Worse than the baseline, or failed:")
        }
        None => ("Every target is met.", "Missed:"),
    };
    if misses.is_empty() {
        println!("\n{success}");
        return Ok(ExitCode::SUCCESS);
    }
    println!("\n{failure}\n\n- {}", misses.join("\n- "));
    Ok(ExitCode::FAILURE)
}
