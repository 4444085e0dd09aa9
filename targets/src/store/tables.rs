//! An entry for each row of the followed tables.

use std::sync::Arc;

use canal_binlog::Operation;
use canal_connector::DdlPolicy;
use canal_model::finding::{Concern, Finding};
use canal_model::sql::quote_name;
use canal_model::target::{Placement, Revision, Shape, Sharing, integer_range};
use canal_model::{Address, Schema};
use canal_schema::{Catalog, Definition, TableName};
use canal_source::Scan;
use foldhash::HashMap;

use super::{Changed, Contents, Entries, Expect, Output, Part, Place, Store};
use crate::cells::Row;
use crate::encoder::{Ddl, Work};
use crate::followed::Followed;
use crate::inventory::{Source, placed};
use crate::range::Range;
use crate::row_batch::RowBatch;
use crate::stable_id::stable_id;
use crate::{Failure, Job, Result};

/// One step of a statement, or the start of a table's snapshot.
pub(crate) struct Step<'a> {
    /// Neither a `Recopy` nor a `Doubt`. The setting `ddl` allows it.
    pub(crate) revision: &'a Revision,
    /// That of its table, before the step.
    pub(crate) placement: &'a Placement,
    /// It is no statement's.
    pub(crate) is_snapshot: bool,
    /// As [`Followed::member`].
    pub(crate) member: usize,
    /// Other tables have rows in the same place. To lose its rows, a table then has a source column, whose value
    /// is its `label`.
    pub(crate) is_shared: bool,
    pub(crate) label: String,
    /// The same whenever this step is met: that of the statement, `_`, and the step's number.
    pub(crate) stamp: String,
    /// The source's tables before the statement.
    pub(crate) catalog: &'a Catalog,
}

pub(crate) trait TableStore: Store {
    /// True if rows of different keys never have the same id.
    const TELLS_KEYS_APART: bool = false;

    /// Where the rows of `table` go. If the store lacks that, it is made, or without `creates` the answer is `None`.
    fn place(
        &mut self,
        table: &Arc<Followed>,
        creates: bool,
    ) -> impl Future<Output = Result<Option<Self::Place>>> + Send;

