//! Tells a snapshot and the status which server a stream reads, and how far it has come.

use std::sync::Arc;

use canal_common::Waits;
use canal_protocol::Position;
use tokio::sync::watch;

use crate::link::{Connection, ServerFacts};
use crate::log::DumpWatch;
use crate::{Error, Result, ServerIdentity, SourceSettings};

/// The server that a stream has connected to. Each new connection makes a new one.
pub(crate) struct ConnectedServer {
    pub(crate) node: Arc<SourceSettings>,
    pub(crate) facts: ServerFacts,
    pub(crate) waits: Waits,
}

impl ConnectedServer {
    /// One more connection to the same server. Any error is transient.
    pub(crate) async fn connect(&self) -> Result<Connection> {
        Connection::open(&self.node).await.map_err(Error::transient)
    }
}

pub(crate) struct ReadPosition {
    pub(crate) server: Arc<ConnectedServer>,
    /// Unlike a checkpoint, this also passes the events that belong to no transaction.
    pub(crate) reached: Position,
}

/// Empty until the stream has connected.
#[derive(Clone, Default)]
pub struct PositionWatch {
    read: watch::Sender<Option<ReadPosition>>,
    waits: Waits,
    pub(crate) dump: DumpWatch,
}

impl PositionWatch {
    /// The number of the dump that the stream follows, if any. Streams that share a dump have the same.
    pub fn dump(&self) -> Option<u64> {
        self.dump.number()
    }

    /// What the stream and its snapshot are waiting for.
    pub fn waits(&self) -> &Waits {
        &self.waits
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Option<ReadPosition>> {
        self.read.subscribe()
    }

    pub(crate) fn connected(&self, node: Arc<SourceSettings>, facts: ServerFacts, reached: Position) {
        let server = Arc::new(ConnectedServer { node, facts, waits: self.waits.clone() });
        self.read.send_replace(Some(ReadPosition { server, reached }));
    }

    /// How far the stream has come, if it reads `server`.
    pub fn reached(&self, server: &ServerIdentity) -> Option<Position> {
        let read = self.read.borrow();
        read.as_ref().filter(|it| it.server.facts.identity == *server).map(|it| it.reached.clone())
    }

    /// Waits until the stream has yielded all that its server has logged by now.
    pub async fn catch_up(&self) -> Result<()> {
        let mut read = self.subscribe();
        let server =
            read.wait_for(Option::is_some).await.ok().and_then(|it| Some(it.as_ref()?.server.clone()));
        let Some(server) = server else { return Ok(()) };
        let end = server.connect().await?.binlog_end().await?;
        let reached = read.wait_for(|read| read.as_ref().is_some_and(|it| it.reached >= end)).await;
        reached.map(drop).map_err(Error::transient)
    }

    /// Every transaction before `position` has been yielded.
    pub(crate) fn reach(&self, position: &Position) {
        self.read.send_if_modified(|read| {
            let behind = read.as_mut().filter(|read| read.reached < *position);
            behind.map(|read| read.reached = position.clone()).is_some()
        });
    }
}
