//! An answer that is streamed while a task works, one JSON object to a line.

use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use canal_web::Refusal;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

/// The right to run one of a limited number of such tasks.
pub(super) struct Seat(OwnedSemaphorePermit);

impl Seat {
    pub(super) fn take(seats: Arc<Semaphore>, refusal: String) -> Result<Self, Refusal> {
        seats.try_acquire_owned().map(Self).map_err(|_| Refusal(StatusCode::TOO_MANY_REQUESTS, refusal))
    }

    /// `work` gets a task of its own, so it goes on even if the caller stops reading, and ends when that hangs up.
    pub(super) fn stream<T: Serialize + Send + 'static>(
        self,
        work: impl Future<Output = ()> + Send + 'static,
        lines: mpsc::Receiver<T>,
    ) -> impl IntoResponse {
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let _seat = self.0;
            work.await;
        }));
        let body = futures::stream::unfold((lines, task), |(mut lines, task)| async move {
            let line = serde_json::to_string(&lines.recv().await?);
            Some((line.map(|line| line + "\n"), (lines, task)))
        });
        // The second keeps nginx from holding lines back.
        ([("content-type", "application/x-ndjson"), ("x-accel-buffering", "no")], Body::from_stream(body))
    }
}
