//! Reading entries in a test, in this process or over TCP.

use std::time::Duration;

use canal_client::{Client, ClusterClient};
use canal_protocol::entry::Entry;
use canal_server::{Address, Consumer, InstanceSettings, Server, SourceSettings, Storage, Wait};

use crate::Database;
use crate::wait::PATIENCE;

/// An instance that follows the server on `port` from its end, in UTC, and stores nothing.
pub fn instance_settings(port: u16) -> InstanceSettings {
    let source = SourceSettings::new(Address::new("127.0.0.1", port), Database::USER, Database::PASSWORD);
    let mut settings = InstanceSettings::new(source, Storage::Memory);
    settings.values.time_zone = "UTC".parse().expect("UTC is a zone");
    settings
}

/// Starts the instance `example` in this process, and subscribes to it as client 1001.
pub async fn embed(settings: InstanceSettings) -> (Server, Consumer) {
    let server = Server::new();
    server.start("example", settings).await.expect("cannot start the instance");
    let consumer = server.consumer("example", 1001);
    consumer.subscribe("").await.expect("cannot subscribe");
    (server, consumer)
}

/// A subscribed consumer of either kind.
#[expect(async_fn_in_trait, reason = "tests use it on the task that they run on")]
pub trait Feed {
    /// The next batch, acknowledged; empty if none comes within `wait`.
    async fn take(&mut self, wait: Duration) -> Result<Vec<Entry>, String>;

    /// Takes batches until `is_enough` says so of all their entries. Panics on an error or a long silence.
    async fn take_until(&mut self, mut is_enough: impl FnMut(&[Entry]) -> bool) -> Vec<Entry> {
        let mut entries = Vec::new();
        while !is_enough(&entries) {
            let batch = self.take(PATIENCE).await.unwrap_or_else(|error| panic!("{error}"));
            assert!(
                !batch.is_empty(),
                "nothing follows these {} entries: {:?}",
                entries.len(),
                entries.last()
            );
            entries.extend(batch);
        }
        entries
    }

    /// Takes batches until one fails: the entries before that, and the error.
    async fn take_until_error(&mut self) -> (Vec<Entry>, String) {
        let mut entries = Vec::new();
        loop {
            match self.take(PATIENCE).await {
                Ok(batch) if batch.is_empty() => panic!("no error follows {} entries", entries.len()),
                Ok(batch) => entries.extend(batch),
                Err(error) => return (entries, error),
            }
        }
    }
}

impl Feed for Consumer {
    async fn take(&mut self, wait: Duration) -> Result<Vec<Entry>, String> {
        let Some(batch) = self.get(1000, Wait::For(wait)).await.map_err(|error| error.to_string())? else {
            return Ok(Vec::new());
        };
        self.ack(batch.id()).map_err(|error| error.to_string())?;
        Ok(batch.to_message().entries)
    }
}

impl Feed for ClusterClient {
    async fn take(&mut self, wait: Duration) -> Result<Vec<Entry>, String> {
        let Some(batch) = self.get(1000, Some(wait)).await.map_err(|error| error.to_string())? else {
            return Ok(Vec::new());
        };
        self.ack(batch.id()).await.map_err(|error| error.to_string())?;
        Ok(batch.to_message().map_err(|error| error.to_string())?.entries)
    }
}

impl Feed for Client {
    async fn take(&mut self, wait: Duration) -> Result<Vec<Entry>, String> {
        let Some(batch) = self.get(1000, Some(wait)).await.map_err(|error| error.to_string())? else {
            return Ok(Vec::new());
        };
        self.ack(batch.id()).await.map_err(|error| error.to_string())?;
        Ok(batch.to_message().map_err(|error| error.to_string())?.entries)
    }
}
