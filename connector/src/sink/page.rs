//! Buffers of one size for encoded messages, which are used again once those are confirmed.
//!
//! An allocator hands freed buffers of this size back to the kernel, and faulting them in again costs as
//! much as encoding does.

use std::sync::Mutex;

use bytes::Bytes;

use canal_common::lock;

pub const PAGE_BYTES: usize = 256 << 10;
/// For the whole process, so that instances hold none while they are idle.
const MAX_FREE_PAGES: usize = 64;

static FREE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

pub struct Page(pub Vec<u8>);

impl Page {
    #[allow(clippy::new_without_default, reason = "it takes from a pool")]
    pub fn new() -> Self {
        let mut page = Self::used();
        page.0.clear();
        page
    }

    /// One that may still hold earlier messages, for an encoder that writes over them.
    pub fn used() -> Self {
        let free = lock(&FREE).pop();
        Self(free.unwrap_or_else(|| Vec::with_capacity(PAGE_BYTES)))
    }

    #[inline]
    pub fn room(&self) -> usize {
        PAGE_BYTES.saturating_sub(self.0.len())
    }

    /// The content, and the unused bytes that it keeps allocated.
    pub fn seal(mut self) -> (Bytes, usize) {
        match self.0.len() {
            len if len < PAGE_BYTES / 4 => (Bytes::copy_from_slice(&self.0), 0),
            len if self.0.capacity() == PAGE_BYTES => (Bytes::from_owner(self), PAGE_BYTES - len),
            _ => (std::mem::take(&mut self.0).into_boxed_slice().into(), 0),
        }
    }
}

impl AsRef<[u8]> for Page {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let mut free = lock(&FREE);
        if self.0.capacity() == PAGE_BYTES && free.len() < MAX_FREE_PAGES {
            free.push(std::mem::take(&mut self.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_page_keeps_its_content_while_others_are_used_and_owns_up_to_its_size() {
        let cases = [(0, 0), (9, 0), (PAGE_BYTES / 2, PAGE_BYTES / 2), (PAGE_BYTES, 0), (PAGE_BYTES + 1, 0)];
        for round in 0..3 {
            let sealed = cases.map(|(len, _)| {
                let mut page = Page::new();
                page.0.extend(vec![round ^ len as u8; len]);
                page.seal()
            });
            assert!(sealed == cases.map(|(len, unused)| (vec![round ^ len as u8; len].into(), unused)));
        }
    }
}
