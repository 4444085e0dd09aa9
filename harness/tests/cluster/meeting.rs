//! The places in which a cluster can meet, as a test sees them.

use canal_client::ClusterClient;
use canal_cluster::tree::{self, Running};
use canal_cluster::{Connection, Session};
use canal_harness::{CLUSTER_PASSWORD, Database, Feed, Roamer, ZooKeeper, cluster_url};
use canal_server::{Address, ClusterDatabase, ClusterSettings};
use tokio::sync::Mutex;

pub(crate) trait Meeting {
    /// What errors call it.
    const NAME: &str;
    type Client: Feed;

    fn port(&self) -> u16;

    /// The line of a main file that names it, as reached at `port`.
    fn toml(port: u16) -> String;

    fn settings(&self, address: &str) -> ClusterSettings;

    /// The address of the owner, and a number that tells its tenure from others.
    async fn owner(&self, destination: &str) -> Option<(String, i64)>;

    async fn members(&self) -> usize;

    /// What is stored of the cursor that client 7 has in `example`.
    async fn cursor_of_7(&self) -> String;

    /// A client that has subscribed, and follows failovers among the servers at `ports`.
    async fn client(&self, destination: &str, ports: Vec<u16>) -> Self::Client;
}

pub(crate) struct InZooKeeper {
    pub(crate) zookeeper: ZooKeeper,
    session: Session,
}

impl InZooKeeper {
    pub(crate) async fn start() -> Self {
        let zookeeper = ZooKeeper::start().await;
        Self { session: zookeeper.connect().await.0, zookeeper }
    }

    pub(crate) async fn tree(&self) -> Connection {
        self.session.connection().await
    }

    /// The text of a node under `destinations`.
    pub(crate) async fn text(&self, path: &str) -> Option<String> {
        let node = self.tree().await.get(&tree::destination(path)).await.ok()??;
        Some(String::from_utf8(node.data).unwrap())
    }
}

impl Meeting for InZooKeeper {
    const NAME: &str = "ZooKeeper";
    type Client = ClusterClient;

    fn port(&self) -> u16 {
        self.zookeeper.port()
    }

    fn toml(port: u16) -> String {
        format!("zookeeper.servers = '127.0.0.1:{port}'")
    }

    fn settings(&self, address: &str) -> ClusterSettings {
        ClusterSettings::new(self.zookeeper.ensemble(), address)
    }

    async fn owner(&self, destination: &str) -> Option<(String, i64)> {
        let node = self.tree().await.get(&tree::running(&tree::destination(destination))).await.ok()??;
        Some((Running::of(&node).address, node.created))
    }

    async fn members(&self) -> usize {
        self.tree().await.children(&tree::cluster(tree::ROOT)).await.unwrap_or_default().len()
    }

    async fn cursor_of_7(&self) -> String {
        self.text("example/7/cursor").await.unwrap()
    }

    async fn client(&self, destination: &str, _: Vec<u16>) -> ClusterClient {
        let mut client =
            ClusterClient::builder(self.zookeeper.ensemble(), destination).connect().await.unwrap();
        client.subscribe("").await.unwrap();
        client
    }
}

pub(crate) struct InMySql {
    port: u16,
    session: Mutex<canal_harness::Session>,
}

impl InMySql {
    /// The server must have the cluster's account.
    pub(crate) async fn on(store: &Database) -> Self {
        Self { port: store.port(), session: store.session().await.into() }
    }

    /// The cells of a query's result, of which there are none before the tables are there.
    pub(crate) async fn cells(&self, sql: &str) -> Vec<String> {
        let rows = self.session.lock().await.try_raw_rows(sql).await.unwrap_or_default();
        rows.into_iter().flatten().map(|cell| String::from_utf8(cell.unwrap_or_default()).unwrap()).collect()
    }

    /// A column of the row of `example`.
    pub(crate) async fn column(&self, name: &str) -> String {
        self.cells(&format!("SELECT {name} FROM ha.canal_cluster_destinations WHERE name = 'example'"))
            .await
            .concat()
    }

    /// Waits until some server has renewed its lease so many more times.
    pub(crate) async fn renewals(&self, count: u64) {
        let most = async || self.cells("SELECT MAX(renewals) FROM ha.canal_cluster_servers").await.concat();
        let wanted = most().await.parse::<u64>().unwrap() + count;
        let passed = async || (most().await.parse::<u64>().ok()? >= wanted).then_some(());
        canal_harness::eventually("the renewals", passed).await;
    }
}

impl Meeting for InMySql {
    const NAME: &str = "the cluster's database";
    type Client = Roamer;

    fn port(&self) -> u16 {
        self.port
    }

    fn toml(port: u16) -> String {
        format!("cluster.url = '{}'", cluster_url(port))
    }

    fn settings(&self, address: &str) -> ClusterSettings {
        let database =
            ClusterDatabase::new(Address::new("127.0.0.1", self.port), "cluster", CLUSTER_PASSWORD, "ha");
        ClusterSettings::in_database(database, address)
    }

    async fn owner(&self, destination: &str) -> Option<(String, i64)> {
        let sql = format!(
            "SELECT s.address, epoch FROM ha.canal_cluster_destinations JOIN ha.canal_cluster_servers s USING (session) \
             WHERE name = '{destination}'"
        );
        let [address, epoch]: [String; 2] = self.cells(&sql).await.try_into().ok()?;
        Some((address, epoch.parse().unwrap()))
    }

    async fn members(&self) -> usize {
        self.cells("SELECT 1 FROM ha.canal_cluster_servers").await.len()
    }

    async fn cursor_of_7(&self) -> String {
        let cursors: serde_json::Value = serde_json::from_str(&self.column("cursors").await).unwrap();
        assert_eq!(cursors["clientDatas"][0]["clientIdentity"]["clientId"], 7);
        cursors["clientDatas"][0]["cursor"].to_string()
    }

    async fn client(&self, destination: &str, ports: Vec<u16>) -> Roamer {
        Roamer::connect(ports, destination).await
    }
}
