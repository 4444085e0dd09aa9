//! What GTIDs and row rules cost, beside the plain stream of the same binlog.

use anyhow::{Context, Result, ensure};
use canal_client::Batch;
use canal_harness::{Canal, Flavor, source_toml};
use futures::future::join_all;

use crate::baseline::in_turns;
use crate::consumer::{self, Count};
use crate::process::Cost;
use crate::report::{Figure, Quantity};
use crate::statistics::median_ratio;
use crate::workload::{Backlog, Workload};
use crate::{Options, onlooker};

const SHARE_OF_PLAIN: f64 = 0.8;
const MANY_UUIDS: usize = 50;

struct Variant {
    name: &'static str,
    instance_toml: String,
    /// Also fails unless the settings show in the entries.
    checked_count: Count,
    target: Option<f64>,
}

pub(crate) async fn run(options: &Options) -> Result<Vec<Figure>> {
    let workloads = options.workloads(Workload::STREAMED);
    let sites = join_all(workloads.iter().map(async |&workload| {
        let mut backlog =
            Backlog::on(Flavor::MySql84, &["--gtid-mode=ON", "--enforce-gtid-consistency=ON"]).await;
        let variants = variants(workload, &mut backlog).await;
        backlog.add_commits(workload, options.sized(workload.commits())).await;
        (workload, backlog, variants)
    }));
    let mut figures = Vec::new();
    for (workload, backlog, variants) in sites.await {
        // Not timed: it also warms the caches.
        for variant in &variants {
            variant.read(&backlog, variant.checked_count).await?;
        }
        let rounds = options.inner_rounds(options.rounds());
        figures
            .extend(in_turns(options, async || measure(workload, &backlog, &variants, rounds).await).await?);
    }
    Ok(figures)
}

async fn measure(
    workload: Workload,
    backlog: &Backlog,
    variants: &[Variant],
    rounds: u32,
) -> Result<Vec<Figure>> {
    let mut runs = vec![Vec::new(); variants.len()];
    for _ in 0..rounds {
        for (variant, runs) in variants.iter().zip(&mut runs) {
            runs.push(variant.read(backlog, consumer::announced_rows).await?);
        }
    }
    let (plain, mut figures) = (&runs[0], Vec::new());
    for (index, (variant, runs)) in variants.iter().zip(&runs).enumerate() {
        let (subject, cost) = (format!("{workload}, {}", variant.name), Cost::median(runs));
        figures.extend(cost.figures(&subject, backlog.rows));
        if index > 0 {
            let share = Quantity::share(median_ratio(plain.iter().zip(runs).map(|(a, b)| (a.time, b.time))));
            let figure = Figure::new(format!("{subject}: share of the plain rate"), share);
            figures.push(variant.target.into_iter().fold(figure, Figure::at_least));
        }
    }
    Ok(figures)
}

/// The plain one comes first. The backlog must still be empty.
async fn variants(workload: Workload, backlog: &mut Backlog) -> [Variant; 4] {
    let (plain, source) = (backlog.instance_toml(), source_toml(backlog.database.port()));
    let executed = backlog.session.value("SELECT @@gtid_executed").await;
    let after = |set: &str| format!("{source}gtid = true\nstart.gtid = '{set}'\n");
    // As failovers leave them behind. The server passes over those that it does not know.
    let others: String =
        (1..MANY_UUIDS).map(|n| format!(",{n:08x}-0000-4000-8000-000000000000:1-{}", n * 104_729)).collect();
    // Every row passes.
    let (condition, masked) = match workload {
        Workload::Bulk | Workload::Scatter => ("k < 100000000", "pad"),
        Workload::Oltp => ("balance > 0", "owner"),
        Workload::Wide => ("price >= 0", "address"),
    };
    let table = format!("bench\\.{}", workload.table());
    let rules = format!("[filter]\nwhere = ['{table}: {condition}']\nmask = ['{table}: {masked}']\n");
    let variant = |name, instance_toml, checked_count: Count, target| Variant {
        name,
        instance_toml,
        checked_count,
        target,
    };
    [
        variant("plain", plain.clone(), rows_with_uuids::<0>, None),
        variant("GTIDs", after(&executed), rows_with_uuids::<1>, Some(SHARE_OF_PLAIN)),
        variant("a mask and a condition", plain + &rules, masked_rows, Some(SHARE_OF_PLAIN)),
        variant(
            "GTIDs of 50 servers",
            after(&(executed.clone() + &others)),
            rows_with_uuids::<MANY_UUIDS>,
            None,
        ),
    ]
}

impl Variant {
    async fn read(&self, backlog: &Backlog, count: Count) -> Result<Cost> {
        let canal = Canal::with_instance(&self.instance_toml).await;
        onlooker::watch(&canal);
        consumer::cost_of(&canal, backlog.rows, count).await.with_context(|| format!("with {}", self.name))
    }
}

fn rows_with_uuids<const UUIDS: usize>(batch: &Batch) -> Result<u64> {
    let entry = batch.entries().next().context("a batch is empty")??;
    let set = entry.header.map(|header| header.gtid).unwrap_or_default();
    ensure!(set.matches(':').count() == UUIDS, "the set `{set}` has not {UUIDS} UUIDs");
    consumer::announced_rows(batch)
}

fn masked_rows(batch: &Batch) -> Result<u64> {
    let rows = consumer::decode(batch)?;
    let is_masked = rows.iter().all(|row| row.after_columns.iter().any(|column| column.value == "****"));
    ensure!(is_masked, "a row has no masked column");
    Ok(rows.len() as u64)
}
