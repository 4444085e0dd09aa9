//! Internal to canal: a cluster that meets in a MySQL database.
//!
//! Each server has one session, which is a row that its `keeper` renews. A destination's row names the session that
//! owns it, so one renewal covers any number of destinations. No two owners deliver, for these reasons:
//!
//! - An owner delivers only within two thirds of a lease of sending a renewal that succeeded. Another server deletes
//!   its row only after a whole lease, and claims its destinations only then. A deleted row cannot be renewed.
//! - A database that has restarted, or a replica in its place, may lack the last claims. So a session ends when the
//!   database's identity changes, and a new one claims nothing until a whole lease after somebody could first write.
//! - Each claim draws a nonce, since its epoch may have been issued before. Every write of a [`Record`] names it.
//!
//! Each write is one statement, so a server that freezes holds no lock.

mod keeper;
mod link;
mod member;
mod pool;
mod preflight;
mod record;
mod seat;
mod session;
mod settings;
mod view;

pub use member::Member;
pub use preflight::examine;
pub use record::{Record, Token};
pub use settings::ClusterDatabase;

fn nonce() -> canal_model::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(canal_model::Error::transient)?;
    Ok(hex::encode(bytes))
}
