//! Rows as statements, to make their changes again or to reverse them.

mod field;
mod redo;
mod writer;

use canal_binlog::{Operation, write_text_literal};
use canal_charset::Charset;
use canal_model::sql::quote_name;
use canal_schema::TableName;

pub(crate) use self::redo::write as write_redo;
pub(crate) use self::writer::{Direction, Fit, Overseer, Writer};

/// What the literals need, as the arguments of a SET. A value that does not fit is an error. Without backslash
/// escapes, the client and the server agree on where a name ends.
pub(crate) const SETTINGS: &str = "NAMES utf8mb4, time_zone = '+00:00', foreign_key_checks = 1, unique_checks = 1, \
    sql_safe_updates = 0,\n  sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_BACKSLASH_ESCAPES'";

/// Tells the `mysql` client the script's charset. In GBK or SJIS, the last byte of a name could swallow its quote.
pub(crate) const CLIENT_CHARSET: &str = "/*!\\C utf8mb4 */;\n";

pub(crate) fn verb(operation: Operation) -> &'static str {
    match operation {
        Operation::Insert => "INSERT",
        Operation::Update => "UPDATE",
        Operation::Delete => "DELETE",
    }
}

pub(crate) fn quote_table(name: &TableName) -> String {
    format!("{}.{}", quote_name(&name.database), quote_name(&name.table))
}

pub(crate) fn literal(text: &str) -> String {
    let mut out = Vec::new();
    write_text_literal(text.as_bytes(), Charset::UTF8MB4, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}
