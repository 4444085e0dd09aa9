//! Does at the target what foreign keys have done at the source without a trace in the binlog.

use std::sync::Arc;

use canal_binlog::Operation;
use canal_model::target::{Reference, Shape, references_from};
use canal_schema::{Catalog, Definition, ReferenceAction};
use futures::future::BoxFuture;

use crate::cells::{Row, row_of};
use crate::followed::Followed;
use crate::mapping::Mapping;
use crate::read_back::read;
use crate::row_batch::RowChange;
use crate::schema::Tables;
use crate::session::Session;
use crate::statements::Sql;
use crate::{Failure, Job, Result};

/// InnoDB refuses a cascade that is deeper than 15, and MySQL's own one deeper than 30.
const MAX_DEPTH: usize = 64;
/// How many rows in the middle of a cascade are read at a time.
const PAGE_ROWS: usize = 10_000;

/// A row before a change, and after it unless it is deleted.
pub(super) type Move<'a> = (Row<'a>, Option<Row<'a>>);

/// A foreign key of a followed table.
pub(super) struct Child<'a> {
    reference: Reference<'a>,
    /// The parent's columns that it refers to; `None` if the copy lacks one.
    referred: Option<Vec<usize>>,
}

pub(super) fn children<'a>(job: &Job, catalog: &'a Catalog, parent: &Mapping) -> Vec<Child<'a>> {
    let Some(Definition::Known(stored)) = catalog.table(parent.source()) else { return Vec::new() };
    let place = |name: &String| *parent.followed.shape.places.get(stored.place_of(name)?)?;
    let references =
        references_from(catalog, parent.source()).into_iter().filter(|it| job.filter.follows(&it.child));
    references
        .map(|reference| Child {
            referred: reference.key.parent_columns.iter().map(place).collect(),
            reference,
        })
        .collect()
}

impl Child<'_> {
    /// What a change of the parent does to its rows.
    fn action(&self, (old, new): Move<'_>) -> ReferenceAction {
        let Some(new) = new else { return self.reference.key.on_delete };
        let differs =
            |place: &usize| new.has(*place) && (!old.has(*place) || old.cell(*place) != new.cell(*place));
        let is_changed = self.referred.as_ref().is_none_or(|places| places.iter().any(differs));
        if is_changed { self.reference.key.on_update } else { ReferenceAction::Restrict }
    }

    pub(super) fn is_changed_by(&self, change: &RowChange<'_>) -> bool {
        self.action(move_of(change)) != ReferenceAction::Restrict
    }
}

pub(super) fn move_of<'a>(change: &RowChange<'a>) -> Move<'a> {
    (change.before, (change.operation != Operation::Delete).then_some(change.after))
}

pub(super) struct Cascade<'a> {
    pub(super) session: &'a mut Session,
    pub(super) tables: &'a mut Tables,
    pub(super) catalog: &'a Catalog,
}

