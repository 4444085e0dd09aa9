//! Makes the builder of a kind of documents, from the source's tables and the index's mapping.

use std::collections::BTreeSet;
use std::sync::Arc;

use canal_source::{Lookup, ResultColumn};
use serde_json::{Value, json};

use super::builder::{Builder, KEY_FIELD};
use super::definition::Definition;
use super::plan::{Former, Plan};
use super::{Documents, rules};
use crate::elasticsearch::Elasticsearch;
use crate::elasticsearch::index::Index;
use crate::elasticsearch::mapping::Mapping;
use crate::store::Place;
use crate::{Failure, Result};

impl Documents {
    /// The place of these kinds, which have one index.
    pub(super) fn index_of(&self, kinds: &[usize]) -> Index {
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
        let children = BTreeSet::from_iter(children.iter().map(|it| &it.name));
        Some((&parent.field, json!({"type": "join", "relations": {&parent.name: children}})))
    }

    /// Holds a kind against the source's tables, and has the server describe its SELECT.
    pub(super) async fn plan(&self, kind: usize, lookup: &mut Lookup) -> Result<(Plan, Vec<ResultColumn>)> {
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
    pub(super) fn check_mapping(&self, plan: &Plan, mapping: Option<&Mapping>) -> Result {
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
    pub(super) async fn make_builder(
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

    pub(super) async fn builder(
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
}
