//! Internal to canal: the client side of MySQL's protocol, towards sources and targets alike.
//!
//! [`log_in`] gives [`Packets`], over which commands are sent and their results read.

mod flow;
mod login;
mod packets;
mod results;

pub use login::{Account, host_name, log_in};
pub use packets::{Block, Packets, refusal};
pub use results::{Outcome, ResultRows, fields};
