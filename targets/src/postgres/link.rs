//! A connection to PostgreSQL.

use std::sync::Arc;

use bytes::Bytes;
use canal_binlog::recycled;
use canal_schema::{Generated, Key, KeyKind, KeyPart, TableName};
use canal_tls::SslMode;
use futures::future::BoxFuture;
use futures::{SinkExt, TryStreamExt};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::dialect::Postgres;
use super::{text, types};
use crate::cells::Cell;
use crate::dialect::Dialect;
use crate::link::{Described, Facts, Link, Pieces, Visit, columns, query};
use crate::stable_id::stable_id;
use crate::{Failure, Job, Result};

/// The starts of the codes for the connection, a deadlock, a lack of resources, a shutdown, I/O, a lock that is
/// not free, and a server that is read-only.
const PASSING_ERRORS: [&str; 8] = ["08", "40", "53", "57", "58", "55P03", "25006", "25P03"];
const SETUP: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = postgres; \
    SET standard_conforming_strings = on; SET extra_float_digits = 3; SET bytea_output = hex; \
    SET client_min_messages = error; SET statement_timeout = 0; SET lock_timeout = 0; \
    SET idle_in_transaction_session_timeout = 0; SET default_transaction_isolation = 'read committed'; SET jit = off";
/// The client by itself reads only 8 KiB at a time.
const READ_BYTES: usize = 128 << 10;

struct PostgresLink {
    client: Client,
    connection: AbortOnDropHandle<()>,
}

/// It leaves out the server's detail, which quotes whole rows.
fn failure(error: tokio_postgres::Error) -> Failure {
    let Some(refusal) = error.as_db_error() else {
        let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}")).unwrap_or_default();
        return Failure::Transient(format!("{error}{cause}"));
    };
    let code = refusal.code().code();
    let remedy = if code.starts_with("28") { "; check the user and the password" } else { "" };
    let message = format!("{} (error {code}){remedy}", refusal.message());
    // IF NOT EXISTS fails in these ways while another session creates the same schema or table.
    let is_race =
        matches!(code, "42P06" | "42710") || code == "23505" && refusal.schema() == Some("pg_catalog");
    let is_passing = is_race || PASSING_ERRORS.iter().any(|start| code.starts_with(start));
    if is_passing { Failure::Transient(message) } else { Failure::Refused(message) }
}

fn as_text(sql: &[u8]) -> Result<&str> {
    str::from_utf8(sql)
        .map_err(|_| Failure::Refused("a binary value is no text; make its column a bytea".to_owned()))
}

pub(crate) async fn log_in(job: &Job) -> Result<(Box<dyn Link>, Facts)> {
    let (target, mut config) = (&job.target, Config::new());
    config.user(&target.user).dbname(target.database.as_ref().unwrap_or(&target.user));
    config.password(target.password.expose()).application_name(format!("canal {}", job.destination));
    config.ssl_mode(match target.tls.mode {
        SslMode::Disabled => tokio_postgres::config::SslMode::Disable,
        SslMode::Preferred => tokio_postgres::config::SslMode::Prefer,
        _ => tokio_postgres::config::SslMode::Require,
    });
    let lost = |error: std::io::Error| Failure::Transient(error.to_string());
    let socket = TcpStream::connect((&*target.address.host, target.address.port)).await.map_err(lost)?;
    canal_common::tune_socket(&socket).map_err(lost)?;
    let mut tls = MakeRustlsConnect::new(canal_tls::client_config(&target.tls).await?);
    let tls = MakeTlsConnect::<BufReader<TcpStream>>::make_tls_connect(&mut tls, &target.address.host);
    let tls = tls.map_err(|error| Failure::Transient(error.to_string()))?;
    let (client, connection) =
        config.connect_raw(BufReader::with_capacity(READ_BYTES, socket), tls).await.map_err(failure)?;
    // Its errors also reach the client's calls.
    let connection = AbortOnDropHandle::new(tokio::spawn(async { drop(connection.await) }));

    let mut link = PostgresLink { client, connection };
    let about =
        "SELECT current_setting('server_version'), current_setting('server_version_num'), pg_backend_pid()";
    let [version, number, id] = columns(query(&mut link, about).await?.pop())?;
    if number.parse::<u32>().is_ok_and(|number| number < 120_000) {
        return Err(Failure::Definite(format!("the target is PostgreSQL {version}; it must be 12 or later")));
    }
    link.run(SETUP).await?;
    let facts = Facts {
        dialect: Arc::new(Postgres),
        product: format!("PostgreSQL {version}"),
        identity: None,
        working_query: format!(
            "SELECT 1 FROM pg_stat_activity WHERE pid = {} AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'",
            id.parse::<u64>().unwrap_or(0)
        ),
    };
    Ok((Box::new(link), facts))
}

