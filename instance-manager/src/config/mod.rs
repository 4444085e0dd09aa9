//! From the text of configuration files to typed settings.
//!
//! The modules form layers, from the bottom up:
//!
//! 1. `table`, `keys` and `variables` alone know how a setting is spelled.
//! 2. `parse` turns a [`Document`], in either form, into a `Layer`: text under Canal's keys, with its place.
//! 3. A `Lookup` finds a key in layers by precedence. `placeholder` fills in its text, and `stand_in` lets
//!    Canal's older keys speak for it.
//! 4. A `View` gives typed values, which `server`, `instance` and `sinks` assemble into settings.
//! 5. [`ServerConfig`] offers all that. Only `files`, `convert`, `adapter` and `starter` touch the disk.

mod adapter;
mod cluster;
mod convert;
mod database_url;
mod destinations;
mod druid;
pub(crate) mod files;
mod input;
mod instance;
mod keys;
mod layer;
mod legacy;
mod literal;
mod lookup;
mod nested;
mod node;
mod parse;
mod placeholder;
mod pool;
mod problem;
mod properties;
mod role;
mod row_rules;
mod rule_origins;
mod server;
mod server_config;
mod sinks;
mod spelling;
mod stack;
mod stand_in;
pub mod starter;
mod table;
#[cfg(test)]
mod table_tests;
mod toml_form;
mod value;
mod variables;
mod view;

pub use convert::Conversion;
pub use database_url::DatabaseUrl;
pub(crate) use destinations::MAX_DESTINATIONS;
pub use destinations::{Destination, Mode};
pub use input::{Document, Overrides};
pub use problem::{ConfigError, Warning};
pub use server::{ManagerSettings, ServerSettings, TlsFiles};
pub use server_config::ServerConfig;
pub(crate) use spelling::Spelling;

type Result<T, E = ConfigError> = std::result::Result<T, E>;
