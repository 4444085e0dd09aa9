//! What the tests of all brokers share.

use canal_harness::{Canal, Report, eventually, free_port, source_toml};
use serde_json::Value;

/// A message as a consumer gets it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Message {
    pub(crate) topic: String,
    pub(crate) partition: u32,
    pub(crate) key: Option<String>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) payload: Vec<u8>,
}

impl Message {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.payload).expect("the payload is not JSON")
    }

    /// The column `id` of each row of a flat message.
    pub(crate) fn ids(&self) -> Vec<String> {
        let flat = self.json();
        flat["data"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|row| row["id"].as_str().unwrap().to_owned())
            .collect()
    }
}

/// The subscription of the instance `example` that the sink `name` consumes; null if there is none.
pub(crate) async fn sink_status(canal: &Canal, name: &str) -> Value {
    let status = canal.api("instances/example").await;
    let mut subscriptions = status["subscriptions"].as_array().into_iter().flatten();
    subscriptions.find(|it| it["sink"]["name"] == name).cloned().unwrap_or_default()
}

/// Waits until the sink is in `state` with an error that holds `text`, and returns its status.
pub(crate) async fn sink_error(canal: &Canal, name: &str, state: &str, text: &str) -> Value {
    let last = std::cell::RefCell::new(Value::Null);
    eventually(&format!("{name} to be {state} with `{text}`"), async || {
        let status = sink_status(canal, name).await;
        if last.replace(status["error"].clone()) != status["error"] {
            eprintln!("{name}: {}", status["error"]);
        }
        let is_it = status["state"] == state && status["error"].as_str().is_some_and(|it| it.contains(text));
        is_it.then_some(status)
    })
    .await
}

/// What `canal check` says of an instance with this `[sink]`. Its source is down, which is the first error.
pub(crate) async fn check_sink(sink_toml: &str) -> Report {
    let canal = Canal::new();
    canal.write("example/instance.toml", format!("{}[sink]\n{sink_toml}", source_toml(free_port())));
    canal.check(&[]).await
}

pub(crate) const NO_SOURCE: (&str, &str, &str) = ("error", "cannot log in", "source.address");
