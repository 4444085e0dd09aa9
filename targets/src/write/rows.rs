//! Writes changed rows in as few statements as the target takes, and finds the one that it refuses.
//!
//! Folding can make an order that the target refuses, such as a swap of two unique values. So what is refused is
//! tried again with more care, then in halves, and at last change by change in the source's order.

use std::borrow::Cow;
use std::sync::Arc;

use canal_binlog::Operation;
use canal_model::SnapshotProgress;
use canal_model::target::constant_default;
use canal_schema::{Catalog, KeyKind};

use super::cascade::{self, Cascade};
use super::fold::{Folded, fold};
use crate::cells::{Row, row_of};
use crate::mapping::Mapping;
use crate::read_back::{check_values, has_key, has_others};
use crate::refusal::Refusal;
use crate::row_batch::{RowBatch, RowChange, Updates, decoded};
use crate::schema::Tables;
use crate::session::Session;
use crate::statements::Sql;
use crate::{Failure, Result};

/// What a change can be written together with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Company {
    Any,
    /// It is a delete that cascades.
    DeletesOfItsTable,
    None,
}

struct Change<'a> {
    row: RowChange<'a>,
    parcel: u32,
    company: Company,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    /// New rows are taken to be new at the target too.
    Quick,
    Careful,
    /// Rows that the source no longer has in this form make way.
    Evicting,
}

pub(super) struct RowWriter<'a> {
    pub(super) session: &'a mut Session,
    pub(super) tables: &'a mut Tables,
    pub(super) catalog: &'a Catalog,
    pub(super) snapshot: Option<&'a SnapshotProgress>,
}

