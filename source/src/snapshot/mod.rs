//! Copies the rows that tables already hold into a stream, with no lock and no write.
//!
//! A table is read in chunks, in key order. For each chunk:
//!
//! 1. the stream begins to note the keys that it delivers for the table;
//! 2. a reader waits until all that is in the binlog is visible to SELECT (`visibility`);
//! 3. it selects the chunk, and then asks for the binlog's end, which is the high watermark;
//! 4. once the stream has passed that, the chunk is delivered between two transactions, less the noted keys.
//!
//! A row whose key was not noted is the same at that place as when it was read, and the stream has
//! delivered the newest version of any other. DDL on the table voids the chunks that are under way.
//!
//! A table with no key is one consistent read. It is exact if the table rests between the watermarks.

mod check;
mod chunk;
mod copier;
mod copy;
mod entries;
mod figures;
mod inventory;
mod liveness;
mod lookup;
mod merged;
mod meter;
mod query;
mod scan;
mod touched;
mod transcribe;
mod visibility;

use canal_model::snapshot::progress;
use canal_model::{Alteration, SnapshotPart, SnapshotProgress};

pub use check::check_request;
pub use figures::{SnapshotFigures, SnapshotWatch};
pub use lookup::{Lookup, ResultColumn};
pub use merged::{MergedBatch, MergedStream};
pub use meter::SelectMeter;
pub use scan::Scan;

/// When and how existing rows are copied.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnapshotSettings {
    /// A subscription that has no cursor begins with a copy of every table that passes its filter.
    pub initial: bool,
    /// A table that comes to pass the filter of a running subscription is copied.
    pub added_tables: bool,
    /// How many chunks of a table are read at once.
    pub readers: usize,
    /// The size that a chunk aims at, as the database sends it.
    pub chunk_bytes: usize,
    /// The most rows that each subscription copies from each source in a second.
    pub rows_per_second: Option<u32>,
}

impl SnapshotSettings {
    /// What `chunk_bytes` may be.
    #[doc(hidden)]
    pub const CHUNK_BYTES: std::ops::RangeInclusive<usize> = 1 << 10..=64 << 20;
}

impl Default for SnapshotSettings {
    fn default() -> Self {
        Self { initial: false, added_tables: false, readers: 1, chunk_bytes: 2 << 20, rows_per_second: None }
    }
}
