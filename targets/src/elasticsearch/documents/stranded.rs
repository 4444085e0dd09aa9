//! Removes the documents that a statement leaves without a main row.

use canal_connector::DdlPolicy;
use canal_model::target::{Revision, changed_columns, rewrites_key};

use super::queue::Queue;
use super::{Documents, Kind};
use crate::Result;
use crate::elasticsearch::Elasticsearch;
use crate::encoder::{Ddl, Work};
use crate::store::Output;

impl Documents {
    /// Whether `revision` takes away the main rows of a kind, or may give them other ids.
    pub(super) fn strands(&self, kind: usize, revision: &Revision) -> bool {
        let Kind { definition, tables, .. } = &self.kinds[kind];
        match revision {
            Revision::Drop(_) if self.job.target.ddl == DdlPolicy::NoDrops => false,
            Revision::Empty(placement) | Revision::Drop(placement) => tables.is_main(&placement.source),
            Revision::Rename { from, to } => tables.is_main(&from.source) || tables.is_main(&to.source),
            Revision::Reload { shape, .. } => tables.is_main(&shape.placement.source),
            Revision::Alter { after, .. } if tables.is_main(&after.placement.source) => {
                rewrites_key(revision)
                    || changed_columns(revision)
                        .iter()
                        .any(|name| definition.address_columns().contains(&&**name))
            }
            _ => false,
        }
    }

    /// Removes the documents of a kind. Where nothing tells them from others in the index, a statement removes all,
    /// and those others are built again.
    pub(super) async fn empty(
        &mut self,
        kind: usize,
        output: &mut Output<Elasticsearch>,
        work: &Work,
        ddl: &Ddl,
    ) -> Result {
        let (own, all) = (&self.kinds[kind].definition, self.kinds_in(&self.kinds[kind].definition.index));
        let name = |kind: usize| self.kinds[kind].definition.join.as_ref().map(|it| &it.name);
        let alike =
            Vec::from_iter(all.into_iter().filter(|&it| own.join.is_none() || name(it) == name(kind)));
        let is_stranded = |kind: usize| ddl.revisions.iter().any(|it| self.strands(kind, it));
        let others = Vec::from_iter(alike.iter().copied().filter(|&it| !is_stranded(it)));
        if ddl.is_snapshot && !others.is_empty() {
            return Ok(());
        }
        output.store.empty(self.index_of(&alike)).await?;
        for other in others {
            let mut lookup = self.connect(Some(&work.context.server)).await?;
            let (builder, mut queue) = (self.builder(other, &output.store, &mut lookup).await?, Queue::new());
            builder.list(&mut lookup, &builder.plan.listing_keys(), |key, _| queue.push(key, &[])).await?;
            builder.rebuild(output, &mut lookup, queue).await?;
            self.lookup = Some(lookup);
        }
        Ok(())
    }
}
