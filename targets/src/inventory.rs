//! The source's tables, by the target's table that they go to.

use std::collections::BTreeMap;
use std::sync::Arc;

use canal_model::VersionId;
use canal_schema::{Definition, Table, TableName};
use canal_source::Scan;

use crate::{Failure, Job, Result};

/// A table of the source, after its member's place in the group.
pub(crate) type Source = (usize, TableName, Definition);

/// Gives the target's tables that one of the source feeds.
pub(crate) type FedBy = fn(&Job, &TableName) -> Result<Vec<TableName>>;

/// The usual [`FedBy`].
pub(crate) fn placed(job: &Job, table: &TableName) -> Result<Vec<TableName>> {
    Ok(job.placement(table)?.into_iter().map(|placement| placement.target).collect())
}

pub(crate) fn known<'a>(name: &TableName, definition: &'a Definition) -> Result<&'a Arc<Table>> {
    match definition {
        Definition::Known(table) => Ok(table),
        Definition::Unknown(reason) => Err(Failure::Definite(format!(
            "the columns of {name} are not known, since {reason}; run `canal schema reset`"
        ))),
    }
}

pub(crate) struct Inventory {
    pub(crate) fed_by: FedBy,
    versions: Vec<VersionId>,
    pub(crate) tables: BTreeMap<TableName, Vec<Source>>,
}

impl Inventory {
    pub(crate) fn new(fed_by: FedBy) -> Self {
        Self { fed_by, versions: Vec::new(), tables: BTreeMap::new() }
    }

    /// Brings it up to the scans' checkpoints.
    pub(crate) fn refresh(&mut self, job: &Job, scans: &[Scan]) -> Result {
        let versions: Vec<_> = scans.iter().map(|scan| scan.checkpoint().context.schema.id.clone()).collect();
        if versions == self.versions {
            return Ok(());
        }
        self.versions = versions;
        self.tables.clear();
        for (member, scan) in scans.iter().enumerate() {
            for (name, definition) in scan.tables() {
                for target in (self.fed_by)(job, name)? {
                    self.tables.entry(target).or_default().push((member, name.clone(), definition.clone()));
                }
            }
        }
        Ok(())
    }
}
