//! Redis's streams in the scenarios that all brokers share.

use std::collections::HashMap;

use canal_harness::{Proxy, Redis};

use crate::scenario::{TOPIC, TestBroker};
use crate::support::Message;

struct Stream {
    redis: Redis,
    link: Proxy,
    /// The id of the last entry that was read.
    last: String,
}

impl Stream {
    async fn start() -> Self {
        let redis = Redis::start().await;
        Self { link: Proxy::start(redis.port()).await, redis, last: "0".to_owned() }
    }
}

impl TestBroker for Stream {
    fn sink_toml(&self) -> String {
        format!(
            "type = 'redis'\nurl = '{}'\nmode = 'stream'\nkey = '{TOPIC}'\n",
            self.redis.url(self.link.port())
        )
    }

    fn link(&self) -> &Proxy {
        &self.link
    }

    async fn kill(&mut self) {
        self.redis.kill();
    }

    async fn resume(&mut self) {
        self.redis.resume().await;
    }

    async fn read(&mut self) -> Vec<Message> {
        let entries: Vec<(String, HashMap<String, String>)> =
            self.redis.query(&["XRANGE", TOPIC, &format!("({}", self.last), "+"]).await;
        let message = |(id, fields): (String, HashMap<String, String>)| {
            self.last = id;
            Message { payload: fields["message"].clone().into(), ..Message::default() }
        };
        entries.into_iter().map(message).collect()
    }
}

#[tokio::test]
async fn orders_hold_and_last() {
    crate::orders::hold_and_last(&mut Stream::start().await).await;
}

#[tokio::test]
async fn survives_faults() {
    crate::faults::survive(Stream::start().await, 6).await;
}
