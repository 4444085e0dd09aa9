//! A change that a target does not take.

use canal_binlog::Operation;

use crate::Failure;
use crate::encoder::Ddl;
use crate::row_batch::RowChange;
use crate::stable_id::stable_id;

#[derive(Clone)]
pub(crate) struct Refusal {
    /// The place of its parcel among those that were given.
    pub(crate) parcel: usize,
    /// The same whenever the change is read.
    pub(crate) id: String,
    pub(crate) message: String,
}

impl Refusal {
    /// `label` names the row's table, and `key` the row.
    pub(crate) fn of_row(parcel: usize, label: &str, row: &RowChange<'_>, key: &str, cause: &str) -> Self {
        let what = match row.operation {
            _ if row.traits.is_copied => "copy",
            Operation::Insert => "insert",
            Operation::Update => "update",
            Operation::Delete => "delete",
        };
        Self {
            parcel,
            id: stable_id(&[label.as_bytes(), what.as_bytes(), row.before.0, row.after.0]),
            message: format!("the target refuses the {what} of the row of {label} with {key}: {cause}"),
        }
    }

    pub(crate) fn of_statement(ddl: &Ddl, cause: &str) -> Self {
        let what = if ddl.is_snapshot { "the start of the snapshot of" } else { "a statement on" };
        Self {
            parcel: 0,
            id: ddl.id.clone(),
            message: format!("the target cannot follow {what} {}: {cause}", ddl.subject),
        }
    }

    /// What stops the sink.
    pub(crate) fn failure(&self) -> Failure {
        Failure::Definite(format!(
            "{}. Once that is mended, `canal sink retry` goes on; `canal sink skip` passes over this one change",
            self.message
        ))
    }
}
