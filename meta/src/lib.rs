//! Internal to canal: checkpoints and schema history.
//!
//! A destination's folder holds `meta.dat`, which is replaced whole and which Canal can read, and
//! `schema.history`, which is appended to. History is synced first, so a checkpoint never names a
//! version that is not there. In ZooKeeper the same two documents are spread over nodes, and in a cluster's
//! database over rows.

mod backend;
mod cursor;
mod error;
mod folder;
mod held;
mod history;
mod meta_dat;
mod parts;
mod row;
mod state;
mod store;
mod tree;

pub use cursor::Cursor;
pub use error::Error;
pub use held::Held;
pub use history::History;
pub use state::{CopyRules, State, Subscription};
pub use store::Store;

type Result<T> = std::result::Result<T, Error>;
