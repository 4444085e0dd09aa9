//! Keeps a session, and the view of all owners, for as long as anybody wants one.
//!
//! It has a thread and a connection of its own, so that it goes on while the process is busy. In each lease it makes
//! twelve rounds of one SELECT, and renews in every second one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use canal_cluster::Lease;
use canal_common::lock;
use canal_model::Error;
use canal_model::sql::quote_text;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use crate::link::{Link, SERVER, number};
use crate::pool::Pool;
use crate::session::{Notice, Session, Shared};
use crate::view::{Claim, Server, View};

type Result<T, E = Error> = std::result::Result<T, E>;

const RETRY: Duration = Duration::from_millis(250);
/// Changes with any claim, so that those are read only then.
const CHECKSUM: &str = "CRC32(CONCAT_WS(' ', name, epoch, nonce, session, successor, has_run))";

pub(crate) type Present = Option<Arc<Session>>;

pub(crate) struct Keeper {
    shared: Arc<Shared>,
    link: Option<Link>,
}

/// What the keeper knows in one session.
struct Term {
    session: Arc<Session>,
    identity: String,
    /// When the database had taken the session's row.
    joined_at: Instant,
    /// When the last renewal that succeeded was sent, and how many have.
    renewed_at: Instant,
    renewals: u64,
    /// What the row says, and whether it says that the session is settled.
    told: (Notice, bool),
    /// For each other session, its renewals and when that count was first seen.
    silences: HashMap<String, (u64, Instant)>,
    checksum: u64,
    view: View,
}

/// A row of `canal_cluster_servers`.
struct Entry {
    server: Server,
    /// It is settled on this very server, and its lease has not expired.
    is_witness: bool,
    has_expired: bool,
    lease: Duration,
    renewals: u64,
}

/// Why a round has failed.
enum Failure {
    Link(Error),
    /// The session is over.
    End(&'static str),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Link(error)
    }
}

