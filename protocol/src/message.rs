use crate::entry::Entry;

/// A decoded batch of entries.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// The id by which the batch is acknowledged, or [`Message::EMPTY_ID`].
    pub id: i64,
    /// The entries, in binlog order.
    pub entries: Vec<Entry>,
}

impl Message {
    /// The id of a reply that holds no batch.
    pub const EMPTY_ID: i64 = -1;

    /// The batch `id`, holding `entries`.
    pub fn new(id: i64, entries: Vec<Entry>) -> Self {
        Self { id, entries }
    }
}
