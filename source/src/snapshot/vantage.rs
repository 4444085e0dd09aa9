//! What a stream's reader tells a snapshot: which server it reads, and how far it has handed over.

use std::sync::Arc;

use canal_protocol::Position;
use tokio::sync::watch;

use crate::link::ServerFacts;
use crate::{ServerIdentity, SourceSettings};

/// One connection of a stream.
pub(crate) struct Link {
    pub(super) node: Arc<SourceSettings>,
    pub(super) facts: ServerFacts,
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
