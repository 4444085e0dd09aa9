//! Writes through the bulk API, which answers 200 even if items fail.

use std::time::{Duration, Instant};

use bytes::Bytes;
use canal_binlog::write_json_string;
use canal_common::Backoff;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::client::{Client, failure};
use super::index::{Index, split_id};
use crate::store::Part;
use crate::{Failure, Result};

/// A request ends with the document that takes it past this.
const REQUEST_BYTES: usize = 2 << 20;
/// A request takes one thread of the server for each shard.
const AT_ONCE: usize = 3;

#[derive(Deserialize)]
struct Outcome {
    errors: bool,
    #[serde(default)]
    items: Vec<Item>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Item {
    Index(Fate),
    Delete(Fate),
}

#[derive(Deserialize)]
struct Fate {
    status: u16,
    #[serde(default)]
    error: Value,
}

/// An empty `body` removes the document.
#[inline]
fn push_action(index: &Index, id: &[u8], body: &[u8], out: &mut Vec<u8>) {
    let (id, routing) = split_id(id);
    out.extend_from_slice(if body.is_empty() {
        br#"{"delete":{"_index":"#
    } else {
        br#"{"index":{"_index":"#
    });
    write_json_string(index.name.as_bytes(), out);
    out.extend_from_slice(br#","_id":"#);
    write_json_string(id, out);
    if let Some(routing) = routing {
        out.extend_from_slice(br#","routing":"#);
        write_json_string(routing, out);
    }
    out.extend_from_slice(b"}}\n");
    if !body.is_empty() {
        out.extend_from_slice(body);
        out.push(b'\n');
    }
}

/// The bodies of the requests, removals first, each with whether it has any.
fn requests(parts: &[Part<Index>]) -> Box<dyn Iterator<Item = (Bytes, bool)> + Send + '_> {
    let (mut lists, mut left) = (Vec::new(), 0);
    for (part, removes) in
        [true, false].into_iter().flat_map(|removes| parts.iter().zip(std::iter::repeat(removes)))
    {
        let entries = if removes { &part.removed } else { &part.put };
        left += entries.bytes() + entries.len() * (part.place.name.len() + 48);
        lists.push((&*part.place, entries.iter()));
    }
    let mut lists = lists.into_iter().peekable();
    Box::new(std::iter::from_fn(move || {
        let (mut out, mut removes) = (Vec::with_capacity(left.min(REQUEST_BYTES + (64 << 10))), false);
        while out.len() < REQUEST_BYTES
            && let Some((index, entries)) = lists.peek_mut()
        {
            let Some((id, body)) = entries.next() else {
                lists.next();
                continue;
            };
            removes |= body.is_empty();
            push_action(index, id, body, &mut out);
        }
        left = left.saturating_sub(out.len());
        (!out.is_empty()).then(|| (out.into(), removes))
    }))
}

/// The worst that has befallen an item. A refusal counts last, since the others must not be skipped with it.
fn worst(items: &[Item]) -> (StatusCode, &Value) {
    let failed = items.iter().filter_map(|item| match item {
        Item::Delete(Fate { status: 404, .. }) => None,
        Item::Index(fate) | Item::Delete(fate) => Some(fate).filter(|it| it.status >= 300),
    });
    failed.min_by_key(|fate| fate.status == 400).map_or((StatusCode::OK, &Value::Null), |fate| {
        (StatusCode::from_u16(fate.status).unwrap_or(StatusCode::BAD_GATEWAY), &fate.error)
    })
}

impl Client {
    /// A busy server gets the whole request again, which keeps its order, until `patience` is spent.
    async fn bulk(&self, body: Bytes, patience: Duration) -> Result {
        let (began, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let query = "filter_path=errors,items.*.status,items.*.error";
            let answer = self.send(Method::POST, &["_bulk"], query, body.clone()).await?;
            let (status, error) = match answer.status.is_success() {
                true if answer.body.starts_with(br#"{"errors":false"#) => return Ok(()),
                true => {
                    let outcome: Outcome = answer.parsed()?;
                    let (status, error) = worst(&outcome.items);
                    if outcome.errors && outcome.items.is_empty() {
                        return Err(Failure::Transient(
                            "a bulk request has failed without a cause".to_owned(),
                        ));
                    }
                    (status, error.clone())
                }
                false => (answer.status, answer.error()),
            };
            match status {
                StatusCode::OK => return Ok(()),
                StatusCode::TOO_MANY_REQUESTS if began.elapsed() < patience => {
                    backoff.wait_after(&failure(status, &error)).await;
                }
                _ => return Err(failure(status, &error)),
            }
        }
    }

    /// After a refusal it still sends the rest, so that a skip passes over no more than was refused.
    pub(super) async fn write(&self, parts: &[Part<Index>], patience: Duration) -> Result {
        let (mut requests, mut sent, mut refusal) = (requests(parts), FuturesUnordered::new(), Ok(()));
        loop {
            let next = requests.next();
            // With another routing, a removal may meet the document that replaces it.
            let room = next.as_ref().map_or(0, |(_, removes)| if *removes { 0 } else { AT_ONCE - 1 });
            let is_last = next.is_none();
            if let Some((body, _)) = next {
                sent.push(self.bulk(body, patience));
            }
            while sent.len() > room {
                match sent.next().await {
                    Some(Err(failure @ Failure::Refused(_))) => refusal = refusal.and(Err(failure)),
                    other => other.unwrap_or(Ok(()))?,
                }
            }
            if is_last {
                return refusal;
            }
        }
    }
}
