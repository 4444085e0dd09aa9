//! The concurrency pieces that canal's parts share.

#![warn(missing_docs)]

mod boolean_mutex;

pub use boolean_mutex::BooleanMutex;
