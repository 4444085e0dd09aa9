//! Framing: each [`Packet`] travels behind its length, in four big-endian bytes.

use bytes::{Buf, Bytes, BytesMut};
use prost::Message;

use crate::packet::Packet;

/// The size of the length that starts a frame.
pub const HEADER_LEN: usize = 4;

/// A frame announced more bytes than the reader allows. The connection cannot be read any further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame of {len} bytes is over the limit of {max_len}")]
#[non_exhaustive]
pub struct FrameTooLarge {
    /// The announced length.
    pub len: usize,
    /// The limit.
    pub max_len: usize,
}

/// Takes the first frame off `buffer` without copying, and returns its encoded packet. `None` means that
/// more bytes are needed. Nothing is reserved for them, since only the peer says that they will come.
pub fn split(buffer: &mut BytesMut, max_len: usize) -> Result<Option<Bytes>, FrameTooLarge> {
    let Some((header, rest)) = buffer.split_first_chunk::<HEADER_LEN>() else { return Ok(None) };
    let len = u32::from_be_bytes(*header) as usize;
    if len > max_len {
        return Err(FrameTooLarge { len, max_len });
    }
    if rest.len() < len {
        return Ok(None);
    }
    buffer.advance(HEADER_LEN);
    Ok(Some(buffer.split_to(len).freeze()))
}

/// The whole frame for `packet`.
///
/// # Panics
///
/// If the packet takes 4 GiB or more, which no frame can hold.
pub fn encode(packet: &Packet) -> Vec<u8> {
    let len = packet.encoded_len();
    let mut frame = Vec::with_capacity(HEADER_LEN + len);
    frame.extend(u32::try_from(len).expect("a packet is below 4 GiB").to_be_bytes());
    packet.encode(&mut frame).expect("a Vec has room");
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_survive_any_chopping() {
        let mut rng = fastrand::Rng::with_seed(1);
        let packets: Vec<_> = (0..300)
            .map(|_| Packet { body: (0..rng.usize(..40)).map(|_| rng.u8(..)).collect(), ..Packet::default() })
            .collect();
        let stream: Vec<u8> = packets.iter().flat_map(encode).collect();

        let (mut rest, mut buffer, mut received) = (&stream[..], BytesMut::new(), vec![]);
        while !rest.is_empty() {
            buffer.extend_from_slice(rest.split_off(..rng.usize(1..60).min(rest.len())).unwrap());
            while let Some(frame) = split(&mut buffer, 64).unwrap() {
                received.push(Packet::decode(frame).unwrap());
            }
        }
        assert_eq!((received, buffer.len()), (packets, 0));
    }

    #[test]
    fn an_announced_length_is_checked_at_once_and_reserves_nothing() {
        let mut buffer = BytesMut::from(&[0x40, 0, 0, 0][..]);
        assert_eq!((split(&mut buffer, 1 << 30), buffer.capacity()), (Ok(None), 4));
        let max_len = (1 << 30) - 1;
        assert_eq!(split(&mut buffer, max_len), Err(FrameTooLarge { len: 1 << 30, max_len }));
    }
}
