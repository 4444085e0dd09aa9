//! The binlog as a sequence of checked events, from a server or from files.

#[cfg(test)]
pub(crate) mod built;
mod dump;
mod event_id;
mod files;
mod role;
pub(crate) mod scan;
mod shared;
mod sharing;
#[cfg(test)]
mod sharing_tests;
mod stretch;
mod walk;

use std::sync::Arc;

use bytes::Bytes;
use canal_binlog::{Event, Format, Kind, Malformed, Payload};
use canal_model::FileName;
use canal_protocol::Position;

pub use dump::DumpMeter;
pub(crate) use dump::{Dump, DumpFrom};
pub(crate) use event_id::EventId;
pub(crate) use files::{FileSet, Files};
pub(crate) use role::{Role, parse_statement};
pub(crate) use shared::DumpWatch;
pub use sharing::Dumps;
pub(crate) use sharing::{Complete, Sharing};
pub(crate) use walk::{Spot, Walk};

use self::shared::{Boundary, Follower};
use crate::link::Connection;
use crate::{Error, Origin, Result, SourceSettings};

/// Where events can be read from, any number of times.
#[derive(Clone)]
pub(crate) enum Log {
    Server(Arc<SourceSettings>),
    Files(Arc<FileSet>),
}

impl Log {
    /// The events from `from` up to the log's present end.
    pub(crate) async fn scan(&self, from: &Position) -> Result<Events> {
        match self {
            Self::Server(settings) => {
                Dump::scan(Connection::open(settings).await?, settings, DumpFrom::At(from)).await
            }
            Self::Files(files) => Files::open(files.clone(), from),
        }
    }

    /// The start of each file, oldest first.
    pub(crate) async fn files(&self) -> Result<Vec<Position>> {
        match self {
            Self::Server(settings) => Connection::open(settings).await?.binlog_files().await,
            Self::Files(files) => Ok(files.starts()),
        }
    }
}

enum Input {
    Dump(Dump),
    Files(Files),
}

/// An event and its place.
pub(crate) struct Located<'a> {
    pub(crate) event: Event<'a>,
    pub(crate) kind: Kind,
    /// The buffer that the event lies in.
    pub(crate) block: &'a Bytes,
    pub(crate) file: &'a Arc<str>,
    file_name: &'a FileName,
    /// For an event within a compressed transaction, these two are the outer event's.
    pub(crate) offset: u64,
    pub(crate) length: u32,
    pub(crate) is_packed: bool,
    pub(crate) format: Format,
}

impl Located<'_> {
    #[inline]
    pub(crate) fn end(&self) -> u64 {
        self.offset + u64::from(self.length)
    }

    pub(crate) fn position(&self) -> Position {
        Position::new(self.file.clone(), self.offset)
    }

    #[inline]
    pub(crate) fn origin(&self) -> Origin {
        let header = &self.event.header;
        let (offset, length) = (self.offset, self.length);
        Origin {
            file: self.file_name.clone(),
            offset,
            length,
            server_id: header.server_id,
            timestamp: header.timestamp,
            snapshot: None,
        }
    }

    /// Gives a parser's result its place.
    #[inline]
    pub(crate) fn check<T>(&self, result: std::result::Result<T, Malformed>) -> Result<T> {
        result.map_err(|cause| Error::damaged(&self.position(), cause))
    }
}

pub(crate) struct Events {
    input: Input,
    format: Format,
    /// Where the last event ended.
    position: Position,
    /// That position's file, as it was last seen, in the form that changes have it.
    file_name: (Arc<str>, FileName),
    /// Where the log goes on, once the rotate event has been looked at.
    rotation: Option<Position>,
    /// When the present file was begun; 0 until its first event is read.
    file_created: u32,
    /// Events before this offset are hidden. A dump cannot begin past 4 GiB, so it begins earlier, and a
    /// shared one may be joined a little before the place that was reached.
    hide_before: u64,
    /// The open compressed transaction and its outer length, and its current event.
    payload: Option<(Payload, u32)>,
    packed: Bytes,
}

impl Events {
    fn new(input: Input, position: Position, hide_before: u64) -> Self {
        let format = Format { mariadb: false, version: 0, checksummed: true };
        Self {
            input,
            format,
            position,
            file_name: Default::default(),
            rotation: None,
            file_created: 0,
            hide_before,
            payload: None,
            packed: Bytes::new(),
        }
    }

    /// Waits for more events; false at the end. Call it when `next` has none.
    pub(crate) async fn fill(&mut self) -> Result<bool> {
        // Positions count references to this name. Other cores drop earlier ones, and would fight over one count.
        self.position.file = (*self.position.file).into();
        match &mut self.input {
            Input::Dump(dump) => dump.fill().await,
            Input::Files(files) => files.fill(&mut self.position),
        }
    }

    /// Waits until the server has answered the request for a dump, with an event or a refusal.
    pub(crate) async fn wait_for_acceptance(&mut self) -> Result<()> {
        // The first event only names the file, which `next` takes note of.
        self.find(|_| Ok(Some(()))).await.map(drop)
    }

