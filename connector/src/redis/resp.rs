//! Redis's wire format, RESP2, written to and read from plain buffers. No I/O.

use std::borrow::Cow;

/// Redis's default for `proto-max-bulk-len`.
pub const MAX_VALUE_BYTES: usize = 512 << 20;
const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Malformed;

#[inline]
fn push_head(kind: u8, number: usize, out: &mut Vec<u8>) {
    match number as u8 {
        digit if number < 10 => out.extend_from_slice(&[kind, b'0' + digit, b'\r', b'\n']),
        pair if number < 100 => {
            out.extend_from_slice(&[kind, b'0' + pair / 10, b'0' + pair % 10, b'\r', b'\n'])
        }
        _ => {
            out.push(kind);
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            out.extend_from_slice(b"\r\n");
        }
    }
}

/// Its items must follow. A command is an array of strings.
#[inline]
pub fn push_array(items: usize, out: &mut Vec<u8>) {
    push_head(b'*', items, out);
}

#[inline]
pub fn push_string(bytes: &[u8], out: &mut Vec<u8>) {
    push_head(b'$', bytes.len(), out);
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

/// A value without its items.
pub(super) struct Token<'a> {
    kind: u8,
    /// `None` for a null or an array.
    text: Option<&'a [u8]>,
    pub(super) items: usize,
    pub(super) length: usize,
}

/// The token that `input` begins with; `None` if that is not whole yet.
#[inline]
pub(super) fn token(input: &[u8]) -> Result<Option<Token<'_>>, Malformed> {
    let Some(&kind) = input.first() else { return Ok(None) };
    if !matches!(kind, b'+' | b'-' | b':' | b'$' | b'*') {
        return Err(Malformed);
    }
    let Some(end) = input.iter().take(MAX_LINE_BYTES).position(|byte| *byte == b'\n') else {
        return if input.len() < MAX_LINE_BYTES { Ok(None) } else { Err(Malformed) };
    };
    let line = input[1..end].strip_suffix(b"\r").ok_or(Malformed)?;
    let head = Token { kind, text: None, items: 0, length: end + 1 };
    let size = || number(line).filter(|size| *size <= MAX_VALUE_BYTES).ok_or(Malformed);
    Ok(match kind {
        b'$' | b'*' if line == b"-1" => Some(head),
        b'$' => {
            let end = head.length + size()?;
            let whole = |_| Token { text: Some(&input[head.length..end]), length: end + 2, ..head };
            input.get(end + 1).map(whole)
        }
        b'*' => Some(Token { items: size()?, ..head }),
        _ => Some(Token { text: Some(line), ..head }),
    })
}

#[inline]
fn number(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// Finds the end of some values, while their bytes may still be arriving.
pub(super) struct Framer {
    pub(super) end: usize,
    missing: usize,
    /// Where the first error is, among the values or inside them.
    error: Option<usize>,
}

impl Framer {
    pub(super) fn new(values: usize) -> Self {
        Self { end: 0, missing: values, error: None }
    }

    /// True once `input` has them all.
    #[inline]
    pub(super) fn advance(&mut self, input: &[u8]) -> Result<bool, Malformed> {
        while self.missing > 0 {
            let Some(token) = token(&input[self.end..])? else { return Ok(false) };
            if token.kind == b'-' {
                self.error.get_or_insert(self.end);
            }
            self.end += token.length;
            self.missing = (self.missing - 1).saturating_add(token.items);
        }
        Ok(true)
    }

    #[inline]
    pub(super) fn error<'a>(&self, input: &'a [u8]) -> Option<Reply<'a>> {
        self.error.map(|start| Reply(&input[start..]))
    }
}

/// The value that its bytes begin with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reply<'a>(pub &'a [u8]);

impl<'a> Reply<'a> {
    /// Takes the replies to some commands off `input`. Gives the first error among them, or else the first reply.
    #[inline]
    pub(super) fn take(input: &mut &'a [u8], commands: usize) -> Option<Self> {
        let mut framer = Framer::new(commands);
        framer.advance(input).ok().filter(|is_whole| *is_whole)?;
        let taken = input.split_off(..framer.end)?;
        Some(framer.error(taken).unwrap_or(Self(taken)))
    }

    /// Those of a string, a number or an error.
    #[inline]
    pub fn bytes(self) -> Option<&'a [u8]> {
        token(self.0).ok()??.text
    }

    pub(super) fn text(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes().unwrap_or_default())
    }

    #[inline]
    pub fn error(self) -> Option<Cow<'a, str>> {
        self.0.starts_with(b"-").then(|| self.text())
    }

    /// Those of an array.
    #[inline]
    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        let (items, length) = token(self.0).ok().flatten().map_or((0, 0), |it| (it.items, it.length));
        let mut rest = &self.0[length..];
        (0..items).map_while(move |_| Self::take(&mut rest, 1))
    }

    /// The names and values of an array in which they take turns.
    #[inline]
    pub fn pairs(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut items = self.items().map(|item| item.bytes().unwrap_or_default());
        std::iter::from_fn(move || items.next().zip(items.next()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_come_back_however_their_bytes_arrive() {
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..300 {
            let mut string =
                || Vec::from_iter((0..random.usize(..130)).map(|_| b"\r\n$*-1"[random.usize(..6)]));
            let (strings, mut bytes) = ([(); 4].map(|()| string()), Vec::new());
            push_array(strings.len(), &mut bytes);
            strings.iter().for_each(|it| push_string(it, &mut bytes));
            let mut framer = Framer::new(1);
            for end in 0..=bytes.len() {
                assert_eq!(framer.advance(&bytes[..end]), Ok(end == bytes.len()));
            }
            assert!(framer.error(&bytes).is_none());
            assert!(Reply(&bytes).pairs().flat_map(<[_; 2]>::from).eq(strings.iter().map(Vec::as_slice)));
        }
    }

    #[test]
    fn an_error_inside_a_transaction_is_found_and_damage_is_survived() {
        let sound = b"+OK\r\n+QUEUED\r\n*3\r\n$-1\r\n*1\r\n$2\r\nab\r\n-WRONGTYPE no\r\n:1\r\n";
        let mut rest = &sound[..];
        assert_eq!(Reply::take(&mut rest, 3).unwrap().error().unwrap(), "WRONGTYPE no");
        assert_eq!(rest, b":1\r\n");
        assert_eq!(Framer::new(1).advance(b"HTTP/1.1 400"), Err(Malformed));
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..5000 {
            let mut damaged = sound[random.usize(..20)..].to_vec();
            let place = random.usize(..damaged.len());
            damaged[place] = b"\r\n$*-+:09x"[random.usize(..10)];
            let reply = Reply::take(&mut &damaged[..], 2).unwrap_or(Reply(&damaged));
            assert!(reply.pairs().count() < damaged.len());
        }
    }
}
