//! A client that sends whatever frames a test asks for.

use canal_protocol::entry::Entry;
use canal_protocol::frame;
use canal_protocol::packet::{
    Ack, ClientAck, ClientAuth, ClientRollback, Get, Handshake, Messages, Packet, PacketType, Sub,
};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{PATIENCE, assert_has};

pub(crate) struct Wire {
    pub(crate) socket: TcpStream,
    pub(crate) seed: Vec<u8>,
}

pub(crate) fn frame_of(r#type: PacketType, message: &impl Message) -> Vec<u8> {
    frame::encode(&Packet::new(r#type, message))
}

pub(crate) fn sub(filter: &str) -> Sub {
    Sub { destination: "example".into(), client_id: "1001".into(), filter: filter.into() }
}

/// A get that waits as long as a test may.
pub(crate) fn get(fetch_size: i32) -> Get {
    let Sub { destination, client_id, .. } = sub("");
    Get { destination, client_id, fetch_size, timeout: Some(60), unit: Some(3), auto_ack: None }
}

pub(crate) fn ack(batch_id: i64) -> ClientAck {
    let Sub { destination, client_id, .. } = sub("");
    ClientAck { destination, client_id, batch_id }
}

pub(crate) fn rollback(batch_id: i64) -> ClientRollback {
    let Sub { destination, client_id, .. } = sub("");
    ClientRollback { destination, client_id, batch_id }
}

impl Wire {
    /// Connects and reads the handshake. `None` if the server closes the connection instead.
    pub(crate) async fn open(port: u16) -> Option<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let mut wire = Self { socket, seed: Vec::new() };
        let packet = wire.receive().await?;
        assert_eq!((packet.r#type(), packet.version), (PacketType::Handshake, Some(1)));
        wire.seed = packet.decode_body::<Handshake>().unwrap().seeds.to_vec();
        assert_eq!(wire.seed.len(), 8);
        Some(wire)
    }

    pub(crate) async fn logged_in(port: u16) -> Self {
        let mut wire = Self::open(port).await.unwrap();
        wire.succeeds(PacketType::Clientauthentication, &ClientAuth::default()).await;
        wire
    }

    /// A server that has closed the connection shows at the next read.
    pub(crate) async fn send_bytes(&mut self, bytes: &[u8]) {
        let _ = self.socket.write_all(bytes).await;
    }

    pub(crate) async fn send(&mut self, r#type: PacketType, message: &impl Message) {
        self.send_bytes(&frame_of(r#type, message)).await;
    }

    /// `None` when the server has closed the connection.
    pub(crate) async fn receive(&mut self) -> Option<Packet> {
        let read = async {
            let mut body = vec![0; self.socket.read_u32().await.ok()? as usize];
            self.socket.read_exact(&mut body).await.ok()?;
            Some(Packet::decode(&*body).unwrap())
        };
        tokio::time::timeout(PATIENCE, read).await.expect("the server neither answers nor closes")
    }

    async fn ask(&mut self, r#type: PacketType, message: &impl Message) -> Ack {
        self.send(r#type, message).await;
        let packet = self.receive().await.unwrap();
        assert_eq!(packet.r#type(), PacketType::Ack);
        packet.decode_body().unwrap()
    }

    pub(crate) async fn succeeds(&mut self, r#type: PacketType, message: &impl Message) {
        assert_eq!(self.ask(r#type, message).await, Ack::default());
    }

    pub(crate) async fn fails(&mut self, r#type: PacketType, message: &impl Message, code: i32, text: &str) {
        let refusal = self.ask(r#type, message).await;
        assert_eq!(refusal.error_code, Some(code), "{refusal:?}");
        assert_has(&refusal.error_message, &[text]);
    }

    /// A batch's id and entries.
    pub(crate) async fn get(&mut self, get: Get) -> (i64, Vec<Entry>) {
        self.send(PacketType::Get, &get).await;
        self.batch().await
    }

    pub(crate) async fn batch(&mut self) -> (i64, Vec<Entry>) {
        let packet = self.receive().await.unwrap();
        assert_eq!(packet.r#type(), PacketType::Messages, "{:?}", packet.decode_body::<Ack>());
        let Messages { batch_id, messages } = packet.decode_body().unwrap();
        (batch_id, messages.into_iter().map(|raw| Entry::decode(raw).unwrap()).collect())
    }
}
