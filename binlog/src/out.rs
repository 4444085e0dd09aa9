//! Where text is written: a `Vec`, or room that was set aside for a few short pieces.
//!
//! A row is dozens of pieces of a few bytes. A copy of varying size is a call, and one of constant size is a
//! few instructions, so a short piece is copied as a whole block whose excess is then overwritten.

/// Well above any number or time, with a column's name and type around it.
pub const ROOM: usize = 1024;
/// Above any number or time but a DECIMAL.
const APART: usize = 48;

pub trait Out {
    fn put(&mut self, bytes: &[u8]);

    /// Appends the first `len` bytes of `block`.
    fn put_first<const N: usize>(&mut self, len: usize, block: &[u8; N]);

    #[inline(always)]
    fn put_byte(&mut self, byte: u8) {
        self.put_first(1, &[byte]);
    }

    /// Appends the text of a number or a time that `write` makes out of line. A [`Room`] that is shown to another
    /// function has to leave the registers, so that function gets one of its own.
    #[inline(always)]
    fn put_apart<T>(&mut self, write: impl FnOnce(&mut Room<'_, APART>) -> T) -> T {
        let mut room = Room { bytes: &mut [0; APART], len: 0 };
        let outcome = write(&mut room);
        self.put(&room.bytes[..room.len]);
        outcome
    }
}

impl Out for Vec<u8> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline(always)]
    fn put_first<const N: usize>(&mut self, len: usize, block: &[u8; N]) {
        let end = self.len() + len;
        self.extend_from_slice(block);
        self.truncate(end);
    }

    #[inline(always)]
    fn put_byte(&mut self, byte: u8) {
        self.push(byte);
    }
}

/// It never grows, so the compiler can keep it in registers. Its user must know that all will fit.
pub struct Room<'a, const LEN: usize = ROOM> {
    pub bytes: &'a mut [u8; LEN],
    /// How many of them are written.
    pub len: usize,
}

impl<const LEN: usize> Out for Room<'_, LEN> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        copy(bytes, &mut self.bytes[self.len..][..bytes.len()]);
        self.len += bytes.len();
    }

    #[inline(always)]
    fn put_first<const N: usize>(&mut self, len: usize, block: &[u8; N]) {
        assert!(self.len <= LEN - N, "the room is too small");
        self.bytes[self.len..][..N].copy_from_slice(block);
        self.len += len;
    }
}

/// As `copy_from_slice`, with no call for a short piece: its first and its last block may overlap.
#[inline(always)]
pub fn copy(from: &[u8], to: &mut [u8]) {
    #[inline(always)]
    fn ends<const N: usize>(from: &[u8], to: &mut [u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..][..N].copy_from_slice(&from[last..]);
    }
    match from.len() {
        65.. => to.copy_from_slice(from),
        32.. => ends::<32>(from, to),
        16.. => ends::<16>(from, to),
        8.. => ends::<8>(from, to),
        4.. => ends::<4>(from, to),
        2.. => ends::<2>(from, to),
        1 => to[0] = from[0],
        0 => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_length_arrive_whole_and_without_their_excess() {
        let source = Vec::from_iter(1..=200);
        for len in 0..source.len() {
            let (mut room, mut list) = (Room { bytes: &mut [0; ROOM], len: 0 }, Vec::new());
            room.put_first(1, b"abc");
            room.put(&source[..len]);
            list.put_first(1, b"abc");
            list.put(&source[..len]);
            let expected = [b"a", &source[..len]].concat();
            assert_eq!((&room.bytes[..room.len], &*list), (&*expected, &*expected));
        }
    }
}
