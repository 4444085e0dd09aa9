//! The messages, framing and positions of the Canal protocol.

mod gtid;
mod position;

pub use gtid::{Gtid, GtidSet, ParseGtidError};
pub use position::Position;
