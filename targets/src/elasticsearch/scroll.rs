//! Lists the documents of an index, page by page.

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Answer, Client};
use super::index::push_routing;
use crate::store::Entries;
use crate::{Failure, Result};

/// How long the server waits for the request of the next page.
const KEEP_ALIVE: &str = "5m";

#[derive(Deserialize)]
struct Page {
    #[serde(rename = "_scroll_id")]
    id: Option<String>,
    timed_out: bool,
    #[serde(rename = "_shards")]
    shards: Value,
    hits: Hits,
}

#[derive(Deserialize)]
struct Hits {
    total: Value,
    hits: Vec<Hit>,
}

#[derive(Deserialize)]
struct Hit {
    #[serde(rename = "_id")]
    id: String,
    #[serde(rename = "_routing")]
    routing: Option<String>,
}

/// The elements of a JSON array, or an object's keys and values in turn, as they are written.
fn children(json: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = json.trim_ascii_start().get(1..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (mut end, mut depth) = (0, 0usize);
        loop {
            match *rest.get(end)? {
                b'"' => loop {
                    end += 1 + memchr::memchr2(b'"', b'\\', rest.get(end + 1..)?)?;
                    if rest[end] == b'"' {
                        break;
                    }
                    end += 1;
                },
                b',' | b':' | b'}' | b']' if depth == 0 => {
                    return Some(rest.split_off(..=end)?[..end].trim_ascii()).filter(|it| !it.is_empty());
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            end += 1;
        }
    })
}

/// `key` has its quotes. A parser would round the numbers in the value.
fn member<'a>(object: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    let mut children = children(object);
    while children.next()? != key {
        children.next();
    }
    children.next()
}

fn incomplete() -> Failure {
    Failure::Transient("some shards of the index do not answer; see the cluster's health".to_owned())
}

pub(super) struct Scroll<'a> {
    client: &'a Client,
    has_bodies: bool,
    answer: Option<Answer>,
    id: Option<String>,
    left: Option<u64>,
}

impl Client {
    /// All that `query` matches of what has been written so far; nothing if there is no such index.
    pub(super) async fn scroll(&self, index: &str, query: Value, has_bodies: bool) -> Result<Scroll<'_>> {
        let mut scroll = Scroll { client: self, has_bodies, answer: None, id: None, left: None };
        let refreshed = self.call(Method::POST, &[index, "_refresh"], "", Value::Null).await?;
        if refreshed.status == StatusCode::NOT_FOUND {
            return Ok(scroll);
        }
        if refreshed.parsed::<Value>()?["_shards"]["failed"] != 0 {
            return Err(incomplete());
        }
        let size = if has_bodies { 1000 } else { 5000 };
        let search = json!({"query": query, "size": size, "sort": ["_doc"], "_source": has_bodies});
        let options = format!("scroll={KEEP_ALIVE}");
        scroll.answer = Some(self.call(Method::POST, &[index, "_search"], &options, search).await?);
        Ok(scroll)
    }
}

impl Scroll<'_> {
    /// The ids have their routing.
    pub(super) async fn next_page(&mut self) -> Result<Option<Entries>> {
        const PATH: &[&str] = &["_search", "scroll"];
        let answer = match (self.answer.take(), self.id.take()) {
            (Some(answer), _) => answer,
            (None, None) => return Ok(None),
            (None, Some(id)) if self.left == Some(0) => {
                // It would expire by itself.
                let _ = self.client.call(Method::DELETE, PATH, "", json!({"scroll_id": id})).await;
                return Ok(None);
            }
            (None, Some(id)) => {
                self.client
                    .call(Method::POST, PATH, "", json!({"scroll": KEEP_ALIVE, "scroll_id": id}))
                    .await?
            }
        };
        let Page { id, timed_out, shards, hits: Hits { total, hits } } = answer.parsed()?;
        let due = self.left.or(total["value"].as_u64()).ok_or_else(incomplete)?;
        let left = due.saturating_sub(hits.len() as u64);
        if timed_out || shards["failed"] != 0 || left > 0 && (hits.is_empty() || id.is_none()) {
            return Err(incomplete());
        }
        self.id = id;
        self.left = Some(left);

        let list = member(&answer.body, br#""hits""#).and_then(|hits| member(hits, br#""hits""#));
        let (mut texts, mut page) = (children(list.unwrap_or_default()), Entries::default());
        for Hit { id, routing } in hits {
            let mut id = id.into_bytes();
            push_routing(routing.unwrap_or_default().as_bytes(), &mut id);
            let body = match self.has_bodies {
                true => texts.next().and_then(|hit| member(hit, br#""_source""#)).ok_or_else(|| {
                    Failure::Definite("the index keeps no _source, so it cannot be compared".to_owned())
                })?,
                false => &[],
            };
            page.push(&id, body);
        }
        Ok(Some(page))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_found_as_it_is_written() {
        let object = br#" { "a" : "b", "x\\":[{"b":1}, "\"}"], "b": {"n": 1.50, "e": []} }"#;
        assert_eq!(member(object, br#""b""#).unwrap(), br#"{"n": 1.50, "e": []}"#);
        assert_eq!(member(object, br#""n""#), None);
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: Vec<u8> =
                (0..rng.usize(..12)).map(|_| *rng.choice(br#"{}[]:,"\ a"#).unwrap()).collect();
            assert!(children(&text).map(<[u8]>::len).sum::<usize>() <= text.len());
        }
    }
}
