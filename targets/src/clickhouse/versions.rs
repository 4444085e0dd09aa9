//! Gives each write to a table a version above all that it has had.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use canal_schema::TableName;
use foldhash::HashMap;

use super::layout::Layout;
use super::server::Server;
use crate::store::Place;
use crate::{Failure, Result};

/// Room for the versions of a former owner's inserts that are still on their way.
const GAP: u64 = 1_000_000;
const MAX_FOUND: u64 = i64::MAX as u64 - (1 << 48);

/// The next version of each table that this connection has asked about. The sink and its repairs share the numbers.
#[derive(Default)]
pub(super) struct Versions(HashMap<TableName, Arc<AtomicU64>>);

impl Versions {
    /// The first of two.
    pub(super) async fn take(&mut self, server: &Server, layout: &Layout) -> Result<u64> {
        if !self.0.contains_key(&layout.table) {
            let next = server.job.store_state.counter(layout.name());
            next.fetch_max(highest(server, layout).await? + GAP, Relaxed);
            self.0.insert(layout.table.clone(), next);
        }
        Ok(self.0[&layout.table].fetch_add(2, Relaxed))
    }

    /// For a table that may have got versions from elsewhere.
    pub(super) fn forget(&mut self, table: &TableName) {
        self.0.remove(table);
    }
}

/// The server's clock stands in for rows that are gone, or have not reached this replica.
async fn highest(server: &Server, layout: &Layout) -> Result<u64> {
    let (Layout { table, version_column, .. }, name) = (layout, layout.name());
    let sql = format!(
        "SELECT toString(greatest(max({version_column}), toUnixTimestamp64Micro(now64(6)))) FROM {name} \
         SETTINGS final = 0"
    );
    let (found,): (String,) = server.http.select_one(&server.http.id(table), sql).await?;
    found.parse().ok().filter(|it| *it < MAX_FOUND).ok_or_else(|| {
        Failure::Definite(format!(
            "the target's {table} has the version {found}, which leaves no room for later ones; delete such rows"
        ))
    })
}
