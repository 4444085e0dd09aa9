//! Packets over a socket. Progress is kept in the buffers, so every future here may be dropped.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use canal_protocol::frame;
use canal_protocol::packet::Packet;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::Error;

const MIN_READ: usize = 8 << 10;
/// How much is set aside on a frame's word alone. Up to this size, a frame is read into place.
const MAX_ADVANCE: usize = 32 << 20;

pub(crate) type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub(crate) struct Connection {
    /// `None` after a fatal error.
    socket: Option<Socket>,
    received: BytesMut,
    unsent: BytesMut,
    /// TLS may still hold bytes when `unsent` is empty.
    needs_flush: bool,
    patience: Duration,
    last_activity: Instant,
}

impl Connection {
    pub(crate) fn new(socket: Socket, patience: Duration) -> Self {
        let (received, unsent) = Default::default();
        Self {
            socket: Some(socket),
            received,
            unsent,
            needs_flush: false,
            patience,
            last_activity: Instant::now(),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    pub(crate) fn local_address(&self) -> Option<std::net::SocketAddr> {
        match self.socket.as_ref()? {
            Socket::Left(plain) => plain.local_addr().ok(),
            Socket::Right(encrypted) => encrypted.get_ref().0.local_addr().ok(),
        }
    }

    pub(crate) fn close(&mut self) {
        self.socket = None;
    }

    pub(crate) fn queue(&mut self, packet: &Packet) {
        self.unsent.extend_from_slice(&frame::encode(packet));
        self.needs_flush = true;
    }

    pub(crate) async fn flush(&mut self) -> Result<(), Error> {
        let socket = self.socket.as_mut().ok_or(Error::Closed)?;
        if self.needs_flush {
            let send = async {
                socket.write_all_buf(&mut self.unsent).await?;
                socket.flush().await
            };
            within(self.patience, Instant::now(), send).await?;
            (self.needs_flush, self.last_activity) = (false, Instant::now());
        }
        Ok(())
    }

    /// Sends what is queued and reads a packet, which the server may take `wait` longer than usual to send.
    pub(crate) async fn receive(&mut self, max_len: usize, wait: Duration) -> Result<Packet, Error> {
        self.flush().await?;
        loop {
            if let Some(frame) = frame::split(&mut self.received, max_len).map_err(Error::protocol)? {
                return Packet::decode(frame).map_err(Error::protocol);
            }
            self.make_room();
            let read = self.socket.as_mut().ok_or(Error::Closed)?.read_buf(&mut self.received);
            match within(self.patience.saturating_add(wait), self.last_activity, read).await {
                Ok(1..) => self.last_activity = Instant::now(),
                // Frames have lengths, so TLS's farewell is not needed to tell that one is whole.
                Err(Error::Io(error)) if error.kind() == io::ErrorKind::UnexpectedEof => return Err(closed()),
                Ok(0) => return Err(closed()),
                Err(error) => return Err(error),
            }
        }
    }

    fn make_room(&mut self) {
        let buffer = &mut self.received;
        if let Some(header) = buffer.first_chunk() {
            let missing = u32::from_be_bytes(*header) as usize + frame::HEADER_LEN - buffer.len();
            buffer.reserve(missing.min(MAX_ADVANCE));
        } else {
            // If the last batch has been dropped, go back to the start of its memory while that is free.
            let _ = buffer.try_reclaim(buffer.capacity() + 1);
            buffer.reserve(MIN_READ);
        }
    }
}

fn closed() -> Error {
    Error::Io(io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed it"))
}

/// Runs `io` until `limit` has passed `since` an instant.
async fn within<T>(
    limit: Duration,
    since: Instant,
    io: impl Future<Output = io::Result<T>>,
) -> Result<T, Error> {
    let outcome = timeout(limit.saturating_sub(since.elapsed()), io).await;
    outcome.map_err(|_| Error::Timeout(limit))?.map_err(Error::Io)
}
