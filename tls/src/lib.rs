//! Internal to canal: the client side of TLS, towards databases and brokers.

mod client;
mod pin;
mod settings;

pub use client::client_config;
pub use pin::{digest, pinned};
pub use settings::{SslMode, TlsSettings, TlsVersion};
