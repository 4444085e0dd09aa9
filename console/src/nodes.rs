//! What operators ask of running nodes, through their admin ports.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use canal_server::admin::Client;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::Manager;
use crate::error::{Error, Result};
use crate::record::{Id, Kind, Record};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(3);
/// Stopping a server includes saving its cursors.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const TAKEOVER_TIMEOUT: Duration = Duration::from_secs(15);
const TAKEOVER_POLL: Duration = Duration::from_millis(200);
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

/// Where a node is called.
struct Node {
    id: Id,
    ip: String,
    port: u16,
}

/// What a node says of itself.
#[derive(Serialize)]
struct Report {
    running: bool,
    instances: Vec<Value>,
    /// Those of the whole server, such as a change that waits for a restart. Not every node can tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    errors: Option<Vec<String>>,
    /// Java Canal tells only which instances run.
    #[serde(skip)]
    is_java: bool,
}

pub(crate) fn routes(manager: &Manager, user: &str, password: &str) -> Router {
    let (node, instance) = ("/api/v1/nodes/{name}", "/api/v1/nodes/{name}/instances/{instance}");
    let orders = [(node, "start"), (node, "stop"), (instance, "restart")];
    let routes = orders.into_iter().fold(Router::new(), |routes, (subject, action)| {
        routes.route(
            &format!("{subject}/{action}"),
            post(move |caller, subject| order(caller, subject, action)),
        )
    });
    routes
        .route(&format!("{node}/status"), get(status))
        .route(&format!("{node}/refresh"), post(refresh))
        .route(&format!("{node}/log"), get(log))
        .route(&format!("{instance}/log"), get(log))
        .route(&format!("{instance}/release"), post(release))
        .with_state(Arc::new(Caller {
            manager: manager.clone(),
            user: user.to_owned(),
            password: password.to_owned(),
        }))
}

async fn status(State(caller): State<Arc<Caller>>, Path(name): Path<String>) -> Result<Json<Report>> {
    caller.call(&caller.node(name).await?, Report::ask).await.map(Json)
}

/// Has a node poll now, also one that was deleted, and tells what has come of it.
async fn refresh(State(caller): State<Arc<Caller>>, Path(name): Path<String>) -> Result<Json<Report>> {
    let id = Id::new(Kind::Node, name);
    let node = caller.manager.with(move |service| match service.registry().get(&id) {
        Ok(record) => Ok(Node::new(&id, record)),
        Err(unknown) => {
            let (ip, port) = service.former_node(|it| it.name == id.name)?.ok_or(unknown)?;
            Ok(Node { id, ip, port })
        }
    });
    let ask = |mut node: Client| async move {
        let cause = "it cannot be told to poll, and takes changes up at its next poll";
        if_known(node.server("refresh").await)?.ok_or_else(|| io::Error::other(cause))?;
        Report::ask(node).await
    };
    caller.call(&node.await?, ask).await.map(Json)
}

async fn order(
    State(caller): State<Arc<Caller>>,
    Path(Subject { name, instance }): Path<Subject>,
    action: &str,
) -> Result<StatusCode> {
    caller.order(&caller.node(name).await?, instance.as_deref(), action).await
}

/// In a cluster it succeeds only when another node runs the instance.
async fn release(
    State(caller): State<Arc<Caller>>,
    Path((name, instance)): Path<(String, String)>,
) -> Result<StatusCode> {
    let (owner, instance) = (caller.node(name).await?, &*instance);
    let Some(peers) = caller.peers(owner.id.clone()).await? else {
        return caller.order(&owner, Some(instance), "release").await;
    };
    let before = caller.call(&owner, Report::ask).await?;
    // A script that empties a node also releases what is elsewhere already.
    if before.stands_by(instance) {
        return caller.order(&owner, Some(instance), "release").await;
    }
    if !before.runs(instance) {
        return Err(Error::Conflict(format!(
            "{} does not run {instance}; release it where it runs",
            owner.id
        )));
    }
    let reports = caller.reports(&peers).await;
    // A node that does not answer may stand by all the same, with its admin port closed.
    if reports.iter().all(|it| it.as_ref().is_ok_and(|it| !it.stands_by(instance))) {
        return Err(Error::Conflict(format!(
            "no other node stands by for {instance}, so it stays on {}; start another node of the cluster",
            owner.id
        )));
    }
    let has_silent_peer = reports.iter().any(Result::is_err);
    let answering: Vec<_> = peers.into_iter().zip(reports).filter(|it| it.1.is_ok()).map(|it| it.0).collect();
    caller.order(&owner, Some(instance), "release").await?;
    let takeover = async {
        while !caller.reports(&answering).await.iter().flatten().any(|it| it.runs(instance)) {
            // Only the former owner can tell that a silent peer has taken over.
            if has_silent_peer
                && let Ok(now) = caller.call(&owner, Report::ask).await
                && now.owner(instance).is_some_and(|it| Some(it) != before.owner(instance))
            {
                break;
            }
            sleep(TAKEOVER_POLL).await;
        }
        StatusCode::NO_CONTENT
    };
    timeout(TAKEOVER_TIMEOUT, takeover).await.map_err(|_| {
        Error::Conflict(format!("{instance} was released, but no other node has taken over; see their logs"))
    })
}

