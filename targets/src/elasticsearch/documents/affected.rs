//! Which main rows have documents that changed rows count for.
//!
//! Each goes into the queue as the tuple of its key, with what finds its former documents: their entry's id, or the
//! text of the key if they are searched.

use std::collections::BTreeMap;

use canal_binlog::{Operation, recycled};
use canal_model::SnapshotProgress;
use canal_model::sql::quote_name;
use canal_model::target::is_same_table;
use canal_source::Lookup;
use foldhash::HashSet;

use super::builder::{Builder, cell, select};
use super::literals::{push_literal, push_tuple};
use super::plan::Former;
use super::queue::Queue;
use crate::cells::{Cell, Row};
use crate::followed::Followed;
use crate::row_batch::RowChange;
use crate::store::{Changed, Entries};
use crate::{Failure, Result};

/// How many rows one statement names.
const AT_A_TIME: usize = 500;

/// Shows `visit` the `columns` of each row that `changes` have or had. With `needs`, an update that changes none of
/// those columns is left out.
fn images<'a>(
    (table, changes): (&Followed, impl Iterator<Item = &'a RowChange<'a>>),
    columns: &[impl AsRef<str>],
    needs: Option<&std::collections::BTreeSet<String>>,
    mut visit: impl FnMut(&RowChange<'_>, &[(&canal_schema::Kind, Cell<'_>)]),
) -> Result {
    let shape = &table.shape.table;
    // The statement that adds a column has all documents built again.
    let Some(places) = columns.iter().map(|name| shape.place_of(name.as_ref())).collect::<Option<Vec<_>>>()
    else {
        return Ok(());
    };
    let is_read = Vec::from_iter(
        shape.columns.iter().map(|it| needs.is_none_or(|needs| needs.contains(&it.name.to_lowercase()))),
    );
    let mut values = Vec::new();
    for change in changes {
        let mut pairs = change.before.logged().zip(change.after.logged()).zip(&is_read);
        let is_idle = needs.is_some() && change.operation == Operation::Update && !change.is_partial;
        if is_idle && pairs.all(|((old, new), is_read)| !is_read || old == new) {
            continue;
        }
        values.clear();
        for image in [change.before, change.after].into_iter().filter(|it: &Row<'_>| !it.0.is_empty()) {
            if change.is_partial && !places.iter().all(|&place| image.has(place)) {
                return Err(Failure::Refused(
                    "the binlog lacks the columns that lead to its documents; set binlog_row_image to FULL \
                     at the source"
                        .to_owned(),
                ));
            }
            if values.is_empty()
                || !places.iter().zip(&values).all(|(&place, (_, old))| image.cell(place) == *old)
            {
                values.clear();
                values.extend(places.iter().map(|&place| (&shape.columns[place].kind, image.cell(place))));
                visit(change, &values);
            }
        }
    }
    Ok(())
}

