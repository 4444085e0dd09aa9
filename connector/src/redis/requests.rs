//! Commands in one buffer, each run of them with the slot of its key. No I/O.

use super::resp::{push_array, push_string, token};

pub(super) const SLOTS: usize = 16_384;

/// Requests may take effect in any order, so no two may change the same key.
#[derive(Default)]
pub struct Requests {
    bytes: Vec<u8>,
    list: Vec<Request>,
}

/// One command, or one transaction, so that a cluster runs it whole or redirects it whole.
#[derive(Clone, Copy)]
pub(super) struct Request {
    start: usize,
    pub(super) slot: usize,
    pub(super) commands: usize,
}

/// Only the part between the first braces counts, unless that is empty.
fn slot_of(key: &[u8]) -> usize {
    let place = |bytes: &[u8], brace| bytes.iter().position(|byte| *byte == brace);
    let rest = place(key, b'{').map(|open| &key[open + 1..]);
    let tag = rest.and_then(|rest| Some(&rest[..place(rest, b'}')?])).filter(|tag| !tag.is_empty());
    usize::from(crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key))) % SLOTS
}

impl Requests {
    /// Begins a request. In a cluster it may touch only `key`.
    #[inline]
    pub fn begin(&mut self, key: &[u8]) -> &mut Self {
        self.list.push(Request { start: self.bytes.len(), slot: slot_of(key), commands: 0 });
        self
    }

    #[inline]
    pub fn command(&mut self, words: &[&[u8]]) -> &mut Self {
        self.command_with(words, &[])
    }

    /// The items of the encoded `array` are its last words.
    #[inline]
    pub fn command_with(&mut self, words: &[&[u8]], array: &[u8]) -> &mut Self {
        let (more, head) = token(array).ok().flatten().map_or((0, 0), |it| (it.items, it.length));
        push_array(words.len() + more, &mut self.bytes);
        words.iter().for_each(|word| push_string(word, &mut self.bytes));
        self.bytes.extend_from_slice(&array[head..]);
        self.list.last_mut().expect("a request is begun first").commands += 1;
        self
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.list.clear();
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    #[inline]
    pub(super) fn get(&self, number: usize) -> (Request, &[u8]) {
        let (request, end) =
            (self.list[number], self.list.get(number + 1).map_or(self.size(), |it| it.start));
        (request, &self.bytes[request.start..end])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_those_of_the_cluster_specification() {
        assert_eq!(slot_of(b"123456789"), 0x31c3);
        for (key, hashed) in
            [("{user1000}.following", "user1000"), ("foo{{bar}}zap", "{bar"), ("foo{bar}{zap}", "bar")]
        {
            assert_eq!(slot_of(key.as_bytes()), slot_of(hashed.as_bytes()));
        }
        assert_ne!(slot_of(b"foo{}{bar}"), slot_of(b"bar"));
        assert_ne!(slot_of(b"foo{}{bar}"), slot_of(b""));
    }
}
