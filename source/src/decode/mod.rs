//! Events in, changes and checkpoints out. No I/O: what cannot be known from the events so far is
//! asked of the caller as a [`Need`].
//!
//! A transaction is held until its end, so that a rollback can take it back. One that grows past
//! `HOLD_LIMIT` is released in parts, after a look ahead if the log may roll it back. A prepared XA
//! transaction waits in memory if it is small, and is otherwise read again when it commits.

mod executed;
mod group;
mod holding;
mod outbox;
mod rows;
mod savepoints;
mod search;
mod statements;
mod tables;
mod texts;
mod xa;

use std::collections::HashMap;
use std::sync::Arc;

use canal_binlog::{GroupStart, Header, Kind, Operation, Query, Row, Rows, TableMap};
use canal_model::Fingerprint;
use canal_protocol::Position;
use canal_schema::{Edit, TableName};

pub(crate) use outbox::{Released, detach};
pub(crate) use savepoints::{Savepoints, Undone};
pub(crate) use tables::warn_of_lost_letters;

use self::executed::Executed;
use self::group::Group;
use self::holding::HOLD_LIMIT;
use self::outbox::Outbox;
use self::tables::{Lookup, Tables};
use crate::log::{EventId, Located, Role};
use crate::{
    Batch, Body, Change, Checkpoint, Error, FilterSettings, GtidStamp, Origin, Result, ValueSettings,
};

/// Rows events with this id carry no rows, and only end a statement.
const DUMMY_TABLE_ID: u64 = 0xffff_ffff_ffff;

/// What stays the same while a decoder runs.
pub(crate) struct Rules {
    pub(crate) filter: FilterSettings,
    pub(crate) values: ValueSettings,
    pub(crate) fold_names: bool,
    pub(crate) hidden_row_id: Option<&'static str>,
    pub(crate) unknown_table_remedy: &'static str,
}

/// What the caller must supply before the next event.
pub(crate) enum Need {
    /// The definition that `table` had at `since`, for [`Decoder::define`].
    Definition { table: TableName, since: Position, map: TableMap, parked: Box<Parked> },
    /// The rolled-back parts of the transaction at this position, for [`Decoder::apply_rollbacks`].
    Rollbacks(Position),
    /// The changes of a prepared transaction, for [`Decoder::absorb`] and then [`Decoder::end_recall`].
    Recall { xid: String, start: Option<Position>, commit: Origin },
}

/// Rows that wait for their table's definition.
pub(crate) struct Parked {
    origin: Origin,
    rows: Rows,
    reason: String,
}

pub(crate) struct Decoder {
    pub(crate) rules: Arc<Rules>,
    /// The last boundary's place, with the catalog and the GTIDs as of the last event.
    now: Checkpoint,
    /// Where the open group began.
    group_offset: Option<u64>,
    /// Its first event, and that event's [`EventId::detail`].
    group_head: Option<(Header, u32)>,
    /// Its [`Fingerprint::change_time`].
    change_time: u32,
    group: Group,
    executed: Option<Executed>,
    /// The GTIDs without the open group's.
    gtids_before: Option<Arc<GtidStamp>>,
    tables: Tables,
    /// Room for judging rows by their table's rules.
    spare_row: Row<'static>,
    outbox: Outbox,
    /// The changes of prepared XA transactions, as far as they fit.
    waiting: HashMap<String, Vec<Change>>,
    waiting_bytes: usize,
    /// The decoder reads just one XA transaction, which is known to commit.
    is_recall: bool,
    /// The transaction that is partly delivered must come next in the checkpoint's file.
    pub(crate) resumes_in_place: bool,
    /// The decoder is done after one transaction.
    pub(crate) stops_after_one: bool,
    pub(crate) is_done: bool,
    /// Of writes that are logged as SQL text: to other tables, and to followed ones.
    has_warned_of_statements: [bool; 2],
    /// There is no server to ask for a database's charset.
    pub(crate) is_offline: bool,
}

