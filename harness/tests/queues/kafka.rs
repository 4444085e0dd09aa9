//! Kafka, as librdkafka's mock cluster plays it, read back by librdkafka's consumer.

use canal_harness::{Canal, Database, Flavor, Proxy, Session, eventually, source_toml};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::kafka_gateway::{Gateway, PASSWORD, USER, tls_identity};
use crate::relay::with_length;
use crate::scenario::{self, PARTITIONS, TOPIC, TestBroker};
use crate::support::{Message, sink_error, sink_status};

pub(crate) struct Kafka {
    consumer: BaseConsumer,
    cluster: MockCluster<'static, DefaultProducerContext>,
    link: Proxy,
    /// Read, and not yet taken.
    unread: Vec<Message>,
    _gateway: JoinSet<()>,
}

impl Kafka {
    /// One broker with these topics and their partition counts.
    pub(crate) async fn start(topics: &[(&str, u32)]) -> Self {
        Self::start_with(topics, None).await
    }

    async fn start_with(topics: &[(&str, u32)], tls: Option<TlsAcceptor>) -> Self {
        let (cluster, mut partitions) = (canal_harness::mock_kafka(), TopicPartitionList::new());
        for &(topic, count) in topics {
            cluster.create_topic(topic, count as i32, 1).unwrap();
            partitions.add_partition_range(topic, 0, count as i32 - 1);
        }
        partitions.set_all_offsets(Offset::Offset(0)).unwrap();
        let address = cluster.bootstrap_servers();
        let settings = [
            ("bootstrap.servers", &*address),
            ("group.id", "test"),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "error"),
            // A fetch that meets the broker's death can stay unanswered.
            ("socket.timeout.ms", "1500"),
            ("fetch.wait.max.ms", "10"),
            ("fetch.error.backoff.ms", "10"),
            ("reconnect.backoff.max.ms", "200"),
        ];
        let config =
            ClientConfig::from_iter(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let consumer: BaseConsumer = config.create().unwrap();
        consumer.assign(&partitions).unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let link = Proxy::start(listener.local_addr().unwrap().port()).await;
        let broker_port = address.rsplit_once(':').unwrap().1.parse().unwrap();
        let gateway = Gateway { broker_port, public_port: link.port(), tls };
        Self {
            consumer,
            cluster,
            link,
            unread: Vec::new(),
            _gateway: [gateway.serve(listener)].into_iter().collect(),
        }
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.link.port())
    }

    /// The next `times` requests to store messages get `error`.
    pub(crate) fn refuse(&self, error: RDKafkaRespErr, times: usize) {
        self.cluster.clear_request_errors(RDKafkaApiKey::Produce);
        self.cluster.request_errors(RDKafkaApiKey::Produce, &vec![error; times]);
    }

    /// Takes the unread messages of `topic`, by partition, once `is_enough` says so of them.
    pub(crate) async fn take_until(
        &mut self,
        topic: &str,
        is_enough: impl Fn(&[Message]) -> bool,
    ) -> Vec<Message> {
        let mut taken = Vec::new();
        eventually(&format!("messages in {topic}"), async || {
            let more = self.read().await;
            self.unread.extend(more);
            taken.extend(self.unread.extract_if(.., |message| message.topic == topic));
            is_enough(&taken).then_some(())
        })
        .await;
        taken.sort_by_key(|message| message.partition);
        taken
    }

    pub(crate) async fn take(&mut self, topic: &str, count: usize) -> Vec<Message> {
        self.take_until(topic, |messages| messages.len() >= count).await
    }

    /// The ids of the rows in `topic`, up to `last`.
    pub(crate) async fn take_ids(&mut self, topic: &str, last: &str) -> Vec<String> {
        let has_last =
            |messages: &[Message]| messages.last().is_some_and(|it| it.ids().iter().any(|id| id == last));
        self.take_until(topic, has_last).await.iter().flat_map(Message::ids).collect()
    }
}

