//! Keeps a connection to ZooKeeper, for as long as anybody wants one.
//!
//! A `zookeeper-async` client cannot be dropped: its tasks go on reconnecting, and open a new session
//! when theirs has expired. So each client gets a runtime of its own, which is dropped in its place.
//! That runtime's thread also keeps the lease going while the process is busy.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use canal_common::{Backoff, ComputingMap};
use tokio::sync::watch;
use tracing::{Dispatch, dispatcher};

use crate::greeting::greet;
use crate::relay::Relay;
use crate::{Connection, Ensemble};

const RETRIES: Backoff = Backoff::between(Duration::from_millis(100), Duration::from_secs(2));

static SESSIONS: ComputingMap<Ensemble, watch::Receiver<Present>> = ComputingMap::new();

/// The present connection, or why there is none.
type Present = Result<Connection, String>;

/// This process's one client of an ensemble. It closes when the last clone is dropped.
#[derive(Clone)]
pub struct Session(Arc<watch::Receiver<Present>>);

impl Session {
    pub fn shared(ensemble: &Ensemble) -> Self {
        let start = || {
            let (present, receiver) =
                watch::channel(Err(format!("ZooKeeper at {ensemble} has not answered yet")));
            let keeper = Keeper {
                ensemble: ensemble.clone(),
                present: present.clone(),
                log: dispatcher::get_default(Dispatch::clone),
            };
            if let Err(error) =
                std::thread::Builder::new().name("zookeeper".to_owned()).spawn(|| keeper.run())
            {
                drop(present.send_replace(Err(format!("cannot start a thread for ZooKeeper: {error}"))));
            }
            Ok::<_, Infallible>(Arc::new(receiver))
        };
        let Ok(receiver) = SESSIONS.get_or_build(ensemble.clone(), start);
        Self(receiver)
    }

    /// Waits for a connection that has not ended.
    pub async fn connection(&self) -> Connection {
        let mut present = watch::Receiver::clone(&self.0);
        loop {
            if let Some(connection) = present.borrow_and_update().as_ref().ok().filter(|it| !it.has_ended()) {
                return connection.clone();
            }
            if present.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// Does `read` if an attempt to connect has succeeded, and waits for no further attempt.
    pub async fn read_once<T>(
        &self,
        patience: Duration,
        read: impl AsyncFnOnce(Connection) -> T,
    ) -> Result<T, String> {
        let mut present = watch::Receiver::clone(&self.0);
        let attempt = async {
            // The shared receiver marks nothing as seen, so this waits only for the very first outcome.
            let _ = present.changed().await;
            let connection = present.borrow().clone()?;
            Ok(read(connection).await)
        };
        let late = |_| Err(format!("ZooKeeper has not answered in {patience:?}"));
        tokio::time::timeout(patience, attempt).await.unwrap_or_else(late)
    }

    /// Why ZooKeeper cannot be used just now.
    pub fn outage(&self) -> Option<String> {
        match &*self.0.borrow() {
            Ok(connection) => (!connection.lease().holds()).then(|| "ZooKeeper does not answer".to_owned()),
            Err(cause) => Some(cause.clone()),
        }
    }
}

struct Keeper {
    ensemble: Ensemble,
    present: watch::Sender<Present>,
    log: Dispatch,
}

impl Keeper {
    fn run(self) {
        // The library logs each attempt as an error, and the session's password too.
        let _silence = dispatcher::set_default(&Dispatch::none());
        let mut backoff = RETRIES;
        while !self.present.is_closed() {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let cause =
                runtime.map_or_else(|error| error.to_string(), |runtime| runtime.block_on(self.live_once()));
            let cause = format!("ZooKeeper at {}: {cause}", self.ensemble);
            let before = self.present.send_replace(Err(cause.clone()));
            if before.as_ref().err() != Some(&cause) && !self.present.is_closed() {
                dispatcher::with_default(&self.log, || tracing::warn!("{cause}; trying again"));
            }
            if before.is_ok() {
                backoff.reset();
            }
            std::thread::sleep(backoff.next_pause());
        }
    }

    /// One connection, from its making to its end, whose cause is returned.
    async fn live_once(&self) -> String {
        let connection = match self.connect().await {
            Ok(connection) => connection,
            Err(cause) => return cause,
        };
        let publish = async {
            if connection.lease().secured().await {
                dispatcher::with_default(&self.log, || {
                    tracing::info!("connected to ZooKeeper at {}", self.ensemble)
                });
                drop(self.present.send_replace(Ok(connection.clone())));
            }
            self.present.closed().await;
        };
        let cause = tokio::select! {
            cause = connection.keep_alive(self.ensemble.digest.as_deref()) => cause,
            () = publish => "closed",
        };
        connection.close().await;
        cause.to_owned()
    }

    async fn connect(&self) -> Result<Connection, String> {
        let mut failures = Vec::new();
        for list in &self.ensemble.lists {
            let first = fastrand::usize(..list.len());
            for index in (first..list.len()).chain(0..first) {
                match greet(&list[index], self.ensemble.session_timeout).await {
                    Ok(timeout) => {
                        let relay = Relay::start([&list[index..], &list[..index]].concat()).await;
                        return Connection::open(
                            &self.ensemble,
                            relay.map_err(|error| error.to_string())?,
                            timeout,
                        )
                        .await;
                    }
                    Err(error) => failures.push(format!("{}: {error}", list[index])),
                }
            }
        }
        failures.sort();
        Err(format!("no server is serving ({})", failures.join("; ")))
    }
}
