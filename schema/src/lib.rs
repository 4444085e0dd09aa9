//! Internal to canal: table definitions, and DDL applied to them.
//!
//! [`Statement::parse`] reads a statement's text with no knowledge of the tables. [`Catalog::apply`]
//! resolves it against the definitions so far into [`Edit`]s, which are what schema history stores.
//! Nothing is guessed: a table whose definition does not follow from what was seen becomes
//! [`Definition::Unknown`], with the reason, and no other table suffers. If it is likely what the table is, the
//! catalog also keeps that as a [`Presumption`], which counts only once the table's rows bear it out.
//!
//! A known table also has *details*, which no row event depends on: defaults, collations, which columns are
//! generated, and foreign keys. Each can be unknown by itself, as all are in what older releases stored.
//!
//! A statement may nest brackets 10,000 deep and list 10,000 columns, clauses or tables. A table may have
//! 1,000 keys of 100 parts. Past these limits, which no server reaches, its table becomes unknown.

mod alter;
mod apply;
mod catalog;
mod change;
mod collation;
mod column;
mod context;
mod doubt;
mod foreign_keys;
mod forget;
mod grammar;
mod keys;
mod label;
mod later;
mod layout;
mod lexer;
mod rename;
mod script;
mod session;
mod shown;
mod statement;
mod syntax;
mod table;
mod types;

pub use catalog::{Catalog, Edit};
pub use change::{Applied, SchemaChange};
pub use collation::Collation;
pub use column::{Column, ColumnDefault, Generated, Kind, SystemTime};
pub use doubt::Presumption;
pub use later::{Fate, Sketch};
pub use layout::has_server_layout;
pub use script::split_script;
pub use session::{Dialect, Session, SessionDefaults};
pub use statement::{Scope, Statement, StatementKind};
pub use table::{Definition, ForeignKey, Key, KeyKind, KeyPart, Period, ReferenceAction, Table, TableName};
