//! Events that order the log: rotation, GTIDs and the ends of transactions.

use canal_protocol::{Gtid, GtidSet, Position};

use crate::event::code;
use crate::{Cursor, Event, Malformed, Result};

const TAGGED_SET: u64 = 1;
const MAY_HAVE_STATEMENTS: u8 = 1;

/// Where the log goes on.
pub fn rotate(event: &Event<'_>) -> Result<Position> {
    let mut data = Cursor(event.body);
    let offset = data.u64()?;
    Ok(Position::new(utf8(data.0)?, offset))
}

pub fn xid(event: &Event<'_>) -> Result<u64> {
    Cursor(event.body).u64()
}

/// The server's words on why changes are missing from the log.
pub fn incident(event: &Event<'_>) -> String {
    String::from_utf8_lossy(event.body.get(3..).unwrap_or_default()).into_owned()
}

/// When a transaction committed, in microseconds since the epoch. An event's own time is when its statement began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommitTime {
    /// On the server whose binlog this is.
    pub here: u64,
    /// On the server that ran it first; 0 if that one logs no such time.
    pub original: u64,
}

impl CommitTime {
    /// Seven bytes, whose top bit says that the original time differs and follows.
    #[inline]
    fn parse(mut data: Cursor<'_>) -> Option<Self> {
        const HAS_ORIGINAL: u64 = 1 << 55;
        let here = data.uint(7).ok()?;
        let original = if here & HAS_ORIGINAL == 0 { here } else { data.uint(7).ok()? };
        Some(Self { here: here & !HAS_ORIGINAL, original })
    }
}

/// The start of a transaction or of a lone statement.
#[derive(Debug, Default)]
pub struct GroupStart {
    /// `None` where the server logs without GTIDs.
    pub gtid: Option<Gtid>,
    /// MySQL's `last_committed` and `sequence_number`.
    pub clock: Option<(u64, u64)>,
    /// Only MySQL 8 and later log it.
    pub committed: Option<CommitTime>,
    /// MariaDB logs no BEGIN: this event stands for it.
    pub begins: bool,
    /// The group is the first phase of one of MariaDB's XA transactions.
    pub xa: bool,
    /// The group may end in a ROLLBACK. MySQL logs one only beside statements; MariaDB gives no sign.
    pub may_roll_back: bool,
    /// Only MariaDB 11.5 and later log it here; otherwise 0.
    pub thread_id: u32,
}

impl GroupStart {
    #[inline(always)]
    pub fn parse(event: &Event<'_>) -> Result<Self> {
        let mut data = Cursor(event.body);
        match event.header.code {
            code::GTID | code::ANONYMOUS_GTID => {
                let (flags, uuid, number) = (data.u8()?, data.array()?, data.u64()?);
                let clock = if data.u8() == Ok(2) { Some((data.u64()?, data.u64()?)) } else { None };
                let has_gtid = event.header.code == code::GTID;
                Ok(Self {
                    gtid: has_gtid.then(|| Gtid::MySql { uuid, tag: String::new(), number }),
                    clock,
                    committed: clock.and_then(|_| CommitTime::parse(data)),
                    may_roll_back: flags & MAY_HAVE_STATEMENTS != 0,
                    ..Self::default()
                })
            }
            code::TAGGED_GTID => Self::parse_tagged(data),
            _ => {
                const STANDALONE: u8 = 1;
                const PREPARED_XA: u8 = 64;
                let (sequence, domain, flags) = (data.u64()?, data.u32()?, data.u8()?);
                Ok(Self {
                    gtid: Some(Gtid::MariaDb { domain, server: event.header.server_id, sequence }),
                    clock: None,
                    committed: None,
                    begins: flags & STANDALONE == 0,
                    xa: flags & PREPARED_XA != 0,
                    may_roll_back: true,
                    thread_id: mariadb_thread_id(flags, data).unwrap_or(0),
                })
            }
        }
    }

    /// Numbered fields behind a version, a size and the last field that may not be skipped.
    fn parse_tagged(mut data: Cursor<'_>) -> Result<Self> {
        fn field<'d, 'a>(data: &'d mut Cursor<'a>, id: u64) -> Result<&'d mut Cursor<'a>> {
            if data.varlen()? == id { Ok(data) } else { Err(Malformed("a tagged GTID lacks a field")) }
        }
        let signed = |data: &mut Cursor<'_>| data.varlen().map(|zigzag| zigzag >> 1);
        for _ in 0..3 {
            data.varlen()?;
        }
        let may_roll_back = field(&mut data, 0)?.varlen()? as u8 & MAY_HAVE_STATEMENTS != 0;
        field(&mut data, 1)?;
        let mut uuid = [0; 16];
        for byte in &mut uuid {
            *byte = data.varlen()? as u8;
        }
        let number = signed(field(&mut data, 2)?)?;
        let tag = tag(field(&mut data, 3)?)?.to_owned();
        let clock = (signed(field(&mut data, 4)?)?, signed(field(&mut data, 5)?)?);
        let here = field(&mut data, 6)?.varlen()?;
        let original = field(&mut data, 7).and_then(Cursor::varlen).unwrap_or(here);
        Ok(Self {
            gtid: Some(Gtid::MySql { uuid, tag, number }),
            clock: Some(clock),
            committed: Some(CommitTime { here, original }),
            may_roll_back,
            ..Self::default()
        })
    }
}

