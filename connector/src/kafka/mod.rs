//! Kafka, through librdkafka's idempotent producer, which retries by itself and keeps the order.

mod client;
mod jaas;
mod partition;
mod pem;
mod properties;
mod reports;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, ok};
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;
use tokio::sync::watch;

use self::client::{Client, Handle};
use self::partition::{Pacing, Partition};
use self::properties::Translation;
use self::reports::{Reports, classify, explain_fatal};
use crate::preflight::Presence;
use crate::transport::Lanes;
use crate::{Confirmation, Error, Finding, KafkaSettings, Producer, Record, Result, blocking};

/// Room for what surrounds a record in a request.
const OVERHEAD: usize = 256;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// A topic that is created on first use is unknown for a moment.
const NEW_TOPIC_WAITS: [u64; 5] = [50, 100, 200, 400, 800];
const MAX_TOPIC_LEN: usize = 249;

pub(crate) struct Kafka {
    client: Arc<Client>,
    lanes: Lanes,
    pacing: Pacing,
    max_record_bytes: usize,
    partitions: HashMap<String, u32>,
}

pub(crate) fn check(settings: &KafkaSettings) -> Vec<Finding> {
    Translation::of(settings).findings
}

impl Kafka {
    pub(crate) async fn connect(settings: &KafkaSettings, max_pack_bytes: usize) -> Result<Self> {
        let (settings, span) = (settings.clone(), tracing::Span::current());
        let kafka = blocking::run(move || Self::start(&settings, max_pack_bytes, span)).await??;
        kafka.reach().await?;
        Ok(kafka)
    }

    /// This reads the files of certificates, and so blocks.
    fn start(settings: &KafkaSettings, max_pack_bytes: usize, span: tracing::Span) -> Result<Self> {
        let Translation { config, findings, .. } = Translation::of(settings);
        if let Some(Finding { property, message, .. }) = findings.iter().find(|finding| finding.is_fatal) {
            return Err(Error::definite(format_args!("the Kafka property {property}: {message}")));
        }
        let number = |name: &str| config.get(name).and_then(|text| text.parse::<usize>().ok());
        let max_bytes = number("message.max.bytes").unwrap_or(1 << 20);
        let batch_bytes =
            number("batch.size").unwrap_or(usize::MAX).min(max_bytes).min(max_pack_bytes).max(1);
        let linger = Duration::from_millis(number("linger.ms").unwrap_or(0) as u64);
        let reports = Reports { failure: watch::Sender::default(), links: watch::Sender::default(), span };
        let created = ClientConfig::from_iter(config)
            .set("batch.size", batch_bytes.to_string())
            .create_with_context(reports);
        let client = Arc::new(created.map_err(|error| match error {
            // Such as a certificate file that is not there yet.
            KafkaError::ClientCreation(cause) => {
                Error::transient(format_args!("Kafka's client cannot start: {cause}"))
            }
            _ => Error::definite("librdkafka refuses the Kafka properties; check them against its manual"),
        })?);
        Ok(Self {
            client: Arc::new(Client::new(client)?),
            lanes: Lanes::default(),
            pacing: Pacing::new(batch_bytes, linger),
            max_record_bytes: max_bytes.saturating_sub(OVERHEAD),
            partitions: HashMap::new(),
        })
    }

    /// Waits for a first answer, so that a wrong address or login shows before there is anything to send.
    async fn reach(&self) -> Result<()> {
        let mut links = self.client.handle.context().links.subscribe();
        let answer = self.look_up(|client| client.client().fetch_cluster_id(LOOKUP_TIMEOUT));
        // A broker need not have a cluster id. If it is merely slow, the first send tells.
        let is_down = tokio::select! {
            id = answer => id?.is_none() && self.trouble().is_some(),
            _ = links.wait_for(|links| links.were_all_down && links.last_error.is_some()) => true,
        };
        if is_down { Err(self.unreachable()) } else { Ok(()) }
    }

    fn unreachable(&self) -> Error {
        let cause = self.trouble().unwrap_or_else(|| "no broker answers".to_owned());
        Error::transient(format_args!("cannot reach Kafka: {cause}"))
    }

