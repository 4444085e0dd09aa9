//! Builds the documents of main rows, by running the SELECT for their keys.

use std::sync::Arc;

use canal_binlog::{recycled, write_json_string};
use canal_schema::Kind;
use canal_source::{Lookup, ResultColumn};
use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::plan::{Former, Plan};
use crate::cells::Cell;
use crate::elasticsearch::index::{Index, push_id, push_routing};
use crate::elasticsearch::mapping::{Mapping, field_for, unindexed_object};
use crate::elasticsearch::values::{Converter, Form, open_document};
use crate::stable_id::stable_id;
use crate::store::Entries;
use crate::{Failure, Job, Result};

/// The field in which a document has its main row's key, if it is [`Former::Searched`].
pub(super) const KEY_FIELD: &str = "canal_key";
/// A batch whose documents take more is built again in halves.
pub(super) const MAX_BATCH_BYTES: usize = 8 << 20;

/// Shows `visit` the cells of each row that `sql` selects.
pub(super) async fn select(
    lookup: &mut Lookup,
    sql: &str,
    mut visit: impl FnMut(&[Cell<'_>]) + Send,
) -> Result {
    let mut spare = Vec::<Cell<'_>>::new();
    let reading = lookup.select(sql, |packet| {
        let mut cells = recycled(std::mem::take(&mut spare));
        for cell in canal_mysql::fields(packet) {
            cells.push(cell?);
        }
        visit(&cells);
        spare = recycled(cells);
        Ok(())
    });
    reading.await.map_err(Failure::at_source)
}

/// A row that is too short has NULL there.
#[inline]
pub(super) fn cell<'a>(cells: &[Cell<'a>], place: usize) -> Cell<'a> {
    cells.get(place).copied().flatten()
}

/// What to select in place of `item` for a cell that tells its whole value, if it does not give one itself.
fn exact(item: &str, kind: &Kind) -> Option<String> {
    match kind {
        Kind::Float => Some(format!("({item}) * 1e0")),
        Kind::Bit { .. } => Some(format!("CAST({item} AS UNSIGNED)")),
        Kind::Timestamp { .. } => Some(format!(
            "IF(({item}) + 0 = 0, '0000-00-00 00:00:00', CAST('1970-01-01' AS DATETIME) + INTERVAL \
             UNIX_TIMESTAMP({item}) SECOND)"
        )),
        _ => None,
    }
}

pub(super) struct Builder {
    pub(super) plan: Plan,
    pub(super) index: Arc<Index>,
    /// Of each select item.
    kinds: Vec<Kind>,
    /// The members of the body, each with the place of its cell.
    members: Vec<(usize, Converter)>,
    /// What is selected behind the items. If documents are searched, it begins with the key.
    more: Vec<String>,
    /// In [`KEY_FIELD`], it tells these documents from other kinds in the same index.
    key_prefix: String,
}

/// The documents of some main rows.
#[derive(Default)]
pub(super) struct Built {
    pub(super) documents: Entries,
    /// The ids of the rows that cannot be documents, each with the cause.
    pub(super) refused: Vec<(Vec<u8>, Failure)>,
}

impl Plan {
    /// The fields of an index that the sink makes. `columns` are those of the SELECT's result.
    pub(super) fn fields(&self, columns: &[ResultColumn], has_unsigned_long: bool) -> Vec<(&str, Value)> {
        let definition = &self.definition;
        let field = |item: usize| match &columns[item] {
            _ if definition.objects.contains(&item) => unindexed_object(),
            _ if definition.arrays.contains_key(&item) => json!({"type": "keyword"}),
            column => field_for(&column.kind, column.is_unsigned, has_unsigned_long),
        };
        definition.members.iter().map(|&item| (&*definition.select.items[item].name, field(item))).collect()
    }
}

impl Builder {
    pub(super) fn new(
        job: &Job,
        plan: Plan,
        columns: &[ResultColumn],
        index: Index,
        mapping: &Mapping,
    ) -> Self {
        let (definition, kinds) =
            (&plan.definition, Vec::from_iter(columns.iter().map(|it| it.kind.clone())));
        let mut more = if plan.former == Former::Searched { plan.key_items() } else { Vec::new() };
        let mut members = Vec::new();
        for &number in &definition.members {
            let (item, kind) = (&definition.select.items[number], &kinds[number]);
            let form = if definition.objects.contains(&number) {
                Form::Json
            } else {
                Form::of(mapping.field(&item.name))
            };
            let mut converter = Converter::new(job, &item.name, kind, form);
            converter.separator = definition.arrays.get(&number).cloned();
            let exact = exact(&item.sql, kind);
            members.push((
                if exact.is_some() { definition.select.items.len() + more.len() } else { number },
                converter,
            ));
            more.extend(exact);
        }
        let (main, id) =
            (definition.select.tables[0].name.to_string(), &definition.select.items[definition.id].sql);
        let key_prefix = format!("{:.8}:", stable_id(&[main.as_bytes(), id.as_bytes()]));
        Self { plan, index: index.into(), kinds, members, more, key_prefix }
    }