impl Keeper {
    /// It ends when the last receiver is dropped.
    pub(crate) fn start(shared: &Arc<Shared>) -> watch::Receiver<Present> {
        let ((present, receiver), mut keeper) =
            (watch::channel(None), Self { shared: shared.clone(), link: None });
        let started = std::thread::Builder::new().name("cluster".to_owned()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    tokio::select!(() = keeper.run(&present) => {}, () = present.closed() => {});
                }),
                Err(error) => keeper.complain(error),
            }
        });
        if let Err(error) = started {
            *lock(&shared.trouble) = Some(format!("cannot start a thread for the cluster: {error}"));
        }
        receiver
    }

    async fn run(&mut self, present: &watch::Sender<Present>) {
        let mut former = String::new();
        loop {
            let mut term = match self.join(&former).await {
                Ok(term) => term,
                Err(error) => {
                    self.complain(error);
                    sleep(RETRY).await;
                    continue;
                }
            };
            present.send_replace(Some(term.session.clone()));
            let cause = self.keep(&mut term).await;
            term.session.lease.end();
            self.complain(format_args!("the session has ended, since {cause}"));
            former.clone_from(&term.session.id);
            sleep(RETRY).await;
        }
    }

    fn complain(&mut self, cause: impl std::fmt::Display) {
        let trouble = format!("{}: {cause}", self.shared.database);
        self.link = None;
        if lock(&self.shared.trouble).replace(trouble.clone()).as_ref() != Some(&trouble) {
            tracing::warn!("{trouble}; trying again");
        }
    }

    /// A round that fails leaves no link, so the next one finds the primary anew.
    async fn take_link(&mut self) -> Result<Link> {
        if let Some(link) = self.link.take() {
            return Ok(link);
        }
        let database = &self.shared.database;
        let mut link = Link::open(database, database.lease / 3).await?;
        link.prepare(&database.name).await?;
        Ok(link)
    }

    /// The `former` session is known to deliver nothing, so nobody need wait for it to expire.
    async fn join(&mut self, former: &str) -> Result<Term> {
        let (mut link, id) = (self.take_link().await?, crate::nonce()?);
        let Shared { database, terms, .. } = &*self.shared;
        link.run(&format!("DELETE FROM canal_cluster_servers WHERE session = '{former}'")).await?;
        let (renewed_at, identity) = (Instant::now(), link.identity.clone());
        link.run(&format!(
            "INSERT INTO canal_cluster_servers (session, address, store, lease_millis, expires) \
             VALUES ('{id}', {}, {}, {}, {})",
            quote_text(&terms.address),
            quote_text(&identity),
            database.lease.as_millis(),
            expiry(database.lease)
        ))
        .await?;
        self.link = Some(link);
        let session = Arc::new(Session {
            id,
            lease: Lease::default(),
            pool: Pool::new(database, Some(identity.clone())),
            view: watch::Sender::default(),
            seen_at: watch::Sender::new(renewed_at),
        });
        let (joined_at, (told, silences, view)) = (Instant::now(), Default::default());
        Ok(Term { session, identity, joined_at, renewed_at, renewals: 0, told, silences, checksum: 0, view })
    }

    /// Returns why the session is over.
    async fn keep(&mut self, term: &mut Term) -> &'static str {
        let lease = self.shared.database.lease;
        loop {
            let (began, deadline) = (Instant::now(), term.renewed_at + lease);
            match timeout_at(deadline, self.round(term)).await {
                Ok(Ok(())) => {
                    if lock(&self.shared.trouble).take().is_some() {
                        tracing::info!("connected to {}", self.shared.database);
                    }
                    let _ = timeout_at(began + lease / 12, self.shared.hurry.notified()).await;
                }
                Ok(Err(Failure::End(cause))) => return cause,
                Ok(Err(Failure::Link(error))) if Instant::now() < deadline => {
                    self.complain(error);
                    sleep(RETRY.min(lease / 12)).await;
                }
                _ => return "its lease could not be renewed",
            }
        }
    }

    async fn round(&mut self, term: &mut Term) -> Result<(), Failure> {
        let mut link = self.take_link().await?;
        if link.identity != term.identity {
            return Err(Failure::End("the server has restarted, or another has taken its place"));
        }
        let (shared, began) = (&*self.shared, Instant::now());
        let (lease, notice) =
            (shared.database.lease, (lock(&shared.notice).clone(), term.view.settled_at.is_some()));
        let renews = notice != term.told || began >= term.renewed_at + lease / 8;
        if renews {
            term.renew(&mut link, notice, lease).await?;
        }
        let entries = term.read(&mut link).await?;
        // Only now is it known which server has taken the renewal.
        if renews {
            term.renewed_at = began;
        }
        term.session.lease.extend(term.renewed_at + lease * 2 / 3);
        term.publish(&entries, began, lease);
        if term.expel(&mut link, &entries).await? || term.balance(&mut link, shared).await? {
            shared.hurry.notify_one();
        }
        self.link = Some(link);
        Ok(())
    }
}

fn expiry(lease: Duration) -> String {
    format!("UTC_TIMESTAMP(3) + INTERVAL {} MICROSECOND", lease.as_micros())
}

impl Term {
    async fn renew(&mut self, link: &mut Link, notice: (Notice, bool), lease: Duration) -> Result<()> {
        let (Notice { is_balancing, certificate }, is_settled) = &notice;
        link.run(&format!(
            "UPDATE canal_cluster_servers SET renewals = renewals + 1, expires = {}, is_settled = {is_settled}, \
             is_balancing = {is_balancing}, certificate = {} WHERE session = '{}'",
            expiry(lease),
            quote_text(certificate),
            self.session.id
        ))
        .await?;
        self.renewals += 1;
        self.told = notice;
        Ok(())
    }

    /// Claims are read before servers, so an owner that is not among those has lost its row for good.
    async fn read(&mut self, link: &mut Link) -> Result<BTreeMap<String, Entry>, Failure> {
        let (entries, checksum) = self.read_servers(link).await?;
        if checksum == self.checksum {
            return Ok(entries);
        }
        let sql = format!(
            "SELECT name, epoch, nonce, session, address, successor, has_run, {CHECKSUM} FROM canal_cluster_destinations"
        );
        let (mut claims, mut checksum) = (BTreeMap::new(), 0_u64);
        for [name, epoch, nonce, session, address, successor, has_run, sum] in link.rows(&sql).await? {
            let (epoch, has_run) = (number(&epoch)?, has_run == "1");
            claims.insert(name, Claim { epoch, nonce, session, address, successor, has_run });
            checksum = checksum.wrapping_add(number(&sum)?);
        }
        let (entries, _) = self.read_servers(link).await?;
        self.view.claims = Arc::new(claims);
        self.checksum = checksum;
        Ok(entries)
    }

