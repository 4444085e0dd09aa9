//! What goes in: the text of files, and overrides.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// The largest file, and the largest value once its placeholders are filled in.
pub(super) const MAX_TEXT_BYTES: usize = 4 << 20;

/// What messages call the variables.
pub(super) const ENVIRONMENT: &str = "environment";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Toml,
    Properties,
}

/// The text of one configuration file, from a disk or from a manager.
#[derive(Clone, PartialEq, Eq)]
pub struct Document {
    pub(super) origin: Arc<str>,
    pub(super) form: Form,
    pub(super) text: String,
}

impl Document {
    /// Text in TOML. Messages call it `origin`.
    pub fn toml(origin: &str, text: impl Into<String>) -> Self {
        Self { origin: origin.into(), form: Form::Toml, text: text.into() }
    }

    /// Text in Canal's `.properties` form. Messages call it `origin`.
    pub fn properties(origin: &str, text: impl Into<String>) -> Self {
        Self { origin: origin.into(), form: Form::Properties, text: text.into() }
    }

    /// Stands for the main file of a server that has none.
    pub(super) fn environment() -> Self {
        Self::toml(ENVIRONMENT, "destinations = ['example']\nscan.enabled = false\n")
    }

    pub(crate) fn is_environment(&self) -> bool {
        *self == Self::environment()
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document").field("origin", &self.origin).finish_non_exhaustive()
    }
}

/// Values that beat every file, by Canal's exact dotted key. Other names serve placeholders, and those such as
/// `CANAL_SOURCE_ADDRESS` are settings if there is no main file, or `CANAL_OVERRIDE_FILES` is `true`.
///
/// The default holds none.
#[derive(Clone, Default)]
pub struct Overrides {
    pub(super) environment: BTreeMap<String, String>,
    pub(super) defines: BTreeMap<String, String>,
}

impl Overrides {
    /// The environment of this process.
    pub fn from_env() -> Self {
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self { environment: environment.collect(), ..Self::default() }
    }

    /// Adds an environment variable.
    #[must_use]
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.environment.insert(name.into(), value.into());
        self
    }

    /// Adds a `-Dkey=value` of the command line, which beats the environment.
    #[must_use]
    pub fn define(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.defines.insert(key.into(), value.into());
        self
    }
}

impl fmt::Debug for Overrides {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Overrides").finish_non_exhaustive()
    }
}
