//! canal-admin's polling API, through which nodes fetch their configuration.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Path, Query, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use canal_web::{Login, Throttle};
use md5::{Digest, Md5};
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use crate::Manager;
use crate::error::{Error, Result};
use crate::record::{Id, Kind};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Poll {
    ip: String,
    port: String,
    md5: String,
    register: String,
    cluster: String,
    name: String,
}

impl Poll {
    fn admin_port(&self) -> Result<u16> {
        self.port.parse().map_err(|_| Error::Invalid("`port` must be the node's admin port".to_owned()))
    }

    /// `content` with its MD5, which is left out if the node has it already.
    fn data(&self, content: &str) -> Value {
        let md5 = hex::encode(Md5::digest(content));
        json!({ "content": (md5 != self.md5).then_some(content), "contentMd5": md5 })
    }
}

/// Always HTTP 200: the outcome is in `code`.
struct Reply(Result<Value>);

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let body = match self.0 {
            Ok(data) => json!({ "code": 20000, "message": null, "data": data }),
            Err(error) => json!({ "code": 50000, "message": error.to_string(), "data": null }),
        };
        Json(body).into_response()
    }
}

pub(crate) fn routes(manager: &Manager, login: Login) -> Router {
    Router::new()
        .route("/api/v1/config/server_polling", get(server))
        .route("/api/v1/config/instances_polling", get(instances))
        .route("/api/v1/config/instance_polling/{destination}", get(instance))
        .route_layer(from_fn_with_state(Arc::new((login, Throttle::default())), guard))
        .with_state(manager.clone())
}

async fn guard(
    State(state): State<Arc<(Login, Throttle)>>,
    Extension(ConnectInfo(peer)): Extension<ConnectInfo<SocketAddr>>,
    request: Request,
    next: Next,
) -> Response {
    let (login, throttle) = &*state;
    let [user, hash] = ["user", "passwd"]
        .map(|name| request.headers().get(name).map(|value| value.as_bytes().to_owned()).unwrap_or_default());
    let knows_hash = bool::from(hash.to_ascii_lowercase().ct_eq(login.password_hash.expose().as_bytes()));
    let error = match throttle.attempt(|| knows_hash && user == login.user.as_bytes()).await {
        Ok(true) => return next.run(request).await,
        Ok(false) => {
            tracing::warn!("{peer} has failed to log in; check its admin user and password");
            Error::Invalid(format!("auth :{} is failed", String::from_utf8_lossy(&user)))
        }
        Err(refusal) => Error::Invalid(refusal.1),
    };
    Reply(Err(error)).into_response()
}

async fn server(State(manager): State<Manager>, Query(poll): Query<Poll>) -> Reply {
    let data = manager.with(move |service| {
        let node = match service.registry().node_at(&poll.ip, poll.admin_port()?) {
            Some(node) => node.clone(),
            None if poll.register == "1" && poll.md5.is_empty() => {
                service.register(&poll.ip, poll.admin_port()?, &poll.name, &poll.cluster)?
            }
            None => return Ok(Value::Null),
        };
        let data = service.registry().server_text(&node).map(|(_, content)| poll.data(content));
        Ok(data.filter(|data| !data["content"].is_null()).into())
    });
    Reply(data.await)
}

async fn instances(State(manager): State<Manager>, Query(poll): Query<Poll>) -> Reply {
    let data = manager.with(move |service| {
        let registry = service.registry();
        let port = poll.admin_port()?;
        let Some(node) = registry.node_at(&poll.ip, port) else {
            // A stranger is told nothing, so that a manager which has lost its database stops no instance.
            let former = service.former_node(|it| it.ip == poll.ip && it.admin_port == port)?;
            return Ok(former.map(|_| poll.data("")).into());
        };
        let places: Vec<_> = registry.lineage(node).map(Some).collect();
        let assigned =
            registry.enabled_instances().filter(|(_, instance)| places.contains(&instance.parent()));
        Ok(poll.data(&assigned.map(|(id, _)| id.name.as_str()).collect::<Vec<_>>().join(",")))
    });
    Reply(data.await)
}

async fn instance(
    State(manager): State<Manager>,
    Path(name): Path<String>,
    Query(poll): Query<Poll>,
) -> Reply {
    let data = manager.with(move |service| {
        let instance = service.registry().find(&Id::new(Kind::Instance, name));
        Ok(instance.map(|instance| poll.data(&instance.content)).into())
    });
    Reply(data.await)
}
