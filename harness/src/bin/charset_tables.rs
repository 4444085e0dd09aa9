//! Rewrites `charset/src/generated.rs` from what the servers say, and reports where they disagree.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::ensure;
use canal_harness::Flavor;
use canal_harness::charsets::{Oracle, UNICODE};
use encoding_rs::Encoding;

const TARGET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charset/src/generated.rs");

const HEADER: &str = "\
//! The servers' character sets. Do not edit: `cargo run -p canal-harness --bin charset_tables` writes this.

use crate::mapped::{Layout, Mapping};
use crate::{Codec, Definition};

#[rustfmt::skip]
";

/// `Charset`'s constants are the first entries.
const FIRST: [&str; 4] = ["binary", "utf8mb4", "utf8mb3", "latin1"];

/// The encodings that a table may start from.
const BASES: &str = "windows-1252 windows-1250 windows-1251 windows-1254 windows-1255 windows-1256 windows-1257 \
    windows-874 iso-8859-2 iso-8859-7 iso-8859-8 iso-8859-13 ibm866 koi8-r koi8-u macintosh \
    big5 euc-jp euc-kr gb18030 shift_jis";

#[derive(Default)]
struct Facts {
    max_len: u32,
    characters: BTreeMap<Vec<u8>, char>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    ensure!(Flavor::all().len() == 5, "the tables need all five servers; unset CANAL_TEST_FLAVORS");
    let mut charsets = BTreeMap::<String, Facts>::new();
    let mut collations = BTreeMap::new();
    for flavor in Flavor::all() {
        let mut oracle = Oracle::start(flavor).await;
        for collation in oracle.collations().await {
            let known = collations.entry(collation.id).or_insert_with(|| collation.charset.clone());
            ensure!(*known == collation.charset, "{flavor} gives id {} to {}", collation.id, collation.name);
        }
        for (name, max_len) in oracle.charsets().await {
            let facts = charsets.entry(name.clone()).or_default();
            facts.max_len = max_len;
            if name != "binary" && !UNICODE.contains(&&*name) {
                for (code, character) in oracle.characters(&name, max_len).await {
                    let known = *facts.characters.entry(code.clone()).or_insert(character);
                    if known != character {
                        eprintln!(
                            "{name} {code:02X?}: keeping {known:?}, though {flavor} says {character:?}"
                        );
                    }
                }
            }
        }
    }

    let mut charsets = Vec::from_iter(charsets);
    charsets.sort_by_key(|(name, _)| FIRST.iter().position(|first| first == name).unwrap_or(FIRST.len()));
    let mut out = format!("{HEADER}pub(crate) static CHARSETS: [Definition; {}] = [\n", charsets.len());
    for (name, facts) in &charsets {
        let ids =
            collations.iter().filter(|(_, charset)| *charset == name).map(|(id, _)| *id).collect::<Vec<_>>();
        let ranges =
            ids.chunk_by(|a, b| a + 1 == *b).map(|run| format!("{}..={}", run[0], run[run.len() - 1]));
        writeln!(out, "    Definition {{\n        name: {name:?}, max_len: {},", facts.max_len)?;
        writeln!(out, "        collations: {},", list(ranges.collect(), 80))?;
        writeln!(out, "        codec: Codec::{},\n    }},", codec(name, facts))?;
    }
    Ok(std::fs::write(TARGET, out + "];\n")?)
}

fn codec(name: &str, facts: &Facts) -> String {
    let layout = match name {
        "binary" => return "Binary".into(),
        "utf8mb4" => return "Utf8".into(),
        "utf8mb3" => return "Utf8Bmp".into(),
        "ucs2" | "utf16" => return "Utf16Be".into(),
        "utf16le" => return "Utf16Le".into(),
        "utf32" => return "Utf32".into(),
        "big5" => "Big5",
        "cp932" | "sjis" => "ShiftJis",
        "eucjpms" | "ujis" => "EucJp",
        "euckr" => "EucKr",
        "gb18030" => "Gb18030",
        "gb2312" => "Gb2312",
        "gbk" => "Gbk",
        _ if facts.max_len == 1 => "OneByte",
        _ => panic!("{name} needs a new Layout"),
    };
    let (base, patches) = BASES
        .split(' ')
        .filter_map(|label| Encoding::for_label(label.as_bytes()))
        .filter(|base| base.is_single_byte() == (facts.max_len == 1))
        .map(|base| (base, patches(base, &facts.characters)))
        .min_by_key(|(_, patches)| patches.len())
        .expect("there are bases of both kinds");
    let base = base.name().to_uppercase().replace('-', "_");
    let patches =
        patches.iter().map(|(first, last, to)| format!("({first:#X}, {last:#X}, {to:#X})")).collect();
    format!("Mapped(Mapping::new(Layout::{layout}, &encoding_rs::{base}_INIT, {}))", list(patches, 20))
}

/// The runs of codes on which `base` differs from the server, as the charset crate's `Patch` describes them.
fn patches(base: &'static Encoding, characters: &BTreeMap<Vec<u8>, char>) -> Vec<(u32, u32, u32)> {
    const UNMAPPED: u32 = '?' as u32;
    let mut by_number: Vec<_> = characters.iter().collect();
    by_number.sort_by_key(|(code, _)| code.len());

    let mut runs: Vec<(u32, u32, u32)> = vec![];
    let mut open = false;
    for (code, &character) in by_number {
        let decoded = base.decode_without_bom_handling_and_without_replacement(code);
        let differs = decoded.and_then(|text| text.parse().ok()).unwrap_or('?') != character;
        let number = code.iter().fold(0, |number, &byte| number << 8 | u32::from(byte));
        let continues = |&(first, _, to): &(u32, u32, u32)| {
            u32::from(character) == if to == UNMAPPED { to } else { to + (number - first) }
        };
        open = match runs.last_mut() {
            Some(run) if open && continues(run) => {
                run.1 = if differs { number } else { run.1 };
                true
            }
            _ => {
                runs.extend(differs.then_some((number, number, character.into())));
                differs
            }
        };
    }
    runs
}

/// A slice literal: on the current line if it fits the `room` there, and otherwise wrapped.
fn list(items: Vec<String>, room: usize) -> String {
    let inline = items.join(", ");
    if inline.len() <= room {
        return format!("&[{inline}]");
    }
    let mut lines: Vec<String> = vec![];
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < 108 => *line += &format!(" {item},"),
            _ => lines.push(format!("            {item},")),
        }
    }
    format!("&[\n{}\n        ]", lines.join("\n"))
}
