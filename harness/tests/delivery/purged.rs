//! A cursor whose binlog is gone.

use canal_harness::{Canal, Feed, Flavor, embed, eventually, source_toml};
use serde_json::json;

use crate::support::{
    Served, assert_has, database, durable, expect, gtid_database, insert, meta_dat, purge, reset_binlog,
    write_meta_dat,
};

#[tokio::test]
async fn a_purged_binlog_is_an_error_that_names_the_oldest_position_and_keeps_the_cursor() {
    for flavor in Flavor::all() {
        let (database, mut session) = gtid_database(flavor, &[]).await;
        for (gtid, first) in [(false, 1), (true, 11)] {
            let folder = tempfile::tempdir().unwrap();
            let mut settings = durable(database.port(), folder.path());
            settings.sources[0].gtid = gtid;
            embed(settings.clone()).await.0.shutdown().await.unwrap();
            let saved = meta_dat(folder.path());
            insert(&mut session, first..=first).await;
            let oldest = purge(&mut session).await;
            insert(&mut session, first + 1..=first + 2).await;

            let served = Served::start(settings).await;
            let mut client = served.client(1001, "").await;
            for _ in 0..2 {
                let (entries, error) = client.take_until_error().await;
                assert_has(&error, &["has been purged", &format!("still available is {oldest}:4")]);
                assert!(entries.is_empty());
                client = served.client(1001, "").await;
            }
            assert_eq!(served.status().await["subscriptions"][0]["state"], "failed");
            assert_eq!(meta_dat(folder.path()), saved);

            served.set_position(json!({ "file": oldest })).await;
            expect(&mut client, first + 1..=first + 2).await;
            served.server.shutdown().await.unwrap();
        }
    }
}

#[tokio::test]
async fn it_is_skipped_loudly_where_the_settings_allow() {
    let (database, mut session) = database(Flavor::any(), &[]).await;
    let mut canal = Canal::with_instance(&(source_toml(database.port()) + "skip_purged = true")).await;
    canal.connect("example", 1001).await.subscribe("").await.unwrap();
    for (jumps, is_canals) in [(1, false), (2, true)] {
        assert!(canal.terminate().await.success());
        if is_canals {
            let mut saved = meta_dat(&canal.conf());
            saved["clientDatas"][0]["cursor"].as_object_mut().unwrap().remove("checkpoint");
            write_meta_dat(&canal.conf(), &saved);
        }
        insert(&mut session, 10 * jumps..=10 * jumps).await;
        purge(&mut session).await;
        canal.start().await;
        eventually("the loss to be logged", async || {
            (canal.log().matches("CHANGES ARE LOST").count() == jumps as usize).then_some(())
        })
        .await;
        insert(&mut session, jumps..=jumps).await;
        expect(&mut canal.connect("example", 1001).await, jumps..=jumps).await;
    }
}

#[tokio::test]
async fn a_binlog_that_was_reset_is_not_mistaken_for_the_old_one() {
    let flavor = Flavor::any();
    let (database, mut session) = database(flavor, &[]).await;
    let folder = tempfile::tempdir().unwrap();
    let settings = durable(database.port(), folder.path());
    embed(settings.clone()).await.0.shutdown().await.unwrap();
    // The same statements put an event at the cursor's very offset.
    session.run("DROP DATABASE d; SET timestamp = UNIX_TIMESTAMP() + 10").await;
    reset_binlog(&database, &mut session).await;
    session.run("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, pad MEDIUMTEXT)").await;
    insert(&mut session, 1..=1).await;
    let (_server, mut consumer) = embed(settings).await;
    let (entries, error) = consumer.take_until_error().await;
    assert_has(&error, &["the binlog was reset", "canal position set"]);
    assert!(entries.is_empty());
}
