//! Reads tables as a snapshot does, for comparing them with a copy.
//!
//! A read sees one state, which lies between two watermarks. The scan's own stream tells what has changed on the
//! way there from any earlier checkpoint.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use canal_binlog::Rows;
use canal_protocol::Position;
use canal_schema::{Catalog, Definition, Table, TableName};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::sync::{mpsc, watch};

use super::chunk::{Readers, transcribe};
use super::copy::plan_of;
use super::query::Query;
use super::transcribe::Transcript;
use crate::link::{Connection, quote_name, quote_text};
use crate::position_watch::ReadPosition;
use crate::{Batch, Bookmark, Checkpoint, Error, Result, Stream, StreamSettings, TablePlan};

/// Small enough to stay in a processor's cache while it is decoded.
const PIECE_BYTES: usize = 64 << 10;
/// The server ends a dump that is left unread during a long SELECT, so a first error is no outage.
const ERRORS_OF_AN_OUTAGE: u32 = 3;

/// After an error, or after dropping one of its futures, it is of no more use.
pub struct Scan {
    settings: StreamSettings,
    feed: Feed,
    readers: Arc<Readers>,
    connection: Connection,
    /// The followed tables that the server has shown, and whose columns the stream's catalog did not know.
    unlisted: Catalog,
}

struct Feed {
    batches: BoxStream<'static, Result<Batch>>,
    read: watch::Receiver<Option<ReadPosition>>,
    /// The last checkpoint that was yielded.
    at: Checkpoint,
    is_inside_transaction: bool,
}

async fn next_batch(stream: &mut Stream) -> Result<Batch> {
    let ((outage, mut outages), errors) = (mpsc::channel(1), AtomicU32::new(0));
    let report = |error: Option<&Error>| {
        if let Some(error) = error.filter(|_| errors.fetch_add(1, Relaxed) + 1 >= ERRORS_OF_AN_OUTAGE) {
            let _ = outage.try_send(error.clone());
        }
    };
    tokio::select! {
        batch = stream.next(report) => batch,
        Some(error) = outages.recv() => Err(error),
    }
}

impl Feed {
    fn new(settings: StreamSettings, at: Checkpoint) -> Self {
        let stream = Box::new(Stream::new(settings, at.clone(), Bookmark::default()));
        let read = stream.position_watch().subscribe();
        let next = |mut stream: Box<Stream>| async { Some((next_batch(&mut stream).await, stream)) };
        Self {
            batches: futures::stream::unfold(stream, next).boxed(),
            read,
            at,
            is_inside_transaction: false,
        }
    }

    /// `None` if the stream has only connected, or passed events that give no batch.
    async fn step(&mut self) -> Result<Option<Batch>> {
        let batch = tokio::select! {
            Some(batch) = self.batches.next() => batch?,
            _ = self.read.changed() => return Ok(None),
        };
        if let Some(mark) = batch.marks.last() {
            if mark.checkpoint.context.server != self.at.context.server {
                return Err(Error::transient("another server has become the source"));
            }
            self.at = mark.checkpoint.clone();
        }
        self.is_inside_transaction = batch.is_open;
        Ok(Some(batch))
    }

    fn has_passed(&self, goal: &Position) -> bool {
        let is_read = self.read.borrow().as_ref().is_some_and(|read| read.reached >= *goal);
        !self.is_inside_transaction && (is_read || self.at.position() >= *goal)
    }
}

fn quoted(name: &TableName) -> String {
    format!("{}.{}", quote_name(&name.database), quote_name(&name.table))
}

impl Scan {
    /// Connects to the server of `from`, and follows its binlog from there to the present end.
    pub async fn open(settings: StreamSettings, from: Checkpoint) -> Result<Self> {
        let mut feed = Feed::new(settings.clone(), Checkpoint { snapshot: None, ..from });
        let readers = loop {
            if let Some(read) = &*feed.read.borrow() {
                break Readers::new(read.server.clone());
            }
            feed.step().await?;
        };
        let connection = readers.take().await?;
        let mut scan = Self { settings, feed, readers, connection, unlisted: Catalog::default() };
        let mut names = scan.connection.tables().await?;
        let end = scan.binlog_end().await?;
        while scan.next_before(&end).await?.is_some() {}
        names.retain(|name| scan.settings.filter.follows(name) && !scan.knows(name));
        scan.connection.read_tables(&mut scan.unlisted, &names).await?;
        Ok(scan)
    }

