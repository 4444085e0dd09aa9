//! The client protocol's framing, read in large blocks.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use canal_binlog::MAX_EVENT_LEN;
use canal_model::{Error, ErrorKind, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::coop::has_budget_remaining;
use tokio::time::Instant;

use crate::flow::Flow;

const HEADER_LEN: usize = 4;
/// A packet of this length is continued by the next.
const MAX_PACKET_LEN: usize = 0xff_ffff;
/// A quiet link reads into small buffers and a busy one into large ones.
const MIN_READ: usize = 8 << 10;
const MAX_READ: usize = 512 << 10;
/// Large buffers are used again, since the allocator would have the kernel fault each one in anew. A link
/// keeps this many, for as long as it is never quiet for `SPARES_EXPIRE`.
const MAX_SPARES: usize = 6;
const SPARES_EXPIRE: Duration = Duration::from_millis(100);
/// The timer makes this about a millisecond.
const GATHERING: Duration = Duration::from_micros(1);

pub trait Transport: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Transport for T {}

/// Whole packets that arrived together.
#[derive(Clone, Default)]
pub struct Block {
    bytes: Bytes,
    /// The packets before this are used up.
    next: usize,
    /// `bytes` is the payload of several packets, put together.
    is_joined: bool,
}

impl Block {
    #[inline]
    #[allow(clippy::len_without_is_empty, reason = "nobody asks")]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The next packet's payload, and the buffer that it lies in.
    #[inline]
    pub fn next_packet(&mut self) -> Option<(&Bytes, &[u8])> {
        if std::mem::take(&mut self.is_joined) {
            self.next = self.bytes.len();
            return Some((&self.bytes, &self.bytes));
        }
        let rest = &self.bytes[self.next..];
        let len = payload_len(rest)?;
        self.next += HEADER_LEN + len;
        Some((&self.bytes, &rest[HEADER_LEN..][..len]))
    }

    #[inline]
    fn next_sequence(&self) -> Option<u8> {
        self.bytes.get(self.next + HEADER_LEN - 1).copied().filter(|_| !self.is_joined)
    }
}

/// Finds out whether the server is still working on an answer.
type Inquiry = Box<dyn Fn() -> BoxFuture<'static, Result<bool>> + Send + Sync>;

pub struct Packets {
    pub(crate) transport: Box<dyn Transport>,
    pub(crate) sequence: u8,
    /// What a refusal for want of a privilege ends with.
    pub(crate) privileges: &'static str,
    timeout: Duration,
    /// What a silence leads to, in place of an error.
    inquiry: Option<Inquiry>,
    block: Block,
    /// Bytes that have arrived after the block.
    pending: BytesMut,
    read_size: usize,
    /// Earlier large buffers, oldest first. Events may still lie in them.
    spares: VecDeque<BytesMut>,
    /// Present if bytes may gather while the link is busy.
    flow: Option<Flow>,
}

impl Packets {
    pub fn new(transport: Box<dyn Transport>, timeout: Duration) -> Self {
        let (block, pending, spares) = Default::default();
        let read_size = MIN_READ;
        Self {
            transport,
            sequence: 0,
            privileges: "",
            timeout,
            inquiry: None,
            block,
            pending,
            read_size,
            spares,
            flow: None,
        }
    }

    /// Reads go on waiting after each `silence`, until `is_working` has said no twice in a row. The first time,
    /// the answer may have been on its way.
    pub fn on_silence(
        &mut self,
        silence: Duration,
        is_working: impl Fn() -> BoxFuture<'static, Result<bool>> + Send + Sync + 'static,
    ) {
        self.timeout = silence;
        self.inquiry = Some(Box::new(is_working));
    }

    /// From now on, a read that finds a busy link empty lets a millisecond's bytes gather. A reader that is quicker
    /// than the server would otherwise be woken for each of the server's small writes.
    pub fn gather_when_busy(&mut self) {
        self.flow = Some(Flow::new(Instant::now()));
    }

    pub async fn command(&mut self, code: u8, arguments: &[u8]) -> Result<()> {
        self.sequence = 0;
        self.write(&[&[code], arguments].concat()).await
    }

    pub(crate) async fn write(&mut self, payload: &[u8]) -> Result<()> {
        // One that is a whole number of full packets ends with an empty one.
        let end = payload.len().is_multiple_of(MAX_PACKET_LEN).then_some(&[][..]);
        for part in payload.chunks(MAX_PACKET_LEN).chain(end) {
            let header = (part.len() as u32 | u32::from(self.sequence) << 24).to_le_bytes();
            self.sequence = self.sequence.wrapping_add(1);
            let write = async {
                self.transport.write_all(&[&header, part].concat()).await?;
                self.transport.flush().await
            };
            tokio::time::timeout(self.timeout, write).await.map_err(|_| silent(self.timeout))??;
        }
        Ok(())
    }

    /// From now on the server may be silent for so long.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// The next packet, unless it is an error.
    pub async fn reply(&mut self) -> Result<Bytes> {
        let privileges = self.privileges;
        loop {
            match self.next_packet() {
                Some((_, packet @ [0xff, ..])) => return Err(refusal(packet, privileges)),
                Some((block, packet)) => return Ok(block.slice_ref(packet)),
                None => self.fill().await?,
            }
        }
    }

    /// The next packet that has already arrived, and the block that it lies in.
    #[inline]
    pub fn next_packet(&mut self) -> Option<(&Bytes, &[u8])> {
        if let Some(sequence) = self.block.next_sequence() {
            self.sequence = sequence.wrapping_add(1);
        }
        self.block.next_packet()
    }

    /// Waits for at least one more whole packet. Call it when `next_packet` has none.
    pub async fn fill(&mut self) -> Result<()> {
        self.block = Block::default();
        self.block = self.next_block().await?;
        Ok(())
    }

    /// Waits for the packets that follow the present block. Dropping the future may lose some.
    pub async fn next_block(&mut self) -> Result<Block> {
        loop {
            let mut whole = 0;
            while let Some(len) = payload_len(&self.pending[whole..])
                && len < MAX_PACKET_LEN
                && whole + HEADER_LEN + len <= self.pending.len()
            {
                whole += HEADER_LEN + len;
            }
            if whole > 0 {
                return Ok(Block { bytes: self.pending.split_to(whole).freeze(), ..Block::default() });
            }
            if payload_len(&self.pending) == Some(MAX_PACKET_LEN) {
                return self.join().await;
            }
            self.read().await?;
        }
    }

    async fn join(&mut self) -> Result<Block> {
        let mut payload = Vec::new();
        loop {
            let Some(len) = payload_len(&self.pending) else {
                self.read().await?;
                continue;
            };
            self.pending.advance(HEADER_LEN);
            let end = payload.len() + len;
            if end > MAX_EVENT_LEN {
                return Err(Error::definite("the server sent a packet of more than 2 GiB"));
            }
            while payload.len() < end {
                if self.pending.is_empty() {
                    self.read().await?;
                }
                payload
                    .extend_from_slice(&self.pending.split_to(self.pending.len().min(end - payload.len())));
            }
            if len < MAX_PACKET_LEN {
                return Ok(Block { bytes: payload.into(), next: 0, is_joined: true });
            }
        }
    }

    async fn read(&mut self) -> Result<()> {
        if self.pending.capacity() - self.pending.len() < self.read_size / 4 {
            self.change_buffer();
        }
        let mut arrived = None;
        // A task that has used up its turn finds every link empty.
        if self.flow.as_ref().is_some_and(Flow::is_busy) && has_budget_remaining() {
            arrived = self.transport.read_buf(&mut self.pending).now_or_never().transpose()?;
            if arrived.is_none() {
                tokio::time::sleep(GATHERING).await;
            }
        }
        let read = match arrived {
            Some(read) => read,
            None => self.wait_for_bytes().await?,
        };
        if read == 0 {
            return Err(Error::transient("the server closed the connection"));
        }
        self.read_size = (4 * read).max(self.read_size / 2).clamp(MIN_READ, MAX_READ);
        if let Some(flow) = &mut self.flow {
            flow.note(read, Instant::now());
        }
        Ok(())
    }

    async fn wait_for_bytes(&mut self) -> Result<usize> {
        let mut denials = 0;
        while denials < 2 {
            let read = tokio::select! {
                biased;
                read = tokio::time::timeout(self.timeout, self.transport.read_buf(&mut self.pending)) => read,
                never = expire(&mut self.spares) => match never {},
            };
            denials = match (read, &self.inquiry) {
                (Ok(read), _) => return Ok(read?),
                (Err(_), None) => return Err(silent(self.timeout)),
                (Err(_), Some(is_working)) if is_working().await? => 0,
                (Err(_), Some(_)) => denials + 1,
            };
        }
        Err(Error::transient("the link is dead: the server's answer does not arrive"))
    }

    /// Growing in place would keep the largest size ever needed.
    fn change_buffer(&mut self) {
        let mut next = if self.read_size >= MAX_READ / 4 && self.pending.len() <= MAX_READ / 4 {
            let spare = self.spares.pop_front_if(|spare| spare.try_reclaim(MAX_READ));
            let mut next = spare.unwrap_or_else(|| BytesMut::with_capacity(MAX_READ));
            if self.spares.len() == MAX_SPARES {
                self.spares.pop_front();
            }
            // An empty end is enough of a hold on the memory to reclaim all of it later.
            self.spares.push_back(next.split_off(MAX_READ));
            next
        } else {
            BytesMut::with_capacity(self.read_size + 2 * self.pending.len())
        };
        next.extend_from_slice(&self.pending);
        self.pending = next;
    }
}

async fn expire(spares: &mut VecDeque<BytesMut>) -> Infallible {
    if !spares.is_empty() {
        tokio::time::sleep(SPARES_EXPIRE).await;
        spares.clear();
    }
    std::future::pending().await
}

#[inline]
fn payload_len(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|header| (u32::from_le_bytes(*header) & 0xff_ffff) as usize)
}

pub(crate) fn silent(timeout: Duration) -> Error {
    Error::transient(format_args!("the server was silent for {timeout:?}"))
}

/// Reads an error packet. `privileges` is as in [`Account`](crate::Account).
pub fn refusal(packet: &[u8], privileges: &str) -> Error {
    let (code, text) = match packet {
        [_, low, high, b'#', _, _, _, _, _, text @ ..] | [_, low, high, text @ ..] => {
            (u16::from_le_bytes([*low, *high]), text)
        }
        _ => (0, packet),
    };
    let remedy = match code {
        1045 => "; check the user and the password",
        1524 => "; check the user, and that the server has loaded the plugin of its account",
        1044 | 1142 | 1227 => privileges,
        3159 => "; set the TLS mode to REQUIRED or stricter",
        _ => "",
    };
    Error::new(
        ErrorKind::Refused(code),
        format_args!("{} (error {code}){remedy}", String::from_utf8_lossy(text)),
    )
}