    async fn look_up<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Handle) -> T + Send + 'static,
    ) -> Result<T> {
        let client = self.client.handle.clone();
        blocking::run(move || call(&client)).await
    }

    async fn count_partitions(&mut self, topic: &str) -> Result<u32> {
        if let Some(count) = self.partitions.get(topic) {
            return Ok(*count);
        }
        check_topic(topic)?;
        let mut waits = NEW_TOPIC_WAITS.into_iter();
        loop {
            let name = topic.to_owned();
            let found = self.look_up(move |client| {
                let metadata = client.client().fetch_metadata(Some(&name), LOOKUP_TIMEOUT).ok()?;
                metadata.topics().first().map(|topic| (topic.error(), topic.partitions().len() as u32))
            });
            let code = match found.await?.ok_or_else(|| self.unreachable())? {
                (None, count @ 1..) => return Ok(*self.partitions.entry(topic.to_owned()).or_insert(count)),
                (error, _) => error.map_or(Code::UnknownTopic, Code::from),
            };
            let refusal = || classify(&KafkaError::MetadataFetch(code), topic, 0);
            tokio::time::sleep(Duration::from_millis(waits.next().ok_or_else(refusal)?)).await;
        }
    }

    async fn enqueue(&mut self, records: &[Record]) -> Result<Confirmation> {
        // All are checked before any is sent, or each retry would repeat the sound ones.
        for run in records.chunk_by(|a, b| a.topic == b.topic) {
            let (topic, highest) = (&run[0].topic, run.iter().map(|record| record.partition).max());
            let count = self.count_partitions(topic).await?;
            if let Some(partition) = highest.filter(|highest| *highest >= count) {
                return Err(Error::transient(format_args!(
                    "Kafka's topic {topic} has {count} partitions, so none is numbered {partition}; add partitions \
                     to it, or configure fewer"
                )));
            }
        }
        let partition = |_: &_| ok(Partition::new(self.client.clone(), self.pacing));
        self.lanes.send(records, |topic, partition| (topic.clone(), partition), partition)
    }
}

impl Producer for Kafka {
    fn max_record_bytes(&self) -> usize {
        self.max_record_bytes
    }

    fn partitions<'a>(&'a mut self, topic: &'a str) -> BoxFuture<'a, Result<u32>> {
        self.count_partitions(topic).boxed()
    }

    fn inspect<'a>(&'a mut self, topic: &'a str) -> BoxFuture<'a, Result<Presence>> {
        Box::pin(async move {
            check_topic(topic)?;
            let name = topic.to_owned();
            // A request that names the topic could create it.
            let found =
                self.look_up(move |client| {
                    let metadata = client.client().fetch_metadata(None, LOOKUP_TIMEOUT).ok()?;
                    let topic = metadata.topics().iter().find(|topic| topic.name() == name);
                    Some(topic.map_or(Presence::Missing, |topic| {
                        Presence::Partitions(topic.partitions().len() as u32)
                    }))
                });
            let presence = found.await?.ok_or_else(|| self.unreachable())?;
            // By now the client has tried to become an idempotent producer.
            let fatal = self.client.handle.client().fatal_error();
            fatal.map_or(Ok(presence), |(code, cause)| Err(explain_fatal(&format!("{code}: {cause}"))))
        })
    }

    fn send<'a>(&'a mut self, records: &'a [Record]) -> BoxFuture<'a, Result<Confirmation>> {
        self.enqueue(records).boxed()
    }

    fn trouble(&self) -> Option<String> {
        self.client.handle.context().links.borrow().last_error.clone()
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        self.client.close();
    }
}

fn check_topic(topic: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=MAX_TOPIC_LEN).contains(&topic.len()) && topic.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(Error::definite(format_args!(
        "{topic:?} cannot be a Kafka topic, which has up to {MAX_TOPIC_LEN} ASCII letters, digits and `._-`; name \
         another with a rule of the form topic:pattern"
    )))
}
