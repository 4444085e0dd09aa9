//! Reading nodes, and learning when to read them again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::Notify;

use crate::{Connection, Lifetime, Node, Result, lock};

/// Who waits for which path.
#[derive(Default)]
pub(crate) struct Watches(Mutex<HashMap<String, Vec<Weak<Notify>>>>);

impl Watches {
    /// Wakes those who wait for `path`, or all.
    pub(crate) fn fire(&self, path: Option<&str>) {
        let mut watches = lock(&self.0);
        let fired = match path {
            Some(path) => watches.remove(path).unwrap_or_default(),
            None => watches.drain().flat_map(|(_, waiting)| waiting).collect(),
        };
        fired.iter().filter_map(Weak::upgrade).for_each(|waiting| waiting.notify_one());
    }
}

/// Reads through one connection, and remembers what it has read.
pub struct Watch {
    connection: Connection,
    changed: Arc<Notify>,
}

impl Watch {
    pub fn new(connection: &Connection) -> Self {
        Self { connection: connection.clone(), changed: Arc::default() }
    }

    pub async fn get(&self, path: &str) -> Result<Option<Node>> {
        self.observe(path).await?;
        self.connection.get(path).await
    }

    pub async fn children(&self, path: &str) -> Result<Vec<String>> {
        self.observe(path).await?;
        self.connection.list(path, true).await
    }

    /// Makes `path` an ephemeral of this connection that holds `data`. One of an earlier session is left
    /// to expire, which is a change.
    pub async fn maintain(&self, path: &str, data: &[u8]) -> Result<()> {
        match self.get(path).await? {
            None => self.connection.create(path, data, Lifetime::Ephemeral).await,
            Some(node) if node.data != data && self.connection.owns(&node).await? => {
                self.connection.set(path, data, Some(node.version)).await.map(drop)
            }
            Some(_) => Ok(()),
        }
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    async fn observe(&self, path: &str) -> Result<()> {
        {
            let (mut watches, me) = (lock(&self.connection.watches().0), Arc::downgrade(&self.changed));
            let waiting = watches.entry(path.to_owned()).or_default();
            waiting.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&me));
            waiting.push(me);
        }
        self.connection.observe(path).await
    }

    /// Returns when something that was read may have changed, which includes a new socket and the
    /// connection's end. Each reading is good for one such return.
    pub async fn changed(&self) {
        tokio::select!(() = self.changed.notified() => {}, () = self.connection.ended() => {});
    }
}
