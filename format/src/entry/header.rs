//! The `Header` of an entry.

use canal_binlog::{Out, ROOM};
use canal_model::{Change, FileName, GtidStamp, Origin};
use canal_protocol::entry::EventType;
use canal_schema::TableName;

use crate::protobuf::Fields;
use crate::snippet::Snippet;
use crate::writer::Writer;

/// Above all of a header but its texts, with the excess of the last block.
const MOST_OTHER_BYTES: usize = 400;

/// What a header tells beside its change.
#[derive(Clone, Copy, Default)]
pub(super) struct Subject<'a> {
    /// As [`name_fields`] gives them.
    pub(super) name: Option<&'a Snippet>,
    pub(super) event_type: Option<EventType>,
    pub(super) row_count: Option<u64>,
}

pub(super) fn name_fields(name: &TableName) -> Snippet {
    let mut out = Vec::new();
    out.text(8, name.database.as_bytes());
    out.text(9, name.table.as_bytes());
    Snippet::new(&out)
}

/// The fields on each side of the offset, which stay the same for a second.
struct OriginFields {
    file: FileName,
    server_id: u32,
    timestamp: u32,
    before: Snippet,
    after: Snippet,
}

impl OriginFields {
    #[cold]
    fn of(origin: &Origin) -> Self {
        const MYSQL: u64 = 2;
        let (mut before, mut after) = (Vec::with_capacity(64), Vec::with_capacity(64));
        before.number(1, 1);
        before.text(2, origin.file.as_bytes());
        after.plain_number(4, origin.server_id.into());
        after.text(5, b"UTF-8");
        after.plain_number(6, u64::from(origin.timestamp) * 1000);
        after.number(7, MYSQL);
        let Origin { file, server_id, timestamp, .. } = origin.clone();
        Self { file, server_id, timestamp, before: Snippet::new(&before), after: Snippet::new(&after) }
    }

    #[inline(always)]
    fn are_of(&self, origin: &Origin) -> bool {
        (self.server_id, self.timestamp) == (origin.server_id, origin.timestamp) && self.file == origin.file
    }
}

/// Keeps what neighbouring headers share. `'a` is the life of the changes.
#[derive(Default)]
pub(super) struct Headers<'a> {
    origin: Option<OriginFields>,
    /// The properties that tell a transaction's GTID, and the stamp that they were made of.
    gtid_fields: Writer,
    stamp: Option<&'a GtidStamp>,
}

impl<'a> Headers<'a> {
    /// Appends the fields of the header of `change`.
    #[inline(always)]
    pub(super) fn write(&mut self, change: &'a Change, subject: Subject<'_>, out: &mut Writer) {
        let (origin, stamp) = (&change.origin, change.gtids.as_deref());
        if let Some(stamp) = stamp.filter(|stamp| !self.stamp.is_some_and(|told| std::ptr::eq(told, *stamp)))
        {
            self.tell_gtid(stamp);
        }
        let fields = match &mut self.origin {
            Some(fields) if fields.are_of(origin) => fields,
            other => other.insert(OriginFields::of(origin)),
        };
        let gtids = stamp.map(|stamp| (self.gtid_fields.bytes(), stamp.executed().as_bytes()));
        let texts = fields.before.bytes().len()
            + subject.name.map_or(0, |name| name.bytes().len())
            + gtids.map_or(0, |(own, executed)| own.len() + executed.len());
        if texts + MOST_OTHER_BYTES > ROOM {
            return write_long(origin, fields, subject, gtids, out);
        }
        out.in_room(
            #[inline(always)]
            |room| write_fields(origin, fields, subject, gtids, room),
        );
    }

    #[inline(never)]
    fn tell_gtid(&mut self, stamp: &'a GtidStamp) {
        self.stamp = Some(stamp);
        self.gtid_fields.clear();
        let Some((gtid, sequence, last_committed)) = stamp.current() else { return };
        self.gtid_fields.pair(12, "curtGtid", gtid);
        self.gtid_fields.in_room(
            #[inline(always)]
            |room| {
                room.numbered_pair(12, "curtGtidSn", sequence);
                room.numbered_pair(12, "curtGtidLct", last_committed);
            },
        );
    }
}

/// The properties of the transaction's own GTID, and the text of all so far.
type Gtids<'a> = Option<(&'a [u8], &'a [u8])>;

#[inline(never)]
fn write_long(
    origin: &Origin,
    fields: &OriginFields,
    subject: Subject<'_>,
    gtids: Gtids<'_>,
    out: &mut Writer,
) {
    write_fields(origin, fields, subject, gtids, out);
}

#[inline(always)]
fn write_fields(
    origin: &Origin,
    fields: &OriginFields,
    subject: Subject<'_>,
    gtids: Gtids<'_>,
    out: &mut impl Out,
) {
    fields.before.write(out);
    out.plain_number(3, origin.offset);
    fields.after.write(out);
    if let Some(name) = subject.name {
        name.write(out);
    }
    out.plain_number(10, origin.length.into());
    if let Some(event_type) = subject.event_type {
        out.number(11, event_type as u64);
    }
    if let Some((own, _)) = gtids {
        out.put(own);
    }
    if let Some(part) = origin.snapshot {
        out.pair(12, "snapshot", part.name());
    }
    if let Some(row_count) = subject.row_count {
        out.numbered_pair(12, "rowsCount", row_count);
    }
    if let Some((_, executed)) = gtids {
        out.text(13, executed);
    }
}
