//! What it takes to keep an exact copy of a table in another store, whichever store that is.
//!
//! [`Routes`] say where a table goes, and its [`Shape`] is the table as it is there. A statement becomes
//! [`Revision`]s of the copy. The stream needs these as much as the target does: where new values do not follow
//! from a statement, the stream copies the table again.

mod cascade;
mod column;
mod documents;
mod replay;
mod revision;
mod routes;
mod shape;
#[cfg(test)]
mod tests;

pub use cascade::{Ancestors, Reference, applies_cascades, references_from};
pub use column::{constant_default, integer_range, prints_alike, widens};
pub use documents::{DocumentTables, changed_columns, is_same_table, rewrites_key};
pub use replay::spoilt_by_repeats;
pub use revision::{Revision, revisions};
pub use routes::{Placement, Route, Routes, STATE_TABLES, Sharing, TargetRules};
pub use shape::Shape;
