//! Follows one step of a statement, or the start of a table's snapshot.
//!
//! After a crash all steps of a statement come again. What must not be done twice leaves the step's stamp in the
//! table's comment, and no step touches a table that a later one has stamped.

use canal_connector::DdlPolicy;
use canal_model::target::{Placement, Revision, Shape, constant_default};
use canal_schema::TableName;

use super::edits;
use super::layout::{Slot, labelled};
use super::server::Server;
use super::sql::{commas, literal, qualified, quoted};
use super::table::{Column, Table, column_name, columns_for};
use super::types::widened;
use crate::dialect::OWN_TABLE;
use crate::store::Step;
use crate::{Failure, Result};

pub(super) struct Reviser<'a> {
    pub(super) server: &'a Server,
    pub(super) step: &'a Step<'a>,
}

/// The statement, and the number of its step.
fn stamp_parts(stamp: &str) -> Option<(&str, usize)> {
    let (statement, number) = stamp.rsplit_once('_')?;
    Some((statement, number.parse().ok()?))
}

impl Reviser<'_> {
    pub(super) async fn follow(&self) -> Result {
        let Step { revision, placement, is_snapshot, .. } = *self.step;
        let table = self.server.describe(&placement.target).await?;
        match (revision, table) {
            (_, Some(table)) if self.is_overtaken(&table) => Ok(()),
            (Revision::Create(shape), table) if is_snapshot => self.make(table, shape).await.map(drop),
            (Revision::Create(shape) | Revision::Reload { shape, .. }, table) => {
                self.start(table, shape).await
            }
            // A later step has renamed it, or it has had no rows yet.
            (_, None) => Ok(()),
            (Revision::Alter { before, after, origins, has_defaults }, Some(table)) => {
                self.alter(table, [before, after], origins, *has_defaults).await
            }
            (Revision::Rename { to, .. }, Some(table)) => self.rename(&table, &to.target).await,
            (Revision::Drop(_), Some(table)) if self.is_ours_alone(&table) => self.retire(&table).await,
            (Revision::Drop(_) | Revision::Empty(_), Some(table)) => self.empty(&table).await,
            (Revision::Recopy(_) | Revision::Doubt(_), _) => Ok(()),
        }
    }

    fn policy(&self) -> DdlPolicy {
        self.server.job.target.ddl
    }

    fn comment(&self) -> String {
        format!("{OWN_TABLE} ({})", self.step.stamp)
    }

    fn spare_suffix(&self) -> Option<String> {
        (self.policy() == DdlPolicy::NoDrops).then(|| format!("_dropped_{}", self.step.stamp))
    }

    fn is_overtaken(&self, table: &Table) -> bool {
        let stamp = table.comment.strip_prefix(OWN_TABLE).map(|it| it.trim_matches([' ', '(', ')']));
        let stamps = stamp.and_then(stamp_parts).zip(stamp_parts(&self.step.stamp));
        stamps.is_some_and(|(last, this)| last.0 == this.0 && last.1 > this.1)
    }

    fn is_ours_alone(&self, table: &Table) -> bool {
        table.is_own() && !self.step.is_shared
    }

    /// The test for the rows of the source's table; `None` if they cannot be told from others.
    fn rows(&self, table: &Table) -> Option<String> {
        let Placement { source_column, .. } = self.step.placement;
        let Some(name) = source_column.as_deref().map(column_name) else {
            return (!self.step.is_shared).then(|| "1".to_owned());
        };
        Some(labelled(table.column(&name).map_or(&name, |it| &it.name), &self.step.label))
    }

    /// Leaves a table that takes rows of `shape`, if they can be kept at all. Gives it if it was there before.
    async fn make(&self, table: Option<Table>, shape: &Shape) -> Result<Option<Table>> {
        match table {
            _ if shape.key.is_empty() || shape.flaw.is_some() => Ok(table),
            Some(table) => self.server.accommodate(table, shape).await.map(Some),
            None => self.server.create(shape, self.comment()).await.map(|_| None),
        }
    }

    /// For a table that begins without rows.
    async fn start(&self, mut table: Option<Table>, shape: &Shape) -> Result {
        let wanted = columns_for(shape, &self.server.job.target);
        let fits = |table: &Table| {
            let takes = |column: &Column| {
                table
                    .column(&column.name)
                    .is_none_or(|it| widened(&it.column_type, &column.column_type, false).is_some())
            };
            table.flaw(&wanted).is_none() && wanted.iter().all(takes)
        };
        let is_outdated = |table: &mut Table| {
            let stays = if self.step.is_snapshot { fits(table) } else { table.comment == self.comment() };
            self.is_ours_alone(table) && self.policy() != DdlPolicy::Stop && !stays
        };
        if let Some(outdated) = table.take_if(is_outdated) {
            self.retire(&outdated).await?;
        }
        let Some(table) = self.make(table, shape).await? else { return Ok(()) };
        let is_new = matches!(self.step.revision, Revision::Create(_));
        if is_new && !table.is_own() && shape.source_place().is_none() {
            // Its rows may be all that is left of an earlier table.
            if !self.step.is_shared && self.server.has_rows(&table.name, "1").await? {
                self.server.job.warn(format!(
                    "the target's {} had rows before; those that the source lacks stay until `canal verify --repair`",
                    table.name
                ));
            }
            return Ok(());
        }
        self.empty(&table).await
    }

    async fn empty(&self, table: &Table) -> Result {
        let (name, Some(rows)) = (qualified(&table.name), self.rows(table)) else { return Ok(()) };
        if !self.server.has_rows(&table.name, &rows).await? {
            return Ok(());
        }
        let sql = match self.step.is_shared {
            true => format!("ALTER TABLE {name} DELETE WHERE {rows}"),
            false => format!("TRUNCATE TABLE {name}"),
        };
        self.server.http.run(&table.name, sql).await
    }

    /// Frees the name of a table that canal has made.
    async fn retire(&self, Table { name, .. }: &Table) -> Result {
        let sql = match self.spare_suffix() {
            Some(suffix) if self.server.has_rows(name, "1").await? => {
                let aside = TableName::new(&*name.database, format!("{}{suffix}", name.table));
                self.server.job.warn(format!("the target's {name} was in the way, and is kept as {aside}"));
                format!("RENAME TABLE {} TO {}", qualified(name), qualified(&aside))
            }
            _ => format!("DROP TABLE {}", qualified(name)),
        };
        self.server.http.run(name, sql).await
    }

    async fn rename(&self, table: &Table, to: &TableName) -> Result {
        if table.name == *to {
            return Ok(());
        }
        let (name, in_the_way) = (qualified(&table.name), self.server.describe(to).await?);
        let rename = format!("RENAME TABLE {name} TO {}", qualified(to));
        if !table.is_own() || in_the_way.as_ref().is_some_and(|it| !it.is_own()) {
            return Err(Failure::Refused(format!(
                "canal leaves tables alone that it has not made; run `{rename}`, and then skip the statement"
            )));
        }
        match in_the_way {
            Some(other) => self.retire(&other).await?,
            None => self.server.make_database_for(to).await?,
        }
        if table.comment != self.comment() {
            let stamp = format!("ALTER TABLE {name} MODIFY COMMENT {}", literal(&self.comment()));
            self.server.http.run(&table.name, stamp).await?;
        }
        self.server.http.run(&table.name, rename).await
    }

    async fn alter(
        &self,
        mut table: Table,
        [before, after]: [&Shape; 2],
        origins: &[Option<usize>],
        has_defaults: bool,
    ) -> Result {
        let (server, comment) = (self.server, self.comment());
        let [earlier, mut wanted] = [before, after].map(|shape| columns_for(shape, &server.job.target));
        let added = (0..wanted.len()).filter(|place| has_defaults && origins[*place].is_none());
        let added: Vec<_> = added.collect();
        if !self.is_ours_alone(&table) {
            self.check_names(&table, [&earlier, &wanted], origins)?;
            return self.fill(&server.accommodate(table, after).await?, (after, &wanted), &added).await;
        }
        let planned = Table::planned(after, &server.job.target, String::new());
        for place in added {
            // Even a zero is spelt out, or the rows would get NULL once the column allows that.
            if let Some(value) = self.added_value(&table, &planned, (after, &wanted), place).await? {
                wanted[place].default_kind = "DEFAULT".to_owned();
                wanted[place].default = value;
            }
        }
        if table.comment != comment {
            let edits =
                edits::departures(&table, [&earlier, &wanted], origins, self.spare_suffix().as_deref());
            table = server.edit(table, &edits, &comment).await?;
        }
        let edits = edits::arrivals(&table, &wanted);
        table = server.edit(table, &edits, &comment).await?;
        let edits = server.room(&table, after, &wanted, true);
        server.edit(table, &edits, &comment).await.map(drop)
    }

    /// What the rows of `table` get in the new column at `place`, as `layout` has that; `None` for NULL.
    async fn added_value(
        &self,
        table: &Table,
        layout: &Table,
        (shape, wanted): (&Shape, &[Column]),
        place: usize,
    ) -> Result<Option<String>> {
        let source = &shape.table.columns[place];
        let slot = Slot::new(&self.server.job, &self.server.calendar, layout, (source, &wanted[place]))?;
        match slot.constant(constant_default(source).flatten().as_deref()) {
            Err(_) if !self.server.has_rows(&table.name, "1").await? => Ok(None),
            other => other,
        }
    }

    /// Refuses a table that still has a renamed column under its old name.
    fn check_names(
        &self,
        table: &Table,
        [earlier, wanted]: [&[Column]; 2],
        origins: &[Option<usize>],
    ) -> Result {
        let clause = |(new, origin): (&Column, &Option<usize>)| {
            let old =
                table.column(&earlier[(*origin)?].name).filter(|old| table.column(&new.name) != Some(old))?;
            Some(format!("RENAME COLUMN {} TO {}", quoted(&old.name), quoted(&new.name)))
        };
        let clauses = commas(wanted.iter().zip(origins).filter_map(clause));
        if clauses.is_empty() {
            return Ok(());
        }
        Err(Failure::Refused(format!(
            "canal renames no column of a table that it has not made; run `ALTER TABLE {} {clauses}`",
            qualified(&table.name)
        )))
    }

    /// Gives the rows of the source's table their values in the columns `added`, which other rows may have too.
    async fn fill(&self, table: &Table, (shape, wanted): (&Shape, &[Column]), added: &[usize]) -> Result {
        // Otherwise the stream copies the table again.
        let Some(rows) = self.rows(table) else { return Ok(()) };
        let mut changes = Vec::new();
        for &place in added {
            let value = self.added_value(table, table, (shape, wanted), place).await?;
            let name = quoted(&table.column(&wanted[place].name).unwrap_or(&wanted[place]).name);
            let (test, value) = match value {
                Some(value) => (rows.clone(), value),
                None if wanted[place].column_type.starts_with("Array") => continue,
                None => (format!("{rows} AND {name} IS NOT NULL"), "NULL".to_owned()),
            };
            if self.server.has_rows(&table.name, &test).await? {
                changes.push(format!("{name} = {value}"));
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        let sql = format!("ALTER TABLE {} UPDATE {} WHERE {rows}", qualified(&table.name), commas(changes));
        self.server.http.run(&table.name, sql).await
    }
}
