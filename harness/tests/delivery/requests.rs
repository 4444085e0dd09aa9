//! Subscribe, get, ack, rollback and unsubscribe, frame by frame.

use canal_harness::{Flavor, Session, instance_settings};
use canal_protocol::packet::{ClientAuth, Get, PacketType, Sub};
use canal_server::{BatchMode, ClientPortSettings, InstanceSettings};
use prost::Message;

use crate::support::{Served, database, end_of, insert, outline};
use crate::wire::{Wire, ack, get, rollback, sub};

fn at_once(size: i32) -> Get {
    Get { timeout: Some(-1), ..get(size) }
}

/// A subscribed connection whose window holds all that `sql` did to an emptied table.
async fn prepared(session: &mut Session, settings: InstanceSettings, sql: &str) -> (Served, Wire) {
    session.run("TRUNCATE d.t").await;
    let served = Served::start(settings).await;
    let mut wire = Wire::logged_in(served.port).await;
    wire.succeeds(PacketType::Subscription, &sub("")).await;
    session.run(sql).await;
    served.has_read(&end_of(session).await).await;
    (served, wire)
}

async fn next(wire: &mut Wire, get: Get) -> String {
    let (id, entries) = wire.get(get).await;
    format!("{id}: {}", outline(&entries))
}

const THREE: &str = "INSERT d.t (id) VALUE (1); INSERT d.t (id) VALUE (2); INSERT d.t (id) VALUE (3)";

#[tokio::test]
async fn requests_do_what_they_do_in_canal() {
    let (database, mut session) = database(Flavor::any(), &[]).await;
    let mut settings = instance_settings(database.port());
    (settings.delivery.batch_mode, settings.filter.skip_dml_statements) = (BatchMode::Entries, true);
    batches_are_settled_oldest_first(&mut session, settings.clone()).await;
    wrong_requests_are_refused_and_the_connection_stays(&mut session, settings.clone()).await;
    a_get_waits_as_it_is_told(&mut session, settings.clone()).await;
    a_full_batch_is_awaited_on_request(&mut session, settings.clone()).await;
    a_size_in_bytes_includes_the_entry_that_crosses_it(&mut session, settings.clone()).await;
    ddl_travels_alone_on_request(&mut session, settings.clone()).await;
    a_login_can_subscribe_and_wake_a_lazy_instance(&mut session, settings).await;
}

async fn batches_are_settled_oldest_first(session: &mut Session, settings: InstanceSettings) {
    let (_served, mut wire) = prepared(session, settings, THREE).await;
    assert_eq!(next(&mut wire, Get { auto_ack: Some(true), ..get(2) }).await, "1: ( 1");
    assert_eq!(next(&mut wire, get(2)).await, "2: ) (");
    assert_eq!(next(&mut wire, get(2)).await, "3: 2 )");
    wire.fails(PacketType::Clientack, &ack(2), 400, "batchId:2 is not the firstly:1").await;
    wire.fails(PacketType::Clientrollback, &rollback(3), 400, "batchId:3 is not the firstly:1").await;
    wire.send(PacketType::Clientack, &ack(1)).await;
    wire.fails(PacketType::Clientack, &ack(1), 400, "ack error , clientId:1001 batchId:1 is not exist").await;

    wire.send(PacketType::Clientrollback, &rollback(2)).await;
    wire.fails(PacketType::Clientack, &ack(3), 400, "batchId:3 is not exist").await;
    assert_eq!(next(&mut wire, get(4)).await, "4: ) ( 2 )");
    wire.send(PacketType::Clientrollback, &rollback(0)).await;
    assert_eq!(next(&mut wire, get(0)).await, "5: ) ( 2 ) ( 3 )");
    wire.send(PacketType::Clientack, &ack(5)).await;
    wire.send(PacketType::Clientack, &ack(-1)).await;
    wire.send(PacketType::Clientrollback, &rollback(0)).await;
    assert_eq!(next(&mut wire, at_once(9)).await, "-1: ");

    wire.succeeds(PacketType::Unsubscription, &sub("")).await;
    wire.fails(PacketType::Get, &get(1), 400, "should subscribe first").await;
    wire.fails(PacketType::Clientack, &ack(1), 400, "should subscribe first").await;
    wire.send(PacketType::Clientrollback, &rollback(0)).await;
    insert(session, 4..=4).await;
    wire.succeeds(PacketType::Subscription, &sub("")).await;
    // A connection never sees an id twice.
    assert_eq!(next(&mut wire, get(9)).await, "6: ( 4 )");
}

