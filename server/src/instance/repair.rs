//! Moving cursors and mending the catalog, on an operator's word.

use std::sync::Arc;

use canal_meta::Cursor;
use canal_model::{Address, Checkpoint, Schema, SchemaVersion, SnapshotProgress, Whereabouts};
use canal_protocol::Position;
use canal_schema::{Definition, TableName};
use canal_source::{Pool, Start, Surveyor, Target};
use serde::{Deserialize, Serialize};

use super::moves::Move;
use super::state::{Control, Instance};
use super::targets::queue_recopies;
use crate::pipeline::Effect;
use crate::status::{InstanceState, now};
use crate::subscription::Subscription;
use crate::{Error, Result, lock};

/// The arguments of a repair. Each takes only some of them.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Request {
    /// Whose cursors are meant: this client's, everyone's, or the only ones there are.
    client: Option<i16>,
    /// Names a client id by its sink.
    sink: Option<String>,
    all: bool,
    /// A group's member, from 1.
    source: Option<usize>,
    file: Option<String>,
    offset: Option<u64>,
    gtid: Option<String>,
    time: Option<u64>,
    end: bool,
    /// Only tell what a move would do.
    pub(crate) dry_run: bool,
    /// `database.table`.
    table: Option<String>,
    create: Option<String>,
}

impl Request {
    pub(super) fn whose(client: Option<i16>, sink: Option<String>, all: bool, source: Option<usize>) -> Self {
        Self { client, sink, all, source, ..Self::default() }
    }

    fn place(&self) -> Result<Option<Start>> {
        Ok(Some(match (&self.file, self.offset, &self.gtid, self.time, self.end) {
            (None, None, None, None, false) => return Ok(None),
            (Some(file), offset, None, None, false) => {
                Start::At(Position::new(&**file, offset.unwrap_or(Position::FIRST_OFFSET)))
            }
            (None, None, Some(gtids), None, false) => Start::After(gtids.parse().map_err(Error::invalid)?),
            (None, None, None, Some(millis), false) => Start::Time(millis),
            (None, None, None, None, true) => Start::End,
            _ => {
                return Err(Error::invalid(
                    "give one place: a file with an offset, a GTID set, a time, or the end",
                ));
            }
        }))
    }

    fn table(&self) -> Result<Option<TableName>> {
        let parse = |text: &str| {
            // Backticks let a database's name hold a dot.
            let (database, table) = text
                .strip_prefix('`')
                .and_then(|rest| rest.split_once("`."))
                .or_else(|| text.split_once('.'))?;
            Some(TableName::new(database, table.trim_matches('`')))
        };
        let wrong = || Error::invalid("name the table as database.table");
        self.table.as_deref().map(|text| parse(text.trim()).ok_or_else(wrong)).transpose()
    }
}

/// A subscription, or `None` for the start that is kept while there is none.
type Owner = Option<Arc<Subscription>>;

#[derive(Serialize)]
pub(crate) struct SchemaReport {
    position: String,
    tables: Vec<TableReport>,
}

#[derive(Serialize)]
struct TableReport {
    database: String,
    table: String,
    /// Why the columns are not known.
    unknown: Option<String>,
    columns: Vec<ColumnReport>,
}

#[derive(Serialize)]
struct ColumnReport {
    name: String,
    r#type: String,
    charset: Option<&'static str>,
    nullable: bool,
    key: bool,
}

impl Instance {
    pub(super) fn owners(&self, request: &Request) -> Result<Vec<Owner>> {
        self.owners_among(self.subscriptions(), request)
    }

    fn owners_among(
        &self,
        mut subscriptions: Vec<Arc<Subscription>>,
        request: &Request,
    ) -> Result<Vec<Owner>> {
        let client =
            request.sink.as_deref().map(|name| self.id_of_sink(name)).transpose()?.or(request.client);
        let ids = subscriptions.iter().map(|it| it.id.to_string()).collect::<Vec<_>>().join(", ");
        if subscriptions.is_empty() {
            return Ok(vec![None]);
        }
        subscriptions.retain(|subscription| client.is_none_or(|id| id == subscription.id));
        if subscriptions.is_empty() || subscriptions.len() > 1 && !request.all {
            return Err(Error::invalid(format_args!(
                "the subscribed clients are {ids}; name one of them, or all"
            )));
        }
        Ok(subscriptions.into_iter().map(Some).collect())
    }

    /// The sources that are meant. In a group that is all of them only if `may_be_all`.
    pub(super) fn sources(&self, request: &Request, may_be_all: bool) -> Result<Vec<(usize, Pool)>> {
        let pools = self.pools.in_use();
        let all = pools.iter().cloned().enumerate();
        let meant: Vec<_> =
            all.filter(|(index, _)| request.source.is_none_or(|number| number == index + 1)).collect();
        if meant.is_empty() || meant.len() > 1 && !may_be_all {
            return Err(Error::invalid(format_args!(
                "name the source by its number, from 1 to {}",
                pools.len()
            )));
        }
        Ok(meant)
    }

