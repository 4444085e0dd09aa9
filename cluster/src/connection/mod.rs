//! One of ZooKeeper's sessions, across any number of sockets.

mod lease;

use std::sync::Arc;
use std::time::Duration;

use canal_common::ComputingMap;
use tokio::sync::{Mutex, OnceCell, OwnedMutexGuard, watch};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;
use zookeeper_async::{Acl, CreateMode, Stat, ZkError, ZkResult, ZooKeeper};

use self::lease::Liveness;
use crate::relay::Relay;
use crate::tree::ROOT;
use crate::watch::Watches;
use crate::{Error, Lease, Result};

/// A server hangs up on a request of over 1 MiB, its path and framing included.
pub const MAX_NODE_BYTES: usize = 1_000_000;

/// Paths are absolute, within the chroot. A call waits while the socket is being replaced.
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    client: ZooKeeper,
    relay: Relay,
    chroot: String,
    acl: Vec<Acl>,
    timeout: Duration,
    liveness: watch::Sender<Liveness>,
    lease: Lease,
    watches: Arc<Watches>,
    session_id: OnceCell<i64>,
    claims: ComputingMap<String, Mutex<()>>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub data: Vec<u8>,
    pub version: i32,
    /// The transaction that made it, which tells it from other nodes of the same path.
    pub created: i64,
    session_id: i64,
}

#[derive(Clone, Copy, Debug)]
pub enum Lifetime {
    Persistent,
    Ephemeral,
}

impl Connection {
    async fn call<T, F: Future<Output = ZkResult<T>>>(
        &self,
        path: &str,
        request: impl FnOnce(String) -> F,
    ) -> Result<T> {
        self.ready().await?;
        let answer =
            request(format!("{}{path}", self.0.chroot)).with_subscriber(NoSubscriber::default()).await;
        // The answer may be that of a session which the library has opened on its own.
        if self.has_ended() {
            return Err(Error::Ended);
        }
        let path = path.to_owned();
        answer.map_err(|error| match error {
            ZkError::ConnectionLoss | ZkError::SessionMoved | ZkError::SessionExpired => Error::Disconnected,
            ZkError::NoNode => Error::Missing(path),
            ZkError::NodeExists => Error::Exists(path),
            ZkError::NotEmpty => Error::NotEmpty(path),
            ZkError::BadVersion => Error::Changed(path),
            ZkError::NoAuth | ZkError::AuthFailed | ZkError::InvalidACL => Error::Forbidden(path),
            other => Error::Other(path, other.to_string()),
        })
    }

    pub async fn get(&self, path: &str) -> Result<Option<Node>> {
        let read = self.call(path, async |path| self.0.client.get_data(&path, false).await).await;
        let node = |(data, stat): (_, Stat)| Node {
            data,
            version: stat.version,
            created: stat.czxid,
            session_id: stat.ephemeral_owner,
        };
        Ok(if_present(read)?.map(node))
    }

    /// In order; none if `path` is not there.
    pub async fn children(&self, path: &str) -> Result<Vec<String>> {
        self.list(path, false).await
    }

    pub(crate) async fn list(&self, path: &str, is_watched: bool) -> Result<Vec<String>> {
        let listed = self.call(path, async |path| self.0.client.get_children(&path, is_watched).await).await;
        let mut names = if_present(listed)?.unwrap_or_default();
        names.sort();
        Ok(names)
    }

    /// Has the next creation, change or deletion of `path` reported.
    pub(crate) async fn observe(&self, path: &str) -> Result<()> {
        self.call(path, async |path| self.0.client.exists(&path, true).await).await.map(drop)
    }

    pub(crate) fn watches(&self) -> &Watches {
        &self.0.watches
    }

    /// Makes missing parents too. The new node has version 0.
    pub async fn create(&self, path: &str, data: &[u8], lifetime: Lifetime) -> Result<()> {
        check_size(path, data)?;
        let (client, acl) = (&self.0.client, &self.0.acl);
        let mode = if matches!(lifetime, Lifetime::Ephemeral) {
            CreateMode::Ephemeral
        } else {
            CreateMode::Persistent
        };
        let create = async |path: String| {
            match client.create(&path, data.to_vec(), acl.clone(), mode).await {
                Err(ZkError::NoNode) => {}
                done => return done,
            }
            for end in 1..path.len() {
                if path.as_bytes()[end] == b'/' && client.exists(&path[..end], false).await?.is_none() {
                    match client.create(&path[..end], Vec::new(), acl.clone(), CreateMode::Persistent).await {
                        Ok(_) | Err(ZkError::NodeExists) => {}
                        failed => return failed,
                    }
                }
            }
            client.create(&path, data.to_vec(), acl.clone(), mode).await
        };
        self.call(path, create).await.map(drop)
    }

    /// Returns the new version. With `version`, only if that is still the node's.
    pub async fn set(&self, path: &str, data: &[u8], version: Option<i32>) -> Result<i32> {
        check_size(path, data)?;
        Ok(self
            .call(path, async |path| self.0.client.set_data(&path, data.to_vec(), version).await)
            .await?
            .version)
    }

    /// A node that is not there is no error.
    pub async fn delete(&self, path: &str, version: Option<i32>) -> Result<()> {
        if_present(self.call(path, async |path| self.0.client.delete(&path, version).await).await).map(drop)
    }

    /// Deletes `path` if it is an ephemeral of this connection.
    pub async fn withdraw(&self, path: &str) -> Result<()> {
        match self.get(path).await? {
            Some(node) if self.owns(&node).await? => self.delete(path, None).await,
            _ => Ok(()),
        }
    }

    /// Tells apart those in this process who compete for `path`, as ZooKeeper cannot.
    pub(crate) fn claim(&self, path: &str) -> Option<OwnedMutexGuard<()>> {
        let turn = self.0.claims.get_or_build(path.to_owned(), || Ok::<_, Error>(Arc::default()));
        turn.ok()?.try_lock_owned().ok()
    }

    /// Whether `node` is an ephemeral of this connection.
    pub async fn owns(&self, node: &Node) -> Result<bool> {
        // The library keeps the session's id to itself, but a node of ours shows it.
        let find = async || {
            let path = format!("{ROOT}/session-{:x}", fastrand::u128(..));
            self.create(&path, &[], Lifetime::Ephemeral).await?;
            let node = self.get(&path).await?.ok_or_else(|| Error::Missing(path.clone()))?;
            self.delete(&path, None).await.map(|()| node.session_id)
        };
        Ok(*self.0.session_id.get_or_try_init(find).await? == node.session_id)
    }
}

fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Missing(_)) => Ok(None),
        result => result.map(Some),
    }
}

fn check_size(path: &str, data: &[u8]) -> Result<()> {
    if data.len() > MAX_NODE_BYTES { Err(Error::TooLarge(path.to_owned(), data.len())) } else { Ok(()) }
}
