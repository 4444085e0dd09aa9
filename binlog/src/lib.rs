//! Internal to canal: binlog events and row values as views over bytes.
//!
//! Nothing here does I/O or trusts a length. An [`Event`] is checked once and parsed on demand. A
//! [`TableMap`] and a table definition compile into a [`Layout`], which turns row bytes into text,
//! and into a typed [`Value`] for whoever asks.

mod compression;
mod control;
mod cursor;
mod definition;
mod event;
mod fitting;
mod json;
mod layout;
mod literal;
mod long_text;
mod out;
mod query;
mod rows;
mod sketch;
mod status;
mod table_map;
mod typed;
mod value;

pub use compression::Payload;
pub use control::{
    CommitTime, GroupStart, XaPrepare, encode_gtid_set, executed_before, incident, rotate, xid,
};
pub use cursor::Cursor;
pub use definition::Mismatch;
pub use event::{Event, Format, HEADER_LEN, Header, Kind, MAGIC, MAX_EVENT_LEN};
pub use json::{
    escape as escape_json, is_plain_ascii, write_decoded as write_json_utf8, write_sql as write_json_sql,
    write_string as write_json_string,
};
pub use layout::{Layout, TextOptions};
pub use literal::{Purpose, write_text_literal};
pub use long_text::LongText;
pub use out::{Out, ROOM, Room, copy};
pub use query::{Query, annotation, begin};
pub use rows::{Cell, LoggedCell, LoggedRows, Mask, Operation, Raw, Row, Rows, Span, Spans, State};
pub use status::Status;
pub use table_map::TableMap;
pub use typed::{Decimal, Set, Value, Vector};
pub use value::digits::{signed as write_signed, unsigned as write_digits};
pub use value::float::write_java as write_java_float;
pub use value::shortcut::Shortcut;
pub use value::temporal::{Date, DateTime, Time, Timestamp};

/// Bytes that are not what the binlog format says they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

/// An empty list with the memory of `list`, for items of the same size, such as cells of another lifetime.
#[inline]
pub fn recycled<T, U>(list: Vec<T>) -> Vec<U> {
    list.into_iter().map_while(|_| None).collect()
}

type Result<T> = std::result::Result<T, Malformed>;
