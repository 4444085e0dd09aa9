//! One attempt to begin a dump on one node. It changes nothing in the stream, since it may fail or be dropped.

use std::sync::Arc;

use canal_model::StatementsSeen;
use canal_protocol::GtidSet;

use super::bookmark::Bookmark;
use super::settings::StreamSettings;
use crate::decode::{Decoder, Rules};
use crate::link::Connection;
use crate::log::{Complete, DumpFrom, Log, Sharing};
use crate::pool::handover::{Handover, find_begun, hand_over};
use crate::pool::{Lease, fitness};
use crate::position_watch::PositionWatch;
use crate::reader::Reader;
use crate::start::{Placed, Target, locate, place};
use crate::{Checkpoint, ErrorKind, FilterSettings, KnownSchema, Result, Start};

const UNKNOWN_TABLE_REMEDY: &str = "Give the definition that it had then with `canal schema reset`, start after its \
    last change with `canal position set`, or filter it out. With binlog_row_metadata=FULL this cannot happen";

/// A dump that a server has accepted.
pub(super) struct Session {
    pub(super) reader: Reader,
    pub(super) filter: Arc<FilterSettings>,
    /// It fetches one transaction by itself, ahead of others that are not read yet.
    pub(super) is_ahead: bool,
    /// For the first batch.
    pub(super) doubt: Option<String>,
}

/// The session, and what `from` has become if this is another server.
pub(super) async fn dial(
    settings: &StreamSettings,
    node: &Lease,
    (mut from, bookmark): (Checkpoint, &Bookmark),
    watch: &PositionWatch,
) -> Result<(Session, Option<Placed>)> {
    let mut connection = Connection::open(node.settings()).await?;
    let facts = connection.facts.clone();
    let source = &node.settings().pinned_to(&facts.identity);
    if !source.gtid {
        from.gtids = None;
    }
    let mut begun = bookmark.begun.as_deref();
    let unfinished = begun.map(|it| it.unfinished(from.gtids.is_some())).transpose()?;
    let Handover { moved, doubt } = hand_over(node, &mut connection, &from, unfinished.as_ref()).await?;
    let with_begun = unfinished.and_then(|it| it.gtids);
    if let Some(placed) = &moved {
        from = placed.checkpoint.clone();
        // Only its GTID finds a transaction on another server. Without one, it is repeated whole.
        begun.take_if(|_| with_begun.is_none());
    }
    if from.gtids.is_none() && source.gtid {
        let known = KnownSchema { schema: from.context.schema.clone(), at: from.position(), read_in: None };
        let placed = place(source, Target::Start(&Start::At(from.position())), |_| vec![known]).await?;
        from.gtids = placed.checkpoint.gtids;
        from.change_time = placed.checkpoint.change_time;
    }
    if source.gtid {
        from.context_mut().statements = None;
    } else if from.context.statements.is_none() {
        from.context_mut().statements = Some(StatementsSeen::any_until(connection.now().await?));
    }
    from.context_mut().server = facts.identity.clone();
    let (mut position, mut executed) = (from.position(), from.executed()?);
    // This server may have logged other transactions first, so the unfinished one is fetched by itself.
    let fetched = with_begun.filter(|_| moved.is_some() || begun.is_some_and(|it| it.is_taken_over));
    if let Some(with_begun) = &fetched {
        position = find_begun(source, &executed.take().unwrap_or_default(), with_begun).await?;
    }
    let reached = match executed.clone().filter(|_| bookmark.is_ahead) {
        Some(executed) => locate(source, Target::Start(&Start::After(executed))).await?,
        None => from.position(),
    };
    let complete = match &executed {
        Some(executed) => complete_from(&mut connection, executed).await?,
        None => Complete::Everywhere,
    };
    let mut sharing = Sharing::new(&settings.dumps, &facts.identity, source.clone(), complete);
    sharing.watch = watch.dump.clone();
    let dump_from = executed.as_ref().map_or(DumpFrom::At(&position), DumpFrom::After);
    let mut events = sharing.start(connection, dump_from).await?;
    events.wait_for_acceptance().await?;
    tracing::info!("following {} from {position}", source.node.address);

    let filter = begun.map_or_else(|| Arc::new(settings.filter.clone()), |it| it.filter.clone());
    let rules = Rules {
        filter: FilterSettings::clone(&filter),
        values: settings.values.clone(),
        fold_names: facts.dialect.fold_names,
        hidden_row_id: facts.hidden_row_id,
        unknown_table_remedy: UNKNOWN_TABLE_REMEDY,
    };
    watch.connected(source.clone(), facts, reached);
    let is_ahead = fetched.is_some();
    let mut decoder = Decoder::new(Arc::new(rules), from, begun.map(|it| it.released.clone()))?;
    decoder.resumes_in_place = !is_ahead;
    decoder.stops_after_one = is_ahead || *filter != settings.filter;
    let mut reader = Reader::new(Log::Server(source.clone()), events, decoder);
    reader.sharing = Some(sharing);
    reader.waits = watch.waits().clone();
    reader.watch = (!is_ahead).then(|| watch.clone());
    Ok((Session { reader, filter, is_ahead, doubt }, moved))
}

/// A server that has all of `executed` leaves out nothing past its present end.
async fn complete_from(connection: &mut Connection, executed: &GtidSet) -> Result<Complete> {
    let end = async {
        fitness::has(connection, executed).await?;
        connection.binlog_end().await
    };
    match end.await {
        Ok(end) => Ok(Complete::From(end)),
        Err(error) if matches!(error.kind, ErrorKind::Unfit | ErrorKind::Refused(_)) => Ok(Complete::Nowhere),
        Err(error) => Err(error),
    }
}
