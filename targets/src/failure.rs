/// Why a step at the target has not worked. The text reaches the status, so it holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    /// The network, a restart, a deadlock, a full disk or a refused login.
    #[error("{0}")]
    Transient(String),
    /// The target does not take this row or statement. An operator may skip it.
    #[error("{0}")]
    Refused(String),
    /// No retry and no skip will help.
    #[error("{0}")]
    Definite(String),
    /// Nothing is wrong, but the open transaction had to be given up.
    #[error("the transaction must be written again")]
    Restart,
}

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

impl From<Failure> for canal_connector::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Transient(cause) => Self::Transient(cause),
            Failure::Refused(cause) | Failure::Definite(cause) => Self::Definite(cause),
            Failure::Restart => Self::Restart,
        }
    }
}

impl From<canal_model::Error> for Failure {
    fn from(error: canal_model::Error) -> Self {
        if error.is_transient() {
            Self::Transient(error.to_string())
        } else {
            Self::Definite(error.to_string())
        }
    }
}

impl From<canal_model::FilterError> for Failure {
    fn from(error: canal_model::FilterError) -> Self {
        Self::Definite(error.to_string())
    }
}

impl Failure {
    /// While a verification reads the source, errors can come of DDL or a failover, so each is worth another attempt.
    pub(crate) fn at_source(error: canal_model::Error) -> Self {
        Self::Transient(error.to_string())
    }

    /// For a kind of target whose cargo feature is off.
    pub(crate) fn left_out(kind: canal_connector::TargetKind) -> Self {
        Self::Definite(format!(
            "this build of canal leaves {0} out; build it with the feature `{0}`",
            kind.name()
        ))
    }
}

impl From<canal_connector::Error> for Failure {
    fn from(error: canal_connector::Error) -> Self {
        match error {
            canal_connector::Error::Transient(cause) => Self::Transient(cause),
            other => Self::Definite(other.to_string()),
        }
    }
}
