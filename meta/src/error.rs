use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is in use by another process; stop that one, or give this one its own data folder", .0.display())]
    InUse(PathBuf),
    #[error("cannot {action} {}: {cause}; what was saved before is intact. Check the disk's space and the folder's rights", path.display())]
    Io { action: &'static str, path: PathBuf, cause: std::io::Error },
    #[error("the folder {} is gone, so cursors cannot be saved; make it again, or keep them in a storage.dir that deployments leave alone", .0.display())]
    Gone(PathBuf),
    #[error("{} cannot be used: {cause}. It was left as it is; {remedy}", path.display())]
    Damaged { path: PathBuf, cause: String, remedy: &'static str },
    #[error("{destination} is run by the server at {owner}")]
    Owned { destination: String, owner: String },
    #[error(
        "somebody else has changed {0}, so it is not overwritten; the instance must start again to read it"
    )]
    Overwritten(String),
    #[error("{0}; what was saved before is intact")]
    Unreachable(String),
    #[error("{0}; what was saved before is intact")]
    ZooKeeper(#[from] canal_cluster::Error),
}
