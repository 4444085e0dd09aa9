//! A database, a place to meet in, and servers that share no folder.

use std::cell::RefCell;
use std::collections::BTreeMap;

use canal_cluster::Connection;
use canal_harness::{Canal, Database, Feed, Flavor, Steady, eventually, source_toml};
use serde_json::Value;

use crate::meeting::{InMySql, InZooKeeper, Meeting};

/// Short enough for quick tests, and long enough for a loaded machine.
pub(crate) const QUICK: &str = "zookeeper.session_timeout = '4s'\ncluster.takeover_delay = '500ms'\n";
/// A takeover that waits for this never happens within a test.
pub(crate) const PATIENT: &str =
    "zookeeper.session_timeout = '10s'\ncluster.lease = '5s'\ncluster.takeover_delay = '1h'\n";

pub(crate) struct Scene<M> {
    pub(crate) database: Database,
    pub(crate) meeting: M,
    /// The client port of each server that has been configured.
    ports: RefCell<Vec<u16>>,
}

pub(crate) fn address(canal: &Canal) -> String {
    format!("127.0.0.1:{}", canal.client_port)
}

impl Scene<InZooKeeper> {
    pub(crate) async fn in_zookeeper() -> Self {
        let (database, meeting) = tokio::join!(Database::start(Flavor::any(), &[]), InZooKeeper::start());
        Self::of(database, meeting)
    }

    pub(crate) async fn tree(&self) -> Connection {
        self.meeting.tree().await
    }

    pub(crate) async fn text(&self, path: &str) -> Option<String> {
        self.meeting.text(path).await
    }

    pub(crate) async fn cursor(&self) -> Value {
        serde_json::from_str(&self.text("example/1001/cursor").await.unwrap()).unwrap()
    }
}

impl Scene<InMySql> {
    /// The cluster meets on the source's own server.
    pub(crate) async fn in_mysql(flavor: Flavor, options: &[&str]) -> Self {
        let database = Database::start(flavor, options).await;
        database.admit_cluster().await;
        let meeting = InMySql::on(&database).await;
        Self::of(database, meeting)
    }
}

impl<M: Meeting> Scene<M> {
    pub(crate) fn of(database: Database, meeting: M) -> Self {
        Self { database, meeting, ports: RefCell::default() }
    }

    /// A server that reaches the meeting at `port`, and is not running yet.
    pub(crate) fn configure(&self, port: u16, main: &str, destinations: &[&str]) -> Canal {
        let canal = Canal::new();
        canal.write_main(&format!("{}\ninstance.storage.flush_period = '100ms'\n{main}", M::toml(port)));
        for name in destinations {
            canal.write(format!("{name}/instance.toml"), source_toml(self.database.port()));
        }
        self.ports.borrow_mut().push(canal.client_port);
        canal
    }

    pub(crate) async fn server(&self, main: &str, destinations: &[&str]) -> Canal {
        let mut canal = self.configure(self.meeting.port(), main, destinations);
        canal.start().await;
        canal
    }

    pub(crate) async fn owner(&self, destination: &str) -> Option<(String, i64)> {
        self.meeting.owner(destination).await
    }

    pub(crate) async fn owned_by(&self, canal: &Canal) {
        let is_owner = async || self.owner("example").await.filter(|(owner, _)| *owner == address(canal));
        eventually(&format!("{} to own the destination", address(canal)), is_owner).await;
    }

    /// Without ZooKeeper, it tries the last server first.
    pub(crate) async fn client(&self, destination: &str) -> M::Client {
        let ports = self.ports.borrow().clone();
        self.meeting.client(destination, ports).await
    }

    /// Adds a column in front of the last, which shifts the values for a reader with a stale definition.
    pub(crate) async fn alter(&self) {
        let name = fastrand::u32(..);
        self.database.session().await.run(&format!("ALTER TABLE steady.t ADD c{name} INT AFTER id")).await;
    }
}

/// A client with the id 7, which has left plenty in the window of `canal`.
pub(crate) async fn laggard(canal: &Canal) -> canal_client::Client {
    let mut client = canal.connect("example", 7).await;
    client.subscribe("").await.unwrap();
    let has_backlog = async || {
        let status = canal.api("instances/example").await;
        (status["subscriptions"][0]["unacknowledged"].as_u64()? > 100).then_some(())
    };
    eventually("a backlog", has_backlog).await;
    client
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
