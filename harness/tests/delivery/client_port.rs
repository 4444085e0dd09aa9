//! The client port's login and limits, and what it makes of damaged frames.

use std::time::Duration;

use canal_harness::{Flavor, eventually, instance_settings};
use canal_protocol::login;
use canal_protocol::packet::{ClientAuth, Get, PacketType, Sub};
use canal_server::ClientPortSettings;
use tokio::io::AsyncWriteExt;

use crate::support::{Served, count_panics_of_this_thread, database, expect, insert};
use crate::wire::{Wire, ack, frame_of, get, rollback, sub};

const AUTH: PacketType = PacketType::Clientauthentication;

async fn listen(change: impl FnOnce(&mut ClientPortSettings)) -> Served {
    let mut settings = ClientPortSettings::default();
    change(&mut settings);
    Served::listen(settings).await
}

async fn assert_is_served(wire: &mut Wire) {
    wire.fails(PacketType::Heartbeat, &(), 400, "is NOT supported").await;
}

#[tokio::test]
async fn only_the_right_login_is_served() {
    let served = listen(|port| {
        (port.login.user, port.login.password_hash) = ("canal".into(), login::hash_password("secret").into());
    })
    .await;
    let auth = |user: &str, token: String| ClientAuth {
        username: user.into(),
        password: token.into(),
        ..ClientAuth::default()
    };
    let (mut wire, other) = (Wire::open(served.port).await.unwrap(), Wire::open(served.port).await.unwrap());
    let right = login::scramble("secret", &wire.seed);
    for wrong in
        [login::scramble("Secret", &wire.seed), login::scramble("secret", &other.seed), String::new()]
    {
        wire.fails(AUTH, &auth("canal", wrong), 400, "auth failed for user:canal").await;
    }
    wire.fails(AUTH, &auth("root", right.clone()), 400, "auth failed for user:root").await;
    wire.fails(PacketType::Subscription, &sub(""), 400, "auth failed").await;
    // The first frames are logins, whatever their type says.
    wire.succeeds(PacketType::Dump, &auth("canal", right)).await;
    assert_is_served(&mut wire).await;
}

#[tokio::test]
async fn a_frame_over_the_limit_closes_the_connection_before_its_body_comes() {
    let frame = frame_of(PacketType::Subscription, &sub(&"x".repeat(5000)));
    let served = listen(|port| port.max_frame_bytes = frame.len() - 4).await;
    let mut wire = Wire::logged_in(served.port).await;
    wire.fails(PacketType::Subscription, &sub(&"x".repeat(5000)), 400, "should start first").await;
    for len in [frame.len() as u32 - 3, u32::MAX] {
        for mut wire in [Wire::open(served.port).await.unwrap(), Wire::logged_in(served.port).await] {
            wire.send_bytes(&len.to_be_bytes()).await;
            assert_eq!(wire.receive().await, None);
        }
    }
}

#[tokio::test]
async fn a_connection_past_the_limit_is_closed_until_another_leaves() {
    let served = listen(|port| port.max_connections = 2).await;
    let (mut first, second) = (Wire::logged_in(served.port).await, Wire::open(served.port).await);
    assert!(second.is_some() && Wire::open(served.port).await.is_none());
    assert_is_served(&mut first).await;
    drop(second);
    eventually("a free place", async || Wire::open(served.port).await).await;
}

#[tokio::test]
async fn the_login_deadline_ends_only_connections_that_have_not_logged_in() {
    let served = listen(|port| port.login_timeout = Duration::from_secs(3)).await;
    let mut member = Wire::logged_in(served.port).await;
    let (mut silent, mut slow) =
        (Wire::open(served.port).await.unwrap(), Wire::open(served.port).await.unwrap());
    slow.send_bytes(&[0, 0, 0, 9, 24]).await;
    assert_eq!((silent.receive().await, slow.receive().await), (None, None));
    assert_is_served(&mut member).await;
}

#[tokio::test]
async fn an_idle_connection_is_closed_after_the_time_that_it_asked_for() {
    let served = listen(|_| {}).await;
    for (net_read_timeout, net_write_timeout) in [(Some(50), Some(0)), (Some(-1), Some(50))] {
        let mut wire = Wire::open(served.port).await.unwrap();
        wire.succeeds(AUTH, &ClientAuth { net_read_timeout, net_write_timeout, ..ClientAuth::default() })
            .await;
        assert_eq!(wire.receive().await, None);
    }
}

#[tokio::test]
async fn a_client_that_leaves_during_a_get_frees_its_place() {
    let (database, _) = database(Flavor::any(), &[]).await;
    let served = listen(|port| port.max_connections = 1).await;
    served.server.start("example", instance_settings(database.port())).await.unwrap();
    let mut wire = Wire::logged_in(served.port).await;
    wire.succeeds(PacketType::Subscription, &sub("")).await;
    wire.send(PacketType::Get, &Get { timeout: Some(0), ..get(1) }).await;
    drop(wire);
    eventually("a free place", async || Wire::open(served.port).await).await;
}

#[tokio::test]
async fn truncated_and_altered_frames_get_an_answer_or_a_close_and_disturb_nobody() {
    let (database, mut session) = database(Flavor::any(), &[]).await;
    let mut settings = instance_settings(database.port());
    settings.delivery.max_subscriptions = 4;
    let served = Served::start(settings).await;
    let mut bystander = served.client(-77, "").await;
    insert(&mut session, 1..=5).await;
    let panics = count_panics_of_this_thread();

    let Sub { destination, client_id, filter } = sub(r"d\..*");
    let frames = [
        frame_of(AUTH, &ClientAuth { destination, client_id, filter, ..ClientAuth::default() }),
        frame_of(PacketType::Subscription, &sub(r"d\..*")),
        frame_of(PacketType::Get, &get(1)),
        frame_of(PacketType::Clientack, &ack(1)),
        frame_of(PacketType::Clientrollback, &rollback(1)),
        frame_of(PacketType::Unsubscription, &sub("")),
    ];
    let (mut rng, mut answered, mut closed) = (fastrand::Rng::with_seed(7), 0, 0);
    for _ in 0..1500 {
        let index = rng.usize(..frames.len());
        let mut frame = frames[index].clone();
        let at = rng.usize(..frame.len());
        match rng.u8(..4) {
            0 => frame.truncate(at),
            1 => frame[at] ^= 1 << rng.u8(..8),
            2 => frame[at] = rng.u8(..),
            _ => {
                frame.truncate(at.max(4));
                frame[3] = frame.len() as u8 - 4;
            }
        }
        let port = served.port;
        let mut wire = if index == 0 { Wire::open(port).await.unwrap() } else { Wire::logged_in(port).await };
        wire.send_bytes(&frame).await;
        let _ = wire.socket.shutdown().await;
        match wire.receive().await {
            Some(_) => answered += 1,
            None => closed += 1,
        }
    }
    assert!(answered > 200 && closed > 200, "{answered} were answered and {closed} closed");
    assert_eq!(panics(), 0);
    insert(&mut session, 6..=6).await;
    expect(&mut bystander, 1..=6).await;
}
