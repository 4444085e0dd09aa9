//! Each client id has its own cursor, filter and pace.

use std::time::Duration;

use canal_harness::{Feed, Flavor, Session, instance_settings};
use canal_server::{BatchMode, InstanceSettings, Wait};

use crate::support::{
    PATIENCE, Served, assert_has, database, end_of, expect, ids, insert, insert_together, outline, through,
};

#[tokio::test]
async fn consumers_are_independent() {
    let (database, mut session) = database(Flavor::any(), &[]).await;
    session.run("CREATE TABLE d.u LIKE d.t").await;
    let mut settings = instance_settings(database.port());
    settings.filter.skip_dml_statements = true;
    each_has_its_own_filter(&mut session, settings.clone()).await;
    a_stalled_one_holds_up_nobody(&mut session, settings.clone()).await;
    a_new_connection_gets_the_unacknowledged_again(&mut session, settings.clone()).await;
    a_late_ack_confirms_nothing_after_a_restart(&mut session, settings.clone()).await;
    their_number_has_a_limit(&mut session, settings.clone()).await;
    new_settings_in_mid_transaction_lose_and_repeat_nothing(&mut session, settings).await;
}

async fn each_has_its_own_filter(session: &mut Session, mut settings: InstanceSettings) {
    settings.filter.tables = r"d\.t".parse().unwrap();
    let served = Served::start(settings).await;
    let (mut plain, mut own) = (served.client(1, "").await, served.client(2, r"d\.u").await);
    session.run("INSERT INTO d.t (id) VALUES (1); INSERT INTO d.u (id) VALUES (2)").await;
    expect(&mut plain, 1..=1).await;
    expect(&mut own, 2..=2).await;
    own.subscribe(r"d\..*").await.unwrap();
    // An empty filter leaves the one in force alone.
    own.subscribe("").await.unwrap();
    session.run("INSERT INTO d.u (id) VALUES (3); INSERT INTO d.t (id) VALUES (4)").await;
    expect(&mut plain, 4..=4).await;
    expect(&mut own, 3..=4).await;
}

async fn a_stalled_one_holds_up_nobody(session: &mut Session, mut settings: InstanceSettings) {
    settings.delivery.window_bytes = 16 << 10;
    let served = Served::start(settings).await;
    let (mut stalled, mut quick) = (served.client(1, "").await, served.client(2, "").await);
    for first in (101..=500).step_by(10) {
        insert_together(session, first..=first + 9, 10_000).await;
    }
    expect(&mut quick, 101..=500).await;
    served.until("a full window", |status| status["state"] == "waiting_for_consumer").await;
    // A new id starts at the oldest cursor.
    expect(&mut served.client(3, "").await, 101..=500).await;
    expect(&mut stalled, 101..=500).await;
}

async fn a_new_connection_gets_the_unacknowledged_again(
    session: &mut Session,
    mut settings: InstanceSettings,
) {
    settings.delivery.batch_mode = BatchMode::Entries;
    let served = Served::start(settings).await;
    let mut first = served.client(1, "").await;
    insert(session, 11..=13).await;
    served.has_read(&end_of(session).await).await;
    let acknowledged = first.get(3, None).await.unwrap().unwrap();
    first.get(3, None).await.unwrap().unwrap();
    first.ack(acknowledged.id()).await.unwrap();
    first.get(3, None).await.unwrap().unwrap();
    drop(first);
    let second = served.client(1, "").await.get(9, None).await.unwrap().unwrap();
    assert_eq!(outline(&second.to_message().unwrap().entries), "( 12 ) ( 13 )");

    // Also with no rollback, and while a consumer that is gone still waits in a get.
    let gone = served.server.consumer("example", 1);
    gone.get(9, Wait::No).await.unwrap().unwrap();
    let mut newest = served.server.consumer("example", 1);
    let (left, taken) = tokio::join!(biased; gone.get(9, Wait::For(PATIENCE)), newest.take(Duration::ZERO));
    assert_eq!((left.unwrap().is_none(), &*outline(&taken.unwrap())), (true, "( 12 ) ( 13 )"));
}

async fn a_late_ack_confirms_nothing_after_a_restart(session: &mut Session, settings: InstanceSettings) {
    let served = Served::start(settings.clone()).await;
    let consumer = served.consumer(1, "").await;
    insert(session, 91..=91).await;
    let old = consumer.get(1000, Wait::Forever).await.unwrap().unwrap();
    served.server.stop("example").await.unwrap();
    served.server.start("example", settings).await.unwrap();
    consumer.subscribe("").await.unwrap();
    insert(session, 92..=92).await;
    let new = consumer.get(1000, Wait::Forever).await.unwrap().unwrap();
    consumer.ack(old.id()).unwrap();
    consumer.rollback().unwrap();
    assert!(new.id() > old.id());
    expect(&mut { consumer }, 92..=92).await;
}

async fn their_number_has_a_limit(session: &mut Session, mut settings: InstanceSettings) {
    settings.delivery.max_subscriptions = 2;
    let served = Served::start(settings).await;
    let (first, _second) = (served.consumer(1, "").await, served.consumer(2, "").await);
    let mut third = served.server.consumer("example", 3);
    assert_has(
        &third.subscribe("").await.unwrap_err().to_string(),
        &["its limit", "canal subscription drop"],
    );
    first.subscribe("").await.unwrap();
    insert(session, 21..=21).await;
    first.unsubscribe().await.unwrap();
    third.subscribe("").await.unwrap();
    expect(&mut third, 21..=21).await;
}

async fn new_settings_in_mid_transaction_lose_and_repeat_nothing(
    session: &mut Session,
    mut settings: InstanceSettings,
) {
    settings.delivery.window_bytes = 16 << 10;
    let served = Served::start(settings.clone()).await;
    let mut consumer = served.consumer(1, "").await;
    insert_together(session, 1001..=2000, 10_000).await;
    session.run("INSERT INTO d.t (id) VALUES (2001); INSERT INTO d.u (id) VALUES (2002)").await;
    let mut entries = consumer.take(PATIENCE).await.unwrap();
    settings.sources[0].timeout *= 2;
    served.server.reload("example", settings).await.unwrap();
    entries.extend(consumer.take(PATIENCE).await.unwrap());
    consumer.subscribe(r"d\.u").await.unwrap();
    entries.extend(through(&mut consumer, 2002).await);
    // The transaction ends under its old filter, and the next has the new one.
    assert_eq!(ids(&entries), (1001..=2000).chain([2002]).collect::<Vec<_>>());
}
