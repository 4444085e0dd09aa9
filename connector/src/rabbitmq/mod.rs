//! A publisher for RabbitMQ: one channel, with confirms and the mandatory flag.
//!
//! A refusal, a returned message or a closed channel ends the link, so the acknowledgement that
//! follows a return is never seen.

mod frames;
mod replies;

use std::collections::HashSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::future::{BoxFuture, ok, ready};
use futures::{FutureExt, TryFutureExt};
use tokio::sync::watch;

use self::frames::{MAX_FRAME, Method};
use self::replies::{Amqp, HANDSHAKE};
use crate::memory::Memory;
use crate::preflight::Presence;
use crate::transport::{Flight, Lane, Lanes, Multiplexer, hmac_sha1, malformed, now_millis};
use crate::{AccessKey, Confirmation, Producer, RabbitMqSettings, Record, Result};

/// The most that `max_message_size` can be. The broker tells its own only by refusing a message.
const MAX_MESSAGE_BYTES: usize = 512 << 20;
/// The protocol's `frame-min-size`.
const MIN_FRAME: usize = 4096;
/// The first that names the limit of a message's size.
const OLDEST_VERSION: (u32, u32) = (3, 8);
const MAX_KNOWN_TOPICS: usize = 16_384;

pub(crate) struct RabbitMq {
    link: Arc<Multiplexer<Amqp>>,
    exchange: String,
    max_frame: usize,
    lanes: Lanes,
    blocked: watch::Receiver<Option<String>>,
}

impl RabbitMq {
    pub(crate) async fn connect(settings: &RabbitMqSettings, memory: &Arc<Memory>) -> Result<Self> {
        for (what, name) in [
            ("virtual host", Some(&settings.virtual_host)),
            ("exchange", Some(&settings.exchange)),
            ("exchange type", settings.exchange_type.as_ref()),
            ("queue", settings.queue.as_ref()),
            ("binding key", settings.binding_key.as_ref()),
        ] {
            name.map_or(Ok(()), |name| frames::check_name(what, name))?;
        }
        let (user, password) = match settings.aliyun_key.as_ref().zip(settings.aliyun_owner) {
            Some((key, owner)) => aliyun_login(key, owner, now_millis()),
            None => (settings.user.clone(), settings.password.expose().to_owned()),
        };
        let (alarm, blocked) = watch::channel(None);
        let dialect = Amqp { password: password.as_str().into(), blocked: alarm, memory: memory.clone() };
        let link = Multiplexer::open(&settings.address, &settings.tls, dialect).await?;

        let start = call(&link, frames::PROTOCOL_HEADER.to_vec(), (10, 10)).await?;
        if replies::version(&start).is_some_and(|version| version < OLDEST_VERSION) {
            memory.note_outdated("RabbitMQ", &format!("{}.{}", OLDEST_VERSION.0, OLDEST_VERSION.1));
        }
        let tuning = call(&link, frames::log_in(&user, &password), (10, 30)).await?;
        let offered =
            tuning.first_chunk().map(|&[_, _, max @ ..]: &[u8; 6]| u32::from_be_bytes(max) as usize);
        let max_frame = match offered {
            Some(0) => MAX_FRAME,
            Some(offered @ MIN_FRAME..) => offered.min(MAX_FRAME),
            _ => return Err(link.error(malformed())),
        };
        call(&link, frames::open(max_frame, &settings.virtual_host), (10, 41)).await?;
        for (request, expected) in frames::preparations(settings) {
            call(&link, request, expected).await?;
        }
        Ok(Self {
            link: link.into(),
            exchange: settings.exchange.clone(),
            max_frame,
            lanes: Lanes::default(),
            blocked,
        })
    }
}

/// The arguments of the `expected` reply.
async fn call(link: &Multiplexer<Amqp>, request: Vec<u8>, expected: Method) -> Result<Bytes> {
    let (method, arguments) = link.request(HANDSHAKE, request).await?;
    if method == expected { Ok(arguments) } else { Err(link.error(malformed())) }
}

/// The user and the password. It is the time that is the HMAC's key, as in Aliyun's clients.
fn aliyun_login(key: &AccessKey, owner: u64, millis: u64) -> (String, String) {
    let signature =
        hex::encode_upper(hmac_sha1(millis.to_string().as_bytes(), [key.secret.expose().as_bytes()]));
    (
        BASE64_STANDARD.encode(format!("0:{owner}:{}", key.id)),
        BASE64_STANDARD.encode(format!("{signature}:{millis}")),
    )
}

impl Producer for RabbitMq {
    fn max_record_bytes(&self) -> usize {
        MAX_MESSAGE_BYTES
    }

    fn partitions<'a>(&'a mut self, _: &'a str) -> BoxFuture<'a, Result<u32>> {
        ok(1).boxed()
    }

    fn inspect<'a>(&'a mut self, _: &'a str) -> BoxFuture<'a, Result<Presence>> {
        Box::pin(async move {
            if !self.exchange.is_empty() {
                call(&self.link, frames::find_exchange(&self.exchange), (40, 11)).await?;
            }
            Ok(Presence::Untold)
        })
    }

    fn send<'a>(&'a mut self, records: &'a [Record]) -> BoxFuture<'a, Result<Confirmation>> {
        // Several topics may meet in one queue, so all share a lane.
        let everywhere = Arc::<str>::default();
        let open = |_: &_| {
            let (link, exchange) = (self.link.clone(), self.exchange.clone());
            ok(Channel { link, exchange, max_frame: self.max_frame, routed: HashSet::new() })
        };
        ready(self.lanes.send(records, |_, _| (everywhere.clone(), 0), open)).boxed()
    }

    fn trouble(&self) -> Option<String> {
        self.blocked.borrow().clone()
    }
}

struct Channel {
    link: Arc<Multiplexer<Amqp>>,
    exchange: String,
    max_frame: usize,
    routed: HashSet<Arc<str>>,
}

impl Lane for Channel {
    const WINDOW: usize = 4096;

    fn launch(&mut self, waiting: &[Record]) -> Result<Flight> {
        let frames = frames::publish(&self.exchange, &waiting[0], self.max_frame)?;
        if self.routed.len() >= MAX_KNOWN_TOPICS {
            self.routed.clear();
        }
        // Otherwise a queue that is bound while we retry could get a later message first.
        let is_probe = self.routed.insert(waiting[0].topic.clone());
        let confirmation = self.link.request(self.link.next_id(), frames).map_ok(drop).boxed();
        Ok(Flight { records: 1, is_probe, confirmation })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliyuns_login_is_that_of_its_python_sample() {
        let (user, password) = aliyun_login(&AccessKey::new("LTAIkey", "secret"), 1234, 1_700_000_000_000);
        assert_eq!(user, "MDoxMjM0OkxUQUlrZXk=");
        assert_eq!(password, "ODQ2NjkxRjkwNUU2OTM3N0Q2MzA3MTYxOTEwMjM3Njc1RUI0Qzg5MDoxNzAwMDAwMDAwMDAw");
    }
}
