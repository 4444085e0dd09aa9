//! Asking a server for its binlog, as a replica does.

use std::sync::Arc;

use bytes::Bytes;
use canal_common::Waits;
use canal_protocol::{GtidSet, Position};

use super::shared::Follower;
use super::{Events, Input};
use crate::link::{Block, Connection, PRIVILEGES, Packets, quote_text, replica_name};
use crate::{Error, ErrorKind, Result, SourceSettings};

const COM_BINLOG_DUMP: u8 = 18;
const COM_REGISTER_SLAVE: u8 = 21;
const COM_BINLOG_DUMP_GTID: u8 = 30;
const STOP_AT_END: u16 = 1;
const MARIADB_SEND_ANNOTATIONS: u16 = 2;
const THROUGH_GTID: u16 = 4;
const CANNOT_READ_BINLOG: u16 = 1236;
/// With these words that error passes: a replica has taken our id, PolarDB-X's CDC node is away, or PolarDB is
/// between two files.
const PASSING: [&str; 3] = ["with the same server_", "try later", "could not find next log"];

#[derive(Clone, Copy)]
pub(crate) enum DumpFrom<'a> {
    At(&'a Position),
    After(&'a GtidSet),
}

impl DumpFrom<'_> {
    /// The file and the offset that the request names. It has 32 bits, so past 4 GiB it names the file's start.
    fn requested(self) -> Position {
        let Self::At(position) = self else { return Position::new("", Position::FIRST_OFFSET) };
        let offset = u32::try_from(position.offset).map_or(0, u64::from);
        Position::new(position.file.clone(), offset.max(Position::FIRST_OFFSET))
    }
}

/// Where a dump's blocks come from.
enum Feed {
    /// A connection that stops at the binlog's end.
    Scan(Box<Packets>),
    Shared(Follower),
}

pub(crate) struct Dump {
    feed: Feed,
    block: Block,
    settings: Arc<SourceSettings>,
    /// What was asked for, in words.
    wanted: String,
    /// The same, if it was a position.
    position: Option<Position>,
    /// The packet that came in place of an event.
    last_packet: Option<Vec<u8>>,
}

impl Dump {
    /// The events from `from` up to the binlog's present end.
    pub(crate) async fn scan(
        connection: Connection,
        settings: &Arc<SourceSettings>,
        from: DumpFrom<'_>,
    ) -> Result<Events> {
        let packets = Self::request(connection, settings, from, None).await?;
        Ok(Self::events(Feed::Scan(Box::new(packets)), settings, from))
    }

    /// The events of a dump that was requested for `from`.
    pub(super) fn follow(follower: Follower, settings: &Arc<SourceSettings>, from: DumpFrom<'_>) -> Events {
        Self::events(Feed::Shared(follower), settings, from)
    }

    fn events(feed: Feed, settings: &Arc<SourceSettings>, from: DumpFrom<'_>) -> Events {
        let (wanted, position) = match from {
            DumpFrom::At(position) => (position.to_string(), Some(position.clone())),
            DumpFrom::After(set) => (format!("what follows the GTIDs `{set}`"), None),
        };
        let hide_before = position.as_ref().map_or(0, |position| position.offset);
        let dump = Self {
            feed,
            block: Block::default(),
            settings: settings.clone(),
            wanted,
            position,
            last_packet: None,
        };
        Events::new(Input::Dump(dump), from.requested(), hide_before)
    }

    /// `None` for a scan, and for a dump that has ended.
    pub(super) fn follower(&self) -> Option<&Follower> {
        match &self.feed {
            Feed::Shared(follower) if self.last_packet.is_none() => Some(follower),
            _ => None,
        }
    }

    /// A second reader at the same place, for which nothing is fetched again.
    pub(super) fn fork(&self) -> Option<Self> {
        let feed = Feed::Shared(self.follower()?.fork()?);
        let (block, settings) = (self.block.clone(), self.settings.clone());
        Some(Self {
            feed,
            block,
            settings,
            wanted: self.wanted.clone(),
            position: self.position.clone(),
            last_packet: None,
        })
    }

    /// Takes the blocks from another dump, which stands at `position`.
    pub(super) fn move_to(&mut self, follower: Follower, position: &Position) {
        self.feed = Feed::Shared(follower);
        self.wanted = position.to_string();
        self.position = Some(position.clone());
    }

