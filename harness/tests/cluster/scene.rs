//! A database, ZooKeeper and servers that share no folder.

use std::collections::BTreeMap;

use canal_client::ClusterClient;
use canal_cluster::tree::{self, Running};
use canal_cluster::{Connection, Session};
use canal_harness::{Canal, Database, Feed, Flavor, Steady, ZooKeeper, eventually, source_toml};
use serde_json::Value;

/// Short enough for quick tests, and long enough for a loaded machine.
pub(crate) const QUICK: &str = "zookeeper.session_timeout = '4s'\ncluster.takeover_delay = '500ms'\n";
/// A takeover that waits for this never happens within a test.
pub(crate) const PATIENT: &str = "zookeeper.session_timeout = '10s'\ncluster.takeover_delay = '1h'\n";

pub(crate) struct Scene {
    pub(crate) database: Database,
    pub(crate) zookeeper: ZooKeeper,
    session: Session,
}

pub(crate) fn address(canal: &Canal) -> String {
    format!("127.0.0.1:{}", canal.client_port)
}

impl Scene {
    pub(crate) async fn new() -> Self {
        let (database, zookeeper) = tokio::join!(Database::start(Flavor::any(), &[]), ZooKeeper::start());
        Self { session: zookeeper.connect().await.0, database, zookeeper }
    }

    /// A server that reaches ZooKeeper at `servers`, and is not running yet.
    pub(crate) fn configure(&self, servers: &str, main: &str, destinations: &[&str]) -> Canal {
        let canal = Canal::new();
        canal.write_main(&format!(
            "zookeeper.servers = '{servers}'\ninstance.storage.flush_period = '100ms'\n{main}"
        ));
        for name in destinations {
            canal.write(format!("{name}/instance.toml"), source_toml(self.database.port()));
        }
        canal
    }

    pub(crate) async fn server(&self, main: &str, destinations: &[&str]) -> Canal {
        let mut canal = self.configure(&self.zookeeper.address(), main, destinations);
        canal.start().await;
        canal
    }

    pub(crate) async fn tree(&self) -> Connection {
        self.session.connection().await
    }

    /// The text of a node under `destinations`.
    pub(crate) async fn text(&self, path: &str) -> Option<String> {
        let node = self.tree().await.get(&tree::destination(path)).await.ok()??;
        Some(String::from_utf8(node.data).unwrap())
    }

    pub(crate) async fn cursor(&self) -> Value {
        serde_json::from_str(&self.text("example/1001/cursor").await.unwrap()).unwrap()
    }

    /// The address of the owner, and the creation of its node.
    pub(crate) async fn owner(&self, destination: &str) -> Option<(String, i64)> {
        let node = self.tree().await.get(&tree::running(&tree::destination(destination))).await.ok()??;
        Some((Running::of(&node).address, node.created))
    }

    pub(crate) async fn owned_by(&self, canal: &Canal) {
        let is_owner = async || self.owner("example").await.filter(|(owner, _)| *owner == address(canal));
        eventually(&format!("{} to own the destination", address(canal)), is_owner).await;
    }

    pub(crate) async fn client(&self, destination: &str) -> ClusterClient {
        let mut client =
            ClusterClient::builder(self.zookeeper.ensemble(), destination).connect().await.unwrap();
        client.subscribe("").await.unwrap();
        client
    }

    /// Adds a column in front of the last, which shifts the values for a reader with a stale definition.
    pub(crate) async fn alter(&self) {
        let name = fastrand::u32(..);
        self.database.session().await.run(&format!("ALTER TABLE steady.t ADD c{name} INT AFTER id")).await;
    }
}

/// Follows a [`Steady`]: rows may repeat, but none is missing, mislabelled, or different the second time.
#[derive(Default)]
pub(crate) struct Audit {
    columns: BTreeMap<u64, Vec<String>>,
    pub(crate) repeats: usize,
}

impl Audit {
    pub(crate) async fn read_to(&mut self, feed: &mut impl Feed, id: u64) {
        while (self.columns.len() as u64) < id {
            let entries = feed.take_until(|entries| !entries.is_empty()).await;
            let changes = entries.iter().filter_map(|entry| entry.row_change().unwrap());
            for row in changes.flat_map(|change| change.row_datas) {
                let number = |name| {
                    row.after_columns.iter().find(|it| it.name == name).unwrap().value.parse::<u64>().unwrap()
                };
                let (id, names) =
                    (number("id"), row.after_columns.iter().map(|it| it.name.clone()).collect::<Vec<_>>());
                assert_eq!(number("twice"), id * 2);
                assert!(id <= self.columns.len() as u64 + 1, "the rows before {id} are missing");
                if let Some(before) = self.columns.insert(id, names.clone()) {
                    assert_eq!(before, names);
                    self.repeats += 1;
                }
            }
        }
    }

    pub(crate) async fn keep_up(&mut self, feed: &mut impl Feed, steady: &Steady) {
        self.read_to(feed, steady.written() + 3).await;
    }
}
