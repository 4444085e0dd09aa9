//! canal, MySQL's own replica and ready-made statements take turns, each with a new server whose commits are durable.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use canal_harness::{Target, TargetKind};
use clap::ValueEnum;

use super::destination::{Commits, Destination, memory_figure};
use super::origin::{Origin, usual_commits};
use super::ready_made;
use crate::Options;
use crate::backlogs::Backlogs;
use crate::baseline::in_turns;
use crate::process::Process;
use crate::report::{Figure, Quantity, print_table};
use crate::statistics::median;
use crate::workload::Workload;

/// One of MySQL's replicas, or a ceiling.
#[derive(Clone, Copy)]
enum Peer {
    Replica { workers: u32 },
    Insert,
    LoadData,
    Copy,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replica { workers: 1 } => f.write_str("a replica, 1 worker"),
            Self::Replica { workers } => write!(f, "a replica, {workers} workers"),
            Self::Insert => f.write_str("ready-made INSERT"),
            Self::LoadData => f.write_str("ready-made LOAD DATA"),
            Self::Copy => f.write_str("ready-made COPY"),
        }
    }
}

/// Medians over the rounds. The rates are in rows a second.
struct Outcome {
    canal: f64,
    peers: Vec<f64>,
    peak: Figure,
}

pub(crate) async fn into_mysql(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let (kind, mut table, mut figures) = (TargetKind::mysql(), Vec::new(), Vec::new());
    let workloads = options.workloads(Workload::value_variants());
    let sizes = workloads.iter().map(|&workload| (workload, usual_commits(options, workload)));
    backlogs.fill(sizes.clone()).await;
    for size @ (workload, _) in sizes {
        let origin = Origin::of(workload, backlogs.take(size).await).await;
        if options.baseline.is_some() {
            figures.extend(compare(options, &origin, kind).await?);
            continue;
        }
        // Where canal folds rows, no ready-made statement does the same work. A replica, which commits as
        // its source did, would take minutes over these workloads, so it gets only their beginning.
        let (times, ceilings, replicated): (_, &[Peer], _) = match workload {
            Workload::Bulk => (0.6, &[Peer::Insert, Peer::LoadData], None),
            Workload::Scatter => (4.0, &[Peer::Insert], Some(15_000)),
            Workload::Oltp => (20.0, &[], Some(15_000)),
            Workload::Wide => (4.0, &[], Some(100)),
        };
        let beginning = match replicated {
            Some(commits) => &Origin::new(workload, options.sized(commits)).await,
            None => &origin,
        };
        let replicas = [1, 4].map(|workers| (Peer::Replica { workers }, beginning));
        let peers: Vec<_> =
            replicas.into_iter().chain(ceilings.iter().map(|&peer| (peer, &origin))).collect();
        let outcome = race(options, &origin, kind, &peers, &mut table).await?;
        let ratio = Quantity::ratio(outcome.canal / outcome.peers[0].max(outcome.peers[1]));
        figures
            .push(Figure::new(format!("{workload}: into {kind}, times the replica"), ratio).at_least(times));
        figures.push(outcome.peak);
    }
    print_rates(table);
    Ok(figures)
}

pub(crate) async fn into_postgres(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let (kind, mut table) = (TargetKind::Postgres, Vec::new());
    let origin = Origin::of(Workload::Bulk, backlogs.take(options.size(Workload::Bulk)).await).await;
    if options.baseline.is_some() {
        return compare(options, &origin, kind).await;
    }
    let outcome = race(options, &origin, kind, &[(Peer::Copy, &origin)], &mut table).await?;
    print_rates(table);
    let share = Quantity::ratio(outcome.canal / outcome.peers[0]);
    Ok(vec![Figure::new(format!("bulk: into {kind}, share of COPY"), share).at_least(0.7), outcome.peak])
}

/// Adds a line for each contestant to `table`.
async fn race(
    options: &Options,
    origin: &Origin,
    kind: TargetKind,
    peers: &[(Peer, &Origin)],
    table: &mut Vec<[String; 4]>,
) -> Result<Outcome> {
    let (mut canal, mut others) = (Vec::new(), vec![Vec::new(); peers.len()]);
    for round in 0..options.slow_rounds() {
        canal.push(write_with_canal(origin, kind).await?);
        for (&(peer, origin), times) in peers.iter().zip(&mut others) {
            let mut destination = Destination::start(origin, kind, Commits::Durable).await;
            times.push(write_with_peer(peer, &mut destination).await?);
            // Once shows that the peer does the same work as canal.
            if round == 0 {
                destination.expect_equal().await?;
            }
        }
    }
    let mut rate = |writer: String, origin: &Origin, time: Duration| {
        let rows = origin.backlog.rows;
        let rate = rows as f64 / time.as_secs_f64();
        table.push([origin.workload.to_string(), writer, rows.to_string(), format!("{rate:.0}")]);
        rate
    };
    let peers = peers.iter().zip(others);
    Ok(Outcome {
        peers: peers.map(|((peer, origin), times)| rate(peer.to_string(), origin, median(times))).collect(),
        canal: rate("canal".to_owned(), origin, median(canal.iter().map(|run| run.0))),
        peak: peak_figure(origin, kind, median(canal.iter().map(|run| run.1))),
    })
}

/// Only canal runs, since the baseline takes the place of the peers.
async fn compare(options: &Options, origin: &Origin, kind: TargetKind) -> Result<Vec<Figure>> {
    in_turns(options, async || {
        let (time, peak_mib) = write_with_canal(origin, kind).await?;
        let rate = Quantity::rate(origin.backlog.rows, time);
        let rate = Figure::new(format!("{}: into {kind}, rate", origin.workload), rate);
        Ok(vec![rate, peak_figure(origin, kind, peak_mib)])
    })
    .await
}

fn peak_figure(origin: &Origin, kind: TargetKind, peak_mib: f64) -> Figure {
    memory_figure(format!("{}: into {kind}, peak memory", origin.workload), peak_mib)
}

pub(super) fn print_rates(table: Vec<[String; 4]>) {
    if !table.is_empty() {
        print_table(["Workload", "Writer", "Rows", "Rows/s"], table);
    }
}

/// The time, which includes the start of the process, and the peak memory in MiB.
async fn write_with_canal(origin: &Origin, kind: TargetKind) -> Result<(Duration, f64)> {
    let mut destination = Destination::start(origin, kind, Commits::Durable).await;
    let started = Instant::now();
    let canal = destination.fill_by_canal().await?;
    let cost = (started.elapsed(), Process(canal.pid()).peak_mib()?);
    destination.expect_equal().await?;
    Ok(cost)
}

async fn write_with_peer(peer: Peer, destination: &mut Destination<'_>) -> Result<Duration> {
    match peer {
        Peer::Replica { workers } => replicate(destination, workers).await,
        Peer::Insert => ready_made::insert(destination).await,
        Peer::LoadData => ready_made::load_data(destination).await,
        Peer::Copy => ready_made::copy(destination).await,
    }
}

async fn replicate(destination: &mut Destination<'_>, workers: u32) -> Result<Duration> {
    let (Target::MySql(replica), backlog) = (&destination.target, &destination.origin.backlog) else {
        bail!("only MySQL can be a replica")
    };
    destination.session.try_run(&format!("SET GLOBAL slave_parallel_workers = {workers}")).await?;
    let started = Instant::now();
    replica.follow_from(&backlog.database, (backlog.start.file.to_string(), backlog.start.offset)).await;
    destination.until_filled().await?;
    Ok(started.elapsed())
}