async fn log(
    State(caller): State<Arc<Caller>>,
    Path(Subject { name, instance }): Path<Subject>,
    tail: Result<Query<Tail>, QueryRejection>,
) -> Result<Json<Value>> {
    let lines = tail.map_err(|it| Error::Unreadable(it.into()))?.lines.unwrap_or(DEFAULT_LOG_LINES);
    let ask = |mut node: Client| async move {
        match node.log(instance.as_deref(), lines).await {
            // The file is made with its first line.
            Err(error) if error.to_string().ends_with("(os error 2)") => Ok(String::new()),
            text => text,
        }
    };
    Ok(Json(json!({ "text": caller.call(&caller.node(name).await?, ask).await? })))
}

impl Node {
    fn new(id: &Id, record: &Record) -> Self {
        let (ip, port) = record.address().unwrap_or_default();
        Self { id: id.clone(), ip: ip.to_owned(), port }
    }
}

impl Report {
    async fn ask(mut node: Client) -> io::Result<Self> {
        let running = node.server("check").await? == "1";
        let names = node.server("list").await?;
        // Nothing follows a refused request, so nothing depends on what a node does after one.
        let Some(statuses) = if_known(node.server("status").await)? else {
            let names = names.split(',').filter(|name| !name.is_empty());
            let instances = names.map(|name| json!({ "name": name, "state": "running" })).collect();
            return Ok(Self { running, instances, errors: None, is_java: true });
        };
        let errors =
            if_known(node.server("errors").await)?.map(|it| serde_json::from_str(&it)).transpose()?;
        Ok(Self { running, instances: serde_json::from_str(&statuses)?, errors, is_java: false })
    }

    fn runs(&self, instance: &str) -> bool {
        self.instances.iter().any(|it| it["name"] == instance && it["state"] == "running")
    }

    /// The address of the server that runs `instance`.
    fn owner(&self, instance: &str) -> Option<&str> {
        self.instances.iter().find(|it| it["name"] == instance)?["owner"].as_str()
    }

    fn stands_by(&self, instance: &str) -> bool {
        let is_ready = |it: &Value| it["name"] == instance && it["state"] == "standby" && it["ready"] == true;
        self.instances.iter().any(is_ready) || self.is_java && self.running && !self.runs(instance)
    }
}

/// `None` if the node does not know the request.
fn if_known(answer: io::Result<String>) -> io::Result<Option<String>> {
    match answer {
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(None),
        answer => answer.map(Some),
    }
}

impl Caller {
    async fn node(&self, name: String) -> Result<Node> {
        let id = Id::new(Kind::Node, name);
        self.manager.with(move |it| Ok(Node::new(&id, it.registry().get(&id)?))).await
    }

    /// The other nodes of a node's cluster, if it is in one.
    async fn peers(&self, node: Id) -> Result<Option<Vec<Node>>> {
        let peers = self.manager.with(move |service| {
            let Some(cluster) = service.registry().get(&node)?.parent() else { return Ok(None) };
            let peers = service.registry().nodes_of(&cluster).filter(|(id, _)| **id != node);
            Ok(Some(peers.map(|(id, it)| Node::new(id, it)).collect()))
        });
        peers.await
    }

    async fn reports(&self, nodes: &[Node]) -> Vec<Result<Report>> {
        let mut calls = Vec::new();
        for node in nodes {
            calls.push(self.call(node, Report::ask));
        }
        join_all(calls).await
    }

    async fn order(&self, node: &Node, instance: Option<&str>, action: &str) -> Result<StatusCode> {
        let ask = |mut node: Client| async move {
            match instance {
                Some(instance) => node.instance(instance, action).await,
                None => node.server(action).await,
            }
        };
        if self.call(node, ask).await? == "1" {
            return Ok(StatusCode::NO_CONTENT);
        }
        Err(Error::Conflict(format!(
            "{} has not carried out `{action}`; see its status and its log",
            node.id
        )))
    }

    async fn call<T, F>(&self, node: &Node, ask: impl FnOnce(Client) -> F) -> Result<T>
    where
        F: Future<Output = io::Result<T>>,
    {
        let Node { id, ip, port } = node;
        let failed = |error, remedy| Error::Node(format!("{id} at {ip}:{port}: {}{remedy}", cause(&error)));
        let connecting = Client::connect(ip.trim_matches(['[', ']']), *port, &self.user, &self.password);
        let client = timeout(LOGIN_TIMEOUT, connecting).await.map_err(io::Error::from).flatten();
        let remedy = "; check that it runs, with its admin port open and the manager's login";
        let client = client.map_err(|error| failed(error, remedy))?;
        let answer = timeout(REPLY_TIMEOUT, ask(client)).await.map_err(io::Error::from).flatten();
        answer.map_err(|error| failed(error, ""))
    }
}

fn cause(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::ConnectionRefused => "nothing listens there".to_owned(),
        ErrorKind::TimedOut => "it does not answer in time".to_owned(),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            "it has hung up".to_owned()
        }
        _ => error.to_string(),
    }
}
