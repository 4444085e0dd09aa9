//! The ZooKeeper session.

use std::time::Duration;

use canal_cluster::{Connection, Ensemble, Error, Lifetime, MAX_NODE_BYTES, Session, Watch};
use canal_harness::{Proxy, ZooKeeper, eventually, free_port};
use futures::FutureExt;

async fn connect(ensemble: Ensemble) -> (Session, Connection) {
    let session = Session::shared(&ensemble);
    let connection = eventually("a connection", async || Some(session.connection().await)).await;
    (session, connection)
}

#[tokio::test]
async fn lists_chroots_logins_and_watches() {
    let zookeeper = ZooKeeper::start().await;
    let (_held, plain) = zookeeper.connect().await;
    let (first, second) = (Proxy::start(zookeeper.port()).await, Proxy::start(zookeeper.port()).await);
    let text =
        format!("127.0.0.1:{},127.0.0.1:{};127.0.0.1:{}/my/root", free_port(), first.port(), second.port());
    let ensemble = text.parse::<Ensemble>().unwrap().login("canal", "secret");
    let (session, connection) = connect(ensemble.clone()).await;
    let accepted = first.accepted();
    let (twin, _) = connect(ensemble).await;
    assert_eq!((first.accepted(), second.accepted()), (accepted, 0));

    connection.create("/a/b", b"one", Lifetime::Ephemeral).await.unwrap();
    assert!(matches!(plain.get("/my/root/a/b").await, Err(Error::Forbidden(_))));
    assert!(matches!(
        connection.set("/a/b", &vec![0; MAX_NODE_BYTES + 1], None).await,
        Err(Error::TooLarge(..))
    ));
    connection.set("/a/b", &vec![0; MAX_NODE_BYTES], Some(0)).await.unwrap();
    assert!(matches!(connection.set("/a/b", b"stale", Some(0)).await, Err(Error::Changed(_))));

    // A new socket has the login and the node of the last, and makes watchers read again.
    let watch = Watch::new(&connection);
    watch.children("/a").await.unwrap();
    first.cut();
    eventually("the watch to fire", async || watch.changed().map(Some).await).await;
    assert_eq!(watch.children("/a").await.unwrap(), ["b"]);
    connection.delete("/a/b", None).await.unwrap();
    eventually("the watch to fire", async || watch.changed().map(Some).await).await;

    drop(first);
    eventually("the session to be given up", async || connection.ended().map(Some).await).await;
    assert_eq!(connection.get("/a").await.unwrap_err(), Error::Ended);
    let fresh = eventually("the second list", async || Some(session.connection().await)).await;
    fresh.create("/a/c", b"", Lifetime::Ephemeral).await.unwrap();
    assert!(second.accepted() > 0);

    // The last holder closes it.
    let (_held, observer) = connect(zookeeper.ensemble().login("canal", "secret")).await;
    drop((session, twin));
    eventually("the node to go", async || {
        observer.get("/my/root/a/c").await.unwrap().is_none().then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_server_that_goes_silent_is_left_for_the_next_within_the_session() {
    let zookeeper = ZooKeeper::start().await;
    let hosts = [Proxy::start(zookeeper.port()).await, Proxy::start(zookeeper.port()).await];
    let text = format!("127.0.0.1:{},127.0.0.1:{}", hosts[0].port(), hosts[1].port());
    let (_session, connection) = connect(text.parse().unwrap()).await;
    connection.create("/mine", b"", Lifetime::Ephemeral).await.unwrap();
    let (used, other) = if hosts[0].accepted() > 0 { (&hosts[0], &hosts[1]) } else { (&hosts[1], &hosts[0]) };
    used.freeze();
    eventually("the other server", async || (other.accepted() > 0).then_some(())).await;
    assert!(eventually("an answer", async || connection.get("/mine").await.ok()).await.is_some());
}

#[tokio::test]
async fn the_lease_goes_by_the_timeout_that_the_server_grants() {
    let zookeeper = ZooKeeper::start().await;
    let ((_held, observer), link) = (zookeeper.connect().await, Proxy::start(zookeeper.port()).await);
    // The server grants 30 seconds at most.
    let ensemble: Ensemble = format!("127.0.0.1:{}", link.port()).parse().unwrap();
    let (_session, connection) = connect(ensemble.session_timeout(Duration::from_secs(3600))).await;
    connection.create("/mine", b"", Lifetime::Ephemeral).await.unwrap();
    link.freeze();
    eventually("the lease to run out", async || (!connection.lease().holds()).then_some(())).await;
    assert!(observer.get("/mine").await.unwrap().is_some());
    link.thaw();
    assert!(connection.lease().secured().await);
    assert!(connection.get("/mine").await.unwrap().is_some());
}
