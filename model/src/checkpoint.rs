//! A place between two transactions, with all that is needed to go on from it.

use std::fmt;
use std::sync::Arc;

use canal_protocol::{GtidSet, Position};
use canal_schema::{Catalog, Edit};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use crate::{Address, Fingerprint, SnapshotProgress, StatementsSeen};

/// There is one for each transaction, so what seldom changes is shared in `context`.
#[derive(Debug)]
pub struct Checkpoint {
    pub context: Arc<Context>,
    /// Where the next event begins.
    pub offset: u64,
    /// The length of the event that ended the last transaction, which Canal's cursors point at.
    pub last_event_len: u32,
    /// That event's time, in seconds.
    pub timestamp: u32,
    /// The server that the event came from first.
    pub origin_server_id: u32,
    /// The low bits of that event's transaction id; 0 if it has none.
    pub xid: u32,
    /// As [`Fingerprint::change_time`], of the last transaction.
    pub change_time: u32,
    /// The time of the last transaction that came from another server; 0 if none is known. A replica that
    /// lags has nothing later of its primary's, whatever its own files and writes say.
    pub replicated_time: u32,
    /// Present when following by GTID.
    pub gtids: Option<Arc<GtidStamp>>,
    /// What is left to copy of existing rows.
    pub snapshot: Option<Arc<SnapshotProgress>>,
}

impl Clone for Checkpoint {
    // A derived one stays a call, whose result must then be copied to its place.
    #[inline(always)]
    fn clone(&self) -> Self {
        Self {
            context: self.context.clone(),
            gtids: self.gtids.clone(),
            snapshot: self.snapshot.clone(),
            ..*self
        }
    }
}

impl Checkpoint {
    /// One that knows nothing of the transactions before it.
    pub fn new(context: Context, offset: u64) -> Self {
        Self {
            origin_server_id: context.server.id,
            context: Arc::new(context),
            offset,
            last_event_len: 0,
            timestamp: 0,
            xid: 0,
            change_time: 0,
            replicated_time: 0,
            gtids: None,
            snapshot: None,
        }
    }

    /// That of the last transaction, when following by GTID.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        let stamp = self.gtids.as_ref().filter(|stamp| !stamp.last().is_empty())?;
        Some(Fingerprint {
            gtid: stamp.last().to_owned(),
            commit_time: stamp.commit_time,
            change_time: self.change_time,
        })
    }

    pub fn set_gtids(&mut self, executed: impl ToString, last: Option<Fingerprint>) {
        let Fingerprint { gtid, commit_time, change_time } = last.unwrap_or_default();
        self.gtids =
            Some(Arc::new(GtidStamp { commit_time, ..GtidStamp::new(&executed.to_string(), &gtid) }));
        self.change_time = change_time;
    }

    pub fn position(&self) -> Position {
        Position::new(self.context.file.clone(), self.offset)
    }

    pub fn executed(&self) -> crate::Result<Option<GtidSet>> {
        self.gtids.as_ref().map(|stamp| stamp.executed().parse().map_err(crate::Error::definite)).transpose()
    }

    /// The part that seldom changes, for changing it.
    pub fn context_mut(&mut self) -> &mut Context {
        Arc::make_mut(&mut self.context)
    }
}

#[derive(Clone, Debug)]
pub struct Context {
    pub server: ServerIdentity,
    pub file: Arc<str>,
    /// When the file was begun, which tells it from a later file of the same name.
    pub file_created: u32,
    pub schema: Arc<Schema>,
    /// XA transactions that are neither committed nor rolled back, by their id.
    pub prepared: imbl::OrdMap<String, Prepared>,
    /// Kept when following without GTIDs.
    pub statements: Option<StatementsSeen>,
}

impl Context {
    pub fn new(server: ServerIdentity, file: Arc<str>, file_created: u32, schema: Arc<Schema>) -> Self {
        Self { server, file, file_created, schema, prepared: imbl::OrdMap::new(), statements: None }
    }
}

/// The server whose files a position refers to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerIdentity {
    pub host: String,
    pub port: u16,
    pub id: u32,
    /// MySQL's `server_uuid` or MariaDB's `server_uid`, which tell apart two servers of one id. May be empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

impl ServerIdentity {
    pub fn address(&self) -> Address {
        Address::new(self.host.clone(), self.port)
    }
}

/// Where a prepared XA transaction's changes are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepared {
    pub server_id: u32,
    pub start: Position,
}

/// The GTIDs as of one transaction, as text, since every entry carries them.
#[derive(Debug, Default)]
pub struct GtidStamp {
    /// [`Self::executed`] and then [`Self::last`], which saves an allocation for each transaction.
    text: String,
    executed_len: usize,
    /// As [`Fingerprint::commit_time`].
    pub commit_time: u64,
    /// MySQL's last-committed number and sequence number.
    pub clock: Option<(u64, u64)>,
}

