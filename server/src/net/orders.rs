//! The routes that reload and release an instance.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use canal_web::Refusal;

use super::admin::{Administration, Order};
use crate::slot::Slot;
use crate::{Server, to_the_end};

/// What the HTTP API of `canal run` has beyond that of an embedded server.
pub fn routes(administration: Arc<impl Administration>) -> Router<Server> {
    Router::new()
        .route("/api/v1/instances/{name}/reload", post(reload).with_state(administration))
        .route("/api/v1/instances/{name}/release", post(release))
}

/// Reads the configuration now, also with scanning off, and tries again whatever has failed.
async fn reload<A: Administration>(
    State(administration): State<Arc<A>>,
    Path(name): Path<String>,
) -> Result<StatusCode, Refusal> {
    let server = administration.server();
    let refusal = |errors: Vec<String>| {
        Refusal(StatusCode::CONFLICT, format!("{name} cannot be reloaded: {}", errors.join("; ")))
    };
    if !administration.order_instance(&name, Order::Start).await {
        return Err(refusal(server.status(&name)?.errors));
    }
    // A standby has nothing to try.
    if let Ok(instance) = server.instance(&name) {
        to_the_end(async move { instance.retry().await }).await?;
    }
    // The order succeeds also where the file is rejected and the former settings stay.
    let problems = server.reported(Some(&name));
    if problems.is_empty() { Ok(StatusCode::NO_CONTENT) } else { Err(refusal(problems)) }
}

/// Succeeds only once another server is the owner.
async fn release(State(server): State<Server>, Path(name): Path<String>) -> Result<StatusCode, Refusal> {
    let (slot, released) = (server.slot(&name)?, name.clone());
    // A standby has nothing to hand over.
    slot.instance().map_err(|error| Refusal(StatusCode::CONFLICT, error.for_operators()))?;
    to_the_end(async move { server.release(&released).await }).await?;
    let is_taken_over = match &*slot {
        Slot::Contested(candidacy) => candidacy.is_taken_over().await,
        Slot::Alone(_) => Some(false),
    };
    let outcome = match is_taken_over {
        Some(true) => return Ok(StatusCode::NO_CONTENT),
        Some(false) => "so it runs here again",
        None => "and this server takes it back unless one comes",
    };
    let message = format!(
        "no standby has taken {name} over, {outcome}; start another server of the cluster that has it"
    );
    Err(Refusal(StatusCode::CONFLICT, message))
}
