//! What every broker must pass: nothing is lost or reordered for a key, whatever breaks.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use canal_harness::{Canal, Database, Flavor, Proxy, Session, eventually, source_toml};
use serde_json::Value;

use crate::support::{Message, sink_status};

/// The topic that the scenario publishes to, and its partitions.
pub(crate) const TOPIC: &str = "changes";
pub(crate) const PARTITIONS: u32 = 4;
const KEYS: u64 = 24;

/// A running broker on which [`TOPIC`] exists.
pub(crate) trait TestBroker {
    /// Lines for the `[sink]` section, with dotted keys: its type, and the way to the broker through `link`.
    fn sink_toml(&self) -> String;

    /// What all of the sink's bytes pass through. The reader does not.
    fn link(&self) -> &Proxy;

    /// Ends the broker as a crash would.
    async fn kill(&mut self);

    /// Starts it again with what it had confirmed.
    async fn resume(&mut self);

    /// Messages of [`TOPIC`] that no call has returned yet, each partition's in order. It need not wait for any.
    async fn read(&mut self) -> Vec<Message>;
}

/// Each update gives some rows their next version, so every key has one right sequence.
struct Scenario<'b, B> {
    broker: &'b mut B,
    canal: Canal,
    session: Session,
    random: fastrand::Rng,
    /// What a consumer that drops repeats by their event id makes of the topic.
    seen: HashSet<String>,
    versions: BTreeMap<u64, u64>,
    partitions: HashMap<u64, u32>,
    repeats: usize,
}

pub(crate) async fn nothing_is_lost_or_reordered(broker: &mut impl TestBroker) {
    let database = Database::start(Flavor::any(), &[]).await;
    let mut session = database.session().await;
    session
        .run("CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY, version INT, pad TEXT)")
        .await;
    let canal = Canal::with_instance(&format!(
        "{}[sink]\ntopic = '{TOPIC}'\npartitions = {PARTITIONS}\nhash_rules = ['.*:$pk$']\nevent_ids = true\n\
         timeout = '3s'\n{}",
        source_toml(database.port()),
        broker.sink_toml()
    ))
    .await;
    let rows: Vec<_> = (0..KEYS).map(|id| format!("({id}, 1, REPEAT('x', {id} * 20))")).collect();
    session.run(&format!("INSERT INTO shop.t VALUES {}", rows.join(","))).await;

    let (seen, versions, partitions) = Default::default();
    let random = fastrand::Rng::with_seed(6);
    let mut scenario = Scenario { broker, canal, session, random, seen, versions, partitions, repeats: 0 };
    scenario.write(20).await;
    scenario.catch_up().await;
    assert_eq!(scenario.repeats, 0, "nothing has gone wrong yet");
    scenario.when_the_broker_dies().await;
    scenario.when_the_link_drops_bytes().await;
    scenario.when_canal_is_killed().await;
    scenario.when_canal_is_stopped().await;
}

impl<B: TestBroker> Scenario<'_, B> {
    async fn when_the_broker_dies(&mut self) {
        self.write(20).await;
        self.broker.kill().await;
        self.write_without_moving_the_cursor().await;
        self.broker.resume().await;
        self.write(20).await;
        self.catch_up().await;
    }

    async fn when_the_link_drops_bytes(&mut self) {
        // The broker stores the messages, and its answer breaks off.
        for bytes in [1, 9, 70] {
            self.broker.link().cut_after(bytes);
            self.write(15).await;
            self.catch_up().await;
        }
        // The messages themselves vanish.
        self.broker.link().freeze();
        self.write_without_moving_the_cursor().await;
        self.broker.link().cut();
        self.broker.link().thaw();
        self.write(20).await;
        self.catch_up().await;
    }

    async fn when_canal_is_killed(&mut self) {
        for is_frozen in [false, true] {
            self.write(20).await;
            if is_frozen {
                self.broker.link().freeze();
                self.write_without_moving_the_cursor().await;
            }
            self.canal.kill().await;
            self.broker.link().cut();
            self.broker.link().thaw();
            self.write(10).await;
            self.canal.start().await;
            self.catch_up().await;
        }
    }

    async fn when_canal_is_stopped(&mut self) {
        // A last round pushes out the repeats that are still on their way.
        self.session.run("UPDATE shop.t SET version = version + 1").await;
        self.catch_up().await;
        let repeats = self.repeats;
        assert!(self.canal.terminate().await.success());
        self.session.run("UPDATE shop.t SET version = version + 1").await;
        self.canal.start().await;
        self.catch_up().await;
        assert_eq!(self.repeats, repeats, "an orderly stop repeats nothing");
    }

    async fn write(&mut self, transactions: usize) {
        for _ in 0..transactions {
            let (first, more) = (self.random.u64(..KEYS), self.random.u64(..6));
            let update = format!(
                "UPDATE shop.t SET version = version + 1 WHERE id BETWEEN {first} AND {first} + {more}"
            );
            self.session.run(&update).await;
            tokio::time::sleep(Duration::from_millis(self.random.u64(..3))).await;
        }
    }

    /// Writes while nothing can be confirmed, and waits until the status tells of it.
    async fn write_without_moving_the_cursor(&mut self) {
        let (_, end) = self.session.binlog_end().await;
        self.write(20).await;
        let status = eventually("the outage to show", async || {
            Some(sink_status(&self.canal, "default").await).filter(|status| status["state"] == "reconnecting")
        });
        let status = status.await;
        assert!(status["error"].is_string(), "{status}");
        assert!(status["sources"][0]["cursor"]["offset"].as_u64().unwrap() <= end, "{status}");
    }

    /// Reads until the consumer has what the table has, and the cursor is at the end.
    async fn catch_up(&mut self) {
        let number = |cell: &Option<String>| cell.as_ref().unwrap().parse::<u64>().unwrap();
        let rows = self.session.rows("SELECT id, version FROM shop.t").await;
        let table: BTreeMap<_, _> = rows.iter().map(|row| (number(&row[0]), number(&row[1]))).collect();
        eventually("every version to arrive", async || {
            self.broker.read().await.iter().for_each(|message| self.consume(message));
            (self.versions == table).then_some(())
        })
        .await;
        let (_, end) = self.session.binlog_end().await;
        eventually("the cursor to reach the end", async || {
            let status = sink_status(&self.canal, "default").await;
            (status["state"] == "streaming" && status["sources"][0]["cursor"]["offset"] == end).then_some(())
        })
        .await;
    }

    fn consume(&mut self, message: &Message) {
        let flat = message.json();
        if !self.seen.insert(flat["eventId"].as_str().unwrap().to_owned()) {
            self.repeats += 1;
            return;
        }
        let number = |text: &Value| text.as_str().unwrap().parse::<u64>().unwrap();
        for row in flat["data"].as_array().unwrap() {
            let (id, version) = (number(&row["id"]), number(&row["version"]));
            let last = self.versions.insert(id, version).unwrap_or(0);
            assert_eq!(version, last + 1, "key {id} has lost a version or its order");
            assert_eq!(
                *self.partitions.entry(id).or_insert(message.partition),
                message.partition,
                "key {id}"
            );
        }
    }
}