impl Decoder {
    pub(crate) fn new(rules: Arc<Rules>, from: Checkpoint, resumed: Option<Released>) -> Result<Self> {
        let (executed, mut outbox) = (
            from.executed()?.map(Executed::new),
            Outbox::new(resumed, rules.filter.skip_transaction_entries),
        );
        outbox.keeps_last_mark =
            rules.filter.search.as_ref().is_some_and(|search| search.only_counts || search.end.is_some());
        Ok(Self {
            gtids_before: None,
            outbox,
            rules,
            now: from,
            group_offset: None,
            group_head: None,
            change_time: 0,
            resumes_in_place: false,
            group: Group::default(),
            executed,
            tables: Tables::default(),
            spare_row: Row::default(),
            waiting: HashMap::new(),
            waiting_bytes: 0,
            is_recall: false,
            stops_after_one: false,
            is_done: false,
            has_warned_of_statements: [false; 2],
            is_offline: false,
        })
    }

    #[inline]
    pub(crate) fn ready_bytes(&self) -> usize {
        self.outbox.ready_bytes()
    }

    pub(crate) fn take(&mut self) -> Option<Batch> {
        self.outbox.take()
    }

    pub(crate) fn progress(&self) -> Option<Released> {
        self.outbox.progress()
    }

    /// Where the open group began, if one is open.
    pub(crate) fn open_group(&self) -> Option<Position> {
        self.group_offset.map(|offset| Position::new(self.now.context.file.clone(), offset))
    }

    /// The first event of the open group, and its fingerprint when following by GTID.
    pub(crate) fn open_group_identity(&self) -> Option<(EventId, Option<Fingerprint>)> {
        let (position, (Header { length, timestamp, server_id, .. }, detail)) =
            self.open_group().zip(self.group_head)?;
        let fingerprint =
            self.now.fingerprint().map(|it| Fingerprint { change_time: self.change_time, ..it });
        Some((EventId { position, length, timestamp, server_id, detail }, fingerprint))
    }

    fn group_start(&self) -> Position {
        self.open_group().unwrap_or_else(|| self.now.position())
    }

    /// The five events of a plain transaction go straight to their steps, since making a [`Role`] takes as long as
    /// most of those.
    #[inline(always)]
    pub(crate) fn push(&mut self, located: &Located<'_>) -> Result<Option<Need>> {
        self.outbox.count_event(located.event.body.len());
        match located.kind {
            Kind::GroupStart => self.begin_group(located)?,
            Kind::Query => match canal_binlog::begin(&located.event) {
                Some(thread_id) => self.begin(located, thread_id, false),
                None => return self.push_by_role(located),
            },
            Kind::TableMap => {
                self.note_change_time(located);
                self.table_map(located)?;
            }
            Kind::Rows => return self.rows_event(located),
            Kind::Xid => self.commit_at(located, located.check(canal_binlog::xid(&located.event))?)?,
            _ => return self.push_by_role(located),
        }
        Ok(None)
    }

    #[inline(always)]
    fn note_change_time(&mut self, located: &Located<'_>) {
        if self.change_time == 0 {
            self.change_time = located.event.header.timestamp;
        }
    }

    #[inline(never)]
    fn push_by_role(&mut self, located: &Located<'_>) -> Result<Option<Need>> {
        let role = located.role()?;
        if role.keeps_its_time() {
            self.note_change_time(located);
        }
        match role {
            Role::NewFile => self.begin_file(located)?,
            Role::Begin { thread_id, xa } => self.begin(located, thread_id, xa),
            Role::Commit { xid } => self.commit_at(located, xid)?,
            Role::Rollback => {
                self.undo(&located.position())?;
                self.finish(&located.origin(), None)?;
            }
            Role::Savepoint(name) => self.group.savepoints.set(name, self.outbox.held_count()),
            Role::RollbackTo(name) => self.roll_back_to(&name, &located.position())?,
            Role::XaPrepare(prepare) => return self.prepare(located.origin(), prepare),
            Role::XaOutcome { xid, commit } => return self.decide(located.origin(), xid, commit),
            Role::Statement(query) => {
                self.count_statement(located, &query);
                return self.statement(located, &query);
            }
            Role::Annotation => return self.annotation(located),
            Role::Gap => return Err(located.gap()),
            Role::GroupStart(_) | Role::TableMap | Role::Rows => unreachable!("`push` takes these itself"),
            Role::None if located.kind == Kind::Heartbeat => {
                self.executed.iter_mut().for_each(Executed::free_spares)
            }
            Role::None => {}
        }
        Ok(None)
    }

