//! The one place that knows the payload formats.

use canal_binlog::Row;
use canal_format::{DebeziumEncoder, FlatEncoder, SplittableEntry, append_json_text};
use canal_model::{Change, Error};

use super::settings::{PayloadFormat, SinkSettings};
use crate::Broker;

/// Holds one change at a time, encoded. `'a` is the life of the changes.
pub(super) enum Payload<'a> {
    Flat { encoder: Box<FlatEncoder<'a>>, batch_id: i64, now: u64 },
    Protobuf { entry: Box<SplittableEntry<'a>>, keeps_markers: bool, batch_id: Option<i64> },
    Debezium { encoder: Box<DebeziumEncoder<'a>>, now: u64, has_tombstones: bool, is_stamped: bool },
}

impl<'a> Payload<'a> {
    /// `is_fixed` says that there are no routing rules.
    pub(super) fn new(sink: &'a SinkSettings, is_fixed: bool, batch_id: i64) -> Self {
        match sink.format {
            PayloadFormat::FlatJson => {
                let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
                Self::Flat { encoder: Box::default(), batch_id, now }
            }
            PayloadFormat::Protobuf => Self::Protobuf {
                entry: Box::default(),
                keeps_markers: is_fixed && sink.transaction_entries && !sink.message_keys && !sink.event_ids,
                batch_id: (is_fixed && sink.raw_entries).then_some(batch_id),
            },
            PayloadFormat::Debezium => Self::Debezium {
                encoder: Box::new(DebeziumEncoder::new(&sink.routing.topic, sink.decimals)),
                now: std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
                has_tombstones: sink.tombstones
                    && !matches!(sink.broker, Broker::Http(_) | Broker::RedisStream(_)),
                is_stamped: matches!(sink.broker, Broker::Http(_)),
            },
        }
    }

    /// Takes up `change`, and shows `visit` its rows. Returns how many there are, or `None` if the
    /// format has no message for it.
    #[inline]
    pub(super) fn load(
        &mut self,
        change: &'a Change,
        mut visit: Option<impl FnMut(&Row<'a>)>,
    ) -> Result<Option<usize>, Error> {
        match self {
            Self::Flat { encoder, batch_id, now } => encoder.load(change, *batch_id, *now, visit),
            Self::Protobuf { keeps_markers: false, .. } if change.body.table().is_none() => Ok(None),
            Self::Protobuf { entry, .. } => match visit {
                Some(visit) => entry.load_visiting(change, visit).map(Some),
                None => entry.load(change).map(Some),
            },
            Self::Debezium { encoder, now, .. } => {
                let count =
                    encoder.load(change, *now, |row| visit.iter_mut().for_each(|visit| visit(row)))?;
                Ok((count > 0).then_some(count))
            }
        }
    }

    /// Appends these rows of the loaded change: a whole payload, or an entry for a packet.
    #[inline]
    pub(super) fn write(&self, rows: &[usize], out: &mut Vec<u8>) {
        match self {
            Self::Flat { encoder, .. } => encoder.write(rows, out),
            Self::Protobuf { entry, .. } => entry.write(rows, out),
            Self::Debezium { encoder, .. } => rows.iter().for_each(|&row| encoder.write_value(row, out)),
        }
    }

    /// Whether each row travels alone, under a key in the format's own form.
    #[inline]
    pub(super) fn has_own_keys(&self) -> bool {
        matches!(self, Self::Debezium { .. })
    }

    /// That key, for a row of the loaded change; empty if there is none.
    pub(super) fn own_key(&self, row: usize) -> &[u8] {
        if let Self::Debezium { encoder, .. } = self { encoder.key(row) } else { &[] }
    }

    /// Whether the row's message is followed by one with the same key and no payload.
    #[inline]
    pub(super) fn has_tombstone(&self, row: usize) -> bool {
        matches!(self, Self::Debezium { encoder, has_tombstones: true, .. } if encoder.has_tombstone(row))
    }

    /// Adds the event id and the position to what was just written, for consumers that cannot read headers.
    pub(super) fn stamp(&self, id: &[u8], position: &[u8], out: &mut Vec<u8>) {
        if let Self::Flat { .. } | Self::Debezium { is_stamped: true, .. } = self {
            append_json_text("eventId", id, out);
            append_json_text("position", position, out);
        }
    }

    /// Whether what `write` gives is an entry, and so needs a packet around it.
    #[inline]
    pub(super) fn needs_packet(&self) -> bool {
        matches!(self, Self::Protobuf { .. })
    }

    /// The length of what `write` would give, if that is an entry.
    #[inline]
    pub(super) fn entry_len(&self, rows: &[usize]) -> Option<usize> {
        if let Self::Protobuf { entry, .. } = self { Some(entry.len_of(rows)) } else { None }
    }

    /// Appends all of a packet but its entries.
    pub(super) fn write_packet_head(&self, entries_len: usize, out: &mut Vec<u8>) {
        if let Self::Protobuf { batch_id, .. } = self {
            canal_format::write_packet_head(*batch_id, entries_len, out);
        }
    }
}
