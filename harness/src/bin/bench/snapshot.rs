//! A bare SELECT, canal and Debezium take turns on the same table.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use canal_harness::{Canal, instance_settings, source_toml};
use canal_protocol::entry::Header;
use canal_source::SelectMeter;
use prost::Message;

use crate::baseline::in_turns;
use crate::consumer::{self, Count};
use crate::process::{Cost, Process};
use crate::report::{Figure, Quantity, print_table, thousands};
use crate::statistics::{median, percentile};
use crate::workload::Backlog;
use crate::{Options, debezium};

const PEAK_TARGET_MIB: f64 = 128.0;
/// Between two live changes.
const PAUSE: Duration = Duration::from_millis(4);

pub(crate) async fn run(options: &Options) -> Result<Vec<Figure>> {
    let mut table = warm_table(options).await?;
    let rows = table.rows;

    let (mut bare, mut canal, mut debezium) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..options.rounds() {
        bare.push(select_and_discard(&table).await?);
        canal.push(copy(&table, consumer::announced_rows).await?);
        if options.has_debezium(round) {
            debezium.push(debezium::copy(&table, "bench.narrow").await?);
        }
    }
    let speed = |runs: &[Cost]| rows as f64 / median(runs.iter().map(|run| run.time)).as_secs_f64();
    let peak = |runs: &[Cost]| median(runs.iter().map(|run| run.peak_mib));
    let line = |(reader, runs): (&str, &Vec<Cost>)| {
        // The SELECT runs in this process, so it has no memory of its own.
        let memory = if std::ptr::eq(runs, &bare) { String::new() } else { format!("{:.0} MiB", peak(runs)) };
        [reader.to_owned(), thousands(speed(runs)), format!("{:.3}", speed(runs) / speed(&bare)), memory]
    };
    let readers = [("a bare SELECT", &bare), ("canal", &canal), ("Debezium", &debezium)];
    let lines = readers.into_iter().filter(|(_, runs)| !runs.is_empty()).map(line).collect();
    print_table(["Reader", "Rows/s", "Of the SELECT", "Peak memory"], lines);

    let [usual_delay, longest_delay] = delay_figures(&delays_during_a_copy(&mut table).await?);

    Ok(vec![
        Figure::new("Snapshot: share of a bare SELECT", Quantity::ratio(speed(&canal) / speed(&bare)))
            .at_least(0.7),
        memory_figure("Snapshot: peak memory", peak(&canal)),
        usual_delay,
        longest_delay,
    ])
}

/// Only canal runs, since the baseline takes the place of the bare SELECT.
pub(crate) async fn compare(options: &Options) -> Result<Vec<Figure>> {
    let mut table = warm_table(options).await?;
    in_turns(options, async || {
        let mut figures = copy(&table, consumer::announced_rows).await?.figures("Snapshot", table.rows);
        figures.extend(delay_figures(&delays_during_a_copy(&mut table).await?));
        Ok(figures)
    })
    .await
}

pub(crate) async fn at_ten_times(options: &Options) -> Result<Vec<Figure>> {
    let mut table = Backlog::new().await;
    table.add_unlogged_rows(options.snapshot_rows).await;
    let rows = table.rows;
    table.session.run("SET sql_log_bin = 0").await;
    for shift in (1..10).map(|times| times * rows) {
        let more = format!("SELECT id + {shift}, k, c, pad FROM bench.narrow WHERE id < {rows}");
        table.session.run(&format!("INSERT INTO bench.narrow {more}")).await;
        table.rows += rows;
    }
    in_turns(options, async || {
        let peak_mib = copy(&table, consumer::announced_rows).await?.peak_mib;
        Ok(vec![memory_figure("Snapshot: peak memory at ten times the size", peak_mib)])
    })
    .await
}

fn memory_figure(name: &str, peak_mib: f64) -> Figure {
    Figure::new(name, Quantity::mebibytes(peak_mib)).under(PEAK_TARGET_MIB)
}

async fn warm_table(options: &Options) -> Result<Backlog> {
    let mut table = Backlog::new().await;
    table.add_unlogged_rows(options.snapshot_rows).await;
    // Not timed: it warms the caches, and shows that the entries hold the rows that they announce.
    copy(&table, consumer::decoded_rows).await?;
    Ok(table)
}

fn delay_figures(delays: &[Duration]) -> [Figure; 2] {
    let delay = |percent| Quantity::milliseconds(percentile(percent, delays.iter().copied()));
    [
        Figure::new("Snapshot: delay of a live change, median", delay(50)),
        Figure::new("Snapshot: delay of a live change, longest", delay(100)).under(100.0),
    ]
}

pub(crate) async fn select_and_discard(table: &Backlog) -> Result<Cost> {
    let settings = instance_settings(table.database.port());
    let read = async {
        let rows = SelectMeter::run(&settings.sources[0], "SELECT * FROM bench.narrow").await?;
        ensure!(rows == table.rows, "the SELECT gave {rows} rows of {}", table.rows);
        Ok(())
    };
    Process(std::process::id()).during(read).await
}

/// It has default settings, and begins to copy once a client subscribes.
async fn start_canal(table: &Backlog) -> Canal {
    let source = source_toml(table.database.port());
    let instance = format!("{source}[filter]\ntables = 'bench\\.narrow'\n[snapshot]\nmode = 'initial'\n");
    let canal = Canal::with_instance(&instance).await;
    crate::onlooker::watch(&canal);
    canal
}

async fn copy(table: &Backlog, count: Count) -> Result<Cost> {
    consumer::cost_of(&start_canal(table).await, table.rows, count).await
}

/// The time from sending each update of the table that is being copied to its arrival at the consumer.
async fn delays_during_a_copy(table: &mut Backlog) -> Result<Vec<Duration>> {
    let canal = start_canal(table).await;
    let mut client = consumer::subscribe(&canal, "example").await?;
    let (sent, is_copying) = (RefCell::new(Vec::new()), Cell::new(true));
    let write = async {
        let mut random = fastrand::Rng::with_seed(1);
        while is_copying.get() {
            sent.borrow_mut().push(Instant::now());
            let id = random.u64(..table.rows);
            table.session.run(&format!("UPDATE bench.narrow SET k = k + 1 WHERE id = {id}")).await;
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    };
    let read = async {
        let mut delays = Vec::new();
        while is_copying.get() || delays.len() < sent.borrow().len() {
            for entry in consumer::next_batch(&mut client).await?.raw_entries() {
                // An entry begins with its header.
                let header = Header::decode_length_delimited(entry.get(1..).unwrap_or_default())?;
                match header.prop("snapshot") {
                    Some("end") => is_copying.set(false),
                    None if header.prop("rowsCount").is_some() => {
                        delays.push(
                            sent.borrow().get(delays.len()).context("too many changes came")?.elapsed(),
                        );
                    }
                    _ => {}
                }
            }
        }
        anyhow::Ok(delays)
    };
    Ok(tokio::try_join!(write, read)?.1)
}
