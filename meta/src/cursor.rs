use std::cmp::Ordering;
use std::sync::Arc;

use canal_model::{Address, Checkpoint, ForeignCursor, SnapshotProgress};
use canal_protocol::{GtidSet, Position};

/// No event that ends a transaction is longer, but for statements and compressed transactions.
const XID_EVENT_LEN: u32 = 31;

/// How far one subscription has got in one source.
#[derive(Clone, Debug, Default)]
pub enum Cursor {
    /// The source has not been reached yet.
    #[default]
    Unset,
    /// Written by Canal or edited by hand, and yet to be found in the binlog. `before` is the
    /// checkpoint that the edit replaced, whose schema history still helps.
    Foreign {
        cursor: ForeignCursor,
        before: Option<Checkpoint>,
        /// What is left to copy, if there is no `before` that says so.
        snapshot: Option<Arc<SnapshotProgress>>,
    },
    Exact(Checkpoint),
}

impl Cursor {
    /// The checkpoint whose schema history this cursor keeps alive.
    pub fn anchor(&self) -> Option<&Checkpoint> {
        match self {
            Self::Unset => None,
            Self::Foreign { before, .. } => before.as_ref(),
            Self::Exact(checkpoint) => Some(checkpoint),
        }
    }

    /// What is left to copy of existing rows.
    pub fn snapshot(&self) -> Option<Arc<SnapshotProgress>> {
        match self {
            Self::Foreign { snapshot: Some(snapshot), .. } => Some(snapshot.clone()),
            _ => self.anchor()?.snapshot.clone(),
        }
    }

    /// The cursor in Canal's terms. Canal reads the event at that position again, which is harmless only for a
    /// transaction's end. After any other, such as DDL, the position is that of the next event.
    pub fn foreign(&self) -> Option<ForeignCursor> {
        match self {
            Self::Unset => None,
            Self::Foreign { cursor, .. } => Some(cursor.clone()),
            Self::Exact(checkpoint) => {
                Some(in_canals_terms(checkpoint, checkpoint.last_event_len <= XID_EVENT_LEN))
            }
        }
    }

    /// Whether `now` is worth a write of its own, if `stored` is kept and only filtered traffic lies between them.
    /// It is after `bytes` of that.
    pub fn are_worth_storing(stored: &[Self], now: &[Self], bytes: u64) -> bool {
        let has_moved = |pair: (&Self, &Self)| match pair {
            (Self::Exact(old), Self::Exact(new)) => {
                let (a, b) = (&old.context, &new.context);
                (&a.server, &a.file, &a.schema.id, &old.snapshot)
                    != (&b.server, &b.file, &b.schema.id, &new.snapshot)
                    || old.offset.abs_diff(new.offset) >= bytes
            }
            (_, now) => matches!(now, Self::Exact(_)),
        };
        stored.len() != now.len() || stored.iter().zip(now).any(has_moved)
    }

    /// The one that is furthest behind: by position on one server, and by GTIDs or time across servers.
    pub fn oldest<'a>(cursors: impl Iterator<Item = &'a Self>) -> Self {
        let set = cursors.filter_map(|cursor| Some((cursor, cursor.foreign()?)));
        let oldest = set.min_by(|(a_cursor, a), (b_cursor, b)| {
            let server = |cursor: &Self| cursor.anchor().map(|checkpoint| checkpoint.context.server.clone());
            let is_comparable = a.address == b.address && server(a_cursor) == server(b_cursor);
            let gtids =
                |cursor: &ForeignCursor| cursor.gtids.parse::<GtidSet>().ok().filter(|it| !it.is_empty());
            let by_gtids = || gtids(a).zip(gtids(b)).map(|(a, b)| a.covers(&b).cmp(&b.covers(&a)));
            // After a reset of the binlog, later files have earlier names.
            let created = |cursor: &Self| match cursor {
                Self::Exact(checkpoint) => Some(checkpoint.context.file_created).filter(|time| *time != 0),
                _ => None,
            };
            if is_comparable {
                let by_file =
                    created(a_cursor).zip(created(b_cursor)).map_or(Ordering::Equal, |(a, b)| a.cmp(&b));
                by_file.then(a.position.cmp(&b.position))
            } else {
                by_gtids().unwrap_or(Ordering::Equal).then(a.timestamp.cmp(&b.timestamp))
            }
        });
        oldest.map_or(Self::Unset, |(cursor, _)| cursor.clone())
    }
}

pub(crate) fn in_canals_terms(checkpoint: &Checkpoint, names_last_event: bool) -> ForeignCursor {
    let context = &checkpoint.context;
    let offset = checkpoint.offset - if names_last_event { checkpoint.last_event_len.into() } else { 0 };
    ForeignCursor {
        address: Some(Address::new(context.server.host.clone(), context.server.port)),
        position: Some(Position::new(context.file.clone(), offset)),
        timestamp: u64::from(checkpoint.timestamp) * 1000,
        server_id: Some(checkpoint.origin_server_id),
        gtids: checkpoint.gtids.as_ref().map(|stamp| stamp.executed().to_owned()).unwrap_or_default(),
    }
}
