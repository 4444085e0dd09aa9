//! Reads rows that were written, since a target may change a value, or take a row for another, without a word.

use foldhash::{HashMap, HashMapExt};

use crate::cells::{Cell, Row};
use crate::connection::Connection;
use crate::digest::Digester;
use crate::mapping::Mapping;
use crate::statements::Sql;
use crate::{Failure, Result};

/// Shows `visit` each row of `select`, which has the columns at `places`, with its cells in their places.
pub(crate) async fn read(
    connection: &mut Connection,
    mapping: &Mapping,
    (places, select): (&[usize], &Sql),
    mut visit: impl FnMut(&[Cell<'_>]) + Send,
) -> Result {
    let mut spread = |selected: &[Cell<'_>]| {
        let mut values = vec![None; mapping.fields.len()];
        for (&place, cell) in places.iter().zip(selected) {
            values[place] = cell.map(|cell| mapping.dialect.cell(&mapping.fields[place], cell));
        }
        visit(&values.iter().map(Option::as_deref).collect::<Vec<_>>());
    };
    connection.select(&select.text, &mut spread).await
}

/// Shows `visit` the target's rows that equal one of `rows` at the places `by`.
async fn look_up(
    connection: &mut Connection,
    mapping: &Mapping,
    (places, by): (&[usize], &[usize]),
    mut rows: &[Row<'_>],
    mut visit: impl FnMut(&[Cell<'_>]) + Send,
) -> Result {
    while !rows.is_empty() {
        let mut select = mapping.select(places);
        mapping.push_among(by, &mut rows, mapping.key().is_empty(), &mut select)?;
        read(connection, mapping, (places, &select), &mut visit).await?;
    }
    Ok(())
}

/// Refuses `rows` unless the target holds their values in those of the columns at `written` that may change them.
pub(crate) async fn check_values(
    connection: &mut Connection,
    mapping: &Mapping,
    written: &[usize],
    rows: &[Row<'_>],
) -> Result {
    let is_doubtful = |place: &usize| mapping.fields[*place].is_doubtful;
    let mut doubtful: Vec<_> = written.iter().copied().filter(is_doubtful).collect();
    if doubtful.is_empty() {
        return Ok(());
    }
    // If a key was changed, its row is not found, and all else seems changed too.
    doubtful.sort_by_key(|place| !mapping.fields[*place].is_key);
    let mut by = mapping.identity();
    by.retain(|place| !mapping.key().is_empty() || !is_doubtful(place));
    let digester = Digester::default();
    let digests = |cells: &[Cell<'_>]| {
        let row = mapping.digest(&digester, &by, cells);
        let value = |place: &usize| {
            digester.extended(*place as u64, digester.value(&mapping.fields[*place], cells[*place]))
        };
        doubtful.iter().map(|place| digester.extended(row, value(place))).collect::<Vec<_>>()
    };
    let mut unseen = HashMap::new();
    for row in rows {
        unseen.extend(digests(&row.cells().collect::<Vec<_>>()).into_iter().zip(0..));
    }
    let strike = |cells: &[Cell<'_>]| digests(cells).iter().for_each(|digest| _ = unseen.remove(digest));
    look_up(connection, mapping, (&[&by[..], &doubtful].concat(), &by), rows, strike).await?;

    let Some(first): Option<usize> = unseen.into_values().min() else { return Ok(()) };
    let field = &mapping.fields[doubtful[first]];
    Err(Failure::Refused(format!(
        "the column {}, of the type {}, would not hold its value exactly; make it {}",
        field.actual.name,
        field.actual.column_type,
        mapping.dialect.column_for(&field.source).column_type
    )))
}

/// Whether the target has another row under the key of one of `rows`.
pub(crate) async fn has_others(
    connection: &mut Connection,
    mapping: &Mapping,
    rows: &[Row<'_>],
) -> Result<bool> {
    let (digester, places) = (Digester::default(), mapping.writable());
    let digest = |cells: &[Cell<'_>]| mapping.digest(&digester, &places, cells);
    let own: foldhash::HashSet<_> = rows.iter().map(|row| digest(&row.cells().collect::<Vec<_>>())).collect();
    let mut has_others = false;
    look_up(connection, mapping, (&places, mapping.key()), rows, |cells| {
        has_others |= !own.contains(&digest(cells))
    })
    .await?;
    Ok(has_others)
}

pub(crate) async fn has_key(connection: &mut Connection, mapping: &Mapping, row: Row<'_>) -> Result<bool> {
    let mut is_found = false;
    look_up(connection, mapping, (mapping.key(), mapping.key()), &[row], |_| is_found = true).await?;
    Ok(is_found)
}
