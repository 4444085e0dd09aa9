//! Runs a decoder over events, and fetches what it asks for on the side.

use std::pin::Pin;
use std::sync::Arc;

use canal_common::Waits;

use crate::decode::{Decoder, Need};
use crate::log::{Events, Log, Sharing};
use crate::position_watch::PositionWatch;
use crate::start::Past;
use crate::{Batch, Error, Origin, Result, start};

/// A batch is cut at this size even though more events have arrived.
const BATCH_BYTES: usize = 512 << 10;

pub(crate) struct Reader {
    log: Log,
    pub(crate) events: Events,
    pub(crate) decoder: Decoder,
    pub(crate) watch: Option<PositionWatch>,
    /// Present if the events never end.
    pub(crate) sharing: Option<Sharing>,
    /// Present if it knows more of earlier definitions than the server does.
    pub(crate) past: Option<Arc<Past>>,
    pub(crate) received: u64,
    pub(crate) waits: Waits,
    /// What came up behind changes that had to be handed over first.
    deferred: Option<Result<Need>>,
    /// The reader of a prepared XA transaction, and the event that commits it.
    recall: Option<(Box<Reader>, Origin)>,
}

impl Reader {
    pub(crate) fn new(log: Log, events: Events, decoder: Decoder) -> Self {
        let waits = Waits::default();
        Self {
            log,
            events,
            decoder,
            watch: None,
            sharing: None,
            past: None,
            received: 0,
            waits,
            deferred: None,
            recall: None,
        }
    }

    /// The next batch, as soon as there is one; `None` when the events end. After an error, or
    /// after dropping the future, the reader is of no more use.
    pub(crate) async fn next(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(deferred) = self.deferred.take() {
                self.deferred = self.serve(deferred?).await?.map(Ok);
            } else if let Some((recall, commit)) = &mut self.recall {
                match recall.next_boxed().await? {
                    Some(batch) => self.decoder.absorb(batch.changes)?,
                    None if recall.decoder.is_done => {
                        self.decoder.end_recall(commit.clone())?;
                        self.recall = None;
                    }
                    None => {
                        return Err(Error::transient("the server stopped sending a prepared XA transaction"));
                    }
                }
            } else {
                match self.decode() {
                    Ok(None) => {
                        if let Some(batch) = self.decoder.take() {
                            return Ok(Some(batch));
                        }
                        if let Some(watch) = &self.watch
                            && self.decoder.open_group().is_none()
                        {
                            watch.reach(self.events.position());
                        }
                        if self.decoder.is_done || !self.fill().await? {
                            return Ok(None);
                        }
                    }
                    stopped => self.deferred = stopped.transpose(),
                }
            }
            if let Some(batch) = self.decoder.take() {
                return Ok(Some(batch));
            }
        }
    }

    async fn fill(&mut self) -> Result<bool> {
        let _wait = self.waits.begin("the database to send an event or a heartbeat");
        match &mut self.sharing {
            Some(sharing) => sharing.fill(&mut self.events).await.map(|()| true),
            None => self.events.fill().await,
        }
    }

    fn next_boxed(&mut self) -> Pin<Box<dyn Future<Output = Result<Option<Batch>>> + Send + '_>> {
        Box::pin(self.next())
    }

    /// Decodes until the events run dry, a batch is full or the decoder needs something.
    fn decode(&mut self) -> Result<Option<Need>> {
        while self.decoder.ready_bytes() < BATCH_BYTES
            && !self.decoder.is_done
            && let Some(located) = self.events.next()?
        {
            self.received += if located.is_packed { 0 } else { u64::from(located.length) };
            match self.decoder.push(&located) {
                Ok(None) => {}
                stopped => return stopped,
            }
        }
        Ok(None)
    }

    async fn serve(&mut self, need: Need) -> Result<Option<Need>> {
        let _wait = self.waits.begin(match &need {
            Need::Definition { table, .. } => {
                format!("the definition of {table}, and a search of the binlog for DDL on it")
            }
            Need::Rollbacks(start) => format!("a look at the end of the large transaction at {start}"),
            Need::Recall { xid, .. } => format!("a search of the binlog for the XA transaction {xid}"),
        });
        match need {
            Need::Definition { table, since, map, parked } => {
                let found = match (&self.past, &self.log) {
                    (Some(past), _) => past.define(table, self.decoder.whereabouts(since), &map).await?,
                    (None, Log::Server(settings)) => {
                        start::definition_since(settings, &table, &since).await?
                    }
                    (None, Log::Files(_)) => Err(String::new()),
                };
                self.decoder.define(*parked, found)
            }
            Need::Rollbacks(start) => {
                let undone = match self.events.undone_parts_nearby(self.decoder.savepoints()).await? {
                    Some(undone) => undone,
                    None => self.log.undone_parts(&start).await?,
                };
                self.decoder.apply_rollbacks(undone)
            }
            Need::Recall { xid, start, commit } => {
                let start = match start {
                    Some(start) => start,
                    None => self.log.find_prepared(&xid, &commit.position()).await?.ok_or_else(|| {
                        Error::definite(format_args!(
                            "the XA transaction {xid} commits at {}, but its changes are in none of the binlog files. \
                             Reload the tables that it touched, then move past it with `canal position set`",
                            commit.position()
                        ))
                    })?,
                };
                let reader =
                    Self::new(self.log.clone(), self.log.scan(&start).await?, self.decoder.recaller(&start)?);
                self.recall = Some((Box::new(Self { past: self.past.clone(), ..reader }), commit));
                Ok(None)
            }
        }
    }
}
