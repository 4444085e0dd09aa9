//! The little of protobuf's wire format that entries need. All their field numbers are below 16.

pub(crate) trait Fields {
    fn varint(&mut self, value: u64);

    /// A number that is written even when it is zero.
    fn number(&mut self, field: u8, value: u64);

    /// The key and length of a nested message or a string.
    fn open(&mut self, field: u8, len: usize);

    /// A number that is left out when it is zero.
    #[inline]
    fn plain_number(&mut self, field: u8, value: u64) {
        if value != 0 {
            self.number(field, value);
        }
    }

    /// Text or a message that is left out when it is empty.
    fn text(&mut self, field: u8, text: &[u8]);

    /// A `Pair` whose key and value are not empty.
    #[inline]
    fn pair(&mut self, field: u8, key: &str, value: &str) {
        self.open(field, field_len(key.len()) + field_len(value.len()));
        self.text(1, key.as_bytes());
        self.text(2, value.as_bytes());
    }
}

impl Fields for Vec<u8> {
    #[inline(always)]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline(always)]
    fn number(&mut self, field: u8, value: u64) {
        self.push(field << 3);
        self.varint(value);
    }

    #[inline(always)]
    fn open(&mut self, field: u8, len: usize) {
        if len < 0x80 {
            self.extend_from_slice(&[field << 3 | 2, len as u8]);
        } else {
            self.push(field << 3 | 2);
            self.varint(len as u64);
        }
    }

    #[inline(always)]
    fn text(&mut self, field: u8, text: &[u8]) {
        if !text.is_empty() {
            self.open(field, text.len());
            self.extend_from_slice(text);
        }
    }
}

/// The bytes that `text` writes for `len` bytes.
#[inline(always)]
pub(crate) fn field_len(len: usize) -> usize {
    match len {
        0 => 0,
        1..0x80 => 2 + len,
        _ => 2 + len.ilog2() as usize / 7 + len,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_foreseen_exactly() {
        for len in [0, 1, 127, 128, 16_383, 16_384, 2_097_151, 2_097_152] {
            let mut out = Vec::new();
            out.text(8, &vec![b'x'; len]);
            assert_eq!(out.len(), field_len(len));
        }
    }
}
