//! The HTTP API: status and repairs.

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, put};
use axum::{Json, Router};
use canal_web::{Login, Refusal, guarded};

use super::listener::Listener;
use super::web;
use crate::instance::moves::Move;
use crate::instance::repair::{Request, SchemaReport};
use crate::instance::snapshots::SnapshotArguments;
use crate::instance::targets::SinkOrder;
use crate::status::{InstanceStatus, ServerStatus};
use crate::{Error, ErrorKind, Server, to_the_end};

type Answer<T> = Result<Json<T>, Refusal>;

impl Server {
    /// Serves the HTTP API until the future is dropped. If `admin` has no password, only this machine is answered.
    pub async fn serve_http(&self, listener: impl Into<Listener>, admin: Login) {
        web::serve(listener.into(), self.http_routes(admin, Router::new())).await;
    }

    /// The HTTP API, with `more` routes behind the same login.
    #[doc(hidden)]
    pub fn http_routes(&self, admin: Login, more: Router<Self>) -> Router {
        let routes = more
            .merge(super::live_view::routes())
            .merge(super::verify::routes())
            .route("/api/v1/server", get(server_status))
            .route("/api/v1/instances", get(statuses))
            .route("/api/v1/instances/{name}", get(status))
            .route("/api/v1/instances/{name}/subscriptions/{client}", delete(drop_subscription))
            .route("/api/v1/instances/{name}/position", put(set_position))
            .route("/api/v1/instances/{name}/snapshot", put(order_snapshot))
            .route("/api/v1/instances/{name}/sinks/{sink}", put(order_sink))
            .route("/api/v1/instances/{name}/schema", get(show_schema).put(reset_schema));
        guarded(routes, admin).merge(super::monitoring::routes()).with_state(self.clone())
    }
}

async fn server_status(State(server): State<Server>) -> Json<ServerStatus> {
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    Json(ServerStatus { version: env!("CARGO_PKG_VERSION"), tasks, errors: server.problems(None) })
}

async fn statuses(State(server): State<Server>) -> Json<Vec<InstanceStatus>> {
    server.measure_all().await;
    Json(server.statuses())
}

async fn status(State(server): State<Server>, Path(name): Path<String>) -> Answer<InstanceStatus> {
    server.measure(&name).await;
    Ok(Json(server.status(&name)?))
}

async fn drop_subscription(
    State(server): State<Server>,
    Path((name, client)): Path<(String, i16)>,
) -> Answer<InstanceStatus> {
    let instance = server.instance(&name)?;
    if !to_the_end(async move { instance.unsubscribe(client).await }).await? {
        return Err(Refusal(StatusCode::NOT_FOUND, format!("{name} has no subscription of client {client}")));
    }
    Ok(Json(server.status(&name)?))
}

#[derive(serde::Serialize)]
struct Moved {
    #[serde(flatten)]
    status: InstanceStatus,
    dry_run: bool,
    moves: Vec<Move>,
}

async fn set_position(
    State(server): State<Server>,
    Path(name): Path<String>,
    request: Result<Json<Request>, JsonRejection>,
) -> Answer<Moved> {
    let (instance, request) = (server.instance(&name)?, request?);
    let dry_run = request.dry_run;
    let work = async move { instance.set_position(&request).await };
    // A dry run ends when its caller leaves, and so holds up no other order.
    let moves = if dry_run { work.await } else { to_the_end(work).await }?;
    Ok(Json(Moved { status: server.status(&name)?, dry_run, moves }))
}

async fn order_snapshot(
    State(server): State<Server>,
    Path(name): Path<String>,
    order: Result<Json<SnapshotArguments>, JsonRejection>,
) -> Answer<InstanceStatus> {
    let (instance, order) = (server.instance(&name)?, order?.0);
    let omitted = to_the_end(async move { instance.order_snapshot(order).await }).await?;
    Ok(Json(InstanceStatus { omitted, ..server.status(&name)? }))
}

#[derive(serde::Serialize)]
struct Resumed {
    #[serde(flatten)]
    status: InstanceStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<String>,
}

async fn order_sink(
    State(server): State<Server>,
    Path((name, sink)): Path<(String, String)>,
    order: Result<Json<SinkOrder>, JsonRejection>,
) -> Answer<Resumed> {
    let (instance, order) = (server.instance(&name)?, order?.0);
    let skipped = to_the_end(async move { instance.order_sink(&sink, order).await }).await?;
    Ok(Json(Resumed { status: server.status(&name)?, skipped }))
}

async fn show_schema(
    State(server): State<Server>,
    Path(name): Path<String>,
    request: Result<Query<Request>, QueryRejection>,
) -> Answer<SchemaReport> {
    Ok(Json(server.instance(&name)?.show_schema(&request?.0).await?))
}

async fn reset_schema(
    State(server): State<Server>,
    Path(name): Path<String>,
    request: Result<Json<Request>, JsonRejection>,
) -> Answer<SchemaReport> {
    let (instance, request) = (server.instance(&name)?, request?);
    Ok(Json(to_the_end(async move { instance.reset_schema(&request).await }).await?))
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::NotStarted | ErrorKind::NotSubscribed => StatusCode::NOT_FOUND,
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::InUse | ErrorKind::Storage => StatusCode::INTERNAL_SERVER_ERROR,
            ErrorKind::Source | ErrorKind::Broker => StatusCode::BAD_GATEWAY,
        };
        Self(status, error.for_operators())
    }
}
