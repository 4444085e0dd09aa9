//! A statement from the binlog or a script: what kind it is, and which tables it touches.

use crate::table::TableName;

/// What a statement is to a consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    CreateTable,
    DropTable,
    Truncate,
    Rename,
    CreateIndex,
    DropIndex,
    AlterTable,
    Insert,
    Update,
    Delete,
    /// CREATE, ALTER or DROP DATABASE.
    Database,
    NotUnderstood,
    /// Views, grants and the like, of which consumers hear nothing.
    Silent,
}

/// Definitions that a statement may have changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Table(TableName),
    /// Everything in a database that was created or dropped.
    Database(String),
    /// The charset that a database's new tables inherit.
    DatabaseDefaults(String),
}