/// It is the last of the fields that flags announce.
fn mariadb_thread_id(flags: u8, mut data: Cursor<'_>) -> Result<u32> {
    const COMMIT_ID: u8 = 2;
    const XID: u8 = 64 | 128;
    const MORE_ENGINES: u8 = 1;
    const ENDS_ALTER: u8 = 4 | 8;
    const THREAD_ID: u8 = 16;
    data.take(if flags & COMMIT_ID == 0 { 0 } else { 8 })?;
    if flags & XID != 0 {
        let [.., global_len, branch_len] = data.array::<6>()?;
        data.take(usize::from(global_len) + usize::from(branch_len))?;
    }
    let more = data.u8()?;
    data.take(usize::from(more & MORE_ENGINES) + if more & ENDS_ALTER == 0 { 0 } else { 8 })?;
    if more & THREAD_ID == 0 { Ok(0) } else { data.u32() }
}

/// The transactions that were logged before the event's file.
pub fn executed_before(event: &Event<'_>) -> Result<GtidSet> {
    let mut data = Cursor(event.body);
    let mut set = GtidSet::default();
    if event.header.code == code::MARIADB_GTID_LIST {
        // Each domain's newest transaction comes last, so it is the one that stays.
        for _ in 0..data.u32()? & 0x0fff_ffff {
            set.insert(&Gtid::MariaDb { domain: data.u32()?, server: data.u32()?, sequence: data.u64()? });
        }
        return Ok(set);
    }
    let head = data.u64()?;
    let tagged = head >> 56 == TAGGED_SET;
    for _ in 0..if tagged { head << 8 >> 16 } else { head } {
        let uuid = data.array()?;
        let tag = if tagged { tag(&mut data)? } else { "" };
        for _ in 0..data.u64()? {
            set.insert_interval(uuid, tag, data.u64()?..=data.u64()?.saturating_sub(1));
        }
    }
    Ok(set)
}

/// A MySQL set as a dump request carries it. Servers before 8.3 know only the untagged form.
pub fn encode_gtid_set(set: &GtidSet) -> Vec<u8> {
    let intervals: Vec<_> = set.intervals().collect();
    let origins: Vec<_> = intervals.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).collect();
    let tagged = intervals.iter().any(|(_, tag, _)| !tag.is_empty());
    let count = origins.len() as u64;
    let mut out =
        (if tagged { TAGGED_SET << 56 | count << 8 | TAGGED_SET } else { count }).to_le_bytes().to_vec();
    for origin in origins {
        let (uuid, tag, _) = &origin[0];
        out.extend_from_slice(*uuid);
        if tagged {
            out.push((tag.len() << 1) as u8);
            out.extend_from_slice(tag.as_bytes());
        }
        out.extend((origin.len() as u64).to_le_bytes());
        for (_, _, numbers) in origin {
            out.extend(numbers.start().to_le_bytes());
            out.extend(numbers.end().saturating_add(1).to_le_bytes());
        }
    }
    out
}

/// The end of an XA transaction's changes.
#[derive(Debug)]
pub struct XaPrepare {
    /// The transaction commits here; no XA COMMIT follows.
    pub one_phase: bool,
    /// As XA COMMIT and XA ROLLBACK spell it, in lower case.
    pub xid: String,
}

impl XaPrepare {
    pub fn parse(event: &Event<'_>) -> Result<Self> {
        let mut data = Cursor(event.body);
        let (one_phase, format, global_len, branch_len) =
            (data.u8()? != 0, data.u32()?, data.u32()?, data.u32()?);
        let (global, branch) = (data.take(global_len as usize)?, data.take(branch_len as usize)?);
        Ok(Self { one_phase, xid: format!("x'{}',x'{}',{format}", hex::encode(global), hex::encode(branch)) })
    }
}

fn tag<'a>(data: &mut Cursor<'a>) -> Result<&'a str> {
    let len = data.varlen()?;
    utf8(data.take(len as usize)?)
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Malformed("a name is not UTF-8"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{HEADER_LEN, Header};

    #[test]
    fn sets_survive_their_binary_form() {
        let uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
        for text in [String::new(), format!("{uuid}:1-5:9"), format!("{uuid}:1-5:nightly:2-3:7")] {
            let set: GtidSet = text.parse().unwrap();
            let mut head = [0; HEADER_LEN];
            (head[4], head[9]) = (code::PREVIOUS_GTIDS, HEADER_LEN as u8);
            let event = Event { header: Header::parse(&head).unwrap(), body: &encode_gtid_set(&set) };
            assert_eq!(executed_before(&event), Ok(set));
        }
    }
}
