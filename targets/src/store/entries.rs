//! Ids with their bodies, in one buffer. No I/O.

use std::sync::Arc;

use crate::Result;

#[derive(Default)]
pub(crate) struct Entries {
    bytes: Vec<u8>,
    /// Where each id ends, and the body behind it.
    ends: Vec<(usize, usize)>,
}

impl Entries {
    pub(crate) fn reserve(&mut self, entries: usize, bytes: usize) {
        self.ends.reserve(entries);
        self.bytes.reserve(bytes);
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Of all ids and bodies.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn push(&mut self, id: &[u8], body: &[u8]) {
        self.bytes.extend_from_slice(id);
        self.bytes.extend_from_slice(body);
        self.ends.push((self.bytes.len() - body.len(), self.bytes.len()));
    }

    /// `body` appends to its buffer. If it fails, nothing is added.
    #[inline]
    pub(crate) fn push_with(&mut self, id: &[u8], body: impl FnOnce(&mut Vec<u8>) -> Result) -> Result {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(id);
        body(&mut self.bytes).inspect_err(|_| self.bytes.truncate(start))?;
        self.ends.push((start + id.len(), self.bytes.len()));
        Ok(())
    }

    /// Each id with its body.
    #[inline]
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> + Clone {
        self.ends.iter().enumerate().map(|(index, &(middle, end))| {
            let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous].1);
            (&self.bytes[start..middle], &self.bytes[middle..end])
        })
    }

    pub(crate) fn ids(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.iter().map(|(id, _)| id)
    }
}

/// What one write does to one place. No id is in it twice.
pub(crate) struct Part<P> {
    pub(crate) place: Arc<P>,
    /// They have no bodies, and the store may lack them.
    pub(crate) removed: Entries,
    /// Each replaces the whole entry of its id.
    pub(crate) put: Entries,
}

impl<P> Part<P> {
    pub(crate) fn new(place: &Arc<P>) -> Self {
        Self { place: place.clone(), removed: Entries::default(), put: Entries::default() }
    }
}
