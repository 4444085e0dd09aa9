use std::time::Duration;

/// How long something lasts: `usual`, unless this is a test build and `variable` holds a number of seconds.
pub fn lifetime(usual: Duration, variable: &str) -> Duration {
    let seconds = cfg!(feature = "failpoints").then(|| std::env::var(variable).ok()?.parse().ok());
    seconds.flatten().map_or(usual, Duration::from_secs)
}
