//! The task that owns a connection to a store. It writes all that has gathered while it was writing the last.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use canal_common::{Waits, failpoint};
use canal_model::finding::listed;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::{Changed, Contents, Output, Part, PlaceOf, Store};
use crate::encoder::{Content, Work};
use crate::field::Field;
use crate::orders::{MAX_ORDERS, Order, OrderWriter};
use crate::refusal::Refusal;
use crate::row_batch::{RowBatch, Updates, decoded};
use crate::{Failure, Job, Result};

/// A write of so many bytes of changes is part of a backlog.
const BACKLOG_BYTES: usize = 1 << 20;
/// A backlog has ended if nothing comes for so long.
const LULL: Duration = Duration::from_millis(10);

/// Orders that go together.
#[derive(Default)]
struct Gathered {
    works: Vec<Arc<Work>>,
    bytes: usize,
    /// It is not worth waiting for more.
    is_full: bool,
}

/// Orders whose entries are made already.
type Prepared<C> = (Gathered, Vec<Part<PlaceOf<C>>>);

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

fn batches_of(works: &[Arc<Work>]) -> Vec<&RowBatch> {
    works.iter().filter_map(|work| work.rows()).collect()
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

/// The orders of `queue` from the place `first` on, as far as they go together.
fn gather<S: Store>(queue: &VecDeque<Order>, first: usize) -> Gathered {
    let mut gathered = Gathered::default();
    for work in queue.range(first..).map_while(|order| order.work.as_ref()) {
        let is_alike = gathered.works.first().is_none_or(|first| first.goes_with(work));
        match work.rows() {
            Some(rows) if is_alike && gathered.bytes < S::GATHERED_BYTES => gathered.bytes += rows.size(),
            None if gathered.works.is_empty() => {
                return Gathered { works: vec![work.clone()], bytes: 0, is_full: true };
            }
            _ => return Gathered { is_full: true, ..gathered },
        }
        gathered.works.push(work.clone());
    }
    // The window may not have room for two whole ones.
    Gathered { is_full: gathered.bytes >= S::GATHERED_BYTES / 4 * 3 || queue.len() >= MAX_ORDERS, ..gathered }
}

/// `None` for a statement, and for rows that need more than [`Contents::parts`] does.
fn parts_of<C: Contents>(contents: &C, works: &[Arc<Work>]) -> Option<Vec<Part<PlaceOf<C>>>> {
    let batches = decoded(&batches_of(works), Updates::Last).ok()?;
    contents.parts(works.first()?, &changes_in(&batches)).filter(|parts| !parts.is_empty())
}

impl<C: Contents> Worker<C> {
    async fn run(&mut self, orders: &mut mpsc::Receiver<Order>) -> Result<Infallible> {
        let (mut due, mut is_backlog, mut next) = (Instant::now(), false, None);
        loop {
            let (gathered, parts) = match next.take() {
                Some((gathered, parts)) => (gathered, Some(parts)),
                None => {
                    let gathered = self.wait_for_orders(orders, due, is_backlog).await?;
                    let parts = parts_of(&self.contents, &gathered.works);
                    (gathered, parts)
                }
            };
            let (_wait, works) = (self.waits.begin("its target to take changes"), gathered.works);
            if gathered.bytes > 0 {
                due = Instant::now() + C::Store::PACE;
                is_backlog = gathered.bytes >= BACKLOG_BYTES;
            }
            failpoint("before_store_write");
            let written = match (parts, works.first().map(|work| (work, &work.content))) {
                (Some(parts), _) => {
                    self.write_and_prepare(&parts, works.len(), orders).await.map(|it| next = it)
                }
                (None, Some((work, Content::Statement(ddl)))) => {
                    self.contents.revise(&mut self.output, work, ddl).await
                }
                (None, _) => self.write(&works).await,
            };
            let refusal = match written {
                Err(Failure::Refused(cause)) => self.find_refused(&works, cause).await?,
                other => other.map(|()| None)?,
            };
            failpoint("after_store_write");
            self.finish(&works, refusal)?;
        }
    }

    /// Waits for one order, and then for more until `due`.
    async fn wait_for_orders(
        &mut self,
        orders: &mut mpsc::Receiver<Order>,
        due: Instant,
        is_backlog: bool,
    ) -> Result<Gathered> {
        if self.queue.is_empty() {
            self.queue.push_back(orders.recv().await.ok_or(Failure::Restart)?);
        }
        loop {
            self.queue.extend(std::iter::from_fn(|| orders.try_recv().ok()));
            let (gathered, now) = (gather::<C::Store>(&self.queue, 0), Instant::now());
            if gathered.is_full || now >= due {
                return Ok(gathered);
            }
            match timeout_at(if is_backlog { due.min(now + LULL) } else { due }, orders.recv()).await {
                Ok(Some(order)) => self.queue.push_back(order),
                _ => return Ok(gathered),
            }
        }
    }

    /// Writes the `parts` of the first `count` orders, and prepares the next if enough come meanwhile.
    async fn write_and_prepare(
        &mut self,
        parts: &[Part<PlaceOf<C>>],
        count: usize,
        orders: &mut mpsc::Receiver<Order>,
    ) -> Result<Option<Prepared<C>>> {
        let Self { output, contents, queue, .. } = self;
        let mut writing = std::pin::pin!(output.write(parts));
        let preparing = async move {
            // The task that sends the request gets its turn first.
            tokio::task::yield_now().await;
            loop {
                let gathered = gather::<C::Store>(queue, count);
                if gathered.is_full {
                    return parts_of(contents, &gathered.works).map(|parts| (gathered, parts));
                }
                queue.push_back(orders.recv().await?);
            }
        };
        tokio::select! {
            biased;
            written = &mut writing => written.map(|()| None),
            prepared = preparing => writing.await.map(|()| prepared),
        }
    }

    /// Confirms `works`, or those ahead of a refusal.
    fn finish(&mut self, works: &[Arc<Work>], refusal: Option<Refusal>) -> Result {
        let is_open = |work: &Arc<Work>| matches!(work.content, Content::Rows { transactions: 0, .. });
        if refusal.is_none() && !works.last().is_none_or(is_open) {
            self.job.store_state.forget_skipped();
        }
        for order in self.queue.drain(..refusal.as_ref().map_or(works.len().max(1), |it| it.parcel)) {
            let _ = order.done.send(());
        }
        let Some(refusal) = refusal else { return Ok(()) };
        let failure = refusal.failure();
        self.job.store_state.set_refused(Some((refusal.id, refusal.message)));
        Err(failure)
    }

    async fn write(&mut self, works: &[Arc<Work>]) -> Result {
        let batches = decoded(&batches_of(works), Updates::Last)?;
        match &changes_in(&batches)[..] {
            [] => Ok(()),
            changes => self.contents.write(&mut self.output, &works[0], changes).await,
        }
    }

    /// Writes `works`, which were refused for `cause`, in halves, up to a change that is refused by itself.
    async fn find_refused(&mut self, works: &[Arc<Work>], cause: String) -> Result<Option<Refusal>> {
        if let Content::Statement(ddl) = &works[0].content {
            return Ok(Some(Refusal::of_statement(ddl, &cause)));
        }
        // An update that the refused one has replaced must be written after all.
        let batches = decoded(&batches_of(works), Updates::All)?;
        let changes = changes_in(&batches);
        let mut pending = vec![(&changes[..], Some(cause))];
        while let Some((changes, cause)) = pending.pop() {
            match (changes, cause) {
                ([], _) => {}
                (_, None) => match self.contents.write(&mut self.output, &works[0], changes).await {
                    Err(Failure::Refused(cause)) => pending.push((changes, Some(cause))),
                    other => other?,
                },
                ([change], Some(cause)) => {
                    let (parcel, key) = (change.parcel as usize, shown_key(change));
                    let refusal = Refusal::of_row(parcel, &change.table.label, &change.row, &key, &cause);
                    if !self.job.store_state.skips(&refusal.id, change.row.traits.is_copied) {
                        return Ok(Some(refusal));
                    }
                }
                (_, Some(_)) => {
                    let (first, second) = changes.split_at(changes.len() / 2);
                    pending.extend([(second, None), (first, None)]);
                }
            }
        }
        Ok(None)
    }
}
