//! Canal's tree: its paths, and what its `running` nodes hold.

use serde::{Deserialize, Serialize};

use crate::Node;

pub const ROOT: &str = "/otter/canal";

pub fn destination(name: &str) -> String {
    format!("{ROOT}/destinations/{name}")
}

/// The parent of the servers that run a destination or are ready to. Under [`ROOT`], of all servers.
pub fn cluster(parent: &str) -> String {
    format!("{parent}/cluster")
}

/// The node of the active server, or under a client id that of the active client.
pub fn running(parent: &str) -> String {
    format!("{parent}/running")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Running {
    /// An operator writes `false` to force a handover.
    pub active: Option<bool>,
    pub address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<i16>,
}

impl Running {
    /// What cannot be read names nobody, but still holds the place.
    pub fn of(node: &Node) -> Self {
        serde_json::from_slice(&node.data).unwrap_or_default()
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}
