//! What operators ask of running nodes, through their admin ports.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use canal_server::admin::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::Manager;
use crate::error::{Error, Result};
use crate::record::{Id, Kind};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(3);
/// Stopping a server includes saving its cursors.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_LOG_LINES: u16 = 100;

/// A node's admin port takes the login that the node polls with.
struct Caller {
    manager: Manager,
    user: String,
    password: String,
}

/// A node, or one instance on it.
#[derive(Deserialize)]
struct Subject {
    name: String,
    instance: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tail {
    lines: Option<u16>,
}

pub(crate) fn routes(manager: &Manager, user: &str, password: &str) -> Router {
    let (node, instance) = ("/api/v1/nodes/{name}", "/api/v1/nodes/{name}/instances/{instance}");
    let orders = [(node, "start"), (node, "stop"), (instance, "restart"), (instance, "release")];
    let routes = orders.into_iter().fold(Router::new(), |routes, (subject, action)| {
        routes.route(
            &format!("{subject}/{action}"),
            post(move |caller, subject| order(caller, subject, action)),
        )
    });
    routes
        .route(&format!("{node}/status"), get(status))
        .route(&format!("{node}/log"), get(log))
        .route(&format!("{instance}/log"), get(log))
        .with_state(Arc::new(Caller {
            manager: manager.clone(),
            user: user.to_owned(),
            password: password.to_owned(),
        }))
}

async fn status(State(caller): State<Arc<Caller>>, Path(subject): Path<Subject>) -> Result<Json<Value>> {
    let ask = |mut node: Client| async move {
        let is_running = node.server("check").await? == "1";
        let names = node.server("list").await?;
        // This comes last, so that nothing depends on what a node does after refusing it.
        let instances: Vec<Value> = match node.server("status").await {
            Ok(statuses) => serde_json::from_str(&statuses)?,
            // Java Canal tells only which instances run.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                let names = names.split(',').filter(|name| !name.is_empty());
                names.map(|name| json!({ "name": name, "state": "running" })).collect()
            }
            Err(error) => return Err(error),
        };
        Ok(Json(json!({ "running": is_running, "instances": instances })))
    };
    caller.call(&subject.name, ask).await
}

async fn order(
    State(caller): State<Arc<Caller>>,
    Path(Subject { name, instance }): Path<Subject>,
    action: &str,
) -> Result<StatusCode> {
    let ask = |mut node: Client| async move {
        match &instance {
            Some(instance) => node.instance(instance, action).await,
            None => node.server(action).await,
        }
    };
    if caller.call(&name, ask).await? == "1" {
        return Ok(StatusCode::NO_CONTENT);
    }
    Err(Error::Conflict(format!("nodes/{name} has not carried out `{action}`; see its status and its log")))
}

async fn log(
    State(caller): State<Arc<Caller>>,
    Path(Subject { name, instance }): Path<Subject>,
    tail: Result<Query<Tail>, QueryRejection>,
) -> Result<Json<Value>> {
    let lines = tail.map_err(|it| Error::Unreadable(it.into()))?.lines.unwrap_or(DEFAULT_LOG_LINES);
    let ask = |mut node: Client| async move { node.log(instance.as_deref(), lines).await };
    Ok(Json(json!({ "text": caller.call(&name, ask).await? })))
}

impl Caller {
    async fn call<T, F>(&self, name: &str, ask: impl FnOnce(Client) -> F) -> Result<T>
    where
        F: Future<Output = io::Result<T>>,
    {
        let id = Id::new(Kind::Node, name);
        let node = self.manager.with(move |it| it.registry().get(&id).cloned()).await?;
        let (ip, port) = (node.ip.unwrap_or_default(), node.admin_port.unwrap_or_default());
        let failed = |error, remedy| Error::Node(format!("nodes/{name} at {ip}:{port}: {error}{remedy}"));
        let connecting = Client::connect(ip.trim_matches(['[', ']']), port, &self.user, &self.password);
        let client = timeout(LOGIN_TIMEOUT, connecting).await.map_err(io::Error::from).flatten();
        let remedy = "; check that it runs, with its admin port open and the manager's login";
        let client = client.map_err(|error| failed(error, remedy))?;
        let answer = timeout(REPLY_TIMEOUT, ask(client)).await.map_err(io::Error::from).flatten();
        answer.map_err(|error| failed(error, ""))
    }
}