impl RowWriter<'_> {
    /// Whether the table may have rows that the source has only at another position, as after a rewind.
    fn is_outdated(&self, mapping: &Mapping) -> bool {
        self.snapshot.is_some_and(|it| it.recopied().any(|name| name == mapping.source()))
    }

    /// The parcels are of one source, and of one version of its catalog. After a refusal, some changes are written.
    pub(super) async fn write(&mut self, parcels: &[&RowBatch]) -> Result<Option<Refusal>> {
        if self.write_quickly(parcels).await? {
            return Ok(None);
        }
        let parcels = decoded(parcels, Updates::All)?;
        let (mappings, changes) = self.gather(&parcels).await?;
        let mut pending = vec![(&changes[..], Manner::Careful)];
        while let Some((changes, manner)) = pending.pop() {
            let Some(cause) = self.attempt(&mappings, changes, manner).await? else { continue };
            match (manner, changes) {
                (Manner::Careful, [change]) if self.is_outdated(&mappings[change.row.table]) => {
                    pending.push((changes, Manner::Evicting))
                }
                (_, [change]) => {
                    let refusal = refusal(&mappings[change.row.table], change, &cause);
                    if !self.session.skips(&refusal.id, change.row.traits.is_copied).await? {
                        return Ok(Some(refusal));
                    }
                }
                _ => {
                    let (first, second) = changes.split_at(changes.len() / 2);
                    pending.extend([(second, Manner::Careful), (first, Manner::Careful)]);
                }
            }
        }
        Ok(None)
    }

    /// Returns false, with nothing written, if the target refuses any of it.
    async fn write_quickly(&mut self, parcels: &[&RowBatch]) -> Result<bool> {
        let parcels = decoded(parcels, Updates::Last)?;
        let (mappings, changes) = self.gather(&parcels).await?;
        if changes.is_empty() {
            return Ok(true);
        }
        self.session.begin_rows().await?;
        if let Some(mapping) = mappings.iter().find(|mapping| mapping.has_foreign_keys) {
            self.session.suspend_foreign_keys(&mapping.followed.shape.placement.target).await?;
        }
        Ok(self.attempt(&mappings, &changes, Manner::Quick).await?.is_none())
    }

    /// Writes all of `changes`, or else none and gives the refusal.
    async fn attempt(
        &mut self,
        mappings: &[Arc<Mapping>],
        changes: &[Change<'_>],
        manner: Manner,
    ) -> Result<Option<String>> {
        self.session.connection.begin_attempt().await?;
        let outcome = self.write_in_order(mappings, changes, manner).await;
        self.session.connection.end_attempt(outcome).await
    }

    /// All changes, whose `table` is now a place among the mappings.
    async fn gather<'a>(
        &mut self,
        parcels: &'a [Cow<'_, RowBatch>],
    ) -> Result<(Vec<Arc<Mapping>>, Vec<Change<'a>>)> {
        let (mut mappings, mut children, mut places) = (Vec::new(), Vec::new(), foldhash::HashMap::default());
        let mut changes = Vec::with_capacity(parcels.iter().map(|rows| rows.len()).sum());
        for (parcel, rows) in (0..).zip(parcels) {
            let mut tables = Vec::new();
            for followed in &rows.tables {
                let place = *places.entry(&followed.label).or_insert(mappings.len());
                if place == mappings.len() {
                    let mapping = self.tables.mapping(self.session, followed).await.map_err(|failure| match failure {
                        Failure::Refused(cause) => Failure::Definite(format!(
                            "the target has no place for the rows of {}: {cause}. Once that is mended, `canal sink retry` goes on",
                            followed.label
                        )),
                        other => other,
                    })?;
                    children.push(cascade::children(&self.session.job, self.catalog, &mapping));
                    mappings.push(mapping);
                }
                tables.push(place);
            }
            changes.extend(rows.changes().map(|mut row| {
                row.table = tables[row.table];
                row.traits.may_cascade &= row.operation != Operation::Insert;
                row.traits.may_cascade =
                    row.traits.may_cascade && children[row.table].iter().any(|it| it.is_changed_by(&row));
                let is_keyed = !mappings[row.table].key().is_empty();
                row.is_partial =
                    row.is_partial && !(row.after.is_whole() && (is_keyed || row.before.is_whole()));
                let company = match row.operation {
                    _ if row.is_partial || mappings[row.table].followed.shape.is_sequence() => Company::None,
                    _ if !row.traits.may_cascade => Company::Any,
                    Operation::Delete => Company::DeletesOfItsTable,
                    _ => Company::None,
                };
                Change { row, parcel, company }
            }));
        }
        Ok((mappings, changes))
    }

    async fn write_in_order(
        &mut self,
        mappings: &[Arc<Mapping>],
        changes: &[Change<'_>],
        manner: Manner,
    ) -> Result {
        let go_together = |a: &Change<'_>, b: &Change<'_>| match (a.company, b.company) {
            (Company::Any, Company::Any) => true,
            (Company::DeletesOfItsTable, Company::DeletesOfItsTable) => a.row.table == b.row.table,
            _ => false,
        };
        let runs: Vec<_> = changes.chunk_by(go_together).collect();
        for run in runs {
            let (first, mapping) = (&run[0].row, &*mappings[run[0].row.table]);
            match first.is_partial {
                true => self.write_partial(mapping, first, manner).await?,
                false => self.write_folded(mappings, run, manner).await?,
            }
            if first.traits.may_cascade {
                let moves: Vec<_> = run.iter().map(|change| cascade::move_of(&change.row)).collect();
                Cascade { session: self.session, tables: self.tables, catalog: self.catalog }
                    .run(mapping, &moves, 0)
                    .await?;
            }
        }
        Ok(())
    }

    async fn write_folded(
        &mut self,
        mappings: &[Arc<Mapping>],
        changes: &[Change<'_>],
        manner: Manner,
    ) -> Result {
        let mut rows: Vec<_> = changes.iter().map(|change| &change.row).collect();
        rows.sort_by_key(|row| row.table);
        let mut tables = Vec::new();
        for rows in rows.chunk_by(|a, b| a.table == b.table) {
            let mapping = &*mappings[rows[0].table];
            let has_copied = rows.iter().any(|row| row.traits.is_copied);
            tables.push((mapping, fold(rows.iter().copied(), !mapping.key().is_empty()), has_copied));
        }
        drop(rows);
        // A key or a unique value may pass from one shard to another.
        for (mapping, folded, _) in &tables {
            self.delete(mapping, &folded.deleted).await?;
        }
        for (mapping, folded, has_copied) in tables {
            if manner != Manner::Quick {
                self.check_shards(mapping, &folded.inserted, has_copied).await?;
            }
            self.put(mapping, folded, manner).await?;
        }
        Ok(())
    }

    async fn delete(&mut self, mapping: &Mapping, rows: &[(Row<'_>, u64)]) -> Result {
        if mapping.key().is_empty() {
            for (row, count) in rows {
                let deleted = self.session.execute(&mapping.delete_equal(*row, *count)?).await?;
                // During a snapshot, it may be yet to be copied.
                if deleted < *count && self.snapshot.is_none() {
                    self.session.job.warn(format!(
                        "{} has no key, and the target lacks a row that the source has changed; `canal verify` shows how the two differ",
                        mapping.followed.label
                    ));
                }
            }
            return Ok(());
        }
        let rows: Vec<_> = rows.iter().map(|(row, _)| *row).collect();
        self.session.connection.delete(mapping, &rows).await.map(drop)
    }

    /// Refuses new rows whose key another shard has used.
    async fn check_shards(&mut self, mapping: &Mapping, rows: &[Row<'_>], has_copied: bool) -> Result {
        let is_outdated = self.is_outdated(mapping);
        let (session, placement) = (&mut *self.session, &mapping.followed.shape.placement);
        if rows.is_empty() || is_outdated || mapping.key().is_empty() || placement.source_column.is_some() {
            return Ok(());
        }
        let claims = session.state.claims(&mut session.connection, &placement.target).await?;
        let id = session.state.claim_id(mapping.followed.member, &placement.source);
        // Another copy may find the table's own rows in an earlier form.
        let is_again =
            has_copied && claims.iter().any(|claim| claim.had_rows || claim.id == id && claim.copies > 1);
        if claims.len() < 2 || is_again || !has_others(&mut session.connection, mapping, rows).await? {
            return Ok(());
        }
        Err(Failure::Refused(format!(
            "{} has this key already, from another of the tables that go there; give the route a source_column and copy anew",
            placement.target
        )))
    }

    async fn put(&mut self, mapping: &Mapping, folded: Folded<'_>, manner: Manner) -> Result {
        let Folded { inserted: mut rows, updated, .. } = folded;
        let mut new = if manner == Manner::Quick { rows.len() } else { 0 };
        rows.extend(updated);
        if manner == Manner::Evicting {
            self.evict(mapping, &rows).await?;
        }
        // Deleting first frees the unique values, but would lose what the user keeps in other columns.
        let may_replace = manner != Manner::Quick && mapping.is_guarded && !mapping.has_other_columns;
        if mapping.followed.shape.is_sequence() {
            self.session.run(&format!("DELETE FROM {} WHERE {}", mapping.table, mapping.own_rows())).await?;
        }
        if mapping.key().is_empty() {
            new = rows.len();
        } else if may_replace || !mapping.can_upsert {
            self.session.connection.delete(mapping, &rows).await?;
            new = rows.len();
        }
        let (mut inserted, mut upserted) = rows.split_at(new);
        // Below this, COPY's extra round trips cost more than it saves.
        const LEAST_COPIED: usize = 50;
        if inserted.len() >= LEAST_COPIED && mapping.dialect.has_copy() {
            let mut pieces =
                std::iter::from_fn(|| (!inserted.is_empty()).then(|| mapping.copied(&mut inserted)));
            self.session.connection.copy(&mapping.column_list(), &mut pieces).await?;
        }
        while !upserted.is_empty() {
            self.session.execute(&mapping.insert(&mut upserted, true)?).await?;
        }
        while !inserted.is_empty() {
            self.session.execute(&mapping.insert(&mut inserted, false)?).await?;
        }
        check_values(&mut self.session.connection, mapping, &mapping.writable(), &rows).await
    }

    /// Deletes the rows that have a value which is unique at the source, and which one of `rows` has there.
    async fn evict(&mut self, mapping: &Mapping, rows: &[Row<'_>]) -> Result {
        let table = &mapping.followed.shape.table;
        for key in table.keys.iter().filter(|key| key.kind == KeyKind::Unique) {
            let places: Vec<_> =
                key.parts.iter().filter_map(|part| table.place_of(part.column.as_ref()?)).collect();
            for row in rows {
                if places.iter().all(|place| row.cell(*place).is_some()) {
                    let mut sql = Sql::new(format!("DELETE FROM {} WHERE NOT ", mapping.table));
                    mapping.push_match(mapping.key(), *row, false, &mut sql)?;
                    sql.push(" AND ");
                    mapping.push_match(&places, *row, false, &mut sql)?;
                    self.session.execute(&sql).await?;
                }
            }
        }
        Ok(())
    }

    /// A change of which the binlog has only some columns.
    async fn write_partial(&mut self, mapping: &Mapping, change: &RowChange<'_>, manner: Manner) -> Result {
        let lacks = |what: &str| {
            Failure::Refused(format!("the binlog lacks {what}; set binlog_row_image to FULL at the source"))
        };
        if change.has_patch {
            return Err(lacks("the document that a partial update of JSON has changed"));
        }
        if change.operation == Operation::Insert {
            let mut cells = Vec::new();
            for (place, (cell, field)) in change.after.logged().zip(&mapping.fields).enumerate() {
                let is_as_logged = |value: &Option<Vec<u8>>| {
                    let is_plain = |text: &Vec<u8>| field.charset.is_none() || text.is_ascii();
                    value
                        .as_ref()
                        .is_none_or(|text| is_plain(text) && !mapping.followed.shape.masked.contains(&place))
                };
                let value = cell
                    .map(|cell| cell.map(<[u8]>::to_vec))
                    .or_else(|| constant_default(&field.source).filter(is_as_logged));
                cells.push(value.ok_or_else(|| lacks(&format!("the value of {}", field.source.name)))?);
            }
            let row = row_of(cells.iter().map(Option::as_deref));
            return self
                .put(mapping, Folded { inserted: vec![Row(&row)], ..Folded::default() }, manner)
                .await;
        }
        let old = if change.before.0.is_empty() { change.after } else { change.before };
        if mapping.key().is_empty() || !mapping.key().iter().all(|place| old.has(*place)) {
            return Err(lacks("the columns that tell this row from others"));
        }
        let places: Vec<_> =
            mapping.writable().into_iter().filter(|place| change.after.has(*place)).collect();
        let mut sql = mapping.update(&places, change.after)?;
        mapping.push_match(mapping.key(), old, false, &mut sql)?;
        if self.session.execute(&sql).await? > 0 {
            return check_values(&mut self.session.connection, mapping, &places, &[change.after]).await;
        }
        // MySQL does not count a row that stays as it is. One that is not there may be yet to be copied.
        if self.snapshot.is_some() || has_key(&mut self.session.connection, mapping, old).await? {
            return Ok(());
        }
        Err(lacks("the other columns of this row, which the target does not have"))
    }
}

fn refusal(mapping: &Mapping, change: &Change<'_>, cause: &str) -> Refusal {
    let key = mapping.shown_key(&change.row.subject().cells().collect::<Vec<_>>());
    Refusal::of_row(change.parcel as usize, &mapping.followed.label, &change.row, &key, cause)
}
