//! Adds records to the streams that their topics name.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ok};
use tokio::sync::Mutex;

use super::resp::MAX_VALUE_BYTES;
use super::{Client, Requests};
use crate::preflight::Presence;
use crate::transport::{Flight, Lane, Lanes, NO_TIMEOUT};
use crate::{Confirmation, KeyPiece, Producer, Record, RedisSettings, Result, TargetSettings};

/// Redis serves nobody else during a transaction.
const MOST_RECORDS: usize = 500;
const MOST_BYTES: usize = 1 << 20;

pub(crate) struct Streams {
    adder: Adder,
    lanes: Lanes,
}

impl Streams {
    pub(crate) async fn connect(settings: &TargetSettings) -> Result<Self> {
        let client = Arc::new(Mutex::new(Client::connect(settings, NO_TIMEOUT).await?));
        Ok(Self { adder: Adder { client, settings: settings.redis.clone().into() }, lanes: Lanes::default() })
    }
}

impl Producer for Streams {
    fn max_record_bytes(&self) -> usize {
        MAX_VALUE_BYTES
    }

    fn partitions<'a>(&'a mut self, _: &'a str) -> BoxFuture<'a, Result<u32>> {
        ok(1).boxed()
    }

    fn inspect<'a>(&'a mut self, _: &'a str) -> BoxFuture<'a, Result<Presence>> {
        Box::pin(async {
            // A login may be limited to the streams of some tables, which are not known here.
            if let [KeyPiece::Text(key)] = &self.adder.settings.template().0[..] {
                let add = vec![&b"XADD"[..], key.as_bytes(), b"*", b"message", b""];
                self.adder.client.lock().await.probe(key.as_bytes(), &[add]).await?;
            }
            Ok(Presence::Untold)
        })
    }

    fn send<'a>(&'a mut self, records: &'a [Record]) -> BoxFuture<'a, Result<Confirmation>> {
        ok(self.lanes.send_in_order(records.to_vec(), &self.adder)).boxed()
    }
}

#[derive(Clone)]
struct Adder {
    client: Arc<Mutex<Client>>,
    settings: Arc<RedisSettings>,
}

impl Lane for Adder {
    /// Redis may refuse a command and take the next, so one transaction at a time has all that a stream gets.
    const WINDOW: usize = 1;

    fn launch(&mut self, waiting: &[Record]) -> Result<Flight> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        for record in waiting.iter().take(MOST_RECORDS) {
            records.push(record);
            bytes += record.size();
            if bytes >= MOST_BYTES {
                break;
            }
        }
        let RedisSettings { is_cluster, max_length, .. } = *self.settings;
        if is_cluster {
            records.sort_by_key(|record| &record.topic);
        }
        let (length, expiry) = (max_length.map(|it| it.to_string()), self.settings.expiry());
        let (mut requests, mut words) = (Requests::default(), Vec::<&[u8]>::new());
        for transaction in records.chunk_by(|a, b| !is_cluster || a.topic == b.topic) {
            requests.begin(transaction[0].topic.as_bytes()).command(&[b"MULTI"]);
            for run in transaction.chunk_by(|a, b| a.topic == b.topic) {
                let stream = run[0].topic.as_bytes();
                for Record { key, payload, headers, .. } in run {
                    words.clear();
                    words.extend([b"XADD", stream]);
                    words.extend(length.iter().flat_map(|length| [b"MAXLEN", &b"~"[..], length.as_bytes()]));
                    words.extend([&b"*"[..], b"message", payload.as_deref().unwrap_or_default()]);
                    words.extend(key.iter().flat_map(|key| [b"key", &key[..]]));
                    words.extend(headers.iter().flat_map(|(name, value)| [name.as_bytes(), &value[..]]));
                    requests.command(&words);
                }
                if let Some(expiry) = &expiry {
                    requests.command(&[b"PEXPIRE", stream, expiry.as_bytes()]);
                }
            }
            requests.command(&[b"EXEC"]);
        }
        let client = self.client.clone();
        let confirmation = async move { client.lock().await.write(&requests).await }.boxed();
        Ok(Flight { records: records.len(), is_probe: false, confirmation })
    }
}
