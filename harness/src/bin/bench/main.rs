//! The benchmark, which `scripts/bench` runs: each figure beside its target, as Markdown.

mod chart;
mod consumer;
mod debezium;
mod idle;
mod latency;
mod memory;
mod onlooker;
mod process;
mod queue;
mod reloads;
mod report;
mod snapshot;
mod tables;
mod takeover;
mod throughput;
mod workload;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use canal_harness::Flavor;
use clap::{Parser, ValueEnum};

use self::report::Figure;
use self::workload::Workload;

/// Measures canal against its targets, and fails if it misses one.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// The scenarios to run; by default all
    scenarios: Vec<Scenario>,
    /// The workloads of `throughput`, `queue` and `scale`
    #[arg(long, value_delimiter = ',', default_value = "bulk,oltp,wide")]
    workloads: Vec<Workload>,
    /// How often `throughput` and `snapshot` run the limit and canal. Debezium runs in every third round
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The size of the table that `snapshot` copies
    #[arg(long, default_value_t = 2_000_000, value_parser = clap::value_parser!(u64).range(1..=200_000_000))]
    snapshot_rows: u64,
    /// Leave Debezium out
    #[arg(long)]
    no_debezium: bool,
    /// Also draw `throughput` into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<std::path::PathBuf>,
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
}

impl Scenario {
    async fn run(self, options: &Options) -> Result<Vec<Figure>> {
        match self {
            Self::Throughput => throughput::run(options).await,
            Self::Queue => queue::run(options).await,
            Self::Snapshot => snapshot::run(options).await,
            Self::Scale => memory::at_ten_times(&options.workloads).await,
            Self::Transaction => memory::with_a_large_transaction().await,
            Self::Latency => latency::run().await,
            Self::Idle => idle::run().await,
            Self::Tables => tables::run().await,
            Self::Reloads => reloads::run().await,
            Self::Takeover => takeover::run().await,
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

    if misses.is_empty() {
        println!("\nEvery target is met.");
        return Ok(ExitCode::SUCCESS);
    }
    println!("\nMissed:\n\n- {}", misses.join("\n- "));
    Ok(ExitCode::FAILURE)
}
