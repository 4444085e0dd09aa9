//! One subscription's view of a source's binlog, across any number of connections and servers.

mod bookmark;
mod dial;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use canal_common::Backoff;

use self::bookmark::Begun;
pub use self::bookmark::Bookmark;
use self::dial::{Session, dial};
pub use self::settings::StreamSettings;
use crate::pool::Lease;
use crate::position_watch::PositionWatch;
use crate::{Batch, Checkpoint, Error, ErrorKind, Mark, Placed, Result};

/// Its settings are fixed. To change them, make a new one from the last checkpoint and [`Bookmark`].
pub struct Stream {
    settings: StreamSettings,
    state: State,
    /// The end of the last batch that was yielded.
    checkpoint: Checkpoint,
    bookmark: Bookmark,
    /// The node that is read, or was last.
    node: Option<Lease>,
    watch: PositionWatch,
}

/// Any error, and dropping a future of the stream, leads to `Disconnected`.
enum State {
    Disconnected,
    /// Connected to another server than the checkpoint's. Its new form is yielded before any change.
    Moved(Box<Session>, Placed),
    Reading(Box<Session>),
}

#[expect(clippy::large_enum_variant, reason = "nearly every step yields a batch")]
enum Step {
    Yielded(Batch),
    Connected,
    /// The node is left for a better one.
    Left,
}

impl Stream {
    /// Connects when it is first asked for a batch.
    pub fn new(settings: StreamSettings, checkpoint: Checkpoint, bookmark: Bookmark) -> Self {
        let watch = PositionWatch::default();
        Self { settings, state: State::Disconnected, checkpoint, bookmark, node: None, watch }
    }

    /// That of the last batch.
    pub fn bookmark(&self) -> &Bookmark {
        &self.bookmark
    }

    pub fn position_watch(&self) -> &PositionWatch {
        &self.watch
    }

    /// Waits for the next batch, through any number of transient errors. `report` is shown each of them,
    /// and `None` when a server has accepted the position. Dropping the future costs only the connection.
    pub async fn next(&mut self, report: impl Fn(Option<&Error>)) -> Result<Batch> {
        let mut backoff = Backoff::default();
        loop {
            let step = match self.step().await {
                Err(error) => self.skip_purged(error).await,
                step => step,
            };
            match step {
                Ok(Step::Yielded(batch)) => return Ok(batch),
                Ok(Step::Connected) => report(None),
                Ok(Step::Left) => {}
                Err(error) if error.is_transient() => {
                    report(Some(&error));
                    backoff.wait_after(&error).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn step(&mut self) -> Result<Step> {
        match std::mem::replace(&mut self.state, State::Disconnected) {
            State::Disconnected => {
                self.state = self.connect().await?;
                Ok(Step::Connected)
            }
            State::Moved(mut session, mut placed) => {
                self.check_move()?;
                let steps_back = self.checkpoint.gtids.is_none() || !self.settings.source.settings().gtid;
                if let Some(begun) = self.bookmark.begun.as_mut().map(Arc::make_mut) {
                    begun.is_taken_over = true;
                    begun.first_event = None;
                }
                self.note_progress(&session);
                placed.doubts.extend(session.doubt.take());
                self.state = State::Reading(session);
                Ok(Step::Yielded(Batch { steps_back, ..self.go_on_from(placed) }))
            }
            State::Reading(session) => self.read(session).await,
        }
    }

    /// Finds a node that can go on from the checkpoint, and begins a dump there.
    async fn connect(&mut self) -> Result<State> {
        let node = self.node.as_ref();
        let near = node.map_or_else(
            || self.checkpoint.context.server.address(),
            |it| it.settings().node.address.clone(),
        );
        let mut round = self.settings.source.round(Some(&near), node.map(Lease::name)).await;
        while let Some(node) = round.next() {
            let from = (self.checkpoint.clone(), &self.bookmark);
            let address = &node.settings().node.address;
            let _wait = self.watch.waits().begin(format!("{address} to accept the position"));
            let outcome = node.while_listed(dial(&self.settings, &node, from, &self.watch)).await;
            if let Some((session, moved)) = round.judge(&node, outcome) {
                self.node = Some(node);
                return Ok(match moved {
                    Some(placed) => State::Moved(Box::new(session), placed),
                    None => State::Reading(Box::new(session)),
                });
            }
        }
        Err(round.into_error())
    }

    async fn read(&mut self, mut session: Box<Session>) -> Result<Step> {
        let Some(node) = &self.node else { return Ok(Step::Left) };
        // A node that is to be left is drained first: a transaction ends where it began.
        let may_leave = node.is_pooled() && !self.bookmark.is_inside_transaction();
        let read = tokio::select! {
            biased;
            () = node.dismissal(), if may_leave => return Ok(Step::Left),
            read = session.reader.next() => read,
        };
        let batch = read.and_then(|it| it.ok_or_else(|| Error::transient("the server ended the dump")));
        let mut batch = batch.inspect_err(|error| _ = node.fail(error))?;
        batch.received = std::mem::take(&mut session.reader.received);
        batch.is_ahead = session.is_ahead;
        batch.doubts.extend(session.doubt.take());
        if let Some(mark) = batch.marks.last() {
            self.checkpoint = mark.checkpoint.clone();
            self.bookmark.is_ahead = batch.is_ahead;
        }
        self.note_progress(&session);
        if !session.reader.decoder.is_done {
            self.state = State::Reading(session);
        }
        Ok(Step::Yielded(batch))
    }

    fn note_progress(&mut self, session: &Session) {
        let (decoder, earlier) = (&session.reader.decoder, self.bookmark.begun.take());
        let Some(released) = decoder.progress() else { return };
        let is_taken_over = earlier.as_ref().is_some_and(|it| it.is_taken_over);
        let (first_event, fingerprint) = match (decoder.open_group_identity(), earlier) {
            (Some((event, fingerprint)), _) => (Some(event), fingerprint),
            (None, Some(earlier)) => (earlier.first_event.clone(), earlier.fingerprint.clone()),
            (None, None) => (None, None),
        };
        let filter = session.filter.clone();
        self.bookmark.begun =
            Some(Arc::new(Begun { released, filter, is_taken_over, first_event, fingerprint }));
    }

    /// Passes on `error`, unless it tells of a purged binlog that the settings allow to skip.
    async fn skip_purged(&mut self, error: Error) -> Result<Step> {
        let placed = self.settings.source.skip_purged(error).await?;
        self.check_move()?;
        self.bookmark.rewind();
        self.node = None;
        Ok(Step::Yielded(self.go_on_from(placed)))
    }

    /// A target would take a checkpoint inside a transaction for its end, and commit half of it.
    fn check_move(&self) -> Result<()> {
        if self.settings.filter.target.is_some() && self.bookmark.is_inside_transaction() {
            return Err(Error::new(ErrorKind::Interrupted, "the source has changed inside a transaction"));
        }
        Ok(())
    }

    fn go_on_from(&mut self, Placed { checkpoint, versions, doubts }: Placed) -> Batch {
        self.checkpoint = checkpoint.clone();
        let marks = vec![Mark { after: 0, after_filler: false, checkpoint }];
        Batch { marks, versions, doubts, is_open: self.bookmark.is_inside_transaction(), ..Batch::default() }
    }
}