fn message(read: &BorrowedMessage<'_>) -> Message {
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    let headers = read.headers().into_iter().flat_map(Headers::iter);
    Message {
        topic: read.topic().to_owned(),
        partition: read.partition() as u32,
        key: read.key().map(text),
        headers: headers.map(|header| (header.key.to_owned(), text(header.value.unwrap()))).collect(),
        payload: read.payload().unwrap_or_default().to_vec(),
    }
}

impl TestBroker for Kafka {
    fn sink_toml(&self) -> String {
        format!("type = 'kafka'\nkafka.servers = ['{}']\n", self.address())
    }

    fn link(&self) -> &Proxy {
        &self.link
    }

    async fn kill(&mut self) {
        self.cluster.broker_down(1).unwrap();
    }

    async fn resume(&mut self) {
        self.cluster.broker_up(1).unwrap();
    }

    async fn read(&mut self) -> Vec<Message> {
        // The consumer reports each outage too, and recovers by itself.
        let polled = std::iter::from_fn(|| self.consumer.poll(std::time::Duration::ZERO));
        polled.flatten().map(|read| message(&read)).collect()
    }
}

/// A database with the table `shop.orders`.
pub(crate) async fn shop() -> (Database, Session) {
    let database = Database::start(Flavor::any(), &[]).await;
    let mut session = database.session().await;
    let table = "shop.orders (id VARCHAR(20) PRIMARY KEY, note LONGTEXT) CHARSET utf8mb4";
    session.run(&format!("CREATE DATABASE shop; CREATE TABLE {table}")).await;
    (database, session)
}

pub(crate) async fn order(session: &mut Session, id: &str) {
    session.run(&format!("INSERT INTO shop.orders (id) VALUES ('{id}')")).await;
}

#[tokio::test]
async fn survives_faults() {
    crate::faults::survive(Kafka::start(&[(TOPIC, PARTITIONS)]).await, 2).await;
}

#[tokio::test]
async fn orders_hold_and_last() {
    crate::orders::hold_and_last(&mut Kafka::start(&[(TOPIC, PARTITIONS)]).await).await;
}

#[tokio::test]
async fn nothing_is_lost_or_reordered() {
    scenario::nothing_is_lost_or_reordered(&mut Kafka::start(&[(TOPIC, PARTITIONS)]).await).await;
}

/// A Java trust store with one certificate. The checksum that ends it is not a true one.
fn jks(pem: &str) -> Vec<u8> {
    let certificate = CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
    let head = b"\xfe\xed\xfe\xed\0\0\0\x02\0\0\0\x01\0\0\0\x02\0\x02ca\0\0\0\0\0\0\0\0\0\x05X.509";
    [&head[..], &with_length(&certificate), &[0; 20]].concat()
}

#[tokio::test]
async fn javas_tls_and_jaas_settings_log_in() {
    let ((acceptor, authority), (database, mut session)) = (tls_identity(), shop().await);
    let mut kafka = Kafka::start_with(&[("example", 1)], Some(acceptor)).await;
    let mut canal = Canal::new();
    canal.write("ca.pem", &authority);
    canal.write("ca.jks", jks(&authority));
    canal.write("other.pem", tls_identity().1);
    let configure = |canal: &Canal, authority: &str, password: &str| {
        let properties = format!(
            "security.protocol = 'SASL_SSL'\nsasl.mechanism = 'PLAIN'\nssl.truststore.location = '{authority}'\n\
             sasl.jaas.config = 'a.PlainLoginModule required username=\"{USER}\" password={password:?};'\n\
             compression.type = 'zstd'"
        );
        let (source, sink) = (source_toml(database.port()), kafka.sink_toml());
        canal.write(
            "example/instance.toml",
            format!("{source}[sink]\n{sink}[sink.kafka.properties]\n{properties}"),
        );
    };
    configure(&canal, "other.pem", PASSWORD);
    canal.start().await;
    order(&mut session, "1").await;
    sink_error(&canal, "default", "reconnecting", "certificate verify failed").await;
    configure(&canal, "ca.pem", "hush");
    sink_error(&canal, "default", "reconnecting", "wrong login").await;
    canal.check(&[]).await.problems([("error", "wrong login", "sasl.jaas.config")]);
    configure(&canal, "ca.jks", PASSWORD);
    assert_eq!(kafka.take_ids("example", "1").await, ["1"]);
    assert!(!canal.log().contains("hush"));
}

