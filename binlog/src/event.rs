//! The envelope that all events share: header, checksum and format description.

use crate::{Cursor, Malformed, Result};

/// The first bytes of a binlog file.
pub const MAGIC: [u8; 4] = *b"\xfebin";
pub const HEADER_LEN: usize = 19;
/// An update holds two images of a row, and a server lets a row reach 1 GiB.
pub const MAX_EVENT_LEN: usize = (2 << 30) + (1 << 20);

const CHECKSUM_LEN: usize = 4;
const FLAGS_AT: usize = 17;
const FILE_IN_USE: u8 = 0x01;
const THREAD_SPECIFIC: u16 = 0x04;
const ARTIFICIAL: u16 = 0x20;
const IGNORABLE: u16 = 0x80;

/// What an event means to a reader. Several type codes can share a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    FormatDescription,
    Rotate,
    Heartbeat,
    /// The GTIDs logged before this file.
    ExecutedBefore,
    /// A GTID event, which opens each transaction and each lone statement.
    GroupStart,
    Query,
    /// Statement text beside the changes themselves.
    Annotation,
    TableMap,
    Rows,
    Xid,
    XaPrepare,
    /// A compressed transaction.
    Payload,
    Incident,
    /// Known or marked to carry no change.
    Ignorable,
    Unknown,
}

pub(crate) mod code {
    pub(crate) const QUERY: u8 = 2;
    pub(crate) const INTVAR: u8 = 5;
    pub(crate) const RAND: u8 = 13;
    pub(crate) const USER_VAR: u8 = 14;
    pub(crate) const EXECUTE_LOAD_QUERY: u8 = 18;
    pub(crate) const ROWS_QUERY: u8 = 29;
    pub(crate) const GTID: u8 = 33;
    pub(crate) const ANONYMOUS_GTID: u8 = 34;
    pub(crate) const PREVIOUS_GTIDS: u8 = 35;
    pub(crate) const PARTIAL_UPDATE_ROWS: u8 = 39;
    pub(crate) const TAGGED_GTID: u8 = 42;
    pub(crate) const MARIADB_ANNOTATE_ROWS: u8 = 160;
    pub(crate) const MARIADB_GTID: u8 = 162;
    pub(crate) const MARIADB_GTID_LIST: u8 = 163;
    pub(crate) const MARIADB_COMPRESSED_QUERY: u8 = 165;
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// Seconds since the epoch.
    pub timestamp: u32,
    pub code: u8,
    pub server_id: u32,
    pub length: u32,
    /// The low 32 bits of the next event's offset; 0 for an event sent out of its place.
    pub next: u32,
    flags: u16,
}

impl Header {
    #[inline(always)]
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut data = Cursor(Cursor(bytes).take(HEADER_LEN)?);
        let header = Self {
            timestamp: data.u32()?,
            code: data.u8()?,
            server_id: data.u32()?,
            length: data.u32()?,
            next: data.u32()?,
            flags: data.u16()?,
        };
        if !(HEADER_LEN..=MAX_EVENT_LEN).contains(&(header.length as usize)) {
            return Err(Malformed("an event's length is impossible"));
        }
        Ok(header)
    }

    /// Whether the server made the event up for this dump, so that it is in no file.
    pub fn is_artificial(&self) -> bool {
        self.flags & ARTIFICIAL != 0
    }

    pub(crate) fn uses_temporary_table(&self) -> bool {
        self.flags & THREAD_SPECIFIC != 0
    }

    #[inline(always)]
    pub fn kind(&self) -> Kind {
        use code::*;
        match self.code {
            15 => Kind::FormatDescription,
            4 => Kind::Rotate,
            27 | 41 => Kind::Heartbeat,
            PREVIOUS_GTIDS | MARIADB_GTID_LIST => Kind::ExecutedBefore,
            GTID | ANONYMOUS_GTID | TAGGED_GTID | MARIADB_GTID => Kind::GroupStart,
            QUERY | EXECUTE_LOAD_QUERY | MARIADB_COMPRESSED_QUERY => Kind::Query,
            INTVAR | RAND | USER_VAR | ROWS_QUERY | MARIADB_ANNOTATE_ROWS => Kind::Annotation,
            19 => Kind::TableMap,
            23..=25 | 30..=32 | PARTIAL_UPDATE_ROWS | 166..=171 => Kind::Rows,
            16 => Kind::Xid,
            38 => Kind::XaPrepare,
            40 => Kind::Payload,
            26 => Kind::Incident,
            // Stop; LOAD DATA's file blocks; group replication's notes; MariaDB's checkpoint and key.
            3 | 9 | 11 | 17 | 28 | 36 | 37 | 161 | 164 => Kind::Ignorable,
            _ if self.flags & IGNORABLE != 0 => Kind::Ignorable,
            _ => Kind::Unknown,
        }
    }
}

