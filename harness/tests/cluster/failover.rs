//! The owner dies, freezes, is cut off or hands over.

use std::time::Duration;

use canal_client::ClusterClient;
use canal_cluster::tree;
use canal_harness::{Feed, Proxy, Steady, ZooKeeper, eventually};

use crate::meeting::Meeting;
use crate::scene::{Audit, PATIENT, QUICK, Scene, address, laggard};

on_both!(
    nothing_is_lost_when_owners_are_killed,
    an_owner_that_wakes_too_late_delivers_and_saves_nothing,
    an_owner_that_is_cut_off_stops_before_its_session_expires,
    a_cut_link_is_no_failover_and_a_release_or_a_stop_hands_over_at_once,
);

async fn nothing_is_lost_when_owners_are_killed<M: Meeting>(scene: Scene<M>) {
    let (mut owner, mut standby) =
        (scene.server(QUICK, &["example"]).await, scene.server(QUICK, &["example"]).await);
    let refusal = standby.cli(&["position", "set", "example", "--end"]).await.unwrap_err();
    assert!(
        refusal.contains(&format!("does not run on this server; it runs at {}", address(&owner))),
        "{refusal}"
    );
    // A script that empties a server releases what is elsewhere too.
    standby.release().await;
    let status = standby.api("instances/example").await;
    assert_eq!((&status["state"], &status["owner"]), (&"standby".into(), &address(&owner).into()));
    assert!(standby.cli(&["status"]).await.unwrap().contains(&format!("standby for {}", address(&owner))));
    assert_eq!(standby.page("/health/ready").await.0, 200);
    for (server, value) in [(&standby, " 1"), (&owner, " 0")] {
        let metrics = server.page("/metrics").await.1;
        let is_state = |line: &&str| line.starts_with("canal_instance_state{") && line.contains("standby");
        assert!(metrics.lines().find(is_state).unwrap().ends_with(value), "{metrics}");
    }

    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    let mut client = scene.client("example").await;
    for _ in 0..2 {
        scene.alter().await;
        audit.keep_up(&mut client, &steady).await;
        // The next owner must decode rows from both sides of these with the history alone.
        scene.alter().await;
        owner.kill().await;
        scene.alter().await;
        audit.keep_up(&mut client, &steady).await;
        scene.owned_by(&standby).await;
        owner.start().await;
        std::mem::swap(&mut owner, &mut standby);
    }
    audit.read_to(&mut client, steady.finish().await).await;
    assert!(!owner.conf().join("example/meta.dat").exists());
}

async fn an_owner_that_wakes_too_late_delivers_and_saves_nothing<M: Meeting>(scene: Scene<M>) {
    let (frozen, standby) =
        (scene.server(QUICK, &["example"]).await, scene.server(QUICK, &["example"]).await);
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    let (mut stale, mut client) = (laggard(&frozen).await, scene.client("example").await);
    let batch = stale.get(2, None).await.unwrap().unwrap();
    audit.keep_up(&mut client, &steady).await;

    frozen.signal("STOP").await;
    scene.alter().await;
    audit.keep_up(&mut client, &steady).await;
    scene.owned_by(&standby).await;
    let cursor = scene.meeting.cursor_of_7().await;

    // Both requests are in the socket before it wakes.
    stale.ack(batch.id()).await.unwrap();
    let (late, ()) = tokio::join!(biased; stale.get(1, None), frozen.signal("CONT"));
    assert!(!matches!(late, Ok(Some(_))), "{late:?}");
    frozen.logged("no longer active").await;
    let is_standby =
        async || (frozen.api("instances/example").await["owner"] == address(&standby)).then_some(());
    eventually("the old owner to stand by", is_standby).await;
    assert_eq!(scene.meeting.cursor_of_7().await, cursor);
    audit.read_to(&mut client, steady.finish().await).await;
}

async fn an_owner_that_is_cut_off_stops_before_its_session_expires<M: Meeting>(scene: Scene<M>) {
    let link = Proxy::start(scene.meeting.port()).await;
    let mut owner = scene.configure(link.port(), QUICK, &["example"]);
    owner.start().await;
    let standby = scene.server(QUICK, &["example"]).await;
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    let (mut stale, mut client) = (laggard(&owner).await, scene.client("example").await);
    audit.keep_up(&mut client, &steady).await;

    link.freeze();
    // Its window is never empty, so it has stopped if a get that was sent after the expiry brings nothing.
    let held = scene.owner("example").await;
    while scene.owner("example").await == held {
        let _ = (stale.get(1, None).await, stale.rollback().await);
    }
    for _ in 0..3 {
        assert!(!matches!(stale.get(1, None).await, Ok(Some(_))));
    }
    scene.alter().await;
    audit.keep_up(&mut client, &steady).await;
    scene.owned_by(&standby).await;
    assert!(owner.api("server").await["errors"].to_string().contains(M::NAME));

    link.thaw();
    let members = async || (scene.meeting.members().await == 2).then_some(());
    eventually("the old owner to be a member again", members).await;
    audit.read_to(&mut client, steady.finish().await).await;
}

