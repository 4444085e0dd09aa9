//! A connection to MySQL or MariaDB.
//!
//! Its session is not strict, since a source's table can hold values that strict mode refuses. What the server
//! has to change then gives a warning, which counts as a refusal.

use std::sync::Arc;
use std::time::Duration;

use canal_binlog::{Format, recycled};
use canal_model::sql::quote_text;
use canal_model::{ErrorKind, ServerIdentity};
use canal_mysql::{Account, Outcome, Packets, fields};
use canal_schema::{Catalog, Collation, Definition, TableName};
use futures::future::BoxFuture;

use super::dialect::MySql;
use crate::cells::Cell;
use crate::dialect::Dialect;
use crate::link::{Described, Facts, Link, Visit, columns};
use crate::{Failure, Job, Result};

/// A shutdown, a full disk, a server that is read-only or not ready, a lock wait, a deadlock, a failed commit, KILL,
/// and DDL that has overtaken a transaction.
const PASSING_ERRORS: [u16; 15] =
    [1053, 1021, 1114, 1290, 1836, 1047, 1205, 1213, 1180, 3101, 1317, 1927, 3169, 4031, 1412];
/// Of statements in a binlog, of the optimizer's memory, of indexes that it cannot use, and of deprecated charsets.
const HARMLESS_WARNINGS: [&str; 5] = ["1592", "3170", "1739", "4188", "1287"];
const DATA_TRUNCATED: &str = "1265";
const NO_SUCH_TABLE: [u16; 3] = [1146, 1049, 1051];
const NO_SUCH_THREAD: u16 = 1094;
const ACCESS_DENIED: [u16; 3] = [1044, 1142, 1143];
/// A connection's silence is watched from outside.
const NO_TIMEOUT: Duration = Duration::from_hours(24 * 365);

struct MySqlLink {
    packets: Packets,
    dialect: Arc<MySql>,
}

fn failure(error: canal_model::Error) -> Failure {
    match error.kind {
        ErrorKind::Refused(code) if !PASSING_ERRORS.contains(&code) => Failure::Refused(error.to_string()),
        _ => Failure::Transient(error.to_string()),
    }
}

async fn outcome(packets: &mut Packets, sql: &[u8]) -> canal_model::Result<Outcome> {
    packets.send(sql).await?;
    packets.outcome().await
}

async fn query(packets: &mut Packets, sql: &str) -> Result<Vec<Vec<String>>> {
    Ok(outcome(packets, sql.as_bytes()).await.map_err(failure)?.rows)
}

