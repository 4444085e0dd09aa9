//! The rules for taking and leaving a `running` node. Any call may be dropped, or repeated after an error.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use crate::tree::{self, Running};
use crate::{Connection, Error, Lifetime, Result, Watch};

/// What a candidate's node holds while nobody should hand the destination to it.
const DECLINES: &[u8] = br#"{"declines":true}"#;
const CLAIM_RETRY: Duration = Duration::from_millis(100);

/// Left in the parent by a holder that has flushed, so that the next need not wait. Canal ignores it.
#[derive(Serialize, Deserialize)]
struct Farewell {
    /// The creation of the `running` node that was released.
    released: i64,
    from: String,
    to: Option<String>,
}

pub(crate) struct Seat {
    parent: String,
    pub(super) record: Running,
    pub(super) delay: Duration,
    /// A server's node among the candidates.
    candidate: Option<String>,
    /// An operator has moved the destination away from here, or it has failed here.
    pub(super) declines: bool,
    pub(super) not_before: Option<Instant>,
    /// The last holder that was seen, and the creation of its node.
    last: Option<(String, i64)>,
    vacant_since: Option<Instant>,
    claim: Option<OwnedMutexGuard<()>>,
}

pub(super) enum Finding {
    Ours {
        created: i64,
    },
    /// Ours, and marked `"active":false`.
    Unwanted,
    Taken(String),
    /// With the time at which to try.
    Vacant(Option<Instant>),
}

impl Seat {
    pub(crate) fn new(parent: String, record: Running, delay: Duration, candidate: Option<String>) -> Self {
        Self {
            parent,
            record,
            delay,
            candidate,
            declines: false,
            not_before: None,
            last: None,
            vacant_since: None,
            claim: None,
        }
    }

    /// Takes the node if it is `wanted`, free, and our turn.
    pub(super) async fn look(&mut self, watch: &Watch, is_wanted: bool) -> Result<Finding> {
        let (connection, path) = (watch.connection(), tree::running(&self.parent));
        if let Some(candidate) = &self.candidate {
            watch.maintain(candidate, if self.declines || !is_wanted { DECLINES } else { &[] }).await?;
        }
        loop {
            if let Some(node) = watch.get(&path).await? {
                let holder = Running::of(&node);
                (self.last, self.vacant_since) = (Some((holder.address.clone(), node.created)), None);
                // Another contender in this process may have left it behind.
                let is_ours = is_wanted && connection.owns(&node).await?;
                self.claim = self.claim.take().or_else(|| connection.claim(&path)).filter(|_| is_ours);
                if self.claim.is_none() {
                    return Ok(Finding::Taken(holder.address));
                }
                if holder.active == Some(false) {
                    return Ok(Finding::Unwanted);
                }
                if holder.address != self.record.address {
                    connection.set(&path, &tree::encode(&self.record), Some(node.version)).await?;
                }
                self.last = Some((self.record.address.clone(), node.created));
                return Ok(Finding::Ours { created: node.created });
            }
            let turn = self.turn(connection).await?.max(self.not_before);
            if !is_wanted || turn > Some(Instant::now()) {
                self.claim = None;
                return Ok(Finding::Vacant(turn.filter(|_| is_wanted)));
            }
            self.claim = self.claim.take().or_else(|| connection.claim(&path));
            if self.claim.is_none() {
                return Ok(Finding::Vacant(Some(Instant::now() + CLAIM_RETRY)));
            }
            match connection.create(&path, &tree::encode(&self.record), Lifetime::Ephemeral).await {
                Ok(()) | Err(Error::Exists(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// When a vacant node may be taken; `None` is at once.
    async fn turn(&mut self, connection: &Connection) -> Result<Option<Instant>> {
        let later = *self.vacant_since.get_or_insert_with(Instant::now) + self.delay;
        let (Some((holder, created)), me) = (&self.last, &self.record.address) else { return Ok(None) };
        let farewell = connection
            .get(&self.parent)
            .await?
            .and_then(|node| serde_json::from_slice::<Farewell>(&node.data).ok());
        let is_first = match farewell.filter(|farewell| farewell.released >= *created) {
            Some(Farewell { from, to: None, .. }) => from != *me || !self.declines,
            Some(Farewell { to: Some(to), .. }) => to == *me,
            None => holder == me,
        };
        Ok((!is_first).then_some(later))
    }

    pub(super) async fn release(&mut self, connection: &Connection, to: Option<String>) -> Result<()> {
        let path = tree::running(&self.parent);
        if self.claim.is_some()
            && let Some(node) = connection.get(&path).await?
            && connection.owns(&node).await?
        {
            let farewell = Farewell { released: node.created, from: self.record.address.clone(), to };
            connection.set(&self.parent, &tree::encode(&farewell), None).await?;
            connection.delete(&path, None).await?;
        }
        self.claim = None;
        Ok(())
    }

    pub(super) async fn leave(&mut self, connection: &Connection) -> Result<()> {
        if let Some(candidate) = &self.candidate {
            connection.withdraw(candidate).await?;
        }
        self.release(connection, None).await
    }

    pub(super) fn forget_connection(&mut self) {
        self.claim = None;
    }
}
