//! The concurrency pieces that canal's parts share.

#![warn(missing_docs)]

mod boolean_mutex;
mod computing_map;
mod executor;

pub use boolean_mutex::BooleanMutex;
pub use computing_map::ComputingMap;
pub use executor::Executor;
