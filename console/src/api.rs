//! The JSON API of operators. Clusters, nodes and instances have the same three routes.

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::record::{Edit, Id, Kind, Record};
use crate::service::Saved;
use crate::{Manager, secrets};

type Collection = State<(Manager, Kind)>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AtVersion {
    version: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Trial {
    /// Answer as a save would, and save nothing.
    #[serde(default)]
    dry_run: bool,
}

pub(crate) fn routes(manager: &Manager) -> Router {
    Kind::ALL.into_iter().fold(Router::new(), |all, kind| {
        let routes = Router::new()
            .route("/", get(list))
            .route("/{name}", get(show).put(create).patch(edit).delete(delete))
            .route("/{name}/versions", get(versions));
        all.nest(&format!("/api/v1/{}", kind.plural()), routes.with_state((manager.clone(), kind)))
    })
}

async fn list(State((manager, kind)): Collection) -> Result<Json<Vec<Value>>> {
    manager
        .with(move |it| Ok(Json(it.registry().all(kind).map(|(id, record)| summary(id, record)).collect())))
        .await
}

async fn versions(State((manager, kind)): Collection, Path(name): Path<String>) -> Result<Json<Vec<Value>>> {
    let id = Id::new(kind, name);
    manager.with(move |it| it.history(&id, |record| summary(&id, &record)).map(Json)).await
}

async fn show(
    State((manager, kind)): Collection,
    Path(name): Path<String>,
    query: Result<Query<AtVersion>, QueryRejection>,
) -> Result<Json<Value>> {
    let (id, version) = (Id::new(kind, name), query.map_err(|it| Error::Unreadable(it.into()))?.version);
    let shown = manager.with(move |it| match version {
        Some(version) => Ok(whole(&id, &it.version(&id, version)?)),
        None => Ok(whole(&id, it.registry().get(&id)?)),
    });
    shown.await.map(Json)
}

async fn create(
    State((manager, kind)): Collection,
    Path(name): Path<String>,
    trial: Result<Query<Trial>, QueryRejection>,
    edit: Result<Json<Edit>, JsonRejection>,
) -> Result<(StatusCode, Json<Value>)> {
    let (id, edit) = (Id::new(kind, name), read_edit(trial, edit)?);
    let status = if edit.is_dry_run { StatusCode::OK } else { StatusCode::CREATED };
    manager.with(move |it| Ok((status, receipt(&id, it.create(&id, edit)?)))).await
}

async fn edit(
    State((manager, kind)): Collection,
    Path(name): Path<String>,
    trial: Result<Query<Trial>, QueryRejection>,
    edit: Result<Json<Edit>, JsonRejection>,
) -> Result<Json<Value>> {
    let (id, edit) = (Id::new(kind, name), read_edit(trial, edit)?);
    manager.with(move |it| Ok(receipt(&id, it.edit(&id, edit)?))).await
}

async fn delete(
    State((manager, kind)): Collection,
    Path(name): Path<String>,
    query: Result<Query<AtVersion>, QueryRejection>,
) -> Result<StatusCode> {
    let (id, version) = (Id::new(kind, name), query.map_err(|it| Error::Unreadable(it.into()))?.version);
    manager.with(move |it| it.delete(&id, version)).await.map(|()| StatusCode::NO_CONTENT)
}

fn read_edit(
    trial: Result<Query<Trial>, QueryRejection>,
    edit: Result<Json<Edit>, JsonRejection>,
) -> Result<Edit> {
    let is_dry_run = trial.map_err(|it| Error::Unreadable(it.into()))?.dry_run;
    Ok(Edit { is_dry_run, ..edit.map_err(|it| Error::Unreadable(it.into()))?.0 })
}

/// All but the content.
fn summary(id: &Id, record: &Record) -> Value {
    let Record { version, saved_at, cluster, node, enabled, ip, admin_port, content: _ } = record;
    let mut summary = json!({ "name": id.name, "version": version, "saved_at": saved_at });
    let own = match id.kind {
        Kind::Cluster => vec![],
        Kind::Node => vec![("ip", json!(ip)), ("admin_port", json!(admin_port)), ("cluster", json!(cluster))],
        Kind::Instance => {
            vec![("enabled", json!(enabled)), ("cluster", json!(cluster)), ("node", json!(node))]
        }
    };
    for (field, value) in own {
        summary[field] = value;
    }
    summary
}

fn whole(id: &Id, record: &Record) -> Value {
    let mut whole = summary(id, record);
    whole["content"] = secrets::mask(&record.content).into();
    whole
}

fn receipt(id: &Id, (record, warnings): Saved) -> Json<Value> {
    let mut receipt = whole(id, &record);
    receipt["warnings"] = json!(warnings);
    Json(receipt)
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut body = json!({ "error": self.to_string() });
        let status = match self {
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Stale { version, .. } => {
                body["newest_version"] = version.into();
                StatusCode::CONFLICT
            }
            Self::NeedsForce(_) => {
                body["needs_force"] = true.into();
                StatusCode::CONFLICT
            }
            Self::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::BadText(problem) => {
                body["problem"] = json!(problem);
                StatusCode::UNPROCESSABLE_ENTITY
            }
            Self::Unreadable(refusal) => refusal.0,
            Self::Node(_) => StatusCode::BAD_GATEWAY,
            Self::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(body)).into_response()
    }
}
