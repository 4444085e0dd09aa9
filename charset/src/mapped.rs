//! The character sets that need a table: a web encoding, with patches where the servers differ from it.

use std::sync::OnceLock;

use encoding_rs::{DecoderResult, Encoding};

use crate::UNKNOWN;
use crate::unicode::push;

/// The first and last code of a run, as big-endian numbers, and the first one's code point. The others count
/// up from it, unless it is `?`: then the whole run is unmapped.
type Patch = (u32, u32, u32);

/// Which byte sequences are characters, whether or not Unicode has them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    OneByte,
    Big5,
    EucJp,
    EucKr,
    Gb2312,
    Gbk,
    Gb18030,
    ShiftJis,
}

impl Layout {
    /// The length of the first character. A byte that starts none counts as one, and maps to nothing.
    #[inline]
    fn first_len(self, bytes: &[u8]) -> usize {
        match (self, bytes) {
            (Self::Big5, [0xA1..=0xF9, 0x40..=0x7E | 0xA1..=0xFE, ..])
            | (Self::EucJp, [0x8E, 0xA1..=0xDF, ..] | [0xA1..=0xFE, 0xA1..=0xFE, ..])
            | (Self::EucKr, [0x81..=0xFE, 0x41..=0x5A | 0x61..=0x7A | 0x81..=0xFE, ..])
            | (Self::Gb2312, [0xA1..=0xF7, 0xA1..=0xFE, ..])
            | (Self::Gbk | Self::Gb18030, [0x81..=0xFE, 0x40..=0x7E | 0x80..=0xFE, ..])
            | (Self::ShiftJis, [0x81..=0x9F | 0xE0..=0xFC, 0x40..=0x7E | 0x80..=0xFC, ..]) => 2,
            (Self::EucJp, [0x8F, 0xA1..=0xFE, 0xA1..=0xFE, ..]) => 3,
            (Self::Gb18030, [0x81..=0xFE, b'0'..=b'9', 0x81..=0xFE, b'0'..=b'9', ..]) => 4,
            _ => 1,
        }
    }

    /// Whether `byte` is a whole character.
    fn stands_alone(self, byte: u8) -> bool {
        matches!((self, byte), (Self::OneByte, _) | (_, ..0x80) | (Self::ShiftJis, 0xA1..=0xDF))
    }
}

pub(crate) struct Mapping {
    layout: Layout,
    base: &'static Encoding,
    /// In order of code.
    patches: &'static [Patch],
    /// The characters of one and two bytes, by code. Built on first use.
    table: OnceLock<Box<[char]>>,
}

impl Mapping {
    pub(crate) const fn new(layout: Layout, base: &'static Encoding, patches: &'static [Patch]) -> Self {
        Self { layout, base, patches, table: OnceLock::new() }
    }

    /// False for swe7, which has letters in place of brackets.
    #[inline]
    pub(crate) fn keeps_ascii(&self) -> bool {
        self.patches.first().is_none_or(|&(first, ..)| first >= 0x80)
    }

    pub(crate) fn decode(&self, mut bytes: &[u8], out: &mut Vec<u8>) {
        let table = self.table.get_or_init(|| self.build_table());
        while let Some((code, rest)) = bytes.split_at_checked(self.layout.first_len(bytes)) {
            let character = match *code {
                [byte] => table[usize::from(byte)],
                [high, low] => table[usize::from(u16::from_be_bytes([high, low]))],
                _ => self.look_up(code),
            };
            push(character, out);
            bytes = rest;
        }
    }

    fn build_table(&self) -> Box<[char]> {
        let last: u16 = if self.layout == Layout::OneByte { 0xFF } else { 0xFFFF };
        let character = |code: [u8; 2]| match code {
            [0, byte] if self.layout.stands_alone(byte) => self.look_up(&[byte]),
            _ if self.layout.first_len(&code) == 2 => self.look_up(&code),
            _ => UNKNOWN,
        };
        (0..=last).map(u16::to_be_bytes).map(character).collect()
    }

    fn look_up(&self, code: &[u8]) -> char {
        let number = code.iter().fold(0, |number, &byte| number << 8 | u32::from(byte));
        let character = match self.patches.get(self.patches.partition_point(|&(_, last, _)| last < number)) {
            Some(&(first, _, to)) if first <= number && to == u32::from(UNKNOWN) => None,
            Some(&(first, _, to)) if first <= number => char::from_u32(to + (number - first)),
            _ => self.look_up_in_base(code),
        };
        character.unwrap_or(UNKNOWN)
    }

    fn look_up_in_base(&self, code: &[u8]) -> Option<char> {
        let mut utf8 = [0; 16];
        let mut decoder = self.base.new_decoder_without_bom_handling();
        match decoder.decode_to_utf8_without_replacement(code, &mut utf8, true) {
            (DecoderResult::InputEmpty, _, len) => str::from_utf8(&utf8[..len]).ok()?.parse().ok(),
            _ => None,
        }
    }
}
