//! Health checks, which blacklist and restore nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tracing::Instrument;

use super::Pool;
use super::roster::{Site, Witness};
use crate::link::Connection;
use crate::{Error, Result};

/// However short the interval, a busy server is given this long to answer.
const LEAST_TIMEOUT: Duration = Duration::from_secs(5);

impl Pool {
    pub fn has_checks(&self) -> bool {
        self.settings.pool.checks.enabled.unwrap_or(self.settings.is_pooled())
    }

    /// Checks the nodes for ever, each on a fresh connection. It returns at once if checks are off.
    pub async fn check_health(&self) {
        let (checks, mut last_recovery) = (&self.settings.pool.checks, Instant::now());
        while self.has_checks() {
            let recovers = last_recovery.elapsed() >= checks.recovery_interval;
            if recovers {
                last_recovery = Instant::now();
            }
            let mut round = JoinSet::new();
            for member in self.roster.borrow().members.iter().filter(|it| recovers || !it.is_blacklisted()) {
                let (pool, site) = (self.clone(), member.site.clone());
                let check = async move {
                    pool.record(&site, Witness::Check, check(&site).await.err().as_ref());
                };
                round.spawn(check.in_current_span());
            }
            round.join_all().await;
            tokio::time::sleep(checks.interval).await;
        }
    }
}

async fn check(site: &Arc<Site>) -> Result<()> {
    let settings = &site.settings;
    let check = async {
        let mut connection = Connection::open(settings).await?;
        // Canal's users put a heartbeat's INSERT here, which would make a replica diverge.
        if let Some(sql) = settings.pool.checks.sql.as_ref().filter(|_| site.users() > 0) {
            let failed = |error: Error| error.context(format_args!("the check fails on {}", site.address()));
            connection.query(sql).await.map_err(failed)?;
        }
        connection.close().await;
        Ok(())
    };
    let timeout = settings.pool.checks.interval.max(LEAST_TIMEOUT).min(settings.timeout);
    tokio::time::timeout(timeout, check).await.unwrap_or_else(|_| {
        Err(Error::transient(format_args!("{} has not answered a check in {timeout:?}", site.address())))
    })
}
