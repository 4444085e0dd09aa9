//! Copies of tables in ClickHouse. Each change is a new version of its row in a `ReplacingMergeTree`.
//!
//! ```text
//! rows      → layout, codec → http
//! revisions → revise, edits → server ↗
//! ```

mod codec;
mod edits;
mod examine;
mod http;
mod layout;
mod revise;
mod server;
mod sql;
mod table;
mod types;
mod versions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use canal_model::finding::Finding;
use canal_model::target::Revision;
use futures::{StreamExt, TryStreamExt};

use self::examine::Examiner;
use self::layout::Layout;
use self::revise::Reviser;
use self::server::Server;
use self::versions::Versions;
use crate::cells::Row;
use crate::dialect::OWN_TABLE;
use crate::followed::Followed;
use crate::store::{Part, Place, Step, Store, TableStore, Visit};
use crate::{Job, Result};

/// How many tables are written at a time.
const PARALLEL_INSERTS: usize = 4;

pub(crate) struct ClickHouse {
    server: Server,
    versions: Versions,
    examiner: Examiner,
}

/// Shards that have the same columns share an insert.
async fn write_table(server: &Server, mut parts: Vec<&Part<Layout>>, version: u64) -> Result {
    parts.sort_by_key(|part| &part.place.head);
    for alike in parts.chunk_by(have_one_head) {
        let layout = &alike[0].place;
        server.http.insert(&layout.table, layout.insert(alike, version)).await?;
    }
    Ok(())
}

fn have_one_head(a: &&Part<Layout>, b: &&Part<Layout>) -> bool {
    a.place.head == b.place.head
}

impl Store for ClickHouse {
    type Place = Layout;

    const GATHERED_BYTES: usize = 8 << 20;
    /// Each insert makes a part. ClickHouse's own asynchronous inserts wait as long.
    const PACE: Duration = Duration::from_millis(200);

    async fn open(job: &Arc<Job>) -> Result<Self> {
        Ok(Self {
            server: Server::open(job).await?,
            versions: Versions::default(),
            examiner: Examiner::default(),
        })
    }

    fn product(&self) -> String {
        format!("ClickHouse {}", self.server.version)
    }

    async fn write(&mut self, parts: &[Part<Layout>]) -> Result {
        let mut tables = BTreeMap::<_, Vec<_>>::new();
        for part in parts.iter().filter(|part| !part.put.is_empty() || !part.removed.is_empty()) {
            tables.entry(part.place.name()).or_default().push(part);
        }
        let mut writes = Vec::new();
        for parts in tables.into_values() {
            let version = self.versions.take(&self.server, &parts[0].place).await?;
            writes.push(write_table(&self.server, parts, version));
        }
        futures::stream::iter(writes).buffer_unordered(PARALLEL_INSERTS).try_collect().await
    }

    async fn scan(&mut self, places: &[Arc<Layout>], visit: Visit<'_>) -> Result {
        let distinct = BTreeMap::from_iter(places.iter().map(|place| (&place.select, place)));
        for (select, place) in distinct {
            // A repair must also win against what somebody else has written.
            self.versions.forget(&place.table);
            let take = |output: &mut &[u8]| place.take(output).map(|(id, body)| visit(id, body)).is_some();
            self.server.http.stream(select.clone(), take).await?;
        }
        Ok(())
    }
}

impl TableStore for ClickHouse {
    const TELLS_KEYS_APART: bool = true;

    async fn place(&mut self, followed: &Arc<Followed>, creates: bool) -> Result<Option<Layout>> {
        let (server, shape) = (&self.server, &followed.shape);
        let name = &shape.placement.target;
        let layout = |table: &_| Layout::new(&server.job, &server.calendar, followed, table);
        if !creates {
            let Some(table) = server.describe_as(&http::any_id(), name).await? else { return Ok(None) };
            // What the sink will mend by itself is no error.
            return layout(&table).map(Some).or_else(|_| {
                let edits = server.room(&table, shape, &table::columns_for(shape, &server.job.target), false);
                layout(&edits::edited(&table, &edits).0).map(|_| None)
            });
        }
        let table = match server.describe(name).await? {
            Some(table) => server.accommodate(table, shape).await?,
            None => {
                let table = server.create(shape, OWN_TABLE.to_owned()).await?;
                server.job.warn(format!(
                    "the target's {name} was missing, and is made without the earlier rows of {}; `canal snapshot` \
                     copies them",
                    followed.label
                ));
                table
            }
        };
        layout(&table).map(Some)
    }

    #[inline]
    fn id(place: &Layout, row: Row<'_>, out: &mut Vec<u8>) -> Result {
        place.id(row, out)
    }

    #[inline]
    fn body(place: &Layout, row: Row<'_>, out: &mut Vec<u8>) -> Result {
        place.body(row, out)
    }

    async fn revise(&mut self, step: &Step<'_>) -> Result {
        match step.revision {
            Revision::Rename { from, to } => {
                [from, to].iter().for_each(|it| self.versions.forget(&it.target))
            }
            Revision::Drop(placement) => self.versions.forget(&placement.target),
            _ => {}
        }
        Reviser { server: &self.server, step }.follow().await
    }

    async fn examine(&mut self, followed: &Arc<Followed>) -> Result<Vec<Finding>> {
        self.examiner.examine(&self.server, followed).await
    }
}
