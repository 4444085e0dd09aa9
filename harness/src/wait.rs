//! Waiting on a condition.

use std::time::{Duration, Instant};

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Polls `check` until it gives a value. Panics after 60 s, naming `what` it waited for.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(1);
    loop {
        match tokio::time::timeout_at(deadline.into(), check()).await {
            Ok(Some(value)) => return value,
            Ok(None) if Instant::now() < deadline => tokio::time::sleep(pause).await,
            _ => panic!("waited {PATIENCE:?} in vain for: {what}"),
        }
        pause = (pause * 2).min(Duration::from_millis(25));
    }
}
