use std::sync::{Arc, Mutex};
use std::time::Duration;

use canal_cluster::{Controls, Coordinator, Seat, Terms};
use canal_common::lock;
use futures::future::BoxFuture;
use tokio::sync::{Notify, watch};

use crate::ClusterDatabase;
use crate::keeper::{Keeper, Present};
use crate::seat::RowSeat;
use crate::session::{Notice, Shared};

/// How long a server that leaves waits for the database to hear of it.
const PATIENCE: Duration = Duration::from_secs(1);

/// A server's place in a cluster that meets in a database.
pub struct Member {
    shared: Arc<Shared>,
    present: watch::Receiver<Present>,
}

impl Member {
    pub fn join(database: &ClusterDatabase, terms: Terms) -> Self {
        let shared = Arc::new(Shared {
            database: database.clone(),
            notice: Notice { is_balancing: terms.balance, ..Notice::default() }.into(),
            terms,
            wanted: Mutex::default(),
            trouble: Some(format!("{database} has not answered yet")).into(),
            hurry: Notify::new(),
        });
        Self { present: Keeper::start(&shared), shared }
    }
}

impl Coordinator for Member {
    fn seat(&self, destination: &str, _: Controls) -> Box<dyn Seat> {
        Box::new(RowSeat::new(self.shared.clone(), self.present.clone(), destination))
    }

    fn set_balancing(&self, is_on: bool) {
        lock(&self.shared.notice).is_balancing = is_on && self.shared.terms.balance;
        self.shared.hurry.notify_one();
    }

    fn show_certificate(&self, digest: &str) {
        digest.clone_into(&mut lock(&self.shared.notice).certificate);
    }

    fn outage(&self) -> Option<String> {
        let holds = self.present.borrow().as_ref().is_some_and(|session| session.lease.holds());
        let silence = || format!("{} does not answer", self.shared.database);
        (!holds).then(|| lock(&self.shared.trouble).clone().unwrap_or_else(silence))
    }

    fn leave(&self) -> BoxFuture<'_, ()> {
        self.set_balancing(false);
        let session = self.present.borrow().clone();
        Box::pin(async move {
            if let Some(session) = session {
                let _ = tokio::time::timeout(PATIENCE, session.refresh(&self.shared)).await;
            }
        })
    }
}
