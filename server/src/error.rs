use std::fmt::Display;

/// What went wrong, with its remedy where there is one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No instance of that name runs here.
    NotStarted,
    /// The client id has no subscription.
    NotSubscribed,
    /// The request cannot be met as it stands.
    Invalid,
    /// Another process has the instance's data folder, or another server runs it.
    InUse,
    /// Checkpoints cannot be read or saved.
    Storage,
    /// The database cannot be used, or its binlog cannot be followed.
    Source,
    /// A sink's broker refuses its messages for good.
    Broker,
}

// Operators search their logs for Canal's wording, so these messages keep it.
impl Error {
    /// The error's class.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn not_started(destination: &str) -> Self {
        Self::new(ErrorKind::NotStarted, format_args!("destination:{destination} should start first"))
    }

    pub(crate) fn standby(destination: &str, owner: Option<&str>) -> Self {
        let mut error = Self::not_started(destination);
        error.message.extend(owner.map(|owner| format!("; it runs at {owner}")));
        error
    }

    /// The message, without the wording that only Canal's clients need.
    pub(crate) fn for_operators(&self) -> String {
        let parts =
            self.message.strip_prefix("destination:").and_then(|it| it.split_once(" should start first"));
        match parts {
            Some((name, "")) => {
                format!("{name} does not run on this server; check the name, and the errors in its status")
            }
            Some((name, owner)) => format!("{name} does not run on this server{owner}"),
            None => self.message.clone(),
        }
    }

    pub(crate) fn not_subscribed(client_id: i16) -> Self {
        Self::new(ErrorKind::NotSubscribed, format_args!("clientId:{client_id} should subscribe first"))
    }
}

#[doc(hidden)]
impl From<canal_meta::Error> for Error {
    fn from(error: canal_meta::Error) -> Self {
        Self::new(
            if matches!(error, canal_meta::Error::InUse(_) | canal_meta::Error::Owned { .. }) {
                ErrorKind::InUse
            } else {
                ErrorKind::Storage
            },
            error,
        )
    }
}

#[doc(hidden)]
impl From<canal_model::Error> for Error {
    fn from(error: canal_model::Error) -> Self {
        let is_invalid = error.kind == canal_model::ErrorKind::Invalid;
        Self::new(if is_invalid { ErrorKind::Invalid } else { ErrorKind::Source }, error)
    }
}
