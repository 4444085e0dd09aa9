use std::fmt;

use bytes::Bytes;
use canal_protocol::Message;
use canal_protocol::entry::Entry;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use crate::Error;

/// Entries in binlog order, still in the buffer into which they were received.
#[derive(Clone)]
pub struct Batch {
    id: i64,
    len: usize,
    /// An encoded `Messages`, known to be well formed.
    body: Bytes,
}

impl Batch {
    /// Checks and counts the entries. Decoding a `Messages` would build a list of them.
    pub(crate) fn parse(body: Bytes) -> Result<Option<Self>, Error> {
        let (mut id, mut len, mut rest) = (0, 0, &*body);
        while !rest.is_empty() {
            match next_field(&mut rest).ok_or_else(|| Error::protocol("a batch is malformed"))? {
                Field::Id(value) => id = value,
                Field::Entry(_) => len += 1,
                Field::Unknown => {}
            }
        }
        Ok((id != Message::EMPTY_ID).then_some(Self { id, len, body }))
    }

    pub(crate) fn renumbered(self, offset: i64) -> Self {
        Self { id: self.id.saturating_add(offset), ..self }
    }

    /// The id to pass to [`Client::ack`](crate::Client::ack).
    pub fn id(&self) -> i64 {
        self.id
    }

    /// The number of entries. One entry may hold many rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The entries, each decoded as it is reached. [`Entry::row_change`] decodes an entry's rows.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry, Error>> {
        self.raw_entries().map(|raw| Ok(prost::Message::decode(self.body.slice_ref(raw))?))
    }

    /// The entries as protobuf bytes, with no copy or allocation.
    pub fn raw_entries(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &*self.body;
        std::iter::from_fn(move || {
            while !rest.is_empty() {
                if let Field::Entry(raw) = next_field(&mut rest)? {
                    return Some(raw);
                }
            }
            None
        })
    }

    /// Decodes all the entries at once.
    pub fn to_message(&self) -> Result<Message, Error> {
        Ok(Message::new(self.id, self.entries().collect::<Result<_, _>>()?))
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("id", &self.id).field("len", &self.len).finish_non_exhaustive()
    }
}

enum Field<'a> {
    Id(i64),
    Entry(&'a [u8]),
    Unknown,
}

/// Takes one field of a `Messages` off `rest`. `None` if it is malformed.
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<Field<'a>> {
    match decode_key(rest).ok()? {
        (1, WireType::Varint) => Some(Field::Id(decode_varint(rest).ok()?.cast_signed())),
        (2, WireType::LengthDelimited) => {
            let len = usize::try_from(decode_varint(rest).ok()?).ok()?;
            rest.split_off(..len).map(Field::Entry)
        }
        (1 | 2, _) => None,
        (number, wire_type) => {
            skip_field(wire_type, number, rest, DecodeContext::default()).ok().map(|()| Field::Unknown)
        }
    }
}

#[cfg(test)]
mod tests {
    use canal_protocol::packet::Messages;
    use prost::Message as _;

    use super::*;

    #[test]
    fn agrees_with_prost_on_whole_cut_and_altered_batches() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let messages =
                (0..rng.usize(..5)).map(|_| (0..rng.usize(..9)).map(|_| rng.u8(..)).collect()).collect();
            let mut body = Messages { batch_id: rng.i64(1..1000), messages }.encode_to_vec();
            let at = rng.usize(..body.len());
            match rng.u8(..3) {
                0 => body.truncate(at),
                1 => body[at] = rng.u8(..),
                _ => {}
            }

            let ours = Batch::parse(body.clone().into()).ok().flatten().map(|batch| {
                let messages: Vec<_> = batch.raw_entries().map(Bytes::copy_from_slice).collect();
                assert_eq!(batch.len(), messages.len());
                Messages { batch_id: batch.id(), messages }
            });
            assert_eq!(ours, Messages::decode(&*body).ok(), "{body:02x?}");
        }
    }
}
