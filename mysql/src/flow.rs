//! Tells a link that carries a backlog from one that carries changes as they are made. No I/O.

use tokio::time::Instant;

/// A slower link never counts as busy. A microsecond's bytes are megabytes a second.
const BYTES_PER_MICROSECOND: u128 = 32;
/// How far a link must get ahead of that rate, so that one large transaction does not make it busy.
const BUSY_BYTES: usize = 1 << 20;

pub(crate) struct Flow {
    /// The bytes that have come in excess of the rate. It is capped, so that the end of a backlog shows soon.
    excess: usize,
    noted_at: Instant,
}

impl Flow {
    pub(crate) fn new(now: Instant) -> Self {
        Self { excess: 0, noted_at: now }
    }

    pub(crate) fn note(&mut self, bytes: usize, now: Instant) {
        let expected = (now - self.noted_at).as_micros() * BYTES_PER_MICROSECOND;
        let left = self.excess.saturating_sub(expected.try_into().unwrap_or(usize::MAX));
        self.excess = (left + bytes).min(2 * BUSY_BYTES);
        self.noted_at = now;
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.excess > BUSY_BYTES
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_a_lasting_high_rate_is_busy() {
        let mut now = Instant::now();
        let mut flow = Flow::new(now);
        let mut is_busy_after = |millis: u32, bytes_each: usize| {
            for _ in 0..millis {
                now += Duration::from_millis(1);
                flow.note(bytes_each, now);
            }
            flow.is_busy()
        };
        assert!(!is_busy_after(10_000, 30_000));
        assert!(!is_busy_after(2, 400_000));
        assert!(is_busy_after(10_000, 400_000));
        assert!(!is_busy_after(40, 100));
    }
}
