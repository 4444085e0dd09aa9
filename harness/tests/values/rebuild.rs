//! A consumer that rebuilds tables from entries, and is compared with the server after each statement.

use std::collections::{BTreeMap, BTreeSet};

use canal_protocol::entry::{Column, Entry, EntryType, EventType, Header, RowData};

use crate::history::Step;
use crate::oracle::Table;

/// A cell is `None` where a partial image did not tell.
type Row = Vec<Option<Option<String>>>;

/// How closely `mysqlType` is checked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Types {
    Exact,
    /// Row metadata has no display widths, so only the type's name counts.
    Named,
}

pub(crate) fn header(entry: &Entry) -> &Header {
    entry.header.as_ref().expect("every entry has a header")
}

/// Panics unless `entries` lead from each step's tables to the next's.
pub(crate) fn assert_rebuilds(reader: &str, steps: &[Step], entries: &[Entry], types: Types) {
    let mut groups = groups(entries).into_iter().peekable();
    let mut faults = Vec::new();
    for (before, step) in steps.iter().zip(&steps[1..]) {
        // The rows of an XA transaction keep their own offsets, so only a group's last entry places it.
        let is_in_step = |group: &&[Entry]| {
            let last = header(&group[group.len() - 1]);
            (last.logfile_name.clone(), last.logfile_offset.cast_unsigned()) < step.end
        };
        let entries = std::iter::from_fn(|| groups.next_if(is_in_step)).flatten().collect();
        if let Err(fault) = check_step(before, step, entries, types) {
            faults.push(format!("{reader}, {}, `{}`:\n    {fault}", step.case, step.sql));
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults[..faults.len().min(20)].join("\n"));
    assert!(groups.next().is_none(), "{reader}: entries follow the last statement");
}

/// Whole transactions, and lone statements.
fn groups(entries: &[Entry]) -> Vec<&[Entry]> {
    let mut is_open = false;
    let groups = entries.split_inclusive(|entry| {
        match entry.entry_type() {
            EntryType::Transactionbegin => {
                assert!(!std::mem::replace(&mut is_open, true), "nested: {entry:?}")
            }
            EntryType::Transactionend => assert!(std::mem::take(&mut is_open), "never begun: {entry:?}"),
            _ => assert!(
                is_open || header(entry).prop("rowsCount").is_none(),
                "stray rows: {:?}",
                header(entry)
            ),
        }
        !is_open
    });
    groups.collect()
}

fn check_step(before: &Step, step: &Step, entries: Vec<&Entry>, types: Types) -> Result<(), String> {
    let known = |row: &Vec<Option<String>>| row.iter().cloned().map(Some).collect();
    let mut rebuilt: BTreeMap<_, Vec<Row>> = before
        .tables
        .iter()
        .map(|(name, table)| (name.clone(), table.rows.iter().map(known).collect()))
        .collect();
    let (mut touched, mut has_statement) = (BTreeSet::new(), false);
    for entry in entries {
        let Some(change) = entry.row_change().map_err(|error| error.to_string())? else { continue };
        let name = (header(entry).schema_name.clone(), header(entry).table_name.clone());
        let Some(count) = header(entry).prop("rowsCount") else {
            has_statement |= change.is_ddl.is_some();
            if change.event_type() == EventType::Create {
                rebuilt.remove(&name);
            }
            continue;
        };
        if count != change.row_datas.len().to_string() {
            return Err(format!("rowsCount is {count} for {} rows", change.row_datas.len()));
        }
        let table = step.tables.get(&name).ok_or_else(|| format!("the server has no table {name:?}"))?;
        for data in &change.row_datas {
            check_labels(table, change.event_type(), data, step.is_partial, types)?;
            apply(rebuilt.entry(name.clone()).or_default(), table, change.event_type(), data)?;
        }
        touched.insert(name);
    }
    // A statement changes rows in ways that only a server can follow.
    for (name, table) in step.tables.iter().filter(|(name, _)| !has_statement || touched.contains(name)) {
        let mut rows = rebuilt.remove(name).unwrap_or_default();
        if rows.len() != table.rows.len() {
            return Err(format!("{name:?} has {} rows, the stream gives {}", table.rows.len(), rows.len()));
        }
        for expected in &table.rows {
            let at = find(&rows, &known(expected), table, ["the stream", "SELECT"])?;
            rows.remove(at);
        }
    }
    Ok(())
}

fn check_labels(
    table: &Table,
    kind: EventType,
    data: &RowData,
    is_partial: bool,
    types: Types,
) -> Result<(), String> {
    let (before, after) = (&data.before_columns, &data.after_columns);
    for (image, is_due) in [(before, kind != EventType::Insert), (after, kind != EventType::Delete)] {
        let expected = if is_due { table.columns.len() } else { 0 };
        if image.len() > expected || image.len() < expected && !is_partial {
            return Err(format!("an image has {} of {expected} columns", image.len()));
        }
    }
    let type_name = |text: &str| text.split(['(', ' ']).next().map(str::to_owned);
    for column in before.iter().chain(after) {
        let expected = table.columns.get(column.index as usize).ok_or("an index is too high")?;
        let has_type = column.mysql_type == expected.column_type
            || types == Types::Named && type_name(&column.mysql_type) == type_name(&expected.column_type);
        if column.name != expected.name || column.is_key != expected.is_key || !has_type {
            let Column { name, mysql_type, is_key, .. } = column;
            return Err(format!("`{name}` {mysql_type}, key {is_key}, should be\n    {expected:?}"));
        }
    }
    let is_kept = |new: &Column| before.iter().any(|old| old.index == new.index && old.text() == new.text());
    match before.iter().find(|old| old.updated).or(after.iter().find(|new| new.updated == is_kept(new))) {
        Some(column) => Err(format!("`updated` is wrong for `{}`", column.name)),
        None => Ok(()),
    }
}

fn apply(rows: &mut Vec<Row>, table: &Table, kind: EventType, data: &RowData) -> Result<(), String> {
    let overlay = |mut row: Row, image: &[Column]| {
        image.iter().for_each(|column| row[column.index as usize] = Some(column.text().map(str::to_owned)));
        row
    };
    let mut row = vec![None; table.columns.len()];
    if kind != EventType::Insert {
        let at = find(rows, &overlay(row, &data.before_columns), table, ["SELECT", "the before image"])?;
        row = rows.remove(at);
    }
    if kind != EventType::Delete {
        rows.push(overlay(row, &data.after_columns));
    }
    Ok(())
}

/// Where `wanted` is among `rows`, or how the nearest row differs.
fn find(rows: &[Row], wanted: &Row, table: &Table, [theirs, its]: [&str; 2]) -> Result<usize, String> {
    let differs = |row: &Row, at: &usize| matches!((&row[*at], &wanted[*at]), (Some(a), Some(b)) if a != b);
    if let Some(at) = rows.iter().position(|row| !(0..wanted.len()).any(|at| differs(row, &at))) {
        return Ok(at);
    }
    let differences = |row: &Row| (0..wanted.len()).filter(|at| differs(row, at)).collect::<Vec<_>>();
    let nearest = rows.iter().min_by_key(|row| differences(row).len()).ok_or("a row is missing")?;
    let show = |at: usize| {
        let [a, b] = [&nearest[at], &wanted[at]].map(|cell| format!("{:?}", cell.clone().flatten()));
        let skip = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count().saturating_sub(40);
        let [a, b] = [a, b].map(|text| text.chars().skip(skip).take(120).collect::<String>());
        let column = &table.columns[at];
        format!("`{}` {:.60}: {theirs} has {a}, {its} has {b}", column.name, column.column_type)
    };
    Err(differences(nearest).into_iter().map(show).collect::<Vec<_>>().join("\n    "))
}
