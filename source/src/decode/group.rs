//! What is known of the open transaction or lone statement.

use super::Savepoints;
use crate::Change;

#[derive(Default)]
pub(super) struct Group {
    pub(super) is_transaction: bool,
    /// The first phase of an XA transaction, whose outcome is not known.
    pub(super) is_xa: bool,
    /// The changes were too many to hold, and will be read again.
    pub(super) overflowed: bool,
    /// A filter has dropped rows.
    pub(super) lost_rows: bool,
    /// It writes to a cluster's own tables.
    pub(super) is_of_cluster: bool,
    /// The search does not want it.
    pub(super) is_unwanted: bool,
    pub(super) savepoints: Savepoints,
    /// Text that waits for the rows or the statement that it was logged beside.
    pub(super) texts: Vec<Change>,
}

impl Group {
    /// Whether its present changes are dropped, since they will be read again or rolled back.
    #[inline]
    pub(super) fn is_void(&self) -> bool {
        self.overflowed || self.savepoints.is_void()
    }

    /// As a new one, with nothing to drop or make as a rule.
    #[inline]
    pub(super) fn clear(&mut self) {
        let Self {
            is_transaction,
            is_xa,
            overflowed,
            lost_rows,
            is_of_cluster,
            is_unwanted,
            savepoints,
            texts,
        } = self;
        for flag in [is_transaction, is_xa, overflowed, lost_rows, is_of_cluster, is_unwanted] {
            *flag = false;
        }
        savepoints.clear();
        if !texts.is_empty() {
            texts.clear();
        }
    }
}
