//! What a stream yields.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use canal_binlog::{Cell, Layout, Malformed, Row, Rows, TableMap};
use canal_protocol::Position;
use canal_schema::{Column, Definition, SchemaChange, StatementKind, Table, TableName};

use crate::row_rules::Sieve;
use crate::search::Found;
use crate::target::Revision;
use crate::{Alteration, Checkpoint, GtidStamp, RowKey, SchemaVersion, SnapshotPart, Value};

/// Changes in binlog order, with the checkpoints between them.
#[derive(Debug, Default)]
pub struct Batch {
    pub changes: Vec<Change>,
    pub marks: Vec<Mark>,
    /// Versions of the catalog that these or later marks name. They must be stored first.
    pub versions: Vec<SchemaVersion>,
    /// The batch ends inside a transaction.
    pub is_open: bool,
    /// Its transaction was fetched by itself, so its position lies past others that are not read yet.
    pub is_ahead: bool,
    /// Its checkpoint was found on another server by the time, so changes will repeat.
    pub steps_back: bool,
    /// The statements among its transactions, for a snapshot to follow.
    pub alterations: Vec<Alteration>,
    /// The bytes of the events that were read since the last batch.
    pub received: u64,
    /// How many of the binlog's transactions end in it, whether or not their ends are among its changes.
    pub transactions: u64,
    /// What the stream could not make sure of, and went on all the same.
    pub doubts: Vec<String>,
    /// Empty unless the filter has a search.
    pub found: Found,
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

/// Every change has one. A name of the usual length is copied, which is quicker than counting references.
pub type FileName = smol_str::SmolStr;

/// The event that a change came from.
#[derive(Clone, Debug)]
pub struct Origin {
    pub file: FileName,
    pub offset: u64,
    pub length: u32,
    pub server_id: u32,
    /// Seconds since the epoch.
    pub timestamp: u32,
    /// The change is part of a snapshot, and has the place in the binlog at which it was merged.
    pub snapshot: Option<SnapshotPart>,
}

impl Origin {
    pub fn position(&self) -> Position {
        Position::new(&*self.file, self.offset)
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
    #[inline]
    pub fn size(&self) -> usize {
        size_of::<Change>()
            + match self {
                Self::Rows(_, rows) => rows.size(),
                Self::Statement(statement) => statement.size(),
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
    /// What it did to databases and tables, those outside the filter too. The definitions are the server's, with
    /// no column masked or left out.
    pub changes: Vec<SchemaChange>,
    /// What a copy of the tables must do for it. Only a stream for a target has any.
    pub revisions: Vec<Revision>,
}

impl Statement {
    /// Text that is no statement of its own.
    pub fn remark(subject: TableName, sql: String) -> Self {
        Self {
            kind: None,
            subject,
            default_database: String::new(),
            sql,
            changes: Vec::new(),
            revisions: Vec::new(),
        }
    }

    fn size(&self) -> usize {
        // The definition before a change is the one after an earlier change, so only the new one counts.
        let columns = |change: &SchemaChange| match change {
            SchemaChange::CreateTable { definition: Definition::Known(table), .. }
            | SchemaChange::AlterTable { after: Definition::Known(table), .. } => table.columns.len(),
            _ => 0,
        };
        self.sql.len()
            + size_of_val(&*self.changes)
            + self.changes.iter().map(columns).sum::<usize>() * size_of::<Column>()
    }
}

/// All that is constant about the rows of one version of a table.
#[derive(Debug)]
// The reader keeps changing the counts of its `Arc`, so they must not share a cache line with what encoders read.
#[repr(align(64))]
pub struct TablePlan {
    pub name: TableName,
    /// As consumers see it: a masked column has the type of its stand-in.
    pub table: Arc<Table>,
    pub(crate) key: RowKey,
    pub layout: Layout,
    pub sieve: Option<Sieve>,
    /// What another layout of the same rows is made from.
    pub logged: (TableMap, Arc<Table>),
    /// One slot for each output format, where it keeps the bytes that it has encoded in advance.
    pub constants: [OnceLock<Box<dyn Any + Send + Sync>>; 3],
}

impl TablePlan {
    /// A plan with no row rules yet. `layout` decodes the rows of `map`.
    pub fn new(name: TableName, table: Arc<Table>, layout: Layout, map: TableMap) -> Self {
        let (key, logged) = (RowKey::of(&table), (map, table.clone()));
        Self { name, table, key, layout, sieve: None, logged, constants: Default::default() }
    }

    #[inline]
    pub fn key(&self) -> &RowKey {
        &self.key
    }

    /// The value of a cell of a row that this plan's layout has decoded. It is the same for a logged row and a
    /// copied one, and for a masked column it is the stand-in.
    #[inline]
    pub fn value<'a>(&'a self, row: &'a Row<'_>, cell: &Cell<'a>) -> Result<Value<'a>, Malformed> {
        self.layout.value(&self.table.columns[cell.column], row, cell)
    }
}