    /// Also gives the sum of the claims' checksums.
    async fn read_servers(&self, link: &mut Link) -> Result<(BTreeMap<String, Entry>, u64), Failure> {
        let sql = format!(
            "SELECT session, address, certificate, is_balancing, is_settled AND store = {}, expires < UTC_TIMESTAMP(3), \
             lease_millis, renewals, (SELECT IFNULL(SUM({CHECKSUM}), 0) FROM canal_cluster_destinations), {SERVER} \
             FROM canal_cluster_servers",
            quote_text(&self.identity)
        );
        let (mut entries, mut checksum) = (BTreeMap::new(), 0);
        for row in link.rows(&sql).await? {
            let [
                session,
                address,
                certificate,
                balances,
                settled,
                expired,
                lease,
                renewals,
                sum,
                server,
                read_only,
            ] = row;
            link.check_server(&server, &read_only)?;
            let has_expired = expired == "1";
            let entry = Entry {
                server: Server { address, certificate, is_balancing: balances == "1" && !has_expired },
                is_witness: settled == "1" && !has_expired,
                has_expired,
                lease: Duration::from_millis(number::<u32>(&lease)?.into()),
                renewals: number(&renewals)?,
            };
            entries.insert(session, entry);
            checksum = number(&sum)?;
        }
        match entries.get(&self.session.id) {
            None => Err(Failure::End("its lease has expired")),
            Some(own) if own.renewals < self.renewals => Err(Failure::End("the tables have lost writes")),
            Some(_) => Ok((entries, checksum)),
        }
    }

    fn publish(&mut self, entries: &BTreeMap<String, Entry>, began: Instant, lease: Duration) {
        let longest = entries.values().map(|entry| entry.lease).fold(lease, Duration::max);
        // One that has waited already saves the others from waiting.
        if began >= self.joined_at + longest || entries.values().any(|entry| entry.is_witness) {
            self.view.settled_at.get_or_insert(began);
        }
        self.view.servers = entries.iter().map(|(id, entry)| (id.clone(), entry.server.clone())).collect();
        if *self.session.view.borrow() != self.view {
            self.session.view.send_replace(self.view.clone());
        }
        self.session.seen_at.send_replace(began);
    }

    /// Deletes the sessions whose lease has expired. Returns whether there was one.
    async fn expel(&mut self, link: &mut Link, entries: &BTreeMap<String, Entry>) -> Result<bool> {
        let (now, mut has_expelled) = (Instant::now(), false);
        self.silences.retain(|id, (renewals, _)| entries.get(id).is_some_and(|it| it.renewals == *renewals));
        for (id, entry) in entries.iter().filter(|(id, _)| **id != self.session.id) {
            let (renewals, since) = *self.silences.entry(id.clone()).or_insert((entry.renewals, now));
            // Our own clock must agree, since the database's may be put forward.
            if entry.has_expired && now >= since + entry.lease * 5 / 6 {
                let session = quote_text(id);
                let sql = format!(
                    "DELETE FROM canal_cluster_servers WHERE session = {session} AND renewals = {renewals}"
                );
                has_expelled |= link.run(&sql).await? > 0;
            }
        }
        Ok(has_expelled)
    }

    /// Asks for at most one destination. Returns whether it has.
    async fn balance(&self, link: &mut Link, shared: &Shared) -> Result<bool> {
        let request = self.view.next_request(&self.session.id, |name| lock(&shared.wanted).contains(name));
        let Some((name, claim)) = request.filter(|_| self.view.settled_at.is_some()) else {
            return Ok(false);
        };
        let [name, nonce, successor] = [name, &claim.nonce, &claim.successor].map(|text| quote_text(text));
        let sql = format!(
            "UPDATE canal_cluster_destinations SET successor = '{}' \
             WHERE name = {name} AND nonce = {nonce} AND successor = {successor}",
            self.session.id
        );
        Ok(link.run(&sql).await? > 0)
    }
}
