//! Documents that are the rows of a SELECT.
//!
//! ```text
//! changed rows → affected: the keys of main rows → queue → builder: the SELECT for those keys → rebuild: bulk
//! ```
//!
//! The SELECT sees the source as it is now, which may be ahead of the stream. That ends well: whatever changes a
//! document later is in the stream too, with the old values that lead to it.
//!
//! After DDL the stream copies the main table again, and each copied row has its documents built as a changed one does.

mod affected;
mod builder;
mod definition;
mod literals;
mod parse;
mod plan;
mod prepare;
mod queue;
mod rebuild;
pub(crate) mod rules;
mod select;
mod stranded;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;

use canal_common::Waits;
use canal_connector::DdlPolicy;
use canal_model::finding::{Concern, Finding};
use canal_model::target::{DocumentTables, Revision};
use canal_model::{Address, ServerIdentity, VersionId};
use canal_schema::{Catalog, TableName};
use canal_source::{Lookup, Scan};

use self::builder::Builder;
use self::definition::Definition;
use self::queue::Queue;
use self::rebuild::Building;
use super::Elasticsearch;
use super::index::Index;
use crate::encoder::{Ddl, Work};
use crate::inventory::Source;
use crate::store::{Changed, Contents, Expect, Output};
use crate::{Failure, Job, Result};

/// The documents of one SELECT.
struct Kind {
    /// As far as it is known without the tables.
    definition: Definition,
    tables: DocumentTables,
    builder: Option<Arc<Builder>>,
}

pub(crate) struct Documents {
    job: Arc<Job>,
    kinds: Vec<Kind>,
    waits: Waits,
    /// It is taken while it is in use, so that one which has failed is dropped.
    lookup: Option<Lookup>,
    /// The version of the stream's catalog that the builders were made at.
    version: Option<VersionId>,
}

/// Names the documents in what has gone wrong with them.
fn about(index: &str, failure: Failure) -> Failure {
    match failure {
        Failure::Transient(cause) => {
            Failure::Transient(format!("cannot keep the documents of {index}: {cause}"))
        }
        Failure::Definite(cause) => {
            Failure::Definite(format!("cannot keep the documents of {index}: {cause}"))
        }
        other => other,
    }
}

impl Documents {
    /// The kinds of documents in an index.
    fn kinds_in(&self, index: &str) -> Vec<usize> {
        (0..self.kinds.len()).filter(|&kind| self.kinds[kind].definition.index == index).collect()
    }

    /// A connection that sees all that `server` has logged. With none, any node will do.
    async fn connect(&mut self, server: Option<&ServerIdentity>) -> Result<Lookup> {
        if let Some(mut lookup) =
            self.lookup.take().filter(|it| server.is_none_or(|server| it.server() == server))
            && lookup.catch_up().await.is_ok()
        {
            return Ok(lookup);
        }
        let stream =
            self.job.streams.first().ok_or_else(|| Failure::Definite("the sink has no source".to_owned()))?;
        let opened = Lookup::open(&stream.source, server, &self.waits).await;
        let mut lookup =
            opened.map_err(Failure::at_source).inspect_err(|_| self.job.store_state.lose_node())?;
        lookup.catch_up().await.map_err(Failure::at_source)?;
        Ok(lookup)
    }

    fn forget_builders(&mut self) {
        self.kinds.iter_mut().for_each(|kind| kind.builder = None);
    }
}

impl Contents for Documents {
    type Store = Elasticsearch;

    fn new(job: &Arc<Job>) -> Result<Self> {
        let mut kinds = Vec::new();
        for settings in &job.target.elasticsearch.documents {
            let definition = Definition::new(settings, None)
                .map_err(|it| about(&settings.index, Failure::Definite(it.message)))?;
            kinds.push(Kind { tables: DocumentTables(definition.select.read()), definition, builder: None });
        }
        Ok(Self { job: job.clone(), kinds, waits: Waits::default(), lookup: None, version: None })
    }

    /// A SELECT that names a wrong table would never be run, since no change would come for it.
    async fn begin(&mut self, store: &mut Elasticsearch, waits: &Waits) -> Result {
        self.waits = waits.clone();
        let mut lookup = self.connect(None).await?;
        for kind in 0..self.kinds.len() {
            let made = self.builder(kind, store, &mut lookup).await;
            made.map_err(|failure| about(&self.kinds[kind].definition.index, failure))?;
        }
        self.lookup = Some(lookup);
        Ok(())
    }

