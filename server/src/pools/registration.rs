//! Puts a database server on a list in ZooKeeper, as Druid's `ZookeeperNodeRegister` does.

use std::time::Duration;

use canal_cluster::{Connection, Ensemble, Session, Watch};
use canal_source::{Address, Secret};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::druid;
use super::zookeeper::{RETRY, check_path};
use crate::{Error, Result};

/// After this, a withdrawal is left to the session's expiry.
const WITHDRAWAL_PATIENCE: Duration = Duration::from_secs(10);

/// What a list in ZooKeeper says about one database server.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NodeEntry {
    /// The name of its child.
    pub name: String,
    /// The prefix of its keys, which listeners must share.
    pub prefix: String,
    /// Where it listens.
    pub address: Address,
    /// The default database at login.
    pub database: Option<String>,
    /// Its own account and password, which whoever may read the path can see.
    pub login: Option<(String, Secret)>,
}

/// Keeps a [`NodeEntry`] in place, through any number of ZooKeeper sessions. Dropping it withdraws the entry.
#[derive(Debug)]
#[must_use = "dropping it withdraws the entry"]
pub struct Registration {
    held: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl NodeEntry {
    /// The server at `address`, to be logged in to with each instance's own account.
    pub fn new(name: impl Into<String>, address: Address) -> Self {
        Self { name: name.into(), prefix: String::new(), address, database: None, login: None }
    }

    /// Makes this an ephemeral child of `path`. It waits for ZooKeeper, and for another holder of the name to go.
    pub async fn register(&self, ensemble: &Ensemble, path: &str) -> Result<Registration> {
        let path = format!("{path}/{}", self.name);
        check_path(&path).map_err(Error::invalid)?;
        if self.name.contains('/') {
            return Err(Error::invalid("a node's name may have no slash"));
        }
        let (port, login) = (self.address.port.to_string(), self.login.as_ref());
        let fields = [
            ("host", Some(&*self.address.host)),
            ("port", Some(&*port)),
            ("database", self.database.as_deref()),
            ("username", login.map(|(user, _)| &**user)),
            ("password", login.map(|(_, password)| password.expose())),
        ];
        let (data, session) = (druid::child_data(&self.prefix, &fields), Session::shared(ensemble));
        let ((held, released), (placed, outcome)) = (oneshot::channel(), oneshot::channel());
        let task = tokio::spawn(async move {
            tokio::select!(_ = released => {}, () = maintain(&session, &path, &data, placed) => {});
            let withdraw = async { session.connection().await.withdraw(&path).await };
            let _ = tokio::time::timeout(WITHDRAWAL_PATIENCE, withdraw).await;
        });
        outcome.await.map_err(Error::invalid)?.map_err(Error::invalid)?;
        Ok(Registration { held, task })
    }
}

impl Registration {
    /// Withdraws the entry, and waits up to 10 s for ZooKeeper to confirm that.
    pub async fn withdraw(self) {
        drop(self.held);
        let _ = self.task.await;
    }
}

type Outcome = Result<(), canal_cluster::Error>;

/// `placed` is told of the first success, or of a refusal that comes before it.
async fn maintain(session: &Session, path: &str, data: &[u8], placed: oneshot::Sender<Outcome>) {
    use canal_cluster::Error::{Disconnected, Ended, Exists};
    let mut placed = Some(placed);
    loop {
        let connection = session.connection().await;
        let watch = Watch::new(&connection);
        let outcome = async {
            watch.maintain(path, data).await?;
            is_ours(&connection, path).await
        }
        .await;
        if !matches!(outcome, Ok(false) | Err(Disconnected | Ended | Exists(_)))
            && let Some(placed) = placed.take()
        {
            let _ = placed.send(outcome.clone().map(drop));
        }
        match outcome {
            Ok(_) => watch.changed().await,
            Err(_) => tokio::time::sleep(RETRY).await,
        }
    }
}

async fn is_ours(connection: &Connection, path: &str) -> Result<bool, canal_cluster::Error> {
    match connection.get(path).await? {
        Some(node) => connection.owns(&node).await,
        None => Ok(false),
    }
}
