//! Internal to canal: routing to topics and partitions, and the clients of message brokers.
//!
//! [`connect`] gives a [`Producer`], whose documentation says what each broker's module must keep to.

mod discard;
mod error;
mod producer;
mod settings;

pub use error::Error;
pub use producer::{Confirmation, Producer, Record};
pub use settings::{
    AccessKey, Broker, KafkaSettings, PulsarCompression, PulsarSettings, RabbitMqSettings, RocketMqSettings,
};

pub type Result<T> = std::result::Result<T, Error>;

/// Makes one attempt to reach `broker`. A client that packs several records into one message of the
/// broker's keeps such a pack within `max_pack_bytes`; a larger record travels alone.
pub async fn connect(broker: &Broker, max_pack_bytes: usize) -> Result<Box<dyn Producer>> {
    let _ = max_pack_bytes;
    match broker {
        Broker::Discard => Ok(Box::new(discard::Discard)),
        #[allow(unreachable_patterns, reason = "it is reached only when a broker's feature is off")]
        other => Err(Error::definite(format_args!(
            "this build of canal leaves {0} out; build it with the feature `{0}`",
            other.name()
        ))),
    }
}
