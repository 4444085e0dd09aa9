//! The ceiling for a server: it passes the dump on to a consumer that acknowledges, and decodes nothing.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use canal_harness::instance_settings;
use canal_mysql::{Account, Packets};
use canal_protocol::Position;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::process::{Cost, cpu_of_this_thread};
use crate::workload::Backlog;

const COM_BINLOG_DUMP: u8 = 18;
const STOP_AT_END: u16 = 1;
const MARIADB_SEND_ANNOTATIONS: u16 = 2;
/// The most blocks that are not yet acknowledged. Full ones then fill as much as canal's window.
const WINDOW: usize = 64;

/// The relay has a thread of its own, and only that thread's CPU counts. The consumer runs where canal's does.
pub(crate) async fn read(backlog: &mut Backlog) -> Result<Cost> {
    let (listener, logged) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, backlog.bytes().await?);
    let (port, start, consumer) = (backlog.database.port(), backlog.start.clone(), listener.local_addr()?);
    let flags =
        STOP_AT_END | if backlog.database.flavor().is_mariadb() { MARIADB_SEND_ANNOTATIONS } else { 0 };
    let relaying = tokio::task::spawn_blocking(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (cpu, started) = (cpu_of_this_thread()?, Instant::now());
            relay(dump(port, &start, flags).await?, consumer).await?;
            anyhow::Ok(Cost { time: started.elapsed(), cpu: cpu_of_this_thread()? - cpu, peak_mib: 0.0 })
        })
    });
    let (cost, bytes) = tokio::try_join!(async { relaying.await? }, consume(listener))?;
    ensure!(bytes >= logged, "the relay passed on {bytes} bytes of {logged}");
    Ok(cost)
}

async fn dump(port: u16, start: &Position, flags: u16) -> Result<Packets> {
    let source = instance_settings(port).sources.remove(0);
    let account = Account {
        address: &source.node.address,
        tls: &source.node.tls,
        user: &source.user,
        password: &source.password,
        database: None,
        timeout: source.timeout,
        destination: "",
        privileges: "",
    };
    let mut packets = canal_mysql::log_in(&account).await?;
    let setup = "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', \
        @mariadb_slave_capability = 4";
    packets.send(setup.as_bytes()).await?;
    packets.outcome().await?;
    let (offset, no_replica_id) = (u32::try_from(start.offset)?.to_le_bytes(), [0; 4]);
    let request = [&offset[..], &flags.to_le_bytes(), &no_replica_id, start.file.as_bytes()];
    packets.command(COM_BINLOG_DUMP, &request.concat()).await?;
    Ok(packets)
}

/// Sends each block behind its length, and ends when the last is acknowledged.
async fn relay(mut dump: Packets, consumer: SocketAddr) -> Result<()> {
    let mut consumer = TcpStream::connect(consumer).await?;
    consumer.set_nodelay(true)?;
    let (mut unacknowledged, mut has_ended) = (0, false);
    while !has_ended || unacknowledged > 0 {
        if has_ended || unacknowledged == WINDOW {
            let acknowledged = consumer.read(&mut [0; WINDOW]).await?;
            ensure!(acknowledged > 0, "the consumer has hung up");
            unacknowledged -= acknowledged;
            continue;
        }
        let mut block = dump.next_block().await?;
        let bytes = block.clone().next_packet().context("a block is empty")?.0.clone();
        while let Some((_, packet)) = block.next_packet() {
            // Only an event begins with 0.
            has_ended = packet.first() != Some(&0);
        }
        let length = u32::try_from(bytes.len())?.to_be_bytes();
        consumer.write_all_buf(&mut Buf::chain(&length[..], bytes)).await?;
        unacknowledged += 1;
    }
    Ok(())
}

/// Acknowledges each block with one byte. Returns the bytes that have come.
async fn consume(listener: TcpListener) -> Result<u64> {
    let (mut relay, _) = listener.accept().await?;
    relay.set_nodelay(true)?;
    let (mut buffer, mut bytes) = (Vec::new(), 0);
    while let Ok(length) = relay.read_u32().await {
        buffer.resize(buffer.len().max(length as usize), 0);
        relay.read_exact(&mut buffer[..length as usize]).await?;
        relay.write_u8(1).await?;
        bytes += u64::from(length);
    }
    Ok(bytes)
}
