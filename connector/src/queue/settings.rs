//! What a sink publishes, and where.

use std::time::Duration;

use crate::Broker;
use crate::routing::Routing;
use canal_format::Decimals;
use canal_model::{RowRules, TableFilter};

/// The ids that are derived from names lie clear of those that people choose.
const FIRST_DERIVED_ID: u32 = 20_000;
const DERIVED_IDS: u32 = 10_000;

/// One stream of an instance's changes to a message broker, with a cursor of its own.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SinkSettings {
    /// What logs and the status call it.
    pub name: String,
    /// The subscription whose cursor it moves. No other consumer may use this id.
    pub client_id: i16,
    /// While it has no cursor, it begins at that of this client id, and not at the oldest.
    #[doc(hidden)]
    pub start_at_client: Option<i16>,
    /// Where messages go.
    pub broker: Broker,
    /// Unless it is empty, it replaces the instance's table filter.
    pub tables: TableFilter,
    /// Its watches and conditions replace the instance's, and its masks are added to them.
    pub rows: RowRules,
    /// Whether the existing rows are copied if it has no cursor. `None` follows the instance's setting.
    pub initial_snapshot: Option<bool>,
    /// Each change's topic and partition.
    pub routing: Routing,
    /// How changes are written.
    pub format: PayloadFormat,
    /// How Debezium's format writes a DECIMAL.
    pub decimals: Decimals,
    /// In Debezium's format, a delete is followed by a message with its key and no value.
    pub tombstones: bool,
    /// A protobuf packet has a batch id and no version, unless there are routing rules.
    pub raw_entries: bool,
    /// Protobuf keeps each transaction's begin and end, unless there are routing rules, keys or ids.
    pub transaction_entries: bool,
    /// Each row travels alone, with its primary key as the message's key.
    pub message_keys: bool,
    /// Each message tells its binlog position, and has an id that is the same when it repeats.
    pub event_ids: bool,
    /// Larger messages are split by rows. The broker's own limit holds as well.
    pub max_message_bytes: Option<usize>,
    /// Where a row that is too large is reported by its key. Without it, such a row stops the sink.
    pub dead_letter_topic: Option<String>,
    /// How long the broker may leave everything unanswered before the sink connects anew.
    pub timeout: Duration,
}

impl SinkSettings {
    /// Flat JSON to partition 0 of `topic`, under a client id from 20000 to 29999 that follows from `name`.
    pub fn new(name: impl Into<String>, broker: Broker, topic: impl Into<String>) -> Self {
        let name = name.into();
        let hash = crate::routing::java_hash(name.as_bytes());
        Self {
            client_id: (FIRST_DERIVED_ID + hash.unsigned_abs() % DERIVED_IDS) as i16,
            start_at_client: None,
            name,
            broker,
            tables: TableFilter::default(),
            rows: RowRules::default(),
            initial_snapshot: None,
            routing: Routing::new(topic),
            format: PayloadFormat::FlatJson,
            decimals: Decimals::Precise,
            tombstones: true,
            raw_entries: true,
            transaction_entries: true,
            message_keys: false,
            event_ids: false,
            max_message_bytes: None,
            dead_letter_topic: None,
            timeout: Duration::from_secs(30),
        }
    }
}

/// How changes are written in a sink's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PayloadFormat {
    /// Canal's `FlatMessage`.
    FlatJson,
    /// A `Packet` of entries, without its length.
    Protobuf,
    /// Debezium's JSON envelope, a keyed message for each row. A change of key is a delete and an insert.
    Debezium,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_id_since_cursors_are_stored_under_it() {
        assert_eq!(SinkSettings::new("orders", Broker::Discard, "t").client_id, 20_331);
    }
}
