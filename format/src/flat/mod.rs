//! A change as Canal's flat JSON message.

mod rows;

use std::sync::{Arc, OnceLock};

use canal_binlog::{Row, State, write_json_string};
use canal_model::{Body, Change, Error, TablePlan};

use self::rows::{ColumnConstants, FlatRows};
use crate::gaps::{recycle, reserve_for};
use crate::types::{column_sql_type, event_type, is_ddl};
use crate::{Slot, constants};

struct TableConstants {
    /// Each column's name as a JSON string, with its colon.
    names: Vec<Vec<u8>>,
    columns: Vec<ColumnConstants>,
    /// That of the first rows seen, which nearly all others share.
    usual: OnceLock<Shape>,
}

impl TableConstants {
    fn of(plan: &TablePlan) -> Self {
        let names: Vec<_> = plan.table.columns.iter().map(quoted_name).collect();
        let columns = names.iter().zip(plan.layout.shortcuts());
        let columns = columns.map(|(name, shortcut)| ColumnConstants::new(name, shortcut)).collect();
        Self { names, columns, usual: OnceLock::new() }
    }
}

pub(crate) fn quoted_name(column: &canal_schema::Column) -> Vec<u8> {
    let mut name = Vec::new();
    write_json_string(column.name.as_bytes(), &mut name);
    name.push(b':');
    name
}

/// The values that describe the columns of a change's last row.
#[derive(Default)]
struct Shape {
    /// Each column with its `sqlType`.
    columns: Vec<(usize, i32)>,
    mysql_types: Vec<u8>,
    key_names: Vec<u8>,
    sql_types: Vec<u8>,
}

impl Shape {
    fn describe(&mut self, plan: &TablePlan, names: &[Vec<u8>]) {
        let (table, columns) = (&plan.table, self.columns.iter());
        [&mut self.mysql_types, &mut self.key_names, &mut self.sql_types].into_iter().for_each(Vec::clear);
        list_or_null(*b"{}", columns.clone(), &mut self.mysql_types, |&(index, _), out| {
            out.extend_from_slice(&names[index]);
            write_json_string(table.columns[index].column_type.as_bytes(), out);
        });
        let keys = columns.clone().map(|&(index, _)| index).filter(|&index| plan.key().is_in_primary(index));
        list_or_null(*b"[]", keys, &mut self.key_names, |key, out| {
            write_json_string(table.columns[key].name.as_bytes(), out)
        });
        list_or_null(*b"{}", columns, &mut self.sql_types, |&(index, sql_type), out| {
            out.extend_from_slice(&names[index]);
            integer(sql_type, out);
        });
    }
}

/// Encodes one change at a time, and makes messages of any choice of its rows. `'a` is the life of the changes.
#[derive(Default)]
pub struct FlatEncoder<'a> {
    rows: FlatRows<'a>,
    /// The keys between `data` and `old`, and those after `old`.
    middle: Vec<u8>,
    tail: Vec<u8>,
    unusual: Shape,
    /// The rows that those keys were written for, with the batch id and the time, and their last row's states.
    described: Option<(&'a Change, i64, u64)>,
    states: Vec<Option<State>>,
}

/// Whether the messages of these rows have the same keys around them, provided that their states are the same.
#[inline]
fn are_alike(a: &Change, b: &Change) -> bool {
    let (Body::Rows(a_plan, a_rows), Body::Rows(b_plan, b_rows)) = (&a.body, &b.body) else { return false };
    Arc::ptr_eq(a_plan, b_plan)
        && a_rows.operation == b_rows.operation
        && (a.origin.timestamp, a.origin.snapshot) == (b.origin.timestamp, b.origin.snapshot)
        && a.gtids.as_ref().map(Arc::as_ptr) == b.gtids.as_ref().map(Arc::as_ptr)
}

