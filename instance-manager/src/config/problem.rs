//! Errors and warnings, and the places that they point at.

use std::fmt;
use std::sync::Arc;

/// Where a value was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub origin: Arc<str>,
    pub line: Option<usize>,
    /// As the user spelled it.
    pub key: Option<String>,
}

impl Place {
    pub(super) fn whole(origin: impl fmt::Display) -> Self {
        Self { origin: origin.to_string().into(), line: None, key: None }
    }

    pub(super) fn error(&self, message: impl fmt::Display) -> ConfigError {
        ConfigError { place: self.clone(), message: message.to_string() }
    }

    pub(super) fn warning(&self, message: impl fmt::Display) -> Warning {
        Warning { place: self.clone(), message: message.to_string() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))?;
        self.key.as_ref().map_or(Ok(()), |key| write!(f, ": {key}"))
    }
}

macro_rules! problem {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        ///
        /// It prints as `file:line: key: cause; remedy`, and holds no secret.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name {
            place: Place,
            message: String,
        }

        impl $name {
            /// The file, or whatever else the text came from.
            pub fn origin(&self) -> &str {
                &self.place.origin
            }

            /// The line, counted from 1.
            pub fn line(&self) -> Option<usize> {
                self.place.line
            }

            /// The key, as it is spelled in that file.
            pub fn key(&self) -> Option<&str> {
                self.place.key.as_deref()
            }

            pub(crate) fn place(&self) -> String {
                self.place.to_string()
            }

            /// The cause and the remedy.
            pub fn message(&self) -> &str {
                &self.message
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}: {}", self.place, self.message)
            }
        }
    };
}

problem! {
    /// A configuration that cannot be used.
    ConfigError
}

problem! {
    /// Something in a usable configuration that may not do what its author meant.
    Warning
}

impl std::error::Error for ConfigError {}
