//! Several databases merged into one destination.

use canal_harness::{Feed, Flavor, Proxy, instance_settings};
use canal_protocol::entry::{Entry, EntryType};
use serde_json::json;

use crate::support::{
    PATIENCE, Served, assert_has, database, durable, end_of, expect, ids, insert, insert_together, names,
    purge, through,
};

/// The rows of each transaction, which must all come from one server.
fn transactions(entries: &[Entry]) -> Vec<Vec<i64>> {
    let whole = |entries: &[Entry]| {
        let server = |entry: &Entry| entry.header.as_ref().unwrap().server_id;
        assert!(entries.iter().all(|entry| server(entry) == server(&entries[0])), "two servers are mixed");
        assert_eq!(entries[0].entry_type(), EntryType::Transactionbegin);
        ids(entries)
    };
    entries.split_inclusive(|entry| entry.entry_type() == EntryType::Transactionend).map(whole).collect()
}

#[tokio::test]
async fn a_group_keeps_transactions_whole_and_a_cursor_for_each_member() {
    let (one, mut first) = database(Flavor::any(), &[]).await;
    let (two, mut second) = database(*Flavor::all().last().unwrap(), &["--server-id=2"]).await;
    second.run("ALTER TABLE d.t CHANGE pad other MEDIUMTEXT").await;
    let (folder, proxy) = (tempfile::tempdir().unwrap(), Proxy::start(one.port()).await);
    let mut settings = durable(proxy.port(), folder.path());
    settings.sources.extend(instance_settings(two.port()).sources);
    settings.delivery.window_bytes = 64 << 10;
    let served = Served::start(settings.clone()).await;
    let mut consumer = served.consumer(1001, "").await;

    // Both are in the middle of a large transaction, and the first loses its link there.
    proxy.cut_after(2_500_000);
    insert_together(&mut first, 1..=400, 10_000).await;
    insert_together(&mut second, 1001..=1400, 10_000).await;
    insert(&mut first, 401..=410).await;
    insert(&mut second, 1401..=1410).await;
    let is_end = |entry: &&Entry| entry.entry_type() == EntryType::Transactionend;
    let entries = consumer.take_until(|entries| entries.iter().filter(is_end).count() == 22).await;
    for base in [0, 1000] {
        let own = transactions(&entries).into_iter().filter(|rows| rows[0] / 1000 * 1000 == base);
        let small = (base + 401..=base + 410).map(|id| vec![id]);
        assert!(own.eq([(base + 1..=base + 400).collect()].into_iter().chain(small)));
    }
    for (id, columns) in ids(&entries).into_iter().zip(names(&entries)) {
        assert_eq!(columns, if id < 1000 { "id,pad" } else { "id,other" });
    }

    // One that is down holds up no other.
    proxy.freeze();
    insert(&mut first, 411..=411).await;
    insert(&mut second, 1411..=1411).await;
    expect(&mut consumer, 1411..=1411).await;
    served.server.shutdown().await.unwrap();
    proxy.thaw();

    // Cursors follow their addresses when the members are listed in another order.
    let rewind = end_of(&mut second).await;
    insert(&mut second, 1412..=1412).await;
    settings.sources.reverse();
    let served = Served::start(settings.clone()).await;
    let mut consumer = served.consumer(1001, "").await;
    let mut rows = ids(&consumer.take_until(|entries| entries.iter().filter(is_end).count() == 2).await);
    rows.sort_unstable();
    assert_eq!(rows, [411, 1412]);

    served.set_position(json!({ "source": 1, "file": rewind.file, "offset": rewind.offset })).await;
    assert_eq!(ids(&through(&mut consumer, 1412).await), [1412]);
    served.server.shutdown().await.unwrap();

    // A definite error of one member stops the whole.
    insert(&mut first, 412..=412).await;
    purge(&mut first).await;
    let served = Served::start(settings).await;
    assert_has(&served.consumer(1001, "").await.take(PATIENCE).await.unwrap_err(), &["has been purged"]);
}
