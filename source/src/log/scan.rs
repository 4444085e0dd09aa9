//! Questions that are answered by reading a stretch of the log on the side.

use canal_protocol::Position;

use super::{Log, Role};
use crate::decode::{Savepoints, Undone};
use crate::{Error, Result};

impl Log {
    /// Reads the transaction at `start` to its end, to learn which parts of it are rolled back.
    pub(crate) async fn undone_parts(&self, start: &Position) -> Result<Undone> {
        let mut savepoints = Savepoints::default();
        let mut events = self.scan(start).await?;
        let end = events.find(|located| {
            match located.role()? {
                Role::Savepoint(name) => savepoints.set(name, 0),
                Role::RollbackTo(name) => drop(savepoints.roll_back(&name)),
                Role::Rollback => {
                    savepoints.roll_back_all();
                    return Ok(Some(()));
                }
                role => return Ok(role.ends_group(true).then_some(())),
            }
            Ok(None)
        });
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
