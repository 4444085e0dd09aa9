//! Counting the requests of an instance's TCP clients.

use std::collections::BTreeMap;
use std::time::Duration;

/// Canal's bounds, in milliseconds.
pub(crate) const LATENCY_BOUNDS: [f64; 4] = [2.5, 10.0, 25.0, 100.0];

#[derive(Clone, Default)]
pub(crate) struct Requests {
    pub(crate) by_type: BTreeMap<&'static str, u64>,
    pub(crate) empty_gets: u64,
    pub(crate) reply_bytes: u64,
    pub(crate) errors_by_code: BTreeMap<i32, u64>,
    /// How many took no longer than each bound, how many there were, and their milliseconds in all.
    pub(crate) within: [u64; LATENCY_BOUNDS.len()],
    pub(crate) count: u64,
    pub(crate) millis: f64,
}

pub(crate) enum Outcome {
    Served,
    EmptyGet,
    Refused(i32),
}

impl Requests {
    pub(crate) fn count(&mut self, r#type: &'static str, outcome: Outcome, bytes: usize, took: Duration) {
        match outcome {
            Outcome::EmptyGet => self.empty_gets += 1,
            _ => *self.by_type.entry(r#type).or_default() += 1,
        }
        if let Outcome::Refused(code) = outcome {
            *self.errors_by_code.entry(code).or_default() += 1;
        }
        let millis = took.as_secs_f64() * 1000.0;
        for (count, bound) in self.within.iter_mut().zip(LATENCY_BOUNDS) {
            *count += u64::from(millis <= bound);
        }
        self.reply_bytes += bytes as u64;
        self.count += 1;
        self.millis += millis;
    }
}
