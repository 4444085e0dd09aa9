//! Nodes that are written only at the version that we know, so that two owners cannot both succeed.

use std::collections::BTreeMap;

use canal_cluster::{Connection, Error as Fault, Lifetime};

use crate::{Error, Result};

pub(super) struct Nodes {
    pub(super) connection: Connection,
    pub(super) root: String,
    /// Data and version, by the path below the root.
    known: BTreeMap<String, (Vec<u8>, i32)>,
    /// The last write, until its answer has come.
    doubt: Option<(String, Vec<u8>)>,
}

impl Nodes {
    pub(super) fn new(connection: Connection, root: String) -> Self {
        Self { connection, root, known: BTreeMap::new(), doubt: None }
    }

    pub(super) fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    pub(super) fn get(&self, name: &str) -> Option<&[u8]> {
        self.known.get(name).map(|(data, _)| &**data)
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.known.keys().cloned().collect()
    }

    pub(super) fn damaged(&self, name: &str, cause: impl ToString, remedy: &'static str) -> Error {
        Error::Damaged {
            path: format!("ZooKeeper's {}", self.path(name)).into(),
            cause: cause.to_string(),
            remedy,
        }
    }

    pub(super) async fn load(&mut self, name: &str) -> Result<()> {
        let node = self.connection.get(&self.path(name)).await?;
        self.known.extend(node.map(|node| (name.to_owned(), (node.data, node.version))));
        Ok(())
    }

    /// Writes each node again as it is, which outdates the versions that an earlier owner knows.
    pub(super) async fn fence(&mut self) -> Result<()> {
        for (name, (data, _)) in self.known.clone() {
            self.write(&name, data).await?;
        }
        Ok(())
    }

    /// Finds out whether a write that got no answer was made.
    pub(super) async fn settle(&mut self) -> Result<()> {
        let Some((name, sent)) = &self.doubt else { return Ok(()) };
        let version = self.known.get(name).map_or(0, |(_, version)| version.wrapping_add(1));
        if self
            .connection
            .get(&self.path(name))
            .await?
            .is_some_and(|node| node.version == version && node.data == *sent)
        {
            self.known.insert(name.clone(), (sent.clone(), version));
        }
        self.doubt = None;
        Ok(())
    }

    pub(super) async fn put(&mut self, name: &str, data: Vec<u8>) -> Result<()> {
        if self.get(name) == Some(&data) { Ok(()) } else { self.write(name, data).await }
    }

    async fn write(&mut self, name: &str, data: Vec<u8>) -> Result<()> {
        let path = self.path(name);
        self.doubt = Some((name.to_owned(), data.clone()));
        let written = match self.known.get(name) {
            Some((_, version)) => self.connection.set(&path, &data, Some(*version)).await,
            None => self.connection.create(&path, &data, Lifetime::Persistent).await.map(|()| 0),
        };
        self.known.insert(name.to_owned(), (data, written.map_err(conflict)?));
        self.doubt = None;
        Ok(())
    }

    pub(super) async fn remove(&mut self, name: &str) -> Result<()> {
        if let Some((_, version)) = self.known.get(name) {
            self.connection.delete(&self.path(name), Some(*version)).await.map_err(conflict)?;
            self.known.remove(name);
        }
        Ok(())
    }
}

fn conflict(fault: Fault) -> Error {
    match fault {
        Fault::Changed(path) | Fault::Exists(path) | Fault::Missing(path) => {
            Error::Overwritten(format!("ZooKeeper's {path}"))
        }
        other => other.into(),
    }
}
