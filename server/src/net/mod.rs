//! The listeners: `client_port`, `admin`, and `api` with the routes that it gathers.

pub mod admin;
mod api;
mod client_port;
mod forward;
mod framed;
mod lines;
mod listener;
mod live_view;
mod monitoring;
mod orders;
mod quick_ack;
mod tls;
mod verify;
pub mod web;

pub use self::listener::Listener;
pub use self::tls::Certificate;
