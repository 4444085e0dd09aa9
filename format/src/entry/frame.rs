//! A `Column` as a nested message: its value between a constant head and a constant tail.

use canal_binlog::{Out, Room, Shortcut, Span};

use crate::protobuf::{Fields, field_len, nested_key};
use crate::snippet::{MAX_SHORT_TEXT, Snippet};
use crate::writer::Writer;

/// The number of the value's field.
pub(super) const VALUE: u8 = 8;

/// Writes the message as `field`. `None` if that may not fit `room`.
#[inline(always)]
pub(super) fn frame_text(
    field: u8,
    head: &Snippet,
    text: &[u8],
    tail: &Snippet,
    room: &mut Room<'_>,
) -> Option<()> {
    let ((head_len, head), (tail_len, tail)) = (head.short()?, tail.short()?);
    if text.len() > MAX_SHORT_TEXT {
        return None;
    }
    let opening = |field, len: usize| {
        let is_long = u32::from(len >= 0x80);
        (u32::from(nested_key(field)) | (len as u32 & 0x7f | is_long << 7) << 8 | (len as u32 >> 7) << 16)
            .to_le_bytes()
    };
    let opening_len = |len: usize| 2 + usize::from(len >= 0x80);
    let text_opening = if text.is_empty() { 0 } else { opening_len(text.len()) };
    let whole = head_len + text_opening + text.len() + tail_len;
    room.put_first(opening_len(whole), &opening(field, whole));
    room.put_first(head_len, head);
    room.put_first(text_opening, &opening(VALUE, text.len()));
    room.put(text);
    room.put_first(tail_len, tail);
    Some(())
}

/// The same in an empty `room`, with the text that a shortcut gives. Also `None` if the shortcut declines, or
/// if the message is too long for a length of one byte.
#[inline(always)]
pub(super) fn frame_value(
    field: u8,
    head: &Snippet,
    (shortcut, span, body): (&Shortcut, Span, &[u8]),
    tail: &Snippet,
    room: &mut Room<'_>,
) -> Option<()> {
    let (head_len, head) = head.short()?;
    room.put_first(2, &[nested_key(field), 0]);
    room.put_first(head_len, head);
    room.put_first(2, &[nested_key(VALUE), 0]);
    let start = room.len;
    shortcut.write(span, body, room).then_some(())?;
    room.bytes[start - 1] = (room.len - start) as u8;
    let (tail_len, tail) = tail.short()?;
    room.put_first(tail_len, tail);
    room.bytes[1] = (room.len - 2) as u8;
    (room.len - 2 < 0x80).then_some(())
}

/// As [`frame_text`], for any sizes.
#[inline(always)]
pub(super) fn frame_any_text(field: u8, head: &Snippet, text: &[u8], tail: &Snippet, out: &mut Writer) {
    #[inline(never)]
    fn piece_by_piece(field: u8, head: &[u8], text: &[u8], tail: &[u8], out: &mut Writer) {
        out.open(field, head.len() + field_len(text.len()) + tail.len());
        out.put(head);
        out.text(VALUE, text);
        out.put(tail);
    }
    let framed = out.in_room(
        #[inline(always)]
        |room| frame_text(field, head, text, tail, room),
    );
    if framed.is_none() {
        piece_by_piece(field, head.bytes(), text, tail.bytes(), out);
    }
}

#[cfg(test)]
mod tests {
    use canal_binlog::ROOM;
    use prost::encoding;

    use super::*;
    use crate::snippet::BLOCK;

    #[test]
    fn framed_text_of_any_sizes_agrees_with_prost() {
        let source: Vec<_> = (1..=255).cycle().take(2 * ROOM).collect();
        let (mut out, mut expected) = (Writer::default(), Vec::new());
        let sides = [1, 30, BLOCK, BLOCK + 1].map(|len| &source[100..][..len]);
        for (head, tail) in sides.into_iter().flat_map(|head| sides.map(|tail| (head, tail))) {
            for len in (0..140).chain(MAX_SHORT_TEXT - 2..MAX_SHORT_TEXT + 2) {
                frame_any_text(1, &Snippet::new(head), &source[..len], &Snippet::new(tail), &mut out);
                let mut text = Vec::new();
                if len > 0 {
                    encoding::bytes::encode(8, &source[..len].to_vec(), &mut text);
                }
                encoding::bytes::encode(1, &[head, &text, tail].concat(), &mut expected);
            }
        }
        assert!(out.bytes() == expected);
    }
}
