//! Constant bytes that are copied as one block of a fixed size.

use canal_binlog::{Out, ROOM};

pub(crate) const BLOCK: usize = 48;
/// The longest text that is sure to fit a room with the snippets around it.
pub(crate) const MAX_SHORT_TEXT: usize = ROOM - 4 * BLOCK;

/// Bytes that are encoded once and written often.
pub(crate) enum Snippet {
    Short { block: [u8; BLOCK], len: u8 },
    Long(Box<[u8]>),
}

impl Snippet {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        let mut block = [0; BLOCK];
        let Some(start) = block.get_mut(..bytes.len()) else { return Self::Long(bytes.into()) };
        start.copy_from_slice(bytes);
        Self::Short { block, len: bytes.len() as u8 }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Short { block, len } => &block[..usize::from(*len)],
            Self::Long(bytes) => bytes,
        }
    }

    #[inline(always)]
    pub(crate) fn write(&self, out: &mut impl Out) {
        match self {
            Self::Short { block, len } => out.put_first(usize::from(*len), block),
            Self::Long(bytes) => out.put(bytes),
        }
    }

    /// Its length and its block, unless it is too long for one.
    #[inline(always)]
    pub(crate) fn short(&self) -> Option<(usize, &[u8; BLOCK])> {
        if let Self::Short { block, len } = self { Some((usize::from(*len), block)) } else { None }
    }
}
