//! The route that verifies a target, and streams what it finds, one JSON object to a line.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Extension, Router};
use canal_web::Refusal;
use serde::Deserialize;
use tokio::sync::{Semaphore, mpsc};

use super::lines::Seat;
use crate::Server;

/// Each keeps two cores and two databases busy.
const MAX_VERIFICATIONS: usize = 4;
const QUEUED_LINES: usize = 8;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    #[serde(default)]
    repair: bool,
}

pub(super) fn routes() -> Router<Server> {
    let seats = Extension(Arc::new(Semaphore::new(MAX_VERIFICATIONS)));
    Router::new().route("/api/v1/instances/{name}/sinks/{sink}/verify", post(verify).layer(seats))
}

async fn verify(
    State(server): State<Server>,
    Extension(seats): Extension<Arc<Semaphore>>,
    Path((name, sink)): Path<(String, String)>,
    options: Result<Query<Options>, QueryRejection>,
) -> Result<impl IntoResponse, Refusal> {
    let (instance, options) = (server.instance(&name)?, options?);
    let full =
        format!("{MAX_VERIFICATIONS} verifications are running, which is the limit; wait for one to end");
    let (seat, (sender, lines)) = (Seat::take(seats, full)?, mpsc::channel(QUEUED_LINES));
    Ok(seat.stream(instance.verification(&sink, options.repair, sender).await?, lines))
}