    /// How far its stream has come.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.feed.at
    }

    fn knows(&self, name: &TableName) -> bool {
        matches!(self.feed.at.context.schema.catalog.table(name), Some(Definition::Known(_)))
    }

    /// The tables at its checkpoint, followed or not.
    pub fn tables(&self) -> impl Iterator<Item = (&TableName, &Definition)> {
        let listed = self.feed.at.context.schema.catalog.tables();
        let listed = listed.filter(|(name, _)| self.knows(name) || self.unlisted.table(name).is_none());
        listed.chain(self.unlisted.tables().filter(|(name, _)| !self.knows(name)))
    }

    /// The stream's next batch, until that is between two transactions at or past `goal`.
    pub async fn next_before(&mut self, goal: &Position) -> Result<Option<Batch>> {
        while !self.feed.has_passed(goal) {
            if let Some(batch) = self.feed.step().await? {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    pub async fn binlog_end(&mut self) -> Result<Position> {
        self.connection.binlog_end().await
    }

    /// If not, a read also sees what is written after its high watermark.
    pub async fn has_transactions(&mut self, name: &TableName) -> Result<bool> {
        let sql = format!(
            "SELECT e.TRANSACTIONS FROM information_schema.TABLES t JOIN information_schema.ENGINES e ON e.ENGINE = \
             t.ENGINE WHERE t.TABLE_SCHEMA = {} AND t.TABLE_NAME = {}",
            quote_text(&name.database),
            quote_text(&name.table)
        );
        Ok(self.connection.query(&sql).await?.concat() == ["YES"])
    }

    /// The least and the greatest value of an integer `column` among the rows that meet `test`, which is SQL.
    pub async fn span(&mut self, name: &TableName, column: &str, test: &str) -> Result<Option<(i128, i128)>> {
        let sql =
            format!("SELECT MIN({0}), MAX({0}) FROM {1} WHERE {test}", quote_name(column), quoted(name));
        let [least, greatest] = self.connection.query_row(&sql).await?;
        Ok(least.parse().ok().zip(greatest.parse().ok()))
    }

    /// Begins a read of these tables. It sees every transaction before the first position, and none that begins at
    /// or after the second.
    pub async fn begin(&mut self, names: &[&TableName]) -> Result<[Position; 2]> {
        let low = self.readers.wait_until_visible(&mut self.connection).await?;
        self.connection.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await?;
        // Opening a table keeps DDL from coming between the watermark and the read.
        let openings: Vec<_> =
            names.iter().map(|name| format!("SELECT 1 FROM {} LIMIT 1", quoted(name))).collect();
        self.connection.query_each(&openings).await?.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        Ok([low, self.binlog_end().await?])
    }

    async fn ask(&mut self, name: &TableName, table: &Arc<Table>, test: &str) -> Result<Query> {
        let mut query = Query::new(name.clone(), table.clone(), "", self.readers.server.facts.dialect)?;
        query.key.clear();
        self.connection.packets.select(&format!("{} WHERE {test}", query.rows(None, None)?)).await?;
        Ok(query)
    }

    /// As [`Self::select`], but under no rule, and with each row as the text protocol has it. Text is in its
    /// column's charset, and ENUM, SET and BIT are numbers.
    pub async fn select_packets(
        &mut self,
        (name, table): (&TableName, &Arc<Table>),
        test: &str,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.ask(name, table, test).await?;
        self.connection.packets.read_rows(|packet| visit(packet).map(|()| true)).await.map(drop)
    }

    /// Shows `visit` the rows that meet `test`, which is SQL, in any order and under the filter's rules.
    pub async fn select(
        &mut self,
        (name, table): (&TableName, &Arc<Table>),
        test: &str,
        mut visit: impl FnMut(&TablePlan, &[Rows]) -> Result<()>,
    ) -> Result<()> {
        let query = self.ask(name, table, test).await?;
        let (plan, mut transcript) = (plan_of(&query, &self.settings)?, Transcript::new(&query));
        loop {
            let is_over = transcribe(&mut self.connection, &mut transcript, PIECE_BYTES, u64::MAX).await?;
            let mut events = transcript.take()?;
            if let Some(sieve) = &plan.sieve {
                let parts =
                    events.into_iter().map(|rows| sieve.sift(&plan, rows, || self.feed.at.position()));
                events = parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
            }
            visit(&plan, &events)?;
            if is_over {
                return Ok(());
            }
        }
    }

    /// Ends the read, and lets DDL at its tables.
    pub async fn end(&mut self) -> Result<()> {
        self.connection.query("COMMIT").await.map(drop)
    }

    pub async fn close(self) {
        self.connection.close().await;
    }
}