    /// Appends the entry's id for a document's id and routing. False if the id is NULL.
    #[inline]
    pub(super) fn push_address(&self, id: Cell<'_>, routing: Cell<'_>, out: &mut Vec<u8>) -> bool {
        let definition = &self.plan.definition;
        if id.is_none() {
            return false;
        }
        push_id([(&self.kinds[definition.id], id)].into_iter(), out);
        if let Some((item, routing)) = definition.routing.zip(routing) {
            let mut text = Vec::new();
            // A parent is routed by its id.
            if !routing.is_empty() || definition.join.as_ref().is_some_and(|it| it.parent == Some(item)) {
                push_id([(&self.kinds[item], Some(routing))].into_iter(), &mut text);
            }
            push_routing(&text, out);
        }
        true
    }

    /// Appends what [`KEY_FIELD`] has for a main row with these values in the key.
    pub(super) fn push_key_text(&self, values: &[Cell<'_>], out: &mut Vec<u8>) {
        out.extend_from_slice(self.key_prefix.as_bytes());
        push_id(
            self.plan.key.iter().enumerate().map(|(place, column)| (&column.kind, cell(values, place))),
            out,
        );
    }

    #[inline]
    fn push_body(&self, cells: &[Cell<'_>], out: &mut Vec<u8>) -> Result {
        let (definition, start) = (&self.plan.definition, out.len());
        open_document(self.members.iter().map(|(place, converter)| (converter, cell(cells, *place))), out)?;
        let label = |name: &str, out: &mut Vec<u8>| {
            out.extend((out.len() > start + 1).then_some(b','));
            write_json_string(name.as_bytes(), out);
            out.push(b':');
        };
        let mut text = Vec::new();
        if let Some(join) = &definition.join {
            label(&join.field, out);
            out.extend_from_slice(br#"{"name":"#);
            write_json_string(join.name.as_bytes(), out);
            if let Some(item) = join.parent {
                let parent = cell(cells, item).ok_or_else(|| self.null("parent"))?;
                push_id([(&self.kinds[item], Some(parent))].into_iter(), &mut text);
                out.extend_from_slice(br#","parent":"#);
                write_json_string(&text, out);
            }
            out.push(b'}');
        }
        if self.plan.former == Former::Searched {
            text.clear();
            self.push_key_text(cells.get(definition.select.items.len()..).unwrap_or_default(), &mut text);
            label(KEY_FIELD, out);
            write_json_string(&text, out);
        }
        out.push(b'}');
        Ok(())
    }

    fn null(&self, what: &str) -> Failure {
        Failure::Refused(format!("its {what} is NULL; leave out such rows with WHERE"))
    }

    /// `keys` are the ids of a batch of the queue. `None` if it must be halved.
    pub(super) async fn build(&self, lookup: &mut Lookup, keys: &Entries) -> Result<Option<Built>> {
        let (definition, mut seen) = (&self.plan.definition, HashSet::default());
        let keys: Vec<_> =
            keys.ids().filter_map(|key| str::from_utf8(key).ok()).filter(|key| seen.insert(*key)).collect();
        let (mut built, mut id, mut is_cut) = (Built::default(), Vec::new(), false);
        let add = |cells: &[Cell<'_>]| {
            is_cut |= keys.len() > 1 && built.documents.bytes() > MAX_BATCH_BYTES;
            if is_cut {
                return;
            }
            id.clear();
            let routing = definition.routing.and_then(|item| cell(cells, item));
            let added = match self.push_address(cell(cells, definition.id), routing, &mut id) {
                true => built.documents.push_with(&id, |out| self.push_body(cells, out)),
                false => Err(self.null("id")),
            };
            built.refused.extend(added.err().map(|failure| (id.clone(), failure)));
        };
        select(lookup, &self.plan.building(&self.more, &keys), add).await?;
        Ok((!is_cut).then(|| built.with_each_id_once()))
    }
}

impl Built {
    fn with_each_id_once(mut self) -> Self {
        let mut bodies = HashMap::with_capacity_and_hasher(self.documents.len(), Default::default());
        let mut clashes = HashSet::default();
        for (id, body) in self.documents.iter() {
            clashes.extend((*bodies.entry(id).or_insert(body) != body).then_some(id));
        }
        if bodies.len() == self.documents.len() {
            return self;
        }
        let mut documents = Entries::default();
        bodies
            .iter()
            .filter(|(id, _)| !clashes.contains(*id))
            .for_each(|(id, body)| documents.push(id, body));
        let cause = "the SELECT gives several rows with this id; group the joined rows, or make their key \
            part of the id";
        self.refused.extend(clashes.into_iter().map(|id| (id.to_vec(), Failure::Refused(cause.to_owned()))));
        Self { documents, refused: self.refused }
    }
}
