//! Whether a server still has the history that was read. Every connection asks this before its dump.
//!
//! A position or a GTID set proves nothing by itself: a server that is restored from a backup, or loses the end
//! of its binlog in a crash, uses the same names again for other transactions. So the last thing that was read
//! is looked up and compared, at its position on the same server and by its GTID on any. Such a loss always
//! includes the last thing. On evidence of another history the stream stops. Where there can be none either
//! way, it goes on with a doubt.

use std::sync::Arc;

use canal_binlog::Kind;
use canal_model::{Fingerprint, Likeness};
use canal_protocol::{GtidSet, Position};

use super::fitness;
use crate::link::{Connection, is_purged};
use crate::log::{EventId, Log, Walk};
use crate::{Checkpoint, Error, ErrorKind, Result, SourceSettings};

/// A transaction after the checkpoint that is partly delivered.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unfinished {
    /// On the checkpoint's server, once that has sent it.
    pub(crate) first_event: Option<EventId>,
    /// Both are present when following by GTID. The set includes this transaction.
    pub(crate) fingerprint: Option<Fingerprint>,
    pub(crate) gtids: Option<GtidSet>,
    pub(crate) rows: u64,
}

pub(crate) struct Continuity {
    /// The checkpoint's file and offset mean the same on this server.
    pub(crate) is_same_log: bool,
    pub(crate) doubt: Option<String>,
}

/// What a server has at the position that was read last.
enum AtPosition {
    Same,
    Purged,
    /// With the evidence, and the kind of error that it makes.
    Other(String, ErrorKind),
}

struct Inquiry<'a> {
    connection: &'a mut Connection,
    log: Log,
    from: &'a Checkpoint,
    unfinished: Option<&'a Unfinished>,
}

pub(crate) async fn verify(
    connection: &mut Connection,
    settings: &Arc<SourceSettings>,
    from: &Checkpoint,
    unfinished: Option<&Unfinished>,
) -> Result<Continuity> {
    let (ours, theirs) = (&from.context.server, connection.facts.identity.clone());
    let is_same_server =
        (ours.id, ours.address()) == (theirs.id, theirs.address()) && ["", &theirs.uid].contains(&&*ours.uid);
    let mut inquiry = Inquiry { connection, log: Log::Server(settings.clone()), from, unfinished };
    // Under another address or uid it has moved, or is a namesake.
    let at_position = if ours.id == theirs.id { Some(inquiry.at_position().await?) } else { None };
    let of_own_server = match at_position {
        Some(AtPosition::Same) => return Ok(Continuity { is_same_log: true, doubt: None }),
        other => other.filter(|_| is_same_server),
    };
    let is_same_log = matches!(of_own_server, Some(AtPosition::Purged));
    let doubt = match (from.executed()?.filter(|_| settings.gtid), of_own_server) {
        (Some(executed), of_own_server) => inquiry.by_gtid(executed, of_own_server).await?,
        (None, Some(AtPosition::Other(evidence, kind))) => return Err(inquiry.other_history(&evidence, kind)),
        (None, _) => None,
    };
    Ok(Continuity { is_same_log, doubt })
}

