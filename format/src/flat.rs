//! A change as Canal's flat JSON message.

use canal_binlog::{Cell, Operation, Row, Rows, State, write_json_string};
use canal_source::{Body, Change, Error, TablePlan};

use crate::types::{column_sql_type, event_type, is_ddl};
use crate::{Slot, constants};

/// Each column's name as a JSON string.
fn quoted_names(plan: &TablePlan) -> Vec<Vec<u8>> {
    let quoted = |column: &canal_schema::Column| {
        let mut name = Vec::new();
        write_json_string(column.name.as_bytes(), &mut name);
        name
    };
    plan.table.columns.iter().map(quoted).collect()
}

/// What the rows leave for the keys after `data`.
#[derive(Default)]
struct Summary {
    /// The columns of the last row.
    columns: Vec<(usize, State)>,
    /// The items of `old`.
    old: Vec<u8>,
}

/// Appends the message for `change`; nothing for a transaction's begin or end. `now` is in milliseconds.
pub fn write_flat(change: &Change, batch_id: i64, now: u64, out: &mut Vec<u8>) -> Result<(), Error> {
    let (Some(event_type), Some(name)) = (event_type(&change.body), change.body.table()) else {
        return Ok(());
    };
    let start = out.len();
    out.extend_from_slice(b"{\"data\":");
    let (plan, statement) = match &change.body {
        Body::Rows(plan, rows) => (Some((plan, rows)), None),
        Body::Statement(statement) => (None, Some(statement)),
        _ => (None, None),
    };
    let summary = plan.map(|(plan, rows)| write_data(plan, rows, out)).transpose().map_err(|cause| {
        out.truncate(start);
        Error::damaged(&change.origin.position(), cause)
    })?;
    let Summary { columns, old } = summary.unwrap_or_default();
    if columns.is_empty() {
        out.truncate(start);
        out.extend_from_slice(b"{\"data\":null");
    }
    let plan = plan.map(|(plan, _)| &**plan);
    let names = plan.map_or(&[][..], |plan| constants(plan, Slot::Flat, quoted_names).as_slice());
    let columns =
        || plan.into_iter().flat_map(|plan| columns.iter().map(move |(index, state)| (plan, *index, *state)));
    write_json_string(name.database.as_bytes(), key("database", out));
    integer(u64::from(change.origin.timestamp) * 1000, key("es", out));
    write_json_string(change.gtids.as_ref().map_or("", |stamp| &stamp.executed).as_bytes(), key("gtid", out));
    integer(batch_id, key("id", out));
    let is_ddl = statement.and_then(|statement| is_ddl(statement.kind)) == Some(true);
    key("isDdl", out).extend_from_slice(if is_ddl { b"true" } else { b"false" });
    list_or_null(*b"{}", columns(), key("mysqlType", out), |(plan, index, _), out| {
        write_json_string(plan.table.columns[index].column_type.as_bytes(), member(&names[index], out));
    });
    list_or_null(*b"[]", old.get(1..).into_iter(), key("old", out), |items, out| {
        out.extend_from_slice(items)
    });
    let keys = columns().filter(|(plan, index, _)| plan.table.columns[*index].primary_key);
    list_or_null(*b"[]", keys, key("pkNames", out), |(_, index, _), out| {
        out.extend_from_slice(&names[index])
    });
    write_json_string(statement.map_or("", |statement| &statement.sql).as_bytes(), key("sql", out));
    list_or_null(*b"{}", columns(), key("sqlType", out), |(plan, index, state), out| {
        integer(column_sql_type(plan, index, state), member(&names[index], out));
    });
    write_json_string(name.table.as_bytes(), key("table", out));
    integer(now, key("ts", out));
    write_json_string(event_type.as_str_name().as_bytes(), key("type", out));
    out.push(b'}');
    Ok(())
}

fn write_data(plan: &TablePlan, rows: &Rows, out: &mut Vec<u8>) -> Result<Summary, canal_binlog::Malformed> {
    let names = constants(plan, Slot::Flat, quoted_names);
    let mut summary = Summary::default();
    // As in Canal, a column that one row changes is in `old` for all later rows too.
    let mut changed = vec![false; if rows.operation == Operation::Update { names.len() } else { 0 }];
    let (mut row, mut separator) = (Row::default(), b'[');
    rows.decode(&plan.layout, &mut row, |row| {
        out.push(std::mem::replace(&mut separator, b','));
        write_image(row, row.current().iter(), names, out);
        if rows.operation == Operation::Update {
            row.after.iter().for_each(|cell| changed[cell.column] |= cell.updated);
            summary.old.push(b',');
            write_image(row, row.before.iter().filter(|cell| changed[cell.column]), names, &mut summary.old);
        }
    })?;
    out.push(b']');
    summary.columns = row.current().iter().map(|cell| (cell.column, cell.state)).collect();
    Ok(summary)
}

fn write_image<'c>(
    row: &Row<'_>,
    cells: impl Iterator<Item = &'c Cell<'c>>,
    names: &[Vec<u8>],
    out: &mut Vec<u8>,
) {
    out.push(b'{');
    for (index, cell) in cells.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        match (cell.state, member(&names[cell.column], out)) {
            (State::Null, out) => out.extend_from_slice(b"null"),
            (_, out) => write_json_string(row.text(cell), out),
        }
    }
    out.push(b'}');
}

fn list_or_null<T>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    let start = out.len();
    for item in items {
        out.push(if out.len() == start { open } else { b',' });
        write(item, out);
    }
    if out.len() == start { out.extend_from_slice(b"null") } else { out.push(close) }
}

/// Writes a key that follows another, and returns `out` for its value.
#[inline]
fn key<'o>(name: &str, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
    out.extend_from_slice(b",\"");
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"\":");
    out
}

#[inline]
fn member<'o>(quoted_name: &[u8], out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
    out.extend_from_slice(quoted_name);
    out.push(b':');
    out
}

fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}