#[tokio::test]
async fn refusals_are_shown_and_lose_nothing() {
    let (mut kafka, (database, mut session)) = (Kafka::start(&[("example", 2)]).await, shop().await);
    let instance =
        |more: &str| format!("{}[sink]\n{}{more}", source_toml(database.port()), kafka.sink_toml());
    let [no_partition, no_name, sound] = ["partition = 2", "topic = '订单'", ""].map(instance);
    let canal = Canal::with_instance(&no_partition).await;
    order(&mut session, "1").await;
    sink_error(&canal, "default", "reconnecting", "has 2 partitions, so none is numbered 2").await;
    canal.write("example/instance.toml", no_name);
    sink_error(&canal, "default", "failed", "\"订单\" cannot be a Kafka topic").await;

    kafka.refuse(RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, 1000);
    canal.write("example/instance.toml", &sound);
    sink_error(&canal, "default", "reconnecting", "allow this login to write").await;
    kafka.refuse(RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS, 2);
    assert_eq!(kafka.take_ids("example", "1").await, ["1"]);
    eventually("the sink to heal", async || {
        (sink_status(&canal, "default").await["state"] == "streaming").then_some(())
    })
    .await;

    kafka.refuse(RDKafkaRespErr::RD_KAFKA_RESP_ERR_INVALID_RECORD, 1);
    order(&mut session, "2").await;
    sink_error(&canal, "default", "failed", "a compacted topic takes only messages with a key").await;
    canal.write("example/instance.toml", sound + "message_keys = true");
    assert_eq!(kafka.take_ids("example", "2").await, ["2"]);
}

#[tokio::test]
async fn javas_extreme_values_deliver_and_a_broker_without_idempotence_is_named() {
    let (mut kafka, (database, mut session)) = (Kafka::start(&[("example", 1)]).await, shop().await);
    kafka.cluster.apiversion(RDKafkaApiKey::InitProducerId, None, None).unwrap();
    let instance = format!(
        "{}[sink]\n{}[sink.kafka.properties]\nreconnect.backoff.ms = 3000\nretry.backoff.ms = 0\n\
         max.request.size = 2147483647\nrequest.timeout.ms = 1200000\nclient.dns.lookup = 'default'\n\
         linger.ms = 600000\nmetadata.max.age.ms = 0\n",
        source_toml(database.port()),
        kafka.sink_toml()
    );
    let canal = Canal::with_instance(&instance).await;
    order(&mut session, "1").await;
    sink_error(&canal, "default", "reconnecting", "older than 0.11").await;
    canal.check(&[]).await.problems([("error", "older than 0.11", "sink.kafka.servers")]);
    canal.write("example/instance.toml", instance + "enable.idempotence = false");
    assert_eq!(kafka.take_ids("example", "1").await, ["1"]);
}

#[tokio::test]
async fn messages_that_wait_for_a_distant_brokers_answer_keep_their_order() {
    let (mut kafka, (database, mut session)) = (Kafka::start(&[("example", 1)]).await, shop().await);
    kafka.cluster.broker_round_trip_time(1, std::time::Duration::from_millis(30)).unwrap();
    let canal =
        Canal::with_instance(&format!("{}[sink]\n{}", source_toml(database.port()), kafka.sink_toml())).await;
    let ids = Vec::from_iter((0..200).map(|id| id.to_string()));
    // Once this one has come, the rest go out as they are made.
    order(&mut session, &ids[0]).await;
    assert_eq!(kafka.take_ids("example", &ids[0]).await, ids[..1]);
    for id in &ids[1..] {
        order(&mut session, id).await;
    }
    assert_eq!(kafka.take_ids("example", "199").await, ids[1..]);
    let is_confirmed = async || sink_status(&canal, "default").await["sink"]["published"] == ids.len();
    eventually("all to be confirmed", async || is_confirmed().await.then_some(())).await;
}
