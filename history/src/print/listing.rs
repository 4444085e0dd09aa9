//! A line for each transaction.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use canal_model::Result;
use canal_model::search::Opening;

use super::rows::colour;
use super::summary::Summary;
use super::tally::Tally;
use crate::chunk::{Chunk, write_label};
use crate::sql::verb;
use crate::text::{Pen, write_number};

/// A transaction gets one `#` for each tenfold of rows.
const BARS: [&[u8; 8]; 7] =
    [b"        ", b" #      ", b" ##     ", b" ###    ", b" ####   ", b" #####  ", b" ###### "];
/// So many rows are also shown in colour.
const STRIKING_ROWS: u64 = 1000;
/// The offsets of positions grow, and the next column should stay where it is.
const SPARE_DIGITS: usize = 6;

pub(super) struct Listing {
    tally: Tally,
    liner: Liner,
    /// Present if only that is wanted.
    summary: Option<Summary>,
}

impl Listing {
    pub(super) fn new(pen: Pen, is_summary: bool) -> Self {
        let summary = is_summary.then(Summary::default);
        Self { tally: Tally::default(), liner: Liner { pen, label_width: None }, summary }
    }

    pub(super) fn add(&mut self, chunk: &Chunk, out: &mut Vec<u8>) -> Result<()> {
        let Self { tally, liner, summary } = self;
        for part in chunk.parts() {
            tally.add(&part)?;
            if !part.ends || tally.rows == 0 && !tally.has_statement {
                continue;
            }
            if liner.label_width.is_none() {
                let heading = liner.heading(part.opening);
                summary.as_mut().map_or(&mut *out, |summary| &mut summary.heading).extend(heading);
            }
            match summary {
                Some(summary) => {
                    summary.add(part.opening, tally, |out| liner.write(part.opening, tally, out))
                }
                None => liner.write(part.opening, tally, out),
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.summary
            .take()
            .map(|summary| summary.finish(&self.tally, &mut self.liner.pen))
            .unwrap_or_default()
    }
}

struct Liner {
    pen: Pen,
    /// `None` until the first transaction.
    label_width: Option<usize>,
}

impl Liner {
    fn heading(&mut self, first: &Opening) -> Vec<u8> {
        let (width, mut out) = (*self.label_width.insert(first.to_string().len() + SPARE_DIGITS), Vec::new());
        self.pen.paint(Style::new().bold(), &mut out, |_, out| {
            _ = write!(
                out,
                "{:19} {:>9} {:>14}  {:width$} CHANGES",
                "COMMITTED", "ROWS", "THREAD", "TRANSACTION"
            );
        });
        out.push(b'\n');
        out
    }

    #[inline]
    fn write(&mut self, opening: &Opening, tally: &Tally, out: &mut Vec<u8>) {
        let pen = &mut self.pen;
        out.extend_from_slice(pen.time(opening.time / 1_000_000));
        let style =
            if tally.rows >= STRIKING_ROWS { AnsiColor::Red.on_default().bold() } else { Style::new() };
        pen.paint(style, out, |_, out| {
            write_number(tally.rows, 10, out);
            out.extend_from_slice(BARS[(tally.rows.max(1).ilog10() as usize).min(BARS.len() - 1)]);
        });
        match tally.thread_id {
            0 => out.extend_from_slice(b"      -"),
            id => write_number(id.into(), 7, out),
        }
        out.extend_from_slice(b"  ");
        let column_end = out.len() + self.label_width.unwrap_or_default();
        write_label(opening, out);
        out.resize(column_end.max(out.len()) + 1, b' ');
        for (index, &(table, operation, rows)) in tally.counts.iter().enumerate() {
            if index > 0 {
                out.extend_from_slice(b", ");
            }
            pen.paint(colour(operation).on_default(), out, |_, out| {
                out.extend_from_slice(verb(operation).as_bytes())
            });
            out.push(b' ');
            out.extend_from_slice(tally.tables[table].shown.as_bytes());
            out.push(b' ');
            write_number(rows, 0, out);
        }
        for (index, text) in tally.texts.split_inclusive(|byte| *byte == b'\n').enumerate() {
            if index > 0 || tally.rows > 0 {
                out.extend_from_slice(b"\n    ");
            }
            pen.paint(AnsiColor::Cyan.on_default(), out, |_, out| {
                out.extend_from_slice(text.trim_ascii_end())
            });
        }
        if tally.unshown_texts > 0 {
            _ = write!(out, "\n    and {} more", tally.unshown_texts);
        }
        out.push(b'\n');
    }
}
