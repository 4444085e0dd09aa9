//! Posts records to a webhook as JSON arrays, one request at a time.

mod endpoint;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use canal_common::lock;
use futures::FutureExt;
use futures::future::{BoxFuture, ok};
use reqwest::Response;
use reqwest::header::RETRY_AFTER;
use ring::digest::{Context, SHA256};

use self::endpoint::Endpoint;
use crate::http_client::{self, describe, is_passing};
use crate::memory::Memory;
use crate::preflight::Presence;
use crate::transport::{Flight, Lane, Lanes};
use crate::{Confirmation, Error, HttpSettings, Producer, Record, Result};

/// The longest `Retry-After` that is obeyed.
const MAX_PAUSE: Duration = Duration::from_hours(1);
const EVENT_ID: &[u8] = br#""eventId":"#;
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(crate) struct Webhook {
    poster: Poster,
    lanes: Lanes,
}

impl Webhook {
    pub(crate) async fn connect(settings: &HttpSettings, memory: &Arc<Memory>) -> Result<Self> {
        let (endpoint, most_bytes) = (Endpoint::new(settings).await?.into(), settings.max_request_bytes);
        Ok(Self { poster: Poster { endpoint, most_bytes, memory: memory.clone() }, lanes: Lanes::default() })
    }
}

impl Producer for Webhook {
    fn max_record_bytes(&self) -> usize {
        self.poster.most_bytes
    }

    fn partitions<'a>(&'a mut self, _: &'a str) -> BoxFuture<'a, Result<u32>> {
        ok(1).boxed()
    }

    fn inspect<'a>(&'a mut self, _: &'a str) -> BoxFuture<'a, Result<Presence>> {
        Box::pin(async { self.poster.endpoint.knock().await.map(|()| Presence::Untold) })
    }

    fn send<'a>(&'a mut self, records: &'a [Record]) -> BoxFuture<'a, Result<Confirmation>> {
        // A send may take many requests. If each retry began it anew, a rate limit would never let it end.
        let taken = lock(&self.poster.memory.last_taken).as_ref().map(|payload| payload.as_ptr());
        let is_taken = |record: &Record| record.payload.as_ref().is_some_and(|it| Some(it.as_ptr()) == taken);
        let rest = &records[records.iter().position(is_taken).map_or(0, |place| place + 1)..];
        if rest.is_empty() {
            return ok(ok(()).boxed()).boxed();
        }
        ok(self.lanes.send_in_order(rest.to_vec(), &self.poster)).boxed()
    }
}

#[derive(Clone)]
struct Poster {
    endpoint: Arc<Endpoint>,
    most_bytes: usize,
    memory: Arc<Memory>,
}

impl Lane for Poster {
    const WINDOW: usize = 1;

    fn launch(&mut self, waiting: &[Record]) -> Result<Flight> {
        let sizes = waiting.iter().scan(1, |size, record| {
            *size += record.payload.as_ref().map_or(0, Bytes::len) + 1;
            Some(*size)
        });
        let fitting = (1..).zip(sizes).take_while(|(count, size)| *count == 1 || *size <= self.most_bytes);
        let (count, size) = fitting.last().expect("a record is waiting");
        let (records, mut body) = (&waiting[..count], Vec::with_capacity(size));
        for payload in records.iter().flat_map(|record| &record.payload) {
            body.push(if body.is_empty() { b'[' } else { b',' });
            body.extend_from_slice(payload);
        }
        body.push(b']');
        let (poster, id, last) = (self.clone(), request_id(records), records[count - 1].payload.clone());
        let confirmation = async move { poster.post(&id, body, last).await }.boxed();
        Ok(Flight { records: count, is_probe: false, confirmation })
    }
}

/// The same for each request that has the same messages.
fn request_id(records: &[Record]) -> String {
    let mut digest = Context::new(&SHA256);
    digest.update(&records.len().to_le_bytes());
    for message in [records.first(), records.last()].into_iter().flatten().flat_map(|record| &record.payload)
    {
        // The event id is near the end, behind the time at which the message was made.
        let start = message.windows(EVENT_ID.len()).rposition(|bytes| bytes == EVENT_ID);
        digest.update(&message[start.unwrap_or(0)..]);
    }
    format!("msg_{}", hex::encode(&digest.finish().as_ref()[..16]))
}

impl Poster {
    /// `last` is the payload of the last message in `body`.
    async fn post(&self, id: &str, body: Vec<u8>, last: Option<Bytes>) -> Result<()> {
        let unanswered =
            |error| self.endpoint.hidden(&format!("the webhook has not answered: {}", describe(error)));
        let response =
            self.endpoint.request(id, body).send().await.map_err(unanswered).map_err(Error::Transient)?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        *lock(&self.memory.last_taken) = last;
        // The status has confirmed it. The rest is read so that the connection serves again.
        let _ =
            tokio::time::timeout(Duration::from_secs(1), http_client::body(response, MAX_ANSWER_BYTES)).await;
        Ok(())
    }

    async fn refusal(&self, response: Response) -> Error {
        let (status, header) = (response.status(), response.headers().get(RETRY_AFTER));
        let pause = header.and_then(|it| pause(it.to_str().ok()?, jiff::Timestamp::now()));
        let pause = pause.filter(|_| is_passing(status));
        *lock(&self.memory.paused_until) = pause.map(|pause| Instant::now() + pause);
        let body = http_client::body(response, MAX_ANSWER_BYTES).await.unwrap_or_default();
        let words = self.endpoint.hidden(String::from_utf8_lossy(&body).trim());
        let message =
            format!("the webhook answers {status}{}{words}", if words.is_empty() { "" } else { ": " });
        let remedy = match (status.as_u16(), pause) {
            (_, Some(pause)) => {
                return Error::Transient(format!("{message}; it asks for a pause of {pause:.0?}"));
            }
            _ if is_passing(status) => return Error::Transient(message),
            (300..=399, _) => "redirects are not followed, so put the final address in url",
            (401 | 403, _) => "check the login, the headers and the secret",
            (413, _) => "lower max_request_bytes",
            _ => "mend the webhook or its url",
        };
        Error::Definite(format!("{message}; {remedy}, and then run `canal sink retry`"))
    }
}

/// What a `Retry-After` of seconds or a date asks for.
fn pause(text: &str, now: jiff::Timestamp) -> Option<Duration> {
    let until_date = || jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(now).try_into().ok();
    text.trim().parse().ok().map(Duration::from_secs).or_else(until_date).map(|it| it.min(MAX_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_seconds_or_a_date() {
        let seconds = |text| pause(text, "1999-12-31T23:59:00Z".parse().unwrap()).map(|it| it.as_secs());
        assert_eq!(seconds("120"), Some(120));
        assert_eq!(seconds("Fri, 31 Dec 1999 23:59:59 GMT"), Some(59));
        assert_eq!(seconds("18446744073709551615"), Some(3600));
        assert_eq!(["Fri, 31 Dec 1999 23:00:00 GMT", "-1", "soon", ""].map(seconds), [None; 4]);
    }
}
