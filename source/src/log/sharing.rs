//! Lets streams that read the same server take their events from one dump.
//!
//! Each stream begins with a dump of its own, so the server judges its position. When it comes near an older
//! dump it moves over to that, and its own ends with its last follower. If it falls behind there, it opens
//! a new one at the very event that it had come to. Its decoder notices none of this.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use canal_binlog::Kind;
use canal_protocol::Position;

use super::Events;
use super::dump::{Dump, DumpFrom};
use super::shared::{Boundary, DumpWatch, Follower, MAX_BACKLOG, SharedDump, Socket};
use crate::link::Connection;
use crate::{Error, ErrorKind, Result, Secret, ServerIdentity, SourceSettings, TlsSettings, lock};

/// How close a stream must be to join a dump. It is well within the backlog, so it is not dropped at once.
const NEAR: u64 = MAX_BACKLOG / 4;

/// The dumps that streams may share. Its clones are the same set, and only they are equal to it.
#[derive(Clone, Default)]
pub struct Dumps(Arc<Mutex<Vec<Weak<Peers>>>>);

/// Streams share a dump only if each would have opened the same connection.
#[derive(PartialEq)]
struct Key {
    server: ServerIdentity,
    user: String,
    password: Secret,
    tls: TlsSettings,
    timeout: Duration,
    replica_id: Option<u32>,
}

/// The dumps of one key.
struct Peers {
    key: Key,
    /// The one under the configured replica id first, and then by age. Streams move towards the front.
    dumps: Mutex<Vec<Weak<SharedDump>>>,
    /// Alive while a connection has the configured id, since a server ends other dumps of the same id.
    id_claim: Mutex<Weak<()>>,
}

impl Dumps {
    fn peers(&self, server: &ServerIdentity, settings: &SourceSettings) -> Arc<Peers> {
        let key = Key {
            server: server.clone(),
            user: settings.user.clone(),
            password: settings.password.clone(),
            tls: settings.node.tls.clone(),
            timeout: settings.timeout,
            replica_id: settings.replica_id,
        };
        let mut all = lock(&self.0);
        all.retain(|peers| peers.strong_count() > 0);
        all.iter().filter_map(Weak::upgrade).find(|peers| peers.key == key).unwrap_or_else(|| {
            let peers = Arc::new(Peers { key, dumps: Mutex::default(), id_claim: Mutex::default() });
            all.push(Arc::downgrade(&peers));
            peers
        })
    }
}

impl PartialEq for Dumps {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Dumps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Dumps")
    }
}

impl Peers {
    /// The configured id if it is free. A random one is high, to keep clear of the ids that people choose.
    fn replica_id(&self) -> (u32, Option<Arc<()>>) {
        let mut claimed = lock(&self.id_claim);
        let Some(id) = self.key.replica_id.filter(|_| claimed.strong_count() == 0) else {
            return (fastrand::u32(1 << 30..1 << 31), None);
        };
        let claim = Arc::new(());
        *claimed = Arc::downgrade(&claim);
        (id, Some(claim))
    }

    fn add(&self, socket: Socket) -> Follower {
        let has_configured_id = socket._id_claim.is_some();
        let follower = SharedDump::start(socket);
        let mut dumps = lock(&self.dumps);
        dumps.retain(|dump| dump.strong_count() > 0);
        let place = if has_configured_id { 0 } else { dumps.len() };
        dumps.insert(place, Arc::downgrade(follower.dump()));
        follower
    }

    /// A place in a dump that comes before `own` and is near `at`.
    fn join(&self, own: &Follower, at: &Boundary) -> Option<(Follower, Boundary)> {
        let is_near = |entry: &Boundary| {
            is_same_file(entry, at) && entry.position.offset.abs_diff(at.position.offset) <= NEAR
        };
        let dumps = lock(&self.dumps);
        let mut older = dumps.iter().take_while(|dump| dump.as_ptr() != Arc::as_ptr(own.dump()));
        older.find_map(|dump| dump.upgrade()?.join(is_near))
    }
}

