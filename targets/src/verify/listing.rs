//! The ids and digests of both sides of a table, of any size, and how they differ.
//!
//! They are sorted into partitions by the hashes of their ids. What outgrows the buffers goes to a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use foldhash::HashMap;

use super::report::Kind;

const PARTITIONS: usize = 256;
const BUFFER_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Source,
    Target,
}

#[derive(Default)]
struct Partition {
    buffer: Vec<u8>,
    /// Each part that is in the file, by its start and length.
    spilled: Vec<(u64, usize)>,
}

pub(super) struct Listing {
    partitions: Vec<Partition>,
    file: Option<File>,
    /// The first error in writing the file.
    error: Option<io::Error>,
}

/// What one id has on each side.
#[derive(Default)]
struct Pair<'a> {
    id: &'a [u8],
    digests: [Option<u64>; 2],
    /// Of the other forms in which the target has shown it, as for each of some shards whose columns differ.
    other_digests: Vec<u64>,
    /// Several rows of the source have it.
    is_ambiguous: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Mismatch {
    pub(super) hash: u64,
    pub(super) id: Vec<u8>,
    /// `None` if several rows of the source have the id.
    pub(super) kind: Option<Kind>,
}

impl Listing {
    pub(super) fn new() -> Self {
        Self {
            partitions: std::iter::repeat_with(Partition::default).take(PARTITIONS).collect(),
            file: None,
            error: None,
        }
    }

    /// `hash` is that of `id`.
    pub(super) fn add(&mut self, side: Side, hash: u64, id: &[u8], digest: u64) {
        let number = hash as usize % PARTITIONS;
        let buffer = &mut self.partitions[number].buffer;
        for word in [hash, digest, (id.len() as u64) << 1 | side as u64] {
            buffer.extend_from_slice(&word.to_le_bytes());
        }
        buffer.extend_from_slice(id);
        if buffer.len() >= BUFFER_BYTES {
            let error = self.spill(number).err();
            self.error = self.error.take().or(error);
        }
    }

    fn spill(&mut self, number: usize) -> io::Result<()> {
        let buffer = std::mem::take(&mut self.partitions[number].buffer);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        self.partitions[number].spilled.push((file.stream_position()?, buffer.len()));
        file.write_all(&buffer)
    }

    /// Shows `visit` each id that is not the same on both sides. It blocks.
    pub(super) fn compare(mut self, mut visit: impl FnMut(Mismatch)) -> io::Result<()> {
        self.error.map_or(Ok(()), Err)?;
        for Partition { buffer: mut bytes, spilled } in self.partitions {
            for (start, length) in spilled {
                let file = self.file.as_mut().ok_or(io::ErrorKind::NotFound)?;
                file.seek(SeekFrom::Start(start))?;
                file.take(length as u64).read_to_end(&mut bytes)?;
            }
            for (hash, pair) in pairs(&bytes).ok_or(io::ErrorKind::UnexpectedEof)? {
                let kind = match pair.digests {
                    _ if pair.is_ambiguous => None,
                    [source, target] if source == target => continue,
                    [Some(source), _] if pair.other_digests.contains(&source) => continue,
                    [None, _] => Some(Kind::Surplus),
                    [_, None] => Some(Kind::Missing),
                    _ => Some(Kind::Differing),
                };
                visit(Mismatch { hash, id: pair.id.to_vec(), kind });
            }
        }
        Ok(())
    }
}

fn pairs(mut bytes: &[u8]) -> Option<HashMap<u64, Pair<'_>>> {
    let mut pairs = HashMap::<_, Pair<'_>>::default();
    while !bytes.is_empty() {
        let mut word = || Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
        let (pair, digest, about) = (pairs.entry(word()?).or_default(), word()?, word()?);
        pair.id = bytes.split_off(..(about >> 1) as usize)?;
        let earlier = pair.digests[about as usize & 1].replace(digest);
        pair.other_digests.extend(earlier);
        pair.is_ambiguous |= earlier.is_some() && about & 1 == Side::Source as u64;
    }
    Some(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_that_has_spilled_finds_just_the_ids_that_differ() {
        let mut listing = Listing::new();
        // They all fall into two partitions.
        let mut add =
            |side, number: u64, digest| listing.add(side, number << 7, &number.to_be_bytes(), digest);
        (1..9_000).for_each(|number| add(Side::Source, number, number));
        (0..8_999).for_each(|number| add(Side::Target, number, number + u64::from(number == 77)));
        add(Side::Source, 500, 500);
        add(Side::Target, 600, 600);
        assert!(listing.file.is_some());

        let mut found = Vec::new();
        listing.compare(|it| found.push((u64::from_be_bytes(it.id.try_into().unwrap()), it.kind))).unwrap();
        found.sort();
        assert_eq!(
            found,
            [
                (0, Some(Kind::Surplus)),
                (77, Some(Kind::Differing)),
                (500, None),
                (8_999, Some(Kind::Missing))
            ]
        );
    }
}
