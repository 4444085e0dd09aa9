//! The rules for claiming and releasing a destination's row.

use std::sync::Arc;
use std::time::Duration;

use canal_cluster::{Error, Finding, Lease, Seat, Wish};
use canal_common::lock;
use canal_model::sql::quote_text;
use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::keeper::Present;
use crate::record::Token;
use crate::session::{Session, Shared};
use crate::view::{Claim, View};

type Result<T> = std::result::Result<T, Error>;

pub(crate) struct RowSeat {
    shared: Arc<Shared>,
    present: watch::Receiver<Present>,
    name: String,
    attended: Option<(Arc<Session>, watch::Receiver<View>)>,
    /// That of our last claim, which may or may not have succeeded.
    nonce: Option<String>,
    /// The view may lack a write of ours.
    is_stale: bool,
    /// It has had an earlier session.
    is_back: bool,
    /// Nobody else has been seen to own the destination since it did.
    was_owner: bool,
    has_seen_owner: bool,
    /// Remembered, in case the database loses its last writes.
    has_run: bool,
    vacant_since: Option<Instant>,
}

fn failed(error: canal_model::Error) -> Error {
    Error::Failed(error.to_string())
}

impl Seat for RowSeat {
    fn attend(&mut self) -> BoxFuture<'_, Lease> {
        Box::pin(async {
            let is_live = |present: &Present| present.as_ref().is_some_and(|it| !it.lease.has_ended());
            let session = self.present.wait_for(is_live).await.ok().and_then(|present| present.clone());
            // The member's outage tells why there is no keeper.
            let Some(session) = session else { return std::future::pending().await };
            self.was_owner |= self.nonce.take().is_some();
            self.is_back = self.attended.is_some();
            self.vacant_since = None;
            self.attended = Some((session.clone(), session.view.subscribe()));
            session.lease.clone()
        })
    }

    fn look<'a>(&'a mut self, wish: &'a Wish) -> BoxFuture<'a, Result<Finding>> {
        Box::pin(async {
            self.set_wanted(wish.is_wanted && !wish.declines);
            loop {
                let (session, view) = self.view().await?;
                let claim = view.claims.get(&self.name);
                match self.judge(&session, &view, &claim.cloned().unwrap_or_default(), wish) {
                    Finding::Vacant(Some(turn)) if turn <= Instant::now() => {
                        self.claim(&session, claim).await?
                    }
                    finding => return Ok(finding),
                }
            }
        })
    }

    fn changed(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some((session, view)) = &mut self.attended {
                tokio::select!(_ = view.changed() => {}, () = session.lease.ended() => {});
            }
        })
    }

    /// The row names the successor already, since that has asked.
    fn release(&mut self, _: Option<String>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            let (session, Some(nonce)) = (self.session()?, &self.nonce) else { return Ok(()) };
            let sql = format!(
                "UPDATE canal_cluster_destinations SET nonce = '', session = '' WHERE name = {} AND nonce = '{nonce}'",
                quote_text(&self.name)
            );
            self.write(&session, &sql).await?;
            self.nonce = None;
            self.was_owner = false;
            Ok(())
        })
    }

    fn leave(&mut self) -> BoxFuture<'_, Result<()>> {
        self.set_wanted(false);
        self.release(None)
    }
}

impl RowSeat {
    pub(crate) fn new(shared: Arc<Shared>, present: watch::Receiver<Present>, name: &str) -> Self {
        Self {
            shared,
            present,
            name: name.to_owned(),
            attended: None,
            nonce: None,
            is_stale: false,
            is_back: false,
            was_owner: false,
            has_seen_owner: false,
            has_run: false,
            vacant_since: None,
        }
    }

    fn set_wanted(&self, is_wanted: bool) {
        let mut wanted = lock(&self.shared.wanted);
        if is_wanted {
            wanted.insert(self.name.clone())
        } else {
            wanted.remove(&self.name)
        };
    }

    fn session(&self) -> Result<Arc<Session>> {
        let session = self.attended.as_ref().map(|(session, _)| session.clone());
        session.filter(|session| !session.lease.has_ended()).ok_or(Error::Ended)
    }

