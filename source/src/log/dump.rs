//! Asking a server for its binlog, as a replica does.

use std::sync::Arc;

use bytes::Bytes;
use canal_protocol::{GtidSet, Position};

use super::{Events, Input};
use crate::link::{Connection, Packets, quote_text, refusal};
use crate::{Error, ErrorKind, Result, SourceSettings};

const COM_BINLOG_DUMP: u8 = 18;
const COM_REGISTER_SLAVE: u8 = 21;
const COM_BINLOG_DUMP_GTID: u8 = 30;
const STOP_AT_END: u16 = 1;
const MARIADB_SEND_ANNOTATIONS: u16 = 2;
const THROUGH_GTID: u16 = 4;
const CANNOT_READ_BINLOG: u16 = 1236;

#[derive(Clone, Copy)]
pub(crate) enum DumpFrom<'a> {
    At(&'a Position),
    After(&'a GtidSet),
}

pub(crate) struct Dump {
    packets: Packets,
    settings: Arc<SourceSettings>,
    /// What was asked for, in words.
    wanted: String,
    /// The same, if it was a position.
    position: Option<Position>,
    stops_at_end: bool,
    /// The packet that came in place of an event.
    last_packet: Option<Vec<u8>>,
}

impl Dump {
    /// With a `replica_id` the dump waits for new events for ever. Without, it stops at the end.
    pub(crate) async fn start(
        mut connection: Connection,
        settings: &Arc<SourceSettings>,
        from: DumpFrom<'_>,
        replica_id: Option<u32>,
    ) -> Result<Events> {
        let mariadb = connection.facts.dialect.mariadb;
        // Newer servers read the `source` names and older ones the `master` names. A uuid of our own
        // keeps MySQL from ending the dump of another replica with the same id.
        let heartbeat = (settings.timeout / 3).as_nanos();
        let mut setup = format!(
            "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', @master_heartbeat_period = \
             {heartbeat}, @source_heartbeat_period = {heartbeat}, @slave_uuid = UUID(), @replica_uuid = @slave_uuid, \
             @mariadb_slave_capability = 4"
        );
        let (position, wanted) = match from {
            DumpFrom::At(position) => (position.clone(), position.to_string()),
            DumpFrom::After(set) => {
                (Position::new("", Position::FIRST_OFFSET), format!("what follows the GTIDs `{set}`"))
            }
        };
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
            let no_host_login_port_rank_or_source = [0; 13];
            packets
                .command(COM_REGISTER_SLAVE, &[&id[..], &no_host_login_port_rank_or_source].concat())
                .await?;
            packets.reply().await.map_err(|error| error.context("the account needs REPLICATION SLAVE"))?;
        }
        let flags = if replica_id.is_none() { STOP_AT_END } else { 0 }
            | if mariadb { MARIADB_SEND_ANNOTATIONS } else { 0 };
        let offset = u32::try_from(position.offset).unwrap_or(0).max(Position::FIRST_OFFSET as u32);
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
        let (settings, stops_at_end) = (settings.clone(), replica_id.is_none());
        let asked = matches!(from, DumpFrom::At(_)).then(|| position.clone());
        let dump = Self { packets, settings, wanted, position: asked, stops_at_end, last_packet: None };
        Ok(Events::new(Input::Dump(dump), Position::new(position.file, offset.into()), position.offset))
    }

    #[inline]
    pub(super) fn next_event(&mut self) -> Option<(&Bytes, &[u8])> {
        if self.last_packet.is_some() {
            return None;
        }
        match self.packets.next_packet()? {
            (block, [0, event @ ..]) => Some((block, event)),
            (_, other) => {
                self.last_packet = Some(other.to_vec());
                None
            }
        }
    }

    pub(super) async fn fill(&mut self) -> Result<bool> {
        let error = match self.last_packet.as_deref() {
            None => match self.packets.fill().await {
                Ok(()) => return Ok(true),
                Err(error) => error,
            },
            Some([0xfe, ..]) if self.stops_at_end => return Ok(false),
            Some(packet @ [0xff, ..]) => refusal(packet),
            Some(_) => Error::transient("the server ended it"),
        };
        let text = error.to_string();
        if error.kind != ErrorKind::Refused(CANNOT_READ_BINLOG) || text.contains("with the same server_") {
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
