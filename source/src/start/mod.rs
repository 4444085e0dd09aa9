//! Making a checkpoint where there is none: a first start, a cursor of Canal's, or a repair.

mod catalog;
mod foreign;
mod history;
mod locate;
mod past;
mod stretch;
mod time;

use std::sync::Arc;

use canal_protocol::Position;
use canal_schema::{Catalog, Definition, Edit, Session, Statement, StatementKind, TableName};

pub(crate) use catalog::definition_since;
pub(crate) use past::Past;
pub use past::{Hints, Recorded, Today};
pub(crate) use stretch::Stretch;

use crate::link::Connection;
use crate::log::{Log, Spot};
use crate::{
    Checkpoint, Context, Error, ForeignCursor, KnownSchema, Result, Schema, SchemaVersion, ServerIdentity,
    SourceSettings, Start, Whereabouts,
};

/// Where a checkpoint is wanted.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    Start(&'a Start),
    Foreign(&'a ForeignCursor),
    /// As [`Start::Time`], but a time that is still to come is refused.
    PastTime(u64),
    /// The first transaction with a statement that began at or after this second.
    StatementTime(u64),
}

/// A new checkpoint, and the new versions of the catalog that lead up to it.
#[derive(Debug)]
pub struct Placed {
    pub checkpoint: Checkpoint,
    pub versions: Vec<SchemaVersion>,
    /// As [`Batch::doubts`](crate::Batch::doubts).
    pub doubts: Vec<String>,
}

impl Placed {
    pub(crate) fn new(checkpoint: Checkpoint, versions: Vec<SchemaVersion>) -> Self {
        Self { checkpoint, versions, doubts: Vec::new() }
    }
}

/// A connection for questions, and the log for scans.
struct Survey {
    settings: Arc<SourceSettings>,
    connection: Connection,
    log: Log,
    doubts: Vec<String>,
}

impl Survey {
    async fn open(settings: &Arc<SourceSettings>) -> Result<Self> {
        let connection = Connection::open(settings).await?;
        let settings = settings.pinned_to(&connection.facts.identity);
        Ok(Self {
            settings: settings.clone(),
            connection,
            log: Log::Server(settings.clone()),
            doubts: Vec::new(),
        })
    }

    fn server(&self) -> ServerIdentity {
        self.connection.facts.identity.clone()
    }
}

/// Finds `target` and the table definitions that hold there.
///
/// `history` offers catalogs that hold at or near the place that was found, the best first.
pub async fn place(
    settings: &Arc<SourceSettings>,
    target: Target<'_>,
    history: impl FnOnce(&Whereabouts) -> Vec<KnownSchema>,
) -> Result<Placed> {
    let mut survey = Survey::open(settings).await?;
    let mut placed = match survey.locate(target).await? {
        Some(spot) => {
            let known = history(&Whereabouts {
                server_id: survey.server().id,
                server_uid: survey.server().uid,
                position: spot.position.clone(),
                file_created: spot.file_created,
            });
            survey.define_at(spot, known).await?
        }
        None => {
            let (spot, catalog) = survey.catalog_at_end().await?;
            spot.with_catalog(survey.server(), catalog)
        }
    };
    let at = &mut placed.checkpoint;
    if !settings.gtid && at.replicated_time == 0 && survey.connection.replicates().await? {
        at.replicated_time = survey.replicated_time(&at.position()).await?;
    }
    Ok(Placed { doubts: survey.doubts, ..placed })
}

/// Finds `target`, without reading any definition.
pub(crate) async fn locate(settings: &Arc<SourceSettings>, target: Target<'_>) -> Result<Position> {
    let mut survey = Survey::open(settings).await?;
    let position = match survey.locate(target).await? {
        Some(spot) => spot.position,
        None => survey.connection.binlog_end().await?,
    };
    survey.connection.close().await;
    Ok(position)
}

/// Gives `table` a new definition at `checkpoint`: that of the statement `create`, or today's.
pub(crate) async fn redefine(
    settings: &Arc<SourceSettings>,
    mut checkpoint: Checkpoint,
    table: &TableName,
    create: Option<&str>,
) -> Result<Placed> {
    let mut survey = Survey::open(settings).await?;
    let dialect = survey.connection.facts.dialect;
    let name = TableName::new(dialect.fold(&table.database), dialect.fold(&table.table));
    let mut catalog = checkpoint.context.schema.catalog.clone();
    catalog.edit(&Edit::Table { name: name.clone(), definition: None });
    if let Some(script) = create {
        let session = Session {
            dialect,
            database: &name.database,
            sql_mode: 0,
            server_charset: None,
            took_effect: true,
        };
        let statements =
            canal_schema::split_script(script).into_iter().map(|sql| Statement::parse(sql, &session));
        for statement in
            statements.filter(|it| it.kind() == StatementKind::CreateTable && it.subject() == Some(&name))
        {
            catalog.apply(&statement);
        }
    } else {
        survey.connection.read_tables(&mut catalog, std::slice::from_ref(&name)).await?;
        survey.forget_changes_since(&mut catalog, &checkpoint.position()).await?;
    }
    let definition = match catalog.table(&name) {
        Some(known @ Definition::Known(_)) => known.clone(),
        Some(Definition::Unknown(reason)) => {
            let remedy =
                if create.is_none() { "; give its CREATE TABLE as of the cursor with --create" } else { "" };
            return Err(Error::definite(format_args!("{name} cannot be defined: {reason}{remedy}")));
        }
        None if create.is_some() => {
            return Err(Error::definite(format_args!("the text has no CREATE TABLE for {name}")));
        }
        None => {
            return Err(Error::definite(format_args!(
                "the server has no table {name}; give its CREATE TABLE"
            )));
        }
    };
    let (offset, timestamp) = (checkpoint.offset, checkpoint.timestamp);
    let version =
        checkpoint.amend_schema(vec![Edit::Table { name, definition: Some(definition) }], offset, timestamp);
    Ok(Placed::new(checkpoint, vec![version]))
}

impl Spot {
    fn with_schema(self, server: ServerIdentity, schema: Arc<Schema>) -> Checkpoint {
        let context = Context::new(server, self.position.file, self.file_created, schema);
        let mut checkpoint = Checkpoint::new(context, self.position.offset);
        checkpoint.timestamp = self.timestamp;
        checkpoint.origin_server_id = self.origin_server_id.unwrap_or(checkpoint.origin_server_id);
        checkpoint.replicated_time = self.replicated_time;
        if let Some(gtids) = self.gtids {
            checkpoint.set_gtids(gtids, self.last);
        }
        checkpoint
    }

    pub(crate) fn with_catalog(self, server: ServerIdentity, catalog: Catalog) -> Placed {
        let version =
            SchemaVersion::new(None, server.id, self.position.clone(), self.timestamp, catalog.to_edits());
        let schema = Arc::new(Schema { id: version.id.clone(), catalog });
        Placed::new(self.with_schema(server, schema), vec![version])
    }
}
