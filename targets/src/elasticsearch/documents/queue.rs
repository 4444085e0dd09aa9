//! The main rows whose documents are to be built. One changed row can bring any number, so they spill into a file.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

use crate::store::Entries;
use crate::{Failure, Result};

const MEMORY_BYTES: usize = 4 << 20;
/// Of the keys in one statement, which repeats them for each joined subquery.
const BATCH_BYTES: usize = 256 << 10;

fn failure(cause: io::Error) -> Failure {
    Failure::Transient(format!("cannot use a temporary file: {cause}; set TMPDIR to a folder with room"))
}

pub(super) struct Queue {
    file: BufWriter<SpooledTempFile>,
    len: usize,
    error: Option<io::Error>,
}

pub(super) struct Batches {
    file: BufReader<SpooledTempFile>,
    left: usize,
}

impl Queue {
    pub(super) fn new() -> Self {
        Self { file: BufWriter::new(SpooledTempFile::new(MEMORY_BYTES)), len: 0, error: None }
    }

    /// An error waits for [`Self::finish`].
    pub(super) fn push(&mut self, key: &[u8], former: &[u8]) {
        let lengths = [key, former].map(|it| (it.len() as u32).to_le_bytes());
        let written = [lengths.as_flattened(), key, former].iter().try_for_each(|it| self.file.write_all(it));
        self.error = self.error.take().or(written.err());
        self.len += 1;
    }

    pub(super) fn finish(self) -> Result<Batches> {
        self.error.map_or(Ok(()), Err).map_err(failure)?;
        let mut file = self.file.into_inner().map_err(|it| failure(it.into_error()))?;
        file.rewind().map_err(failure)?;
        Ok(Batches { file: BufReader::new(file), left: self.len })
    }
}

impl Batches {
    /// Up to `most` of what was pushed.
    pub(super) fn next(&mut self, most: usize) -> Result<Option<Entries>> {
        let (mut batch, mut bytes) = (Entries::default(), Vec::new());
        while self.left > 0 && batch.len() < most && batch.bytes() < BATCH_BYTES {
            let mut lengths = [[0; 4]; 2];
            self.file.read_exact(lengths.as_flattened_mut()).map_err(failure)?;
            let [key, former] = lengths.map(|it| u32::from_le_bytes(it) as usize);
            bytes.resize(key + former, 0);
            self.file.read_exact(&mut bytes).map_err(failure)?;
            batch.push(&bytes[..key], &bytes[key..]);
            self.left -= 1;
        }
        Ok(Some(batch).filter(|batch| !batch.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_spilled_comes_back_in_bounded_batches() {
        let entry = |number: usize| (format!("({number})"), "f".repeat(number % 100));
        let (mut queue, mut count) = (Queue::new(), 0);
        (0..100_000).map(entry).for_each(|(key, former)| queue.push(key.as_bytes(), former.as_bytes()));
        let mut batches = queue.finish().unwrap();
        assert!(batches.file.get_ref().is_rolled());
        while let Some(batch) = batches.next(4_000).unwrap() {
            assert!(batch.len() <= 4_000);
            for (key, former) in batch.iter() {
                let expected = entry(count);
                assert_eq!((key, former), (expected.0.as_bytes(), expected.1.as_bytes()));
                count += 1;
            }
        }
        assert_eq!(count, 100_000);
    }
}
