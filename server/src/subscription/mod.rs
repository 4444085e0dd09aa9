//! What one consumer has been given and has confirmed.
//!
//! A [`Subscription`] is the meeting place of three parties, each with a file of methods: the pipeline fills
//! the window (`intake`), the consumer empties it (`fetch` for a client, `write` for a target), and the
//! status looks on (`report`).

mod batches;
mod boundary;
mod fetch;
mod handle;
mod inner_marks;
#[cfg(test)]
mod inner_marks_tests;
mod intake;
mod report;
mod state;
#[cfg(test)]
pub(crate) mod tests;
mod window;
mod write;

pub use self::batches::Batch;
pub(crate) use self::boundary::{Boundary, Continuation};
pub(crate) use self::fetch::Reader;
pub use self::fetch::Wait;
pub(crate) use self::handle::Subscription;
pub(crate) use self::inner_marks::InnerMarks;
pub(crate) use self::intake::Pushed;
pub(crate) use self::state::Intake;
pub(crate) use self::window::{Addition, Cut, apply_to_all};
pub(crate) use self::write::Taken;