impl PostgresLink {
    async fn is_true(&mut self, test: &str) -> Result<bool> {
        Ok(query(self, &format!("SELECT {test}")).await?.concat() == ["t"])
    }

    async fn indexes(&mut self, table: &str) -> Result<Vec<Key>> {
        let sql = format!(
            "SELECT i.relname, x.indisprimary, x.indisunique, x.indpred IS NULL AND x.indimmediate, a.attname \
             FROM pg_index x JOIN pg_class i ON i.oid = x.indexrelid \
             CROSS JOIN unnest(x.indkey) WITH ORDINALITY k(number, place) \
             LEFT JOIN pg_attribute a ON a.attrelid = x.indrelid AND a.attnum = k.number \
             WHERE x.indrelid = {table} AND k.place <= x.indnkeyatts ORDER BY i.relname, k.place"
        );
        let mut keys = Vec::<Key>::new();
        for row in query(self, &sql).await? {
            let [name, is_primary, is_unique, is_plain, column] = columns(Some(row))?;
            let kind = match (&*is_primary, &*is_unique) {
                ("t", _) => KeyKind::Primary,
                (_, "t") => KeyKind::Unique,
                _ => KeyKind::Plain,
            };
            // As a hashed key of MariaDB's, a partial or deferred one cannot be relied on to find a row.
            let new = Key { hashed: is_plain != "t", ..Key::new(name, kind, Vec::new()) };
            let mut key = keys.pop_if(|last| last.name == new.name).unwrap_or(new);
            key.parts.push(KeyPart { column: Some(column).filter(|name| !name.is_empty()), prefix: None });
            keys.push(key);
        }
        Ok(keys)
    }
}

impl Link for PostgresLink {
    fn execute<'a>(&'a mut self, sql: &'a [u8], _: usize) -> BoxFuture<'a, Result<u64>> {
        Box::pin(async {
            let messages = self.client.simple_query(as_text(sql)?).await.map_err(failure)?;
            Ok(if let Some(SimpleQueryMessage::CommandComplete(rows)) = messages.last() { *rows } else { 0 })
        })
    }

    fn run<'a>(&'a mut self, sql: &'a str) -> BoxFuture<'a, Result> {
        Box::pin(async { self.client.batch_execute(sql).await.map_err(failure) })
    }