async fn a_cut_link_is_no_failover_and_a_release_or_a_stop_hands_over_at_once<M: Meeting>(scene: Scene<M>) {
    let link = Proxy::start(scene.meeting.port()).await;
    let mut first = scene.configure(link.port(), PATIENT, &["example"]);
    first.start().await;
    let mut second = scene.server(PATIENT, &["example"]).await;
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    let (held, mut client) = (scene.owner("example").await, scene.client("example").await);
    let accepted = link.accepted();
    link.cut();
    while link.accepted() == accepted {
        audit.keep_up(&mut client, &steady).await;
    }
    let last = steady.finish().await;
    audit.read_to(&mut client, last).await;

    let mut session = scene.database.session().await;
    let mut next = async |id: u64| {
        session.run(&format!("INSERT INTO steady.t (id, twice) VALUES ({id}, {id} * 2)")).await;
        audit.read_to(&mut client, id).await;
        while !client.take(Duration::from_millis(1)).await.unwrap().is_empty() {}
        assert_eq!(audit.repeats, 0);
    };
    next(last + 1).await;
    assert_eq!(scene.owner("example").await, held);
    first.release().await;
    scene.owned_by(&second).await;
    scene.alter().await;
    next(last + 2).await;
    assert!(second.terminate().await.success());
    scene.owned_by(&first).await;
    next(last + 3).await;
}

#[tokio::test]
async fn a_short_outage_of_zookeeper_is_no_failover_and_a_long_one_loses_nothing() {
    let mut scene = Scene::in_zookeeper().await;
    let link = Proxy::start(scene.meeting.zookeeper.port()).await;
    // On a busy machine, ZooKeeper takes over ten seconds to start again.
    let main = "zookeeper.session_timeout = '30s'\ncluster.takeover_delay = '500ms'";
    let mut owner = scene.configure(link.port(), main, &["example"]);
    owner.start().await;
    let _standby = scene.server(main, &["example"]).await;
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    let (held, mut client) = (scene.owner("example").await, scene.client("example").await);

    for bytes in [0, 10, 90, 200, 400] {
        let accepted = link.accepted();
        link.cut_after(bytes);
        while link.accepted() == accepted {
            audit.keep_up(&mut client, &steady).await;
        }
    }
    scene.meeting.zookeeper.kill().await;
    scene.meeting.zookeeper.resume().await;
    let cursor = eventually("the cursor", async || scene.text("example/1001/cursor").await).await;
    let has_moved = async || {
        audit.keep_up(&mut client, &steady).await;
        scene.text("example/1001/cursor").await.filter(|now| *now != cursor)
    };
    eventually("the cursor to be saved again", has_moved).await;
    assert_eq!((scene.owner("example").await, audit.repeats), (held, 0));
    assert!(!owner.log().contains("no longer active"));

    scene.meeting.zookeeper.kill().await;
    owner.logged("no longer active").await;
    scene.alter().await;
    scene.meeting.zookeeper.resume().await;
    audit.read_to(&mut client, steady.finish().await).await;
}

#[tokio::test]
async fn a_rolling_restart_of_the_ensemble_is_no_failover() {
    let (scene, mut three) = tokio::join!(Scene::in_zookeeper(), ZooKeeper::start_three());
    let servers = three.each_ref().map(ZooKeeper::address).join(",");
    let mut pair = [(); 2].map(|()| scene.configure(0, "", &["example"]));
    for canal in &mut pair {
        canal.write_main(&format!("zookeeper.servers = '{servers}'\nzookeeper.session_timeout = '10s'"));
        canal.start().await;
    }
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    let mut client = ClusterClient::builder(servers.parse().unwrap(), "example").connect().await.unwrap();
    client.subscribe("").await.unwrap();
    for server in &mut three {
        server.kill().await;
        audit.keep_up(&mut client, &steady).await;
        server.resume().await;
        audit.keep_up(&mut client, &steady).await;
    }
    // Subscribing saves, so the session is the one that won.
    client.subscribe("steady\\..*").await.unwrap();
    assert_eq!(
        (pair[0].log().matches(": started").count(), pair[1].log().matches(": started").count()),
        (1, 0)
    );
    assert_eq!(audit.repeats, 0);
}

#[tokio::test]
async fn a_handover_is_at_once_and_repeats_nothing_that_was_acknowledged() {
    let scene = Scene::in_zookeeper().await;
    let (first, mut second) =
        (scene.server(PATIENT, &["example"]).await, scene.server(PATIENT, &["example"]).await);
    let refusal = second.connect("example", 1001).await.subscribe("").await.unwrap_err().to_string();
    assert!(refusal.contains("destination:example should start first"), "{refusal}");
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    let (mut client, running) = (scene.client("example").await, tree::running(&tree::destination("example")));
    let last = steady.finish().await;
    audit.read_to(&mut client, last).await;
    let mut session = scene.database.session().await;
    let mut next = async |client: &mut ClusterClient, id: u64| {
        session.run(&format!("INSERT INTO steady.t (id, twice) VALUES ({id}, {id} * 2)")).await;
        audit.read_to(client, id).await;
        while let Some(rest) = client.get(1000, Some(Duration::from_millis(1))).await.unwrap() {
            client.ack(rest.id()).await.unwrap();
        }
        assert_eq!(audit.repeats, 0);
    };
    next(&mut client, last + 1).await;

    let inactive = format!(r#"{{"active":false,"address":"{}"}}"#, address(&first));
    scene.tree().await.set(&running, inactive.as_bytes(), None).await.unwrap();
    scene.owned_by(&second).await;
    scene.alter().await;
    next(&mut client, last + 2).await;

    assert!(second.terminate().await.success());
    scene.owned_by(&first).await;
    next(&mut client, last + 3).await;
    for parent in [tree::ROOT, &tree::destination("example")] {
        assert_eq!(scene.tree().await.children(&tree::cluster(parent)).await.unwrap(), [address(&first)]);
    }

    // The last owner need not wait for its turn.
    let held = scene.owner("example").await;
    second.start().await;
    scene.tree().await.delete(&running, None).await.unwrap();
    scene.owned_by(&first).await;
    assert_ne!(scene.owner("example").await, held);
}
