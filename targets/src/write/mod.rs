//! Writes parcels into the target, in transactions that end where the source's do.

mod cascade;
mod fold;
mod rows;
mod worker;

pub(crate) use worker::Worker;
