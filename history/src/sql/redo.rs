//! Changes as the SQL that makes them again.

use std::io::Write;
use std::sync::Arc;

use canal_binlog::{Operation, Rows};
use canal_model::search::Opening;
use canal_model::sql::quote_name;
use canal_model::{Body, Error, Result, Statement, TablePlan};
use canal_schema::StatementKind;
use foldhash::HashMap;

use super::{CLIENT_CHARSET, Direction, Fit, SETTINGS, Writer, literal};
use crate::chunk::{Chunk, damage_of};
use crate::text::{Pen, write_one_line};

pub(crate) fn write(chunk: &Chunk, is_first: bool, pen: &mut Pen, out: &mut Vec<u8>) -> Result<()> {
    if is_first {
        _ = writeln!(out, "{CLIENT_CHARSET}SET {SETTINGS};");
    }
    let mut writers = HashMap::<*const TablePlan, Vec<(&Rows, Writer)>>::default();
    let mut cells = Vec::new();
    for part in chunk.parts().filter(|part| !part.is_idle()) {
        if part.begins {
            part.write_heading("--", pen, out);
            out.push(b'\n');
        }
        for change in part.changes {
            match &change.body {
                Body::Begin { .. } => out.extend_from_slice(b"START TRANSACTION;\n"),
                Body::End { .. } => out.extend_from_slice(b"COMMIT;\n"),
                Body::Statement(statement) => write_statement(statement, part.opening, out)?,
                Body::Rows(plan, rows) => {
                    let known = writers.entry(Arc::as_ptr(plan)).or_default();
                    let place =
                        known.iter().position(|(form, _)| form.has_form_of(rows)).unwrap_or(known.len());
                    if place == known.len() {
                        let direction = Direction::Redo { copied: change.origin.snapshot.is_some() };
                        let mut writer = Writer::new(plan, rows, &Fit::unchanged(plan), direction)
                            .map_err(Error::definite)?;
                        // Otherwise each cascade would be made twice.
                        writer.checks_foreign_keys &=
                            !rows.logs_cascades() || rows.operation == Operation::Insert;
                        known.push((rows, writer));
                    }
                    let split = rows.split(rows.body(), &plan.layout, &mut cells);
                    let written =
                        split.and_then(|()| known[place].1.write(&plan.layout, &cells, &mut (), out));
                    written.map_err(damage_of(change))?;
                }
            }
        }
    }
    Ok(())
}

/// A statement is passed as a value, so that the server reads it in its own `sql_mode` and the client not at all.
fn write_statement(statement: &Statement, opening: &Opening, out: &mut Vec<u8>) -> Result<()> {
    out.extend_from_slice(b"-- ");
    write_one_line(&statement.sql, if statement.kind.is_some() { usize::MAX } else { 200 }, out);
    out.push(b'\n');
    let Some(kind) = statement.kind else { return Ok(()) };
    if kind != StatementKind::Database && !statement.default_database.is_empty() {
        // The client reads this line itself, and has no way to quote these.
        if statement.default_database.contains(|c: char| c.is_control() || c == '\\') {
            return Err(Error::definite(format_args!(
                "no script can use the database {:?}; leave its statements out with --operations",
                statement.default_database
            )));
        }
        _ = writeln!(out, "USE {};", quote_name(&statement.default_database));
    }
    // MySQL logs a CREATE TABLE ... SELECT with these words, after which it would take no INSERT.
    let sql = literal(statement.sql.trim_end_matches(" START TRANSACTION"));
    _ = writeln!(out, "SET @canal_sql = {sql}, sql_mode = {}, foreign_key_checks = 0;", opening.sql_mode);
    _ = writeln!(out, "PREPARE canal_sql FROM @canal_sql;\nEXECUTE canal_sql;\nSET {SETTINGS};");
    Ok(())
}
