//! Requests and replies. The protocol fixes these types, so they are built with plain struct literals.

use prost::{DecodeError, Message};

include!(concat!(env!("OUT_DIR"), "/canal.packet.rs"));

impl Packet {
    /// A packet of version 1 around `message`.
    pub fn new(r#type: PacketType, message: &impl Message) -> Self {
        Self {
            version: Some(1),
            r#type: r#type.into(),
            body: message.encode_to_vec().into(),
            ..Self::default()
        }
    }

    /// Decodes the body. The message's byte fields share the body's memory.
    pub fn decode_body<M: Message + Default>(&self) -> Result<M, DecodeError> {
        M::decode(self.body.clone())
    }
}

impl Ack {
    /// The reply to a request that failed. Success is [`Ack::default`].
    pub fn error(code: i32, message: impl Into<String>) -> Self {
        Self { error_code: Some(code), error_message: message.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame;

    // Every literal is a frame that Java Canal 1.1.9 or its client sent.

    fn body<M: Message + Default>(frame: &str, r#type: PacketType) -> M {
        let packet = Packet::decode(&hex::decode(frame).unwrap()[4..]).unwrap();
        assert_eq!(packet.r#type(), r#type);
        let message: M = packet.decode_body().unwrap();
        assert_eq!(message.encode_to_vec(), packet.body);
        message
    }

    #[test]
    fn replies_are_the_bytes_that_java_canal_sends() {
        let hex = |packet| hex::encode(frame::encode(&packet));
        let handshake = Handshake { seeds: b"P\xf5So\xb9F\x1b$"[..].into(), ..Handshake::default() };
        assert_eq!(
            hex(Packet::new(PacketType::Handshake, &handshake)),
            "00000010100118012a0a120850f5536fb9461b24"
        );
        assert_eq!(hex(Packet::new(PacketType::Ack, &Ack::default())), "0000000410011803");
        let empty = Messages { batch_id: -1, messages: vec![] };
        assert_eq!(
            hex(Packet::new(PacketType::Messages, &empty)),
            "00000011100118072a0b08ffffffffffffffffff01"
        );
    }

    #[test]
    fn reads_the_java_clients_requests() {
        let get: Get =
            body("0000001b18062a170a076578616d706c651204313030311801206428023000", PacketType::Get);
        assert_eq!((&*get.destination, &*get.client_id), ("example", "1001"));
        assert_eq!(
            (get.fetch_size, get.timeout, get.unit, get.auto_ack),
            (1, Some(100), Some(2), Some(false))
        );

        let sub = "0000001b18042a170a076578616d706c651204313030313a062e2a5c2e2e2a";
        assert_eq!(body::<Sub>(sub, PacketType::Subscription).filter, r".*\..*");
        let ack = "0000001518082a110a076578616d706c651204313030311804";
        assert_eq!(body::<ClientAck>(ack, PacketType::Clientack).batch_id, 4);
        let rollback = "00000015180c2a110a076578616d706c651204313030311801";
        assert_eq!(body::<ClientRollback>(rollback, PacketType::Clientrollback).batch_id, 1);

        let auth = "0000003818022a3412283966353066636561353666666439623765326432663031396566303162366263373065\
                    31636363641880dddb012080dddb01";
        let auth: ClientAuth = body(auth, PacketType::Clientauthentication);
        assert_eq!(auth.password, crate::login::scramble("", b"P\xf5So\xb9F\x1b$"));
        assert_eq!((auth.net_read_timeout, auth.net_write_timeout), (Some(3_600_000), Some(3_600_000)));
    }
}
