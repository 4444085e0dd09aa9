use std::io;
use std::time::Duration;

/// Why a call failed. [`Error::is_fatal`] tells whether the client is still usable.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server refused the login or the request.
    #[error("the server refused with error {code}: {message}")]
    #[non_exhaustive]
    Server {
        /// The server's code, such as 400.
        code: i32,
        /// The server's explanation.
        message: String,
    },

    /// An earlier ack or rollback failed. The server answers those only when they fail, so the news comes
    /// with a later call. That call can be repeated, and loses nothing.
    #[error("an earlier ack or rollback was refused with error {code}: {message}")]
    #[non_exhaustive]
    AckFailed {
        /// The server's code, such as 400.
        code: i32,
        /// The server's explanation.
        message: String,
    },

    /// An entry in a batch is malformed.
    #[error("malformed entry: {0}")]
    Decode(#[from] prost::DecodeError),

    /// The server cannot be reached.
    #[error("cannot connect to {address}: {cause}")]
    #[non_exhaustive]
    Connect {
        /// The address that was tried.
        address: String,
        /// What the system reported.
        cause: io::Error,
    },

    /// The server's certificate is refused, or TLS cannot be used for another lasting reason.
    #[error("TLS cannot be used: {0}")]
    Tls(String),

    /// The connection broke, or the server closed it.
    #[error("lost the connection: {0}")]
    Io(io::Error),

    /// The server was silent for this long.
    #[error("no answer from the server in {0:?}")]
    Timeout(Duration),

    /// The peer sent something that Canal's protocol does not allow.
    #[error("the peer does not speak Canal's protocol: {0}")]
    Protocol(String),

    /// A cluster has no server for this client just now. The call can be repeated.
    #[error("the cluster is not available: {0}")]
    Unavailable(String),

    /// An earlier fatal error closed this client.
    #[error("an earlier error closed this client; connect again")]
    Closed,
}

impl Error {
    /// Whether the connection is gone. A new one resumes after the last acknowledged batch.
    pub fn is_fatal(&self) -> bool {
        !matches!(self, Self::Server { .. } | Self::AckFailed { .. } | Self::Decode(_) | Self::Unavailable(_))
    }

    pub(crate) fn tls(cause: impl ToString) -> Self {
        Self::Tls(cause.to_string())
    }

    pub(crate) fn protocol(cause: impl ToString) -> Self {
        Self::Protocol(cause.to_string())
    }
}
