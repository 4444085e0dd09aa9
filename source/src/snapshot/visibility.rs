//! The low watermark. A transaction is in the binlog before SELECT can see it: for microseconds as a
//! rule, but for as long as semi-synchronous replication waits for a replica.

use std::sync::Arc;
use std::time::Duration;

use canal_binlog::Kind;
use canal_protocol::Position;

use crate::link::Connection;
use crate::log::Log;
use crate::{Error, Result, SourceSettings};

const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A server that is less than busy shows no commit under way within this many looks.
const LOOKS_BEFORE_COUNTING: u32 = 3;

async fn pause(look: u32) {
    tokio::time::sleep(LONGEST_PAUSE.min(Duration::from_millis(1 << look.min(7)))).await;
}

impl Connection {
    /// Returns once every transaction before `end` is visible.
    pub(super) async fn wait_until_visible(
        &mut self,
        end: &Position,
        node: &Arc<SourceSettings>,
    ) -> Result<()> {
        if self.facts.dialect.mariadb {
            return self.wait_for_commit_position(end).await;
        }
        self.wait_for_owned_gtids().await?;
        self.wait_for_anonymous(end, node).await
    }

    /// Outside a transaction, MariaDB gives the position up to which the engines have committed.
    async fn wait_for_commit_position(&mut self, end: &Position) -> Result<()> {
        for look in 0.. {
            let rows = self.query("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'").await?.concat();
            let committed = match &*rows {
                [_, file, _, offset] => offset.parse().ok().map(|offset| Position::new(&**file, offset)),
                _ => None,
            };
            if committed.ok_or_else(|| lacks("Binlog_snapshot_position"))? >= *end {
                break;
            }
            pause(look).await;
        }
        Ok(())
    }

    /// A session owns its GTID from the write to the binlog until the engines have committed.
    async fn wait_for_owned_gtids(&mut self) -> Result<()> {
        let mut awaited = self.owned_gtids().await?;
        for look in 0.. {
            if awaited.is_empty() {
                break;
            }
            pause(look).await;
            let owned = self.owned_gtids().await?;
            awaited.retain(|gtid| owned.contains(gtid));
        }
        Ok(())
    }

    /// Each as `number#thread`.
    async fn owned_gtids(&mut self) -> Result<Vec<String>> {
        let [owned] = self.query_row("SELECT @@global.gtid_owned").await?;
        Ok(owned
            .split([',', ':'])
            .filter(|part| part.contains('#'))
            .map(|part| part.trim().to_owned())
            .collect())
    }

    /// Transactions without a GTID are only counted over that same span. They commit in the binlog's
    /// order, so those under way are its last: it is enough that as many have been logged after `end`.
    async fn wait_for_anonymous(&mut self, end: &Position, node: &Arc<SourceSettings>) -> Result<()> {
        let (mut counted_to, mut later) = (end.clone(), 0);
        for look in 0.. {
            let [_, ongoing] =
                self.query_row("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'").await?;
            let ongoing: u64 = ongoing.parse().map_err(|_| lacks("Ongoing_anonymous_transaction_count"))?;
            if ongoing <= later {
                break;
            }
            pause(look).await;
            if look >= LOOKS_BEFORE_COUNTING
                && let now = self.binlog_end().await?
                && now > counted_to
                && self.query_row("SELECT @@global.binlog_order_commits").await? == ["1"]
            {
                let log = Log::Server(node.clone());
                let count = log.read_stretch(&counted_to, &now, |located| {
                    later += u64::from(located.kind == Kind::GroupStart);
                    Ok(false)
                });
                count.await?;
                counted_to = now;
            }
        }
        Ok(())
    }
}

fn lacks(variable: &str) -> Error {
    Error::definite(format_args!(
        "the server does not show {variable}, without which a snapshot cannot know what is committed"
    ))
}
