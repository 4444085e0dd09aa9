//! The operator's wish that the process end.

use tokio::signal::unix::{SignalKind, signal};

/// Catches SIGTERM and SIGINT from now on. The future ends at the first of them.
pub(crate) fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select!(_ = terminate.recv() => {}, _ = interrupt.recv() => {});
    })
}
