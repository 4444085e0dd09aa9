//! One round of reading the source and a database.

use std::sync::{Arc, Mutex};

use canal_binlog::recycled;
use canal_common::lock;
use canal_meta::{Cursor, Held};
use canal_model::Checkpoint;
use canal_model::sql::quote_name;
use canal_protocol::Position;
use canal_source::Scan;
use tokio_util::task::AbortOnDropHandle;

use super::part::Part;
use super::report::Progress;
use super::rewind::{Places, Rewound};
use super::sources::Sources;
use super::tally::{Lens, Tally};
use crate::cells::Cell;
use crate::connection::Connection;
use crate::range::Range;
use crate::state::State;
use crate::{Failure, Job, Result};

pub(super) struct Sides<'a, 'b> {
    pub(super) sources: &'a mut Sources<'b>,
    pub(super) target: &'a mut Connection,
    pub(super) state: State,
}

impl<'a, 'b> Sides<'a, 'b> {
    pub(super) fn new(sources: &'a mut Sources<'b>, target: &'a mut Connection) -> Self {
        Self { state: State::new(&sources.subject.job, target.dialect()), sources, target }
    }

    /// The least and the greatest leading integer in `range`.
    pub(super) async fn span(&mut self, part: &Part, range: Range) -> Result<Option<(i128, i128)>> {
        let mut spans = Vec::new();
        for (shard, place) in part.shards.iter().zip(part.ranged.iter().flatten()) {
            let (scan, column) = (&mut self.sources.scans[shard.member()], shard.source_column(*place));
            let span = scan.span(shard.mapping.source(), column, &range.test(&quote_name(column))).await;
            spans.extend(span.map_err(Failure::at_source)?);
        }
        Ok(spans.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))))
    }

    /// Begins a transaction in which the target has one state, and gives that state's place in each source.
    async fn fix_target(&mut self, holds_sink: bool) -> Result<Vec<Position>> {
        let cursors = self.sources.level().await?;
        self.target.run(if holds_sink { "BEGIN" } else { self.target.dialect().begin_snapshot() }).await?;
        let stored = match holds_sink {
            true => self.state.lock(self.target).await?,
            false => self.state.read(self.target).await?,
        };
        let held = match stored.filter(|stored| !stored.cursors.is_empty()) {
            Some(stored) => Held::decode(&stored.cursors, |_| None).map_err(Failure::Definite)?.cursors,
            None => Vec::new(),
        };
        // A stored cursor of another server is thus an older one.
        self.sources.subject.cursors_past(&cursors).await?;
        let place = |(member, cursor): (usize, &Checkpoint)| {
            // The sink does not store a cursor that has only passed filtered traffic, so it can be the later one.
            let last = match held.get(member) {
                Some(Cursor::Exact(it)) if it.context.server == cursor.context.server => {
                    std::cmp::max_by_key(cursor, it, |it| it.position())
                }
                _ => cursor,
            };
            self.sources.refuse_unfinished((member, last)).map(|()| last.position())
        };
        cursors.iter().enumerate().map(place).collect()
    }

    /// Begins the reads of both sides.
    async fn begin(&mut self, lens: &Arc<Lens>) -> Result<(Rewound, Vec<Places>)> {
        let (mut source, mut places) = (Rewound::new(lens.clone()), Vec::new());
        for (member, target) in self.fix_target(lens.mends).await?.into_iter().enumerate() {
            self.sources.show("waiting for the source");
            let names: Vec<_> =
                lens.part.shards_of(member).map(|(_, shard)| shard.mapping.source()).collect();
            let [low, high] = self.sources.scans[member].begin(&names).await.map_err(Failure::at_source)?;
            places.push(Places { target, low, high });
        }
        for (member, places) in places.iter().enumerate() {
            while let Some((start, batch)) = self.sources.next_batch(member, &places.high).await? {
                source.follow(member, start, &batch, places)?;
            }
        }
        Ok((source, places))
    }

    async fn end_at_source(&mut self) -> Result {
        futures::future::try_join_all(self.sources.scans.iter_mut().map(Scan::end))
            .await
            .map(drop)
            .map_err(Failure::at_source)
    }

    /// Reads the source and the target as of one position. The caller ends the target's transaction.
    pub(super) async fn round(&mut self, lens: Arc<Lens>) -> Result<(Rewound, Tally)> {
        const ATTEMPTS: usize = 20;
        for attempt in 0..ATTEMPTS {
            let (mut source, places) = self.begin(&lens).await?;
            source.doubts.may_return |= attempt > 0;
            if !source.has_overflowed() {
                let (source, target) = self.read(source, places).await?;
                if !(source.has_overflowed() || source.tally.has_overflowed() || target.has_overflowed()) {
                    return Ok((source, target));
                }
            }
            self.end_at_source().await?;
            self.target.run("ROLLBACK").await?;
        }
        Err(Failure::Definite(
            "too many of its rows change at a time; verify it in a quieter hour".to_owned(),
        ))
    }

    async fn read(&mut self, source: Rewound, places: Vec<Places>) -> Result<(Rewound, Tally)> {
        let lens = source.tally.lens.clone();
        self.sources.show(if lens.mends { "repairing" } else { "comparing" });
        // With a task of its own, the source's side runs on another core.
        let reading = read_source(
            std::mem::take(&mut self.sources.scans),
            source,
            self.sources.progress.clone(),
            self.sources.subject.job.clone(),
        );
        let reading = AbortOnDropHandle::new(tokio::spawn(reading));
        let fault = |_| {
            Failure::Definite("a fault in canal has stopped a reader; report it, with the log".to_owned())
        };
        let reading = async { reading.await.map_err(fault)?.map_err(Failure::at_source) };
        let ((scans, mut source), target) = tokio::try_join!(reading, read_target(self.target, &lens))?;
        self.sources.scans = scans;
        source.is_read = true;
        for (member, places) in places.iter().enumerate() {
            if lens.part.shards_of(member).any(|(_, shard)| !shard.has_transactions) {
                let end = self.sources.scans[member].binlog_end().await.map_err(Failure::at_source)?;
                while let Some((start, batch)) = self.sources.next_batch(member, &end).await? {
                    source.follow(member, start, &batch, places)?;
                }
            }
        }
        // Until now, DDL could reach neither side.
        self.end_at_source().await?;
        Ok((source, target))
    }
}

