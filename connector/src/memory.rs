//! What a sink has learnt about its broker. It outlasts the producer, which is dropped after any error.

use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use canal_common::lock;

#[derive(Default)]
pub(crate) struct Memory {
    size_limit: Mutex<Option<usize>>,
    outdated: OnceLock<String>,
    /// The broker has asked to be left alone until then.
    pub(crate) paused_until: Mutex<Option<Instant>>,
    /// The last payload that a webhook has taken. While it is held here, no other can have its address.
    #[cfg(feature = "http")]
    pub(crate) last_taken: Mutex<Option<bytes::Bytes>>,
    #[cfg(feature = "rocketmq")]
    pub(crate) routes: Mutex<crate::rocketmq::KnownRoutes>,
}

#[cfg_attr(not(feature = "rabbitmq"), allow(dead_code, reason = "not every broker tells these"))]
impl Memory {
    /// For a broker that names its limit only when it refuses a message.
    pub(crate) fn note_size_limit(&self, bytes: usize) {
        *lock(&self.size_limit) = Some(bytes);
    }

    pub(crate) fn size_limit(&self) -> Option<usize> {
        *lock(&self.size_limit)
    }

    /// An old broker is not refused, since it may well do all that this sink needs.
    pub(crate) fn note_outdated(&self, broker: &str, oldest: &str) {
        self.outdated.get_or_init(|| {
            let warning =
                format!("this {broker} is older than {oldest}, the oldest version that is supported");
            tracing::warn!("{warning}");
            warning
        });
    }

    pub(crate) fn outdated(&self) -> Option<&String> {
        self.outdated.get()
    }
}
