//! Stands between canal and ClickHouse, and gives the answers that its engine alone cannot be made to give.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use canal_harness::{ClickHouse, http};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

#[derive(Clone)]
pub(super) enum Twist {
    /// ClickHouse does not see the request, which gets 200 and this.
    Instead(String),
    /// This follows ClickHouse's output.
    Behind(String),
    /// ClickHouse runs the request, and a proxy loses its answer.
    Lost,
}

/// An error as ClickHouse writes it once it has sent a status of 200.
pub(super) fn late(error: &str) -> String {
    let tag = "dngjzjnxkvlwkeua";
    format!("\r\n__exception__\r\n{tag}\r\n{error}\n{} {tag}\r\n__exception__\r\n", error.len() + 1)
}

/// With the words of the requests that it is for.
type Choice = Arc<Mutex<Option<(&'static str, Twist)>>>;

pub(super) struct Relay {
    pub(super) port: u16,
    twist: Choice,
    _task: JoinSet<std::io::Result<()>>,
}

impl Relay {
    pub(super) async fn start(clickhouse: &ClickHouse) -> Self {
        let twist = Choice::default();
        let router =
            axum::Router::new().fallback(answer).with_state((twist.clone(), clickhouse.url(), http()));
        let (listener, mut task) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), JoinSet::new());
        let port = listener.local_addr().unwrap().port();
        task.spawn(axum::serve(listener, router).into_future());
        Self { port, twist, _task: task }
    }

    /// For each request that has `words`, from now on.
    pub(super) fn twist(&self, words: &'static str, twist: Twist) {
        *self.twist.lock().unwrap() = Some((words, twist));
    }

    pub(super) fn straighten(&self) {
        *self.twist.lock().unwrap() = None;
    }
}

async fn answer(
    State((choice, url, client)): State<(Choice, String, reqwest::Client)>,
    uri: Uri,
    body: Bytes,
) -> (StatusCode, Vec<u8>) {
    let choice = choice.lock().unwrap().clone();
    let twist = choice.filter(|(words, _)| String::from_utf8_lossy(&body).contains(*words)).map(|it| it.1);
    if let Some(Twist::Instead(output)) = twist {
        return (StatusCode::OK, output.into_bytes());
    }
    let reply = client.post(format!("{url}{uri}")).body(body).send().await.unwrap();
    let (status, output) = (reply.status(), reply.bytes().await.unwrap());
    match twist {
        Some(Twist::Behind(more)) => (status, [&output[..], more.as_bytes()].concat()),
        Some(_) => (StatusCode::BAD_GATEWAY, b"no answer from upstream".to_vec()),
        None => (status, output.to_vec()),
    }
}
