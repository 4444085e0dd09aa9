//! The rules for taking and leaving a `running` node in ZooKeeper.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, OptionFuture};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::Instant;

use crate::tree::{self, Running};
use crate::{Connection, Error, Finding, Lease, Lifetime, Result, Seat, Session, Watch, Wish};

/// The shortest time for which one that has let go stays out.
pub(super) const HOLD_OFF: Duration = Duration::from_millis(500);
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

pub(crate) struct NodeSeat {
    session: Session,
    /// Reads through the connection that is attended.
    watch: Option<Arc<Watch>>,
    parent: String,
    record: Running,
    delay: Duration,
    /// A server's node among the candidates.
    pub(crate) candidate: Option<String>,
    /// Tells a server's balancer.
    pub(crate) activity: Arc<Notify>,
    /// The last holder that was seen, and the creation of its node.
    last: Option<(String, i64)>,
    vacant_since: Option<Instant>,
    claim: Option<OwnedMutexGuard<()>>,
}

impl Seat for NodeSeat {
    fn attend(&mut self) -> BoxFuture<'_, Lease> {
        Box::pin(async {
            self.claim = None;
            let connection = self.session.connection().await;
            self.watch = Some(Arc::new(Watch::new(&connection)));
            connection.lease().clone()
        })
    }

    fn look<'a>(&'a mut self, wish: &'a Wish) -> BoxFuture<'a, Result<Finding>> {
        Box::pin(self.find(wish))
    }

    fn changed(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            OptionFuture::from(self.watch.as_deref().map(Watch::changed)).await;
        })
    }

    fn release(&mut self, to: Option<String>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let (watch, path) = (self.watch()?, tree::running(&self.parent));
            let connection = watch.connection();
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
        })
    }

    fn leave(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            let watch = self.watch()?;
            if let Some(candidate) = &self.candidate {
                watch.connection().withdraw(candidate).await?;
            }
            self.release(None).await
        })
    }

    fn note_activity(&self) {
        self.activity.notify_one();
    }
}

impl NodeSeat {
    pub(crate) fn new(session: Session, parent: String, record: Running, delay: Duration) -> Self {
        Self {
            session,
            watch: None,
            parent,
            record,
            delay,
            candidate: None,
            activity: Arc::default(),
            last: None,
            vacant_since: None,
            claim: None,
        }
    }

    fn watch(&self) -> Result<Arc<Watch>> {
        self.watch.clone().ok_or(Error::Ended)
    }

    async fn find(&mut self, wish: &Wish) -> Result<Finding> {
        let (watch, is_wanted) = (self.watch()?, wish.is_wanted);
        let (connection, path) = (watch.connection(), tree::running(&self.parent));
        if let Some(address) = &wish.address {
            self.record.address.clone_from(address);
        }
        if let Some(candidate) = &self.candidate {
            watch.maintain(candidate, if wish.declines || !is_wanted { DECLINES } else { &[] }).await?;
        }
        loop {
            if let Some(node) = watch.get(&path).await? {
                let holder = Running::of(&node);
                (self.last, self.vacant_since) = (Some((holder.address.clone(), node.created)), None);
                // Another contender in this process may have left it behind.
                let is_ours = is_wanted && connection.owns(&node).await?;
                self.claim = self.claim.take().or_else(|| connection.claim(&path)).filter(|_| is_ours);
                if self.claim.is_none() {
                    return Ok(Finding::Taken { address: holder.address, certificate: None });
                }
                if holder.active == Some(false) {
                    return Ok(Finding::Unwanted(None));
                }
                if holder.address != self.record.address {
                    connection.set(&path, &tree::encode(&self.record), Some(node.version)).await?;
                }
                self.last = Some((self.record.address.clone(), node.created));
                let (address, token) = (self.record.address.clone(), Arc::new(connection.clone()));
                return Ok(Finding::Ours { number: node.created, address, token });
            }
            let not_before = wish.failed_at.map(|time| time + self.delay.max(HOLD_OFF));
            let turn = self.turn(connection, wish.declines).await?.max(not_before);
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
    async fn turn(&mut self, connection: &Connection, declines: bool) -> Result<Option<Instant>> {
        let later = *self.vacant_since.get_or_insert_with(Instant::now) + self.delay;
        let (Some((holder, created)), me) = (&self.last, &self.record.address) else { return Ok(None) };
        let farewell = connection
            .get(&self.parent)
            .await?
            .and_then(|node| serde_json::from_slice::<Farewell>(&node.data).ok());
        let is_first = match farewell.filter(|farewell| farewell.released >= *created) {
            Some(Farewell { from, to: None, .. }) => from != *me || !declines,
            Some(Farewell { to: Some(to), .. }) => to == *me,
            None => holder == me,
        };
        Ok((!is_first).then_some(later))
    }
}
