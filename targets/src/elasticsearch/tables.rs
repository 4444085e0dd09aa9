//! A table as an index, whose documents have the rows' keys as their ids.

use std::sync::Arc;

use canal_model::finding::{Concern, Finding};
use canal_model::target::{Placement, Revision, Shape, rewrites_key};
use canal_schema::{Column, Kind, TableName};
use serde_json::Value;

use super::Elasticsearch;
use super::index::{Index, name_fault, push_escaped, push_id};
use super::mapping::field_for;
use super::values::{Converter, Form, open_document};
use crate::cells::Row;
use crate::followed::Followed;
use crate::store::{Step, TableStore};
use crate::{Failure, Job, Result};

/// A document cannot have these among its own fields.
const RESERVED: [&str; 9] =
    ["_id", "_index", "_source", "_routing", "_type", "_version", "_seq_no", "_field_names", "_ignored"];

fn index_name(target: &TableName) -> Result<String> {
    let name = target.to_string().to_lowercase();
    match name_fault(&name) {
        Some(fault) => Err(Failure::Refused(format!("{fault}, as `{name}` would; give the table a route"))),
        None => Ok(name),
    }
}

/// The index `name`, as far as its documents are of the table that is placed there under `label`.
fn index_of(name: &str, placement: &Placement, label: &str) -> Index {
    let mut index = Index::new(name);
    if placement.source_column.is_some() {
        push_escaped(&Kind::Text { length_bytes: 1 }, label.as_bytes(), &mut index.prefix);
    }
    index
}

impl Elasticsearch {
    fn field(&self, column: &Column) -> Value {
        field_for(&column.kind, column.unsigned, self.has_unsigned_long)
    }

    fn fields<'a>(&self, shape: &'a Shape) -> Vec<(&'a str, Value)> {
        shape.table.columns.iter().map(|column| (&*column.name, self.field(column))).collect()
    }
}

impl TableStore for Elasticsearch {
    async fn place(&mut self, table: &Arc<Followed>, creates: bool) -> Result<Option<Index>> {
        let (shape, target) = (&table.shape, &table.shape.placement.target);
        let (name, columns) = (index_name(target)?, &shape.table.columns);
        if let Some(column) = columns.iter().find(|it| RESERVED.contains(&&*it.name)) {
            return Err(Failure::Refused(format!(
                "no field can be called {} as a column of {} is; rename it with `columns` in a route",
                column.name, table.label
            )));
        }
        let mapping = match creates {
            true => Some(self.client.provide(&name, self.fields(shape)).await?),
            false => self.client.mapping(&name).await?,
        };
        Ok(mapping.map(|mapping| {
            let convert = |it: &Column| {
                Converter::new(&self.job, &it.name, &it.kind, Form::of(mapping.field(&it.name)))
            };
            let mut index = index_of(&name, &shape.placement, &table.label);
            index.columns = columns.iter().map(convert).collect();
            index.key.clone_from(&shape.key);
            index
        }))
    }

    #[inline]
    fn id(index: &Index, row: Row<'_>, out: &mut Vec<u8>) -> Result {
        push_id(index.key.iter().map(|&place| (&index.columns[place].kind, row.cell(place))), out);
        Ok(())
    }

    #[inline]
    fn body(index: &Index, row: Row<'_>, out: &mut Vec<u8>) -> Result {
        open_document(index.columns.iter().zip(row.cells()), out)?;
        out.push(b'}');
        Ok(())
    }

    async fn revise(&mut self, step: &Step<'_>) -> Result {
        let placement = match step.revision {
            // The rows are copied again, and no field can be changed or removed.
            Revision::Alter { before, after, has_defaults: false, .. } => {
                let kept = self.fields(after);
                if self.fields(before).iter().all(|field| kept.contains(field))
                    && !rewrites_key(step.revision)
                {
                    return Ok(());
                }
                &after.placement
            }
            Revision::Reload { shape, .. } => &shape.placement,
            Revision::Empty(placement) | Revision::Drop(placement) => placement,
            _ => return Ok(()),
        };
        let Ok(name) = index_name(&placement.target) else { return Ok(()) };
        let Some(mapping) = self.client.mapping(&name).await? else { return Ok(()) };
        let is_useless = match step.revision {
            Revision::Empty(_) => false,
            Revision::Reload { shape, is_by_statement: false } => {
                self.fields(shape).iter().any(|(name, field)| mapping.field(name)["type"] != field["type"])
            }
            _ => true,
        };
        if is_useless && mapping.is_ours && !mapping.has_aliases && !step.is_shared {
            return self.client.delete_index(&name).await;
        }
        if matches!(step.revision, Revision::Alter { .. }) && !rewrites_key(step.revision) {
            return Ok(());
        }
        if step.is_shared && placement.source_column.is_none() {
            return Err(Failure::Refused(format!(
                "it gives the rows other ids, and nothing tells their old documents in {name} from those of the tables \
                 that are merged with it; remove them, and then skip the statement"
            )));
        }
        self.empty(index_of(&name, placement, &step.label)).await
    }

    fn clash(_: &Job, mut targets: impl Iterator<Item = TableName>) -> Option<String> {
        let mut owners = foldhash::HashMap::default();
        targets.find_map(|target| {
            let owner = owners.entry(target.to_string().to_lowercase()).or_insert_with(|| target.clone());
            (*owner != target).then(|| {
                format!("{owner} and {target} would share an index; give one a route, or leave it out")
            })
        })
    }

    async fn examine(&mut self, table: &Arc<Followed>) -> Result<Vec<Finding>> {
        let Some(index) = self.place(table, false).await? else { return Ok(Vec::new()) };
        let has_fractions = |it: &&Converter| {
            it.form == Form::Whole
                && matches!(it.kind, Kind::Float | Kind::Double | Kind::Decimal { scale: 1.., .. })
        };
        let warn = |it: &Converter| {
            let message = format!(
                "the field {} of {} takes no fractions, so one would stop the sink",
                it.name, index.name
            );
            Finding::warning(Concern::Tables(Some(self.job.sink.clone())), message).remedy("map it as double")
        };
        Ok(index.columns.iter().filter(has_fractions).map(warn).collect())
    }
}
