//! Results that are too large to collect.

use canal_binlog::Cursor;

use crate::link::Connection;
use crate::{Result, SourceSettings};

const COM_QUERY: u8 = 3;

/// Sends a query, and reads as far as its first row.
pub(super) async fn select(connection: &mut Connection, sql: &str) -> Result<()> {
    let packets = &mut connection.packets;
    packets.command(COM_QUERY, sql.as_bytes()).await?;
    // The column definitions, and the packet that ends them.
    for _ in 0..=Cursor(&packets.reply().await?).packed()? {
        packets.reply().await?;
    }
    Ok(())
}

/// Shows `visit` each row until it says false. Returns whether the result has ended.
pub(super) async fn read_rows(
    connection: &mut Connection,
    mut visit: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<bool> {
    loop {
        while let Some((_, packet)) = connection.packets.next_packet() {
            match packet {
                [0xfe, _, _, _, _] => return Ok(true),
                [0xff, ..] => return Err(crate::link::refusal(packet)),
                _ if !visit(packet)? => return Ok(false),
                _ => {}
            }
        }
        connection.packets.fill().await?;
    }
}

/// Takes a result and throws it away: the speed that a copy is held against.
pub struct SelectMeter;

impl SelectMeter {
    /// Returns the number of rows.
    pub async fn run(settings: &SourceSettings, sql: &str) -> Result<u64> {
        let (mut connection, mut rows) = (Connection::open(settings).await?, 0);
        select(&mut connection, sql).await?;
        let count = |_: &[u8]| {
            rows += 1;
            Ok(true)
        };
        read_rows(&mut connection, count).await?;
        connection.close().await;
        Ok(rows)
    }
}
