//! Offsets past 4 GiB, which neither an event's header nor a request for a dump can hold.
//!
//! A real server sends a file of its own, in which real transactions were moved behind a sparse stretch of
//! events that mean nothing.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use canal_harness::{Flavor, embed};
use canal_protocol::Position;
use canal_server::{BatchMode, Wait};

use crate::support::{
    PATIENCE, database, durable, end_of, expect, ids, insert, meta_dat, position_of, saved_position,
    write_meta_dat,
};

const HEADER_LEN: usize = 19;
const FILLER_LEN: usize = 1 << 20;

/// Gives `event` the header fields that it has at `offset`, and returns its checksum.
fn place(event: &mut [u8], offset: u64) -> [u8; 4] {
    let len = event.len();
    event[9..13].copy_from_slice(&(len as u32).to_le_bytes());
    event[13..17].copy_from_slice(&((offset + len as u64) as u32).to_le_bytes());
    crc32fast::hash(&event[..len - 4]).to_le_bytes()
}

/// Moves the events from `from` on to `to`.
fn stretch(path: &Path, from: u64, to: u64) {
    let (mut moved, file) =
        (fs::read(path).unwrap().split_off(from as usize), File::options().write(true).open(path));
    let (file, mut offset) = (file.unwrap(), from);
    file.set_len(from).unwrap();
    let mut filler = vec![0; 2 * FILLER_LEN];
    // The type of an ignorable event, its server and its flag.
    (filler[4], filler[5], filler[17]) = (28, 1, 0x80);
    while offset < to {
        let len = if to - offset < filler.len() as u64 { (to - offset) as usize } else { FILLER_LEN };
        let checksum = place(&mut filler[..len], offset);
        file.write_all_at(&filler[..HEADER_LEN], offset).unwrap();
        offset += len as u64;
        file.write_all_at(&checksum, offset - 4).unwrap();
    }
    let mut rest = &mut moved[..];
    while !rest.is_empty() {
        let len = u32::from_le_bytes(rest[9..13].try_into().unwrap()) as usize;
        let event = rest.split_off_mut(..len).unwrap();
        let checksum = place(event, offset);
        event[len - 4..].copy_from_slice(&checksum);
        file.write_all_at(event, offset).unwrap();
        offset += len as u64;
    }
}

#[tokio::test]
async fn a_stream_crosses_four_gib_and_resumes_beyond() {
    let (database, mut session) = database(Flavor::any(), &[]).await;
    let folder = tempfile::tempdir().unwrap();
    let mut settings = durable(database.port(), folder.path());
    (settings.delivery.batch_mode, settings.filter.skip_dml_statements) = (BatchMode::Entries, true);
    embed(settings.clone()).await.0.shutdown().await.unwrap();
    let start = saved_position(folder.path());
    insert(&mut session, 1..=2).await;
    let two_len = end_of(&mut session).await.offset - start.offset;
    insert(&mut session, 3..=4).await;
    session.run("FLUSH BINARY LOGS").await;
    insert(&mut session, 5..=5).await;

    // The second transaction lies across the line.
    let moved = (1 << 32) - two_len * 3 / 4;
    stretch(&database.data_dir().join(&*start.file), start.offset, moved);
    let mut saved = meta_dat(folder.path());
    let cursor = &mut saved["clientDatas"][0]["cursor"];
    (cursor["postion"]["position"], cursor["checkpoint"]["next"]["offset"]) = (moved.into(), moved.into());
    write_meta_dat(folder.path(), &saved);

    let (server, consumer) = embed(settings.clone()).await;
    let mut entries = Vec::new();
    while entries.len() < 6 {
        let batch = consumer.get(1, Wait::For(PATIENCE)).await.unwrap().unwrap();
        consumer.ack(batch.id()).unwrap();
        entries.extend(batch.to_message().entries);
    }
    server.shutdown().await.unwrap();
    assert_eq!(ids(&entries), [1, 2]);
    assert!(entries.iter().map(position_of).is_sorted() && position_of(&entries[5]).offset > 1 << 32);
    assert_eq!(saved_position(folder.path()), Position::new(start.file, moved + two_len));

    let (_server, mut consumer) = embed(settings).await;
    expect(&mut consumer, 3..=5).await;
}