    async fn write(
        &mut self,
        output: &mut Output<Elasticsearch>,
        work: &Work,
        changes: &[Changed<'_>],
    ) -> Result {
        let mut tables = BTreeMap::<&str, Vec<_>>::new();
        for run in changes.chunk_by(|a, b| Arc::ptr_eq(a.table, b.table)) {
            tables.entry(&run[0].table.label).or_default().extend(run);
        }
        let version = &work.context.schema.id;
        if self.version.replace(version.clone()).as_ref() != Some(version) {
            self.forget_builders();
        }
        let (mut lookup, mut refusal) = (self.connect(Some(&work.context.server)).await?, Ok(()));
        for kind in 0..self.kinds.len() {
            if !tables
                .values()
                .any(|changes| self.kinds[kind].tables.has(&changes[0].table.shape.placement.source))
            {
                continue;
            }
            let written = async {
                let builder = self.builder(kind, &output.store, &mut lookup).await?;
                let queue = builder.affected(&mut lookup, &tables, work.snapshot.as_deref()).await?;
                builder.rebuild(output, &mut lookup, queue).await
            };
            match written.await {
                Ok(()) => {}
                Err(failure @ Failure::Refused(_)) => {
                    // The mapping or a column may have changed since the builder was made.
                    self.kinds[kind].builder = None;
                    refusal = refusal.and(Err(failure));
                }
                Err(failure) => return Err(about(&self.kinds[kind].definition.index, failure)),
            }
        }
        self.lookup = Some(lookup);
        refusal
    }

    async fn revise(&mut self, output: &mut Output<Elasticsearch>, work: &Work, ddl: &Ddl) -> Result {
        self.forget_builders();
        if self.job.store_state.skips(&ddl.id, false) {
            return Ok(());
        }
        let is_routine = ddl.is_snapshot || ddl.revisions.iter().all(|it| matches!(it, Revision::Empty(_)));
        for kind in 0..self.kinds.len() {
            let strands = ddl.revisions.iter().any(|revision| self.strands(kind, revision));
            let Kind { definition, tables, .. } = &self.kinds[kind];
            if self.job.target.ddl == DdlPolicy::Stop
                && !is_routine
                && (strands || tables.are_outdated_by(&ddl.revisions))
            {
                return Err(Failure::Refused(format!(
                    "it changes the documents of {}, and the sink has ddl = \"stop\"; prepare the index, \
                     and then skip the statement",
                    definition.index
                )));
            }
            if strands {
                let emptied = self.empty(kind, output, work, ddl).await;
                emptied.map_err(|failure| about(&self.kinds[kind].definition.index, failure))?;
            }
        }
        Ok(())
    }

    async fn examine(
        &mut self,
        store: &mut Elasticsearch,
        sources: &[(Address, Catalog)],
    ) -> Result<Vec<Finding>> {
        let (concern, mut findings) = (Concern::Tables(Some(self.job.sink.clone())), Vec::new());
        // A source that does not answer has its own finding.
        for kind in 0..if sources.is_empty() { 0 } else { self.kinds.len() } {
            let (mut lookup, index) = (self.connect(None).await?, &self.kinds[kind].definition.index);
            let examined = async {
                let (plan, _) = self.plan(kind, &mut lookup).await?;
                self.check_mapping(&plan, store.client.mapping(index).await?.as_ref())?;
                Ok(plan.advice(&concern))
            };
            match examined.await {
                Ok(advice) => {
                    findings.push(Finding::fine(format_args!("the source takes the SELECT of {index}")));
                    findings.extend(advice);
                }
                Err(failure) => findings.push(Finding::error(concern.clone(), about(index, failure))),
            }
        }
        Ok(findings)
    }

    fn fed_by(job: &Job, table: &TableName) -> Result<Vec<TableName>> {
        let all = job
            .filter
            .target
            .iter()
            .flat_map(|rules| &rules.documents)
            .zip(&job.target.elasticsearch.documents);
        let names =
            all.filter(|(tables, _)| tables.has(table)).map(|(_, it)| TableName::new("", it.index.trim()));
        Ok(Vec::from_iter(std::collections::BTreeSet::from_iter(names)))
    }

    async fn places(
        &mut self,
        store: &mut Elasticsearch,
        name: &TableName,
        _: &[Source],
    ) -> Result<Vec<Arc<Index>>> {
        let (mut lookup, mut places) = (self.connect(None).await?, Vec::new());
        for kind in self.kinds_in(&name.table) {
            let Some(builder) = self.make_builder(kind, store, &mut lookup, false).await? else {
                return Ok(Vec::new());
            };
            places.push(builder.index.clone());
            self.kinds[kind].builder = Some(builder.into());
        }
        self.lookup = Some(lookup);
        Ok(places)
    }

    async fn read(
        &mut self,
        scans: &mut [Scan],
        _: &[Source],
        places: &[Arc<Index>],
        expect: Expect<'_>,
    ) -> Result {
        let (Some(scan), Some(index)) = (scans.first(), places.first()) else { return Ok(()) };
        let server = scan.checkpoint().context.server.clone();
        let mut lookup = self.connect(Some(&server)).await?;
        for (number, kind) in self.kinds_in(&index.name).into_iter().enumerate() {
            let (Some(builder), mut queue) = (&self.kinds[kind].builder, Queue::new()) else { continue };
            builder.list(&mut lookup, &builder.plan.listing_keys(), |key, _| queue.push(key, &[])).await?;
            let mut building = Building::new(builder, queue)?;
            while let Some((_, built)) = building.next(&mut lookup).await? {
                built.documents.iter().for_each(|entry| expect(number, Ok(entry)));
                built.refused.iter().for_each(|refused| expect(number, Err(builder.refusal(refused))));
            }
        }
        self.lookup = Some(lookup);
        Ok(())
    }
}
