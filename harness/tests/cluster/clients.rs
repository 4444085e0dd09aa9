//! The election among clients.

use std::time::Duration;

use canal_client::{ClusterClient, Error};
use canal_cluster::{Lifetime, tree};
use canal_harness::{Steady, eventually};
use futures::FutureExt;
use serde_json::Value;

use crate::scene::{Audit, PATIENT, Scene};

#[tokio::test]
async fn one_client_of_an_id_is_active_and_the_next_goes_on_from_its_cursor() {
    let scene = Scene::in_zookeeper().await;
    let builder = ClusterClient::builder(scene.meeting.zookeeper.ensemble(), "example");
    let error =
        builder.clone().client_id(5).read_timeout(Duration::from_secs(1)).connect().await.unwrap_err();
    assert!(matches!(&error, Error::Unavailable(_)) && !error.is_fatal(), "{error}");

    let _canal = scene.server(PATIENT, &["example"]).await;
    let (steady, mut audit) = (Steady::start(&scene.database).await, Audit::default());
    // As the Java client writes it.
    let (path, java) = (
        tree::destination("example/1001/running"),
        r#"{"active":true,"address":"10.0.0.9:53124","clientId":1001}"#,
    );
    scene.tree().await.create(&path, java.as_bytes(), Lifetime::Ephemeral).await.unwrap();
    let spawn = || {
        let builder = builder.clone();
        tokio::spawn(async move { builder.connect().await.unwrap() })
    };
    let mut waiting = [spawn(), spawn()];
    let mut other_id = builder.clone().client_id(2).connect().await.unwrap();
    other_id.subscribe("").await.unwrap();
    assert!(waiting.iter_mut().all(|client| client.now_or_never().is_none()));

    scene.tree().await.delete(&path, None).await.unwrap();
    let (first, _, mut rest) = futures::future::select_all(waiting).await;
    let mut first = first.unwrap();
    first.subscribe("").await.unwrap();
    audit.keep_up(&mut first, &steady).await;
    let record = async || serde_json::from_str::<Value>(&scene.text("example/1001/running").await?).ok();
    let record = eventually("the socket's address", async || {
        record().await.filter(|it| it["address"].to_string().contains(':'))
    })
    .await;
    assert_eq!((&record["active"], &record["clientId"]), (&true.into(), &1001.into()));
    assert!(!rest[0].is_finished());

    first
        .get(1000, Some(Duration::from_secs(60)))
        .await
        .unwrap()
        .expect("a batch that is never acknowledged");
    first.close().await;
    let mut second = rest.remove(0).await.unwrap();
    second.subscribe("").await.unwrap();
    audit.read_to(&mut second, steady.finish().await).await;

    second.unsubscribe().await.unwrap();
    assert_eq!(scene.tree().await.children(&tree::destination("example/1001")).await.unwrap(), ["running"]);
}

#[tokio::test]
async fn an_old_servers_batch_id_acknowledges_nothing_on_the_next() {
    let scene = Scene::in_zookeeper().await;
    let (mut owner, _standby) =
        (scene.server(PATIENT, &["example"]).await, scene.server(PATIENT, &["example"]).await);
    let (steady, mut client) = (Steady::start(&scene.database).await, scene.client("example").await);
    let wait = Some(Duration::from_secs(60));
    let old = client.get(1000, wait).await.unwrap().unwrap();
    owner.terminate().await;
    let new = client.get(1000, wait).await.unwrap().unwrap();
    assert!(new.id() > old.id());
    client.ack(old.id()).await.unwrap();
    client.rollback().await.unwrap();
    let again = client.get(1000, wait).await.unwrap().unwrap();
    assert_eq!(again.raw_entries().next(), old.raw_entries().next());
    steady.finish().await;
}
