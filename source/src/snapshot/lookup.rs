//! Runs a target's own SELECTs on the server that its stream reads, once they can see what the stream has seen.

use std::sync::Arc;

use canal_binlog::{Cursor, Malformed};
use canal_common::Waits;
use canal_schema::{Catalog, Kind, TableName};

use super::chunk::Readers;
use crate::link::Connection;
use crate::position_watch::ConnectedServer;
use crate::{Error, Pool, Result, ServerIdentity, SourceSettings};

/// Text comes in UTF-8, times are in the server's own zone as for any client, and GROUP_CONCAT is cut off only past
/// what a target takes. A far higher limit overflows in MySQL 5.7, which then keeps 256 bytes.
const SESSION: &str = "SET character_set_results = utf8mb4, time_zone = DEFAULT, group_concat_max_len = 110000000, \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1";

/// After an error, or after dropping one of its futures, it is of no more use.
pub struct Lookup {
    readers: Arc<Readers>,
    /// `None` only while it is dropped.
    connection: Option<Connection>,
}

/// The type of a column in a result. It tells no lengths, scales or labels.
pub struct ResultColumn {
    pub kind: Kind,
    pub is_unsigned: bool,
}

impl ResultColumn {
    fn read(definition: &[u8]) -> std::result::Result<Self, Malformed> {
        const BINARY: u16 = 63;
        const UNSIGNED: u16 = 0x20;
        const ENUM_OR_SET: u16 = 0x900;
        let mut data = Cursor(definition);
        // Six names, and the length of the rest.
        (0..6).try_for_each(|_| data.packed_bytes().map(drop))?;
        data.u8()?;
        let (charset, length, code, flags) = (data.u16()?, data.u32()?, data.u8()?, data.u16()?);
        let kind = match code {
            1 | 2 | 3 | 9 => Kind::Int,
            8 => Kind::BigInt,
            0 | 246 => Kind::Decimal { precision: 0, scale: 0 },
            4 => Kind::Float,
            5 => Kind::Double,
            7 => Kind::Timestamp { precision: 0 },
            10 | 14 => Kind::Date,
            11 => Kind::Time { precision: 0 },
            12 => Kind::DateTime { precision: 0 },
            13 => Kind::Year,
            16 => Kind::Bit { bits: length.min(64) as u8 },
            242 => Kind::Vector { dimensions: 0 },
            245 => Kind::Json,
            255 => Kind::Geometry,
            _ if flags & ENUM_OR_SET != 0 => Kind::Enum { labels: Vec::new() },
            // A bare NULL has that charset too.
            _ if charset == BINARY && code != 6 => Kind::Blob { length_bytes: 4 },
            _ => Kind::Text { length_bytes: 4 },
        };
        Ok(Self { kind, is_unsigned: flags & UNSIGNED != 0 })
    }
}

impl Lookup {
    /// Connects to `server`, or with none to the first node that answers. `waits` is told when a commit takes long.
    pub async fn open(pool: &Pool, server: Option<&ServerIdentity>, waits: &Waits) -> Result<Self> {
        if let Some(server) = server {
            let left =
                || Error::transient(format_args!("{} is no longer a node of the source", server.address()));
            return Self::on(&pool.settings_at(&server.address()).ok_or_else(left)?.pinned_to(server), waits)
                .await;
        }
        let mut round = pool.round(None, None).await;
        while let Some(lease) = round.next() {
            if let Some(lookup) = round.judge(&lease, Self::on(lease.settings(), waits).await) {
                return Ok(lookup);
            }
        }
        Err(round.into_error())
    }

    async fn on(node: &SourceSettings, waits: &Waits) -> Result<Self> {
        let first = Connection::open(node).await?;
        let facts = first.facts.clone();
        first.close().await;
        let server = ConnectedServer { node: node.pinned_to(&facts.identity), facts, waits: waits.clone() };
        let readers = Readers::new(server.into());
        let mut connection = readers.take().await?;
        connection.query(SESSION).await?;
        Ok(Self { readers, connection: Some(connection) })
    }

    fn connection(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("it is there until the drop")
    }

    pub fn server(&self) -> &ServerIdentity {
        &self.readers.server.facts.identity
    }

    /// Returns once a SELECT sees all that is in the binlog now.
    pub async fn catch_up(&mut self) -> Result<()> {
        self.readers.clone().wait_until_visible(self.connection()).await.map(drop)
    }

    /// Those of these tables that exist, as they are now.
    pub async fn definitions(&mut self, names: &[TableName]) -> Result<Catalog> {
        let mut catalog = Catalog::default();
        self.connection().read_tables(&mut catalog, names).await?;
        Ok(catalog)
    }

    /// The columns that `sql`, which has no LIMIT, would give.
    pub async fn describe(&mut self, sql: &str) -> Result<Vec<ResultColumn>> {
        let (packets, mut columns) = (&mut self.connection().packets, Vec::new());
        packets.send(format!("{sql} LIMIT 0").as_bytes()).await?;
        for _ in 0..Cursor(&packets.reply().await?).packed()? {
            columns.push(ResultColumn::read(&packets.reply().await?)?);
        }
        // The packet that ends them.
        packets.reply().await?;
        packets.read_rows(|_| Ok(true)).await?;
        Ok(columns)
    }

    /// Shows `visit` each row as the text protocol has it.
    pub async fn select(&mut self, sql: &str, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let packets = &mut self.connection().packets;
        packets.select(sql).await?;
        packets.read_rows(|packet| visit(packet).map(|()| true)).await.map(drop)
    }
}

impl Drop for Lookup {
    fn drop(&mut self) {
        if let (Ok(runtime), Some(connection)) =
            (tokio::runtime::Handle::try_current(), self.connection.take())
        {
            runtime.spawn(connection.close());
        }
    }
}
