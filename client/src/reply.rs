//! Matching replies to requests.
//!
//! Requests carry no ids, and acks and rollbacks are answered only when they fail. So a refusal that follows
//! them may be theirs or the next request's. To find out, the client sends a probe that servers refuse in
//! known words: the last reply before that one is the request's.

use bytes::Bytes;
use canal_protocol::packet::{Ack, Packet, PacketType};

use crate::Error;

const PROBE_REFUSAL: &str = "HEARTBEAT is NOT supported";

pub(crate) fn probe() -> Packet {
    Packet::new(PacketType::Heartbeat, &())
}

pub(crate) enum Reply {
    Success(Packet),
    Refusal { code: i32, message: String },
}

impl Reply {
    pub(crate) fn of(packet: Packet) -> Result<Self, Error> {
        if packet.r#type() == PacketType::Ack {
            let ack: Ack = packet.decode_body().map_err(Error::protocol)?;
            if ack.error_code() > 0 {
                return Ok(Self::Refusal { code: ack.error_code(), message: ack.error_message });
            }
        }
        Ok(Self::Success(packet))
    }

    pub(crate) fn answers_probe(&self) -> bool {
        matches!(self, Self::Refusal { message, .. } if message.contains(PROBE_REFUSAL))
    }

    pub(crate) fn into_body(self, wanted: PacketType) -> Result<Bytes, Error> {
        match self {
            Self::Refusal { code, message } => Err(Error::Server { code, message }),
            Self::Success(packet) if packet.r#type() == wanted => Ok(packet.body),
            Self::Success(packet) => Err(Error::Protocol(format!(
                "it sent {} for {}",
                packet.r#type().as_str_name(),
                wanted.as_str_name()
            ))),
        }
    }
}