fn is_same_file(a: &Boundary, b: &Boundary) -> bool {
    a.position.file == b.position.file && a.file_created == b.file_created
}

/// From where on a dump holds every event of the binlog. Only there can it stand for another.
pub(crate) enum Complete {
    Everywhere,
    /// A dump by GTIDs leaves out transactions, which all lie before this.
    From(Position),
    Nowhere,
}

/// One stream's part in the sharing.
pub(crate) struct Sharing {
    peers: Arc<Peers>,
    settings: Arc<SourceSettings>,
    complete: Complete,
    /// A place that is kept in an older dump, until the stream has read up to it.
    reserved: Option<(Follower, Boundary)>,
    pub(crate) watch: DumpWatch,
}

impl Sharing {
    pub(crate) fn new(
        dumps: &Dumps,
        server: &ServerIdentity,
        settings: Arc<SourceSettings>,
        complete: Complete,
    ) -> Self {
        let peers = dumps.peers(server, &settings);
        Self { peers, settings, complete, reserved: None, watch: DumpWatch::default() }
    }

    /// Begins a dump that waits for new events for ever.
    pub(crate) async fn start(&self, connection: Connection, from: DumpFrom<'_>) -> Result<Events> {
        let (id, claim) = self.peers.replica_id();
        let packets = Dump::request(connection, &self.settings, from, Some(id)).await?;
        Ok(self.follow(Socket { packets, _id_claim: claim }, from))
    }

    pub(super) fn follow(&self, socket: Socket, from: DumpFrom<'_>) -> Events {
        Dump::follow(self.peers.add(socket), &self.settings, from)
    }

    /// As [`Events::fill`], from whichever dump suits best.
    pub(crate) async fn fill(&mut self, events: &mut Events) -> Result<()> {
        let at = events.boundary();
        if matches!(&self.complete, Complete::From(position) if at.position >= *position) {
            self.complete = Complete::Everywhere;
        }
        if matches!(self.complete, Complete::Everywhere) {
            self.move_to_older_dump(events, &at);
        }
        if let Some(follower) = events.follower() {
            self.watch.show(follower);
        }
        if !events.fill().await? {
            self.reserved = None;
            // Only the stream can judge a refusal, such as of a purged file, since another node may serve.
            let for_the_stream = |error: Error| match error.is_transient() {
                true => error,
                false => Error::new(ErrorKind::Unfit, error),
            };
            *events = self.reopen(events).await.map_err(for_the_stream)?;
        }
        Ok(())
    }

    fn move_to_older_dump(&mut self, events: &mut Events, at: &Boundary) {
        let Some(own) = events.follower().filter(|_| at.file_created != 0) else { return };
        own.offer_entry(at);
        if events.is_skipping() {
            return;
        }
        self.reserved.take_if(|(follower, entry)| follower.is_dropped() || !is_same_file(entry, at));
        if self.reserved.is_none() {
            self.reserved = self.peers.join(own, at);
        }
        if let Some((follower, entry)) = self.reserved.take_if(|(_, entry)| entry.position <= at.position) {
            events.move_to(follower, entry);
        }
    }

    /// A dump of the stream's own, from the event that follows those of `old`.
    async fn reopen(&self, old: &Events) -> Result<Events> {
        let position = old.unread_position();
        tracing::info!("fell behind a shared dump at {position}, and goes on with one of its own");
        let connection = Connection::open(&self.settings).await?;
        let mut events = self.start(connection, DumpFrom::At(&position)).await?;
        events.wait_for_acceptance().await?;
        // A dump that stands at the start of a file has yet to read that file's first event.
        if position.offset > Position::FIRST_OFFSET {
            let created = events
                .find(|it| Ok((it.kind == Kind::FormatDescription).then_some(it.event.header.timestamp)));
            if created.await? != Some(old.boundary().file_created) {
                return Err(Error::transient(format_args!(
                    "{} has another binlog now",
                    self.settings.node.address
                )));
            }
        }
        Ok(events)
    }
}
