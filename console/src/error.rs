//! Why a request is refused.

use std::fmt;

use canal_instance_manager::{ConfigError, Warning};
use canal_web::Refusal;
use serde::Serialize;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    NotFound(String),
    /// The request does not fit what is stored now.
    #[error("{0}")]
    Conflict(String),
    #[error(
        "{id} has been changed meanwhile, and is now at {version}; look at that version, and then try again"
    )]
    Stale { id: String, version: u64 },
    /// The edit parts an instance from its cursors.
    #[error("{0}")]
    NeedsForce(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    BadText(Problem),
    #[error("{}", .0.1)]
    Unreadable(Refusal),
    /// A node does not answer, or refuses.
    #[error("{0}")]
    Node(String),
    #[error("the manager has failed: {0}; check its disk, and restart it")]
    Internal(String),
}

impl Error {
    pub(crate) fn internal(cause: impl fmt::Display) -> Self {
        let error = Self::Internal(cause.to_string());
        tracing::error!("{error}");
        error
    }
}

/// An error or a warning about a text. It holds no secret.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Problem {
    /// The text, as in `instances/orders`.
    pub origin: String,
    pub line: Option<usize>,
    pub key: Option<String>,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))?;
        self.key.as_ref().map_or(Ok(()), |key| write!(f, ": {key}"))?;
        write!(f, ": {}", self.message)
    }
}

macro_rules! problem_from {
    ($($type:ty),*) => {$(
        impl From<&$type> for Problem {
            fn from(it: &$type) -> Self {
                let key = it.key().map(str::to_owned);
                Self { origin: it.origin().to_owned(), line: it.line(), key, message: it.message().to_owned() }
            }
        }
    )*};
}
problem_from!(ConfigError, Warning);

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::BadText(problem)
    }
}