impl Cascade<'_> {
    /// Follows `moves` of rows of `parent`, which have been written.
    pub(super) fn run<'a>(
        &'a mut self,
        parent: &'a Mapping,
        moves: &'a [Move<'a>],
        depth: usize,
    ) -> BoxFuture<'a, Result> {
        Box::pin(async move {
            if depth > MAX_DEPTH {
                return Err(Failure::Refused(format!("it cascades through more than {MAX_DEPTH} tables")));
            }
            for child in children(&self.session.job, self.catalog, parent) {
                self.follow(parent, &child, moves, depth).await?;
            }
            Ok(())
        })
    }

    async fn follow(
        &mut self,
        parent: &Mapping,
        child: &Child<'_>,
        moves: &[Move<'_>],
        depth: usize,
    ) -> Result {
        let moves: Vec<_> =
            moves.iter().filter(|it| child.action(**it) != ReferenceAction::Restrict).collect();
        if moves.is_empty() {
            return Ok(());
        }
        let (job, Reference { child: name, table, key }) = (self.session.job.clone(), &child.reference);
        let shape = Arc::new(Shape::new(name, table, &job.filter)?);
        let followed = Followed::new(&job, parent.followed.member, shape.clone());
        let Some(mapping) = self.tables.existing(self.session, followed).await? else { return Ok(()) };

        let refuse = |cause: &str| {
            Failure::Refused(format!("its cascade to {name} cannot be followed, since {cause}"))
        };
        let own =
            key.columns.iter().map(|name| shape.places[table.place_of(name)?]).collect::<Option<Vec<_>>>();
        let (Some(own), Some(referred)) = (own, &child.referred) else {
            return Err(refuse("a column of the foreign key is left out; keep it in both tables"));
        };
        let parent_shape = &parent.followed.shape;
        // The only mask that a key can have is a hash.
        let is_comparable = |(own, referred): (&usize, &usize)| match parent_shape.masked.contains(referred) {
            true => {
                parent_shape.key.contains(referred)
                    && shape.masked.contains(own)
                    && mapping.fields[*own].source.kind == parent.fields[*referred].source.kind
            }
            false => !shape.masked.contains(own),
        };
        if !own.iter().zip(referred).all(is_comparable) {
            return Err(refuse(
                "a column of the foreign key is masked; hash it in both tables, or in neither",
            ));
        }
        let session = &mut *self.session;
        if shape.placement.is_merged_blindly()
            && !parent_shape.placement.is_merged_blindly()
            && session.state.claims(&mut session.connection, &shape.placement.target).await?.len() > 1
        {
            return Err(refuse(
                "its rows cannot be told from those of other shards; give its route a source_column",
            ));
        }
        if !moves.iter().all(|(old, _)| referred.iter().all(|place| old.has(*place))) {
            return Err(refuse("the binlog lacks the old values; set binlog_row_image to FULL"));
        }

        if let Some(index) = mapping.index_for_referring(&own) {
            self.tables.forget(&shape.placement.target);
            self.session.ddl([index]).await?;
        }

        // A row of the child's shape that refers to `row`, or else to `old`.
        let referring = |row: Row<'_>, old: Row<'_>| {
            let cell = |index: usize| if row.has(referred[index]) { row } else { old }.cell(referred[index]);
            row_of(
                (0..mapping.fields.len()).map(|place| own.iter().position(|it| *it == place).and_then(cell)),
            )
        };
        let (nulls, mut deleted, mut cleared) =
            (row_of(vec![None; mapping.fields.len()]), Vec::new(), Vec::new());
        for &(old, new) in
            moves.into_iter().filter(|(old, _)| referred.iter().all(|place| old.cell(*place).is_some()))
        {
            match (child.action((old, new)), new) {
                (ReferenceAction::Cascade, Some(new)) => {
                    self.act(&mapping, &own, &[referring(old, old)], Some(Row(&referring(new, old))), depth)
                        .await?;
                }
                (ReferenceAction::Cascade, None) => deleted.push(referring(old, old)),
                _ => cleared.push(referring(old, old)),
            }
        }
        self.act(&mapping, &own, &deleted, None, depth).await?;
        self.act(&mapping, &own, &cleared, Some(Row(&nulls)), depth).await
    }

    /// Deletes the rows that have the values of one of `olds` at `places`, or gives them those of `new`.
    async fn act(
        &mut self,
        table: &Mapping,
        places: &[usize],
        olds: &[Vec<u8>],
        new: Option<Row<'_>>,
        depth: usize,
    ) -> Result {
        let olds: Vec<_> = olds.iter().map(|row| Row(row)).collect();
        let mut children = children(&self.session.job, self.catalog, table);
        children.retain(|it| {
            new.is_none()
                || it.referred.as_ref().is_none_or(|it| it.iter().any(|place| places.contains(place)))
        });
        if table.has_foreign_keys && !olds.is_empty() {
            self.session.suspend_foreign_keys(&table.followed.shape.placement.target).await?;
        }
        let mut needed: Vec<_> =
            children.iter().flat_map(|it| it.referred.iter().flatten()).copied().collect();
        needed.extend(
            table
                .identity()
                .iter()
                .filter(|_| !table.key().is_empty() || children.iter().any(|it| it.referred.is_none())),
        );
        let is_paged = new.is_none() && !children.is_empty() && !table.key().is_empty();
        let mut rest = &olds[..];
        while !rest.is_empty() {
            let mut test = Sql::new(format!("{} AND ", table.own_rows()));
            table.push_referring(places, &mut rest, &mut test)?;
            loop {
                let mut found = Vec::new();
                if !children.is_empty() {
                    let mut select = table.select(&needed);
                    select.text.extend_from_slice(&test.text);
                    select.push(&if is_paged { format!(" LIMIT {PAGE_ROWS}") } else { String::new() });
                    read(&mut self.session.connection, table, (&needed, &select), |cells| {
                        found.push(row_of(cells.iter().copied()))
                    })
                    .await?;
                }
                let rows: Vec<_> = found.iter().map(|row| Row(row)).collect();
                let has_more = is_paged
                    && rows.len() == PAGE_ROWS
                    && self.session.connection.delete(table, &rows).await? > 0;
                if !has_more {
                    let all = || Ok(Sql::new(format!("DELETE FROM {} WHERE ", table.table)));
                    let mut sql = new.map_or_else(all, |new| table.update(places, new))?;
                    sql.text.extend_from_slice(&test.text);
                    self.session.execute(&sql).await?;
                }
                let changed =
                    |row: &Row<'_>, new: Row<'_>| {
                        row_of(row.cells().enumerate().map(|(place, cell)| {
                            if places.contains(&place) { new.cell(place) } else { cell }
                        }))
                    };
                let news: Vec<_> = rows.iter().map(|row| new.map(|new| changed(row, new))).collect();
                let moves: Vec<_> =
                    rows.iter().zip(&news).map(|(old, new)| (*old, new.as_deref().map(Row))).collect();
                if !moves.is_empty() {
                    self.run(table, &moves, depth + 1).await?;
                }
                if !has_more {
                    break;
                }
            }
        }
        Ok(())
    }
}