    /// With a `replica_id` the dump waits for new events for ever. Without, it stops at the end.
    pub(super) async fn request(
        mut connection: Connection,
        settings: &SourceSettings,
        from: DumpFrom<'_>,
        replica_id: Option<u32>,
    ) -> Result<Packets> {
        let mariadb = connection.facts.dialect.mariadb;
        // Newer servers read the `source` names and older ones the `master` names. A uuid of our own
        // keeps MySQL from ending the dump of another replica with the same id.
        let heartbeat = (settings.timeout.min(Waits::OVERDUE) / 3).as_nanos();
        let mut setup = format!(
            "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', @master_heartbeat_period = \
             {heartbeat}, @source_heartbeat_period = {heartbeat}, @slave_uuid = UUID(), @replica_uuid = @slave_uuid, \
             @mariadb_slave_capability = 4"
        );
        if let DumpFrom::After(set) = from {
            if !set.is_empty() && set.intervals().next().is_some() == mariadb {
                return Err(Error::definite(format_args!(
                    "the GTIDs `{set}` are not of this server's kind; choose a start with `canal position set`"
                )));
            }
            if mariadb {
                setup += &format!(", @slave_connect_state = {}", quote_text(&set.to_string()));
            }
        }
        connection.query(&setup).await?;
        let mut packets = connection.packets;
        // Servers end other dumps of the same id, except for id 0.
        let id = replica_id.unwrap_or(0).to_le_bytes();
        if replica_id.is_some() {
            let (host, no_login_port_rank_or_source) = (replica_name(settings), [0; 12]);
            let registration = [&id[..], &[host.len() as u8], host.as_bytes(), &no_login_port_rank_or_source];
            packets.command(COM_REGISTER_SLAVE, &registration.concat()).await?;
            packets.reply().await.map_err(|error| error.context("the account needs REPLICATION SLAVE"))?;
            packets.gather_when_busy();
        }
        let flags = if replica_id.is_none() { STOP_AT_END } else { 0 }
            | if mariadb { MARIADB_SEND_ANNOTATIONS } else { 0 };
        let position = from.requested();
        let offset = position.offset as u32;
        match from {
            DumpFrom::After(set) if !mariadb => {
                let (set, no_file_name) = (canal_binlog::encode_gtid_set(set), [0; 4]);
                let (flags, set_len) =
                    ((flags | THROUGH_GTID).to_le_bytes(), (set.len() as u32).to_le_bytes());
                let request =
                    [&flags[..], &id, &no_file_name, &u64::from(offset).to_le_bytes(), &set_len, &set];
                packets.command(COM_BINLOG_DUMP_GTID, &request.concat()).await?;
            }
            _ => {
                let request =
                    [&offset.to_le_bytes()[..], &flags.to_le_bytes(), &id, position.file.as_bytes()];
                packets.command(COM_BINLOG_DUMP, &request.concat()).await?;
            }
        }
        Ok(packets)
    }

    #[inline(always)]
    pub(super) fn next_event(&mut self) -> Option<(&Bytes, &[u8])> {
        if self.last_packet.is_some() {
            return None;
        }
        match self.block.next_packet()? {
            (block, [0, event @ ..]) => Some((block, event)),
            (_, other) => {
                self.last_packet = Some(other.to_vec());
                None
            }
        }
    }

    /// False at the end of a scan, and for a follower that its dump has dropped.
    pub(super) async fn fill(&mut self) -> Result<bool> {
        // The buffer can be used again once nobody holds it.
        self.block = Block::default();
        let read = match (self.last_packet.as_deref(), &mut self.feed) {
            (None, Feed::Scan(packets)) => packets.next_block().await.map(Some),
            (None, Feed::Shared(follower)) => follower.next_block().await,
            (Some([0xfe, ..]), Feed::Scan(_)) => Ok(None),
            (Some(packet @ [0xff, ..]), _) => Err(canal_mysql::refusal(packet, PRIVILEGES)),
            (Some(_), _) => Err(Error::transient("the server ended it")),
        };
        match read {
            Ok(Some(block)) => self.block = block,
            Ok(None) => return Ok(false),
            Err(error) => {
                if let Feed::Shared(follower) = &self.feed {
                    follower.close(error.clone());
                }
                return self.explain(error).await;
            }
        }
        Ok(true)
    }

    async fn explain(&self, error: Error) -> Result<bool> {
        let text = error.to_string();
        if error.kind != ErrorKind::Refused(CANNOT_READ_BINLOG) || PASSING.iter().any(|it| text.contains(it))
        {
            return Err(error.context(format_args!("the dump from {} broke", self.settings.node.address)));
        }
        if text.contains("purged") || text.contains("Could not find first log file") {
            let mut connection = Connection::open(&self.settings).await?;
            if let Some(position) = &self.position {
                connection.check_file(position).await?;
            }
            return Err(connection.purged(&self.wanted).await);
        }
        Err(Error::definite(format_args!(
            "the server cannot send its binlog from {}: {error}. If the position is wrong, change it with \
             `canal position set`",
            self.wanted
        )))
    }
}

/// Takes a dump and throws it away: the speed that no reader can pass.
pub struct DumpMeter;

impl DumpMeter {
    /// Reads from `from` to the binlog's present end. Returns the bytes of the events.
    pub async fn run(settings: &SourceSettings, from: &Position) -> Result<u64> {
        let events = super::Log::Server(Arc::new(settings.clone())).scan(from).await?;
        let Input::Dump(mut dump) = events.input else { unreachable!("a server's log is read by dumps") };
        let mut bytes = 0;
        while dump.fill().await? {
            while let Some((_, event)) = dump.next_event() {
                bytes += event.len() as u64;
            }
        }
        Ok(bytes)
    }
}
