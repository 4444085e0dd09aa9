//! The benchmark, which `scripts/bench` runs: each figure beside its target, as Markdown.

mod baseline;
mod chart;
mod consumer;
mod debezium;
mod history;
mod idle;
mod latency;
mod memory;
mod nagle;
mod onlooker;
mod process;
mod queue;
mod reloads;
mod report;
mod shared_dump;
mod sink;
mod snapshot;
mod statistics;
mod tables;
mod takeover;
mod targets;
mod throughput;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use canal_harness::Flavor;
use clap::{Parser, ValueEnum};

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
    /// The workloads of `throughput`, `queue`, `history` and `scale` [default: all but scatter], of
    /// `target-mysql` [default: all], and of `target-scale` [default: bulk]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Compare with this commit, or with this canal binary, and fail if a figure is worse by more than noise
    #[arg(long, value_name = "COMMIT|PATH", conflicts_with = "chart")]
    baseline: Option<PathBuf>,
    /// How often `throughput`, `queue`, `snapshot`, `history` and each `target-…` that compares rates run;
    /// Debezium runs in every third round. With a baseline, how often every scenario runs each build
    /// [default: 9, or 3 for a target, or 5 with a baseline]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// The size of `nagle`, `shared-dump`, `interleaved`, `stalled`, `huge-row`, `history` and each `target-…`.
    /// The figures' targets are for 100
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=400))]
    size_percent: u64,
    /// The size of the table that `snapshot` copies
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

    /// A round that writes to a target takes minutes.
    fn target_rounds(&self) -> u32 {
        self.rounds.unwrap_or(3)
    }

    fn workloads<'a>(&'a self, usual: &'a [Workload]) -> &'a [Workload] {
        if self.workloads.is_empty() { usual } else { &self.workloads }
    }

    fn sized(&self, usual: u64) -> u64 {
        (usual * self.size_percent).div_ceil(100)
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Scenario {
    /// Rows a second and peak memory, beside the limit and Debezium
    Throughput,
    /// A sink's rows a second and peak memory, beside the limit and a bare Kafka producer
    Queue,
    /// The copy of a table beside a bare SELECT and Debezium, its memory, and the delay of live changes
    Snapshot,
    /// Peak memory at ten times the size
    Scale,
    /// Peak memory with a 1 GB transaction and a stalled consumer
    Transaction,
    /// Peak memory when a transaction alternates small wanted rows with filtered rows of 200 KB
    Interleaved,
    /// Peak memory with 64 stalled consumers, and the rate of one more
    Stalled,
    /// Peak memory with one row of 200 MB
    HugeRow,
    /// The dumps and the traffic that 30 consumers cost the database
    SharedDump,
    /// Round trips and the rate of a client that writes as Canal's Java client does
    Nagle,
    /// The time from a commit to a waiting consumer
    Latency,
    /// The CPU of one idle instance, and the memory of 200
    Idle,
    /// A start and one DDL with 10,000 tables
    Tables,
    /// How soon a file edit applies, and what 1,000 reloads leave behind
    Reloads,
    /// How long a failover and a handover take in a cluster
    Takeover,
    /// `canal history` and `canal undo` on files beside `mysqlbinlog -v`, and the memory to undo a million rows
    History,
    /// Rows a second into MySQL and peak memory, beside MySQL's own replica and ready-made statements
    TargetMysql,
    /// Rows a second into PostgreSQL and peak memory, beside a ready-made COPY
    TargetPostgres,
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
    /// The time from a commit to its being visible in an idle target
    TargetLatency,
    /// `canal verify` beside a bare SELECT of the source
    TargetVerify,
    /// Peak memory with a target at ten times the size
    TargetScale,
    /// Peak memory with a target and a 1 GB transaction
    TargetTransaction,
}

impl Scenario {
    async fn run(self, options: &Options) -> Result<Vec<Figure>> {
        let has_baseline = options.baseline.is_some();
        match self {
            Self::Throughput if has_baseline => throughput::compare(options).await,
            Self::Throughput => throughput::run(options).await,
            Self::Queue if has_baseline => queue::compare(options).await,
            Self::Queue => queue::run(options).await,
            Self::Snapshot if has_baseline => snapshot::compare(options).await,
            Self::Snapshot => snapshot::run(options).await,
            Self::Scale => {
                in_turns(options, async || memory::at_ten_times(options.workloads(Workload::STREAMED)).await)
                    .await
            }
            Self::Transaction => memory::with_a_large_transaction(options).await,
            Self::Interleaved => memory::with_interleaved_rows(options).await,
            Self::Stalled => memory::with_stalled_consumers(options).await,
            Self::HugeRow => memory::with_a_huge_row(options).await,
            Self::SharedDump => shared_dump::run(options).await,
            Self::Nagle => nagle::run(options).await,
            Self::Latency => in_turns(options, latency::run).await,
            Self::Idle => in_turns(options, idle::run).await,
            Self::Tables => in_turns(options, tables::run).await,
            Self::Reloads => in_turns(options, reloads::run).await,
            Self::Takeover => in_turns(options, takeover::run).await,
            Self::History => history::run(options).await,
            Self::TargetMysql => targets::speed::into_mysql(options).await,
            Self::TargetPostgres => targets::speed::into_postgres(options).await,
            Self::TargetElasticsearch => stores::with_tables(options, Store::search().await).await,
            Self::TargetDocuments => stores::with_documents(options).await,
            Self::TargetClickhouse => stores::with_tables(options, Store::clickhouse().await).await,
            Self::TargetRedis => stores::with_tables(options, Store::redis().await).await,
            Self::TargetHttp => stores::with_tables(options, Store::webhook().await?).await,
            Self::TargetLatency => in_turns(options, async || targets::latency::run(options).await).await,
            Self::TargetVerify => targets::verify::run(options).await,
            Self::TargetScale => targets::memory::at_ten_times(options).await,
            Self::TargetTransaction => targets::memory::with_a_large_transaction(options).await,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let scenarios =
        if options.scenarios.is_empty() { Scenario::value_variants() } else { &options.scenarios };
    println!("{}; the server is {}.", process::machine()?, Flavor::any());

    let mut misses = Vec::new();
    for scenario in scenarios {
        println!("\n### {scenario:?}");
        let started = Instant::now();
        match scenario.run(&options).await {
            Ok(figures) => {
                report::print_figures(&figures);
                misses.extend(figures.into_iter().filter(Figure::is_missed).map(|figure| figure.name));
            }
            Err(error) => misses.push(format!("{scenario:?} failed: {error:#}")),
        }
        eprintln!("({scenario:?} took {} s)", started.elapsed().as_secs());
    }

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
