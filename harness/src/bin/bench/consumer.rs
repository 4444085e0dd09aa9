//! A TCP consumer that acknowledges and counts.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use canal_client::{Batch, Client};
use canal_harness::{Canal, eventually};
use canal_protocol::entry::{EntryType, RowData};
use prost::encoding::{WireType, decode_varint};

use crate::process::{Cost, Process, SETTLING};

/// The size that Canal's own example asks for. It counts KiB.
pub(crate) const BATCH_SIZE: u32 = 1000;
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) const CLIENT_ID: i16 = 1001;

/// That property as it is encoded, up to the length of its value.
const ROWS_COUNT: &[u8] = b"\x0a\x09rowsCount\x12";

/// How the rows of a batch are counted.
pub(crate) type Count = fn(&Batch) -> Result<u64>;

pub(crate) async fn subscribe(canal: &Canal, destination: &str) -> Result<Client> {
    subscribe_as(canal, destination, CLIENT_ID).await
}

pub(crate) async fn subscribe_as(canal: &Canal, destination: &str, client_id: i16) -> Result<Client> {
    let mut client = canal.connect(destination, client_id).await;
    client.subscribe("").await?;
    Ok(client)
}

/// Waits until the window of `example` is full.
pub(crate) async fn stall(canal: &Canal) {
    eventually("the window to fill", async || {
        let status = canal.api("instances/example").await;
        (status["subscriptions"][0]["state"] == "waiting_for_consumer").then_some(())
    })
    .await;
}

/// The next batch, acknowledged.
pub(crate) async fn next_batch(client: &mut Client) -> Result<Batch> {
    let batch = client.get(BATCH_SIZE, Some(PATIENCE)).await?.context("nothing came for a minute")?;
    client.ack(batch.id()).await?;
    Ok(batch)
}

/// Takes batches until they have held `rows` rows.
pub(crate) async fn drain(client: &mut Client, rows: u64, count: Count) -> Result<()> {
    let mut seen = 0;
    while seen < rows {
        seen += count(&next_batch(client).await.with_context(|| format!("after {seen} of {rows} rows"))?)?;
    }
    ensure!(seen == rows, "{seen} rows came in place of {rows}");
    Ok(())
}

/// What it costs `canal` to deliver exactly `rows` rows. It begins to read at the subscription, and so does the clock.
pub(crate) async fn cost_of(canal: &Canal, rows: u64, count: Count) -> Result<Cost> {
    let mut client = canal.connect("example", CLIENT_ID).await;
    Process(canal.pid()).until_idle_for(SETTLING).await?;
    let read = async {
        client.subscribe("").await?;
        drain(&mut client, rows, count).await
    };
    let cost = Process(canal.pid()).during(read).await?;
    expect_no_more_rows(&mut client).await?;
    Ok(cost)
}

pub(crate) async fn expect_no_more_rows(client: &mut Client) -> Result<()> {
    while let Some(batch) = client.get(BATCH_SIZE, Some(Duration::from_millis(100))).await? {
        ensure!(decoded_rows(&batch)? == 0, "more rows came than were written");
    }
    Ok(())
}

pub(crate) fn decode(batch: &Batch) -> Result<Vec<RowData>> {
    let mut rows = Vec::new();
    for entry in batch.entries() {
        rows.extend(entry?.row_change()?.into_iter().flat_map(|change| change.row_datas));
    }
    Ok(rows)
}

pub(crate) fn decoded_rows(batch: &Batch) -> Result<u64> {
    Ok(decode(batch)?.len() as u64)
}

/// Goes by each header's `rowsCount`. Decoding would take more CPU than the server has left to it.
pub(crate) fn announced_rows(batch: &Batch) -> Result<u64> {
    announced_in(batch.raw_entries())
}

pub(crate) fn announced_in<'a>(entries: impl Iterator<Item = &'a [u8]>) -> Result<u64> {
    entries.map(|entry| rows_count(entry).context("an entry is not laid out as expected")).sum()
}

/// An entry is its header and then its type. The count is one of the header's properties.
fn rows_count(entry: &[u8]) -> Option<u64> {
    let mut rest = entry.get(1..)?;
    let mut header = take_delimited(&mut rest)?;
    if *rest.get(1)? != EntryType::Rowdata as u8 {
        return Some(0);
    }
    // Each field of a header has a key of one byte, and is a varint unless it has a length.
    while let Some(key) = header.split_off_first() {
        if key & 7 == WireType::Varint as u8 {
            decode_varint(&mut header).ok()?;
        } else if let Some([_len, digits @ ..]) = take_delimited(&mut header)?.strip_prefix(ROWS_COUNT) {
            return str::from_utf8(digits).ok()?.parse().ok();
        }
    }
    Some(0)
}

fn take_delimited<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = decode_varint(rest).ok()?;
    rest.split_off(..len as usize)
}
