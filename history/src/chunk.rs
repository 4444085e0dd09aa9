//! Picked changes, by transaction.

use std::io::Write;

use canal_binlog::Malformed;
use canal_model::search::{Ddl, Opening};
use canal_model::{Body, Change, Error};

use crate::text::{Pen, write_harmless, write_number};

pub(crate) struct Chunk {
    pub(crate) changes: Vec<Change>,
    pub(crate) openings: Vec<Opening>,
    /// That of all transactions, picked or not.
    pub(crate) ddl: Ddl,
    /// Its first transaction began in an earlier chunk.
    pub(crate) continues: bool,
    /// Its last one goes on in a later chunk.
    pub(crate) is_open: bool,
}

/// What a chunk has of one transaction.
pub(crate) struct Part<'a> {
    pub(crate) opening: &'a Opening,
    pub(crate) changes: &'a [Change],
    pub(crate) begins: bool,
    pub(crate) ends: bool,
}

impl Chunk {
    #[inline]
    pub(crate) fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.openings.iter().enumerate().map(|(index, opening)| {
            let end = self.openings.get(index + 1).map(|next| next.after);
            Part {
                opening,
                changes: &self.changes[opening.after..end.unwrap_or(self.changes.len())],
                begins: index > 0 || !self.continues,
                ends: end.is_some() || !self.is_open,
            }
        })
    }
}

impl Part<'_> {
    /// Whether it is a whole transaction in which nothing was picked.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.begins && self.ends && !self.changes.iter().any(is_picked)
    }

    /// A comment that tells the transaction.
    pub(crate) fn write_heading(&self, sign: &str, pen: &mut Pen, out: &mut Vec<u8>) {
        out.extend(sign.bytes().chain([b' ']));
        write_label(self.opening, out);
        out.extend_from_slice(b", committed ");
        out.extend_from_slice(pen.time(self.opening.time / 1_000_000));
        if self.opening.thread_id != 0 {
            out.extend_from_slice(b", thread ");
            write_number(self.opening.thread_id.into(), 0, out);
        }
    }
}

/// Whether it is rows or a statement, and not just what is logged around them.
#[inline]
pub(crate) fn is_picked(change: &Change) -> bool {
    match &change.body {
        Body::Rows(..) => true,
        Body::Statement(statement) => statement.kind.is_some() || change.origin.snapshot.is_some(),
        Body::Begin { .. } | Body::End { .. } => false,
    }
}

#[inline]
pub(crate) fn damage_of(change: &Change) -> impl Fn(Malformed) -> Error {
    |cause| Error::damaged(&change.origin.position(), cause)
}

/// Appends what `--transactions` knows the transaction by.
#[inline]
pub(crate) fn write_label(opening: &Opening, out: &mut Vec<u8>) {
    match &opening.gtid {
        Some(gtid) => _ = write!(out, "{gtid}"),
        None => write_position(opening, out),
    }
}

#[inline]
pub(crate) fn write_position(opening: &Opening, out: &mut Vec<u8>) {
    write_harmless(&opening.position.file, out);
    out.push(b':');
    write_number(opening.position.offset, 0, out);
}