    fn count_statement(&mut self, located: &Located<'_>, query: &Query<'_>) {
        if let Some(mut seen) = self.now.context.statements {
            seen.add(located.event.header.timestamp, &query.sql);
            self.now.context_mut().statements = Some(seen);
        }
    }

    fn begin_file(&mut self, located: &Located<'_>) -> Result<()> {
        let (context, created) = (&self.now.context, located.event.header.timestamp);
        if *located.file == context.file && (created == context.file_created || self.is_recall) {
            return Ok(());
        }
        if *located.file == context.file && self.executed.is_none() && context.file_created != 0 {
            return Err(Error::definite(format_args!(
                "{} is not the file that the position {} was taken in: the binlog was reset, or another server has \
                 this address. Reload the consumer's data and choose a new start with `canal position set`",
                located.file,
                self.now.position()
            )));
        }
        self.abandon_group(located)?;
        if self.resumes_in_place && *located.file != self.now.context.file {
            self.undo(&located.position())?;
        }
        let context = self.now.context_mut();
        context.file = located.file.clone();
        context.file_created = created;
        // A file's first event is sent even when the dump begins after it.
        self.now.offset = located.offset;
        self.now.last_event_len = 0;
        // A replica begins its files by its own clock, however far it lags.
        if self.now.origin_server_id == self.now.context.server.id {
            self.now.timestamp = self.now.timestamp.max(created);
        }
        self.outbox.mark(&self.now, false);
        Ok(())
    }

    /// A server that crashed can leave a transaction without an end, which did not commit.
    fn abandon_group(&mut self, located: &Located<'_>) -> Result<()> {
        if self.group_offset.take().is_some() {
            self.undo(&located.position())?;
            self.outbox.drop_held();
            self.group.clear();
            self.group_head = None;
            self.change_time = 0;
            self.now.gtids = self.gtids_before.take().or(self.now.gtids.take());
            self.executed = self.now.executed()?.map(Executed::new);
        }
        Ok(())
    }

    #[inline(never)]
    fn begin_group(&mut self, located: &Located<'_>) -> Result<()> {
        let start = GroupStart::parse(&located.event);
        let start = located.check(start.as_ref().map_err(|cause| *cause))?;
        if self.group_offset.is_some() {
            self.abandon_group(located)?;
        }
        self.judge_group(located, Some(start));
        self.group_offset = Some(located.offset);
        self.group_head = Some((located.event.header, start.committed.map_or(0, |time| time.here as u32)));
        if let (Some(executed), Some(gtid)) = (&mut self.executed, &start.gtid) {
            self.gtids_before = self.now.gtids.replace(executed.add(gtid, start));
        }
        if start.may_roll_back && !self.is_recall {
            self.group.savepoints.doubt_end();
        }
        if start.begins {
            self.begin_transaction(located, 0, start.xa);
        }
        Ok(())
    }

    #[inline(never)]
    fn begin(&mut self, located: &Located<'_>, thread_id: u32, xa: bool) {
        self.note_session(located, thread_id, 0);
        self.begin_transaction(located, thread_id, xa);
    }

    #[inline(always)]
    fn begin_transaction(&mut self, located: &Located<'_>, thread_id: u32, xa: bool) {
        self.group_offset.get_or_insert(located.offset);
        self.group_head.get_or_insert((located.event.header, 0));
        self.group.is_xa |= xa && !self.is_recall;
        if !std::mem::replace(&mut self.group.is_transaction, true) {
            let gtids = &self.now.gtids;
            self.outbox.hold_made(|| Change {
                origin: located.origin(),
                gtids: gtids.clone(),
                body: Body::Begin { thread_id },
            });
        }
    }

    #[inline(always)]
    fn change(&self, origin: Origin, body: Body) -> Change {
        Change { origin, gtids: self.now.gtids.clone(), body }
    }