    fn select<'a>(&'a mut self, sql: &'a [u8], visit: Visit<'a>) -> BoxFuture<'a, Result> {
        Box::pin(async {
            let sql = format!("COPY ({}) TO STDOUT", as_text(sql)?);
            let mut lines = std::pin::pin!(self.client.copy_out(&sql).await.map_err(failure)?);
            let mut room = Vec::<Cell<'_>>::new();
            // The server sends each row as a message of its own.
            while let Some(line) = lines.try_next().await.map_err(failure)? {
                if memchr::memchr(b'\\', &line).is_some() {
                    let values: Vec<_> = text::read_copied(&line).collect();
                    visit(&values.iter().map(Option::as_deref).collect::<Vec<_>>());
                    continue;
                }
                let mut cells = recycled(room);
                cells.extend(text::split_copied(&line).map(Some));
                visit(&cells);
                room = recycled(cells);
            }
            Ok(())
        })
    }

    fn copy<'a>(&'a mut self, columns: &'a str, rows: Pieces<'a>) -> BoxFuture<'a, Result> {
        Box::pin(async move {
            let sql = format!("COPY {columns} FROM STDIN");
            let mut sink = std::pin::pin!(self.client.copy_in(&sql).await.map_err(failure)?);
            // Dropping the sink at an error makes the server give up the COPY.
            for piece in rows {
                sink.send(Bytes::from(piece?)).await.map_err(failure)?;
            }
            sink.finish().await.map(drop).map_err(failure)
        })
    }

    fn describe<'a>(&'a mut self, name: &'a TableName) -> BoxFuture<'a, Result<Option<Described>>> {
        Box::pin(async move {
            let [schema, table] = [&name.database, &name.table].map(|it| Postgres.text(&Postgres.stored(it)));
            let sql = format!(
                "SELECT c.oid, c.relkind IN ('r', 'p'), obj_description(c.oid, 'pg_class'), c.relhastriggers AND EXISTS \
                 (SELECT FROM pg_constraint WHERE contype = 'f' AND c.oid IN (conrelid, confrelid)) \
                 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = {schema} AND c.relname = {table}"
            );
            let Some(row) = query(self, &sql).await?.pop() else { return Ok(None) };
            let [id, is_table, comment, has_foreign_keys] = columns(Some(row))?;
            if is_table != "t" {
                return Err(Failure::Definite(format!(
                    "the target's {name} is no table; rename it, or add a route"
                )));
            }
            let id = Postgres.text(&id);
            let mut described =
                Described { comment, has_foreign_keys: has_foreign_keys == "t", ..Described::default() };
            let sql = format!(
                "SELECT attname, format_type(atttypid, atttypmod), attnotnull, attgenerated FROM pg_attribute \
                 WHERE attrelid = {id} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
            );
            for row in query(self, &sql).await? {
                let [name, spelling, is_required, generated] = columns(Some(row))?;
                let mut column = types::column(&name, &spelling);
                column.nullable = is_required != "t";
                column.generated = if generated.is_empty() { Generated::No } else { Generated::Stored };
                described.table.columns.push(column);
            }
            described.table.keys = self.indexes(&id).await?;
            Ok(Some(described))
        })
    }

    fn has_database<'a>(&'a mut self, name: &'a str) -> BoxFuture<'a, Result<bool>> {
        let test = format!(
            "EXISTS (SELECT FROM pg_namespace WHERE nspname = {})",
            Postgres.text(&Postgres.stored(name))
        );
        Box::pin(async move { self.is_true(&test).await })
    }

    fn take_over<'a>(&'a mut self, name: &'a str) -> BoxFuture<'a, Result> {
        Box::pin(async move {
            let id = stable_id(&[name.as_bytes()]);
            let [high, low] =
                [&id[..7], &id[7..14]].map(|digits| u32::from_str_radix(digits, 16).unwrap_or(0));
            let end_holder = format!(
                "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = {high} \
                 AND objid = {low} AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            );
            while !self.is_true(&format!("pg_try_advisory_lock({high}, {low})")).await? {
                self.run(&format!("{end_holder}; SELECT pg_sleep(0.02)")).await?;
            }
            Ok(())
        })
    }

    fn suspend_foreign_keys(&mut self) -> BoxFuture<'_, Result> {
        self.run("SET LOCAL session_replication_role = replica")
    }

    fn missing_grants<'a>(
        &'a mut self,
        name: &'a TableName,
        present: Option<&'a Described>,
    ) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async move {
            let [user, database] =
                columns(query(self, "SELECT current_user, current_database()").await?.pop())?;
            let (user, schema) = (Postgres.quote(&user), Postgres.stored(&name.database));
            let mut needed = Vec::new();
            if !self.has_database(&name.database).await? {
                needed.push(("DATABASE", Postgres.quote(&database), database, "CREATE"));
            } else {
                let privileges =
                    ["USAGE"].into_iter().chain(present.is_none_or(Described::is_own).then_some("CREATE"));
                needed
                    .extend(privileges.map(|it| ("SCHEMA", Postgres.quote(&schema), schema.to_string(), it)));
            }
            let privileges =
                ["SELECT", "INSERT", "UPDATE", "DELETE"].into_iter().filter(|_| present.is_some());
            needed.extend(privileges.map(|it| ("TABLE", Postgres.table(name), Postgres.table(name), it)));
            let mut missing = Vec::new();
            for (kind, quoted, object, privilege) in needed {
                match self
                    .is_true(&format!("has_{kind}_privilege({}, '{privilege}')", Postgres.text(&object)))
                    .await
                {
                    Ok(true) => {}
                    Ok(false) | Err(Failure::Refused(_)) => {
                        missing.push(format!("GRANT {privilege} ON {kind} {quoted} TO {user}"))
                    }
                    Err(other) => return Err(other),
                }
            }
            Ok(missing)
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        let Self { client, connection } = *self;
        drop(client);
        Box::pin(async { drop(connection.await) })
    }
}
