//! Work on chunks that must be done in order, on another core than the reading.

use std::io::Write;

use anyhow::{Context, Result};

use crate::chunk::Chunk;
use crate::relay::Relay;

/// A job gets so many chunks, or fewer of so many bytes. Waking a core for each would take longer than the work.
const JOB_CHUNKS: usize = 6;
const JOB_BYTES: usize = 2 << 20;

/// Its state goes from job to job.
pub(crate) struct Chain<S> {
    relay: Relay<S>,
    step: fn(&mut S, Chunk, &mut Vec<u8>) -> Result<()>,
    /// `None` while a job has it, and after a failure.
    state: Option<S>,
    waiting: Vec<Chunk>,
    waiting_bytes: usize,
}

impl<S: Send + 'static> Chain<S> {
    pub(crate) fn new(
        state: S,
        step: fn(&mut S, Chunk, &mut Vec<u8>) -> Result<()>,
        out: Box<dyn Write>,
    ) -> Self {
        Self { relay: Relay::new(out), step, state: Some(state), waiting: Vec::new(), waiting_bytes: 0 }
    }

    pub(crate) async fn push(&mut self, chunk: Chunk) -> Result<()> {
        self.waiting_bytes += chunk.changes.iter().map(|change| change.body.size()).sum::<usize>();
        self.waiting.push(chunk);
        if self.waiting.len() >= JOB_CHUNKS || self.waiting_bytes >= JOB_BYTES {
            self.submit().await?;
        }
        Ok(())
    }

    async fn submit(&mut self) -> Result<()> {
        let Some(mut state) = self.relay.next().await?.or(self.state.take()) else { return Ok(()) };
        let (chunks, step) = (std::mem::take(&mut self.waiting), self.step);
        self.waiting_bytes = 0;
        self.relay.submit(move |out| {
            chunks.into_iter().try_for_each(|it| step(&mut state, it, out)).map(|()| state)
        });
        Ok(())
    }

    /// Waits until all that it was given is done and written.
    pub(crate) async fn flush(&mut self) -> Result<()> {
        self.submit().await?;
        self.state = self.relay.next().await?;
        Ok(())
    }

    /// Gives the state, and what writes more.
    pub(crate) async fn finish(mut self) -> Result<(S, Relay<S>)> {
        self.flush().await?;
        Ok((self.state.context("the work was interrupted")?, self.relay))
    }
}
