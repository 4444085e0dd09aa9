//! Who runs a destination, or which client of one id is active.

mod contender;
mod seat;
mod tenure;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tracing::Instrument;

pub(crate) use seat::NodeSeat;
pub use tenure::Tenure;

use crate::tree::{self, Running};
use crate::{Coordinator, Ensemble, Seat, Session};

/// As in the Java client.
const CLIENT_DELAY: Duration = Duration::from_secs(5);

/// Told of a monitor's life, one call at a time.
pub trait Listener: Send + 'static {
    fn start(&mut self) {}

    /// After an error the seat is released, and left to others for the takeover delay.
    fn active_enter(&mut self, tenure: Tenure) -> impl Future<Output = Result<(), String>> + Send;

    /// The seat is released only after this, unless it is lost already.
    fn active_exit(&mut self) -> impl Future<Output = ()> + Send;

    fn stop(&mut self) {}
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub is_active: bool,
    /// The address of the active one.
    pub owner: Option<String>,
    /// The digest of the certificate of another owner's client port, if it has shown one.
    pub certificate: Option<String>,
    pub error: Option<String>,
    /// It is active, or has learned that another is.
    is_decided: bool,
    is_stopped: bool,
}

#[derive(Clone, Default)]
struct Orders {
    is_wanted: bool,
    is_stopping: bool,
    /// Release, to this address or to anybody.
    release: Option<Option<String>>,
    address: Option<String>,
}

/// Competes for one seat. Dropping the last clone stops it, in the background.
#[derive(Clone)]
pub struct RunningMonitor {
    controls: Controls,
    _stopper: Arc<Stopper>,
}

/// Lets a balancer watch a monitor, and have it hand over.
#[derive(Clone)]
pub struct Controls {
    orders: watch::Sender<Orders>,
    standing: watch::Receiver<Standing>,
}

struct Stopper(Controls);

impl Drop for Stopper {
    fn drop(&mut self) {
        self.0.orders.send_modify(|orders| orders.is_stopping = true);
    }
}

impl Controls {
    pub(crate) fn is_active(&self) -> bool {
        self.standing.borrow().is_active
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.standing.borrow().is_stopped
    }

    async fn until(&self, condition: impl Fn(&Standing) -> bool) -> Standing {
        let mut standing = self.standing.clone();
        let _ = standing.wait_for(|standing| standing.is_stopped || condition(standing)).await;
        standing.borrow().clone()
    }

    pub(crate) async fn release(&self, successor: Option<String>) {
        self.orders.send_modify(|orders| orders.release = Some(successor));
        let mut orders = self.orders.subscribe();
        tokio::select!(_ = orders.wait_for(|orders| orders.release.is_none()) => {}, _ = self.until(|_| false) => {});
    }
}

impl RunningMonitor {
    /// Stands as a candidate for `destination`, and competes once it is woken.
    pub fn contend(coordinator: &dyn Coordinator, destination: &str, listener: impl Listener) -> Self {
        Self::start(|controls| coordinator.seat(destination, controls), listener)
    }

    fn start(seat: impl FnOnce(Controls) -> Box<dyn Seat>, listener: impl Listener) -> Self {
        let (told, standing) = watch::channel(Standing::default());
        let controls = Controls { orders: watch::Sender::default(), standing };
        let contender = contender::Contender {
            seat: seat(controls.clone()),
            wish: Default::default(),
            listener,
            orders: controls.orders.clone(),
            told,
            tenure: None,
        };
        tokio::spawn(contender.run().in_current_span());
        Self { _stopper: Arc::new(Stopper(controls.clone())), controls }
    }

    /// Competes with the other clients of the same id.
    pub fn for_client(
        ensemble: &Ensemble,
        destination: &str,
        client_id: i16,
        listener: impl Listener,
    ) -> Self {
        let record = Running { active: Some(true), address: crate::own_ip(), client_id: Some(client_id) };
        let parent = format!("{}/{client_id}", tree::destination(destination));
        let seat = NodeSeat::new(Session::shared(ensemble), parent, record, CLIENT_DELAY);
        let monitor = Self::start(|_| Box::new(seat), listener);
        monitor.wake();
        monitor
    }

    pub fn wake(&self) {
        self.controls.orders.send_if_modified(|orders| !std::mem::replace(&mut orders.is_wanted, true));
    }

    pub fn is_awake(&self) -> bool {
        self.controls.orders.borrow().is_wanted
    }

    /// Changes the address that the node shows.
    pub fn announce(&self, address: String) {
        self.controls.orders.send_modify(|orders| orders.address = Some(address));
    }

    /// Whether this is the active one.
    pub fn check(&self) -> bool {
        self.controls.is_active()
    }

    /// Waits until this one or another is active, or something has gone wrong.
    pub async fn decided(&self) -> Standing {
        self.controls.until(|standing| standing.is_decided || standing.error.is_some()).await
    }

    /// Waits for `condition`, or for the monitor's stop.
    pub async fn until(&self, condition: impl Fn(&Standing) -> bool) {
        self.controls.until(condition).await;
    }

    pub fn standing(&self) -> Standing {
        self.controls.standing.borrow().clone()
    }

    /// Hands over to whoever comes first, and stays a candidate.
    pub async fn release(&self) {
        self.controls.release(None).await;
    }

    /// Exits, releases, and stops competing.
    pub async fn stop(&self) {
        self.controls.orders.send_modify(|orders| orders.is_stopping = true);
        self.controls.until(|_| false).await;
    }
}
