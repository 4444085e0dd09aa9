//! The binary is killed or told to stop, again and again, while the database is busy.

use std::collections::BTreeSet;
use std::time::Duration;

use canal_client::Client;
use canal_harness::{Canal, Database, Feed, Flavor, source_toml};
use canal_protocol::entry::{Entry, EntryType};

use crate::churn::{Churn, LAST, assert_sound};
use crate::support::{PATIENCE, families, gtid_database, ids, position_of, saved_position, through};

async fn subscribed(canal: &Canal) -> Client {
    let mut client = canal.connect("example", 1001).await;
    client.subscribe("").await.unwrap();
    client
}

async fn start(database: &Database, gtid: bool, flush_period: &str) -> Canal {
    let more =
        format!("gtid = {gtid}\n[storage]\nflush_period = '{flush_period}'\nhistory_prune_period = '50ms'");
    Canal::with_instance(&(source_toml(database.port()) + &more + "\nkeep_history = false")).await
}

#[tokio::test]
async fn kill_nine_loses_nothing_and_repeats_only_what_followed_the_saved_checkpoint() {
    for (gtid, flavor) in
        [false, true].into_iter().cycle().zip(families().into_iter().flat_map(|it| [it, it]))
    {
        let (database, _) = gtid_database(flavor, &[]).await;
        let mut canal = start(&database, gtid, "15ms").await;
        let churn = Churn::start(&database, Duration::from_millis(10)).await;
        let (mut rng, mut seen, mut checkpoints) = (fastrand::Rng::with_seed(3), BTreeSet::new(), Vec::new());
        for _ in 0..15 {
            let mut client = subscribed(&canal).await;
            let (newest, wanted) = (seen.last().copied().unwrap_or(0), rng.i64(1..30));
            let entries =
                client.take_until(|entries| ids(entries).iter().any(|id| *id > newest + wanted)).await;
            assert_sound(&entries);
            assert!(checkpoints.last().is_none_or(|saved| position_of(&entries[0]) >= *saved));
            seen.extend(ids(&entries));
            // The consumer dies too, before it has dealt with this batch.
            client.get(rng.u32(1..4), Some(PATIENCE)).await.unwrap();
            tokio::time::sleep(Duration::from_millis(rng.u64(..30))).await;
            canal.kill().await;
            checkpoints.push(saved_position(&canal.conf()));
            canal.start().await;
        }
        let all = churn.finish().await;
        let entries = through(&mut subscribed(&canal).await, LAST).await;
        assert_sound(&entries);
        seen.extend(ids(&entries));
        assert_eq!(Vec::from_iter(seen), all);
        assert!(checkpoints.is_sorted() && checkpoints.first() < checkpoints.last(), "{checkpoints:?}");
    }
}

#[tokio::test]
async fn sigterm_saves_the_cursor_and_nothing_repeats() {
    let (database, _) = gtid_database(Flavor::any(), &[]).await;
    // Only the stop can have saved it.
    let mut canal = start(&database, false, "1h").await;
    let churn = Churn::start(&database, Duration::from_millis(10)).await;
    let mut entries: Vec<Entry> = Vec::new();
    for _ in 0..4 {
        let mut client = subscribed(&canal).await;
        let is_whole =
            |it: &[Entry]| it.len() > 30 && it[it.len() - 1].entry_type() == EntryType::Transactionend;
        entries.extend(client.take_until(is_whole).await);
        // Its answer shows that the acknowledgement has been read. It stays unacknowledged itself.
        client.get(1, Some(PATIENCE)).await.unwrap();
        assert_eq!(canal.terminate().await.code(), Some(0));
        canal.start().await;
    }
    let all = churn.finish().await;
    entries.extend(through(&mut subscribed(&canal).await, LAST).await);
    assert_sound(&entries);
    let mut seen = ids(&entries);
    seen.sort_unstable();
    assert_eq!(seen, all);
}
