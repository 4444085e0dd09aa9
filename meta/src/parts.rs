//! The text of the schema history as zstd frames, cut into parts that are never changed.
//!
//! The head lists those parts in order. It is written last, so a change is made whole or not at all.

use std::io::Read;

use canal_cluster::MAX_NODE_BYTES;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const FORMAT: u32 = 1;
const PART_BYTES: usize = MAX_NODE_BYTES / 2;
/// Each append is a part. Past this many, all are compressed together.
const MAX_PARTS: usize = 128;
/// About 40 times what 10,000 tables take.
const MAX_TEXT_BYTES: u64 = 1 << 30;

/// Where the head and the parts are kept.
pub(crate) trait Parts {
    fn head(&self) -> Option<&[u8]>;
    async fn set_head(&mut self, head: String) -> Result<()>;
    async fn part_names(&self) -> Result<Vec<String>>;
    async fn part(&self, part: &str) -> Result<Option<Vec<u8>>>;
    async fn add_part(&mut self, part: &str, bytes: &[u8]) -> Result<()>;
    async fn remove_part(&mut self, part: &str) -> Result<()>;
    fn damage(&self, cause: impl ToString) -> Error;
}

#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    #[serde(default)]
    parts: Vec<String>,
}

fn listed(place: &impl Parts) -> Result<Vec<String>> {
    match place.head().map(serde_json::from_slice) {
        None => Ok(Vec::new()),
        Some(Ok(Head { format: FORMAT, parts })) => Ok(parts),
        Some(Ok(Head { format, .. })) => {
            Err(place.damage(format!("a later release wrote it, in format {format}")))
        }
        Some(Err(error)) => Err(place.damage(error)),
    }
}

pub(crate) async fn read(place: &impl Parts) -> Result<Option<Vec<u8>>> {
    let mut frames = Vec::new();
    for part in listed(place)? {
        frames.extend(
            place.part(&part).await?.ok_or_else(|| place.damage(format!("its part {part} is missing")))?,
        );
    }
    if frames.is_empty() {
        return Ok(None);
    }
    let mut text = Vec::new();
    match zstd::Decoder::new(&*frames).and_then(|decoder| decoder.take(MAX_TEXT_BYTES).read_to_end(&mut text))
    {
        Ok(len) if len as u64 == MAX_TEXT_BYTES => Err(place.damage("it holds over 1 GiB")),
        Ok(_) => Ok(Some(text)),
        Err(error) => Err(place.damage(error)),
    }
}

pub(crate) async fn append(place: &mut impl Parts, lines: &[u8]) -> Result<()> {
    let parts = listed(place)?;
    if parts.len() < MAX_PARTS {
        return extend(place, parts, lines).await.map(drop);
    }
    let text = [&read(place).await?.unwrap_or_default(), lines].concat();
    replace(place, &text).await
}

pub(crate) async fn replace(place: &mut impl Parts, text: &[u8]) -> Result<()> {
    let kept = extend(place, Vec::new(), text).await?;
    for unused in place.part_names().await?.iter().filter(|part| !kept.contains(part)) {
        place.remove_part(unused).await?;
    }
    Ok(())
}

/// Makes the history `parts` and then `text`. Returns all its parts.
async fn extend(place: &mut impl Parts, mut parts: Vec<String>, text: &[u8]) -> Result<Vec<String>> {
    let head = |parts: &[String]| {
        serde_json::to_string(&Head { format: FORMAT, parts: parts.to_vec() }).expect("it is plain data")
    };
    if place.head().is_none() {
        place.set_head(head(&[])).await?;
    }
    let frame = zstd::bulk::compress(text, zstd::DEFAULT_COMPRESSION_LEVEL)
        .expect("memory is the only thing that can fail");
    for piece in frame.chunks(PART_BYTES) {
        let part = format!("part-{:016x}", fastrand::u64(..));
        place.add_part(&part, piece).await?;
        parts.push(part);
    }
    place.set_head(head(&parts)).await.map(|()| parts)
}
