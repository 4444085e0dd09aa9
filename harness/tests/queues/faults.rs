//! The fault run, for a TCP client and for the readers of a broker's topic.

use std::time::Duration;

use canal_client::{Client, Error};
use canal_harness::faults::{self, Consumer, Image, Mirror, Plan, Rows};
use canal_harness::{Flavor, Proxy};
use canal_protocol::FlatMessage;
use canal_protocol::entry::Column;

use crate::scenario::{PARTITIONS, TOPIC, TestBroker};

#[tokio::test]
async fn a_client_survives_faults() {
    let client = TcpClient { link: Proxy::start(0).await, client: None, mirror: Mirror::default() };
    faults::run(Plan::short_unless_asked(1, Flavor::any(), usize::MAX), client).await;
}

#[tokio::test]
async fn a_cluster_in_mysql_survives_faults() {
    let client = TcpClient { link: Proxy::start(0).await, client: None, mirror: Mirror::default() };
    faults::run(Plan::short_unless_asked(8, Flavor::among(&[Flavor::MariaDb])[0], 2).in_cluster(), client)
        .await;
}

/// The short run has a few faults for each broker, on the database that starts fastest.
pub(crate) async fn survive(broker: impl TestBroker, seed: u64) {
    let plan = Plan::short_unless_asked(seed, Flavor::among(&[Flavor::MariaDb])[0], 5);
    faults::run(plan, Queue { broker, mirror: Mirror::default() }).await;
}

struct TcpClient {
    link: Proxy,
    client: Option<Client>,
    mirror: Mirror,
}

impl TcpClient {
    /// Connects if need be, and takes batches until there is none. Only a sound connection is kept.
    async fn take_batches(&mut self) -> Result<(), Error> {
        let mut client = match self.client.take() {
            Some(client) => client,
            None => {
                let builder = Client::builder(format!("127.0.0.1:{}", self.link.port()), "example");
                let mut client = builder.connect().await?;
                client.subscribe("").await?;
                client
            }
        };
        // A bounded number, so that a fault can come in the middle of a large transaction.
        for _ in 0..4 {
            let Some(batch) = client.get(64, None).await? else { break };
            for entry in batch.to_message().unwrap().entries {
                let table = &entry.header.as_ref().unwrap().table_name;
                for row in entry.row_change().unwrap().into_iter().flat_map(|change| change.row_datas) {
                    self.mirror.apply(
                        table,
                        image(row.before_columns).as_ref(),
                        image(row.after_columns).as_ref(),
                    );
                }
            }
            client.ack(batch.id()).await?;
        }
        self.client = Some(client);
        Ok(())
    }
}

fn image(columns: Vec<Column>) -> Option<Image> {
    (!columns.is_empty()).then(|| columns.into_iter().map(|it| (it.name, it.value)).collect())
}

impl Consumer for TcpClient {
    fn toml(&self) -> String {
        String::new()
    }

    fn link(&self) -> &Proxy {
        &self.link
    }

    /// It dies with a batch that it has neither applied nor acknowledged.
    async fn crash(&mut self) {
        if let Some(mut client) = self.client.take() {
            let _ =
                tokio::time::timeout(Duration::from_secs(1), client.get(64, Some(Duration::from_secs(1))))
                    .await;
        }
    }

    async fn consume(&mut self, client_port: u16) {
        self.link.set_upstream(client_port);
        // An error or a silence drops the connection, and the next call makes another.
        let _ = tokio::time::timeout(Duration::from_secs(3), self.take_batches()).await;
    }

    async fn rows(&mut self) -> Rows {
        self.mirror.rows()
    }

    async fn empty(&mut self) {
        self.mirror.empty();
    }
}

struct Queue<B> {
    broker: B,
    mirror: Mirror,
}

impl<B: TestBroker> Consumer for Queue<B> {
    fn toml(&self) -> String {
        format!(
            "[sink]\ntopic = '{TOPIC}'\npartitions = {PARTITIONS}\nhash_rules = ['.*:$pk$']\n\
             split_key_changes = true\nsnapshot = 'initial'\ntimeout = '3s'\n{}",
            self.broker.sink_toml()
        )
    }

    fn link(&self) -> &Proxy {
        self.broker.link()
    }

    async fn crash(&mut self) {
        self.broker.kill().await;
        self.broker.resume().await;
    }

    async fn consume(&mut self, _: u16) {
        for message in self.broker.read().await {
            let flat: FlatMessage = serde_json::from_slice(&message.payload).unwrap();
            // A topic cannot be emptied, and some readers begin again at its start.
            if flat.ts < self.mirror.emptied_at() as i64 {
                continue;
            }
            let mut old = flat.old.into_iter().flatten();
            for row in flat.data.into_iter().flatten() {
                let values = |(name, value): (String, Option<String>)| (name, value.unwrap());
                let row: Image = row.into_iter().map(values).collect();
                let mut before = row.clone();
                before.extend(old.next().into_iter().flatten().map(values));
                let before = (flat.r#type != "INSERT").then_some(&before);
                self.mirror.apply(&flat.table, before, (flat.r#type != "DELETE").then_some(&row));
            }
        }
    }

    async fn rows(&mut self) -> Rows {
        self.mirror.rows()
    }

    async fn empty(&mut self) {
        self.mirror.empty();
    }
}
