//! The concurrency pieces that canal's parts share.

#![warn(missing_docs)]

mod boolean_mutex;
mod executor;

pub use boolean_mutex::BooleanMutex;
pub use executor::Executor;
