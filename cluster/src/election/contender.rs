//! A monitor's task: looks at its seat, and has the listener enter and exit to match.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use canal_common::Backoff;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::seat::HOLD_OFF;
use super::{Listener, Orders, Standing, Tenure};
use crate::{Error, Finding, Lease, Result, Seat, Wish};

const RETRIES: Backoff = Backoff::between(Duration::from_millis(100), Duration::from_millis(500));
/// How long a stop waits for the coordinator to hear of it.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Contender<L> {
    pub(super) seat: Box<dyn Seat>,
    pub(super) wish: Wish,
    pub(super) listener: L,
    pub(super) orders: watch::Sender<Orders>,
    pub(super) told: watch::Sender<Standing>,
    /// With its number.
    pub(super) tenure: Option<(Tenure, i64)>,
}

async fn stopping(mut orders: watch::Receiver<Orders>) {
    let _ = orders.wait_for(|orders| orders.is_stopping).await;
}

impl<L: Listener> Contender<L> {
    pub(super) async fn run(mut self) {
        self.listener.start();
        loop {
            let lease = tokio::select! {
                biased;
                () = stopping(self.orders.subscribe()) => break,
                lease = self.seat.attend() => lease,
            };
            self.contend(&lease).await;
            if !lease.has_ended() {
                break;
            }
            self.exit(Some("its session has ended")).await;
            self.forget_owner();
        }
        self.exit(None).await;
        self.forget_owner();
        self.listener.stop();
        let Self { mut seat, told, .. } = self;
        let mut leaving = std::pin::pin!(async {
            let mut backoff = RETRIES;
            while seat.leave().await.is_err_and(|error| error != Error::Ended) {
                backoff.wait().await;
            }
        });
        let is_late = timeout(FAREWELL_PATIENCE, &mut leaving).await.is_err();
        told.send_modify(|standing| standing.is_stopped = true);
        // The session is shared, and may well live on with our nodes in it.
        if is_late {
            leaving.await;
        }
    }

    /// Returns when the session has ended, or on the order to stop.
    async fn contend(&mut self, lease: &Lease) {
        let mut orders = self.orders.subscribe();
        let mut backoff = RETRIES;
        loop {
            let order = orders.borrow_and_update().clone();
            if order.is_stopping {
                return;
            }
            let again = match self.step(lease, order).await {
                Ok(again) => {
                    backoff.reset();
                    again
                }
                Err(Error::Ended) => return,
                Err(Error::Disconnected | Error::Exists(_) | Error::Changed(_)) => Some(Instant::now()),
                Err(error) => {
                    self.complain(error.to_string());
                    Some(Instant::now() + backoff.next_pause())
                }
            };
            let doubted = self.tenure.as_ref().map(|(tenure, _)| tenure.doubted.clone()).unwrap_or_default();
            tokio::select! {
                () = self.seat.changed() => {}
                _ = orders.changed() => {}
                () = sleep_until(again.unwrap_or_else(Instant::now)), if again.is_some() => {}
                () = doubted.notified() => {
                    self.exit(Some("what is stored has changed under this node")).await;
                    sleep(HOLD_OFF).await;
                }
            }
        }
    }

    /// Returns when to look again, if not at the next change.
    async fn step(&mut self, lease: &Lease, order: Orders) -> Result<Option<Instant>> {
        if let Some(successor) = order.release {
            self.wish.declines |= successor.is_none() && self.tenure.is_some();
            self.release(successor).await?;
            self.orders.send_modify(|orders| orders.release = None);
        }
        self.wish.address = order.address;
        self.wish.is_wanted = order.is_wanted;
        let finding = tokio::select! {
            finding = self.seat.look(&self.wish) => finding?,
            () = stopping(self.orders.subscribe()) => return Ok(None),
        };
        let (owner, certificate, again) = match finding {
            Finding::Ours { number, .. } if self.tenure.as_ref().is_some_and(|(_, held)| *held == number) => {
                self.tell(|standing| standing.error = None);
                return Ok(None);
            }
            Finding::Ours { number, address, token } => {
                self.exit(Some("its claim was removed")).await;
                self.enter(lease, number, address, token).await?;
                return Ok(Some(Instant::now()));
            }
            Finding::Unwanted(successor) => {
                self.wish.declines |= successor.is_none();
                return self.release(successor).await.map(|()| Some(Instant::now()));
            }
            Finding::Taken { address, certificate } => (Some(address), certificate, None),
            Finding::Vacant(again) => (None, None, again),
        };
        self.exit(Some("its claim is gone")).await;
        self.tell(|standing| {
            standing.error.take_if(|_| owner.is_some());
            standing.is_decided = owner.is_some();
            standing.owner = owner;
            standing.certificate = certificate;
        });
        Ok(again)
    }

    async fn enter(
        &mut self,
        lease: &Lease,
        number: i64,
        address: String,
        token: Arc<dyn Any + Send + Sync>,
    ) -> Result<()> {
        let tenure =
            Tenure { lease: lease.clone(), token, over: CancellationToken::new(), doubted: Arc::default() };
        self.forget_owner();
        let entered = self.listener.active_enter(tenure.clone()).await;
        self.wish.declines = entered.is_err();
        if let Err(error) = entered {
            tenure.over.cancel();
            self.complain(error);
            self.wish.failed_at = Some(Instant::now());
            return self.release(None).await;
        }
        self.tenure = Some((tenure, number));
        let owner = Some(address);
        self.tell(|standing| {
            *standing = Standing { is_active: true, owner, is_decided: true, ..Standing::default() }
        });
        Ok(())
    }

    /// With `loss`, the listener may deliver and save nothing more. Without, it gets to flush.
    async fn exit(&mut self, loss: Option<&str>) {
        let Some((tenure, _)) = self.tenure.take() else { return };
        if let Some(cause) = loss {
            tracing::warn!("no longer active, since {cause}");
            tenure.over.cancel();
        }
        self.listener.active_exit().await;
        tenure.over.cancel();
        self.tell(|standing| *standing = Standing::default());
    }

    async fn release(&mut self, successor: Option<String>) -> Result<()> {
        if self.tenure.is_some() {
            tracing::info!("handing over to {}", successor.as_deref().unwrap_or("any standby"));
        }
        self.exit(None).await;
        tokio::select! {
            released = self.seat.release(successor) => released,
            () = stopping(self.orders.subscribe()) => Ok(()),
        }
    }

    fn forget_owner(&self) {
        self.tell(|standing| (standing.owner, standing.is_decided) = (None, false));
    }

    fn complain(&self, error: String) {
        if self.told.borrow().error.as_ref() != Some(&error) {
            tracing::error!("cannot take part in the election: {error}");
            self.tell(|standing| standing.error = Some(error));
        }
    }

    fn tell(&self, change: impl FnOnce(&mut Standing)) {
        let was_active = self.told.borrow().is_active;
        self.told.send_modify(change);
        if self.told.borrow().is_active != was_active {
            self.seat.note_activity();
        }
    }
}
