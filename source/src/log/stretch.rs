//! Reading a stretch of the log whole, or not at all.

use std::time::Duration;

use canal_binlog::Kind;
use canal_protocol::Position;

use super::{Located, Log};
use crate::{Error, Result};

/// The pauses double from the first, so they add up to five seconds.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const PAUSES: u32 = 9;

impl Log {
    /// Shows `visit` the events of `from..to` and the format description of each file, until it says true.
    ///
    /// A dump can end early without an error: when the server shuts down, and when MySQL has reported an end
    /// that it has not synced yet. It is then taken up again.
    pub(crate) async fn read_stretch(
        &self,
        from: &Position,
        to: &Position,
        mut visit: impl FnMut(&Located<'_>) -> Result<bool>,
    ) -> Result<()> {
        let mut next = from.clone();
        for pause in 0..PAUSES {
            let (resumed, mut in_last_file) = (next.clone(), false);
            let mut events = self.scan(&resumed).await?;
            let scan = events.find(|located| {
                if located.kind == Kind::FormatDescription && !in_last_file {
                    (next.file, in_last_file) = (located.file.clone(), *located.file == to.file);
                } else if located.length == 0 || located.kind == Kind::Heartbeat {
                    return Ok(None);
                } else if in_last_file && (located.offset >= to.offset || *located.file != to.file) {
                    return Ok(Some(()));
                }
                next.offset = located.end();
                Ok(visit(located)?.then_some(()))
            });
            let is_answered = scan.await?.is_some();
            // A dump that is asked to begin past 4 GiB begins earlier.
            next = next.max(resumed);
            if is_answered || in_last_file && next >= *to {
                return Ok(());
            }
            tokio::time::sleep(FIRST_PAUSE * (1 << pause)).await;
        }
        Err(Error::transient(format_args!("the server stopped sending its binlog before {to}")))
    }
}
