//! Which server gets which destination.

use canal_harness::{Canal, Steady, eventually, instance_settings};
use canal_server::Server;

use crate::meeting::Meeting;
use crate::scene::{Audit, PATIENT, QUICK, Scene, address};

on_both!(
    a_server_that_joins_takes_its_share_unless_it_opts_out,
    a_lazy_destination_starts_where_a_client_subscribes_also_after_a_failover,
    an_embedded_server_releases_and_stays_a_candidate,
);

const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

async fn shares(scene: &Scene<impl Meeting>, servers: &[&Canal]) -> Vec<usize> {
    let mut owners = Vec::new();
    for name in NAMES {
        owners.extend(scene.owner(name).await.map(|(owner, _)| owner));
    }
    servers.iter().map(|canal| owners.iter().filter(|owner| **owner == address(canal)).count()).collect()
}

async fn shared_as(scene: &Scene<impl Meeting>, servers: &[&Canal], wanted: &[usize]) {
    eventually(&format!("shares of {wanted:?}"), async || {
        (shares(scene, servers).await == wanted).then_some(())
    })
    .await;
}

async fn a_server_that_joins_takes_its_share_unless_it_opts_out<M: Meeting>(scene: Scene<M>) {
    let first = scene.server(PATIENT, &NAMES).await;
    let (steady, mut readers) = (Steady::start(&scene.database).await, Vec::new());
    for name in NAMES {
        readers.push((scene.client(name).await, Audit::default()));
    }
    let aloof = scene.server(&format!("{PATIENT}cluster.balance = false"), &NAMES).await;
    let second = scene.server(PATIENT, &NAMES).await;
    shared_as(&scene, &[&first, &second, &aloof], &[3, 3, 0]).await;
    assert_eq!(first.log().matches("handing over").count(), 3);
    drop(aloof);

    scene.alter().await;
    let mut third = scene.server(PATIENT, &NAMES).await;
    shared_as(&scene, &[&first, &second, &third], &[2, 2, 2]).await;
    assert!(third.terminate().await.success());
    shared_as(&scene, &[&first, &second], &[3, 3]).await;

    let last = steady.finish().await;
    for (client, audit) in &mut readers {
        audit.read_to(client, last).await;
    }
}

async fn a_lazy_destination_starts_where_a_client_subscribes_also_after_a_failover<M: Meeting>(
    scene: Scene<M>,
) {
    let main = format!("{QUICK}instance.lazy = true");
    let mut pair = vec![scene.server(&main, &["example"]).await, scene.server(&main, &["example"]).await];
    assert_eq!(
        (scene.owner("example").await, &pair[0].api("instances/example").await["state"]),
        (None, &"lazy".into())
    );

    let mut client = scene.client("example").await;
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    audit.keep_up(&mut client, &steady).await;
    let (owner, _) = scene.owner("example").await.unwrap();
    pair.retain(|canal| address(canal) != owner);
    scene.alter().await;
    audit.keep_up(&mut client, &steady).await;
    scene.owned_by(&pair[0]).await;
}

async fn an_embedded_server_releases_and_stays_a_candidate<M: Meeting>(scene: Scene<M>) {
    let mut settings = instance_settings(scene.database.port());
    settings.storage.place = scene.meeting.settings("").storage();
    let mut servers = Vec::new();
    for address in ["one:1", "two:2"] {
        let mut cluster = scene.meeting.settings(address);
        cluster.takeover_delay = std::time::Duration::from_secs(3600);
        let server = Server::in_cluster(cluster);
        server.start("example", settings.clone()).await.unwrap();
        server.settled().await;
        servers.push(server);
    }
    for (from, to) in [(0, 1), (1, 0)] {
        assert_eq!((servers[from].running().len(), servers[to].running().len()), (1, 0));
        servers[from].release("example").await.unwrap();
        eventually("the other to run it", async || servers[to].running().pop()).await;
    }
    for server in servers {
        server.shutdown().await.unwrap();
    }
    assert_eq!(scene.owner("example").await, None);
}
