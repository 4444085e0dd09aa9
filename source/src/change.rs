//! What a stream yields.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use canal_binlog::{Layout, Rows};
use canal_protocol::Position;
use canal_schema::{StatementKind, Table, TableName};

use crate::{Checkpoint, GtidStamp, SchemaVersion};

/// Changes in binlog order, with the checkpoints between them.
#[derive(Debug, Default)]
pub struct Batch {
    pub changes: Vec<Change>,
    pub marks: Vec<Mark>,
    /// Versions of the catalog that these or later marks name. They must be stored first.
    pub versions: Vec<SchemaVersion>,
    /// The batch ends inside a transaction.
    pub is_open: bool,
}

/// A checkpoint within a batch.
#[derive(Debug)]
pub struct Mark {
    /// How many of the batch's changes come before it.
    pub after: usize,
    /// The changes since the previous mark only tell of filtered traffic, so no cursor need wait for them.
    pub after_filler: bool,
    pub checkpoint: Checkpoint,
}

/// One entry's worth of the binlog.
#[derive(Debug)]
pub struct Change {
    pub origin: Origin,
    /// Present when following by GTID.
    pub gtids: Option<Arc<GtidStamp>>,
    pub body: Body,
}

/// The event that a change came from.
#[derive(Clone, Debug)]
pub struct Origin {
    pub file: Arc<str>,
    pub offset: u64,
    pub length: u32,
    pub server_id: u32,
    /// Seconds since the epoch.
    pub timestamp: u32,
}

impl Origin {
    pub fn position(&self) -> Position {
        Position::new(self.file.clone(), self.offset)
    }
}

#[derive(Debug)]
pub enum Body {
    Begin { thread_id: u32 },
    End { xid: u64 },
    Rows(Arc<TablePlan>, Rows),
    Statement(Box<Statement>),
}

impl Body {
    /// The table that the change is about; `None` for a transaction's begin and end.
    #[inline]
    pub fn table(&self) -> Option<&TableName> {
        match self {
            Self::Rows(plan, _) => Some(&plan.name),
            Self::Statement(statement) => Some(&statement.subject),
            Self::Begin { .. } | Self::End { .. } => None,
        }
    }

    /// Roughly the memory that a change with this body holds.
    pub fn size(&self) -> usize {
        size_of::<Change>()
            + match self {
                Self::Rows(_, rows) => rows.size(),
                Self::Statement(statement) => statement.sql.len(),
                Self::Begin { .. } | Self::End { .. } => 0,
            }
    }
}

#[derive(Debug)]
pub struct Statement {
    /// `None` for text that is logged beside the changes, such as the query behind some rows.
    pub kind: Option<StatementKind>,
    /// Either part may be empty.
    pub subject: TableName,
    pub default_database: String,
    pub sql: String,
}

/// All that is constant about the rows of one version of a table.
#[derive(Debug)]
pub struct TablePlan {
    pub name: TableName,
    pub table: Arc<Table>,
    pub layout: Layout,
    /// One slot for each output format, where it keeps the bytes that it has encoded in advance.
    pub constants: [OnceLock<Box<dyn Any + Send + Sync>>; 2],
}
