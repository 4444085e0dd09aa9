//! A client of the admin port that writes and reads protobuf by hand.

use canal_protocol::login::scramble;
use prost::encoding::decode_varint;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(crate) const SERVER: u8 = 4;
pub(crate) const INSTANCE: u8 = 5;
pub(crate) const LOG: u8 = 6;

/// An ack's code and message.
pub(crate) type Ack = (u64, String);

pub(crate) struct Wire {
    socket: TcpStream,
    seed: Vec<u8>,
}

/// `texts` as the fields 1, 2 and so on.
fn fields(texts: &[&str]) -> Vec<u8> {
    let field =
        |(text, number): (&&str, u8)| [&[number << 3 | 2, text.len() as u8], text.as_bytes()].concat();
    texts.iter().zip(1..).flat_map(field).collect()
}

impl Wire {
    /// Connects and reads the handshake. `None` if the server closes the connection instead.
    pub(crate) async fn open(port: u16) -> Option<Self> {
        let mut wire =
            Self { socket: TcpStream::connect(("127.0.0.1", port)).await.unwrap(), seed: Vec::new() };
        let handshake = wire.receive().await?;
        assert_eq!((hex::encode(&handshake[..8]), handshake.len()), ("10011801220a1208".to_owned(), 16));
        wire.seed = handshake[8..].to_vec();
        Some(wire)
    }

    pub(crate) async fn log_in(port: u16, user: &str, password: &str) -> (Self, Ack) {
        let mut wire = Self::open(port).await.unwrap();
        let ack = wire.ask(2, &[user, &scramble(password, &wire.seed)]).await;
        (wire, ack)
    }

    /// Sends bytes, given in hex. A server that has closed the connection shows at the next read.
    pub(crate) async fn send(&mut self, digits: &str) {
        let _ = self.socket.write_all(&hex::decode(digits.replace(' ', "")).unwrap()).await;
    }

    /// The next packet; `None` once the connection is closed.
    pub(crate) async fn receive(&mut self) -> Option<Vec<u8>> {
        let packet = async {
            let mut packet = vec![0; self.socket.read_u32().await.ok()? as usize];
            self.socket.read_exact(&mut packet).await.ok().map(|_| packet)
        };
        tokio::time::timeout(std::time::Duration::from_secs(60), packet).await.expect("the port is silent")
    }

    pub(crate) async fn ask(&mut self, r#type: u8, texts: &[&str]) -> Ack {
        self.exchange(r#type, &fields(texts)).await
    }

    /// The result of a request that must succeed.
    pub(crate) async fn result(&mut self, r#type: u8, texts: &[&str]) -> String {
        let (code, message) = self.ask(r#type, texts).await;
        assert_eq!(code, 0, "{texts:?}: {message}");
        message
    }

    pub(crate) async fn tail(&mut self, r#type: &str, destination: &str, file: &str, count: u8) -> Ack {
        self.exchange(LOG, &[fields(&[r#type, "file", destination, file]), vec![5 << 3, count]].concat())
            .await
    }

    pub(crate) async fn exchange(&mut self, r#type: u8, body: &[u8]) -> Ack {
        assert!(body.len() < 128, "a length is written as one byte");
        let head = format!("{:08x} 18{type:02x} 22{:02x}", body.len() + 4, body.len());
        self.send(&(head + &hex::encode(body))).await;
        let packet = self.receive().await.expect("the connection is closed");
        let mut rest = packet.strip_prefix(b"\x10\x01\x18\x03\x22").unwrap();
        assert_eq!(decode_varint(&mut rest).unwrap(), rest.len() as u64);
        rest = rest.strip_prefix(b"\x08").unwrap();
        let code = decode_varint(&mut rest).unwrap();
        if let Some(message) = rest.strip_prefix(b"\x12") {
            rest = message;
            assert_eq!(decode_varint(&mut rest).unwrap(), rest.len() as u64);
        }
        (code, String::from_utf8(rest.to_vec()).unwrap())
    }
}
