//! What a stream's reader tells a snapshot: which server it reads, and how far it has handed over.

use std::sync::Arc;
use std::time::Duration;

use canal_protocol::Position;
use tokio::sync::watch;

use crate::link::{Connection, ServerFacts};
use crate::{Error, Result, ServerIdentity, SourceSettings};

/// One connection of a stream.
pub(crate) struct Link {
    pub(super) node: Arc<SourceSettings>,
    pub(super) facts: ServerFacts,
}

impl Link {
    /// One more connection to the same server, whose answers may take `patience`. Any error is transient.
    pub(super) async fn connect(&self, patience: Duration) -> Result<Connection> {
        let node = &*self.node;
        let patient = SourceSettings { timeout: node.timeout.max(patience), ..node.clone() };
        let opened = tokio::time::timeout(node.timeout, Connection::open(&patient)).await;
        let connection =
            opened.map_err(|_| Error::transient("the server does not answer"))?.map_err(Error::transient)?;
        if connection.facts.identity != self.facts.identity {
            return Err(Error::transient(format_args!(
                "{} is not the server that the stream reads",
                node.node.address
            )));
        }
        Ok(connection)
    }
}

pub(crate) struct Vantage {
    pub(super) link: Arc<Link>,
    /// Unlike a checkpoint, this also passes the events that belong to no transaction.
    pub(super) reached: Position,
}

#[derive(Clone, Default)]
pub struct Lookout(pub(super) watch::Sender<Option<Vantage>>);

impl Lookout {
    pub(crate) fn connected(&self, node: Arc<SourceSettings>, facts: ServerFacts, reached: Position) -> Self {
        self.0.send_replace(Some(Vantage { link: Arc::new(Link { node, facts }), reached }));
        self.clone()
    }

    /// How far the stream has come, if it reads `server`.
    pub fn reached(&self, server: &ServerIdentity) -> Option<Position> {
        self.0.borrow().as_ref().filter(|it| it.link.facts.identity == *server).map(|it| it.reached.clone())
    }

    /// Every transaction before `position` has been yielded.
    pub(crate) fn reach(&self, position: &Position) {
        self.0.send_if_modified(|vantage| {
            let behind = vantage.as_mut().filter(|vantage| vantage.reached < *position);
            behind.map(|vantage| vantage.reached = position.clone()).is_some()
        });
    }
}
