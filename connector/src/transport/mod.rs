//! What our own producers share.
//!
//! A [`Multiplexer`] is one connection, on which requests are matched with their replies. A [`Lane`] sends
//! the records of one partition over a link, in order, and stops for good at its first failure.

mod lanes;
mod multiplexer;
pub(crate) mod socket;

use std::time::{Duration, SystemTime};

use canal_model::Address;

pub(crate) use self::lanes::{Flight, Lane, Lanes};
pub(crate) use self::multiplexer::{Dialect, Event, Multiplexer};
use crate::{Error, Result};

/// How long a server may take while there is another to try.
const TURN: Duration = Duration::from_secs(5);
const MAX_QUOTED_CHARS: usize = 400;
/// For a producer's client that must be given one. The pipeline has its own.
pub(crate) const NO_TIMEOUT: Duration = Duration::from_hours(24 * 365);

/// The first success of `attempt` on one of `servers`, or else what went wrong with each.
pub(crate) async fn first_to_answer<'a, T, F: Future<Output = Result<T>>>(
    servers: &'a [Address],
    attempt: impl Fn(&'a Address) -> F,
) -> Result<T> {
    let mut causes = Vec::new();
    for server in servers {
        let patience = if causes.len() + 1 < servers.len() { TURN } else { Duration::MAX };
        match tokio::time::timeout(patience, attempt(server)).await {
            Ok(Ok(answer)) => {
                causes.iter().for_each(|cause| tracing::warn!("{cause}; using {server}"));
                return Ok(answer);
            }
            Ok(Err(error)) => causes.push(error.to_string()),
            Err(_) => causes.push(format!("{server} has not answered for {TURN:?}")),
        }
    }
    if causes.is_empty() {
        return Err(Error::definite("no server is named; name one"));
    }
    Err(Error::transient(causes.join("; and ")))
}

/// A broker's own words, made fit for one line of a log.
pub(crate) fn quote(words: &str, secret: &str) -> String {
    let words = if secret.is_empty() { words.to_owned() } else { words.replace(secret, "<hidden>") };
    words.chars().take(MAX_QUOTED_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// The number that follows `lead` in a broker's words, and the words after it.
#[cfg(any(feature = "rabbitmq", feature = "rocketmq"))]
pub(crate) fn number_after<'a>(words: &'a str, lead: &str) -> Option<(usize, &'a str)> {
    let (_, rest) = words.split_once(lead)?;
    let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    Some((digits.parse().ok()?, rest))
}

pub(crate) fn malformed() -> Error {
    Error::transient("its answer is malformed; check the port, and whether it expects TLS")
}

pub(crate) fn now_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

#[cfg(any(feature = "rabbitmq", feature = "rocketmq"))]
pub(crate) fn hmac_sha1<'a>(key: &[u8], parts: impl IntoIterator<Item = &'a [u8]>) -> ring::hmac::Tag {
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key);
    let mut context = ring::hmac::Context::with_key(&key);
    parts.into_iter().for_each(|part| context.update(part));
    context.sign()
}

/// Feeds a dialect many cut and damaged copies of `sound` input, none of which may make it panic.
#[cfg(test)]
pub(crate) fn assert_survives_damage<D: Dialect>(mut dialect: D, sound: &[u8]) {
    let (mut random, mut refusals) = (fastrand::Rng::with_seed(6), 0);
    for _ in 0..5000 {
        let mut input = bytes::BytesMut::from(&sound[..random.usize(sound.len() / 2..=sound.len())]);
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..input.len());
            input[place] = if random.bool() { random.u8(..) } else { input[place].wrapping_sub(1) };
        }
        refusals +=
            std::iter::from_fn(|| dialect.take(&mut input).transpose()).any(|it| it.is_err()) as usize;
    }
    assert!(refusals > 0);
    let endless = dialect.take(&mut b"HTTP/1.1 400 Bad Request"[..].into());
    assert_eq!(endless.err(), Some(malformed()));
}
