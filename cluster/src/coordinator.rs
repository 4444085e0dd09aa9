//! What the election asks of the place where servers meet.
//!
//! A coordinator gives a server a session with a [`Lease`], and a destination to one session at a time. It gives it
//! to another only when the owner has released it, or when the owner's lease cannot hold any more.

use std::any::Any;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::time::Instant;

use crate::{Controls, Lease, Result};

/// One server's part in a cluster. It also spreads the destinations evenly. Dropping it leaves, in the background.
pub trait Coordinator: Send + Sync {
    /// This server's candidacy for `destination`, whose monitor has these `controls`.
    fn seat(&self, destination: &str, controls: Controls) -> Box<dyn Seat>;

    /// While it is off, nothing is handed to this server or by it.
    fn set_balancing(&self, is_on: bool);

    /// Tells the others which certificate this server's client port has, if they pass clients on to it.
    fn show_certificate(&self, _digest: &str) {}

    /// Why it cannot be used just now.
    fn outage(&self) -> Option<String>;

    /// Nothing is handed to this server afterwards. Its seats are left to their monitors.
    fn leave(&self) -> BoxFuture<'_, ()>;
}

/// One candidacy. Any call may be dropped, or repeated after an error. All fail with
/// [`Error::Ended`](crate::Error::Ended) once the session is over.
pub trait Seat: Send {
    /// Waits for a session, in which the later calls are made.
    fn attend(&mut self) -> BoxFuture<'_, Lease>;

    /// Takes the destination if it is wanted, free, and our turn.
    fn look<'a>(&'a mut self, wish: &'a Wish) -> BoxFuture<'a, Result<Finding>>;

    /// Returns when another look may find something else.
    fn changed(&mut self) -> BoxFuture<'_, ()>;

    /// Lets go, if it is ours: to the server at this address, or to anybody.
    fn release(&mut self, to: Option<String>) -> BoxFuture<'_, Result<()>>;

    /// Lets go, and is a candidate no more.
    fn leave(&mut self) -> BoxFuture<'_, Result<()>>;

    /// Called when this server has begun or ceased to run the destination.
    fn note_activity(&self) {}
}

/// What a candidate wants.
#[derive(Default)]
pub struct Wish {
    /// The address to show, if it has changed since the seat was made.
    pub address: Option<String>,
    /// A lazy candidate only watches.
    pub is_wanted: bool,
    /// An operator has moved the destination away from here, or it has failed here.
    pub declines: bool,
    /// When it last failed here. Others go first for a while.
    pub failed_at: Option<Instant>,
}

pub enum Finding {
    Ours {
        /// Tells this tenure from the session's earlier ones.
        number: i64,
        address: String,
        /// What the coordinator's own storage makes each write depend on.
        token: Arc<dyn Any + Send + Sync>,
    },
    /// Ours, and asked for: by the server at this address, or by an operator.
    Unwanted(Option<String>),
    Taken {
        address: String,
        /// As in [`Coordinator::show_certificate`].
        certificate: Option<String>,
    },
    /// With the time at which to try.
    Vacant(Option<Instant>),
}
