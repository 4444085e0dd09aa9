//! Internal to canal: changes for people to read, and the SQL that undoes them.
//!
//! The decoder picks the transactions of a [`Selection`], and a [`Picker`] their rows. A [`Printer`] encodes
//! those on all cores. An [`Undo`] keeps them until the binlog is read, since only then is it known what has become
//! of their tables, and encodes them last first.

mod bounds;
mod chain;
mod chunk;
mod follow;
mod picker;
mod print;
mod relay;
mod remedy;
mod sql;
mod text;
mod undo;

pub use bounds::parse_bounds;
pub use follow::{follow, print_replay};
pub use picker::{Picker, Selection};
pub use print::{Format, Output, Printer};
pub use remedy::with_own_remedy;
pub use text::harmless;
pub use undo::{Allowed, Undo};

/// Is shown how many bytes of a step are done, and how many it has.
pub type Progress<'a> = &'a dyn Fn(u64, u64);