impl GtidStamp {
    /// One with no times.
    pub fn new(executed: &str, last: &str) -> Self {
        Self { text: [executed, last].concat(), executed_len: executed.len(), ..Self::default() }
    }

    /// Replaces both texts, each of which is given in pieces.
    #[inline]
    pub fn set_texts(&mut self, executed: &[&str], last: &[&str]) {
        self.text.clear();
        self.text.reserve_exact(executed.iter().chain(last).map(|piece| piece.len()).sum());
        executed.iter().for_each(|piece| self.text.push_str(piece));
        self.executed_len = self.text.len();
        last.iter().for_each(|piece| self.text.push_str(piece));
    }

    /// For what is no transaction of the binlog.
    pub fn of(executed: &str) -> Arc<Self> {
        Arc::new(Self::new(executed, ""))
    }

    /// All transactions so far, this one included.
    #[inline]
    pub fn executed(&self) -> &str {
        &self.text[..self.executed_len]
    }

    /// The id of this transaction; empty if it is not known.
    #[inline]
    pub fn last(&self) -> &str {
        &self.text[self.executed_len..]
    }

    /// MySQL's id of this transaction, its sequence number and its last-committed number.
    #[inline]
    pub fn current(&self) -> Option<(&str, u64, u64)> {
        self.clock.map(|(last_committed, sequence)| (self.last(), sequence, last_committed))
    }
}

/// One version of the catalog.
#[derive(Debug)]
pub struct Schema {
    pub id: VersionId,
    pub catalog: Catalog,
}

/// Derived from a version's content and ancestry, so that streams over one binlog agree on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct VersionId(String);

impl VersionId {
    fn of(content: &impl Serialize) -> Self {
        let content = serde_json::to_vec(content).expect("versions are plain data");
        Self(hex::encode(&Sha1::digest(content)[..12]))
    }
}

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How a version of the catalog differs from the one before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SchemaVersion {
    pub id: VersionId,
    /// `None` when `edits` build the whole catalog.
    pub parent: Option<VersionId>,
    pub server_id: u32,
    /// The first position at which this version holds.
    pub since: Position,
    /// The time of that position, in seconds.
    pub timestamp: u32,
    pub edits: Vec<Edit>,
    /// The version changes nothing, and only records how far its parent was followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub departure: Option<Departure>,
}

/// A repair has taken a cursor away from the version's position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Departure {
    /// As in the checkpoint that was left.
    pub server_uid: String,
    pub file_created: u32,
    /// When that was, in seconds.
    pub time: u32,
}

impl SchemaVersion {
    pub fn new(
        parent: Option<&Schema>,
        server_id: u32,
        since: Position,
        timestamp: u32,
        edits: Vec<Edit>,
    ) -> Self {
        let parent = parent.map(|schema| schema.id.clone());
        let id = VersionId::of(&(&parent, server_id, &since, &edits));
        Self { id, parent, server_id, since, timestamp, edits, departure: None }
    }

    /// Keeps the versions that lead up to `left` within reach, though no cursor names them any more.
    pub fn departure(left: &Checkpoint, time: u32) -> Self {
        let Context { server, file_created, schema, .. } = &*left.context;
        let departure = Departure { server_uid: server.uid.clone(), file_created: *file_created, time };
        let empty = Self::new(Some(schema), server.id, left.position(), left.timestamp, Vec::new());
        Self { id: VersionId::of(&(&empty.id, &departure)), departure: Some(departure), ..empty }
    }

    /// The catalog of `checkpoint` under its own id, for a history that lacks its ancestors.
    pub fn whole(checkpoint: &Checkpoint) -> Self {
        let Context { server, schema, .. } = &*checkpoint.context;
        Self {
            id: schema.id.clone(),
            parent: None,
            server_id: server.id,
            since: checkpoint.position(),
            timestamp: checkpoint.timestamp,
            edits: schema.catalog.to_edits(),
            departure: None,
        }
    }
}

impl Checkpoint {
    /// Moves on to the version that `edits` make, which holds from `offset` of the current file.
    pub fn amend_schema(&mut self, edits: Vec<Edit>, offset: u64, timestamp: u32) -> SchemaVersion {
        let context = self.context_mut();
        let mut catalog = context.schema.catalog.clone();
        edits.iter().for_each(|edit| catalog.edit(edit));
        let since = Position::new(context.file.clone(), offset);
        let version = SchemaVersion::new(Some(&context.schema), context.server.id, since, timestamp, edits);
        context.schema = Arc::new(Schema { id: version.id.clone(), catalog });
        version
    }
}