/// An event whose length and checksum are right.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub header: Header,
    /// What lies between the header and the checksum.
    pub body: &'a [u8],
}

impl<'a> Event<'a> {
    /// Checks exactly one event. A format description says for itself whether it is `checksummed`.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8], checksummed: bool) -> Result<Self> {
        let header = Header::parse(bytes)?;
        if header.length as usize != bytes.len() {
            return Err(Malformed("an event is not as long as its header says"));
        }
        let is_description = header.kind() == Kind::FormatDescription;
        if !checksummed && !is_description {
            return Ok(Self { header, body: &bytes[HEADER_LEN..] });
        }
        let (covered, stored) = bytes
            .split_last_chunk::<CHECKSUM_LEN>()
            .filter(|(covered, _)| covered.len() >= HEADER_LEN)
            .ok_or(Malformed("an event has no room for its checksum"))?;
        let stored = u32::from_le_bytes(*stored);
        let intact = if is_description {
            // The in-use flag is set after summing. With checksums off, a dump edits the event and
            // leaves the sum stale.
            let mut closed = covered.to_vec();
            closed[FLAGS_AT] &= !FILE_IN_USE;
            let summed = |bytes: &[u8]| crc32fast::hash(bytes) == stored;
            let algorithm = closed.len() - 1;
            summed(&closed)
                || closed[algorithm] == 0 && {
                    closed[algorithm] = 1;
                    !summed(&closed)
                }
        } else {
            crc32fast::hash(covered) == stored
        };
        if !intact {
            // The oldest servers have no checksums, and do not say so.
            let server = bytes.get(HEADER_LEN + 2..).filter(|_| is_description).unwrap_or_default();
            Format::of_server(&String::from_utf8_lossy(server)).check_age()?;
            return Err(Malformed("an event's checksum is wrong"));
        }
        Ok(Self { header, body: &covered[HEADER_LEN..] })
    }
}

/// What a format description says about the events after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub mariadb: bool,
    /// The server's version as in versioned comments: 80402 for 8.4.2.
    pub version: u32,
    pub checksummed: bool,
}

impl Format {
    pub fn parse(event: &Event<'_>) -> Result<Self> {
        let mut data = Cursor(event.body);
        let (binlog_version, server, _created, header_len) =
            (data.u16()?, data.take(50)?, data.u32()?, data.u8()?);
        if binlog_version != 4 || usize::from(header_len) != HEADER_LEN {
            return Err(Malformed("the binlog format is not version 4"));
        }
        let checksummed = match data.0.last() {
            Some(0) => false,
            Some(1) => true,
            _ => return Err(Malformed("the checksum algorithm is unknown")),
        };
        Ok(Self { checksummed, ..Self::of_server(&String::from_utf8_lossy(server)) })
    }

    /// The format of a server whose `VERSION()` is `version`, with checksums.
    pub fn of_server(version: &str) -> Self {
        // For the sake of old clients, MariaDB may put this before its own version.
        let version = version.strip_prefix("5.5.5-").filter(|it| it.starts_with('1')).unwrap_or(version);
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse::<u8>().unwrap_or(0));
        let number = (0..3).fold(0, |sum, _| sum * 100 + u32::from(numbers.next().unwrap_or(0)));
        Self { mariadb: version.contains("MariaDB"), version: number, checksummed: true }
    }

    /// Refuses a server that is known to be older than those that are supported.
    pub fn check_age(&self) -> Result<()> {
        let oldest = if self.mariadb { 100000 } else { 50600 };
        if (30000..oldest).contains(&self.version) {
            return Err(Malformed(
                "the server is older than MySQL 5.6 or MariaDB 10.0, the oldest that are supported",
            ));
        }
        Ok(())
    }
}
