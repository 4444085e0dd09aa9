//! One dump whose blocks go to any number of followers.
//!
//! The follower that is furthest ahead reads the socket, and a block is kept until all have taken it. One
//! that falls more than [`MAX_BACKLOG`] behind is dropped, and must find another dump. The dump has no task:
//! while no follower asks for a block, nothing is read.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use canal_binlog::Format;
use canal_protocol::Position;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::link::{Block, Packets};
use crate::{Error, Result, lock};

/// The most bytes that are kept for a follower, beside the block that it takes next.
pub(super) const MAX_BACKLOG: u64 = 16 << 20;
/// What keeping a block costs beside its bytes.
const BLOCK_COST: u64 = 96;
const LARGE_BLOCK: usize = 32 << 10;
/// A follower that has taken no block for this long is not waited for.
const STALL: Duration = Duration::from_millis(200);
/// Followers of like speed drift apart in a burst, so the first waits a little for the last: for one part in
/// `WAIT_SHARE` of the time, of which `MAX_WAIT` can be saved up.
const WAIT_SHARE: u32 = 10;
const MAX_WAIT: Duration = Duration::from_millis(250);
const WAIT_STEP: Duration = Duration::from_millis(10);

/// All that is needed to read events from a place between two blocks.
#[derive(Clone, Debug)]
pub(super) struct Boundary {
    pub(super) position: Position,
    pub(super) format: Format,
    pub(super) file_created: u32,
}

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);

pub(super) struct SharedDump {
    number: u64,
    state: Mutex<State>,
    /// A follower has taken a block while others were waiting for it.
    advanced: Notify,
}

/// A connection that is dumping.
pub(super) struct Socket {
    pub(super) packets: Packets,
    /// Marks the configured replica id as taken for as long as the connection lives.
    pub(super) _id_claim: Option<Arc<()>>,
}

enum Connection {
    Idle(Box<Socket>),
    /// Any follower may drive the read, so one that is not polled holds up nobody.
    Reading(Shared<BoxFuture<'static, ()>>),
    Closed(Error),
}

struct Kept {
    block: Block,
    /// The dump's bytes up to the end of this block.
    end: u64,
    /// How many followers have yet to take it.
    awaited_by: usize,
}

struct Place {
    /// The number of the block that the follower takes next.
    next: u64,
    taken_at: Instant,
}

struct State {
    connection: Connection,
    /// The blocks from number `first` on.
    blocks: VecDeque<Kept>,
    first: u64,
    bytes: u64,
    followers: HashMap<u64, Place>,
    last_follower: u64,
    /// Where a new follower begins: the furthest block whose start is known.
    entry: Option<(u64, Boundary)>,
    waiting_since: Option<Instant>,
    /// When the waits so far will have been made up for.
    rested_at: Instant,
}

impl State {
    fn blocks_from(&mut self, number: u64) -> impl Iterator<Item = &mut Kept> {
        self.blocks.iter_mut().skip((number - self.first) as usize)
    }

    fn add_follower(&mut self, next: u64) -> u64 {
        self.blocks_from(next).for_each(|kept| kept.awaited_by += 1);
        self.last_follower += 1;
        self.followers.insert(self.last_follower, Place { next, taken_at: Instant::now() });
        self.last_follower
    }

    fn remove_follower(&mut self, id: u64) {
        if let Some(place) = self.followers.remove(&id) {
            self.blocks_from(place.next).for_each(|kept| kept.awaited_by -= 1);
            self.trim();
        }
        // Followers that were dropped may hold on to the dump for long, but must not keep it open.
        if self.followers.is_empty() {
            self.connection = Connection::Closed(Error::transient("nobody follows it"));
            self.entry = None;
            self.trim();
        }
    }

    fn push(&mut self, block: Block) {
        self.bytes += block.len() as u64 + BLOCK_COST;
        self.blocks.push_back(Kept { block, end: self.bytes, awaited_by: self.followers.len() });
    }

    fn trim(&mut self) {
        let entry = self.entry.as_ref().map_or(u64::MAX, |(number, _)| *number);
        while self.first < entry && self.blocks.pop_front_if(|kept| kept.awaited_by == 0).is_some() {
            self.first += 1;
        }
    }

    fn take(&mut self, id: u64) -> Option<Block> {
        let place = self.followers.get_mut(&id)?;
        let kept = self.blocks.get_mut((place.next - self.first) as usize)?;
        place.next += 1;
        place.taken_at = Instant::now();
        kept.awaited_by -= 1;
        let block = kept.block.clone();
        self.trim();
        Some(block)
    }

    fn is_too_far_behind(&self, next: u64) -> bool {
        self.blocks.get((next - self.first) as usize).is_some_and(|kept| self.bytes - kept.end > MAX_BACKLOG)
    }

    /// Drops the followers that are too far behind. False if some are worth a short wait first.
    fn make_room(&mut self) -> bool {
        if self.waiting_since.is_none() && !self.is_too_far_behind(self.first) {
            return true;
        }
        let now = Instant::now();
        if let Some(since) = self.waiting_since.take() {
            self.rested_at = self.rested_at.max(now) + (now - since).min(2 * WAIT_STEP) * WAIT_SHARE;
        }
        let may_wait = self.rested_at < now + MAX_WAIT * WAIT_SHARE;
        let laggards = self.followers.iter().filter(|(_, place)| self.is_too_far_behind(place.next));
        let (awaited, dropped): (Vec<_>, Vec<_>) = laggards
            .map(|(id, place)| (*id, place.taken_at))
            .partition(|(_, taken_at)| may_wait && now < *taken_at + STALL);
        dropped.into_iter().for_each(|(id, _)| self.remove_follower(id));
        self.waiting_since = (!awaited.is_empty()).then_some(now);
        awaited.is_empty()
    }
}

impl SharedDump {
    /// The first follower of a new dump.
    pub(super) fn start(socket: Socket) -> Follower {
        let mut state = State {
            connection: Connection::Idle(Box::new(socket)),
            blocks: VecDeque::new(),
            first: 0,
            bytes: 0,
            followers: HashMap::new(),
            last_follower: 0,
            entry: None,
            waiting_since: None,
            rested_at: Instant::now(),
        };
        let id = state.add_follower(0);
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        Follower {
            dump: Arc::new(Self { number, state: Mutex::new(state), advanced: Notify::new() }),
            id,
            owes_turn: false,
        }
    }

