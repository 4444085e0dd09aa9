//! Internal to canal: MySQL's character sets and collations.
//!
//! Text is decoded as the server's `CONVERT(x USING utf8mb4)` decodes it. A character that Unicode lacks
//! becomes `?`, and so does each byte that starts no character.

mod generated;
mod mapped;
mod unicode;

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::generated::CHARSETS;
use crate::mapped::Mapping;

/// What the server puts in place of anything that it cannot convert.
const UNKNOWN: char = '?';

/// A character set of MySQL or MariaDB. It is serialised as its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Charset(u8);

struct Definition {
    name: &'static str,
    max_len: u32,
    collations: &'static [RangeInclusive<u16>],
    codec: Codec,
}

enum Codec {
    Binary,
    Utf8,
    /// UTF-8 of up to three bytes.
    Utf8Bmp,
    Utf16Be,
    Utf16Le,
    Utf32,
    Mapped(Mapping),
}

impl Charset {
    pub const BINARY: Self = Self(0);
    pub const UTF8MB4: Self = Self(1);
    pub const UTF8MB3: Self = Self(2);
    pub const LATIN1: Self = Self(3);

    /// Every character set that any of the servers has.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..CHARSETS.len() as u8).map(Self)
    }

    /// The name may be in any case. `utf8` is utf8mb3.
    pub fn from_name(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("utf8") {
            return Some(Self::UTF8MB3);
        }
        Self::all().find(|charset| charset.name().eq_ignore_ascii_case(name))
    }

    /// `None` also for MariaDB's `uca1400_ai_ci` and its like, which go with several character sets.
    pub fn from_collation_name(name: &str) -> Option<Self> {
        Self::from_name(name.split_once('_').map_or(name, |(charset, _)| charset))
    }

    /// No id means one character set to MySQL and another to MariaDB.
    pub fn from_collation_id(id: u16) -> Option<Self> {
        Self::all().find(|charset| charset.definition().collations.iter().any(|ids| ids.contains(&id)))
    }

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// The fewest bytes that a character takes.
    pub fn min_len(self) -> u32 {
        match self.definition().codec {
            Codec::Utf16Be | Codec::Utf16Le => 2,
            Codec::Utf32 => 4,
            Codec::Binary | Codec::Utf8 | Codec::Utf8Bmp | Codec::Mapped(_) => 1,
        }
    }

    /// The most bytes that a character takes.
    pub fn max_len(self) -> u32 {
        self.definition().max_len
    }

    /// Appends `bytes` as valid UTF-8. [`Charset::BINARY`] gives each byte as U+0000 to U+00FF.
    #[inline]
    pub fn decode_into(self, bytes: &[u8], out: &mut Vec<u8>) {
        if self.is_verbatim(bytes) { out.extend_from_slice(bytes) } else { self.convert(bytes, out) }
    }

    /// As [`Charset::decode_into`], borrowing where nothing changes.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        if (matches!(self.definition().codec, Codec::Utf8) || self.is_verbatim(bytes))
            && let Ok(text) = simdutf8::basic::from_utf8(bytes)
        {
            return Cow::Borrowed(text);
        }
        let mut out = Vec::with_capacity(bytes.len());
        self.convert(bytes, &mut out);
        Cow::Owned(String::from_utf8(out).expect("every codec writes UTF-8"))
    }

    /// Whether ASCII bytes are their own decoding.
    #[inline]
    pub fn keeps_ascii(self) -> bool {
        match &self.definition().codec {
            Codec::Binary | Codec::Utf8 | Codec::Utf8Bmp => true,
            Codec::Mapped(mapping) => mapping.keeps_ascii(),
            Codec::Utf16Be | Codec::Utf16Le | Codec::Utf32 => false,
        }
    }

    /// Whether `bytes` are already their own decoding.
    #[inline(always)]
    pub fn is_verbatim(self, bytes: &[u8]) -> bool {
        // Nearly all text has this one, which is worth sparing the lookup.
        if self == Self::UTF8MB4 {
            return unicode::is_ascii(bytes) || unicode::is_utf8(bytes);
        }
        self.is_verbatim_by_codec(bytes)
    }

    fn is_verbatim_by_codec(self, bytes: &[u8]) -> bool {
        match &self.definition().codec {
            Codec::Utf8 => unicode::is_utf8(bytes),
            Codec::Utf8Bmp => unicode::is_ascii(bytes) || unicode::is_utf8_bmp(bytes),
            Codec::Binary => unicode::is_ascii(bytes),
            Codec::Mapped(mapping) => mapping.keeps_ascii() && unicode::is_ascii(bytes),
            Codec::Utf16Be | Codec::Utf16Le | Codec::Utf32 => false,
        }
    }

    /// As [`Charset::decode_into`], without asking first whether the bytes are their own decoding.
    pub fn convert(self, bytes: &[u8], out: &mut Vec<u8>) {
        let Definition { codec, max_len, .. } = self.definition();
        match codec {
            Codec::Binary => unicode::widen(bytes, out),
            Codec::Utf8 | Codec::Utf8Bmp => unicode::mend_utf8(bytes, *max_len as usize, out),
            Codec::Utf16Be => unicode::decode_utf16(bytes, u16::from_be_bytes, out),
            Codec::Utf16Le => unicode::decode_utf16(bytes, u16::from_le_bytes, out),
            Codec::Utf32 => unicode::decode_utf32(bytes, out),
            Codec::Mapped(mapping) => mapping.decode(bytes, out),
        }
    }

    #[inline]
    fn definition(self) -> &'static Definition {
        &CHARSETS[usize::from(self.0)]
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Charset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Charset {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Charset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::from_name(&name).ok_or_else(|| de::Error::custom(format!("unknown character set `{name}`")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(charset: &str, bytes: &[u8]) -> String {
        Charset::from_name(charset).unwrap().decode(bytes).into_owned()
    }

    #[test]
    fn names_are_found_in_any_case() {
        let constants = [Charset::BINARY, Charset::UTF8MB4, Charset::UTF8MB3, Charset::LATIN1];
        assert_eq!(constants.map(Charset::name), ["binary", "utf8mb4", "utf8mb3", "latin1"]);
        assert_eq!(Charset::from_name("UTF8"), Some(Charset::UTF8MB3));
        assert_eq!(Charset::from_collation_name("Latin1_General_CI"), Some(Charset::LATIN1));
        assert_eq!(Charset::from_collation_name("uca1400_ai_ci"), None);
        assert_eq!((Charset::from_name(""), Charset::from_collation_id(0)), (None, None));
    }

    #[test]
    fn is_stored_as_its_name() {
        assert_eq!(serde_json::to_string(&Charset::UTF8MB3).unwrap(), r#""utf8mb3""#);
        assert_eq!(serde_json::from_str::<Charset>(r#""latin1""#).unwrap(), Charset::LATIN1);
        assert!(serde_json::from_str::<Charset>(r#""klingon""#).is_err());
    }

    #[test]
    fn binary_gives_each_byte_as_a_code_point() {
        let bytes: Vec<u8> = (0..=255).collect();
        assert_eq!(decode("binary", &bytes), String::from_iter('\0'..='\u{ff}'));
    }

    #[test]
    fn one_byte_past_ascii_is_noticed_anywhere_in_text_of_any_length() {
        for len in 0..100 {
            assert!(Charset::BINARY.is_verbatim(&vec![0x7f; len]));
            for at in 0..len {
                let mut text = vec![b'a'; len];
                text[at] = 0x80;
                assert!(!Charset::UTF8MB4.is_verbatim(&text), "at {at} of {len}");
            }
        }
    }

    #[test]
    fn a_byte_order_mark_is_text() {
        assert_eq!(decode("utf8mb4", b"\xef\xbb\xbfa"), "\u{feff}a");
        assert_eq!(decode("utf16", b"\xfe\xff\xff\xfe"), "\u{feff}\u{fffe}");
    }

    #[test]
    fn surrogates_never_reach_the_output() {
        assert_eq!(decode("ucs2", b"\xd8\x3d\xde\x00\xd8\x3d\x00a"), "😀?a");
        assert_eq!(decode("utf32", b"\0\0\xd8\0\0\x11\0\0\0"), "???");
        assert_eq!(decode("utf8mb4", b"\xed\xa0\x80a"), "???a");
    }

    #[test]
    fn any_bytes_append_valid_utf8() {
        let mut rng = fastrand::Rng::with_seed(1);
        for charset in Charset::all() {
            for _ in 0..500 {
                let bytes: Vec<u8> = (0..rng.usize(..12)).map(|_| rng.u8(..)).collect();
                let mut out = b"kept".to_vec();
                charset.decode_into(&bytes, &mut out);
                assert_eq!(String::from_utf8(out).unwrap(), format!("kept{}", charset.decode(&bytes)));
            }
        }
    }
}
