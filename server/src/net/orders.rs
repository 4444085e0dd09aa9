//! The routes that reload and release an instance.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use canal_web::Refusal;

use super::admin::{Administration, Order};
use crate::slot::Slot;
use crate::{Server, to_the_end};

/// How long a release waits for this server to let go, which it cannot while the cluster is out of reach.
const RELEASE_PATIENCE: Duration = Duration::from_secs(45);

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

/// Succeeds once another server has claimed the instance, or if it did not run here.
async fn release(State(server): State<Server>, Path(name): Path<String>) -> Result<StatusCode, Refusal> {
    let (slot, released) = (server.slot(&name)?, name.clone());
    let ran_here = slot.instance().is_ok();
    let letting_go = to_the_end(async move { server.release(&released).await });
    tokio::time::timeout(RELEASE_PATIENCE, letting_go).await.map_err(|_| {
        let message = format!(
            "it is not known whether {name} will be released; the order stands, so look at its status and at \
             the connection to the cluster"
        );
        Refusal(StatusCode::GATEWAY_TIMEOUT, message)
    })??;
    // A script that empties a server also releases what is elsewhere already.
    let (Slot::Contested(candidacy), true) = (&*slot, ran_here) else { return Ok(StatusCode::NO_CONTENT) };
    if let Some(error) = candidacy.failed_save() {
        let message = format!(
            "{name} is released, but its last cursors are not saved, so its next owner may repeat changes: {error}"
        );
        return Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, message));
    }
    let outcome = match candidacy.is_taken_over().await {
        Some(true) => return Ok(StatusCode::NO_CONTENT),
        Some(false) => "so it runs here again",
        None => "and this server takes it back unless one comes",
    };
    let message = format!(
        "no standby has taken {name} over, {outcome}; start another server of the cluster that has it"
    );
    Err(Refusal(StatusCode::CONFLICT, message))
}
