//! A copy goes on from its last key on another database server, and on another canal.

use canal_client::ClusterClient;
use canal_harness::{Canal, Database, Flavor, ZooKeeper, eventually, source_toml};
use tokio::sync::Semaphore;

use crate::churn::{ROWS, copy_until, write};
use crate::support::{Mirror, create};

const IN_STEP: &str = "[snapshot]\nmode = 'initial'\nchunk_size = '1KiB'\n[delivery]\nwindow = '16KiB'\n";

#[tokio::test]
async fn a_standby_goes_on_with_the_copy() {
    let flavor = Flavor::any();
    let (mut primary, standby) =
        tokio::join!(Database::start_node(flavor, 1, &[]), Database::start_node(flavor, 2, &[]));
    standby.follow(&primary).await;
    create(&mut primary.session().await, "t", ROWS).await;
    let (source, spare) = (source_toml(primary.port()), standby.port());
    let canal = Canal::with_instance(&format!(
        "{source}gtid = true\nchecks.interval = '300ms'\nstandby.address = '127.0.0.1:{spare}'\n{IN_STEP}"
    ))
    .await;
    let (mut client, mut mirror) = (canal.connect("example", 1001).await, Mirror::default());
    client.subscribe("").await.expect("it subscribes");
    let mut copy_under_writes = async |database: &Database, number: u64, rows: usize| {
        let (turns, session) = (Semaphore::new(0), database.session().await);
        let copying = async {
            copy_until(rows, &mut mirror, &mut client, &turns).await;
            turns.close();
        };
        tokio::join!(write(session, number, 0, &turns), copying);
    };
    copy_under_writes(&primary, 0, 500).await;
    standby.catch_up_with(&primary).await;
    primary.kill().await;
    standby.promote().await;
    copy_under_writes(&standby, 1, usize::MAX).await;
    mirror.assert_equals("t", &mut client, &mut standby.session().await).await;
    assert_eq!((mirror.begins, mirror.copied_again), (1, 0));
}

#[tokio::test]
async fn the_next_owner_goes_on_with_the_copy() {
    let (database, zookeeper) = tokio::join!(Database::start(Flavor::any(), &[]), ZooKeeper::start());
    let mut session = database.session().await;
    create(&mut session, "t", ROWS).await;
    let start = async || {
        let mut canal = Canal::new();
        canal.write_main(&format!(
            "zookeeper.servers = '{}'\nzookeeper.session_timeout = '4s'\ncluster.takeover_delay = '100ms'\n\
             instance.storage.flush_period = '1ms'\n",
            zookeeper.address()
        ));
        canal.write("example/instance.toml", source_toml(database.port()) + IN_STEP);
        canal.start().await;
        canal
    };
    let (mut owner, mut mirror, no_writes) = (start().await, Mirror::default(), Semaphore::new(0));
    let mut client =
        ClusterClient::builder(zookeeper.ensemble(), "example").connect().await.expect("it connects");
    client.subscribe("").await.expect("it subscribes");
    let _next = start().await;
    copy_until(1500, &mut mirror, &mut client, &no_writes).await;
    let (observer, path) =
        (zookeeper.connect().await.0, canal_cluster::tree::destination("example/1001/cursor"));
    let saved = eventually("the progress to be saved", async || {
        let node = observer.connection().await.get(&path).await.ok()??;
        let cursor: serde_json::Value = serde_json::from_slice(&node.data).ok()?;
        cursor["checkpoint"]["snapshot"]["jobs"][0]["rows"].as_u64().filter(|rows| *rows >= 1000)
    });
    let unsaved = mirror.copied - saved.await as usize;
    owner.kill().await;
    // Behind the last key and ahead of it, while no server reads.
    session.run("UPDATE d.t SET v = 1 WHERE id % 100 = 0; UPDATE d.t SET id = 1 WHERE id = 5998").await;
    mirror.assert_equals("t", &mut client, &mut session).await;
    assert!(
        mirror.begins == 1 && mirror.copied_again <= unsaved,
        "{} of {unsaved} came again",
        mirror.copied_again
    );
}
