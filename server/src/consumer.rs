//! Get, ack and rollback, for callers in this process and for the client port alike.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use canal_protocol::Message;
use canal_protocol::entry::Entry;
use canal_protocol::packet::Messages;
use prost::Message as _;

use crate::status::Tally;
use crate::subscription::Subscription;
use crate::{ErrorKind, Result, Server};

/// What a size of 0 stands for, as in the Java client.
const DEFAULT_SIZE: u32 = 1000;

/// One client id of one destination. Made by [`Server::consumer`].
pub struct Consumer {
    server: Server,
    destination: String,
    client_id: i16,
    reader: Arc<Reader>,
}

/// How long a get may wait for entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Not at all.
    No,
    /// This long at most.
    For(Duration),
    /// Until there are some.
    Forever,
}

/// Entries that are delivered and acknowledged together.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(crate) id: i64,
    /// The `messages` fields of a `Messages`.
    pub(crate) parts: Vec<Bytes>,
    pub(crate) tally: Tally,
}

/// A connection or a consumer in this process. It can outlive an instance.
pub(crate) struct Reader {
    /// A later reader has a higher one.
    pub(crate) number: u64,
    /// The highest batch id that it has been given.
    pub(crate) last_batch: AtomicI64,
}

impl Reader {
    pub(crate) fn next() -> Arc<Self> {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { number: LAST.fetch_add(1, Ordering::Relaxed) + 1, last_batch: AtomicI64::new(0) })
    }
}

impl Consumer {
    pub(crate) fn new(server: Server, destination: String, client_id: i16, reader: Arc<Reader>) -> Self {
        Self { server, destination, client_id, reader }
    }

    fn subscription(&self) -> Result<Arc<Subscription>> {
        self.server.instance(&self.destination)?.subscription(self.client_id)
    }

    /// Subscribes, or changes the filter. One that is not empty replaces the instance's table filter for
    /// this client id, from where reading has got to.
    pub async fn subscribe(&self, filter: &str) -> Result<()> {
        let (instance, client_id, filter) =
            (self.server.demand(&self.destination).await?, self.client_id, filter.to_owned());
        crate::to_the_end(async move { instance.subscribe(client_id, &filter).await }).await
    }

    /// Forgets the subscription and its cursor.
    pub async fn unsubscribe(&self) -> Result<()> {
        let (instance, client_id) = (self.server.instance(&self.destination)?, self.client_id);
        crate::to_the_end(async move { instance.unsubscribe(client_id).await.map(drop) }).await
    }

    /// The next batch. `size` counts what the instance's [`BatchMode`](crate::BatchMode) says. `None`
    /// means that the wait is over, or that a rollback came in between. Dropping the future loses nothing.
    pub async fn get(&self, size: u32, wait: Wait) -> Result<Option<Batch>> {
        let (instance, size) =
            (self.server.instance(&self.destination)?, if size == 0 { DEFAULT_SIZE } else { size });
        instance.subscription(self.client_id)?.get(&self.reader, size, wait, instance.tenure()).await
    }

    /// Confirms the oldest outstanding batch, which moves the cursor.
    pub fn ack(&self, batch_id: i64) -> Result<()> {
        self.subscription()?.ack(batch_id)
    }

    /// Makes every outstanding batch come again.
    pub fn rollback(&self) -> Result<()> {
        self.rollback_from(None)
    }

    pub(crate) fn rollback_from(&self, oldest: Option<i64>) -> Result<()> {
        // Clients roll back before they subscribe, which is also before a lazy instance runs.
        self.server.slot(&self.destination)?;
        match self.subscription() {
            Err(error) if matches!(error.kind(), ErrorKind::NotSubscribed | ErrorKind::NotStarted) => Ok(()),
            subscription => subscription?.rollback(oldest),
        }
    }
}

impl Batch {
    /// The id to acknowledge it by.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// Each entry as protobuf bytes, without a copy.
    pub fn raw_entries(&self) -> impl Iterator<Item = Bytes> {
        self.parts
            .iter()
            .flat_map(|part| Messages::decode(part.clone()).expect("the server encoded it").messages)
    }

    /// The entries, decoded.
    pub fn to_message(&self) -> Message {
        Message::new(
            self.id,
            self.raw_entries().map(|raw| Entry::decode(raw).expect("the server encoded it")).collect(),
        )
    }
}
