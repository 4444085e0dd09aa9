//! A destination's cursors and schema history in ZooKeeper, under `/otter/canal/destinations/<name>`.

mod cursors;
mod history;
mod nodes;

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::time::Duration;

use canal_cluster::tree::{self, Running};
use canal_cluster::{Connection, Ensemble, Session, Tenure};
use tokio::runtime::Handle;

use self::nodes::Nodes;
use crate::backend::{Backend, HISTORY};
use crate::{Error, Result, parts};

const PATIENCE: Duration = Duration::from_secs(15);

/// Every call blocks, so it belongs on one of Tokio's blocking threads.
pub(crate) struct Tree {
    destination: String,
    session: Session,
    tenure: Option<Tenure>,
    nodes: RefCell<Option<Nodes>>,
    /// A node that somebody else has written. No later call can succeed.
    overwritten: OnceCell<String>,
}

impl Tree {
    /// With a `tenure`, shuts out every earlier owner. Without, refuses a destination that has an owner.
    pub(crate) fn open(ensemble: &Ensemble, destination: &str, tenure: Option<Tenure>) -> Result<Self> {
        let is_owner = tenure.is_some();
        let tree = Self::new(ensemble, destination, tenure);
        tree.with_nodes(async |nodes| {
            if !is_owner && let Some(node) = nodes.connection.get(&tree::running(&nodes.root)).await? {
                return Err(Error::Owned {
                    destination: destination.to_owned(),
                    owner: Running::of(&node).address,
                });
            }
            cursors::load(nodes).await?;
            nodes.load(history::HEAD).await?;
            if is_owner { nodes.fence().await } else { Ok(()) }
        })?;
        Ok(tree)
    }

    /// For reading only, beside any owner.
    pub(crate) fn peek(ensemble: &Ensemble, destination: &str) -> Result<Self> {
        let tree = Self::new(ensemble, destination, None);
        tree.with_nodes(async |nodes| {
            cursors::load(nodes).await?;
            nodes.load(history::HEAD).await
        })?;
        Ok(tree)
    }

    fn new(ensemble: &Ensemble, destination: &str, tenure: Option<Tenure>) -> Self {
        let (destination, session) = (destination.to_owned(), Session::shared(ensemble));
        Self { destination, session, tenure, nodes: RefCell::default(), overwritten: OnceCell::new() }
    }

    /// Repeats `work` after each loss of the socket.
    fn with_nodes<T>(&self, work: impl AsyncFn(&mut Nodes) -> Result<T>) -> Result<T> {
        if let Some(path) = self.overwritten.get() {
            return Err(Error::Overwritten(path.clone()));
        }
        let slot = &mut *self.nodes.borrow_mut();
        let attempts = async {
            loop {
                let connection = match &self.tenure {
                    Some(tenure) => match tenure.token::<Connection>() {
                        Some(connection) if tenure.secured().await => connection.clone(),
                        _ => return Err(canal_cluster::Error::Ended.into()),
                    },
                    None => self.session.connection().await,
                };
                let nodes = slot.get_or_insert_with(|| {
                    Nodes::new(connection.clone(), tree::destination(&self.destination))
                });
                nodes.connection = connection;
                let attempt = async {
                    nodes.settle().await?;
                    work(nodes).await
                };
                match attempt.await {
                    Err(Error::ZooKeeper(canal_cluster::Error::Disconnected)) => {}
                    done => return done,
                }
            }
        };
        let outcome = Handle::current().block_on(async { tokio::time::timeout(PATIENCE, attempts).await });
        if let Ok(Err(Error::Overwritten(path))) = &outcome {
            self.overwritten.get_or_init(|| path.clone());
            self.tenure.iter().for_each(Tenure::start_over);
        }
        outcome.unwrap_or_else(|_| {
            Err(Error::Unreachable(
                self.session.outage().unwrap_or_else(|| "ZooKeeper is too slow".to_owned()),
            ))
        })
    }
}

impl Backend for Tree {
    fn path_of(&self, name: &str) -> PathBuf {
        let node = if name == HISTORY { history::HEAD } else { "*/cursor" };
        format!("ZooKeeper's {}/{node}", tree::destination(&self.destination)).into()
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.with_nodes(async |nodes| match name {
            HISTORY => parts::read(nodes).await,
            _ => cursors::read(nodes, &self.destination).map(Some),
        })
    }

    fn replace(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.with_nodes(async |nodes| match name {
            HISTORY => parts::replace(nodes, bytes).await,
            _ => cursors::write(nodes, bytes).await,
        })
    }

    fn begin_first_save(&mut self) -> Result<()> {
        self.with_nodes(async |nodes| nodes.put(cursors::FIRST_SAVE, Vec::new()).await)
    }

    fn is_in_first_save(&self) -> bool {
        self.nodes.borrow().as_ref().is_some_and(|nodes| nodes.get(cursors::FIRST_SAVE).is_some())
    }

    /// An append whose fate was not known may be made twice, which a history does not mind.
    fn append_at(&self, _: &str, _: u64, bytes: &[u8]) -> Result<()> {
        self.with_nodes(async |nodes| parts::append(nodes, bytes).await)
    }
}