    #[inline(never)]
    fn rows_event(&mut self, located: &Located<'_>) -> Result<Option<Need>> {
        self.release_texts();
        let is_skipped = self.group.is_unwanted || self.rules.filter.skips(Operation::of(&located.event));
        let id = located.check(TableMap::id(located.event.body))?;
        if is_skipped || id == DUMMY_TABLE_ID {
            return Ok(None);
        }
        match self.tables.look_up(id, &self.now.context.schema, &self.rules, || located.position())? {
            Lookup::Plan(plan) => {
                let plan = plan.clone();
                self.add_rows(
                    || located.origin(),
                    plan,
                    located.check(Rows::parse(&located.event, located.block))?,
                )
            }
            Lookup::Dropped => {
                self.group.lost_rows = true;
                Ok(None)
            }
            Lookup::Undefined(table, map, reason) => {
                let rows = located.check(Rows::parse(&located.event, located.block))?;
                let parked = Box::new(Parked { origin: located.origin(), rows, reason });
                // Not the group's start, since a CREATE TABLE ... SELECT has its rows in its own group.
                let since = Position::new(located.file.clone(), located.end());
                Ok(Some(Need::Definition { table, since, map, parked }))
            }
        }
    }

    /// Answers [`Need::Definition`] with the edit that defines the table, or with why there is none.
    pub(crate) fn define(
        &mut self,
        parked: Parked,
        found: std::result::Result<Edit, String>,
    ) -> Result<Option<Need>> {
        let Parked { origin, rows, mut reason } = parked;
        match found {
            Ok(edit) => {
                let version = self.now.amend_schema(vec![edit], self.group_start().offset, origin.timestamp);
                self.outbox.add_version(version);
            }
            Err(obstacle) if obstacle.is_empty() || reason.contains(&obstacle) => {}
            Err(obstacle) => reason = format!("{reason}, and {obstacle}"),
        }
        let (schema, at) = (&self.now.context.schema, origin.position());
        match self.tables.settle(rows.table_id, schema, &self.rules, &at, &reason)? {
            Some(plan) => self.add_rows(|| origin.clone(), plan, rows),
            None => Ok(None),
        }
    }

    /// Adds a change to the open group.
    fn add(&mut self, origin: Origin, body: Body) -> Result<Option<Need>> {
        self.add_made(|gtids| Change { origin, gtids, body })
    }

    /// The same for one that `make` gives the present GTIDs.
    #[inline(always)]
    fn add_made(&mut self, make: impl FnOnce(Option<Arc<GtidStamp>>) -> Change) -> Result<Option<Need>> {
        if self.group.is_void() {
            return Ok(None);
        }
        self.outbox.hold_made(|| make(self.now.gtids.clone()));
        if self.outbox.held_bytes() > HOLD_LIMIT { self.relieve() } else { Ok(None) }
    }

    #[inline(never)]
    fn commit_at(&mut self, located: &Located<'_>, xid: u64) -> Result<()> {
        self.commit(located.origin(), xid)
    }

    #[inline(always)]
    fn commit(&mut self, origin: Origin, xid: u64) -> Result<()> {
        self.finish(&origin, self.group.is_transaction.then_some(xid))
    }

    /// Ends the open group with the event `last`. With an `xid`, that is the end of a transaction which consumers get.
    #[inline(always)]
    fn finish(&mut self, last: &Origin, xid: Option<u64>) -> Result<()> {
        self.check_positions(last)?;
        let now = &mut self.now;
        now.offset = last.offset + u64::from(last.length);
        now.last_event_len = last.length;
        now.timestamp = last.timestamp;
        now.origin_server_id = last.server_id;
        now.xid = xid.unwrap_or(0) as u32;
        now.change_time = std::mem::take(&mut self.change_time);
        if last.server_id != now.context.server.id {
            now.replicated_time = last.timestamp;
        }
        // Only its begin is left, which is not worth sending even as a sign of life.
        if self.group.is_of_cluster && self.outbox.held_count() == 1 && !self.outbox.is_streaming() {
            self.outbox.drop_held();
        }
        self.outbox.finish(xid.map(|xid| (last, xid)), now, self.group.lost_rows)?;
        self.group_offset = None;
        self.group_head = None;
        self.group.clear();
        self.gtids_before = None;
        self.tables.trim();
        self.is_done = self.is_recall || self.stops_after_one;
        Ok(())
    }
}
