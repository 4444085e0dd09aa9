//! The route that streams an instance's changes, one JSON object to a line.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use canal_web::Refusal;
use serde::Deserialize;
use tokio::sync::{Semaphore, mpsc};
use tracing::Instrument;

use super::lines::Seat;
use crate::Server;
use crate::instance::live_view::LiveView;

/// Each costs the database a replica connection.
const MAX_VIEWERS: usize = 8;
const QUEUED_LINES: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Narrowing {
    #[serde(default)]
    table: String,
}

pub(super) fn routes() -> Router<Server> {
    let seats = Extension(Arc::new(Semaphore::new(MAX_VIEWERS)));
    Router::new().route("/api/v1/instances/{name}/changes", get(changes).layer(seats))
}

async fn changes(
    State(server): State<Server>,
    Extension(seats): Extension<Arc<Semaphore>>,
    Path(name): Path<String>,
    narrowing: Result<Query<Narrowing>, QueryRejection>,
) -> Result<impl IntoResponse, Refusal> {
    let (instance, narrowing) = (server.instance(&name)?, narrowing?);
    let seat =
        Seat::take(seats, format!("{MAX_VIEWERS} live views are open, which is the limit; close one"))?;
    let view = LiveView::open(instance, &narrowing.table).await?;
    let ((sender, lines), span) = (mpsc::channel(QUEUED_LINES), view.span());
    Ok(seat.stream(view.run(sender).instrument(span), lines))
}