impl<'a> FlatEncoder<'a> {
    /// Takes up `change` and shows `visit` each of its rows. Returns how many there are, or `None` for a
    /// transaction's begin or end, which has no message. `now` is in milliseconds.
    #[inline]
    pub fn load(
        &mut self,
        change: &'a Change,
        batch_id: i64,
        now: u64,
        visit: Option<impl FnMut(&Row<'a>)>,
    ) -> Result<Option<usize>, Error> {
        let (Some(event_type), Some(name)) = (event_type(&change.body), change.body.table()) else {
            return Ok(None);
        };
        self.rows.clear();
        let (mut shape, mut statement) = (None, None);
        match &change.body {
            Body::Rows(plan, rows) => {
                let table = constants(plan, Slot::Flat, TableConstants::of);
                let loaded = self.rows.load(rows, &plan.layout, &table.columns, visit);
                loaded.map_err(|cause| Error::damaged(&change.origin.position(), cause))?;
                if let Some((earlier, its_batch, its_time)) = self.described
                    && (its_batch, its_time) == (batch_id, now)
                    && are_alike(earlier, change)
                    && self.states.iter().eq(&self.rows.last)
                    && self.rows.count() > 0
                {
                    return Ok(Some(self.rows.count()));
                }
                shape = (self.rows.count() > 0)
                    .then(|| shape_of(&self.rows.last, plan, table, &mut self.unusual));
            }
            Body::Statement(text) => statement = Some(text),
            _ => {}
        }
        self.described = shape.map(|_| (change, batch_id, now));
        self.states.clone_from(&self.rows.last);

        let out = &mut self.middle;
        out.clear();
        write_json_string(name.database.as_bytes(), key("database", out));
        integer(u64::from(change.origin.timestamp) * 1000, key("es", out));
        write_json_string(change.gtids.as_ref().map_or("", |it| it.executed()).as_bytes(), key("gtid", out));
        integer(batch_id, key("id", out));
        let is_ddl = statement.and_then(|statement| is_ddl(statement.kind)) == Some(true);
        key("isDdl", out).extend_from_slice(if is_ddl { b"true" } else { b"false" });
        key("mysqlType", out).extend_from_slice(shape.map_or(b"null", |shape| &shape.mysql_types));
        key("old", out);

        let out = &mut self.tail;
        recycle(out);
        key("pkNames", out).extend_from_slice(shape.map_or(b"null", |shape| &shape.key_names));
        if let Some(part) = change.origin.snapshot {
            write_json_string(part.name().as_bytes(), key("snapshot", out));
        }
        write_json_string(statement.map_or("", |statement| &statement.sql).as_bytes(), key("sql", out));
        key("sqlType", out).extend_from_slice(shape.map_or(b"null", |shape| &shape.sql_types));
        write_json_string(name.table.as_bytes(), key("table", out));
        integer(now, key("ts", out));
        write_json_string(event_type.as_str_name().as_bytes(), key("type", out));
        out.push(b'}');
        Ok(Some(self.rows.count()))
    }

    /// Appends the message that holds these of the loaded change's rows, counted from 0.
    #[inline]
    pub fn write(&self, rows: &[usize], out: &mut Vec<u8>) {
        if self.rows.is_large {
            let objects = self.rows.data.len_of(rows) + self.rows.old.len_of(rows);
            reserve_for(objects + self.middle.len() + self.tail.len(), out);
        }
        out.extend_from_slice(b"{\"data\":");
        self.rows.data.write(rows, out);
        out.extend_from_slice(&self.middle);
        self.rows.old.write(rows, out);
        out.extend_from_slice(&self.tail);
    }
}

#[inline]
fn shape_of<'s>(
    last_row: &[Option<State>],
    plan: &TablePlan,
    table: &'s TableConstants,
    spare: &'s mut Shape,
) -> &'s Shape {
    let typed =
        |(column, state): (usize, &Option<State>)| Some((column, column_sql_type(plan, column, (*state)?)));
    let columns = last_row.iter().enumerate().filter_map(typed);
    let usual = table.usual.get_or_init(|| {
        let mut shape = Shape { columns: columns.clone().collect(), ..Shape::default() };
        shape.describe(plan, &table.names);
        shape
    });
    if columns.clone().eq(usual.columns.iter().copied()) {
        return usual;
    }
    spare.columns.clear();
    spare.columns.extend(columns);
    spare.describe(plan, &table.names);
    spare
}

/// Appends the message for all of `change`; nothing for a transaction's begin or end.
pub fn write_flat(change: &Change, batch_id: i64, now: u64, out: &mut Vec<u8>) -> Result<(), Error> {
    let mut encoder = FlatEncoder::default();
    if let Some(count) = encoder.load(change, batch_id, now, None::<fn(&Row<'_>)>)? {
        encoder.write(&Vec::from_iter(0..count), out);
    }
    Ok(())
}

/// Adds a key of text to the JSON object that `out` ends with.
#[inline(always)]
pub fn append_json_text(name: &str, text: &[u8], out: &mut Vec<u8>) {
    out.pop();
    write_json_string(text, key(name, out));
    out.push(b'}');
}

#[inline]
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
#[inline(always)]
pub(crate) fn key<'o>(name: &str, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
    out.extend_from_slice(b",\"");
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"\":");
    out
}

#[inline]
pub(crate) fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}
