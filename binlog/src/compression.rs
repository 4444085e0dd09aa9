//! MySQL's compressed transactions, and MariaDB's compressed events and columns.
//!
//! Buffers grow with the bytes that really come out, never on the word of a stated length.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use bytes::{Buf, Bytes};
use flate2::bufread::{DeflateDecoder, ZlibDecoder};

use crate::cursor::big_endian;
use crate::{Cursor, HEADER_LEN, Header, MAX_EVENT_LEN, Malformed, Result};

const DAMAGED: Malformed = Malformed("compressed data is damaged");

/// Opens MariaDB's envelope: a method byte, the original length and a zlib stream.
pub(crate) fn inflate(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    const NO_ZLIB_WRAPPER: u8 = 8;
    let mut data = Cursor(bytes);
    let method = data.u8().unwrap_or(0);
    match method >> 4 {
        0 => return Ok(data.0.into()),
        8 => {}
        _ => return Err(Malformed("a compression method is unknown")),
    }
    let len = big_endian(data.take(usize::from(method & 7))?).min(MAX_EVENT_LEN as u64);
    let mut out = Vec::new();
    let read = if method & NO_ZLIB_WRAPPER == 0 {
        ZlibDecoder::new(data.0).take(len + 1).read_to_end(&mut out)
    } else {
        DeflateDecoder::new(data.0).take(len + 1).read_to_end(&mut out)
    };
    if read.is_ok_and(|read| read as u64 == len) { Ok(out.into()) } else { Err(DAMAGED) }
}

/// The events of a compressed transaction, unpacked one at a time.
pub struct Payload(Box<dyn BufRead + Send + Sync>);

impl Payload {
    /// Opens the body of a payload event.
    pub fn open(mut body: Bytes) -> Result<Self> {
        const END: u64 = 0;
        const ALGORITHM: u64 = 2;
        const ZSTD: u64 = 0;
        const NONE: u64 = 255;
        let mut data = Cursor(&body);
        let mut algorithm = ZSTD;
        loop {
            match data.packed()? {
                END => break,
                ALGORITHM => algorithm = Cursor(data.packed_bytes()?).packed()?,
                _ => _ = data.packed_bytes()?,
            }
        }
        body.advance(body.len() - data.0.len());
        match algorithm {
            ZSTD => {
                let decoder = zstd::Decoder::with_buffer(body.reader()).map_err(|_| DAMAGED)?;
                Ok(Self(Box::new(BufReader::new(decoder))))
            }
            NONE => Ok(Self(Box::new(body.reader()))),
            _ => Err(Malformed("a compression method is unknown")),
        }
    }

    /// The next event, which has no checksum.
    pub fn next_event(&mut self) -> Result<Option<Bytes>> {
        let damaged = |_: io::Error| DAMAGED;
        if self.0.fill_buf().map_err(damaged)?.is_empty() {
            return Ok(None);
        }
        let mut event = vec![0; HEADER_LEN];
        self.0.read_exact(&mut event).map_err(damaged)?;
        let rest = Header::parse(&event)?.length as usize - HEADER_LEN;
        event.reserve(rest.min(1 << 16));
        let read = (&mut self.0).take(rest as u64).read_to_end(&mut event).map_err(damaged)?;
        if read == rest { Ok(Some(event.into())) } else { Err(DAMAGED) }
    }
}
