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
mod queue;
mod rebuild;
pub(crate) mod rules;
mod select;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;

use canal_common::Waits;
use canal_connector::DdlPolicy;
use canal_model::finding::{Concern, Finding};
use canal_model::target::{DocumentTables, Revision, changed_columns};
use canal_model::{Address, ServerIdentity, VersionId};
use canal_schema::{Catalog, TableName};
use canal_source::{Lookup, Scan};
use serde_json::{Value, json};

use self::builder::{Builder, KEY_FIELD};
use self::definition::Definition;
use self::plan::{Former, Plan};
use self::queue::Queue;
use self::rebuild::Building;
use super::Elasticsearch;
use super::index::Index;
use super::mapping::Mapping;
use crate::encoder::{Ddl, Work};
use crate::inventory::Source;
use crate::store::{Changed, Contents, Expect, Output, Place};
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

    /// The place of these kinds, which have one index.
    fn index_of(&self, kinds: &[usize]) -> Index {
        let definitions = Vec::from_iter(kinds.iter().map(|&kind| &self.kinds[kind].definition));
        let mut index = Index::new(&definitions[0].index);
        index.is_routed = definitions.iter().any(|it| it.routing.is_some());
        let terms = definitions
            .iter()
            .map(|it| it.join.as_ref().map(|join| json!({"term": {&join.field: join.name}})));
        if let Some(terms) = terms.collect::<Option<Vec<_>>>() {
            index.query = json!({"bool": {"should": terms}});
        }
        index
    }

    /// The join field of an index that the sink makes, if the settings tell which parent each child has.
    fn join_field(&self, index: &str) -> Option<(&str, Value)> {
        let joins =
            self.kinds_in(index).into_iter().filter_map(|kind| self.kinds[kind].definition.join.as_ref());
        let (children, parents): (Vec<_>, Vec<_>) = joins.partition(|it| it.parent.is_some());
        let ([parent], [_, ..]) = (&parents[..], &children[..]) else { return None };
        let children = std::collections::BTreeSet::from_iter(children.iter().map(|it| &it.name));
        Some((&parent.field, json!({"type": "join", "relations": {&parent.name: children}})))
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

    /// Holds a kind against the source's tables, and has the server describe its SELECT.
    async fn plan(
        &self,
        kind: usize,
        lookup: &mut Lookup,
    ) -> Result<(Plan, Vec<canal_source::ResultColumn>)> {
        let names = Vec::from_iter(self.kinds[kind].tables.0.iter().map(|(name, _)| name.clone()));
        let catalog = lookup.definitions(&names).await.map_err(Failure::at_source)?;
        // The settings have passed without the tables, so the fault may pass with another statement.
        let definition = Definition::new(&self.job.target.elasticsearch.documents[kind], Some(&catalog));
        let plan = Plan::new(definition.map_err(|fault| Failure::Transient(fault.message))?, &catalog)?;
        let main = &plan.definition.select.tables[0].name;
        if let Some(column) = plan.key.iter().find(|it| rules::hides(&self.job.filter, main, &it.name)) {
            return Err(Failure::Definite(format!(
                "they are found by {} of {main}, which a mask or a filter of columns hides; let it pass",
                column.name
            )));
        }
        let columns = lookup.describe(&plan.building(&[], &[])).await.map_err(Failure::at_source)?;
        if columns.len() < plan.definition.select.items.len() {
            return Err(Failure::Transient("the server gives too few columns for the SELECT".to_owned()));
        }
        Ok((plan, columns))
    }

    /// Refuses an index that lacks what `plan` needs of it. `None` is one that the sink will make.
    fn check_mapping(&self, plan: &Plan, mapping: Option<&Mapping>) -> Result {
        let has = |field: &str, kind: &str| mapping.is_some_and(|it| it.field(field)["type"] == kind);
        let is_mapped = |field: &str| mapping.is_some_and(|it| !it.field(field).is_null());
        let can_add =
            mapping.is_none_or(|it| it.is_ours) && self.join_field(&plan.definition.index).is_some();
        match &plan.definition.join {
            Some(join) if !has(&join.field, "join") && (is_mapped(&join.field) || !can_add) => {
                Err(Failure::Transient(format!(
                    "the index has no field {} of the type join; map it, with its relations",
                    join.field
                )))
            }
            _ if plan.former == Former::Searched && is_mapped(KEY_FIELD) && !has(KEY_FIELD, "keyword") => {
                Err(Failure::Transient(format!("the field {KEY_FIELD} of the index must be a keyword")))
            }
            _ => Ok(()),
        }
    }

    /// `None` if there is no index, and it is not to be made.
    async fn make_builder(
        &self,
        kind: usize,
        store: &Elasticsearch,
        lookup: &mut Lookup,
        creates: bool,
    ) -> Result<Option<Builder>> {
        let ((plan, columns), name) = (self.plan(kind, lookup).await?, &self.kinds[kind].definition.index);
        let mut mapping = store.client.mapping(name).await?;
        self.check_mapping(&plan, mapping.as_ref())?;
        if creates {
            let mut fields = plan.fields(&columns, store.has_unsigned_long);
            fields.extend(self.join_field(name));
            let key = Vec::from_iter(
                (plan.former == Former::Searched).then(|| (KEY_FIELD, json!({"type": "keyword"}))),
            );
            let provided = store.client.provide(name, fields).await?;
            mapping = Some(store.client.add_fields(name, provided, key).await?);
        }
        let index = self.index_of(&self.kinds_in(name));
        Ok(mapping.map(|mapping| Builder::new(&self.job, plan, &columns, index, &mapping)))
    }

    async fn builder(
        &mut self,
        kind: usize,
        store: &Elasticsearch,
        lookup: &mut Lookup,
    ) -> Result<Arc<Builder>> {
        if let Some(builder) = self.kinds[kind].builder.clone().filter(|it| !it.index.is_outdated()) {
            return Ok(builder);
        }
        let builder = match self.make_builder(kind, store, lookup, true).await {
            // No row is at fault, so none must be skipped for it.
            Err(Failure::Refused(cause)) => return Err(Failure::Definite(cause)),
            other => other?.ok_or(Failure::Restart)?,
        };
        Ok(self.kinds[kind].builder.insert(builder.into()).clone())
    }

    fn forget_builders(&mut self) {
        self.kinds.iter_mut().for_each(|kind| kind.builder = None);
    }

    /// Whether `revision` takes away the main rows of a kind, or may give them other ids.
    fn strands(&self, kind: usize, revision: &Revision) -> bool {
        let Kind { definition, tables, .. } = &self.kinds[kind];
        match revision {
            Revision::Drop(_) if self.job.target.ddl == DdlPolicy::NoDrops => false,
            Revision::Empty(placement) | Revision::Drop(placement) => tables.is_main(&placement.source),
            Revision::Rename { from, to } => tables.is_main(&from.source) || tables.is_main(&to.source),
            Revision::Reload { shape, .. } => tables.is_main(&shape.placement.source),
            Revision::Alter { after, .. } if tables.is_main(&after.placement.source) => {
                changed_columns(revision).iter().any(|name| definition.address_columns().contains(&&**name))
            }
            _ => false,
        }
    }

    /// Removes the documents of a kind. Where nothing tells them from others in the index, a statement removes all,
    /// and those others are built again.
    async fn empty(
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
        output.store.empty(self.index_of(&alike), &[]).await?;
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
        let is_routine = ddl.is_snapshot || ddl.revisions.iter().all(|it| matches!(it, Revision::Empty(_)));
        for kind in 0..self.kinds.len() {
            let strands = ddl.revisions.iter().any(|revision| self.strands(kind, revision));
            let Kind { definition, tables, .. } = &self.kinds[kind];
            if self.job.target.ddl == DdlPolicy::Stop
                && !is_routine
                && (strands || tables.are_outdated_by(&ddl.revisions))
            {
                return Err(Failure::Refused(format!(
                    "it changes the documents of {}, and the sink has ddl = \"stop\"; prepare the index, and then skip the statement",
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
