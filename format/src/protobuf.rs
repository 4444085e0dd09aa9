//! The little of protobuf's wire format that entries need. All their field numbers are below 16.

use canal_binlog::{Out, write_digits};

pub(crate) trait Fields: Out + Sized {
    #[inline(always)]
    fn key_and_varint(&mut self, key: u8, value: u64) {
        if value < 1 << 7 {
            return self.put_first(2, &[key, value as u8]);
        }
        if value < 1 << 14 {
            return self.put_first(3, &[key, value as u8 | 0x80, (value >> 7) as u8, 0]);
        }
        self.put_byte(key);
        let mut rest = value;
        while rest >= 1 << 35 {
            self.put_byte(rest as u8 | 0x80);
            rest >>= 7;
        }
        // Up to five groups of seven bits, of which all but the last are marked.
        let len = 1 + rest.ilog2() as usize / 7;
        let groups = (0..5).fold(0, |groups, index| groups | (rest & 0x7f << (7 * index)) << index);
        self.put_first(len, &(groups | 0x8080_8080 >> (40 - 8 * len)).to_le_bytes());
    }

    /// A number that is written even when it is zero.
    #[inline(always)]
    fn number(&mut self, field: u8, value: u64) {
        self.key_and_varint(field << 3, value);
    }

    /// A number that is left out when it is zero.
    #[inline(always)]
    fn plain_number(&mut self, field: u8, value: u64) {
        if value != 0 {
            self.number(field, value);
        }
    }

    /// The key and length of a nested message or a string.
    #[inline(always)]
    fn open(&mut self, field: u8, len: usize) {
        self.key_and_varint(nested_key(field), len as u64);
    }

    /// Text or a message that is left out when it is empty.
    #[inline(always)]
    fn text(&mut self, field: u8, text: &[u8]) {
        if !text.is_empty() {
            self.open(field, text.len());
            self.put(text);
        }
    }

    /// A number as text.
    #[inline(always)]
    fn digits(&mut self, field: u8, value: u64) {
        self.open(field, digits_len(value));
        write_digits(value, self);
    }

    /// A `Pair` whose value is a number.
    #[inline(always)]
    fn numbered_pair(&mut self, field: u8, key: &str, value: u64) {
        self.open(field, field_len(key.len()) + field_len(digits_len(value)));
        self.text(1, key.as_bytes());
        self.digits(2, value);
    }

    /// A `Pair` whose key and value are not empty.
    #[inline(always)]
    fn pair(&mut self, field: u8, key: &str, value: &str) {
        self.open(field, field_len(key.len()) + field_len(value.len()));
        self.text(1, key.as_bytes());
        self.text(2, value.as_bytes());
    }
}

impl<T: Out> Fields for T {}

#[inline(always)]
fn digits_len(value: u64) -> usize {
    1 + value.checked_ilog10().unwrap_or(0) as usize
}

pub(crate) const fn nested_key(field: u8) -> u8 {
    field << 3 | 2
}

/// The bytes that `open` writes.
#[inline(always)]
pub(crate) fn head_len(len: usize) -> usize {
    if len < 0x80 { 2 } else { 2 + len.ilog2() as usize / 7 }
}

/// The bytes that `text` writes for `len` bytes.
#[inline(always)]
pub(crate) fn field_len(len: usize) -> usize {
    if len == 0 { 0 } else { head_len(len) + len }
}

/// The bytes that `number` writes.
pub(crate) fn number_len(value: u64) -> usize {
    2 + value.checked_ilog2().unwrap_or(0) as usize / 7
}
