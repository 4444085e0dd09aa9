//! From the text of configuration files to typed settings.
//!
//! Each [`Document`], in either form, is parsed into a `Layer`: text under Canal's keys, with the place
//! it came from. A `View` stacks layers in order of precedence, fills in placeholders and gives typed
//! values, which `server` and `instance` assemble. `table` alone knows how a setting is spelled. Only
//! `files` and `convert` touch the disk.

mod cluster;
mod convert;
mod destinations;
mod druid;
pub(crate) mod files;
mod input;
mod instance;
mod keys;
mod layer;
mod legacy;
mod placeholder;
mod pool;
mod problem;
mod properties;
mod row_rules;
mod server;
mod server_config;
mod sinks;
mod spelling;
pub mod starter;
mod table;
#[cfg(test)]
mod table_tests;
mod toml_form;
mod value;
mod view;

pub use convert::Conversion;
pub(crate) use destinations::MAX_DESTINATIONS;
pub use destinations::{Destination, Mode};
pub use input::{Document, Overrides};
pub use problem::{ConfigError, Warning};
pub use server::{ManagerSettings, ServerSettings, TlsFiles};
pub use server_config::ServerConfig;
pub(crate) use spelling::Spelling;

type Result<T, E = ConfigError> = std::result::Result<T, E>;