    /// Appends the id of a row, of which only the columns that the binlog had for the key may be present.
    fn id(place: &Self::Place, row: Row<'_>, out: &mut Vec<u8>) -> Result;

    /// Appends the body of a whole row. It refuses a value that the store would change.
    fn body(place: &Self::Place, row: Row<'_>, out: &mut Vec<u8>) -> Result;

    /// True if the entry of a changed row is only to be removed.
    fn only_removes(_place: &Self::Place) -> bool {
        false
    }

    /// It must bear meeting the same step again. After a `Create` or a `Reload`, [`Self::place`] is asked.
    fn revise(&mut self, step: &Step<'_>) -> impl Future<Output = Result> + Send;

    /// What `canal check` should say of `table`, beyond the errors of [`Self::place`]. It changes nothing.
    fn examine(&mut self, table: &Arc<Followed>) -> impl Future<Output = Result<Vec<Finding>>> + Send;

    /// Why the rows of these tables of the target would get mixed up. One may come several times.
    fn clash(_job: &Job, _targets: impl Iterator<Item = TableName>) -> Option<String> {
        None
    }

    /// Why rows of `shape` cannot be given ids.
    fn lacks_id(_job: &Job, shape: &Shape) -> Option<String> {
        shape.key.is_empty().then(|| {
            format!(
                "{} has no key, so its rows cannot be told apart in this target; give it a primary key, or leave it \
                 out of the sink's tables",
                shape.placement.source
            )
        })
    }
}

pub(crate) struct Tables<S: Store> {
    job: Arc<Job>,
    /// By the tables' labels.
    known: HashMap<String, (Arc<Followed>, Arc<S::Place>)>,
    /// Each member's latest, which have no clash.
    schemas: HashMap<usize, Arc<Schema>>,
}

/// The placement that a step is about, and whether its rows go.
fn subject(revision: &Revision) -> Option<(&Placement, bool)> {
    match revision {
        Revision::Create(shape) | Revision::Alter { after: shape, .. } => Some((&shape.placement, false)),
        Revision::Rename { from, .. } => Some((from, false)),
        Revision::Reload { shape, .. } => Some((&shape.placement, true)),
        Revision::Empty(placement) | Revision::Drop(placement) => Some((placement, true)),
        Revision::Doubt(_) | Revision::Recopy(_) => None,
    }
}

fn by_table<'a, 'b>(changes: &'a [Changed<'b>]) -> Vec<Vec<&'a Changed<'b>>> {
    let (mut tables, mut numbers) = (Vec::<Vec<_>>::new(), HashMap::default());
    for run in changes.chunk_by(|a, b| Arc::ptr_eq(a.table, b.table)) {
        let number = *numbers.entry(&run[0].table.label).or_insert(tables.len());
        tables.resize_with(numbers.len(), Vec::new);
        tables[number].extend(run);
    }
    tables
}

/// Whether `changes` are whole new rows in the order of their keys, as those of a load or a snapshot mostly are.
fn are_ascending_inserts(changes: &[&Changed<'_>]) -> bool {
    changes.iter().all(|it| it.row.operation == Operation::Insert && !it.row.is_partial)
        && changes.is_sorted_by(|a, b| a.row.new_key < b.row.new_key)
}

/// The last row of each id among the `changes` of one table; `None` if that is gone.
fn fold<S: TableStore>(place: &Arc<S::Place>, changes: &[&Changed<'_>]) -> Result<Part<S::Place>> {
    if S::TELLS_KEYS_APART && !S::only_removes(place) && are_ascending_inserts(changes) {
        let (mut part, mut id) = (Part::new(place), Vec::new());
        part.put.reserve(changes.len(), changes.iter().map(|it| it.row.after.0.len()).sum());
        for Changed { row, .. } in changes {
            id.clear();
            S::id(place, row.after, &mut id)?;
            part.put.push_with(&id, |out| S::body(place, row.after, out))?;
        }
        return Ok(part);
    }
    let (mut ids, mut rows, only_removes) =
        (Entries::default(), Vec::with_capacity(changes.len()), S::only_removes(place));
    for Changed { row, .. } in changes {
        let is_deleted = row.operation == Operation::Delete;
        if row.is_partial && !is_deleted && !only_removes && !row.after.is_whole() {
            return Err(Failure::Refused(
                "the binlog has only a part of the row; set binlog_row_image to FULL at the source, and leave \
                 binlog_row_value_options empty"
                    .to_owned(),
            ));
        }
        for (image, stays) in [(row.before, false), (row.after, !only_removes)] {
            if !image.0.is_empty() {
                ids.push_with(&[], |out| S::id(place, image, out))?;
                rows.push(stays.then_some(image));
            }
        }
    }
    let mut last = HashMap::with_capacity_and_hasher(rows.len(), Default::default());
    last.extend(ids.iter().map(|(_, id)| id).zip(0..));
    let (mut part, are_distinct) = (Part::new(place), last.len() == rows.len());
    if are_distinct {
        part.put.reserve(rows.len(), rows.iter().flatten().map(|row| row.0.len()).sum());
    }
    for (index, ((_, id), row)) in ids.iter().zip(rows).enumerate() {
        match row {
            _ if !are_distinct && last[id] != index => {}
            Some(row) => part.put.push_with(id, |out| S::body(place, row, out))?,
            None => part.removed.push(id, &[]),
        }
    }
    Ok(part)
}

impl<S: TableStore> Tables<S> {
    fn check(&self, shape: &Shape) -> Result {
        shape
            .flaw
            .clone()
            .or_else(|| S::lacks_id(&self.job, shape))
            .map_or(Ok(()), |it| Err(Failure::Definite(it)))
    }

    fn clash<'a>(&self, catalogs: impl Iterator<Item = &'a Catalog>) -> Option<String> {
        let placements =
            catalogs.flat_map(Catalog::tables).filter_map(|(name, _)| self.job.placement(name).ok()?);
        S::clash(&self.job, placements.map(|placement| placement.target))
    }

    fn check_schema(&mut self, work: &Work) -> Result {
        let schema = &work.context.schema;
        if self.schemas.insert(work.member, schema.clone()).is_some_and(|last| last.id == schema.id) {
            return Ok(());
        }
        self.clash(self.schemas.values().map(|it| &it.catalog))
            .map_or(Ok(()), |it| Err(Failure::Definite(it)))
    }

    fn known(&self, table: &Arc<Followed>) -> Option<&Arc<S::Place>> {
        let (known, place) = self.known.get(&table.label)?;
        Some(place).filter(|_| known == table && !place.is_outdated())
    }

    async fn place(&mut self, store: &mut S, table: &Arc<Followed>) -> Result<Arc<S::Place>> {
        if let Some(place) = self.known(table) {
            return Ok(place.clone());
        }
        self.check(&table.shape)?;
        let lacks = |cause: &str| {
            Failure::Definite(format!(
                "the target has no place for the rows of {}: {cause}. Once that is mended, `canal sink retry` goes on",
                table.label
            ))
        };
        let place = match store.place(table, true).await {
            Err(Failure::Refused(cause)) => return Err(lacks(&cause)),
            other => Arc::new(other?.ok_or_else(|| lacks("it is gone as soon as it is made"))?),
        };
        self.known.insert(table.label.clone(), (table.clone(), place.clone()));
        Ok(place)
    }

    fn is_shared(&self, placement: &Placement, catalog: &Catalog) -> bool {
        let goes_there = |name: &TableName| {
            *name != placement.source
                && self.job.placement(name).is_ok_and(|it| it.is_some_and(|it| it.target == placement.target))
        };
        match placement.sharing {
            Sharing::Never => false,
            Sharing::Possibly => {
                self.job.streams.len() > 1 || catalog.tables().any(|(name, _)| goes_there(name))
            }
            Sharing::Always => true,
        }
    }

    /// Whether the store is to follow `revision`, which is about `placement`.
    fn follows(&self, revision: &Revision, placement: &Placement, is_blind: bool) -> Result<bool> {
        let Placement { source, target, .. } = placement;
        let by_hand = |cause: &str| {
            Err(Failure::Refused(format!(
                "{cause}; do the same to the target's {target}, and then skip the statement"
            )))
        };
        match (revision, self.job.target.ddl) {
            (Revision::Create(_), _) => Ok(true),
            (Revision::Reload { is_by_statement: false, .. }, _) => Ok(!is_blind),
            (Revision::Drop(_), DdlPolicy::NoDrops) => {
                if self.job.filter.target.as_ref().is_some_and(|rules| rules.recopies_altered) {
                    self.job.warn(format!(
                        "{source} is gone and its rows stay in {target}, where those of a new table of that name would join them"
                    ));
                }
                Ok(false)
            }
            _ if is_blind => by_hand(&format!(
                "it takes away the rows of {source}, which the route merges with others and gives no source_column"
            )),
            (Revision::Empty(_), _) | (_, DdlPolicy::All | DdlPolicy::NoDrops) => Ok(true),
            (_, DdlPolicy::Stop) => by_hand(&format!("it changes {source}, and the sink has ddl = \"stop\"")),
        }
    }

    fn followed(&self, (member, name, definition): &Source) -> Result<Arc<Followed>> {
        let shape = Shape::new(name, crate::inventory::known(name, definition)?, &self.job.filter)?;
        self.check(&shape)?;
        Ok(Followed::new(&self.job, *member, shape.into()))
    }

    /// Reads in ranges of the key's leading integer, so that no transaction lasts long.
    async fn read_table(
        scan: &mut Scan,
        (table, definition): (&Arc<Followed>, &Definition),
        mut visit: impl FnMut(Row<'_>) + Send,
    ) -> Result {
        const ROWS_AT_A_TIME: f64 = 250_000.0;
        let (shape, name) = (&table.shape, &table.shape.placement.source);
        let stored = crate::inventory::known(name, definition)?;
        let leading =
            shape.key.iter().find_map(|place| shape.places.iter().position(|it| *it == Some(*place)));
        let leading = leading.map(|column| &stored.columns[column]).filter(|it| integer_range(it).is_some());
        let (quoted, mut range) = (quote_name(leading.map_or("", |it| &it.name)), Range::default());
        let mut width = ROWS_AT_A_TIME;
        loop {
            let mut count = 0;
            scan.begin(&[name]).await.map_err(Failure::at_source)?;
            if let Some(column) = leading {
                let span = scan.span(name, &column.name, &range.test(&quoted)).await;
                range.narrow(span.map_err(Failure::at_source)?, width);
            }
            let test = range.test(&quoted);
            let reading = scan.select((name, stored), &test, |plan, events| {
                let batch = RowBatch::of_events(table, plan, events)?;
                batch.changes().for_each(|change| visit(change.after));
                count += batch.len();
                Ok(())
            });
            reading.await.map_err(Failure::at_source)?;
            scan.end().await.map_err(Failure::at_source)?;
            let Some(next) = range.next() else { return Ok(()) };
            range = next;
            width = Range::rescaled(width, ROWS_AT_A_TIME / count as f64);
        }
    }
}

impl<S: TableStore> Contents for Tables<S> {
    type Store = S;

    fn new(job: &Arc<Job>) -> Result<Self> {
        Ok(Self { job: job.clone(), known: HashMap::default(), schemas: HashMap::default() })
    }

    async fn write(&mut self, output: &mut Output<S>, work: &Work, changes: &[Changed<'_>]) -> Result {
        self.check_schema(work)?;
        let mut parts = Vec::new();
        for changes in by_table(changes) {
            let place = self.place(&mut output.store, changes[0].table).await?;
            parts.push(fold::<S>(&place, &changes)?);
        }
        // Somebody may have changed the store, so it is looked at again.
        output.write(&parts).await.inspect_err(|_| self.known.clear())
    }

    fn parts(&self, work: &Work, changes: &[Changed<'_>]) -> Option<Vec<Part<S::Place>>> {
        self.schemas.get(&work.member).filter(|checked| checked.id == work.context.schema.id)?;
        by_table(changes)
            .iter()
            .map(|changes| fold::<S>(self.known(changes[0].table)?, changes).ok())
            .collect()
    }

    async fn revise(&mut self, output: &mut Output<S>, work: &Work, ddl: &Ddl) -> Result {
        self.check_schema(work)?;
        let (catalog, member, is_snapshot) = (&work.context.schema.catalog, work.member, ddl.is_snapshot);
        // The same words can be said twice within a second, but not to the same version of the catalog.
        let statement = stable_id(&[ddl.id.as_bytes(), work.context.schema.id.to_string().as_bytes()]);
        for (number, revision) in ddl.revisions.iter().enumerate() {
            let Some((placement, loses_rows)) = subject(revision) else { continue };
            let is_shared = self.is_shared(placement, catalog);
            let is_blind = loses_rows && is_shared && placement.source_column.is_none();
            let followed = async {
                if !self.follows(revision, placement, is_blind)? {
                    return Ok(());
                }
                let (label, stamp) =
                    (self.job.label(work.member, &placement.source), format!("{statement}_{number}"));
                let is_changed = |target: &TableName| {
                    *target == placement.target
                        || matches!(revision, Revision::Rename { to, .. } if to.target == *target)
                };
                self.known.retain(|_, (table, _)| !is_changed(&table.shape.placement.target));
                let step =
                    Step { revision, placement, is_snapshot, member, is_shared, label, stamp, catalog };
                output.store.revise(&step).await
            };
            match followed.await {
                // The statement's other tables are still followed.
                Err(Failure::Refused(cause)) if self.job.store_state.skips(&ddl.id, false) => {
                    tracing::warn!("a statement is skipped for {}: {cause}", placement.source);
                }
                other => other?,
            }
            // A table that cannot be kept stops the sink only once it has rows.
            if let Revision::Create(shape) | Revision::Reload { shape, .. } = revision
                && self.check(shape).is_ok()
            {
                self.place(&mut output.store, &Followed::new(&self.job, work.member, shape.clone())).await?;
            }
        }
        Ok(())
    }

    async fn examine(&mut self, store: &mut S, sources: &[(Address, Catalog)]) -> Result<Vec<Finding>> {
        let (mut findings, job) = (Vec::new(), self.job.clone());
        let clash = self.clash(sources.iter().map(|(_, catalog)| catalog));
        findings.extend(clash.map(|it| Finding::error(Concern::Tables(Some(job.sink.clone())), it)));
        for (member, (_, catalog)) in sources.iter().enumerate() {
            let is_due = |(name, definition): &(&TableName, &Definition)| {
                job.filter.follows(name) && matches!(definition, Definition::Known(_))
            };
            let tables: Vec<_> = catalog
                .tables()
                .filter(is_due)
                .map(|(name, it)| (member, name.clone(), it.clone()))
                .collect();
            for source in tables {
                let examined = async {
                    let table = self.followed(&source)?;
                    store.place(&table, false).await?;
                    store.examine(&table).await
                };
                match examined.await {
                    Ok(found) => findings.extend(found),
                    Err(failure @ Failure::Transient(_)) => return Err(failure),
                    Err(failure) => {
                        findings.push(Finding::error(Concern::Tables(Some(job.sink.clone())), failure))
                    }
                }
            }
        }
        Ok(findings)
    }

    fn fed_by(job: &Job, table: &TableName) -> Result<Vec<TableName>> {
        placed(job, table)
    }

    async fn places(
        &mut self,
        store: &mut S,
        _: &TableName,
        sources: &[Source],
    ) -> Result<Vec<Arc<S::Place>>> {
        let mut places = Vec::new();
        for source in sources {
            let Some(place) = store.place(&self.followed(source)?, false).await? else {
                return Ok(Vec::new());
            };
            if S::only_removes(&place) {
                return Err(Failure::Definite(
                    "the sink only removes entries, so it has none to compare".to_owned(),
                ));
            }
            places.push(Arc::new(place));
        }
        Ok(places)
    }

    async fn read(
        &mut self,
        scans: &mut [Scan],
        sources: &[Source],
        places: &[Arc<S::Place>],
        expect: Expect<'_>,
    ) -> Result {
        let (mut id, mut body) = (Vec::new(), Vec::new());
        for (number, (source, place)) in sources.iter().zip(places).enumerate() {
            let visit = |row: Row<'_>| {
                id.clear();
                body.clear();
                let made = S::id(place, row, &mut id).and_then(|()| S::body(place, row, &mut body));
                expect(number, made.map(|()| (&*id, &*body)));
            };
            Self::read_table(&mut scans[source.0], (&self.followed(source)?, &source.2), visit).await?;
        }
        Ok(())
    }
}