impl Inquiry<'_> {
    async fn at_position(&mut self) -> Result<AtPosition> {
        let event = self.unfinished.and_then(|it| it.first_event.clone()).or(EventId::last_of(self.from));
        let position = event.as_ref().map_or(self.from.position(), |event| event.position.clone());
        let is_gone = || {
            AtPosition::Other(format!("what was read at {position} is not there"), ErrorKind::OtherHistory)
        };
        // A dump cannot begin past 4 GiB, so there the file's time and length must do.
        let is_in_reach = u32::try_from(position.offset).is_ok();
        match self.look_at(&position, event.filter(|_| is_in_reach)).await {
            Ok(Some(AtPosition::Same)) if !is_in_reach => {
                let ends = self.connection.binlog_file_ends().await?;
                let is_long_enough = ends.iter().any(|end| end.file == position.file && *end >= position);
                Ok(if is_long_enough { AtPosition::Same } else { is_gone() })
            }
            Ok(Some(found)) => Ok(found),
            Ok(None) if self.connection.binlog_end().await? <= position => Ok(is_gone()),
            Ok(None) => Err(Error::transient("the server stopped sending its binlog")),
            Err(error) if error.is_transient() => Err(error),
            Err(error) if error.kind == ErrorKind::Purged => {
                let files = self.connection.binlog_files().await?;
                if files.first().is_some_and(|oldest| is_purged(&position, oldest)) {
                    return Ok(AtPosition::Purged);
                }
                Ok(AtPosition::Other(format!("it has no binlog file {}", position.file), ErrorKind::Purged))
            }
            Err(_) => Ok(is_gone()),
        }
    }

    /// `None` if the binlog ends at `position`.
    async fn look_at(&self, position: &Position, event: Option<EventId>) -> Result<Option<AtPosition>> {
        let other = |evidence: String| Some(AtPosition::Other(evidence, ErrorKind::OtherHistory));
        let mut events = self.log.scan(position).await?;
        let found = events.find(|located| {
            let is_heading = located.kind == Kind::FormatDescription && *located.file == position.file;
            Ok(match &event {
                _ if is_heading
                    && ![0, located.event.header.timestamp].contains(&self.from.context.file_created) =>
                {
                    other(format!(
                        "{} is not the file that was read, but a newer one of its name",
                        position.file
                    ))
                }
                None => is_heading.then_some(AtPosition::Same),
                Some(_) if located.length == 0 => None,
                Some(event) if event.matches(located)? => Some(AtPosition::Same),
                // The events of a compressed transaction share one position.
                Some(_)
                    if (located.kind == Kind::Payload || located.is_packed)
                        && located.position() == *position =>
                {
                    None
                }
                Some(_) => other(format!("what was read at {position} is not there")),
            })
        });
        found.await
    }

    /// Returns the doubt that is left. `of_own_server` is `None` on another server than the checkpoint's.
    async fn by_gtid(
        &mut self,
        executed: GtidSet,
        of_own_server: Option<AtPosition>,
    ) -> Result<Option<String>> {
        let (delivered, ours) = match self.unfinished {
            Some(Unfinished { gtids: Some(gtids), fingerprint, .. }) => (gtids.clone(), fingerprint.clone()),
            _ => (executed, self.from.fingerprint()),
        };
        let lacking = fitness::lacking(self.connection, &delivered).await?;
        if !lacking.is_empty() {
            // A replica may yet get them again.
            return Err(match of_own_server.is_some() && !self.connection.replicates().await? {
                true => self.other_history(&format!("it lacks `{lacking}`"), ErrorKind::OtherHistory),
                false => fitness::not_caught_up(self.connection, &lacking),
            });
        }
        let theirs = match &ours {
            Some(ours) => self.find(&ours.gtid).await?,
            None => None,
        };
        let likeness = ours.as_ref().zip(theirs.as_ref()).map(|(ours, (theirs, _))| ours.compare(theirs));
        if let (Some(Likeness::Different), Some(ours)) = (likeness, &ours) {
            let evidence =
                format!("its transaction {} is not the one that was read under that GTID", ours.gtid);
            return Err(self.other_history(&evidence, ErrorKind::OtherHistory));
        }
        if let Some(AtPosition::Other(evidence, _)) = &of_own_server {
            // Its binlog has changed. That is harmless only if it has got the same transactions from elsewhere.
            let is_explained = match (likeness, &theirs) {
                (Some(Likeness::Same), _) => true,
                (_, Some((_, origin))) => *origin != self.connection.facts.identity.id,
                (_, None) if self.unfinished.is_some() => false,
                (_, None) => ours.is_some() || self.connection.purged_gtids().await?.covers(&delivered),
            };
            if !is_explained {
                return Err(self.other_history(evidence, ErrorKind::OtherHistory));
            }
        }
        let is_sure = delivered.is_empty() || matches!(likeness, Some(Likeness::Same | Likeness::SameSecond));
        Ok((!is_sure).then(|| {
            format!(
                "{} cannot be compared with the last transaction that was read, so its GTIDs are taken on trust. \
                 Changes are lost if it was restored from a backup that is older than {}",
                self.connection.facts.identity.address(),
                self.time()
            )
        }))
    }

    /// The transaction `gtid` and the server that it came from first, if the binlog has it.
    async fn find(&mut self, gtid: &str) -> Result<Option<(Fingerprint, u32)>> {
        let wanted: GtidSet = gtid.parse().map_err(Error::definite)?;
        if self.connection.purged_gtids().await?.covers(&wanted) {
            return Ok(None);
        }
        let (files, end) = (self.connection.binlog_files().await?, self.connection.binlog_end().await?);
        for file in files.iter().rev().filter(|file| **file <= end) {
            let (mut walk, mut is_earlier) =
                (Walk::new(file, self.connection.facts.identity.id, true), false);
            let is_found = |walk: &Walk| walk.spot.last.as_ref().is_some_and(|last| last.gtid == gtid);
            let read = self.log.read_stretch(file, &end, |located| {
                if *located.file != file.file {
                    return Ok(true);
                }
                walk.step(located)?;
                is_earlier =
                    located.is_heading() && walk.spot.gtids.as_ref().is_some_and(|it| it.covers(&wanted));
                Ok(is_earlier || is_found(&walk))
            });
            read.await?;
            if !is_earlier {
                return Ok(is_found(&walk).then(|| walk.spot.last.zip(walk.spot.origin_server_id)).flatten());
            }
        }
        Ok(None)
    }

    fn time(&self) -> jiff::Timestamp {
        jiff::Timestamp::from_second(self.from.timestamp.into()).unwrap_or_default()
    }

    fn other_history(&self, evidence: &str, kind: ErrorKind) -> Error {
        let gtids = self.from.gtids.as_ref().map(|stamp| format!(", GTIDs `{}`", stamp.executed()));
        let part =
            self.unfinished.map(|it| format!(", and the first {} rows of the next transaction", it.rows));
        Error::new(
            kind,
            format_args!(
                "{} has another history than the one that was read: {evidence}, so the binlog was reset, \
                 restored from a backup or cut short by a crash. The consumer may hold changes that the \
                 source does not: the last ones up to {} ({}{}){}. Reload the consumer's data, and choose a new \
                 start with `canal position set`",
                self.connection.facts.identity.address(),
                self.from.position(),
                self.time(),
                gtids.unwrap_or_default(),
                part.unwrap_or_default()
            ),
        )
    }
}
