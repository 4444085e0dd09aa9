//! Tries a broker without publishing, declaring or creating anything.

use std::sync::Arc;
use std::time::Duration;

use canal_model::finding::{Concern, Finding, Level, counted};

use crate::routing::{Router, Routing};
use crate::{Broker, Error, Result, connect_with};

/// What a broker tells of a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It cannot be asked, or asking might create the topic.
    Untold,
    Missing,
    Partitions(u32),
}

/// `timeout` holds for the login, and again for the question about the topic.
pub async fn examine(broker: &Broker, routing: &Routing, timeout: Duration) -> Vec<Finding> {
    let mut broker = broker.clone();
    if let Broker::RabbitMq(settings) = &mut broker {
        // A producer declares these at its login, so they need not be there yet.
        if settings.queue.take().is_some()
            && settings.exchange_type.is_some()
            && settings.binding_key.is_some()
        {
            settings.exchange.clear();
        }
    }
    let memory = Arc::default();
    let mut producer = match within(timeout, connect_with(&broker, usize::MAX, &memory)).await {
        Ok(producer) => producer,
        Err(error) => return vec![failure(&error)],
    };
    let topic = async {
        let route = Router::new(routing.clone())?.route("", "")?;
        let needed =
            if routing.hash_rules.is_empty() { route.partition + 1 } else { route.partitions.unwrap_or(1) };
        Ok(judge(&broker, routing, &route.topic, needed, producer.inspect(&route.topic).await?))
    };
    let mut findings = match within(timeout, topic).await {
        Ok(_) if broker == Broker::Discard => vec![Finding::fine("its messages are thrown away")],
        Ok(_) if matches!(broker, Broker::Http(_)) => {
            vec![Finding::fine("the webhook takes connections; nothing was posted")]
        }
        Ok(topic) => [Finding::fine("the broker answers")].into_iter().chain(topic).collect(),
        Err(error) => vec![failure(&error)],
    };
    findings.extend(
        memory.outdated().map(|it| Finding::warning(Concern::Address, it).remedy("upgrade the broker")),
    );
    findings
}

async fn within<T>(timeout: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Err(Error::transient(format_args!("the broker has not answered in {timeout:?}")));
    tokio::time::timeout(timeout, call).await.unwrap_or_else(late)
}

/// Brokers have no codes in common, so the words of `error` tell which setting is at fault.
fn failure(error: &Error) -> Finding {
    let text = error.to_string();
    let says = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
    if says(&["check the user", "check the token", "check the access key", "SASL"]) {
        Finding::error(Concern::Password, text)
    } else if says(&["check the virtual host"]) {
        Finding::error(Concern::Database, text)
    } else if says(&["topic", "exchange"]) {
        Finding::error(Concern::Topic, text)
    } else {
        Finding::error(Concern::Address, text)
            .remedy("correct the address, the login or the TLS settings, or start the broker")
    }
}

fn judge(
    broker: &Broker,
    routing: &Routing,
    topic: &str,
    needed: u32,
    presence: Presence,
) -> Option<Finding> {
    Some(match presence {
        Presence::Untold => return None,
        Presence::Missing => {
            Finding::warning(Concern::Topic, format_args!("this login sees no topic {topic}")).remedy(
                format_args!(
                    "unless the broker creates topics at their first use, create it with {}",
                    counted(needed, "partition")
                ),
            )
        }
        // The other brokers take a partition's number modulo their count.
        Presence::Partitions(count) if count < needed && matches!(broker, Broker::Kafka(_)) => {
            // With rules, this topic may get nothing.
            let level = if routing.topic_rules.is_empty() { Level::Error } else { Level::Warning };
            let message =
                format!("the topic {topic} has {}, but {needed} are needed", counted(count, "partition"));
            Finding::new(level, Concern::Partitions, message)
                .remedy("lower this, or add partitions to the topic")
        }
        Presence::Partitions(count) => {
            Finding::fine(format_args!("the topic {topic} has {}", counted(count, "partition")))
        }
    })
}
