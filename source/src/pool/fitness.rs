//! Whether a server can take a stream over without a gap.

use std::collections::HashMap;

use canal_binlog::Kind;
use canal_protocol::{GtidSet, Position};

use crate::link::{Connection, quote_text};
use crate::log::Log;
use crate::{Checkpoint, Error, ErrorKind, Result};

pub(super) fn unfit(connection: &Connection, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unfit, format_args!("{} {why}", connection.facts.identity.address()))
}

/// Refuses a replica whose binlog leaves out what it replicates. Its dump would merely stay silent.
pub(crate) async fn logs_all_changes(connection: &mut Connection) -> Result<()> {
    if connection.facts.logs_replicated {
        return Ok(());
    }
    let dialect = connection.facts.dialect;
    let replicates = if dialect.mariadb {
        // SHOW SLAVE STATUS would take one more privilege.
        let [applied] = connection.query_row("SELECT @@global.gtid_slave_pos").await?;
        let [_, running] = connection.query_row("SHOW GLOBAL STATUS LIKE 'Slaves_running'").await?;
        !applied.is_empty() || running != "0"
    } else {
        let sql = if dialect.version >= 80022 { "SHOW REPLICA STATUS" } else { "SHOW SLAVE STATUS" };
        !connection.query(sql).await?.is_empty()
    };
    if replicates { Err(not_logging(connection)) } else { Ok(()) }
}

pub(super) fn not_logging(connection: &Connection) -> Error {
    unfit(connection, "does not log the changes that it replicates; start it with log_slave_updates=ON")
}

/// Refuses a server that lacks any of `delivered`.
pub(crate) async fn has(connection: &mut Connection, delivered: &GtidSet) -> Result<()> {
    let (mariadb, text) = (connection.facts.dialect.mariadb, delivered.to_string());
    let lacking = if !delivered.is_empty() && delivered.intervals().next().is_some() == mariadb {
        text
    } else if mariadb {
        let [state] = connection.query_row("SELECT @@global.gtid_binlog_state").await?;
        lacking_in_state(&text, &state)
    } else {
        let sql = format!("SELECT GTID_SUBTRACT({}, @@global.gtid_executed)", quote_text(&text));
        let [lacking] = connection.query_row(&sql).await?;
        lacking.replace('\n', "")
    };
    if lacking.is_empty() {
        return Ok(());
    }
    Err(unfit(
        connection,
        format_args!(
            "lacks `{lacking}`, which consumers have been given, so it is waited for. If it will never have that, \
             the source has lost changes: reload the consumer's data and go on with `canal position set`"
        ),
    ))
}

/// The items of MariaDB's `position` that a binlog `state` lacks. The state has the last number for each
/// domain and server, so unlike a position it tells a server that went on from one that went astray.
fn lacking_in_state(position: &str, state: &str) -> String {
    fn split(item: &str) -> Option<(&str, u64)> {
        item.trim().rsplit_once('-').and_then(|(origin, number)| Some((origin, number.parse().ok()?)))
    }
    let logged: HashMap<_, _> = state.split(',').filter_map(split).collect();
    let is_lacking =
        |item: &&str| split(item).is_some_and(|(origin, number)| logged.get(origin) < Some(&number));
    position.split(',').filter(is_lacking).collect::<Vec<_>>().join(",")
}

/// Whether the file and offset of `checkpoint` mean the same on this server.
pub(crate) async fn has_same_log(
    connection: &Connection,
    log: &Log,
    checkpoint: &Checkpoint,
) -> Result<bool> {
    let (ours, theirs) = (&checkpoint.context.server, &connection.facts.identity);
    if ours.id != theirs.id {
        return Ok(false);
    }
    if ours.address() == theirs.address() && (ours.uid == theirs.uid || ours.uid.is_empty()) {
        return Ok(true);
    }
    // The same id on another machine: the server has moved, or is a namesake. Its last event tells which.
    let Checkpoint { context, last_event_len, .. } = checkpoint;
    let last = Position::new(context.file.clone(), checkpoint.offset - u64::from(*last_event_len));
    let look = async {
        let mut events = log.scan(&last).await?;
        let found = events.find(|located| {
            let header = &located.event.header;
            Ok(match located.kind {
                Kind::FormatDescription if *located.file == last.file => {
                    (![0, header.timestamp].contains(&context.file_created)).then_some(false)
                }
                _ if located.length == 0 => None,
                _ if *last_event_len == 0 => Some(true),
                _ => Some(
                    (located.position(), located.length) == (last.clone(), *last_event_len)
                        && (located.kind == Kind::Payload
                            || (header.timestamp, header.server_id)
                                == (checkpoint.timestamp, checkpoint.origin_server_id)),
                ),
            })
        });
        Ok::<_, Error>(found.await?.unwrap_or(*last_event_len == 0))
    };
    look.await.or_else(|error| if error.is_transient() { Err(error) } else { Ok(false) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_number_from_another_server_does_not_stand_for_ours() {
        assert_eq!(lacking_in_state("0-1-11,7-1-3", "0-1-11,0-2-15,7-1-4"), "");
        assert_eq!(lacking_in_state("0-1-11,7-1-3", "0-1-10,0-2-15,7-1-3"), "0-1-11");
        assert_eq!(lacking_in_state("0-1-11,7-1-3", "0-1-11"), "7-1-3");
        assert_eq!(lacking_in_state("", ""), "");
    }
}
