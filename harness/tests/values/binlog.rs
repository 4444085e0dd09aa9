//! A binlog file taken apart into events, to be changed and put together again.

use std::path::Path;

pub(crate) const HEADER_LEN: usize = 19;
pub(crate) const TYPE_AT: usize = 4;
pub(crate) const FLAGS_AT: usize = 17;
const MAGIC: &[u8] = b"\xfebin";

#[derive(Clone)]
pub(crate) struct Binlog {
    /// Each with its header, and without its checksum.
    pub events: Vec<Vec<u8>>,
}

impl Binlog {
    pub(crate) fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).expect("cannot read the binlog");
        let (mut rest, mut events) = (&bytes[MAGIC.len()..], Vec::new());
        while let Some(length) = rest.get(9..).and_then(<[u8]>::first_chunk) {
            let (event, after) = rest.split_at(u32::from_le_bytes(*length) as usize);
            events.push(event[..event.len() - 4].to_vec());
            rest = after;
        }
        // The flag of an open file is not summed.
        events[0][FLAGS_AT] &= !1;
        Self { events }
    }

    /// The file, with lengths, offsets and checksums that fit the events as they are now.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        for event in &self.events {
            let (start, length) = (bytes.len(), event.len() + 4);
            bytes.extend_from_slice(event);
            bytes[start + 9..][..4].copy_from_slice(&(length as u32).to_le_bytes());
            bytes[start + 13..][..4].copy_from_slice(&((start + length) as u32).to_le_bytes());
            bytes.extend(crc32fast::hash(&bytes[start..]).to_le_bytes());
        }
        bytes
    }
}
