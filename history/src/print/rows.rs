//! A line for each row, for people.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use canal_binlog::{Cell, Operation, Row, Rows, State};
use canal_model::{Body, Change, Result, TablePlan};

use crate::chunk::{Chunk, damage_of};
use crate::sql::verb;
use crate::text::{Pen, harmless, write_harmless, write_one_line};

/// A longer value is cut short.
const SHOWN_CHARS: usize = 120;

pub(super) fn colour(operation: Operation) -> AnsiColor {
    match operation {
        Operation::Insert => AnsiColor::Green,
        Operation::Update => AnsiColor::Yellow,
        Operation::Delete => AnsiColor::Red,
    }
}

pub(super) fn write(chunk: &Chunk, has_positions: bool, pen: &mut Pen, out: &mut Vec<u8>) -> Result<()> {
    let (mut row, mut heading) = (Row::default(), Vec::new());
    for part in chunk.parts() {
        if has_positions && part.begins && !part.is_idle() {
            pen.paint(Style::new().dimmed(), out, |pen, out| part.write_heading("#", pen, out));
            out.push(b'\n');
        }
        for change in part.changes {
            match (&change.body, change.origin.snapshot) {
                (Body::Rows(plan, rows), copied) => {
                    let (what, colour) = copied
                        .map_or((verb(rows.operation), colour(rows.operation)), |_| {
                            ("COPY", AnsiColor::Blue)
                        });
                    heading.clear();
                    write_start(change, what, colour, pen, &mut heading);
                    pen.paint(Style::new().bold(), &mut heading, |_, out| {
                        write_harmless(&plan.name.to_string(), out)
                    });
                    let line = |row: &Row<'_>| {
                        out.extend_from_slice(&heading);
                        write_row(plan, rows, row, pen, out);
                    };
                    rows.decode(&plan.layout, &mut row, line).map_err(damage_of(change))?;
                }
                // The query behind some rows would only say them again.
                (Body::Statement(statement), _) if statement.kind.is_some() => {
                    write_start(change, "SQL", AnsiColor::Cyan, pen, out);
                    write_one_line(&statement.sql, usize::MAX, out);
                    out.push(b'\n');
                }
                (Body::Statement(mark), Some(copied)) => {
                    write_start(change, "COPY", AnsiColor::Blue, pen, out);
                    _ = writeln!(out, "{}  ({})", harmless(&mark.subject.to_string()), copied.name());
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn write_start(change: &Change, what: &str, colour: AnsiColor, pen: &mut Pen, out: &mut Vec<u8>) {
    pen.paint(Style::new().dimmed(), out, |pen, out| {
        out.extend_from_slice(pen.time(change.origin.timestamp.into()))
    });
    out.push(b' ');
    pen.paint(colour.on_default(), out, |_, out| _ = write!(out, "{what:6}"));
    out.push(b' ');
}

fn write_row(plan: &TablePlan, rows: &Rows, row: &Row<'_>, pen: &mut Pen, out: &mut Vec<u8>) {
    let is_update = rows.operation == Operation::Update;
    let has_key = !plan.key().primary_in_table_order().is_empty();
    let (mut before, mut after) = (row.before.iter().peekable(), row.after.iter().peekable());
    for (index, column) in plan.table.columns.iter().enumerate() {
        let (old, new) =
            match (before.next_if(|it| it.column == index), after.next_if(|it| it.column == index)) {
                (old, Some(new)) if is_update && new.updated => (Some(old), new),
                // Of an update's unchanged columns, only those that tell which row it is.
                _ if is_update && has_key && !column.primary_key => continue,
                (Some(cell), _) | (_, Some(cell)) => (None, cell),
                (None, None) => continue,
            };
        out.extend_from_slice(b"  ");
        pen.paint(Style::new().dimmed(), out, |_, out| {
            write_harmless(&column.name, out);
            out.push(b'=');
        });
        if let Some(old) = old {
            match old {
                Some(old) => write_value(row, old, out),
                None => out.push(b'?'),
            }
            out.extend_from_slice(" → ".as_bytes());
        }
        write_value(row, new, out);
    }
    out.push(b'\n');
}

fn write_value(row: &Row<'_>, cell: &Cell<'_>, out: &mut Vec<u8>) {
    let bytes = row.text(cell);
    if cell.state == State::Null {
        return out.extend_from_slice(b"NULL");
    }
    let is_digit = |byte: &u8| byte.is_ascii_digit() || b".-".contains(byte);
    if (1..=SHOWN_CHARS).contains(&bytes.len()) && bytes.iter().all(is_digit) {
        return out.extend_from_slice(bytes);
    }
    let text = String::from_utf8_lossy(bytes);
    let end = text.char_indices().nth(SHOWN_CHARS).map(|(end, _)| end);
    out.push(b'\'');
    write_harmless(&text[..end.unwrap_or(text.len())], out);
    match end {
        Some(_) => _ = write!(out, "…' ({} characters)", text.chars().count()),
        None => out.push(b'\''),
    }
}
