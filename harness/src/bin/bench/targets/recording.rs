//! The ceiling for a store: canal's own requests, noted on their way and then sent again.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub(super) enum Recording {
    Http(Vec<Exchange>),
    /// What was sent on each connection.
    Redis(Vec<Vec<u8>>),
}

pub(super) struct Exchange {
    request: reqwest::Request,
    /// How many answers canal had when it sent this.
    after: usize,
    status: StatusCode,
}

/// Runs `work`, which is given a port that leads to the server on `upstream`.
pub(super) async fn of_http(upstream: u16, work: impl AsyncFnOnce(u16) -> Result<()>) -> Result<Recording> {
    let (exchanges, client) = (Arc::new(Mutex::new(Vec::new())), canal_harness::http());
    let (noted, answers) = (exchanges.clone(), Arc::new(AtomicUsize::new(0)));
    let relay = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let after = answers.load(Relaxed);
        let request = client.request(method, format!("http://127.0.0.1:{upstream}{uri}"));
        let request = request.headers(headers).body(body).build().ok()?;
        let reply = client.execute(request.try_clone()?).await.ok()?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let body = reply.bytes().await.ok()?;
        noted.lock().ok()?.push(Exchange { request, after, status });
        answers.fetch_add(1, Relaxed);
        Some((status, headers, body))
    };
    let handler = move |method, uri, headers, body| async move {
        relay(method, uri, headers, body).await.ok_or(StatusCode::BAD_GATEWAY)
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (port, router) =
        (listener.local_addr()?.port(), Router::new().fallback(handler).layer(DefaultBodyLimit::disable()));
    tokio::select! {
        outcome = work(port) => outcome?,
        outcome = axum::serve(listener, router) => outcome?,
    }
    let mut exchanges = std::mem::take(&mut *exchanges.lock().expect("nothing panics under it"));
    exchanges.sort_by_key(|it| it.after);
    Ok(Recording::Http(exchanges))
}

/// As [`of_http`]. `work` must end the process that it has connected.
pub(super) async fn of_redis(upstream: u16, work: impl AsyncFnOnce(u16) -> Result<()>) -> Result<Recording> {
    let relay = async |mut client: TcpStream| {
        let (mut server, mut sent) = (TcpStream::connect((Ipv4Addr::LOCALHOST, upstream)).await?, Vec::new());
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((mut requests, mut to_client), (mut answers, mut to_server)) = (client.split(), server.split());
        let forward = async {
            while let Ok(length @ 1..) = requests.read_buf(&mut sent).await {
                to_server.write_all(&sent[sent.len() - length..]).await?;
            }
            to_server.shutdown().await
        };
        tokio::try_join!(forward, tokio::io::copy(&mut answers, &mut to_client))?;
        anyhow::Ok(sent)
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let clients = futures::stream::poll_fn(|context| listener.poll_accept(context).map(Some));
    let mut working = std::pin::pin!(work(listener.local_addr()?.port()));
    let mut clients = clients.take_until(&mut working);
    let sent = (&mut clients).map(async |client| relay(client?.0).await).buffered(64).try_collect().await?;
    clients.take_result().transpose()?;
    Ok(Recording::Redis(sent))
}

impl Recording {
    pub(super) fn requests(&self) -> Option<usize> {
        if let Self::Http(exchanges) = self { Some(exchanges.len()) } else { None }
    }

    /// Requests over HTTP overlap as canal's did. Those for Redis are sent without waiting for any answer.
    pub(super) async fn replay(&self, port: u16) -> Result<Duration> {
        let (client, started) = (canal_harness::http(), Instant::now());
        match self {
            Self::Http(exchanges) => {
                let mut pending = FuturesUnordered::new();
                for (sent, exchange) in exchanges.iter().enumerate() {
                    while sent - pending.len() < exchange.after {
                        pending.try_next().await?;
                    }
                    pending.push(exchange.replay(&client));
                }
                pending.try_collect::<()>().await?;
            }
            Self::Redis(connections) => {
                for sent in connections {
                    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
                    let ((mut answers, mut requests), mut nowhere) = (server.split(), tokio::io::sink());
                    let send = async {
                        requests.write_all(sent).await?;
                        requests.shutdown().await
                    };
                    tokio::try_join!(send, tokio::io::copy(&mut answers, &mut nowhere))?;
                }
            }
        }
        Ok(started.elapsed())
    }
}

impl Exchange {
    async fn replay(&self, client: &reqwest::Client) -> Result<()> {
        let mut reply = client.execute(self.request.try_clone().expect("its body is no stream")).await?;
        ensure!(reply.status() == self.status, "{} now answers {}", self.request.url(), reply.status());
        while reply.chunk().await?.is_some() {}
        Ok(())
    }
}
