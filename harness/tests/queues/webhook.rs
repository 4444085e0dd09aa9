//! A webhook in the scenarios that all brokers share.

use canal_harness::{Proxy, Webhook, WebhookRequest};
use serde_json::Value;

use crate::scenario::TestBroker;
use crate::support::Message;

struct Receiver {
    webhook: Webhook,
    link: Proxy,
}

impl Receiver {
    async fn start() -> Self {
        let webhook = Webhook::start().await;
        Self { link: Proxy::start(webhook.port()).await, webhook }
    }
}

impl TestBroker for Receiver {
    fn sink_toml(&self) -> String {
        format!("type = 'http'\nurl = 'http://127.0.0.1:{}/'\n", self.link.port())
    }

    fn link(&self) -> &Proxy {
        &self.link
    }

    async fn kill(&mut self) {
        self.webhook.kill().await;
    }

    async fn resume(&mut self) {
        self.webhook.resume().await;
    }

    async fn read(&mut self) -> Vec<Message> {
        let message = |json: Value| Message { payload: json.to_string().into(), ..Message::default() };
        self.webhook.take().iter().flat_map(WebhookRequest::messages).map(message).collect()
    }
}

#[tokio::test]
async fn orders_hold_and_last() {
    crate::orders::hold_and_last(&mut Receiver::start().await).await;
}

#[tokio::test]
async fn survives_faults() {
    crate::faults::survive(Receiver::start().await, 7).await;
}