    fn cursors(&self, owner: &Owner) -> Vec<Cursor> {
        owner.as_ref().map_or_else(|| lock(&self.ledger.roster).origin.clone(), |it| it.saved().cursors)
    }

    /// The server that `owner` has got to, and whose files an operator means.
    fn node_of(&self, owner: &Owner, source: usize) -> Option<Address> {
        let head = owner.as_ref().and_then(|it| it.head(source)).map(Cursor::Exact);
        head.or_else(|| self.cursors(owner).into_iter().nth(source))?.foreign()?.address
    }

    /// Stops `owner`, changes its cursors, and lets it go on from them.
    async fn amend(
        &self,
        control: &mut Control,
        owner: &Owner,
        changes: &[(usize, Checkpoint)],
    ) -> Result<()> {
        let (id, replaced) = (owner.as_ref().map(|it| it.id), Vec::from_iter(changes.iter().map(|it| it.0)));
        let (copies, changes) = (self.settings().begins_with_snapshot(id), changes.to_vec());
        let job = id.and_then(|id| self.target_job(control, id));
        let target = match &job {
            Some(job) => Some((job.filter.clone(), self.ledger.history(0).await?.0)),
            None => None,
        };
        let amend = move |cursors: &mut Vec<Cursor>| {
            for (source, checkpoint) in changes {
                let snapshot = match &cursors[source] {
                    Cursor::Unset => copies.then(SnapshotProgress::initial),
                    cursor => cursor.snapshot(),
                };
                let mut new = Checkpoint { snapshot, ..checkpoint };
                if let (Cursor::Exact(old), Some((filter, history))) = (&cursors[source], &target) {
                    queue_recopies(old, &mut new, filter, history);
                }
                cursors[source] = Cursor::Exact(new);
            }
        };
        match (owner, job.filter(|job| job.is_sql())) {
            (None, _) => amend(&mut lock(&self.ledger.roster).origin),
            (Some(subscription), Some(job)) => {
                self.amend_target(control, subscription, job, &replaced, amend).await?
            }
            (Some(subscription), None) => {
                self.pipeline(control, subscription).reset(amend).await;
                if self.state() == InstanceState::Running {
                    self.configure(control, subscription, Effect::FromConsumer).await;
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn set_position(&self, request: &Request) -> Result<Vec<Move>> {
        let start = request
            .place()?
            .ok_or_else(|| Error::invalid("give a file with an offset, a GTID set, a time, or the end"))?;
        let mut control = self.control().await?;
        // A target may hold a cursor of which the storage knows nothing.
        let has_sql_target =
            self.settings().sinks.iter().any(|sink| sink.broker.target().is_some_and(|it| it.kind.is_sql()));
        if has_sql_target && !request.dry_run {
            self.enrol_sinks(&mut control);
        }
        let mut subscriptions = self.subscriptions();
        if has_sql_target {
            subscriptions.extend(self.unenrolled_sinks());
        }
        let (owners, mut places) = (self.owners_among(subscriptions, request)?, Vec::new());
        for (source, pool) in self.sources(request, matches!(start, Start::End | Start::Time(_)))? {
            let (target, near) = (Some(Target::Start(&start)), self.node_of(&owners[0], source));
            let placed = self.ledger.locate(source, &pool, target, near.as_ref()).await?;
            let mut surveyor = Surveyor::default();
            let survey = surveyor.survey(&pool, &placed.checkpoint.context.server.address()).await?;
            surveyor.close().await;
            places.push((source, placed, survey));
        }
        let moves_of = |owner: &Owner| {
            let (client, cursors) = (owner.as_ref().map(|it| it.id), self.cursors(owner));
            places.iter().map(move |(source, to, survey)| {
                Move::new(client, *source, &cursors[*source], &to.checkpoint, survey)
            })
        };
        let moves: Vec<_> = owners.iter().flat_map(moves_of).collect();
        if request.dry_run {
            return Ok(moves);
        }
        lock(&self.ledger.warnings).clear();
        let changes: Vec<_> =
            places.into_iter().map(|(source, placed, _)| (source, self.ledger.adopt(placed))).collect();
        for owner in &owners {
            changes.iter().for_each(|(source, _)| self.keep_history(owner, *source));
            owner.iter().for_each(|subscription| subscription.clear_warnings());
            self.amend(&mut control, owner, &changes).await?;
        }
        for moved in &moves {
            tracing::warn!(parent: &self.ledger.span, client = moved.client_id, "an operator has moved the cursor {}", moved.summary);
        }
        if changes.len() == self.pools.in_use().len() {
            lock(&self.ledger.lost_run).take();
        }
        self.ledger.save().await.map(|()| moves)
    }

    /// Keeps the definitions that `owner` has read within reach of a later repair.
    fn keep_history(&self, owner: &Owner, source: usize) {
        let head = owner.as_ref().and_then(|it| it.head(source));
        let left = head.or_else(|| self.cursors(owner).get(source)?.anchor().cloned());
        self.ledger.add_versions(Vec::from_iter(
            left.map(|left| SchemaVersion::departure(&left, now().as_secs() as u32)),
        ));
    }

    /// Gives one table a new definition at the cursor.
    pub(crate) async fn reset_schema(&self, request: &Request) -> Result<SchemaReport> {
        let table = request.table()?.ok_or_else(|| Error::invalid("name the table to define"))?;
        if request.dry_run {
            return Err(Error::invalid("only a move of the position has a dry run"));
        }
        let mut control = self.control().await?;
        let (source, pool) = self.sources(request, false)?.swap_remove(0);
        let mut changes = Vec::new();
        for owner in self.owners(request)? {
            let at = self.ledger.resolve(source, &pool, &self.cursors(&owner)[source]).await?;
            let definitions = |at: &Checkpoint| {
                tables(&at.context.schema, Some(&table)).map(|(_, it)| it.clone()).collect::<Vec<_>>()
            };
            if let Some(head) = owner
                .as_ref()
                .and_then(|it| it.head(source))
                .filter(|head| definitions(head) != definitions(&at))
            {
                return Err(Error::invalid(format_args!(
                    "{table} changes between the cursor at {} and {}, so a definition given now would not last; let the \
                     consumer acknowledge what it has first",
                    at.position(),
                    head.position()
                )));
            }
            changes.push((owner, pool.redefine(at, &table, request.create.as_deref()).await?));
        }
        let at = changes[0].1.checkpoint.clone();
        for (owner, placed) in changes {
            self.amend(&mut control, &owner, &[(source, self.ledger.adopt(placed))]).await?;
        }
        tracing::warn!(parent: &self.ledger.span, "an operator has redefined {table} at {}", at.position());
        self.ledger.save().await?;
        report(&at.context.schema, &at.position(), Some(&table))
    }

    /// The catalog at the place asked for, or else at the oldest cursor that is meant.
    pub(crate) async fn show_schema(&self, request: &Request) -> Result<SchemaReport> {
        let ((source, pool), table) = (self.sources(request, false)?.swap_remove(0), request.table()?);
        let start = match request.place()? {
            Some(start) => start,
            None => {
                let owners = self.owners(&Request {
                    client: request.client,
                    sink: request.sink.clone(),
                    all: true,
                    ..Request::default()
                })?;
                let cursors: Vec<_> =
                    owners.iter().filter_map(|owner| self.cursors(owner).into_iter().nth(source)).collect();
                let at = self.ledger.resolve(source, &pool, &Cursor::oldest(cursors.iter())).await?;
                return report(&at.context.schema, &at.position(), table.as_ref());
            }
        };
        let (history, anchors) = self.ledger.history(source).await?;
        // The history answers for what has been read, even when that binlog or its server is gone.
        if let (Start::At(position), Some(anchor)) = (&start, anchors.first()) {
            let wanted = Whereabouts {
                server_id: anchor.context.server.id,
                server_uid: anchor.context.server.uid.clone(),
                position: position.clone(),
                file_created: 0,
            };
            if let Some(known) =
                history.known_at(&anchors, &wanted).iter().find(|known| known.at == *position)
            {
                return report(&known.schema, position, table.as_ref());
            }
        }
        let near = anchors.first().map(|anchor| anchor.context.server.address());
        let placed = pool
            .place(Some(Target::Start(&start)), near.as_ref(), |found| history.known_at(&anchors, found))
            .await?;
        report(&placed.checkpoint.context.schema, &placed.checkpoint.position(), table.as_ref())
    }
}

/// All tables, or those called `only` in any letter case.
fn tables<'a>(
    schema: &'a Schema,
    only: Option<&TableName>,
) -> impl Iterator<Item = (&'a TableName, &'a Definition)> {
    let folded = |name: &TableName| (name.database.to_lowercase(), name.table.to_lowercase());
    let only = only.map(folded);
    schema.catalog.tables().filter(move |(name, _)| only.as_ref().is_none_or(|only| *only == folded(name)))
}

fn report(schema: &Schema, position: &Position, only: Option<&TableName>) -> Result<SchemaReport> {
    let column = |column: &canal_schema::Column| ColumnReport {
        name: column.name.clone(),
        r#type: column.column_type.clone(),
        charset: column.charset.map(|charset| charset.name()),
        nullable: column.nullable,
        key: column.primary_key,
    };
    let table = |(name, definition): (&TableName, &Definition)| {
        let (unknown, columns) = match definition {
            Definition::Known(table) => {
                (None, table.columns.iter().filter(|it| !it.internal).map(column).collect())
            }
            Definition::Unknown(reason) => (Some(reason.to_string()), Vec::new()),
        };
        TableReport { database: name.database.clone(), table: name.table.clone(), unknown, columns }
    };
    let tables: Vec<_> = tables(schema, only).map(table).collect();
    match only {
        Some(name) if tables.is_empty() => {
            Err(Error::invalid(format_args!("no table {name} is known at {position}")))
        }
        _ => Ok(SchemaReport { position: position.to_string(), tables }),
    }
}
