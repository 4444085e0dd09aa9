//! Internal to canal: table definitions, and DDL applied to them.

mod catalog;
mod column;
mod session;
mod statement;
mod table;

pub use catalog::{Catalog, Edit};
pub use column::{Column, Kind, SystemTime};
pub use session::{Dialect, Session};
pub use statement::{Scope, StatementKind};
pub use table::{Definition, Key, KeyKind, KeyPart, Table, TableName};
