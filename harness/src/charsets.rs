//! Asks a server about its character sets, for the tables' generator and for their test.

use std::collections::BTreeMap;

use crate::{Database, Flavor, Session};

/// The character sets that encode Unicode itself, and so need no table.
pub const UNICODE: [&str; 6] = ["utf8mb4", "utf8mb3", "ucs2", "utf16", "utf16le", "utf32"];

/// Every byte string that may be one character, bar GB18030's beyond the Basic Multilingual Plane.
const CANDIDATES: &str = "
    CREATE TABLE codes (code VARBINARY(4), len INT AS (LENGTH(code)) STORED, KEY (len)) ENGINE=MyISAM;
    INSERT INTO codes (code) SELECT CHAR(n) FROM bytes;
    INSERT INTO codes (code) SELECT CHAR(a.n, b.n) FROM bytes a, bytes b WHERE a.n > 127;
    INSERT INTO codes (code) SELECT CHAR(143, a.n, b.n) FROM bytes a, bytes b WHERE a.n > 127 AND b.n > 127;
    INSERT INTO codes (code) SELECT CHAR(a.n, b.n, c.n, d.n) FROM bytes a, bytes b, bytes c, bytes d
        WHERE a.n BETWEEN 129 AND 132 AND b.n BETWEEN 48 AND 57 AND c.n > 127 AND d.n BETWEEN 48 AND 57";

pub struct Collation {
    pub id: u16,
    pub name: String,
    pub charset: String,
}

/// A server of its own, ready for questions.
pub struct Oracle {
    session: Session,
    database: Database,
}

impl Oracle {
    pub async fn start(flavor: Flavor) -> Self {
        let database = Database::start(flavor, &[]).await;
        let mut session = database.session().await;
        let bytes = (0..=255).map(|byte| format!("({byte})")).collect::<Vec<_>>().join(",");
        let setup = format!(
            "SET sql_log_bin = 0, sql_mode = '', group_concat_max_len = 1 << 30; CREATE DATABASE d; USE d;
             CREATE TABLE bytes (n INT PRIMARY KEY); INSERT INTO bytes VALUES {bytes}; {CANDIDATES}"
        );
        session.run(&setup).await;
        Self { session, database }
    }

    /// Each character set's name, and the most bytes that one of its characters takes.
    pub async fn charsets(&mut self) -> BTreeMap<String, u32> {
        let rows =
            self.rows("SELECT character_set_name, maxlen FROM information_schema.character_sets").await;
        rows.map(|[name, max_len]| (modern(name), max_len.parse().expect("a number"))).collect()
    }

    pub async fn collations(&mut self) -> Vec<Collation> {
        let sql = if self.database.flavor() == Flavor::MariaDb {
            // Only here does each uca1400 collation have an id, one for each character set.
            "SELECT id, full_collation_name, character_set_name
             FROM information_schema.collation_character_set_applicability"
        } else {
            "SELECT id, collation_name, character_set_name FROM information_schema.collations"
        };
        let collation = |[id, name, charset]: [String; 3]| Collation {
            id: id.parse().expect("a number"),
            name,
            charset: modern(charset),
        };
        self.rows(sql).await.map(collation).collect()
    }

    /// Each character that a column of a non-Unicode `charset` can hold, with its conversion to Unicode.
    pub async fn characters(&mut self, charset: &str, max_len: u32) -> BTreeMap<Vec<u8>, char> {
        // With a space after it, because MySQL lets half a character of eucjpms end a string.
        let text = format!("CONVERT(CONCAT(code, x'20') USING {charset})");
        // Its length counts too, because MySQL 8 lets high bytes into ascii, and then refuses to convert them.
        let unicode = format!("CONVERT({text} USING utf8mb4)");
        let sql = format!(
            "SELECT GROUP_CONCAT(HEX(code), ':', HEX({unicode})) FROM codes WHERE len <= {max_len}
             AND CAST({text} AS BINARY) = CONCAT(code, x'20') AND CHAR_LENGTH({text}) = 2
             AND CHAR_LENGTH({unicode}) = 2"
        );
        let character = |pair: &str| {
            let (code, utf8) = pair.split_once(':')?;
            let text = String::from_utf8(hex::decode(utf8).ok()?).ok()?;
            Some((hex::decode(code).ok()?, text.strip_suffix(' ')?.parse().ok()?))
        };
        let pairs = self.session.value(&sql).await;
        pairs
            .split(',')
            .map(|pair| character(pair).unwrap_or_else(|| panic!("{charset} has {pair}")))
            .collect()
    }

    /// Reads `bytes` as the character set `from`, and converts them to `to`.
    pub async fn convert(&mut self, bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
        // Quoted, because megabytes of hex are slow in a debug build.
        let mut sql = b"SET @bytes = _binary'".to_vec();
        for &byte in bytes {
            if byte == b'\'' || byte == b'\\' {
                sql.push(b'\\');
            }
            sql.push(byte);
        }
        sql.push(b'\'');
        self.session.try_run_bytes(&sql).await.expect("the server takes any bytes");
        let sql = format!("SELECT CAST(CONVERT(CONVERT(@bytes USING {from}) USING {to}) AS BINARY)");
        let converted = self.session.raw_rows(&sql).await.into_iter().flatten().next().flatten();
        converted.unwrap_or_else(|| panic!("{} finds the bytes invalid in {from}", self.database.flavor()))
    }

    async fn rows<const N: usize>(&mut self, sql: &str) -> impl Iterator<Item = [String; N]> + use<N> {
        let rows = self.session.rows(sql).await.into_iter();
        rows.map(|row| row.into_iter().flatten().collect::<Vec<_>>().try_into().expect("no cell is NULL"))
    }
}

fn modern(charset: String) -> String {
    if charset == "utf8" { "utf8mb3".into() } else { charset }
}