    /// Where the last event ended.
    pub(crate) fn position(&self) -> &Position {
        &self.position
    }

    /// Where the next event that is not hidden begins.
    fn unread_position(&self) -> Position {
        Position::new(self.position.file.clone(), self.position.offset.max(self.hide_before))
    }

    fn is_skipping(&self) -> bool {
        self.position.offset < self.hide_before
    }

    fn boundary(&self) -> Boundary {
        Boundary { position: self.position.clone(), format: self.format, file_created: self.file_created }
    }

    fn follower(&self) -> Option<&Follower> {
        if let Input::Dump(dump) = &self.input { dump.follower() } else { None }
    }

    /// A second reader of the events that follow, if they come from a shared dump.
    fn fork(&self) -> Option<Self> {
        let (Input::Dump(dump), None, None) = (&self.input, &self.payload, &self.rotation) else {
            return None;
        };
        let events = Self::new(Input::Dump(dump.fork()?), self.position.clone(), self.hide_before);
        Some(Self { format: self.format, ..events })
    }

    /// Goes on in another dump, which stands at `entry`: here, or earlier in this file.
    fn move_to(&mut self, follower: Follower, entry: Boundary) {
        if let Input::Dump(dump) = &mut self.input {
            dump.move_to(follower, &self.position);
            self.hide_before = self.position.offset;
            self.position = entry.position;
            self.format = entry.format;
        }
    }

    /// Bytes of files that have been read.
    pub(crate) fn file_progress(&self) -> u64 {
        match &self.input {
            Input::Dump(_) => 0,
            Input::Files(files) => files.progress(),
        }
    }

    /// The next event that has already arrived.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<Located<'_>>> {
        if let Some(position) = self.rotation.take() {
            self.position = position;
        }
        if !Arc::ptr_eq(&self.file_name.0, &self.position.file) {
            self.file_name = (self.position.file.clone(), FileName::new(&self.position.file));
        }
        let file_name = &self.file_name.1;
        let damaged = |position: &Position, cause| Error::damaged(position, cause);
        if let Some((payload, length)) = &mut self.payload {
            let (length, offset) = (*length, self.position.offset - u64::from(*length));
            let damaged = |cause| damaged(&Position::new(self.position.file.clone(), offset), cause);
            if let Some(bytes) = payload.next_event().map_err(damaged)? {
                self.packed = bytes;
                let event = Event::parse(&self.packed, false).map_err(damaged)?;
                let (kind, block, file) = (event.header.kind(), &self.packed, &self.position.file);
                return Ok(Some(Located {
                    event,
                    kind,
                    block,
                    file,
                    file_name,
                    offset,
                    length,
                    is_packed: true,
                    format: self.format,
                }));
            }
            self.payload = None;
        }
        let is_dump = matches!(self.input, Input::Dump(_));
        let next = match &mut self.input {
            Input::Dump(dump) => dump.next_event(),
            Input::Files(files) => files.next_event(),
        };
        let Some((block, bytes)) = next else { return Ok(None) };
        let event =
            Event::parse(bytes, self.format.checksummed).map_err(|cause| damaged(&self.position, cause))?;
        let (header, mut kind) = (event.header, event.header.kind());
        let is_sent_out_of_place = kind == Kind::Heartbeat
            || header.is_artificial()
            || header.next == 0 && matches!(kind, Kind::FormatDescription | Kind::Rotate | Kind::Ignorable);
        let length = if is_dump && is_sent_out_of_place { 0 } else { header.length };
        self.position.offset += u64::from(length);
        if is_dump && length > 0 && header.next != 0 {
            // The server may have skipped events, and the header has only 32 bits to say how far.
            self.position.offset += u64::from(header.next.wrapping_sub(self.position.offset as u32));
        }
        let offset = self.position.offset - u64::from(length);
        let damaged = |cause| damaged(&Position::new(self.position.file.clone(), offset), cause);
        match kind {
            Kind::FormatDescription => {
                self.format = Format::parse(&event).map_err(damaged)?;
                self.file_created = header.timestamp;
            }
            Kind::Rotate if is_dump => {
                self.rotation = Some(canal_binlog::rotate(&event).map_err(damaged)?);
                if self.rotation.as_ref().is_some_and(|next| next.file != self.position.file) {
                    self.hide_before = 0;
                    self.file_created = 0;
                }
            }
            _ if offset < self.hide_before => kind = Kind::Heartbeat,
            Kind::Payload => {
                self.payload = Some((Payload::open(block.slice_ref(event.body)).map_err(damaged)?, length))
            }
            _ => {}
        }
        let (file, format) = (&self.position.file, self.format);
        Ok(Some(Located { event, kind, block, file, file_name, offset, length, is_packed: false, format }))
    }

    /// Shows each event to `visit` until that gives an answer. `None` if the events end first.
    pub(crate) async fn find<T>(
        &mut self,
        mut visit: impl FnMut(&Located<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            while let Some(located) = self.next()? {
                if let Some(answer) = visit(&located)? {
                    return Ok(Some(answer));
                }
            }
            if !self.fill().await? {
                return Ok(None);
            }
        }
    }
}
