//! The fault run: writers, DDL and snapshots under a seeded mix of faults, with the database as oracle.
//!
//! A seed fixes the settings, the faults and the sequence of statements. It cannot fix which statement a fault
//! meets, so a rare failure may take a few replays.

mod cluster;
mod consumer;
mod mirror;
mod plan;
mod run;
mod servers;
mod workload;

pub use consumer::{Consumer, Rows};
pub use mirror::{Image, Mirror};
pub use plan::Plan;
pub use run::run;
pub use workload::TABLES;
