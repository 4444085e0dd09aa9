//! Events that carry SQL text.

use std::borrow::Cow;

use canal_charset::Charset;
use canal_schema::has_server_layout;

use crate::compression::inflate;
use crate::control::utf8;
use crate::event::code;
use crate::value::decimal;
use crate::{Cursor, Event, Format, Malformed, Result, Status};

/// A statement as the server ran it.
#[derive(Debug)]
pub struct Query<'a> {
    pub thread_id: u32,
    /// The statement, in its client's charset.
    pub sql: Cow<'a, [u8]>,
    /// The error that the statement ended with, or 0.
    pub error: u16,
    pub uses_temporary_table: bool,
    database: &'a [u8],
    status: &'a [u8],
}

impl<'a> Query<'a> {
    #[inline(always)]
    pub fn parse(event: &Event<'a>) -> Result<Self> {
        let mut data = Cursor(event.body);
        let (thread_id, _seconds, database_len, error) = (data.u32()?, data.u32()?, data.u8()?, data.u16()?);
        let status_len = data.u16()?;
        if event.header.code == code::EXECUTE_LOAD_QUERY {
            data.take(13)?;
        }
        let (status, database, _nul) =
            (data.take(status_len.into())?, data.take(database_len.into())?, data.u8()?);
        let sql = match event.header.code {
            code::MARIADB_COMPRESSED_QUERY => inflate(data.0)?,
            _ => data.0.into(),
        };
        Ok(Self {
            thread_id,
            sql,
            error,
            database,
            status,
            uses_temporary_table: event.header.uses_temporary_table(),
        })
    }

    /// The default database, or nothing.
    pub fn database(&self) -> Result<&'a str> {
        utf8(self.database)
    }

    pub fn text(&self, status: &Status) -> Cow<'_, str> {
        // Pasted UTF-8 is common from clients that claim latin1, and is not valid in a wider charset.
        let is_rewritten = |client: Charset| {
            self.has_server_layout(status) && (client.max_len() > 1 || !self.may_be_pasted())
        };
        match status.client_charset {
            Some(client) if client != Charset::BINARY && !is_rewritten(client) => client.decode(&self.sql),
            _ => String::from_utf8_lossy(&self.sql),
        }
    }

    /// What the server writes itself is in UTF-8 with backslash escapes, whatever the session says.
    fn has_server_layout(&self, status: &Status) -> bool {
        self.sql.starts_with(b"CREATE ")
            && str::from_utf8(&self.sql).is_ok_and(|sql| has_server_layout(sql, status.sql_mode))
    }

    /// SHOW CREATE TABLE has the same layout, and always names the charset.
    fn may_be_pasted(&self) -> bool {
        let sql = String::from_utf8_lossy(&self.sql);
        let is_marked = self.uses_temporary_table
            || sql.ends_with(" START TRANSACTION")
            || sql.contains("(\n  `my_row_id` ");
        sql.contains(" DEFAULT CHARSET=") && !is_marked
    }

    /// `format` is that of the event's file.
    pub fn status(&self, format: Format) -> Status {
        const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
        let mut status = Status::parse(self.status, format);
        if status.sql_mode & NO_BACKSLASH_ESCAPES != 0
            && self.has_server_layout(&status)
            && !self.may_be_pasted()
        {
            status.sql_mode &= !NO_BACKSLASH_ESCAPES;
        }
        status
    }
}

/// The thread of an event of kind `Query`, if that is a plain BEGIN.
#[inline(always)]
pub fn begin(event: &Event<'_>) -> Option<u32> {
    if event.header.code != code::QUERY {
        return None;
    }
    Query::parse(event).ok().filter(|query| *query.sql == *b"BEGIN").map(|query| query.thread_id)
}

/// The text of an event of kind `Annotation`, and whether Canal names a table for it.
pub fn annotation(event: &Event<'_>) -> Result<(String, bool)> {
    let mut data = Cursor(event.body);
    let text = match event.header.code {
        // The length byte overflows, so the text runs to the event's end.
        code::ROWS_QUERY => data.u8().map(|_| String::from_utf8_lossy(data.0).into_owned())?,
        code::INTVAR => {
            format!("SET {} = {}", if data.u8()? == 1 { "LAST_INSERT_ID" } else { "INSERT_ID" }, data.u64()?)
        }
        code::RAND => format!("SET SESSION rand_seed1 = {} , rand_seed2 = {}", data.u64()?, data.u64()?),
        code::USER_VAR => {
            format!("SET @{} := {}", String::from_utf8_lossy(data.prefixed(4)?), user_value(data)?)
        }
        _ => String::from_utf8_lossy(data.0).into_owned(),
    };
    Ok((text, event.header.code == code::ROWS_QUERY))
}

fn user_value(mut data: Cursor<'_>) -> Result<String> {
    if data.u8()? != 0 {
        return Ok("NULL".to_owned());
    }
    let (kind, collation, mut value) = (data.u8()?, data.u32()?, Cursor(data.prefixed(4)?));
    Ok(match kind {
        0 => {
            let charset = u16::try_from(collation).ok().and_then(Charset::from_collation_id);
            sql_string(&charset.unwrap_or(Charset::BINARY).decode(value.0))
        }
        1 => format!("{:?}", f64::from_bits(value.u64()?)),
        2 if data.u8() == Ok(1) => value.u64()?.to_string(),
        2 => value.u64()?.cast_signed().to_string(),
        4 => {
            let mut text = Vec::new();
            decimal::write_described(value, &mut text)?;
            String::from_utf8_lossy(&text).into_owned()
        }
        _ => return Err(Malformed("a user variable has an unknown type")),
    })
}

pub(crate) fn sql_string(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}
