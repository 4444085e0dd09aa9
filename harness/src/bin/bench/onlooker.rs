//! The requests of an open console and of Prometheus, beside whatever is measured.

use std::time::Duration;

use canal_harness::{Canal, http};

/// Asks for the status and the metrics each second, until the server is gone.
pub(crate) fn watch(canal: &Canal) {
    let (base, http) = (format!("http://127.0.0.1:{}", canal.http_port), http());
    tokio::spawn(async move {
        loop {
            for path in ["api/v1/instances", "metrics"] {
                let Ok(reply) = http.get(format!("{base}/{path}")).send().await else { return };
                let _ = reply.bytes().await;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
}
