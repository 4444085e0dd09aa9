//! The places in a window at which a cursor can stand, or reading can go on.

use canal_model::Checkpoint;
use canal_model::snapshot::progress::Job;
use canal_source::Bookmark;

/// All that a new stream needs, beside a checkpoint, to go on with neither a gap nor a repeat.
#[derive(Clone, Debug, Default)]
pub(crate) struct Continuation {
    pub(crate) bookmark: Bookmark,
    /// Inside a transaction: the offset of the last event, and the rows and statements that it has given.
    pub(crate) last_event: Option<(u64, u64)>,
}

/// A place between two messages at which a transaction or a batch ends.
pub(crate) struct Boundary {
    pub(crate) source: usize,
    /// How many messages come before it.
    pub(crate) at: u64,
    /// How many of those must be confirmed before it is passed. The rest only tell of filtered traffic.
    pub(crate) needs: u64,
    /// `None` inside a transaction.
    pub(crate) checkpoint: Option<Checkpoint>,
    /// `None` if the messages before it also hold changes that follow the checkpoint.
    pub(crate) continuation: Option<Continuation>,
    /// The snapshot that ends here.
    pub(crate) finished: Option<Box<Job>>,
}

impl Boundary {
    /// One from which a stream can go on with nothing but the checkpoint.
    #[inline]
    pub(crate) fn exact(source: usize, at: u64, needs: u64, checkpoint: Option<Checkpoint>) -> Self {
        Self { source, at, needs, checkpoint, continuation: Some(Continuation::default()), finished: None }
    }
}