async fn wrong_requests_are_refused_and_the_connection_stays(
    session: &mut Session,
    settings: InstanceSettings,
) {
    use PacketType::*;
    let (_served, mut wire) = prepared(session, settings, THREE).await;
    for r#type in [Subscription, Unsubscription, Get, Clientack, Clientrollback] {
        for blank in
            [Sub { destination: String::new(), ..sub("") }, Sub { client_id: String::new(), ..sub("") }]
        {
            wire.fails(r#type, &blank, 401, "destination or clientId is null. ").await;
        }
        for client_id in ["32768", "one"] {
            wire.fails(r#type, &Sub { client_id: client_id.into(), ..sub("") }, 400, "is not a number").await;
        }
    }
    for r#type in [Handshake, Clientauthentication, Ack, Messages, Shutdown, Dump, Heartbeat] {
        let text = format!("packet type: {} is NOT supported!", r#type.as_str_name());
        wire.fails(r#type, &(), 400, &text).await;
    }
    wire.fails(Clientack, &ack(0), 402, "batchId should assign value. Ack: ").await;
    let elsewhere = Sub { destination: "../example".into(), ..sub("") };
    wire.fails(Subscription, &elsewhere, 400, "destination:../example should start first").await;
    wire.fails(Subscription, &sub("d\\.(t"), 400, "d\\.(t").await;
    assert_eq!(next(&mut wire, get(9)).await, "1: ( 1 ) ( 2 ) ( 3 )");
}

async fn a_get_waits_as_it_is_told(session: &mut Session, settings: InstanceSettings) {
    let (_served, mut wire) = prepared(session, settings, THREE).await;
    assert_eq!(next(&mut wire, get(1000)).await, "1: ( 1 ) ( 2 ) ( 3 )");
    let short = [(None, None), (Some(-1), Some(6)), (Some(1_000_000), Some(0)), (Some(1000), Some(1))];
    for (timeout, unit) in short.into_iter().chain([(Some(1), None), (Some(1), Some(-1))]) {
        assert_eq!(next(&mut wire, Get { timeout, unit, ..get(1) }).await, "-1: ");
    }
    for (id, (timeout, unit)) in (4..).zip([(0, 2), (-2, 2), (1, 4), (1, 5), (i64::MAX, 6), (i64::MAX, 2)]) {
        wire.send(PacketType::Get, &Get { timeout: Some(timeout), unit: Some(unit), ..get(9) }).await;
        insert(session, id..=id).await;
        assert_eq!(outline(&wire.batch().await.1), format!("( {id} )"));
    }
}

async fn a_full_batch_is_awaited_on_request(session: &mut Session, mut settings: InstanceSettings) {
    settings.delivery.wait_for_full_batch = true;
    let (_served, mut wire) = prepared(session, settings, THREE).await;
    wire.send(PacketType::Get, &get(11)).await;
    insert(session, 4..=4).await;
    assert_eq!(outline(&wire.batch().await.1), "( 1 ) ( 2 ) ( 3 ) ( 4");
    assert_eq!(next(&mut wire, Get { timeout: Some(20), unit: Some(2), ..get(11) }).await, "2: )");
}

async fn a_size_in_bytes_includes_the_entry_that_crosses_it(
    session: &mut Session,
    mut settings: InstanceSettings,
) {
    settings.delivery.batch_mode = BatchMode::Bytes(1);
    let (_served, mut wire) = prepared(session, settings, THREE).await;
    let (_, entries) = wire.get(get(1 << 20)).await;
    let three = entries[..3].iter().map(Message::encoded_len).sum::<usize>() as i32;
    for (size, count) in [(1, 1), (three - 1, 3), (three, 4)] {
        wire.send(PacketType::Clientrollback, &rollback(0)).await;
        assert_eq!(wire.get(get(size)).await.1, entries[..count]);
    }
}

async fn ddl_travels_alone_on_request(session: &mut Session, mut settings: InstanceSettings) {
    settings.delivery.isolate_ddl = true;
    let sql = "INSERT d.t (id) VALUE (1); CREATE TABLE d.u (id INT); DROP TABLE d.u; CREATE DATABASE e;
               INSERT d.t (id) VALUE (2)";
    let (_served, mut wire) = prepared(session, settings, sql).await;
    for batch in ["1: ( 1 )", "2: CREATE", "3: ERASE", "4: QUERY ( 2 )"] {
        assert_eq!(next(&mut wire, get(99)).await, batch);
    }
}

async fn a_login_can_subscribe_and_wake_a_lazy_instance(session: &mut Session, settings: InstanceSettings) {
    let served = Served::listen(ClientPortSettings::default()).await;
    served.server.start_lazily("example", settings).await.unwrap();
    let mut wire = Wire::logged_in(served.port).await;
    wire.send(PacketType::Clientrollback, &rollback(0)).await;
    wire.fails(PacketType::Get, &get(1), 400, "destination:example should start first").await;

    let Sub { destination, client_id, filter } = sub(r"d\.t");
    let auth = ClientAuth { destination, client_id, filter, ..ClientAuth::default() };
    let mut wire = Wire::open(served.port).await.unwrap();
    wire.succeeds(PacketType::Clientauthentication, &auth).await;
    session.run("CREATE TABLE d.filtered (id INT); INSERT d.t (id) VALUE (9)").await;
    assert_eq!(next(&mut wire, get(9)).await, "1: ( 9 )");

    let mut wire = Wire::open(served.port).await.unwrap();
    wire.send(PacketType::Clientauthentication, &ClientAuth { destination: "nosuch".into(), ..auth }).await;
    assert_eq!(wire.receive().await, None);
}
