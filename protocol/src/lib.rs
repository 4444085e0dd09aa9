//! The messages, framing and positions of the Canal protocol. Nothing here does I/O.
//!
//! A connection carries [`packet`]s, each in a [`frame`], starting with a [`login`]. A batch holds
//! [`entry`] messages. [`FlatMessage`] is the JSON form of an entry.

pub mod entry;
mod flat;
pub mod frame;
mod gtid;
pub mod login;
mod message;
pub mod packet;
mod position;

pub use flat::{FlatMessage, FlatRow};
pub use gtid::{Gtid, GtidSet, ParseGtidError};
pub use message::Message;
pub use position::Position;
/// The protobuf library whose `Message` trait encodes and decodes [`packet`] and [`entry`] types.
pub use prost;
