use std::fmt;
use std::time::Duration;

use canal_model::{Address, Secret};
use canal_tls::TlsSettings;

/// The MySQL or MariaDB database in which a cluster meets and keeps its checkpoints. It must have one writable
/// primary at a time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClusterDatabase {
    /// Where the primary is.
    pub address: Address,
    /// An account that may create and write tables in the database.
    pub user: String,
    /// Its password.
    pub password: Secret,
    /// The database's name. It is created if it is missing.
    pub name: String,
    /// Whether to encrypt the link, and what to verify.
    pub tls: TlsSettings,
    /// How long a silent server keeps its destinations. All servers need the same.
    pub lease: Duration,
}

impl ClusterDatabase {
    /// No TLS, and a lease of 3 s.
    pub fn new(
        address: Address,
        user: impl Into<String>,
        password: impl Into<Secret>,
        name: impl Into<String>,
    ) -> Self {
        let (user, password, name) = (user.into(), password.into(), name.into());
        Self { address, user, password, name, tls: TlsSettings::default(), lease: Duration::from_secs(3) }
    }
}

impl fmt::Display for ClusterDatabase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the cluster's database {}/{}", self.address, self.name)
    }
}