impl Builder {
    /// Makes what the queue has of a main row, whose `cells` are its key and then any id and routing.
    fn note(&self, cells: &[Cell<'_>], (tuple, former): &mut (String, Vec<u8>)) {
        let key = &self.plan.key;
        tuple.clear();
        former.clear();
        push_tuple(key.iter().enumerate().map(|(place, it)| (&it.kind, cell(cells, place), it)), tuple);
        if self.plan.former == Former::Searched {
            self.push_key_text(cells, former);
        } else {
            self.push_address(cell(cells, key.len()), cell(cells, key.len() + 1), former);
        }
    }

    /// Shows `visit` each main row that `sql` lists.
    pub(super) async fn list(
        &self,
        lookup: &mut Lookup,
        sql: &str,
        mut visit: impl FnMut(&[u8], &[u8]) + Send,
    ) -> Result {
        let mut noted = Default::default();
        let show = |cells: &[Cell<'_>]| {
            self.note(cells, &mut noted);
            visit(noted.0.as_bytes(), &noted.1);
        };
        select(lookup, sql, show).await
    }

    /// Adds the rows of the main table to `found`. Those whose ids only the source can tell are given as literals.
    fn main_rows(
        &self,
        table: &Followed,
        changes: &[&Changed<'_>],
        snapshot: Option<&SnapshotProgress>,
        found: &mut Entries,
    ) -> Result<Vec<String>> {
        let (plan, definition) = (&self.plan, &self.plan.definition);
        let plain = definition
            .address()
            .filter_map(|item| Some(&*definition.select.items[item].plain.as_ref()?.name));
        let address = match plan.former {
            Former::Plain => plain.collect(),
            Former::Computed => definition.address_columns(),
            Former::Searched => Vec::new(),
        };
        // A snapshot leaves out a row that has changed, in whichever column.
        let needs = snapshot.is_none().then_some(&definition.select.tables[0].columns);
        let needs = needs.map(|read| {
            read.iter().cloned().chain(plan.key.iter().map(|it| it.name.to_lowercase())).collect()
        });
        let is_first = snapshot.is_some_and(|it| it.jobs.iter().all(|job| job.is_initial));
        let (mut noted, mut spare, mut literals) = (Default::default(), Vec::<Cell<'_>>::new(), Vec::new());
        let rows = (table, changes.iter().map(|it| &it.row));
        images(rows, &[plan.key_names(), address.clone()].concat(), needs.as_ref(), |change, values| {
            let is_new = is_first && change.traits.is_copied;
            if plan.former == Former::Computed && !is_new {
                let mut row = String::new();
                for (name, (kind, cell)) in address.iter().zip(&values[plan.key.len()..]) {
                    let Some(column) = plan.tables[0].column(name) else { continue };
                    row += if row.is_empty() { "" } else { ", " };
                    push_literal(kind, *cell, column, &mut row);
                    row.extend([" AS ", &quote_name(name)]);
                }
                return literals.push(row);
            }
            let mut cells = recycled(std::mem::take(&mut spare));
            cells.extend(values.iter().map(|(_, cell)| *cell).take(if is_new {
                plan.key.len()
            } else {
                usize::MAX
            }));
            self.note(&cells, &mut noted);
            found.push(noted.0.as_bytes(), if is_new { &[] } else { &noted.1 });
            spare = recycled(cells);
        })?;
        Ok(literals)
    }

    /// The tests for the main rows that rows of the other tables count for.
    fn tests(&self, tables: &BTreeMap<&str, Vec<&Changed<'_>>>) -> Result<Vec<String>> {
        let (select, mut tests) = (&self.plan.definition.select, Vec::new());
        for (mention, link) in select.tables.iter().zip(&select.links).skip(1) {
            let mut tuples = HashSet::default();
            for changes in
                tables.values().filter(|it| is_same_table(&it[0].table.shape.placement.source, &mention.name))
            {
                let rows =
                    (&**changes[0].table, changes.iter().map(|it| &it.row).filter(|it| !it.traits.is_copied));
                let own = link.as_ref().map_or(&[][..], |it| &it.own);
                let theirs = link.iter().flat_map(|link| {
                    link.theirs.iter().filter_map(|name| self.plan.tables[link.parent].column(name))
                });
                let theirs = Vec::from_iter(theirs);
                images(rows, own, Some(&mention.columns), |_, values| {
                    if values.iter().all(|(_, cell)| cell.is_some()) {
                        let mut tuple = String::new();
                        push_tuple(
                            values.iter().zip(&theirs).map(|((kind, cell), it)| (*kind, *cell, *it)),
                            &mut tuple,
                        );
                        tuples.insert(tuple);
                    }
                })?;
            }
            let tuples = Vec::from_iter(tuples.iter().map(String::as_str));
            match link {
                Some(link) => {
                    tests.extend(tuples.chunks(AT_A_TIME).map(|some| self.plan.depending(link, some)))
                }
                None if tuples.is_empty() => {}
                None => return Ok(vec!["TRUE".to_owned()]),
            }
        }
        Ok(tests)
    }

    /// `tables` has the changes of each table. `snapshot` is what is left to copy.
    pub(super) async fn affected(
        &self,
        lookup: &mut Lookup,
        tables: &BTreeMap<&str, Vec<&Changed<'_>>>,
        snapshot: Option<&SnapshotProgress>,
    ) -> Result<Queue> {
        let (main, mut found) = (&self.plan.definition.select.tables[0].name, Entries::default());
        for changes in tables.values() {
            if !is_same_table(&changes[0].table.shape.placement.source, main) {
                continue;
            }
            let literals = self.main_rows(changes[0].table, changes, snapshot, &mut found)?;
            let rows = Vec::from_iter(HashSet::<&str>::from_iter(literals.iter().map(String::as_str)));
            for some in rows.chunks(AT_A_TIME) {
                self.list(lookup, &self.plan.computing(some), |key, former| found.push(key, former)).await?;
            }
        }
        let (mut queue, mut queued) =
            (Queue::new(), HashSet::with_capacity_and_hasher(found.len(), Default::default()));
        for (key, former) in found.iter() {
            if queued.insert((key, former)) {
                queue.push(key, former);
            }
        }
        for test in self.tests(tables)? {
            let push = |key: &[u8], former: &[u8]| {
                if !queued.contains(&(key, former)) {
                    queue.push(key, former);
                }
            };
            self.list(lookup, &self.plan.listing(&test), push).await?;
        }
        Ok(queue)
    }
}
