use std::path::PathBuf;

use crate::Result;

pub(crate) const CURSORS: &str = "meta.dat";
pub(crate) const HISTORY: &str = "schema.history";

/// Where a destination's two documents, [`CURSORS`] and [`HISTORY`], are kept. One that servers share is opened with
/// its owner's fencing token, and refuses every write once another has taken the destination.
pub(crate) trait Backend: Send {
    /// What messages call the document.
    fn path_of(&self, name: &str) -> PathBuf;

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Afterwards each record is all new or, on failure, all old.
    fn replace(&mut self, name: &str, bytes: &[u8]) -> Result<()>;

    /// Adds whole lines to a document whose whole lines end at `offset`.
    fn append_at(&self, name: &str, offset: u64, bytes: &[u8]) -> Result<()>;

    /// A history with no cursor beside it means that cursors were lost, unless the very first save was cut
    /// short. This leaves a mark of that save, which replacing the cursors removes.
    fn begin_first_save(&mut self) -> Result<()>;

    fn is_in_first_save(&self) -> bool;

    /// Whether this process knows that a cursor was saved here, whatever is here now.
    fn is_known_to_have_run(&self) -> bool {
        false
    }

    /// Whether a write may come back through a binlog that is followed.
    fn is_logged(&self) -> bool {
        false
    }

    /// Notices that somebody has taken the documents away or put others in their place. It then takes hold of
    /// the place again, and gives what can still be read of our history. Both must be written anew.
    fn reclaim(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }
}
