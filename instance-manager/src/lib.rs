//! Where a Canal server's configuration comes from.
//!
//! ```no_run
//! use canal_instance_manager::{Overrides, ServerConfig};
//!
//! let config = ServerConfig::load("conf", &Overrides::from_env())?;
//! for destination in config.destinations()? {
//!     let (settings, _warnings) = config.instance(&destination.name)?;
//!     println!("{} follows {}", destination.name, settings.sources[0].node.address);
//! }
//! # Ok::<(), canal_instance_manager::ConfigError>(())
//! ```

#![warn(missing_docs)]

mod config;

pub use config::{
    ConfigError, Conversion, Destination, Document, ManagerSettings, Mode, Overrides, ServerConfig,
    ServerSettings, Warning,
};
