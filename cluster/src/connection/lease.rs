//! A connection's life, by our own clock, since the library notices a dead socket only long after the server.

use std::sync::Arc;
use std::time::Duration;

use canal_common::ComputingMap;
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use zookeeper_async::{Acl, WatchedEvent, ZkError, ZkState, ZooKeeper};

use super::{Connection, Inner};
use crate::relay::Relay;
use crate::watch::Watches;
use crate::{Ensemble, Error, Lease, Result};

/// The probe is a write that fails, on this path. A read would be answered even by a follower that has
/// lost its leader, while the leader expires the session.
const NOWHERE: &str = "/canal-probe/none";
const PAUSE: Duration = Duration::from_millis(50);

/// What is known of the socket.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Liveness {
    phase: Phase,
    /// Counts the changes of socket.
    changes: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Down,
    /// The new socket has neither the login nor the watches of the last.
    Bare,
    Ready,
    Ended,
}

impl Connection {
    pub(crate) async fn open(
        ensemble: &Ensemble,
        relay: Relay,
        granted: Duration,
    ) -> std::result::Result<Self, String> {
        let (watches, chroot) = (Arc::new(Watches::default()), ensemble.chroot.clone());
        let watcher = {
            let (watches, chroot) = (watches.clone(), chroot.clone());
            move |event: WatchedEvent| {
                watches.fire(event.path.as_deref().and_then(|path| path.strip_prefix(&chroot)))
            }
        };
        let servers = relay.address.to_string();
        let connecting =
            timeout(granted, ZooKeeper::connect_with_retry_time(&servers, granted, watcher, PAUSE)).await;
        let client =
            connecting.ok().and_then(std::result::Result::ok).ok_or("the server has stopped answering")?;

        let liveness = watch::Sender::new(Liveness { phase: Phase::Down, changes: 0 });
        let lease = Lease::default();
        let (told, ending) = (liveness.clone(), lease.clone());
        client.add_listener(move |state| {
            let phase = match state {
                ZkState::Connected => Phase::Bare,
                ZkState::Connecting | ZkState::ConnectedReadOnly => Phase::Down,
                _ => Phase::Ended,
            };
            if phase == Phase::Ended {
                ending.end();
            }
            told.send_modify(|liveness| {
                liveness.changes += 1;
                liveness.phase = if liveness.phase == Phase::Ended { liveness.phase } else { phase };
            });
        });
        let acl = if ensemble.digest.is_some() { Acl::creator_all() } else { Acl::open_unsafe() }.clone();
        Ok(Self(Arc::new(Inner {
            client,
            relay,
            chroot,
            acl,
            timeout: granted,
            liveness,
            lease,
            watches,
            session_id: OnceCell::new(),
            claims: ComputingMap::new(),
        })))
    }

    /// Renews the lease until the session is over, and returns why it is.
    pub(crate) async fn keep_alive(&self, digest: Option<&str>) -> &'static str {
        let mut answered = Instant::now();
        loop {
            let deadline = answered + self.0.timeout;
            let probe = async {
                let late = timeout(self.0.timeout / 4, self.probe(digest)).await;
                late.inspect_err(|_| self.0.relay.cut()).unwrap_or(None)
            };
            match timeout_at(deadline, probe).await {
                _ if self.has_ended() => return "the session has expired",
                // A frozen process may wake to find both the answer and the deadline.
                Ok(Some(sent)) if Instant::now() < deadline => answered = sent,
                Ok(None) if Instant::now() < deadline => {
                    sleep(PAUSE).await;
                    continue;
                }
                _ => return "no answer has come within the session timeout",
            }
            self.0.lease.extend(answered + self.0.timeout / 2);
            let _ = timeout(self.0.timeout / 6, self.until(|liveness| liveness.phase != Phase::Ready)).await;
        }
    }

    /// When a probe was sent that the ensemble has answered.
    async fn probe(&self, digest: Option<&str>) -> Option<Instant> {
        let Inner { client, liveness, watches, .. } = &*self.0;
        let Liveness { phase, changes, .. } = self.until(|liveness| liveness.phase != Phase::Down).await;
        if let (Phase::Bare, Some(digest)) = (phase, digest) {
            client.add_auth("digest", digest.into()).await.ok()?;
        }
        let sent = Instant::now();
        if phase == Phase::Ended
            || client.set_data(NOWHERE, Vec::new(), None).await.err() != Some(ZkError::NoNode)
        {
            return None;
        }
        // The listener runs on this thread, so nothing comes between the look and the change.
        if phase == Phase::Bare && liveness.borrow().changes == changes {
            liveness.send_modify(|liveness| liveness.phase = Phase::Ready);
            watches.fire(None);
        }
        Some(sent)
    }

    pub(crate) async fn close(&self) {
        self.0.lease.end();
        self.0.liveness.send_modify(|liveness| liveness.phase = Phase::Ended);
        self.0.watches.fire(None);
        let _ = timeout(PAUSE * 4, self.0.client.close()).await;
    }

    async fn until(&self, condition: impl Fn(&Liveness) -> bool) -> Liveness {
        let mut liveness = self.0.liveness.subscribe();
        // The channel cannot close while `self` holds its sender.
        liveness.wait_for(condition).await.map_or_else(|_| *self.0.liveness.borrow(), |liveness| *liveness)
    }

    pub(super) async fn ready(&self) -> Result<()> {
        let liveness = self.until(|liveness| matches!(liveness.phase, Phase::Ready | Phase::Ended)).await;
        if liveness.phase == Phase::Ready { Ok(()) } else { Err(Error::Ended) }
    }

    /// Until when ZooKeeper is sure to keep this session's nodes.
    pub fn lease(&self) -> &Lease {
        &self.0.lease
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.0.lease.has_ended()
    }

    pub async fn ended(&self) {
        self.0.lease.ended().await;
    }
}
