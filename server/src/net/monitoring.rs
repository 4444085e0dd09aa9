//! The routes for Prometheus and for probes. They tell nothing but names, states and counts, and need no login.

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use crate::Server;
use crate::status::{self, InstanceStatus};

pub(super) fn routes() -> Router<Server> {
    let one = async |State(server): State<Server>, Path(name): Path<String>| match server.status(&name) {
        Ok(status) => readiness(&[status]),
        Err(_) => (StatusCode::NOT_FOUND, "there is no such destination\n".to_owned()),
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/health/live", get(async || "ok\n"))
        .route("/health/ready", get(async |State(server): State<Server>| readiness(&server.statuses())))
        .route("/health/ready/{name}", get(one))
}

async fn metrics(State(server): State<Server>) -> impl IntoResponse {
    server.measure_all().await;
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        status::metrics(&server.statuses()),
    )
}

fn readiness(instances: &[InstanceStatus]) -> (StatusCode, String) {
    let unready: Vec<_> = instances.iter().filter(|it| !it.ready).map(|it| &*it.name).collect();
    if unready.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {}\n", unready.join(", ")))
    }
}
