//! Finds the rows that meet a condition before a change or after it.

use canal_binlog::{Cell, Layout, Malformed, Operation, Row, Rows, State, TextOptions};
use canal_schema::Column;
use jiff::tz::TimeZone;

use super::{Condition, Predicate};
use crate::{FilterError, TablePlan};

/// A condition that is fitted to one plan.
pub struct Finder {
    /// Decodes just the columns that decide.
    layout: Layout,
    predicate: Predicate,
    tested: Vec<usize>,
}

impl Finder {
    /// `None` if the table lacks a column of the condition. Constants for a TIMESTAMP are in `zone`.
    pub fn new(
        condition: &Condition,
        plan: &TablePlan,
        zone: &TimeZone,
    ) -> Result<Option<Self>, FilterError> {
        let (map, table) = &plan.logged;
        if condition.to_sql(&plan.name, table).is_err() {
            return Ok(None);
        }
        let mut tested = Vec::new();
        let predicate = condition.compile(&plan.name, table, zone, &mut tested)?;
        let options = TextOptions { time_zone: TimeZone::UTC, enum_labels: true, bare_json_doubles: false };
        let decides = |column: &Column| tested.iter().any(|&it| table.columns[it].name == column.name);
        let layout = Layout::new(map, table, &options, decides).map_err(|it| FilterError(it.to_string()))?;
        Ok(Some(Self { layout, predicate, tested }))
    }

    /// A column of the condition that `rows` were logged without.
    pub fn unlogged(&self, rows: &Rows) -> Option<usize> {
        self.tested.iter().copied().find(|&column| !rows.has_before(column) && !rows.has_after(column))
    }

    pub fn find(&self, rows: &Rows) -> Result<Vec<Rows>, Malformed> {
        let kept: &[Operation] = match rows.operation {
            Operation::Insert => &[Operation::Insert],
            Operation::Update => &[Operation::Update],
            Operation::Delete => &[Operation::Delete],
        };
        rows.sift(&self.layout, |row| {
            let meets = self.holds(row, |it| row.old(it)) || self.holds(row, |it| row.latest(it));
            if meets { kept } else { &[] }
        })
    }

    fn holds<'r>(&self, row: &Row<'_>, cell: impl Fn(usize) -> Option<&'r Cell<'r>>) -> bool {
        let image = |column| cell(column).filter(|it| it.state != State::Null).map(|it| row.text(it));
        self.tested.iter().all(|&it| cell(it).is_some()) && self.predicate.truth(&image) == Some(true)
    }
}
