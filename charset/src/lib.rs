//! Internal to canal: MySQL's character sets and collations.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A character set of MySQL or MariaDB. It is serialised as its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Charset(u8);

/// Name, least and most bytes per character, the nearest WHATWG encoding, and collation ids.
const CHARSETS: &[(&str, u32, u32, &str, &[u16])] = &[
    ("binary", 1, 1, "", &[63]),
    ("utf8mb4", 1, 4, "utf-8", &[45, 46, 224, 246, 255, 278, 309]),
    ("utf8mb3", 1, 3, "utf-8", &[33, 83, 192]),
    ("latin1", 1, 1, "windows-1252", &[5, 8, 15, 31, 47, 48, 49, 94]),
    ("ascii", 1, 1, "windows-1252", &[11, 65]),
    ("big5", 1, 2, "big5", &[1, 84]),
    ("cp1251", 1, 1, "windows-1251", &[14, 23, 50, 51, 52]),
    ("gb18030", 1, 4, "gb18030", &[248, 249, 250]),
    ("gb2312", 1, 2, "gbk", &[24, 86]),
    ("gbk", 1, 2, "gbk", &[28, 87]),
    ("sjis", 1, 2, "shift_jis", &[13, 88]),
    ("ucs2", 2, 2, "utf-16be", &[35, 90]),
    ("utf16", 2, 4, "utf-16be", &[54, 55]),
];

impl Charset {
    pub const BINARY: Self = Self(0);
    pub const UTF8MB4: Self = Self(1);
    pub const UTF8MB3: Self = Self(2);
    pub const LATIN1: Self = Self(3);

    pub fn from_name(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("utf8") {
            return Some(Self::UTF8MB3);
        }
        CHARSETS.iter().position(|charset| charset.0.eq_ignore_ascii_case(name)).map(|at| Self(at as u8))
    }

    pub fn from_collation_name(name: &str) -> Option<Self> {
        Self::from_name(name.split('_').next()?)
    }

    pub fn from_collation_id(id: u16) -> Option<Self> {
        CHARSETS.iter().position(|charset| charset.4.contains(&id)).map(|at| Self(at as u8))
    }

    pub fn name(self) -> &'static str {
        CHARSETS[usize::from(self.0)].0
    }

    pub fn min_len(self) -> u32 {
        CHARSETS[usize::from(self.0)].1
    }

    pub fn max_len(self) -> u32 {
        CHARSETS[usize::from(self.0)].2
    }

    pub fn decode_into(self, bytes: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(self.decode(bytes).as_bytes());
    }

    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match encoding_rs::Encoding::for_label(CHARSETS[usize::from(self.0)].3.as_bytes()) {
            Some(encoding) => encoding.decode_without_bom_handling(bytes).0,
            None => encoding_rs::mem::decode_latin1(bytes),
        }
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