    async fn view(&mut self) -> Result<(Arc<Session>, View)> {
        let session = self.session()?;
        if self.is_stale {
            session.refresh(&self.shared).await?;
            self.is_stale = false;
        }
        let (_, view) = self.attended.as_mut().ok_or(Error::Ended)?;
        Ok((session, view.borrow_and_update().clone()))
    }

    /// A vacancy's time is when to claim.
    fn judge(&mut self, session: &Session, view: &View, claim: &Claim, wish: &Wish) -> Finding {
        let address = |id: &str| view.servers.get(id).map(|server| server.address.clone());
        self.has_run |= claim.has_run;
        let finding = if self.nonce.as_ref() == Some(&claim.nonce) {
            let token =
                Token { pool: session.pool.clone(), nonce: claim.nonce.clone(), has_run: self.has_run };
            match view.successor(claim) {
                Some(successor) => Finding::Unwanted(address(successor)),
                None => Finding::Ours {
                    number: claim.epoch,
                    address: claim.address.clone(),
                    token: Arc::new(token),
                },
            }
        } else if let Some(owner) = view.servers.get(&claim.session).filter(|_| claim.session != session.id) {
            self.nonce = None;
            self.was_owner = false;
            let certificate = Some(owner.certificate.clone()).filter(|digest| !digest.is_empty());
            Finding::Taken { address: owner.address.clone(), certificate }
        } else {
            let turn = view.settled_at.map(|settled_at| self.turn(session, view, claim, wish, settled_at));
            return Finding::Vacant(turn.filter(|_| wish.is_wanted));
        };
        self.has_seen_owner = true;
        self.vacant_since = None;
        finding
    }

    fn turn(
        &mut self,
        session: &Session,
        view: &View,
        claim: &Claim,
        wish: &Wish,
        settled_at: Instant,
    ) -> Instant {
        let (delay, lease) = (self.shared.terms.takeover_delay, self.shared.database.lease);
        let (was_ours, head_start) = (claim.address == self.shared.terms.address, delay.max(lease));
        let wait = match (claim.session.is_empty(), view.successor(claim)) {
            (true, Some(successor)) if successor != session.id => head_start,
            (true, None) if was_ours && wish.declines => head_start,
            (false, _) if !was_ours && self.has_seen_owner => delay,
            _ => Duration::ZERO,
        };
        // After an outage the former owner goes first, since it may be the only one that still has the cursors.
        let yields = !self.was_owner && (self.is_back || !claim.has_run);
        let earliest = settled_at + if yields { lease / 2 } else { Duration::ZERO };
        let turn = (*self.vacant_since.get_or_insert_with(Instant::now) + wait).max(earliest);
        wish.failed_at.map_or(turn, |failed_at| turn.max(failed_at + head_start))
    }

    /// Replaces `last`, unless another has. The next view tells.
    async fn claim(&mut self, session: &Session, last: Option<&Claim>) -> Result<()> {
        let nonce = self.nonce.insert(crate::nonce().map_err(failed)?);
        let [name, address] = [&self.name, &self.shared.terms.address].map(|text| quote_text(text));
        let ours = format!("nonce = '{nonce}', session = '{}', address = {address}", session.id);
        let sql = match last {
            None => {
                format!("INSERT IGNORE INTO canal_cluster_destinations SET name = {name}, epoch = 1, {ours}")
            }
            Some(Claim { epoch, nonce, .. }) => format!(
                "UPDATE canal_cluster_destinations SET epoch = epoch + 1, successor = '', {ours} \
                 WHERE name = {name} AND epoch = {epoch} AND nonce = {}",
                quote_text(nonce)
            ),
        };
        self.write(session, &sql).await
    }

    async fn write(&mut self, session: &Session, sql: &str) -> Result<()> {
        self.is_stale = true;
        tokio::select! {
            biased;
            () = session.lease.ended() => Err(Error::Ended),
            written = session.pool.run(sql) => written.map(drop).map_err(failed),
        }
    }
}
