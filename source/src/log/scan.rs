//! Questions that are answered by reading a stretch of the log on the side.

use canal_binlog::Kind;
use canal_protocol::Position;

use super::shared::MAX_BACKLOG;
use super::{Events, Located, Log, Role};
use crate::decode::{Savepoints, Undone};
use crate::{Error, Result};

/// How far a reader looks ahead in its own dump, which keeps the blocks for it meanwhile.
const MAX_LOOK_AHEAD: u64 = MAX_BACKLOG / 2;

/// Returns whether the event ends the transaction.
fn note_rollbacks(located: &Located<'_>, savepoints: &mut Savepoints) -> Result<bool> {
    let role = located.role()?;
    let is_end = role.ends_group(true);
    match role {
        Role::Savepoint(name) => savepoints.set(name, 0),
        Role::RollbackTo(name) => drop(savepoints.roll_back(&name)),
        Role::Rollback => savepoints.roll_back_all(),
        _ => {}
    }
    Ok(is_end)
}

impl Events {
    /// Which parts of the open transaction are rolled back, if it ends soon. `savepoints` are those up to here.
    /// The server sends nothing twice for this.
    pub(crate) async fn undone_parts_nearby(&mut self, mut savepoints: Savepoints) -> Result<Option<Undone>> {
        let Some(mut ahead) = self.fork() else { return Ok(None) };
        let limit = self.position.offset + MAX_LOOK_AHEAD;
        let end = ahead.find(|located| {
            let has_ended = note_rollbacks(located, &mut savepoints)?;
            Ok((has_ended || located.end() > limit || located.kind == Kind::Rotate).then_some(has_ended))
        });
        Ok((end.await? == Some(true)).then(|| savepoints.into_undone()))
    }
}

impl Log {
    /// Reads the transaction at `start` to its end, to learn which parts of it are rolled back.
    pub(crate) async fn undone_parts(&self, start: &Position) -> Result<Undone> {
        let mut savepoints = Savepoints::default();
        let mut events = self.scan(start).await?;
        let end = events.find(|located| Ok(note_rollbacks(located, &mut savepoints)?.then_some(())));
        end.await?.ok_or_else(|| Error::transient(format_args!("the transaction at {start} has no end")))?;
        Ok(savepoints.into_undone())
    }

    /// Where the XA transaction `xid` that commits at `commit` was prepared, if the log still has that.
    pub(crate) async fn find_prepared(&self, xid: &str, commit: &Position) -> Result<Option<Position>> {
        let files = self.files().await?;
        for file in files.iter().rev().skip_while(|file| file.file != commit.file) {
            let (mut group, mut found) = (file.clone(), None);
            let mut events = self.scan(file).await?;
            let scan = events.find(|located| {
                if *located.file != file.file || file.file == commit.file && located.offset >= commit.offset {
                    return Ok(Some(()));
                }
                match located.role()? {
                    Role::GroupStart(_) => group.offset = located.offset,
                    Role::XaPrepare(prepare) if prepare.xid == xid => {
                        found = Some((!prepare.one_phase).then(|| group.clone()))
                    }
                    // An earlier transaction of the same name, which is over.
                    Role::XaOutcome { xid: decided, .. } if decided == xid => found = Some(None),
                    _ => {}
                }
                Ok(None)
            });
            scan.await?.ok_or_else(|| Error::transient("the server stopped sending its binlog"))?;
            if let Some(start) = found {
                return Ok(start);
            }
        }
        Ok(None)
    }
}
