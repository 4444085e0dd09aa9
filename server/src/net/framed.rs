//! A socket that carries length-prefixed frames, with the idle limits of Canal's ports.

use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use canal_protocol::frame;
use tokio::io::{AsyncReadExt, AsyncWriteExt, split};
use tokio::time::{Instant, timeout, timeout_at};

use super::tls::Socket;

const DEFAULT_IDLE: Duration = Duration::from_secs(3600);
const READ_SIZE: usize = 4 << 10;
const SPLICE_SIZE: usize = 64 << 10;

pub(super) struct Framed {
    socket: Socket,
    buffer: BytesMut,
    max_frame: usize,
    read_idle: Duration,
    write_idle: Duration,
    last_write: Instant,
}

impl Framed {
    pub(super) fn new(socket: Socket, max_frame: usize) -> Self {
        let (read_idle, write_idle) = (DEFAULT_IDLE, DEFAULT_IDLE);
        Self { socket, buffer: BytesMut::new(), max_frame, read_idle, write_idle, last_write: Instant::now() }
    }

    /// Takes the limits of a login, in milliseconds.
    pub(super) fn set_idle_limits(&mut self, read: Option<i32>, write: Option<i32>) {
        let limit = |millis: Option<i32>| {
            millis.filter(|millis| *millis > 0).map_or(DEFAULT_IDLE, |it| Duration::from_millis(it as u64))
        };
        self.read_idle = limit(read);
        self.write_idle = limit(write);
    }

    /// The next frame; `None` if the peer has closed.
    pub(super) async fn receive(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            if let Some(frame) = frame::split(&mut self.buffer, self.max_frame).map_err(invalid)? {
                return Ok(Some(frame));
            }
            let deadline = (Instant::now() + self.read_idle).min(self.last_write + self.write_idle);
            if timeout_at(deadline, self.read()).await?? == 0 {
                return Ok(None);
            }
        }
    }

    async fn read(&mut self) -> io::Result<usize> {
        self.buffer.reserve(READ_SIZE);
        self.socket.read_buf(&mut self.buffer).await
    }

    /// Returns when the peer has gone. Requests that come meanwhile wait their turn.
    pub(super) async fn closed(&mut self) {
        while self.buffer.len() <= self.max_frame {
            if !matches!(self.read().await, Ok(1..)) {
                return;
            }
        }
        std::future::pending().await
    }

    /// Sends `head` and then `rest`, which together are whole frames.
    pub(super) async fn send(&mut self, head: &[u8], rest: &[Bytes]) -> io::Result<()> {
        let mut slices: Vec<_> =
            [head].into_iter().chain(rest.iter().map(|part| &**part)).map(IoSlice::new).collect();
        let mut unsent = &mut slices[..];
        while !unsent.is_empty() {
            match timeout(self.write_idle, self.socket.write_vectored(unsent)).await?? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => IoSlice::advance_slices(&mut unsent, written),
            }
        }
        if let Socket::Right(encrypted) = &mut self.socket {
            timeout(self.write_idle, encrypted.flush()).await??;
        }
        self.last_write = Instant::now();
        Ok(())
    }

    /// Passes our peer's frames to `other`, and all that `other` sends back, until either closes. It is for `other`
    /// to end a connection that is idle, since only that knows whether a request is waiting.
    pub(super) async fn splice(self, other: Self) -> io::Result<()> {
        let Self { socket, mut buffer, max_frame, write_idle, .. } = self;
        let ((mut from_peer, mut to_peer), (mut from_other, mut to_other)) =
            (split(socket), split(other.socket));
        let requests = async {
            loop {
                while let Some(frame) = frame::split(&mut buffer, max_frame).map_err(invalid)? {
                    to_other.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()).await?;
                }
                to_other.flush().await?;
                buffer.reserve(READ_SIZE);
                if from_peer.read_buf(&mut buffer).await? == 0 {
                    return Ok(());
                }
            }
        };
        let mut piece = other.buffer;
        let replies = async {
            loop {
                timeout(write_idle, to_peer.write_all_buf(&mut piece)).await??;
                timeout(write_idle, to_peer.flush()).await??;
                piece.reserve(SPLICE_SIZE);
                if from_other.read_buf(&mut piece).await? == 0 {
                    return Ok(());
                }
            }
        };
        tokio::select!(outcome = requests => outcome, outcome = replies => outcome)
    }
}

pub(super) fn invalid(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

pub(super) fn seed() -> io::Result<[u8; 8]> {
    Ok(getrandom::u64().map_err(io::Error::other)?.to_le_bytes())
}
