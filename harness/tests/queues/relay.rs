//! A relay that edits the frames of RocketMQ and Pulsar, whose servers tell a client where to go next.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// A frame, without the length that leads it.
pub(crate) async fn read_frame(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; socket.read_u32().await? as usize];
    socket.read_exact(&mut frame).await?;
    Ok(frame)
}

pub(crate) fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// A server on a loopback port. Dropping it closes its connections.
pub(crate) struct Listener {
    pub(crate) port: u16,
    _task: JoinSet<()>,
}

impl Listener {
    pub(crate) async fn start<F: Future<Output = io::Result<()>> + Send + 'static>(
        port: u16,
        serve: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let accept = async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                connections.spawn(serve(socket));
            }
        };
        Self { port, _task: [accept].into_iter().collect() }
    }
}

/// Relays to `upstream`. In the replies, the loopback port `real` becomes `public`.
pub(crate) async fn start(
    upstream: u16,
    [real, public]: [u16; 2],
    edit_request: fn(Vec<u8>) -> Vec<u8>,
) -> Listener {
    let edit_reply = move |mut frame: Vec<u8>| {
        let [real, public] = [real, public].map(|port| format!("127.0.0.1:{port}").into_bytes());
        if let Some(place) = frame.windows(real.len()).position(|it| it == real) {
            frame[place..place + real.len()].copy_from_slice(&public);
        }
        frame
    };
    let relay = move |mut client: TcpStream| async move {
        let mut server = TcpStream::connect(("127.0.0.1", upstream)).await?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::try_join!(pump(from_client, to_server, edit_request), pump(from_server, to_client, edit_reply))
            .map(drop)
    };
    Listener::start(0, relay).await
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    edit: impl Fn(Vec<u8>) -> Vec<u8>,
) -> io::Result<()> {
    loop {
        to.write_all(&with_length(&edit(read_frame(&mut from).await?))).await?;
    }
}
