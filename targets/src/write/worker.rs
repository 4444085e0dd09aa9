//! The task that owns a sink's session. It writes all that has gathered while it was writing the last.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use canal_common::Waits;
use tokio::sync::mpsc;

use super::rows::RowWriter;
use crate::encoder::{Content, Work};
use crate::orders::Order;
use crate::refusal::Refusal;
use crate::schema::Tables;
use crate::session::Session;
use crate::{Failure, Result};

/// How much is folded at a time.
const GATHERED_BYTES: usize = 16 << 20;

pub(crate) struct Worker {
    pub(crate) session: Session,
    tables: Tables,
    waits: Waits,
    /// So many more transactions are to get a parcel each, so that a stop comes right before the one that is refused.
    singled_out: Arc<AtomicUsize>,
    queue: VecDeque<Order>,
    /// Orders have left the queue that are not committed yet.
    is_inside: bool,
}

impl Worker {
    pub(crate) fn new(session: Session, waits: Waits, singled_out: Arc<AtomicUsize>) -> Self {
        Self {
            session,
            tables: Tables::default(),
            waits,
            singled_out,
            queue: VecDeque::new(),
            is_inside: false,
        }
    }

    pub(crate) async fn run(&mut self, orders: &mut mpsc::Receiver<Order>) -> Result<Infallible> {
        loop {
            if self.queue.is_empty() {
                self.queue.push_back(orders.recv().await.ok_or(Failure::Restart)?);
            }
            self.queue.extend(std::iter::from_fn(|| orders.try_recv().ok()));
            let _wait = self
                .waits
                .begin("its target, which is altering a table, or waits for another session's lock");
            if let Some(refusal) = self.write(self.next_count()).await? {
                return Err(self.stop_at(refusal).await?);
            }
        }
    }

    /// How many orders go together.
    fn next_count(&self) -> usize {
        let (mut bytes, mut count, mut closed) = (0, 0, None);
        for order in &self.queue {
            match order.content() {
                Some(Content::Statement(_)) if count == 0 => return 1,
                Some(Content::Statement(_)) => break,
                Some(Content::Rows { rows, .. }) => bytes += rows.size(),
                None => {}
            }
            count += 1;
            closed = order.cursors.as_ref().map(|_| count).or(closed);
            // What an open transaction has written could not be written again, were a later one refused.
            if bytes >= GATHERED_BYTES || closed.is_some() && self.is_inside {
                break;
            }
        }
        closed.unwrap_or(count)
    }

    /// Writes the first `count` orders. They leave the queue unless one is refused.
    async fn write(&mut self, count: usize) -> Result<Option<Refusal>> {
        let works: Vec<_> =
            (0..count).filter_map(|place| Some((place, self.queue[place].work.clone()?))).collect();
        let runs: Vec<_> = works.chunk_by(|(_, a), (_, b)| a.goes_with(b)).collect();
        for run in runs {
            if let Some(refusal) = self.write_run(run).await? {
                return Ok(Some(Refusal { parcel: run[refusal.parcel].0, ..refusal }));
            }
        }
        let cursors = self.queue[count - 1].cursors.take();
        self.is_inside = cursors.is_none();
        if let Some(cursors) = cursors {
            self.session.commit(&cursors).await?;
        }
        for order in self.queue.drain(..count) {
            let _ = self
                .singled_out
                .fetch_update(Relaxed, Relaxed, |left| Some(left.saturating_sub(order.transactions())));
            let _ = order.done.send(());
        }
        Ok(None)
    }

    async fn write_run(&mut self, run: &[(usize, Arc<Work>)]) -> Result<Option<Refusal>> {
        let (Self { session, tables, .. }, first) = (self, &*run[0].1);
        tables.meet(session, &first.context.server);
        let Content::Statement(ddl) = &first.content else {
            let parcels: Vec<_> = run.iter().filter_map(|(_, work)| work.rows()).collect();
            let (catalog, snapshot) = (&first.context.schema.catalog, first.snapshot.as_deref());
            return RowWriter { session, tables, catalog, snapshot }.write(&parcels).await;
        };
        let outcome = match session.skips(&ddl.id, false).await? {
            true => Ok(()),
            false => tables.revise(session, first.member, ddl).await,
        };
        if let Err(Failure::Refused(cause)) = outcome {
            return Ok(Some(Refusal::of_statement(ddl, &cause)));
        }
        outcome?;
        session.end_statement(first.member)?;
        Ok(None)
    }

    /// Commits the transactions ahead of the refused one, and records the refusal.
    async fn stop_at(&mut self, mut refusal: Refusal) -> Result<Failure> {
        loop {
            self.session.roll_back().await?;
            self.tables.forget_all();
            let transactions = self.queue[refusal.parcel].transactions();
            let ahead = self.queue.range(..refusal.parcel).rposition(|order| order.cursors.is_some());
            if let Some(last) = ahead
                && let Some(earlier) = self.write(last + 1).await?
            {
                refusal = earlier;
                continue;
            }
            if transactions > 1 {
                self.singled_out.store(2 * transactions, Relaxed);
                return Ok(Failure::Restart);
            }
            self.session.record_refusal(&refusal.id, &refusal.message).await?;
            return Ok(refusal.failure());
        }
    }
}
