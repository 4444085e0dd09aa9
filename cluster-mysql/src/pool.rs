//! A few connections, which all destinations of a server share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use canal_common::lock;
use canal_model::{Error, Result};
use tokio::sync::Semaphore;

use crate::ClusterDatabase;
use crate::link::{Link, read_only};

const MAX_LINKS: usize = 4;
/// A part of a history can take a while, however short the lease is.
const LEAST_PATIENCE: Duration = Duration::from_secs(5);

/// Each statement must bear being run twice. Its clones are the same.
#[derive(Clone)]
pub(crate) struct Pool(Arc<Links>);

struct Links {
    database: ClusterDatabase,
    /// That of the only server to talk to.
    identity: Option<String>,
    idle: Mutex<Vec<Link>>,
    turns: Semaphore,
}

impl Pool {
    pub(crate) fn new(database: &ClusterDatabase, identity: Option<String>) -> Self {
        let (database, turns) = (database.clone(), Semaphore::new(MAX_LINKS));
        Self(Arc::new(Links { database, identity, idle: Mutex::default(), turns }))
    }

    /// Returns how many rows it has changed.
    pub(crate) async fn run(&self, sql: &str) -> Result<u64> {
        let mut is_retry = false;
        loop {
            let mut turn = self.turn().await?;
            let outcome = turn.link.run(sql).await;
            if let Some(outcome) = self.finish(turn, outcome, &mut is_retry) {
                return outcome;
            }
        }
    }

    /// None while there are no tables.
    pub(crate) async fn rows<const N: usize>(&self, sql: &str) -> Result<Vec<[String; N]>> {
        let mut is_retry = false;
        loop {
            let mut turn = self.turn().await?;
            let outcome = if turn.link.has_tables { turn.link.rows(sql).await } else { Ok(Vec::new()) };
            if let Some(outcome) = self.finish(turn, outcome, &mut is_retry) {
                return outcome;
            }
        }
    }

    /// Creates the tables if they are missing.
    pub(crate) async fn prepare(&self) -> Result<()> {
        let mut turn = self.turn().await?;
        let outcome = turn.link.prepare(&self.0.database.name).await;
        self.finish(turn, outcome, &mut true).unwrap_or(Ok(()))
    }

    async fn turn(&self) -> Result<Turn<'_>> {
        let Links { database, identity, idle, turns } = &*self.0;
        let _permit = turns.acquire().await.map_err(Error::transient)?;
        let kept = lock(idle).pop();
        if let Some(link) = kept {
            return Ok(Turn { link, _permit });
        }
        let link = Link::open(database, database.lease.max(LEAST_PATIENCE)).await;
        let link = link.map_err(|error| error.context(database))?;
        if identity.as_ref().is_some_and(|identity| *identity != link.identity) {
            return Err(Error::transient("it has restarted, or another server answers").context(database));
        }
        // A replica may be behind, and an account with SUPER could even write to it.
        if link.is_read_only {
            return Err(read_only().context(database));
        }
        Ok(Turn { link, _permit })
    }

    /// `None` asks for a second try, since the server may have closed connections that were idle.
    fn finish<T>(&self, turn: Turn<'_>, outcome: Result<T>, is_retry: &mut bool) -> Option<Result<T>> {
        let mut idle = lock(&self.0.idle);
        match outcome {
            Ok(value) => {
                idle.extend(turn.link.has_tables.then_some(turn.link));
                Some(Ok(value))
            }
            Err(error) => {
                idle.clear();
                std::mem::replace(is_retry, true).then(|| Err(error.context(&self.0.database)))
            }
        }
    }
}

/// Dropping it in the middle of a statement closes the connection.
struct Turn<'a> {
    link: Link,
    _permit: tokio::sync::SemaphorePermit<'a>,
}
