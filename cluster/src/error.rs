use crate::MAX_NODE_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A write may or may not have been made.
    #[error("the link to ZooKeeper is down")]
    Disconnected,
    #[error("the session with the cluster has ended")]
    Ended,
    #[error("ZooKeeper's {0} is not there")]
    Missing(String),
    #[error("ZooKeeper's {0} is there already")]
    Exists(String),
    #[error("ZooKeeper's {0} has children")]
    NotEmpty(String),
    #[error("somebody else has changed ZooKeeper's {0}")]
    Changed(String),
    #[error("ZooKeeper refuses access to {0}; check the ZooKeeper user and password, and that node's ACL")]
    Forbidden(String),
    #[error("{1} bytes do not fit ZooKeeper's {0}, which may hold {MAX_NODE_BYTES}")]
    TooLarge(String, usize),
    #[error("ZooKeeper fails on {0}: {1}")]
    Other(String, String),
    /// Of another coordinator than ZooKeeper.
    #[error("{0}")]
    Failed(String),
}
