//! A producer for Pulsar. Each partition has many messages or batches under way, each with its receipt.

mod cluster;
mod frames;
mod http;
mod partition;
mod payload;
mod proto;

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use self::cluster::Cluster;
use self::partition::{Partition, record_limit};
use crate::memory::Memory;
use crate::preflight::Presence;
use crate::transport::Lanes;
use crate::{Confirmation, Error, Producer, PulsarSettings, Record, Result};

/// While the broker's limit is unknown, or chunks or compression may get a record past it. Sizes are 32-bit.
const MAX_RECORD_BYTES: usize = 1 << 30;

pub(crate) struct Pulsar {
    cluster: Arc<Cluster>,
    max_pack_bytes: usize,
    topics: HashMap<Arc<str>, Topic>,
    lanes: Lanes,
}

struct Topic {
    name: String,
    /// 0 if it is not partitioned.
    partitions: u32,
}

impl Pulsar {
    pub(crate) async fn connect(
        settings: &PulsarSettings,
        max_pack_bytes: usize,
        memory: &Arc<Memory>,
    ) -> Result<Self> {
        let cluster = Arc::new(Cluster::connect(settings, memory).await?);
        Ok(Self { cluster, max_pack_bytes, topics: HashMap::new(), lanes: Lanes::default() })
    }

    async fn topic(&mut self, topic: &str) -> Result<&Topic> {
        if !self.topics.contains_key(topic) {
            let name = full_name(self.cluster.settings.topic_prefix.as_deref(), topic)?;
            let partitions = self.cluster.count_partitions(&name).await?;
            self.topics.insert(topic.into(), Topic { name, partitions });
        }
        Ok(&self.topics[topic])
    }

    async fn create(&mut self, topic: &str, partitions: u32) -> Result<()> {
        let settings = &self.cluster.settings;
        if let Some(base) = &settings.admin_url {
            let name = full_name(settings.topic_prefix.as_deref(), topic)?;
            // As in Canal, this stops nothing: the topic may exist, and the role may only produce.
            if let Err(cause) = http::create(settings, base, &name, partitions).await {
                tracing::warn!("cannot create {name} with {partitions} partitions: {cause}");
            }
        }
        Ok(())
    }

    async fn enqueue(&mut self, records: &[Record]) -> Result<Confirmation> {
        for run in records.chunk_by(|a, b| a.topic == b.topic) {
            self.topic(&run[0].topic).await?;
        }
        let place =
            |topic: &Arc<str>, partition| (topic.clone(), partition % self.topics[topic].partitions.max(1));
        self.lanes.send(records, place, |(topic, partition)| {
            let name = match &self.topics[topic] {
                Topic { name, partitions: 0 } => name.clone(),
                Topic { name, .. } => format!("{name}-partition-{partition}"),
            };
            Partition::open(self.cluster.clone(), name, self.max_pack_bytes)
        })
    }
}

impl Producer for Pulsar {
    fn max_record_bytes(&self) -> usize {
        let told = self.cluster.told_limit().and_then(|bytes| record_limit(&self.cluster.settings, bytes));
        told.unwrap_or(MAX_RECORD_BYTES)
    }

    fn partitions<'a>(&'a mut self, topic: &'a str) -> BoxFuture<'a, Result<u32>> {
        async move { Ok(self.topic(topic).await?.partitions.max(1)) }.boxed()
    }

    fn prepare<'a>(&'a mut self, topic: &'a str, partitions: u32) -> BoxFuture<'a, Result<()>> {
        self.create(topic, partitions).boxed()
    }

    fn inspect<'a>(&'a mut self, topic: &'a str) -> BoxFuture<'a, Result<Presence>> {
        Box::pin(async move {
            self.cluster.inspect(&full_name(self.cluster.settings.topic_prefix.as_deref(), topic)?).await
        })
    }

    fn send<'a>(&'a mut self, records: &'a [Record]) -> BoxFuture<'a, Result<Confirmation>> {
        self.enqueue(records).boxed()
    }
}

/// `domain://tenant/namespace/topic`, with the defaults of Pulsar's clients.
fn full_name(prefix: Option<&str>, topic: &str) -> Result<String> {
    let name =
        prefix.map_or(topic.to_owned(), |it| format!("{}/{topic}", it.strip_suffix('/').unwrap_or(it)));
    let (domain, path) = name.split_once("://").unwrap_or(("persistent", &name));
    let path = if name.contains('/') { path.to_owned() } else { format!("public/default/{path}") };
    let is_sound = matches!(domain, "persistent" | "non-persistent")
        && path.split('/').count() == 3
        && path.split('/').all(|part| !matches!(part, "" | "." | ".."));
    is_sound.then(|| format!("{domain}://{path}")).ok_or_else(|| {
        Error::definite(format_args!(
            "{name:?} cannot be a Pulsar topic, which is `topic` or `[persistent://]tenant/namespace/topic`; mend \
             the prefix, or name another with a rule of the form topic:pattern"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_completed_as_by_pulsars_clients() {
        for (prefix, topic, expected) in [
            (None, "t", "persistent://public/default/t"),
            (None, "a/b/t", "persistent://a/b/t"),
            (Some("a/b/"), "t", "persistent://a/b/t"),
            (Some("non-persistent://a/b"), "订单", "non-persistent://a/b/订单"),
        ] {
            assert_eq!(full_name(prefix, topic).unwrap(), expected);
        }
        for (prefix, topic) in
            [(Some("a"), "t"), (Some("a/b"), "x/t"), (Some("a/b"), ".."), (None, "x://a/b/t")]
        {
            assert!(matches!(full_name(prefix, topic), Err(Error::Definite(_))), "{topic}");
        }
    }
}
