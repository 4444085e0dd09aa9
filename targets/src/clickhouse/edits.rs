//! The statements that take a table's columns from what they are to what is wanted. No I/O.
//!
//! ClickHouse takes no two edits of one name in a statement. So an ALTER of the source becomes up to three: columns
//! leave their names, they take their new ones, and then others are added or widened. Only the first must not repeat.

use super::sql::{commas, literal, qualified, quoted};
use super::table::{Column, Table};
use super::types::{nullable, widened};

#[derive(Debug)]
pub(super) enum Edit {
    Drop { name: String },
    Rename { name: String, to: String },
    Retype { name: String, to: String },
    Add { column: Column, after: Option<String> },
}

impl Edit {
    fn clause(&self) -> String {
        match self {
            Self::Drop { name } => format!("DROP COLUMN {}", quoted(name)),
            Self::Rename { name, to } => format!("RENAME COLUMN {} TO {}", quoted(name), quoted(to)),
            Self::Retype { name, to } => format!("MODIFY COLUMN {} {to}", quoted(name)),
            Self::Add { column, after } => {
                let position =
                    after.as_ref().map_or("FIRST".to_owned(), |it| format!("AFTER {}", quoted(it)));
                format!("ADD COLUMN {} {position}", column.definition())
            }
        }
    }

    fn changes(&self, column: &Column) -> bool {
        matches!(self, Self::Drop { name } | Self::Rename { name, .. } | Self::Retype { name, .. } if *name == column.name)
    }
}

/// What `edits` make of `table`, and for each of its columns the one that gives it its values.
pub(super) fn edited<'a>(table: &'a Table, edits: &[Edit]) -> (Table, Vec<Option<&'a Column>>) {
    let (mut columns, mut sorting_key) = (Vec::new(), table.sorting_key.clone());
    for old in &table.columns {
        let new = match edits.iter().find(|edit| edit.changes(old)) {
            Some(Edit::Drop { .. }) => continue,
            Some(Edit::Rename { to, .. }) => Column { name: to.clone(), ..old.clone() },
            Some(Edit::Retype { to, .. }) => Column { column_type: to.clone(), ..old.clone() },
            _ => old.clone(),
        };
        if let Some(place) = table.sorting_key.iter().position(|it| *it == old.name) {
            sorting_key[place].clone_from(&new.name);
        }
        columns.push((new, Some(old)));
    }
    for edit in edits {
        if let Edit::Add { column, after } = edit {
            let place = columns.iter().position(|(it, _)| Some(&it.name) == after.as_ref());
            columns
                .insert(place.map_or(0, |it| it + 1), (Column { is_sorted: false, ..column.clone() }, None));
        }
    }
    let (columns, origins) = columns.into_iter().unzip();
    (Table { columns, sorting_key, ..table.clone() }, origins)
}

/// One statement, by which `edits` and `comment` take effect together.
pub(super) fn statement(table: &Table, edits: &[Edit], comment: &str) -> String {
    let (name, comment) = (qualified(&table.name), literal(comment));
    if !table.columns.iter().any(|column| column.is_sorted && edits.iter().any(|it| it.changes(column))) {
        return format!(
            "ALTER TABLE {name} {}, MODIFY COMMENT {comment}",
            commas(edits.iter().map(Edit::clause))
        );
    }
    // No ALTER changes a column of the sorting key.
    let (new, origins) = edited(table, edits);
    let value = |(column, origin): (&Column, Option<&Column>)| match origin {
        Some(old) => quoted(&old.name),
        None if column.default.is_empty() => {
            format!("defaultValueOfTypeName({})", literal(&column.column_type))
        }
        None => column.default.clone(),
    };
    let values = commas(new.columns.iter().zip(origins).filter(|(it, _)| it.is_ordinary()).map(value));
    format!(
        "CREATE OR REPLACE TABLE {} AS (SELECT {values} FROM {name} FINAL) COMMENT {comment}",
        new.definition()
    )
}

/// The name of column number `place` while another has its new one.
fn waiting(place: usize) -> String {
    format!("_canal_renamed_{place}")
}

/// Drops and renames. `origins` has for each of `wanted` the place in `earlier` of the column whose values it keeps.
/// With `spare_suffix` none is dropped, and one that is in the way gets that behind its name.
pub(super) fn departures(
    table: &Table,
    [earlier, wanted]: [&[Column]; 2],
    origins: &[Option<usize>],
    spare_suffix: Option<&str>,
) -> Vec<Edit> {
    let present = |columns: &[Column]| Vec::from_iter(columns.iter().map(|it| table.column(&it.name)));
    let (earlier, in_the_way) = (present(earlier), present(wanted));
    let edit = |column: &Column| {
        let name = column.name.clone();
        let kept = origins.iter().position(|origin| origin.is_some_and(|it| earlier[it] == Some(column)));
        let is_in_the_way = in_the_way.contains(&Some(column));
        match (kept, spare_suffix) {
            (Some(place), _) if wanted[place].name == name => None,
            (Some(place), _) if in_the_way[place].is_some() => {
                Some(Edit::Rename { name, to: waiting(place) })
            }
            (Some(place), _) => Some(Edit::Rename { name, to: wanted[place].name.clone() }),
            (None, None) => (is_in_the_way || earlier.contains(&Some(column))).then_some(Edit::Drop { name }),
            (None, Some(suffix)) => {
                is_in_the_way.then(|| Edit::Rename { to: format!("{name}{suffix}"), name })
            }
        }
    };
    table.columns.iter().filter_map(edit).collect()
}

/// Gives the columns that are waiting their new names.
pub(super) fn arrivals(table: &Table, wanted: &[Column]) -> Vec<Edit> {
    let edit = |(place, column): (usize, &Column)| {
        table
            .column(&waiting(place))
            .map(|it| Edit::Rename { name: it.name.clone(), to: column.name.clone() })
    };
    wanted.iter().enumerate().filter_map(edit).collect()
}

/// Makes room for rows that have the columns `wanted`. With `is_exact`, the rows that are there have become such.
/// Otherwise they get NULL in a new column.
pub(super) fn room(table: &Table, wanted: &[Column], is_exact: bool) -> Vec<Edit> {
    let (mut edits, mut after) = (Vec::new(), None);
    for column in wanted {
        let present = table.column(&column.name);
        edits.extend(match present {
            Some(it) => widened(&it.column_type, &column.column_type, is_exact)
                .filter(|to| *to != it.column_type)
                .map(|to| Edit::Retype { name: it.name.clone(), to }),
            None if is_exact => Some(Edit::Add { column: column.clone(), after }),
            None => {
                let column = Column { column_type: nullable(&column.column_type), ..column.clone() };
                Some(Edit::Add { column, after })
            }
        });
        after = Some(present.unwrap_or(column).name.clone());
    }
    edits
}

/// Lets rows that have only the columns `wanted` have NULL in the others.
pub(super) fn gaps(table: &Table, wanted: &[Column]) -> Vec<Edit> {
    let filled = wanted.iter().filter_map(|it| table.column(&it.name));
    let filled: Vec<_> = filled.chain(table.marks().into_iter().flatten()).collect();
    let edit = |column: &Column| {
        let to = Some(nullable(&column.column_type)).filter(|to| *to != column.column_type)?;
        let is_left = !filled.contains(&column) && !column.is_sorted && column.default.is_empty();
        is_left.then(|| Edit::Retype { name: column.name.clone(), to })
    };
    table.columns.iter().filter_map(edit).collect()
}
