//! One connection to the cluster's database, and the tables in it.

use std::str::FromStr;
use std::time::Duration;

use canal_model::sql::quote_name;
use canal_model::{CLUSTER_MARK, Error, Result};
use canal_mysql::{Account, Packets};

use crate::ClusterDatabase;

const FORMAT: u32 = 1;
const NO_SUCH_DATABASE: u16 = 1049;
const NO_SUCH_TABLE: u16 = 1146;

/// Their names are also in [`canal_model::is_cluster_table`].
const TABLES: [&str; 4] = [
    "canal_cluster_servers (
        session CHAR(32) NOT NULL PRIMARY KEY,
        address VARCHAR(300) NOT NULL,
        certificate VARCHAR(64) NOT NULL DEFAULT '',
        store VARCHAR(300) NOT NULL,
        is_settled BOOL NOT NULL DEFAULT 0,
        is_balancing BOOL NOT NULL DEFAULT 0,
        lease_millis BIGINT NOT NULL,
        renewals BIGINT NOT NULL DEFAULT 0,
        expires DATETIME(3) NOT NULL)",
    "canal_cluster_destinations (
        name VARBINARY(200) NOT NULL PRIMARY KEY,
        epoch BIGINT NOT NULL DEFAULT 0,
        nonce CHAR(32) NOT NULL DEFAULT '',
        session CHAR(32) NOT NULL DEFAULT '',
        address VARCHAR(300) NOT NULL DEFAULT '',
        successor CHAR(32) NOT NULL DEFAULT '',
        has_run BOOL NOT NULL DEFAULT 0,
        writes BIGINT NOT NULL DEFAULT 0,
        cursors LONGTEXT,
        history MEDIUMTEXT)",
    "canal_cluster_history (
        destination VARBINARY(200) NOT NULL,
        part VARCHAR(32) NOT NULL,
        bytes MEDIUMBLOB NOT NULL,
        PRIMARY KEY (destination, part))",
    "canal_cluster_format (version INT NOT NULL PRIMARY KEY)",
];

/// Tells a server from its replicas, and whether it is read-only, which an account with SUPER would not notice.
pub(crate) const SERVER: &str = "CONCAT_WS(' ', @@hostname, @@port, @@server_id), @@read_only";

pub(crate) struct Link {
    packets: Packets,
    server: String,
    /// The server, and when it started. While this stays the same, no write that was answered is lost.
    pub(crate) identity: String,
    pub(crate) is_read_only: bool,
    pub(crate) has_tables: bool,
}

pub(crate) fn number<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| Error::transient(format_args!("it gives {text:.40?} in place of a number")))
}

fn is_on(switch: &str) -> bool {
    !matches!(switch, "0" | "OFF")
}

pub(crate) fn read_only() -> Error {
    Error::transient("it is read-only; its address must lead to the writable primary")
}

impl Link {
    /// Changes nothing. `timeout` is how long the server may be silent.
    pub(crate) async fn open(database: &ClusterDatabase, timeout: Duration) -> Result<Self> {
        let account = Account {
            address: &database.address,
            tls: &database.tls,
            user: &database.user,
            password: &database.password,
            database: None,
            timeout,
            destination: "",
            privileges: "; grant the account SELECT, INSERT, UPDATE, DELETE and CREATE on that database",
        };
        let (packets, (server, identity)) = (canal_mysql::log_in(&account).await?, Default::default());
        let mut link = Self { packets, server, identity, is_read_only: false, has_tables: false };
        link.run(
            "SET NAMES utf8mb4, autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
             sql_safe_updates = 0, sql_select_limit = 18446744073709551615, innodb_lock_wait_timeout = 5",
        )
        .await?;
        link.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
        let [server, read_only] = link.row(&format!("SELECT {SERVER}")).await?;
        link.identity = format!("{server} {}", link.start_time().await?);
        link.server = server;
        link.is_read_only = is_on(&read_only);
        link.has_tables = match link.find_tables(&database.name).await {
            Err(error) if error.is_refusal(&[NO_SUCH_DATABASE, NO_SUCH_TABLE]) => false,
            found => found?,
        };
        Ok(link)
    }

    /// In seconds. It is exact when the clock shows the same before and after the uptime is read.
    async fn start_time(&mut self) -> Result<i64> {
        const NOW: &str = "SELECT UNIX_TIMESTAMP()";
        for _ in 0..10 {
            let [before] = self.row(NOW).await?;
            let [_, uptime] = self.row("SHOW GLOBAL STATUS LIKE 'Uptime'").await?;
            if self.row(NOW).await? == [before.clone()] {
                return Ok(number::<i64>(&before)?.wrapping_sub(number(&uptime)?));
            }
        }
        Err(Error::transient("it answers too slowly to tell when it started"))
    }

    async fn find_tables(&mut self, name: &str) -> Result<bool> {
        self.run(&format!("USE {}", quote_name(name))).await?;
        let [version] = self.row("SELECT IFNULL(MAX(version), 0) FROM canal_cluster_format").await?;
        match number(&version)? {
            0 => Ok(false),
            FORMAT => Ok(true),
            later => Err(Error::definite(format_args!(
                "a later release wrote its tables, in format {later}; run that release, or name another database"
            ))),
        }
    }

    /// Creates what is missing. The format's row comes last, and shows that all is there.
    pub(crate) async fn prepare(&mut self, name: &str) -> Result<()> {
        if self.is_read_only {
            return Err(read_only());
        }
        if self.has_tables {
            return Ok(());
        }
        let name = quote_name(name);
        // The statement would be logged even if it created nothing.
        if self.run(&format!("USE {name}")).await.is_err_and(|error| error.is_refusal(&[NO_SUCH_DATABASE])) {
            self.run(&format!("CREATE DATABASE {CLUSTER_MARK} IF NOT EXISTS {name}")).await?;
        }
        self.run(&format!("USE {name}")).await?;
        for table in TABLES {
            let options = "ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin";
            self.run(&format!("CREATE TABLE IF NOT EXISTS {table} {options}")).await?;
        }
        self.run(&format!("INSERT IGNORE INTO canal_cluster_format VALUES ({FORMAT})")).await?;
        self.has_tables = true;
        Ok(())
    }

    /// Takes the values of [`SERVER`]. A proxy can keep a connection open across a failover.
    pub(crate) fn check_server(&self, server: &str, is_read_only: &str) -> Result<()> {
        match (server == self.server, is_on(is_read_only)) {
            (true, false) => Ok(()),
            (true, true) => Err(read_only()),
            (false, _) => Err(Error::transient("another server answers on the same connection")),
        }
    }

    /// Returns how many rows it has changed.
    pub(crate) async fn run(&mut self, sql: &str) -> Result<u64> {
        self.packets.send(sql.as_bytes()).await?;
        Ok(self.packets.outcome().await?.affected_rows)
    }

    pub(crate) async fn rows<const N: usize>(&mut self, sql: &str) -> Result<Vec<[String; N]>> {
        self.packets.send(sql.as_bytes()).await?;
        let rows = self.packets.outcome().await?.rows.into_iter();
        rows.map(|row| row.try_into().map_err(|_| Error::transient("its answer has other columns"))).collect()
    }

    pub(crate) async fn row<const N: usize>(&mut self, sql: &str) -> Result<[String; N]> {
        self.rows(sql)
            .await?
            .pop()
            .ok_or_else(|| Error::transient(format_args!("it gives no answer to `{sql}`")))
    }

    pub(crate) async fn close(self) {
        self.packets.close().await;
    }
}