async fn read_source(
    mut scans: Vec<Scan>,
    mut source: Rewound,
    progress: Arc<Mutex<Progress>>,
    job: Arc<Job>,
) -> canal_model::Result<(Vec<Scan>, Rewound)> {
    let lens = source.tally.lens.clone();
    let is_first_read = !source.tally.buckets.is_empty();
    for (member, scan) in scans.iter_mut().enumerate() {
        for (number, shard) in lens.part.shards_of(member).collect::<Vec<_>>() {
            let column = lens.part.ranged.as_ref().map_or("", |places| shard.source_column(places[number]));
            let (table, test) =
                ((shard.mapping.source(), &shard.stored), lens.range.test(&quote_name(column)));
            if is_first_read && shard.is_selected_as_cells(&job.filter.rows) {
                let (mut count, mut room) = (0, Vec::<Cell<'_>>::new());
                let reading = scan.select_packets(table, &test, |packet| {
                    let mut cells = recycled(std::mem::take(&mut room));
                    for cell in canal_mysql::fields(packet) {
                        cells.push(cell.map_err(canal_model::Error::definite)?);
                    }
                    source.add_row(number, &lens, cells.iter().copied());
                    room = recycled(cells);
                    count += 1;
                    Ok(())
                });
                reading.await?;
                lock(&progress).rows += count;
                continue;
            }
            let reading = scan.select(table, &test, |plan, events| {
                let before = source.tally.rows;
                source.add_read(number, plan, events)?;
                lock(&progress).rows += if is_first_read { source.tally.rows.abs_diff(before) } else { 0 };
                Ok(())
            });
            reading.await?;
        }
    }
    Ok((scans, source))
}

async fn read_target(target: &mut Connection, lens: &Arc<Lens>) -> Result<Tally> {
    let (part, model, mut tally) = (&lens.part, lens.part.model(), Tally::new(lens.clone()));
    let column = part.ranged.as_ref().map_or("", |places| &model.fields[places[0]].quoted);
    let mut sql = model.select(&Vec::from_iter(0..model.fields.len()));
    sql.push(&format!("{} AND {}", part.test, lens.range.test(column)));
    let mut add = |selected: &[Cell<'_>]| {
        let cells = || {
            model.fields.iter().zip(selected).map(|(field, it)| it.map(|it| model.dialect.cell(field, it)))
        };
        tally.add(1, lens.digests(0, cells()), 0, cells());
    };
    target.select(&sql.text, &mut add).await?;
    Ok(tally)
}
