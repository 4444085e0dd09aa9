use crate::{Malformed, Result};

pub(crate) const SHORT: Malformed = Malformed("the data ends too early");

/// Reads MySQL's integers and strings off the front of a slice.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or(SHORT)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk().ok_or(SHORT)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// A little-endian number of up to eight bytes.
    #[inline]
    pub fn uint(&mut self, len: usize) -> Result<u64> {
        self.take(len).map(little_endian)
    }

    /// Bytes behind a length of `width` bytes.
    #[inline]
    pub fn prefixed(&mut self, width: usize) -> Result<&'a [u8]> {
        let len = self.uint(width)?;
        self.take(len as usize)
    }

    /// The client protocol's length-encoded integer.
    #[inline]
    pub fn packed(&mut self) -> Result<u64> {
        match self.u8()? {
            small @ ..=250 => Ok(small.into()),
            252 => self.uint(2),
            253 => self.uint(3),
            254 => self.u64(),
            _ => Err(Malformed("a packed integer is invalid")),
        }
    }

    /// Bytes behind a length-encoded integer.
    pub fn packed_bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.packed()?;
        self.take(usize::try_from(len).map_err(|_| SHORT)?)
    }

    /// The integer of MySQL's serialization library: trailing one bits count the extra bytes.
    pub(crate) fn varlen(&mut self) -> Result<u64> {
        let first = self.u8()?;
        let extra = first.trailing_ones();
        let rest = self.uint(extra as usize)?;
        Ok(if extra == 8 { rest } else { (rest << 8 | u64::from(first)) >> (extra + 1) })
    }
}

/// Of up to eight bytes. Two reads that may overlap are quicker than a jump by the length.
#[inline(always)]
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let high = u64::from(u32::from_le_bytes(*high)).wrapping_shl(8 * (bytes.len() - 4) as u32);
        return u64::from(u32::from_le_bytes(*low)) | high;
    }
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c] => u32::from_le_bytes([a, b, c, 0]).into(),
        _ => 0,
    }
}

#[inline(always)]
pub(crate) fn big_endian(bytes: &[u8]) -> u64 {
    little_endian(bytes).swap_bytes().wrapping_shr(64u32.wrapping_sub(8 * bytes.len() as u32))
}

/// Bit `index` of a bitmap whose first bit is the lowest of its first byte.
#[inline]
pub(crate) fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}
