//! Internal to canal: the election of owners, and ZooKeeper as its coordinator.
//!
//! A [`RunningMonitor`] competes for one destination, through whichever [`Coordinator`] it is given.
//!
//! A [`Session`] outlives any number of ZooKeeper's own sessions, each of which is a [`Connection`].
//! Ephemeral nodes and ownership belong to one connection and end with it. Its lease runs out well
//! before ZooKeeper can expire it, so an owner that is cut off or frozen stops before another begins.

mod connection;
mod coordinator;
mod election;
mod ensemble;
mod error;
mod greeting;
mod lease;
mod member;
mod relay;
mod session;
pub mod tree;
mod watch;

pub use connection::{Connection, Lifetime, MAX_NODE_BYTES, Node};
pub use coordinator::{Coordinator, Finding, Seat, Wish};
pub use election::{Controls, Listener, RunningMonitor, Standing, Tenure};
pub use ensemble::Ensemble;
pub use error::Error;
pub use lease::Lease;
pub use member::{Member, Terms};
pub use session::Session;
pub use watch::Watch;

type Result<T> = std::result::Result<T, Error>;

/// This machine's first IPv4 address that others can reach.
pub fn own_ip() -> String {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let outward = interfaces.iter().map(if_addrs::Interface::ip).find(|ip| ip.is_ipv4() && !ip.is_loopback());
    outward.map_or_else(|| "127.0.0.1".to_owned(), |ip| ip.to_string())
}

/// The state behind each of these locks is whole between any two statements, so a panic spoils nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
