//! The text of the schema history as zstd frames, cut into nodes that are never changed.
//!
//! The head lists those parts in order. It is written last, so a change is made whole or not at all.

use std::io::Read;

use canal_cluster::{Lifetime, MAX_NODE_BYTES};
use serde::{Deserialize, Serialize};

use super::nodes::Nodes;
use crate::Result;

pub(super) const HEAD: &str = "history";
const FORMAT: u32 = 1;
const PART_BYTES: usize = MAX_NODE_BYTES / 2;
/// Each append is a part. Past this many, all are compressed together.
const MAX_PARTS: usize = 128;
/// About 40 times what 10,000 tables take.
const MAX_TEXT_BYTES: u64 = 1 << 30;
const REMEDY: &str =
    "delete it with its children: the cursors stay, and definitions are read from the server again";

#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    #[serde(default)]
    parts: Vec<String>,
}

fn parts(nodes: &Nodes) -> Result<Vec<String>> {
    match nodes.get(HEAD).map(serde_json::from_slice) {
        None => Ok(Vec::new()),
        Some(Ok(Head { format: FORMAT, parts })) => Ok(parts),
        Some(Ok(Head { format, .. })) => {
            Err(nodes.damaged(HEAD, format!("a later release wrote it, in format {format}"), REMEDY))
        }
        Some(Err(error)) => Err(nodes.damaged(HEAD, error, REMEDY)),
    }
}

pub(super) async fn read(nodes: &Nodes) -> Result<Option<Vec<u8>>> {
    let mut frames = Vec::new();
    for part in parts(nodes)? {
        let node = nodes.connection.get(&nodes.path(&format!("{HEAD}/{part}"))).await?;
        frames.extend(
            node.ok_or_else(|| nodes.damaged(HEAD, format!("its part {part} is missing"), REMEDY))?.data,
        );
    }
    if frames.is_empty() {
        return Ok(None);
    }
    let mut text = Vec::new();
    match zstd::Decoder::new(&*frames).and_then(|decoder| decoder.take(MAX_TEXT_BYTES).read_to_end(&mut text))
    {
        Ok(len) if len as u64 == MAX_TEXT_BYTES => Err(nodes.damaged(HEAD, "it holds over 1 GiB", REMEDY)),
        Ok(_) => Ok(Some(text)),
        Err(error) => Err(nodes.damaged(HEAD, error, REMEDY)),
    }
}

pub(super) async fn append(nodes: &mut Nodes, lines: &[u8]) -> Result<()> {
    let parts = parts(nodes)?;
    if parts.len() < MAX_PARTS {
        return extend(nodes, parts, lines).await.map(drop);
    }
    let text = [&read(nodes).await?.unwrap_or_default(), lines].concat();
    replace(nodes, &text).await
}

pub(super) async fn replace(nodes: &mut Nodes, text: &[u8]) -> Result<()> {
    let kept = extend(nodes, Vec::new(), text).await?;
    for unused in
        nodes.connection.children(&nodes.path(HEAD)).await?.iter().filter(|part| !kept.contains(part))
    {
        nodes.connection.delete(&nodes.path(&format!("{HEAD}/{unused}")), None).await?;
    }
    Ok(())
}

/// Makes the history `parts` and then `text`. Returns all its parts.
async fn extend(nodes: &mut Nodes, mut parts: Vec<String>, text: &[u8]) -> Result<Vec<String>> {
    let head = |parts: &[String]| {
        serde_json::to_vec(&Head { format: FORMAT, parts: parts.to_vec() }).expect("it is plain data")
    };
    if nodes.get(HEAD).is_none() {
        nodes.put(HEAD, head(&[])).await?;
    }
    let frame = zstd::bulk::compress(text, zstd::DEFAULT_COMPRESSION_LEVEL)
        .expect("memory is the only thing that can fail");
    for piece in frame.chunks(PART_BYTES) {
        let part = format!("part-{:016x}", fastrand::u64(..));
        nodes.connection.create(&nodes.path(&format!("{HEAD}/{part}")), piece, Lifetime::Persistent).await?;
        parts.push(part);
    }
    nodes.put(HEAD, head(&parts)).await.map(|()| parts)
}