pub(crate) async fn log_in(job: &Job) -> Result<(Box<dyn Link>, Facts)> {
    let target = &job.target;
    let account = Account {
        address: &target.address,
        tls: &target.tls,
        user: &target.user,
        password: &target.password,
        database: None,
        timeout: job.timeout,
        destination: &job.destination,
        privileges: "; `canal check` lists the privileges that the account needs",
    };
    let mut packets = canal_mysql::log_in(&account).await.map_err(failure)?;
    packets.set_timeout(NO_TIMEOUT);
    let about =
        "SELECT @@version, @@lower_case_table_names, @@max_allowed_packet, @@server_id, CONNECTION_ID()";
    let [version, folds, max_packet, server_id, id] = columns(query(&mut packets, about).await?.pop())?;
    let Format { mariadb, version: number, .. } = Format::of_server(&version);
    let server = canal_schema::Dialect { mariadb, version: number, fold_names: folds != "0" };
    if number < if mariadb { 100202 } else { 50709 } {
        return Err(Failure::Definite(format!(
            "the target is {version}; it must be MySQL 5.7 or MariaDB 10.2, or later"
        )));
    }
    let no_limit = if mariadb { "max_statement_time" } else { "max_execution_time" };
    let setup = format!(
        "SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00', autocommit = 1, foreign_key_checks = 0, \
         sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', sql_notes = 1, sql_safe_updates = 0, \
         sql_auto_is_null = 0, sql_quote_show_create = 1, sql_select_limit = 18446744073709551615, {no_limit} = 0, \
         wait_timeout = 2147483, net_write_timeout = 600, innodb_lock_wait_timeout = 3600"
    );
    query(&mut packets, &setup).await?;
    query(&mut packets, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
    let uid = format!("SHOW GLOBAL VARIABLES LIKE '{}'", if mariadb { "server_uid" } else { "server_uuid" });
    let uid = query(&mut packets, &uid).await?.concat().pop().unwrap_or_default();
    let name = if mariadb && number >= 101001 { "FULL_COLLATION_NAME" } else { "COLLATION_NAME" };
    let names = format!("SELECT {name} FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY");
    let names = query(&mut packets, &names).await?.concat().into_iter();
    let is_word = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let collations = names.filter(is_word).map(|name| (Collation::from_name(&name), name)).collect();

    let dialect = Arc::new(MySql { server, max_packet: max_packet.parse().unwrap_or(4 << 20), collations });
    let (host, port) = (target.address.host.clone(), target.address.port);
    let facts = Facts {
        dialect: dialect.clone(),
        product: if mariadb { version } else { format!("MySQL {version}") },
        identity: Some(ServerIdentity { host, port, id: server_id.parse().unwrap_or(0), uid }),
        working_query: format!(
            "SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = {} AND COMMAND = 'Query' AND IFNULL(STATE, '') \
             NOT IN ('Sending to client', 'Writing to net')",
            id.parse::<u64>().unwrap_or(0)
        ),
    };
    Ok((Box::new(MySqlLink { packets, dialect }), facts))
}

impl MySqlLink {
    async fn check_warnings(&mut self, count: usize, mut invalid_labels: usize) -> Result {
        let shown = query(&mut self.packets, "SHOW WARNINGS").await?;
        if shown.len() < count {
            return Err(Failure::Refused(format!(
                "it has given {count} warnings, of which it shows {}",
                shown.len()
            )));
        }
        for warning in shown {
            let [_, code, message] = columns(Some(warning))?;
            match &*code {
                DATA_TRUNCATED if invalid_labels > 0 => invalid_labels -= 1,
                _ if HARMLESS_WARNINGS.contains(&&*code) => {}
                _ => return Err(Failure::Refused(format!("{message} (error {code})"))),
            }
        }
        Ok(())
    }

    /// `None` if the server refuses it with one of `codes`.
    async fn unless(&mut self, codes: &[u16], sql: &str) -> Result<Option<Outcome>> {
        match outcome(&mut self.packets, sql.as_bytes()).await {
            Err(error) if error.is_refusal(codes) => Ok(None),
            other => other.map(Some).map_err(failure),
        }
    }

    /// The server tests privileges before it looks for the table.
    async fn is_denied(&mut self, sql: &str) -> Result<bool> {
        match outcome(&mut self.packets, sql.as_bytes()).await {
            Err(error) if matches!(error.kind, ErrorKind::Refused(_)) => Ok(error.is_refusal(&ACCESS_DENIED)),
            other => other.map(|_| false).map_err(failure),
        }
    }
}

impl Link for MySqlLink {
    fn execute<'a>(&'a mut self, sql: &'a [u8], invalid_labels: usize) -> BoxFuture<'a, Result<u64>> {
        Box::pin(async move {
            if sql.len() > self.dialect.max_statement_bytes() {
                return Err(Failure::Refused(format!(
                    "its statement takes {} bytes; raise the target's max_allowed_packet above that",
                    sql.len()
                )));
            }
            let done = outcome(&mut self.packets, sql).await.map_err(failure)?;
            if done.warnings > 0 {
                self.check_warnings(done.warnings.into(), invalid_labels).await?;
            }
            Ok(done.affected_rows)
        })
    }

    fn run<'a>(&'a mut self, sql: &'a str) -> BoxFuture<'a, Result> {
        Box::pin(async { query(&mut self.packets, sql).await.map(drop) })
    }

    fn select<'a>(&'a mut self, sql: &'a [u8], visit: Visit<'a>) -> BoxFuture<'a, Result> {
        Box::pin(async {
            self.packets.select(sql).await.map_err(failure)?;
            let mut room = Vec::<Cell<'_>>::new();
            let show = |packet: &[u8]| {
                let mut cells = recycled(std::mem::take(&mut room));
                for cell in fields(packet) {
                    cells.push(cell?);
                }
                visit(&cells);
                room = recycled(cells);
                Ok(true)
            };
            self.packets.read_rows(show).await.map(drop).map_err(failure)
        })
    }

    fn describe<'a>(&'a mut self, name: &'a TableName) -> BoxFuture<'a, Result<Option<Described>>> {
        Box::pin(async move {
            let show = format!("SHOW CREATE TABLE {}", self.dialect.table(name));
            let Some(shown) = self.unless(&NO_SUCH_TABLE, &show).await? else { return Ok(None) };
            let (server, mut catalog) = (self.dialect.server, Catalog::default());
            let stored = TableName::new(server.fold(&name.database), server.fold(&name.table));
            catalog.define(&stored, shown.rows.concat().get(1).map_or("", String::as_str), server);
            let about = format!(
                "SELECT t.TABLE_COMMENT, e.TRANSACTIONS FROM information_schema.TABLES t LEFT JOIN \
                 information_schema.ENGINES e ON e.ENGINE = t.ENGINE WHERE t.TABLE_SCHEMA = {} AND t.TABLE_NAME = {}",
                quote_text(&stored.database),
                quote_text(&stored.table)
            );
            let [comment, has_transactions] = columns(query(&mut self.packets, &about).await?.pop())?;
            match catalog.table(&stored) {
                Some(Definition::Known(table)) if has_transactions == "YES" => {
                    Ok(Some(Described { table: (**table).clone(), comment, has_foreign_keys: false }))
                }
                Some(Definition::Unknown(reason)) => Err(Failure::Definite(format!(
                    "the columns of the target's {name} are not known, since {reason}"
                ))),
                _ => Err(Failure::Definite(format!(
                    "the target's {name} is no table that has transactions; make it an InnoDB table"
                ))),
            }
        })
    }

    fn has_database<'a>(&'a mut self, name: &'a str) -> BoxFuture<'a, Result<bool>> {
        let name = quote_text(&self.dialect.server.fold(name));
        let sql =
            format!("SELECT 1 FROM information_schema.SCHEMATA WHERE CAST(SCHEMA_NAME AS BINARY) = {name}");
        Box::pin(async move { Ok(!query(&mut self.packets, &sql).await?.is_empty()) })
    }

    fn take_over<'a>(&'a mut self, name: &'a str) -> BoxFuture<'a, Result> {
        Box::pin(async move {
            let name = self.dialect.text(name);
            // A connection that is ended keeps its lock until it has rolled back.
            while query(&mut self.packets, &format!("SELECT GET_LOCK({name}, 0.05)")).await?.concat() != ["1"]
            {
                let holder =
                    query(&mut self.packets, &format!("SELECT IS_USED_LOCK({name})")).await?.concat();
                if let Some(id) = holder.first().and_then(|id| id.parse::<u64>().ok()) {
                    self.unless(&[NO_SUCH_THREAD], &format!("KILL {id}")).await?;
                }
            }
            Ok(())
        })
    }

    fn suspend_foreign_keys(&mut self) -> BoxFuture<'_, Result> {
        // The session has them off from the start.
        Box::pin(async { Ok(()) })
    }

    fn missing_grants<'a>(
        &'a mut self,
        name: &'a TableName,
        present: Option<&'a Described>,
    ) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async move {
            let (table, absent) =
                (self.dialect.table(name), format!("canal_absent_{:x}", fastrand::u128(..)));
            let absent = self.dialect.table(&TableName::new(&*name.database, absent));
            let first = present.and_then(|it| it.table.columns.first());
            let column = self.dialect.quote(first.map_or("c", |column| &column.name));
            let prepared = |sql: String| format!("PREPARE probe FROM {}", self.dialect.text(&sql));
            let mut probes = vec![
                ("SELECT", prepared(format!("SELECT 1 FROM {table}"))),
                ("INSERT", prepared(format!("INSERT INTO {table} () VALUES ()"))),
                ("UPDATE", prepared(format!("UPDATE {table} SET {column} = DEFAULT"))),
                ("DELETE", prepared(format!("DELETE FROM {table}"))),
            ];
            if present.is_none_or(Described::is_own) {
                probes.push(("CREATE", prepared(format!("CREATE TABLE {absent} (c INT)"))));
                probes.push(("ALTER", format!("ALTER TABLE {absent} COMMENT = ''")));
                probes.push(("DROP", format!("DROP TABLE {absent}")));
            }
            let mut missing = Vec::new();
            for (privilege, sql) in probes {
                missing.extend(self.is_denied(&sql).await?.then_some(privilege));
            }
            let [account] = columns(query(&mut self.packets, "SELECT CURRENT_USER()").await?.pop())?;
            let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
            let [database, user, host] = [&*name.database, user, host].map(|it| self.dialect.quote(it));
            let grant = format!("GRANT {} ON {database}.* TO {user}@{host}", missing.join(", "));
            Ok(Vec::from_iter((!missing.is_empty()).then_some(grant)))
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(self.packets.close())
    }
}
