//! The scenarios in which canal keeps a copy in a database or a store.

mod destination;
pub(crate) mod latency;
pub(crate) mod memory;
mod origin;
mod ready_made;
mod recording;
pub(crate) mod speed;
pub(crate) mod store;
pub(crate) mod stores;
pub(crate) mod verify;