    /// A new follower and where it begins, if the dump is open and `suits` that place.
    pub(super) fn join(self: &Arc<Self>, suits: impl Fn(&Boundary) -> bool) -> Option<(Follower, Boundary)> {
        let mut state = lock(&self.state);
        let (next, boundary) = state.entry.clone().filter(|(_, boundary)| suits(boundary))?;
        if matches!(state.connection, Connection::Closed(_)) {
            return None;
        }
        Some((Follower { dump: self.clone(), id: state.add_follower(next), owes_turn: false }, boundary))
    }
}

async fn read_block(dump: Weak<SharedDump>, mut socket: Box<Socket>) {
    let read = socket.packets.next_block().await;
    let Some(dump) = dump.upgrade() else { return };
    let mut state = lock(&dump.state);
    match read {
        _ if matches!(state.connection, Connection::Closed(_)) => {}
        Ok(block) => {
            state.push(block);
            state.connection = Connection::Idle(socket);
        }
        Err(error) => state.connection = Connection::Closed(error),
    }
}

/// One reader's place in a shared dump.
pub(super) struct Follower {
    dump: Arc<SharedDump>,
    id: u64,
    /// It lets the others run before it takes another block, which keeps them together when cores are short.
    owes_turn: bool,
}

impl Follower {
    pub(super) fn dump(&self) -> &Arc<SharedDump> {
        &self.dump
    }

    pub(super) fn is_dropped(&self) -> bool {
        !lock(&self.dump.state).followers.contains_key(&self.id)
    }

    /// Another follower at the same place; `None` if this one has been dropped.
    pub(super) fn fork(&self) -> Option<Self> {
        let mut state = lock(&self.dump.state);
        let next = state.followers.get(&self.id)?.next;
        Some(Self { dump: self.dump.clone(), id: state.add_follower(next), owes_turn: false })
    }

    /// Tells where the next block begins, which lets others join there.
    pub(super) fn offer_entry(&self, boundary: &Boundary) {
        let mut state = lock(&self.dump.state);
        let Some(next) = state.followers.get(&self.id).map(|place| place.next) else { return };
        if state.entry.as_ref().is_none_or(|(number, _)| *number < next) {
            state.entry = Some((next, boundary.clone()));
            state.trim();
        }
    }

    /// Ends the dump for everybody, once they have taken the blocks that are kept.
    pub(super) fn close(&self, error: Error) {
        lock(&self.dump.state).connection = Connection::Closed(error);
    }

    /// `None` if this follower has been dropped. Dropping the future loses nothing.
    pub(super) async fn next_block(&mut self) -> Result<Option<Block>> {
        if std::mem::take(&mut self.owes_turn) {
            tokio::task::yield_now().await;
        }
        loop {
            let advanced = self.dump.advanced.notified();
            let reading = {
                let mut state = lock(&self.dump.state);
                if let Some(block) = state.take(self.id) {
                    if state.waiting_since.is_some() {
                        self.dump.advanced.notify_waiters();
                    }
                    self.owes_turn = state.followers.len() > 1 && block.len() >= LARGE_BLOCK;
                    return Ok(Some(block));
                }
                if !state.followers.contains_key(&self.id) {
                    return Ok(None);
                }
                self.begin_reading(&mut state)?
            };
            match reading {
                Some(reading) => reading.await,
                None => drop(tokio::time::timeout(WAIT_STEP, advanced).await),
            }
        }
    }

    /// The read of the next block; `None` while that waits for other followers.
    fn begin_reading(&self, state: &mut State) -> Result<Option<Shared<BoxFuture<'static, ()>>>> {
        if matches!(state.connection, Connection::Idle(_)) && !state.make_room() {
            return Ok(None);
        }
        let placeholder = Connection::Closed(Error::transient(""));
        let (connection, outcome) = match std::mem::replace(&mut state.connection, placeholder) {
            Connection::Idle(socket) => {
                let reading = read_block(Arc::downgrade(&self.dump), socket).boxed().shared();
                (Connection::Reading(reading.clone()), Ok(Some(reading)))
            }
            Connection::Reading(reading) => (Connection::Reading(reading.clone()), Ok(Some(reading))),
            Connection::Closed(error) => (Connection::Closed(error.clone()), Err(error)),
        };
        state.connection = connection;
        outcome
    }
}

/// Tells the status which dump a stream follows. It does not keep that dump open.
#[derive(Clone, Default)]
pub(crate) struct DumpWatch(Arc<Mutex<(Weak<SharedDump>, u64)>>);

impl DumpWatch {
    pub(super) fn show(&self, follower: &Follower) {
        *lock(&self.0) = (Arc::downgrade(&follower.dump), follower.id);
    }

    pub(crate) fn number(&self) -> Option<u64> {
        let (dump, follower) = lock(&self.0).clone();
        let dump = dump.upgrade()?;
        let follows = lock(&dump.state).followers.contains_key(&follower);
        follows.then_some(dump.number)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        lock(&self.dump.state).remove_follower(self.id);
    }
}
