//! Encodes on all cores, and writes in order.

use std::convert::Infallible;
use std::io::Write;

use anyhow::Result;
use canal_common::Executor;

const MAX_JOBS: usize = 8;
/// A buffer that a large value has made grow is not used again.
const MAX_KEPT_BYTES: usize = 8 << 20;

pub(crate) struct Relay<T> {
    out: Box<dyn Write>,
    /// A failure waits for its turn, so that all before it is written.
    jobs: Executor<(Vec<u8>, Result<T>), Infallible>,
    most: usize,
    spare: Vec<Vec<u8>>,
}

impl<T: Send + 'static> Relay<T> {
    pub(crate) fn new(out: Box<dyn Write>) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { out, jobs: Executor::default(), most: (2 * cores).min(MAX_JOBS), spare: Vec::new() }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.jobs.len() >= self.most
    }

    pub(crate) fn submit(&mut self, job: impl FnOnce(&mut Vec<u8>) -> Result<T> + Send + 'static) {
        let mut bytes = self.spare.pop().unwrap_or_default();
        self.jobs.submit(async move {
            let outcome = job(&mut bytes);
            Ok((bytes, outcome))
        });
    }

    /// Writes the bytes of the oldest job, and gives its outcome. After a failure, nothing more is written.
    pub(crate) async fn next(&mut self) -> Result<Option<T>> {
        let Some(Ok((mut bytes, outcome))) = self.jobs.next().await else { return Ok(None) };
        let outcome = self.write(&bytes).and(outcome);
        if outcome.is_err() {
            self.jobs = Executor::default();
        }
        bytes.clear();
        self.spare.extend(Some(bytes).filter(|it| it.capacity() <= MAX_KEPT_BYTES));
        outcome.map(Some)
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.out.write_all(bytes)?;
        }
        Ok(())
    }
}
