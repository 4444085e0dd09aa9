//! The head of the schema history as a node, and its parts as that node's children.

use canal_cluster::Lifetime;

use super::nodes::Nodes;
use crate::parts::Parts;
use crate::{Error, Result};

pub(super) const HEAD: &str = "history";
const REMEDY: &str =
    "delete it with its children: the cursors stay, and definitions are read from the server again";

fn path_of(nodes: &Nodes, part: &str) -> String {
    nodes.path(&format!("{HEAD}/{part}"))
}

impl Parts for Nodes {
    fn head(&self) -> Option<&[u8]> {
        self.get(HEAD)
    }

    async fn set_head(&mut self, head: String) -> Result<()> {
        self.put(HEAD, head.into_bytes()).await
    }

    async fn part_names(&self) -> Result<Vec<String>> {
        Ok(self.connection.children(&self.path(HEAD)).await?)
    }

    async fn part(&self, part: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.connection.get(&path_of(self, part)).await?.map(|node| node.data))
    }

    async fn add_part(&mut self, part: &str, bytes: &[u8]) -> Result<()> {
        Ok(self.connection.create(&path_of(self, part), bytes, Lifetime::Persistent).await?)
    }

    async fn remove_part(&mut self, part: &str) -> Result<()> {
        Ok(self.connection.delete(&path_of(self, part), None).await?)
    }

    fn damage(&self, cause: impl ToString) -> Error {
        self.damaged(HEAD, cause, REMEDY)
    }
}
