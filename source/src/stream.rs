//! One subscription's view of one server's binlog, across any number of connections.

use std::sync::Arc;
use std::time::Duration;

use crate::decode::{Decoder, Released, Rules};
use crate::link::Connection;
use crate::log::{Dump, DumpFrom, Log};
use crate::reader::Reader;
use crate::{
    Batch, Checkpoint, Error, FilterSettings, KnownSchema, Mark, Placed, Result, SourceSettings, Start,
    Target, ValueSettings, place, skip_purged,
};

const UNKNOWN_TABLE_REMEDY: &str = "Give the definition that it had then with `canal schema reset`, start after its \
    last change with `canal position set`, or filter it out. With binlog_row_metadata=FULL this cannot happen";

#[derive(Clone, Debug, PartialEq)]
pub struct StreamSettings {
    pub source: Arc<SourceSettings>,
    pub filter: FilterSettings,
    pub values: ValueSettings,
    /// The server id to read under; a random one if `None`.
    pub replica_id: Option<u32>,
}

pub struct Stream {
    settings: StreamSettings,
    /// The last checkpoint that was yielded, and how much was yielded after it.
    resume: Checkpoint,
    released: Option<Released>,
    next_filter: Option<FilterSettings>,
    reader: Option<Reader>,
    /// High, to keep clear of the ids that people choose.
    random_id: u32,
}

impl Stream {
    /// Connects when it is first asked for a batch.
    pub fn new(settings: StreamSettings, from: Checkpoint) -> Self {
        Self {
            settings,
            resume: from,
            released: None,
            next_filter: None,
            reader: None,
            random_id: fastrand::u32(1 << 30..1 << 31),
        }
    }

    /// Goes on under other settings. A transaction that is partly yielded keeps its filter to its end.
    pub fn retune(&mut self, mut settings: StreamSettings) {
        let is_deferred = self.released.is_some() && settings.filter != self.settings.filter;
        self.next_filter =
            is_deferred.then(|| std::mem::replace(&mut settings.filter, self.settings.filter.clone()));
        (self.settings, self.reader) = (settings, None);
    }

    /// Waits for the next batch, through any number of transient errors. `report` is shown each of them,
    /// and `None` when a server has accepted the position. Dropping the future costs only the connection.
    pub async fn next(&mut self, report: impl Fn(Option<&Error>)) -> Result<Batch> {
        if let Some(filter) = self.next_filter.take_if(|_| self.released.is_none()) {
            (self.settings.filter, self.reader) = (filter, None);
        }
        let mut backoff = Backoff::default();
        loop {
            match self.attempt().await {
                Ok(Some(batch)) => return Ok(batch),
                Ok(None) => report(None),
                Err(error) if error.is_transient() => {
                    report(Some(&error));
                    backoff.wait_after(&error).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// `None` tells of a new connection.
    async fn attempt(&mut self) -> Result<Option<Batch>> {
        let batch = match self.read().await {
            Ok(batch) => batch,
            Err(error) => {
                let placed = skip_purged(&self.settings.source, error).await?;
                Some(self.jump(placed))
            }
        };
        if let Some(mark) = batch.as_ref().and_then(|batch| batch.marks.last()) {
            self.resume = mark.checkpoint.clone();
        }
        Ok(batch)
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let Some(mut reader) = self.reader.take() else { return self.connect().await };
        let batch = reader.next().await?.ok_or_else(|| Error::transient("the server ended the dump"))?;
        self.released = reader.decoder.progress();
        self.reader = Some(reader);
        Ok(Some(batch))
    }

    fn jump(&mut self, placed: Placed) -> Batch {
        self.released = None;
        let marks = vec![Mark { after: 0, after_filler: false, checkpoint: placed.checkpoint }];
        Batch { marks, versions: placed.versions, ..Batch::default() }
    }

    async fn connect(&mut self) -> Result<Option<Batch>> {
        let source = self.settings.source.clone();
        let connection = Connection::open(&source).await?;
        let facts = connection.facts.clone();
        let mut from = self.resume.clone();
        if !source.gtid {
            from.gtids = None;
        }
        if from.gtids.is_none() && from.context.server.id != facts.identity.id {
            return self.rewind_on_other_server(facts.identity.id).await.map(Some);
        }
        if from.gtids.is_none() && source.gtid {
            let known = KnownSchema { schema: from.context.schema.clone(), at: from.position() };
            let placed = place(&source, Target::Start(&Start::At(from.position())), |_| Some(known)).await?;
            from.gtids = placed.checkpoint.gtids;
        }
        from.context_mut().server = facts.identity;
        let position = from.position();
        let executed = from.executed()?;
        let dump_from = executed.as_ref().map_or(DumpFrom::At(&position), DumpFrom::After);
        let replica_id = self.settings.replica_id.unwrap_or(self.random_id);
        let mut events = Dump::start(connection, &source, dump_from, Some(replica_id)).await?;
        events.wait_for_acceptance().await?;
        let rules = Rules {
            filter: self.settings.filter.clone(),
            values: self.settings.values.clone(),
            fold_names: facts.dialect.fold_names,
            hidden_row_id: facts.hidden_row_id,
            unknown_table_remedy: UNKNOWN_TABLE_REMEDY,
        };
        tracing::info!("following {} from {position}", source.node.address);
        let decoder = Decoder::new(Arc::new(rules), from, self.released.clone())?;
        self.reader = Some(Reader::new(Log::Server(source), events, decoder));
        Ok(None)
    }

    /// Offsets mean nothing on another server, so without GTIDs only time is left to go by.
    async fn rewind_on_other_server(&mut self, server_id: u32) -> Result<Batch> {
        let source = &self.settings.source;
        let seconds = u64::from(self.resume.timestamp).saturating_sub(source.fallback_interval.as_secs());
        let placed = place(source, Target::Start(&Start::Time(seconds * 1000)), |_| None).await?;
        tracing::warn!(
            "the position {} is of server {}, but {} is server {server_id}: going on from {}, {:?} earlier by the clock. \
             Changes will repeat, and some are lost if this server applied them out of that order; GTIDs prevent both",
            self.resume.position(),
            self.resume.context.server.id,
            source.node.address,
            placed.checkpoint.position(),
            source.fallback_interval
        );
        Ok(self.jump(placed))
    }
}

/// Waits between attempts: 100 ms at first, doubling up to 5 s.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
    last_error: String,
}

impl Backoff {
    /// Logs `error` unless it only repeats the last one, and waits.
    pub async fn wait_after(&mut self, error: &impl std::fmt::Display) {
        let error = error.to_string();
        if error != self.last_error {
            tracing::warn!("{error}; trying again");
            self.last_error = error;
        }
        let delay = Duration::from_millis(100 << self.failures.min(6)).min(Duration::from_secs(5));
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(delay.mul_f64(0.75 + fastrand::f64() / 4.0)).await;
    }
}
