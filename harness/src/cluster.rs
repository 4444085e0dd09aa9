//! What a cluster that meets in MySQL needs: an account, and a client behind a load balancer.

use std::time::{Duration, Instant};

use canal_client::{Client, Error};
use canal_protocol::entry::Entry;

use crate::{Database, Feed};

pub const CLUSTER_PASSWORD: &str = "cluster-Secret2";
const POLL: Duration = Duration::from_secs(1);

/// The `cluster.url` of the database `ha` on the server at `port`.
pub fn cluster_url(port: u16) -> String {
    format!("mysql://cluster:{CLUSTER_PASSWORD}@127.0.0.1:{port}/ha")
}

impl Database {
    /// Creates the account of [`cluster_url`], with the privileges that the manual names.
    pub async fn admit_cluster(&self) {
        let sql = format!(
            "CREATE USER cluster IDENTIFIED BY '{CLUSTER_PASSWORD}';
             GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON ha.* TO cluster"
        );
        self.session().await.run(&sql).await;
    }
}

/// A plain client, which after any error connects to the next of some ports.
pub struct Roamer {
    ports: Vec<u16>,
    destination: String,
    /// How long a server may be silent.
    pub patience: Duration,
    client: Option<Client>,
}

impl Roamer {
    /// It has subscribed.
    pub async fn connect(ports: Vec<u16>, destination: &str) -> Self {
        let mut roamer =
            Self { ports, destination: destination.to_owned(), patience: 3 * POLL, client: None };
        roamer.client = Some(crate::eventually("a subscription", async || roamer.dial().await.ok()).await);
        roamer
    }

    async fn dial(&mut self) -> Result<Client, Error> {
        self.ports.rotate_right(1);
        let builder = Client::builder(format!("127.0.0.1:{}", self.ports[0]), &self.destination);
        let mut client = builder.connect_timeout(self.patience).read_timeout(self.patience).connect().await?;
        client.subscribe("").await.map(|()| client)
    }

    async fn poll(&mut self, wait: Duration) -> Result<Vec<Entry>, Error> {
        let mut client = match self.client.take() {
            Some(client) => client,
            None => self.dial().await?,
        };
        let mut entries = Vec::new();
        if let Some(batch) = client.get(1000, Some(wait)).await? {
            client.ack(batch.id()).await?;
            entries = batch.to_message().expect("a batch is malformed").entries;
        }
        self.client = Some(client);
        Ok(entries)
    }
}

impl Feed for Roamer {
    async fn take(&mut self, wait: Duration) -> Result<Vec<Entry>, String> {
        let deadline = Instant::now() + wait;
        loop {
            match (self.poll(wait.min(POLL)).await, Instant::now() >= deadline) {
                (Ok(entries), is_late) if is_late || !entries.is_empty() => return Ok(entries),
                (Ok(_), _) => {}
                (Err(error), true) => return Err(error.to_string()),
                (Err(_), false) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }
}
