//! The task that owns a connection to a store. It writes all that has gathered while it was writing the last.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use canal_common::{Waits, failpoint};
use canal_model::finding::listed;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::{Changed, Contents, Output, Store};
use crate::encoder::{Content, Ddl, Work};
use crate::field::Field;
use crate::orders::{MAX_ORDERS, Order, OrderWriter};
use crate::refusal::Refusal;
use crate::row_batch::{RowBatch, Updates, decoded};
use crate::{Failure, Job, Result};

struct Worker<C: Contents> {
    job: Arc<Job>,
    contents: C,
    output: Output<C::Store>,
    waits: Waits,
    queue: VecDeque<Order>,
}

pub(crate) async fn start<C: Contents>(job: &Arc<Job>, waits: &Waits) -> Result<OrderWriter> {
    let mut contents = C::new(job)?;
    let mut output = Output { store: super::open(job).await?, job: job.clone() };
    contents.begin(&mut output.store, waits).await?;
    job.store_state.set_refused(None);
    let mut worker =
        Worker { job: job.clone(), contents, output, waits: waits.clone(), queue: VecDeque::new() };
    Ok(OrderWriter::spawn(String::new(), async move |mut inbox| {
        let Err(failure) = worker.run(&mut inbox.orders).await;
        inbox.fail(failure);
    }))
}

fn changes_in<'a>(batches: &'a [Cow<'_, RowBatch>]) -> Vec<Changed<'a>> {
    let mut changes = Vec::with_capacity(batches.iter().map(|batch| batch.len()).sum());
    for (parcel, batch) in (0..).zip(batches) {
        changes.extend(batch.changes().map(|row| Changed { table: &batch.tables[row.table], row, parcel }));
    }
    changes
}

/// Such as `id = 7`. With no key, the first few columns.
fn shown_key(change: &Changed<'_>) -> String {
    const MOST_COLUMNS: usize = 6;
    let (shape, row) = (&change.table.shape, change.row.subject());
    let places =
        if shape.key.is_empty() { (0..shape.table.columns.len()).collect() } else { shape.key.clone() };
    let shown = |place: usize| {
        let column = &shape.table.columns[place];
        format!("{} = {}", column.name, Field::plain(column, column).shown(row.cell(place)))
    };
    listed(places.into_iter().map(shown), MOST_COLUMNS)
}

impl<C: Contents> Worker<C> {
    async fn run(&mut self, orders: &mut mpsc::Receiver<Order>) -> Result<Infallible> {
        let mut due = Instant::now();
        loop {
            if self.queue.is_empty() {
                self.queue.push_back(orders.recv().await.ok_or(Failure::Restart)?);
            }
            self.queue.extend(std::iter::from_fn(|| orders.try_recv().ok()));
            while Instant::now() < due
                && self.has_few_rows()
                && let Ok(Some(order)) = timeout_at(due, orders.recv()).await
            {
                self.queue.push_back(order);
            }
            let (_wait, works) = (self.waits.begin("its target to take changes"), self.gathered());
            failpoint("before_store_write");
            let refusal = match works.first().map(|work| (work, &work.content)) {
                Some((work, Content::Statement(ddl))) => self.revise(work, ddl).await?,
                Some(_) => self.write(&works).await?,
                None => None,
            };
            failpoint("after_store_write");
            if works.first().is_some_and(|work| work.rows().is_some()) {
                due = Instant::now() + C::Store::PACE;
            }
            let is_open = |work: &Arc<Work>| matches!(work.content, Content::Rows { transactions: 0, .. });
            if refusal.is_none() && !works.last().is_none_or(is_open) {
                self.job.store_state.forget_skipped();
            }
            for order in self.queue.drain(..refusal.as_ref().map_or(works.len().max(1), |it| it.parcel)) {
                let _ = order.done.send(());
            }
            if let Some(refusal) = refusal {
                let failure = refusal.failure();
                self.job.store_state.set_refused(Some((refusal.id, refusal.message)));
                return Err(failure);
            }
        }
    }

    /// Whether only rows are waiting, and too few to hold up the pipeline.
    fn has_few_rows(&self) -> bool {
        const FEW_BYTES: usize = 1 << 20;
        let sizes = self.queue.iter().map(|order| Some(order.work.as_ref()?.rows()?.size()));
        self.queue.len() < MAX_ORDERS && sizes.sum::<Option<usize>>().is_some_and(|bytes| bytes < FEW_BYTES)
    }

    /// The first orders, as far as they go together.
    fn gathered(&self) -> Vec<Arc<Work>> {
        let (mut works, mut bytes) = (Vec::<Arc<Work>>::new(), 0);
        for work in self.queue.iter().map_while(|order| order.work.as_ref()) {
            match (&work.content, works.first()) {
                (Content::Statement(_), None) => return vec![work.clone()],
                (Content::Rows { rows, .. }, first)
                    if bytes < C::Store::GATHERED_BYTES
                        && first.is_none_or(|first| first.goes_with(work)) =>
                {
                    bytes += rows.size();
                }
                _ => break,
            }
            works.push(work.clone());
        }
        works
    }

    async fn revise(&mut self, work: &Work, ddl: &Ddl) -> Result<Option<Refusal>> {
        match self.contents.revise(&mut self.output, work, ddl).await {
            Err(Failure::Refused(cause)) => Ok(Some(Refusal::of_statement(ddl, &cause))),
            other => other.map(|()| None),
        }
    }

    /// After a refusal, the changes ahead of it are written.
    async fn write(&mut self, works: &[Arc<Work>]) -> Result<Option<Refusal>> {
        let batches: Vec<_> = works.iter().filter_map(|work| work.rows()).collect();
        if batches.iter().all(|batch| batch.len() == 0) {
            return Ok(None);
        }
        match self
            .contents
            .write(&mut self.output, &works[0], &changes_in(&decoded(&batches, Updates::Last)?))
            .await
        {
            Err(Failure::Refused(_)) => {}
            other => return other.map(|()| None),
        }
        // An update that the refused one has replaced must be written after all.
        let batches = decoded(&batches, Updates::All)?;
        let changes = changes_in(&batches);
        let mut pending = vec![&changes[..]];
        while let Some(changes) = pending.pop().filter(|changes| !changes.is_empty()) {
            let cause = match self.contents.write(&mut self.output, &works[0], changes).await {
                Err(Failure::Refused(cause)) => cause,
                other => {
                    other?;
                    continue;
                }
            };
            let [change] = changes else {
                let (first, second) = changes.split_at(changes.len() / 2);
                pending.extend([second, first]);
                continue;
            };
            let (parcel, key) = (change.parcel as usize, shown_key(change));
            let refusal = Refusal::of_row(parcel, &change.table.label, &change.row, &key, &cause);
            if !self.job.store_state.skips(&refusal.id, change.row.traits.is_copied) {
                return Ok(Some(refusal));
            }
        }
        Ok(None)
    }
}
