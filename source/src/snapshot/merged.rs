//! A stream with its snapshots.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::copier::Copier;
use super::{Lookout, SnapshotControl};
use crate::{Batch, Checkpoint, Error, Result, Stream, StreamSettings};

type Report = dyn Fn(Option<&Error>) + Send + Sync;

/// Yields a [`Stream`]'s batches with chunks of existing rows between them.
pub struct MergedStream {
    /// Lent to `reading`, which must outlast a chunk's delivery: dropping it would cost the connection.
    stream: Arc<Mutex<Stream>>,
    reading: Option<Pin<Box<dyn Future<Output = Result<Batch>> + Send>>>,
    next_settings: Option<StreamSettings>,
    report: Arc<Report>,
    /// Read, but not yet yielded.
    held: VecDeque<Batch>,
    copier: Copier,
    lookout: Lookout,
}

impl MergedStream {
    /// Goes on with the snapshots of `from`. `report` is as for [`Stream::next`].
    pub fn new(
        settings: StreamSettings,
        from: Checkpoint,
        control: SnapshotControl,
        report: impl Fn(Option<&Error>) + Send + Sync + 'static,
    ) -> Self {
        let stream = Stream::new(settings.clone(), Checkpoint { snapshot: None, ..from.clone() });
        let copier = Copier::new(settings, from, control, stream.lookout.0.subscribe());
        let lookout = stream.lookout.clone();
        let (stream, report) = (Arc::new(Mutex::new(stream)), Arc::new(report));
        Self { stream, reading: None, next_settings: None, report, held: VecDeque::new(), copier, lookout }
    }

    pub fn lookout(&self) -> Lookout {
        self.lookout.clone()
    }

    /// As [`Stream::retune`]. A snapshot that has failed is tried again.
    pub fn retune(&mut self, settings: StreamSettings) {
        self.copier.retune(settings.clone());
        (self.reading, self.next_settings) = (None, Some(settings));
    }

    /// Dropping the future loses nothing. A snapshot's failure is no error: it gives a batch with no
    /// changes, and shows in the control's status.
    pub async fn next(&mut self) -> Result<Batch> {
        loop {
            if let Some(batch) = self.held.pop_front_if(|batch| !self.copier.holds_back(batch)) {
                return Ok(self.copier.pass(batch));
            }
            if let Some(batch) = self.copier.step() {
                return Ok(batch);
            }
            let may_read = match self.held.front() {
                Some(batch) if !self.copier.holds_back(batch) => continue,
                Some(_) => !self.copier.is_exclusive(),
                None => true,
            };
            let reading = self.reading.get_or_insert_with(|| {
                let (stream, report, settings) =
                    (self.stream.clone(), self.report.clone(), self.next_settings.take());
                Box::pin(async move {
                    let mut stream = stream.lock().await;
                    if let Some(settings) = settings {
                        stream.retune(settings);
                    }
                    stream.next(&*report).await
                })
            });
            // Unbiased, so that neither side starves the other.
            tokio::select! {
                batch = reading, if may_read => {
                    self.reading = None;
                    let batch = batch?;
                    self.copier.foresee(&batch);
                    self.held.push_back(batch);
                }
                () = self.copier.news() => {}
            }
        }
    }
}
