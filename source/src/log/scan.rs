//! Questions that are answered by reading a stretch of the log on the side.

use canal_protocol::Position;
use canal_schema::Statement;

use super::{Log, Role, parse_statement};
use crate::decode::{Savepoints, Undone};
use crate::{Error, Result};

impl Log {
    /// Shows `visit` each statement in `from..to`. Returns when the file of `to` was begun.
    pub(crate) async fn statements(
        &self,
        from: &Position,
        to: &Position,
        fold_names: bool,
        mut visit: impl FnMut(Statement, Position),
    ) -> Result<u32> {
        let (mut created, mut reached) = (0, false);
        let mut events = self.scan(from).await?;
        let scan = events.find(|located| {
            let in_last_file = *located.file == to.file;
            match located.role()? {
                Role::NewFile if in_last_file => {
                    created = located.event.header.timestamp;
                    reached = from == to;
                }
                _ if in_last_file && located.offset >= to.offset && created != 0 => return Ok(Some(())),
                Role::Statement(query) => {
                    if let Some((statement, _)) = parse_statement(located, &query, fold_names)? {
                        visit(statement, located.position());
                    }
                }
                _ => {}
            }
            reached |= in_last_file && created != 0 && located.end() >= to.offset;
            Ok(None)
        });
        // A server that shuts down ends a dump just as it does at the end of its log.
        if scan.await?.is_none() && !reached {
            return Err(Error::transient(format_args!("the server stopped sending its binlog before {to}")));
        }
        Ok(created)
    }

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
