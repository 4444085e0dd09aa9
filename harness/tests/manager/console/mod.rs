//! The web console, and the routes that it calls.

mod browser;
mod editing;
mod gateway;
mod guard;
mod live_view;
mod messages;
mod nodes;
mod server;
mod story;

/// Ends the file of a node that registers as `first`.
const REGISTRATION: &str = "canal.admin.register.auto=true\ncanal.admin.register.name=first\n";
