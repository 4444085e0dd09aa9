//! The messages of the admin port. They resemble the client port's, but `body` is field 4.

use bytes::Bytes;
use prost::Message;

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub(super) enum PacketType {
    Compatible = 0,
    Handshake = 1,
    Login = 2,
    Ack = 3,
    Server = 4,
    Instance = 5,
    Log = 6,
}

/// The name that Canal's schema gives the type `number`.
pub(super) fn type_name(number: i32) -> &'static str {
    const NAMES: [&str; 7] = [
        "PACKAGETYPECOMPATIBLEPROTO2",
        "HANDSHAKE",
        "CLIENTAUTHENTICATION",
        "ACK",
        "SERVER",
        "INSTANCE",
        "LOG",
    ];
    usize::try_from(number).ok().and_then(|at| NAMES.get(at)).unwrap_or(&"UNRECOGNIZED")
}

#[derive(Message)]
pub(super) struct Packet {
    #[prost(int32, optional, tag = "2")]
    pub version: Option<i32>,
    #[prost(enumeration = "PacketType", tag = "3")]
    pub r#type: i32,
    #[prost(bytes = "bytes", tag = "4")]
    pub body: Bytes,
}

/// The whole frame of a packet of version 1 around `message`.
pub(super) fn frame(r#type: PacketType, message: &impl Message) -> Vec<u8> {
    let packet = Packet { version: Some(1), r#type: r#type.into(), body: message.encode_to_vec().into() };
    [(packet.encoded_len() as u32).to_be_bytes().to_vec(), packet.encode_to_vec()].concat()
}

#[derive(Message)]
pub(super) struct Handshake {
    #[prost(bytes = "vec", tag = "2")]
    pub seeds: Vec<u8>,
}

#[derive(Message)]
pub(super) struct ClientAuth {
    #[prost(string, tag = "1")]
    pub username: String,
    #[prost(bytes = "vec", tag = "2")]
    pub password: Vec<u8>,
    #[prost(int32, optional, tag = "3")]
    pub net_read_timeout: Option<i32>,
    #[prost(int32, optional, tag = "4")]
    pub net_write_timeout: Option<i32>,
}

#[derive(Message)]
pub(super) struct Ack {
    #[prost(int32, optional, tag = "1")]
    pub code: Option<i32>,
    #[prost(string, tag = "2")]
    pub message: String,
}

impl Ack {
    pub(super) fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code: Some(code), message: message.into() }
    }
}

#[derive(Message)]
pub(super) struct ServerAdmin {
    #[prost(string, tag = "1")]
    pub action: String,
}

#[derive(Message)]
pub(super) struct InstanceAdmin {
    #[prost(string, tag = "1")]
    pub destination: String,
    #[prost(string, tag = "2")]
    pub action: String,
}

#[derive(Message)]
pub(super) struct LogAdmin {
    #[prost(string, tag = "1")]
    pub r#type: String,
    #[prost(string, tag = "2")]
    pub action: String,
    #[prost(string, tag = "3")]
    pub destination: String,
    #[prost(string, tag = "4")]
    pub file: String,
    #[prost(int32, tag = "5")]
    pub count: i32,
}
