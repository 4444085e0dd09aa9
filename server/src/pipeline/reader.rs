//! Reads a subscription's sources, and yields their batches with each transaction whole.

use std::sync::Arc;
use std::task::Poll;

use canal_common::Backoff;
use canal_meta::Cursor;
use canal_model::{Change, Checkpoint, ErrorKind, SnapshotProgress};
use canal_source::{MergedBatch, MergedStream, Pool, StreamSettings};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::fault::{internal_fault, interruption};
use crate::Result;
use crate::ledger::Ledger;
use crate::status::Health;
use crate::subscription::{Continuation, Subscription};

/// One batch of one source.
pub(super) struct Read {
    pub(super) source: usize,
    pub(super) merged: MergedBatch,
    /// The last checkpoint ahead of it.
    pub(super) start: Checkpoint,
    /// As [`canal_connector::sink::BatchView::earlier_in_event`].
    pub(super) earlier_in_event: u64,
    /// How to go on after it.
    pub(super) continuation: Continuation,
}

/// Begins each source at its place in `from`. Nothing happens until the stream is polled.
pub(super) fn read(
    ledger: &Arc<Ledger>,
    subscription: &Arc<Subscription>,
    settings: &[StreamSettings],
    from: Vec<(Cursor, Continuation)>,
) -> impl Stream<Item = Result<Read>> + use<> {
    // While one source is inside a transaction, the others wait.
    let mut inside = from.iter().position(|(_, it)| it.bookmark.is_inside_transaction());
    let start = |(source, (settings, (cursor, continuation))): (usize, (&StreamSettings, _))| {
        let reader = SourceReader { ledger: ledger.clone(), subscription: subscription.clone(), source };
        reader.stream(settings.clone(), cursor, continuation)
    };
    let mut streams: Vec<_> = settings.iter().zip(from).enumerate().map(start).collect();
    let mut next = 0;
    stream::poll_fn(move |context| {
        let count = streams.len();
        let turns = inside.map_or(next..next + count, |source| source..source + 1);
        for source in turns.map(|turn| turn % count) {
            if let Poll::Ready(read) = streams[source].poll_next_unpin(context) {
                inside = matches!(&read, Some(Ok(read)) if read.merged.batch.is_open).then_some(source);
                next = (source + 1) % count;
                return Poll::Ready(read);
            }
        }
        Poll::Pending
    })
}

#[derive(Clone)]
struct SourceReader {
    ledger: Arc<Ledger>,
    subscription: Arc<Subscription>,
    source: usize,
}

impl SourceReader {
    fn stream(
        self,
        settings: StreamSettings,
        cursor: Cursor,
        from: Continuation,
    ) -> BoxStream<'static, Result<Read>> {
        let open = async move {
            let checkpoint = self.find_start(&settings, cursor).await?;
            let (subscription, source) = (self.subscription.clone(), self.source);
            let stream = MergedStream::new(settings, checkpoint.clone(), from.bookmark, move |error| {
                subscription
                    .set_source_health(source, error.map_or(Health::Up, |it| Health::Down(it.to_string())));
            });
            let watches = (stream.position_watch(), stream.snapshot_watch());
            self.subscription.with_source(source, |it| it.watches = Some(watches));
            let next = |(reader, mut stream, start, last_event): (Self, Box<MergedStream>, Checkpoint, _)| async move {
                let read = reader.next(&mut stream, start, last_event).await?;
                let start =
                    read.merged.batch.marks.last().map_or(&read.start, |mark| &mark.checkpoint).clone();
                let last_event = read.continuation.last_event;
                Result::<_>::Ok(Some((read, (reader, stream, start, last_event))))
            };
            Result::<_>::Ok(stream::try_unfold((self, Box::new(stream), checkpoint, from.last_event), next))
        };
        stream::once(open).try_flatten().boxed()
    }

    /// The cursor as a checkpoint. One that had to be made is saved at once.
    async fn find_start(&self, settings: &StreamSettings, cursor: Cursor) -> Result<Checkpoint> {
        let snapshot = match &cursor {
            Cursor::Exact(checkpoint) => return Ok(checkpoint.clone()),
            Cursor::Unset => settings.snapshot.initial.then(SnapshotProgress::initial),
            Cursor::Foreign { .. } => cursor.snapshot(),
        };
        // These get tasks of their own, since a reader may be left unpolled, and must not hold the store then.
        let search = self.clone().search(settings.source.clone(), cursor).in_current_span();
        let found = AbortOnDropHandle::new(tokio::spawn(search)).await.map_err(|_| internal_fault())??;
        let checkpoint = self.subscription.set_cursor(self.source, Checkpoint { snapshot, ..found });
        let ledger = self.ledger.clone();
        let _ = tokio::spawn(async move { ledger.save_or_retry().await }).await;
        Ok(checkpoint)
    }

    async fn search(self, pool: Pool, cursor: Cursor) -> Result<Checkpoint> {
        let mut backoff = Backoff::default();
        loop {
            let _wait = self.subscription.waits.begin(format!("its place in the binlog of {pool}"));
            match self.ledger.resume(self.source, &pool, &cursor).await {
                Err(error) if error.is_transient() => {
                    self.subscription.set_source_health(self.source, Health::Down(error.to_string()));
                    backoff.wait_after(&error).await;
                }
                found => return Ok(found?),
            }
        }
    }

    async fn next(
        &self,
        stream: &mut MergedStream,
        start: Checkpoint,
        last_event: Option<(u64, u64)>,
    ) -> Result<Read> {
        self.subscription.with_source(self.source, |it| it.paused.stop());
        let mut merged = stream.next().await.map_err(|error| {
            if error.kind == ErrorKind::OtherHistory {
                self.subscription.note_other_history(error.to_string());
            }
            if error.kind == ErrorKind::Interrupted { interruption() } else { error.into() }
        })?;
        let batch = &mut merged.batch;
        self.subscription.note_read(self.source, batch.received, batch.transactions);
        self.ledger.add_versions(std::mem::take(&mut batch.versions));
        batch.doubts.drain(..).for_each(|doubt| self.subscription.warn(doubt));
        let first_event = batch.changes.first().map(|change| change.origin.offset);
        let earlier_in_event =
            last_event.filter(|(offset, _)| Some(*offset) == first_event).map_or(0, |it| it.1);
        let last_event = if batch.is_open { count_last_event(&batch.changes, last_event) } else { None };
        let continuation = Continuation { bookmark: merged.bookmark.clone(), last_event };
        Ok(Read { source: self.source, merged, start, earlier_in_event, continuation })
    }
}

/// What [`Continuation::last_event`] is after `changes`, if it was `before` ahead of them.
fn count_last_event(changes: &[Change], before: Option<(u64, u64)>) -> Option<(u64, u64)> {
    let Some(offset) = changes.last().map(|change| change.origin.offset) else { return before };
    let of_event = changes.iter().rev().take_while(|change| change.origin.offset == offset);
    let earlier = before.filter(|(earlier, _)| *earlier == offset).map_or(0, |(_, count)| count);
    Some((offset, earlier + of_event.filter(|change| change.body.table().is_some()).count() as u64))
}
